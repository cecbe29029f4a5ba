//! Finalizers that keep an object while something uses it.

use super::builder::*;

const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";

/// The users that hold a target. A third party's finalizer may have further causes behind them.
fn users(cluster: &Cluster, target: &str) -> Vec<String> {
    let causes = cluster.preflight(target).causes();
    causes
        .iter()
        .filter_map(|cause| cause.strip_prefix("in-use "))
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_claim_is_held_by_the_pod_that_mounts_it() {
    let report = cluster![
        claim("data").deleted(),
        pod("web").mounting("data"),
        pod("other")
    ]
    .run("pvc/data");
    assert_eq!(report.causes(), ["in-use Pod/web"]);
    assert_eq!(report.levels(), ["manual", "override"]);
}

#[test]
fn a_finished_pod_still_holds_a_claim_and_may_be_deleted_by_force() {
    let report = cluster![
        claim("data").deleted(),
        pod("job").mounting("data").finished()
    ]
    .run("pvc/data");
    assert_eq!(report.causes(), ["in-use Pod/job"]);
    assert_eq!(report.levels(), ["force", "override"]);
}

#[test]
fn an_unscheduled_pod_holds_no_claim() {
    assert_eq!(
        users(
            &cluster![claim("data"), pod("web").mounting("data").on_node("")],
            "pvc/data"
        ),
        NONE
    );
}

#[test]
fn a_user_that_is_going_is_path_and_no_cause() {
    let cluster = cluster![claim("data"), pod("web").mounting("data")];
    assert_eq!(cluster.preflight("pvc/data pod/web").exit_code(), 0);
    let lost = cluster![
        claim("data").deleted(),
        pod("web").mounting("data").deleted(),
        node("worker").silent()
    ];
    let report = lost.run("pvc/data");
    assert_eq!(report.causes(), ["node-unreachable Pod/web"]);
    assert_eq!(report.path(), ["PersistentVolumeClaim/data", "Pod/web"]);
}

#[test]
fn a_pod_and_its_ephemeral_claim_are_no_ring_but_an_ordinary_claim_is() {
    let claim = claim("web-data").owned_by(&pod("web"));
    let template = json!({"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"]}}});
    let ephemeral = pod("web").push(
        "/spec/volumes",
        json!({"name": "data", "ephemeral": template}),
    );
    assert_eq!(
        cluster![ephemeral, claim.clone()]
            .preflight("pod/web --cascade=foreground")
            .state(),
        "would-finish"
    );
    let report =
        cluster![pod("web").mounting("web-data"), claim].preflight("pod/web --cascade=foreground");
    assert_eq!(report.causes(), ["ownership-cycle Pod/web"]);
}

#[test]
fn pods_that_cannot_be_listed_are_a_gap() {
    let report = cluster![claim("data")]
        .forbidding("pods")
        .preflight("pvc/data");
    assert_eq!(report.state(), "unknown");
    assert!(report.has_gap("pods"));
}

#[test]
fn a_volume_is_held_only_while_it_is_bound_to_that_very_claim() {
    let (claim, bound) = (claim("data"), volume(&claim("data"), "Retain"));
    assert_eq!(
        users(&cluster![claim.clone(), bound.clone()], "pv/pv-data"),
        ["PersistentVolumeClaim/data"]
    );
    for free in [
        bound.clone().set("/status/phase", "Released"),
        bound.set("/spec/claimRef/uid", "earlier"),
    ] {
        assert_eq!(users(&cluster![claim.clone(), free], "pv/pv-data"), NONE);
    }
}

#[test]
fn a_drivers_finalizer_waits_for_the_claim_before_the_driver_is_blamed() {
    let volume = volume(&claim("data"), "Retain")
        .held_by("external-attacher/disk-acme-example")
        .deleted();
    let causes = cluster![claim("data"), volume].run("pv/pv-data").causes();
    assert_eq!(
        causes.last().unwrap(),
        "controller-missing PersistentVolume/pv-data latent"
    );
}

#[test]
fn the_attacher_waits_for_an_attachment_whether_or_not_it_is_going() {
    let attacher = "external-attacher/disk-acme-example";
    let volume = volume(&claim("data"), "Retain").held_by(attacher).deleted();
    let attachment = object("storage.k8s.io/v1", "VolumeAttachment", "va")
        .cluster_scoped()
        .held_by(attacher);
    let attachment = attachment.set("/spec/source/persistentVolumeName", "pv-data");
    let with = |attachment: Manifest| cluster![volume.clone(), attachment].run("pv/pv-data");
    assert_eq!(
        with(attachment.clone().deleted()).path(),
        ["PersistentVolume/pv-data", "VolumeAttachment/va"]
    );
    assert_eq!(with(attachment).causes()[0], "in-use VolumeAttachment/va");
}

#[test]
fn an_attributes_class_is_held_by_claims_and_volumes() {
    let class = object("storage.k8s.io/v1", "VolumeAttributesClass", "fast").cluster_scoped();
    let cluster = cluster![
        class.held_by("kubernetes.io/vac-protection"),
        claim("a").set("/status/currentVolumeAttributesClassName", "fast"),
        volume(&claim("b"), "Retain").set("/spec/volumeAttributesClassName", "fast"),
        claim("c"),
        claim("d").set(
            "/status/modifyVolumeStatus/targetVolumeAttributesClassName",
            "fast"
        ),
    ];
    let expected = [
        "PersistentVolume/pv-b",
        "PersistentVolumeClaim/a",
        "PersistentVolumeClaim/d",
    ];
    assert_eq!(users(&cluster, "vac/fast"), expected);
}

#[test]
fn a_resource_claim_is_held_by_the_running_pods_that_it_is_reserved_for() {
    let (running, done) = (pod("running"), pod("done").finished());
    let gpu = object("resource.k8s.io/v1", "ResourceClaim", "gpu")
        .held_by("resource.kubernetes.io/delete-protection");
    let gpu = gpu.set(
        "/status/reservedFor",
        json!([{"resource": "pods", "uid": running.uid()}, {"resource": "pods", "uid": done.uid()}]),
    );
    assert_eq!(
        users(
            &cluster![gpu, running, done, pod("other")],
            "resourceclaim/gpu"
        ),
        ["Pod/running"]
    );
}

#[test]
fn a_resource_claim_is_held_by_any_other_consumer_and_by_what_that_leaves_behind() {
    let training = custom("Training", "llm");
    let reserved_for = |group: &str, resource: &str| {
        let entry =
            json!({"apiGroup": group, "resource": resource, "name": "llm", "uid": training.uid()});
        object("resource.k8s.io/v1", "ResourceClaim", "gpu")
            .held_by("resource.kubernetes.io/delete-protection")
            .push("/status/reservedFor", entry)
    };
    let gpu = reserved_for(GROUP, "trainings");
    let both = cluster![gpu.clone(), training.clone()];
    assert_eq!(users(&both, "resourceclaim/gpu"), ["Training/llm"]);
    assert_eq!(users(&both, "resourceclaim/gpu training/llm"), NONE);
    assert!(
        both.forbidding("trainings")
            .preflight("resourceclaim/gpu")
            .has_gap("llm")
    );

    let causes = |claim: Manifest| cluster![claim.deleted()].run("resourceclaim/gpu").causes();
    assert_eq!(causes(gpu), ["in-use ResourceClaim/gpu"]);
    assert_eq!(
        causes(reserved_for("scheduling.k8s.io", "podgroups")),
        ["control-plane-stalled ResourceClaim/gpu likely"]
    );
}

#[test]
fn a_lock_that_borrows_one_of_kubernetes_names_needs_an_override() {
    for finalizer in ["kubernetes", CLAIM_PROTECTION] {
        let levels = |manager| {
            let held = config_map("a").held_by(finalizer).written_by(manager, DAY);
            cluster![held.deleted()].run("cm/a").levels().join(" ")
        };
        assert_eq!(levels("kubectl-patch"), "manual override");
        assert_eq!(levels("replicator"), "force");
    }
}

#[test]
fn a_service_range_is_held_by_addresses_that_no_other_range_covers() {
    let networking = |kind, name| object("networking.k8s.io/v1", kind, name).cluster_scoped();
    let range = |name, cidr: &str| networking("ServiceCIDR", name).push("/spec/cidrs", cidr);
    let cluster = cluster![
        range("extra", "10.1.0.0/24").held_by("networking.k8s.io/service-cidr-finalizer"),
        networking("IPAddress", "10.1.0.7").set(
            "/spec/parentRef",
            json!({"namespace": BACKENDS, "name": "web"})
        ),
        service("web"),
    ];
    assert_eq!(users(&cluster, "servicecidr/extra"), ["Service/web"]);
    assert_eq!(
        users(
            &cluster.with(range("wide", "10.0.0.0/8")),
            "servicecidr/extra"
        ),
        NONE
    );
}

#[test]
fn a_snapshot_in_the_making_holds_its_source_only_once_it_is_late_or_has_failed() {
    let source = claim("data").held_by("snapshot.storage.kubernetes.io/pvc-as-source-protection");
    let snapshot = object(SNAPSHOTS, "VolumeSnapshot", "s")
        .set("/spec/source/persistentVolumeClaimName", "data");
    assert_eq!(
        users(&cluster![source.clone(), snapshot.clone()], "pvc/data"),
        NONE
    );
    assert_eq!(
        users(
            &cluster![source.clone().deleted(), snapshot.clone()],
            "pvc/data"
        ),
        ["VolumeSnapshot/s"]
    );
    let failed = snapshot.clone().set("/status/error/message", "no space");
    assert_eq!(
        users(&cluster![source.clone(), failed], "pvc/data"),
        ["VolumeSnapshot/s"]
    );
    assert_eq!(
        users(
            &cluster![source.deleted(), snapshot.set("/status/readyToUse", true)],
            "pvc/data"
        ),
        NONE
    );
}

#[test]
fn a_pending_claim_holds_the_source_that_it_is_filled_from() {
    let snapshot = object(SNAPSHOTS, "VolumeSnapshot", "source");
    let sources = [
        snapshot.held_by("snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"),
        claim("source").held_by("provisioner.storage.kubernetes.io/cloning-protection"),
    ];
    for source in sources {
        let kind = source.text("/kind").to_owned();
        let copy =
            |name| claim(name).set("/spec/dataSource", json!({"kind": kind, "name": "source"}));
        let cluster = cluster![
            source.deleted(),
            copy("filling").set("/status/phase", "Pending"),
            copy("full")
        ];
        assert_eq!(
            users(&cluster, &format!("{kind}/source")),
            ["PersistentVolumeClaim/filling"]
        );
    }
}

#[test]
fn a_snapshot_holds_its_content() {
    let content = object(SNAPSHOTS, "VolumeSnapshotContent", "c").cluster_scoped();
    let content =
        content.held_by("snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection");
    let content = content.set(
        "/spec/volumeSnapshotRef",
        json!({"namespace": SHOP, "name": "s"}),
    );
    let cluster = cluster![content, object(SNAPSHOTS, "VolumeSnapshot", "s")];
    assert_eq!(
        users(&cluster, "volumesnapshotcontent/c"),
        ["VolumeSnapshot/s"]
    );
}

#[test]
fn a_gateway_holds_its_class() {
    let api = "gateway.networking.k8s.io/v1";
    let class = object(api, "GatewayClass", "edge").cluster_scoped();
    let gateway =
        |name, class: &str| object(api, "Gateway", name).set("/spec/gatewayClassName", class);
    let class = class.held_by("gateway-exists-finalizer.gateway.networking.k8s.io");
    let cluster = cluster![class, gateway("web", "edge"), gateway("other", "inner")];
    assert_eq!(users(&cluster, "gatewayclass/edge"), ["Gateway/web"]);
}
