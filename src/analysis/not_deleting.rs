//! Targets that nobody is deleting, and those that do not exist.

use super::{Outcome, State};
use crate::analysis::Question;
use crate::api::{Depth, Json, Obj, Type};
use crate::causes::{Cause, Code, Remedy, Warning};
use crate::change::Command;
use crate::model::{Context, Finding, Path, Rule, Scope, stranded};
use crate::snapshot::{Filter, Query, Source};
use crate::text::{count, some_of};

/// Events are read for this many live targets.
const MOST_HISTORIES: usize = 5;

fn finding(cause: Cause, status: &str) -> Vec<Finding> {
    vec![Finding {
        task: Rule::Collect.on(&cause.object),
        path: Path::only(&cause.object, status),
        cause,
        latent: false,
    }]
}

pub fn ghost(object: &Obj) -> Outcome {
    Outcome { findings: finding(stranded(object), "its namespace is gone"), ..Outcome::new(object, State::Stuck) }
}

#[derive(Default)]
pub struct Answers {
    histories: usize,
}

impl Answers {
    pub fn unrequested(&mut self, context: &Context<'_>, object: &Obj) -> Outcome {
        let view = context.view;
        let mut cause = Cause::new(Code::DeletionNotRequested, object, "nobody is deleting it");
        let age = object.created.map(|created| format!(" {} ago", view.now().since(created))).unwrap_or_default();
        self.histories += 1;
        let events = if self.histories <= MOST_HISTORIES { view.events(object).items } else { Vec::new() };
        if events.iter().any(|event| event.body().some_text("/involvedObject/uid").is_some_and(|uid| uid != object.uid))
        {
            cause = cause.because(format!("it was made anew{age}: Events tell of an earlier object of this name"));
        } else if !age.is_empty() {
            cause = cause.because(format!("it was created{age}, and has no deletionTimestamp"));
        }
        let mut managers: Vec<&str> = object.managed_fields.iter().map(|writer| writer.manager.as_str()).collect();
        managers.sort_unstable();
        managers.dedup();
        if !managers.is_empty() {
            cause = cause.because(format!("it is written by {}", some_of(managers, 4)));
        }
        cause = match object.controller().or(object.owners.first()) {
            Some(owner) => {
                let named = format!("{}/{}", owner.kind.to_lowercase(), owner.name);
                let remakes =
                    if owner.controller == Some(true) { ", which makes it again each time it is deleted" } else { "" };
                cause
                    .because(format!("it is owned by {named}{remakes}"))
                    .remedy(Remedy::advice(format!("if it should go, delete {named}")))
            }
            None => cause.remedy(Remedy::manual(
                "if it should go, and whoever writes it agrees, delete it",
                Command::on("delete", object, &[]),
            )),
        };
        Outcome { findings: finding(cause, "is not being deleted"), ..Outcome::new(object, State::Live) }
    }
}

pub fn gone(context: &Context<'_>, object: &Obj, question: Question) -> Outcome {
    let view = context.view;
    let mut outcome =
        Outcome::new(object, if question == Question::Diagnosis { State::Gone } else { State::WouldFinish });
    if question != Question::Diagnosis {
        outcome.hints.push("it does not exist".to_owned());
    }
    let is_served = view.discovery().by_plural(&object.resource.group, &object.resource.plural).is_some();
    if !is_served {
        context.note(format!("the server has no type {}, so none exists", object.resource.qualified_kind()));
    } else if object.resource.namespaced && object.known_uid().is_none() {
        let namesakes =
            view.query(&Query::new(&object.resource, None, Filter::Name(object.name.clone())), Depth::Metadata).items;
        if !namesakes.is_empty() {
            let namespaces = some_of(namesakes.iter().filter_map(|other| other.namespace()), 3);
            outcome.hints.push(format!("that name exists in {namespaces}; did you mean to give -n?"));
        }
    } else if object.is(Type::NAMESPACE)
        && view.snapshot.source != Source::Dump
        && matches!(context.namespace(&object.name), Ok(None))
    {
        context.sweep(&Scope::Namespace(object.name.clone()));
        let ghosts = context.content(&object.name);
        if !ghosts.is_empty() {
            let summary = format!(
                "it was forced away, and left {} behind: {}",
                count(ghosts.len(), "object"),
                some_of(ghosts.iter(), 3)
            );
            outcome.warnings.push(Warning::new(Code::OrphanedByNamespace, object, summary));
        }
    }
    outcome
}
