//! Kubernetes' own nouns: objects, types, selectors and time.

mod conventions;
pub mod discovery;
mod fields;
pub mod object;
pub mod release;
mod time;

pub use self::conventions::{
    Prerequisite, digest_of_annotation, digest_of_name, is_pause_key, prerequisites,
    status_selectors,
};
pub use self::discovery::{
    Discovery, Mapping, Resource, StaleApi, Type, built_in_resources, is_built_in_group,
    split_api_version,
};
pub use self::fields::{AppliesTo, Field, Fields};
pub use self::object::{
    Body, CRD_CLEANUP, Depth, FOREGROUND, Json, KUBERNETES, Labels, ManagedFields, Name, ORPHAN,
    OWN_NAMESPACES, Obj, Object, Origin, OwnerRef, Selector, pod, scalar, volume,
};
pub use self::release::is_kept_by_helm;
pub use self::time::{Span, Time};
