//! A CRD waits for its instances, which the API server itself deletes, past admission.

use super::conversion;
use super::requests;
use crate::change::Change;
use crate::model::{Deleter, Effect, Rule, VerdictBuilder, WaitReason};

/// Mirrors the CRD finalizer's `sync`.
pub fn await_instances(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, definition) = (verdict.simulation, verdict.object());
    let (instances, unconvertible) = simulation.context.instances(definition);
    match unconvertible.zip(simulation.context.defined_by(definition)) {
        Some((failure, resource)) if instances.items.is_empty() => {
            verdict.blame_any(conversion::cause(simulation, resource, Some(&failure)))
        }
        _ => verdict.add_gaps(instances.unseen),
    }
    let write_status = |verdict: &mut VerdictBuilder<'_>, is_overdue| {
        let wake = vec![Change::Nudge.to(definition)];
        requests::CRD_STATUS
            .on(definition)
            .overdue(is_overdue)
            .woken_by(wake)
            .check(verdict);
    };
    // An instance that is being deleted has its own causes, whether or not the first write still
    // passes.
    let has_begun = instances
        .items
        .iter()
        .all(|instance| simulation.is_deleting(instance));
    if !has_begun && verdict.is_clear() {
        write_status(verdict, false);
    }
    if verdict.is_clear() {
        instances.items.iter().for_each(|instance| {
            verdict.wait(instance, WaitReason::Instance, Rule::Delete(Deleter::Crd))
        });
    }
    if verdict.is_clear() {
        write_status(verdict, verdict.is_unexplained());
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
