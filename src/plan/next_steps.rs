//! Which steps may be written now.
//!
//! A plan runs ahead of the cluster. It may delete a Widget, and then remove a finalizer that no
//! controller serves. The second step is ready only once a fresh read shows that the Widget is
//! Terminating, and blocked by that very finalizer.

#![deny(clippy::wildcard_enum_match_arm)]

use std::cell::OnceCell;

use foldhash::HashSet;

use super::fix::overrides::would_strand;
use crate::api::Obj;
use crate::causes::Cause;
use crate::change::Change;
use crate::model::{Context, Deleter, Rule, Simulation, Task, Trace, is_dead_now};
use crate::plan::{FixPolicy, Stage, Step, StepId, StepKind, steps_of};

/// Sets `is_ready` and `is_covered_by_flags` on each step.
pub fn mark(context: &Context<'_>, fix_policy: &FixPolicy, stages: &mut [Stage]) {
    let is_overridden = |finalizer: &str| fix_policy.is_overridden(finalizer);
    let readiness = Readiness {
        present: &Simulation::present(context).overriding(&is_overridden),
        has_remedies: steps_of(stages).any(|step| step.kind == StepKind::Remedy && !step.enables()),
        tasks_maybe_in_cycles: steps_of(stages)
            .filter(|step| step.action.change.can_break_a_cycle())
            .filter_map(|step| step.task.clone())
            .collect(),
        cycle_remedies: OnceCell::new(),
    };
    for step in stages.iter_mut().flat_map(|stage| &mut stage.steps) {
        step.is_covered_by_flags = step
            .action
            .removed_finalizer()
            .is_some_and(|name| fix_policy.overrides(&step.action.object, name));
        step.is_ready = readiness.is_ready(step);
    }
}

/// Judges the steps of one plan against the cluster as it is now.
struct Readiness<'r> {
    present: &'r Simulation<'r>,
    /// Whether the plan has a remedy that does more than enable other steps.
    has_remedies: bool,
    /// The tasks of the steps that could be breaking a cycle.
    tasks_maybe_in_cycles: Vec<Task>,
    /// The remedies for what those tasks wait for. Finding them is costly, so it is done on first
    /// use.
    cycle_remedies: OnceCell<HashSet<StepId>>,
}

impl Readiness<'_> {
    fn is_ready(&self, step: &Step) -> bool {
        if step.kind == StepKind::Delete {
            return step.after.is_open();
        }
        if self.waits_for_stuck_after(step) || self.removes_finalizer_too_early(step) {
            return false;
        }
        // The remedies go first, as they may let the finalizer's controller finish.
        if step.kind == StepKind::NamedFinalizer {
            return !self.has_remedies;
        }
        let object = &step.action.object;
        match &step.action.change {
            Change::Bypass { webhook, .. } => is_dead_now(self.present.context, object, webhook),
            Change::DisableConversion => object.deletion.is_some(),
            Change::CreateNamespace => true,
            Change::Delete(_) => step.task.as_ref().is_none_or(|task| {
                self.is_abandoned_volume(object) || self.is_called_for(step, task)
            }),
            Change::RemoveFinalizer(_)
            | Change::SetOwners(_)
            | Change::ForceDelete
            | Change::ScaleUp
            | Change::StopSync
            | Change::RestoreNamespaceFinalizer
            | Change::EndBypass(_)
            | Change::DeleteTemporaryNamespace
            | Change::Uninstall(_)
            | Change::Nudge => step
                .task
                .as_ref()
                .is_none_or(|task| self.is_called_for(step, task)),
        }
    }

    /// Whether the step must wait for its task's deletion to be older than `--stuck-after`, and
    /// that deletion is younger or has not started.
    fn waits_for_stuck_after(&self, step: &Step) -> bool {
        let context = self.present.context;
        let is_old_enough = |task: &Task| {
            task.object.deletion.is_some_and(|since| {
                context.view.now().since(since) >= context.settings.stuck_after
            })
        };
        step.waits_for_stuck_after && step.task.as_ref().is_some_and(|task| !is_old_enough(task))
    }

    /// A finalizer is never removed from an object that is not Terminating, nor while that would
    /// leave objects behind.
    fn removes_finalizer_too_early(&self, step: &Step) -> bool {
        let object = &step.action.object;
        step.action.removed_finalizer().is_some_and(|name| {
            object.deletion.is_none() || would_strand(self.present, object, name).is_some()
        })
    }

    /// A Released PV is deleted by its provisioner. With that gone, the plan has to send the
    /// delete.
    fn is_abandoned_volume(&self, object: &Obj) -> bool {
        object.deletion.is_none()
            && self.present.removal_of(object) == Some(Rule::Delete(Deleter::Reclaim))
    }

    /// Whether the task is blocked right now by a cause that has this step among its remedies.
    fn is_called_for(&self, step: &Step, task: &Task) -> bool {
        // A hold blocks nothing until its object is Terminating.
        if matches!(task.rule, Rule::RemoveHold(_)) && task.object.deletion.is_none() {
            return false;
        }
        let causes = self.present.judge(task).causes;
        if remedies_for(&causes).any(|id| id == step.id()) {
            return true;
        }
        // An ownership cycle spans several objects, so judging one task cannot find it. Check
        // whether this step breaks a cycle.
        step.action.change.can_break_a_cycle() && self.cycle_remedies().contains(&step.id())
    }

    fn cycle_remedies(&self) -> &HashSet<StepId> {
        let is_waiting = |task: &&Task| {
            matches!(task.rule, Rule::RemoveHold(_))
                && task.object.deletion.is_some()
                && !self.present.judge(task).waits.is_empty()
        };
        self.cycle_remedies.get_or_init(|| {
            let causes: Vec<Cause> = self
                .tasks_maybe_in_cycles
                .iter()
                .filter(is_waiting)
                .flat_map(|task| Trace::new(self.present, &task.object).causes)
                .map(|(.., cause)| cause)
                .collect();
            remedies_for(&causes).collect()
        })
    }
}

/// The steps of all the remedies for these causes.
fn remedies_for(causes: &[Cause]) -> impl Iterator<Item = StepId> {
    causes
        .iter()
        .flat_map(|cause| cause.explain().remedies)
        .flat_map(|remedy| [remedy.actions, remedy.wake].concat())
        .map(|action| StepId::of(&action))
}

/// Picks the steps to write next, from the `open` ones that are still to be written.
///
/// Steps that skip no clean-up go first, as they may make the others needless. A step that wakes a
/// controller goes only along with other steps, and is left out here if it has no task.
pub fn next_batch<'s>(open: &[&'s Step]) -> Vec<&'s Step> {
    let only_wakes = |step: &Step| step.kind == StepKind::Wake;
    let mut ready: Vec<&Step> = open
        .iter()
        .copied()
        .filter(|step| step.is_ready && !(only_wakes(step) && step.task.is_none()))
        .collect();
    let helps_without_loss =
        |step: &Step| !step.skips_clean_up() && !step.enables() && !only_wakes(step);
    if ready.iter().copied().any(helps_without_loss) {
        ready.retain(|step| !step.skips_clean_up());
    } else if ready.iter().copied().all(only_wakes) {
        ready.clear();
    }
    ready
}
