//! CRDs, their instances and their conversion webhooks.

use super::builder::*;

const TARGET: &str = "crd/widgets.acme.example";
const UNCONVERTIBLE: &str =
    "conversion-webhook-unreachable CustomResourceDefinition/widgets.acme.example";

fn converted() -> Manifest {
    crd("Widget").converted_by("converter")
}

fn without_converter() -> Cluster {
    cluster![converted(), custom("Widget", "a")].failing_to_convert("widgets", "v2")
}

#[test]
fn a_crd_waits_for_its_instances_in_every_namespace() {
    let crd = crd("Widget").held_by(CRD_CLEANUP).deleted();
    let report = cluster![crd, widget("a").within("away").deleted()].run(TARGET);
    assert_eq!(report.causes(), ["controller-missing Widget/a"]);
    assert_eq!(
        report.path(),
        ["CustomResourceDefinition/widgets.acme.example", "Widget/a"]
    );
}

#[test]
fn a_crd_takes_its_instances_past_admission() {
    let cluster = cluster![
        crd("Widget"),
        operator(),
        widget("a"),
        webhook("guard", "DELETE", "widgets")
    ];
    let report = cluster
        .refusing(Verb::Delete, "widgets", Refusal::webhook_is_down("guard"))
        .preflight(TARGET);
    assert_eq!(report.state(), "would-finish");
    assert_eq!(
        report.would_delete(),
        ["CustomResourceDefinition/widgets.acme.example", "Widget/a"]
    );
}

#[test]
fn instances_that_cannot_be_listed_are_a_gap() {
    let report = cluster![crd("Widget")]
        .forbidding("widgets")
        .preflight(TARGET);
    assert_eq!(report.state(), "unknown");
    assert!(report.has_gap("widgets"));
}

#[test]
fn an_object_that_cannot_be_converted_holds_its_namespace() {
    let one_version_fails = without_converter().with(namespace(SHOP).deleted());
    for cluster in [
        one_version_fails.clone(),
        one_version_fails.failing_to_convert("widgets", "v1"),
    ] {
        let report = cluster.run("ns/shop");
        assert_eq!(report.causes(), [UNCONVERTIBLE]);
        assert_eq!(report.levels(), ["manual"]);
    }
}

#[test]
fn conversion_may_be_turned_off_only_for_a_crd_that_is_going() {
    let one_version_fails = without_converter().with(converted().held_by(CRD_CLEANUP).deleted());
    for cluster in [
        one_version_fails.clone(),
        one_version_fails.failing_to_convert("widgets", "v1"),
    ] {
        let report = cluster.run(TARGET);
        assert_eq!(report.causes(), [UNCONVERTIBLE]);
        assert_eq!(report.levels(), ["force"]);
    }
}

#[test]
fn a_converter_that_goes_with_the_namespace_is_foreseen_unless_nothing_needs_it() {
    let cluster = cluster![
        converted(),
        backend("converter"),
        custom("Widget", "a").within(BACKENDS)
    ];
    assert_eq!(
        cluster.preflight("ns/backends").causes(),
        [format!("{UNCONVERTIBLE} likely")]
    );
    let migrated = cluster.with(converted().set("/status/storedVersions", json!(["v2"])));
    assert_eq!(migrated.preflight("ns/backends").causes(), NONE);
}

#[test]
fn a_converter_that_fails_behind_a_ready_endpoint_is_found_though_every_list_works() {
    for count in [1, 30] {
        let widget = |number| object("acme.example/v2", "Widget", &format!("w-{number}"));
        let working = cluster![converted(), backend("converter"), (0..count).map(widget)];
        assert_eq!(working.preflight(TARGET).state(), "would-finish");
        let mut failing = working.failing_to_convert("widgets", "v2");
        failing.has_warm_cache = true;
        assert_eq!(failing.preflight(TARGET).causes(), [UNCONVERTIBLE]);
        assert_eq!(failing.preflight("ns/shop").causes(), [UNCONVERTIBLE]);
    }
}

#[test]
fn before_1_32_one_unconvertible_type_stops_the_whole_collector() {
    let cluster = without_converter().with(config_map("owner"));
    for cascade in ["foreground", "orphan"] {
        let causes = |minor| {
            cluster
                .clone()
                .version(minor)
                .preflight(&format!("cm/owner --cascade={cascade}"))
                .causes()
        };
        assert_eq!(causes(31), [format!("{UNCONVERTIBLE} likely")]);
        assert_eq!(causes(32), NONE);
    }
}

#[test]
fn a_crds_clean_up_writes_only_to_its_status() {
    let behind = |resource, verb| {
        let cluster = cluster![
            crd("Widget"),
            custom("Widget", "a"),
            webhook("guard", "UPDATE", resource)
        ];
        cluster
            .refusing(
                verb,
                "customresourcedefinitions",
                Refusal::webhook_is_down("guard"),
            )
            .preflight(TARGET)
    };
    assert_eq!(behind("*", Verb::Update).state(), "would-finish");
    let report = behind("*/status", Verb::UpdateStatus);
    assert_eq!(
        report.causes(),
        ["webhook-unreachable ValidatingWebhookConfiguration/guard"]
    );
    assert_eq!(report.would_delete(), NONE);
}

#[test]
fn conversion_is_not_turned_off_for_a_converter_that_may_come_back() {
    let going = without_converter().with(converted().held_by(CRD_CLEANUP).deleted());
    for remains in [service("converter"), pod("converter-1").within(BACKENDS)] {
        assert_eq!(
            going.clone().with(remains).run(TARGET).levels(),
            ["manual", "manual"]
        );
    }
}

#[test]
fn a_converter_is_needed_for_a_stored_version_that_is_no_longer_served() {
    let crd = converted().set(
        "/spec/versions",
        json!([{"name": "v2", "served": true, "storage": true}]),
    );
    let widget = object("acme.example/v2", "Widget", "a").within(BACKENDS);
    let report = cluster![crd, backend("converter"), widget].preflight("ns/backends");
    assert_eq!(report.causes(), [format!("{UNCONVERTIBLE} likely")]);
}
