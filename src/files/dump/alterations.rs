//! Notices an object that is not as an API server printed it.
//!
//! Fields are read leniently, so one that a client library, a redactor or an editor has altered
//! would count as absent. For a deletionTimestamp or a finalizer, that would hide the very problem.

use serde_json::{Value, json};

use crate::api::{Json, KUBERNETES, Resource, Type};

/// The keys of `metadata` that a deletion depends on, with `deletionTimestamp` first.
const KEYS: [&str; 4] = [
    "deletionTimestamp",
    "finalizers",
    "ownerReferences",
    "creationTimestamp",
];

/// Why an object cannot be understood.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Garbling {
    #[strum(to_string = "spells its fields as a client library does, such as \
                         `deletion_timestamp`, where `kubectl get -o yaml` prints \
                         `deletionTimestamp`")]
    Spelling,
    #[strum(to_string = "has a deletionTimestamp that is not a time like 2026-01-02T15:04:05Z")]
    Time,
    #[strum(to_string = "has its deletionTimestamp outside its `metadata`")]
    Indentation,
    #[strum(to_string = "has `finalizers` or `ownerReferences` that are not a proper list")]
    List,
    #[strum(to_string = "has a `kind` with a character that no kind can have")]
    Kind,
}

impl Garbling {
    /// Such a kind would be taken for an unknown type, to which no rule applies.
    pub fn of_kind(kind: &str) -> Option<Self> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        (!kind.bytes().all(is_allowed)).then_some(Self::Kind)
    }

    pub fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let is_misspelt = |key: &str| !KEYS.contains(&key) && KEYS.iter().any(|it| spells(key, it));
        let is_list_of = |key: &str, is_item: fn(&Value) -> bool| match &metadata[key] {
            Value::Array(items) => items.iter().all(is_item),
            other => !is_set(other),
        };
        if metadata.entries("").any(|(key, _)| is_misspelt(key)) {
            Some(Self::Spelling)
        } else if is_set(&metadata[KEYS[0]]) && metadata.time("/deletionTimestamp").is_none() {
            Some(Self::Time)
        } else if is_set(&object[KEYS[0]]) && !is_set(&metadata[KEYS[0]]) {
            Some(Self::Indentation)
        } else if !is_list_of("finalizers", Value::is_string)
            || !is_list_of("ownerReferences", Value::is_object)
        {
            Some(Self::List)
        } else {
            None
        }
    }
}

/// Whether the object has a deletionTimestamp, in whatever spelling and form.
pub fn seems_deleted(object: &Value) -> bool {
    let mut fields = object.entries("/metadata").chain(object.entries(""));
    fields.any(|(key, value)| spells(key, KEYS[0]) && is_set(value))
}

/// Whether `key` is `known`, in any case and with any separators.
fn spells(key: &str, known: &str) -> bool {
    let letters = key.bytes().filter(u8::is_ascii_alphabetic);
    letters
        .map(|letter| letter.to_ascii_lowercase())
        .eq(known.bytes().map(|letter| letter.to_ascii_lowercase()))
}

fn is_set(field: &Value) -> bool {
    !field.is_null() && field != ""
}

/// A state that no cluster stores. The file that people have at hand is often the one that they
/// edited for `kubectl replace` or `/finalize`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum HandEdit {
    #[strum(to_string = "a Namespace lacks the finalizer kubernetes, and is read as if it had it")]
    NamespaceFinalizer,
    #[strum(to_string = "an object that is being deleted has no finalizer, so it would be gone")]
    Finalizers,
    #[strum(to_string = "a Namespace is Terminating, and has no deletionTimestamp")]
    DeletionTimestamp,
}

impl HandEdit {
    pub fn of(resource: &Resource, object: &Value) -> Option<Self> {
        let is_namespace = resource.is(Type::NAMESPACE) || resource.is(Type::PROJECT);
        if !is_set(&object["metadata"][KEYS[0]]) {
            let is_terminating = is_namespace && object.text("/status/phase") == "Terminating";
            return is_terminating.then_some(Self::DeletionTimestamp);
        }
        let has_finalizers = !object.list("/metadata/finalizers").is_empty();
        if is_namespace {
            // The API server never prints an empty list here. And the namespace controller writes
            // conditions only while its finalizer is there, whose removal ends the Namespace.
            let in_spec = object.at("/spec/finalizers");
            let was_worked_on = !has_finalizers && !object.list("/status/conditions").is_empty();
            return (*in_spec == json!([]) || (in_spec.is_null() && was_worked_on))
                .then_some(Self::NamespaceFinalizer);
        }
        let has_grace_period = resource.is(Type::POD)
            && object.number("/metadata/deletionGracePeriodSeconds") != Some(0);
        (!has_finalizers && !has_grace_period).then_some(Self::Finalizers)
    }

    /// The object as it was before the edit, if that can be known.
    pub fn undo(self, object: &Value) -> Option<Value> {
        let mut fields = object
            .as_object()
            .filter(|_| self == Self::NamespaceFinalizer)?
            .clone();
        fields.insert("spec".to_owned(), json!({"finalizers": [KUBERNETES]}));
        Some(fields.into())
    }
}
