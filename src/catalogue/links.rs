//! The links of a finalizer, as `links.toml` describes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Condition, Pointer};
use crate::api::{AppliesTo, Depth, Field, Resource};
use crate::text::fits;

/// In a type, the held object's API group.
const OWN_GROUP: &str = "{group}";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Linked {
    finalizers: Vec<String>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    UsedBy,
    Needs,
    Drains,
    Deletes,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LinkSpec {
    via: Vec<End>,
    to: Option<End>,
    pub when: Vec<Condition>,
    pub except: Vec<Condition>,
    pub elsewhere: Vec<Condition>,
    pub waits: bool,
    pub foreground: bool,
    pub foreground_if: Vec<Condition>,
    pub passes: bool,
    pub stalls_if: Vec<Condition>,
    pub blocked_by: Vec<Condition>,
}

/// Named by `reference`, or else searched for.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct End {
    #[serde(rename = "ref")]
    pub reference: Option<Pointer>,
    types: Vec<TypePattern>,
    pub name: Option<String>,
    pub default: Option<String>,
    pub format: Option<ReferenceFormat>,
    pub anywhere: bool,
    pub naming: Vec<Pointer>,
    pub owned: bool,
    pub labels: BTreeMap<String, Pointer>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReferenceFormat {
    FluxInventory,
}

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
struct TypePattern {
    written: String,
    /// What it can stand for, whichever object is held.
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
    pub fn applies(&self, finalizer: &str, on: &Resource) -> bool {
        self.finalizers
            .iter()
            .any(|pattern| fits(pattern, finalizer))
            && super::is_among(&self.on, on)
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

    /// Each once, as it is written.
    pub fn types_of_ends(&self) -> Vec<String> {
        let ends = self.all().flat_map(|(_, link)| link.ends());
        let written: BTreeSet<&String> = ends
            .flat_map(|end| &end.types)
            .map(|pattern| &pattern.written)
            .collect();
        written.into_iter().cloned().collect()
    }

    /// What is wrong with it, though it parses.
    pub fn mistake(&self) -> Option<&'static str> {
        if self.finalizers.is_empty() || self.all().next().is_none() {
            return Some(
                "an entry needs `finalizers`, and one of `used_by`, `needs`, `drains` and `deletes`",
            );
        }
        self.all()
            .find_map(|(relation, link)| link.mistake(relation))
    }

    pub fn fields(&'static self) -> Vec<Field> {
        let mut fields = Vec::new();
        let mut keep = |owners: &[AppliesTo], pointers: Vec<&'static Pointer>| {
            for pointer in pointers {
                fields.extend(owners.iter().map(|&of| Field {
                    of,
                    path: pointer.as_str(),
                }));
            }
        };
        let tested = |lists: &[&'static [Condition]]| {
            lists
                .iter()
                .copied()
                .flatten()
                .flat_map(Condition::pointers)
                .collect()
        };
        for (relation, link) in self.all() {
            let mut owners: Vec<AppliesTo> = self
                .finalizers
                .iter()
                .map(|name| AppliesTo::Finalizer(name))
                .collect();
            keep(
                &owners,
                tested(&[&link.when, &link.elsewhere, &link.foreground_if]),
            );
            for end in link.ends() {
                keep(&owners, end.origins().collect());
                owners = end
                    .types
                    .iter()
                    .map(|pattern| AppliesTo::Kind(&pattern.widest))
                    .collect();
                keep(&owners, end.naming.iter().collect());
            }
            if relation == Relation::Drains {
                owners = vec![AppliesTo::Kind("Pod")];
            } else if owners.is_empty() {
                owners = vec![AppliesTo::ANY];
            }
            keep(&owners, link.tests_of_ends().collect());
        }
        fields
    }
}

impl LinkSpec {
    /// The way from the held object to the other end.
    pub fn ends(&self) -> impl Iterator<Item = &End> {
        self.via.iter().chain(&self.to)
    }

    pub fn tests_of_ends(&self) -> impl Iterator<Item = &Pointer> {
        self.except
            .iter()
            .chain(&self.stalls_if)
            .chain(&self.blocked_by)
            .flat_map(Condition::pointers)
    }

    fn mistake(&self, relation: Relation) -> Option<&'static str> {
        let (drains, deletes) = (relation == Relation::Drains, relation == Relation::Deletes);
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
        first(mistakes).or_else(|| self.ends().find_map(End::mistake))
    }
}

impl End {
    /// Patterns for `Kind.group`.
    pub fn types(&self, held: &Resource) -> Vec<String> {
        self.types
            .iter()
            .map(|pattern| pattern.written.replace(OWN_GROUP, &held.group))
            .collect()
    }

    pub fn is_of_every_type(&self) -> bool {
        self.types.iter().any(|pattern| pattern.written == "*")
    }

    /// What it reads of the object that it starts from.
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
        first([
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

fn first(mistakes: impl IntoIterator<Item = (bool, &'static str)>) -> Option<&'static str> {
    mistakes
        .into_iter()
        .find_map(|(is_made, mistake)| is_made.then_some(mistake))
}
