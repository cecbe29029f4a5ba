//! How much it costs to lose an object.

use super::search::has_no_controller;
use crate::api::{Json, Obj, Object, Type, volume};
use crate::model::{Context, has_third_party_finalizer, is_vital};
use crate::snapshot::Seen;

/// The least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// Kubernetes makes and replaces it by itself, as it does a Deployment's Pods.
    Replaceable,
    Ordinary,
    /// A Namespace, a CRD, or a claim or volume whose data is kept.
    Vital,
    /// It has a third party's finalizer, so something outside the cluster may go with it.
    CleanUp,
    /// A disk or a stored snapshot is destroyed.
    Data,
}

impl Loss {
    pub fn of(context: &Context<'_>, object: &Obj) -> Self {
        if destroys_data(context, object) {
            Self::Data
        } else {
            Self::without_data(object)
        }
    }

    /// Goes by the object's metadata alone, and so cannot tell whether data is destroyed.
    pub fn without_data(object: &Obj) -> Self {
        if has_third_party_finalizer(object) {
            Self::CleanUp
        } else if is_vital(object) {
            Self::Vital
        } else if is_replaceable(object) {
            Self::Replaceable
        } else {
            Self::Ordinary
        }
    }
}

/// The volume whose data goes with this claim. The reclaim policy Recycle keeps the volume, and
/// wipes it.
pub fn volume_emptied_by(context: &Context<'_>, claim: &Obj) -> Seen<Option<Obj>> {
    let bound = context.volume_bound_to(claim)?;
    Ok(bound.filter(|bound| {
        volume::reclaim_policy(bound) == "Recycle" || volume::is_destroyed_on_release(bound)
    }))
}

/// A reclaim policy that cannot be read is taken to be the usual one, Delete.
fn destroys_data(context: &Context<'_>, object: &Obj) -> bool {
    if object.is(Type::CLAIM) {
        return !matches!(volume_emptied_by(context, object), Ok(None));
    }
    if !object.is_any(&[Type::VOLUME, Type::SNAPSHOT_CONTENT]) {
        return false;
    }
    let Ok(whole) = context.view.whole(object) else {
        return true;
    };
    if object.is(Type::SNAPSHOT_CONTENT) {
        return whole.body().text("/spec/deletionPolicy") == "Delete";
    }
    let has_lost_its_driver = || has_no_controller(context, &whole, volume::PROVISIONER);
    // A fix may have removed the provisioner's finalizer already, but only from a volume that is
    // being deleted.
    let is_left_to_a_driver = whole.has_finalizer(volume::PROVISIONER)
        || (volume::is_csi(&whole) && whole.deletion_requested().is_some());
    volume::is_destroyed_on_release(&whole)
        && !(volume::awaits_destruction(&whole) && is_left_to_a_driver && has_lost_its_driver())
}

/// Each built-in kind that Kubernetes replaces by itself, with the kinds that control it when it
/// does.
const REPLACED: [(&str, &[&str]); 8] = [
    (
        "Pod",
        &[
            "ReplicaSet",
            "StatefulSet",
            "DaemonSet",
            "Job",
            "ReplicationController",
        ],
    ),
    ("ReplicaSet", &["Deployment"]),
    ("ControllerRevision", &["StatefulSet", "DaemonSet"]),
    ("Job", &["CronJob"]),
    ("EndpointSlice", &["Service", "Endpoints"]),
    ("Endpoints", &["Service"]),
    ("ResourceClaim", &["Pod"]),
    ("Lease", &["Pod"]),
];

/// Whether it comes and goes by itself, so that one more or one fewer changes nothing that was
/// agreed.
pub fn is_replaceable(object: &Object) -> bool {
    let is_built_in_owner =
        |api_version: &str| matches!(api_version, "v1" | "apps/v1" | "batch/v1");
    let is_replaced = if object.resource.is_built_in() {
        let controllers = REPLACED
            .iter()
            .find(|(kind, _)| *kind == object.resource.kind)
            .map(|(_, kinds)| *kinds);
        controllers
            .zip(object.controller())
            .is_some_and(|(kinds, controller)| {
                is_built_in_owner(&controller.api_version)
                    && kinds.contains(&controller.kind.as_str())
            })
    } else {
        // A network plugin keeps a record of each Pod under the Pod's name, as Cilium does.
        matches!(&*object.owners, [pod] if pod.api_version == "v1" && pod.kind == "Pod" && pod.name == object.name)
    };
    let is_services_own =
        object.is(Type::ENDPOINTS) && object.labels.get(ENDPOINTS_MANAGER).is_some();
    let is_every_namespaces =
        object.comes_with_every_namespace() && IN_EVERY_NAMESPACE.contains(&object.name.as_str());
    (is_replaced || is_services_own || is_every_namespaces) && !has_third_party_finalizer(object)
}

/// By their exact names, since somebody's own ConfigMap may be called `company-root-ca.crt`.
const IN_EVERY_NAMESPACE: [&str; 4] = [
    "default",
    "kube-root-ca.crt",
    "openshift-service-ca.crt",
    "istio-ca-root-cert",
];

/// The Endpoints that Kubernetes keeps for a Service have no ownerReference, only this label.
const ENDPOINTS_MANAGER: &str = "endpoints.kubernetes.io/managed-by";
