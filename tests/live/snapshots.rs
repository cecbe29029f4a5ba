//! What `--save` keeps, and what `--from` makes of a dump. Every cause's test also replays its
//! snapshot.

use std::fs;

use base64::prelude::*;
use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn a_snapshot_holds_nothing_confidential() {
    const CONFIDENTIAL: &str = "swordfish-swordfish";
    let encoded = BASE64_STANDARD.encode(CONFIDENTIAL);
    let scene = Scene::shared("tamarind");
    let applied = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": CONFIDENTIAL}}});
    let environment = json!([{"name": "PASSWORD", "value": CONFIDENTIAL}]);

    let operator = scene.operator(OperatorState::ScaledToZero);
    let path = "/spec/template/spec/containers/0/env";
    scene.api.patch(
        &operator.deployment,
        json!([{"op": "add", "path": path, "value": environment}]),
    );
    scene.api.patch(&operator.deployment, applied.clone());
    let container = json!([{"name": "main", "image": "app", "env": environment}]);
    let objects = [
        with(
            object("v1", "Secret", scene.name, "token"),
            json!({"data": {"password": encoded}}),
        ),
        with(
            config_map(scene.name, "settings"),
            json!({"data": {"a": CONFIDENTIAL}, "binaryData": {"b": encoded}}),
        ),
        with(
            pod(scene.name, "web"),
            json!({"spec": {"containers": container}}),
        ),
        custom(&scene.group, "Database", scene.name, "orders"),
    ];
    for object in objects {
        scene.delete(&scene.hold(&scene.api.create(&with(object, applied.clone()))));
    }

    let plugin = scene.plane.plugin();
    for question in [
        "-n tamarind",
        "ns/tamarind --preflight",
        "secret/token cm/settings pod/web -n tamarind",
    ] {
        plugin
            .run(&format!("{question} {AT_ONCE} --save snapshot.json"))
            .exits(1);
        let snapshot = fs::read_to_string(plugin.home().join("snapshot.json")).unwrap();
        assert!(snapshot.contains("token") && snapshot.contains(&scene.finalizer));
        for leak in [CONFIDENTIAL, &encoded] {
            assert!(
                !snapshot.contains(leak),
                "the snapshot of `{question}` holds {leak}"
            );
        }
    }
}

#[test]
fn a_dump_from_kubectl_is_enough_for_a_bad_reference() {
    let scene = Scene::shared("teak");
    let owner = scene.hold(&scene.database("orders"));
    let dependent = scene.config_map("settings");
    scene.own(&owner, &dependent, json!({"apiVersion": "v1"}));
    let plugin = scene.plane.plugin();
    let dump = |format: &str| {
        plugin
            .shell(&format!(
                "kubectl get databases.teak.example,cm -n teak -o {format}"
            ))
            .exits(0)
    };
    scene.api.delete(&owner, Cascade::Foreground);
    for format in ["yaml", "json"] {
        let run = plugin
            .run_with_input(
                &format!("{} --from - -o json", target(&owner)),
                &dump(format).stdout,
            )
            .exits(1);
        assert!(
            run.causes()
                .contains(&finding("owner-ref-unresolvable", &dependent)),
            "{run}"
        );
    }
}
