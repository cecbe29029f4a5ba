//! Predictions that concern more than one cause: the order of a teardown, warnings, and the audit
//! of a namespace.

use std::fs;

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn the_printed_order_removes_an_operator_with_its_objects() {
    let scene = Scene::shared("tulip");
    // Slower than kubectl, so that the order matters every time.
    let operator = scene.operator_that(|_, held| {
        let has_waited = text(&held["metadata"]["deletionTimestamp"]) < time_ago(1).as_str();
        if has_waited {
            CleanUp::Done
        } else {
            CleanUp::Skipped
        }
    });
    let databases = ["orders", "users"].map(|name| operator.hold(&scene.database(name)));
    let release: Vec<&Value> = [scene.crd()]
        .into_iter()
        .chain(&operator.manifest)
        .chain(&databases)
        .collect();
    let plugin = scene.plane.plugin();
    fs::write(
        plugin.home().join("release.json"),
        json!({"apiVersion": "v1", "kind": "List", "items": release}).to_string(),
    )
    .unwrap();

    let run = plugin.run("--preflight -f release.json -o json").exits(1);
    assert_read_only(&plugin);
    let report = run.json();
    assert!(items(&report["order"]).len() >= 2, "{run}");
    for command in items(&report["order"])
        .iter()
        .flat_map(|wave| items(&wave["commands"]))
    {
        plugin.shell(text(command)).exits(0);
    }
    for object in release {
        scene.api.await_gone(object);
    }
}

#[test]
fn a_leak_is_a_warning_that_fails_only_on_request() {
    let scene = Scene::shared("tupelo");
    let [owner, dependent] = ["release", "values"].map(|name| scene.config_map(name));
    scene.own(&owner, &dependent, json!({"apiVersion": "batch/v1"}));
    let case = Case::of(&scene, &owner);
    let run = case.run("--preflight -o json").exits(0);
    assert!(
        run.warnings()
            .iter()
            .any(|warning| warning.ends_with(&label(&dependent))),
        "{run}"
    );
    case.run("--preflight --fail-on warning").exits(1);

    scene.delete(&owner);
    scene.await_collector_has_seen(&dependent);
    assert_live(&scene.api, [&dependent]);
}

#[test]
fn the_audit_of_a_namespace_finds_what_would_hang_later() {
    let scene = Scene::shared("walnut");
    let operator = scene.operator(OperatorState::Running);
    let served = operator.hold(&scene.database("orders"));
    let plugin = scene.plane.plugin();
    plugin.run("--preflight -n walnut").exits(0);

    let unserved = scene
        .api
        .as_manager("archiver")
        .hold(&scene.config_map("settings"), "archiver.test/last-copy");
    let [owner, dependent] = ["release", "values"].map(|name| scene.config_map(name));
    scene.own(&owner, &dependent, json!({"kind": "ConfigMaps"}));
    let run = plugin.run("--preflight -n walnut -o json").exits(1);
    let found = all_findings(&run.json());
    assert!(
        found.contains(&finding("controller-missing", &unserved)),
        "{run}"
    );
    assert!(
        found.contains(&finding("owner-ref-unresolvable", &dependent)),
        "{run}"
    );
    assert!(
        !found
            .iter()
            .any(|finding| finding.ends_with(&label(&served))),
        "{run}"
    );

    plugin
        .run("--preflight -n walnut -o junit")
        .exits(1)
        .mentions("<failure")
        .mentions("controller-missing");
    plugin
        .run("--preflight -n walnut -o github")
        .exits(1)
        .mentions("::error");
    assert_read_only(&plugin);
}
