//! The guards that are particular to Helm.
//!
//! Say that a chart has a Database, and a pre-delete hook that backs the Database up. A teardown
//! would delete the Database before `helm uninstall` runs that hook. So without `--force` it
//! refuses the Database, and with it every other object of the release.

use super::guards::refuse_for_gaps;
use super::order::Order;
use super::planner::{Refused, TeardownPlanner, Usage};
use super::refusal::{Refusal, Refusals};
use crate::analysis::{Release, ReleaseStatus};
use crate::api::{Obj, is_kept_by_helm};
use crate::causes::{UnnamedReason, WarningDetail};
use crate::plan::{Stage, Step, StepKind};
use crate::snapshot::{GapReason, GapSubject};
use crate::text::some_of;

impl TeardownPlanner<'_> {
    /// `helm uninstall` deletes all objects of a release. So if one is refused, all are.
    pub(super) fn refuse_the_whole_release(&self, targets: &[Obj], refused: &mut Refused) {
        if !self.ends_in_uninstall() {
            return;
        }
        let Some((first, refusal)) = refused.first_key_value() else {
            return;
        };
        let is_final = refusal.is_final;
        let why =
            format!("it must stay while {first} does, because Helm uninstalls a whole release");
        for target in targets {
            refused.entry(target.clone()).or_insert_with(|| Refusal {
                is_final,
                ..Refusal::because(target, why.clone())
            });
        }
    }

    /// Without Helm's record of the release, neither its hooks nor the objects that it keeps are
    /// known. That is a gap for every target. And if the record shows that the uninstall would
    /// fail, nothing is deleted ahead of it.
    pub(super) fn guard_release_record(&self, targets: &[Obj], refusals: &mut Refusals<'_>) {
        let Some(release) = self.release else {
            return;
        };
        for target in targets {
            for finding in release.obstacles_to(target) {
                refusals.of(target).findings.push(finding);
            }
        }
        if release.status != ReleaseStatus::Unknown || self.allows_gaps() {
            return;
        }
        let why = GapReason::OutOfSight("the release's record could not be read".into());
        let gaps = [GapSubject::OtherObjects.because(why)];
        for target in targets {
            refuse_for_gaps(refusals, target, &gaps);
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
        targets: &[Obj],
        stages: &mut [Stage],
    ) -> Result<(), Refused> {
        let hooks = self.release.into_iter().flat_map(Release::pre_delete_hooks);
        let hooks = hooks.map(|hook| format!("{}/{}", hook.kind.to_lowercase(), hook.name));
        let hooks = some_of(hooks, 3);
        if hooks.is_empty() {
            return Ok(());
        }
        let deletes: Vec<&mut Step> = stages
            .iter_mut()
            .flat_map(|stage| &mut stage.steps)
            .filter(|step| step.kind == StepKind::Delete)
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
        let target = targets.iter().find(|target| *target == first);
        let Some(target) = target.or(targets.first()) else {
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
