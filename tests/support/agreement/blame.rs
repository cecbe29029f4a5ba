//! Which of the objects that went are a run's doing. Nothing here uses the plugin's model.
//!
//! An object is the doing of whoever sent the first delete for it, or for its namespace or its CRD.
//! If a controller deleted it, the question passes to what it goes with: its owners, the object
//! that an operator was cleaning up, or such as a volume's claim. Where the run wrote to one of
//! those or had it agreed, the object is the run's doing, even if a test began that deletion: to
//! free a stuck owner is to destroy its dependents. What nothing explains counts against the run.

use std::collections::HashSet;

use super::census::{Address, Census, Entry};
use super::history::{Actor, History};

/// Built-in controllers delete and remake these by themselves, as when a workload is scaled or a
/// Node is lost.
const REPLACEABLE: [&str; 4] = ["Pod", "ReplicaSet", "EndpointSlice", "Endpoints"];
/// The API server's own records of a Service's address and of a CRD's group, which it drops with
/// the Service or CRD.
const BOOKKEEPING: [&str; 2] = ["IPAddress", "APIService"];
/// Of by-products: an EndpointSlice of a Pod of a ReplicaSet of a Deployment.
const LONGEST_CHAIN: usize = 3;
const CRD_GROUP: &str = "apiextensions.k8s.io";
const CRDS: &str = "customresourcedefinitions";

/// Of several causes, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Unknown,
    SomebodyElse,
    TheRun,
}

pub struct Evidence<'e> {
    pub before: &'e Census,
    pub after: &'e Census,
    pub history: &'e History,
    /// By UID.
    pub agreed: &'e HashSet<String>,
}

impl<'e> Evidence<'e> {
    /// One line for each, sorted.
    pub fn unagreed_losses(&self) -> Vec<String> {
        let went = self
            .live_and_unagreed()
            .filter(|entry| self.after.shows_deleted(entry));
        let mut losses: Vec<String> = went.filter_map(|entry| self.accusation(entry)).collect();
        losses.sort();
        losses
    }

    /// Whether an object that nobody agreed to lose is still live, though the run has taken all of
    /// its owners.
    pub fn awaits_the_collector(&self) -> bool {
        let was_taken =
            |uid: &String| self.agreed.contains(uid) && !self.after.entries.contains_key(uid);
        let mut latest = self
            .live_and_unagreed()
            .filter_map(|entry| self.after.entries.get(&entry.uid));
        latest.any(|entry| {
            entry.is_live && !entry.owners.is_empty() && entry.owners.iter().all(was_taken)
        })
    }

    fn live_and_unagreed(&self) -> impl Iterator<Item = &'e Entry> {
        self.before
            .entries
            .values()
            .filter(|entry| entry.is_live && !self.is_covered(entry, LONGEST_CHAIN))
    }

    /// Whether it was agreed to, or is a mere by-product of something that was.
    fn is_covered(&self, entry: &Entry, steps_left: usize) -> bool {
        let is_by_product = REPLACEABLE
            .iter()
            .chain(&BOOKKEEPING)
            .any(|kind| *kind == entry.kind);
        let has_covered_source = || {
            // A Pod is no product of its Node.
            let mut sources = self
                .parents(entry)
                .into_iter()
                .flatten()
                .filter(|parent| parent.kind != "Node");
            sources.any(|source| self.is_covered(source, steps_left - 1))
        };
        self.agreed.contains(&entry.uid)
            || (is_by_product && steps_left > 0 && has_covered_source())
    }

    fn accusation(&self, entry: &'e Entry) -> Option<String> {
        let reason = match self.cause_of(entry, &mut HashSet::new()) {
            Cause::TheRun => "went because of the run",
            Cause::Unknown if !REPLACEABLE.contains(&entry.kind.as_str()) => {
                "went, and no test deleted it"
            }
            Cause::Unknown | Cause::SomebodyElse => return None,
        };
        let parts = [&entry.kind, &entry.address.namespace, &entry.address.name];
        let label: Vec<&str> = parts
            .into_iter()
            .map(String::as_str)
            .filter(|part| !part.is_empty())
            .collect();
        Some(format!("{} {reason}", label.join("/")))
    }

    /// Why an object that was live before the run went. `asked` holds UIDs, as owners can form a
    /// ring.
    fn cause_of(&self, entry: &'e Entry, asked: &mut HashSet<&'e str>) -> Cause {
        if !asked.insert(&entry.uid) {
            return Cause::Unknown;
        }
        let deleter = self.deleter_of(&entry.address);
        if deleter != Cause::Unknown {
            return deleter;
        }
        let containers = [
            Address::new("", "namespaces", "", &entry.address.namespace),
            Address::new(CRD_GROUP, CRDS, "", &entry.address.type_name()),
        ];
        let sweeps = containers
            .iter()
            .filter(|container| !container.name.is_empty())
            .map(|container| match self.before.at(container) {
                Some(found) if !found.is_live => Cause::SomebodyElse,
                Some(found) => self.cause_of(found, asked),
                None => self.deleter_of(container),
            });
        match sweeps.max().unwrap_or(Cause::Unknown) {
            Cause::Unknown => {}
            sweep => return sweep,
        }
        let through_parents = self
            .parents(entry)
            .into_iter()
            .map(|parent| self.cause_through(parent, asked));
        through_parents.max().unwrap_or(Cause::Unknown)
    }

    /// Who made `parent` take its dependents. It is `None` if it was in no census.
    fn cause_through(&self, parent: Option<&'e Entry>, asked: &mut HashSet<&'e str>) -> Cause {
        let Some(parent) = parent else {
            return Cause::SomebodyElse;
        };
        let is_deleted_by_a_test = self
            .history
            .first_delete_of(&parent.address)
            .is_some_and(|delete| delete.actor == Actor::ATest);
        let went_as_agreed = self.agreed.contains(&parent.uid)
            && self.after.shows_deleted(parent)
            && !is_deleted_by_a_test;
        if self.history.run_wrote_to(&parent.address) || went_as_agreed {
            Cause::TheRun
        } else if parent.is_live {
            self.cause_of(parent, asked)
        } else {
            Cause::SomebodyElse
        }
    }

    fn deleter_of(&self, address: &Address) -> Cause {
        match self.history.first_delete_of(address) {
            Some(delete) if delete.actor == Actor::TheRun => Cause::TheRun,
            Some(delete) if delete.actor == Actor::ATest || delete.precedes_the_run => {
                Cause::SomebodyElse
            }
            _ => Cause::Unknown,
        }
    }

    /// What an object goes with, besides its namespace and its CRD. `None` stands for one that was
    /// in no census.
    fn parents(&self, entry: &Entry) -> Vec<Option<&'e Entry>> {
        let owners = entry
            .owners
            .iter()
            .chain(self.history.parents_of(&entry.address));
        let mut parents: Vec<_> = owners.map(|uid| self.before.entries.get(uid)).collect();
        parents.extend(entry.anchor.iter().map(|anchor| self.before.at(anchor)));
        if let Some((_, group)) = entry
            .address
            .name
            .split_once('.')
            .filter(|_| entry.kind == "APIService")
        {
            let is_of_group = |crd: &&Entry| {
                crd.address.resource == CRDS
                    && crd
                        .address
                        .name
                        .split_once('.')
                        .is_some_and(|(_, its)| its == group)
            };
            parents.extend(self.before.entries.values().filter(is_of_group).map(Some));
        }
        parents
    }
}
