//! The reasons for which a teardown refuses a target before any order is tried.
//!
//! | The target would | What lets it go ahead |
//! | --- | --- |
//! | delete a spared object, or one of Kubernetes' own namespaces | no flag does |
//! | delete an object that the user did not name | `--force` |
//! | delete the controller of an object that stays | `--force` |
//! | delete content that could not be read | `--allow-gaps` |
//! | wait for a controller that could not be found | `--allow-gaps` |
//!
//! In the shop example (see `mod.rs`) no guard applies. If `deployment/operator` also served a
//! Database in the namespace `payments`, the third row would refuse `ns/shop`.

use std::collections::BTreeSet;

use super::planner::TeardownPlanner;
use super::refusal::Refusals;
use crate::analysis::Impact;
use crate::api::{Obj, Type};
use crate::causes::{CauseClass, Protection, Warning, WarningDetail};
use crate::model::{Finding, ServedObject};
use crate::snapshot::{Gap, GapSubject};

const ALLOW_GAPS: &str = "add --allow-gaps to delete it anyway";

impl TeardownPlanner<'_> {
    /// Refuses the targets that could delete a spared object, or one of Kubernetes' own namespaces.
    pub(super) fn guard_what_must_survive(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        let system_namespaces = impact
            .objects()
            .filter(|object| object.is_kubernetes_own_namespace())
            .map(|namespace| WarningDetail::Protected(Protection::KubernetesOwn).about(namespace));
        let spared = self.spared.endangered_by(impact);
        let warnings = spared.into_iter().chain(system_namespaces);
        refusals.forbid(warnings.map(with_its_object), |names| {
            format!(
                "this would delete {names}, which must stay; no flag overrides that, \
                 so choose other targets"
            )
        });
    }

    /// A spared object whose deletion is under way is in the impact anyway. That hides the fact
    /// that deleting a target would unblock it. So the impact of the targets alone is checked too.
    pub(super) fn guard_what_is_spared_and_under_way(
        &self,
        targets: &[Obj],
        refusals: &mut Refusals<'_>,
    ) {
        if self.own_deletions_under_way.is_empty() || !self.spared.spares_anything(self.context) {
            return;
        }
        let impact = Impact::of(self.context, self.starts(targets).take(targets.len()));
        let mut for_targets_alone = Refusals::new(&impact, targets);
        self.guard_what_must_survive(&impact, &mut for_targets_alone);
        for (target, refusal) in for_targets_alone.by_target {
            refusals.by_target.entry(target).or_insert(refusal);
        }
    }

    /// Refuses the targets that would delete an object which the user did not name.
    pub(super) fn guard_unnamed(&self, unnamed: &[Warning], refusals: &mut Refusals<'_>) {
        if self.is_forced() {
            return;
        }
        refusals.forbid(unnamed.iter().cloned().map(with_its_object), |names| {
            format!(
                "this would delete {names}, which you did not name; \
                 check that, then add --force to delete it too"
            )
        });
    }

    /// Refuses the targets that would delete a controller, or something that the controller needs,
    /// while it still has work. `unserved` are the objects that stay and would lose it.
    pub(super) fn guard_controllers(
        &self,
        unserved: &[ServedObject],
        impact: &Impact,
        refusals: &mut Refusals<'_>,
    ) {
        if self.is_forced() {
            return;
        }
        // Whoever tells Helm to keep an object knows that it outlives its chart's operator.
        let is_kept_by_helm = |served: &ServedObject| {
            self.releases
                .iter()
                .any(|release| release.kept.contains(&served.object))
        };
        let mut harms = Vec::new();
        let mut workloads = BTreeSet::new();
        for served in unserved.iter().filter(|served| !is_kept_by_helm(served)) {
            for controller in served.controllers.iter() {
                let workload = &controller.workload;
                let warning =
                    WarningDetail::LosesController(workload.clone()).about(&served.object);
                for need in self.context.needs_of_controller(workload).iter() {
                    if impact.contains(need) {
                        harms.push((need.clone(), warning.clone()));
                    }
                }
                workloads.insert(workload.clone());
            }
        }
        let way_on = match self.request.operator() {
            Some(operator) if !operator.with_crds => {
                "add --crds to delete the operator's objects too"
            }
            Some(_) => "delete that object first",
            None => "delete that object too",
        };
        refusals.forbid(harms, |names| {
            format!("{names} would lose its controller; {way_on}, or add --force")
        });
        // `Staying` keeps the whole installation of each of these workloads.
        for workload in workloads {
            for need in self.context.needs_of_controller(&workload).iter() {
                for target in refusals.targets_that_delete(need) {
                    refusals.of(&target).controllers.insert(workload.clone());
                }
            }
        }
    }

    /// Refuses the targets whose impact could not all be read. Only a gap that can hide a loss
    /// stops a teardown: if webhooks cannot be listed, say, no loss is hidden.
    pub(super) fn guard_gaps(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        if !self.allows_gaps() {
            // An API that does not answer blocks the namespace, so it is reported as a cause.
            let can_hide_a_loss = |gap: &&Gap| !matches!(gap.what, GapSubject::Api(..));
            for (object, gaps) in &impact.gaps {
                let gaps: Vec<Gap> = gaps.iter().filter(can_hide_a_loss).cloned().collect();
                if gaps.is_empty() {
                    continue;
                }
                for target in refusals.targets_that_delete(object) {
                    refuse_for_gaps(refusals, &target, &gaps);
                }
            }
        }

        // A refused target may contain objects that could not be listed. Any workload in this
        // teardown could be their controller, so also refuse each target that would delete a
        // workload.
        let gaps: Vec<Gap> = refusals
            .by_target
            .values()
            .flat_map(|refusal| &refusal.gaps)
            .cloned()
            .collect();
        if gaps.is_empty() || self.is_forced() {
            return;
        }
        let is_workload = |object: &&Obj| object.is_any(&Type::WORKLOADS);
        for workload in impact.objects().filter(is_workload) {
            for target in refusals.targets_that_delete(workload) {
                refuse_for_gaps(refusals, &target, &gaps);
            }
        }
    }

    /// Refuses the targets that would wait for a controller with no workload and no sign of life,
    /// because they may hang for good. `findings` are the causes that each target met in the plain
    /// delete.
    pub(super) fn guard_unknown_controllers(
        &self,
        targets: &[Obj],
        findings: Vec<Vec<Finding>>,
        refusals: &mut Refusals<'_>,
    ) {
        if self.request.allow_gaps {
            return;
        }
        for (target, mut findings) in targets.iter().zip(findings) {
            findings.retain(|finding| {
                let finalizer = finding.cause.fault.finalizer();
                let is_overridden = finalizer.is_some_and(|name| self.is_overridden(name));
                finding.cause.class() == CauseClass::Undecided && !is_overridden
            });
            if !findings.is_empty() {
                let refusal = refusals.of(target);
                refusal.findings.extend(findings);
                let hint = format!("if you know that the controller works, {ALLOW_GAPS}");
                refusal.hints.push(hint);
            }
        }
    }
}

fn with_its_object(warning: Warning) -> (Obj, Warning) {
    (warning.local_object().clone(), warning)
}

/// Refuses the target because these things could not be read. The hint is added only once.
pub fn refuse_for_gaps(refusals: &mut Refusals<'_>, target: &Obj, gaps: &[Gap]) {
    let refusal = refusals.of(target);
    if refusal.gaps.is_empty() {
        let hint = format!("could not read everything that this would delete; {ALLOW_GAPS}");
        refusal.hints.push(hint);
    }
    refusal.gaps.extend(gaps.iter().cloned());
}
