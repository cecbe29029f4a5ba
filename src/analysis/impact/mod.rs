//! The one answer to "what can this destroy?"
//!
//! An `Impact` is an upper bound. It holds for any order of events, and assumes that every
//! controller does its work, even one that is down, runs outside the cluster or cannot be seen. So
//! it follows links, and runs no simulation. Whether a deletion *finishes* is the opposite
//! question, which assumes that what is broken stays broken.
//!
//! Take a Widget that owns a Database, which owns a PVC. The Database's controller cannot be found,
//! so the model says that the Database hangs. Yet that controller may well run in a cloud. So the
//! impact of deleting the Widget is the Widget, the Database, the PVC, and the PV with its data.
//!
//! The impact is a graph. A link leads from a *parent* to a *child* if deleting the parent can
//! delete the child. A parent may be an owner, a namespace, a CRD, or any other `Route`.
//!
//! `search` follows those links, with those of `attachments`. `unblocked` adds the earlier
//! deletions that would get to finish, `remote` what goes in other clusters, and `loss` says how
//! much each object matters.

mod attachments;
mod loss;
mod remote;
mod search;
mod unblocked;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

pub use self::loss::{Loss, destroys_data, is_replaceable, volume_emptied_by};
pub use self::remote::RemoteImpact;
use crate::api::{Name, Obj, Object};
use crate::change::PropagationPolicy;
use crate::model::{Context, reachable};
use crate::snapshot::Gap;

/// An event from which the search for an impact starts.
#[derive(Clone)]
pub enum Start {
    /// A delete is sent.
    Delete(Obj, PropagationPolicy),
    /// A deletion that was asked for earlier gets to finish.
    Finish(Obj),
    /// The object stays, but stops blocking the deletions that waited for it.
    Unblock(Obj),
}

impl Start {
    pub fn object(&self) -> &Obj {
        let (Self::Delete(object, _) | Self::Finish(object) | Self::Unblock(object)) = self;
        object
    }
}

/// How deleting a parent leads to the deletion of a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// From an owner to a dependent, by the garbage collector.
    Owner,
    /// From a Namespace to its content.
    Namespace,
    /// From a CRD to its instances.
    Crd,
    /// From a PVC to its PV.
    Claim,
    /// From a Node to its Pods.
    Node,
    /// A controller deletes the child, as the catalogue or Kubernetes' own behaviour says.
    Controller,
    /// The child carries the parent's mark, so the parent's controller may delete it. This is a
    /// guess.
    Mark,
    /// The child's deletion was asked for earlier, and the parent blocks it.
    Unblocked,
}

struct ImpactEntry {
    loss: Loss,
    /// False if it goes only on a guess, or only if something else happens too.
    is_sure: bool,
}

/// The most that some deletes can destroy, and the links that lead to each object.
#[derive(Default)]
pub struct Impact {
    entries: HashMap<Obj, ImpactEntry>,
    /// For each object, the objects whose deletion leads directly to its own.
    parents: HashMap<Obj, Vec<(Obj, Route)>>,
    /// The same links, from the other end.
    children: HashMap<Obj, Vec<(Obj, Route)>>,
    /// What could not be read while looking for the children of each object.
    pub gaps: HashMap<Obj, BTreeSet<Gap>>,
    /// The objects with a third party's finalizer, where it is not known what that finalizer's
    /// controller deletes. Each comes with the finalizer.
    pub open_ended: BTreeSet<(Obj, Name)>,
    /// What the clean-ups can destroy in other clusters. No other field or method includes that.
    pub remote: Vec<RemoteImpact>,
}

impl Impact {
    /// The caller must have called `Context::search_for_dependents` first, since this follows only
    /// the dependents that are in the snapshot.
    pub fn of(context: &Context<'_>, starts: impl IntoIterator<Item = Start>) -> Self {
        search::ImpactSearch::new(context).run(starts)
    }

    pub fn contains(&self, object: &Object) -> bool {
        self.entries.contains_key(object)
    }

    /// Whether the object is in the impact by known links alone, with no guess on the way.
    pub fn is_sure(&self, object: &Object) -> bool {
        self.entries.get(object).is_some_and(|entry| entry.is_sure)
    }

    pub fn loss(&self, object: &Object) -> Option<Loss> {
        self.entries.get(object).map(|entry| entry.loss)
    }

    /// The objects, in no particular order.
    pub fn objects(&self) -> impl Iterator<Item = &Obj> {
        self.entries.keys()
    }

    /// The objects with their losses, sorted by object.
    pub fn losses(&self) -> Vec<(&Obj, Loss)> {
        let mut losses: Vec<(&Obj, Loss)> = self
            .entries
            .iter()
            .map(|(object, entry)| (object, entry.loss))
            .collect();
        losses.sort();
        losses
    }

    /// The objects in other clusters with their losses, each by its context and itself.
    pub fn remote_losses(&self) -> BTreeMap<(Name, Obj), Loss> {
        let mut losses = BTreeMap::new();
        for RemoteImpact {
            context, impact, ..
        } in &self.remote
        {
            let entries = impact.entries.iter();
            losses.extend(entries.map(|(object, it)| ((context.clone(), object.clone()), it.loss)));
        }
        losses
    }

    pub fn all_gaps(&self) -> BTreeSet<Gap> {
        self.gaps.values().flatten().cloned().collect()
    }

    /// The object's parents: the objects whose deletion leads directly to its own.
    pub fn cascades_from(&self, object: &Object) -> &[(Obj, Route)] {
        self.parents.get(object).map_or(&[], Vec::as_slice)
    }

    /// The object itself, then its parents, their parents and so on, the nearest first.
    pub fn cascades_from_transitively(&self, object: &Obj) -> Vec<Obj> {
        reachable(object, |child| {
            self.cascades_from(child)
                .iter()
                .map(|(parent, _)| parent.clone())
                .collect()
        })
    }

    /// The roots, and all that lies below them along the links that `follows` accepts. `follows` is
    /// given the parent, the child and the route.
    pub fn reached_from<'i>(
        &'i self,
        roots: impl IntoIterator<Item = &'i Obj>,
        follows: impl Fn(&Obj, &Obj, Route) -> bool,
    ) -> HashSet<&'i Obj> {
        let mut queue: Vec<&Obj> = roots.into_iter().collect();
        let mut reached: HashSet<&Obj> = queue.iter().copied().collect();
        while let Some(parent) = queue.pop() {
            for (object, route) in self.children.get(parent).into_iter().flatten() {
                if follows(parent, object, *route) && reached.insert(object) {
                    queue.push(object);
                }
            }
        }
        reached
    }
}
