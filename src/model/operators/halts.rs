//! States of an object in which a working controller does not go on with its deletion.
//!
//! Two are found by convention: a pause, such as `spec.suspend`, and an operation that has long
//! been running. The others are the catalogue's `halts`, such as an Argo CD Application that waits
//! for somebody to confirm its deletion.

use super::controller::HeldObject;
use crate::api::{Json, Obj, is_pause_key, status_notes};
use crate::catalogue::{self, Halt};
use crate::causes::{ControllerState, Halted, Pause};
use crate::model::links::conditions::find_seen;
use crate::model::links::ends::readable;
use crate::model::{Race, Schedule, VerdictBuilder};
use crate::snapshot::Seen;

impl HeldObject<'_> {
    /// Whether an annotation, a label or a spec field tells the controller to leave the object
    /// alone.
    pub(super) fn paused(&self) -> Option<ControllerState> {
        let (held, clues) = (self.held, &self.attribution.clues);
        let entry = catalogue::find(self.finalizer, &held.resource);
        if entry.is_some_and(|entry| entry.finishes_when_paused) {
            return None;
        }
        let is_set = |key: &str, value: &str| {
            is_pause_key(key)
                && !value.eq_ignore_ascii_case("false")
                && clues.owns_key(key, &held.resource)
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

    /// For a prediction: an operation in the status that has run for longer than `--stuck-after`.
    /// Many controllers finish one thing before they begin the next. The operation may yet end, so
    /// it blocks only the worst order of events.
    pub(super) fn busy(&self) -> Option<ControllerState> {
        let context = self.simulation.context;
        if self.held.deletion.is_some() {
            return None;
        }
        let (note, running_for) = status_notes(self.held.body())
            .into_iter()
            .find_map(|note| {
                let is_operation = note.field.to_ascii_lowercase().contains("operation");
                let running_for = context.view.now().since(note.started?);
                (is_operation && note.is_under_way() && context.is_too_long(running_for))
                    .then_some((note, running_for))
            })?;
        self.simulation.name_race(Race::Operation);
        (self.simulation.schedule == Schedule::WorstCase).then_some(ControllerState::Busy {
            field: note.field,
            running_for,
            message: note.message,
        })
    }

    /// The first of the catalogue's halts that applies.
    pub(super) fn halted(&self, verdict: &mut VerdictBuilder<'_>) -> Option<ControllerState> {
        // The age of a deletion that something else has held up says nothing about a halt.
        let is_overdue =
            self.simulation.context.is_overdue(self.held) && !verdict.is_marked_unblocked();
        catalogue::halts(self.finalizer, &self.held.resource)
            .filter(|halt| is_overdue || !halt.passes)
            .find_map(|halt| verdict.seen(self.try_halt(halt)).flatten())
            .map(ControllerState::Halted)
    }

    fn try_halt(&self, halt: &'static Halt) -> Seen<Option<Halted>> {
        let context = self.simulation.context;
        let mut annotation = None;
        if let Some(pointer) = &halt.annotation {
            let held = readable(context.view, self.held, [pointer])?;
            let is_other = |key: &str| {
                halt.other_than
                    .as_ref()
                    .is_none_or(|exempt| !exempt.fits_annotation(key))
            };
            annotation = held
                .annotations
                .iter()
                .find(|(key, _)| pointer.fits_annotation(key) && is_other(key))
                .cloned();
            if annotation.is_none() {
                return Ok(None);
            }
        }
        if !self
            .simulation
            .conditions_for(self.held)
            .all_met(self.held, &halt.when)?
        {
            return Ok(None);
        }
        Ok(self.object_that_halts(halt)?.map(|object| Halted {
            halt,
            object,
            annotation,
            now: context.view.now(),
        }))
    }

    /// The first object at the halt's end that meets its conditions, or with no end the held
    /// object.
    fn object_that_halts(&self, halt: &'static Halt) -> Seen<Option<Obj>> {
        let Some(end) = &halt.to else {
            return Ok(Some(self.held.clone()));
        };
        let conditions = self.simulation.conditions_for(self.held);
        let ends = self
            .simulation
            .context
            .ends(self.held, &[end], halt.tests_of_end());
        let halts = |object: &Obj| {
            Ok(!self.simulation.is_gone(object) && conditions.all_met(object, &halt.only_where)?)
        };
        match (find_seen(&ends.found, halts)?, ends.unseen.first()) {
            (None, Some(unseen)) => Err(unseen.clone()),
            (found, _) => Ok(found.cloned()),
        }
    }
}
