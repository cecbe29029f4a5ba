//! The manifests in docs/rbac are enough for what they promise.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

/// The plugin as a user who has the role in `manifest`, and nothing else.
pub fn under(scene: &Scene, manifest: &str) -> Plugin {
    let mut role: Value = serde_saphyr::from_str(manifest).unwrap();
    if role["kind"] == "Role" {
        role["metadata"]["namespace"] = scene.name.into();
    }
    let role = scene.api.create(&role);
    let user = format!("{}-user", scene.name);
    scene.api.create(&binding(
        namespace_of(&role),
        &user,
        &role,
        json!({"kind": "User", "name": user}),
    ));
    eventually("the role applies", || {
        scene
            .api
            .as_user(&user)
            .try_list("v1", "Pod", scene.name, "")
            .is_ok()
    });
    scene.plane.plugin_as(&user)
}

#[track_caller]
fn assert_no_gaps(run: &Run) {
    assert_eq!(run.json()["gaps"], json!([]), "{run}");
}

#[test]
fn the_role_for_explaining() {
    let scene = Scene::shared("fennel");
    let plugin = under(&scene, include_str!("../../docs/rbac/explain.yaml"));
    let operator = scene.operator_that(|_, _| CleanUp::Skipped);
    operator
        .node
        .set_logs("ERROR fennel/orders: the replica is read-only\n", "");
    let slow = operator.hold(&scene.database("orders"));
    let abandoned = scene
        .api
        .as_manager("archiver")
        .hold(&scene.config_map("settings"), "archiver.test/last-copy");
    scene.delete_namespace();

    let case = Case::of(&scene, &scene.namespace)
        .asked_by(plugin)
        .caused_by("controller-not-finishing", &slow)
        .caused_by("controller-missing", &abandoned);
    case.is_diagnosed().mentions("the replica is read-only");
    assert_no_gaps(&case.run(&format!("{AT_ONCE} -o json")));
    scene.api.release(&slow, &scene.finalizer);
    scene.api.release(&abandoned, "archiver.test/last-copy");
}

#[test]
fn the_role_for_preflight() {
    let scene = Scene::shared("fern");
    let case = Case::of(&scene, &scene.namespace).asked_by(under(
        &scene,
        include_str!("../../docs/rbac/preflight.yaml"),
    ));
    let operator = scene.operator(OperatorState::Running);
    operator.hold(&scene.database("orders"));
    assert_no_gaps(&case.run("--preflight -o json").exits(0));

    let held = scene
        .api
        .as_manager("archiver")
        .hold(&scene.config_map("settings"), "archiver.test/last-copy");
    scene
        .api
        .create(&object("v1", "Secret", scene.name, "token"));
    let webhook = scene
        .api
        .create(&scene.webhook(scene.missing_service(), "DELETE", "secrets"));
    case.caused_by("controller-missing", &held)
        .caused_by("webhook-unreachable", &webhook)
        .is_foreseen(Cascade::Background);
}

#[test]
fn the_role_for_fixing() {
    if !crate::since(28) {
        return;
    }
    let (scene, forced) = (Scene::shared("flax"), Scene::shared("foxglove"));
    let plugin = under(&scene, include_str!("../../docs/rbac/fix.yaml"));
    let ghost = forced.hold(&forced.config_map("settings"));
    let operator = scene.operator(OperatorState::ScaledToZero);
    let database = operator.hold(&scene.database("orders"));
    let secret = scene
        .api
        .create(&object("v1", "Secret", scene.name, "token"));
    let webhook = scene
        .api
        .create(&scene.webhook(scene.missing_service(), "DELETE", "secrets"));
    scene.await_refusal("DELETE", &secret);
    scene
        .api
        .finalize_namespace(&scene.namespace, &["kubernetes", "archiver.test/last-copy"]);
    scene.delete(&scene.namespace);
    forced.force_namespace_away();
    scene.delete_namespace();

    plugin
        .run(&format!("ns/flax cm/settings -n foxglove {FORCE} --yes"))
        .exits(0);
    for object in [&scene.namespace, &database, &secret, &ghost] {
        assert!(scene.api.is_gone(object), "{} is left", label(object));
    }
    assert_eq!(scene.field(&webhook, "/webhooks"), webhook["webhooks"]);
}

#[test]
fn the_role_for_one_namespace() {
    let scene = Scene::shared("garlic");
    let plugin = under(&scene, include_str!("../../docs/rbac/namespace.yaml"));
    let [owner, dependent] = ["release", "values"].map(|name| scene.config_map(name));
    scene.own(&owner, &dependent, json!({}));
    let case = Case::of(&scene, &owner).asked_by(plugin);
    case.run("--preflight").exits(0);

    scene.api.patch(
        &dependent,
        json!([{"op": "replace", "path": "/metadata/ownerReferences/0/kind", "value": "Config"}]),
    );
    scene.await_collector_has_seen(&dependent);
    let case = case.caused_by("owner-ref-unresolvable", &dependent);
    case.is_foreseen(Cascade::Foreground);
    scene.api.delete(&owner, Cascade::Foreground);
    case.is_diagnosed();
}
