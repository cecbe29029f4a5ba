//! How the garbage collector reads an ownerReference, what its author meant, and how to fix a
//! flawed one.
//!
//! The collector uses a reference in two ways. An owner finds its dependents by UID alone. But a
//! dependent's owner is looked up by apiVersion, kind and name. So a ConfigMap whose reference has
//! the right UID and an apiVersion that is no longer served blocks its owner's foreground deletion,
//! and is never collected: the lookup fails each time. That is a [`Flaw`].

use crate::api::{
    Depth, Mapping, Obj, Object, OwnerRef, StaleApi, Type, is_built_in_group, split_api_version,
};
use crate::causes::{BadReference, Cause, Fault, FlawedReferences, IntendedOwner, OwnerRefRepair};
use crate::change::Action;
use crate::model::{Context, Scope, Simulation};
use crate::snapshot::{Gap, GapReason, GapSubject, NotAvailable, Seen};

/// The result of looking an owner up as the garbage collector does: by apiVersion, kind and name,
/// in the dependent's namespace.
pub enum Lookup {
    Found(Obj),
    /// No object has that name, or the one that does has another UID.
    Absent,
    /// The apiVersion and kind are not served.
    Unresolvable,
    /// A cluster-scoped dependent names a namespaced kind.
    InvalidScope,
    /// The owner's API does not answer.
    Stale(StaleApi),
    /// This program could not read the owner, though the collector may be able to.
    Unseen(NotAvailable),
}

/// Mirrors `isDangling`.
pub fn lookup(context: &Context<'_>, dependent: &Object, reference: &OwnerRef) -> Lookup {
    let view = context.view;
    let by_uid = view.snapshot.object(&reference.uid);
    let resource = match view
        .discovery()
        .map(&reference.api_version, &reference.kind)
    {
        Mapping::Served(resource) => resource,
        Mapping::ListKind => return Lookup::Absent,
        Mapping::Unserved => return Lookup::Unresolvable,
        Mapping::Stale(stale) => return Lookup::Stale(stale.clone()),
        Mapping::Unknown => return guess_from_dump(context, reference, by_uid),
    };
    if resource.namespaced && dependent.namespace.is_none() {
        return Lookup::InvalidScope;
    }
    let in_place = |owner: &Obj| {
        owner.name == reference.name
            && (!resource.namespaced || owner.namespace == dependent.namespace)
    };
    match by_uid {
        Some(owner) if owner.resource.same_type(resource) => {
            return if in_place(owner) {
                Lookup::Found(owner.clone())
            } else {
                Lookup::Absent
            };
        }
        // Two built-in groups may serve one object, as `extensions` and `apps` did.
        Some(owner)
            if owner.resource.kind == resource.kind
                && owner.resource.is_built_in()
                && resource.is_built_in()
                && in_place(owner) =>
        {
            return Lookup::Found(owner.clone());
        }
        // Otherwise only an aggregated API can serve one object as two types.
        Some(_) if resource.is_built_in() => return Lookup::Absent,
        _ => {}
    }
    match view.named(
        resource,
        dependent.namespace(),
        &reference.name,
        Depth::Metadata,
    ) {
        Ok(Some(owner)) if owner.uid == reference.uid => Lookup::Found(owner),
        Ok(_) => Lookup::Absent,
        Err(unseen) => Lookup::Unseen(unseen),
    }
}

/// Whether the collector keeps retrying a dependent that has several owners. It stops at the first
/// reference that it cannot look up, and tries again unless that has an invalid scope.
pub fn is_retried(simulation: &Simulation<'_>, dependent: &Object) -> bool {
    let retries = |reference| match lookup(simulation.context, dependent, reference) {
        Lookup::Unresolvable | Lookup::Stale(_) => Some(true),
        Lookup::InvalidScope => Some(false),
        _ => None,
    };
    let owners = simulation.owners(dependent);
    owners.len() > 1 && owners.iter().find_map(retries) == Some(true)
}

/// A dump does not say whether a custom type is served, but it may hold the owner or its CRD.
fn guess_from_dump(context: &Context<'_>, reference: &OwnerRef, owner: Option<&Obj>) -> Lookup {
    // A built-in kind may have been served by another group too, as `extensions` once served
    // Deployments.
    let is_old_name = |owner: &Obj| {
        is_built_in_group(split_api_version(&reference.api_version).0)
            && owner.resource.is_built_in()
            && owner.resource.kind == reference.kind
    };
    let Some(owner) = owner.filter(|owner| !is_old_name(owner)) else {
        let gap = GapSubject::Served(reference.api_version.clone(), reference.kind.clone())
            .because(GapReason::NotInFiles);
        return Lookup::Unseen(NotAvailable::Gap(gap));
    };
    let same_kind = owner.resource.group == split_api_version(&reference.api_version).0
        && owner.resource.kind == reference.kind;
    let defined = matches!(
        context
            .view
            .get(Type::CRD, None, &owner.resource.qualified()),
        Ok(Some(_))
    );
    if same_kind && !defined {
        Lookup::Found(owner.clone())
    } else {
        Lookup::Unresolvable
    }
}

/// The object with a reference's UID, wherever it is. Only a complete search shows that there is
/// none.
pub fn owner_by_uid(
    context: &Context<'_>,
    dependent: &Object,
    reference: &OwnerRef,
) -> Seen<Option<Obj>> {
    if let Some(owner) = context.view.snapshot.object(&reference.uid) {
        return Ok(Some(owner.clone()));
    }
    if context.sweep(&Scope::containing(dependent)).pending {
        return Err(NotAvailable::Pending);
    }
    let everywhere = context.sweep(&Scope::Everywhere);
    match everywhere.gaps.first() {
        _ if everywhere.pending => Err(NotAvailable::Pending),
        Some(gap) => Err(NotAvailable::Gap(gap.clone())),
        None => Ok(None),
    }
}

/// The garbage collector's classes of owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerState {
    /// It exists, and is not waiting for its dependents.
    Solid,
    /// Being deleted in the foreground.
    Waiting,
    /// It does not exist.
    Dangling,
    /// It could not be read.
    Unknown,
}

/// One ownerReference, as the garbage collector would read it if any flaw in it were fixed.
pub struct OwnerRefReading {
    pub reference: OwnerRef,
    pub standing: OwnerState,
    /// The owner's state by UID alone. It differs from the state that the collector sees where a
    /// wrong name, kind or namespace hides the owner from the lookup.
    pub meant: OwnerState,
    /// The object with the reference's UID, even if it is gone in the simulation.
    pub owner: Option<Obj>,
    /// Why the collector gives up on the whole dependent.
    pub flaw: Option<Flaw>,
    /// Why the owner could not be read.
    pub unseen: Option<NotAvailable>,
}

/// Why the garbage collector cannot look an owner up. The variants are those of [`Lookup`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    Unresolvable,
    InvalidScope,
    Stale(StaleApi),
}

/// Reads one of the dependent's references. Mirrors `classifyReferences`.
pub fn read(
    simulation: &Simulation<'_>,
    dependent: &Object,
    reference: &OwnerRef,
) -> OwnerRefReading {
    let context = simulation.context;
    let by_uid = || owner_by_uid(context, dependent, reference);
    let from_snapshot = |unseen| match context.view.snapshot.object(&reference.uid) {
        Some(owner) => Ok(Some(owner.clone())),
        None => Err(unseen),
    };
    let (owner, flaw) = match lookup(context, dependent, reference) {
        Lookup::Found(owner) => (Ok(Some(owner)), None),
        Lookup::Absent => (Ok(None), None),
        Lookup::Unresolvable => (by_uid(), Some(Flaw::Unresolvable)),
        Lookup::InvalidScope => (by_uid(), Some(Flaw::InvalidScope)),
        Lookup::Stale(stale) => (
            from_snapshot(NotAvailable::Gap(Gap::of_unanswering_api(&stale))),
            Some(Flaw::Stale(stale)),
        ),
        Lookup::Unseen(unseen) => (from_snapshot(unseen), None),
    };
    let state_of = |owner: Option<&Obj>| match owner.filter(|owner| !simulation.is_gone(owner)) {
        Some(owner) if simulation.is_waiting(owner) => OwnerState::Waiting,
        Some(_) => OwnerState::Solid,
        None => OwnerState::Dangling,
    };
    let standing = owner
        .as_ref()
        .map_or(OwnerState::Unknown, |owner| state_of(owner.as_ref()));
    let meant = if matches!(owner, Ok(None)) {
        state_of(context.view.snapshot.object(&reference.uid))
    } else {
        standing
    };
    OwnerRefReading {
        reference: reference.clone(),
        standing,
        meant,
        unseen: owner.clone().err(),
        owner: owner.ok().flatten(),
        flaw,
    }
}

impl OwnerRefReading {
    /// Whether the dependent blocks this owner's foreground deletion. An owner waits by UID, so it
    /// also waits for a dependent whose reference does not lead back to it.
    pub fn blocks_owner(&self) -> bool {
        self.meant == OwnerState::Waiting && self.reference.blocks()
    }

    /// The reference as it should have been written. Corrections come only from the object that has
    /// the reference's UID.
    pub fn corrected(&self) -> OwnerRef {
        match (&self.flaw, &self.owner) {
            (Some(Flaw::Unresolvable), Some(owner)) => OwnerRef {
                api_version: owner.resource.api_version().into(),
                kind: owner.resource.kind.clone(),
                name: owner.name.clone(),
                ..self.reference.clone()
            },
            _ => self.reference.clone(),
        }
    }

    /// Whether the collector, given the corrected reference, would do what its author meant.
    fn is_fixable(&self, context: &Context<'_>, dependent: &Object) -> bool {
        match (&self.flaw, &self.owner) {
            _ if self.standing == OwnerState::Unknown => false,
            (None, _) => true,
            (Some(Flaw::Unresolvable), None) => {
                namesake(context, dependent, &self.reference).is_none()
            }
            (Some(Flaw::Unresolvable), Some(owner)) => {
                match (&owner.namespace, &dependent.namespace) {
                    (Some(_), None) => false,
                    (Some(of_owner), Some(of_dependent)) => {
                        of_owner == of_dependent || self.standing != OwnerState::Solid
                    }
                    (None, _) => true,
                }
            }
            (Some(_), _) => false,
        }
    }

    fn as_bad(&self, context: &Context<'_>, dependent: &Object) -> BadReference {
        let meant = match (&self.owner, self.standing) {
            (Some(owner), _) => IntendedOwner::Owner(owner.clone()),
            (None, OwnerState::Unknown) => IntendedOwner::Unseen,
            (None, _) => namesake(context, dependent, &self.reference)
                .map_or(IntendedOwner::Nothing, IntendedOwner::Namesake),
        };
        BadReference {
            reference: self.reference.clone(),
            meant,
        }
    }
}

/// An object that looks like the owner but has another UID, as after a restore from a backup.
pub fn namesake(context: &Context<'_>, dependent: &Object, reference: &OwnerRef) -> Option<Obj> {
    let types = context
        .view
        .discovery()
        .preferred()
        .iter()
        .filter(|resource| resource.is_spelt_like(&reference.kind));
    let mut found = types.filter_map(|resource| {
        context
            .view
            .named(
                resource,
                dependent.namespace(),
                &reference.name,
                Depth::Metadata,
            )
            .ok()?
    });
    found.find(|other| other.uid != reference.uid)
}

/// The cause at a dependent with flawed references.
pub fn flaw(
    context: &Context<'_>,
    dependent: &Obj,
    readings: &[OwnerRefReading],
    repair: OwnerRefRepair,
) -> Cause {
    let flawed = || readings.iter().filter(|reading| reading.flaw.is_some());
    let has_invalid_scope = flawed().any(|reading| reading.flaw == Some(Flaw::InvalidScope));
    let references = flawed()
        .map(|reading| reading.as_bad(context, dependent))
        .collect();
    FlawedReferences {
        references,
        has_invalid_scope,
        repair,
    }
    .at(dependent)
    .certain_if(has_invalid_scope || context.view.discovery().complete)
}

/// How to get past the flawed references that stop the collector from taking `steps`. `None` if no
/// reference has a flaw.
pub fn repair(
    simulation: &Simulation<'_>,
    dependent: &Obj,
    readings: &[OwnerRefReading],
    steps: &[Action],
) -> Option<OwnerRefRepair> {
    readings.iter().find(|reading| reading.flaw.is_some())?;
    let stays = readings
        .iter()
        .any(|reading| reading.standing == OwnerState::Solid);
    // The collector would overlook a live owner that is misnamed, and delete what belongs to that
    // owner.
    let has_hidden_owner = !stays
        && readings
            .iter()
            .any(|reading| reading.meant == OwnerState::Solid);
    let is_fixable = !has_hidden_owner
        && readings
            .iter()
            .all(|reading| reading.is_fixable(simulation.context, dependent));
    let is_awaited = readings
        .iter()
        .any(|reading| reading.standing == OwnerState::Waiting || reading.blocks_owner());
    Some(if !is_awaited {
        OwnerRefRepair::Leaked {
            may_delete: is_fixable && !is_vital(dependent),
        }
    } else if is_fixable {
        OwnerRefRepair::Collect {
            steps: steps.to_vec(),
            stays,
        }
    } else {
        OwnerRefRepair::Unblock(unblocked(readings))
    })
}

/// The references, with `blockOwnerDeletion` turned off for each owner that is waiting.
fn unblocked(readings: &[OwnerRefReading]) -> Vec<OwnerRef> {
    let unblock = |reading: &OwnerRefReading| {
        if reading.meant == OwnerState::Waiting {
            reading.reference.unblocked()
        } else {
            reading.reference.clone()
        }
    };
    readings.iter().map(unblock).collect()
}

/// Whether the object is a PVC, a PV, a Namespace or a CRD. Too much is lost with one of those for
/// a fix to delete it just because of a broken reference.
pub fn is_vital(object: &Object) -> bool {
    object.is_any(&[Type::CLAIM, Type::VOLUME, Type::NAMESPACE, Type::CRD])
}
