//! Checks an object's ownerReferences before any owner is deleted, as for a manifest or an audit.
//!
//! A reference that the garbage collector cannot follow will block a later deletion. One that leads
//! to no owner makes the collector take that owner for gone.

use super::reference::{self, Lookup, lookup, owner_by_uid};
use crate::api::{Mapping, Obj, Object, OwnerRef};
use crate::causes::{Cause, OwnerRefMistake, OwnerRefRepair, Warning, WarningDetail};
use crate::model::{Context, Simulation};

/// Whether the garbage collector cannot follow one of the object's references. This reads no owner,
/// so it is cheap enough to ask of every object.
pub fn has_flawed_reference(context: &Context<'_>, object: &Object) -> bool {
    object.owners.iter().any(|owner| {
        match context
            .view
            .discovery()
            .map(&owner.api_version, &owner.kind)
        {
            Mapping::Served(resource) => resource.namespaced && object.namespace.is_none(),
            Mapping::Unserved => true,
            Mapping::Unknown => matches!(lookup(context, object, owner), Lookup::Unresolvable),
            Mapping::ListKind | Mapping::Stale(_) => false,
        }
    })
}

/// Returns the cause that would stop the garbage collector. If there is none, returns a warning for
/// each reference that wrongly makes it take the owner for gone.
pub fn lint_owner_refs(context: &Context<'_>, object: &Obj) -> (Option<Cause>, Vec<Warning>) {
    if has_flawed_reference(context, object) {
        return (Some(flaw(context, object)), Vec::new());
    }
    let absent = object
        .owners
        .iter()
        .filter(|owner| matches!(lookup(context, object, owner), Lookup::Absent));
    let is_only_owner = absent.clone().count() == object.owners.len();
    let surprise = |owner: &OwnerRef| {
        let mistake = mistake(context, object, owner)?;
        Some(
            WarningDetail::Misnamed {
                reference: owner.clone(),
                mistake,
                is_only_owner,
            }
            .about(object),
        )
    };
    (None, absent.filter_map(surprise).collect())
}

/// The cause for the flawed references, with corrected ones if those would have no flaw.
fn flaw(context: &Context<'_>, object: &Obj) -> Cause {
    let simulation = Simulation::present(context);
    let readings: Vec<_> = object
        .owners
        .iter()
        .map(|owner| reference::read(&simulation, object, owner))
        .collect();

    let corrected: Vec<OwnerRef> = readings
        .iter()
        .map(reference::OwnerRefReading::corrected)
        .collect();
    let trial = Object {
        owners: corrected.clone().into(),
        ..Object::clone(object)
    };
    let is_corrected = !has_flawed_reference(context, &trial);
    let corrected = (is_corrected && object.known_uid().is_some()).then_some(corrected);
    reference::flaw(
        context,
        object,
        &readings,
        OwnerRefRepair::Beforehand(corrected),
    )
}

/// Why a reference leads to no owner. `None` if the owner has simply been deleted.
fn mistake(
    context: &Context<'_>,
    object: &Object,
    reference: &OwnerRef,
) -> Option<OwnerRefMistake> {
    match owner_by_uid(context, object, reference) {
        Ok(Some(owner)) if owner.namespace.is_some() && owner.namespace != object.namespace => {
            Some(OwnerRefMistake::OtherNamespace(owner))
        }
        Ok(Some(owner)) => Some(OwnerRefMistake::OtherObject(owner)),
        _ => reference::namesake(context, object, reference).map(|_| OwnerRefMistake::EarlierUid),
    }
}
