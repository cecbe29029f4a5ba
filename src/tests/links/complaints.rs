//! What a controller's status, log and newer objects tell, with no entry in the catalogue.

use super::*;

const LOGGER: &str = "acme-operator-1-a";

fn saying(held: Manifest, kind: &str, status: &str, message: &str, seconds_ago: i64) -> Manifest {
    let condition = json!({"type": kind, "status": status, "message": message, "lastTransitionTime": ago(seconds_ago)});
    held.push("/status/conditions", condition)
}

fn stuck() -> Manifest {
    widget("orders").deleted()
}

fn run(held: Manifest) -> Report {
    cluster![operator(), held].run("widget/orders")
}

#[test]
fn a_condition_is_quoted_whatever_its_polarity_unless_it_is_older_than_the_deletion() {
    let held = saying(stuck(), "Synced", "True", "all is well", DAY);
    let held = saying(held, "Retrying", "True", "the quota is used up", MINUTE);
    let report = run(held.condition("Recoverable", "True", "the bucket has objects"));
    assert!(report.quotes("the quota is used up") && report.quotes("the bucket has objects"));
    assert!(!report.quotes("all is well"));
}

#[test]
fn of_a_history_of_conditions_only_the_last_is_quoted() {
    let history = json!([{"phase": "Failed", "message": "long ago"}, {"phase": "Pending", "reason": "Needs", "message": "lacks a CRD"}]);
    let report = run(stuck().set("/status/conditions", history));
    assert!(report.quotes("its condition Needs says: lacks a CRD") && !report.quotes("long ago"));
}

#[test]
fn a_message_in_the_status_is_quoted_unless_its_work_is_over() {
    let is_quoted = |key: &str, value: Value| {
        run(stuck().set(&format!("/status/{key}"), value)).quotes("the words")
    };
    assert!(is_quoted(
        "backup",
        json!({"phase": "Running", "message": "the words"})
    ));
    assert!(is_quoted("failureMessage", json!("the words")));
    assert!(is_quoted(
        "lastOperation",
        json!({"state": "Failed", "description": "the words", "lastUpdateTime": ago(60)})
    ));
    assert!(!is_quoted(
        "backup",
        json!({"phase": "Failed", "message": "the words", "finishedAt": ago(DAY)})
    ));
    assert!(!is_quoted(
        "backup",
        json!({"phase": "Succeeded", "message": "the words"})
    ));
}

#[test]
fn a_log_gives_each_error_once_with_its_end_and_nothing_about_a_namesake() {
    let line = |namespace: &str, id: u32, reason: &str| {
        let error = format!("request {id}: {}{reason}", "wrapped: ".repeat(80));
        json!({"msg": "Reconciler error", "namespace": namespace, "name": "orders", "error": error})
            .to_string()
    };
    let report = cluster![operator(), stuck()]
        .logging(LOGGER, &line(SHOP, 1, "NotEmpty"))
        .logging(LOGGER, &line(SHOP, 2, "NotEmpty"))
        .logging(LOGGER, &line("billing", 3, "Denied"))
        .logging(LOGGER, "cannot sync billing/orders")
        .logging(LOGGER, "retrying widget/orders")
        .run("widget/orders");
    assert_eq!(
        report.cause()["evidence"]
            .to_string()
            .matches("NotEmpty")
            .count(),
        1
    );
    assert!(report.quotes("retrying widget/orders"));
    assert!(
        !["Denied", "billing", "Reconciler error"]
            .iter()
            .any(|words| report.quotes(words))
    );
}

#[test]
fn an_object_that_the_controller_waits_for_is_looked_up() {
    let held = saying(
        stuck(),
        "Ready",
        "False",
        "waiting for ConfigMap/export to be ready",
        MINUTE,
    );
    let cluster = cluster![operator(), held];
    assert_eq!(
        cluster.run("widget/orders").causes(),
        ["prerequisite-missing Widget/orders likely"]
    );
    for cluster in [
        cluster.clone().with(config_map("export").within("far")),
        cluster.forbidding("configmaps"),
    ] {
        assert_eq!(
            cluster.run("widget/orders").causes(),
            ["controller-not-finishing Widget/orders"]
        );
    }
}

#[test]
fn a_secret_is_missing_only_if_it_is_nowhere_that_the_spec_can_mean() {
    let code = |field: &str, value: &str, login: Manifest| {
        let held = stuck().set(&format!("/spec/{field}"), value);
        let vault = config_map("c").within("vault");
        cluster![operator(), held, login, vault]
            .run("widget/orders")
            .cause()["code"]
            .clone()
    };
    let login = |namespace| secret("login").within(namespace);
    for (field, value, namespace) in [
        ("secretRef", "login", "acme-system"),
        ("adminSecretName", "login", SHOP),
        ("auth/secretName", "vault:login", "vault"),
        ("secretRef/name", "vault/login", "vault"),
    ] {
        assert_eq!(
            code(field, value, login(namespace)),
            "controller-not-finishing",
            "{field}"
        );
        assert_eq!(
            code(field, value, login("unrelated")),
            "prerequisite-missing",
            "{field}"
        );
    }
    for written_by_it in [
        "secretName",
        "tlsSecretName",
        "install/spec/serviceAccountName",
    ] {
        assert_eq!(
            code(written_by_it, "login", login("unrelated")),
            "controller-not-finishing",
            "{written_by_it}"
        );
    }
}

#[test]
fn a_fresh_complaint_of_something_else_outranks_a_guess_from_the_spec() {
    let code = |message, seconds_ago| {
        let held = saying(
            stuck().set("/spec/secretRef", "login"),
            "Ready",
            "False",
            message,
            seconds_ago,
        );
        run(held).cause()["code"].clone()
    };
    assert_eq!(
        code("failed: the zone is retired", MINUTE),
        "controller-not-finishing"
    );
    assert_eq!(
        code("failed: the zone is retired", DAY),
        "prerequisite-missing"
    );
    assert_eq!(
        code("failed to authenticate", MINUTE),
        "prerequisite-missing"
    );
}

#[test]
fn a_finalizer_that_only_older_objects_have_was_probably_renamed() {
    let rolled_out = operator().into_iter().map(|part| part.created_ago(DAY));
    let old = cluster![
        rolled_out,
        widget("orders")
            .written_by("acme-operator", 2 * DAY)
            .deleted()
    ];
    let newer = || {
        custom("Widget", "new")
            .created_ago(HOUR)
            .held_by("acme.example/cleanup-v2")
    };
    assert!(
        old.clone()
            .with(newer())
            .run("widget/orders")
            .quotes("cleanup-v2")
    );
    for sibling in [newer().held_by(CLEANUP), newer().created_ago(3 * DAY)] {
        assert!(
            !old.clone()
                .with(sibling)
                .run("widget/orders")
                .quotes("cleanup-v2")
        );
    }
}

#[test]
fn an_operation_that_has_long_been_running_may_hold_a_deletion() {
    let state = |field: &str, phase: &str| {
        let held = widget("a").set(field, json!({"phase": phase, "startTime": ago(DAY)}));
        cluster![operator(), held]
            .preflight("widget/a")
            .state()
            .to_owned()
    };
    assert_eq!(state("/status/currentOperation", "Upgrading"), "may-hang");
    assert_eq!(
        state("/status/currentOperation", "Completed"),
        "would-finish"
    );
    assert_eq!(state("/status/server", "Running"), "would-finish");
}

#[test]
fn a_log_line_keeps_what_was_being_done_and_its_missing_object_is_looked_up() {
    let fields = json!({"name": "orders", "error": "ConfigMap \"plan\" not found"});
    let line = format!("12:00\tERROR\tcannot read the plan\t{fields}");
    let cluster = cluster![operator(), stuck()].logging(LOGGER, &line);
    let report = cluster.run("widget/orders");
    assert_eq!(report.causes(), ["prerequisite-missing Widget/orders"]);
    assert!(report.quotes("logged: cannot read the plan: ConfigMap"));
    assert_eq!(
        cluster
            .with(config_map("plan"))
            .run("widget/orders")
            .causes(),
        ["controller-not-finishing Widget/orders"]
    );
}

#[test]
fn a_stateful_set_cannot_replace_the_pod_that_holds_its_own_finalizer() {
    let as_kind = |kind: &'static str| {
        let parts = serving(operator(), &[GROUP, ""])
            .into_iter()
            .filter(|part| part.text("/kind") != "ReplicaSet");
        let workload = object("apps/v1", kind, "acme-operator").within("acme-system");
        let adapt = move |part: Manifest| match part.text("/kind") {
            "Deployment" => workload.clone().set("/spec", part.0["spec"].clone()),
            "Pod" => part
                .set("/metadata/ownerReferences", json!([]))
                .controlled_by(&workload)
                .held_by(CLEANUP),
            _ => part,
        };
        cluster![parts.map(adapt)].preflight("pod/acme-operator-1-a -n acme-system")
    };
    assert_eq!(as_kind("Deployment").state(), "would-finish");
    let report = as_kind("StatefulSet");
    assert_eq!(
        (report.state(), summary(&report).contains("this very Pod")),
        ("may-hang", true)
    );
}

#[test]
fn a_healthy_object_does_not_need_a_secret_that_it_lives_without() {
    for spec in [
        json!({"backup": {"enabled": false, "secretRef": "s3"}}),
        json!({"awsSecretName": "prod/db-password"}),
        json!({"adminSecretName": "admin"}),
    ] {
        let cluster = cluster![operator(), widget("a").set("/spec", spec)];
        assert_eq!(cluster.preflight("widget/a").state(), "would-finish");
    }
}

#[test]
fn what_only_looks_like_a_sign_is_none() {
    let in_database = saying(
        stuck(),
        "Ready",
        "False",
        r#"still in use by role "reporting""#,
        MINUTE,
    );
    assert_eq!(
        run(in_database).causes(),
        ["controller-not-finishing Widget/orders"]
    );

    let over = json!({"state": "Applied", "startedAt": ago(DAY), "finishedAt": ago(DAY)});
    let cluster = cluster![operator(), widget("a").set("/status/lastOperation", over)];
    assert_eq!(cluster.preflight("widget/a").state(), "would-finish");

    let rolled_out = operator().into_iter().map(|part| part.created_ago(DAY));
    let unlike = custom("Widget", "new")
        .created_ago(HOUR)
        .held_by("acme.example/monitoring");
    let cluster = cluster![
        rolled_out,
        widget("orders")
            .written_by("acme-operator", 2 * DAY)
            .deleted(),
        unlike
    ];
    assert!(!cluster.run("widget/orders").quotes("monitoring"));
}

#[test]
fn a_complaint_without_a_name_gets_it_from_the_spec() {
    let held = saying(
        stuck().set("/spec/widgetClassName", "fast"),
        "Ready",
        "False",
        "widget class not found",
        MINUTE,
    );
    let cluster = cluster![operator(), held, custom("WidgetClass", "slow")];
    let report = cluster.run("widget/orders");
    assert!(summary(&report).contains("needs the WidgetClass fast"));
    assert_eq!(
        cluster
            .with(custom("WidgetClass", "fast"))
            .run("widget/orders")
            .causes(),
        ["controller-not-finishing Widget/orders"]
    );
}

#[test]
fn a_controller_waits_for_the_namespace_that_it_made_for_the_object() {
    let blamed = |key: &str| {
        let made = namespace("made").labelled(key, "orders").deleted();
        let inside = config_map("c")
            .within("made")
            .held_by("gone.example/hold")
            .written_by("gone", DAY)
            .deleted();
        causes(
            &cluster![serving(operator(), &[GROUP, ""]), stuck(), made, inside]
                .run("widget/orders"),
        )
    };
    assert_eq!(
        blamed("acme.example/widget"),
        ["controller-missing ConfigMap/c"]
    );
    assert_eq!(blamed("team"), ["controller-not-finishing Widget/orders"]);
}

#[test]
fn a_finalizer_may_name_an_object_after_its_kind() {
    let held = stuck()
        .written_by("acme-operator", DAY)
        .held_by("part.left-wheel")
        .written_by("acme-operator", DAY);
    let report = cluster![operator(), held, custom("Part", "other")].run("widget/orders");
    assert_eq!(
        report.causes(),
        ["prerequisite-missing Widget/orders likely"]
    );
    assert_eq!(report.cause()["finalizer"], "part.left-wheel");
}

#[test]
fn a_webhook_that_the_controller_serves_comes_back_with_it() {
    let stopped = operator()
        .within(BACKENDS)
        .scaled_to_zero()
        .into_iter()
        .map(|part| match part.text("/kind") {
            "Deployment" => part.set("/spec/template/metadata/labels/app", "acme-operator"),
            _ => part,
        });
    let blamed = |selected: &str| {
        let service = service("check").set("/spec/selector", json!({"app": selected}));
        causes(
            &cluster![
                stopped.clone(),
                service,
                webhook("check", "UPDATE", "widgets"),
                stuck()
            ]
            .refusing(Verb::Update, "widgets", Refusal::webhook_is_down("check"))
            .run("widget/orders"),
        )
    };
    assert_eq!(blamed("acme-operator"), ["controller-down Widget/orders"]);
    assert_eq!(blamed("other").len(), 2);
}
