//! The end of a link in the catalogue: how to get from one object to others.
//!
//! `{ ref = "/spec/clusterName", types = ["Cluster.{group}"] }` leads from a Machine to the Cluster
//! that it names. `model/links/ends.rs` finds the objects.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Pointer;
use super::condition::{FieldValues, fields_of};
use crate::api::{AppliesTo, Depth, Field, Resource};

/// In the type of an end, this stands for the held object's API group.
const OWN_GROUP: &str = "{group}";

/// How to get from one object, the origin, to the next objects on a link. Either the origin names
/// them in `reference`, or they are searched for by `types`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct End {
    /// The field of the origin that holds a name, or an object reference.
    #[serde(rename = "ref")]
    pub reference: Option<Pointer>,
    types: Vec<TypePattern>,
    /// The pointer to the name inside an object reference, if that is not `/name`.
    pub name: Option<String>,
    /// The field of the origin that holds the namespace, if that is not the origin's own. A
    /// reference's own namespace comes first.
    pub namespace: Option<Pointer>,
    /// Of a list of references, only those with these fields count.
    pub with: FieldValues,
    /// The name to take if the reference is an empty string.
    pub default: Option<String>,
    pub format: Option<ReferenceFormat>,
    /// The objects may be in any namespace.
    pub anywhere: bool,
    /// Narrows a search to objects that have the origin's name in one of these fields.
    pub naming: Vec<Pointer>,
    /// Narrows a search to objects that have an ownerReference to the origin.
    pub owned: bool,
    /// Narrows a search to objects with these labels. Each value is read from the origin.
    pub labels: BTreeMap<String, Pointer>,
}

/// A way of writing a whole object reference as one string.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReferenceFormat {
    /// `NAMESPACE_NAME_GROUP_KIND`.
    FluxInventory,
}

/// A pattern for `Kind.group`, which may have `*` and `{group}` in it.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
struct TypePattern {
    written: String,
    /// The pattern with `*` for `{group}`: all that it can stand for, whichever object is held.
    widest: String,
}

impl From<String> for TypePattern {
    fn from(written: String) -> Self {
        Self {
            widest: written.replace(OWN_GROUP, "*"),
            written,
        }
    }
}

impl End {
    /// The end's patterns for `Kind.group`, with `{group}` filled in from the held object's type.
    pub fn types(&self, held: &Resource) -> Vec<String> {
        self.types
            .iter()
            .map(|pattern| pattern.written.replace(OWN_GROUP, &held.group))
            .collect()
    }

    /// The kind of the end's first type, for messages.
    pub fn kind(&self) -> &str {
        let first = self
            .types
            .first()
            .and_then(|pattern| pattern.written.split('.').next());
        first.filter(|kind| !kind.contains('*')).unwrap_or("object")
    }

    pub(super) fn written_types(&self) -> impl Iterator<Item = &String> {
        self.types.iter().map(|pattern| &pattern.written)
    }

    /// Whether the objects at this end may be of any type.
    pub(super) fn is_untyped(&self) -> bool {
        self.types.is_empty() || self.is_of_every_type()
    }

    /// All objects that the end can lead to.
    pub(super) fn reaches(&'static self) -> Vec<AppliesTo> {
        if self.types.is_empty() {
            return vec![AppliesTo::ANY];
        }
        let patterns = self.types.iter();
        patterns
            .map(|pattern| AppliesTo::Kind(&pattern.widest))
            .collect()
    }

    /// The fields that are read in order to follow the end from these objects.
    pub(super) fn fields(&'static self, origins: &[AppliesTo]) -> Vec<Field> {
        [
            fields_of(origins, self.origins()),
            fields_of(&self.reaches(), &self.naming),
        ]
        .concat()
    }

    pub fn is_of_every_type(&self) -> bool {
        self.types.iter().any(|pattern| pattern.written == "*")
    }

    /// The fields that the end reads from its origin, which is the object that it starts from.
    pub fn origins(&self) -> impl Iterator<Item = &Pointer> {
        let references = self.reference.iter().chain(&self.namespace);
        references.chain(self.labels.values())
    }

    /// What is wrong with an end whose objects are tested at these pointers. A snapshot would have
    /// to keep a field of every object's body for an end that may be of any type.
    pub(super) fn mistake_as_subject(&self, tested: &[&Pointer]) -> Option<&'static str> {
        let tests_a_body = tested.iter().any(|pointer| pointer.depth() == Depth::Full);
        if tests_a_body && self.is_untyped() {
            return Some("of an end without `types`, only /kind and /metadata can be tested");
        }
        self.mistake()
    }

    pub(super) fn mistake(&self) -> Option<&'static str> {
        let narrows = self.owned || !self.naming.is_empty() || !self.labels.is_empty();
        let names = self.name.is_some()
            || !self.with.is_empty()
            || self.default.is_some()
            || self.format.is_some();
        let is_no_type = |pattern: &TypePattern| {
            pattern.written.contains('/')
                || !pattern
                    .written
                    .starts_with(|first: char| first == '*' || first.is_ascii_uppercase())
        };
        first_mistake([
            (
                self.reference.is_none() && self.types.is_empty(),
                "an end needs `ref` or `types`",
            ),
            (
                self.reference.is_some() && narrows,
                "`naming`, `owned` and `labels` do not go with `ref`",
            ),
            (
                self.reference.is_none() && names,
                "`name`, `with`, `default` and `format` need `ref`",
            ),
            (
                self.name
                    .as_ref()
                    .is_some_and(|name| !name.starts_with('/')),
                "`name` is a JSON pointer, such as /name",
            ),
            (
                self.types.iter().any(is_no_type),
                "a type is written Kind.group, such as Deployment.apps",
            ),
            (
                self.is_of_every_type() && (!self.naming.is_empty() || !narrows),
                "a search of every type is narrowed by `labels` or `owned`, and not by `naming`",
            ),
        ])
    }
}

/// The message of the first check that failed.
pub(super) fn first_mistake(
    mistakes: impl IntoIterator<Item = (bool, &'static str)>,
) -> Option<&'static str> {
    mistakes
        .into_iter()
        .find_map(|(is_made, mistake)| is_made.then_some(mistake))
}
