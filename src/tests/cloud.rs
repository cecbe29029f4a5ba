//! `--cloud-resources`: what is listed, which targets that makes, and in which order they go.

use super::builder::*;

const LIST: &str = "--leftovers --cloud-resources -A";
const BALANCER: &str = "service.kubernetes.io/load-balancer-cleanup";
const ARGO: &str = "resources-finalizer.argocd.argoproj.io";
const TERMINATION: &str = "karpenter.sh/termination";

fn teardown(cluster: &Cluster, flags: &str) -> Report {
    cluster.run(&format!(
        "--teardown --cloud-resources --context prod-eu -A --dry-run {flags}"
    ))
}

fn staying(report: &Report) -> Vec<&str> {
    let notes = report.json["teardown"]["staysBehind"].as_array().unwrap();
    notes
        .iter()
        .map(|note| note["object"]["name"].as_str().unwrap())
        .collect()
}

/// Its controller runs in the cloud's control plane.
fn balancer(name: &str) -> Manifest {
    let service = object("v1", "Service", name)
        .set("/spec/type", "LoadBalancer")
        .held_by(BALANCER);
    let address = json!([{"hostname": format!("{name}.elb.example")}]);
    let service = service
        .set("/status/loadBalancer/ingress", address)
        .written_by("cloud-controller-manager", DAY);
    service.set("/metadata/managedFields/0/subresource", "status")
}

fn disk(name: &str, policy: &str) -> [Manifest; 2] {
    [claim(name), volume(&claim(name), policy)]
}

fn deployment(name: &str, claims: &[&str]) -> [Manifest; 3] {
    let deployment = object("apps/v1", "Deployment", name);
    let set = object("apps/v1", "ReplicaSet", &format!("{name}-1")).controlled_by(&deployment);
    let pod = pod(&format!("{name}-1-a")).controlled_by(&set);
    [
        deployment,
        set,
        claims.iter().fold(pod, |pod, claim| pod.mounting(claim)),
    ]
}

fn application(name: &str, deployed: &Manifest) -> Manifest {
    let group = deployed
        .text("/apiVersion")
        .split_once('/')
        .map(|(group, _)| group);
    let listed = json!([{
        "group": group, "kind": deployed.text("/kind"), "name": deployed.name(),
        "namespace": deployed.text("/metadata/namespace"),
    }]);
    let application = object("argoproj.io/v1alpha1", "Application", name).within("argocd");
    application
        .set("/status/resources", listed)
        .set("/spec/syncPolicy/automated", json!({}))
}

fn remote_application() -> Manifest {
    let application = application("remote", &config_map("settings")).held_by(ARGO);
    application.set("/spec/destination/name", "staging")
}

/// A NodePool with one NodeClaim, an empty pool, and Karpenter.
fn nodes() -> Vec<Manifest> {
    let of_karpenter = |kind, name| object("karpenter.sh/v1", kind, name).cluster_scoped();
    let pool = of_karpenter("NodePool", "general");
    let machine = of_karpenter("NodeClaim", "general-1")
        .held_by(TERMINATION)
        .written_by("karpenter", DAY);
    let rules = json!([{"apiGroups": ["karpenter.sh"], "resources": ["*"], "verbs": ["*"]}]);
    let parts = operator()
        .named("karpenter")
        .within("karpenter")
        .into_iter();
    let parts = parts.filter(|part| part.text("/kind") != "Lease");
    let parts = parts.map(|part| {
        if part.text("/kind") == "ClusterRole" {
            part.set("/rules", rules.clone())
        } else {
            part
        }
    });
    parts
        .chain([
            machine.owned_by(&pool),
            pool,
            of_karpenter("NodePool", "spare"),
        ])
        .collect()
}

#[test]
fn only_what_would_outlast_the_cluster_is_listed() {
    let ingress = |name| object("networking.k8s.io/v1", "Ingress", name);
    let inside = cluster![
        [
            service("internal"),
            ingress("draft"),
            claim("unbound")
                .set("/spec", json!({}))
                .set("/status/phase", "Pending")
        ],
        operator(),
        widget("scaled").set("/metadata/finalizers", json!(["finalizer.keda.sh"])),
    ];
    let list = format!("{LIST} --ignore controller-missing,claim-abandoned");
    assert_eq!(inside.run(&list).leftovers(), NONE);
    let outside = inside
        .with([
            balancer("edge").within("kube-system"),
            widget("orders"),
            remote_application(),
        ])
        .with(ingress("site").set("/status/loadBalancer/ingress", json!([{"ip": "127.0.0.9"}])))
        .with([disk("data", "Delete"), disk("archive", "Retain")].concat())
        .with(volume(&claim("old"), "Retain").set("/status/phase", "Released"));
    let report = outside.run(&list);
    assert_eq!(
        report.leftovers(),
        [
            "volume-released PersistentVolume/pv-old",
            "cloud-resource Application/remote",
            "cloud-resource Ingress/site",
            "cloud-resource PersistentVolume/pv-archive",
            "cloud-resource PersistentVolumeClaim/data",
            "cloud-resource Service/edge",
            "cloud-resource Widget/orders likely"
        ]
    );
    assert_eq!(report.external_ids(), ["127.0.0.9", "edge.elb.example"]);
}

#[test]
fn a_snapshot_is_listed_with_the_handle_of_its_content() {
    let api = "snapshot.storage.k8s.io/v1";
    let snapshot = object(api, "VolumeSnapshot", "nightly");
    let content = object(api, "VolumeSnapshotContent", "content").cluster_scoped();
    let content = content.set(
        "/spec/volumeSnapshotRef",
        json!({"namespace": SHOP, "name": "nightly", "uid": snapshot.uid()}),
    );
    let content = content
        .set("/spec/deletionPolicy", "Delete")
        .set("/status/snapshotHandle", "snap-1");
    let report = cluster![snapshot, content].run(LIST);
    assert_eq!(
        report.leftovers(),
        ["cloud-resource VolumeSnapshot/nightly"]
    );
    assert_eq!(report.external_ids(), ["snap-1"]);
}

#[test]
fn a_teardown_takes_the_holders_with_their_workloads_and_keeps_what_is_retained() {
    let cluster = cluster![
        [
            balancer("edge").within("kube-system"),
            widget("orders"),
            service("internal")
        ],
        operator(),
        [disk("data", "Delete"), disk("archive", "Retain")].concat(),
        [
            deployment("web", &["data"]),
            deployment("archivist", &["archive"]),
            deployment("stateless", &[])
        ]
        .concat(),
    ];
    let report = teardown(&cluster, "");
    assert_eq!(
        report.targets(),
        [
            "Deployment/web",
            "PersistentVolumeClaim/data",
            "Service/edge",
            "Widget/orders"
        ]
        .map(|it| format!("would-finish {it}"))
    );
    assert!(
        report
            .also_deleted()
            .contains(&"PersistentVolume/pv-data".to_owned())
    );
    assert_eq!(
        (report.exit_code(), staying(&report)),
        (0, vec!["archivist", "pv-archive", "archive"])
    );
    assert!(
        cluster
            .output("--teardown --cloud-resources -A")
            .contains("--context")
    );
}

#[test]
fn the_owner_that_would_make_a_holder_again_is_the_target() {
    let owner = custom("Proxy", "front");
    let cluster = cluster![balancer("front").controlled_by(&owner), owner];
    let report = teardown(&cluster, "");
    assert_eq!(report.targets(), ["would-finish Proxy/front"]);
    assert!(report.going("surely").contains(&"Service/front".to_owned()));
    let spared = teardown(&cluster, "--except proxy/front");
    assert_eq!(
        (spared.exit_code(), spared.steps(), staying(&spared)),
        (0, Vec::new(), vec!["front"])
    );
}

#[test]
fn what_the_user_spares_stays_with_its_workload_and_is_no_failure() {
    let cluster = cluster![
        disk("data", "Delete"),
        deployment("web", &["data"]),
        namespace(SHOP)
    ];
    for flags in [
        "--except pvc/data",
        "--except pv/pv-data",
        "--except ns/shop",
        "--exclude pvc",
    ] {
        let report = teardown(&cluster, flags);
        assert_eq!(
            (report.exit_code(), report.steps(), staying(&report)),
            (0, Vec::new(), vec!["data"]),
            "{flags}"
        );
    }
}

#[test]
fn nothing_takes_the_workload_or_the_claim_of_a_retained_volume_unnamed() {
    let both = cluster![
        [disk("data", "Delete"), disk("archive", "Retain")].concat(),
        deployment("web", &["data", "archive"])
    ];
    let report = teardown(&both, "--force");
    assert_eq!((report.exit_code(), report.steps()), (1, Vec::new()));
    assert_eq!(teardown(&both, "deployment/web -n shop").exit_code(), 0);

    let owned = claim("archive").owned_by(&widget("orders"));
    let cascade = cluster![
        operator(),
        widget("orders"),
        disk("archive", "Retain"),
        owned
    ];
    let report = teardown(&cascade, "--force");
    assert_eq!((report.exit_code(), report.steps()), (1, Vec::new()));
    assert_eq!(
        teardown(&cascade, "widget/orders -n shop").stages(),
        ["1 delete Widget/orders"]
    );
}

#[test]
fn a_released_volume_is_deleted_only_if_a_finalizer_holds_it_for_its_driver() {
    let released = volume(&claim("old"), "Delete").set("/status/phase", "Released");
    assert_eq!(teardown(&cluster![released.clone()], "").targets(), NONE);
    let held = released.held_by("external-provisioner.volume.kubernetes.io/finalizer");
    assert_eq!(teardown(&cluster![held], "").targets().len(), 1);
}

#[test]
fn what_reaches_into_another_cluster_is_taken_only_by_name() {
    let workload_cluster = object("cluster.x-k8s.io/v1beta1", "Cluster", "edge");
    let machine =
        object("cluster.x-k8s.io/v1beta1", "Machine", "edge-1").owned_by(&workload_cluster);
    let cluster = cluster![
        balancer("front"),
        remote_application(),
        [workload_cluster, machine]
    ];
    let report = teardown(&cluster, "--force");
    assert_eq!(
        (report.exit_code(), report.stages()),
        (1, vec!["1 delete Service/front".to_owned()])
    );
    assert_eq!(staying(&report), ["remote", "edge", "edge-1"]);
    let named = teardown(&cluster, "cluster/edge -n shop");
    assert!(
        named
            .stages()
            .iter()
            .any(|step| step.ends_with("delete Cluster/edge"))
    );
    assert_eq!(staying(&named), ["remote"]);
}

#[test]
fn whatever_would_apply_a_holder_again_is_stopped_first_from_the_top() {
    let front = balancer("front");
    let child = application("child", &front);
    let flux = |name| {
        object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name).within("flux-system")
    };
    let of_flux = |object: Manifest| {
        let object = object.labelled("kustomize.toolkit.fluxcd.io/name", "root");
        object.labelled("kustomize.toolkit.fluxcd.io/namespace", "flux-system")
    };
    let manual = application("manual", &front).set("/spec/syncPolicy", json!({}));
    let cluster = cluster![[
        front,
        of_flux(child),
        of_flux(flux("root")),
        flux("unrelated"),
        manual
    ]];
    let report = teardown(&cluster, "");
    assert_eq!(
        report.steps(),
        [
            "planned safe stop-sync Kustomization/root",
            "planned safe stop-sync Application/child",
            "planned safe delete Service/front"
        ]
    );
    let command = report.json["fix"]["steps"][0]["command"].as_str().unwrap();
    assert!(
        command.contains(r#"{"spec":{"suspend":true}}"#),
        "{command}"
    );
}

#[test]
fn what_a_spared_application_would_put_back_stays_and_fails_the_run() {
    let front = balancer("front");
    let child = application("child", &front);
    let root = application("root", &child);
    let cluster = cluster![[front, balancer("other"), child, root, namespace("argocd")]];
    for flags in [
        "--except application/child",
        "--except application/root",
        "--except ns/argocd",
    ] {
        let report = teardown(&cluster, &format!("--force {flags}"));
        assert_eq!(report.exit_code(), 1, "{flags}");
        assert_eq!(
            report.steps(),
            ["planned safe delete Service/other"],
            "{flags}"
        );
        let spared = if flags.ends_with("child") {
            "child"
        } else {
            "root"
        };
        let hint = format!("suspend the sync of application.argoproj.io/{spared} in argocd");
        assert!(report.json.to_string().contains(&hint), "{}", report.json);
    }
}

#[test]
fn a_spared_application_would_also_put_back_what_is_terminating() {
    let front = balancer("front").deleted();
    let cluster = cluster![application("child", &front), front];
    let report = teardown(&cluster, "--except application/child");
    assert_eq!(report.exit_code(), 1);
    assert!(report.json.to_string().contains("would put it back"));
}

#[test]
fn nodes_go_last_and_stay_while_anything_else_does() {
    let cluster = cluster![nodes(), balancer("front"), disk("data", "Delete")];
    assert_eq!(
        teardown(&cluster, "").stages(),
        [
            "1 delete Service/front",
            "2 delete PersistentVolumeClaim/data",
            "3 delete NodePool/general",
            "3 delete NodePool/spare"
        ]
    );
    for obstacle in [
        widget("abandoned").written_by("manager", DAY),
        remote_application(),
    ] {
        let report = teardown(&cluster.clone().with(obstacle), "");
        assert_eq!(report.exit_code(), 1);
        assert!(
            !report.steps().is_empty()
                && report.steps().iter().all(|step| !step.contains("NodePool"))
        );
    }
}

#[test]
fn a_type_that_cannot_be_listed_is_no_all_clear() {
    let cluster = cluster![balancer("front")].forbidding("services");
    assert_eq!(
        (
            cluster.run(LIST).exit_code(),
            teardown(&cluster, "").exit_code()
        ),
        (3, 3)
    );
}

#[test]
fn a_backup_is_listed_and_kept() {
    let backup = object(
        "pxc.percona.com/v1",
        "PerconaXtraDBClusterBackup",
        "nightly",
    )
    .held_by("percona.com/delete-backup")
    .set("/status/destination", "s3://backups/nightly");
    let cluster = cluster![backup, balancer("edge")];
    let listed = cluster.run(&format!("{LIST} --ignore controller-missing"));
    assert!(listed.external_ids().contains(&"s3://backups/nightly"));
    let report = teardown(&cluster, "");
    assert_eq!(report.stages(), ["1 delete Service/edge"]);
    assert_eq!((staying(&report), report.exit_code()), (vec!["nightly"], 0));
}

#[test]
fn a_clean_up_that_usually_stays_inside_counts_where_its_server_runs_elsewhere() {
    let queue = |name| {
        object("rabbitmq.com/v1beta1", "Queue", name)
            .held_by("deletion.finalizers.queues.rabbitmq.com")
    };
    let topic = |name, kafka| {
        object("kafka.strimzi.io/v1", "KafkaTopic", name)
            .held_by("strimzi.io/topic-operator")
            .set("/metadata/labels", json!({"strimzi.io/cluster": kafka}))
    };
    let ranchers = |name| object("management.cattle.io/v3", "Cluster", name).cluster_scoped();
    let by_secret = json!({"connectionSecret": {"name": "login"}});
    let cluster = cluster![[
        queue("near").set("/spec/rabbitmqClusterReference/name", "local"),
        queue("far").set("/spec/rabbitmqClusterReference", by_secret),
        object("kafka.strimzi.io/v1", "Kafka", "here"),
        topic("near", "here"),
        topic("far", "hosted"),
        ranchers("local"),
        ranchers("c-x7k2p"),
    ]];
    let report = cluster.run(&format!("{LIST} --ignore controller-missing"));
    assert_eq!(
        report.leftovers(),
        [
            "cloud-resource Cluster/c-x7k2p",
            "cloud-resource KafkaTopic/far",
            "cloud-resource Queue/far"
        ]
    );
}

#[test]
fn a_protected_namespace_and_a_young_claim_stay_with_their_workloads() {
    let cluster = cluster![disk("data", "Delete"), deployment("web", &["data"])];
    let protected = cluster
        .clone()
        .with(namespace(SHOP).labelled("why-stuck/protect", "true"));
    let young = cluster.with(claim("data").set("/metadata/creationTimestamp", ago(60)));
    for report in [
        teardown(&protected, ""),
        teardown(&young, "--older-than 1h"),
    ] {
        assert_eq!(
            (report.exit_code(), report.steps(), staying(&report)),
            (0, Vec::new(), vec!["data"])
        );
    }
}

#[test]
fn a_disk_that_two_volumes_share_is_not_destroyed_through_one_of_them() {
    let on_one_disk = |name, policy| {
        let csi = json!({"driver": "disk.example", "volumeHandle": "vol-1"});
        volume(&claim(name), policy).set("/spec/csi", csi)
    };
    let kept = cluster![claim("live"), on_one_disk("live", "Retain")];
    let copied = kept
        .clone()
        .with([claim("copy"), on_one_disk("copy", "Delete")]);
    let report = teardown(&copied, "");
    assert_eq!((report.exit_code(), report.steps()), (1, Vec::new()));
    assert_eq!(copied.preflight("--cloud-resources -A").exit_code(), 1);

    let released = on_one_disk("old", "Retain").set("/status/phase", "Released");
    let printed = kept.with(released).output("--leftovers -A");
    assert!(
        printed.contains("persistentvolume/pv-live") && !printed.contains("\"Delete\""),
        "{printed}"
    );
}

#[test]
fn an_object_that_is_set_to_keep_its_resource_is_kept_and_named() {
    let bucket = object("s3.aws.upbound.io/v1", "Bucket", "logs").cluster_scoped();
    let bucket = bucket.held_by("finalizer.managedresource.crossplane.io");
    let report = teardown(
        &cluster![bucket.clone().set("/spec/deletionPolicy", "Orphan")],
        "",
    );
    assert_eq!(
        (report.exit_code(), report.steps(), staying(&report)),
        (0, Vec::new(), vec!["logs"])
    );
    assert_eq!(teardown(&cluster![bucket], "").targets().len(), 1);
}

#[test]
fn ranchers_machines_and_hosted_clusters_are_listed() {
    let held = |api, kind| object(api, kind, "prod").held_by("wrangler.cattle.io/remove");
    let cluster = cluster![
        held("eks.cattle.io/v1", "EKSClusterConfig"),
        held("rke-machine.cattle.io/v1", "Amazonec2Machine")
    ];
    assert_eq!(
        cluster
            .run(&format!("{LIST} --ignore controller-missing"))
            .leftovers(),
        [
            "cloud-resource Amazonec2Machine/prod",
            "cloud-resource EKSClusterConfig/prod"
        ]
    );
}

#[test]
fn a_built_in_owner_that_does_not_control_a_holder_stays() {
    let anchor = object("apps/v1", "Deployment", "anchor");
    let cluster = cluster![balancer("front").owned_by(&anchor), anchor];
    assert_eq!(
        teardown(&cluster, "").targets(),
        ["would-finish Service/front"]
    );
}
