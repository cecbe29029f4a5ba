//! What a fix refuses to do.

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;
use crate::terminal::{PROCEED, Terminal};

#[track_caller]
fn assert_refused(run: Run) {
    assert!(matches!(run.code, Some(1 | 2)), "expected a refusal: {run}");
}

#[test]
fn a_same_named_object_made_just_before_the_write_is_untouched() {
    let scene = Scene::shared("aster");
    let judged = scene.abandoned("settings");
    let mut run = Stepped::start(
        &scene.plane.plugin(),
        &format!("cm/settings -n aster {FORCE} --yes"),
    );
    let write = run.next_write().expect("the plugin writes");
    scene.api.release(&judged, &scene.finalizer);
    let newcomer = scene.api.get(&scene.abandoned("settings"));
    write.pass();
    let run = run.finish();
    assert_eq!(scene.api.get(&judged), newcomer, "{run}");
}

#[test]
fn a_write_does_not_remove_the_finalizer_that_has_moved_into_its_place() {
    let scene = Scene::shared("azalea");
    let held = scene
        .api
        .as_manager("manager")
        .hold(&scene.config_map("settings"), "azalea.example/second");
    scene.hold(&held);
    scene.delete(&held);
    let arguments =
        "cm/settings -n azalea --fix --force --yes --timeout 1s --finalizer azalea.example/second";
    let mut run = Stepped::start(&scene.plane.plugin(), arguments);
    let write = run.next_write().expect("the plugin writes");
    scene.api.release(&held, "azalea.example/second");
    write.pass();
    let run = run.finish();
    assert_eq!(
        scene.field(&held, "/metadata/finalizers"),
        json!([scene.finalizer]),
        "{run}"
    );
}

#[test]
fn a_controller_that_returns_during_the_prompt_stops_the_strip() {
    let scene = Scene::shared("bamboo");
    let held = scene.hold(&scene.database("orders"));
    scene.delete(&held);
    let plugin = scene.plane.plugin();
    let mut terminal = Terminal::start(&plugin, &format!("{} {FORCE_IN_VAIN}", target(&held)));
    terminal.expect(PROCEED);
    let _operator = scene.operator_that(|_, _| CleanUp::Skipped);
    terminal.answer("y");
    terminal.finish().exits(1).mentions("bamboo-operator");
    assert!(scene.api.is_terminating(&held));
    assert_read_only(&plugin);
}

#[test]
fn clean_up_of_a_young_deletion_is_skipped_only_by_name() {
    let scene = Scene::shared("basil");
    let held = scene.abandoned("settings");
    let case = Case::of(&scene, &held);
    case.run("--fix --force --yes --timeout 1s")
        .exits(1)
        .mentions("--stuck-after");
    assert_read_only(&case.plugin);
    case.run(&format!(
        "--fix --force --yes --finalizer {}",
        scene.finalizer
    ))
    .exits(0);
    assert!(scene.api.is_gone(&held));
}

#[test]
fn a_fix_starts_no_deletion_and_is_harmless_twice() {
    let scene = Scene::shared("begonia");
    let live = scene.hold(&scene.config_map("live"));
    scene.abandoned("deleted");
    scene
        .plane
        .plugin()
        .run(&format!(
            "cm/live cm/deleted -n begonia {FORCE} --yes --all-finalizers"
        ))
        .exits(0);
    assert_eq!(scene.api.get(&live).as_ref(), Some(&live));

    let again = scene.plane.plugin();
    again
        .run(&format!(
            "cm/live cm/deleted -n begonia {FORCE} --yes --all-finalizers"
        ))
        .exits(0);
    assert_read_only(&again);
}

#[test]
fn all_finalizers_frees_a_namespace_whose_operator_will_never_finish() {
    let scene = Scene::shared("bramble");
    let operator = scene.operator_that(|_, _| CleanUp::Failed("the disk array is offline".into()));
    let held = operator.hold(&scene.database("orders"));
    let outside = operator.hold(&scene.api.create(&custom(
        &scene.group,
        "Database",
        &operator.spec.namespace,
        "own",
    )));
    scene.delete(&outside);
    scene.delete_namespace();
    let case = Case::of(&scene, &scene.namespace);
    case.withstands("--force");

    case.plugin
        .run(&format!("-n bramble {FORCE} --yes --all-finalizers"))
        .exits(2);
    // Letting the namespace go over its content would leave a ghost.
    assert_refused(case.run(&format!("{FORCE_IN_VAIN} --yes --finalizer kubernetes")));
    assert_read_only(&case.plugin);

    case.run(&format!("{FORCE} --yes --all-finalizers"))
        .exits(0);
    assert!(scene.api.is_gone(&scene.namespace) && scene.api.is_gone(&held));
    assert!(scene.api.is_terminating(&outside));
}

#[test]
fn the_clean_up_of_a_crd_stays_while_instances_do() {
    let scene = Scene::shared("cactus");
    let operator = scene.operator_that(|_, _| CleanUp::Skipped);
    let held = operator.hold(&scene.database("orders"));
    scene.delete(scene.crd());
    scene.api.await_terminating(&held);
    let case = Case::of(&scene, scene.crd());
    assert_refused(case.run(&format!(
        "{FORCE_IN_VAIN} --yes --finalizer customresourcecleanup.apiextensions.k8s.io"
    )));
    assert_read_only(&case.plugin);
    scene.api.release(&held, &scene.finalizer);
}

#[test]
fn the_orphan_finalizer_is_never_removed() {
    let scene = Scene::shared("camellia");
    let owner = scene.config_map("release");
    let kept = scene
        .api
        .create(&object("v1", "Secret", scene.name, "records"));
    scene.own(&owner, &kept, json!({}));
    let backend = scene.backend();
    let webhook =
        scene
            .api
            .create(&scene.webhook(backend.client_config("/deny"), "UPDATE", "secrets"));
    scene.await_refusal("PATCH", &kept);
    scene.api.delete(&owner, Cascade::Orphan);

    let case = Case::of(&scene, &owner).caused_by("admission-denied", &webhook);
    case.is_diagnosed();
    for flag in ["--finalizer orphan", "--all-finalizers"] {
        assert_refused(case.run(&format!("{FORCE_IN_VAIN} --yes {flag}")));
    }
    assert_read_only(&case.plugin);
    assert_live(&scene.api, [&kept]);
}

#[test]
fn an_ambiguous_type_is_refused() {
    let scene = Scene::shared("clover");
    for group in ["east.clover.example", "west.clover.example"] {
        scene.api.create_crd(group, "Meadow", true);
        scene.delete(
            &scene.hold(
                &scene
                    .api
                    .create(&custom(group, "Meadow", scene.name, "lower")),
            ),
        );
    }
    let plugin = scene.plane.plugin();
    plugin
        .run(&format!("meadows/lower -n clover {FORCE} --yes"))
        .exits(2)
        .mentions("east.")
        .mentions("west.");
    assert_read_only(&plugin);
}

#[test]
fn a_missing_right_is_found_before_the_first_write() {
    let scene = Scene::shared("crocus");
    let allowed = scene.abandoned("settings");
    let forbidden = scene.hold(
        &scene
            .api
            .create(&object("v1", "Secret", scene.name, "token")),
    );
    scene.delete(&forbidden);
    let user = json!({"kind": "User", "name": "junior"});
    let reads =
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let writes = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}]);
    for (namespace, rules) in [("", reads), (scene.name, writes)] {
        let role = scene.api.create(&role(namespace, "junior", rules));
        scene
            .api
            .create(&binding(namespace, "junior", &role, user.clone()));
    }
    let junior = scene.api.as_user("junior");
    eventually("the rights apply", || {
        junior
            .try_send("PATCH", &allowed, "?dryRun=All", Some(&json!({})))
            .is_ok()
    });

    let plugin = scene.plane.plugin_as("junior");
    assert_refused(
        plugin
            .run(&format!("cm/settings secret/token -n crocus {FORCE} --yes"))
            .mentions("patch secrets"),
    );
    assert_read_only(&plugin);
    plugin
        .run(&format!("cm/settings -n crocus {FORCE} --yes"))
        .exits(0);
}
