//! The flags that shape the verdict: `--wait`, `--exclude`, `--ignore` and `--allow-gaps`.

use std::process::Stdio;

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn wait_ends_when_the_target_is_gone_by_uid() {
    let scene = Scene::shared("sequoia");
    let held = scene.abandoned("settings");
    let plugin = scene.plane.plugin();
    let mut command = plugin.command("cm/settings -n sequoia --wait --timeout 100s");
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the plugin has seen the object", || {
        plugin
            .requests()
            .iter()
            .any(|read| read.resource() == "configmaps")
    });
    assert!(child.try_wait().unwrap().is_none(), "it did not wait");

    scene.api.release(&held, &scene.finalizer);
    scene.config_map("settings");
    Run::new(&command, &child.wait_with_output().unwrap()).exits(0);
    assert_read_only(&plugin);
}

#[test]
fn wait_explains_what_is_left_at_the_timeout() {
    let scene = Scene::shared("spruce");
    let held = scene.abandoned("settings");
    let run = scene
        .plane
        .plugin()
        .run("cm/settings -n spruce --wait --timeout 2s -o json")
        .exits(1);
    assert_eq!(
        run.causes(),
        [finding("controller-missing", &held)],
        "{run}"
    );
}

#[test]
fn a_type_or_a_cause_can_be_left_out_and_the_report_says_so() {
    let scene = Scene::shared("sumac");
    scene.abandoned("settings");
    let plugin = scene.plane.plugin();
    let run = |flags: &str| plugin.run(&format!("-n sumac {AT_ONCE} {flags}"));
    run("").exits(1);
    run("--exclude secrets --ignore controller-down").exits(1);
    run("--exclude cm").exits(0).mentions("configmap");
    run("--ignore controller-missing")
        .exits(0)
        .mentions("controller-missing");
    run("--ignore no-such-code").exits(2);
}

#[test]
fn a_gap_is_never_a_pass_unless_allowed() {
    let scene = Scene::shared("sycamore");
    let settings = scene.config_map("settings");
    let rules = json!([{"apiGroups": [""], "resources": ["namespaces", "configmaps"], "verbs": ["get", "list"]}]);
    let role = scene.api.create(&role(scene.name, "visitor", rules));
    scene.api.create(&binding(
        scene.name,
        "visitor",
        &role,
        json!({"kind": "User", "name": "visitor"}),
    ));
    eventually("the visitor has rights", || {
        scene
            .api
            .as_user("visitor")
            .try_send("GET", &settings, "", None)
            .is_ok()
    });

    let plugin = scene.plane.plugin_as("visitor");
    for question in ["-n sycamore", "ns/sycamore --preflight"] {
        let run = plugin.run(&format!("{question} -o json")).exits(3);
        let report = run.json();
        assert!(
            items(&report["gaps"])
                .iter()
                .any(|gap| text(&gap["what"]).contains("secrets")),
            "{run}"
        );
        plugin
            .run(&format!("{question} --allow-gaps"))
            .exits(0)
            .mentions("--allow-gaps");
    }
}
