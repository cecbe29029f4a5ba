//! The scene of the README. With `UPDATE_DOCS=1`, its snapshot becomes the manual's example.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

const ARGO: &str = "argoproj.io";

/// As Argo CD does it: deletes what the Application deployed, and lets go once that is gone.
fn delete_what_it_deployed(api: &Api, _: &Value) -> CleanUp {
    let deployed = api
        .try_list("shop.example/v1", "Database", "shop", "")
        .unwrap_or_default();
    for database in deployed.iter().filter(|database| !is_deleted(database)) {
        drop(api.try_delete(database, &json!({"propagationPolicy": "Foreground"})));
    }
    if deployed.is_empty() {
        CleanUp::Done
    } else {
        CleanUp::Skipped
    }
}

fn argo_cd(plane: &ControlPlane) -> Operator {
    let api = plane.api();
    for kind in ["Application", "AppProject"] {
        api.create_crd(ARGO, kind, true);
    }
    let spec = OperatorSpec {
        name: "argocd-application-controller".into(),
        namespace: "argocd".into(),
        finalizer: "resources-finalizer.argocd.argoproj.io".into(),
        clean_up: delete_what_it_deployed,
        ..OperatorSpec::new("argocd", ARGO, "Application")
    };
    let everything = api.create(&role(
        "",
        "deploy",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
    ));
    let account = json!({"kind": "ServiceAccount", "namespace": spec.namespace, "name": spec.name});
    api.create(&binding("", "deploy", &everything, account));
    Operator::install(plane, spec)
}

#[test]
fn an_application_behind_a_stopped_operator() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let (api, argo, operator) = (
        &scene.api,
        argo_cd(&plane),
        scene.operator(OperatorState::Running),
    );
    plane.restart_controllers_for_load();
    let database = operator.hold(&scene.database("orders"));
    api.create(&custom(ARGO, "AppProject", "argocd", "default"));
    let application = argo.hold(&api.create(&custom(ARGO, "Application", "argocd", "shop")));
    let deployed =
        json!({"group": scene.group, "kind": "Database", "namespace": "shop", "name": "orders"});
    api.set_status(&application, json!({"resources": [deployed]}));
    api.patch(&operator.deployment, json!({"spec": {"replicas": 0}}));
    eventually("the operator has stopped", || {
        api.list("v1", "Pod", &operator.spec.namespace).is_empty()
    });
    scene.delete(&application);
    eventually("the Database waits for its operator alone", || {
        api.get(&database)
            .is_some_and(|held| is_deleted(&held) && finalizers_of(&held).len() == 1)
    });

    let case = Case::of(&scene, &application).caused_by("controller-down", &database);
    case.is_diagnosed();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        // A fix leaves a younger deletion alone, and the picture should end in one.
        std::thread::sleep(std::time::Duration::from_secs(180));
        let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/shop.jsonl");
        case.plugin.run(&format!("-A --save '{example}'")).exits(1);
    }
    case.is_freed_at(Level::Force);
}
