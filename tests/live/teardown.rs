//! The guards and the report of `--teardown`. Its order is tested in tests/teardowns.

use serde_json::{Value, json};

use crate::case::*;
use crate::rbac::under;
use crate::scene::*;
use crate::support::*;
use crate::terminal::Terminal;

/// An operator in the scene's own namespace, and an object that has to go before it.
fn hosted_operator(scene: &Scene) -> (Operator, Value) {
    let operator = Operator::install(
        scene.plane,
        OperatorSpec {
            namespace: scene.name.into(),
            ..scene.operator_spec()
        },
    );
    let held = operator.hold(&scene.database("orders"));
    (operator, held)
}

fn teardown(scene: &Scene, flags: &str) -> String {
    format!("--teardown ns/{} --timeout 3m {flags}", scene.name)
}

/// Has the first stage's delete carried out, and calls `meanwhile` before the plugin learns of
/// that.
fn between_stages(scene: &Scene, flags: &str, meanwhile: impl FnOnce(&Stepped)) -> Run {
    let mut run = Stepped::start(&scene.plane.plugin(), &teardown(scene, flags));
    let first = run.next_write().unwrap();
    assert!(
        first.path().ends_with("/databases/orders"),
        "{}",
        first.path()
    );
    first.pass_and(|| meanwhile(&run));
    run.finish()
}

#[test]
fn a_terminal_is_asked_for_the_name_of_the_first_target() {
    let scene = Scene::shared("kiwano");
    let [first, second] = ["first", "second"].map(|name| scene.config_map(name));
    let plugin = scene.plane.plugin();
    let arguments = "--teardown cm/first cm/second -n kiwano";
    let answer = |line: &str| {
        let mut terminal = Terminal::start(&plugin, arguments);
        let plan = terminal.expect("Type the name first to go on:");
        assert!(
            plan.contains(scene.plane.url()) && plan.contains("second"),
            "{plan}"
        );
        terminal.answer(line);
        terminal.finish()
    };
    plugin.run(arguments).exits(2).mentions("--yes");
    answer("y").exits(1);
    answer("second").exits(1);
    assert_read_only(&plugin);

    answer("first").exits(0);
    assert!(scene.api.is_gone(&first) && scene.api.is_gone(&second));
}

#[test]
fn a_reviewed_teardown_is_carried_out_or_nothing_is() {
    let scene = Scene::shared("rambutan");
    let (_operator, held) = hosted_operator(&scene);
    let plugin = scene.plane.plugin();
    let review = || {
        let run = plugin.run(&teardown(&scene, "--dry-run -o json")).exits(0);
        let report = run.json();
        assert_eq!(outcomes(&report), ["planned"; 2], "{run}");
        text(&report["fix"]["hash"]).to_owned()
    };
    let outdated = review();
    assert_eq!(review(), outdated);

    let (claim, _) = scene.claim("data");
    plugin
        .run(&teardown(&scene, &format!("--yes --plan {outdated}")))
        .exits(2)
        .mentions("nothing was changed");
    let current = review();
    assert_read_only(&plugin);
    assert_live(&scene.api, [&scene.namespace, &held, &claim]);

    plugin
        .run(&teardown(&scene, &format!("--yes --plan {current}")))
        .exits(0);
    assert!(scene.api.is_gone(&scene.namespace));
}

#[test]
fn it_stops_when_a_claim_appears_between_stages() {
    let scene = Scene::shared("salak");
    let (operator, held) = hosted_operator(&scene);
    let run = between_stages(&scene, "--yes", |_| drop(scene.claim("latecomer")));
    run.exits(1)
        .mentions("the plan has grown")
        .mentions("latecomer");
    scene.api.await_gone(&held);
    let claim = object("v1", "PersistentVolumeClaim", scene.name, "latecomer");
    assert_live(&scene.api, [&scene.namespace, &operator.deployment, &claim]);
}

#[test]
fn it_stops_when_a_volume_that_is_a_target_would_now_lose_its_data() {
    let scene = Scene::shared("pitanga");
    let (_operator, _) = hosted_operator(&scene);
    let (claim, _) = scene.claim("data");
    let volume = object("v1", "PersistentVolume", "", "pitanga-data");
    scene.api.delete(&claim, Cascade::Background);
    eventually("the volume is released", || {
        scene.field(&volume, "/status/phase") == "Released"
    });
    let destroy = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    let run = between_stages(&scene, "pv/pitanga-data --yes -o junit", |_| {
        drop(scene.api.patch(&volume, destroy))
    });
    let run = run.exits(1);
    assert_live(&scene.api, [&scene.namespace, &volume]);
    let case = run
        .stdout
        .split("<testcase ")
        .find(|case| case.starts_with(r#"name="namespace/pitanga""#));
    assert!(case.is_some_and(|case| case.contains("<failure")), "{run}");
    run.mentions("destroy the data of persistentvolume/pitanga-data");
}

#[test]
fn after_a_kill_between_stages_the_same_command_carries_on() {
    let scene = Scene::shared("tamarillo");
    let (_operator, held) = hosted_operator(&scene);
    assert_eq!(
        between_stages(&scene, "--yes", |run| run.signal("KILL")).code,
        None
    );
    assert!(scene.api.is_live(&scene.namespace) && !scene.api.is_live(&held));

    let plugin = scene.plane.plugin();
    plugin.run(&teardown(&scene, "--yes")).exits(0);
    assert!(scene.api.is_gone(&scene.namespace));
    let written: Vec<String> = plugin
        .writes()
        .iter()
        .map(|write| format!("{} {}", write.verb, write.resource()))
        .collect();
    assert_eq!(written, ["delete namespaces"]);
    plugin.run(&teardown(&scene, "--yes")).exits(0);
}

/// Tears down a namespace with a finalizer that nobody serves, and with a claim whose volume is
/// retained.
fn with_losses(scene: &Scene, format: &str) -> Run {
    scene.hold(&scene.config_map("settings"));
    scene.claim("data");
    let run = scene
        .plane
        .plugin()
        .run(&teardown(
            scene,
            &format!("--force --yes --stuck-after 0s -o {format}"),
        ))
        .exits(0);
    assert_live(
        &scene.api,
        [&object(
            "v1",
            "PersistentVolume",
            "",
            &format!("{}-data", scene.name),
        )],
    );
    run
}

#[test]
fn json_says_what_went_what_was_skipped_and_what_stays() {
    let run = with_losses(&Scene::shared("ugni"), "json");
    let ending = &run.json()["teardown"];
    let deleted: Vec<String> = items(&ending["deleted"]).iter().map(label).collect();
    for object in [
        "Namespace/ugni",
        "ConfigMap/ugni/settings",
        "PersistentVolumeClaim/ugni/data",
    ] {
        assert!(deleted.iter().any(|gone| gone == object), "{object}: {run}");
    }
    let remarked = |list: &str| {
        items(&ending[list])
            .iter()
            .map(|remark| label(&remark["object"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(remarked("skippedCleanUp"), ["ConfigMap/ugni/settings"]);
    assert_eq!(remarked("staysBehind"), ["PersistentVolume/ugni-data"]);
}

#[test]
fn junit_says_what_went_what_was_skipped_and_what_stays() {
    with_losses(&Scene::shared("wampee"), "junit")
        .mentions(r#"<testcase name="namespace/wampee" classname="deletion""#)
        .mentions("deleted persistentvolumeclaim/data")
        .mentions(r#"<testcase name="configmap/settings in wampee" classname="skipped-clean-up""#)
        .mentions(r#"<testcase name="persistentvolume/wampee-data" classname="stays-behind""#);
}

#[test]
fn the_role_for_a_teardown_deletes_and_does_not_mend() {
    let (scene, unserved) = (Scene::shared("yuzu"), Scene::shared("ziziphus"));
    let plugin = under(&scene, include_str!("../../docs/rbac/teardown.yaml"));
    unserved.hold(&unserved.config_map("settings"));
    plugin
        .run(&teardown(&unserved, "--force --yes"))
        .exits(2)
        .mentions("rights that you lack")
        .mentions("patch");
    assert_read_only(&plugin);

    let (_operator, _) = hosted_operator(&scene);
    let run = plugin.run(&teardown(&scene, "--yes -o json")).exits(0);
    assert_eq!(run.json()["gaps"], json!([]), "{run}");
    assert!(scene.api.is_gone(&scene.namespace));
}

#[test]
fn a_skipped_clean_up_is_told_before_the_next_write() {
    let scene = Scene::shared("jabuticaba");
    scene.hold(&scene.config_map("settings"));
    let mut run = Stepped::start(
        &scene.plane.plugin(),
        &teardown(&scene, "--force --yes --stuck-after 0s"),
    );
    loop {
        let write = run.next_write().unwrap();
        if write.path().ends_with("/namespaces/jabuticaba") {
            run.signal("KILL");
            break;
        }
        write.pass();
    }
    run.finish()
        .mentions("clean-up skipped: configmap/settings in jabuticaba");
}

#[test]
fn an_object_that_is_made_anew_is_no_success() {
    let scene = Scene::shared("langsat");
    scene.config_map("settings");
    let mut run = Stepped::start(
        &scene.plane.plugin(),
        "--teardown cm/settings -n langsat --yes",
    );
    let gitops = scene.api.as_manager("argocd-controller");
    run.next_write()
        .unwrap()
        .pass_and(|| drop(gitops.create(&config_map(scene.name, "settings"))));
    run.finish()
        .exits(1)
        .mentions("Recreated: configmap/settings in langsat");
}

#[test]
fn an_object_that_is_protected_at_the_prompt_stays() {
    let scene = Scene::shared("mangaba");
    let [first, second] = ["first", "second"].map(|name| scene.config_map(name));
    let mut terminal = Terminal::start(
        &scene.plane.plugin(),
        "--teardown cm/first cm/second -n mangaba",
    );
    terminal.expect("Type the name first to go on:");
    scene.api.patch(
        &second,
        json!({"metadata": {"labels": {"why-stuck/protect": "true"}}}),
    );
    terminal.answer("first");
    terminal.finish().exits(1).mentions("why-stuck/protect");
    assert!(scene.api.is_gone(&first) && scene.api.is_live(&second));
}

#[test]
fn a_pipeline_deletes_its_own_binding_last() {
    let scene = Scene::shared("nance");
    let (_operator, _) = hosted_operator(&scene);
    let admin = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "cluster-admin",
    );
    let own = scene.api.create(&binding(
        "",
        "nance-ci",
        &admin,
        json!({"kind": "User", "name": "nance-ci"}),
    ));
    let plugin = scene.plane.plugin_as("nance-ci");
    plugin
        .run(&teardown(&scene, "clusterrolebinding/nance-ci --yes"))
        .exits(0);
    assert!(scene.api.is_gone(&scene.namespace) && scene.api.is_gone(&own));
}

#[test]
fn a_reviewed_plan_is_not_carried_out_by_a_cluster_that_lacks_its_target() {
    let plane = Scene::shared("olosapo").plane;
    plane
        .plugin()
        .run("--teardown ns/olosapo-absent --yes --plan 3397c53f99e50f1b")
        .exits(2)
        .mentions(plane.url());
}

#[test]
fn an_object_with_only_a_finalizer_of_the_garbage_collector_is_deleted() {
    let scene = Scene::shared("marang");
    let objects =
        [("first", "orphan"), ("second", "foregroundDeletion")].map(|(name, finalizer)| {
            let object = scene.config_map(name);
            scene
                .api
                .patch(&object, json!({"metadata": {"finalizers": [finalizer]}}));
            object
        });
    scene
        .plane
        .plugin()
        .run("--teardown cm/first cm/second -n marang --yes --timeout 30s")
        .exits(0);
    assert!(objects.iter().all(|object| scene.api.is_gone(object)));
}
