//! The garbage collector, and the ownerReferences that it reads.

use super::builder::*;

fn waiting() -> Manifest {
    config_map("owner").deleted_in_foreground()
}

fn child() -> Manifest {
    config_map("child").owned_by(&waiting())
}

/// Its owner has gone, and the collector cannot tell.
fn leaked(object: Manifest) -> Manifest {
    object.owned_by(&config_map("departed")).unresolvably()
}

#[test]
fn a_foreground_delete_leads_to_the_held_object_at_the_far_end() {
    let child = child().deleted_in_foreground();
    let report = cluster![waiting(), widget("a").owned_by(&child).deleted(), child].run("cm/owner");
    assert_eq!(report.causes(), ["controller-missing Widget/a"]);
    assert_eq!(
        report.path(),
        ["ConfigMap/owner", "ConfigMap/child", "Widget/a"]
    );
}

#[test]
fn only_a_blocking_dependent_holds_and_only_in_the_foreground() {
    let owner = config_map("owner");
    let state = |dependent: Manifest, cascade: &str| {
        cluster![owner.clone(), dependent]
            .preflight(&format!("cm/owner --cascade={cascade}"))
            .state()
            .to_owned()
    };
    assert_eq!(
        state(widget("a").owned_by(&owner), "foreground"),
        "would-hang"
    );
    assert_eq!(
        state(widget("a").owned_by(&owner).not_blocking(), "foreground"),
        "would-finish"
    );
    assert_eq!(
        state(widget("a").owned_by(&owner), "background"),
        "would-finish"
    );
}

#[test]
fn dependents_go_unless_they_are_orphaned_or_have_another_owner() {
    let (owner, other) = (config_map("owner"), config_map("other"));
    let cluster = cluster![
        child(),
        secret("shared").owned_by(&owner).owned_by(&other),
        owner,
        other
    ];
    for cascade in ["background", "foreground"] {
        let report = cluster.preflight(&format!("cm/owner --cascade={cascade}"));
        assert_eq!(
            report.would_delete(),
            ["ConfigMap/child", "ConfigMap/owner"]
        );
        assert_eq!(report.may_delete(), NONE);
    }
    assert_eq!(
        cluster
            .preflight("cm/owner --cascade=orphan")
            .would_delete(),
        ["ConfigMap/owner"]
    );
}

#[test]
fn a_dependent_with_the_orphan_finalizer_keeps_its_own_dependents() {
    let child = child().held_by("orphan");
    let report =
        cluster![config_map("owner"), secret("kept").owned_by(&child), child].preflight("cm/owner");
    assert_eq!(
        report.would_delete(),
        ["ConfigMap/child", "ConfigMap/owner"]
    );
}

#[test]
fn a_dependent_with_the_foreground_finalizer_waits_for_its_own_dependents() {
    let child = child().held_by(FOREGROUND);
    let report =
        cluster![config_map("owner"), widget("a").owned_by(&child), child].preflight("cm/owner");
    assert_eq!(report.would_delete(), ["ConfigMap/owner"]);
}

#[test]
fn an_unresolvable_reference_holds_the_owner_and_is_mended_safely() {
    let report = cluster![waiting(), child().unresolvably()].run("cm/owner");
    assert_eq!(report.causes(), ["owner-ref-unresolvable ConfigMap/child"]);
    assert_eq!(report.levels(), ["safe"]);
    assert!(report.command().contains(r#""apiVersion":"v1""#));
    assert!(
        report
            .command()
            .ends_with("&& kubectl delete configmap/child -n shop --ignore-not-found")
    );
}

#[test]
fn the_collector_knows_a_kind_in_lower_case_and_in_no_other_spelling() {
    let state = |kind: &str| {
        let cluster = cluster![config_map("owner"), child().reference_says("kind", kind)];
        cluster
            .preflight("cm/owner --cascade=foreground")
            .state()
            .to_owned()
    };
    assert_eq!(
        [state("configmap"), state("Configmap")],
        ["would-finish", "would-hang"]
    );
}

#[test]
fn a_mended_dependent_stays_if_it_has_another_owner() {
    let other = config_map("other");
    let report =
        cluster![waiting(), child().owned_by(&other).unresolvably(), other].run("cm/owner");
    assert_eq!(report.levels(), ["safe"]);
    assert!(
        !report.command().contains("kubectl delete")
            && !report.command().contains(r#""name":"owner""#)
    );
}

#[test]
fn a_dependent_of_a_misnamed_live_owner_is_only_unblocked() {
    let other = config_map("other");
    let child = child()
        .unresolvably()
        .owned_by(&other)
        .reference_says("name", "nobody");
    let report = cluster![waiting(), child, other].run("cm/owner");
    assert_eq!(report.levels(), ["force"]);
    assert!(
        report.command().contains(r#""blockOwnerDeletion":false"#)
            && !report.command().contains("kubectl delete")
    );
}

#[test]
fn a_cluster_scoped_dependent_of_a_namespaced_owner_is_only_unblocked() {
    let report = cluster![waiting(), cluster_role("reader").owned_by(&waiting())].run("cm/owner");
    assert_eq!(
        report.causes(),
        ["owner-ref-invalid-scope ClusterRole/reader"]
    );
    assert_eq!(report.levels(), ["force"]);
    assert!(!report.command().contains("kubectl delete"));
}

#[test]
fn a_dependent_in_another_namespace_holds_its_owner_all_the_same() {
    let stray = widget("a").within("away").owned_by(&waiting()).deleted();
    assert_eq!(
        cluster![waiting(), stray].run("cm/owner").causes(),
        ["controller-missing Widget/a"]
    );
}

#[test]
fn a_leaked_dependent_may_be_deleted_by_force() {
    let report = cluster![leaked(secret("a"))].run("");
    assert_eq!(report.causes(), ["owner-ref-unresolvable Secret/a"]);
    assert_eq!(report.levels(), ["force"]);
}

#[test]
fn a_leak_is_left_to_a_person_if_it_is_precious_or_its_owner_has_a_namesake() {
    assert_eq!(
        cluster![leaked(claim("data"))].run("pvc/data").levels(),
        ["manual"]
    );
    let restored = config_map("departed").set("/metadata/uid", "restored");
    assert_eq!(
        cluster![leaked(secret("a")), restored]
            .run("secret/a")
            .levels(),
        ["manual"]
    );
}

#[test]
fn an_owner_that_could_be_in_an_unreadable_type_is_not_taken_for_gone() {
    let report = cluster![leaked(secret("a"))]
        .forbidding("configmaps")
        .run("secret/a");
    assert_eq!(report.state(), "live");
}

#[test]
fn a_dependent_is_not_said_to_go_while_its_other_owner_cannot_be_read() {
    let (owner, other) = (config_map("owner"), secret("other"));
    let cluster = cluster![
        config_map("shared").owned_by(&owner).owned_by(&other),
        owner,
        other
    ];
    assert_eq!(
        cluster
            .forbidding("secrets")
            .preflight("cm/owner")
            .would_delete(),
        ["ConfigMap/owner"]
    );
}

#[test]
fn a_ring_of_foreground_deletes_is_broken_at_one_link() {
    let (a, b) = (
        config_map("a").deleted_in_foreground(),
        config_map("b").deleted_in_foreground(),
    );
    let report = cluster![a.clone().owned_by(&b), b.owned_by(&a)].run("cm/b");
    assert_eq!(report.causes(), ["ownership-cycle ConfigMap/a"]);
    assert_eq!(report.levels(), ["safe"]);
    assert!(report.command().starts_with("kubectl patch configmap/b "));
}

#[test]
fn an_object_that_owns_itself_is_a_ring() {
    let report = cluster![waiting().owned_by(&waiting())].run("cm/owner");
    assert_eq!(report.causes(), ["ownership-cycle ConfigMap/owner"]);
}

#[test]
fn dependents_born_after_the_deletion_are_being_recreated() {
    let born = |name| config_map(name).owned_by(&waiting()).created_ago(1);
    let report = cluster![waiting(), born("a")].run("cm/owner");
    assert_eq!(
        report.causes(),
        ["dependents-recreated ConfigMap/owner likely"]
    );
    assert_eq!(report.levels(), ["override"]);
    let report = cluster![waiting(), born("a"), born("b")].run("cm/owner");
    assert_eq!(report.causes(), ["dependents-recreated ConfigMap/owner"]);
}

#[test]
fn a_new_dependent_that_does_not_block_is_not_what_holds_the_owner() {
    let report = cluster![waiting(), child().created_ago(1).not_blocking()].run("cm/owner");
    assert_eq!(
        report.causes(),
        ["control-plane-stalled ConfigMap/owner likely"]
    );
}

#[test]
fn an_old_or_held_dependent_is_not_a_replacement() {
    let (born, held) = (child().created_ago(HOUR), widget("a").owned_by(&waiting()));
    for cluster in [
        cluster![born, held.clone().deleted()],
        cluster![held.created_ago(HOUR).deleted_ago(HOUR)],
    ] {
        assert_eq!(
            cluster.with(waiting()).run("cm/owner").causes(),
            ["controller-missing Widget/a"]
        );
    }
}

#[test]
fn a_cause_behind_another_is_latent() {
    let report =
        cluster![waiting(), widget("a").owned_by(&waiting()).unresolvably()].run("cm/owner");
    assert_eq!(
        report.causes(),
        [
            "owner-ref-unresolvable Widget/a",
            "controller-missing Widget/a latent"
        ]
    );
}

#[test]
fn an_unreadable_type_could_hide_a_dependent() {
    let report = cluster![config_map("owner")]
        .forbidding("secrets")
        .preflight("cm/owner --cascade=foreground");
    assert_eq!((report.state(), report.exit_code()), ("unknown", 3));
    assert!(report.has_gap("secrets"));
}

#[test]
fn a_dependent_that_can_only_be_unblocked_holds_nothing_once_it_is() {
    let dependent = cluster_role("reader").owned_by(&waiting());
    let report = cluster![waiting(), dependent.clone()].plan("cm/owner --force");
    assert_eq!(
        report.steps(),
        ["planned force set-owners ClusterRole/reader"]
    );
    let held = widget("a").owned_by(&waiting()).deleted();
    assert_eq!(
        cluster![waiting(), held, dependent.not_blocking()]
            .run("cm/owner")
            .causes()
            .len(),
        1
    );
}

#[test]
fn a_dependent_that_does_not_block_races_with_its_owner_for_the_kind_of_delete() {
    let child = child().not_blocking();
    let cluster = cluster![config_map("owner"), widget("a").owned_by(&child), child];
    let report = cluster.preflight("cm/owner --cascade=foreground");
    assert_eq!(report.would_delete(), ["ConfigMap/owner"]);
    assert_eq!(report.may_delete(), ["ConfigMap/child", "Widget/a"]);
}

#[test]
fn a_held_dependent_outside_the_namespace_is_found_beside_one_inside() {
    let stray = widget("far").within("away").owned_by(&waiting()).deleted();
    let hint = event(&stray, "OwnerRefInvalidNamespace", "");
    let cluster = cluster![
        waiting(),
        widget("near").owned_by(&waiting()).deleted(),
        stray,
        hint
    ];
    let cluster = cluster.with(cluster_role("reader").owned_by(&waiting()));
    let mut causes = cluster.run("cm/owner").causes();
    causes.sort();
    let held = [
        "controller-missing Widget/far",
        "controller-missing Widget/near",
    ];
    assert_eq!(
        causes,
        [
            held[0],
            held[1],
            "owner-ref-invalid-scope ClusterRole/reader"
        ]
    );
}

#[test]
fn a_live_dependent_is_being_deleted_only_if_its_owner_is_gone() {
    let state = |owner: Manifest| {
        let dependent = secret("a").owned_by(&config_map("owner"));
        cluster![owner, dependent]
            .run("secret/a")
            .state()
            .to_owned()
    };
    assert_eq!(state(config_map("owner")), "live");
    assert_eq!(
        state(config_map("owner").set("/metadata/uid", "made-anew")),
        "terminating"
    );
}

#[test]
fn the_audit_offers_a_mended_reference_only_where_it_knows_the_owner() {
    let owner = config_map("owner");
    let dependent = config_map("a")
        .owned_by(&owner)
        .reference_says("apiVersion", "v2");
    assert!(
        cluster![dependent.clone(), owner]
            .preflight("-A")
            .command()
            .contains(r#""apiVersion":"v1""#)
    );
    assert!(cluster![dependent].preflight("-A").cause()["remedies"][0]["command"].is_null());
}
