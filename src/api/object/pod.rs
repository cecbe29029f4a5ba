//! Reads a Pod's body: its node, its state, why it cannot run, and what it mounts.

use serde_json::Value;

use super::{Json, Object};
use crate::api::{Fields, Type};

pub const FIELDS: Fields = Fields::of(
    Type::POD,
    &[
        "/spec/nodeName",
        "/spec/terminationGracePeriodSeconds",
        "/spec/volumes/*/name",
        "/spec/volumes/*/persistentVolumeClaim/claimName",
        "/spec/volumes/*/ephemeral/volumeClaimTemplate/spec/accessModes",
        "/status/phase",
        "/status/conditions",
        "/status/containerStatuses/*/name",
        "/status/containerStatuses/*/state/waiting",
        "/status/containerStatuses/*/restartCount",
        "/status/initContainerStatuses/*/name",
        "/status/initContainerStatuses/*/state/waiting",
        "/status/initContainerStatuses/*/restartCount",
    ],
);

/// The taint that tells the Pod garbage collector to force-delete a Node's Terminating Pods.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub fn node(pod: &Object) -> Option<&str> {
    pod.body().some_text("/spec/nodeName")
}

pub fn is_finished(pod: &Object) -> bool {
    matches!(pod.body().text("/status/phase"), "Succeeded" | "Failed")
}

pub fn is_ready(pod: &Object) -> bool {
    pod.condition("Ready")
        .is_some_and(|ready| ready.text("/status") == "True")
}

/// The grace period of the delete that is under way, or else the one that a delete would get.
pub fn grace_seconds(pod: &Object) -> i64 {
    pod.grace_seconds()
        .or(pod.body().number("/spec/terminationGracePeriodSeconds"))
        .unwrap_or(30)
}

/// A PVC that a Pod mounts.
pub struct Mount {
    pub claim: String,
    /// Whether this is a generic ephemeral volume, whose PVC Kubernetes creates for this Pod.
    pub ephemeral: bool,
}

pub fn mounts(pod: &Object) -> impl Iterator<Item = Mount> {
    pod.body()
        .list("/spec/volumes")
        .iter()
        .filter_map(|volume| {
            if let Some(claim) = volume.some_text("/persistentVolumeClaim/claimName") {
                return Some(Mount {
                    claim: claim.to_owned(),
                    ephemeral: false,
                });
            }
            let is_ephemeral = !volume.at("/ephemeral").is_null();
            is_ephemeral.then(|| Mount {
                claim: format!("{}-{}", pod.name, volume.text("/name")),
                ephemeral: true,
            })
        })
}

/// The status of the first container that waits for a reason other than an ordinary start.
pub fn failing_container(pod: &Object) -> Option<&Value> {
    let statuses = ["/status/initContainerStatuses", "/status/containerStatuses"]
        .map(|list| pod.body().list(list));
    statuses.into_iter().flatten().find(|status| {
        !matches!(
            status.text("/state/waiting/reason"),
            "" | "ContainerCreating" | "PodInitializing"
        )
    })
}

/// Why the Pod cannot run, in the words of `kubectl get pods`. The text follows "the Pod is".
pub fn why_it_cannot_run(pod: &Object) -> Option<String> {
    if let Some(container) = failing_container(pod) {
        let reason = container.text("/state/waiting/reason");
        return Some(match container.number("/restartCount") {
            Some(restarts @ 1..) => format!("in {reason} after {restarts} restarts"),
            _ => format!("in {reason}"),
        });
    }
    if let Some(unscheduled) = pod
        .condition("PodScheduled")
        .filter(|scheduled| scheduled.text("/status") == "False")
    {
        return Some(format!(
            "unschedulable ({})",
            crate::text::clip(unscheduled.text("/message"), 160)
        ));
    }
    (pod.body().text("/status/phase") == "Failed").then(|| "Failed".to_owned())
}

/// The fields that [`mounted`] reads.
pub const MOUNTED_FIELDS: Fields = Fields::of(
    Type::POD,
    &[
        "/spec/volumes/*/secret/secretName",
        "/spec/volumes/*/configMap/name",
        "/spec/containers/*/envFrom/*/secretRef/name",
        "/spec/containers/*/envFrom/*/configMapRef/name",
        "/spec/containers/*/env/*/valueFrom/secretKeyRef/name",
    ],
);

/// The Secrets, ConfigMaps and PVCs without which the Pod could not start again.
pub fn mounted(pod: &Object) -> Vec<(Type, String)> {
    let body = pod.body();
    let mut found = Vec::new();
    let mut add = |kind: Type, source: &Value, pointer: &str| {
        if let Some(name) = source.some_text(pointer) {
            found.push((kind, name.to_owned()));
        }
    };
    for volume in body.list("/spec/volumes") {
        add(Type::SECRET, volume, "/secret/secretName");
        add(Type::CONFIG_MAP, volume, "/configMap/name");
    }
    let containers = body.list("/spec/containers");
    for source in containers
        .iter()
        .flat_map(|container| container.list("/envFrom"))
    {
        add(Type::SECRET, source, "/secretRef/name");
        add(Type::CONFIG_MAP, source, "/configMapRef/name");
    }
    for variable in containers
        .iter()
        .flat_map(|container| container.list("/env"))
    {
        add(Type::SECRET, variable, "/valueFrom/secretKeyRef/name");
    }
    found.extend(mounts(pod).map(|mount| (Type::CLAIM, mount.claim)));
    found
}
