//! Reads the API server's refusal of a request. Its wording is the only place that names the
//! webhook or the policy.

use super::hooks::AdmissionHook;
use crate::api::{Obj, Object, Type};
use crate::snapshot::Failure;

#[derive(Clone, Copy)]
pub enum AdmissionRefusal<'f> {
    Conversion,
    /// This webhook could not be called.
    Outage(&'f str),
    Webhook(&'f str),
    Policy(&'f str),
    MutatingPolicy(&'f str),
    /// A webhook's `matchConditions` could not be evaluated. This message quotes them, and names no
    /// webhook.
    Condition(&'f str),
    /// A webhook with side effects refuses every dry run, which says nothing of the real request.
    NoDryRun,
    NoNamespace,
    Other,
}

impl<'f> AdmissionRefusal<'f> {
    pub fn of(failure: &'f Failure) -> Self {
        let message = failure.message.as_str();
        let quoted_after = |start: &str, end: char| message.split_once(start)?.1.split_once(end);
        let webhook = |(name, rest): (&'f str, &str)| {
            if rest.starts_with(" does not support dry run") {
                Self::NoDryRun
            } else {
                Self::Webhook(name)
            }
        };
        let lacks_namespace = failure.status == Some(404) && message.starts_with("namespaces \"");
        // A denial goes first, since its message is the webhook's own and may quote anything.
        (failure.is_conversion().then_some(Self::Conversion))
            .or_else(|| quoted_after("admission webhook \"", '"').map(webhook))
            .or_else(|| {
                quoted_after("ValidatingAdmissionPolicy '", '\'')
                    .map(|(name, _)| Self::Policy(name))
            })
            .or_else(|| {
                quoted_after("failed calling webhook \"", '"').map(|(name, _)| Self::Outage(name))
            })
            .or_else(|| {
                let denial = quoted_after("policy '", '\'')
                    .filter(|(_, rest)| rest.contains(" denied request"));
                denial.map(|(name, _)| Self::MutatingPolicy(name))
            })
            .or_else(|| {
                message
                    .contains("' resulted in error")
                    .then_some(Self::Condition(message))
            })
            .unwrap_or(if lacks_namespace {
                Self::NoNamespace
            } else {
                Self::Other
            })
    }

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

    /// A stand-in for the webhook or policy that it names, where that is not among those that were
    /// read.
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
