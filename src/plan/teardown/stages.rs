//! Runs an order in the model: sends each delete once all that it waits for is gone, and mends what
//! hangs on the way. Each round of deletes becomes a stage.
//!
//! With `--force`, a Widget whose operator is gone is deleted in round 1, and hangs. The mend
//! removes its finalizer, which opens the gate of its namespace for round 2. Without `--force` the
//! Widget is left, and so is the namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use super::order::{Delete, Order, PlainDelete};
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

pub struct StageBuilder<'r> {
    planner: &'r TeardownPlanner<'r>,
    deletion: &'r PlainDelete<'r>,
    order: &'r Order,
    unsent: BTreeMap<Obj, Delete>,
    /// All that has to go, and has not.
    awaited: BTreeSet<Obj>,
}

impl<'r> StageBuilder<'r> {
    pub fn new(
        planner: &'r TeardownPlanner<'r>,
        deletion: &'r PlainDelete<'r>,
        order: &'r Order,
    ) -> Self {
        let turns = Gate::distinct(order.deletes.values().flat_map(|delete| &delete.turn))
            .flat_map(|group| group.iter());
        let needed_first = order.deletes.values().flat_map(|delete| &delete.after);
        let terminating = deletion
            .impact
            .objects()
            .filter(|it| it.deletion.is_some() && deletion.impact.is_sure(it));
        let awaited = order
            .deletes
            .keys()
            .chain(needed_first)
            .chain(turns)
            .chain(terminating)
            .cloned()
            .collect();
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

    /// Refuses the targets that do not go, or that take along something which does not.
    pub fn run(
        mut self,
        mut simulation: Simulation<'_>,
        refusals: &mut Refusals<'_>,
    ) -> Vec<Stage> {
        let mut stages = Vec::new();
        self.awaited
            .iter()
            .for_each(|object| simulation.follow(object));
        loop {
            let ready = self.take_ready(&simulation);
            let (purpose, before) = (
                ready.iter().map(|(_, delete)| delete.purpose).min(),
                self.awaited.len(),
            );
            let steps: Vec<Step> = ready
                .into_iter()
                .map(|(object, delete)| self.step(&object, delete))
                .collect();
            steps
                .iter()
                .for_each(|step| _ = step.simulate(&mut simulation));
            stages.extend(purpose.map(|purpose| Stage { purpose, steps }));
            let begun: Vec<Obj> = self
                .awaited
                .iter()
                .filter(|it| !self.unsent.contains_key(*it))
                .cloned()
                .collect();
            simulation = match self.planner.usage {
                Usage::Run(limits) => {
                    FixPlanner::new(simulation, &begun, limits).fix_into(&mut stages)
                }
                Usage::PrintedOrder { .. } => CauseSearch::new(simulation, &begun).wait_out(),
            };
            self.awaited.retain(|object| !simulation.is_gone(object));
            let has_moved = purpose.is_some() || self.awaited.len() < before;
            if !has_moved
                && !self.await_held_dependents(&simulation)
                && !self.let_out_of_turn(&simulation)
            {
                self.refuse_what_is_left(&simulation, refusals);
                return stages;
            }
        }
    }

    fn take_ready(&mut self, simulation: &Simulation<'_>) -> Vec<(Obj, Delete)> {
        let mut known: HashMap<*const BTreeSet<Obj>, bool> = HashMap::default();
        let mut is_gone = |group: &GateGroup| {
            *known
                .entry(Rc::as_ptr(group))
                .or_insert_with(|| group.iter().all(|object| simulation.is_gone(object)))
        };
        let is_ready = |_: &Obj, delete: &mut Delete| {
            delete.turn.iter().all(&mut is_gone)
                && delete.after.iter().all(|object| simulation.is_gone(object))
        };
        self.unsent.extract_if(.., is_ready).collect()
    }

    /// A target may go at once and leave a dependent hanging. True if there is a new one.
    fn await_held_dependents(&mut self, simulation: &Simulation<'_>) -> bool {
        let (held, before) = (
            simulation.held_tasks().iter().map(|task| &task.object),
            self.awaited.len(),
        );
        self.awaited.extend(
            held.filter(|it| self.deletion.impact.is_sure(it) && !simulation.is_gone(it))
                .cloned(),
        );
        self.awaited.len() > before
    }

    /// Nothing moves, so some delete cannot wait its turn: first those that a clean-up itself waits
    /// for, and failing that all, so that only the targets that really hang are left. False if none
    /// waits its turn.
    fn let_out_of_turn(&mut self, simulation: &Simulation<'_>) -> bool {
        let turns = Gate::distinct(self.unsent.values().flat_map(|delete| &delete.turn))
            .flat_map(|group| group.iter());
        let mut open: Vec<Obj> = turns
            .filter(|object| !simulation.is_gone(object))
            .cloned()
            .collect();
        if open.is_empty() {
            return false;
        }
        let mut in_the_way: BTreeSet<Obj> = open.iter().cloned().collect();
        while let Some(object) = open.pop() {
            let mut next: Vec<Obj> = self
                .order
                .starters
                .get(&object)
                .into_iter()
                .flatten()
                .cloned()
                .collect();
            next.extend(
                self.unsent
                    .get(&object)
                    .into_iter()
                    .flat_map(|delete| &delete.after)
                    .cloned(),
            );
            let trace = Trace::new(simulation, &object);
            let blockers = trace
                .objects()
                .skip(1)
                .chain(trace.causes.iter().map(|(.., cause)| &cause.object));
            for blocker in blockers.filter(|blocker| !simulation.is_deleting(blocker)) {
                next.extend(self.deletion.nearest_delete(blocker, self.order));
            }
            open.extend(
                next.into_iter()
                    .filter(|object| in_the_way.insert(object.clone())),
            );
        }
        let waits_its_turn = |object: &Obj| {
            self.unsent
                .get(object)
                .is_some_and(|delete| !delete.turn.is_empty())
        };
        let is_any_in_the_way = in_the_way.iter().any(waits_its_turn);
        for (_, delete) in self
            .unsent
            .iter_mut()
            .filter(|(it, _)| !is_any_in_the_way || in_the_way.contains(*it))
        {
            delete.turn.clear();
        }
        true
    }

    fn refuse_what_is_left(&self, simulation: &Simulation<'_>, refusals: &mut Refusals<'_>) {
        let mut known: HashMap<Obj, Vec<Finding>> = HashMap::default();
        for left in self
            .awaited
            .iter()
            .filter(|object| self.deletion.impact.is_sure(object))
        {
            let waits = |object: &Obj| {
                self.unsent
                    .get(object)
                    .into_iter()
                    .flat_map(|it| it.after.clone())
                    .collect()
            };
            let mut stuck = reachable(left, waits);
            stuck.retain(|object| !self.unsent.contains_key(object) && !simulation.is_gone(object));
            for target in self
                .deletion
                .takers(left)
                .iter()
                .filter(|taker| self.deletion.is_target(taker))
            {
                // A target that is left has the causes of all that it waits for, so they are not
                // told twice.
                if target != left && self.awaited.contains(target) {
                    continue;
                }
                let refusal = refusals.of(target);
                for object in &stuck {
                    let find = || Trace::new(simulation, object).findings(false);
                    refusal.findings.extend(
                        known
                            .entry(object.clone())
                            .or_insert_with(find)
                            .iter()
                            .cloned(),
                    );
                }
                if refusal.findings.is_empty() && refusal.warnings.is_empty() {
                    let awaited = if stuck.is_empty() {
                        waits(left)
                    } else {
                        stuck.clone()
                    };
                    refusal.warnings.push(no_order(&awaited).about(target));
                }
            }
        }
    }

    fn step(
        &self,
        object: &Obj,
        Delete {
            purpose,
            after,
            turn,
        }: Delete,
    ) -> Step {
        let is_target = self.deletion.is_target(object);
        let is_outside =
            !self.deletion.impact.is_sure(object) && purpose == StagePurpose::Registrations;
        // The namespace controller and the garbage collector delete in the background, unless the
        // object says otherwise.
        let own_policy = if object.has_finalizer(ORPHAN) {
            PropagationPolicy::Orphan
        } else {
            PropagationPolicy::Background
        };
        let change = Change::Delete(if is_target {
            self.planner.policy
        } else {
            own_policy
        });
        let step = Step::new(
            change.to(object),
            if is_outside {
                Level::Force
            } else {
                Level::Safe
            },
            StepKind::Delete,
        );
        step.after(turn.into_iter().chain([Rc::new(after)]).collect())
            .costing(
                is_outside.then(|| "this registration is no target; its backend goes".to_owned()),
            )
    }
}

pub fn no_order(awaited: &[Obj]) -> WarningDetail {
    WarningDetail::NotBegun(format!(
        "no order was found in which {} would go; --preflight of that alone says what it waits for",
        some_of(awaited, 3)
    ))
}
