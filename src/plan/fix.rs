//! What would this fix do? The model, run on the snapshot plus the fix's steps. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};

use sha2::{Digest, Sha256};

use super::allowance::{Allowance, stripped_by};
use super::step::{Key, Role, Step, Withheld};
use super::{due, named_finalizer, scale_up};
use crate::analysis::{Exclusions, marked};
use crate::api::{KUBERNETES, Obj, Type};
use crate::causes::{Code, Level, Remedy, Weight};
use crate::change::{Change, Policy};
use crate::model::{CauseSearch, Context, Finding, Hold, Reach, Rule, Schedule, Simulation};

#[derive(Default)]
pub struct Plan {
    /// Those that are taken, leaves first, and then those that are withheld.
    pub steps: Vec<Step>,
    /// The targets that the steps free.
    pub frees: Vec<Obj>,
    pub also_deleted: Vec<Obj>,
}

impl Plan {
    pub fn taken(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.withheld.is_none())
    }

    /// Covers what would be written and what would go. It leaves out what changes by itself, such as a
    /// resourceVersion or the Events in a bypass.
    pub fn hash(&self) -> String {
        let line = |step: &Step| match &step.action.change {
            Change::SetOwners(owners) => format!("{:?} {}", step.key(), serde_json::json!(owners)),
            _ => format!("{:?}", step.key()),
        };
        let lines: BTreeSet<String> =
            self.taken().map(line).chain(self.also_deleted.iter().map(|object| object.uid.to_string())).collect();
        let digest = Sha256::digest(lines.into_iter().collect::<Vec<_>>().join("\n"));
        digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect()
    }
}

pub fn plan(context: &Context<'_>, targets: &[Obj], allowance: &Allowance, exclusions: &Exclusions) -> Plan {
    if context.settings.reach == Reach::Everywhere {
        context.search_for_dependents(targets);
    }
    let distrusts = |finalizer: &str| allowance.all_finalizers || allowance.names(finalizer);
    let mut simulation = Simulation::new(context, Schedule::BestCase);
    simulation.distrusts = &distrusts;
    targets.iter().for_each(|target| simulation.follow(target));
    let search = CauseSearch::new(simulation, targets);
    let going_anyway: HashSet<Obj> = search.simulation.gone().cloned().collect();
    let mut planner =
        Planner { context, targets, allowance, exclusions, search, steps: Vec::new(), places: HashMap::new() };

    planner.explore(false);
    let last = named_finalizer::steps(&planner.search.simulation, targets, allowance);
    if last
        .iter()
        .filter_map(|step| step.task.as_ref().filter(|_| step.withheld.is_none()))
        .filter(|task| planner.search.simulation.waive(task))
        .count()
        > 0
    {
        planner.search.advance();
    }
    last.into_iter().for_each(|step| planner.add(step));
    planner.explore(false);
    planner.withhold_the_futile();

    let simulation = &planner.search.simulation;
    let frees = targets.iter().filter(|target| simulation.is_gone(target)).cloned().collect();
    let asked: HashSet<&Obj> = targets.iter().collect();
    let goes = simulation
        .gone()
        .chain(simulation.newly_deleted())
        .filter(|object| !going_anyway.contains(*object) && !asked.contains(object) && !object.resource.is_event());
    let also_deleted = goes.cloned().collect::<BTreeSet<_>>().into_iter().collect();
    planner.wake_namespaces();
    planner.explore(true);

    let mut steps = planner.steps;
    if !targets.is_empty() || allowance.mends_leftovers_in.is_some() {
        steps.extend(leftovers(context, targets, allowance));
    }
    steps.sort_by_key(|step| (step.withheld.is_some(), !step.enables()));
    due::mark(context, &distrusts, &mut steps);
    Plan { steps, frees, also_deleted }
}

struct Planner<'a> {
    context: &'a Context<'a>,
    targets: &'a [Obj],
    allowance: &'a Allowance,
    exclusions: &'a Exclusions,
    search: CauseSearch<'a, 'a>,
    steps: Vec<Step>,
    places: HashMap<Key, usize>,
}

impl Planner<'_> {
    /// Takes each remedy that is allowed, and runs on, until none is left. `supposing` goes on past the withheld
    /// ones too, only to list what lies behind them.
    fn explore(&mut self, supposing: bool) {
        loop {
            let mut found: Vec<(&Obj, Finding)> = Vec::new();
            for (target, findings) in self.targets.iter().zip(self.search.findings()) {
                found.extend(
                    findings
                        .into_iter()
                        .filter(|finding| !self.exclusions.covers_finding(finding))
                        .map(|finding| (target, finding)),
                );
            }
            found.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.path.depth()));
            let own: HashSet<&Obj> = found.iter().map(|(_, finding)| &finding.task.object).collect();
            let mut revivals = scale_up::Revivals::default();
            let mut progressed = false;
            for (target, finding) in &found {
                let Some(remedy) = self.allowance.choose(finding) else {
                    // A grace period ends by itself.
                    progressed |= finding.cause.weight == Weight::Answer && self.search.lift(finding);
                    continue;
                };
                let mut steps = steps_of(finding, remedy);
                let Some(main) = steps.first() else { continue };
                let mut withheld = self.allowance.withholds(self.context, target, finding, main);
                if withheld.is_none() && main.action.change == Change::ScaleUp {
                    withheld = revivals.weigh(
                        &mut self.search.simulation,
                        &main.action.object,
                        &own,
                        self.allowance.unattended,
                        supposing,
                    );
                }
                if supposing {
                    withheld.get_or_insert_with(|| {
                        Withheld::NeedsFlags("comes after a step that needs more flags".to_owned())
                    });
                    progressed |= self.suppose(finding, remedy);
                } else if withheld.is_none() {
                    progressed |= self.suppose(finding, remedy);
                } else {
                    continue;
                }
                steps.retain(|step| withheld.is_none() || step.role == Role::Remedy);
                let reason = |step: Step| Step { withheld: withheld.clone(), ..step };
                steps.into_iter().map(reason).for_each(|step| self.add(step));
            }
            if !progressed || !self.search.advance() {
                return;
            }
        }
    }

    /// Tells the model of a remedy. False if it knew already.
    fn suppose(&mut self, finding: &Finding, remedy: &Remedy) -> bool {
        if let Some((object, finalizer)) = stripped_by(remedy) {
            return self.search.simulation.waive(&Rule::Release(Hold::Finalizer(finalizer.into())).on(object));
        }
        if matches!(finding.cause.code, Code::InUse | Code::ApiserviceUnavailable) {
            let is_new = !self.search.simulation.is_requested(&finding.cause.object);
            self.search.simulation.request(&finding.cause.object, Policy::Background);
            return (finding.cause.code == Code::ApiserviceUnavailable && self.search.lift(finding)) || is_new;
        }
        self.search.lift(finding)
    }

    fn add(&mut self, step: Step) {
        let place = *self.places.entry(step.key()).or_insert(self.steps.len());
        let Some(known) = self.steps.get_mut(place) else { return self.steps.push(step) };
        if known.withheld.is_some() != step.withheld.is_some() {
            return;
        }
        match (&mut known.action.change, step.action.change) {
            (Change::Bypass { uids, .. }, Change::Bypass { uids: more, .. }) => uids.extend(more),
            // The later one was worked out from the earlier one's result.
            (Change::SetOwners(owners), Change::SetOwners(later)) if known.task != step.task => *owners = later,
            _ => {}
        }
    }

    /// A step that loses something is not taken if something else would still stop what it is for.
    fn withhold_the_futile(&mut self) {
        let simulation = &self.search.simulation;
        let fired = |step: &Step| {
            step.task.as_ref().is_none_or(|task| simulation.has_done(task) || simulation.is_gone(&task.object))
        };
        let gone = |uid: &str| {
            self.context.view.snapshot.object(uid).is_some_and(|object| {
                simulation.is_gone(object) || simulation.is_deleting(object) != object.deletion.is_some()
            })
        };
        for step in self.steps.iter_mut().filter(|step| step.withheld.is_none()) {
            let useful = match &mut step.action.change {
                Change::Bypass { uids, .. } => {
                    uids.sort();
                    uids.dedup();
                    uids.iter().any(|uid| gone(uid)) || fired(step)
                }
                Change::RemoveFinalizer(_)
                | Change::CreateNamespace
                | Change::ForceDelete
                | Change::SetOwners(_)
                | Change::Nudge => fired(step),
                // A dead API holds every namespace, so that step is of use by itself.
                Change::Delete(_) if !step.action.object.is(Type::API_SERVICE) => fired(step),
                _ => true,
            };
            if !useful {
                step.withheld = Some(Withheld::Refused("another cause would still stand in its way".to_owned()));
            }
        }
    }

    /// The namespace controller backs off for minutes, and any change to the namespace wakes it.
    fn wake_namespaces(&mut self) {
        let served = self
            .steps
            .iter()
            .filter(|step| step.withheld.is_none())
            .filter_map(|step| step.task.as_ref())
            .map(|task| &task.object);
        let homes = served.filter_map(|object| {
            if object.is(Type::NAMESPACE) {
                self.context.view.whole(object).ok()
            } else {
                self.context.namespace_of(object)
            }
        });
        let sleeping: BTreeSet<Obj> =
            homes.filter(|home| home.deletion.is_some() && home.has_spec_finalizer(KUBERNETES)).collect();
        for namespace in sleeping {
            self.add(Step::new(Change::Nudge.to(&namespace), Level::Safe, Role::Wake));
        }
    }
}

fn steps_of(finding: &Finding, remedy: &Remedy) -> Vec<Step> {
    let wakes = matches!(
        remedy.actions.first().map(|action| &action.change),
        Some(Change::Bypass { .. } | Change::CreateNamespace)
    );
    let step = |(index, action): (usize, &crate::change::Action)| {
        let step = match index {
            1.. if wakes => Step::new(action.clone(), Level::Safe, Role::Wake),
            _ => Step { loses: remedy.loses.clone(), ..Step::new(action.clone(), remedy.level, Role::Remedy) },
        };
        Step { task: Some(finding.task.clone()), ..step }
    };
    remedy.actions.iter().enumerate().map(step).collect()
}

fn leftovers(context: &Context<'_>, targets: &[Obj], allowance: &Allowance) -> Vec<Step> {
    let expired = marked(context, allowance.mends_leftovers_in.as_ref(), targets)
        .into_iter()
        .filter(|(_, expiry)| *expiry <= context.view.now());
    let undo = |(object, expiry): (Obj, crate::api::Time)| {
        let change = if object.is(Type::NAMESPACE) {
            Change::DeleteTemporaryNamespace
        } else {
            Change::EndBypass(expiry.unix())
        };
        let withheld = (!allowance.force).then(|| Withheld::NeedsFlags("needs --force".to_owned()));
        Step { withheld, ..Step::new(change.to(&object), Level::Force, Role::Undo) }
    };
    expired.map(undo).collect()
}
