//! Objects whose namespace was forced away.

use super::builder::*;

fn haunted() -> Cluster {
    cluster![].without_namespace(SHOP).version(34)
}

#[test]
fn a_ghost_that_nobody_deleted_is_stuck() {
    let report = haunted().with(secret("a")).run("-A");
    assert_eq!(report.targets(), ["stuck Secret/a"]);
    assert_eq!(report.causes(), ["orphaned-by-namespace Secret/a"]);
    assert_eq!(report.levels(), ["manual"]);
}

#[test]
fn a_ghost_can_be_deleted_but_cannot_lose_a_finalizer() {
    assert_eq!(
        haunted().with(secret("a")).preflight("secret/a").state(),
        "would-finish"
    );
    let report = haunted()
        .with(operator())
        .with(widget("a").deleted())
        .run("widget/a");
    assert_eq!(report.causes(), ["orphaned-by-namespace Widget/a"]);
    assert_eq!(report.levels(), ["force"]);
}

#[test]
fn the_namespace_is_not_made_again_where_that_could_revive_another_ghost() {
    let cluster = haunted().with(operator()).with(widget("a").deleted());
    for cluster in [
        cluster.clone().with(secret("b")),
        cluster.forbidding("secrets"),
    ] {
        let report = cluster.run("widget/a");
        assert_eq!(report.levels(), ["manual"]);
        assert_eq!(report.command(), "kubectl create namespace shop");
    }
}

#[test]
fn a_namespace_that_is_gone_warns_of_its_ghosts() {
    let report = haunted().with(secret("a")).run("ns/shop");
    assert_eq!(report.state(), "gone");
    assert_eq!(report.warnings(), ["orphaned-by-namespace Namespace/shop"]);
}

#[test]
fn an_unreadable_namespace_makes_no_ghost() {
    assert_eq!(
        haunted()
            .with(secret("a"))
            .forbidding("namespaces")
            .run("secret/a")
            .state(),
        "live"
    );
}

#[test]
fn from_1_37_a_ghost_can_lose_a_finalizer() {
    let cluster = haunted().with(widget("a").deleted());
    assert_eq!(
        cluster.clone().version(36).run("widget/a").causes().len(),
        2
    );
    assert_eq!(
        cluster.version(37).run("widget/a").causes(),
        ["controller-missing Widget/a"]
    );
}

#[test]
fn a_hook_that_looks_up_the_namespace_keeps_a_ghost_from_being_deleted() {
    let open = webhook("guard", "DELETE", "secrets").set("/webhooks/0/failurePolicy", "Ignore");
    let selecting = open
        .clone()
        .set("/webhooks/0/namespaceSelector/matchLabels/tier", "db");
    let cluster = haunted().version(37).with(secret("a"));
    assert_eq!(
        cluster.clone().with(open).preflight("secret/a").state(),
        "would-finish"
    );
    for cluster in [
        cluster.clone().with(selecting),
        cluster.with(policy("keep", "DELETE", "secrets", "true")),
    ] {
        assert_eq!(
            cluster.preflight("secret/a").causes(),
            ["orphaned-by-namespace Secret/a"]
        );
        assert_eq!(
            cluster.run("secret/a").command(),
            "kubectl create namespace shop && kubectl delete secret/a -n shop"
        );
    }
}

#[test]
fn a_dry_run_shows_that_a_ghost_needs_its_namespace_where_the_hooks_cannot_be_read() {
    let cluster = haunted()
        .with(secret("a"))
        .forbidding("validatingwebhookconfigurations");
    let cluster = cluster.refusing(
        Verb::Delete,
        "secrets",
        Refusal::new(404, "namespaces \"shop\" not found"),
    );
    assert_eq!(
        cluster.preflight("secret/a").causes(),
        ["orphaned-by-namespace Secret/a"]
    );
}
