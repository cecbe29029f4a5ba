//! `--leftovers`, after real deletions by Kubernetes, Helm and the plugin.

use std::fs;

use serde_json::{Value, json};

use crate::case::*;
use crate::rbac::under;
use crate::scene::*;
use crate::support::*;

pub const DRIVER: &str = "csi.disks.example";

/// A bound PVC, and its PV of 100Gi.
pub fn disk(scene: &Scene, name: &str, policy: &str, handle: &str) -> (Value, Value) {
    let volume = scene.api.as_manager("csi-provisioner").create(&with(
        object("v1", "PersistentVolume", "", &format!("pv-{name}")),
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}},
            "spec": {
                "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "100Gi"},
                "persistentVolumeReclaimPolicy": policy,
                "csi": {"driver": DRIVER, "volumeHandle": handle},
            },
        }),
    ));
    let pvc = claim(scene.name, name, &volume);
    (scene.api.bind_claim(&pvc, &volume), volume)
}

/// Deletes a PVC whose PV is retained, and returns the PV.
pub fn release_a_volume(scene: &Scene) -> Value {
    let (pvc, volume) = disk(scene, "reports", "Retain", "vol-0a1b2c3d4e5f60718");
    scene.delete(&pvc);
    eventually("the volume is released", || {
        scene.field(&volume, "/status/phase") == "Released"
    });
    volume
}

/// The leftovers of a report, as [`finding`] gives them.
#[track_caller]
pub fn listed(run: &Run) -> Vec<String> {
    let describe = |it: &Value| finding(text(&it["code"]), &it["object"]);
    items(&run.json()["leftovers"])
        .iter()
        .map(describe)
        .collect()
}

/// Installs the release `app`, which has these objects.
fn install(scene: &Scene, user: &Plugin, objects: &[&Value]) {
    let chart = user.home().join("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(
        chart.join("Chart.yaml"),
        "{apiVersion: v2, name: app, version: 1.0.0}",
    )
    .unwrap();
    for object in objects {
        let file = format!("templates/{}.yaml", name_of(object));
        fs::write(chart.join(file), format!("{object:#}")).unwrap();
    }
    Run::of(
        user.program(helm())
            .args(["install", "app", "chart", "-n", scene.name]),
    )
    .exits(0);
}

#[test]
fn what_kubernetes_and_helm_leave_is_listed_by_a_user_who_may_only_list() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let plugin = under(&scene, include_str!("../../docs/rbac/leftovers.yaml"));
    let list = |flags: &str| plugin.run(&format!("--leftovers {AT_ONCE} -o json {flags}"));
    let marked = |name, annotations: Value| {
        let labels = json!({"app.kubernetes.io/instance": "app"});
        with(
            config_map(scene.name, name),
            json!({"metadata": {"annotations": annotations, "labels": labels}}),
        )
    };
    let kept = marked("kept", json!({"helm.sh/resource-policy": "keep"}));
    let hook = marked("hook", json!({"helm.sh/hook": "pre-install"}));
    let helm_user = plane.plugin();
    install(
        &scene,
        &helm_user,
        &[&kept, &hook, &marked("plain", json!({}))],
    );
    scene
        .operator(OperatorState::ScaledToZero)
        .hold(&scene.database("orders"));
    list("-A").exits(0);

    Run::of(
        helm_user
            .program(helm())
            .args(["uninstall", "app", "-n", scene.name]),
    )
    .exits(0);
    let volume = release_a_volume(&scene);
    let (pvc, _) = disk(&scene, "data-db-0", "Delete", "vol-1");
    let live = list("-A --context test --save snapshot.json").exits(1);
    let expected = [
        finding("volume-released", &volume),
        finding("claim-abandoned", &pvc),
        finding("release-remains", &hook),
        finding("release-remains", &kept),
    ];
    assert_eq!(listed(&live), expected, "{live}");
    assert_eq!(live.json()["gaps"], json!([]), "{live}");
    assert_eq!(list("-A --from snapshot.json").exits(1).json(), live.json());
    assert_eq!(listed(&list("-n shop").exits(1)), expected);
    list("-n default").exits(0);
    assert!(plugin.writes().is_empty());
}

#[test]
fn clean_up_skipped() {
    let scene = Scene::shared("lovage");
    let plugin = scene.plane.plugin();
    let held = scene.abandoned("settings");
    let list =
        |plugin: &Plugin| plugin.run(&format!("--leftovers -n {} {AT_ONCE} -o json", scene.name));
    assert_eq!(
        listed(&list(&plugin)),
        [finding("controller-missing", &held)]
    );

    plugin
        .run(&format!("{} {FORCE} --yes", target(&held)))
        .exits(0);
    let after = list(&plugin).exits(1).mentions(&scene.finalizer);
    assert_eq!(listed(&after), [finding("clean-up-skipped", &held)]);
    // Another user has another folder of journals.
    assert_eq!(listed(&list(&scene.plane.plugin())), [""; 0]);
}
