//! What a controller reports about an object: in the object's status, in kopf's annotations, and in
//! Events.
//!
//! The report quotes these messages, since a controller's own error is often the best explanation.
//! `complaints` draws conclusions from some of them.

use foldhash::HashSet;
use serde_json::Value;

use crate::api::{AppliesTo, Fields, Json, Obj, Time, status_notes};
use crate::catalogue::NameList;
use crate::model::Context;
use crate::snapshot::event_time;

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
/// One message of a controller about an object.
pub struct StatusMessage {
    /// Where the message was found.
    pub place: MessageSource,
    pub message: String,
    pub written: Written,
}

/// Where a controller has put a message.
pub enum MessageSource {
    /// The status condition of this type.
    Condition(String),
    /// The status, or the part of it with this name, such as `status.operationState`.
    Status(String),
    /// The progress annotation of the kopf handler with this name.
    Handler(String),
    /// An Event with this reason.
    Event(String),
}

/// When a message was written, as far as the object shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Written {
    SinceDeletion,
    Undated,
    /// Before the deletion was requested, or at any time if it has not been.
    Earlier,
}

impl Written {
    fn at(time: Option<Time>, object: &Obj) -> Self {
        let is_since_deletion = |time| {
            object
                .deletion_requested()
                .is_some_and(|requested| time >= Some(requested))
        };
        // A message with no time of its own may be as new as the last write to the status.
        let mut reporters = object
            .managed_fields
            .iter()
            .filter(|writer| writer.owns_report);
        match time {
            Some(_) if is_since_deletion(time) => Self::SinceDeletion,
            Some(_) => Self::Earlier,
            None if reporters.any(|writer| is_since_deletion(writer.time)) => Self::SinceDeletion,
            None => Self::Undated,
        }
    }
}

/// The messages that are in the object itself, which must have been read in full. Those that are
/// known to report a problem come first, and the newer before the older.
pub fn own_status_messages(object: &Obj) -> Vec<StatusMessage> {
    let (mut messages, mut others) = condition_messages(object);
    let mut add = |place, message: &str, time| {
        messages.push(StatusMessage {
            place,
            message: message.to_owned(),
            written: Written::at(time, object),
        });
    };
    for pointer in STATUS_FIELDS {
        if let Some(message) = object.body().some_text(pointer) {
            add(MessageSource::Status("status".to_owned()), message, None);
        }
    }
    for note in status_notes(object.body()) {
        let is_over = !note.is_under_way() && Written::at(note.updated, object) == Written::Earlier;
        if let Some(message) = note
            .message
            .as_ref()
            .filter(|_| !note.has_succeeded() && !is_over)
        {
            add(
                MessageSource::Status(note.field.clone()),
                message,
                note.updated.or(note.started),
            );
        }
    }
    for (key, value) in object.annotations.iter() {
        if let Some(handler) = key.strip_prefix(KOPF_PREFIX)
            && let Ok(progress) = serde_json::from_str::<Value>(value)
            && !progress.flag("/success")
            && let Some(message) = progress.some_text("/message")
        {
            add(MessageSource::Handler(handler.to_owned()), message, None);
        }
    }
    messages.sort_by_key(|message| message.written);
    others.sort_by_key(|message| message.written);
    messages.extend(others);
    messages
}

/// The messages of the conditions that report a problem, and those of the other conditions that may
/// be about the deletion. A custom condition's type need not tell whether True is good or bad.
fn condition_messages(object: &Obj) -> (Vec<StatusMessage>, Vec<StatusMessage>) {
    let mut problems = Vec::new();
    let mut others = Vec::new();
    let is_deleted_custom_resource = object.deletion.is_some() && !object.resource.is_built_in();
    let conditions = object.body().list("/status/conditions");
    for (place, condition) in (1..).zip(conditions) {
        let Some(message) = condition.some_text("/message") else {
            continue;
        };
        // Conditions without a type are a history, as OLM keeps one. Only the last is in force.
        let condition_type = condition.some_text("/type");
        if condition_type.is_none() && place < conditions.len() {
            continue;
        }
        let name = condition_type
            .or(condition.some_text("/reason"))
            .or(condition.some_text("/phase"));
        let time = condition
            .time("/lastTransitionTime")
            .max(condition.time("/lastUpdateTime"));
        let found = StatusMessage {
            place: MessageSource::Condition(name.unwrap_or("with no type").to_owned()),
            message: message.to_owned(),
            written: Written::at(time, object),
        };
        if reports_problem(condition) {
            problems.push(found);
        } else if is_deleted_custom_resource && found.written != Written::Earlier {
            others.push(found);
        }
    }
    (problems, others)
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
                place: MessageSource::Event(reason.to_owned()),
                written: if is_since_deletion {
                    Written::SinceDeletion
                } else {
                    Written::Earlier
                },
                message: body.text("/message").to_owned(),
            });
        }
    }
    messages
}

/// The messages in the object and in its Events that may be about its deletion.
pub fn messages_about_deletion(context: &Context<'_>, object: &Obj) -> Vec<StatusMessage> {
    let mut events = event_messages(context, object);
    events.retain(|event| event.written == Written::SinceDeletion);
    // A condition keeps its time when only its message changes, so an old one counts too.
    let mut messages = own_status_messages(object);
    messages.extend(events);
    messages
}
