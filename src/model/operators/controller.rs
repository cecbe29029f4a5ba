//! Third-party finalizers: whether the controller that attribution found will let go.

use super::{clean_up, served, status_messages};
use crate::api::{AppliesTo, Depth, Fields, Obj, Prerequisite, Type, is_pause_key, prerequisites};
use crate::attribution::{Attribution, Candidate, Controller, health};
use crate::catalogue;
use crate::causes::{
    Absence, Cause, ControllerFault, ControllerState, Fault, LostRight, Pause, Unserved,
};
use crate::change::Change;
use crate::model::rules::requests;
use crate::model::{Effect, LostAccess, Race, Reach, Repair, Schedule, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, GapReason, GapSubject};

pub const FIELDS: &[Fields] = &[Fields(
    AppliesTo::HELD,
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
    let attribution =
        context
            .attributions
            .of(context.view, &held, served_as.unwrap_or(finalizer), unread);
    let case = HeldObject {
        simulation,
        held: &held,
        finalizer,
        attribution: &attribution,
    };
    let chosen = case.chosen();
    served::record_needs(verdict, &attribution.workloads());
    if simulation.records_needs() {
        case.prerequisites()
            .filter_map(|(_, found)| found)
            .for_each(|needed| verdict.needs(&needed));
    }
    if let Some(sign) = attribution
        .sign_of_life
        .as_ref()
        .filter(|_| held.deletion.is_none())
    {
        context.note_once(
            finalizer,
            format!("the controller for {finalizer} has no Pod in sight, and is taken to work: of {held}, {sign}"),
        );
    }
    if chosen.is_some_and(|chosen| simulation.has(&Repair::Running(chosen.workload.clone()))) {
        verdict.excuse();
    }
    let state = match (&attribution.controller, chosen) {
        (Controller::Pending, _) => None,
        (_, Some(candidate)) => case.ailment_of(candidate),
        (Controller::Nobody, _) => Some(ControllerState::Missing(case.absence(true))),
        (Controller::LapsedLease(lapsed), _) => Some(ControllerState::LapsedLease(
            lapsed.clone(),
            context.view.now(),
        )),
        (Controller::OutOfSight(reason), _) => {
            verdict.add_known_gaps(&attribution.gaps);
            if attribution.gaps.is_empty() {
                verdict.add_known_gaps(&[GapSubject::Controller(finalizer.into())
                    .because(GapReason::OutOfSight(reason.clone()))]);
            }
            let unknown = || {
                ControllerState::Unknown(reason.clone(), attribution.gaps.iter().cloned().collect())
            };
            (!simulation.trusts_unknown_controllers).then(unknown)
        }
        (Controller::Outside | Controller::Workloads(_), None) => {
            case.paused().or_else(|| case.lacks_prerequisite())
        }
    };
    // Where the controller is gone, the finalizer can only be stripped, which abandons the other
    // ends of its links.
    let follows_links = !matches!(
        state,
        Some(ControllerState::Missing(_) | ControllerState::GoesWithDeletion(_))
    );
    if matches!(state, Some(ControllerState::Unknown(..)))
        && clean_up::await_begun(verdict, finalizer)
    {
        return;
    }
    let lack = follows_links
        .then(|| clean_up::lack(verdict, finalizer))
        .flatten();
    let lack = lack.or(follows_links
        .then(|| case.account_lacks_rights(verdict, chosen))
        .flatten());
    verdict.blame_any(state.or(lack).map(|state| case.cause(state, chosen)));
    let (is_distrusted, is_real) = (
        (simulation.is_overridden)(finalizer),
        held.deletion.is_some(),
    );
    let is_due = context.is_overdue(&held) || (is_distrusted && is_real);
    let has_work = verdict.is_clear()
        && follows_links
        && clean_up::drain_and_delete(verdict, finalizer, is_due);
    if verdict.is_clear() {
        let sent = if held.has_spec_finalizer(finalizer) {
            &requests::FINALIZE
        } else {
            &requests::UPDATE
        };
        let wake = vec![Change::Nudge.to(&held)];
        sent.on(&held)
            .removing(finalizer)
            .overdue(context.is_overdue(&held))
            .woken_by(wake)
            .check(verdict);
    }
    if matches!(attribution.controller, Controller::Pending) {
        return;
    }
    if verdict.is_unexplained() {
        clean_up::await_own_dependents(verdict, chosen);
    }
    // A plan that counts on the controller's deletes must not strip the finalizer before they are
    // sent.
    if verdict.is_unexplained() || (verdict.is_clear() && is_distrusted && !(is_real && has_work)) {
        let missed = is_real.then(|| {
            status_messages::missed(context, &held, chosen.map(|chosen| &chosen.workload))
        });
        verdict.blame(case.cause(
            missed.flatten().unwrap_or(ControllerState::NotFinishing),
            chosen,
        ));
    }
}

/// A finalizer that by Kubernetes' own rules nobody removes.
pub fn unserved(verdict: &mut VerdictBuilder<'_>, finalizer: &str, why: Unserved) {
    let (held, state) = (verdict.object(), ControllerState::Unserved(why));
    let fault = ControllerFault {
        finalizer: finalizer.into(),
        state,
        candidates: Vec::new(),
        background: Vec::new(),
    };
    verdict.blame(fault.at(held));
    if verdict.is_clear() {
        requests::UPDATE.on(held).removing(finalizer).check(verdict);
    }
    verdict.then(Effect::Release);
}

struct HeldObject<'c> {
    simulation: &'c Simulation<'c>,
    held: &'c Obj,
    finalizer: &'c str,
    attribution: &'c Attribution,
}

impl<'c> HeldObject<'c> {
    fn candidates(&self) -> &'c [Candidate] {
        match &self.attribution.controller {
            Controller::Workloads(candidates) => candidates,
            _ => &[],
        }
    }

    /// The controller is gone only if every candidate is. Among the others, a sick one explains a
    /// real hang best; without a hang, a healthy one gets the benefit of the doubt.
    fn chosen(&self) -> Option<&'c Candidate> {
        let hangs = self.simulation.context.is_overdue(self.held);
        let rank = |candidate: &&Candidate| match self.ailment_of(candidate) {
            Some(ControllerState::GoesWithDeletion(_)) => 2,
            state => u8::from(state.is_some() != hangs),
        };
        match self.candidates() {
            [only] => Some(only),
            all => all.iter().min_by_key(rank),
        }
    }

    fn absence(&self, is_proven: bool) -> Absence {
        let dying_crd = self
            .simulation
            .context
            .crd_of(self.held)
            .filter(|crd| crd.deletion.is_some());
        Absence {
            is_proven,
            looks_like_lock: self.attribution.looks_like_lock,
            dying_crd,
        }
    }

    fn cause(&self, state: ControllerState, chosen: Option<&Candidate>) -> Cause {
        let mut candidates = self.candidates().to_vec();
        candidates.sort_by_key(|candidate| {
            chosen.is_none_or(|chosen| chosen.workload != candidate.workload)
        });
        let is_shown = match &state {
            ControllerState::Down { down, .. } => down.certain,
            ControllerState::Paused(_)
            | ControllerState::Unknown(..)
            | ControllerState::AccountLacksRights { .. } => false,
            ControllerState::Lacks { name, .. } => status_messages::own_status_messages(self.held)
                .iter()
                .any(|remark| remark.message.contains(name)),
            _ => true,
        };
        let background = self.attribution.evidence.to_vec();
        let fault = ControllerFault {
            finalizer: self.finalizer.into(),
            state,
            candidates,
            background,
        };
        let is_certain = is_shown && (chosen.is_none() || fault.knows_the_controller());
        fault.at(self.held).certain_if(is_certain)
    }

    fn ailment_of(&self, candidate: &Candidate) -> Option<ControllerState> {
        let (simulation, workload) = (self.simulation, &candidate.workload);
        let (view, is_overdue) = (
            simulation.context.view,
            simulation.context.is_overdue(self.held),
        );
        let pods = health::pods(view, workload);
        if simulation.is_deleting(workload) || simulation.is_in_deleted_namespace(workload) {
            simulation.name_race(Race::Controller);
            let stopped = if pods.items.is_empty() && pods.unseen.is_some() {
                simulation.schedule == Schedule::WorstCase
            } else {
                pods.items.iter().all(|pod| simulation.has_stopped(pod))
            };
            if stopped {
                // A workload that was deleted while its rights stay may be about to be applied
                // anew.
                let may_return = workload.deletion.is_some()
                    && !simulation.is_in_deleted_namespace(workload)
                    && self.lost_right(candidate).is_none();
                return Some(ControllerState::GoesWithDeletion(
                    self.absence(candidate.certain && !may_return),
                ));
            }
        }
        let down = health::trouble(view, candidate, &pods, is_overdue);
        if let Some(down) = down.filter(|_| !simulation.has(&Repair::Running(workload.clone()))) {
            return Some(ControllerState::Down {
                may_scale_up: down.scaled_to_zero
                    && candidate.certain
                    && self.candidates().len() == 1,
                down,
            });
        }
        self.lost_right(candidate)
            .map(ControllerState::Forbidden)
            .or_else(|| self.paused())
            .or_else(|| self.lacks_prerequisite())
    }

    fn lost_right(&self, candidate: &Candidate) -> Option<LostRight> {
        let (simulation, context) = (self.simulation, self.simulation.context);
        if candidate.grants.is_empty() {
            return self
                .attribution
                .rights_are_known
                .then_some(LostRight::NoBinding);
        }
        let goes = |object: &Obj| simulation.is_gone(object);
        let lost = if context.settings.reach == Reach::Everywhere {
            context.lost_access(candidate, goes)?
        } else {
            // A simple diagnosis reads no more than attribution has.
            candidate
                .grants
                .iter()
                .all(|(binding, role)| goes(binding) || goes(role))
                .then_some(LostAccess::Rights)?
        };
        simulation.name_race(Race::Controller);
        Some(match lost {
            LostAccess::Rights => LostRight::GoesWithDeletion,
            LostAccess::LeaderElection => LostRight::LeaderElection,
        })
    }

    fn paused(&self) -> Option<ControllerState> {
        let held = self.held;
        if catalogue::find(self.finalizer, &held.resource)
            .is_some_and(|entry| entry.finishes_when_paused)
        {
            return None;
        }
        let is_set = |key: &str, value: &str| {
            is_pause_key(key)
                && !value.eq_ignore_ascii_case("false")
                && self.attribution.identity.owns_key(key, &held.resource)
        };
        let annotation = held
            .annotations
            .iter()
            .find(|(key, value)| is_set(key, value));
        let label = || {
            held.labels
                .iter()
                .find(|(key, value)| is_set(key, value))
                .map(|(key, _)| Pause::Label(key.into()))
        };
        let in_spec =
            |field: &&str| !held.resource.is_built_in() && held.body()["spec"][field] == true;
        let field = || {
            ["paused", "suspend", "suspended"]
                .into_iter()
                .find(in_spec)
                .map(Pause::Spec)
        };
        annotation
            .map(|(key, _)| Pause::Annotation(key.to_string()))
            .or_else(label)
            .or_else(field)
            .map(ControllerState::Paused)
    }

    /// What the spec names by convention, each with the object if it exists. Leaves out what could
    /// not be read.
    fn prerequisites(&self) -> impl Iterator<Item = (Prerequisite, Option<Obj>)> {
        let (view, held) = (self.simulation.context.view, self.held);
        let does_without = self
            .attribution
            .identity
            .entry()
            .is_some_and(|entry| entry.finishes_without_credentials);
        let named = if held.resource.is_built_in() || does_without {
            Vec::new()
        } else {
            prerequisites(held.body())
        };
        named.into_iter().filter_map(|mut needed| {
            let namespace = needed
                .namespace
                .insert(needed.namespace.as_deref().or(held.namespace())?.to_owned());
            let found = view.list_at(
                needed.wanted,
                Some(namespace),
                Filter::Name(needed.name.as_str().into()),
                Depth::Metadata,
            );
            Some((needed, found.complete().ok()?.pop()))
        })
    }

    /// For a controller that acts as the ServiceAccount which the spec names.
    fn account_lacks_rights(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
    ) -> Option<ControllerState> {
        let context = self.simulation.context;
        let mut accounts = self
            .prerequisites()
            .filter_map(|(_, found)| found)
            .filter(|it| it.is(Type::SERVICE_ACCOUNT));
        let lack = accounts.find_map(|account| clean_up::lacks_rights(verdict, &account))?;
        // Otherwise the account is for the object's Pods, which may well need no RBAC.
        context
            .attributions
            .account_of(context.view, &chosen?.workload)
            .acts_as_other_accounts(context.view)
            .then_some(lack)
    }

    fn lacks_prerequisite(&self) -> Option<ControllerState> {
        let (needed, found) = self.prerequisites().find(|(_, found)| {
            found
                .as_ref()
                .is_none_or(|found| self.simulation.is_gone(found))
        })?;
        if found.is_some() {
            self.simulation.name_race(Race::Prerequisite);
        }
        let kind = if needed.wanted == Type::SECRET {
            "Secret"
        } else {
            "ServiceAccount"
        }
        .into();
        let Prerequisite {
            name,
            namespace,
            field,
            ..
        } = needed;
        Some(ControllerState::Lacks {
            kind,
            name,
            namespace: namespace.unwrap_or_default(),
            field,
            goes_with_it: found.is_some(),
        })
    }
}
