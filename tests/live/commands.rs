//! Each kind of printed command that writes goes through the real kubectl, and frees what it says.
//! Those that only look are run by every diagnosis.

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::since;
use crate::support::*;

#[test]
fn the_removal_of_a_finalizer() {
    let scene = Scene::shared("quandong");
    Case::of(&scene, &scene.abandoned("settings")).is_freed_by("kubectl patch");
}

#[test]
fn both_edits_of_a_namespaces_spec() {
    for (name, has_foreign_entry) in [("rambutan", false), ("raffia", true)] {
        let scene = Scene::shared(name);
        let finalizers = if has_foreign_entry {
            vec!["kubernetes", &scene.finalizer]
        } else {
            Vec::new()
        };
        scene.api.finalize_namespace(&scene.namespace, &finalizers);
        scene.delete(&scene.namespace);
        let is_emptied =
            || scene.field(&scene.namespace, "/spec/finalizers") == json!([scene.finalizer]);
        eventually("the content is gone", || !has_foreign_entry || is_emptied());
        Case::of(&scene, &scene.namespace).is_freed_by("kubectl replace");
    }
}

#[test]
fn scaling_a_controller_up() {
    let scene = Scene::shared("sapodilla");
    let operator = scene.operator(OperatorState::ScaledToZero);
    let held = operator.hold(&scene.database("orders"));
    scene.delete(&held);
    Case::of(&scene, &held).is_freed_by("kubectl scale");
}

#[test]
fn each_way_to_resume() {
    let scene = Scene::shared("soursop");
    let operator = scene.operator_that(|_, held| {
        let marks = [
            &held["metadata"]["annotations"],
            &held["metadata"]["labels"],
        ];
        let is_paused = held["spec"]["suspend"] == true
            || marks
                .iter()
                .any(|it| it["soursop.example/paused"] == "true");
        if is_paused {
            CleanUp::Skipped
        } else {
            CleanUp::Done
        }
    });
    let mark = json!({"soursop.example/paused": "true"});
    let pauses = [
        ("patch", json!({"spec": {"suspend": true}})),
        ("annotate", json!({"metadata": {"annotations": mark}})),
        ("label", json!({"metadata": {"labels": mark}})),
    ];
    for (verb, pause) in pauses {
        let held = scene
            .api
            .patch(&operator.hold(&scene.database(verb)), pause);
        scene.delete(&held);
        Case::of(&scene, &held).is_freed_by(&format!("kubectl {verb}"));
    }
}

#[test]
fn the_delete_of_a_finished_pod() {
    let scene = Scene::shared("tallow");
    let node = scene.node();
    let (claim, mount) = scene.claim("data");
    node.complete(&node.run(with(pod(scene.name, "import"), mount)));
    scene.delete(&claim);
    Case::of(&scene, &claim).is_freed_by("kubectl delete");
}

#[test]
fn the_forced_delete_of_a_pod() {
    let scene = Scene::shared("totara");
    let node = scene.node();
    let pod = node.run(pod(scene.name, "web"));
    node.lose();
    scene.delete(&pod);
    Case::of(&scene, &pod).is_freed_by("--force");
}

#[test]
fn the_taint_of_a_lost_node() {
    if !since(26) {
        return;
    }
    let scene = Scene::shared("tawa");
    let node = scene.node();
    let pod = node.run(with(pod(scene.name, "web"), scene.claim("data").1));
    node.lose();
    scene.delete(&pod);
    Case::of(&scene, &pod).is_freed_by("kubectl taint");
}

#[test]
fn cutting_a_grace_period_short() {
    let scene = Scene::shared("ulmo");
    let node = scene.node();
    let pod = node.run(with(
        pod(scene.name, "web"),
        json!({"spec": {"terminationGracePeriodSeconds": 7200}}),
    ));
    node.wedge();
    scene.delete(&pod);
    let case = Case::of(&scene, &pod).in_state("terminating");
    // The command returns once the kubelet has acted on the new deadline.
    std::thread::scope(|threads| {
        threads.spawn(|| case.is_freed_by("--grace-period=1"));
        eventually("the deadline is near", || {
            scene.field(&pod, "/metadata/deletionGracePeriodSeconds") == 1
        });
        node.unwedge();
    });
}

#[test]
fn the_edit_of_an_object_that_is_not_valid() {
    let scene = Scene::shared("vitex");
    let operator = scene.operator(OperatorState::Running);
    let held = scene.api.patch(
        &operator.hold(&scene.database("orders")),
        json!({"spec": {"size": 1}}),
    );
    let rule = json!({"rule": "self.size == 2 || self.size != oldSelf.size"});
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}, "x-kubernetes-validations": [rule]});
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties";
    scene.api.patch(
        scene.crd(),
        json!([{"op": "add", "path": path, "value": {"spec": spec}}]),
    );
    scene.await_refusal("PATCH", &held);
    scene.delete(&held);
    let case = Case::of(&scene, &held);
    std::fs::write(
        case.plugin.home().join("editor"),
        r#"sed 's/size: 1/size: 2/' "$1" >new && cat new >"$1""#,
    )
    .unwrap();
    case.plugin
        .shell(&format!(
            "KUBE_EDITOR='sh editor' {}",
            case.command_with("kubectl edit")
        ))
        .exits(0);
    scene.api.await_gone(&held);
}

#[test]
fn the_delete_of_a_ghost() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let [plain, guarded] = ["plain", "guarded"]
        .map(|name| scene.api.create(&object("v1", "Secret", scene.name, name)));
    plane.stop_controllers();
    scene.delete(&scene.namespace);
    scene.api.finalize_namespace(&scene.namespace, &[]);
    scene.api.await_gone(&scene.namespace);
    Case::of(&scene, &plain).is_freed_by("kubectl delete");

    // The server cannot tell whether a missing namespace fits a selector, and so calls nobody.
    let mut webhook = scene.webhook(scene.missing_service(), "DELETE", "secrets");
    webhook["webhooks"][0]["failurePolicy"] = "Ignore".into();
    scene.api.create(&webhook);
    scene.await_refusal("DELETE", &guarded);
    let case = Case::of(&scene, &guarded).caused_by("orphaned-by-namespace", &guarded);
    case.is_foreseen(Cascade::Background);
    case.is_freed_by("kubectl create namespace");
}

#[test]
fn unregistering_an_api_and_turning_conversion_off() {
    let plane = ControlPlane::start();
    let (scene, other) = (Scene::on(&plane, "shop"), Scene::on(&plane, "blog"));
    let mut backend = scene.backend();
    backend.uninstall();
    let api_service = scene.api.create(&backend.api_service("gauges.test"));
    eventually("the API is down", || {
        scene.field(&api_service, "/status/conditions/0/status") == "False"
    });
    other.delete_namespace();
    Case::of(&other, &other.namespace).is_freed_by("kubectl delete apiservice");

    scene.database("orders");
    let crd = scene.convert_with(scene.missing_service());
    let read = || {
        scene.api.try_request(
            "GET",
            "/apis/shop.example/v2/namespaces/shop/databases/orders",
            None,
        )
    };
    eventually("conversion fails", || {
        read().is_err_and(|refusal| refusal.message.contains("conversion"))
    });
    scene.delete(&crd);
    Case::of(&scene, &crd).is_freed_by("kubectl patch");
}
