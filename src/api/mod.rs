//! Kubernetes' own nouns: objects, types, selectors and time.

pub mod discovery;
pub mod object;
mod time;

pub use self::discovery::{
    Discovery, Mapping, Resource, StaleApi, Type, built_in_resources, is_built_in_group, split_api_version,
};
pub use self::object::{
    Body, CRD_CLEANUP, Depth, FOREGROUND, Json, KUBERNETES, Labels, ManagedFields, Name, ORPHAN, Obj, Object, OwnerRef,
    Selector, pod, scalar,
};
pub use self::time::{Span, Time};
