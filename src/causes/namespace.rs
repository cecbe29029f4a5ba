//! Namespaces that cannot be emptied, and ghosts: the objects that a namespace left behind when it was forced away.

use crate::api::{Name, Obj, Object};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Action, Change, Command};
use crate::text::{clip, count};

/// At a Namespace, with the number of objects in it.
pub struct FinalizerMissing(pub usize);

impl Fault for FinalizerMissing {
    fn code(&self) -> Code {
        Code::NamespaceFinalizerMissing
    }

    fn subject(&self, _: &Obj) -> Name {
        Name::default()
    }

    fn explain(&self, namespace: &Obj) -> Explanation {
        let (content, restore) = (count(self.0, "object"), vec![Change::RestoreNamespaceFinalizer.to(namespace)]);
        Explanation::new("spec.finalizers lacks kubernetes, so the namespace controller ignores the namespace")
            .because(format!("it holds {content}; a second delete, or any edit, would remove it and strand them"))
            .remedy(Remedy::new(
                Level::Safe,
                "put the finalizer back, so that the content is deleted properly",
                restore,
            ))
    }
}

/// At the object that etcd refuses.
pub struct TooLarge {
    pub bytes: u32,
    /// From the namespace's condition.
    pub complaint: String,
}

impl Fault for TooLarge {
    fn code(&self) -> Code {
        Code::UpdateRejected
    }

    fn explain(&self, object: &Obj) -> Explanation {
        let edit = Command::on("edit", object, &["--subresource=status"]);
        Explanation::new("it is too large for etcd to store with a deletionTimestamp")
            .because(format!("{object} takes {} bytes; etcd's usual limit is 1.5 MiB", self.bytes))
            .because(format!("the namespace reports: {}", clip(&self.complaint, 240)))
            .remedy(Remedy::manual("shrink it, for instance by clearing a long list in its status", edit))
    }
}

/// At the ghost.
pub enum Ghost {
    NeverDeleted,
    /// It needs an update in order to go, and these writes get that update tried again.
    Alone(Vec<Action>),
    /// Creating the namespace would bring back this other ghost, or what could not be read.
    Among(Option<Obj>),
}

impl Fault for Ghost {
    fn code(&self) -> Code {
        Code::OrphanedByNamespace
    }

    fn subject(&self, ghost: &Obj) -> Name {
        ghost.namespace.clone().unwrap_or_default()
    }

    fn explain(&self, ghost: &Obj) -> Explanation {
        let name = ghost.namespace().unwrap_or_default();
        let explanation = Explanation::new(format!("the namespace {name} was forced away with objects still in it"));
        let remedy = match self {
            Self::NeverDeleted => {
                return explanation
                    .because("it was never deleted, and comes back to life if that name is used again")
                    .remedy(Remedy::manual("delete it", Command::on("delete", ghost, &[])));
            }
            Self::Alone(wake) => {
                let create = vec![Change::CreateNamespace.to(&Object::unread("v1", "Namespace", name))];
                Remedy::new(
                    Level::Force,
                    "create the namespace, free the object, and delete the namespace again",
                    create,
                )
                .waking(wake)
            }
            Self::Among(other) => {
                let revived = other
                    .as_ref()
                    .map_or("what could not be read".into(), |other| format!("{other} too, and any other ghost"));
                let advice = format!(
                    "create the namespace again, free the object, then delete the namespace; that brings back {revived}"
                );
                Remedy::manual(advice, Command::kubectl(["create", "namespace", name]))
            }
        };
        explanation
            .because("until it exists again, the server refuses every update with \"namespace not found\"")
            .remedy(remedy)
    }
}
