//! Reading a Pod.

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

/// The taint that hands a Node's Pods to the pod garbage collector.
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

pub fn grace_seconds(pod: &Object) -> i64 {
    pod.grace_seconds
        .map(i64::from)
        .or(pod.body().number("/spec/terminationGracePeriodSeconds"))
        .unwrap_or(30)
}

pub struct Mount {
    pub claim: String,
    /// A generic ephemeral volume, whose claim is made for this Pod.
    pub ephemeral: bool,
}

pub fn mounts(pod: &Object) -> impl Iterator<Item = Mount> {
    pod.body()
        .list("/spec/volumes")
        .iter()
        .filter_map(
            |volume| match volume.some_text("/persistentVolumeClaim/claimName") {
                Some(claim) => Some(Mount {
                    claim: claim.to_owned(),
                    ephemeral: false,
                }),
                None if volume.at("/ephemeral").is_null() => None,
                None => Some(Mount {
                    claim: format!("{}-{}", pod.name, volume.text("/name")),
                    ephemeral: true,
                }),
            },
        )
}

/// The first container that waits for a reason other than an ordinary start.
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

/// Why it cannot run, in the words that `kubectl get pods` uses.
pub fn ailment(pod: &Object) -> Option<String> {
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

/// The Secrets, ConfigMaps and claims without which it could not start again.
pub fn mounted(pod: &Object) -> Vec<(Type, String)> {
    let of_containers = |list| {
        pod.body()
            .list("/spec/containers")
            .iter()
            .flat_map(move |container| container.list(list))
    };
    let sources = pod
        .body()
        .list("/spec/volumes")
        .iter()
        .chain(of_containers("/envFrom"))
        .chain(of_containers("/env"));
    let names = [
        (Type::SECRET, "/secret/secretName"),
        (Type::SECRET, "/secretRef/name"),
        (Type::SECRET, "/valueFrom/secretKeyRef/name"),
        (Type::CONFIG_MAP, "/configMap/name"),
        (Type::CONFIG_MAP, "/configMapRef/name"),
    ];
    let named = sources.flat_map(|source| {
        names
            .into_iter()
            .filter_map(|(kind, path)| Some((kind, source.some_text(path)?.to_owned())))
    });
    named
        .chain(mounts(pod).map(|mount| (Type::CLAIM, mount.claim)))
        .collect()
}
