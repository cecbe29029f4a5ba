//! Links: what a deletion takes along, and what it waits for. Each provider knows one way in which
//! objects are linked.

mod catalogued;
pub mod crd;
pub mod ends;
pub mod mounts;
mod namespace;
mod nodes;
pub mod owners;
pub mod protection;
mod volumes;

use foldhash::HashSet;

use crate::api::Obj;
use crate::model::{Context, Deleter, Rule, Simulation, Task};

/// How an object that waits is linked to the one that it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    Dependent,
    Content,
    PodsFirst,
    Instance,
    User,
    /// The object's controller deletes it.
    Deleted,
    Drained,
    /// A Terminating dependent, for which a controller is taken to wait.
    OwnDependent,
}

impl WaitReason {
    pub fn waits_for(self) -> &'static str {
        match self {
            Self::Dependent => "waits for its dependents",
            Self::Content => "waits for its content",
            Self::PodsFirst => "waits for the Pods, which go first",
            Self::Instance => "waits for its instances",
            Self::User => "waits for what uses it",
            Self::Deleted => "waits for what its controller deletes",
            Self::Drained => "waits for the Pods that are drained",
            Self::OwnDependent => "its controller probably waits for its dependents",
        }
    }
}

/// One way in which deleting an object takes others along.
struct Provider {
    /// The objects whose deletion can take this one.
    above: fn(&Context<'_>, &Obj) -> Vec<Obj>,
    /// The objects that this one's deletion can take, as far as they have been read.
    below: fn(&Context<'_>, &Obj) -> Vec<Obj>,
    /// The rule that deletes this live object, if a deletion above it has reached it.
    removal: fn(&Simulation<'_>, &Obj) -> Option<Rule>,
}

const PROVIDERS: [Provider; 6] = [
    namespace::PROVIDER,
    owners::PROVIDER,
    crd::PROVIDER,
    volumes::PROVIDER,
    nodes::PROVIDER,
    catalogued::PROVIDER,
];

impl Context<'_> {
    /// The deletions that begin only once this object is gone.
    pub fn aftermath(&self, object: &Obj) -> Vec<Task> {
        let (pods, volume) = (self.pods_on(object), self.volume_destroyed_by(object));
        let orphans = pods
            .items
            .iter()
            .map(|pod| Rule::Delete(Deleter::PodCollector).on(pod));
        let released = volume
            .iter()
            .flatten()
            .map(|volume| Rule::Delete(Deleter::Reclaim).on(volume));
        orphans.chain(released).collect()
    }

    pub fn above(&self, object: &Obj) -> Vec<Obj> {
        PROVIDERS
            .iter()
            .flat_map(|provider| (provider.above)(self, object))
            .collect()
    }

    /// The object, and all whose deletion can take it, the nearest first.
    pub fn all_above(&self, object: &Obj) -> Vec<Obj> {
        reachable(object, |object| self.above(object))
    }

    /// The object, and all that its deletion can take, the nearest first.
    pub fn all_below(&self, object: &Obj) -> Vec<Obj> {
        reachable(object, |object| {
            PROVIDERS
                .iter()
                .flat_map(|provider| (provider.below)(self, object))
                .collect()
        })
    }
}

impl Simulation<'_> {
    /// What has asked a live object to go, if anything has.
    pub fn removal_of(&self, object: &Obj) -> Option<Rule> {
        let written = self
            .pending_write(object)
            .map(|write| write.rule.clone())
            .filter(|rule| matches!(rule, Rule::Delete(_)));
        written.or_else(|| {
            PROVIDERS
                .iter()
                .find_map(|provider| (provider.removal)(self, object))
        })
    }
}

/// `start`, and all that `next` leads to from there, the nearest first.
pub fn reachable(start: &Obj, next: impl Fn(&Obj) -> Vec<Obj>) -> Vec<Obj> {
    let (mut found, mut seen, mut place) =
        (vec![start.clone()], HashSet::from_iter([start.clone()]), 0);
    while let Some(object) = found.get(place) {
        found.extend(
            next(object)
                .into_iter()
                .filter(|linked| seen.insert(linked.clone())),
        );
        place += 1;
    }
    found
}
