//! Kubernetes' own nouns: objects, types, selectors and time. Nothing here does I/O.
//!
//! - `object` has `Object`, and the helpers that read its JSON, its labels, a Pod and a PV.
//! - `discovery` has the types that a cluster serves, and finds a type by any of its names.
//! - `fields` lets code declare which fields of an object it reads. All others are dropped.
//! - `conventions` finds fields of custom resources by the names that operators commonly use.
//!   `claim_names` does so for the PVCs that they name.
//! - `manifest` has what sets an object apart that has never been in a cluster.
//! - `release` has Helm's release record, and the annotations that Helm puts on objects.
//! - `time` has points in time, and the spans between them.

mod claim_names;
mod conventions;
pub mod discovery;
mod fields;
pub mod manifest;
pub mod object;
pub mod olm;
pub mod release;
pub mod storage_class;
mod time;

pub use self::claim_names::claim_names;
pub use self::conventions::{
    Prerequisite, digest_of_annotation, digest_of_name, is_object_name, is_pause_key,
    prerequisites, referenced_names, status_notes, status_selectors,
};
pub use self::discovery::{
    Discovery, Mapping, Resource, StaleApi, Type, built_in_resources, is_built_in_group,
    split_api_version,
};
pub use self::fields::{AppliesTo, Field, Fields};
pub use self::object::{
    Body, CRD_CLEANUP, Depth, FOREGROUND, GracePeriod, Json, KUBERNETES, Labels, ManagedFields,
    Name, ORPHAN, OWN_NAMESPACES, Obj, Object, Origin, OwnerRef, Selector, pod, scalar,
    stored_snapshot, volume,
};
pub use self::release::is_kept_by_helm;
pub use self::time::{Span, Time};
