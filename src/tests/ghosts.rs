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
    assert_eq!(haunted().with(secret("a")).preflight("secret/a").state(), "would-finish");
    let report = haunted().with(operator()).with(widget("a").deleted()).run("widget/a");
    assert_eq!(report.causes(), ["orphaned-by-namespace Widget/a"]);
    assert_eq!(report.levels(), ["force"]);
}

#[test]
fn the_namespace_is_not_made_again_where_that_could_revive_another_ghost() {
    let cluster = haunted().with(operator()).with(widget("a").deleted());
    for cluster in [cluster.clone().with(secret("b")), cluster.forbidding("secrets")] {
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
    assert_eq!(haunted().with(secret("a")).forbidding("namespaces").run("secret/a").state(), "live");
}
