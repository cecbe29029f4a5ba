//! With `--release`, the whole deletion is planned and guarded like any other. This then cuts the
//! stages down to what has to come before `helm uninstall`, which deletes the rest at once and
//! keeps Helm's record right.
//!
//! A chart has an operator and a Database. The whole plan deletes the Database, and then the
//! operator. Only the first of those is kept, since the uninstall cannot spoil a clean-up that is
//! over.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::order::{Order, PlainDelete};
use crate::api::Obj;
use crate::causes::Level;
use crate::plan::{Gate, Stage, StepKind, steps_of};

/// The shortest start of the plan after which `works`, which is asked whether an uninstall would
/// then finish.
pub fn stages_before(
    whole: &[Stage],
    deletion: &PlainDelete<'_>,
    order: &Order,
    promised: &[Obj],
    works: impl Fn(&[Stage]) -> bool,
) -> Vec<Stage> {
    let keeps_promise = |stages: &[Stage]| {
        let deleted: HashSet<&Obj> = steps_of(stages).map(|step| &step.action.object).collect();
        let goes = |target: &Obj| {
            deletion
                .takers(target)
                .iter()
                .any(|taker| deleted.contains(taker))
        };
        promised.iter().all(goes)
    };
    let fewest = only_what_must_go_first(whole, deletion, order, promised);
    if keeps_promise(&fewest) && works(&fewest) {
        return fewest;
    }
    let mut starts = (1..whole.len()).filter_map(|length| whole.get(..length));
    starts
        .find(|start| keeps_promise(start) && works(start))
        .unwrap_or(whole)
        .to_vec()
}

/// The objects that must be gone before the uninstall.
pub fn goals(stages: &[Stage], order: &Order) -> Vec<Obj> {
    let deleted = steps_of(stages)
        .filter(|step| step.kind == StepKind::Delete)
        .map(|step| &step.action.object);
    deleted
        .chain(&order.spoilable)
        .cloned()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// The deletes that start a clean-up which the uninstall would spoil, or lead to a mend, with all
/// that they wait for.
fn only_what_must_go_first(
    whole: &[Stage],
    deletion: &PlainDelete<'_>,
    order: &Order,
    promised: &[Obj],
) -> Vec<Stage> {
    let mended = steps_of(whole)
        .filter_map(|step| step.task.as_ref())
        .map(|task| &task.object);
    let outside =
        steps_of(whole).filter(|step| step.kind == StepKind::Delete && step.level > Level::Safe);
    let mut open: Vec<&Obj> = order
        .spoilable
        .iter()
        .chain(promised)
        .chain(mended)
        .chain(outside.map(|it| &it.action.object))
        .collect();
    let mut kept: HashSet<Obj> = HashSet::default();
    while !open.is_empty() {
        let starters = open
            .iter()
            .filter_map(|object| match order.starters.get(*object) {
                Some(Some(starter)) => Some(starter.clone()),
                _ if object.deletion.is_some() => None,
                _ => deletion.nearest_delete(object, order),
            });
        let new: HashSet<Obj> = starters
            .filter(|starter| kept.insert(starter.clone()))
            .collect();
        let gates = steps_of(whole)
            .filter(|step| new.contains(&step.action.object))
            .map(|step| &step.after);
        open = Gate::awaited_by(gates).into_iter().collect();
    }
    let mut stages = whole.to_vec();
    for stage in &mut stages {
        stage
            .steps
            .retain(|step| step.kind != StepKind::Delete || kept.contains(&step.action.object));
    }
    stages.retain(|stage| !stage.steps.is_empty());
    stages
}
