//! A task is one thing that still has to be done to one object, such as "the namespace controller
//! deletes this ConfigMap" or "somebody removes this finalizer". `Simulation::judge` gives each
//! task to its rule.

use crate::api::manifest::is_presumed;
use crate::api::{KUBERNETES, Name, Obj, Object, OwnerRef, Type};
use crate::change::PropagationPolicy;

/// An object, and what is to be done to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub object: Obj,
    pub rule: Rule,
}

/// What a task does, which decides the rule that judges it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Delete(Deleter),
    /// The garbage collector examines a live dependent.
    Collect,
    RemoveHold(Hold),
    /// A plan rewrites the object's ownerReferences.
    SetOwners(Vec<OwnerRef>),
}

impl Rule {
    /// The task of doing this to the object.
    pub fn on(self, object: &Obj) -> Task {
        Task {
            object: object.clone(),
            rule: self,
        }
    }
}

/// Who sends a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Deleter {
    /// The user, or a plan on the user's behalf.
    User(PropagationPolicy),
    /// The namespace controller, emptying a Namespace.
    Namespace,
    /// The API server, deleting the custom resources of a deleted CRD.
    Crd,
    /// A third party's controller, following a link in the catalogue.
    Controller(PropagationPolicy),
    /// A controller that drains the Pod's Node.
    Eviction,
    /// Whoever reclaims a PV after its PVC is gone.
    Reclaim,
    /// The Pod garbage collector, deleting a Pod whose Node is gone.
    PodCollector,
    /// The attach/detach controller, deleting a VolumeAttachment that no Pod needs.
    Detach,
}

/// What keeps a deleted object in the API. The object is gone once it has no holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hold {
    Finalizer(Name),
    /// A Pod's containers, until the kubelet confirms that they have stopped.
    Containers,
    /// The objects in a Namespace.
    Content,
}

impl Hold {
    /// The hold that a finalizer stands for. `kubernetes` in a Namespace's `spec.finalizers` stands
    /// for the objects in it.
    pub fn of_finalizer(object: &Object, name: &str) -> Self {
        let is_content =
            name == KUBERNETES && object.is(Type::NAMESPACE) && !object.has_finalizer(name);
        if is_content {
            Self::Content
        } else {
            Self::Finalizer(name.into())
        }
    }
}

impl Task {
    /// The status that the report shows beside the last object of a path. At most 40 characters,
    /// apart from a finalizer's name.
    pub fn status(&self) -> String {
        match &self.rule {
            Rule::RemoveHold(Hold::Finalizer(name)) if is_presumed(name) => {
                "probably gets a finalizer".to_owned()
            }
            // Nothing is blocked until somebody has really deleted the object.
            Rule::RemoveHold(Hold::Finalizer(name)) if self.object.deletion.is_none() => {
                format!("has the finalizer {name}")
            }
            Rule::RemoveHold(Hold::Finalizer(name)) => format!("blocked by finalizer {name}"),
            Rule::RemoveHold(Hold::Containers) => "waits for its containers to stop".to_owned(),
            Rule::RemoveHold(Hold::Content) => "waits for the namespace controller".to_owned(),
            Rule::Collect | Rule::SetOwners(_) => "not garbage-collected yet".to_owned(),
            Rule::Delete(_) => "not deleted yet".to_owned(),
        }
    }
}
