//! What a controller reports about an object: in the object's status, in kopf's annotations, and in
//! Events.
//!
//! The report quotes these messages, since a controller's own error is often the best explanation.
//! One kind of message is also interpreted: if a controller says `secrets "db" not found`, and that
//! Secret really is absent, the cause is `prerequisite-missing`.

use foldhash::HashSet;
use serde_json::Value;

use crate::api::{AppliesTo, Depth, Fields, Json, Obj};
use crate::catalogue::NameList;
use crate::causes::ControllerState;
use crate::model::Context;
use crate::snapshot::{Filter, Query, View, event_time};

/// The status is also read of objects without a finalizer: a Terminating Pod, and the object that
/// still uses a blocked one.
pub const FIELDS: &[Fields] = &[
    Fields(
        AppliesTo::ANY,
        &[
            "/status/conditions",
            "/status/message",
            "/status/error/message",
        ],
    ),
    Fields(
        AppliesTo::HELD,
        &["/metadata/annotations/kopf.zalando.org~1*"],
    ),
];

/// The fields outside the conditions in which controllers put an error.
const STATUS_FIELDS: [&str; 3] = [
    "/status/message",
    "/status/error/message",
    "/status/detachError/message",
];
/// The prefix of the annotations in which kopf, a Python operator framework, keeps the progress of
/// each handler.
const KOPF_PREFIX: &str = "kopf.zalando.org/";
/// How many "not found" messages of one object are checked. Each check costs requests.
const MAX_LOOKUPS: usize = 3;

/// One message of a controller about an object.
pub struct StatusMessage {
    /// Where the message was found.
    pub place: MessageSource,
    pub message: String,
}

/// Where a controller has put a message.
pub enum MessageSource {
    /// The status condition of this type.
    Condition(String),
    /// A field such as `status.message`.
    Status,
    /// The progress annotation of the kopf handler with this name.
    Handler(String),
    Event {
        reason: String,
        /// Whether the Event was last seen at or after the time when the deletion was requested.
        is_since_deletion: bool,
    },
}

impl StatusMessage {
    fn is_event_before_deletion(&self) -> bool {
        matches!(
            self.place,
            MessageSource::Event {
                is_since_deletion: false,
                ..
            }
        )
    }
}

/// The messages about problems that are in the object itself, which must have been read in full.
pub fn own_status_messages(object: &Obj) -> Vec<StatusMessage> {
    let body = object.body();
    let mut messages = Vec::new();
    let mut add = |place, message: &str| {
        messages.push(StatusMessage {
            place,
            message: message.to_owned(),
        })
    };
    for condition in body.list("/status/conditions") {
        if reports_problem(condition)
            && let Some(message) = condition.some_text("/message")
        {
            let condition_type = condition.text("/type").to_owned();
            add(MessageSource::Condition(condition_type), message);
        }
    }
    for pointer in STATUS_FIELDS {
        if let Some(message) = body.some_text(pointer) {
            add(MessageSource::Status, message);
        }
    }
    for (key, value) in object.annotations.iter() {
        if let Some(handler) = key.strip_prefix(KOPF_PREFIX)
            && let Ok(progress) = serde_json::from_str::<Value>(value)
            && !progress.flag("/success")
            && let Some(message) = progress.some_text("/message")
        {
            add(MessageSource::Handler(handler.to_owned()), message);
        }
    }
    messages
}

/// Whether a status condition reports a problem. Some types, such as `Ready`, are True when all is
/// well, and others, such as `DeletionBlocked`, when it is not. Argo CD lists only the conditions
/// that apply, and gives them no status.
fn reports_problem(condition: &Value) -> bool {
    let condition_type = condition.text("/type");
    let is_bad_when_true = !condition_type.ends_with("Succeeded")
        && NameList::ProblemConditions
            .names()
            .any(|part| condition_type.contains(part));
    condition
        .some_text("/status")
        .is_none_or(|status| (status == "True") == is_bad_when_true)
}

/// The messages of the Events about an object, one for each reason. The Warning Events come first,
/// and then the Normal Events since the deletion was requested. Each group has the newest first.
pub fn event_messages(context: &Context<'_>, object: &Obj) -> Vec<StatusMessage> {
    let is_normal = |event: &Obj| event.body().text("/type") == "Normal";
    let mut events = context.view.events(object).items;
    events.reverse();
    events.sort_by_key(is_normal);
    let mut seen_reasons = HashSet::default();
    let mut messages = Vec::new();
    for event in &events {
        let body = event.body();
        let reason = body.text("/reason");
        let is_since_deletion = object
            .deletion_requested()
            .is_some_and(|requested| event_time(event) >= Some(requested));
        // Events are listed by name, so some may be about an earlier object with the same name.
        let is_about_object = body
            .some_text("/involvedObject/uid")
            .is_none_or(|uid| uid == object.uid);
        let is_relevant = is_about_object && (is_since_deletion || !is_normal(event));
        if is_relevant && seen_reasons.insert(reason) {
            messages.push(StatusMessage {
                place: MessageSource::Event {
                    reason: reason.to_owned(),
                    is_since_deletion,
                },
                message: body.text("/message").to_owned(),
            });
        }
    }
    messages
}

/// Finds `TYPE "NAME" not found` in the held object's status, and in its Events since the deletion.
/// Reports that object as missing only if it exists neither in the held object's namespace nor in
/// the controller's.
pub fn missing_prerequisite(
    context: &Context<'_>,
    held: &Obj,
    controller: Option<&Obj>,
) -> Option<ControllerState> {
    let mut messages = own_status_messages(held);
    messages.extend(event_messages(context, held));
    let mut namespaces = vec![held.namespace()];
    namespaces.extend(controller.map(|workload| workload.namespace()));
    messages
        .iter()
        .filter(|message| !message.is_event_before_deletion())
        .flat_map(|message| not_found(&message.message))
        .take(MAX_LOOKUPS)
        .find_map(|(type_name, name)| match name.split_once('/') {
            Some((namespace, name)) => {
                confirm_absent(context.view, type_name, name, &[Some(namespace)])
            }
            None => confirm_absent(context.view, type_name, name, &namespaces),
        })
}

/// `ControllerState::Lacks`, if a complete read of each of these namespaces finds no such object.
/// The report names the first namespace.
fn confirm_absent(
    view: &View<'_>,
    type_name: &str,
    name: &str,
    namespaces: &[Option<&str>],
) -> Option<ControllerState> {
    let resource = *view.discovery().meanings(type_name).first()?;
    let is_absent_in = |namespace: &Option<&str>| {
        let query = Query::new(resource, *namespace, Filter::Name(name.into()));
        let listing = view.query(&query, Depth::Metadata);
        listing.complete().is_ok_and(|found| found.is_empty())
    };
    let namespace = namespaces.first()?.filter(|_| resource.namespaced);
    namespaces
        .iter()
        .all(is_absent_in)
        .then(|| ControllerState::Lacks {
            kind: resource.kind.clone(),
            name: name.to_owned(),
            namespace: namespace.unwrap_or_default().to_owned(),
            field: "the controller's error message".to_owned(),
            goes_with_it: false,
        })
}

/// The type and the name in each `TYPE "NAME" not found`, which is how the API server and its
/// client libraries put it. The name may be `NAMESPACE/NAME`. A malformed name is skipped, because
/// it would go into a request's URL.
fn not_found(message: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_in_name =
        |character: char| character.is_ascii_alphanumeric() || "-.:".contains(character);
    let is_name =
        move |part: &str| part.starts_with(char::is_alphanumeric) && part.chars().all(is_in_name);
    message
        .match_indices("\" not found")
        .filter_map(move |(end, _)| {
            let (before, name) = message[..end].rsplit_once(" \"")?;
            let type_name = before
                .rsplit(|character: char| !is_in_name(character) || character == ':')
                .next()?;
            name.splitn(2, '/')
                .all(is_name)
                .then_some((type_name, name))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_type_and_a_well_formed_name_are_looked_up() {
        let message = concat!(
            r#"login failed: secrets "db" not found "#,
            r#"(Role.rbac.authorization.k8s.io "a/b:c" not found)"#
        );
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
