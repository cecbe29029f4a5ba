//! The `[[linked]]` tables of the catalogue: which other objects a finalizer's controller waits
//! for, needs or deletes, where no ownerReference says so.
//!
//! ```toml
//! [[linked]]
//! finalizers = ["db.acme.example/backup"]
//! deletes = [{ to.ref = "/status/shards/*", to.types = ["Shard.{group}"], waits = true }]
//! ```
//!
//! Here the held object is a Database with that finalizer. The link's *end* is the Shards that the
//! Database's status names. The controller deletes them, and removes the finalizer once they are
//! gone.
//!
//! This file parses and checks links. `model/links/ends.rs` finds the objects at their ends, and
//! `docs/your-operator.md` describes every key.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Condition, Pointer};
use crate::api::{AppliesTo, Depth, Field, Resource};
use crate::text::fits;

/// In the type of an end, this stands for the held object's API group.
const OWN_GROUP: &str = "{group}";

/// One `[[linked]]` table: the links that some finalizers have.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Linked {
    finalizers: Vec<String>,
    /// The types of held object for which the links hold. Empty stands for every type.
    #[serde(default)]
    pub on: Vec<String>,
    #[serde(default)]
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "it is for whoever checks the entry")
    )]
    pub source: String,
    #[serde(default)]
    used_by: Vec<LinkSpec>,
    #[serde(default)]
    needs: Vec<LinkSpec>,
    #[serde(default)]
    drains: Vec<LinkSpec>,
    #[serde(default)]
    deletes: Vec<LinkSpec>,
}

/// What a finalizer's controller does about the objects at a link's end. It works through the
/// relations in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It keeps the finalizer while those objects exist.
    UsedBy,
    /// It cannot finish its clean-up without those objects.
    Needs,
    /// It evicts the Pods of the Node at the end.
    Drains,
    /// It deletes those objects.
    Deletes,
}

/// One link: the way from the held object to other objects, and when it applies.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LinkSpec {
    /// Ends that are followed one after another. `to` starts from the last of them.
    via: Vec<End>,
    /// The last end. Only a drain may leave it out, and then the held object is the Node.
    to: Option<End>,
    /// Conditions on the held object, which must all hold.
    pub when: Vec<Condition>,
    /// Conditions on an object at the end, or for a drain on a Pod. Any one leaves that object out.
    pub except: Vec<Condition>,
    /// Conditions on the held object. If one holds, the ends are in another cluster.
    pub elsewhere: Vec<Condition>,
    /// The finalizer stays until the deleted or evicted objects are gone.
    pub waits: bool,
    /// The controller deletes with foreground propagation.
    pub foreground: bool,
    /// Like `foreground`, if one of these conditions on the held object holds.
    pub foreground_if: Vec<Condition>,
    /// For `used_by`: the use normally ends by itself, as a PVC's clone does.
    pub passes: bool,
    /// The use does not end by itself if one of these conditions on the object at the end holds.
    pub stalls_if: Vec<Condition>,
    /// For `drains`: conditions on a Pod. Any one makes the controller refuse to evict that Pod.
    pub blocked_by: Vec<Condition>,
}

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

impl Linked {
    /// Whether these links hold for this finalizer on an object of this type.
    pub fn applies(&self, finalizer: &str, on: &Resource) -> bool {
        self.finalizers
            .iter()
            .any(|pattern| fits(pattern, finalizer))
            && super::applies_to_type(&self.on, on)
    }

    pub fn links(&self, relation: Relation) -> &[LinkSpec] {
        match relation {
            Relation::UsedBy => &self.used_by,
            Relation::Needs => &self.needs,
            Relation::Drains => &self.drains,
            Relation::Deletes => &self.deletes,
        }
    }

    fn all(&self) -> impl Iterator<Item = (Relation, &LinkSpec)> {
        let relations = [
            Relation::UsedBy,
            Relation::Needs,
            Relation::Drains,
            Relation::Deletes,
        ];
        relations.into_iter().flat_map(|relation| {
            self.links(relation)
                .iter()
                .map(move |link| (relation, link))
        })
    }

    /// The type patterns of all the links' ends, as they are written and without repeats.
    pub fn types_of_ends(&self) -> Vec<String> {
        let ends = self.all().flat_map(|(_, link)| link.ends());
        let written: BTreeSet<&String> = ends
            .flat_map(|end| &end.types)
            .map(|pattern| &pattern.written)
            .collect();
        written.into_iter().cloned().collect()
    }

    /// What is wrong with an entry that parses, such as keys that do not go together.
    pub fn mistake(&self) -> Option<&'static str> {
        if self.finalizers.is_empty() || self.all().next().is_none() {
            return Some(
                "an entry needs `finalizers`, and one of `used_by`, `needs`, `drains` and \
                 `deletes`",
            );
        }
        self.all()
            .find_map(|(relation, link)| link.mistake(relation))
    }

    /// The fields of objects that the entry's links read, which a snapshot must therefore keep.
    pub fn fields(&'static self) -> Vec<Field> {
        let mut fields = Vec::new();
        let mut keep = |objects: &[AppliesTo], pointers: Vec<&'static Pointer>| {
            for pointer in pointers {
                let path = pointer.as_str();
                fields.extend(objects.iter().map(|&of| Field { of, path }));
            }
        };
        for (relation, link) in self.all() {
            // The objects that the link has reached: first the held object, then each end in turn.
            let mut reached: Vec<AppliesTo> = self
                .finalizers
                .iter()
                .map(|name| AppliesTo::Finalizer(name))
                .collect();
            keep(&reached, link.tests_of_held_object().collect());
            for end in link.ends() {
                keep(&reached, end.origins().collect());
                reached = end
                    .types
                    .iter()
                    .map(|pattern| AppliesTo::Kind(&pattern.widest))
                    .collect();
                keep(&reached, end.naming.iter().collect());
            }
            if relation == Relation::Drains {
                // A drain's conditions are about the Pods, and not about the Node at its end.
                reached = vec![AppliesTo::Kind("Pod")];
            } else if reached.is_empty() {
                reached = vec![AppliesTo::ANY];
            }
            keep(&reached, link.tests_of_ends().collect());
        }
        fields
    }
}

impl LinkSpec {
    /// The ends to follow from the held object, in order.
    pub fn ends(&self) -> impl Iterator<Item = &End> {
        self.via.iter().chain(&self.to)
    }

    fn tests_of_held_object(&self) -> impl Iterator<Item = &Pointer> {
        self.when
            .iter()
            .chain(&self.elsewhere)
            .chain(&self.foreground_if)
            .flat_map(Condition::pointers)
    }

    /// The pointers in the conditions on the objects at the last end.
    pub fn tests_of_ends(&self) -> impl Iterator<Item = &Pointer> {
        self.except
            .iter()
            .chain(&self.stalls_if)
            .chain(&self.blocked_by)
            .flat_map(Condition::pointers)
    }

    fn mistake(&self, relation: Relation) -> Option<&'static str> {
        let drains = relation == Relation::Drains;
        let deletes = relation == Relation::Deletes;
        let is_untyped = |end: &End| end.types.is_empty() || end.is_of_every_type();
        let tests_a_body = self
            .tests_of_ends()
            .any(|pointer| pointer.depth() == Depth::Full);
        let mistakes = [
            (self.to.is_none() && !drains, "a link needs `to`"),
            (
                self.via.iter().any(is_untyped),
                "an end in `via` needs `types`",
            ),
            (
                !drains && tests_a_body && self.to.iter().any(is_untyped),
                "of an end without `types`, only /kind and /metadata can be tested",
            ),
            (
                self.waits && !deletes && !drains,
                "`waits` is for `deletes` and `drains`",
            ),
            (
                (self.foreground || !self.foreground_if.is_empty()) && !deletes,
                "`foreground` is for `deletes`",
            ),
            (
                self.passes && relation != Relation::UsedBy,
                "`passes` is for `used_by`",
            ),
            (
                !self.stalls_if.is_empty() && !self.passes,
                "`stalls_if` needs `passes`",
            ),
            (
                !self.blocked_by.is_empty() && !drains,
                "`blocked_by` is for `drains`",
            ),
            (
                relation == Relation::Needs && self.to.iter().any(|end| end.reference.is_none()),
                "`needs` takes a `ref`",
            ),
        ];
        first_mistake(mistakes).or_else(|| self.ends().find_map(End::mistake))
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

    pub fn is_of_every_type(&self) -> bool {
        self.types.iter().any(|pattern| pattern.written == "*")
    }

    /// The fields that the end reads from its origin, which is the object that it starts from.
    pub fn origins(&self) -> impl Iterator<Item = &Pointer> {
        self.reference.iter().chain(self.labels.values())
    }

    fn mistake(&self) -> Option<&'static str> {
        let narrows = self.owned || !self.naming.is_empty() || !self.labels.is_empty();
        let names = self.name.is_some() || self.default.is_some() || self.format.is_some();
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
                "`name`, `default` and `format` need `ref`",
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
fn first_mistake(mistakes: impl IntoIterator<Item = (bool, &'static str)>) -> Option<&'static str> {
    mistakes
        .into_iter()
        .find_map(|(is_made, mistake)| is_made.then_some(mistake))
}
