//! Puts a deletion into stages by running it in the model. A target that would hang is left out, and the rest is
//! planned again without it.

use std::collections::{BTreeMap, BTreeSet};

use super::order::{Delete, Deletion, Order};
use super::registrations::losing_their_backend;
use crate::analysis::{Exclusions, consequences};
use crate::api::{Depth, Obj, Span, Type, is_kept_by_helm, volume};
use crate::causes::{Concern, Level, Warning};
use crate::change::{Change, Policy};
use crate::model::{
    CauseSearch, Context, Finding, Rule, Schedule, Served, Simulation, Trace, left_unserved, reachable,
};
use crate::plan::fix::planner::FixPlanner;
use crate::plan::forecast::Forecast;
use crate::plan::{FixPolicy, Plan, Purpose, Stage, Step, StepKind};
use crate::snapshot::{Gap, Unread};

pub struct TeardownPlanner<'s> {
    pub context: &'s Context<'s>,
    pub policy: Policy,
    /// `None` for an order that is only printed, in which nothing is mended.
    pub mending: Option<(&'s FixPolicy, &'s Exclusions)>,
    pub may_unregister: bool,
    pub may_leave_unserved: bool,
    pub may_have_gaps: bool,
    /// Whether to delete only what has to go first, so that Helm can delete the rest.
    pub leaves_the_rest: bool,
    /// The user's `--stuck-after`. In the context it is endless, since a teardown waits for a slow controller.
    pub patience: Span,
}

/// Why a target is not begun.
pub enum Refusal {
    Hangs(Vec<Finding>),
    /// This object would stay, and lose this controller.
    LeavesUnserved(Obj, Obj),
    Unseen(BTreeSet<Gap>),
}

#[derive(Default)]
pub struct TeardownPlan {
    pub plan: Plan,
    pub refused: BTreeMap<Obj, Refusal>,
}

impl<'s> TeardownPlanner<'s> {
    pub fn stage(&self, targets: &[Obj]) -> TeardownPlan {
        let (mut targets, mut refused) = (targets.to_vec(), BTreeMap::new());
        self.context.search_for_dependents(&targets);
        while !targets.is_empty() {
            let staged = self.attempt(&targets);
            // A pass that lacks reads is thrown away, so it need not be made right.
            if staged.refused.is_empty() || !self.context.view.is_settled() {
                return TeardownPlan { refused, ..staged };
            }
            targets.retain(|target| !staged.refused.contains_key(target));
            refused.extend(staged.refused);
        }
        TeardownPlan { refused, ..TeardownPlan::default() }
    }

    fn attempt(&self, targets: &[Obj]) -> TeardownPlan {
        let mut plain = Simulation::present(self.context).recording_needs();
        for target in targets {
            plain.follow(target);
            plain.apply(&Change::Delete(self.policy).to(target));
        }
        let plain = finished(plain, targets);
        let (pending, staying): (Vec<Served>, Vec<Served>) =
            left_unserved(&plain).into_iter().partition(|served| served.is_pending);
        let pending: Vec<Obj> = pending
            .into_iter()
            .map(|served| served.object)
            .filter(|object| self.is_worth_waiting_for(object))
            .collect();
        let mut plain = plain;
        pending.iter().for_each(|object| plain.follow_pending(object));
        let plain = finished(plain, targets);
        let deletion = Deletion::new(&plain, targets);

        let taking = |object: &Obj| {
            let takers = deletion.takers(object);
            targets.iter().filter(move |target| takers.contains(*target)).cloned()
        };
        let unseen = || {
            let mut gaps = plain.gaps_under(targets);
            gaps.iter_mut().for_each(|gaps| gaps.retain(|gap| matches!(gap.what, Unread::Objects(_))));
            targets.iter().zip(gaps).filter(|(_, gaps)| !gaps.is_empty())
        };
        // The controllers of a target that stays, and could not be seen whole, may be any of the doomed workloads.
        let refuse = |mut refused: BTreeMap<Obj, Refusal>| {
            let blind = unseen().filter(|(target, _)| !self.may_leave_unserved && refused.contains_key(*target));
            let gaps: BTreeSet<Gap> = blind.flat_map(|(_, gaps)| gaps).collect();
            let workloads = deletion.doomed.iter().filter(|object| !gaps.is_empty() && object.is_any(&Type::WORKLOADS));
            for target in workloads.flat_map(taking) {
                refused.entry(target).or_insert_with(|| Refusal::Unseen(gaps.clone()));
            }
            TeardownPlan { refused, ..TeardownPlan::default() }
        };

        let mut refused = BTreeMap::new();
        for served in staying.iter().filter(|_| !self.may_leave_unserved) {
            for (workload, need) in served.needs(self.context.view) {
                let refusal = |target| (target, Refusal::LeavesUnserved(served.object.clone(), workload.clone()));
                refused.extend(taking(&need).map(refusal));
            }
        }
        if !self.may_have_gaps {
            refused.extend(unseen().map(|(target, gaps)| (target.clone(), Refusal::Unseen(gaps))));
        }
        if !refused.is_empty() {
            return refuse(refused);
        }

        let mut registrations = losing_their_backend(self.context.view, &deletion.doomed);
        registrations.retain(|registration| self.may_unregister || targets.contains(&registration.object));
        let Order { deletes, first } = deletion.order(&suspected(&plain, targets), &registrations);
        let distrusts = |finalizer: &str| self.mending.is_some_and(|(fix_policy, _)| fix_policy.distrusts(finalizer));
        let start = || {
            let mut simulation = Simulation::new(self.context, Schedule::WorstCase).distrusting(&distrusts);
            pending.iter().for_each(|object| simulation.follow_pending(object));
            simulation
        };
        let (stages, refused) = self.run(start(), targets, deletes);
        if !refused.is_empty() {
            return refuse(refused);
        }
        let forecast = Forecast::of(start(), targets, &stages);
        // What a forced step takes along is outside the plain deletion, and is named in the plan.
        let is_forced = stages
            .iter()
            .flat_map(|stage| &stage.steps)
            .any(|step| step.level > Level::Safe && step.kind != StepKind::Delete);
        let is_named = |object: &Obj| {
            is_forced
                || deletion.doomed.contains(object)
                || registrations.iter().any(|registration| registration.object == *object)
        };
        if !forecast.holds(targets, is_named) {
            let refused = targets.iter().map(|target| (target.clone(), Refusal::Hangs(Vec::new()))).collect();
            return TeardownPlan { refused, ..TeardownPlan::default() };
        }
        if !self.leaves_the_rest {
            return TeardownPlan { plan: forecast.into_plan(stages, targets), refused };
        }
        let (stages, goals) = only_the_first(stages, first);
        TeardownPlan { plan: Forecast::of(start(), &goals, &stages).into_plan(stages, &goals), refused }
    }

    /// With `--force`, another deletion that waits for the same controller gets `--stuck-after` and no more.
    fn is_worth_waiting_for(&self, pending: &Obj) -> bool {
        let since = pending.deletion.or_else(|| volume::released_at(pending));
        !self.may_leave_unserved || since.is_none_or(|since| self.context.view.now().since(since) < self.patience)
    }

    /// Sends each delete once all that it waits for is gone, and mends what hangs on the way.
    fn run<'r>(
        &self,
        mut simulation: Simulation<'r>,
        targets: &[Obj],
        mut deletes: BTreeMap<Obj, Delete>,
    ) -> (Vec<Stage>, BTreeMap<Obj, Refusal>)
    where
        's: 'r,
    {
        let mut stages = Vec::new();
        let mut awaited: BTreeSet<Obj> =
            deletes.values().flat_map(|delete| &delete.after).chain(targets).cloned().collect();
        awaited.iter().for_each(|object| simulation.follow(object));
        deletes.retain(|object, _| object.deletion.is_none());
        let all = deletes.clone();
        loop {
            let is_ready = |object: &Obj, delete: &mut Delete| {
                // What Helm is told to keep goes ahead of its uninstall only by force, and never in a printed order,
                // which may be pasted without being read.
                let is_spared = self.mending.is_none_or(|(fix_policy, _)| self.leaves_the_rest && !fix_policy.force)
                    && self.context.view.deepen(object, Depth::Metadata).is_ok_and(|read| is_kept_by_helm(&read));
                !is_spared && delete.after.iter().all(|other| simulation.is_gone(other))
            };
            let ready: Vec<(Obj, Delete)> = deletes.extract_if(.., is_ready).collect();
            let (purpose, before) = (ready.iter().map(|(_, delete)| delete.purpose).min(), awaited.len());
            let steps: Vec<Step> =
                ready.into_iter().map(|(object, delete)| self.step(&object, delete, targets)).collect();
            steps.iter().for_each(|step| _ = step.suppose(&mut simulation));
            stages.extend(purpose.map(|purpose| Stage { purpose, steps }));
            let begun: Vec<Obj> = awaited.iter().filter(|object| !deletes.contains_key(*object)).cloned().collect();
            simulation = match self.mending {
                Some((fix_policy, exclusions)) => {
                    FixPlanner::new(simulation, &begun, fix_policy, exclusions).mend_into(&mut stages)
                }
                None => CauseSearch::new(simulation, &begun).wait_out(),
            };
            awaited.retain(|object| !simulation.is_gone(object));
            if purpose.is_none() && awaited.len() == before {
                break;
            }
        }
        let refusal = |target: &Obj| {
            let unsent = |object: &Obj| all.get(object).filter(|_| deletes.contains_key(object));
            let awaited = reachable(target, |object| {
                unsent(object).into_iter().flat_map(|delete| delete.after.clone()).collect()
            });
            let stuck = awaited.iter().filter(|object| unsent(object).is_none() && !simulation.is_gone(object));
            (
                target.clone(),
                Refusal::Hangs(stuck.flat_map(|object| Trace::new(&simulation, object).findings(false)).collect()),
            )
        };
        (stages, targets.iter().filter(|target| !simulation.is_gone(target)).map(refusal).collect())
    }

    fn step(&self, object: &Obj, delete: Delete, targets: &[Obj]) -> Step {
        let is_target = targets.contains(object);
        let is_outside = !is_target && delete.purpose == Purpose::Registrations;
        // The namespace controller and the garbage collector delete in the background.
        let change = Change::Delete(if is_target { self.policy } else { Policy::Background });
        let step = Step::new(change.to(object), if is_outside { Level::Force } else { Level::Safe }, StepKind::Delete);
        step.after(delete.after.into_iter().collect())
            .costing(is_outside.then(|| "this registration is no target; its backend goes".to_owned()))
    }
}

/// The steps that have to come before a plain delete of the targets, and the objects that are gone after them.
fn only_the_first(mut stages: Vec<Stage>, first: BTreeMap<Obj, Option<Obj>>) -> (Vec<Stage>, Vec<Obj>) {
    let starters: BTreeSet<&Obj> = first.values().flatten().collect();
    for stage in &mut stages {
        stage.steps.retain(|step| match &step.task {
            Some(task) => first.contains_key(&task.object) || starters.contains(&task.object),
            None => starters.contains(&step.action.object) || step.level > Level::Safe,
        });
    }
    stages.retain(|stage| !stage.steps.is_empty());
    let deletes = stages.iter().flat_map(|stage| &stage.steps).filter(|step| step.kind == StepKind::Delete);
    let goals: BTreeSet<Obj> = deletes.map(|step| &step.action.object).chain(first.keys()).cloned().collect();
    (stages, goals.into_iter().collect())
}

/// Lifts every cause, also those of the objects that no target waits for.
fn finished<'a>(simulation: Simulation<'a>, targets: &[Obj]) -> Simulation<'a> {
    let (mut simulation, mut roots) = (simulation, targets.iter().cloned().collect::<BTreeSet<Obj>>());
    loop {
        let list: Vec<Obj> = roots.iter().cloned().collect();
        let mut search = CauseSearch::new(simulation, &list);
        search.exhaust();
        simulation = search.simulation;
        // A dependent that the collector skips is leaked by a plain delete, and so is no part of it.
        roots.extend(
            simulation
                .held_tasks()
                .iter()
                .filter(|task| matches!(task.rule, Rule::Release(_)))
                .map(|task| task.object.clone()),
        );
        if roots.len() == list.len() {
            return simulation;
        }
    }
}

fn suspected(plain: &Simulation<'_>, targets: &[Obj]) -> Vec<(Obj, Obj)> {
    let warnings = if targets.iter().any(|target| target.known_uid().is_none()) {
        consequences(plain, targets, &[])
    } else {
        Vec::new()
    };
    let with_operator = |Warning { object, concern }| {
        if let Concern::GoesWithOperator(operator) = concern { Some((object, operator)) } else { None }
    };
    warnings.into_iter().filter_map(with_operator).collect()
}
