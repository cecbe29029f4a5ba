//! Targets are named as for `kubectl get`.

use std::fs;

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn it_runs_through_kubectl() {
    let scene = Scene::shared("poplar");
    let held = scene.abandoned("settings");
    let run = scene
        .plane
        .plugin()
        .shell(&format!(
            "kubectl why-stuck cm/settings -n poplar {AT_ONCE} -o json"
        ))
        .exits(1);
    assert_eq!(run.causes(), [finding("controller-missing", &held)]);
}

#[test]
fn the_forms_of_a_target_are_those_of_kubectl_get() {
    let scene = Scene::shared("quince");
    for name in ["a", "b"] {
        scene.api.create(&with(
            config_map(scene.name, name),
            json!({"metadata": {"labels": {"tier": "web"}}}),
        ));
    }
    scene.api.create(&with(
        workload("Deployment", scene.name, "a", json!({})),
        json!({"spec": {"replicas": 0}}),
    ));
    eventually("the Deployment has a ReplicaSet", || {
        !scene
            .api
            .list("apps/v1", "ReplicaSet", scene.name)
            .is_empty()
    });
    let plugin = scene.plane.plugin();

    let accepted = [
        "deploy/a",
        "Deployment/a",
        "DEPLOYMENTS/a",
        "deploy.apps/a",
        "Deployment.v1.apps/a",
        "deployments.app/a",
        "cm.v1./a",
        "configmaps./a",
        "cm a b",
        "cm/b deploy/a",
        "cm,deploy a",
        "cm",
        "all",
        "cm -l tier=web",
        "ns/quince",
    ];
    for form in accepted {
        let listed = plugin
            .shell(&format!("kubectl get {form} -n quince -o json"))
            .exits(0)
            .json();
        let objects = listed
            .get("items")
            .map_or(std::slice::from_ref(&listed), items);
        let mut expected: Vec<String> = objects
            .iter()
            .map(|object| finding("live", object))
            .collect();
        expected.sort();
        let run = plugin.run(&format!("{form} -n quince -o json")).exits(0);
        assert_eq!(run.states(), expected, "{run}");
    }
    for form in [
        "DEPLOY/a",
        "configmaps.v1/a",
        "apps/v1/deploy/a",
        "cm/",
        "cm a deploy/a",
    ] {
        plugin
            .shell(&format!("kubectl get {form} -n quince"))
            .exits(1);
        plugin.run(&format!("{form} -n quince")).exits(2);
    }
    plugin.shell("kubectl get cm/a -A").exits(1);
    plugin.run("cm/a -A").exits(2);
    // With a namespace to find the name in, -A widens the search for dependents.
    plugin.run("cm/a -A -n quince").exits(0);
    plugin
        .run("deploymnet/a -n quince")
        .exits(2)
        .mentions("deployment");
}

#[test]
fn a_selector_without_a_type_searches_every_type() {
    let scene = Scene::shared("redwood");
    let labelled = json!({"metadata": {"labels": {"release": "redwood"}}});
    let held = scene
        .api
        .patch(&scene.abandoned("settings"), labelled.clone());
    let cluster_scoped = scene
        .api
        .create(&with(role("", "leftover-viewer", json!([])), labelled));
    scene.abandoned("unlabelled");
    let run = scene
        .plane
        .plugin()
        .run(&format!("-l release=redwood -n redwood {AT_ONCE} -o json"))
        .exits(1);
    assert_eq!(
        run.states(),
        [finding("live", &cluster_scoped), finding("stuck", &held)],
        "{run}"
    );
}

#[test]
fn manifests_name_targets_from_a_file_a_folder_or_stdin() {
    let scene = Scene::shared("rowan");
    let held = scene.abandoned("settings");
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n---\n\
                    apiVersion: v1\nkind: Secret\nmetadata: {name: token}\n";
    let plugin = scene.plane.plugin();
    fs::create_dir_all(plugin.home().join("chart/templates")).unwrap();
    fs::write(plugin.home().join("chart/templates/app.yaml"), manifest).unwrap();
    for source in [
        "chart/templates/app.yaml",
        "chart/templates",
        "chart -R",
        "-",
    ] {
        let run = plugin
            .run_with_input(&format!("-f {source} -n rowan {AT_ONCE} -o json"), manifest)
            .exits(1);
        assert_eq!(
            run.states(),
            ["gone Secret/rowan/token".into(), finding("stuck", &held)],
            "{run}"
        );
    }
}

#[test]
fn a_name_that_exists_only_in_another_namespace_is_gone_with_a_hint() {
    let scene = Scene::shared("sassafras");
    scene.abandoned("misplaced");
    scene
        .plane
        .plugin()
        .run("cm/misplaced -n default")
        .exits(0)
        .mentions("sassafras");
}

#[test]
fn a_kustomization_is_rendered_by_kubectl() {
    let scene = Scene::shared("kudzu");
    let [renamed, plain] = ["blue-settings", "settings"].map(|name| scene.config_map(name));
    let plugin = scene.plane.plugin();
    for (file, text) in [
        (
            "a.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}",
        ),
        (
            "kustomization.yaml",
            "{namespace: kudzu, namePrefix: blue-, resources: [a.yaml]}",
        ),
    ] {
        fs::write(plugin.home().join(file), text).unwrap();
    }
    plugin.run("-f . --preflight").exits(2).mentions("-k .");
    plugin
        .run("-k absent --preflight")
        .exits(2)
        .mentions("could not render absent");
    Run::of(plugin.command("-k . --preflight").env("PATH", "/nowhere"))
        .exits(2)
        .mentions("needs kubectl on PATH");

    plugin.run("-k . --teardown --yes").exits(0);
    assert!(scene.api.is_gone(&renamed) && !scene.api.is_gone(&plain));
}

#[test]
fn an_empty_list_is_nothing_to_do_and_empty_input_is_an_error() {
    let plugin = crate::shared_plane().plugin();
    let teardown = |input| plugin.run_with_input("-f - --teardown --yes", input);
    teardown("{apiVersion: v1, kind: List, items: []}").exits(0);
    teardown("").exits(2).mentions("no objects");
    assert!(plugin.writes().is_empty());
}

#[test]
fn a_host_that_is_set_to_read_only_refuses_every_write() {
    let scene = Scene::shared("kerria");
    scene.config_map("settings");
    let plugin = scene.plane.plugin();
    for (mode, status) in [
        ("--teardown --yes", 2),
        ("--fix --yes", 2),
        ("--teardown --dry-run", 0),
        ("--preflight", 0),
    ] {
        let (mut command, _witness) =
            plugin.witnessed_command(&format!("cm/settings -n kerria {mode}"));
        Run::of(command.env("KUBECTL_WHY_STUCK_READ_ONLY", "1")).exits(status);
    }
    assert!(plugin.writes().is_empty());
}
