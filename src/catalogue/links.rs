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

use std::collections::BTreeSet;

use serde::Deserialize;

use super::condition::fields_of;
use super::end::first_mistake;
use super::{Condition, End, Halt, Pointer};
use crate::api::{AppliesTo, Field, Resource};
use crate::text::fits;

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
    /// Patterns for other finalizers. The controller begins only once those are off the object.
    #[serde(default)]
    pub after: Vec<String>,
    #[serde(default)]
    pub halts: Vec<Halt>,
    #[serde(default)]
    used_by: Vec<LinkSpec>,
    #[serde(default)]
    kept_for: Vec<LinkSpec>,
    #[serde(default)]
    needs: Vec<LinkSpec>,
    #[serde(default)]
    drains: Vec<LinkSpec>,
    #[serde(default)]
    deletes: Vec<LinkSpec>,
    #[serde(default)]
    stops_conversion: Vec<LinkSpec>,
}

/// What a finalizer's controller does about the objects at a link's end. It works through the
/// relations in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It keeps the finalizer while those objects exist.
    UsedBy,
    /// It removes the finalizer as a part of those objects' own clean-up, and at no other time.
    KeptFor,
    /// It cannot finish its clean-up without those objects.
    Needs,
    /// It evicts the Pods of the Node at the end.
    Drains,
    /// It deletes those objects.
    Deletes,
    /// It turns off the conversion webhook of the CRD at the end.
    StopsConversion,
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
    /// For `deletes`: like `except`, for a state that may change before the controller looks. The
    /// object is not counted on to go, and stays in the impact.
    pub may_leave: Vec<Condition>,
    /// Conditions on the held object. If one holds, the ends are in another cluster.
    pub elsewhere: Vec<Condition>,
    /// The finalizer stays until the deleted or evicted objects are gone.
    pub waits: bool,
    /// For `deletes`: the controller deletes nothing while the type of some end is not served.
    pub needs_types: bool,
    /// The controller deletes with foreground propagation.
    pub foreground: bool,
    /// Like `foreground`, if one of these conditions on the held object holds.
    pub foreground_if: Vec<Condition>,
    /// The controller orphans the dependents of what it deletes, if one of these conditions on the
    /// held object holds.
    pub orphan_if: Vec<Condition>,
    /// Where an object at the end has its wave, a number: the first of these that has one. The
    /// controller deletes the highest wave first, and the next once that is gone.
    pub waves: Vec<Pointer>,
    /// The controller deletes nothing while an object at the end is Terminating, even one that
    /// `except` leaves out.
    pub waits_for_terminating: bool,
    /// For `needs`: the controller finishes without the object too, but skips its clean-up.
    pub optional: bool,
    /// For `kept_for`: where the held object has its keeper's name. A keeper is only called gone if
    /// this, or the finalizer, shows that there was one.
    pub named_at: Option<Pointer>,
    /// For `drains`: the controller evicts the Pods of DaemonSets too.
    pub evicts_daemon_sets: bool,
    /// For `used_by`: the use normally ends by itself, as a PVC's clone does.
    pub passes: bool,
    /// The use does not end by itself if one of these conditions on the object at the end holds.
    pub stalls_if: Vec<Condition>,
    /// For `drains`: conditions on a Pod. Any one makes the controller refuse to evict that Pod.
    pub blocked_by: Vec<Condition>,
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
            Relation::KeptFor => &self.kept_for,
            Relation::Needs => &self.needs,
            Relation::Drains => &self.drains,
            Relation::Deletes => &self.deletes,
            Relation::StopsConversion => &self.stops_conversion,
        }
    }

    fn all(&self) -> impl Iterator<Item = (Relation, &LinkSpec)> {
        let relations = [
            Relation::UsedBy,
            Relation::KeptFor,
            Relation::Needs,
            Relation::Drains,
            Relation::Deletes,
            Relation::StopsConversion,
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
        let ends = ends.chain(self.halts.iter().flat_map(|halt| &halt.to));
        let written: BTreeSet<&String> = ends.flat_map(End::written_types).collect();
        written.into_iter().cloned().collect()
    }

    /// What is wrong with an entry that parses, such as keys that do not go together.
    pub fn mistake(&self) -> Option<&'static str> {
        let says_nothing =
            self.all().next().is_none() && self.halts.is_empty() && self.after.is_empty();
        if self.finalizers.is_empty() || says_nothing {
            return Some(
                "an entry needs `finalizers`, and one of `after`, `halts`, `used_by`, `kept_for`, \
                 `needs`, `drains`, `deletes` and `stops_conversion`",
            );
        }
        let of_links = self
            .all()
            .find_map(|(relation, link)| link.mistake(relation));
        of_links.or_else(|| self.halts.iter().find_map(Halt::mistake))
    }

    /// The fields of objects that the entry reads, which a snapshot must therefore keep.
    pub fn fields(&'static self) -> Vec<Field> {
        let finalizers = self.finalizers.iter();
        let held: Vec<AppliesTo> = finalizers.map(|name| AppliesTo::Finalizer(name)).collect();
        let of_links = self
            .all()
            .flat_map(|(relation, link)| link.fields(relation, &held));
        let of_halts = self.halts.iter().flat_map(|halt| halt.fields(&held));
        of_links.chain(of_halts).collect()
    }
}

impl LinkSpec {
    /// The ends to follow from the held object, in order.
    pub fn ends(&self) -> impl Iterator<Item = &End> {
        self.via.iter().chain(&self.to)
    }

    fn conditions_on_ends(&self) -> impl Iterator<Item = &Condition> {
        self.except
            .iter()
            .chain(&self.may_leave)
            .chain(&self.stalls_if)
            .chain(&self.blocked_by)
    }

    /// The fields that the link reads of the objects at its last end.
    pub fn tests_of_ends(&self) -> impl Iterator<Item = &Pointer> {
        self.conditions_on_ends()
            .flat_map(Condition::pointers)
            .chain(&self.waves)
    }

    fn fields(&'static self, relation: Relation, held: &[AppliesTo]) -> Vec<Field> {
        let on_held = [
            &self.when,
            &self.elsewhere,
            &self.foreground_if,
            &self.orphan_if,
        ];
        let mut fields = Vec::new();
        for condition in on_held.into_iter().flatten() {
            fields.extend(condition.fields(held, held));
        }
        // The objects that the link has reached: first the held object, then each end in turn.
        let mut reached = held.to_vec();
        for end in self.ends() {
            fields.extend(end.fields(&reached));
            reached = end.reaches();
        }
        if relation == Relation::Drains {
            // A drain's conditions are about the Pods, and not about the Node at its end.
            reached = vec![AppliesTo::Kind("Pod")];
        }
        for condition in self.conditions_on_ends() {
            fields.extend(condition.fields(held, &reached));
        }
        fields.extend(fields_of(&reached, &self.waves));
        fields.extend(fields_of(held, &self.named_at));
        fields
    }

    fn mistake(&self, relation: Relation) -> Option<&'static str> {
        let drains = relation == Relation::Drains;
        let deletes = relation == Relation::Deletes;
        let mistakes = [
            (self.to.is_none() && !drains, "a link needs `to`"),
            (
                self.via.iter().any(End::is_untyped),
                "an end in `via` needs `types`",
            ),
            (
                (!self.orphan_if.is_empty() || !self.may_leave.is_empty() || self.needs_types)
                    && !deletes,
                "`orphan_if`, `may_leave` and `needs_types` are for `deletes`",
            ),
            (
                (!self.waves.is_empty() || self.waits_for_terminating) && !(deletes && self.waits),
                "`waves` and `waits_for_terminating` are for `deletes` with `waits`",
            ),
            (
                self.named_at.is_some() && relation != Relation::KeptFor,
                "`named_at` is for `kept_for`",
            ),
            (
                self.optional && relation != Relation::Needs,
                "`optional` is for `needs`",
            ),
            (
                self.evicts_daemon_sets && !drains,
                "`evicts_daemon_sets` is for `drains`",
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
        let tested: Vec<&Pointer> = self.tests_of_ends().filter(|_| !drains).collect();
        first_mistake(mistakes)
            .or_else(|| self.via.iter().find_map(End::mistake))
            .or_else(|| self.to.as_ref()?.mistake_as_subject(&tested))
    }
}
