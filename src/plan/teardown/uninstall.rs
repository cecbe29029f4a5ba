//! Cuts a plan down to the stages that must come before `helm uninstall`.
//!
//! With `--release`, the whole deletion is planned and guarded like any other. But Helm should
//! delete as much as it can, because that keeps its record of the release right. It deletes all
//! that is left, and waits for nothing in between.
//!
//! Say that a chart has an operator and a Database. The whole plan deletes the Database, and then
//! the operator. Only the first stage is kept: once the Database is gone, the order of the rest
//! does not matter.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashSet;

use super::order::Order;
use super::plain_delete::PlainDelete;
use crate::analysis::Release;
use crate::api::Obj;
use crate::causes::Level;
use crate::change::{Change, Command};
use crate::model::{CauseSearch, Schedule, Simulation};
use crate::plan::gate::GateGroup;
use crate::plan::{Gate, Stage, StagePurpose, Step, StepKind, steps_of};

/// The releases that Helm is to uninstall.
pub struct Uninstalls<'r>(pub Vec<&'r Release>);

impl Uninstalls<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether Helm sends the delete of this object.
    pub fn delete(&self, object: &Obj) -> bool {
        self.0.iter().any(|release| release.has(object))
    }

    pub fn commands(&self) -> Vec<Command> {
        self.0.iter().map(|release| release.uninstall()).collect()
    }

    /// The least part of the `whole` plan that deletes `targets_not_left_to_helm`, and after which
    /// `uninstall_would_finish`.
    ///
    /// It first tries only the steps that are known to be needed. Failing that, it tries the first
    /// stage, then the first two, and so on up to the whole plan.
    pub fn stages_before(
        &self,
        whole: &[Stage],
        deletion: &PlainDelete<'_>,
        order: &Order,
        targets_not_left_to_helm: &[Obj],
        uninstall_would_finish: impl Fn(&[Stage]) -> bool,
    ) -> Vec<Stage> {
        let is_enough = |stages: &[Stage]| {
            let written: HashSet<&Obj> = steps_of(stages).map(|step| &step.action.object).collect();
            let is_deleted = |target: &Obj| {
                let self_and_ancestors = deletion.self_and_ancestors(target);
                self_and_ancestors
                    .iter()
                    .any(|ancestor| written.contains(ancestor))
                    || target.deletion.is_some()
            };
            targets_not_left_to_helm.iter().all(is_deleted)
                && uninstall_would_finish(stages)
                && self.refusing_helm_after(stages, deletion).is_empty()
        };
        let mut first = targets_not_left_to_helm.to_vec();
        let mut fewest = only_what_must_go_first(whole, deletion, order, &first);
        let mut refusing = self.refusing_helm_after(&fewest, deletion);
        refusing.retain(|object| deletion.is_target(object));
        if !refusing.is_empty() {
            first.extend(refusing);
            fewest = only_what_must_go_first(whole, deletion, order, &first);
        }
        if is_enough(&fewest) {
            return fewest;
        }
        (1..whole.len())
            .filter_map(|length| whole.get(..length))
            .find(|first_stages| is_enough(first_stages))
            .unwrap_or(whole)
            .to_vec()
    }

    /// The webhook configurations and policies that would refuse one of Helm's deletes after these
    /// stages. A forecast does not show those that Helm goes on to delete, as it tries again.
    fn refusing_helm_after(&self, stages: &[Stage], deletion: &PlainDelete<'_>) -> Vec<Obj> {
        let mut simulation =
            Simulation::new(deletion.context(), Schedule::WorstCase).trusting_unknown_controllers();
        for target in deletion.targets {
            simulation.follow(target);
        }
        for stage in stages {
            for step in &stage.steps {
                step.simulate(&mut simulation);
            }
            simulation = CauseSearch::new(simulation, deletion.targets).wait_out();
        }
        let mut by_helm = deletion.targets.to_vec();
        by_helm.retain(|target| self.delete(target));
        let refused = Release::refused_deletes(simulation, &by_helm, deletion.policy);
        refused.into_iter().map(|(_, cause)| cause.object).collect()
    }
}

/// The objects that must be gone before the uninstall: those that the stages delete, and the early
/// objects that the uninstall could leave hanging.
pub fn must_be_gone_first(stages: &[Stage], order: &Order) -> Vec<Obj> {
    let deleted = steps_of(stages)
        .filter(|step| step.kind == StepKind::Delete)
        .map(|step| &step.action.object);
    let sorted: BTreeSet<&Obj> = deleted.chain(&order.awaited_early_objects).collect();
    sorted.into_iter().cloned().collect()
}

/// What `helm uninstall` does after these stages, as a stage that can be simulated: it deletes all
/// targets at once.
pub fn as_stage(deletion: &PlainDelete<'_>, stages: &[Stage], order: &Order) -> Stage {
    let gone_first: GateGroup = Rc::new(must_be_gone_first(stages, order).into_iter().collect());
    let delete = |target| {
        let action = Change::Delete(deletion.policy).to(target);
        let gate = Gate::from_iter([Rc::clone(&gone_first)]);
        Step::new(action, Level::Safe, StepKind::Delete).after(gate)
    };
    Stage {
        purpose: StagePurpose::Rest,
        steps: deletion.targets.iter().map(delete).collect(),
    }
}

/// Keeps every fix, and only the deletes that Helm cannot be left to send. Those are the deletes
/// that start the deletion of an early object at risk, delete one of `targets_not_left_to_helm`,
/// lead to a fix, or need `--force`, and the deletes of all that they wait for.
fn only_what_must_go_first(
    whole: &[Stage],
    deletion: &PlainDelete<'_>,
    order: &Order,
    targets_not_left_to_helm: &[Obj],
) -> Vec<Stage> {
    let fixed = steps_of(whole)
        .filter_map(|step| step.task.as_ref())
        .map(|task| &task.object);
    let deleted_by_force = steps_of(whole)
        .filter(|step| step.kind == StepKind::Delete && step.level > Level::Safe)
        .map(|step| &step.action.object);
    let mut must_go: Vec<&Obj> = order
        .awaited_early_objects
        .iter()
        .chain(targets_not_left_to_helm)
        .chain(fixed)
        .chain(deleted_by_force)
        .collect();

    let delete_for = |object: &Obj| match order.starter_by_early_object.get(object) {
        Some(Some(starter)) => Some(starter.clone()),
        _ if object.deletion.is_some() => None,
        _ => deletion.nearest_delete(object, order),
    };
    let mut kept_deletes: HashSet<Obj> = HashSet::default();
    while !must_go.is_empty() {
        let newly_kept: HashSet<Obj> = must_go
            .into_iter()
            .filter_map(delete_for)
            .filter(|object| kept_deletes.insert(object.clone()))
            .collect();
        let gates = steps_of(whole)
            .filter(|step| newly_kept.contains(&step.action.object))
            .map(|step| &step.after);
        must_go = Gate::awaited_by(gates).into_iter().collect();
    }

    let is_kept =
        |step: &Step| step.kind != StepKind::Delete || kept_deletes.contains(&step.action.object);
    let mut stages = whole.to_vec();
    for stage in &mut stages {
        stage.steps.retain(is_kept);
    }
    stages.retain(|stage| !stage.steps.is_empty());
    stages
}
