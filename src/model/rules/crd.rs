//! A CRD waits for its instances, which the API server itself deletes, past admission.

use super::conversion;
use super::requests;
use crate::api::CRD_CLEANUP;
use crate::model::{Deleter, Effect, Link, Rule, VerdictBuilder};

/// Mirrors the CRD finalizer's `sync`.
pub fn await_instances(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, definition) = (verdict.simulation, verdict.object());
    let (instances, unconvertible) = simulation.context.instances(definition);
    match unconvertible.zip(simulation.context.defined_by(definition)) {
        Some((failure, resource)) if instances.items.is_empty() => {
            verdict.blame_any(conversion::cause(simulation, resource, Some(&failure)))
        }
        _ => verdict.doubt(instances.unseen),
    }
    for instance in &instances.items {
        verdict.wait(instance, Link::Instance, Rule::Delete(Deleter::Crd));
    }
    if verdict.is_clear() {
        requests::UPDATE.on(definition).removing(CRD_CLEANUP).overdue(verdict.is_unexplained()).check(verdict);
    }
    verdict.then(Effect::Release);
}

/// Mirrors `deleteInstances`.
pub fn delete_instance(verdict: &mut VerdictBuilder<'_>) {
    if !verdict.simulation.is_deleting(verdict.object()) {
        conversion::check(verdict, verdict.object());
        verdict.then(Effect::delete(None));
    }
}
