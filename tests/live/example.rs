//! The scene of the README. With `UPDATE_DOCS=1`, its snapshot becomes the manual's example.

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn a_namespace_behind_a_stopped_operator() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let operator = scene.operator(OperatorState::Running);
    let database = operator.hold(&scene.database("orders"));
    scene.api.patch(&operator.deployment, json!({"spec": {"replicas": 0}}));
    eventually("the operator has stopped", || scene.api.list("v1", "Pod", &operator.spec.namespace).is_empty());
    scene.delete_namespace();

    let case = Case::of(&scene, &scene.namespace).caused_by("controller-down", &database);
    case.is_diagnosed();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        // A fix leaves a younger deletion alone, and the picture should end in one.
        std::thread::sleep(std::time::Duration::from_secs(180));
        let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/shop.jsonl");
        case.run(&format!("--save '{example}'")).exits(1);
    }
    case.is_freed_at(Level::Force);
}
