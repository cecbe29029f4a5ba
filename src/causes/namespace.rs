//! Namespaces that cannot be emptied, and objects that are orphaned by their namespace.
//!
//! If somebody removes a Namespace's finalizer `kubernetes` by force, the Namespace goes at once.
//! The objects in it stay in etcd with no namespace around them, and come back to life when that
//! name is used again.

use crate::api::{Name, Obj, Object};
use crate::catalogue;
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Action, Change, Command};
use crate::text::{clip, count};

/// The object at fault is a Namespace. The number is how many objects are in it, if that is known.
pub struct FinalizerMissing(pub Option<usize>);

impl Fault for FinalizerMissing {
    fn code(&self) -> Code {
        Code::NamespaceFinalizerMissing
    }

    fn subject(&self, _: &Obj) -> Name {
        Name::default()
    }

    fn explain(&self, namespace: &Obj) -> Explanation {
        let restore = vec![Change::RestoreNamespaceFinalizer.to(namespace)];
        let content = self
            .0
            .map_or("it may still have objects".to_owned(), |objects| {
                format!("it still has {}", count(objects, "object"))
            });
        Explanation::new(
            "spec.finalizers lacks kubernetes, so the namespace controller ignores the namespace",
        )
        .because(format!(
            "{content}; deleting or editing it again would leave them behind in etcd"
        ))
        .remedy(Remedy::new(
            Level::Safe,
            "put the finalizer back, so that the objects in the namespace are deleted",
            restore,
        ))
    }
}

/// The object at fault is one that etcd refuses to store.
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
        Explanation::new("the object is too large for etcd to store with a deletionTimestamp")
            .because(format!(
                "{object} takes {} bytes; etcd's usual limit is 1.5 MiB",
                self.bytes
            ))
            .quoting([format!(
                "the namespace reports: {}",
                clip(&self.complaint, 240)
            )])
            .remedy(Remedy::manual(
                "shrink the object, such as by clearing a long list in its status",
                edit,
            ))
    }
}

/// The object at fault is a Namespace that the API server does not let anybody delete.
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
        .remedy(Remedy::advice(
            "delete the objects in the namespace instead",
        ))
    }
}

/// The object at fault is one whose namespace no longer exists.
pub struct OrphanedObject {
    pub way_out: OrphanRemoval,
    /// The webhook configuration or policy for which the server looks up the namespace, and fails.
    pub guard: Option<Obj>,
}

/// How an object without a namespace can be made to go.
pub enum OrphanRemoval {
    /// Nobody has deleted it yet.
    Delete,
    /// It needs its namespace in order to go, and these writes get the request made again.
    Alone(Vec<Action>),
    /// Creating the namespace would bring back this other orphaned object, or what could not be
    /// read.
    Among(Option<Obj>),
}

impl Fault for OrphanedObject {
    fn code(&self) -> Code {
        Code::OrphanedByNamespace
    }

    fn subject(&self, orphan: &Obj) -> Name {
        orphan.namespace.clone().unwrap_or_default()
    }

    fn deleted_by_hand(&self, orphan: &Obj) -> Option<Obj> {
        matches!(self.way_out, OrphanRemoval::Delete).then(|| orphan.clone())
    }

    fn explain(&self, orphan: &Obj) -> Explanation {
        let name = orphan.namespace().unwrap_or_default();
        let explanation = Explanation::new(format!(
            "the namespace {name} was removed by force, and left objects behind"
        ));
        let (create, delete) = (
            Command::kubectl(["create", "namespace", name]),
            Command::on("delete", orphan, &[]),
        );
        let guarded = self.guard.as_ref().map(|guard| {
            format!(
                "the server looks up the namespace for {guard}, and so answers \
 \"namespace not found\""
            )
        });
        let remedy = match &self.way_out {
            OrphanRemoval::Delete => {
                let remedy = if guarded.is_some() {
                    let advice = "recreate the namespace, and delete the object. Other leftovers \
                                  may reappear";
                    Remedy::manual(advice, create.and(delete))
                } else {
                    Remedy::manual("delete the leftover object", delete)
                };
                return explanation
                    .because(
                        "the object was never deleted, and reappears if that namespace is \
                              created again",
                    )
                    .because_of(guarded)
                    .remedy(remedy);
            }
            OrphanRemoval::Alone(wake) => {
                let create =
                    vec![Change::CreateNamespace.to(&Object::unread("v1", "Namespace", name))];
                Remedy::new(
                    Level::Force,
                    "recreate the namespace, remove the finalizer, and delete the namespace again",
                    create,
                )
                .waking(wake)
            }
            OrphanRemoval::Among(other) => {
                let revived = match other {
                    Some(other) => format!("Other leftovers will reappear, such as {other}"),
                    None => "Other leftovers may reappear".to_owned(),
                };
                let advice = format!(
                    "recreate the namespace, remove the finalizer, and delete the namespace \
                     again. {revived}"
                );
                Remedy::manual(advice, create)
            }
        };
        let refused =
            "without it, the API server answers every update with \"namespace not found\"";
        explanation
            .because(guarded.unwrap_or(refused.into()))
            .remedy(remedy)
    }
}

/// The object at fault is a Namespace whose conditions name a finalizer, where the files lack the
/// objects that have it.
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
            "the finalizer {finalizer} probably blocks {objects} in the namespace"
        ))
        .because("the Namespace's conditions say so, and they may be out of date")
        .because_of(
            entry.map(|entry| format!("the finalizer is normally removed by {}", entry.removed_by)),
        )
        .remedy(Remedy::advice(
            "run why-stuck against the cluster, or add the objects in the namespace to --from",
        ))
    }
}
