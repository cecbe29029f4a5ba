//! What the API server, and then a healthy kubelet, would make of one manifest.

use serde_json::{Map, Value, json};

use crate::api::{Json, KUBERNETES, scalar};

/// What the API server sets, whatever a manifest that was exported from some cluster says.
const SET_BY_SERVER: [&str; 6] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

/// `runs` says that the object, if it is a Pod, is on a Node when the delete begins.
pub fn add(manifest: &mut Value, runs: bool) {
    let api_version = manifest.text("/apiVersion").to_owned();
    let kind = manifest.text("/kind").to_owned();
    let name = scalar(manifest.at("/metadata/name")).filter(|name| !name.is_empty());
    let name = name.unwrap_or_else(|| format!("{}*", manifest.text("/metadata/generateName")));

    mapping(manifest).remove("status");
    let metadata = field(manifest, "metadata");
    mapping(metadata).retain(|key, _| !SET_BY_SERVER.contains(&key.as_str()));
    *field(metadata, "name") = json!(name);

    match (api_version.as_str(), kind.as_str()) {
        ("v1", "PersistentVolumeClaim") => hold(metadata, "kubernetes.io/pvc-protection"),
        ("v1", "PersistentVolume") => hold(metadata, "kubernetes.io/pv-protection"),
        ("v1", "Namespace") => {
            *field(field(metadata, "labels"), "kubernetes.io/metadata.name") = json!(name);
            hold(field(manifest, "spec"), KUBERNETES);
        }
        ("v1", "Pod") if runs => {
            *field(field(manifest, "spec"), "nodeName") = json!("*");
            *field(manifest, "status") =
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        }
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition") => {
            let versions = manifest.list("/spec/versions").iter();
            let stored: Vec<&Value> = versions
                .filter(|it| it.flag("/storage"))
                .map(|it| it.at("/name"))
                .collect();
            *field(manifest, "status") = json!({"storedVersions": stored});
        }
        _ => {}
    }
}

/// Adds a finalizer. A `finalizers` that is no list stays as it is, to be refused later.
fn hold(parent: &mut Value, finalizer: &str) {
    match field(parent, "finalizers") {
        Value::Array(names) if !names.contains(&json!(finalizer)) => names.push(json!(finalizer)),
        absent @ Value::Null => *absent = json!([finalizer]),
        _ => {}
    }
}

/// The value's fields. Anything but a mapping is first replaced by an empty one.
fn mapping(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        other => {
            *other = json!({});
            mapping(other)
        }
    }
}

/// One field of a mapping, which is null if it was absent.
pub fn field<'v>(value: &'v mut Value, key: &str) -> &'v mut Value {
    mapping(value).entry(key).or_insert(Value::Null)
}
