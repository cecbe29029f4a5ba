//! The namespace controller.

use super::builder::*;
use super::harness::Files;

fn terminating() -> Manifest {
    namespace(SHOP).deleted()
}

#[test]
fn a_namespace_waits_for_its_content() {
    let report = cluster![
        terminating(),
        widget("a").deleted(),
        widget("b").within("away").deleted()
    ]
    .run("ns/shop");
    assert_eq!(report.causes(), ["controller-missing Widget/a"]);
    assert_eq!(report.path(), ["Namespace/shop", "Widget/a"]);
}

#[test]
fn a_namespace_takes_its_content_and_nothing_else() {
    let report =
        cluster![config_map("a"), pod("web"), secret("b").within("away")].preflight("ns/shop");
    assert_eq!((report.state(), report.exit_code()), ("would-finish", 0));
    assert_eq!(
        report.would_delete(),
        ["ConfigMap/a", "Namespace/shop", "Pod/web"]
    );
}

#[test]
fn from_1_33_pods_go_before_all_other_content() {
    let cluster = cluster![
        terminating(),
        node("worker").silent(),
        pod("web").deleted(),
        widget("a")
    ];
    let (before, after) = (cluster.clone().version(32), cluster.version(33));
    assert_eq!(
        before.run("ns/shop").causes(),
        ["node-unreachable Pod/web", "controller-missing Widget/a"]
    );
    assert_eq!(
        after.run("ns/shop").causes(),
        [
            "node-unreachable Pod/web",
            "controller-missing Widget/a latent"
        ]
    );
    assert_eq!(after.run("widget/a").path(), ["Widget/a", "Pod/web"]);
}

#[test]
fn a_namespace_without_its_own_finalizer_is_ignored_by_the_controller() {
    let report = cluster![
        terminating().set("/spec/finalizers", json!([])),
        config_map("a")
    ]
    .run("ns/shop");
    assert_eq!(
        report.causes(),
        ["namespace-finalizer-missing Namespace/shop"]
    );
    assert_eq!(report.levels(), ["safe"]);
    assert!(
        report
            .command()
            .ends_with("kubectl replace --raw /api/v1/namespaces/shop/finalize -f -")
    );
}

#[test]
fn an_emptied_namespace_is_held_by_either_list_of_finalizers() {
    let emptied = terminating().set("/spec/finalizers", json!([]));
    for held in [
        emptied.clone().held_by(CLEANUP),
        emptied.push("/spec/finalizers", CLEANUP),
    ] {
        assert_eq!(
            cluster![held].run("ns/shop").causes(),
            ["controller-missing Namespace/shop"]
        );
    }
}

#[test]
fn content_that_cannot_be_listed_is_a_gap_and_blames_nobody() {
    let report = cluster![terminating()].forbidding("secrets").run("ns/shop");
    assert_eq!((report.state(), report.exit_code()), ("stuck", 1));
    assert_eq!(report.causes(), NONE);
    assert_eq!(report.gaps(), ["secrets in shop"]);
}

#[test]
fn an_object_too_large_for_etcd_is_named() {
    let namespace = terminating().condition(
        "NamespaceDeletionContentFailure",
        "True",
        "request is too large",
    );
    let huge = custom("Report", "huge").set("/status/lines", "x".repeat(1 << 20));
    let report = cluster![namespace, huge, custom("Report", "small")].run("ns/shop");
    assert_eq!(report.causes(), ["update-rejected Report/huge"]);
}

#[test]
fn events_hold_a_namespace_only_if_admission_guards_them() {
    let cluster = cluster![terminating(), event(&config_map("a"), "Synced", "")];
    let cluster = cluster.refusing(Verb::Delete, "events", Refusal::webhook_is_down("guard"));
    assert_eq!(
        cluster.run("ns/shop").causes(),
        ["control-plane-stalled Namespace/shop likely"]
    );
    let report = cluster
        .with(webhook("guard", "DELETE", "events"))
        .run("ns/shop");
    assert_eq!(
        report.causes(),
        ["webhook-unreachable ValidatingWebhookConfiguration/guard"]
    );
}

#[test]
fn admission_can_refuse_the_last_write_of_the_controller() {
    let cluster = cluster![
        terminating(),
        webhook("guard", "UPDATE", "namespaces/finalize"),
        backend("guard")
    ];
    let report = cluster
        .refusing(Verb::Finalize, "namespaces", Refusal::by_webhook("guard"))
        .run("ns/shop");
    assert_eq!(
        report.causes(),
        ["admission-denied ValidatingWebhookConfiguration/guard"]
    );
}

#[test]
fn the_controller_survives_a_failure_to_write_its_conditions() {
    let cluster = cluster![namespace(SHOP), webhook("guard", "UPDATE", "*/status")];
    let cluster = cluster.refusing(
        Verb::UpdateStatus,
        "namespaces",
        Refusal::webhook_is_down("guard"),
    );
    assert_eq!(cluster.preflight("ns/shop").state(), "would-finish");
}

#[test]
fn a_namespace_that_the_server_keeps_would_not_finish() {
    for name in ["default", "kube-system", "kube-public"] {
        let report = cluster![namespace(name)].preflight(&format!("ns/{name}"));
        assert_eq!(
            report.causes(),
            [format!("update-rejected Namespace/{name}")]
        );
    }
}

#[test]
fn an_openshift_project_is_its_namespace() {
    let project = |namespace: Manifest| {
        namespace
            .set("/apiVersion", "project.openshift.io/v1")
            .set("/kind", "Project")
    };
    // The builder would take two objects with one UID for one.
    let mut cluster = cluster![terminating(), widget("a").deleted()];
    cluster.twins.push(project(terminating()));
    for arguments in ["project/shop", "projects", "-A"] {
        let report = cluster.run(arguments);
        assert_eq!(report.targets(), ["stuck Namespace/shop"]);
        assert_eq!(report.causes(), ["controller-missing Widget/a"]);
    }
    let mut cluster = cluster![namespace(SHOP), widget("a")];
    cluster.twins.push(project(namespace(SHOP)));
    assert_eq!(
        cluster.preflight("project/shop").targets(),
        ["would-hang Namespace/shop"]
    );
}

fn pasted(namespace: Manifest) -> Report {
    Files::holding(&[namespace.0]).run("-A")
}

#[test]
fn in_a_dump_the_conditions_name_each_api_that_fails() {
    let message = "Discovery failed for some groups, 2 failing: unable to retrieve the complete \
                   list of server APIs: \
        a.example/v1: stale GroupVersion discovery: a.example/v1, b.example/v2: the server is \
        unable, for now: retry";
    let complaining =
        |status| terminating().condition("NamespaceDeletionDiscoveryFailure", status, message);
    let causes = ["v1.a.example", "v2.b.example"]
        .map(|name| format!("apiservice-unavailable APIService/{name} likely"));
    assert_eq!(pasted(complaining("True")).causes(), causes);
    assert_eq!(pasted(complaining("False")).causes(), NONE);
    assert_eq!(
        cluster![complaining("True")].run("ns/shop").causes(),
        ["control-plane-stalled Namespace/shop likely"]
    );
}

#[test]
fn in_a_dump_the_conditions_name_a_hook_or_a_converter() {
    let cases = [
        (
            Refusal::webhook_is_down("guard").message,
            "webhook-unreachable ValidatingWebhookConfiguration/guard.example",
        ),
        (
            Refusal::by_policy("keep").message,
            "admission-denied ValidatingAdmissionPolicy/keep",
        ),
        (
            "1 remaining: conversion webhook for acme.example/v1, Kind=Widget failed: no endpoints"
                .to_owned(),
            "conversion-webhook-unreachable CustomResourceDefinition/widgets.acme.example",
        ),
    ];
    for (message, cause) in cases {
        let report =
            pasted(terminating().condition("NamespaceDeletionContentFailure", "True", &message));
        assert_eq!(report.causes(), [format!("{cause} likely")]);
    }
}

#[test]
fn a_pasted_namespace_without_its_spec_has_a_gap() {
    assert!(pasted(terminating().set("/spec", Value::Null)).has_gap("/spec"));
    assert!(!pasted(terminating()).has_gap("/spec"));
}

#[test]
fn the_collector_does_not_serve_its_names_in_the_spec() {
    for name in ["foregroundDeletion", "orphan"] {
        let live = cluster![namespace(SHOP).set("/spec/finalizers", json!([name, "kubernetes"]))];
        assert_eq!(
            live.preflight("ns/shop").causes(),
            ["controller-missing Namespace/shop"]
        );
    }
    let held = cluster![terminating().set("/spec/finalizers", json!(["foregroundDeletion"]))];
    assert!(held.run("ns/shop").quotes("spec.finalizers"));
    assert_eq!(
        held.plan("ns/shop --force").steps(),
        ["planned force remove-finalizer Namespace/shop"]
    );
}

#[test]
fn an_object_that_cannot_be_decrypted_is_named_and_left_to_a_person() {
    let failing = |message: &str| cluster![namespace(SHOP)].failing_to_read("secrets", message);
    let plain = r#"unable to transform key "/registry/secrets/shop/db": no matching key"#;
    let report = failing(plain).preflight("ns/shop");
    assert_eq!(report.causes(), ["update-rejected Secret/db"]);
    assert_eq!(report.levels(), ["manual", "manual"]);

    let line = |key: &str| {
        format!(
            "\nStorageError: corrupt object, Code: 7, Key: /registry/secrets/{key}, \
             ResourceVersion: 0, AdditionalErrorMsg: object not decodable"
        )
    };
    let lines = ["shop/a", "elsewhere/b", "shop/c"].map(line).concat();
    let report = failing(&lines)
        .with(namespace(SHOP).deleted())
        .run("ns/shop");
    assert_eq!(
        report.causes(),
        ["update-rejected Secret/a", "update-rejected Secret/c"]
    );
    let command = report.cause()["remedies"][1]["command"].as_str().unwrap();
    assert!(
        command.contains("delete --raw /api/v1/namespaces/shop/secrets/a -f -"),
        "{command}"
    );
}

#[test]
fn events_are_not_looked_for_where_the_namespace_controller_has_deleted_them() {
    let reads_of_events = |failure: &str, remaining: Option<&str>| {
        let (status, message) = match remaining {
            Some(it) => (
                "True",
                format!("Some resources are remaining: {it}. has 1 resource instances"),
            ),
            None => ("False", "All content successfully removed".to_owned()),
        };
        let namespace = namespace("shop")
            .deleted()
            .condition("NamespaceDeletionContentFailure", failure, "")
            .condition("NamespaceContentRemaining", status, &message);
        let held = config_map("held").held_by("gone.example/hold").deleted();
        cluster![namespace, held].run("-A").reads("list events")
    };
    assert_eq!(reads_of_events("False", Some("configmaps")), 0);
    assert!(reads_of_events("True", Some("configmaps")) > 0);
    for remaining in [None, Some("pods"), Some("events")] {
        assert!(reads_of_events("False", remaining) > 0, "{remaining:?}");
    }
}
