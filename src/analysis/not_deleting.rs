//! The outcomes for targets that are not being deleted: those that are live, and those that do not
//! exist. Both often come from a mistake, so the outcome says what the user may have meant.

use super::{Outcome, State};
use crate::analysis::{Question, Request};
use crate::api::{Depth, Json, Obj, Type};
use crate::causes::{Fault, NotRequested, WarningDetail};
use crate::model::{Context, Finding, Scope};
use crate::snapshot::{Filter, Query, Source};
use crate::text::some_of;

/// The hint in a teardown's outcome for a target that does not exist.
pub const ABSENT: &str = "it does not exist";
/// Events are read for at most this many live targets.
const MOST_EVENT_READS: usize = 5;

/// Makes the outcomes for live targets, and counts them in order to limit the reads of Events.
#[derive(Default)]
pub struct LiveTargets {
    count: usize,
}

impl LiveTargets {
    /// Says that nobody has deleted the object. An Event with the same name and another UID shows
    /// that it was deleted and then recreated.
    pub fn outcome(&mut self, context: &Context<'_>, object: &Obj) -> Outcome {
        let view = context.view;

        self.count += 1;
        let events = if self.count <= MOST_EVENT_READS {
            view.events(object).items
        } else {
            Vec::new()
        };
        let is_about_a_predecessor = |event: &Obj| {
            event
                .body()
                .some_text("/involvedObject/uid")
                .is_some_and(|uid| uid != object.uid)
        };
        let age = object.created.map(|created| view.now().since(created));
        let cause = NotRequested {
            age,
            was_made_anew: events.iter().any(is_about_a_predecessor),
        }
        .at(object);
        Outcome {
            findings: vec![Finding::alone(cause, "is not being deleted")],
            ..Outcome::new(object, State::Live)
        }
    }
}

/// The outcome for a target that does not exist. It points to objects of that name in other
/// namespaces, and for a Namespace, to the objects that it left behind.
pub fn gone(context: &Context<'_>, object: &Obj, request: &Request) -> Outcome {
    let view = context.view;
    let mut outcome = Outcome::new(object, State::Gone);
    if request.is_teardown() {
        outcome.state = State::WouldFinish;
        outcome.hints.push(ABSENT.to_owned());
    } else if request.question != Question::Diagnosis {
        outcome
            .warnings
            .push(WarningDetail::TargetNotFound.about(object));
    }
    let is_served = view
        .discovery()
        .by_plural(&object.resource.group, &object.resource.plural)
        .is_some();
    if !is_served {
        context.note(format!(
            "the server has no type {}, so no such object exists",
            object.resource.qualified_kind()
        ));
    } else if object.resource.namespaced && object.known_uid().is_none() {
        let same_name = view
            .query(
                &Query::new(&object.resource, None, Filter::Name(object.name.clone())),
                Depth::Metadata,
            )
            .items;
        if !same_name.is_empty() {
            let namespaces = some_of(same_name.iter().filter_map(|other| other.namespace()), 3);
            outcome.hints.push(format!(
                "that name exists in {namespaces}; did you mean to give -n?"
            ));
            outcome.exists_elsewhere = true;
        }
    } else if object.is(Type::NAMESPACE)
        && view.snapshot.source != Source::Dump
        && matches!(context.namespace(&object.name), Ok(None))
    {
        context.sweep(&Scope::Namespace(object.name.clone()));
        let orphans = context.content(&object.name);
        if !orphans.is_empty() {
            outcome
                .warnings
                .push(WarningDetail::OrphanedObjects(orphans.to_vec()).about(object));
        }
    }
    outcome
}
