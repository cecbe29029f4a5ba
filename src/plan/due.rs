//! A plan runs ahead of the cluster. A step is written only once the cluster as it is calls for that very step.

use std::collections::HashSet;

use super::named_finalizer::would_strand;
use super::step::{Key, Role, Step};
use crate::causes::Cause;
use crate::change::Change;
use crate::model::{Context, Rule, Simulation, Trace, is_dead_now};

pub fn mark<'a>(context: &'a Context<'a>, distrusts: &'a dyn Fn(&str) -> bool, steps: &mut [Step]) {
    let mut present = Simulation::present(context);
    present.distrusts = distrusts;
    let has_remedies = steps.iter().any(|step| step.withheld.is_none() && step.role == Role::Remedy && !step.enables());
    let mut rings: Option<HashSet<Key>> = None;
    let tasks: Vec<_> = steps
        .iter()
        .filter(|step| matches!(step.action.change, Change::SetOwners(_)))
        .filter_map(|step| step.task.clone())
        .collect();
    for step in steps.iter_mut().filter(|step| step.withheld.is_none()) {
        let object = &step.action.object;
        let offers = |causes: &[Cause]| offered(causes).any(|key| key == step.key());
        step.due = match (&step.action.change, &step.task) {
            (Change::RemoveFinalizer(name), _)
                if object.deletion.is_none() || would_strand(&present, object, name).is_some() =>
            {
                false
            }
            _ if step.role == Role::NamedFinalizer => !has_remedies,
            (Change::Bypass { webhook, .. }, _) => is_dead_now(context, object, webhook),
            (Change::DisableConversion, _) => object.deletion.is_some(),
            (Change::CreateNamespace, _) | (_, None) => true,
            (_, Some(task)) if matches!(task.rule, Rule::Release(_)) && task.object.deletion.is_none() => false,
            (_, Some(task)) if offers(&present.judge(task).causes) => true,
            // A ring shows in no one task.
            (Change::SetOwners(_), Some(_)) => {
                rings.get_or_insert_with(|| ring_breaks(&present, &tasks)).contains(&step.key())
            }
            _ => false,
        };
    }
}

fn offered(causes: &[Cause]) -> impl Iterator<Item = Key> {
    causes.iter().flat_map(|cause| &cause.remedies).flat_map(|remedy| &remedy.actions).map(Key::of)
}

fn ring_breaks(present: &Simulation<'_>, tasks: &[crate::model::Task]) -> HashSet<Key> {
    let waiting = tasks.iter().filter(|task| matches!(task.rule, Rule::Release(_)) && present.is_waiting(&task.object));
    let causes: Vec<Cause> =
        waiting.flat_map(|task| Trace::new(present, &task.object).causes).map(|(.., cause)| cause).collect();
    offered(&causes).collect()
}
