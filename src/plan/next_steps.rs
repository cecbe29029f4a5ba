//! A plan runs ahead of the cluster. A step is written only once the cluster as it is calls for that very step.

use foldhash::HashSet;

use super::fix::overrides::would_strand;
use crate::api::Span;
use crate::causes::Cause;
use crate::change::Change;
use crate::model::{Rule, Simulation, Task, Trace, is_dead_now};
use crate::plan::{Stage, StepId, StepKind};

pub fn mark(present: &Simulation<'_>, stages: &mut [Stage], stuck_after: Span) {
    let steps = || stages.iter().flat_map(|stage| &stage.steps);
    let has_remedies = steps().any(|step| step.kind == StepKind::Remedy && !step.enables());
    let rewrites =
        steps().filter(|step| matches!(step.action.change, Change::SetOwners(_) | Change::RemoveFinalizer(_)));
    let tasks: Vec<Task> = rewrites.filter_map(|step| step.task.clone()).collect();
    let mut rings: Option<HashSet<StepId>> = None;
    for step in stages.iter_mut().flat_map(|stage| &mut stage.steps) {
        let object = &step.action.object;
        let offers = |causes: &[Cause]| offered(causes).any(|key| key == step.id());
        let has_had_its_time = |task: &Task| {
            task.object.deletion.is_some_and(|since| present.context.view.now().since(since) >= stuck_after)
        };
        step.is_ready = match (&step.action.change, &step.task) {
            _ if step.kind == StepKind::Delete => step.after.is_empty(),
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
            (_, Some(task)) if matches!(task.rule, Rule::Release(_)) && task.object.deletion.is_none() => false,
            (_, Some(task)) if offers(&present.judge(task).causes) => true,
            // A ring shows in no one task.
            (Change::SetOwners(_) | Change::RemoveFinalizer(_), Some(_)) => {
                rings.get_or_insert_with(|| ring_breaks(present, &tasks)).contains(&step.id())
            }
            _ => false,
        };
    }
}

fn offered(causes: &[Cause]) -> impl Iterator<Item = StepId> {
    let remedies = causes.iter().flat_map(|cause| cause.explain().remedies);
    remedies.flat_map(|remedy| [remedy.actions, remedy.wake].concat()).map(|action| StepId::of(&action))
}

fn ring_breaks(present: &Simulation<'_>, tasks: &[Task]) -> HashSet<StepId> {
    let waiting = tasks.iter().filter(|task| {
        matches!(task.rule, Rule::Release(_)) && task.object.deletion.is_some() && !present.judge(task).waits.is_empty()
    });
    let causes: Vec<Cause> =
        waiting.flat_map(|task| Trace::new(present, &task.object).causes).map(|(.., cause)| cause).collect();
    offered(&causes).collect()
}
