//! Kubernetes objects as JSON values.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// The least that names an object. `namespace` is empty for a cluster-scoped one.
pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// Lays `changes` over `base`, as a merge patch would.
pub fn with(mut base: Value, changes: Value) -> Value {
    match changes {
        Value::Object(fields) if base.is_object() => {
            for (key, change) in fields {
                base[&key] = with(base[&key].take(), change);
            }
            base
        }
        other => other,
    }
}

/// It has data, because the server records no field managers for an object that was created without
/// any field.
pub fn config_map(namespace: &str, name: &str) -> Value {
    with(
        object("v1", "ConfigMap", namespace, name),
        json!({"data": {"colour": "green"}}),
    )
}

/// An instance of a type made by [`super::Api::create_crd`].
pub fn custom(group: &str, kind: &str, namespace: &str, name: &str) -> Value {
    with(
        object(&format!("{group}/v1"), kind, namespace, name),
        json!({"spec": {"size": 1}}),
    )
}

/// A Pod that no node has taken.
pub fn pod(namespace: &str, name: &str) -> Value {
    with(
        object("v1", "Pod", namespace, name),
        json!({"spec": {"containers": [{"name": "main", "image": "app"}]}}),
    )
}

/// A Deployment or StatefulSet of one replica, whose Pods are labelled
/// `app.kubernetes.io/name=NAME`.
pub fn workload(kind: &str, namespace: &str, name: &str, pod_spec: Value) -> Value {
    let labels = json!({"app.kubernetes.io/name": name});
    let pod_spec = with(pod(namespace, name)["spec"].take(), pod_spec);
    with(
        object("apps/v1", kind, namespace, name),
        json!({
            "metadata": {"labels": labels},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec}},
        }),
    )
}

/// A claim for all of `volume`: see [`super::Api::bind_claim`].
pub fn claim(namespace: &str, name: &str, volume: &Value) -> Value {
    let spec = json!({
        "accessModes": volume["spec"]["accessModes"], "resources": {"requests": volume["spec"]["capacity"]},
        "storageClassName": "", "volumeName": name_of(volume),
    });
    with(
        object("v1", "PersistentVolumeClaim", namespace, name),
        json!({"spec": spec}),
    )
}

/// A Role, or a ClusterRole if `namespace` is empty.
pub fn role(namespace: &str, name: &str, rules: Value) -> Value {
    let kind = if namespace.is_empty() {
        "ClusterRole"
    } else {
        "Role"
    };
    with(
        object("rbac.authorization.k8s.io/v1", kind, namespace, name),
        json!({"rules": rules}),
    )
}

/// A RoleBinding, or a ClusterRoleBinding if `namespace` is empty.
pub fn binding(namespace: &str, name: &str, role: &Value, subject: Value) -> Value {
    let kind = if namespace.is_empty() {
        "ClusterRoleBinding"
    } else {
        "RoleBinding"
    };
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": role["kind"], "name": name_of(role)});
    with(
        object("rbac.authorization.k8s.io/v1", kind, namespace, name),
        json!({"roleRef": role, "subjects": [subject]}),
    )
}

/// A correct ownerReference that blocks the deletion of `owner`.
pub fn reference_to(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner),
        "uid": owner["metadata"]["uid"], "blockOwnerDeletion": true,
    })
}

/// A time of `seconds` ago, as most fields hold it.
pub fn time_ago(seconds: i64) -> String {
    format!(
        "{:.0}",
        Timestamp::now() - SignedDuration::from_secs(seconds)
    )
}

/// A time of `seconds` ago, as a Lease holds it.
pub fn micro_time_ago(seconds: i64) -> String {
    format!(
        "{:.6}",
        Timestamp::now() - SignedDuration::from_secs(seconds)
    )
}

/// Empty if `value` is no string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty if `value` is no list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace_of(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn finalizers_of(object: &Value) -> Vec<&str> {
    items(&object["metadata"]["finalizers"])
        .iter()
        .map(text)
        .collect()
}

pub fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// `Kind/namespace/name` or `Kind/name`, for an object or for a report's reference to one.
pub fn label(object: &Value) -> String {
    let names = object.get("metadata").unwrap_or(object);
    let parts = [
        text(&object["kind"]),
        text(&names["namespace"]),
        text(&names["name"]),
    ];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("/")
}
