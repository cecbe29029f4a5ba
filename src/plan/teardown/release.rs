//! The guards that are particular to Helm.
//!
//! Say that a chart has a Database, and a pre-delete hook that backs the Database up. A teardown
//! would delete the Database before `helm uninstall` runs that hook. So without `--force` it
//! refuses the Database, and with it every other object of the release.

use super::guards::refuse_for_gaps;
use super::order::Order;
use super::plain_delete::PlainDelete;
use super::planner::{Refused, TeardownPlanner, Usage};
use super::refusal::{Refusal, Refusals};
use super::uninstall::Uninstalls;
use crate::analysis::{Release, ReleaseStatus};
use crate::api::{Obj, is_kept_by_helm};
use crate::causes::{UnnamedReason, WarningDetail};
use crate::plan::{Stage, Step, StepKind};
use crate::snapshot::{GapReason, GapSubject};
use crate::text::some_of;

impl TeardownPlanner<'_> {
    /// `helm uninstall` deletes all objects of a release. So if one is refused, all are.
    pub(super) fn refuse_whole_releases(&self, targets: &[Obj], refused: &mut Refused) {
        for release in self
            .releases
            .iter()
            .filter(|release| release.can_be_uninstalled())
        {
            let members = targets.iter().filter(|target| release.has(target));
            refuse_together(
                members.collect(),
                "Helm uninstalls a whole release",
                refused,
            );
        }
    }

    /// Without Helm's record of the release, neither its hooks nor the objects that it keeps are
    /// known. That is a gap for every target. And if the record shows that the uninstall would
    /// fail, nothing is deleted ahead of it.
    pub(super) fn guard_release_records(&self, targets: &[Obj], refusals: &mut Refusals<'_>) {
        let why = GapReason::OutOfSight("the release's record could not be read".into());
        let gaps = [GapSubject::OtherObjects.because(why)];
        for release in self.releases {
            for target in targets.iter().filter(|target| release.has(target)) {
                for finding in release.obstacles_to(target) {
                    refusals.of(target).findings.push(finding);
                }
                if release.status == ReleaseStatus::Unknown && !self.allows_gaps() {
                    refuse_for_gaps(refusals, target, &gaps);
                }
            }
        }
    }

    /// Helm cannot uninstall a release whose record is gone, or one of whose types is not served.
    /// So no other target may take those along before the user runs Helm.
    pub(super) fn guard_what_helm_needs(
        &self,
        uninstalls: &Uninstalls<'_>,
        refusals: &mut Refusals<'_>,
    ) {
        // A plan that runs Helm itself deletes those afterwards.
        for release in uninstalls.0.iter().filter(|_| !self.runs_helm()) {
            let crds = release
                .members
                .iter()
                .filter_map(|member| self.context.crd_of(member));
            for needed in crds.chain(release.records.last().cloned()) {
                for target in refusals.targets_that_delete(&needed) {
                    if uninstalls.delete(&target) {
                        continue;
                    }
                    let name = release.full_name();
                    let why = format!("Helm needs {needed} in order to uninstall {name}");
                    *refusals.of(&target) = Refusal {
                        hints: vec![format!(
                            "uninstall {name} first, and delete this afterwards"
                        )],
                        is_final: true,
                        ..Refusal::because(&target, why)
                    };
                }
            }
        }
    }

    /// A printed order never has a command that deletes an object which Helm is told to keep.
    pub(super) fn guard_kept_objects_in_printed_order(
        &self,
        order: &Order,
        refusals: &mut Refusals<'_>,
    ) {
        if !matches!(self.usage, Usage::PrintedOrder { .. }) {
            return;
        }
        let kept = order
            .deletes
            .keys()
            .filter(|object| is_kept_by_helm(object));
        let harms = kept.map(|object| {
            let warning = WarningDetail::NotNamed(UnnamedReason::KeptByHelm).about(object);
            (object.clone(), warning)
        });
        refusals.forbid(harms, |names| {
            format!("{names} would have to be deleted first, but Helm is told to keep it")
        });
    }

    /// Helm runs a pre-delete hook before it deletes anything, since the hook may need the objects
    /// for a last backup. So a delete ahead of the uninstall is refused. With `--force` it is
    /// allowed, and the step states that risk.
    ///
    /// `stages` are those that come before `helm uninstall`.
    pub(super) fn guard_pre_delete_hooks(
        &self,
        uninstalls: &Uninstalls<'_>,
        deletion: &PlainDelete<'_>,
        stages: &mut [Stage],
    ) -> Result<(), Refused> {
        let mut releases = uninstalls.0.iter();
        releases.try_for_each(|release| self.guard_hooks_of(release, deletion, stages))
    }

    fn guard_hooks_of(
        &self,
        release: &Release,
        deletion: &PlainDelete<'_>,
        stages: &mut [Stage],
    ) -> Result<(), Refused> {
        let hooks = release.pre_delete_hooks();
        let hooks = hooks.map(|hook| format!("{}/{}", hook.kind.to_lowercase(), hook.name));
        let hooks = some_of(hooks, 3);
        if hooks.is_empty() {
            return Ok(());
        }
        let targets: Vec<&Obj> = deletion
            .targets
            .iter()
            .filter(|it| release.has(it))
            .collect();
        let is_beside_the_release = |object: &Obj| {
            let above = deletion.self_and_ancestors(object);
            !self.runs_helm()
                && above.iter().any(|ancestor| deletion.is_target(ancestor))
                && !above.iter().any(|ancestor| release.has(ancestor))
                && !targets
                    .iter()
                    .any(|it| deletion.self_and_ancestors(it).contains(object))
        };
        let deletes: Vec<&mut Step> = stages
            .iter_mut()
            .flat_map(|stage| &mut stage.steps)
            .filter(|step| step.kind == StepKind::Delete)
            .filter(|step| !is_beside_the_release(&step.action.object))
            .collect();
        if self.is_forced() {
            let loses = format!("it is gone before Helm runs the pre-delete hook {hooks}");
            for step in deletes {
                step.loses.get_or_insert_with(|| loses.clone());
            }
            return Ok(());
        }

        let Some(first) = deletes.first().map(|step| &step.action.object) else {
            return Ok(());
        };
        // Any target will do, because one refusal stops the whole release.
        let target = targets.iter().find(|target| **target == first);
        let Some(&target) = target.or(targets.first()) else {
            return Ok(());
        };
        let why = format!(
            "{first} would have to be deleted before Helm runs the pre-delete hook {hooks}, \
             which may need it"
        );
        let hint = format!("do the work of the pre-delete hook {hooks} by hand, then add --force");
        let refusal = Refusal {
            hints: vec![hint],
            is_final: true,
            ..Refusal::because(target, why)
        };
        Err(Refused::from([(target.clone(), refusal)]))
    }
}

/// Refuses all of these targets if one of them is refused. `because` says why they go together.
pub fn refuse_together(targets: Vec<&Obj>, because: &str, refused: &mut Refused) {
    let refusals = targets
        .iter()
        .filter_map(|target| refused.get_key_value(*target));
    let Some((first, refusal)) = refusals.min_by_key(|(target, _)| *target) else {
        return;
    };
    let is_final = refusal.is_final;
    let why = format!("it must stay while {first} does, because {because}");
    for target in targets {
        refused.entry(target.clone()).or_insert_with(|| Refusal {
            is_final,
            ..Refusal::because(target, why.clone())
        });
    }
}
