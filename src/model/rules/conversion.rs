//! Conversion webhooks, here called converters.
//!
//! The API server calls a CRD's converter to translate an object between the stored version and
//! another. An object that cannot be converted can be neither deleted nor updated, in any version.
//! This typically happens when an operator is uninstalled before its custom resources.

use std::rc::Rc;

use super::backend::BackendObjects;
use crate::api::{Discovery, Fields, Json, Obj, Object, Resource, Type};
use crate::causes::{Cause, ConverterUnreachable, DeadBackend, Fault};
use crate::model::{Repair, Simulation, VerdictBuilder};
use crate::snapshot::Failure;

pub const FIELDS: &[Fields] = &[Fields::of(
    Type::CRD,
    &[
        "/spec/group",
        "/spec/names",
        "/spec/scope",
        "/spec/versions/*/name",
        "/spec/versions/*/served",
        "/spec/versions/*/storage",
        "/spec/conversion/strategy",
        "/spec/conversion/webhook/clientConfig/service",
        "/status/conditions",
        "/status/storedVersions",
    ],
)];

const SERVICE: &str = "/spec/conversion/webhook/clientConfig/service";

/// Whether the type is a custom one with several versions. This needs only discovery, for a search
/// of all types that cannot afford to read every CRD.
pub fn may_be_converted(discovery: &Discovery, resource: &Resource) -> bool {
    !resource.is_built_in() && discovery.versions_of(resource).count() > 1
}

/// Blames the object's converter if a request on the object would fail in it. Mirrors
/// `crConverter.ConvertToVersion`, through which every read and write of the type goes.
pub fn check(verdict: &mut VerdictBuilder<'_>, object: &Obj) {
    let (simulation, view) = (verdict.simulation, verdict.simulation.context.view);
    if object.resource.is_built_in() {
        return;
    }
    let Some(preferred) = view
        .discovery()
        .by_plural(&object.resource.group, &object.resource.plural)
    else {
        return;
    };
    let crd = view
        .get(Type::CRD, None, &preferred.qualified())
        .ok()
        .flatten();
    // An object can still be stored in a version that is no longer served.
    match crd.as_ref().and_then(|crd| converter(simulation, crd)) {
        Some(converter) => converter.require(verdict),
        None if may_be_converted(view.discovery(), &object.resource) => {}
        None => return,
    }
    let is_dead = |simulation: &Simulation<'_>| {
        crd.as_ref()
            .is_some_and(|crd| dead_converter(simulation, crd).is_some())
    };
    // A ready endpoint does not show that the converter works: its certificate may have expired.
    let is_by_url = crd
        .as_ref()
        .is_none_or(|crd| is_converted_by_webhook(crd) && crd.body().at(SERVICE).is_null());
    let has_other_stored_version = crd.as_ref().is_some_and(|crd| {
        let mut stored = crd.body().texts("/status/storedVersions");
        is_converted_by_webhook(crd) && stored.any(|version| version != preferred.version)
    });
    let is_in_doubt = *preferred != object.resource
        || is_dead(simulation)
        || is_by_url
        || has_other_stored_version;
    if is_in_doubt && let Some(failure) = view.conversion_failure(preferred, object) {
        return verdict.blame_any(cause(simulation, preferred, Some(&failure)));
    }
    // The object could be read, so the converter works now or is not needed. The simulated deletion
    // may still take the converter away.
    if has_other_stored_version
        && is_dead(simulation)
        && !is_dead(&Simulation::present(simulation.context))
    {
        verdict.blame_any(cause(simulation, preferred, None).map(Cause::likely));
    }
}

fn is_converted_by_webhook(crd: &Object) -> bool {
    crd.body().text("/spec/conversion/strategy") == "Webhook"
}

/// What is wrong with a CRD's converter, if it has one.
pub fn dead_converter(simulation: &Simulation<'_>, crd: &Obj) -> Option<DeadBackend> {
    let dead = converter(simulation, crd)?.state(simulation).dead()?;
    (!simulation.has_stopped_conversion(crd)).then_some(dead)
}

fn converter(simulation: &Simulation<'_>, crd: &Obj) -> Option<Rc<BackendObjects>> {
    is_converted_by_webhook(crd)
        .then(|| simulation.context.serving(crd, &crd.body().typed(SERVICE)))
}

/// The cause at the type's CRD. `None` if a plan has turned the conversion off.
pub fn cause(
    simulation: &Simulation<'_>,
    resource: &Resource,
    failure: Option<&Failure>,
) -> Option<Cause> {
    fault(simulation, resource, failure).map(|(fault, crd)| fault.at(&crd))
}

/// As `cause`, but returns the fault and the CRD apart, for a caller that amends the fault.
pub fn fault(
    simulation: &Simulation<'_>,
    resource: &Resource,
    failure: Option<&Failure>,
) -> Option<(ConverterUnreachable, Obj)> {
    let name = resource.qualified();
    let crd = match simulation.context.view.get(Type::CRD, None, &name) {
        _ if simulation.has(&Repair::Unconverted(name.as_str().into())) => return None,
        Ok(Some(crd)) => crd,
        Ok(None) | Err(_) => {
            Object::unread("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name)
        }
    };
    let backend = dead_converter(simulation, &crd);
    let crd_is_deleted = simulation.is_deleting(&crd);
    Some((
        ConverterUnreachable {
            backend,
            failure: failure.cloned(),
            crd_is_deleted,
            stops_collector: false,
        },
        crd,
    ))
}

/// A likely cause for each converter in the cluster whose backend is dead.
pub fn dead_converters(simulation: &Simulation<'_>) -> Vec<Cause> {
    let view = simulation.context.view;
    let versioned = simulation
        .context
        .deletable_types()
        .filter(|resource| may_be_converted(view.discovery(), resource));
    let is_dead = |name: &str| {
        view.get(Type::CRD, None, name)
            .ok()
            .flatten()
            .is_some_and(|crd| dead_converter(simulation, &crd).is_some())
    };
    versioned
        .filter(|resource| is_dead(&resource.qualified()))
        .filter_map(|resource| cause(simulation, resource, None).map(Cause::likely))
        .collect()
}
