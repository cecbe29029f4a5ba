//! What a fix would do, and the guards that hold it back.

use super::builder::*;

const STRIP: &str = "force remove-finalizer Widget/a";

fn leaked(object: Manifest) -> Manifest {
    object.owned_by(&config_map("departed")).unresolvably()
}

fn parked() -> Cluster {
    cluster![operator().scaled_to_zero(), widget("a").deleted()]
}

fn takes_a_step(report: &Report) -> bool {
    report
        .steps()
        .iter()
        .any(|step| step.starts_with("planned"))
}

#[test]
fn a_safe_step_needs_no_flag_and_names_what_goes_with_it() {
    let owner = config_map("owner").deleted_in_foreground();
    let child = config_map("child").owned_by(&owner).unresolvably();
    let report = cluster![secret("far").owned_by(&child), child, owner].plan("cm/owner");
    assert_eq!(
        report.steps(),
        [
            "planned safe set-owners ConfigMap/child",
            "planned safe delete ConfigMap/child"
        ]
    );
    assert_eq!(report.also_deleted(), ["ConfigMap/child", "Secret/far"]);
}

#[test]
fn a_ring_is_opened_by_one_safe_step() {
    let (a, b) = (
        config_map("a").deleted_in_foreground(),
        config_map("b").deleted_in_foreground(),
    );
    let report = cluster![a.clone().owned_by(&b), b.owned_by(&a)].plan("cm/a");
    assert_eq!(report.steps(), ["planned safe set-owners ConfigMap/b"]);
}

#[test]
fn a_force_step_needs_force() {
    let cluster = cluster![widget("a").deleted()];
    assert_eq!(
        cluster.plan("widget/a").steps(),
        [format!("needs-flags {STRIP}")]
    );
    assert_eq!(
        cluster.plan("widget/a --force").steps(),
        [format!("planned {STRIP}")]
    );
}

#[test]
fn an_override_needs_its_finalizer_named() {
    let cluster = cluster![operator(), widget("a").deleted()];
    for flags in ["--force", "--force --finalizer bolt.example/keep"] {
        assert_eq!(
            cluster.plan(&format!("widget/a {flags}")).steps(),
            ["needs-flags override remove-finalizer Widget/a"]
        );
    }
    for flags in [
        "--force --finalizer acme.example/cleanup",
        "--force --all-finalizers",
    ] {
        assert_eq!(
            cluster.plan(&format!("widget/a {flags}")).steps(),
            ["planned override remove-finalizer Widget/a"]
        );
    }
}

#[test]
fn all_finalizers_does_not_mean_kubernetes_own() {
    let cluster = cluster![claim("data").deleted(), pod("web").mounting("data")];
    assert!(!takes_a_step(
        &cluster.plan("pvc/data --force --all-finalizers")
    ));
    let report = cluster.plan("pvc/data --force --finalizer kubernetes.io/pvc-protection");
    assert_eq!(
        report.steps(),
        ["planned override remove-finalizer PersistentVolumeClaim/data"]
    );
    assert_eq!(report.also_deleted(), NONE);
}

#[test]
fn nothing_is_planned_for_what_is_not_stuck_or_is_left_to_a_person() {
    let cluster = cluster![
        operator(),
        widget("live"),
        widget("young").deleted_ago(5),
        pod("web").deleted()
    ];
    assert_eq!(
        cluster
            .plan("widget/live widget/young pod/web --force --all-finalizers")
            .steps(),
        NONE
    );
}

#[test]
fn an_unknown_controllers_finalizer_is_not_removed_by_force() {
    assert!(!takes_a_step(
        &cluster![widget("a").deleted()]
            .forbidding("deployments")
            .plan("widget/a --force")
    ));
}

#[test]
fn a_young_deletion_keeps_its_clean_up_unless_the_finalizer_is_named() {
    let cluster = cluster![widget("a").deleted_ago(5)];
    assert_eq!(
        cluster.plan("widget/a --force").steps(),
        [format!("needs-flags {STRIP}")]
    );
    for flags in ["--stuck-after 5s", "--finalizer acme.example/cleanup"] {
        assert_eq!(
            cluster.plan(&format!("widget/a --force {flags}")).steps(),
            [format!("planned {STRIP}")]
        );
    }
}

#[test]
fn a_young_deletion_forces_no_pod_and_unregisters_no_api() {
    for (age, is_forced) in [(40, false), (HOUR, true)] {
        let lost = cluster![node("worker").silent(), pod("web").deleted_ago(age)];
        assert_eq!(takes_a_step(&lost.plan("pod/web --force")), is_forced);
        let broken = cluster![
            namespace(SHOP).deleted_ago(age),
            api_service("things").failing()
        ];
        assert_eq!(takes_a_step(&broken.plan("ns/shop --force")), is_forced);
    }
}

#[test]
fn the_orphan_finalizer_is_never_removed() {
    let owner = config_map("owner").held_by("orphan").deleted();
    let cluster = cluster![
        secret("kept").owned_by(&owner),
        owner,
        policy("keep", "UPDATE", "secrets", "false")
    ];
    let cluster = cluster.refusing(Verb::Update, "secrets", Refusal::by_policy("keep"));
    assert_eq!(
        cluster.plan("cm/owner --force --all-finalizers").steps(),
        NONE
    );
}

#[test]
fn a_leak_is_deleted_only_when_it_is_asked_for_by_name() {
    let cluster = cluster![leaked(secret("a")), config_map("b").owned_by(&secret("a"))];
    for search in ["", "-A", "secrets"] {
        assert_eq!(
            cluster.plan(&format!("{search} --force")).steps(),
            ["needs-flags force delete Secret/a"]
        );
    }
    let report = cluster.plan("secret/a --force");
    assert_eq!(report.steps(), ["planned force delete Secret/a"]);
    assert_eq!(report.also_deleted(), ["ConfigMap/b"]);
}

#[test]
fn a_leak_is_not_deleted_if_something_precious_would_go_with_it() {
    let middle = cluster_role("middle").owned_by(&cluster_role("leak"));
    let leak = cluster_role("leak")
        .owned_by(&cluster_role("departed"))
        .unresolvably();
    for precious in [
        claim("data"),
        volume(&claim("data"), "Retain"),
        namespace("prod"),
        crd("Widget"),
    ] {
        let cluster = cluster![leak.clone(), precious.owned_by(&middle), middle.clone()];
        assert_eq!(
            cluster.plan("clusterrole/leak --force").steps(),
            ["skipped force delete ClusterRole/leak"]
        );
    }
}

#[test]
fn a_step_is_skipped_if_another_cause_would_still_stand_in_its_way() {
    let cluster = cluster![
        widget("a").deleted(),
        policy("keep", "UPDATE", "widgets", "false")
    ];
    let report = cluster
        .refusing(Verb::Update, "widgets", Refusal::by_policy("keep"))
        .plan("widget/a --force");
    assert_eq!(report.steps(), [format!("skipped {STRIP}")]);
}

#[test]
fn a_finished_pod_is_not_deleted_while_another_holds_the_claim() {
    let cluster = cluster![
        claim("data").deleted(),
        pod("job").mounting("data").finished()
    ];
    let report = cluster.plan("pvc/data --force");
    assert_eq!(report.steps(), ["planned force delete Pod/job"]);
    assert_eq!(report.also_deleted(), ["Pod/job"]);
    assert!(!takes_a_step(
        &cluster
            .with(pod("web").mounting("data"))
            .plan("pvc/data --force")
    ));
}

#[test]
fn what_lies_behind_a_withheld_step_is_listed_and_not_taken() {
    let owner = config_map("owner").deleted_in_foreground();
    let report = cluster![widget("a").owned_by(&owner).unresolvably(), owner].plan("cm/owner");
    let steps = [
        "planned safe set-owners Widget/a",
        "planned safe delete Widget/a",
        &format!("needs-flags {STRIP}"),
    ];
    assert_eq!(report.steps(), steps);

    let cluster = cluster![
        namespace(SHOP).deleted(),
        node("worker").silent(),
        pod("web").deleted(),
        widget("a")
    ];
    let steps = [
        "needs-flags force force-delete Pod/web",
        &format!("needs-flags {STRIP}"),
    ];
    assert_eq!(cluster.plan("ns/shop").steps(), steps);
}

#[test]
fn a_bypass_comes_before_the_steps_that_need_it() {
    let cluster = cluster![widget("a").deleted(), webhook("guard", "UPDATE", "widgets")];
    let report = cluster
        .refusing(Verb::Update, "widgets", Refusal::webhook_is_down("guard"))
        .plan("widget/a --force");
    assert_eq!(
        report.steps(),
        [
            "planned force bypass ValidatingWebhookConfiguration/guard",
            &format!("planned {STRIP}")
        ]
    );
}

#[test]
fn one_bypass_serves_all_objects_and_the_namespace_is_woken() {
    let cluster = cluster![
        namespace(SHOP).deleted(),
        secret("a"),
        secret("b"),
        webhook("guard", "DELETE", "secrets")
    ];
    let report = cluster
        .refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard"))
        .plan("ns/shop --force");
    let steps = [
        "planned force bypass ValidatingWebhookConfiguration/guard",
        "planned safe nudge Namespace/shop",
    ];
    assert_eq!(report.steps(), steps);
    assert_eq!(report.also_deleted(), ["Secret/a", "Secret/b"]);
}

#[test]
fn a_ghost_gets_its_namespace_back_first() {
    let report = cluster![widget("a").deleted()]
        .without_namespace(SHOP)
        .version(34)
        .plan("widget/a --force");
    assert_eq!(
        report.steps(),
        [
            "planned force create-namespace Namespace/shop",
            &format!("planned {STRIP}")
        ]
    );
}

#[test]
fn a_namespace_gets_its_finalizer_back_and_then_loses_its_content() {
    let ignored = namespace(SHOP).deleted().set("/spec/finalizers", json!([]));
    let report = cluster![ignored, secret("a")].plan("ns/shop");
    assert_eq!(
        report.steps(),
        ["planned safe restore-namespace-finalizer Namespace/shop"]
    );
    assert_eq!(report.also_deleted(), ["Secret/a"]);
}

#[test]
fn conversion_is_turned_off_for_a_crd_that_is_going() {
    let crd = crd("Widget")
        .converted_by("converter")
        .held_by(CRD_CLEANUP)
        .deleted();
    let cluster = cluster![crd, custom("Widget", "a")].failing_to_convert("widgets", "v2");
    let report = cluster.plan("crd/widgets.acme.example --force");
    assert_eq!(
        report.steps(),
        ["planned force disable-conversion CustomResourceDefinition/widgets.acme.example"]
    );
    assert_eq!(report.also_deleted(), ["Widget/a"]);
}

#[test]
fn a_parked_controller_is_scaled_up_unless_its_finalizer_is_named() {
    assert_eq!(
        parked().plan("widget/a --force --yes").steps(),
        ["planned force scale-up Deployment/acme-operator"]
    );
    let report = parked().plan("widget/a --force --finalizer acme.example/cleanup");
    assert_eq!(
        report.steps(),
        ["planned override remove-finalizer Widget/a"]
    );
}

#[test]
fn a_scale_up_that_finishes_other_deletions_names_them_and_is_not_taken_unread() {
    let other = widget("other").within("away").deleted();
    let cluster = parked().with([secret("its").within("away").owned_by(&other), other]);
    let report = cluster.plan("widget/a --force");
    assert_eq!(
        report.steps(),
        ["planned force scale-up Deployment/acme-operator"]
    );
    assert_eq!(report.also_deleted(), ["Secret/its", "Widget/other"]);
    let unread = cluster.plan("widget/a --force --yes");
    assert_eq!(
        unread.steps(),
        ["needs-flags force scale-up Deployment/acme-operator"]
    );
    assert_eq!(unread.also_deleted(), NONE);
}

#[test]
fn a_scale_up_is_not_taken_unread_while_a_gap_could_hide_other_deletions() {
    assert!(!takes_a_step(
        &parked()
            .forbidding("secrets")
            .plan("widget/a --force --yes")
    ));
}

#[test]
fn a_namespaces_finalizer_is_never_removed_over_its_content() {
    let cluster = cluster![namespace(SHOP).deleted(), operator(), widget("a").deleted()];
    let steps = cluster
        .plan("ns/shop --force --finalizer kubernetes")
        .steps();
    assert!(steps.contains(&"skipped override remove-finalizer Namespace/shop".to_owned()));

    let empty = cluster![
        namespace(SHOP).deleted(),
        api_service("things").failing(),
        service("things")
    ];
    let steps = empty.plan("ns/shop --force --finalizer kubernetes").steps();
    assert_eq!(steps[0], "planned override remove-finalizer Namespace/shop");
}

#[test]
fn a_crds_finalizer_is_never_removed_over_instances_seen_or_unseen() {
    let cluster = cluster![
        crd("Widget").held_by(CRD_CLEANUP).deleted(),
        operator(),
        widget("a").deleted()
    ];
    let arguments = format!("crd/widgets.acme.example --force --finalizer {CRD_CLEANUP}");
    let skipped = "skipped override remove-finalizer CustomResourceDefinition/widgets.acme.example";
    assert_eq!(cluster.plan(&arguments).steps()[0], skipped);

    let unseen = cluster.forbidding("widgets");
    assert!(!takes_a_step(&unseen.plan(&arguments)));
}

#[test]
fn a_named_finalizer_that_only_waits_is_removed_as_a_last_resort() {
    let owner = config_map("owner").deleted_in_foreground();
    let cluster = cluster![pod("web").owned_by(&owner).deleted(), owner];
    let report = cluster.plan("cm/owner --force --finalizer foregroundDeletion");
    assert_eq!(
        report.steps(),
        ["planned override remove-finalizer ConfigMap/owner"]
    );
}

#[test]
fn what_is_ignored_or_excluded_is_not_touched() {
    let cluster = cluster![
        namespace(SHOP).deleted(),
        widget("a").deleted(),
        pod("web").deleted()
    ];
    let cluster = cluster.with(node("worker").silent()).version(32);
    for flags in ["--ignore controller-missing", "--exclude widgets"] {
        let steps = cluster.plan(&format!("ns/shop --force {flags}")).steps();
        assert_eq!(
            steps,
            [
                "planned force force-delete Pod/web",
                "planned safe nudge Namespace/shop"
            ]
        );
    }
}

#[test]
fn leftovers_are_undone_by_force_and_only_once_they_have_run_out() {
    let marked = |until| {
        cluster![
            webhook("guard", "DELETE", "pods").bypassed_until(until),
            namespace(SHOP).temporary_until(until)
        ]
    };
    let undo = |outcome| {
        [
            format!("{outcome} force delete-temporary-namespace Namespace/shop"),
            format!("{outcome} force end-bypass ValidatingWebhookConfiguration/guard"),
        ]
    };
    assert_eq!(marked(-MINUTE).plan("-A --force").steps(), undo("planned"));
    assert_eq!(marked(-MINUTE).plan("-A").steps(), undo("needs-flags"));
    assert_eq!(marked(MINUTE).plan("-A --force").steps(), NONE);
}

#[test]
fn also_deleted_follows_the_steps_that_are_taken() {
    let cluster = cluster![
        widget("a").deleted(),
        secret("its").owned_by(&widget("a")),
        secret("other")
    ];
    assert_eq!(cluster.plan("widget/a").also_deleted(), NONE);
    assert_eq!(
        cluster.plan("widget/a --force").also_deleted(),
        ["Secret/its"]
    );
}

#[test]
fn the_hash_covers_what_is_written_and_what_goes_and_nothing_that_changes_by_itself() {
    let hash = |cluster: Cluster| cluster.plan("widget/a --force").hash().to_owned();
    let held = || widget("a").deleted();
    let plain = hash(cluster![held()]);
    assert_eq!(
        plain,
        hash(cluster![
            held().set("/metadata/resourceVersion", "2"),
            secret("other")
        ])
    );
    assert_ne!(
        plain,
        hash(cluster![held().set("/metadata/uid", "made-anew")])
    );
    assert_ne!(plain, hash(cluster![held().held_by("bolt.example/keep")]));
    assert_ne!(
        plain,
        hash(cluster![held(), secret("its").owned_by(&held())])
    );
}

#[test]
fn a_controller_is_nudged_once_a_bypass_has_cleared_its_way() {
    let cluster = cluster![
        operator(),
        widget("a").deleted(),
        webhook("guard", "UPDATE", "widgets")
    ];
    let report = cluster
        .refusing(Verb::Update, "widgets", Refusal::webhook_is_down("guard"))
        .plan("widget/a --force");
    let steps = [
        "planned force bypass ValidatingWebhookConfiguration/guard",
        "planned safe nudge Widget/a",
    ];
    assert_eq!(report.steps(), steps);
}

#[test]
fn a_dead_api_is_unregistered_even_if_the_namespace_stays_held() {
    let cluster = cluster![
        namespace(SHOP).deleted(),
        api_service("things").failing(),
        pod("web").deleted()
    ];
    let steps = [
        "planned force delete APIService/v1.things.example",
        "planned safe nudge Namespace/shop",
    ];
    assert_eq!(cluster.plan("ns/shop --force").steps(), steps);
}

#[test]
fn a_dependent_in_two_rings_is_unblocked_from_both_by_one_write() {
    let [a, b, c] = ["a", "b", "c"].map(|name| config_map(name).deleted_in_foreground());
    let shared = c.clone().owned_by(&a).owned_by(&b);
    let printed = cluster![a.owned_by(&c), b.owned_by(&c), shared]
        .output("cm/a cm/b --fix --dry-run -o json");
    let steps = serde_json::from_str::<Value>(&printed).unwrap()["fix"]["steps"].take();
    assert_eq!(steps.as_array().unwrap().len(), 1, "{steps}");
    assert_eq!(
        steps[0]["command"]
            .as_str()
            .unwrap()
            .matches(r#""blockOwnerDeletion":false"#)
            .count(),
        2,
        "{steps}"
    );
}
