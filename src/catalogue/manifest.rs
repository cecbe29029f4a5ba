//! The `[[manifest]]` tables: which finalizers an object gets once it is applied, where its
//! operator's RBAC would suggest otherwise.

use serde::Deserialize;

use super::{Condition, catalogue};
use crate::api::{AppliesTo, Field, Resource};

/// One `[[manifest]]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WhenApplied {
    /// Patterns for `Kind.group`.
    pub on: Vec<String>,
    #[serde(default)]
    #[expect(dead_code, reason = "it is for whoever checks the entry")]
    source: String,
    /// Conditions on the object. If there are any, the entry holds only if one is met.
    #[serde(default)]
    pub when_any: Vec<Condition>,
    /// The finalizers that it gets, each if that controller is there. Empty says that it gets none.
    pub gets: Vec<String>,
}

impl WhenApplied {
    pub(super) fn fields(&'static self) -> Vec<Field> {
        let types: Vec<AppliesTo> = self.on.iter().map(|kind| AppliesTo::Kind(kind)).collect();
        let conditions = self.when_any.iter();
        conditions
            .flat_map(|condition| condition.fields(&types, &types))
            .collect()
    }
}

/// The entries for this type, a team's own first.
pub fn when_applied(resource: &Resource) -> impl Iterator<Item = &'static WhenApplied> {
    let entries = catalogue().manifests.iter();
    entries.filter(|entry| entry.on.iter().any(|kind| resource.fits(kind)))
}
