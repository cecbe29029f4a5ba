//! Reads a StorageClass or a VolumeSnapshotClass. Until a PVC or a snapshot is bound, its class is
//! all that says whether its data will outlive it.

use super::{Fields, Json, Object, Type, stored_snapshot};

const STORAGE_CLASS: Type = Type {
    plural: "storageclasses",
    ..Type::CSI_DRIVER
};
const SNAPSHOT_CLASS: Type = Type {
    plural: "volumesnapshotclasses",
    ..Type::SNAPSHOT_CONTENT
};

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::CLAIM, &[OF_CLAIM.named_at]),
    Fields::of(Type::VOLUME, &[OF_CLAIM.named_at]),
    Fields::of(stored_snapshot::SNAPSHOT, &[OF_SNAPSHOT.named_at]),
    Fields::of(
        STORAGE_CLASS,
        &[
            OF_CLAIM.policy,
            "/metadata/annotations/storageclass.kubernetes.io~1is-default-class",
        ],
    ),
    Fields::of(
        SNAPSHOT_CLASS,
        &[
            OF_SNAPSHOT.policy,
            "/metadata/annotations/snapshot.storage.kubernetes.io~1is-default-class",
        ],
    ),
];

pub fn is_storage_class(object: &Object) -> bool {
    object.is_any(&[STORAGE_CLASS, SNAPSHOT_CLASS])
}

/// The class that a PVC or a PV names.
pub fn name_in(object: &Object) -> Option<&str> {
    object.body().some_text(OF_CLAIM.named_at)
}

/// How a PVC or a snapshot is tied to its class.
pub struct ClassFields {
    pub class: Type,
    named_at: &'static str,
    default_mark: &'static str,
    policy: &'static str,
}

const OF_CLAIM: ClassFields = ClassFields {
    class: STORAGE_CLASS,
    named_at: "/spec/storageClassName",
    default_mark: "storageclass.kubernetes.io/is-default-class",
    policy: "/reclaimPolicy",
};

const OF_SNAPSHOT: ClassFields = ClassFields {
    class: SNAPSHOT_CLASS,
    named_at: "/spec/volumeSnapshotClassName",
    default_mark: "snapshot.storage.kubernetes.io/is-default-class",
    policy: "/deletionPolicy",
};

impl ClassFields {
    /// `None` unless the object is a PVC or a VolumeSnapshot.
    pub fn of(object: &Object) -> Option<Self> {
        let of_claim = object.is(Type::CLAIM).then_some(OF_CLAIM);
        of_claim.or(object.is(stored_snapshot::SNAPSHOT).then_some(OF_SNAPSHOT))
    }

    /// Whether this is the class of the PVC or snapshot, and has the policy Retain.
    pub fn retains(&self, class: &Object, user: &Object) -> bool {
        let is_its_class = match user.body().at(self.named_at).as_str() {
            Some(name) => class.name == name,
            None => class.annotation(self.default_mark) == Some("true"),
        };
        is_its_class && class.body().text(self.policy) == "Retain"
    }
}
