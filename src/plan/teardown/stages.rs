//! Turns an order into stages by simulating it. Each round sends the deletes whose waits are over,
//! and fixes what then hangs, as far as the flags allow. The deletes of one round become a stage,
//! and their fixes follow, under the same stage number.
//!
//! In the shop example (see `mod.rs`), round 1 deletes the Stack and the Widget. The Database goes,
//! and the Widget hangs.
//!
//! - With `--force`, a fix removes the Widget's finalizer. Round 2 then deletes `ns/old` and the
//!   webhook configuration, and round 3 deletes `ns/shop`.
//! - Without `--force` nothing can move, so the precautions are dropped. The webhook configuration
//!   and `ns/shop` go. `ns/old` still waits for the Widget, and is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use super::order::{ObjectSet, Order, OrderedDelete};
use super::plain_delete::PlainDelete;
use super::planner::{TeardownPlanner, Usage};
use super::refusal::Refusals;
use crate::api::{ORPHAN, Obj};
use crate::causes::{Level, WarningDetail};
use crate::change::{Change, PropagationPolicy};
use crate::model::{CauseSearch, Finding, Simulation, Trace, reachable};
use crate::plan::fix::planner::FixPlanner;
use crate::plan::gate::GateGroup;
use crate::plan::{Gate, Stage, StagePurpose, Step, StepKind};
use crate::text::some_of;

/// The state of one simulation of an order.
pub struct StageBuilder<'r> {
    planner: &'r TeardownPlanner<'r>,
    deletion: &'r PlainDelete<'r>,
    order: &'r Order,
    /// The deletes that no round has sent yet.
    unsent: BTreeMap<Obj, OrderedDelete>,
    /// The objects that have to go, and are not gone yet.
    awaited: ObjectSet,
}

impl<'r> StageBuilder<'r> {
    pub fn new(
        planner: &'r TeardownPlanner<'r>,
        deletion: &'r PlainDelete<'r>,
        order: &'r Order,
    ) -> Self {
        let needed_first = order.deletes.values().flat_map(|delete| &delete.after);
        let terminating = deletion
            .impact
            .objects()
            .filter(|object| object.deletion.is_some() && deletion.impact.is_sure(object));
        let awaited = order
            .deletes
            .keys()
            .chain(needed_first)
            .chain(awaited_as_precaution(&order.deletes))
            .chain(terminating)
            .cloned()
            .collect();
        // An object that is Terminating already needs no second delete.
        let mut unsent = order.deletes.clone();
        unsent.retain(|object, _| object.deletion.is_none());
        Self {
            planner,
            deletion,
            order,
            unsent,
            awaited,
        }
    }

    /// Runs rounds until nothing more can happen. Then it refuses each target that is left, or
    /// whose deletion cascades to an object that is left.
    pub fn run(
        mut self,
        mut simulation: Simulation<'_>,
        refusals: &mut Refusals<'_>,
    ) -> Vec<Stage> {
        let mut stages = Vec::new();
        for object in &self.awaited {
            simulation.follow(object);
        }
        loop {
            let awaited_before = self.awaited.len();
            let stage = self.send_ready_deletes(&mut simulation);
            let has_sent_deletes = stage.is_some();
            stages.extend(stage);
            simulation = self.run_and_fix(simulation, &mut stages);
            self.awaited.retain(|object| !simulation.is_gone(object));

            let has_progressed = has_sent_deletes || self.awaited.len() < awaited_before;
            let can_go_on = has_progressed
                || self.await_held_dependents(&simulation)
                || self.drop_precautions(&simulation);
            if !can_go_on {
                self.refuse_what_is_left(&simulation, refusals);
                return stages;
            }
        }
    }

    /// Simulates the deletes whose waits are over. `None` if there are none. The stage is named
    /// for the earliest purpose among its deletes.
    fn send_ready_deletes(&mut self, simulation: &mut Simulation<'_>) -> Option<Stage> {
        let ready = self.take_ready(simulation);
        let purpose = ready.iter().map(|(_, delete)| delete.purpose).min()?;
        let steps: Vec<Step> = ready
            .into_iter()
            .map(|(object, delete)| self.step(&object, delete))
            .collect();
        for step in &steps {
            step.simulate(simulation);
        }
        Some(Stage { purpose, steps })
    }

    fn take_ready(&mut self, simulation: &Simulation<'_>) -> Vec<(Obj, OrderedDelete)> {
        // Many deletes share one group, so each group is checked once, and known by its address.
        let mut checked: HashMap<*const ObjectSet, bool> = HashMap::default();
        let mut is_gone = |group: &GateGroup| {
            *checked
                .entry(Rc::as_ptr(group))
                .or_insert_with(|| group.iter().all(|object| simulation.is_gone(object)))
        };
        let is_ready = |_: &Obj, delete: &mut OrderedDelete| {
            delete.precautions.iter().all(&mut is_gone)
                && delete.after.iter().all(|object| simulation.is_gone(object))
        };
        self.unsent.extract_if(.., is_ready).collect()
    }

    /// Lets the deletes that were sent have their effect. A real teardown also adds stages that fix
    /// what hangs. A printed order only waits for what ends by itself, such as a grace period.
    fn run_and_fix<'a>(
        &self,
        simulation: Simulation<'a>,
        stages: &mut Vec<Stage>,
    ) -> Simulation<'a> {
        let started: Vec<Obj> = self
            .awaited
            .iter()
            .filter(|object| !self.unsent.contains_key(*object))
            .cloned()
            .collect();
        match self.planner.usage {
            Usage::Run(limits) => FixPlanner::new(simulation, &started, limits).fix_into(stages),
            Usage::PrintedOrder { .. } => CauseSearch::new(simulation, &started).wait_out(),
        }
    }

    /// A target may go at once and leave a dependent hanging. This waits for such dependents too,
    /// and returns whether it found a new one.
    fn await_held_dependents(&mut self, simulation: &Simulation<'_>) -> bool {
        let mut has_found_one = false;
        for held in simulation.blocked_tasks().iter().map(|task| &task.object) {
            if self.deletion.impact.is_sure(held) && !simulation.is_gone(held) {
                has_found_one |= self.awaited.insert(held.clone());
            }
        }
        has_found_one
    }

    /// Called when nothing moves. A precaution may be the reason: a clean-up may wait for the very
    /// delete that is held back for its sake. Such deletes lose their precautions first. If there
    /// are none, all deletes do, so that only the targets that really hang are left.
    ///
    /// Returns false if no delete is held back by a precaution.
    fn drop_precautions(&mut self, simulation: &Simulation<'_>) -> bool {
        let unfinished: Vec<Obj> = awaited_as_precaution(&self.unsent)
            .filter(|object| !simulation.is_gone(object))
            .cloned()
            .collect();
        if unfinished.is_empty() {
            return false;
        }
        let in_the_way = self.all_that_must_go_before(unfinished, simulation);
        let has_precautions = |object: &Obj| {
            self.unsent
                .get(object)
                .is_some_and(|delete| !delete.precautions.is_empty())
        };
        let drops_all = !in_the_way.iter().any(has_precautions);
        for (object, delete) in &mut self.unsent {
            if drops_all || in_the_way.contains(object) {
                delete.precautions.clear();
            }
        }
        true
    }

    /// These objects, and all that has to be deleted before they can go, directly or not.
    fn all_that_must_go_before(
        &self,
        mut queue: Vec<Obj>,
        simulation: &Simulation<'_>,
    ) -> ObjectSet {
        let mut found: BTreeSet<Obj> = queue.iter().cloned().collect();
        while let Some(object) = queue.pop() {
            // The object's starter, and what its own delete waits for.
            let mut earlier: Vec<Obj> = Vec::new();
            if let Some(Some(starter)) = self.order.starter_by_early_object.get(&object) {
                earlier.push(starter.clone());
            }
            earlier.extend(self.awaited_by_unsent_delete(&object));
            // The deletes that would remove the live objects which block it.
            let trace = Trace::new(simulation, &object);
            let blockers = trace
                .objects()
                .skip(1)
                .chain(trace.causes.iter().map(|(.., cause)| &cause.object));
            for blocker in blockers.filter(|blocker| !simulation.is_deleting(blocker)) {
                earlier.extend(self.deletion.nearest_delete(blocker, self.order));
            }
            for object in earlier {
                if found.insert(object.clone()) {
                    queue.push(object);
                }
            }
        }
        found
    }

    /// What the object's delete waits for, without precautions. Empty if the object has no delete
    /// that is still to be sent.
    fn awaited_by_unsent_delete(&self, object: &Obj) -> Vec<Obj> {
        match self.unsent.get(object) {
            Some(delete) => delete.after.iter().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// Refuses the targets that cascade to an object which is left, with the causes of the hang.
    fn refuse_what_is_left(&self, simulation: &Simulation<'_>, refusals: &mut Refusals<'_>) {
        let mut findings_of: HashMap<Obj, Vec<Finding>> = HashMap::default();
        let is_sure = |object: &&Obj| self.deletion.impact.is_sure(object);
        for left in self.awaited.iter().filter(is_sure) {
            // An object whose delete was never sent does not hang itself. Follow its waits to the
            // objects that do.
            let mut stuck = reachable(left, |object| self.awaited_by_unsent_delete(object));
            stuck.retain(|object| !self.unsent.contains_key(object) && !simulation.is_gone(object));

            let self_and_ancestors = self.deletion.self_and_ancestors(left);
            let is_target = |object: &&Obj| self.deletion.is_target(object);
            for target in self_and_ancestors.iter().filter(is_target) {
                // A target that is left itself gets the causes of all that it waits for when the
                // outer loop reaches it. They must not be listed twice.
                if target != left && self.awaited.contains(target) {
                    continue;
                }
                let refusal = refusals.of(target);
                for object in &stuck {
                    let findings = findings_of
                        .entry(object.clone())
                        .or_insert_with(|| Trace::new(simulation, object).findings(false));
                    refusal.findings.extend(findings.iter().cloned());
                }
                if refusal.findings.is_empty() && refusal.warnings.is_empty() {
                    let awaited = if stuck.is_empty() {
                        self.awaited_by_unsent_delete(left)
                    } else {
                        stuck.clone()
                    };
                    refusal.warnings.push(no_order(&awaited).about(target));
                }
            }
        }
    }

    fn step(&self, object: &Obj, delete: OrderedDelete) -> Step {
        // An object that is not a target is deleted as the namespace controller or the garbage
        // collector would delete it: in the background, unless the object says otherwise.
        let policy = if self.deletion.is_target(object) {
            self.planner.policy
        } else if object.has_finalizer(ORPHAN) {
            PropagationPolicy::Orphan
        } else {
            PropagationPolicy::Background
        };
        let action = Change::Delete(policy).to(object);
        let mut gate: Gate = delete.precautions.into_iter().collect();
        gate.add(Rc::new(delete.after));

        // A registration that no target would delete is an extra loss, so it needs `--force`.
        let is_extra =
            delete.purpose == StagePurpose::Registrations && !self.deletion.impact.is_sure(object);
        if is_extra {
            let loses = "it is not a target, but its backend Service is being deleted";
            Step::new(action, Level::Force, StepKind::Delete)
                .after(gate)
                .costing(Some(loses.to_owned()))
        } else {
            Step::new(action, Level::Safe, StepKind::Delete).after(gate)
        }
    }
}

/// The objects that any of these deletes waits for as a precaution.
fn awaited_as_precaution(deletes: &BTreeMap<Obj, OrderedDelete>) -> impl Iterator<Item = &Obj> {
    let groups = deletes.values().flat_map(|delete| &delete.precautions);
    Gate::distinct(groups).flat_map(|group| group.iter())
}

/// The warning for a target that is refused because these objects stay, with no known cause.
pub fn no_order(awaited: &[Obj]) -> WarningDetail {
    WarningDetail::NotBegun(format!(
        "found no order that deletes {}; run --preflight on that alone to see what blocks it",
        some_of(awaited, 3)
    ))
}
