//! `--leftovers`: what is listed, what is not, and what a gap does.

use super::builder::*;
use super::harness::{self, Files};
use crate::analysis::find_leftovers;
use crate::api::Depth;
use crate::cli::options;
use crate::files::read_journals;

const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";

fn left(cluster: &Cluster) -> Vec<String> {
    cluster.run("--leftovers -A").leftovers()
}

fn released(name: &str, policy: &str) -> Manifest {
    let csi = json!({"driver": "disks.example", "volumeHandle": format!("vol-{name}")});
    let volume = volume(&claim(name), policy)
        .set("/spec/csi", csi)
        .set("/spec/capacity/storage", "5Gi");
    volume
        .set("/status/phase", "Released")
        .set("/status/lastPhaseTransitionTime", ago(DAY))
}

fn disk(name: &str) -> [Manifest; 2] {
    let volume =
        volume(&claim(name), "Delete").set("/spec/csi/volumeHandle", format!("vol-{name}"));
    [claim(name), volume]
}

fn of_release(object: Manifest, name: &str) -> Manifest {
    object
        .annotated("meta.helm.sh/release-name", name)
        .annotated("meta.helm.sh/release-namespace", SHOP)
}

fn kept(name: &str) -> Manifest {
    of_release(config_map(name), name).annotated("helm.sh/resource-policy", "keep")
}

fn record(name: &str, revision: u8, status: &str) -> Manifest {
    let secret =
        secret(&format!("sh.helm.release.v1.{name}.v{revision}")).labelled("owner", "helm");
    secret
        .labelled("name", name)
        .labelled("status", status)
        .labelled("version", &revision.to_string())
}

fn made_by(object: Manifest, manager: &str) -> Manifest {
    object.push(
        "/metadata/managedFields",
        json!({"manager": manager, "fieldsV1": {"f:data": {}}}),
    )
}

fn content(name: &str, policy: &str) -> Manifest {
    let snapshot = object(SNAPSHOTS, "VolumeSnapshot", name);
    let reference = json!({"namespace": SHOP, "name": name, "uid": snapshot.uid()});
    let content = object(SNAPSHOTS, "VolumeSnapshotContent", name).cluster_scoped();
    let content = content
        .set("/spec/volumeSnapshotRef", reference)
        .set("/spec/deletionPolicy", policy);
    content.set("/status/snapshotHandle", format!("snap-{name}"))
}

#[test]
fn a_released_volume_is_listed_with_its_size_handle_and_claim() {
    let report = cluster![released("old", "Retain")].run("--leftovers -A");
    assert_eq!(
        report.leftovers(),
        ["volume-released PersistentVolume/pv-old"]
    );
    assert_eq!(
        (report.exit_code(), report.external_ids()),
        (1, vec!["vol-old"])
    );
    let summary = report.json["leftovers"][0]["summary"].as_str().unwrap();
    assert!(
        summary.contains("5Gi") && summary.contains("old in shop"),
        "{summary}"
    );
}

#[test]
fn a_driver_gets_its_time_unless_it_is_gone() {
    let driver = object("storage.k8s.io/v1", "CSIDriver", "disks.example").cluster_scoped();
    let just_now = released("new", "Delete").set("/status/lastPhaseTransitionTime", ago(5));
    assert_eq!(
        left(&cluster![
            driver,
            just_now.clone(),
            released("old", "Delete")
        ]),
        ["volume-released PersistentVolume/pv-old likely"]
    );
    assert_eq!(
        left(&cluster![just_now]),
        ["volume-released PersistentVolume/pv-new"]
    );
}

#[test]
fn a_volume_that_waits_for_its_claim_is_no_leftover() {
    assert_eq!(
        left(&cluster![
            released("next", "Retain").set("/status/phase", "Available")
        ]),
        NONE
    );
}

#[test]
fn a_claim_that_nothing_uses_is_abandoned_and_its_remedy_names_the_data() {
    let report = cluster![disk("data")].run("--leftovers");
    assert_eq!(
        report.leftovers(),
        ["claim-abandoned PersistentVolumeClaim/data likely"]
    );
    assert_eq!(report.external_ids(), ["vol-data"]);
    let loses = report.json["leftovers"][0]["remedies"][0]["loses"]
        .as_str()
        .unwrap();
    assert!(loses.contains("volume pv-data"), "{loses}");
    assert_eq!(
        left(&cluster![disk("data"), claim("data").created_ago(5)]),
        NONE
    );
}

#[test]
fn what_is_about_to_go_with_its_namespace_is_not_left() {
    let within = |namespace: Manifest| left(&cluster![disk("data"), kept("shop"), namespace]);
    assert_eq!(within(namespace(SHOP).deleted_ago(5)), NONE);
    assert_eq!(
        within(namespace(SHOP).deleted()),
        ["release-remains ConfigMap/shop"]
    );
}

#[test]
fn whatever_mounts_owns_or_names_a_claim_accounts_for_it() {
    let name = "data-db-0";
    let volumes = json!([{"persistentVolumeClaim": {"claimName": name}}]);
    let owner = config_map("owner");
    let listed = json!([{"kind": "PersistentVolumeClaim", "namespace": SHOP, "name": name}]);
    let templates = json!([{"metadata": {"name": "data"}}]);
    let users = [
        vec![pod("job").finished().mounting(name)],
        vec![
            object("apps/v1", "Deployment", "web")
                .set("/spec/template/spec/volumes", volumes.clone()),
        ],
        vec![
            object("batch/v1", "CronJob", "yearly")
                .set("/spec/jobTemplate/spec/template/spec/volumes", volumes),
        ],
        vec![
            object("apps/v1", "StatefulSet", "db")
                .set("/spec/volumeClaimTemplates", templates.clone()),
        ],
        vec![custom("Database", "orders").set("/spec/storage/existingClaim", name)],
        vec![claim(name).owned_by(&owner), owner],
        vec![of_release(claim(name), "db"), record("db", 1, "deployed")],
        vec![
            object("argoproj.io/v1alpha1", "Application", "db")
                .within("argocd")
                .set("/status/resources", listed),
        ],
    ];
    for (number, user) in users.into_iter().enumerate() {
        assert_eq!(left(&cluster![disk(name), user]), NONE, "{number}");
    }
    let others = [
        object("apps/v1", "StatefulSet", "other").set("/spec/volumeClaimTemplates", templates),
        pod("elsewhere").within("blog").mounting(name),
        custom("Report", "scan")
            .set("/spec/claimName", name)
            .owned_by(&claim(name)),
        event(&claim(name), "Resized", "done"),
    ];
    assert_eq!(left(&cluster![disk(name), others]).len(), 1);
}

#[test]
fn a_content_is_left_once_its_own_snapshot_is_gone() {
    let snapshot = |name| object(SNAPSHOTS, "VolumeSnapshot", name);
    let report = cluster![
        [content("bound", "Retain"), snapshot("bound")],
        [
            content("remade", "Retain"),
            snapshot("remade").set("/metadata/uid", "another")
        ],
        content("imported", "Retain").set("/spec/volumeSnapshotRef/uid", Value::Null),
        content("going", "Delete").deleted_ago(5),
    ]
    .run("--leftovers");
    assert_eq!(
        report.leftovers(),
        ["snapshot-retained VolumeSnapshotContent/remade"]
    );
    assert_eq!(report.external_ids(), ["snap-remade"]);
}

#[test]
fn a_finalizer_is_left_only_if_its_controller_is_gone() {
    let held = || widget("a").written_by("manager", DAY);
    assert_eq!(left(&cluster![held()]), ["controller-missing Widget/a"]);
    assert_eq!(
        left(&cluster![held().deleted()]),
        ["controller-missing Widget/a"]
    );
    assert_eq!(left(&cluster![held(), operator()]), NONE);
    assert_eq!(left(&cluster![held(), operator().scaled_to_zero()]), NONE);
    let lock = config_map("vital")
        .held_by("team.example/do-not-delete")
        .written_by("kubectl-edit", DAY);
    assert_eq!(left(&cluster![lock]), NONE);
}

#[test]
fn each_id_is_as_the_console_shows_it() {
    let ids = |api_version, kind, finalizer, pointer, value: &str| {
        let held = object(api_version, kind, "a")
            .held_by(finalizer)
            .set(pointer, value);
        let served = crate::api::Resource::guessed(api_version, kind, true).into();
        let kept = crate::model::KEPT
            .object(&served, &held.0, Depth::Full)
            .unwrap();
        crate::catalogue::external_ids(&kept)
            .into_iter()
            .map(|id| id.value)
            .collect::<Vec<_>>()
    };
    let (instance, disk) = ("aws:///eu-west-1a/i-0abc", "projects/p/zones/z/disks/pvc-1");
    assert_eq!(
        ids(
            "karpenter.sh/v1",
            "NodeClaim",
            "karpenter.sh/termination",
            "/status/providerID",
            instance
        ),
        ["i-0abc", instance]
    );
    assert_eq!(
        ids(
            "v1",
            "PersistentVolume",
            PROVISIONER,
            "/spec/csi/volumeHandle",
            disk
        ),
        ["pvc-1", disk]
    );
    for (api_version, finalizer, pointer) in [
        (
            "s3.aws.upbound.io/v1",
            "finalizer.managedresource.crossplane.io",
            "/status/atProvider/arn",
        ),
        (
            "s3.services.k8s.aws/v1",
            "finalizers.s3.services.k8s.aws/Bucket",
            "/status/ackResourceMetadata/arn",
        ),
        (
            "storage.cnrm.cloud.google.com/v1",
            "cnrm.cloud.google.com/finalizer",
            "/status/externalRef",
        ),
    ] {
        assert_eq!(
            ids(api_version, "Bucket", finalizer, pointer, "arn:a/b"),
            ["arn:a/b"],
            "{pointer}"
        );
    }
    // The PV that a PVC names is in the cluster.
    assert_eq!(
        ids(
            "v1",
            "PersistentVolumeClaim",
            CLAIM_PROTECTION,
            "/spec/volumeName",
            "pv"
        ),
        NONE
    );
}

#[test]
fn a_release_is_gone_without_a_record_or_with_one_that_says_so() {
    let hook = |name| {
        let hook = config_map(name).annotated("helm.sh/hook", "pre-install,pre-upgrade");
        hook.labelled("app.kubernetes.io/instance", name)
    };
    let cluster = cluster![
        kept("forgotten"),
        [
            kept("history"),
            record("history", 9, "superseded"),
            record("history", 10, "uninstalled")
        ],
        made_by(hook("hooked"), "helm"),
        [
            kept("live"),
            record("live", 1, "uninstalled"),
            record("live", 2, "deployed")
        ],
        [
            kept("flux").labelled("helm.toolkit.fluxcd.io/name", "flux"),
            record("flux", 1, "deployed").within("flux-system")
        ],
        kept("adopted").annotated(
            "argocd.argoproj.io/tracking-id",
            "adopted:/ConfigMap:shop/adopted"
        ),
        made_by(hook("rendered"), "kubectl-create"),
        of_release(secret("inherited"), "forgotten").owned_by(&kept("forgotten")),
    ];
    assert_eq!(
        left(&cluster),
        [
            "release-remains ConfigMap/forgotten",
            "release-remains ConfigMap/history",
            "release-remains ConfigMap/hooked likely"
        ]
    );
}

#[test]
fn a_registration_is_left_once_its_service_is_gone() {
    let open = webhook("open", "CREATE", "pods").set("/webhooks/0/failurePolicy", "Ignore");
    let cluster = cluster![
        [
            open,
            api_service("gone").failing(),
            crd("Widget").converted_by("gone")
        ],
        [webhook("down", "DELETE", "pods"), service("down")],
    ];
    assert_eq!(
        left(&cluster),
        [
            "backend-removed APIService/v1.gone.example",
            "backend-removed CustomResourceDefinition/widgets.acme.example",
            "backend-removed ValidatingWebhookConfiguration/open"
        ]
    );
    assert_eq!(cluster.run("--leftovers -n backends").leftovers().len(), 3);
    assert_eq!(cluster.run("--leftovers -n shop").leftovers(), NONE);
}

#[test]
fn objects_that_outlived_their_namespace_or_owner_have_a_command() {
    let (gone, live) = (custom("Parent", "gone"), custom("Parent", "live"));
    let cluster = cluster![
        [
            config_map("ghost").within("forced"),
            secret("held")
                .within("forced")
                .held_by(FOREGROUND)
                .deleted()
        ],
        config_map("child").owned_by(&gone).unresolvably(),
        [config_map("wanted").owned_by(&live).unresolvably(), live],
    ]
    .without_namespace("forced");
    let report = cluster.run("--leftovers -A");
    assert_eq!(
        report.leftovers(),
        [
            "orphaned-by-namespace ConfigMap/ghost",
            "orphaned-by-namespace Secret/held",
            "owner-ref-unresolvable ConfigMap/child"
        ]
    );
    for leftover in report.json["leftovers"].as_array().unwrap() {
        assert!(leftover["remedies"][0]["command"].is_string());
    }
    let with_a_dead_api = cluster.with(disk("data")).stale_api("dead.example/v1");
    let found = left(&with_a_dead_api);
    assert_eq!(
        (found.len(), &*found[3]),
        (4, "owner-ref-unresolvable ConfigMap/child likely")
    );
}

#[test]
fn what_cannot_be_read_is_a_gap_and_never_a_leftover() {
    let user = custom("Database", "orders");
    for (objects, hidden) in [
        (disk("data").to_vec(), "pods"),
        (disk("data").to_vec(), "cronjobs"),
        (
            [disk("data").to_vec(), vec![user.clone()]].concat(),
            "databases",
        ),
        (vec![kept("a")], "secrets"),
        (vec![widget("a").written_by("manager", DAY)], "deployments"),
        (vec![webhook("a", "CREATE", "pods")], "services"),
        (
            vec![
                content("a", "Retain"),
                object(SNAPSHOTS, "VolumeSnapshot", "b"),
            ],
            "volumesnapshots",
        ),
        (
            vec![config_map("a").owned_by(&user).unresolvably()],
            "secrets",
        ),
        (vec![released("a", "Retain")], "persistentvolumes"),
    ] {
        let cluster = cluster![objects];
        assert_eq!(left(&cluster).len(), 1, "{hidden}");
        let report = cluster.forbidding(hidden).run("--leftovers -A");
        assert_eq!(
            (report.exit_code(), report.leftovers()),
            (3, Vec::new()),
            "{hidden}"
        );
    }
}

#[test]
fn a_dump_shows_a_released_volume_and_no_absence() {
    let [claim, volume] = disk("data");
    let files = Files::holding(&[released("old", "Retain").0, claim.0, volume.0, kept("a").0]);
    let report = files.run("--leftovers");
    assert_eq!(
        report.leftovers(),
        ["volume-released PersistentVolume/pv-old"]
    );
    assert!(!report.gaps().is_empty());
}

#[test]
fn a_namespace_has_the_cluster_scoped_objects_that_refer_to_it() {
    let role = of_release(cluster_role("reader"), "old");
    let cluster = cluster![
        released("old", "Retain"),
        content("a", "Retain"),
        role,
        namespace(SHOP),
        namespace("tidy")
    ];
    assert_eq!(cluster.run("--leftovers").leftovers().len(), 3);
    assert_eq!(cluster.run("--leftovers -n tidy").exit_code(), 0);
}

#[test]
fn the_flags_that_leave_out_apply() {
    let cluster = cluster![released("old", "Retain"), disk("data"), kept("a")];
    let all = "--leftovers -A --ignore volume-released --exclude pvc";
    assert_eq!(
        cluster.run(all).leftovers(),
        ["release-remains ConfigMap/a"]
    );
    assert_eq!(cluster.run(&format!("{all} --except cm/a")).exit_code(), 0);
    assert!(
        cluster
            .output("--leftovers cm/a")
            .contains("takes no targets")
    );
    assert!(
        cluster
            .output("-A -o csv")
            .contains("goes with --leftovers")
    );
    assert!(harness::parse("--leftovers --force").is_err());
}

#[test]
fn no_command_deletes_a_protected_leftover() {
    let protected = claim("data").labelled("why-stuck/protect", "true");
    let report = cluster![disk("data"), protected].run("--leftovers");
    assert_eq!(report.leftovers().len(), 1);
    assert!(!report.json["leftovers"].to_string().contains("kubectl"));
}

#[test]
fn the_reads_do_not_grow_with_the_namespaces() {
    let reads = |namespaces: usize| {
        let tenant = |number| {
            let home = &format!("tenant-{number}");
            let claim = claim("data")
                .within(home)
                .set("/spec/volumeName", format!("pv-{number}"));
            let kept = kept("a")
                .within(home)
                .annotated("meta.helm.sh/release-namespace", home);
            [
                volume(&claim, "Delete"),
                claim,
                kept,
                widget("a").within(home).written_by("manager", DAY),
            ]
        };
        let report = cluster![(0..namespaces).flat_map(tenant)].run("--leftovers -A");
        assert_eq!(report.leftovers().len(), 3 * namespaces);
        report.reads("")
    };
    assert_eq!(reads(10), reads(40));
}

#[test]
fn every_format_has_the_leftover() {
    let cluster = cluster![released("old", "Retain").set("/spec/csi/volumeHandle", "=1+1")];
    let output = |format| cluster.output(&format!("--leftovers -A -o {format}"));
    let table = output("csv");
    let rows: Vec<_> = csv::Reader::from_reader(table.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        (rows.len(), &rows[0][4], &rows[0][6]),
        (1, "pv-old", "'=1+1")
    );
    let metrics = output("prometheus");
    assert!(
        metrics.contains(
            "why_stuck_leftover_objects{namespace=\"shop\",code=\"volume-released\"} 1\n"
        )
    );
    assert!(!metrics.contains("why_stuck_targets"));
    assert_eq!(output("name"), "persistentvolume/pv-old\n");
    assert!(
        output("junit").contains("<failure")
            && output("github").contains("::error title=volume-released")
    );
}

#[test]
fn the_text_gives_each_remedy_once() {
    let provisioned = |name| {
        released(name, "Retain").annotated("pv.kubernetes.io/provisioned-by", "disks.example")
    };
    let cluster = cluster![
        provisioned("a"),
        provisioned("b"),
        disk("data"),
        widget("a").written_by("manager", DAY)
    ];
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("leftovers", harness::on_screen(&cluster, "--leftovers -A"));
    });
    assert_eq!(
        cluster![].output("--leftovers -A"),
        "No leftovers on prod-eu.\n"
    );
}

/// The leftovers and the number of gaps, given journals with these lines.
fn with_journals(journals: &[Vec<Value>], arguments: &str) -> (Vec<String>, usize) {
    let folder = tempfile::tempdir().unwrap();
    for (number, records) in journals.iter().enumerate() {
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        std::fs::write(
            folder.path().join(format!("{number}.jsonl")),
            lines + "{\"cut sh",
        )
        .unwrap();
    }
    let past = read_journals(folder.path(), harness::now());
    let (request, _) = options::request(&harness::parse(arguments).unwrap()).unwrap();
    let cluster = cluster![namespace("kube-system")];
    let find = |view: &crate::snapshot::View<'_>| find_leftovers(view, &request, &past);
    let (_, analysis, _) = harness::look(&cluster, Depth::Cached, find).unwrap();
    let line = |it: &crate::causes::Leftover| format!("{} {}", it.object.name, it.certainty);
    (
        analysis.leftovers.unwrap().iter().map(line).collect(),
        analysis.gaps.len(),
    )
}

#[test]
fn a_skipped_clean_up_is_listed_from_this_clusters_recent_journals() {
    let (own, server) = (namespace("kube-system"), "https://prod-eu.example");
    let journal = |name: &str,
                   cluster: Option<&str>,
                   server: &str,
                   age: i64,
                   error: Option<Value>| {
        let header = json!({"kind": "Journal", "format": 2, "time": ago(age), "cluster": cluster, "server": server});
        let step = json!({
            "kind": "Step", "number": 1, "time": ago(age), "level": "force", "action": "remove-finalizer",
            "object": widget(name).0,
        });
        let result = error.map(|error| json!({"kind": "Result", "number": 1, "error": error}));
        [header, step].into_iter().chain(result).collect::<Vec<_>>()
    };
    let done = || Some(Value::Null);
    let journals = [
        journal(
            "by-uid",
            Some(own.uid()),
            "https://tunnel.example",
            DAY,
            done(),
        ),
        journal("by-server", None, server, 29 * DAY, done()),
        journal("killed", None, server, DAY, None),
        journal("rebuilt", Some("another"), server, DAY, done()),
        journal("elsewhere", None, "https://other.example", DAY, done()),
        journal("old", None, server, 30 * DAY + HOUR, done()),
        journal("refused", None, server, DAY, Some("conflict".into())),
    ];
    let listed = ["by-server certain", "by-uid certain", "killed likely"].map(String::from);
    assert_eq!(
        with_journals(&journals, "--leftovers -A"),
        (listed.to_vec(), 0)
    );
    assert_eq!(
        with_journals(&journals, "--leftovers -n other"),
        (Vec::new(), 0)
    );
    let newer = [vec![
        json!({"kind": "Journal", "format": 99, "time": ago(DAY)}),
    ]];
    assert_eq!(with_journals(&newer, "--leftovers -A"), (Vec::new(), 1));
}

#[test]
fn the_journals_of_each_released_format_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let one = include_str!("../../tests/manual/formats/journal-1.jsonl");
    let two = include_str!("../../tests/manual/formats/journal-2.jsonl");
    std::fs::write(folder.path().join("1.jsonl"), one).unwrap();
    std::fs::write(folder.path().join("2.jsonl"), two).unwrap();
    let past = read_journals(
        folder.path(),
        crate::api::Time::parse("2026-12-31T00:00:00Z").unwrap(),
    );
    let skipped = past.runs.iter().flat_map(|run| &run.skipped);
    assert_eq!(
        skipped
            .map(|step| step.finalizer.as_deref().unwrap())
            .collect::<Vec<_>>(),
        [
            "archiver.test/last-copy",
            "depot.example/cleanup",
            "shop.example.com/cleanup"
        ]
    );
}
