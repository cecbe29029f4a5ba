//! Snapshots, Rook, OLM, kapp-controller, Kueue, Terraform and Config Connector.

use super::*;

fn snapshot_content() -> Manifest {
    let spec = json!({
        "driver": "disk.csi.example", "deletionPolicy": "Delete",
        "volumeSnapshotRef": {"namespace": SHOP, "name": "nightly", "uid": "gone"},
    });
    object("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "c")
        .cluster_scoped()
        .held_by("snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection")
        .set("/spec", spec)
}

fn with_snapshotter(content: Manifest) -> Cluster {
    let lease = lease(
        "external-snapshotter-leader-disk-csi-example",
        "far-away",
        2,
    );
    cluster![lease, content]
}

#[test]
fn a_content_whose_snapshot_is_gone_gets_the_annotation_that_frees_it() {
    let report = with_snapshotter(snapshot_content().deleted()).run("volumesnapshotcontent/c");
    assert_eq!(
        causes(&report),
        ["prerequisite-missing VolumeSnapshotContent/c"]
    );
    assert!(
        report
            .command()
            .ends_with("volumesnapshot-being-deleted=yes")
    );
    assert!(advises(&report, "is destroyed"));
}

#[test]
fn a_content_needs_its_deletion_secret_only_to_delete_the_snapshot() {
    let key = |name| format!("snapshot.storage.kubernetes.io/{name}");
    let content = snapshot_content()
        .annotated(&key("volumesnapshot-being-deleted"), "yes")
        .annotated(&key("deletion-secret-name"), "login")
        .annotated(&key("deletion-secret-namespace"), "vault");
    let state = |cluster: Cluster| {
        cluster
            .preflight("volumesnapshotcontent/c")
            .state()
            .to_owned()
    };
    assert_eq!(
        state(with_snapshotter(content.clone()).with(secret("login"))),
        "would-hang"
    );
    assert_eq!(
        state(with_snapshotter(content.clone()).with(secret("login").within("vault"))),
        "would-finish"
    );
    assert_eq!(
        state(with_snapshotter(
            content.set("/spec/deletionPolicy", "Retain")
        )),
        "would-finish"
    );
}

#[test]
fn rook_waits_for_the_volumes_of_its_own_cluster() {
    let ceph = |kind: &str, name| {
        object("ceph.rook.io/v1", kind, name)
            .held_by(&format!("{}.ceph.rook.io", kind.to_lowercase()))
    };
    let image = |cluster_id: &str| {
        let csi = json!({"driver": "rook.rbd.csi.ceph.com", "volumeAttributes": {"clusterID": cluster_id, "pool": "fast"}});
        object("v1", "PersistentVolume", cluster_id)
            .cluster_scoped()
            .set("/spec/csi", csi)
    };
    let rook = cluster![
        controller("rook-ceph-operator", &["ceph.rook.io"]),
        image(SHOP),
        image("other")
    ];
    let top = ceph("CephCluster", "c");
    assert_eq!(
        rook.clone()
            .with(top.clone())
            .preflight("cephcluster/c")
            .causes(),
        ["in-use PersistentVolume/shop"]
    );
    let allowed = top
        .clone()
        .set("/spec/cleanupPolicy/allowUninstallWithVolumes", true);
    assert_eq!(
        rook.clone()
            .with(allowed)
            .preflight("cephcluster/c")
            .causes(),
        NONE
    );
    let pools = rook.with([
        top,
        ceph("CephBlockPool", "fast"),
        ceph("CephBlockPool", "slow"),
    ]);
    assert_eq!(
        pools.preflight("cephblockpool/fast").causes(),
        ["in-use PersistentVolume/shop"]
    );
    assert_eq!(pools.preflight("cephblockpool/slow").causes(), NONE);
}

#[test]
fn olm_deletes_the_api_service_of_its_service_version() {
    let version = object(
        "operators.coreos.com/v1alpha1",
        "ClusterServiceVersion",
        "v1",
    )
    .held_by("operators.coreos.com/csv-cleanup");
    let api = api_service("v1.packages.example")
        .labelled("olm.owner", "v1")
        .labelled("olm.owner.namespace", SHOP)
        .labelled("olm.owner.kind", "ClusterServiceVersion");
    let report = cluster![
        controller("olm-operator", &["operators.coreos.com"]),
        version,
        api
    ]
    .preflight("clusterserviceversion/v1");
    assert!(
        report
            .would_delete()
            .iter()
            .any(|object| object.starts_with("APIService/"))
    );
}

fn kapp(app: impl Fn(Manifest) -> Manifest) -> Cluster {
    let held = object("kappctrl.k14s.io/v1alpha1", "App", "a")
        .held_by("finalizers.kapp-ctrl.k14s.io/delete")
        .set("/spec/serviceAccountName", "gone");
    cluster![
        controller("kapp-controller", &["kappctrl.k14s.io"]),
        app(held),
        config_map("c").within("other")
    ]
}

#[test]
fn kapp_lets_go_if_all_that_it_deployed_goes_with_its_namespace() {
    let state = |namespaces: Value, target| {
        let cluster = kapp(|app| {
            app.set(
                "/status/deploy/kapp/associatedResources/namespaces",
                namespaces.clone(),
            )
        });
        cluster.preflight(target).state().to_owned()
    };
    assert_eq!(state(json!([SHOP]), "ns/shop"), "would-finish");
    assert_eq!(state(json!([SHOP]), "app/a"), "would-hang");
    assert_eq!(state(json!([SHOP, "other"]), "ns/shop"), "would-hang");
    assert_eq!(state(json!([SHOP, "(cluster)"]), "ns/shop"), "would-hang");
}

#[test]
fn a_canceled_app_is_paused() {
    let report = kapp(|app| app.set("/spec/canceled", true).deleted()).run("app/a");
    assert_eq!(causes(&report), ["controller-paused App/a"]);
    assert!(report.command().contains(r#""canceled":false"#));
}

#[test]
fn a_cluster_queue_waits_for_the_workloads_that_hold_quota() {
    let queue = object("kueue.x-k8s.io/v1", "ClusterQueue", "q")
        .cluster_scoped()
        .held_by("kueue.x-k8s.io/resource-in-use");
    let admitted = |name, to: &str| {
        object("kueue.x-k8s.io/v1", "Workload", name)
            .set("/status/admission/clusterQueue", to)
            .condition("QuotaReserved", "True", "")
    };
    let workloads = [
        admitted("running", "q"),
        admitted("done", "q").condition("Finished", "True", ""),
        admitted("elsewhere", "r"),
    ];
    let report = cluster![
        controller("kueue", &["kueue.x-k8s.io"]),
        queue.deleted(),
        workloads
    ]
    .run("clusterqueue/q");
    assert_eq!(report.causes(), ["in-use Workload/running"]);
}

#[test]
fn a_terraform_dependency_waits_for_its_dependant_and_in_vain_once_that_is_gone() {
    const MARK: &str = "tf.dependency.of.orders-db";
    let terraform = |name| {
        object("infra.contrib.fluxcd.io/v1alpha2", "Terraform", name)
            .held_by("finalizers.tf.contrib.fluxcd.io")
    };
    let alone = cluster![
        controller("tofu-controller", &["infra.contrib.fluxcd.io"]),
        terraform("network").held_by(MARK).deleted()
    ];
    let report = alone.run("terraform/network");
    assert_eq!(causes(&report), ["prerequisite-missing Terraform/network"]);
    assert_eq!(report.cause()["finalizer"], MARK);
    let plan = alone.plan(&format!("terraform/network --force --finalizer {MARK}"));
    assert_eq!(
        plan.steps(),
        ["planned override remove-finalizer Terraform/network"]
    );
    assert_eq!(plan.going("surely"), ["Terraform/network"]);

    let dependant = terraform("orders-db").push("/spec/dependsOn", json!({"name": "network"}));
    assert_eq!(
        alone.with(dependant).run("terraform/network").causes(),
        ["in-use Terraform/orders-db"]
    );
}

#[test]
fn config_connector_is_paused_by_the_context_of_the_namespace() {
    let bucket = object("storage.cnrm.cloud.google.com/v1", "StorageBucket", "b")
        .held_by("cnrm.cloud.google.com/finalizer");
    let context = object(
        "core.cnrm.cloud.google.com/v1",
        "ConfigConnectorContext",
        "c",
    )
    .set("/spec/actuationMode", "Paused");
    let cluster = cluster![
        controller(
            "cnrm-controller-manager",
            &["storage.cnrm.cloud.google.com"]
        ),
        bucket
    ];
    assert_eq!(
        causes(
            &cluster
                .clone()
                .with(context.clone())
                .preflight("storagebucket/b")
        ),
        ["controller-paused StorageBucket/b"]
    );
    assert_eq!(
        cluster
            .with(context.within("other"))
            .preflight("storagebucket/b")
            .causes(),
        NONE
    );
}

#[test]
fn olm_turns_off_the_conversion_webhook_that_goes_with_its_service_version() {
    let warnings = |converted: Value| {
        let version = object(
            "operators.coreos.com/v1alpha1",
            "ClusterServiceVersion",
            "v1",
        )
        .held_by("operators.coreos.com/csv-cleanup")
        .push(
            "/spec/webhookdefinitions",
            json!({"conversionCRDs": converted}),
        );
        let backend = backend("converter").map(|part| part.within(BACKENDS));
        let olm = controller("olm-operator", &["operators.coreos.com"]);
        let cluster = cluster![
            olm,
            version.within(BACKENDS),
            backend,
            crd("Widget").converted_by("converter")
        ];
        cluster
            .preflight(&format!(
                "clusterserviceversion/v1 service/converter -n {BACKENDS}"
            ))
            .warnings()
    };
    assert_eq!(
        warnings(json!([])),
        ["backend-removed CustomResourceDefinition/widgets.acme.example"]
    );
    assert_eq!(warnings(json!(["widgets.acme.example"])), NONE);
}

#[test]
fn a_content_whose_snapshot_lives_is_only_in_use() {
    let snapshot = object("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "nightly");
    let content = snapshot_content()
        .set("/spec/volumeSnapshotRef/uid", snapshot.uid())
        .deleted();
    let report = with_snapshotter(content)
        .with(snapshot)
        .run("volumesnapshotcontent/c");
    assert_eq!(report.causes(), ["in-use VolumeSnapshot/nightly"]);
}

#[test]
fn kueue_keeps_a_pod_while_the_rest_of_its_group_runs() {
    let member = |name| {
        pod(name)
            .labelled("kueue.x-k8s.io/pod-group-name", "g")
            .held_by("kueue.x-k8s.io/managed")
    };
    let cluster = cluster![
        controller("kueue", &["", "kueue.x-k8s.io"]),
        member("a"),
        member("b"),
        object("kueue.x-k8s.io/v1", "Workload", "g")
    ];
    assert_eq!(cluster.preflight("pod/a").state(), "would-hang");
    for all in ["pod/a pod/b", "ns/shop"] {
        assert_eq!(cluster.preflight(all).state(), "would-finish", "{all}");
    }
}

#[test]
fn a_runner_sets_secret_waits_in_vain_if_it_names_a_set_that_is_gone() {
    let protected = secret("login")
        .held_by("actions.github.com/cleanup-protection")
        .deleted();
    let run = |secret: Manifest| {
        cluster![
            controller("gha-rs-controller", &["", "actions.github.com"]),
            secret
        ]
        .run("secret/login")
    };
    assert_eq!(
        causes(&run(protected.clone())),
        ["controller-not-finishing Secret/login"]
    );
    let report = run(protected.labelled("actions.github.com/scale-set-name", "linux"));
    assert!(summary(&report).ends_with("waits for the AutoscalingRunnerSet linux, which is gone"));
    assert!(!advises(&report, "way out"));
}
