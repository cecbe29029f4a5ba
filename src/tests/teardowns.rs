//! The stages of a teardown, and the targets that it does not begin.

use super::builder::*;

const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

pub fn teardown(cluster: &Cluster, arguments: &str) -> Report {
    cluster.run(&format!("--teardown --dry-run=client {arguments}"))
}

/// A second operator, `bolt-operator`, for `gadgets.bolt.example`.
pub fn bolt(namespace: &str) -> Vec<Manifest> {
    let renamed = |part: Manifest| {
        let text = part
            .0
            .to_string()
            .replace("acme.example", "bolt.example")
            .replace("widgets", "gadgets");
        Manifest(serde_json::from_str(&text).unwrap())
    };
    operator()
        .named("bolt-operator")
        .within(namespace)
        .into_iter()
        .map(renamed)
        .collect()
}

pub fn gadget(name: &str) -> Manifest {
    object("bolt.example/v1", "Gadget", name).held_by("bolt.example/cleanup")
}

pub fn disk_driver(namespace: &str) -> impl Iterator<Item = Manifest> {
    operator()
        .named("disk-csi-provisioner")
        .within(namespace)
        .into_iter()
        .map(|part| match part.text("/kind") {
            "ClusterRole" => part.set(
                "/rules/0",
                json!({"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["*"]}),
            ),
            _ => part,
        })
}

pub fn disk(claim: &Manifest) -> Manifest {
    volume(claim, "Delete")
        .held_by(PROVISIONER)
        .set("/spec/csi/driver", "disk.csi.acme.example")
}

#[test]
fn a_held_object_goes_before_its_namespace_wherever_its_controller_is() {
    for home in [SHOP, "acme-system"] {
        let report = teardown(
            &cluster![operator().within(home), widget("a"), config_map("b")],
            "ns/shop",
        );
        assert_eq!(
            report.stages(),
            ["1 delete Widget/a", "2 delete Namespace/shop"]
        );
        assert_eq!(report.exit_code(), 0);
        assert!(report.also_deleted().contains(&"ConfigMap/b".to_owned()));
    }
}

#[test]
fn what_a_clean_up_needs_from_another_operator_goes_after_it() {
    let issuer = gadget("issuer");
    let needy = widget("a").set("/spec/credentialsSecretRef/name", "login");
    let cluster = cluster![
        operator().within(SHOP),
        bolt("tools"),
        needy,
        secret("login").controlled_by(&issuer),
        issuer
    ];
    let stages = [
        "1 delete Widget/a",
        "2 delete Gadget/issuer",
        "3 delete Namespace/shop",
        "3 delete Namespace/tools",
    ];
    assert_eq!(teardown(&cluster, "ns/shop ns/tools").stages(), stages);
}

#[test]
fn a_volume_is_reclaimed_before_its_driver_goes() {
    let data = claim("data");
    let apart = cluster![
        disk_driver("csi"),
        disk(&data),
        data.clone(),
        pod("db").mounting("data")
    ];
    assert_eq!(
        teardown(&apart, "ns/shop ns/csi").stages(),
        ["1 delete Namespace/shop", "2 delete Namespace/csi"]
    );
    let set = object("apps/v1", "StatefulSet", "db");
    let together = cluster![
        disk_driver(SHOP),
        disk(&data),
        data,
        pod("db-0").mounting("data").controlled_by(&set),
        set
    ];
    let stages = [
        "1 delete PersistentVolumeClaim/data",
        "1 delete StatefulSet/db",
        "2 delete Namespace/shop",
    ];
    assert_eq!(teardown(&together, "ns/shop").stages(), stages);
}

#[test]
fn a_second_run_waits_for_what_the_first_has_begun() {
    let released = disk(&claim("data")).set("/status/phase", "Released");
    let report = cluster![disk_driver("csi"), released].run("--preflight ns/csi");
    assert_eq!(
        report.warnings(),
        ["controller-removed PersistentVolume/pv-data"]
    );
    let slow = cluster![operator().within(SHOP), widget("a").deleted()];
    assert_eq!(
        teardown(&slow, "ns/shop").stages(),
        ["1 delete Namespace/shop"]
    );
    assert_eq!(
        slow.preflight("ns/shop --stuck-after 9h").order()[0],
        "kubectl wait widget.acme.example/a --namespace=shop --for=delete --timeout=1h"
    );
}

#[test]
fn a_target_that_would_hang_is_not_begun_and_keeps_its_controller() {
    let cluster = cluster![
        operator(),
        widget("a"),
        gadget("b"),
        widget("c").within("other")
    ];
    let report = teardown(&cluster, "ns/shop ns/other ns/acme-system");
    assert_eq!(
        report.stages(),
        ["1 delete Widget/c", "2 delete Namespace/other"]
    );
    assert_eq!(
        report.targets(),
        [
            "would-hang Namespace/shop",
            "would-finish Namespace/other",
            "would-hang Namespace/acme-system"
        ]
    );
    assert_eq!(report.causes()[0], "controller-missing Gadget/b");
    assert_eq!(report.exit_code(), 1);
}

#[test]
fn force_mends_what_hangs() {
    let report = teardown(&cluster![gadget("b")], "ns/shop --force");
    assert_eq!(
        report.stages(),
        [
            "1 delete Gadget/b",
            "1 remove-finalizer Gadget/b",
            "2 delete Namespace/shop"
        ]
    );
}

#[test]
fn only_force_leaves_an_object_without_its_controller() {
    let cluster = cluster![operator(), widget("a")];
    assert_eq!(teardown(&cluster, "ns/acme-system").stages(), NONE);
    let forced = teardown(&cluster, "ns/acme-system --force");
    assert_eq!(forced.stages(), ["1 delete Namespace/acme-system"]);
    assert_eq!(
        forced.json["teardown"]["staysBehind"][0]["object"]["name"],
        "a"
    );
}

#[test]
fn only_force_removes_a_registration_that_is_no_target() {
    let cluster = cluster![api_service("metrics"), backend("metrics")];
    assert_eq!(
        teardown(&cluster, "ns/backends").causes(),
        ["apiservice-unavailable APIService/v1.metrics.example"]
    );
    let stages = [
        "1 delete APIService/v1.metrics.example",
        "2 delete Namespace/backends",
    ];
    assert_eq!(teardown(&cluster, "ns/backends --force").stages(), stages);
}

#[test]
fn a_target_is_not_begun_while_its_content_cannot_be_read() {
    let cluster = cluster![operator(), widget("a")].forbidding("widgets");
    let report = teardown(&cluster, "ns/shop");
    assert_eq!((report.stages(), report.exit_code()), (Vec::new(), 3));
    assert_eq!(
        teardown(&cluster, "ns/shop --allow-gaps").stages(),
        ["1 delete Namespace/shop"]
    );
}

#[test]
fn a_retained_volume_is_named_as_staying() {
    let data = claim("data");
    let report = teardown(&cluster![volume(&data, "Retain"), data], "ns/shop");
    assert_eq!(
        report.json["teardown"]["staysBehind"][0]["object"]["name"],
        "pv-data"
    );
}

#[test]
fn what_is_too_wide_or_too_vital_is_refused() {
    let cluster = cluster![
        config_map("a").within("default"),
        config_map("b").within("kube-public")
    ];
    for arguments in [
        "",
        "-A",
        "configmaps",
        "ns/default",
        "ns/kube-public",
        "ns --all",
        "cm/a --all",
    ] {
        assert!(
            super::harness::run(&cluster, &format!("--teardown {arguments}")).is_err(),
            "{arguments}"
        );
    }
    assert_eq!(
        teardown(&cluster, "configmaps --all -n default").stages(),
        ["1 delete ConfigMap/a"]
    );
}

#[test]
fn a_controller_that_is_spared_keeps_its_account_and_its_rights() {
    let parts: Vec<Manifest> = operator().into_iter().collect();
    let kinds = [
        "Deployment",
        "ServiceAccount",
        "ClusterRole",
        "ClusterRoleBinding",
    ];
    let named = parts
        .iter()
        .filter(|part| kinds.contains(&part.text("/kind")));
    let targets: Vec<String> = named
        .map(|part| {
            format!(
                "{}/{}",
                part.text("/kind").to_lowercase(),
                part.text("/metadata/name")
            )
        })
        .collect();
    assert!(targets.len() >= 3);
    let (cluster, targets) = (cluster![operator(), widget("a")], targets.join(" "));
    assert_eq!(
        teardown(&cluster, &format!("{targets} -n acme-system")).stages(),
        NONE
    );
    assert_ne!(
        teardown(&cluster, &format!("{targets} -n acme-system --force")).stages(),
        NONE
    );
}

#[test]
fn a_target_that_cannot_be_seen_whole_keeps_every_workload() {
    let cluster = cluster![
        object("apps/v1", "Deployment", "tool").within("tools"),
        namespace(SHOP),
        widget("a")
    ]
    .forbidding("widgets");
    let with =
        |more: &str| teardown(&cluster, &format!("deployment/tool -n tools {more}")).stages();
    assert_eq!(with(""), ["1 delete Deployment/tool"]);
    assert_eq!(with("ns/shop"), NONE);
    assert_eq!(with("ns/shop --force"), ["1 delete Deployment/tool"]);
}

#[test]
fn a_label_without_a_type_stays_inside_its_namespace() {
    let labelled = |manifest: Manifest| manifest.set("/metadata/labels/app", "x");
    let cluster = cluster![labelled(config_map("a")), labelled(namespace("other"))];
    assert_eq!(
        teardown(&cluster, "-l app=x -n shop").stages(),
        ["1 delete ConfigMap/a"]
    );
    assert!(
        teardown(&cluster, "-l app=x -A")
            .stages()
            .contains(&"1 delete Namespace/other".to_owned())
    );
}

#[test]
fn a_controller_that_is_merely_unknown_gets_its_time() {
    let cluster = cluster![operator(), widget("a")].forbidding("deployments");
    let arguments =
        format!("--teardown --dry-run=client widget/a --allow-gaps --force --finalizer {CLEANUP}");
    let (text, _) = super::harness::run(&cluster, &arguments).unwrap();
    assert!(text.contains("--stuck-after"), "{text}");
}
