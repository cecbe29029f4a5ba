//! The rule for a third party's finalizer: will its controller remove it?
//!
//! `attribution` finds the controller. This file then asks, in order:
//!
//! 1. Can the controller work? It may be missing, down, without RBAC, or about to be
//!    deleted itself.
//! 2. Is the finalizer there for another object's sake? See `keepers`. Does another of the object's
//!    finalizers come first? See `other_finalizers`.
//! 3. Does the object's state keep the controller from going on? See `halts`.
//! 4. Does its clean-up have what it needs, and what does that wait for? See `prerequisites` and
//!    `clean_up`.
//! 5. Would admission accept the update that removes the finalizer?
//! 6. If all is well and the deletion is still overdue, the controller is not finishing. Its own
//!    words may say more: see `complaints`.
//!
//! For a Database whose operator is scaled to 0, the first question gives the cause. The others are
//! asked again once that cause is assumed fixed.

use super::complaints::Complaints;
use super::keepers::Keepers;
use super::{clean_up, own_dependents, served, status_messages};
use crate::api::manifest::is_presumed;
use crate::api::{AppliesTo, Fields, Obj, Type};
use crate::attribution::health::Down;
use crate::attribution::{Attribution, Candidate, Controller, health};
use crate::catalogue;
use crate::causes::{Absence, Cause, ControllerFault, ControllerState, Fault, LostRight};
use crate::change::Change;
use crate::model::rules::requests;
use crate::model::{Effect, LostAccess, Race, Reach, Repair, Schedule, Simulation, VerdictBuilder};
use crate::snapshot::{GapReason, GapSubject};

pub const FIELDS: &[Fields] = &[Fields(
    AppliesTo::HELD,
    &[
        "/spec/ingressClassName",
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
    verdict.then(Effect::Release);
    let served_as = served_as.unwrap_or(finalizer);
    HeldObject::served_as(
        verdict.simulation,
        verdict.object(),
        finalizer,
        served_as,
        |held| held.judge(verdict),
    );
}

/// An object, one of its finalizers, and what is known of that finalizer's controller. The other
/// files of this folder add the questions that are theirs.
pub(super) struct HeldObject<'c> {
    pub simulation: &'c Simulation<'c>,
    /// The object in full, if it could be read.
    pub held: &'c Obj,
    pub finalizer: &'c str,
    pub attribution: &'c Attribution,
}

impl HeldObject<'_> {
    /// Finds the controller of this finalizer, and asks a question about it.
    pub fn with<T>(
        simulation: &Simulation<'_>,
        object: &Obj,
        finalizer: &str,
        ask: impl FnOnce(&HeldObject<'_>) -> T,
    ) -> T {
        Self::served_as(simulation, object, finalizer, finalizer, ask)
    }

    fn served_as<T>(
        simulation: &Simulation<'_>,
        object: &Obj,
        finalizer: &str,
        served_as: &str,
        ask: impl FnOnce(&HeldObject<'_>) -> T,
    ) -> T {
        let context = simulation.context;
        let (held, unread) = match context.view.whole(object) {
            Ok(held) => (held, None),
            Err(unseen) => (object.clone(), Some(unseen)),
        };
        let attribution = context
            .attributions
            .of(context.view, &held, served_as, unread);
        ask(&HeldObject {
            simulation,
            held: &held,
            finalizer,
            attribution: &attribution,
        })
    }
}

impl<'c> HeldObject<'c> {
    fn judge(&self, verdict: &mut VerdictBuilder<'_>) {
        let Self {
            simulation,
            finalizer,
            ..
        } = *self;
        let chosen = self.chosen();
        self.record_needs(verdict);
        self.note_sign_of_life();
        if is_presumed(finalizer) {
            return self.judge_presumed(verdict, chosen);
        }
        if chosen.is_some_and(|chosen| simulation.has(&Repair::Running(chosen.workload.clone()))) {
            verdict.mark_unblocked();
        }

        let keepers = self.keepers();
        // The controller removed the finalizer while it still had all that it needs.
        if keepers.have_cleaned_up(simulation) {
            return self.check_finalizer_update(verdict);
        }
        if keepers.is_known() {
            keepers.await_them(verdict, finalizer);
            if !verdict.is_clear() {
                return;
            }
        }

        let state = self.controller_state(verdict, chosen);
        let is_unknown = matches!(state, Some(ControllerState::Unknown(..)));
        if is_unknown && clean_up::await_deletes_under_way(verdict, finalizer) {
            return;
        }
        // Without a controller, the finalizer can only be removed by hand. That skips the clean-up,
        // so nothing about the clean-up applies.
        let cleans_up = !matches!(
            state,
            Some(ControllerState::Missing(_) | ControllerState::GoesWithDeletion(_))
        );
        let unmet_need = cleans_up
            .then(|| self.unmet_need(verdict, chosen))
            .flatten();
        let state = match state {
            None => self.obstacle(verdict, chosen, &keepers, unmet_need),
            // What the object itself shows is of more use than a controller that was not found.
            Some(unknown) if is_unknown => keepers
                .awaited_in_vain(simulation)
                .or_else(|| self.halted(verdict))
                .or(Some(unknown)),
            broken => broken,
        };
        if let Some(state) = state {
            verdict.blame(self.cause(state, chosen));
        }
        self.finish(verdict, chosen, cleans_up);
    }

    /// A manifest has no state to halt its controller, and what its clean-up deletes is not known.
    fn judge_presumed(&self, verdict: &mut VerdictBuilder<'_>, chosen: Option<&Candidate>) {
        // It was presumed because some workload could update the object, before the change.
        let state = match self.attribution.controller {
            Controller::OutOfSight(_) => Some(ControllerState::Forbidden(LostRight::NoBinding)),
            _ => self.controller_state(verdict, chosen),
        };
        match state.or_else(|| self.unmet_need(verdict, chosen)) {
            Some(state) => verdict.blame(self.cause(state, chosen)),
            None => self.check_finalizer_update(verdict),
        }
    }

    /// What keeps a working controller from beginning its clean-up. If it only waits for something,
    /// the verdict has that wait.
    fn obstacle(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
        keepers: &Keepers,
        unmet_need: Option<ControllerState>,
    ) -> Option<ControllerState> {
        if matches!(self.attribution.controller, Controller::Pending) {
            return None;
        }
        if let Some(paused) = self.paused() {
            return Some(paused);
        }
        if !keepers.is_known() {
            keepers.await_them(verdict, self.finalizer);
        }
        self.await_turn(verdict, chosen, keepers.exist_or_existed());
        if !verdict.is_clear() {
            return None;
        }
        keepers
            .awaited_in_vain(self.simulation)
            .or_else(|| self.halted(verdict))
            .or(unmet_need)
            .or_else(|| self.busy())
    }

    /// The first thing that the clean-up needs and does not have. Records every need in the
    /// verdict.
    fn unmet_need(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
    ) -> Option<ControllerState> {
        let catalogued = clean_up::unmet_need(verdict, self.finalizer);
        let of_account = self.account_lacks_rights(verdict, chosen);
        // Only a controller that was found says in which namespace a Secret may be.
        let is_found = matches!(
            self.attribution.controller,
            Controller::Workloads(_) | Controller::Outside
        );
        is_found
            .then(|| self.lacks_prerequisite())
            .flatten()
            .or(catalogued)
            .or(of_account)
    }

    /// Follows the clean-up's deletes, and the update that removes the finalizer.
    fn finish(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
        cleans_up: bool,
    ) {
        let Self {
            simulation,
            held,
            finalizer,
            ..
        } = *self;
        let is_overridden = (simulation.is_overridden)(finalizer);
        let is_terminating = held.deletion.is_some();
        let is_due = simulation.context.is_overdue(held) || (is_overridden && is_terminating);
        let has_deletes_to_send = verdict.is_clear()
            && cleans_up
            && clean_up::drain_and_delete(verdict, finalizer, is_due);
        if verdict.is_clear() {
            self.check_finalizer_update(verdict);
        }
        if matches!(self.attribution.controller, Controller::Pending) {
            return;
        }
        let has_trouble_of_its_own =
            verdict.is_unexplained() && own_dependents::await_them(verdict, held, chosen);
        // A plan that counts on the controller's deletes must not remove the finalizer before they
        // are sent.
        let must_keep_finalizer = is_terminating && has_deletes_to_send;
        let is_distrusted = verdict.is_clear() && is_overridden && !must_keep_finalizer;
        if verdict.is_unexplained() || has_trouble_of_its_own || is_distrusted {
            verdict.blame(self.not_finishing(chosen));
        }
    }

    /// Whether the controller is found, and nothing is wrong with the controller itself.
    pub fn has_working_controller(&self) -> bool {
        match self.chosen() {
            Some(candidate) => self.state_of(candidate).is_none(),
            None => matches!(self.attribution.controller, Controller::Outside),
        }
    }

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
            (Controller::OutOfSight(_), _) if self.simulation.context.settings.is_offline => {
                (!self.is_served_by_convention())
                    .then(|| ControllerState::Missing(self.absence(false)))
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
            (Controller::Outside | Controller::Workloads(_), None) => None,
        }
    }

    /// For a finalizer that is written into a manifest, and whose controller is in none. That
    /// controller is taken to be installed apart if it is well known, or if the object is of no use
    /// without it.
    fn is_served_by_convention(&self) -> bool {
        let (resource, clues) = (&self.held.resource, &self.attribution.clues);
        let is_of_its_type = !resource.is_built_in() && clues.is_related_to(&resource.group);
        clues.entry().is_some() || is_of_its_type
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

    /// The cause for a controller that looks healthy and still keeps its finalizer. Its own words,
    /// or its newer objects, may tell why.
    fn not_finishing(&self, chosen: Option<&Candidate>) -> Cause {
        let (context, held) = (self.simulation.context, self.held);
        let mut said = Complaints::about(context, held);
        if let Some(chosen) = chosen {
            said = said.with_log(context, held, &chosen.workload);
        }
        let may_be_renamed = held.deletion.is_some() && !said.has_fresh_failure();
        let state = said
            .missing_prerequisite(context.view, held, chosen.map(|chosen| &chosen.workload))
            .or_else(|| said.missing_reference(context.view, held))
            .or_else(|| said.awaited_in_vain(context.view, held))
            .or_else(|| self.renamed(chosen.filter(|_| may_be_renamed)?));
        self.cause(state.unwrap_or(ControllerState::NotFinishing), chosen)
    }

    pub fn candidates(&self) -> &'c [Candidate] {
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
            looks_like_lock: self.attribution.looks_like_lock && !is_presumed(self.finalizer),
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
            ControllerState::WaitsInVain { is_proven, .. } => *is_proven,
            ControllerState::Paused(_)
            | ControllerState::Busy { .. }
            | ControllerState::Renamed { .. }
            | ControllerState::Unknown(..)
            | ControllerState::AccountLacksRights { .. } => false,
            ControllerState::Missing(_) if self.held.is_manifest() => false,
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
        let conditions = self.simulation.conditions_for(self.held);
        let entry = catalogue::find(self.finalizer, &self.held.resource);
        let is_ruled_out = |entry: &'static catalogue::CatalogueEntry| {
            conditions.any_met(self.held, &entry.way_out_unless) == Ok(true)
        };
        let fault = ControllerFault {
            way_out_is_ruled_out: entry.is_some_and(is_ruled_out),
            finalizer: self.finalizer.into(),
            cannot_be_recreated,
            state,
            candidates,
            background,
        };
        let is_certain = is_shown
            && !is_presumed(self.finalizer)
            && (chosen.is_none() || fault.knows_the_controller());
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
        // A StatefulSet makes no new Pod while the old one has its name.
        let holds_its_last_pod = workload.is(Type::STATEFUL_SET)
            && pods.items.contains(self.held)
            && pods.items.iter().all(|pod| simulation.is_deleting(pod));
        if holds_its_last_pod {
            simulation.name_race(Race::Controller);
            if pods.items.iter().all(|pod| simulation.has_stopped(pod)) {
                let why = "its StatefulSet makes no new Pod until this one is gone".to_owned();
                let down = Down::certain("runs in this very Pod", vec![why]);
                return Some(ControllerState::Down {
                    down,
                    may_scale_up: false,
                });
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
        self.lost_right(candidate).map(ControllerState::Forbidden)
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
        match lost {
            LostAccess::Rights => Some(LostRight::GoesWithDeletion),
            // A leader works on until its renew deadline, by default 10 s after the first refusal.
            // That can be long enough for the clean-up.
            LostAccess::LeaderElection => {
                (simulation.schedule == Schedule::WorstCase).then_some(LostRight::LeaderElection)
            }
        }
    }
}
