//! Reads the bodies of a PersistentVolume (PV) and of its PersistentVolumeClaim (PVC).

use k8s_openapi::api::core::v1::ObjectReference;

use crate::api::{Fields, Json, Object, Time, Type};

const CAPACITY: &str = "/spec/capacity/storage";
/// The size of a bound PVC.
pub const CLAIMED_SIZE: &str = "/status/capacity/storage";

pub const FIELDS: [Fields; 2] = [
    Fields::of(Type::CLAIM, &["/spec/volumeName", CLAIMED_SIZE]),
    Fields::of(
        Type::VOLUME,
        &[
            CAPACITY,
            "/metadata/annotations/pv.kubernetes.io~1migrated-to",
            "/metadata/annotations/pv.kubernetes.io~1provisioned-by",
            "/spec/claimRef",
            "/spec/csi/driver",
            "/spec/csi/volumeHandle",
            "/spec/persistentVolumeReclaimPolicy",
            "/status/phase",
            "/status/lastPhaseTransitionTime",
        ],
    ),
];

/// The finalizer with which a CSI provisioner holds a PV until it has destroyed the disk.
pub const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

/// The name of the PV that a PVC is bound to.
pub fn name_in(claim: &Object) -> Option<&str> {
    claim.body().some_text("/spec/volumeName")
}

pub fn claim_ref(volume: &Object) -> ObjectReference {
    volume.body().typed("/spec/claimRef")
}

/// The namespace and the name of the PVC in the PV's `claimRef`.
pub fn claim_named_by(volume: &Object) -> Option<(String, String)> {
    let named = claim_ref(volume);
    named.namespace.zip(named.name)
}

/// Whether the PV's `claimRef` names this PVC. UIDs are compared only if both are known.
pub fn is_bound_to(volume: &Object, claim: &Object) -> bool {
    let ObjectReference {
        namespace,
        name,
        uid,
        ..
    } = claim_ref(volume);
    namespace.as_deref() == claim.namespace()
        && name.is_some_and(|name| name == claim.name)
        && uid
            .zip(claim.known_uid())
            .is_none_or(|(named, own)| named == own)
}

/// The PV's size, such as `100Gi`.
pub fn capacity(volume: &Object) -> Option<&str> {
    volume.body().some_text(CAPACITY)
}

/// The CSI driver and the volume handle, which together name the PV's disk.
pub fn disk(volume: &Object) -> Option<(String, String)> {
    let text = |path| volume.body().some_text(path).map(str::to_owned);
    text("/spec/csi/driver").zip(text("/spec/csi/volumeHandle"))
}

pub fn reclaim_policy(volume: &Object) -> &str {
    volume.body().text("/spec/persistentVolumeReclaimPolicy")
}

pub fn is_destroyed_on_release(volume: &Object) -> bool {
    reclaim_policy(volume) == "Delete"
}

/// Whether the PV is Released with the reclaim policy Delete. Its deletion is then pending, even if
/// it has no deletionTimestamp.
pub fn awaits_destruction(volume: &Object) -> bool {
    is_destroyed_on_release(volume) && volume.body().text("/status/phase") == "Released"
}

/// Since when the PV has been waiting to be destroyed. `None` if it is not waiting for that.
pub fn released_at(volume: &Object) -> Option<Time> {
    if !volume.is(Type::VOLUME) {
        return None;
    }
    volume
        .body()
        .time("/status/lastPhaseTransitionTime")
        .filter(|_| awaits_destruction(volume))
}

/// Whether a program outside Kubernetes reclaims the PV: a CSI driver, also one that has taken over
/// from a built-in plugin, or another external provisioner.
pub fn has_external_provisioner(volume: &Object) -> bool {
    let provisioner = volume.annotation("pv.kubernetes.io/provisioned-by");
    is_csi(volume)
        || volume.annotation("pv.kubernetes.io/migrated-to").is_some()
        || provisioner.is_some_and(|name| !name.starts_with("kubernetes.io/"))
}

pub fn is_csi(volume: &Object) -> bool {
    volume.body().some_text("/spec/csi/driver").is_some()
}
