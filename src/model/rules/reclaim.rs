//! What Kubernetes deletes once the object that it was bound to is gone: a PV after its PVC, and a
//! Pod after its Node.

use super::control_plane;
use crate::model::operators::served;
use crate::model::{Effect, VerdictBuilder};

/// Mirrors `reclaimVolume`, and the CSI provisioner's `syncVolume`.
pub fn delete_volume(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    if simulation.records_needs()
        && let Some(provisioner) = simulation.context.provisioner_of(object)
    {
        served::record_needs(verdict, &provisioner.workloads());
    }
    verdict.then(Effect::delete(None));
}

/// Mirrors `gcOrphaned`, which does not wait for the containers to stop.
pub fn delete_orphaned_pod(verdict: &mut VerdictBuilder<'_>) {
    if !control_plane::is_stopped(verdict.simulation, verdict.object()) {
        verdict.then(Effect::delete(None));
    }
}
