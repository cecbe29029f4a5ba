//! Faults that reach the whole cluster. Each test has a control plane of its own.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::since;
use crate::support::server::json_response;
use crate::support::*;

fn await_availability(scene: &Scene, api_service: &Value, status: &str) {
    eventually("the APIService is checked", || {
        scene.field(api_service, "/status/conditions/0/status") == status
    });
    let discovered = || {
        scene
            .api
            .try_request("GET", "/apis/gauges.test/v1", None)
            .is_ok()
    };
    eventually("discovery follows", || discovered() == (status == "True"));
}

#[test]
fn apiservice_unavailable() {
    let plane = ControlPlane::start();
    let (scene, other) = (Scene::on(&plane, "shop"), Scene::on(&plane, "blog"));
    let mut backend = scene.backend();
    backend.stop();
    let api_service = scene.api.create(&backend.api_service("gauges.test"));
    await_availability(&scene, &api_service, "False");

    let case = Case::of(&scene, &scene.namespace).caused_by("apiservice-unavailable", &api_service);
    assert_eq!(case.is_foreseen(Cascade::Background), "would-hang");
    other.delete(&other.namespace);
    scene.delete_namespace();
    case.is_diagnosed().mentions("hook");
    case.is_left_to_a_person();

    // An emptied namespace may be let go by name, and the plugin says what it could not look at.
    other.delete_namespace();
    plane
        .plugin()
        .run(&format!("ns/blog {FORCE} --finalizer kubernetes --yes"))
        .exits(0)
        .mentions("gauges.test");
    assert!(scene.api.is_gone(&other.namespace));
    assert_live(&scene.api, [&api_service]);

    backend.uninstall();
    case.is_freed_at(Level::Force);
    assert!(scene.api.is_gone(&api_service));
}

#[test]
fn no_probe_goes_to_an_aggregated_api() {
    // Older API servers look for Endpoints, which cannot lie on loopback.
    if !since(34) {
        return;
    }
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let gauge = with(
        object("gauges.test/v1", "Gauge", scene.name, "load"),
        json!({"metadata": {
            "uid": "0a0a0a0a-0000-4000-8000-000000000001", "resourceVersion": "1", "creationTimestamp": time_ago(900),
            "deletionTimestamp": time_ago(600), "finalizers": ["archiver.test/last-copy"],
        }}),
    );
    let backend = scene.backend();
    backend.intercept({
        let gauge = gauge.clone();
        let list = json!({"apiVersion": "gauges.test/v1", "kind": "GaugeList", "metadata": {}, "items": [gauge]});
        move |request| match request.uri().path().rsplit('/').next() {
            Some("gauges") => Some(json_response(&list)),
            Some("load") => Some(json_response(&gauge)),
            _ => None,
        }
    });
    await_availability(
        &scene,
        &scene.api.create(&backend.api_service("gauges.test")),
        "True",
    );

    // A webhook that matches everything gives a reason to probe every type.
    let settings = scene.config_map("settings");
    scene
        .api
        .create(&scene.webhook(scene.missing_service(), "*", "*"));
    scene.await_refusal("DELETE", &settings);

    let plugin = plane.plugin();
    plugin.run(&target(&gauge)).exits(1);
    plugin
        .run(&format!(
            "{} {FORCE_IN_VAIN} --dry-run --all-finalizers",
            target(&gauge)
        ))
        .mentions("load");
    plugin.run("ns/shop --preflight").exits(1);
    let (aggregated, built_in): (Vec<_>, Vec<_>) = plugin
        .requests()
        .into_iter()
        .partition(|request| request.resource() == "gauges");
    assert!(built_in.iter().any(Request::is_probe));
    assert!(!aggregated.is_empty());
    assert!(
        aggregated
            .iter()
            .all(|request| matches!(request.verb.as_str(), "get" | "list")),
        "{aggregated:#?}"
    );
}

#[test]
fn conversion_webhook_unreachable() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    scene.database("orders");
    let crd = scene.convert_with(scene.missing_service());
    eventually("the object needs converting", || {
        let listed = scene.api.try_list("shop.example/v2", "Database", "", "");
        listed.is_err_and(|refusal| refusal.message.contains("conversion webhook"))
    });

    // Other namespaces may have objects that need the converter, so it stays while the type does.
    let namespace =
        Case::of(&scene, &scene.namespace).caused_by("conversion-webhook-unreachable", &crd);
    namespace.is_foreseen(Cascade::Background);
    scene.delete_namespace();
    namespace.is_diagnosed().mentions("orders");
    namespace.is_left_to_a_person();

    let case = Case::of(&scene, &crd).caused_by("conversion-webhook-unreachable", &crd);
    case.is_foreseen(Cascade::Background);
    scene.delete(&crd);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
}

#[test]
fn control_plane_stalled() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let [owner, dependent] = ["release", "values"].map(|name| scene.config_map(name));
    scene.own(&owner, &dependent, json!({}));
    plane.stop_controllers();
    let lease = object(
        "coordination.k8s.io/v1",
        "Lease",
        "kube-system",
        "kube-controller-manager",
    );
    let lease = scene
        .api
        .patch(&lease, json!({"spec": {"leaseDurationSeconds": 5}}));
    eventually("the Lease has run out", || {
        micro_time_ago(7).as_str() > text(&lease["spec"]["renewTime"])
    });

    let case = Case::of(&scene, &owner).caused_by("control-plane-stalled", &owner);
    case.is_foreseen(Cascade::Foreground);
    scene.api.delete(&owner, Cascade::Foreground);
    case.is_diagnosed().mentions("kube-controller-manager");
    case.is_left_to_a_person();

    // A Lease that is older than what the manager has written is left over, and shows nothing.
    scene
        .api
        .patch(&lease, json!({"spec": {"renewTime": micro_time_ago(900)}}));
    Case::of(&scene, &scene.namespace)
        .run("--preflight")
        .exits(0);
    plane.restart_controllers();
    scene.api.await_gone(&owner);
}

#[test]
fn a_converter_that_dies_is_seen_past_the_servers_cache() {
    if !since(34) {
        return;
    }
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    scene.database("orders");
    let mut backend = scene.backend();
    let crd = scene.convert_with(backend.client_config("/convert"));
    let cached = || {
        scene.api.try_request(
            "GET",
            "/apis/shop.example/v2/databases?resourceVersion=0",
            None,
        )
    };
    eventually("the cache has the converted object", || {
        cached().is_ok_and(|list| !items(&list["items"]).is_empty())
    });
    Case::of(&scene, &scene.namespace)
        .run("--preflight")
        .exits(0);

    backend.uninstall();
    assert!(cached().is_ok());
    for target in [&scene.namespace, &crd] {
        Case::of(&scene, target)
            .caused_by("conversion-webhook-unreachable", &crd)
            .is_foreseen(Cascade::Background);
    }
}

#[test]
fn a_dead_api_does_not_keep_the_namespace_made_for_a_ghost() {
    let plane = ControlPlane::start();
    let (scene, other) = (Scene::on(&plane, "shop"), Scene::on(&plane, "monitoring"));
    let ghost = scene.hold(&scene.config_map("settings"));
    scene.force_namespace_away();
    let mut backend = other.backend();
    backend.stop();
    let api_service = scene.api.create(&backend.api_service("metrics.k8s.io"));
    eventually("the API is down", || {
        scene.field(&api_service, "/status/conditions/0/status") == "False"
    });
    Case::of(&scene, &ghost).is_freed_at(Level::Force);
    assert!(scene.api.get(&scene.namespace).is_none());
    assert_live(&scene.api, [&api_service]);
}

#[test]
fn a_dead_webhook_on_status_holds_a_crd_and_no_namespace() {
    if !since(28) {
        return;
    }
    let plane = ControlPlane::start();
    let (scene, other) = (Scene::on(&plane, "shop"), Scene::on(&plane, "blog"));
    let instance = scene.database("orders");
    let webhook = scene
        .api
        .create(&other.webhook(scene.missing_service(), "UPDATE", "*/status"));
    scene.await_status_refusal(scene.crd());
    scene.await_status_refusal(&other.namespace);
    Case::of(&other, &other.namespace)
        .run("--preflight")
        .exits(0);
    other.delete(&other.namespace);
    scene.api.await_gone(&other.namespace);

    let case = Case::of(&scene, scene.crd()).caused_by("webhook-unreachable", &webhook);
    case.is_foreseen(Cascade::Background);
    scene.delete(scene.crd());
    case.is_diagnosed();
    assert_live(&scene.api, [&instance]);
    case.is_freed_at(Level::Force);
}

#[test]
fn a_converter_is_needed_though_one_version_is_served() {
    if !since(34) {
        return;
    }
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    scene.database("orders");
    let mut backend = scene.backend();
    let crd = scene.convert_with(backend.client_config("/convert"));
    scene.api.patch(
        &crd,
        json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]),
    );
    eventually("v1 is not served", || {
        scene
            .api
            .try_request("GET", "/apis/shop.example/v1", None)
            .is_err()
    });
    let cached = || {
        scene.api.try_request(
            "GET",
            "/apis/shop.example/v2/databases?resourceVersion=0",
            None,
        )
    };
    eventually("the cache has the converted object", || {
        cached().is_ok_and(|list| !items(&list["items"]).is_empty())
    });
    backend.stop();
    let case = Case::of(&scene, &crd).caused_by("conversion-webhook-unreachable", &crd);
    case.is_foreseen(Cascade::Background);
    scene.delete(&crd);
    case.is_left_to_a_person();
}

#[test]
fn a_converter_that_fails_behind_a_ready_endpoint_is_seen_for_few_objects_and_many() {
    if !since(34) {
        return;
    }
    let plane = ControlPlane::start();
    for (name, count) in [("few", 1), ("many", 12)] {
        let scene = Scene::on(&plane, name);
        for number in 0..count {
            scene.database(&format!("orders-{number}"));
        }
        let mut backend = scene.backend();
        let crd = scene.convert_with(backend.client_config("/convert"));
        let cached = format!("/apis/{name}.example/v2/databases?resourceVersion=0");
        eventually("the cache has the converted objects", || {
            let list = scene.api.try_request("GET", &cached, None);
            list.is_ok_and(|list| items(&list["items"]).len() == count)
        });
        backend.fail_unnoticed();
        let case = Case::of(&scene, &crd).caused_by("conversion-webhook-unreachable", &crd);
        case.is_foreseen(Cascade::Background);
        scene.delete(&crd);
        case.is_diagnosed();
    }
}

#[test]
fn an_object_that_cannot_be_decrypted_is_named() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let secret = scene.api.create(&object("v1", "Secret", scene.name, "db"));
    plane.put_in_etcd("/registry/secrets/shop/db", "k8s:enc:aescbc:v1:lost:0123");
    let case = Case::of(&scene, &scene.namespace).caused_by("update-rejected", &secret);
    case.is_foreseen(Cascade::Background);
    scene.delete_namespace();
    case.is_diagnosed().mentions("encryption key");
}
