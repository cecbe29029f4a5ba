//! Which steps may be written now.
//!
//! A plan runs ahead of the cluster. It may delete a Widget, and then remove the finalizer that
//! nobody serves. The second step is ready only once a look shows the Widget Terminating and held
//! by that very finalizer.

use foldhash::HashSet;

use super::fix::overrides::would_strand;
use crate::api::Obj;
use crate::causes::Cause;
use crate::change::Change;
use crate::model::{Context, Deleter, Rule, Simulation, Task, Trace, is_dead_now};
use crate::plan::{FixPolicy, Stage, Step, StepId, StepKind};

/// Says of each step whether it is ready, and whether the flags cover it.
pub fn mark(context: &Context<'_>, fix_policy: &FixPolicy, stages: &mut [Stage]) {
    let is_overridden = |finalizer: &str| fix_policy.is_overridden(finalizer);
    let (present, stuck_after) = (
        &Simulation::present(context).overriding(&is_overridden),
        context.settings.stuck_after,
    );
    let steps = || stages.iter().flat_map(|stage| &stage.steps);
    let has_remedies = steps().any(|step| step.kind == StepKind::Remedy && !step.enables());
    let rewrites = steps().filter(|step| {
        matches!(
            step.action.change,
            Change::SetOwners(_) | Change::RemoveFinalizer(_)
        )
    });
    let tasks: Vec<Task> = rewrites.filter_map(|step| step.task.clone()).collect();
    let mut rings: Option<HashSet<StepId>> = None;
    for step in stages.iter_mut().flat_map(|stage| &mut stage.steps) {
        let object = &step.action.object;
        step.is_covered_by_flags = step
            .action
            .removed_finalizer()
            .is_some_and(|name| fix_policy.overrides(object, name));
        let offers = |causes: &[Cause]| offered(causes).any(|key| key == step.id());
        let has_had_its_time = |task: &Task| {
            task.object
                .deletion
                .is_some_and(|since| present.context.view.now().since(since) >= stuck_after)
        };
        step.is_ready = match (&step.action.change, &step.task) {
            _ if step.kind == StepKind::Delete => step.after.is_open(),
            (_, Some(task)) if step.waits_for_stuck_after && !has_had_its_time(task) => false,
            (Change::RemoveFinalizer(name), _)
                if object.deletion.is_none() || would_strand(present, object, name).is_some() =>
            {
                false
            }
            _ if step.kind == StepKind::NamedFinalizer => !has_remedies,
            (Change::Bypass { webhook, .. }, _) => is_dead_now(present.context, object, webhook),
            (Change::DisableConversion, _) => object.deletion.is_some(),
            (Change::CreateNamespace, _) | (_, None) => true,
            (Change::Delete(_), _) if is_abandoned_volume(present, object) => true,
            (_, Some(task))
                if matches!(task.rule, Rule::RemoveHold(_)) && task.object.deletion.is_none() =>
            {
                false
            }
            (_, Some(task)) if offers(&present.judge(task).causes) => true,
            // A ring shows in no one task.
            (Change::SetOwners(_) | Change::RemoveFinalizer(_), Some(_)) => rings
                .get_or_insert_with(|| ring_breaks(present, &tasks))
                .contains(&step.id()),
            _ => false,
        };
    }
}

/// What loses nothing goes first, as it may make the rest needless. Steps that wake go only along
/// with others.
pub fn next_batch<'s>(open: &[&'s Step]) -> Vec<&'s Step> {
    let ready = || {
        open.iter()
            .copied()
            .filter(|step| step.is_ready && !(step.kind == StepKind::Wake && step.task.is_none()))
    };
    let is_mild =
        |step: &Step| !step.skips_clean_up() && !step.enables() && step.kind != StepKind::Wake;
    if ready().any(is_mild) {
        ready().filter(|step| !step.skips_clean_up()).collect()
    } else if ready().any(|step| step.kind != StepKind::Wake) {
        ready().collect()
    } else {
        Vec::new()
    }
}

/// A Released volume is deleted by its provisioner. With that gone, the plan has to send the
/// delete.
fn is_abandoned_volume(present: &Simulation<'_>, object: &Obj) -> bool {
    object.deletion.is_none() && present.removal_of(object) == Some(Rule::Delete(Deleter::Reclaim))
}

fn offered(causes: &[Cause]) -> impl Iterator<Item = StepId> {
    let remedies = causes.iter().flat_map(|cause| cause.explain().remedies);
    remedies
        .flat_map(|remedy| [remedy.actions, remedy.wake].concat())
        .map(|action| StepId::of(&action))
}

fn ring_breaks(present: &Simulation<'_>, tasks: &[Task]) -> HashSet<StepId> {
    let waiting = tasks.iter().filter(|task| {
        matches!(task.rule, Rule::RemoveHold(_))
            && task.object.deletion.is_some()
            && !present.judge(task).waits.is_empty()
    });
    let causes: Vec<Cause> = waiting
        .flat_map(|task| Trace::new(present, &task.object).causes)
        .map(|(.., cause)| cause)
        .collect();
    offered(&causes).collect()
}
