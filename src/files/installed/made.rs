//! The objects that manifests imply, as far as they can hold up a deletion. Kubernetes makes most.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::defaults::{self, field};
use crate::api::manifest::ASSUMED_LABEL;
use crate::api::{Json, Obj, Type, prerequisites};

/// Bounds the work for a StatefulSet whose `replicas` is absurd.
const MOST_REPLICAS: i64 = 1000;

/// One Pod, `NAME-*`, that stands for all of a workload's. A Job's Pod has finished, and stays for
/// as long as the Job does.
pub fn pod(workload: &Value) -> Option<Value> {
    let (spec, is_finished) = match (workload.text("/apiVersion"), workload.text("/kind")) {
        ("apps/v1", "Deployment" | "StatefulSet" | "DaemonSet") => (workload.at("/spec"), false),
        ("batch/v1", "Job") => (workload.at("/spec"), true),
        ("batch/v1", "CronJob") => (workload.at("/spec/jobTemplate/spec"), true),
        _ => return None,
    };
    if spec.number("/replicas") == Some(0) || !spec.at("/ttlSecondsAfterFinished").is_null() {
        return None;
    }

    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": format!("{}-*", workload.text("/metadata/name")),
            "namespace": workload.at("/metadata/namespace"),
            "labels": spec.at("/template/metadata/labels"),
            "ownerReferences": [reference_to(workload)],
        },
        "spec": spec.at("/template/spec"),
    });
    *field(field(field(&mut pod, "metadata"), "labels"), ASSUMED_LABEL) = json!("true");
    let mounting =
        |claim: Value| json!({"persistentVolumeClaim": {"claimName": claim.at("/metadata/name")}});
    let own = spec.list("/template/spec/volumes").iter().cloned();
    let volumes = own
        .chain(claims(workload).into_iter().map(mounting))
        .collect();
    *field(field(&mut pod, "spec"), "volumes") = volumes;
    // Admission leaves only a mirror Pod without a ServiceAccount.
    let account = pod
        .some_text("/spec/serviceAccountName")
        .unwrap_or("default")
        .to_owned();
    *field(field(&mut pod, "spec"), "serviceAccountName") = json!(account);
    defaults::add(&mut pod, true);
    if is_finished {
        *field(&mut pod, "status") = json!({"phase": "Succeeded"});
    }
    Some(pod)
}

/// The PVCs of a StatefulSet. It owns them only if it is to delete them.
pub fn claims(set: &Value) -> Vec<Value> {
    if (set.text("/apiVersion"), set.text("/kind")) != ("apps/v1", "StatefulSet") {
        return Vec::new();
    }
    let deletes_them =
        set.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete";
    let owners = Vec::from_iter(deletes_them.then(|| reference_to(set)));
    let first = set.number("/spec/ordinals/start").unwrap_or(0);
    let replicas = set.number("/spec/replicas").unwrap_or(1).min(MOST_REPLICAS);

    let mut claims = Vec::new();
    for template in set.list("/spec/volumeClaimTemplates") {
        let stem = format!(
            "{}-{}",
            template.text("/metadata/name"),
            set.text("/metadata/name")
        );
        for replica in first..first.saturating_add(replicas) {
            let mut claim = json!({
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {
                    "name": format!("{stem}-{replica}"),
                    "namespace": set.at("/metadata/namespace"),
                    "ownerReferences": owners,
                },
                "spec": template.at("/spec"),
            });
            defaults::add(&mut claim, true);
            claims.push(claim);
        }
    }
    claims
}

/// Whether the StatefulSet deletes the PVCs of the replicas that it no longer has.
pub fn deletes_claims_when_scaled(set: &Value) -> bool {
    set.text("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete"
        && set.number("/spec/replicas").is_some()
}

fn reference_to(owner: &Value) -> Value {
    json!({
        "apiVersion": owner.at("/apiVersion"),
        "kind": owner.at("/kind"),
        "name": owner.at("/metadata/name"),
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// The Secrets that custom resources refer to, and that no manifest has. Whoever makes one, it goes
/// with its namespace. `home` is that of objects which name none.
pub fn missing_secrets(objects: &[Obj], home: &str) -> Vec<Value> {
    let declared: HashSet<(&str, &str)> = objects
        .iter()
        .filter(|it| it.is(Type::SECRET))
        .map(|it| (it.namespace().unwrap_or(home), it.name.as_str()))
        .collect();
    // A reference with no namespace may also mean the controller's.
    let has_workloads: HashSet<&str> = objects
        .iter()
        .filter(|it| it.is_any(&Type::WORKLOADS))
        .map(|it| it.namespace().unwrap_or(home))
        .collect();
    let beside_workloads: HashSet<&str> = declared
        .iter()
        .filter_map(|(namespace, name)| has_workloads.contains(namespace).then_some(*name))
        .collect();

    let mut missing = Vec::new();
    for object in objects.iter().filter(|it| !it.resource.is_built_in()) {
        let own = object
            .resource
            .namespaced
            .then(|| object.namespace().unwrap_or(home));
        let needed = prerequisites(object.body()).into_iter();
        for secret in needed.filter(|it| it.is_reference && it.wanted == Type::SECRET) {
            let name = secret.name.as_str();
            let unless_controllers = own.filter(|_| !beside_workloads.contains(name));
            if let Some(namespace) = secret.namespace.as_deref().or(unless_controllers)
                && !declared.contains(&(namespace, name))
            {
                let labels = json!({ASSUMED_LABEL: "true"});
                let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
                missing.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
            }
        }
    }
    missing
}

pub fn namespace(name: &str) -> Value {
    let mut namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    defaults::add(&mut namespace, true);
    namespace
}

/// The ClusterRoles of every cluster through which a workload may get to write a custom type.
pub fn default_roles() -> [Value; 3] {
    let role = |name: &str, key: &str, content: Value| {
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name, "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"}},
            key: content,
        })
    };
    let aggregating = |name: &str, parts: &[&str]| {
        let selector = |part: &&str| {
            let label = format!("rbac.authorization.k8s.io/aggregate-to-{part}");
            json!({"matchLabels": {label: "true"}})
        };
        let selectors: Vec<Value> = parts.iter().map(selector).collect();
        role(
            name,
            "aggregationRule",
            json!({"clusterRoleSelectors": selectors}),
        )
    };
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    [
        role("cluster-admin", "rules", everything),
        aggregating("admin", &["admin", "edit"]),
        aggregating("edit", &["edit"]),
    ]
}
