//! The deletion of a CRD. Its finalizer stays until all its instances are gone. The API server
//! deletes those itself, so the deletes do not pass through admission.

use super::conversion;
use super::requests;
use crate::change::Change;
use crate::model::{Deleter, Effect, Rule, VerdictBuilder, WaitReason};

/// The rule for the CRD's clean-up finalizer. Mirrors the CRD finalizer's `sync`.
pub fn await_instances(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, crd) = (verdict.simulation, verdict.object());
    let (instances, unconvertible) = simulation.context.instances(crd);
    match unconvertible.zip(simulation.context.defined_by(crd)) {
        Some((failure, resource)) if instances.items.is_empty() => {
            verdict.blame_any(conversion::cause(simulation, resource, Some(&failure)))
        }
        _ => verdict.add_gaps(instances.unseen),
    }
    let write_status = |verdict: &mut VerdictBuilder<'_>, is_overdue| {
        let wake = vec![Change::Nudge.to(crd)];
        requests::CRD_STATUS
            .on(crd)
            .overdue(is_overdue)
            .woken_by(wake)
            .check(verdict);
    };
    // The API server writes the CRD's status before it deletes any instance. Once all instances are
    // being deleted, that first write no longer matters, and each has its own causes.
    let has_begun = instances
        .items
        .iter()
        .all(|instance| simulation.is_deleting(instance));
    if !has_begun && verdict.is_clear() {
        write_status(verdict, false);
    }
    if verdict.is_clear() {
        for instance in &instances.items {
            verdict.wait(instance, WaitReason::Instance, Rule::Delete(Deleter::Crd));
        }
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
