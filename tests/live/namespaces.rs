//! Namespaces, and what is left when one is forced away.

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::since;
use crate::support::*;

#[test]
fn namespace_finalizer_missing() {
    let scene = Scene::shared("magnolia");
    let content = scene.config_map("settings");
    scene.api.finalize_namespace(&scene.namespace, &[]);
    let case = Case::of(&scene, &scene.namespace)
        .caused_by("namespace-finalizer-missing", &scene.namespace);
    case.is_foreseen(Cascade::Background);
    scene.delete(&scene.namespace);
    case.is_diagnosed();
    case.is_freed_at(Level::Safe);
    assert!(scene.api.is_gone(&content), "the content was stranded");
}

#[test]
fn orphaned_by_namespace() {
    let scene = Scene::shared("mango");
    // A dead webhook that selects another namespace is in no ghost's way.
    let elsewhere = Scene::shared("marula");
    elsewhere
        .api
        .create(&elsewhere.webhook(elsewhere.missing_service(), "UPDATE", "configmaps"));
    let ghost = scene.hold(&scene.config_map("settings"));
    scene.force_namespace_away();
    let case = Case::of(&scene, &ghost)
        .caused_by("orphaned-by-namespace", &ghost)
        .caused_by("controller-missing", &ghost);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
    eventually("the temporary namespace is gone", || {
        scene.api.get(&scene.namespace).is_none()
    });
}

#[test]
fn a_foreign_entry_in_the_spec_of_a_namespace_needs_a_controller_too() {
    let scene = Scene::shared("maple");
    scene
        .api
        .finalize_namespace(&scene.namespace, &["kubernetes", &scene.finalizer]);
    let case = Case::of(&scene, &scene.namespace).caused_by("controller-missing", &scene.namespace);
    case.is_foreseen(Cascade::Background);
    scene.delete_namespace();
    case.is_diagnosed().mentions(&scene.finalizer);
    case.is_freed_at(Level::Force);
}

#[test]
fn a_cause_behind_a_stuck_pod_is_found_and_fixed_in_the_same_run() {
    if !since(33) {
        return;
    }
    let scene = Scene::shared("medlar");
    let node = scene.node();
    let pod = node.run(with(
        pod(scene.name, "web"),
        json!({"spec": {"terminationGracePeriodSeconds": 1}}),
    ));
    let held = scene.hold(&scene.config_map("settings"));
    node.lose();
    let case = Case::of(&scene, &scene.namespace)
        .caused_by("node-unreachable", &pod)
        .caused_by("controller-missing", &held);
    case.is_foreseen(Cascade::Background);
    scene.delete_namespace();
    assert_live(&scene.api, [&held]);
    case.is_diagnosed();

    let report = case.run(&format!("{AT_ONCE} -o json")).json();
    for cause in items(&report["targets"][0]["causes"]) {
        assert_eq!(
            cause["latent"],
            cause["code"] == "controller-missing",
            "{cause:#}"
        );
    }
    case.is_freed_at(Level::Force);
    assert!(scene.api.is_gone(&held), "a ghost was left");
}

#[test]
fn a_ghost_is_freed_only_along_with_the_other_ghosts() {
    let scene = Scene::shared("mahoe");
    let ghosts = ["first", "second"].map(|name| scene.hold(&scene.config_map(name)));
    scene.force_namespace_away();
    Case::of(&scene, &ghosts[0]).is_left_to_a_person();
    scene
        .plane
        .plugin()
        .run(&format!("cm first second -n mahoe {FORCE} --yes"))
        .exits(0);
    assert!(
        ghosts.iter().all(|ghost| scene.api.is_gone(ghost))
            && scene.api.get(&scene.namespace).is_none()
    );
}

#[test]
fn a_fix_of_everything_fails_if_it_sets_off_another_hang() {
    let scene = Scene::shared("mulga");
    let [owner, dependent] = ["release", "values"].map(|name| scene.hold(&scene.config_map(name)));
    scene.own(&owner, &dependent, json!({}));
    scene.delete(&owner);
    let run = scene
        .plane
        .plugin()
        .run(&format!("-n mulga {FORCE} --yes -o json"))
        .exits(1);
    assert_eq!(
        run.states(),
        [finding("gone", &owner), finding("stuck", &dependent)],
        "{run}"
    );
}

#[test]
fn the_server_keeps_its_own_namespaces() {
    let scene = Scene::shared("ylang");
    for name in ["default", "kube-system", "kube-public"] {
        let namespace = object("v1", "Namespace", "", name);
        assert!(
            scene
                .api
                .try_delete(&namespace, &json!({"dryRun": ["All"]}))
                .is_err()
        );
        Case::of(&scene, &namespace)
            .run("--preflight")
            .exits(1)
            .mentions("forbids deleting");
    }
}

#[test]
fn an_emptied_namespace_has_no_events_so_none_are_read() {
    let scene = Scene::shared("quietened");
    let held = scene.hold(&scene.config_map("settings"));
    let event = scene
        .api
        .try_warn(&held, "Earlier", "before the delete")
        .unwrap();
    scene.delete(&scene.namespace);
    eventually("the namespace controller has had its turn", || {
        let conditions = scene.api.get(&scene.namespace).unwrap()["status"]["conditions"].take();
        conditions.to_string().contains("configmaps. has 1")
    });
    assert!(scene.api.is_gone(&event));
    assert_eq!(
        scene
            .api
            .try_warn(&held, "Later", "after it")
            .unwrap_err()
            .code,
        403
    );

    let user = crate::shared_plane().plugin();
    let run = user
        .run(&format!("ns/{} -o json", name_of(&scene.namespace)))
        .exits(1);
    assert_eq!(
        run.causes(),
        [format!("controller-missing {}", label(&held))]
    );
    let requests = user.requests();
    assert!(
        !requests.iter().any(|it| it.uri.contains("involvedObject")),
        "{requests:?}"
    );
}

#[test]
fn a_namespace_that_waits_for_a_pod_keeps_its_events() {
    if !since(34) {
        return;
    }
    let scene = Scene::shared("unquietened");
    let held = scene.hold(&scene.api.create(&pod(name_of(&scene.namespace), "web")));
    scene.delete(&held);
    scene
        .api
        .try_warn(&held, "CleanUpFailed", "the port is busy")
        .unwrap();
    scene.delete(&scene.namespace);
    eventually("the namespace controller has had its turn", || {
        scene.api.get(&scene.namespace).unwrap()["status"]["conditions"].is_array()
    });

    let question = format!("ns/{} --stuck-after 0s -o json", name_of(&scene.namespace));
    crate::shared_plane()
        .plugin()
        .run(&question)
        .exits(1)
        .mentions("the port is busy");
}
