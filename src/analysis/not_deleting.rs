//! Targets that nobody is deleting, and those that do not exist.

use super::{Outcome, State};
use crate::analysis::Question;
use crate::api::{Depth, Json, Obj, Type};
use crate::causes::{Fault, NotRequested, WarningDetail};
use crate::model::{Context, Finding, Scope};
use crate::snapshot::{Filter, Query, Source};
use crate::text::some_of;

/// The hint of a prediction about an object that is not there.
pub const ABSENT: &str = "it does not exist";
/// Events are read for this many live targets.
const MOST_HISTORIES: usize = 5;

#[derive(Default)]
pub struct Answers {
    histories: usize,
}

impl Answers {
    pub fn unrequested(&mut self, context: &Context<'_>, object: &Obj) -> Outcome {
        let view = context.view;

        self.histories += 1;
        let events = if self.histories <= MOST_HISTORIES {
            view.events(object).items
        } else {
            Vec::new()
        };
        let is_about_another = |event: &Obj| {
            event
                .body()
                .some_text("/involvedObject/uid")
                .is_some_and(|uid| uid != object.uid)
        };
        let age = object.created.map(|created| view.now().since(created));
        let cause = NotRequested {
            age,
            was_made_anew: events.iter().any(is_about_another),
        }
        .at(object);
        Outcome {
            findings: vec![Finding::alone(cause, "is not being deleted")],
            ..Outcome::new(object, State::Live)
        }
    }
}

pub fn gone(context: &Context<'_>, object: &Obj, question: Question) -> Outcome {
    let view = context.view;
    let mut outcome = Outcome::new(
        object,
        if question == Question::Diagnosis {
            State::Gone
        } else {
            State::WouldFinish
        },
    );
    if question != Question::Diagnosis {
        outcome.hints.push(ABSENT.to_owned());
    }
    let is_served = view
        .discovery()
        .by_plural(&object.resource.group, &object.resource.plural)
        .is_some();
    if !is_served {
        context.note(format!(
            "the server has no type {}, so none exists",
            object.resource.qualified_kind()
        ));
    } else if object.resource.namespaced && object.known_uid().is_none() {
        let namesakes = view
            .query(
                &Query::new(&object.resource, None, Filter::Name(object.name.clone())),
                Depth::Metadata,
            )
            .items;
        if !namesakes.is_empty() {
            let namespaces = some_of(namesakes.iter().filter_map(|other| other.namespace()), 3);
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
        let ghosts = context.content(&object.name);
        if !ghosts.is_empty() {
            outcome
                .warnings
                .push(WarningDetail::OrphanedObjects(ghosts.to_vec()).about(object));
        }
    }
    outcome
}
