//! The attach/detach controller, which deletes a VolumeAttachment once no Pod on its Node uses the
//! volume. The driver's attacher then detaches the disk, and removes its finalizer.

use super::control_plane;
use crate::model::{Effect, Hold, VerdictBuilder, WaitReason};

/// Mirrors the controller's `reconcile`, and the CSI plugin's `Detach`. The Node's
/// `status.volumesInUse` only delays that: a kubelet unmounts the volumes of a Pod that has
/// stopped, and a volume is detached by force from a Node that is not ready.
pub fn delete_attachment(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, attachment) = (verdict.simulation, verdict.object());
    let pods = simulation.context.pods_attached_by(attachment);
    verdict.add_gaps(pods.unseen);
    let going = pods
        .items
        .iter()
        .map(|pod| Some((pod, simulation.leaving_through(pod)?)));
    let Some(going) = going.collect::<Option<Vec<_>>>() else {
        return;
    };
    // A Pod lets go of its volumes when its containers stop, whatever finalizers it has.
    for (pod, through) in going {
        if !simulation.is_deleting(pod) || simulation.holds(pod).contains(&Hold::Containers) {
            verdict.wait(pod, WaitReason::User, through);
        }
    }
    if !control_plane::is_stopped(simulation, attachment) {
        verdict.then(Effect::delete(None));
    }
}
