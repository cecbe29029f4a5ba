//! Links: the ways in which deleting one object deletes others, or waits for them.
//!
//! An object is *above* those that its deletion takes along, and they are *below* it. Each of these
//! files has a `Provider` for one kind of link:
//!
//! - `namespace`: a Namespace is above the objects in it.
//! - `owners`: an owner is above its dependents.
//! - `crd`: a CRD is above its instances.
//! - `volumes`: a PVC is above its PV, if the reclaim policy is Delete.
//! - `nodes`: a Node is above its Pods.
//! - `attachments`: a Pod is above the VolumeAttachments of its volumes.
//! - `catalogued`: an object is above what its controller deletes. `ends` finds those objects, and
//!   `conditions` tests them.
//!
//! `protection` and `mounts` find the users that a protection finalizer waits for.

pub mod attachments;
pub mod catalogued;
pub mod conditions;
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

/// Why one object waits for another. Each variant says what the other object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// A dependent, which blocks its owner's foreground deletion.
    Dependent,
    /// An object in the Namespace.
    Content,
    /// A Pod, which the namespace controller deletes before any other object in the namespace.
    PodsFirst,
    /// A custom resource of the CRD.
    Instance,
    /// An object that uses this one, as a Pod uses a PVC.
    User,
    /// An object that this one's controller deletes.
    Deleted,
    /// A Pod that this one's controller evicts.
    Drained,
    /// A Terminating dependent, for which this one's controller is presumed to wait.
    OwnDependent,
    /// An object whose clean-up needs this one, and ends by removing this one's finalizer.
    KeptFor,
}

impl WaitReason {
    /// The status that the report shows beside the waiting object. At most 40 characters.
    pub fn waits_for(self) -> &'static str {
        match self {
            Self::Dependent => "waits for the objects it owns",
            Self::Content => "waits for the objects in it",
            Self::PodsFirst => "waits for the Pods to go first",
            Self::Instance => "waits for its custom resources",
            Self::User => "waits for the objects that use it",
            Self::Deleted => "waits for objects its controller deletes",
            Self::Drained => "waits for Pods to be evicted",
            Self::KeptFor => "is kept for another object's clean-up",
            Self::OwnDependent => "probably waits for the objects it owns",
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

const PROVIDERS: [Provider; 7] = [
    namespace::PROVIDER,
    owners::PROVIDER,
    crd::PROVIDER,
    volumes::PROVIDER,
    nodes::PROVIDER,
    attachments::PROVIDER,
    catalogued::PROVIDER,
];

impl Context<'_> {
    /// The deletions that begin only once this object is gone: a Node's Pods, a PVC's PV, and a
    /// Pod's VolumeAttachments.
    pub fn deletions_after(&self, object: &Obj) -> Vec<Task> {
        let mut tasks = Vec::new();
        for pod in &self.pods_on(object).items {
            tasks.push(Rule::Delete(Deleter::PodCollector).on(pod));
        }
        if let Ok(Some(volume)) = self.volume_destroyed_by(object) {
            tasks.push(Rule::Delete(Deleter::Reclaim).on(&volume));
        }
        for attachment in (attachments::PROVIDER.below)(self, object) {
            tasks.push(Rule::Delete(Deleter::Detach).on(&attachment));
        }
        tasks
    }

    /// The objects whose deletion directly takes this one along.
    pub fn above(&self, object: &Obj) -> Vec<Obj> {
        PROVIDERS
            .iter()
            .flat_map(|provider| (provider.above)(self, object))
            .collect()
    }

    /// The object, and every object whose deletion can take it along, the nearest first.
    pub fn all_above(&self, object: &Obj) -> Vec<Obj> {
        reachable(object, |object| self.above(object))
    }

    /// The object, and every object that its deletion can take along, the nearest first.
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
    /// For a wait on this object: the rule through which it goes. `None` if nothing deletes it.
    pub(in crate::model) fn leaving_through(&self, object: &Obj) -> Option<Rule> {
        if self.is_deleting(object) {
            Some(Rule::Collect)
        } else {
            self.removal_of(object)
        }
    }

    /// The rule that is about to delete this live object, if there is one: an assumed write, or a
    /// deletion above it.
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
    let mut found = vec![start.clone()];
    let mut seen = HashSet::from_iter([start.clone()]);
    let mut place = 0;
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
