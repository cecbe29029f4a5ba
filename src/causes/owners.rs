//! What stops the garbage collector: bad ownerReferences, rings of waits, and dependents that keep
//! coming back.

use super::strip;
use crate::api::{FOREGROUND, Name, Obj, OwnerRef};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Action, Change, Command, PropagationPolicy};
use crate::text::{count, some_of};

/// At the dependent.
pub struct FlawedReferences {
    pub references: Vec<BadReference>,
    /// Whether a cluster-scoped dependent names a namespaced kind. Otherwise a type is not served.
    pub has_invalid_scope: bool,
    pub mend: OwnerRefRepair,
}

pub struct BadReference {
    pub reference: OwnerRef,
    pub meant: IntendedOwner,
}

/// What has the reference's UID.
pub enum IntendedOwner {
    Owner(Obj),
    Unseen,
    /// Nothing has, and this has its name.
    Namesake(Obj),
    Nothing,
}

pub enum OwnerRefRepair {
    /// The collector's own step, by hand. `stays` says that the dependent has another owner.
    Collect {
        steps: Vec<Action>,
        stays: bool,
    },
    Unblock(Vec<OwnerRef>),
    /// Its owner is gone already.
    Leaked {
        may_delete: bool,
    },
    /// No owner is being deleted yet. These are the mended references, if they are known.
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
                "the owner with that UID is {owner}: apiVersion {}, kind {}",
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

    fn is_leaked_dependent(&self) -> bool {
        matches!(self.mend, OwnerRefRepair::Leaked { .. })
    }

    fn explain(&self, dependent: &Obj) -> Explanation {
        let summary = if self.has_invalid_scope {
            "a cluster-scoped object names a namespaced owner, so the garbage collector never deletes it".to_owned()
        } else {
            let named = self.subject(dependent);
            format!(
                "an ownerReference names {named}, which is not served, so the garbage collector skips the dependent"
            )
        };
        let explanation = Explanation::new(summary)
            .because_of(self.references.iter().flat_map(BadReference::describe));
        let set = |owners: &[OwnerRef]| vec![Change::SetOwners(owners.to_vec()).to(dependent)];
        match &self.mend {
            OwnerRefRepair::Collect { steps, stays } => {
                let summary = if *stays {
                    "mend the references, and drop the one to the deleted owner; the dependent stays, as it has another"
                } else {
                    "mend the reference and delete the dependent, as the collector would have"
                };
                explanation.remedy(Remedy::new(Level::Safe, summary, steps.clone()))
            }
            OwnerRefRepair::Unblock(owners) => explanation.remedy(
                Remedy::new(Level::Force, "stop it from blocking its owner", set(owners))
                    .losing(format!("{dependent} is left behind")),
            ),
            OwnerRefRepair::Leaked { may_delete } => {
                explanation.because("its owner is gone, and it will stay for ever").remedy(if *may_delete {
                    let delete = vec![Change::Delete(PropagationPolicy::Background).to(dependent)];
                    Remedy::new(Level::Force, "delete it, as the collector would have", delete)
                        .losing(format!("{dependent} and its own dependents"))
                } else {
                    Remedy::manual(
                        "check that nothing still uses it, then delete it",
                        Command::on("delete", dependent, &[]),
                    )
                })
            }
            OwnerRefRepair::Beforehand(mended) => explanation
                .because("a foreground delete of its owner hangs if the reference blocks; any other delete leaks it")
                .remedy(match mended {
                    Some(owners) => {
                        Remedy::new(Level::Manual, "mend the reference, here and in whatever writes it", set(owners))
                    }
                    None => Remedy::advice("correct or remove the reference, in whatever writes it"),
                }),
        }
    }
}

/// At the member whose wait is the one to end.
pub struct OwnershipCycle {
    pub members: Vec<Obj>,
    /// Stops that member's dependent in the ring from blocking it. If none blocks, it removes the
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
            [_] => "it owns itself, so its foreground delete waits for itself".to_owned(),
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
            .because("all of them are being deleted, and none can go first")
            .remedy(remedy)
    }
}

/// At the owner.
pub struct Recreated {
    pub blocking: usize,
    pub newest: Obj,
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
            "{creator} keeps replacing the dependents that the foreground delete waits for"
        ))
        .because(format!(
            "it has {blocking}, none older than its deletion; the newest is {}",
            self.newest
        ))
        .remedy(
            Remedy::new(
                Level::Override,
                "stop waiting for the dependents",
                vec![strip.to(owner)],
            )
            .losing("the owner goes first; its dependents are collected afterwards"),
        )
    }
}
