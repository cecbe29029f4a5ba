//! Picks the remedies that free some targets: it takes each that is allowed, runs the model on, and
//! repeats.
//!
//! A namespace may be held by a Pod on a lost Node. Round 1 forces that Pod away. Only then does
//! the model reach a Widget whose operator is gone, so round 2 removes that finalizer. Each round
//! is a stage.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{overrides, scale_up, sparing};
use crate::analysis::{Exclusions, Spared};
use crate::api::{KUBERNETES, Name, Obj, Type};
use crate::causes::{CauseClass, Level, Remedy};
use crate::change::Change;
use crate::model::{CauseSearch, Finding, Rule, Simulation, Task};
use crate::plan::{FixPolicy, Stage, StagePurpose, Step, StepId, StepKind, Withheld};

/// All that the command line says about which remedies may be taken.
#[derive(Clone, Copy)]
pub struct Limits<'l> {
    pub fix_policy: &'l FixPolicy,
    pub exclusions: &'l Exclusions,
    pub spared: &'l Spared,
}

/// The guards that judge all the remedies of one round together.
struct RoundGuards<'g> {
    scale_ups: scale_up::Guard<'g>,
    endangering: HashMap<StepId, Withheld>,
}

pub struct FixPlanner<'a, 't> {
    fix_policy: &'t FixPolicy,
    exclusions: &'t Exclusions,
    spared: &'t Spared,
    targets: &'t [Obj],
    search: CauseSearch<'a, 't>,
    /// Each with the number of the round in which it was found.
    steps: Vec<(usize, Step)>,
    places: HashMap<StepId, usize>,
    round: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Remedies {
    Allowed,
    /// Goes on past the withheld ones too, only to list what lies behind them.
    All,
}

impl<'a, 't> FixPlanner<'a, 't> {
    pub fn new(simulation: Simulation<'a>, targets: &'t [Obj], limits: Limits<'t>) -> Self {
        let (
            Limits {
                fix_policy,
                exclusions,
                spared,
            },
            search,
        ) = (limits, CauseSearch::new(simulation, targets));
        Self {
            fix_policy,
            exclusions,
            spared,
            targets,
            search,
            steps: Vec::new(),
            places: HashMap::default(),
            round: 0,
        }
    }

    /// The stages, and the steps that are withheld.
    pub fn mend(mut self) -> (Vec<Stage>, Vec<Step>) {
        self.take_allowed();
        self.explore(Remedies::All);
        self.stages()
    }

    /// For one stage of a teardown, which then goes on in the same simulation.
    pub fn fix_into(mut self, stages: &mut Vec<Stage>) -> Simulation<'a> {
        self.take_allowed();
        stages.extend(self.stages().0);
        self.search.simulation
    }

    fn take_allowed(&mut self) {
        self.explore(Remedies::Allowed);
        self.remove_named_finalizers();
        self.explore(Remedies::Allowed);
        self.withhold_the_futile();
        self.wake_namespaces();
    }

    fn stages(&mut self) -> (Vec<Stage>, Vec<Step>) {
        // What enables other steps is in place from the start.
        self.steps
            .iter_mut()
            .filter(|(_, step)| step.enables())
            .for_each(|(round, _)| *round = 0);
        let (mut taken, mut withheld): (Vec<_>, Vec<_>) = self
            .steps
            .drain(..)
            .partition(|(_, step)| step.withheld.is_none());
        taken.sort_by_key(|(round, _)| *round);
        withheld.sort_by_key(|(_, step)| !step.enables());
        let stage = |steps: &[(usize, Step)]| Stage {
            purpose: StagePurpose::Mend,
            steps: steps.iter().map(|(_, step)| step.clone()).collect(),
        };
        (
            taken.chunk_by(|a, b| a.0 == b.0).map(stage).collect(),
            withheld.into_iter().map(|(_, step)| step).collect(),
        )
    }

    fn explore(&mut self, remedies: Remedies) {
        loop {
            self.round += 1;
            let findings = self.targets.iter().zip(self.search.findings());
            let mut found: Vec<(&Obj, Finding)> = findings
                .flat_map(|(target, findings)| {
                    findings.into_iter().map(move |finding| (target, finding))
                })
                .filter(|(_, finding)| !self.exclusions.covers_finding(finding))
                .collect();
            found.sort_by_key(|(_, finding)| Reverse(finding.path.depth()));
            let chosen = found
                .iter()
                .filter_map(|(_, finding)| self.fix_policy.choose(finding));
            let actions = chosen.flat_map(|remedy| [remedy.actions, remedy.wake].concat());
            let mut guards = RoundGuards {
                scale_ups: scale_up::Guard::new(
                    found.iter().map(|(_, finding)| finding.held()).collect(),
                ),
                endangering: sparing::endangering(
                    self.search.simulation.context,
                    self.spared,
                    actions,
                ),
            };
            let taken = found
                .iter()
                .filter(|(target, finding)| self.consider(target, finding, remedies, &mut guards));
            if taken.count() == 0 || !self.search.advance() {
                return;
            }
        }
    }

    /// True if the simulation has learnt something.
    fn consider(
        &mut self,
        target: &Obj,
        finding: &Finding,
        remedies: Remedies,
        guards: &mut RoundGuards<'_>,
    ) -> bool {
        let Some(remedy) = self.fix_policy.choose(finding) else {
            // A grace period ends by itself.
            return finding.cause.class() == CauseClass::Benign && self.search.lift(finding);
        };
        let (mut steps, simulation) = (steps_of(finding, &remedy), &mut self.search.simulation);
        for step in &mut steps {
            step.waits_for_stuck_after =
                self.fix_policy
                    .makes_wait(simulation.context, target, finding, step);
        }
        let Some(main) = steps
            .iter()
            .find(|step| step.skips_clean_up())
            .or(steps.first())
        else {
            return false;
        };
        let endangers = steps
            .iter()
            .find_map(|step| guards.endangering.get(&step.id()))
            .cloned();
        let mut withheld = endangers.or_else(|| {
            self.fix_policy
                .withholds(simulation.context, target, finding, main)
        });
        if withheld.is_none() && main.action.change == Change::ScaleUp && self.fix_policy.unattended
        {
            withheld = guards.scale_ups.withholds(simulation, &main.action.object);
        }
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
        let is_news = steps
            .iter()
            .filter(|step| step.simulate(simulation))
            .count()
            > 0;
        steps
            .into_iter()
            .for_each(|step| self.add(step.withheld_if(withheld.clone())));
        is_news
    }

    fn remove_named_finalizers(&mut self) {
        let mut steps = overrides::steps(&self.search.simulation, self.targets, self.fix_policy);
        let actions = steps.iter().map(|step| step.action.clone());
        let mut endangering =
            sparing::endangering(self.search.simulation.context, self.spared, actions);
        steps.iter_mut().for_each(|step| {
            step.withheld = endangering.remove(&step.id()).or(step.withheld.take())
        });
        if steps
            .iter()
            .filter(|step| step.withheld.is_none() && step.simulate(&mut self.search.simulation))
            .count()
            > 0
        {
            self.search.advance();
        }
        steps.into_iter().for_each(|step| self.add(step));
    }

    fn add(&mut self, step: Step) {
        let place = *self.places.entry(step.id()).or_insert(self.steps.len());
        let Some((_, known)) = self.steps.get_mut(place) else {
            return self.steps.push((self.round, step));
        };
        if known.withheld.is_some() != step.withheld.is_some() {
            return;
        }
        match (&mut known.action.change, step.action.change) {
            (Change::Bypass { uids, .. }, Change::Bypass { uids: more, .. }) => uids.extend(more),
            // The later references were worked out from the earlier ones.
            (Change::SetOwners(owners), Change::SetOwners(later)) if known.task != step.task => {
                *owners = later
            }
            _ => {}
        }
    }

    /// A step is not taken if something else would still stop what it is for.
    fn withhold_the_futile(&mut self) {
        let simulation = &self.search.simulation;
        let has_effect = |step: &Step| {
            step.task.as_ref().is_none_or(|task| {
                let by_hand = task.rule == Rule::Collect && simulation.is_written_to(&task.object);
                simulation.has_done(task)
                    || simulation.is_gone(&task.object)
                    || (by_hand && simulation.pending_write(&task.object).is_none())
            })
        };
        let has_moved = |uid: &Name| {
            let object = simulation.context.view.snapshot.object(uid);
            object.is_some_and(|object| {
                simulation.is_gone(object)
                    || simulation.is_deleting(object) != object.deletion.is_some()
            })
        };
        for (_, step) in self
            .steps
            .iter_mut()
            .filter(|(_, step)| step.withheld.is_none())
        {
            let is_useful = match &mut step.action.change {
                Change::Bypass { uids, .. } => {
                    uids.sort();
                    uids.dedup();
                    uids.iter().any(has_moved) || has_effect(step)
                }
                // These help more than the one task: a dead API, say, holds every namespace.
                Change::ScaleUp | Change::RestoreNamespaceFinalizer | Change::DisableConversion => {
                    true
                }
                Change::Delete(_) if step.action.object.is(Type::API_SERVICE) => true,
                _ => has_effect(step),
            };
            if !is_useful {
                step.withheld = Some(Withheld::Refused(
                    "another cause would still stand in its way".to_owned(),
                ));
            }
        }
    }

    /// The namespace controller backs off for minutes, and any change to the namespace wakes it.
    fn wake_namespaces(&mut self) {
        let context = self.search.simulation.context;
        let served = self
            .steps
            .iter()
            .filter(|(_, step)| step.withheld.is_none())
            .filter_map(|(_, step)| step.task.as_ref());
        let homes = served.filter_map(|Task { object, .. }| {
            if object.is(Type::NAMESPACE) {
                context.view.whole(object).ok()
            } else {
                context.namespace_of(object)
            }
        });
        let sleeping: BTreeSet<Obj> = homes
            .filter(|home| home.deletion.is_some() && home.has_spec_finalizer(KUBERNETES))
            .collect();
        for namespace in sleeping {
            self.add(Step::new(
                Change::Nudge.to(&namespace),
                Level::Safe,
                StepKind::Wake,
            ));
        }
    }
}

fn steps_of(finding: &Finding, remedy: &Remedy) -> Vec<Step> {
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
