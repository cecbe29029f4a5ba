//! The reasons for which a teardown refuses a target before any order is tried. Each reads the
//! impact.
//!
//! | The impact has | The way on |
//! | --- | --- |
//! | an object that is spared, or one of Kubernetes' own namespaces | none: no flag lifts it |
//! | an object that nobody named | `--force` |
//! | the controller of an object that stays | `--force` |
//! | content that could not be read, or a controller that could not be found | `--allow-gaps` |

use std::collections::BTreeSet;

use super::planner::TeardownPlanner;
use super::refusal::Refusals;
use crate::analysis::Impact;
use crate::api::{Obj, Type};
use crate::causes::{CauseClass, Protection, Warning, WarningDetail};
use crate::model::{Finding, ServedObject};
use crate::snapshot::{Gap, GapSubject};

const ALLOW_GAPS: &str = "--allow-gaps begins it all the same";

impl TeardownPlanner<'_> {
    pub(super) fn guard_what_must_survive(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        let own = impact
            .objects()
            .filter(|object| object.is_kubernetes_own_namespace());
        let own = own
            .map(|namespace| WarningDetail::Protected(Protection::KubernetesOwn).about(namespace));
        refusals.forbid(self.spared.endangered_by(impact).into_iter().chain(own).map(with_its_object), |names| {
            format!("it would take {names}, which must stay; no flag lifts that, so name only what may go")
        });
    }

    pub(super) fn guard_the_unnamed(&self, unnamed: &[Warning], refusals: &mut Refusals<'_>) {
        if !self.is_forced() {
            refusals.forbid(unnamed.iter().cloned().map(with_its_object), |names| {
                format!("it would take {names}, which nobody named; look at that, and give --force to delete it too")
            });
        }
    }

    /// `unserved` are the objects that stay, and would lose their controller.
    pub(super) fn guard_controllers(
        &self,
        unserved: &[ServedObject],
        impact: &Impact,
        refusals: &mut Refusals<'_>,
    ) {
        // Whoever marks an object to be kept knows that it outlives its chart's operator.
        let is_kept = |served: &&ServedObject| {
            self.release
                .is_some_and(|release| release.kept.contains(&served.object))
        };
        let (mut harms, mut workloads) = (Vec::new(), BTreeSet::new());
        for served in unserved
            .iter()
            .filter(|served| !self.is_forced() && !is_kept(served))
        {
            for workload in served
                .controllers
                .iter()
                .map(|controller| &controller.workload)
            {
                let warning =
                    WarningDetail::LosesController(workload.clone()).about(&served.object);
                let needs = self.context.needs_of_controller(workload);
                harms.extend(
                    needs
                        .iter()
                        .filter(|need| impact.contains(need))
                        .map(|need| (need.clone(), warning.clone())),
                );
                workloads.insert(workload.clone());
            }
        }
        refusals.forbid(harms, |names| {
            format!("{names} would lose its controller; delete that too, or give --force")
        });
        for workload in workloads {
            for need in self.context.needs_of_controller(&workload).iter() {
                refusals
                    .targets_that_delete(need)
                    .iter()
                    .for_each(|it| _ = refusals.of(it).controllers.insert(workload.clone()));
            }
        }
    }

    /// Only a gap that can hide a loss stops a teardown. That webhooks cannot be listed, say, hides
    /// none.
    pub(super) fn guard_the_unseen(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        // An API that does not answer holds the namespace, and so is met as a cause.
        let hides_a_loss = |gap: &&Gap| !matches!(gap.what, GapSubject::Api(..));
        for (taker, gaps) in impact.gaps.iter().filter(|_| !self.allows_gaps()) {
            let gaps: Vec<Gap> = gaps.iter().filter(hides_a_loss).cloned().collect();
            for target in refusals
                .targets_that_delete(taker)
                .iter()
                .filter(|_| !gaps.is_empty())
            {
                refuse_as_unseen(refusals, target, &gaps);
            }
        }
        // The controllers of a target that stays, and could not be seen whole, may be any of the
        // workloads that go.
        let gaps: Vec<Gap> = refusals
            .by_target
            .values()
            .flat_map(|refusal| &refusal.gaps)
            .cloned()
            .collect();
        let workloads = impact
            .objects()
            .filter(|object| object.is_any(&Type::WORKLOADS));
        for workload in workloads.filter(|_| !gaps.is_empty() && !self.is_forced()) {
            refusals
                .targets_that_delete(workload)
                .iter()
                .for_each(|target| refuse_as_unseen(refusals, target, &gaps));
        }
    }

    /// A target that waits for a controller with no workload and no sign of life may hang for good.
    /// `findings` are those of a plain delete, for each target.
    pub(super) fn guard_unknown_controllers(
        &self,
        targets: &[Obj],
        findings: Vec<Vec<Finding>>,
        refusals: &mut Refusals<'_>,
    ) {
        for (target, mut findings) in targets
            .iter()
            .zip(findings)
            .filter(|_| !self.request.allow_gaps)
        {
            findings.retain(|finding| {
                let is_overridden = finding
                    .cause
                    .fault
                    .finalizer()
                    .is_some_and(|name| self.is_overridden(name));
                finding.cause.class() == CauseClass::Undecided && !is_overridden
            });
            if !findings.is_empty() {
                let refusal = refusals.of(target);
                refusal.findings.extend(findings);
                refusal.hints.push(format!(
                    "if you know that its controller works, {ALLOW_GAPS}"
                ));
            }
        }
    }
}

fn with_its_object(warning: Warning) -> (Obj, Warning) {
    (warning.object.clone(), warning)
}

pub fn refuse_as_unseen(refusals: &mut Refusals<'_>, target: &Obj, gaps: &[Gap]) {
    let refusal = refusals.of(target);
    if refusal.gaps.is_empty() {
        refusal.hints.push(format!(
            "what it would take could not all be read; {ALLOW_GAPS}"
        ));
    }
    refusal.gaps.extend(gaps.iter().cloned());
}
