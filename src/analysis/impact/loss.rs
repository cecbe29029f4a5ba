//! Rates how much it costs to lose an object. The rating decides what a plan shows first, and
//! which changes to a plan need a new approval.
//!
//! A Deployment's Pod is `Replaceable`, a ConfigMap is `Ordinary`, and a PVC whose PV has the
//! reclaim policy Delete is `Data`.

use crate::api::storage_class::{self, ClassFields};
use crate::api::{Json, Obj, Object, Type, volume};
use crate::attribution::Controller;
use crate::model::{Context, has_third_party_finalizer, is_vital};
use crate::snapshot::{Filter, Seen};

/// What deleting an object costs, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// Kubernetes makes and replaces it by itself, as it does a Deployment's Pods.
    Replaceable,
    Ordinary,
    /// A Namespace, a CRD, or a PVC or PV whose data is kept.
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

/// The PV whose data is destroyed when this PVC is deleted. That includes the reclaim policy
/// Recycle, which keeps the PV and wipes it.
pub fn volume_emptied_by(context: &Context<'_>, claim: &Obj) -> Seen<Option<Obj>> {
    let bound = context.volume_bound_to(claim)?;
    Ok(bound.filter(|bound| {
        volume::reclaim_policy(bound) == "Recycle" || volume::is_destroyed_on_release(bound)
    }))
}

/// Whether deleting the object destroys a disk or a stored snapshot. A policy that cannot be read
/// is assumed to be the usual one, Delete.
pub fn destroys_data(context: &Context<'_>, object: &Obj) -> bool {
    if let Some(fields) = ClassFields::of(object).filter(|_| object.is_manifest()) {
        return !is_retained_once_bound(context, object, &fields);
    }
    if object.is(Type::CLAIM) {
        return !matches!(volume_emptied_by(context, object), Ok(None));
    }
    if !object.is(Type::VOLUME) && !object.is_any(&Type::STORED_SNAPSHOTS) {
        return false;
    }
    let Ok(whole) = context.view.whole(object) else {
        return true;
    };
    if object.is(Type::VOLUME) {
        volume::is_destroyed_on_release(&whole) && !is_abandoned(context, &whole)
    } else {
        whole.body().text("/spec/deletionPolicy") == "Delete"
    }
}

/// For a PVC or a snapshot that is only a manifest: whether the PV that it names, or else its
/// class, is known to keep the data.
fn is_retained_once_bound(context: &Context<'_>, object: &Obj, fields: &ClassFields) -> bool {
    let view = context.view;
    // A PV that people write has the policy Retain unless it says otherwise.
    let retains = |stored: &Obj| matches!(volume::reclaim_policy(stored), "" | "Retain");
    let classes = view.list(fields.class, None, Filter::All).items;
    if object.is(Type::CLAIM) {
        if let Some(name) = volume::name_in(object) {
            return view
                .get(Type::VOLUME, None, name)
                .ok()
                .flatten()
                .is_some_and(|it| retains(&it));
        }
        // Kubernetes binds a PV that is reserved for the PVC, or else a free one of its class.
        let volumes = view.list(Type::VOLUME, None, Filter::All).items;
        if let Some(reserved) = volumes.iter().find(|it| volume::is_bound_to(it, object)) {
            return retains(reserved);
        }
        let class = storage_class::name_in(object);
        let is_free = |it: &&Obj| {
            class.is_some()
                && storage_class::name_in(it) == class
                && volume::claim_named_by(it).is_none()
        };
        let free: Vec<&Obj> = volumes.iter().filter(is_free).collect();
        if !free.is_empty() && classes.iter().all(|it| Some(it.name.as_str()) != class) {
            return free.into_iter().all(retains);
        }
    }
    classes.iter().any(|class| fields.retains(class, object))
}

/// Whether the provisioner that should destroy this Released PV's disk is gone, so that deleting
/// the PV leaves the disk as it is. As with any controller that was not found, it counts as gone
/// only once it has let the deletion become older than `--stuck-after`.
///
/// This must read nothing that a plan's steps take away, such as the PV's finalizers. A step would
/// otherwise raise the loss, and the next plan would seem to exceed the one that was agreed to.
fn is_abandoned(context: &Context<'_>, whole: &Obj) -> bool {
    let is_old = |since| context.view.now().since(since) >= context.settings.stuck_after;
    let due_since = whole.deletion.into_iter().chain(volume::released_at(whole));
    volume::awaits_destruction(whole)
        && due_since.min().is_some_and(is_old)
        && context
            .provisioner_of(whole)
            .is_some_and(|provisioner| matches!(provisioner.controller, Controller::Missing))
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

/// Whether the object comes and goes by itself, so that one more or one fewer changes nothing that
/// the user agreed to.
pub fn is_replaceable(object: &Object) -> bool {
    let is_replaced = if object.resource.is_built_in() {
        is_replaced_by_its_controller(object)
    } else {
        is_record_of_a_pod(object)
    };
    let is_managed_endpoints =
        object.is(Type::ENDPOINTS) && object.labels.get(ENDPOINTS_MANAGER).is_some();
    let is_in_every_namespace =
        object.comes_with_every_namespace() && IN_EVERY_NAMESPACE.contains(&object.name.as_str());
    (is_replaced || is_managed_endpoints || is_in_every_namespace)
        && !has_third_party_finalizer(object)
}

/// Whether `REPLACED` lists this built-in object's kind with the kind of its controlling owner.
fn is_replaced_by_its_controller(object: &Object) -> bool {
    let Some(controller) = object.controller() else {
        return false;
    };
    let is_built_in = matches!(
        controller.api_version.as_str(),
        "v1" | "apps/v1" | "batch/v1"
    );
    is_built_in
        && REPLACED.iter().any(|(kind, controllers)| {
            *kind == object.resource.kind && controllers.contains(&controller.kind.as_str())
        })
}

/// A network plugin may keep a custom resource for each Pod under the Pod's name, as Cilium does.
fn is_record_of_a_pod(object: &Object) -> bool {
    let [owner] = &*object.owners else {
        return false;
    };
    owner.api_version == "v1" && owner.kind == "Pod" && owner.name == object.name
}

/// The objects that every namespace gets. They are matched by their exact names, since somebody's
/// own ConfigMap may be called `company-root-ca.crt`.
const IN_EVERY_NAMESPACE: [&str; 4] = [
    "default",
    "kube-root-ca.crt",
    "openshift-service-ca.crt",
    "istio-ca-root-cert",
];

/// The Endpoints that Kubernetes keeps for a Service have no ownerReference, only this label.
const ENDPOINTS_MANAGER: &str = "endpoints.kubernetes.io/managed-by";
