//! What an object's ownerReferences would lead to, judged before any owner is deleted.

use super::reference::{self, Lookup, lookup, owner_by_uid};
use crate::api::{Mapping, Obj, Object, OwnerRef};
use crate::causes::{Cause, Level, Notice, Remedy, Warning};
use crate::change::Change;
use crate::model::{Context, Simulation};

/// Whether the collector cannot follow some reference. Needs no read, so it can be asked of every object.
pub fn has_flawed_reference(context: &Context<'_>, object: &Object) -> bool {
    object.owners.iter().any(|owner| match context.view.discovery().map(&owner.api_version, &owner.kind) {
        Mapping::Served(resource) => resource.namespaced && object.namespace.is_none(),
        Mapping::Unserved => true,
        Mapping::Unknown => matches!(lookup(context, object, owner), Lookup::Unresolvable),
        Mapping::Phantom | Mapping::Stale(_) => false,
    })
}

/// The flaw that would stop the collector, or else the references that make it take the owner for gone.
pub fn lint_owner_refs(context: &Context<'_>, object: &Obj) -> (Option<Cause>, Vec<Warning>) {
    if has_flawed_reference(context, object) {
        return (Some(flaw(context, object)), Vec::new());
    }
    let absent = object.owners.iter().filter(|owner| matches!(lookup(context, object, owner), Lookup::Absent));
    let fate = if absent.clone().count() == object.owners.len() { "delete the object" } else { "drop the reference" };
    let surprise = |owner: &OwnerRef| {
        let summary =
            format!("its ownerReference {}, so the garbage collector will {fate}", mistake(context, object, owner)?);
        Some(Warning::new(Notice::CollectedBySurprise, object, summary))
    };
    (None, absent.filter_map(surprise).collect())
}

fn flaw(context: &Context<'_>, object: &Obj) -> Cause {
    let simulation = Simulation::present(context);
    let readings: Vec<_> = object.owners.iter().map(|owner| reference::read(&simulation, object, owner)).collect();
    let cause = reference::flaw(context, object, &readings)
        .because("a foreground delete of its owner hangs if the reference blocks; any other delete leaks it");
    let mended: Vec<OwnerRef> = readings.iter().map(reference::Reading::mended).collect();
    let is_mended = !has_flawed_reference(context, &Object { owners: mended.clone().into(), ..Object::clone(object) });
    match Remedy::new(
        Level::Manual,
        "mend the reference, here and in whatever writes it",
        vec![Change::SetOwners(mended).to(object)],
    ) {
        _ if !is_mended || object.known_uid().is_none() => {
            cause.remedy(Remedy::advice("correct or remove the reference, in whatever writes it"))
        }
        mend => cause.remedy(mend),
    }
}

/// `None` where the owner has simply been deleted.
fn mistake(context: &Context<'_>, object: &Object, reference: &OwnerRef) -> Option<String> {
    let said = format!("{} {}", reference.kind, reference.name);
    match owner_by_uid(context, object, reference) {
        Ok(Some(owner)) if owner.namespace.is_some() && owner.namespace != object.namespace => {
            Some(format!("names {owner}, in another namespace"))
        }
        Ok(Some(owner)) => Some(format!("says {said}, and that UID belongs to {owner}")),
        _ => reference::namesake(context, object, reference).map(|_| format!("has the UID of an earlier {said}")),
    }
}
