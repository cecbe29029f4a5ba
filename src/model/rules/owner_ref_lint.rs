//! What an object's ownerReferences would lead to, judged before any owner is deleted.

use super::reference::{self, Lookup, lookup, owner_by_uid};
use crate::api::{Mapping, Obj, Object, OwnerRef};
use crate::causes::{Cause, OwnerRefMistake, OwnerRefRepair, Warning, WarningDetail};
use crate::model::{Context, Simulation};

/// Whether the collector cannot follow some reference. Needs no read, so it can be asked of every
/// object.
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
            Mapping::Phantom | Mapping::Stale(_) => false,
        }
    })
}

/// The flaw that would stop the collector, or else the references that make it take the owner for
/// gone.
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

fn flaw(context: &Context<'_>, object: &Obj) -> Cause {
    let simulation = Simulation::present(context);
    let readings: Vec<_> = object
        .owners
        .iter()
        .map(|owner| reference::read(&simulation, object, owner))
        .collect();

    let mended: Vec<OwnerRef> = readings
        .iter()
        .map(reference::OwnerRefReading::mended)
        .collect();
    let is_mended = !has_flawed_reference(
        context,
        &Object {
            owners: mended.clone().into(),
            ..Object::clone(object)
        },
    );
    let mended = (is_mended && object.known_uid().is_some()).then_some(mended);
    reference::flaw(
        context,
        object,
        &readings,
        OwnerRefRepair::Beforehand(mended),
    )
}

/// `None` where the owner has simply been deleted.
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
