//! Objects that have lost what looked after them: a finalizer's controller, a backend, a namespace
//! or an owner. The model's own rules decide each, as they do in a diagnosis.

use super::{REGISTRATIONS, is_gone};
use crate::api::{Name, Obj, Type};
use crate::attribution::Controller;
use crate::causes::{
    Absence, Certainty, ControllerFault, ControllerState, Fault, Leftover, LeftoverDetail,
    OwnerRefRepair,
};
use crate::model::{
    Context, OwnerState, Scope, Simulation, flawed_reference, has_flawed_reference,
    is_orphaned_by_namespace, is_third_party, never_deleted_orphan, orphan_cause,
    read_owner_reference, registered_services,
};
use crate::snapshot::{Gap, GapReason, GapSubject, NotAvailable, Seen};

/// `controller-missing`: a leftover for each finalizer that nobody serves, and a gap for each whose
/// controller can neither be found nor ruled out.
pub fn without_controller(context: &Context<'_>, object: &Obj) -> Vec<Seen<Leftover>> {
    let view = context.view;
    let finalizers = object
        .finalizers
        .iter()
        .map(Name::as_str)
        .chain(object.spec_finalizers());
    let finalizers: Vec<&str> = finalizers
        .filter(|name| is_third_party(object, name))
        .collect();
    if finalizers.is_empty() {
        return Vec::new();
    }
    let held = match view.whole(object) {
        Ok(held) => held,
        Err(unseen) => return vec![Err(unseen)],
    };
    let mut found = Vec::new();
    for finalizer in finalizers {
        let attribution = context.attributions.of(view, &held, finalizer, None);
        // A lock that somebody set by hand never had a controller, and is doing its job.
        let is_lock = attribution.looks_like_lock && attribution.clues.came_from_manifest();
        match &attribution.controller {
            _ if is_lock && held.deletion.is_none() => {}
            Controller::Missing => {
                let absence = Absence {
                    is_proven: true,
                    looks_like_lock: attribution.looks_like_lock,
                    dying_crd: context.crd_of(&held).filter(|crd| crd.deletion.is_some()),
                };
                let fault = ControllerFault {
                    finalizer: finalizer.into(),
                    state: ControllerState::Missing(absence),
                    candidates: Vec::new(),
                    background: attribution.evidence.to_vec(),
                    cannot_be_recreated: false,
                    way_out_is_ruled_out: false,
                };
                found.push(Ok(
                    LeftoverDetail::ControllerMissing(fault.at(&held)).of(&held)
                ));
            }
            Controller::OutOfSight(reason) if attribution.gaps.is_empty() => {
                let why = GapReason::OutOfSight(reason.clone());
                found.push(Err(GapSubject::Controller(finalizer.into())
                    .because(why)
                    .into()));
            }
            Controller::OutOfSight(_) => {
                found.extend(attribution.gaps.iter().map(|gap| Err(gap.clone().into())));
            }
            Controller::Pending
            | Controller::Workloads(_)
            | Controller::Outside
            | Controller::LapsedLease(_) => {}
        }
    }
    found
}

/// `backend-removed`, for a Service in the scope. A webhook that fails open counts too: it blocks
/// nothing, and is left over all the same.
pub fn without_backend(
    present: &Simulation<'_>,
    scope: &Scope,
    object: &Obj,
) -> Seen<Option<Leftover>> {
    if !object.is_any(&REGISTRATIONS) {
        return Ok(None);
    }
    let view = present.context.view;
    let registration = &view.whole(object)?;
    let mut unseen = None;
    for service in registered_services(registration) {
        if scope
            .namespace()
            .is_some_and(|namespace| namespace != service.namespace)
        {
            continue;
        }
        match is_gone(view, Type::SERVICE, &service.namespace, &service.name, None) {
            Ok(false) => {}
            Ok(true) => {
                return Ok(present.dead_backend(registration, &service).map(|backend| {
                    let is_lost = backend.is_lost();
                    let leftover = LeftoverDetail::BackendGone(backend).of(registration);
                    Leftover {
                        home: Some(service.namespace.into()),
                        ..leftover.certain_if(is_lost)
                    }
                }));
            }
            Err(why) => unseen = Some(why),
        }
    }
    unseen.map_or(Ok(None), Err)
}

/// `orphaned-by-namespace`.
pub fn without_namespace(present: &Simulation<'_>, object: &Obj) -> Option<Leftover> {
    // A namespace that was made during the reading may be missing from the list of Namespaces.
    let is_new = object.deletion.is_none() && object.created >= Some(present.context.view.now());
    if !is_orphaned_by_namespace(present.context, object) || is_new {
        return None;
    }
    let cause = match object.deletion {
        None => never_deleted_orphan(present, object),
        Some(_) => orphan_cause(present, object, None, &[])?,
    };
    Some(LeftoverDetail::NamespaceGone(cause).of(object))
}

/// `owner-ref-unresolvable`: every owner is gone, and the garbage collector cannot tell.
pub fn without_owner(present: &Simulation<'_>, object: &Obj) -> Seen<Option<Leftover>> {
    let context = present.context;
    if object.deletion.is_some()
        || !has_flawed_reference(context, object)
        || context.owners_of(object).next().is_some()
    {
        return Ok(None);
    }
    let owners = object.owners.iter();
    let readings: Vec<_> = owners
        .map(|owner| read_owner_reference(present, object, owner))
        .collect();
    // A cluster with leftovers often has a dead API too, which must not hide all its other ones.
    let is_dead_api = |gap: &Gap| matches!(gap.what, GapSubject::Api(..));
    for reading in &readings {
        match &reading.unseen {
            None if reading.standing == OwnerState::Dangling => {}
            None => return Ok(None),
            Some(NotAvailable::Gap(gap))
                if is_dead_api(gap)
                    && context
                        .sweep(&Scope::Everywhere)
                        .gaps
                        .iter()
                        .all(is_dead_api) => {}
            Some(unseen) => return Err(unseen.clone()),
        }
    }
    let repair = OwnerRefRepair::Leaked { may_delete: false };
    let cause = flawed_reference(context, object, &readings, repair);
    let is_certain =
        cause.certainty == Certainty::Certain && readings.iter().all(|it| it.unseen.is_none());
    Ok(Some(
        LeftoverDetail::OwnerGone(cause)
            .of(object)
            .certain_if(is_certain),
    ))
}
