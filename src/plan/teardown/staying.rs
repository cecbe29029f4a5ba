//! What has to stay because a target is refused. Half an uninstall is worse than none.
//!
//! A CSI driver's Deployment is refused, since a volume still needs it. Its ClusterRole, its Lease
//! and its CSIDriver are targets too, and nothing is wrong with them. Yet without them the driver
//! could never reclaim that volume, so they stay as well, even with `--force`.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::refusal::{Refusal, Refusals};
use crate::analysis::{Impact, Loss, Route};
use crate::api::{Obj, Type};
use crate::causes::WarningDetail;
use crate::model::{Context, Simulation, controllers_of, is_installed_with, is_third_party};

struct MustStay {
    /// The refused target on whose account the object stays.
    with: Obj,
    /// Whether only a delete of the object itself is refused. A Pod may still go with its Node, and
    /// an instance of a refused CRD with its namespace.
    is_loose: bool,
    is_final: bool,
}

#[derive(Default)]
pub struct Staying(HashMap<Obj, MustStay>);

impl Staying {
    /// `plain` has run the deletion that still had these targets, and has recorded what each
    /// clean-up needs.
    pub fn add(
        &mut self,
        refused: &BTreeMap<Obj, Refusal>,
        impact: &Impact,
        plain: &Simulation<'_>,
    ) {
        let context = plain.context;
        let needs: HashMap<&Obj, &BTreeSet<Obj>> = plain.needs().collect();
        for (target, refusal) in refused {
            let is_part = |object: &Obj, route| {
                impact.is_sure(object) && !matches!(route, Route::Mark | Route::Unblocked)
            };
            let parts = impact.reached_from([target], |_, object, route| is_part(object, route));
            let close = impact.reached_from([target], |_, object, route| {
                is_part(object, route) && route != Route::Crd
            });
            let mut keep = |object: &Obj, is_loose: bool| {
                let bond = || MustStay {
                    with: target.clone(),
                    is_loose,
                    is_final: refusal.is_final,
                };
                self.0.entry(object.clone()).or_insert_with(bond).is_loose &= is_loose;
            };
            let mut controllers = refusal.controllers.clone();
            for part in parts {
                if target.deletion.is_none() && part.deletion.is_none() {
                    keep(
                        part,
                        !close.contains(part) || impact.loss(part) == Some(Loss::Replaceable),
                    );
                    controllers.extend(part.is_any(&Type::WORKLOADS).then(|| part.clone()));
                }
                needs
                    .get(part)
                    .copied()
                    .into_iter()
                    .flatten()
                    .for_each(|need| keep(need, false));
                for finalizer in part
                    .finalizers
                    .iter()
                    .filter(|name| is_third_party(part, name))
                {
                    controllers.extend(
                        controllers_of(context, part, finalizer)
                            .iter()
                            .map(|it| it.workload.clone()),
                    );
                }
                context
                    .csi_driver_of(part)
                    .iter()
                    .for_each(|driver| keep(driver, false));
            }
            for warning in &refusal.warnings {
                context
                    .csi_driver_of(&warning.object)
                    .iter()
                    .for_each(|driver| keep(driver, false));
            }
            for part in controllers
                .iter()
                .flat_map(|workload| installation_of(context, workload, impact))
            {
                keep(&part, impact.loss(&part) == Some(Loss::Replaceable));
            }
        }
    }

    /// Refuses each target that would take something which has to stay.
    pub fn guard(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        let mut bound: Vec<(&Obj, &MustStay)> = self
            .0
            .iter()
            .filter(|(object, _)| impact.contains(object))
            .collect();
        bound.retain(|(object, _)| object.deletion.is_none());
        bound.sort_by_key(|(object, _)| *object);
        for (
            object,
            MustStay {
                with,
                is_loose,
                is_final,
            },
        ) in bound
        {
            for target in refusals
                .targets_that_delete(object)
                .iter()
                .filter(|target| !is_loose || *target == object)
            {
                let refusal = refusals.of(target);
                if refusal.warnings.is_empty() {
                    let part = if target == object {
                        "it".to_owned()
                    } else {
                        format!("it would take {object}, which")
                    };
                    let why = format!(
                        "{part} has to stay for as long as {with} does; see to that one first"
                    );
                    refusal
                        .warnings
                        .push(WarningDetail::NotBegun(why).about(target));
                    refusal.is_final |= is_final;
                }
            }
        }
    }
}

/// A workload's account, rights, leader election and registrations, the CRDs that it may read, and
/// what was installed with it. An application with no rights in the cluster keeps only what its
/// Pods need.
fn installation_of(context: &Context<'_>, workload: &Obj, impact: &Impact) -> Vec<Obj> {
    let mut parts = context.needs_of_controller(workload).to_vec();
    let Ok(workload) = context.view.whole(workload) else {
        return parts;
    };
    let account = context.attributions.account_of(context.view, &workload);
    if account.has_no_binding() {
        return parts;
    }
    parts.extend(context.attributions.leases_held_by(context.view, &workload));
    parts.extend(context.registrations_of(&workload));
    let is_read = |crd: &Obj| {
        context
            .defined_by(crd)
            .is_some_and(|resource| account.may_read(resource))
    };
    let belongs = |object: &&Obj| {
        (object.is(Type::CRD) && is_read(object))
            || (!object.is(Type::NAMESPACE) && is_installed_with(object, &workload))
    };
    parts.extend(impact.objects().filter(belongs).cloned());
    parts
}
