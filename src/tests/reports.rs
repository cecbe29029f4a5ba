//! The text of typical reports, at 80 columns, so that wording is reviewed like code.
//!
//! The texts are in `snapshots/`. After a change of wording, run the tests with
//! `INSTA_UPDATE=always`, and read the diff.

use unicode_width::UnicodeWidthStr;

use super::builder::*;
use super::harness::{self, Files};
use super::links::{application, argo_cd};
use super::releases::{installed, record};

const ONE_CAUSE: usize = 24;
const FOUR_CAUSES: usize = 40;

/// Compares the report with its snapshot, and checks that it fits so many rows of a terminal.
#[track_caller]
fn shows(name: &str, most_rows: usize, cluster: &Cluster, arguments: &str) -> String {
    let text = harness::on_screen(cluster, arguments);
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, format!("$ kubectl why-stuck {arguments}\n{text}"));
    });
    let rows: usize = text
        .lines()
        .map(|line| line.width().div_ceil(80).max(1))
        .sum();
    assert!(rows <= most_rows, "{rows} rows:\n{text}");
    let is_last_resort =
        |line: &str| line.trim().starts_with("kubectl") && line.contains("finalizer");
    assert!(
        !text.lines().any(is_last_resort),
        "it has the command of a last resort:\n{text}"
    );
    text
}

fn last_line(text: &str) -> &str {
    text.lines().last().unwrap().trim()
}

fn complaining(object: Manifest, message: &str) -> Manifest {
    object.push(
        "/status/conditions",
        json!({"type": "Ready", "status": "False", "message": message}),
    )
}

fn disk(claim: &Manifest) -> Manifest {
    volume(claim, "Delete").set("/spec/capacity/storage", "100Gi")
}

#[test]
fn a_missing_controller() {
    let text = shows(
        "controller_missing",
        ONE_CAUSE,
        &cluster![namespace(SHOP).deleted(), widget("orders").deleted()],
        "ns/shop",
    );
    assert_eq!(last_line(&text), "kubectl why-stuck ns/shop --fix --force");
}

#[test]
fn a_controller_scaled_to_zero() {
    let cluster = cluster![operator().scaled_to_zero(), widget("orders").deleted()];
    let text = shows(
        "controller_scaled_to_zero",
        ONE_CAUSE,
        &cluster,
        "widget/orders --context prod-eu",
    );
    assert_eq!(
        last_line(&text),
        "kubectl why-stuck widget/orders -n shop --fix --force --context prod-eu"
    );
}

#[test]
fn a_crashing_controller() {
    let cluster = cluster![operator().crash_looping(), widget("orders").deleted()];
    shows(
        "controller_crashing",
        ONE_CAUSE,
        &cluster.logging("acme-operator-1-a", "panic: no such host db.internal"),
        "widget/orders",
    );
}

#[test]
fn a_controller_that_reports_an_error() {
    let orders = complaining(
        widget("orders").deleted(),
        "cannot delete the bucket: BucketNotEmpty",
    );
    let text = shows(
        "controller_not_finishing",
        ONE_CAUSE,
        &cluster![operator(), orders],
        "widget/orders",
    );
    assert!(text.contains("BucketNotEmpty"));
}

#[test]
fn a_controller_without_rbac() {
    shows(
        "controller_forbidden",
        ONE_CAUSE,
        &cluster![operator().without_binding(), widget("orders").deleted()],
        "widget/orders",
    );
}

#[test]
fn a_missing_secret() {
    let orders = widget("orders")
        .set("/spec/credentialsSecretRef/name", "cloud-login")
        .deleted();
    shows(
        "prerequisite_missing",
        ONE_CAUSE,
        &cluster![operator(), namespace(SHOP).deleted(), orders],
        "ns/shop",
    );
}

#[test]
fn several_paused_objects_get_one_command() {
    let paused = ["orders", "stock", "users"].map(|name| {
        widget(name)
            .annotated("acme.example/paused", "true")
            .deleted()
    });
    let text = shows(
        "paused",
        ONE_CAUSE,
        &cluster![operator(), namespace(SHOP).deleted(), paused],
        "ns/shop",
    );
    assert!(
        ["orders", "stock", "users"]
            .iter()
            .all(|name| last_line(&text).contains(name)),
        "{text}"
    );
}

#[test]
fn a_deliberate_lock() {
    let locked = config_map("settings")
        .held_by("example.com/do-not-delete")
        .written_by("kubectl-edit", DAY)
        .deleted();
    shows("lock", ONE_CAUSE, &cluster![locked], "cm/settings");
}

#[test]
fn a_pvc_in_use() {
    let data = claim("data").deleted();
    let text = shows(
        "pvc_in_use",
        ONE_CAUSE,
        &cluster![disk(&data), data, pod("web").mounting("data")],
        "pvc/data",
    );
    assert_eq!(last_line(&text), "kubectl delete pod/web -n shop");
}

#[test]
fn a_wrong_api_version_in_an_owner_reference() {
    let owner = config_map("owner").deleted_in_foreground();
    shows(
        "owner_reference",
        ONE_CAUSE,
        &cluster![secret("child").owned_by(&owner).unresolvably(), owner],
        "cm/owner",
    );
}

#[test]
fn a_dead_webhook() {
    let cluster = cluster![
        namespace(SHOP).deleted(),
        secret("keys"),
        webhook("guard", "DELETE", "secrets")
    ];
    shows(
        "dead_webhook",
        ONE_CAUSE,
        &cluster.refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard")),
        "ns/shop",
    );
}

#[test]
fn a_deletion_that_is_too_young_to_force() {
    shows(
        "too_young",
        ONE_CAUSE,
        &cluster![widget("orders").deleted_ago(5)],
        "widget/orders",
    );
}

#[test]
fn an_object_that_nobody_deletes() {
    shows(
        "not_being_deleted",
        ONE_CAUSE,
        &cluster![operator(), widget("orders")],
        "widget/orders",
    );
}

/// A Pod on a dead node keeps the namespace controller from deleting the rest, where more trouble
/// waits.
fn troubled_namespace() -> Cluster {
    let data = claim("data-0");
    let ledger = pod("ledger-0").mounting("data-0").controlled_by(&object(
        "apps/v1",
        "StatefulSet",
        "ledger",
    ));
    let orders = widget("orders").set("/spec/credentialsSecretRef/name", "cloud-login");
    let node = node("worker").silent();
    cluster![
        operator(),
        namespace(SHOP).deleted(),
        node,
        ledger.deleted(),
        disk(&data),
        data,
        orders,
        secret("cloud-login")
    ]
    .version(34)
}

#[test]
fn what_must_come_first_is_first_in_the_list() {
    let text = shows("dead_node", ONE_CAUSE, &troubled_namespace(), "ns/shop");
    let places = [
        "kubectl patch persistentvolume/",
        "kubectl delete widget",
        "kubectl taint",
    ]
    .map(|command| text.find(command).unwrap());
    assert!(places.is_sorted(), "{text}");
}

#[test]
fn four_causes() {
    let data = claim("data").deleted();
    let cluster = cluster![
        operator(),
        namespace(SHOP).deleted(),
        complaining(
            widget("orders").deleted(),
            "cannot delete the bucket: BucketNotEmpty"
        ),
        config_map("settings")
            .held_by("bolt.example/keep")
            .deleted(),
        api_service("metrics").failing(),
        node("worker").silent(),
        pod("web").mounting("data").deleted(),
        disk(&data),
        data,
    ];
    let text = shows(
        "four_causes",
        FOUR_CAUSES,
        &cluster.stale_api("metrics.example/v1"),
        "ns/shop",
    );
    assert!(
        text.contains("2 things block it now, and 2 more will") && text.contains("BucketNotEmpty"),
        "{text}"
    );
}

#[test]
fn the_overview_has_a_row_for_each_controller_and_each_error() {
    let with_error =
        |name, namespace, error| complaining(widget(name).within(namespace).deleted(), error);
    let cluster = cluster![
        operator(),
        with_error("logs", "team-a", "the bucket logs is not empty"),
        with_error("media", "team-b", "the bucket media is not empty"),
        with_error("orders", "team-b", "access denied"),
        config_map("a")
            .within("team-a")
            .held_by("bolt.example/keep")
            .deleted(),
        config_map("b")
            .within("team-c")
            .held_by("backup.bolt.example/copy")
            .deleted(),
    ];
    assert!(shows("overview", FOUR_CAUSES, &cluster, "-A").contains("with 3 causes"));
}

#[test]
fn a_prediction_that_needs_an_order() {
    let data = claim("data");
    let cluster = cluster![
        operator().within(SHOP),
        namespace(SHOP),
        widget("orders"),
        disk(&data),
        data
    ];
    let text = shows(
        "preflight_order",
        FOUR_CAUSES,
        &cluster,
        "--preflight ns/shop",
    );
    assert_eq!(last_line(&text), "kubectl why-stuck ns/shop --teardown");
}

#[test]
fn a_prediction_that_finishes() {
    let data = claim("data");
    let noise = [
        config_map("kube-root-ca.crt"),
        object("v1", "ServiceAccount", "default"),
    ];
    let text = shows(
        "preflight_finishes",
        ONE_CAUSE,
        &cluster![namespace(SHOP), noise, secret("keys"), disk(&data), data],
        "--preflight ns/shop",
    );
    assert!(!text.contains("kube-root-ca.crt"));
}

#[test]
fn a_prediction_without_the_rights_to_see() {
    shows(
        "preflight_unknown",
        ONE_CAUSE,
        &cluster![namespace(SHOP)].forbidding("secrets"),
        "--preflight ns/shop",
    );
}

#[test]
fn a_helm_release_that_would_hang() {
    let parts: Vec<Manifest> = operator().within(SHOP).into_iter().collect();
    let listed = parts
        .iter()
        .filter(|part| !matches!(part.text("/kind"), "Pod" | "ReplicaSet" | "Lease"));
    let listed: Vec<Manifest> = listed
        .cloned()
        .chain([widget("orders")])
        .map(installed)
        .collect();
    let record = record("deployed", &listed.iter().collect::<Vec<_>>());
    shows(
        "preflight_release",
        ONE_CAUSE,
        &cluster![parts, listed, record],
        "--preflight --release app",
    );
}

#[test]
fn an_application_that_waits_for_what_it_deployed() {
    let orders = widget("orders").deleted();
    let cluster = cluster![
        argo_cd(),
        operator().scaled_to_zero(),
        application("store", &[&orders]).deleted(),
        orders
    ];
    shows("application", ONE_CAUSE, &cluster, "application/store");
}

#[test]
fn the_plan_of_a_fix() {
    let orders = widget("orders").deleted();
    let data = claim("data").owned_by(&orders);
    shows(
        "fix_plan",
        ONE_CAUSE,
        &cluster![orders, disk(&data), data],
        "widget/orders --fix --force --dry-run=client",
    );
}

#[test]
fn a_fix_that_needs_force() {
    let text = shows(
        "fix_needs_force",
        ONE_CAUSE,
        &cluster![widget("orders").deleted()],
        "widget/orders --fix",
    );
    assert_eq!(
        last_line(&text),
        "kubectl why-stuck widget/orders -n shop --fix --force"
    );
}

#[test]
fn the_plan_of_a_teardown() {
    let cluster = cluster![
        operator().within(SHOP),
        namespace(SHOP),
        crd("Widget"),
        widget("orders")
    ];
    let targets =
        "widget/orders deploy/acme-operator clusterrole/acme-operator crd/widgets.acme.example";
    shows(
        "teardown_plan",
        FOUR_CAUSES,
        &cluster,
        &format!("--teardown {targets} --dry-run=client"),
    );
}

#[test]
fn a_teardown_that_is_refused() {
    shows(
        "teardown_refused",
        ONE_CAUSE,
        &cluster![namespace(SHOP), widget("orders")],
        "--teardown ns/shop",
    );
}

#[test]
fn a_pasted_object() {
    let text = Files::holding(&[widget("orders").deleted().0]).on_screen("widget/orders");
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("pasted", text);
    });
}

#[test]
fn with_v_1_the_last_resort_is_there_and_is_not_the_last_line() {
    let text = harness::on_screen(
        &cluster![operator().crash_looping(), widget("orders").deleted()],
        "widget/orders -v 1",
    );
    assert!(text.contains(&format!(
        "kubectl why-stuck widget/orders -n shop --fix --force --finalizer {CLEANUP}\n"
    )));
    assert_eq!(
        last_line(&text),
        "kubectl describe deployment.apps/acme-operator -n acme-system"
    );
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("verbose", text);
    });
}
