//! Third-party finalizers, and the controllers that serve them.

use super::builder::*;
use super::harness::Files;

fn stuck() -> Manifest {
    widget("a").deleted()
}

fn needing_a_secret() -> Manifest {
    widget("a").set("/spec/auth/secretRef/name", "login")
}

#[test]
fn a_finalizer_that_nothing_serves_has_a_missing_controller() {
    let report = cluster![stuck()].run("widget/a");
    assert_eq!((report.state(), report.exit_code()), ("stuck", 1));
    assert_eq!(report.causes(), ["controller-missing Widget/a"]);
    assert_eq!(report.cause()["finalizer"], CLEANUP);
    assert_eq!(report.levels(), ["force"]);
    assert_eq!(
        report.command(),
        format!(
            r#"kubectl patch widget.acme.example/a -n shop --type=json -p '[{{"op":"test","path":"/metadata/uid","value":"{}"}},{{"op":"test","path":"/metadata/finalizers/0","value":"acme.example/cleanup"}},{{"op":"remove","path":"/metadata/finalizers/0"}}]'"#,
            stuck().uid()
        )
    );
}

#[test]
fn a_command_that_removes_a_finalizer_is_bound_to_the_uid_where_that_is_known() {
    let held = namespace(SHOP).push("/spec/finalizers", CLEANUP).deleted();
    let filter = format!(
        r#"jq '.metadata.uid = "{}" | .spec.finalizers -= ["{CLEANUP}"]'"#,
        held.uid()
    );
    assert!(cluster![held].run("ns/shop").command().contains(&filter));

    let report = Files::holding(&[stuck().set("/metadata/uid", Value::Null).0]).run("widget/a");
    let remedies = report.cause()["remedies"].to_string();
    assert!(remedies.contains("/metadata/finalizers/0") && !remedies.contains("/metadata/uid"));
}

#[test]
fn a_command_from_a_saved_snapshot_names_its_context_unless_another_is_given() {
    let saved = Files::holding(&[stuck().0]).saved_from_context("prod");
    let patch = |flags: &str| {
        let report = saved.output(&format!("widget/a -v1 {flags}")).unwrap();
        report
            .lines()
            .find(|line| line.contains("kubectl patch"))
            .unwrap()
            .to_owned()
    };
    assert!(patch("").ends_with("]' --context prod"));
    assert!(patch("--context staging").ends_with("]' --context staging"));
}

#[test]
fn a_missing_controller_is_stuck_at_once_and_is_foreseen() {
    assert_eq!(
        cluster![widget("a").deleted_ago(5)].run("widget/a").state(),
        "stuck"
    );
    let report = cluster![widget("a")].preflight("widget/a");
    assert_eq!(report.state(), "would-hang");
    assert_eq!(report.causes(), ["controller-missing Widget/a"]);
}

#[test]
fn a_finalizer_written_by_hand_is_a_lock() {
    let lock = config_map("a")
        .held_by("team.example/keep")
        .written_by("kubectl-edit", DAY);
    let report = cluster![lock.deleted()].run("cm/a");
    assert_eq!(report.causes(), ["controller-missing ConfigMap/a"]);
    assert_eq!(report.levels(), ["manual", "override"]);
}

#[test]
fn kubernetes_own_finalizer_on_the_wrong_kind_is_never_removed() {
    for finalizer in [CLAIM_PROTECTION, "kubernetes"] {
        let report = cluster![config_map("a").held_by(finalizer).deleted()].run("cm/a");
        assert_eq!(report.causes(), ["controller-missing ConfigMap/a"]);
        assert_eq!(report.levels(), ["force"]);
    }
}

#[test]
fn a_controller_is_not_missing_while_something_could_not_be_read() {
    for plural in [
        "deployments",
        "statefulsets",
        "daemonsets",
        "leases",
        "clusterrolebindings",
        "events",
    ] {
        let report = cluster![stuck()].forbidding(plural).run("widget/a");
        assert_eq!(
            report.causes(),
            ["controller-unknown Widget/a likely"],
            "{plural}"
        );
        assert_eq!(report.levels(), ["manual", "override"]);
        assert!(report.has_gap(plural));
    }
}

#[test]
fn a_controller_that_a_cloud_may_host_is_unknown() {
    for finalizer in ["acme.gke.io/cleanup", "networking.k8s.aws/uncatalogued"] {
        let report = cluster![config_map("a").held_by(finalizer)].preflight("cm/a");
        assert_eq!((report.state(), report.exit_code()), ("unknown", 3));
        assert_eq!(report.causes(), ["controller-unknown ConfigMap/a likely"]);
    }
}

#[test]
fn a_hosted_controller_whose_lease_has_run_out_is_down() {
    let held = config_map("a").held_by("acme.gke.io/cleanup").deleted();
    let report = cluster![
        held,
        lease("acme.gke.io", "master-1", DAY).within("kube-system")
    ]
    .run("cm/a");
    assert_eq!(report.causes(), ["controller-down ConfigMap/a"]);
    assert_eq!(report.levels(), ["manual", "override"]);
}

#[test]
fn a_fresh_lease_shows_a_controller_outside_the_cluster() {
    let report = cluster![stuck(), lease(GROUP, "laptop_1", 2)].run("widget/a");
    assert_eq!(report.causes(), ["controller-not-finishing Widget/a"]);
    assert_eq!(report.levels(), ["override"]);
}

#[test]
fn a_write_after_the_deletion_is_a_sign_of_life() {
    let written = |seconds_ago| {
        cluster![stuck().written_by("acme-operator", seconds_ago)]
            .run("widget/a")
            .causes()
    };
    assert_eq!(written(MINUTE), ["controller-not-finishing Widget/a"]);
    assert_eq!(written(2 * HOUR), ["controller-unknown Widget/a likely"]);
    assert_eq!(written(DAY), ["controller-missing Widget/a"]);
}

#[test]
fn a_healthy_controller_is_given_time() {
    let report = cluster![operator(), widget("a").deleted_ago(5)].run("widget/a");
    assert_eq!((report.state(), report.exit_code()), ("terminating", 0));
    assert_eq!(report.causes(), NONE);
    for operator in [operator(), operator().for_namespace(SHOP)] {
        assert_eq!(
            cluster![operator, widget("a")]
                .preflight("widget/a")
                .state(),
            "would-finish"
        );
    }
}

#[test]
fn a_healthy_controller_that_has_had_its_time_is_not_finishing() {
    let report = cluster![operator(), stuck()].run("widget/a");
    assert_eq!(report.causes(), ["controller-not-finishing Widget/a"]);
    assert_eq!(report.controller(), "Deployment/acme-operator");
    assert_eq!(report.levels(), ["manual", "override"]);
    assert_eq!(
        report.command(),
        "kubectl logs deployment.apps/acme-operator -n acme-system --tail=100"
    );
}

#[test]
fn the_controller_is_quoted_from_conditions_events_and_its_log() {
    let held = widget("orders")
        .deleted()
        .condition("Ready", "False", "bucket not empty");
    let cluster = cluster![operator(), event(&held, "Failed", "quota reached"), held]
        .logging("acme-operator-1-a", "orders: backup still running");
    let report = cluster.run("widget/orders");
    assert!(
        ["bucket not empty", "quota reached", "backup still running"]
            .iter()
            .all(|words| report.quotes(words))
    );
    assert_eq!(cluster.run("widget/orders --no-logs").reads("log"), 0);
    assert_eq!(
        cluster.forbidding("pods/log").run("widget/orders").gaps(),
        NONE
    );
}

#[test]
fn a_controller_scaled_to_zero_is_down_and_can_be_scaled_up() {
    let report = cluster![operator().scaled_to_zero(), stuck()].run("widget/a");
    assert_eq!(report.causes(), ["controller-down Widget/a"]);
    assert_eq!(report.levels(), ["force", "override"]);
    assert_eq!(
        report.command(),
        "kubectl scale deployment.apps/acme-operator -n acme-system --replicas=1"
    );
}

#[test]
fn a_crashing_controller_is_down_and_its_last_words_are_quoted() {
    let cluster = cluster![operator().crash_looping(), stuck()]
        .logging("acme-operator-1-a", "panic: nil map");
    let report = cluster.run("widget/a");
    assert_eq!(report.causes(), ["controller-down Widget/a"]);
    assert_eq!(report.levels(), ["manual", "override"]);
    assert!(report.quotes("CrashLoopBackOff") && report.quotes("panic: nil map"));
}

#[test]
fn a_ready_controller_that_has_stopped_renewing_its_lease_is_down() {
    assert_eq!(
        cluster![operator().frozen(), stuck()]
            .run("widget/a")
            .causes(),
        ["controller-down Widget/a"]
    );
}

#[test]
fn among_equal_candidates_a_hang_blames_the_sick_one_and_scales_up_neither() {
    let [east, west] =
        ["acme-operator-east", "acme-operator-west"].map(|name| operator().named(name));
    let twins = cluster![east.clone(), west.clone().crash_looping()];
    let report = twins.clone().with(stuck()).run("widget/a");
    assert_eq!(report.causes(), ["controller-down Widget/a likely"]);
    assert_eq!(report.controller(), "Deployment/acme-operator-west");
    assert_eq!(
        twins.with(widget("a")).preflight("widget/a").state(),
        "would-finish"
    );

    let parked = cluster![east.scaled_to_zero(), west.scaled_to_zero(), stuck()];
    assert_eq!(parked.run("widget/a").levels(), ["manual", "override"]);
}

#[test]
fn a_controller_without_its_binding_is_forbidden() {
    let report = cluster![operator().without_binding(), stuck()].run("widget/a");
    assert_eq!(report.causes(), ["controller-forbidden Widget/a"]);
    assert_eq!(report.levels(), ["manual", "override"]);
}

#[test]
fn bindings_that_cannot_be_read_are_not_lost_rights() {
    let report = cluster![operator(), stuck()]
        .forbidding("clusterrolebindings")
        .run("widget/a");
    assert_eq!(
        report.causes(),
        ["controller-not-finishing Widget/a likely"]
    );
}

#[test]
fn a_paused_object_is_skipped_by_its_controller() {
    let pauses = [
        (
            stuck().annotated("acme.example/paused", "true"),
            "kubectl annotate ",
        ),
        (
            stuck().labelled("acme.example/paused", "true"),
            "kubectl label ",
        ),
        (stuck().set("/spec/suspend", true), "kubectl patch "),
    ];
    for (paused, resume) in pauses {
        let report = cluster![operator(), paused].run("widget/a");
        assert_eq!(report.causes(), ["controller-paused Widget/a likely"]);
        assert!(report.command().starts_with(resume));
    }
}

#[test]
fn a_pause_does_not_count_where_the_controller_is_known_to_finish_anyway() {
    let paused = custom("Widget", "a")
        .held_by("chaos-mesh/records")
        .deleted()
        .set("/spec/paused", true);
    let report = cluster![operator().named("chaos-controller-manager"), paused].run("widget/a");
    assert_eq!(report.cause()["code"], "controller-not-finishing");
}

#[test]
fn a_pause_that_is_off_or_another_projects_does_not_count() {
    for (key, value) in [
        ("acme.example/paused", "false"),
        ("bolt.example/paused", "true"),
    ] {
        let report = cluster![operator(), stuck().annotated(key, value)].run("widget/a");
        assert_eq!(report.causes(), ["controller-not-finishing Widget/a"]);
    }
}

#[test]
fn an_absent_secret_that_the_spec_names_is_a_missing_prerequisite() {
    let cluster = cluster![operator(), needing_a_secret().deleted()];
    assert_eq!(
        cluster.run("widget/a").causes(),
        ["prerequisite-missing Widget/a likely"]
    );
    for cluster in [
        cluster.clone().with(secret("login")),
        cluster.forbidding("secrets"),
    ] {
        assert_eq!(
            cluster.run("widget/a").causes(),
            ["controller-not-finishing Widget/a"]
        );
    }
}

#[test]
fn a_missing_prerequisite_is_certain_once_the_controller_names_it() {
    let (held, complaint) = (needing_a_secret().deleted(), "a: secret login not found");
    let complaints = [
        cluster![held.clone().condition("Ready", "False", complaint)],
        cluster![event(&held, "Failed", complaint), held.clone()],
        cluster![held].logging("acme-operator-1-a", complaint),
    ];
    for cluster in complaints {
        assert_eq!(
            cluster.with(operator()).run("widget/a").causes(),
            ["prerequisite-missing Widget/a"]
        );
    }
}

#[test]
fn a_secret_that_goes_with_the_namespace_is_a_race() {
    let report = cluster![operator(), needing_a_secret(), secret("login")].preflight("ns/shop");
    assert_eq!(
        (report.state(), report.races()),
        ("may-hang", vec!["prerequisite"])
    );
    assert_eq!(report.causes(), ["prerequisite-missing Widget/a likely"]);
}

#[test]
fn a_secret_that_goes_with_its_owner_is_a_race_too() {
    let issuer = config_map("issuer");
    let cluster = cluster![
        operator(),
        crd("Widget"),
        needing_a_secret(),
        secret("login").owned_by(&issuer),
        issuer
    ];
    let report = cluster.preflight("cm/issuer crd/widgets.acme.example");
    assert_eq!(
        report.targets(),
        [
            "would-finish ConfigMap/issuer",
            "may-hang CustomResourceDefinition/widgets.acme.example"
        ]
    );
}

#[test]
fn what_lies_between_the_target_and_the_held_object_does_not_decide_that_race() {
    let root = config_map("root");
    let state = |between: Manifest, login: Manifest, also: &str| {
        let held = needing_a_secret().set(
            "/spec/auth/secretRef/namespace",
            login.text("/metadata/namespace"),
        );
        let chain = [
            held.owned_by(&between),
            between.owned_by(&root),
            root.clone(),
        ];
        let report = cluster![operator(), login, chain]
            .preflight(&format!("cm/root {also} --cascade=foreground"));
        report.targets()[0].clone()
    };
    let swept = state(
        object("v1", "Service", "b"),
        secret("login").within("away"),
        "ns/away",
    );
    let collected = state(
        object("apps/v1", "ReplicaSet", "b"),
        secret("login").owned_by(&root),
        "",
    );
    assert_eq!([swept, collected], ["may-hang ConfigMap/root"; 2]);
}

#[test]
fn a_controller_that_goes_with_the_namespace_is_a_race_until_pods_go_first() {
    let cluster = cluster![operator().within(SHOP), widget("a")];
    let [before, after] = [32, 33].map(|minor| cluster.clone().version(minor).preflight("ns/shop"));
    assert_eq!(
        (before.state(), before.races(), before.exit_code()),
        ("may-hang", vec!["controller"], 1)
    );
    assert_eq!(after.state(), "would-hang");
    assert_eq!(
        [before.causes(), after.causes()],
        [["controller-missing Widget/a"]; 2]
    );
}

#[test]
fn rights_that_go_with_the_namespace_are_a_race() {
    let report = cluster![operator().for_namespace(SHOP), widget("a")].preflight("ns/shop");
    assert_eq!(
        (report.state(), report.races()),
        ("may-hang", vec!["controller"])
    );
    assert_eq!(report.causes(), ["controller-forbidden Widget/a"]);
}

#[test]
fn a_controller_whose_account_is_deleted_too_loses_its_rights() {
    let report =
        cluster![operator().within(SHOP), widget("a")].preflight("sa/acme-operator widget/a");
    assert_eq!(report.causes(), ["controller-forbidden Widget/a"]);
}

#[test]
fn the_events_about_many_namespaces_are_one_read_and_still_count() {
    let held = |number: usize| widget("a").within(&format!("tenant-{number}")).deleted();
    let sign = event(&held(7), "Deleting", "at work").set("/source/component", "acme-operator");
    let report = cluster![(0..20).map(held), sign.within("tenant-7")].run("-A");
    let missing = report
        .causes()
        .into_iter()
        .filter(|cause| cause.starts_with("controller-missing"));
    assert_eq!((missing.count(), report.reads("list events")), (19, 1));
}

#[test]
fn deleting_one_of_two_possible_controllers_is_noted() {
    let [east, west] =
        ["acme-operator-east", "acme-operator-west"].map(|name| operator().named(name));
    let report =
        cluster![east, west, widget("a")].preflight("deploy/acme-operator-east -n acme-system");
    assert_eq!(report.warnings(), NONE);
    assert!(
        report.json["notes"]
            .to_string()
            .contains("may be the controller of")
    );
}

#[test]
fn an_admin_that_may_have_written_the_finalizer_is_not_ruled_out_by_its_name() {
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let admin = operator()
        .named("bigcorp-controller-manager")
        .within("platform")
        .into_iter()
        .filter_map(|part| match part.text("/kind") {
            "ClusterRole" => Some(part.set("/rules", everything.clone())),
            "Deployment" => Some(part.set(
                "/spec/template/spec/containers/0/command",
                json!(["/manager"]),
            )),
            "Lease" => None,
            _ => Some(part),
        });
    let its_own_type = object("platform.bigcorp.example/v1", "Tenant", "t");
    let report = cluster![admin, its_own_type, stuck().written_by("manager", DAY)].run("widget/a");
    assert_ne!(report.cause()["code"], "controller-missing");
}
