//! What stops the garbage collector: bad ownerReferences, cycles of waits, and dependents that keep
//! coming back.

use super::strip;
use crate::api::{FOREGROUND, Name, Obj, OwnerRef};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Action, Change, Command, PropagationPolicy};
use crate::text::{count, some_of};

/// The object at fault is the dependent, whose ownerReferences the garbage collector cannot follow.
pub struct FlawedReferences {
    pub references: Vec<BadReference>,
    /// Whether a cluster-scoped dependent names a namespaced kind. Otherwise a type is not served.
    pub has_invalid_scope: bool,
    pub repair: OwnerRefRepair,
}

pub struct BadReference {
    pub reference: OwnerRef,
    pub meant: IntendedOwner,
}

/// The object that an ownerReference means, going by its UID.
pub enum IntendedOwner {
    Owner(Obj),
    /// It may be among what could not be read.
    Unseen,
    /// No object has the UID, and this one has the name.
    Namesake(Obj),
    Nothing,
}

/// What can be done about the references, which depends on the state of the owner.
pub enum OwnerRefRepair {
    /// The collector's own step, by hand. `stays` says that the dependent has another owner.
    Collect { steps: Vec<Action>, stays: bool },
    /// Sets these references, which no longer block the owner.
    Unblock(Vec<OwnerRef>),
    /// Its owner is gone already.
    Leaked { may_delete: bool },
    /// No owner is being deleted yet. These are the corrected references, if they are known.
    Beforehand(Option<Vec<OwnerRef>>),
}

impl BadReference {
    fn describe(&self) -> [String; 2] {
        let OwnerRef {
            api_version,
            kind,
            name,
            ..
        } = &self.reference;
        let really = match &self.meant {
            IntendedOwner::Owner(owner) => format!(
                "the real owner is {owner}, with apiVersion {} and kind {}",
                owner.resource.api_version(),
                owner.resource.kind
            ),
            IntendedOwner::Unseen => {
                "the owner with that UID was not found in what could be read".into()
            }
            IntendedOwner::Namesake(other) => {
                format!("no object has that UID, but {other} has that name")
            }
            IntendedOwner::Nothing => "no object has that UID any more".into(),
        };
        [
            format!("its ownerReference says apiVersion {api_version}, kind {kind}, name {name}"),
            really,
        ]
    }
}

impl Fault for FlawedReferences {
    fn code(&self) -> Code {
        if self.has_invalid_scope {
            Code::OwnerRefInvalidScope
        } else {
            Code::OwnerRefUnresolvable
        }
    }

    fn subject(&self, _: &Obj) -> Name {
        let first = self
            .references
            .first()
            .filter(|_| !self.has_invalid_scope)
            .map(|bad| &bad.reference);
        first
            .map(|named| format!("{} {}", named.api_version, named.kind).into())
            .unwrap_or_default()
    }

    fn deleted_by_hand(&self, dependent: &Obj) -> Option<Obj> {
        matches!(self.repair, OwnerRefRepair::Leaked { may_delete: false })
            .then(|| dependent.clone())
    }

    fn is_leaked_dependent(&self) -> bool {
        matches!(self.repair, OwnerRefRepair::Leaked { .. })
    }

    fn explain(&self, dependent: &Obj) -> Explanation {
        let summary = if self.has_invalid_scope {
            "a cluster-scoped object names a namespaced owner, so the garbage collector never \
             deletes it"
                .to_owned()
        } else {
            let named = self.subject(dependent);
            format!(
                "an ownerReference names {named}, which the cluster does not serve, so the \
                 garbage collector skips the object"
            )
        };
        let explanation = Explanation::new(summary)
            .because_of(self.references.iter().flat_map(BadReference::describe));
        let set = |owners: &[OwnerRef]| vec![Change::SetOwners(owners.to_vec()).to(dependent)];
        match &self.repair {
            OwnerRefRepair::Collect { steps, stays } => {
                let summary = if *stays {
                    "correct the ownerReferences, and drop the deleted owner. The object stays \
                     with its other owner"
                } else {
                    "correct the ownerReference, and delete the object as the garbage collector \
                     would"
                };
                explanation.remedy(Remedy::new(Level::Safe, summary, steps.clone()))
            }
            OwnerRefRepair::Unblock(owners) => explanation.remedy(
                Remedy::new(
                    Level::Force,
                    "set blockOwnerDeletion to false, so that the owner \
                    can go",
                    set(owners),
                )
                .losing(format!("{dependent} is left behind")),
            ),
            OwnerRefRepair::Leaked { may_delete } => explanation
                .because(
                    "its owner is gone, so nothing will ever \
                                     delete it",
                )
                .remedy(if *may_delete {
                    let delete = vec![Change::Delete(PropagationPolicy::Background).to(dependent)];
                    Remedy::new(
                        Level::Force,
                        "delete the object, as the garbage collector \
                        would",
                        delete,
                    )
                    .losing(format!("{dependent} is deleted with its own dependents"))
                } else {
                    Remedy::manual(
                        "check that nothing still uses the object, then \
                                    delete it",
                        Command::on("delete", dependent, &[]),
                    )
                }),
            OwnerRefRepair::Beforehand(mended) => explanation
                .because("deleting its owner would leave it behind, or hang in a foreground delete")
                .remedy(match mended {
                    Some(owners) => Remedy::new(
                        Level::Manual,
                        "correct the ownerReference, here \
                        and in the manifest or tool that writes it",
                        set(owners),
                    ),
                    None => Remedy::advice(
                        "correct or remove the ownerReference, in the \
                        manifest or tool that writes it",
                    ),
                }),
        }
    }
}

/// Objects that are all being deleted, and wait for each other. The object at fault is the member
/// whose wait is cheapest to end.
pub struct OwnershipCycle {
    pub members: Vec<Obj>,
    /// Stops that member's dependent in the cycle from blocking it. If none blocks, it removes the
    /// finalizer that waits.
    pub unblock: Action,
}

impl Fault for OwnershipCycle {
    fn code(&self) -> Code {
        Code::OwnershipCycle
    }

    fn subject(&self, owner: &Obj) -> Name {
        if self.members.len() == 1 {
            Name::default()
        } else {
            owner.uid.clone()
        }
    }

    fn finalizer(&self) -> Option<&str> {
        self.unblock.removed_finalizer().or(Some(FOREGROUND))
    }

    fn cycle_breaker(&self) -> Option<&Action> {
        Some(&self.unblock)
    }

    fn explain(&self, owner: &Obj) -> Explanation {
        let summary = match self.members.as_slice() {
            [_] => "the object owns itself, so its foreground delete waits for itself".to_owned(),
            members => format!("{} wait for each other", some_of(members, 4)),
        };
        let remedy = match self.unblock.removed_finalizer() {
            Some(finalizer) => strip(owner, finalizer, Level::Override),
            None => {
                let summary = format!("let {owner} go without waiting for {}", self.unblock.object);
                Remedy::new(Level::Safe, summary, vec![self.unblock.clone()])
            }
        };
        Explanation::new(summary)
            .in_detail("all of them are being deleted, and none can go first")
            .remedy(remedy)
    }
}

/// The object at fault is the owner, whose foreground delete never runs out of dependents.
pub struct Recreated {
    pub blocking: usize,
    pub newest: Obj,
    /// The workload that looks after the owner's type, if one was found.
    pub controller: Option<Obj>,
}

impl Fault for Recreated {
    fn code(&self) -> Code {
        Code::DependentsRecreated
    }

    /// The field managers that made the newest dependent.
    fn subject(&self, _: &Obj) -> Name {
        let creators = self
            .newest
            .managed_fields
            .iter()
            .filter(|entry| entry.owns_content);
        some_of(creators.map(|entry| &entry.manager), 2).into()
    }

    fn finalizer(&self) -> Option<&str> {
        Some(FOREGROUND)
    }

    fn explain(&self, owner: &Obj) -> Explanation {
        let creator = Some(self.subject(owner))
            .filter(|creators| !creators.is_empty())
            .unwrap_or("something".into());
        let (blocking, strip) = (
            count(self.blocking, "blocking dependent"),
            Change::RemoveFinalizer(FOREGROUND.into()),
        );
        Explanation::new(format!(
            "{creator} keeps recreating the dependents that the foreground delete waits for"
        ))
        .because(format!(
            "{blocking} came after the delete; the newest is {}",
            self.newest
        ))
        .because_of(
            self.controller
                .iter()
                .map(|workload| format!("the owner's controller is probably {workload}")),
        )
        .remedy(
            Remedy::new(
                Level::Override,
                "remove the finalizer foregroundDeletion",
                vec![strip.to(owner)],
            )
            .losing("the owner goes before its dependents, which are deleted afterwards"),
        )
    }
}
