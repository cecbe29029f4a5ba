//! The objects with which the Operator Lifecycle Manager installs an operator.

use crate::api::{AppliesTo, Fields, Json, Object};

pub const SUBSCRIPTION: &str = "Subscription.operators.coreos.com";

pub const FIELDS: Fields = Fields(AppliesTo::Kind(SUBSCRIPTION), &["/status/installedCSV"]);

/// The name of the ClusterServiceVersion that a Subscription has installed.
pub fn installed_version(subscription: &Object) -> &str {
    subscription.body().text("/status/installedCSV")
}
