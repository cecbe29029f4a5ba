//! Snapshots made from dumps: inferred types, and parsing on other threads.

use serde_json::{Value, json};

use super::folders::folder;
use crate::files::load_one;
use crate::snapshot::Snapshot;

fn dump(files: &[(&str, &str)]) -> Snapshot {
    load_one(&[folder(files).path().to_owned()], None).unwrap()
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

fn volume(metadata: &str) -> String {
    format!("apiVersion: v1\nkind: PersistentVolume\nmetadata: {{name: a, {metadata}}}\n")
}

const DELETED: &str = "deletionTimestamp: 2026-01-02T00:00:00Z";

#[test]
fn the_newest_copy_counts_in_any_order_of_the_files() {
    let (deleted, remade) = (
        format!("uid: u, {DELETED}"),
        "creationTimestamp: 2026-01-03T00:00:00Z",
    );
    for (older, newer) in [
        (
            "uid: u, resourceVersion: '99'",
            "uid: u, resourceVersion: 100",
        ),
        ("uid: u, resourceVersion: '7'", &*deleted),
        (&*deleted, &*format!("{deleted}, finalizers: [f]")),
        (&*deleted, &*format!("uid: v, {remade}")),
        ("labels: {}", &*deleted),
    ] {
        let (older, newer) = (volume(older), volume(newer));
        for (one, other) in [(&older, &newer), (&newer, &older)] {
            let both = dump(&[("a.yaml", one), ("b.yaml", other)]);
            assert_eq!(sorted(&both), sorted(&dump(&[("a.yaml", &newer)])));
            assert!(both.notes.concat().contains("the newest counts"), "{newer}");
        }
    }
    assert!(
        dump(&[("a.yaml", &volume("uid: u").repeat(2))])
            .notes
            .is_empty()
    );
}

#[test]
fn a_deletion_that_is_not_understood_ends_the_run() {
    let python = r#"{"api_version": null, "metadata": {"name": "a", "deletion_timestamp": "x"}}"#;
    for (text, cause) in [
        (python.to_owned(), "client library"),
        (
            volume(DELETED).replace("Volume", "Volume."),
            "no kind can have",
        ),
        (
            volume(&DELETED.replace("deletion", "Deletion")),
            "client library",
        ),
        (volume("deletionTimestamp: <redacted>"), "not a time"),
        (volume("deletionTimestamp: 1767312000"), "not a time"),
        (
            volume("deletionTimestamp: {seconds: 1767312000}"),
            "not a time",
        ),
        (volume("uid: u") + DELETED, "outside its `metadata`"),
        (
            volume(&format!("{DELETED}, finalizers: f")),
            "not a proper list",
        ),
    ] {
        let root = folder(&[("a.yaml", &volume("uid: u")), ("b.yaml", &text)]);
        let error = load_one(&[root.path().to_owned()], None)
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains("b.yaml:1") && error.contains(cause),
            "{error}"
        );
    }
    let live = dump(&[
        (
            "a.yaml",
            &volume("deletionTimestamp: null, finalizers: null"),
        ),
        ("b.yaml", &volume("deletion_timestamp: null")),
    ]);
    assert!(live.notes.len() == 1 && live.notes[0].contains("b.yaml:1"));
}

#[test]
fn a_kind_in_another_case_is_the_same_type() {
    let shouted = volume("uid: u").replace("PersistentVolume", "PERSISTENTVOLUME");
    assert_eq!(
        sorted(&dump(&[("a.yaml", &shouted)]))[0]["kind"],
        "PersistentVolume"
    );
}
