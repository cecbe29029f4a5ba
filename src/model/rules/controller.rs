//! Third-party finalizers: whether the controller that attribution found will let go.

use super::finalizer::is_third_party;
use super::requests;
use crate::api::{Bearer, Depth, Fields, Json, Obj, Type, is_pause_key, prerequisites};
use crate::attribution::{Attribution, Candidate, Controller, health};
use crate::catalogue;
use crate::causes::{Ailment, Cause, ControllerFault, Fault, LostRight, Pause, Unserved};
use crate::change::Change;
use crate::model::{Context, Effect, Hold, Race, Reach, Repair, Rule, Schedule, Scope, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Reason, Unread};

pub const FIELDS: &[Fields] = &[Fields(
    Bearer::HELD,
    &[
        "/spec/paused",
        "/spec/suspend",
        "/spec/suspended",
        "/status/conditions",
        "/status/message",
        "/status/nodeRef/name",
        "/status/nodeName",
    ],
)];

/// `served_as` is the name to search by, where that is not the finalizer's own.
pub fn release(verdict: &mut VerdictBuilder<'_>, finalizer: &str, served_as: Option<&str>) {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    verdict.then(Effect::Release);
    let (held, unread) = match context.view.whole(verdict.object()) {
        Ok(held) => (held, None),
        Err(unseen) => (verdict.object().clone(), Some(unseen)),
    };
    let attribution = context.attributions.of(context.view, &held, served_as.unwrap_or(finalizer), unread);
    let case = Case { simulation, held: &held, finalizer, attribution: &attribution };
    let chosen = case.chosen();
    if chosen.is_some_and(|chosen| simulation.has(&Repair::Running(chosen.workload.clone()))) {
        verdict.excuse();
    }
    let ailment = match (&attribution.controller, chosen) {
        (Controller::Pending, _) => None,
        (_, Some(candidate)) => case.ailment_of(candidate),
        (Controller::Nobody, _) => Some(Ailment::Missing { looks_like_lock: attribution.looks_like_lock }),
        (Controller::LapsedLease(lapsed), _) => Some(Ailment::LapsedLease(lapsed.clone(), context.view.now())),
        (Controller::OutOfSight(reason), _) => {
            verdict.doubt_gaps(&attribution.gaps);
            if attribution.gaps.is_empty() {
                verdict.doubt_gaps(&[Unread::Controller(finalizer.into()).because(Reason::OutOfSight(reason.clone()))]);
            }
            Some(Ailment::Unknown(reason.clone()))
        }
        (Controller::Outside | Controller::Workloads(_), None) => case.paused().or_else(|| case.lacks_prerequisite()),
    };
    verdict.blame_any(ailment.map(|ailment| case.cause(ailment, chosen)));
    if verdict.is_clear() {
        let sent = if held.has_spec_finalizer(finalizer) { &requests::FINALIZE } else { &requests::UPDATE };
        let wake = vec![Change::Nudge.to(&held)];
        sent.on(&held).removing(finalizer).overdue(context.is_overdue(&held)).woken_by(wake).check(verdict);
    }
    let distrusted = verdict.is_clear() && (simulation.distrusts)(finalizer);
    if (verdict.is_unexplained() || distrusted) && !matches!(attribution.controller, Controller::Pending) {
        verdict.blame(case.cause(Ailment::NotFinishing, chosen));
    }
}

/// A finalizer that by Kubernetes' own rules nobody removes.
pub fn unserved(verdict: &mut VerdictBuilder<'_>, finalizer: &str, why: Unserved) {
    let (held, ailment) = (verdict.object(), Ailment::Unserved(why));
    let fault =
        ControllerFault { finalizer: finalizer.into(), ailment, candidates: Vec::new(), background: Vec::new() };
    verdict.blame(fault.at(held));
    if verdict.is_clear() {
        requests::UPDATE.on(held).removing(finalizer).check(verdict);
    }
    verdict.then(Effect::Release);
}

/// All that is being deleted in the cluster, and waits for this workload.
pub fn pending_for(context: &Context<'_>, workload: &Obj) -> Vec<Obj> {
    context.sweep(&Scope::Everywhere);
    let present = Simulation::present(context);
    let waits_for_it = |object: &&Obj| {
        let finalizers = object.finalizers.iter().filter(|name| is_third_party(object, name));
        let mut causes =
            finalizers.flat_map(|name| present.judge(&Rule::Release(Hold::Finalizer(name.clone())).on(object)).causes);
        causes.any(|cause| cause.controllers().contains(workload))
    };
    let mut held: Vec<&Obj> = context.view.snapshot.objects().filter(|object| object.deletion.is_some()).collect();
    held.sort();
    held.into_iter().filter(waits_for_it).cloned().collect()
}

struct Case<'c> {
    simulation: &'c Simulation<'c>,
    held: &'c Obj,
    finalizer: &'c str,
    attribution: &'c Attribution,
}

impl<'c> Case<'c> {
    fn candidates(&self) -> &'c [Candidate] {
        match &self.attribution.controller {
            Controller::Workloads(candidates) => candidates,
            _ => &[],
        }
    }

    /// Among equals, a sick one explains a real hang best; otherwise a healthy one gets the benefit of the doubt.
    fn chosen(&self) -> Option<&'c Candidate> {
        let hangs = self.simulation.context.is_overdue(self.held);
        match self.candidates() {
            [only] => Some(only),
            all => all.iter().min_by_key(|candidate| self.ailment_of(candidate).is_some() != hangs),
        }
    }

    fn cause(&self, ailment: Ailment, chosen: Option<&Candidate>) -> Cause {
        let mut candidates = self.candidates().to_vec();
        candidates.sort_by_key(|candidate| chosen.is_none_or(|chosen| chosen.workload != candidate.workload));
        let is_shown = match &ailment {
            Ailment::Down { down, .. } => down.certain,
            Ailment::Paused(_) | Ailment::Unknown(_) => false,
            Ailment::Lacks { name, .. } => self
                .held
                .body()
                .list("/status/conditions")
                .iter()
                .any(|condition| condition.text("/message").contains(name)),
            _ => true,
        };
        let background = self.attribution.evidence.to_vec();
        let fault = ControllerFault { finalizer: self.finalizer.into(), ailment, candidates, background };
        let is_certain = is_shown && (chosen.is_none() || fault.knows_the_controller());
        fault.at(self.held).certain_if(is_certain)
    }

    fn ailment_of(&self, candidate: &Candidate) -> Option<Ailment> {
        let (simulation, workload) = (self.simulation, &candidate.workload);
        let (view, is_overdue) = (simulation.context.view, simulation.context.is_overdue(self.held));
        let pods = health::pods(view, workload);
        if simulation.is_deleting(workload) || simulation.is_in_deleted_namespace(workload) {
            simulation.name_race(Race::Controller);
            let stopped = if pods.items.is_empty() && pods.unseen.is_some() {
                simulation.schedule == Schedule::WorstCase
            } else {
                pods.items.iter().all(|pod| simulation.has_stopped(pod))
            };
            if stopped {
                return Some(Ailment::GoesWithDeletion { looks_like_lock: self.attribution.looks_like_lock });
            }
        }
        let down = health::trouble(view, candidate, &pods, is_overdue);
        if let Some(down) = down.filter(|_| !simulation.has(&Repair::Running(workload.clone()))) {
            return Some(Ailment::Down { may_scale_up: down.scaled_to_zero && self.candidates().len() == 1, down });
        }
        self.lost_right(candidate)
            .map(Ailment::Forbidden)
            .or_else(|| self.paused())
            .or_else(|| self.lacks_prerequisite())
    }

    fn lost_right(&self, candidate: &Candidate) -> Option<LostRight> {
        let (simulation, context) = (self.simulation, self.simulation.context);
        if candidate.grants.is_empty() {
            return self.attribution.rights_are_known.then_some(LostRight::NoBinding);
        }
        let account_goes = || {
            let (namespace, name) = (candidate.workload.namespace(), Filter::Name(candidate.account.clone()));
            let listed = context.view.list_at(Type::SERVICE_ACCOUNT, namespace, name, Depth::Cached);
            listed.items.iter().any(|account| simulation.is_gone(account))
        };
        let goes =
            candidate.grants.iter().all(|(binding, role)| simulation.is_gone(binding) || simulation.is_gone(role))
                || (context.settings.reach == Reach::Everywhere && account_goes());
        goes.then(|| simulation.name_race(Race::Controller)).map(|()| LostRight::GoesWithDeletion)
    }

    fn paused(&self) -> Option<Ailment> {
        let held = self.held;
        if catalogue::find(self.finalizer, &held.resource).is_some_and(|entry| entry.finishes_when_paused) {
            return None;
        }
        let is_set = |key: &str, value: &str| {
            is_pause_key(key)
                && !value.eq_ignore_ascii_case("false")
                && self.attribution.identity.owns_key(key, &held.resource)
        };
        let annotation = held.annotations.iter().find(|(key, value)| is_set(key, value));
        let label =
            || held.labels.iter().find(|(key, value)| is_set(key, value)).map(|(key, _)| Pause::Label(key.into()));
        let in_spec = |field: &&str| !held.resource.is_built_in() && held.body()["spec"][field] == true;
        let field = || ["paused", "suspend", "suspended"].into_iter().find(in_spec).map(Pause::Spec);
        annotation.map(|(key, _)| Pause::Annotation(key.to_string())).or_else(label).or_else(field).map(Ailment::Paused)
    }

    fn lacks_prerequisite(&self) -> Option<Ailment> {
        let (simulation, held) = (self.simulation, self.held);
        let named = if held.resource.is_built_in() { Vec::new() } else { prerequisites(held.body()) };
        named.into_iter().find_map(|needed| {
            let namespace = needed.namespace.as_deref().or(held.namespace())?.to_owned();
            let name = Filter::Name(needed.name.as_str().into());
            let found = simulation
                .context
                .view
                .list_at(needed.wanted, Some(&namespace), name, Depth::Metadata)
                .complete()
                .ok()?
                .pop();
            if let Some(found) = &found {
                simulation.is_gone(found).then(|| simulation.name_race(Race::Prerequisite))?;
            }
            let kind = if needed.wanted == Type::SECRET { "Secret" } else { "ServiceAccount" }.into();
            Some(Ailment::Lacks {
                kind,
                name: needed.name,
                namespace,
                field: needed.field,
                goes_with_it: found.is_some(),
            })
        })
    }
}
