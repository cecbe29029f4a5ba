//! The one answer to "what can this destroy?"
//!
//! An `Impact` is an upper bound. It holds in any order of events, and with every controller doing
//! its work, whether that is down, hosted or unseen. So it follows links and runs no simulation:
//! whether a deletion *finishes* is the opposite question, which assumes that what is broken stays
//! broken.
//!
//! Take a Widget that owns a Database, which owns a claim. The Database's controller cannot be
//! found, so the model says that the Database hangs. Yet that controller may well run in a cloud.
//! So the impact of deleting the Widget is the Widget, the Database, the claim, and the claim's
//! volume with its data.

mod loss;
mod search;
mod unblocked;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

pub use self::loss::{Loss, is_replaceable, volume_emptied_by};
use crate::api::{Name, Obj, Object};
use crate::change::PropagationPolicy;
use crate::model::{Context, reachable};
use crate::snapshot::Gap;

/// What sets a loss going.
#[derive(Clone)]
pub enum Start {
    /// A delete is sent.
    Delete(Obj, PropagationPolicy),
    /// A deletion that was asked for earlier gets to finish.
    Finish(Obj),
    /// The object stays, and no longer stands in the way of the deletions that it held.
    Unblock(Obj),
}

impl Start {
    pub fn object(&self) -> &Obj {
        let (Self::Delete(object, _) | Self::Finish(object) | Self::Unblock(object)) = self;
        object
    }
}

/// How one object's deletion takes another along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Owner,
    Namespace,
    Crd,
    /// From a claim to its volume.
    Claim,
    /// From a Node to its Pods.
    Node,
    /// A controller deletes it, as the catalogue or Kubernetes' own behaviour says.
    Controller,
    /// It carries the mark of an object whose controller may delete it.
    Mark,
    /// Its deletion was asked for earlier, and waits for the other object.
    Unblocked,
}

struct ImpactEntry {
    loss: Loss,
    /// False if it goes only on a guess, or only if something else happens too.
    is_sure: bool,
}

#[derive(Default)]
pub struct Impact {
    entries: HashMap<Obj, ImpactEntry>,
    /// For each object, those whose deletion takes it.
    takers: HashMap<Obj, Vec<(Obj, Route)>>,
    /// The same links, from the other end.
    taken: HashMap<Obj, Vec<(Obj, Route)>>,
    /// For an object whose deletion takes others along, what of those could not be read.
    pub gaps: HashMap<Obj, BTreeSet<Gap>>,
    /// The objects with a third party's finalizer of which it is not known what its controller
    /// deletes.
    pub open_ended: BTreeSet<(Obj, Name)>,
}

impl Impact {
    /// Dependents must have been searched for.
    pub fn of(context: &Context<'_>, starts: impl IntoIterator<Item = Start>) -> Self {
        search::ImpactSearch::new(context).run(starts)
    }

    pub fn contains(&self, object: &Object) -> bool {
        self.entries.contains_key(object)
    }

    pub fn is_sure(&self, object: &Object) -> bool {
        self.entries.get(object).is_some_and(|entry| entry.is_sure)
    }

    pub fn loss(&self, object: &Object) -> Option<Loss> {
        self.entries.get(object).map(|entry| entry.loss)
    }

    /// In no order.
    pub fn objects(&self) -> impl Iterator<Item = &Obj> {
        self.entries.keys()
    }

    /// In order.
    pub fn losses(&self) -> Vec<(&Obj, Loss)> {
        let mut losses: Vec<(&Obj, Loss)> = self
            .entries
            .iter()
            .map(|(object, entry)| (object, entry.loss))
            .collect();
        losses.sort();
        losses
    }

    pub fn all_gaps(&self) -> BTreeSet<Gap> {
        self.gaps.values().flatten().cloned().collect()
    }

    /// The objects whose deletion takes this one directly.
    pub fn cascades_from(&self, object: &Object) -> &[(Obj, Route)] {
        self.takers.get(object).map_or(&[], Vec::as_slice)
    }

    /// The object, and all whose deletion leads to it, the nearest first.
    pub fn cascades_from_transitively(&self, object: &Obj) -> Vec<Obj> {
        reachable(object, |below| {
            self.cascades_from(below)
                .iter()
                .map(|(taker, _)| taker.clone())
                .collect()
        })
    }

    /// The roots, and all that they take along the links that `follows` accepts. It is given the
    /// taker, the object that is taken, and the route.
    pub fn reached_from<'i>(
        &'i self,
        roots: impl IntoIterator<Item = &'i Obj>,
        follows: impl Fn(&Obj, &Obj, Route) -> bool,
    ) -> HashSet<&'i Obj> {
        let mut open: Vec<&Obj> = roots.into_iter().collect();
        let mut reached: HashSet<&Obj> = open.iter().copied().collect();
        while let Some(taker) = open.pop() {
            for (object, route) in self.taken.get(taker).into_iter().flatten() {
                if follows(taker, object, *route) && reached.insert(object) {
                    open.push(object);
                }
            }
        }
        reached
    }
}
