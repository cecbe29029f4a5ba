//! Picks the remedies that free some targets. Each round finds the causes that block the targets
//! now, simulates the remedies that are allowed, and runs the model on. The steps of one round
//! become a stage.
//!
//! Say that a namespace is blocked by a Pod on a lost Node. Round 1 force-deletes that Pod. Only
//! then does the model reach a Widget whose operator is gone, so round 2 removes that finalizer.

#![deny(clippy::wildcard_enum_match_arm)]

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::scale_up::ScaleUpGuard;
use super::{overrides, sparing};
use crate::analysis::{Exclusions, Spared};
use crate::api::{KUBERNETES, Name, Obj, Type};
use crate::causes::{CauseClass, Level, Remedy};
use crate::change::Change;
use crate::model::{CauseSearch, Finding, Rule, Simulation, Task};
use crate::plan::{FixPolicy, Stage, StagePurpose, Step, StepId, StepKind, Withheld};

/// All that limits which remedies may be taken.
#[derive(Clone, Copy)]
pub struct Limits<'l> {
    pub fix_policy: &'l FixPolicy,
    /// The findings that the user wants left alone.
    pub exclusions: &'l Exclusions,
    /// The objects that must survive.
    pub spared: &'l Spared,
}

/// The guards that judge all the remedies of one round together.
struct RoundGuards<'g> {
    scale_ups: ScaleUpGuard<'g>,
    /// The steps that could destroy a spared object.
    endangering: HashMap<StepId, Withheld>,
}

/// Collects the steps for some targets, while it simulates them.
pub struct FixPlanner<'a, 't> {
    limits: Limits<'t>,
    targets: &'t [Obj],
    search: CauseSearch<'a, 't>,
    /// The steps so far, withheld ones too, each with the number of the round that found it.
    steps: Vec<(usize, Step)>,
    /// Where each step is in `steps`.
    index_of: HashMap<StepId, usize>,
    round: usize,
}

/// Which remedies the rounds simulate.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Remedies {
    Allowed,
    /// The withheld ones too, in order to show the user what further steps would follow. Every step
    /// that is found this way is withheld.
    All,
}

impl<'a, 't> FixPlanner<'a, 't> {
    /// The simulation must be following the targets.
    pub fn new(simulation: Simulation<'a>, targets: &'t [Obj], limits: Limits<'t>) -> Self {
        Self {
            limits,
            targets,
            search: CauseSearch::new(simulation, targets),
            steps: Vec::new(),
            index_of: HashMap::default(),
            round: 0,
        }
    }

    /// Plans a fix. Returns the stages, and the steps that are withheld.
    pub fn plan(mut self) -> (Vec<Stage>, Vec<Step>) {
        self.take_allowed_steps();
        self.run_rounds(Remedies::All);
        self.take_stages_and_withheld()
    }

    /// Appends the stages that fix what hangs at one point of a teardown. Returns the simulation,
    /// in which the teardown goes on.
    pub fn fix_into(mut self, stages: &mut Vec<Stage>) -> Simulation<'a> {
        self.take_allowed_steps();
        let (fixes, _withheld) = self.take_stages_and_withheld();
        stages.extend(fixes);
        self.search.simulation
    }

    fn take_allowed_steps(&mut self) {
        self.run_rounds(Remedies::Allowed);
        self.remove_named_finalizers();
        // Those removals may have uncovered further causes.
        self.run_rounds(Remedies::Allowed);
        self.withhold_useless_steps();
        self.wake_namespaces();
    }

    fn take_stages_and_withheld(&mut self) -> (Vec<Stage>, Vec<Step>) {
        let mut taken = Vec::new();
        let mut withheld = Vec::new();
        for (round, step) in self.steps.drain(..) {
            if step.withheld.is_some() {
                withheld.push(step);
            } else if step.enables() {
                // A step that others need, such as a bypass, is in place from the start.
                taken.push((0, step));
            } else {
                taken.push((round, step));
            }
        }
        taken.sort_by_key(|(round, _)| *round);
        withheld.sort_by_key(|step| !step.enables());
        let stages = taken
            .chunk_by(|(round, _), (next_round, _)| round == next_round)
            .map(|steps| Stage {
                purpose: StagePurpose::Fix,
                steps: steps.iter().map(|(_, step)| step.clone()).collect(),
            });
        (stages.collect(), withheld)
    }

    /// Runs rounds until one changes nothing in the simulation.
    fn run_rounds(&mut self, remedies: Remedies) {
        loop {
            self.round += 1;
            let findings = self.current_findings();
            let mut guards = self.guards_for(&findings);
            let mut has_changed = false;
            for (target, finding) in &findings {
                has_changed |= self.try_remedy(target, finding, remedies, &mut guards);
            }
            if !has_changed || !self.search.advance() {
                return;
            }
        }
    }

    /// What blocks each target now, with the causes that lie deepest below a target first.
    fn current_findings(&mut self) -> Vec<(&'t Obj, Finding)> {
        let mut current = Vec::new();
        for (target, findings) in self.targets.iter().zip(self.search.findings()) {
            for finding in findings {
                if !self.limits.exclusions.covers_finding(&finding) {
                    current.push((target, finding));
                }
            }
        }
        current.sort_by_key(|(_, finding)| Reverse(finding.path.depth()));
        current
    }

    fn guards_for<'g>(&self, findings: &'g [(&Obj, Finding)]) -> RoundGuards<'g> {
        let held = findings.iter().map(|(_, finding)| finding.held());
        let actions = findings
            .iter()
            .filter_map(|(_, finding)| self.limits.fix_policy.choose(finding))
            .flat_map(|remedy| [remedy.actions, remedy.wake].concat());
        let context = self.search.simulation.context;
        RoundGuards {
            scale_ups: ScaleUpGuard::new(held.collect()),
            endangering: sparing::endangering(context, self.limits.spared, actions),
        }
    }

    /// Adds and simulates the steps of the finding's remedy, as far as `remedies` allows. Returns
    /// whether that changed the simulation.
    fn try_remedy(
        &mut self,
        target: &Obj,
        finding: &Finding,
        remedies: Remedies,
        guards: &mut RoundGuards<'_>,
    ) -> bool {
        let fix_policy = self.limits.fix_policy;
        let Some(remedy) = fix_policy.choose(finding) else {
            // A benign cause, such as a grace period, needs no remedy: it ends by itself.
            return finding.cause.class() == CauseClass::Benign
                && self.search.assume_fixed(finding);
        };
        let context = self.search.simulation.context;
        let mut steps = steps_of_remedy(finding, &remedy);
        for step in &mut steps {
            step.waits_for_stuck_after =
                fix_policy.waits_for_stuck_after(context, target, finding, step);
        }
        let mut withheld = self.why_withheld(target, finding, &steps, guards);
        match remedies {
            Remedies::Allowed if withheld.is_some() => return false,
            Remedies::Allowed => {}
            Remedies::All => {
                withheld.get_or_insert_with(|| {
                    Withheld::NeedsFlags("comes after a step that needs more flags".into())
                });
                steps.retain(|step| step.kind == StepKind::Remedy);
            }
        }
        let mut has_changed = false;
        for step in steps {
            has_changed |= step.simulate(&mut self.search.simulation);
            self.add(step.withheld_if(withheld.clone()));
        }
        has_changed
    }

    /// Why the steps of one remedy may not be taken. They are taken together or not at all.
    fn why_withheld(
        &self,
        target: &Obj,
        finding: &Finding,
        steps: &[Step],
        guards: &mut RoundGuards<'_>,
    ) -> Option<Withheld> {
        let endangering = &guards.endangering;
        if let Some(why) = steps.iter().find_map(|step| endangering.get(&step.id())) {
            return Some(why.clone());
        }
        let simulation = &self.search.simulation;
        let fix_policy = self.limits.fix_policy;
        let skips_clean_up = steps.iter().find(|step| step.skips_clean_up());
        let main = skips_clean_up.or(steps.first())?;
        if let Some(why) = fix_policy.withholds(simulation.context, target, finding, main) {
            return Some(why);
        }
        if main.action.change.starts_a_controller() && fix_policy.unattended {
            return guards.scale_ups.withholds(simulation, &main.action.object);
        }
        None
    }

    /// Removes the finalizers that the flags name, and that no remedy has removed.
    fn remove_named_finalizers(&mut self) {
        let simulation = &mut self.search.simulation;
        let mut steps = overrides::steps(simulation, self.targets, self.limits.fix_policy);
        let actions = steps.iter().map(|step| step.action.clone());
        let mut endangering = sparing::endangering(simulation.context, self.limits.spared, actions);
        let mut has_changed = false;
        for step in &mut steps {
            if let Some(why) = endangering.remove(&step.id()) {
                step.withheld = Some(why);
            }
            if step.withheld.is_none() {
                has_changed |= step.simulate(simulation);
            }
        }
        if has_changed {
            self.search.advance();
        }
        for step in steps {
            self.add(step);
        }
    }

    /// Adds a step. If the plan has that step already, the two are merged, unless only one of them
    /// is withheld: then the earlier one stands.
    fn add(&mut self, step: Step) {
        let index = *self.index_of.entry(step.id()).or_insert(self.steps.len());
        let Some((_, known)) = self.steps.get_mut(index) else {
            self.steps.push((self.round, step));
            return;
        };
        if known.withheld.is_some() == step.withheld.is_some() {
            let is_for_another_task = known.task != step.task;
            known
                .action
                .change
                .merge(step.action.change, is_for_another_task);
        }
    }

    /// Withholds each step whose task another cause would still block. Such a step could lose
    /// something, and would gain nothing.
    fn withhold_useless_steps(&mut self) {
        let simulation = &self.search.simulation;
        for (_, step) in &mut self.steps {
            if step.withheld.is_some() {
                continue;
            }
            let task = step.task.as_ref();
            let finishes_its_task = || task.is_none_or(|task| is_finished(simulation, task));
            let is_useful = match &mut step.action.change {
                Change::Bypass { uids, .. } => {
                    // Merging bypasses may have repeated some UIDs.
                    uids.sort();
                    uids.dedup();
                    uids.iter().any(|uid| has_progressed(simulation, uid)) || finishes_its_task()
                }
                // These help more than their own task.
                Change::ScaleUp | Change::RestoreNamespaceFinalizer | Change::DisableConversion => {
                    true
                }
                // So does deleting a dead APIService, which blocks every namespace deletion.
                Change::Delete(_) => {
                    step.action.object.is(Type::API_SERVICE) || finishes_its_task()
                }
                Change::RemoveFinalizer(_)
                | Change::SetOwners(_)
                | Change::ForceDelete
                | Change::StopSync
                | Change::EndBypass(_)
                | Change::CreateNamespace
                | Change::DeleteTemporaryNamespace
                | Change::Uninstall(_)
                | Change::Nudge => finishes_its_task(),
            };
            if !is_useful {
                let why = "something else would still block the deletion";
                step.withheld = Some(Withheld::Refused(why.to_owned()));
            }
        }
    }

    /// The namespace controller backs off for minutes, and any change to the namespace wakes it. So
    /// each Terminating namespace that a step helps gets a nudge.
    fn wake_namespaces(&mut self) {
        let context = self.search.simulation.context;
        let namespace_of = |Task { object, .. }: &Task| {
            if object.is(Type::NAMESPACE) {
                context.view.whole(object).ok()
            } else {
                context.namespace_of(object)
            }
        };
        let terminating: BTreeSet<Obj> = self
            .steps
            .iter()
            .filter(|(_, step)| step.withheld.is_none())
            .filter_map(|(_, step)| step.task.as_ref())
            .filter_map(namespace_of)
            .filter(|namespace| {
                namespace.deletion.is_some() && namespace.has_spec_finalizer(KUBERNETES)
            })
            .collect();
        for namespace in terminating {
            let nudge = Change::Nudge.to(&namespace);
            self.add(Step::new(nudge, Level::Safe, StepKind::Wake));
        }
    }
}

/// Whether the simulation got past this task. The garbage collector's task also counts as finished
/// once the plan's own writes to that object have all gone through.
fn is_finished(simulation: &Simulation<'_>, task: &Task) -> bool {
    let object = &task.object;
    let is_done_by_plan = task.rule == Rule::Collect
        && simulation.is_written_to(object)
        && simulation.pending_write(object).is_none();
    simulation.has_done(task) || simulation.is_gone(object) || is_done_by_plan
}

/// Whether the object with this UID has gone, or has become Terminating, in the simulation.
fn has_progressed(simulation: &Simulation<'_>, uid: &Name) -> bool {
    let object = simulation.context.view.snapshot.object(uid);
    object.is_some_and(|object| {
        simulation.is_gone(object) || simulation.is_deleting(object) != object.deletion.is_some()
    })
}

fn steps_of_remedy(finding: &Finding, remedy: &Remedy) -> Vec<Step> {
    let main = remedy.actions.iter().map(|action| {
        Step::new(action.clone(), remedy.level, StepKind::Remedy).costing(remedy.loses.clone())
    });
    let wake = remedy
        .wake
        .iter()
        .map(|action| Step::new(action.clone(), Level::Safe, StepKind::Wake));
    main.chain(wake)
        .map(|step| step.serving(finding.task.clone()))
        .collect()
}
