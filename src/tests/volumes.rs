//! VolumeAttachments, and what deleting storage destroys.

use super::builder::*;
use super::teardowns::{disk, disk_driver, teardown};
use crate::api::volume::PROVISIONER;

const ATTACHER: &str = "external-attacher/disk-csi-acme-example";

pub fn managed(name: &str) -> Manifest {
    node(name).annotated(
        "volumes.kubernetes.io/controller-managed-attach-detach",
        "true",
    )
}

pub fn attachment(claim: &str) -> Manifest {
    let spec = json!({
        "attacher": "disk.csi.acme.example", "nodeName": "worker",
        "source": {"persistentVolumeName": format!("pv-{claim}")},
    });
    let attachment = object("storage.k8s.io/v1", "VolumeAttachment", claim).cluster_scoped();
    attachment.held_by(ATTACHER).set("/spec", spec)
}

/// A driver with both sidecars, and the PVC `data` with its PV, which is attached to `worker`.
pub fn attached(drivers_namespace: &str, reclaim_policy: &str) -> Cluster {
    let rule = json!({"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["*"]});
    let attacher = json!({"name": "csi-attacher", "image": "registry.example/csi-attacher:4"});
    let driver = disk_driver(drivers_namespace).map(|part| match part.text("/kind") {
        "ClusterRole" => part.push("/rules", rule.clone()),
        "Deployment" => part.push("/spec/template/spec/containers", attacher.clone()),
        "Pod" => part.push("/spec/containers", attacher.clone()),
        _ => part,
    });
    let stored = disk(&claim("data"))
        .held_by(ATTACHER)
        .set("/spec/persistentVolumeReclaimPolicy", reclaim_policy);
    cluster![
        driver,
        managed("worker"),
        claim("data"),
        stored,
        attachment("data")
    ]
}

fn user(name: &str) -> Manifest {
    pod(name).mounting("data")
}

/// What `--preflight` says of the attachment.
fn fate(cluster: &Cluster, targets: &str) -> &'static str {
    let (report, name) = (
        cluster.preflight(targets),
        "VolumeAttachment/data".to_owned(),
    );
    match (
        report.would_delete().contains(&name),
        report.may_delete().contains(&name),
    ) {
        (true, _) => "goes",
        (_, true) => "may go",
        _ => "stays",
    }
}

#[test]
fn an_attachment_goes_with_the_last_pod_on_its_node_that_uses_the_volume() {
    let one = attached("csi", "Delete").with(user("a"));
    assert_eq!(fate(&one, "pod/a"), "goes");
    assert_eq!(
        fate(&one.clone().without(&[&claim("data")]), "pod/a"),
        "goes"
    );
    assert_eq!(fate(&one.clone().with(node("worker")), "pod/a"), "stays");
    for (other, expected) in [
        (user("b"), "stays"),
        (user("b").finished(), "goes"),
        (user("b").on_node("other"), "goes"),
        (user("b").deleted_ago(1), "may go"),
    ] {
        assert_eq!(fate(&one.clone().with(other), "pod/a"), expected);
    }
    assert_eq!(fate(&one.with(user("b")), "pod/a pod/b"), "goes");
}

#[test]
fn an_attachment_may_outlast_a_pod_that_is_replaced_or_has_no_kubelet() {
    let set = object("apps/v1", "StatefulSet", "db");
    let replaced = attached("csi", "Delete").with([user("db-0").controlled_by(&set), set]);
    assert_eq!(fate(&replaced, "pod/db-0"), "may go");
    for targets in ["sts/db", "pod/db-0 sts/db", "sts/db pod/db-0", "ns/shop"] {
        assert_eq!(fate(&replaced, targets), "goes", "{targets}");
    }
    let lost = attached("csi", "Delete").with([user("a").deleted(), managed("worker").silent()]);
    let fix = lost
        .with(claim("data").set("/spec/accessModes/0", "ReadWriteMany"))
        .plan("pod/a --force");
    assert_eq!(fix.going("possibly"), ["VolumeAttachment/data"]);
}

#[test]
fn a_volume_waits_through_its_attachment_for_a_pod_that_is_going() {
    let released = volume(&claim("data"), "Retain").set("/status/phase", "Released");
    let cluster = attached("csi", "Retain").without(&[&claim("data")]).with([
        released.held_by(ATTACHER).deleted(),
        managed("worker").silent(),
    ]);
    assert_eq!(
        cluster.run("pv/pv-data").causes(),
        ["in-use VolumeAttachment/data"]
    );
    let report = cluster.with(user("a").deleted()).run("pv/pv-data");
    assert_eq!(report.causes(), ["node-unreachable Pod/a"]);
    assert_eq!(
        report.path(),
        ["PersistentVolume/pv-data", "VolumeAttachment/data", "Pod/a"]
    );
}

#[test]
fn a_driver_goes_after_the_attachments_and_no_attachment_is_deleted_under_its_pod() {
    let apart = attached("csi", "Delete").with(user("a"));
    assert_eq!(
        teardown(&apart, "ns/shop ns/csi").stages(),
        ["1 delete Namespace/shop", "2 delete Namespace/csi"]
    );
    let retained = volume(&claim("data"), "Retain");
    let together = attached(SHOP, "Retain").with([user("a"), retained]);
    assert_eq!(
        teardown(&together, "ns/shop").stages(),
        ["1 delete Pod/a", "2 delete Namespace/shop"]
    );
}

#[test]
fn an_attachment_alone_is_no_reason_to_delete_its_pod_before_a_clean_up() {
    let cluster = attached("csi", "Retain")
        .with(operator())
        .with([user("a"), widget("b")]);
    assert_eq!(
        teardown(&cluster, "pod/a widget/b").stages(),
        ["1 delete Widget/b", "2 delete Pod/a"]
    );
}

#[test]
fn attachments_that_cannot_be_read_stop_no_teardown() {
    let cluster = attached("csi", "Retain")
        .with(user("a"))
        .forbidding("volumeattachments");
    assert_eq!(teardown(&cluster, "pod/a").stages(), ["1 delete Pod/a"]);
}

#[test]
fn detaching_a_released_volume_lets_its_data_be_destroyed() {
    let released = disk(&claim("data")).set("/status/phase", "Released");
    let cluster = attached("csi", "Delete")
        .without(&[&claim("data")])
        .with(released);
    assert_eq!(
        teardown(&cluster, "volumeattachment/data").plan_warnings(),
        ["volume-destroyed PersistentVolume/pv-data"]
    );
}

#[test]
fn a_teardown_warns_of_a_stored_snapshot_that_it_destroys() {
    let api = "snapshot.storage.k8s.io/v1";
    let finalizer = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
    let rule =
        json!({"apiGroups": ["snapshot.storage.k8s.io"], "resources": ["*"], "verbs": ["*"]});
    let warnings = |policy: &str| {
        let controller = operator()
            .named("snapshot-controller")
            .into_iter()
            .map(|part| match part.text("/kind") {
                "ClusterRole" => part.set("/rules/0", rule.clone()),
                _ => part,
            });
        let snapshot = object(api, "VolumeSnapshot", "nightly")
            .held_by(finalizer)
            .set("/status/boundVolumeSnapshotContentName", "stored");
        let content = object(api, "VolumeSnapshotContent", "stored")
            .cluster_scoped()
            .set("/spec/deletionPolicy", policy);
        teardown(&cluster![controller, snapshot, content], "ns/shop").plan_warnings()
    };
    assert_eq!(
        warnings("Delete"),
        ["volume-destroyed VolumeSnapshotContent/stored"]
    );
    assert_eq!(warnings("Retain"), NONE);
}

#[test]
fn a_driver_is_scaled_up_unattended_for_the_targets_own_volume_and_no_other() {
    let rule = json!({"apiGroups": [""], "resources": ["persistentvolumes", "persistentvolumeclaims"], "verbs": ["*"]});
    let step = |claim_of_volume: Manifest, released_ago| {
        let driver = operator()
            .named("disk-csi-provisioner")
            .scaled_to_zero()
            .into_iter();
        let driver = driver.map(|part| match part.text("/kind") {
            "ClusterRole" => part.set("/rules/0", rule.clone()),
            _ => part,
        });
        let source =
            claim("source").held_by("provisioner.storage.kubernetes.io/cloning-protection");
        let released = disk(&claim_of_volume)
            .set("/status/phase", "Released")
            .set("/status/lastPhaseTransitionTime", ago(released_ago));
        let cluster = cluster![
            driver,
            namespace(SHOP).deleted(),
            source.deleted(),
            released
        ];
        let steps = cluster.plan("ns/shop --force --yes").steps();
        steps[0].replace(" force scale-up Deployment/disk-csi-provisioner", "")
    };
    assert_eq!(step(claim("data"), HOUR), "planned");
    assert_eq!(step(claim("data").within("bank"), HOUR), "needs-flags");
    assert_eq!(step(claim("data"), 90 * DAY), "needs-flags");
}

#[test]
fn what_a_released_volume_loses_does_not_depend_on_its_finalizers() {
    let released = volume(&claim("data"), "Delete").set("/status/phase", "Released");
    let of_csi = released
        .clone()
        .set("/spec/csi/driver", "disk.csi.acme.example");
    let external = released.annotated("pv.kubernetes.io/provisioned-by", "acme.example/nfs");
    for stored in [of_csi, external] {
        for (age, is_at_risk) in [(HOUR, false), (1, true)] {
            let other = stored.clone().held_by("bolt.example/keep").deleted_ago(age);
            for held in [other.clone().held_by(PROVISIONER), other] {
                let warnings = cluster![held].run("pv/pv-data").warnings();
                assert_eq!(!warnings.is_empty(), is_at_risk, "{warnings:?}");
            }
        }
    }
}
