//! A task is one thing that still has to be done to an object.

use crate::api::{KUBERNETES, Name, Obj, Object, OwnerRef, Type};
use crate::change::PropagationPolicy;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub object: Obj,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Delete(Deleter),
    /// The garbage collector examines a live dependent.
    Collect,
    RemoveHold(Hold),
    /// A plan rewrites its ownerReferences.
    SetOwners(Vec<OwnerRef>),
}

impl Rule {
    pub fn on(self, object: &Obj) -> Task {
        Task {
            object: object.clone(),
            rule: self,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Deleter {
    User(PropagationPolicy),
    Namespace,
    Crd,
    /// A third party's controller, along a link.
    Controller(PropagationPolicy),
    Eviction,
    /// Of a volume whose claim is gone.
    Reclaim,
    /// Of a Pod whose Node is gone.
    PodCollector,
}

/// What keeps an object that is being deleted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hold {
    Finalizer(Name),
    /// A Pod's containers, until the kubelet confirms that they have stopped.
    Containers,
    /// A Namespace's content.
    Content,
}

impl Hold {
    /// A Namespace's `kubernetes` finalizer stands for its content.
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
