//! The rule for a third party's finalizer: will its controller remove it?
//!
//! `attribution` finds the controller. This file then asks, in order:
//!
//! 1. Can the controller work? It may be missing, down, paused, without RBAC, or about to be
//!    deleted itself.
//! 2. Does its clean-up have what it needs, and what does that wait for? See `clean_up`.
//! 3. Would admission accept the update that removes the finalizer?
//! 4. If all is well and the deletion is still overdue, the controller is not finishing.
//!
//! For a Database whose operator is scaled to 0, the first question gives the cause. The others are
//! asked again once that cause is assumed fixed.

use super::{clean_up, served, status_messages};
use crate::api::{
    AppliesTo, Depth, Fields, Json, Obj, Prerequisite, Type, is_pause_key, prerequisites,
};
use crate::attribution::{Attribution, Candidate, Controller, health};
use crate::catalogue;
use crate::causes::{Absence, Cause, ControllerFault, ControllerState, Fault, LostRight, Pause};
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

/// Judges the removal of a third party's finalizer. `served_as` is the name by which to search for
/// the controller, if that is not the finalizer's name.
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
    let subject = HeldObject {
        simulation,
        held: &held,
        finalizer,
        attribution: &attribution,
    };
    let chosen = subject.chosen();
    subject.record_needs(verdict);
    subject.note_sign_of_life();
    if chosen.is_some_and(|chosen| simulation.has(&Repair::Running(chosen.workload.clone()))) {
        verdict.mark_unblocked();
    }

    let state = subject.controller_state(verdict, chosen);
    if matches!(state, Some(ControllerState::Unknown(..)))
        && clean_up::await_deletes_under_way(verdict, finalizer)
    {
        return;
    }
    // Without a controller, the finalizer can only be removed by hand. That skips the clean-up, so
    // its links do not apply.
    let cleans_up = !matches!(
        state,
        Some(ControllerState::Missing(_) | ControllerState::GoesWithDeletion(_))
    );
    let mut unmet_need = None;
    if cleans_up {
        // Both are called, since each records needs in the verdict.
        let catalogued = clean_up::unmet_need(verdict, finalizer);
        let of_account = subject.account_lacks_rights(verdict, chosen);
        unmet_need = catalogued.or(of_account);
    }
    if let Some(state) = state.or(unmet_need) {
        verdict.blame(subject.cause(state, chosen));
    }

    let is_overridden = (simulation.is_overridden)(finalizer);
    let is_terminating = held.deletion.is_some();
    let is_due = context.is_overdue(&held) || (is_overridden && is_terminating);
    let has_deletes_to_send =
        verdict.is_clear() && cleans_up && clean_up::drain_and_delete(verdict, finalizer, is_due);
    if verdict.is_clear() {
        subject.check_finalizer_update(verdict);
    }
    if matches!(attribution.controller, Controller::Pending) {
        return;
    }

    if verdict.is_unexplained() {
        clean_up::await_own_dependents(verdict, chosen);
    }
    // A plan that counts on the controller's deletes must not remove the finalizer before they are
    // sent.
    let must_keep_finalizer = is_terminating && has_deletes_to_send;
    if verdict.is_unexplained() || (verdict.is_clear() && is_overridden && !must_keep_finalizer) {
        verdict.blame(subject.not_finishing(chosen));
    }
}

/// An object, one of its finalizers, and what is known of that finalizer's controller.
struct HeldObject<'c> {
    simulation: &'c Simulation<'c>,
    held: &'c Obj,
    finalizer: &'c str,
    attribution: &'c Attribution,
}

impl<'c> HeldObject<'c> {
    fn record_needs(&self, verdict: &mut VerdictBuilder<'_>) {
        served::record_needs(verdict, &self.attribution.workloads());
        if self.simulation.records_needs() {
            for needed in self.prerequisites().filter_map(|(_, found)| found) {
                verdict.needs(&needed);
            }
        }
    }

    /// Tells the user when a prediction trusts a controller that has no workload in the cluster.
    fn note_sign_of_life(&self) {
        let Self {
            held, finalizer, ..
        } = self;
        if let Some(sign) = &self.attribution.sign_of_life
            && held.deletion.is_none()
        {
            let note = format!(
                "found no Pod of the controller for {finalizer}, but it is taken to work: \
                 on {held}, {sign}"
            );
            self.simulation.context.note_once(finalizer, note);
        }
    }

    /// What keeps the controller from working, if anything does.
    fn controller_state(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
    ) -> Option<ControllerState> {
        match (&self.attribution.controller, chosen) {
            (Controller::Pending, _) => None,
            (_, Some(candidate)) => self.state_of(candidate),
            (Controller::Missing, _) => Some(ControllerState::Missing(self.absence(true))),
            (Controller::LapsedLease(lease), _) => {
                let now = self.simulation.context.view.now();
                Some(ControllerState::LapsedLease(lease.clone(), now))
            }
            (Controller::OutOfSight(reason), _) => {
                let gaps = &self.attribution.gaps;
                verdict.add_known_gaps(gaps);
                if gaps.is_empty() {
                    let subject = GapSubject::Controller(self.finalizer.into());
                    verdict
                        .add_known_gaps(&[subject.because(GapReason::OutOfSight(reason.clone()))]);
                }
                if self.simulation.trusts_unknown_controllers {
                    return None;
                }
                Some(ControllerState::Unknown(reason.clone(), gaps.to_vec()))
            }
            (Controller::Outside | Controller::Workloads(_), None) => {
                self.paused().or_else(|| self.lacks_prerequisite())
            }
        }
    }

    /// Checks that admission accepts the request with which the controller removes its finalizer.
    fn check_finalizer_update(&self, verdict: &mut VerdictBuilder<'_>) {
        let sent = if self.held.has_spec_finalizer(self.finalizer) {
            &requests::FINALIZE
        } else {
            &requests::UPDATE
        };
        sent.on(self.held)
            .removing(self.finalizer)
            .overdue(self.simulation.context.is_overdue(self.held))
            .woken_by(vec![Change::Nudge.to(self.held)])
            .check(verdict);
    }

    /// The cause for a controller that looks healthy and still keeps its finalizer. The object's
    /// status or Events may name something that the controller cannot find.
    fn not_finishing(&self, chosen: Option<&Candidate>) -> Cause {
        let workload = chosen.map(|chosen| &chosen.workload);
        let missing = if self.held.deletion.is_some() {
            status_messages::missing_prerequisite(self.simulation.context, self.held, workload)
        } else {
            None
        };
        self.cause(missing.unwrap_or(ControllerState::NotFinishing), chosen)
    }

    fn candidates(&self) -> &'c [Candidate] {
        match &self.attribution.controller {
            Controller::Workloads(candidates) => candidates,
            _ => &[],
        }
    }

    /// The candidate that is taken to be the controller.
    ///
    /// One that the deletion removes comes last, since the controller is gone only if every
    /// candidate is. Of the others, a broken one is preferred if the deletion is overdue, as it
    /// explains the hang. Otherwise a healthy one is preferred.
    fn chosen(&self) -> Option<&'c Candidate> {
        let hangs = self.simulation.context.is_overdue(self.held);
        let rank = |candidate: &&Candidate| match self.state_of(candidate) {
            Some(ControllerState::GoesWithDeletion(_)) => 2,
            state => u8::from(state.is_some() != hangs),
        };
        match self.candidates() {
            [only] => Some(only),
            all => all.iter().min_by_key(rank),
        }
    }

    fn absence(&self, is_proven: bool) -> Absence {
        let crd = self.simulation.context.crd_of(self.held);
        Absence {
            is_proven,
            looks_like_lock: self.attribution.looks_like_lock,
            dying_crd: crd.filter(|crd| crd.deletion.is_some()),
        }
    }

    /// Makes the cause, with the chosen candidate first. It is certain only if the state is proven
    /// and, where there are candidates, the controller is known for sure.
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
                .any(|status| status.message.contains(name)),
            _ => true,
        };
        let background = self.attribution.evidence.to_vec();
        let cannot_be_recreated = match &state {
            ControllerState::Lacks { namespace, .. } if !namespace.is_empty() => {
                let found = self.simulation.context.namespace(namespace).ok().flatten();
                found.is_some_and(|namespace| namespace.deletion.is_some())
            }
            _ => false,
        };
        let fault = ControllerFault {
            finalizer: self.finalizer.into(),
            cannot_be_recreated,
            state,
            candidates,
            background,
        };
        let is_certain = is_shown && (chosen.is_none() || fault.knows_the_controller());
        fault.at(self.held).certain_if(is_certain)
    }

    /// What keeps this candidate from removing the finalizer, if anything does.
    fn state_of(&self, candidate: &Candidate) -> Option<ControllerState> {
        let simulation = self.simulation;
        let view = simulation.context.view;
        let workload = &candidate.workload;
        let is_overdue = simulation.context.is_overdue(self.held);
        let pods = health::pods(view, workload);
        if simulation.is_deleting(workload) || simulation.is_in_deleted_namespace(workload) {
            simulation.name_race(Race::Controller);
            let stopped = if pods.items.is_empty() && pods.unseen.is_some() {
                simulation.schedule == Schedule::WorstCase
            } else {
                pods.items.iter().all(|pod| simulation.has_stopped(pod))
            };
            if stopped {
                // A workload that was deleted while its RBAC stays may be about to be applied
                // again.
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

    /// The RBAC permission that the candidate lacks, or that the simulated deletion has taken from
    /// it.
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
            // A plain diagnosis checks only the grants that attribution has read, to save requests.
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

    /// Whether an annotation, a label or a spec field tells the controller to leave the object
    /// alone.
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
                && self.attribution.clues.owns_key(key, &held.resource)
        };
        if let Some((key, _)) = held
            .annotations
            .iter()
            .find(|(key, value)| is_set(key, value))
        {
            return Some(ControllerState::Paused(Pause::Annotation(key.to_string())));
        }
        if let Some((key, _)) = held.labels.iter().find(|(key, value)| is_set(key, value)) {
            return Some(ControllerState::Paused(Pause::Label(key.into())));
        }
        if held.resource.is_built_in() {
            return None;
        }
        let field = ["paused", "suspend", "suspended"]
            .into_iter()
            .find(|field| held.body().flag(&format!("/spec/{field}")))?;
        Some(ControllerState::Paused(Pause::Spec(field)))
    }

    /// The Secrets and ServiceAccounts that the spec names in conventional fields, each with the
    /// object if it exists. Those that could not be read are left out.
    fn prerequisites(&self) -> impl Iterator<Item = (Prerequisite, Option<Obj>)> {
        let (view, held) = (self.simulation.context.view, self.held);
        let does_without = self
            .attribution
            .clues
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

    /// Checks the RBAC of the ServiceAccount that the spec names, if the controller acts as that
    /// account.
    fn account_lacks_rights(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
    ) -> Option<ControllerState> {
        let context = self.simulation.context;
        let mut accounts = self
            .prerequisites()
            .filter_map(|(_, found)| found)
            .filter(|found| found.is(Type::SERVICE_ACCOUNT));
        let lack = accounts.find_map(|account| clean_up::lacks_rights(verdict, &account))?;
        // If the controller does not act as other accounts, this one is for the object's Pods,
        // which may well need no RBAC.
        context
            .attributions
            .account_of(context.view, &chosen?.workload)
            .acts_as_other_accounts(context.view)
            .then_some(lack)
    }

    /// The first Secret or ServiceAccount in the spec that is missing, or that the deletion has
    /// taken.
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
        };
        let Prerequisite {
            name,
            namespace,
            field,
            ..
        } = needed;
        Some(ControllerState::Lacks {
            kind: kind.into(),
            name,
            namespace: namespace.unwrap_or_default(),
            field,
            goes_with_it: found.is_some(),
        })
    }
}
