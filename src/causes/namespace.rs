//! Namespaces that cannot be emptied, and ghosts: the objects that a namespace left behind when it
//! was forced away.

use crate::api::{Name, Obj, Object};
use crate::catalogue;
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
        let (content, restore) = (
            count(self.0, "object"),
            vec![Change::RestoreNamespaceFinalizer.to(namespace)],
        );
        Explanation::new(
            "spec.finalizers lacks kubernetes, so the namespace controller ignores the namespace",
        )
        .because(format!(
            "it holds {content}; a second delete, or any edit, would remove it and strand them"
        ))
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
            .because(format!(
                "{object} takes {} bytes; etcd's usual limit is 1.5 MiB",
                self.bytes
            ))
            .because(format!(
                "the namespace reports: {}",
                clip(&self.complaint, 240)
            ))
            .remedy(Remedy::manual(
                "shrink it, for instance by clearing a long list in its status",
                edit,
            ))
    }
}

/// At a Namespace that the server does not let anybody delete.
pub struct UndeletableNamespace;

impl Fault for UndeletableNamespace {
    fn code(&self) -> Code {
        Code::UpdateRejected
    }

    fn explain(&self, namespace: &Obj) -> Explanation {
        Explanation::new(format!(
            "the API server forbids deleting the namespace {}",
            namespace.name
        ))
        .remedy(Remedy::advice("delete the objects in it instead"))
    }
}

/// At the ghost.
pub struct OrphanedObject {
    pub way_out: OrphanRemoval,
    /// The webhook configuration or policy for which the server looks up the namespace, and fails.
    pub guard: Option<Obj>,
}

pub enum OrphanRemoval {
    /// Nobody has deleted it yet.
    Delete,
    /// It needs its namespace in order to go, and these writes get the request made again.
    Alone(Vec<Action>),
    /// Creating the namespace would bring back this other ghost, or what could not be read.
    Among(Option<Obj>),
}

impl Fault for OrphanedObject {
    fn code(&self) -> Code {
        Code::OrphanedByNamespace
    }

    fn subject(&self, ghost: &Obj) -> Name {
        ghost.namespace.clone().unwrap_or_default()
    }

    fn explain(&self, ghost: &Obj) -> Explanation {
        let name = ghost.namespace().unwrap_or_default();
        let explanation = Explanation::new(format!(
            "the namespace {name} was forced away with objects still in it"
        ));
        let (create, delete) = (
            Command::kubectl(["create", "namespace", name]),
            Command::on("delete", ghost, &[]),
        );
        let guarded = self.guard.as_ref().map(|guard| {
            format!("the server looks up the namespace for {guard}, and so answers \"namespace not found\"")
        });
        let remedy = match &self.way_out {
            OrphanRemoval::Delete => {
                let remedy = if guarded.is_some() {
                    let advice = "create the namespace again, which brings back every ghost in it, and delete the object";
                    Remedy::manual(advice, create.and(delete))
                } else {
                    Remedy::manual("delete it", delete)
                };
                return explanation
                    .because(
                        "it was never deleted, and comes back to life if that name is used again",
                    )
                    .because_of(guarded)
                    .remedy(remedy);
            }
            OrphanRemoval::Alone(wake) => {
                let create =
                    vec![Change::CreateNamespace.to(&Object::unread("v1", "Namespace", name))];
                Remedy::new(
                    Level::Force,
                    "create the namespace, free the object, and delete the namespace again",
                    create,
                )
                .waking(wake)
            }
            OrphanRemoval::Among(other) => {
                let revived = other
                    .as_ref()
                    .map_or("what could not be read".into(), |other| {
                        format!("{other} too, and any other ghost")
                    });
                let advice = format!(
                    "create the namespace again, free the object, then delete the namespace; that brings back {revived}"
                );
                Remedy::manual(advice, create)
            }
        };
        let refused =
            "until it exists again, the server answers the request with \"namespace not found\"";
        explanation
            .because(guarded.unwrap_or(refused.into()))
            .remedy(remedy)
    }
}

/// At a Namespace whose conditions name a finalizer, where the files lack the objects that have it.
pub struct RemainingFinalizer {
    pub finalizer: Name,
    pub objects: usize,
}

impl Fault for RemainingFinalizer {
    fn code(&self) -> Code {
        Code::ControllerUnknown
    }

    fn finalizer(&self) -> Option<&str> {
        Some(&self.finalizer)
    }

    fn explain(&self, _: &Obj) -> Explanation {
        let (finalizer, objects) = (&self.finalizer, count(self.objects, "object"));
        let entry = catalogue::find_all(finalizer).pop();
        Explanation::new(format!(
            "the finalizer {finalizer} probably holds {objects} in it"
        ))
        .because("the Namespace's conditions say so, and they may be out of date")
        .because_of(entry.map(|entry| format!("it is normally removed by {}", entry.removed_by)))
        .remedy(Remedy::advice(
            "run this against the cluster, or give --from the namespace's content too",
        ))
    }
}
