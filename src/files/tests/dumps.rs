//! Snapshots made from dumps: inferred types, and parsing on other threads.

use serde_json::{Value, json};

use super::folders::folder;
use crate::files::load;
use crate::snapshot::Snapshot;

fn dump(files: &[(&str, &str)]) -> Snapshot {
    load(&[folder(files).path().to_owned()], None).unwrap()
}

fn sorted(snapshot: &Snapshot) -> Vec<Value> {
    let mut objects: Vec<_> = snapshot.objects().collect();
    objects.sort();
    objects.iter().map(|object| object.to_json()).collect()
}

#[test]
fn an_object_without_a_kind_gets_the_one_that_it_shows() {
    let version = "selfLink: /apis/config.example/v1/clusterversions/a";
    let owners =
        "ownerReferences: [{apiVersion: config.example/v1, kind: ClusterVersion, name: a}]";
    let writer = "managedFields: [{apiVersion: backup.example/v1}]";
    let snapshot = dump(&[
        (
            "config/version.yaml",
            &format!("metadata: {{name: a, uid: a, {version}}}"),
        ),
        (
            "custom-resource-definitions.json",
            r#"{"metadata": {}, "items": [{"metadata": {"name": "b"}}]}"#,
        ),
        (
            "misc/one.yaml",
            "metadata: {name: c, namespace: shop}\nspec: {containers: [{image: app}]}",
        ),
        (
            "policies.backup.example/shop.yaml",
            &format!("- metadata: {{name: d, namespace: shop, {writer}}}"),
        ),
        (
            "pvcs/shop.yaml",
            &format!("- metadata: {{name: e, namespace: shop, {owners}}}"),
        ),
        (
            "namespaces/shop/thing.yaml",
            "metadata: {name: f, namespace: shop}",
        ),
        ("config/ingress.yaml", "metadata: {name: g}"),
    ]);
    let kinds: Vec<_> = sorted(&snapshot)
        .into_iter()
        .map(|mut object| object["kind"].take())
        .collect();
    assert_eq!(
        kinds,
        [
            "ClusterVersion",
            "CustomResourceDefinition",
            "PersistentVolumeClaim",
            "Pod",
            "Policy"
        ]
    );
    let note = &snapshot.notes[0];
    assert!(
        ["does not show its kind", "thing.yaml:1", "ingress.yaml:1"]
            .iter()
            .all(|part| note.contains(part))
    );
}

#[test]
fn parsing_on_other_threads_keeps_the_same_objects_in_the_same_order() {
    let object = |number: usize| {
        let (api_version, kind) = [
            ("v1", "Pod"),
            ("apps/v1", "Deployment"),
            ("a.example/v1", "Widget"),
        ][number % 3];
        json!({
            "apiVersion": api_version, "kind": kind, "padding": "x".repeat(20_000),
            "metadata": {
                "name": format!("n{}", number % 30),
                "resourceVersion": number.to_string(),
                "finalizers": ["a"],
            },
            "spec": {
                "replicas": 1,
                "auth": {"secretRef": {"name": "s"}},
                "containers": [{"image": "i", "command": ["a", "b"]}],
            },
            "status": {"phase": "Running", "conditions": [{"message": "password=x"}]},
        })
    };
    let list =
        json!({"apiVersion": "v1", "items": Vec::from_iter((0..150).map(object)), "kind": "List"});
    let last = Value::from_iter((120..150).map(object));
    let from_json = sorted(&dump(&[("a.json", &list.to_string())]));
    assert_eq!(from_json.len(), 30);
    assert_eq!(
        from_json,
        sorted(&dump(&[("a.yaml", &format!("kind: List\nitems: {last}"))]))
    );
}
