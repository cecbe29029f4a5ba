//! Reads the body of a VolumeSnapshotContent, or of a VolumeGroupSnapshotContent. Each stands for a
//! snapshot in a storage system, and is bound to a namespaced object as a PV is to its PVC.

use k8s_openapi::api::core::v1::ObjectReference;

use super::{Json, Object};
use crate::api::{Fields, Type};

const SNAPSHOT_REF: &str = "/spec/volumeSnapshotRef";
const GROUP_REF: &str = "/spec/volumeGroupSnapshotRef";
const POLICY: &str = "/spec/deletionPolicy";

pub const FIELDS: [Fields; 2] = [
    Fields::of(Type::SNAPSHOT_CONTENT, &[SNAPSHOT_REF, POLICY]),
    Fields::of(Type::GROUP_SNAPSHOT_CONTENT, &[GROUP_REF, POLICY]),
];

pub const SNAPSHOT: Type = Type {
    plural: "volumesnapshots",
    ..Type::SNAPSHOT_CONTENT
};
pub const GROUP_SNAPSHOT: Type = Type {
    plural: "volumegroupsnapshots",
    ..Type::GROUP_SNAPSHOT_CONTENT
};

/// The type of the object that a content is bound to, and the field that names it.
pub fn binding(content: &Object) -> (Type, &'static str) {
    if content.is(Type::SNAPSHOT_CONTENT) {
        (SNAPSHOT, SNAPSHOT_REF)
    } else {
        (GROUP_SNAPSHOT, GROUP_REF)
    }
}

/// The snapshot that the content is for. The reference has a UID once the two have been bound.
pub fn snapshot_ref(content: &Object) -> ObjectReference {
    content.body().typed(binding(content).1)
}

pub fn is_destroyed_with_its_snapshot(content: &Object) -> bool {
    content.body().text(POLICY) == "Delete"
}
