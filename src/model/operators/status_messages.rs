//! What a controller says of an object, in its status, its annotations and its Events.

use foldhash::HashSet;
use serde_json::Value;

use crate::api::{AppliesTo, Depth, Fields, Json, Obj};
use crate::causes::ControllerState;
use crate::model::Context;
use crate::snapshot::{Filter, Query, event_time};

pub const FIELDS: &[Fields] = &[Fields(
    AppliesTo::HELD,
    &[
        "/status/error/message",
        "/metadata/annotations/kopf.zalando.org~1*",
    ],
)];

/// Where kopf keeps the progress of each handler.
const KOPF: &str = "kopf.zalando.org/";
const MAX_LOOKUPS: usize = 3;

pub struct StatusMessage {
    pub place: MessageSource,
    pub message: String,
}

pub enum MessageSource {
    Condition(String),
    Status,
    Handler(String),
    Event {
        reason: String,
        is_since_deletion: bool,
    },
}

/// What the whole object says of its own trouble.
pub fn own_status_messages(object: &Obj) -> Vec<StatusMessage> {
    let body = object.body();
    let said = |place, message: &str| StatusMessage {
        place,
        message: message.to_owned(),
    };
    let troubled = body
        .list("/status/conditions")
        .iter()
        .filter(|condition| reports_problem(condition));
    let conditions = troubled.filter_map(|condition| {
        Some(said(
            MessageSource::Condition(condition.text("/type").to_owned()),
            condition.some_text("/message")?,
        ))
    });
    let plain = [
        "/status/message",
        "/status/error/message",
        "/status/detachError/message",
    ];
    let plain = plain
        .into_iter()
        .filter_map(|pointer| Some(said(MessageSource::Status, body.some_text(pointer)?)));
    let handlers = object.annotations.iter().filter_map(|(key, value)| {
        let (handler, progress) = (
            key.strip_prefix(KOPF)?,
            serde_json::from_str::<Value>(value).ok()?,
        );
        let message = progress
            .some_text("/message")
            .filter(|_| !progress.flag("/success"))?;
        Some(said(MessageSource::Handler(handler.to_owned()), message))
    });
    conditions.chain(plain).chain(handlers).collect()
}

/// Some types are true when all is well, and others when it is not. Argo CD lists only those that
/// apply, with no status.
fn reports_problem(condition: &Value) -> bool {
    const BAD_WHEN_TRUE: &str =
        "Fail Error Delet Block Stall Degraded Paused Remaining Terminating Pressure Unavailable";
    let kind = condition.text("/type");
    let is_bad_when_true =
        BAD_WHEN_TRUE.split(' ').any(|word| kind.contains(word)) && !kind.ends_with("Succeeded");
    condition
        .some_text("/status")
        .is_none_or(|status| (status == "True") == is_bad_when_true)
}

/// The newest of each reason: the warnings, and then whatever else was said since the deletion.
pub fn event_messages(context: &Context<'_>, object: &Obj) -> Vec<StatusMessage> {
    let mut events = context.view.events(object).items;
    events.reverse();
    events.sort_by_key(|event| event.body().text("/type") == "Normal");
    let mut reasons = HashSet::default();
    let messages = events.iter().filter_map(|event| {
        let is_since_deletion = object
            .deletion_requested()
            .is_some_and(|deleted| event_time(event) >= Some(deleted));
        let (event, reason) = (event.body(), event.body().text("/reason"));
        let counts = (is_since_deletion || event.text("/type") != "Normal")
            && event
                .some_text("/involvedObject/uid")
                .is_none_or(|uid| uid == object.uid)
            && reasons.insert(reason);
        let place = MessageSource::Event {
            reason: reason.to_owned(),
            is_since_deletion,
        };
        counts.then(|| StatusMessage {
            place,
            message: event.text("/message").to_owned(),
        })
    });
    messages.collect()
}

/// An object that the controller complains of as not found, and that is neither beside the held
/// object nor beside it.
pub fn missed(
    context: &Context<'_>,
    held: &Obj,
    controller: Option<&Obj>,
) -> Option<ControllerState> {
    let view = context.view;
    let mut messages = own_status_messages(held);
    messages.extend(event_messages(context, held));
    messages.retain(|said| {
        !matches!(
            said.place,
            MessageSource::Event {
                is_since_deletion: false,
                ..
            }
        )
    });
    let mut named = messages
        .iter()
        .flat_map(|said| not_found(&said.message))
        .take(MAX_LOOKUPS);
    named.find_map(|(word, name)| {
        let resource = *view.discovery().meanings(word).first()?;
        let (homes, name) = match name.split_once('/') {
            Some((namespace, name)) => (vec![Some(namespace)], name),
            None => (
                [held.namespace()]
                    .into_iter()
                    .chain(controller.map(|it| it.namespace()))
                    .collect(),
                name,
            ),
        };
        let is_absent = |home: &Option<&str>| {
            let listing = view.query(
                &Query::new(resource, *home, Filter::Name(name.into())),
                Depth::Metadata,
            );
            listing.complete().is_ok_and(|found| found.is_empty())
        };
        homes.iter().all(is_absent).then(|| ControllerState::Lacks {
            kind: resource.kind.clone(),
            name: name.to_owned(),
            namespace: homes[0]
                .filter(|_| resource.namespaced)
                .unwrap_or_default()
                .to_owned(),
            field: "the controller's complaint".to_owned(),
            goes_with_it: false,
        })
    })
}

/// Each `TYPE "NAME" not found`, which is how the API server and its client libraries put it.
fn not_found(message: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_in_name =
        |character: char| character.is_ascii_alphanumeric() || "-.:".contains(character);
    let is_name =
        move |part: &str| part.starts_with(char::is_alphanumeric) && part.chars().all(is_in_name);
    message
        .match_indices("\" not found")
        .filter_map(move |(end, _)| {
            let (before, name) = message[..end].rsplit_once(" \"")?;
            let word = before
                .rsplit(|character: char| !is_in_name(character) || character == ':')
                .next()?;
            name.splitn(2, '/').all(is_name).then_some((word, name))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_type_and_a_well_formed_name_are_looked_up() {
        let message = r#"login failed: secrets "db" not found (Role.rbac.authorization.k8s.io "a/b:c" not found)"#;
        assert_eq!(
            not_found(message).collect::<Vec<_>>(),
            [
                ("secrets", "db"),
                ("Role.rbac.authorization.k8s.io", "a/b:c")
            ]
        );
        for message in [
            r#"secrets "../x" not found"#,
            r#"secrets "" not found"#,
            r#"é" not found"#,
            "not found",
        ] {
            assert_eq!(not_found(message).count(), 0, "{message}");
        }
    }
}
