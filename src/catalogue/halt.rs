//! The `halts` of a `[[linked]]` table: states in which a working controller does not go on with a
//! deletion, each with the words and the command that end it.
//!
//! ```toml
//! [[linked.halts]]
//! when = [{ path = "/spec/canceled", is = ["true"] }]
//! cause = "controller-paused"
//! because = "stops its work while spec.canceled is set"
//! advice = "ask why it was canceled, then unset that"
//! command = ["patch", "--type=merge", "-p", '{"spec":{"canceled":false}}']
//! ```
//!
//! `model/operators/halts.rs` finds the halt that applies.

use serde::Deserialize;

use super::condition::fields_of;
use super::end::first_mistake;
use super::{Condition, End, Pointer};
use crate::api::{AppliesTo, Field};

/// The kubectl verbs that a halt's command may have. None of them deletes an object, since a report
/// could not say what else would go with it.
const VERBS: [&str; 6] = ["annotate", "label", "patch", "describe", "get", "logs"];

/// `docs/your-operator.md` says more of each key.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Halt {
    /// Conditions on the held object, which must all hold.
    #[serde(default)]
    pub when: Vec<Condition>,
    /// The object that holds the controller up, if that is not the held object.
    pub to: Option<End>,
    /// Conditions on the object at `to`, which must all hold.
    #[serde(default, rename = "where")]
    pub only_where: Vec<Condition>,
    /// The held object must have an annotation that fits this pointer.
    pub annotation: Option<Pointer>,
    /// An annotation that does not count, although it fits `annotation`.
    pub other_than: Option<Pointer>,
    /// The state normally ends by itself, and so counts only once the deletion is overdue.
    #[serde(default)]
    pub passes: bool,
    #[serde(default)]
    pub cause: HaltCause,
    /// Completes "the controller for FINALIZER …".
    pub because: String,
    pub advice: String,
    /// A kubectl verb, and the arguments that follow the object.
    #[serde(default)]
    pub command: Vec<String>,
    /// What following the advice can destroy.
    pub risk: Option<String>,
}

/// The code under which a halt is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum HaltCause {
    #[serde(rename = "controller-paused")]
    Paused,
    #[serde(rename = "prerequisite-missing")]
    PrerequisiteMissing,
    #[default]
    #[serde(rename = "controller-not-finishing")]
    NotFinishing,
}

impl Halt {
    /// The fields that the halt reads of the object at its end.
    pub fn tests_of_end(&self) -> impl Iterator<Item = &Pointer> {
        self.only_where.iter().flat_map(Condition::pointers)
    }

    pub(super) fn fields(&'static self, held: &[AppliesTo]) -> Vec<Field> {
        let mut fields = fields_of(held, &self.annotation);
        for condition in &self.when {
            fields.extend(condition.fields(held, held));
        }
        if let Some(end) = &self.to {
            fields.extend(end.fields(held));
            for condition in &self.only_where {
                fields.extend(condition.fields(held, &end.reaches()));
            }
        }
        fields
    }

    pub(super) fn mistake(&self) -> Option<&'static str> {
        let mut annotations = self.annotation.iter().chain(&self.other_than);
        let mistakes = [
            (
                self.when.is_empty() && self.to.is_none() && self.annotation.is_none(),
                "a halt needs `when`, `to` or `annotation`",
            ),
            (
                !self.only_where.is_empty() && self.to.is_none(),
                "`where` needs `to`",
            ),
            (
                !annotations.all(Pointer::is_annotation),
                "`annotation` and `other_than` are written /metadata/annotations/KEY",
            ),
            (
                self.command
                    .first()
                    .is_some_and(|verb| !VERBS.contains(&verb.as_str())),
                "`command` starts with annotate, label, patch, describe, get or logs",
            ),
        ];
        let tested: Vec<&Pointer> = self.tests_of_end().collect();
        first_mistake(mistakes).or_else(|| self.to.as_ref()?.mistake_as_subject(&tested))
    }
}
