//! Drains, and the disruption budgets that stop them.

use super::*;

fn draining(node: impl Fn(Manifest) -> Manifest) -> Cluster {
    let node = node(super::node("worker").held_by("karpenter.sh/termination"));
    let elsewhere = |part: Manifest| {
        if part.text("/kind") == "Pod" {
            part.on_node("other")
        } else {
            part
        }
    };
    cluster![
        controller("karpenter", &["", "karpenter.sh"])
            .into_iter()
            .map(elsewhere),
        super::node("other"),
        node
    ]
}

fn budget(name: &str, allowed: i64) -> Manifest {
    let status = json!({"disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
    object("policy/v1", "PodDisruptionBudget", name)
        .set("/spec/selector/matchLabels/app", "db")
        .set("/status", status)
}

fn db() -> Manifest {
    pod("db").labelled("app", "db")
}

#[test]
fn the_pod_that_a_spent_budget_protects_is_in_use() {
    let report = draining(Manifest::deleted)
        .with([db(), budget("keep", 0)])
        .run("node/worker");
    assert_eq!(
        (report.causes(), report.levels()),
        (vec!["in-use Pod/db".to_owned()], vec!["manual", "override"])
    );
    assert!(report.quotes("poddisruptionbudget/keep"));
}

#[test]
fn an_eviction_is_judged_as_the_api_server_judges_it() {
    let state = |objects: &[Manifest]| {
        draining(|node| node)
            .with(objects.to_vec())
            .preflight("node/worker")
            .state()
            .to_owned()
    };
    assert_eq!(state(&[db(), budget("a", 1)]), "would-finish");
    assert_eq!(state(&[db(), budget("a", 1), budget("b", 1)]), "would-hang");
    assert_eq!(state(&[db().failing(), budget("a", 0)]), "would-finish");
    assert_eq!(
        state(&[
            db().failing(),
            budget("a", 0).set("/status/currentHealthy", 0)
        ]),
        "would-hang"
    );
    let agents = object("apps/v1", "DaemonSet", "d");
    assert_eq!(
        state(&[db().controlled_by(&agents), agents, budget("a", 0)]),
        "would-hang"
    );
    assert_eq!(
        state(&[db().annotated("karpenter.sh/do-not-disrupt", "true")]),
        "would-hang"
    );
}

#[test]
fn a_young_drain_may_wait_for_a_budget_to_refill() {
    let refilling = budget("a", 0).set("/status/expectedPods", 2);
    assert_eq!(
        draining(|node| node.deleted_ago(5))
            .with([db(), refilling])
            .run("node/worker")
            .state(),
        "terminating"
    );
}

#[test]
fn a_pod_that_tolerates_the_taint_is_not_drained() {
    let state = |toleration: Value| {
        let pod = db()
            .annotated("karpenter.sh/do-not-disrupt", "true")
            .push("/spec/tolerations", toleration);
        draining(|node| node)
            .with(pod)
            .preflight("node/worker")
            .state()
            .to_owned()
    };
    assert_eq!(state(json!({"operator": "Exists"})), "would-finish");
    assert_eq!(
        state(json!({"key": "karpenter.sh/disrupted", "operator": "Exists"})),
        "would-finish"
    );
    assert_eq!(
        state(json!({"operator": "Exists", "effect": "NoExecute"})),
        "would-hang"
    );
}

#[test]
fn a_deadline_on_the_node_claim_ends_the_drain() {
    let claim = object("karpenter.sh/v1", "NodeClaim", "c")
        .cluster_scoped()
        .set("/status/nodeName", "worker");
    let state = |claim: Manifest| {
        draining(|node| node)
            .with([claim, db(), budget("a", 0)])
            .preflight("node/worker")
            .state()
            .to_owned()
    };
    assert_eq!(state(claim.clone()), "would-hang");
    assert_eq!(
        state(claim.set("/spec/terminationGracePeriod", "5m")),
        "would-finish"
    );
}
