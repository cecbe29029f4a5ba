//! Tests of the rules that tell one installation of a program from another.

use super::*;

const DRIVER: &str = "disk.acme.example";
const RIVAL: &str = "fast.disk.acme.example";

fn attacher(namespace: &str) -> Vec<Value> {
    let rules = ["storage.k8s.io volumeattachments"];
    moved(
        operator("acme-disk", Some("/csi-attacher"), &rules),
        namespace,
        None,
    )
}

fn registered(driver: &str) -> Vec<Value> {
    vec![
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver",
        "metadata": {"name": driver}}),
    ]
}

fn leader(namespace: &str, driver: &str) -> Vec<Value> {
    let name = format!("external-attacher-leader-{}", driver.replace('.', "-"));
    vec![fresh_lease(namespace, &name, "acme-disk-0")]
}

fn attached_by(objects: &[&Vec<Value>]) -> Attribution {
    let kind = ("storage.k8s.io/v1", "VolumeAttachment");
    attribute(
        &held(kind, "external-attacher/disk-acme-example", "csi-attacher"),
        objects,
    )
}

#[test]
fn the_only_copy_of_a_driver_serves_the_name_that_is_registered() {
    let (one, two, rival) = (attacher("one"), attacher("two"), registered(RIVAL));
    assert_eq!(answer(&attached_by(&[&one])), "acme-disk");
    assert_eq!(
        answer(&attached_by(&[&one, &registered("file.acme.example")])),
        "acme-disk"
    );
    assert_eq!(answer(&attached_by(&[&one, &rival])), MISSING);
    assert_eq!(
        answer(&attached_by(&[&one, &two, &rival])),
        "acme-disk acme-disk"
    );
    assert!(!best(&attached_by(&[&one, &rival, &registered(DRIVER)])).certain);
}

#[test]
fn a_sidecars_lease_shows_which_driver_a_copy_serves() {
    let (one, rival) = (attacher("one"), registered(RIVAL));
    assert!(best(&attached_by(&[&one, &rival, &leader("one", DRIVER)])).certain);
    let of_rival = leader("one", RIVAL);
    assert_eq!(answer(&attached_by(&[&one, &rival, &of_rival])), MISSING);
    let left_behind = registered(DRIVER);
    assert_eq!(
        answer(&attached_by(&[&one, &rival, &of_rival, &left_behind])),
        UNKNOWN
    );
}

#[test]
fn a_copy_that_is_made_for_another_namespace_is_ruled_out() {
    let mut copy = moved(
        operator("acme-operator", None, &["db.acme.example *"]),
        "tools",
        Some("cafe"),
    );
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&copy]), UNKNOWN);
    copy[0]["metadata"]["labels"] = json!({"acme.example/namespace": "cafe"});
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&copy]), MISSING);
}

#[test]
fn among_many_copies_the_one_beside_the_object_comes_first() {
    let namespaces_named = |own: &str, is_bound: bool| {
        let tenants = (0..30).map(|number| format!("team-{number}"));
        let mut objects = vec![held(DATABASE, CLEANUP, "acme-operator")];
        for namespace in tenants.chain([own.to_owned()]) {
            let copy = operator("acme-operator", None, &["db.acme.example *"]);
            let parts = if is_bound { 3 } else { 1 };
            objects.extend(moved(copy, &namespace, None).into_iter().take(parts));
        }
        let found = attribute_in(&dump(&objects)).workloads();
        assert!(!found[0].certain);
        (
            found[0].workload.namespace().unwrap().to_owned(),
            found.len(),
        )
    };
    assert_eq!(namespaces_named("shop", false), ("shop".to_owned(), 1));
    assert_eq!(namespaces_named("shop", true), ("shop".to_owned(), 8));
    assert_eq!(namespaces_named("tools", false), ("team-0".to_owned(), 8));
}
