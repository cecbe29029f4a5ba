//! Reads the error with which the API server refused a request. The wording of its message is the
//! only place that names the webhook or the policy.

use super::hooks::AdmissionHook;
use crate::api::{Obj, Object, Type};
use crate::snapshot::Failure;

/// Who refused a request, by name where the message has one.
#[derive(Clone, Copy)]
pub enum AdmissionRefusal<'f> {
    /// A conversion webhook failed.
    Conversion,
    /// This webhook could not be called.
    Outage(&'f str),
    /// This webhook denied the request.
    Webhook(&'f str),
    /// This ValidatingAdmissionPolicy denied the request.
    Policy(&'f str),
    MutatingPolicy(&'f str),
    /// A webhook's `matchConditions` could not be evaluated. This message quotes them, and names no
    /// webhook.
    Condition(&'f str),
    /// A webhook with side effects refuses every dry run, which says nothing of the real request.
    NoDryRun,
    /// The object's Namespace does not exist.
    NoNamespace,
    Other,
}

impl<'f> AdmissionRefusal<'f> {
    pub fn of(failure: &'f Failure) -> Self {
        let message = failure.message.as_str();
        let quoted_after = |start: &str, end: char| message.split_once(start)?.1.split_once(end);
        if failure.is_conversion() {
            return Self::Conversion;
        }
        // Denials are tested first, since their text is the hook's own and may quote anything.
        if let Some((name, rest)) = quoted_after("admission webhook \"", '"') {
            if rest.starts_with(" does not support dry run") {
                return Self::NoDryRun;
            }
            return Self::Webhook(name);
        }
        if let Some((name, _)) = quoted_after("ValidatingAdmissionPolicy '", '\'') {
            return Self::Policy(name);
        }
        if let Some((name, _)) = quoted_after("failed calling webhook \"", '"') {
            return Self::Outage(name);
        }
        if let Some((name, rest)) = quoted_after("policy '", '\'')
            && rest.contains(" denied request")
        {
            return Self::MutatingPolicy(name);
        }
        if message.contains("' resulted in error") {
            return Self::Condition(message);
        }
        if failure.status == Some(404) && message.starts_with("namespaces \"") {
            return Self::NoNamespace;
        }
        Self::Other
    }

    /// Whether the message names this hook, or quotes one of its `matchConditions`.
    pub fn is_by(self, hook: &AdmissionHook) -> bool {
        match self {
            Self::Outage(name) | Self::Webhook(name) => hook.name == name && !hook.is_policy(),
            Self::Policy(name) => hook.name == name && hook.configuration.is(Type::POLICY),
            Self::MutatingPolicy(name) => {
                hook.name == name && hook.configuration.is(Type::MUTATING_POLICY)
            }
            Self::Condition(message) => {
                let is_quoted = |condition: &String| {
                    message.contains(&format!("'{}' resulted in", condition.trim()))
                };
                !hook.is_policy() && hook.conditions.iter().any(is_quoted)
            }
            Self::Conversion | Self::NoDryRun | Self::NoNamespace | Self::Other => false,
        }
    }

    /// A stand-in object for the webhook or policy that the message names, for when that hook is
    /// not among those that were read.
    pub fn unread(self) -> Option<Obj> {
        let (kind, name) = match self {
            Self::Outage(name) | Self::Webhook(name) => ("ValidatingWebhookConfiguration", name),
            Self::Policy(name) => ("ValidatingAdmissionPolicy", name),
            Self::MutatingPolicy(name) => ("MutatingAdmissionPolicy", name),
            Self::Condition(_)
            | Self::Conversion
            | Self::NoDryRun
            | Self::NoNamespace
            | Self::Other => return None,
        };
        Some(Object::unread(
            "admissionregistration.k8s.io/v1",
            kind,
            name,
        ))
    }
}
