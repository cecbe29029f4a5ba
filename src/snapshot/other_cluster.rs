//! The clusters that this one's controllers delete in, as an Argo CD hub does in its spokes.
//!
//! Each has a snapshot and a view of its own, inside those of the first cluster. So the model only
//! ever runs on one cluster, and the other is asked a second question.

use std::fmt;

use super::{Failure, GapReason, GapSubject, NotAvailable, Read, Seen, Snapshot, Source, View};
use crate::api::{Name, Obj};

/// Another cluster, as an object of this one names it: by its server's URL, by a name, or by an
/// object such as a kubeconfig Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Destination {
    /// That of the object which names it.
    pub namespace: Option<Name>,
    pub name: Name,
    /// Whether `name` is that of a Secret or a ConfigMap, and so says little by itself.
    pub is_reference: bool,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_ref().filter(|_| self.is_reference) {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => self.name.fmt(f),
        }
    }
}

/// A clean-up that happens in another cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RemoteLink {
    pub to: Destination,
    /// The object with the finalizer, with its body.
    pub held: Obj,
    /// The objects there, each as a namespace and `TYPE/NAME`, or as a `--selector`.
    pub references: Vec<(Option<Name>, String)>,
}

/// What the user's kubeconfig has for a destination. The names are contexts.
pub enum OtherCluster {
    NoContext,
    /// The destination is this very cluster, under another name.
    This,
    NotDialled(Name),
    Unreachable(Name, Failure),
    Read(Name, Box<Snapshot>),
}

impl View<'_> {
    /// What the kubeconfig has for the destination. No request is sent there.
    pub fn look_up(&self, destination: &Destination) -> Seen<&OtherCluster> {
        match self.snapshot.other_clusters.get(destination) {
            None if self.snapshot.source == Source::Cluster => {
                Err(self.need(Read::Context(destination.clone())))
            }
            known => Ok(known.unwrap_or(&OtherCluster::NoContext)),
        }
    }

    /// The context that the link leads to, once that cluster has answered.
    pub fn context_for(&self, link: &RemoteLink) -> Seen<&Name> {
        let why = match self.snapshot.other_clusters.get(&link.to) {
            Some(OtherCluster::Read(context, _)) => return Ok(context),
            Some(OtherCluster::NotDialled(context)) if self.snapshot.source == Source::Cluster => {
                return Err(self.need(Read::Discovery(link.to.clone(), context.clone())));
            }
            Some(OtherCluster::NotDialled(_)) => GapReason::NotInSnapshot,
            Some(OtherCluster::Unreachable(context, failure)) => {
                GapReason::OutOfSight(format!("the context {context} cannot be used: {failure}"))
            }
            Some(OtherCluster::NoContext | OtherCluster::This) | None => GapReason::NoContext,
        };
        Err(NotAvailable::Gap(
            GapSubject::Cluster(link.clone().into()).because(why),
        ))
    }
}
