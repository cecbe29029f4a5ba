//! What must stay because a target is refused. Half an uninstall is worse than none.
//!
//! Say that a CSI driver's Deployment is refused, since a PV still needs it. Its ClusterRole, its
//! Lease and its CSIDriver are targets too, and nothing is wrong with them. Yet without them the
//! driver could never reclaim that PV, so they are refused as well, even with `--force`.
//!
//! In the shop example (see `mod.rs`), only the content of `ns/old` must stay. No other target
//! would delete that, so no further target is refused.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::refusal::{Refusal, Refusals};
use crate::analysis::{Impact, Loss, Route};
use crate::api::{Obj, Type};
use crate::causes::WarningDetail;
use crate::model::{Context, Simulation, controllers_of, is_installed_with, is_third_party};

/// Why one object must stay, and how strictly.
struct MustStay {
    /// The first refused target for whose sake the object stays.
    refused_target: Obj,
    /// If true, only a delete of the object itself is refused. A Pod may still go with its Node,
    /// and an instance of a refused CRD with its namespace.
    may_go_by_cascade: bool,
    /// Whether the refusal of that target is final.
    is_final: bool,
}

/// The objects that must stay for the targets that earlier attempts refused.
#[derive(Default)]
pub struct Staying(HashMap<Obj, MustStay>);

impl Staying {
    /// Records what must stay for these refused targets: what each would have deleted, what those
    /// objects need for their clean-up, and the whole installation of the controllers involved.
    ///
    /// `impact` and `plain_delete` are from the attempt that still had these targets.
    pub fn add(
        &mut self,
        refused: &BTreeMap<Obj, Refusal>,
        impact: &Impact,
        plain_delete: &Simulation<'_>,
    ) {
        let context = plain_delete.context;
        let needs: HashMap<&Obj, &BTreeSet<Obj>> = plain_delete.needs().collect();
        let is_replaceable = |object: &Obj| impact.loss(object) == Some(Loss::Replaceable);
        let is_part = |object: &Obj, route| {
            impact.is_sure(object) && !matches!(route, Route::Mark | Route::Unblocked)
        };
        for (target, refusal) in refused {
            // The parts of a target are the target itself, and all that it is sure to delete.
            let parts = impact.reached_from([target], |_, object, route| is_part(object, route));
            let parts_not_by_crd = impact.reached_from([target], |_, object, route| {
                is_part(object, route) && route != Route::Crd
            });
            let mut keep = |object: &Obj, may_go_by_cascade: bool| {
                let must_stay = self.0.entry(object.clone()).or_insert_with(|| MustStay {
                    refused_target: target.clone(),
                    may_go_by_cascade,
                    is_final: refusal.is_final,
                });
                must_stay.may_go_by_cascade &= may_go_by_cascade;
            };

            let mut workloads = refusal.controllers.clone();
            for part in parts {
                if target.deletion.is_none() && part.deletion.is_none() {
                    let may_go_by_cascade =
                        !parts_not_by_crd.contains(part) || is_replaceable(part);
                    keep(part, may_go_by_cascade);
                    if part.is_any(&Type::WORKLOADS) {
                        workloads.insert(part.clone());
                    }
                }
                for need in needs.get(part).copied().into_iter().flatten() {
                    keep(need, false);
                }
                workloads.extend(workloads_serving(context, part));
                if let Some(driver) = context.csi_driver_of(part) {
                    keep(&driver, false);
                }
            }
            for warning in &refusal.warnings {
                if let Some(driver) = context.csi_driver_of(&warning.object) {
                    keep(&driver, false);
                }
            }
            for workload in &workloads {
                for part in installation_of(context, workload, impact) {
                    keep(&part, is_replaceable(&part));
                }
            }
        }
    }

    /// Refuses each target that would delete something which must stay.
    pub fn guard(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        let mut endangered: Vec<(&Obj, &MustStay)> = self
            .0
            .iter()
            .filter(|(object, _)| impact.contains(object) && object.deletion.is_none())
            .collect();
        endangered.sort_by_key(|(object, _)| *object);
        for (object, must_stay) in endangered {
            for target in &refusals.targets_that_delete(object) {
                if must_stay.may_go_by_cascade && target != object {
                    continue;
                }
                let refusal = refusals.of(target);
                // One reason is enough for a target.
                if !refusal.warnings.is_empty() {
                    continue;
                }
                let subject = if target == object {
                    "it".to_owned()
                } else {
                    format!("this would delete {object}, which")
                };
                let other = &must_stay.refused_target;
                let why =
                    format!("{subject} must stay while {other} does; deal with that target first");
                let warning = WarningDetail::NotBegun(why).about(target);
                refusal.warnings.push(warning);
                refusal.is_final |= must_stay.is_final;
            }
        }
    }
}

/// The workloads that remove the third parties' finalizers of this object.
fn workloads_serving(context: &Context<'_>, object: &Obj) -> Vec<Obj> {
    let mut workloads = Vec::new();
    let finalizers = object.finalizers.iter();
    for finalizer in finalizers.filter(|name| is_third_party(object, name)) {
        for controller in controllers_of(context, object, finalizer).iter() {
            workloads.push(controller.workload.clone());
        }
    }
    workloads
}

/// A workload's ServiceAccount, RBAC, Leases and registrations, the CRDs of the types that it may
/// read, and what was installed with it. An application with no RBAC binding is no controller, so
/// it keeps only what its Pods need.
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
    let may_read_instances = |crd: &Obj| {
        context
            .defined_by(crd)
            .is_some_and(|resource| account.may_read(resource))
    };
    let belongs = |object: &&Obj| {
        (object.is(Type::CRD) && may_read_instances(object))
            || (!object.is(Type::NAMESPACE) && is_installed_with(object, &workload))
    };
    parts.extend(impact.objects().filter(belongs).cloned());
    parts
}
