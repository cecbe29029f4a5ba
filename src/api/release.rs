//! A Helm release: what its record names, and how Helm marks its objects.

use crate::api::{Bearer, Fields, Object};

const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

pub const FIELDS: Fields = Fields(Bearer::ANY, &["/metadata/annotations/helm.sh~1resource-policy"]);

/// Whether the live object asks Helm to leave it. Helm ignores case and spaces in the value.
pub fn is_kept_by_helm(object: &Object) -> bool {
    object.annotation(RESOURCE_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}
