//! `--cloud-resources`, with stand-ins for a cloud's controllers and for Flux.

use serde_json::{Value, json};

use crate::leftovers::{disk, listed};
use crate::rbac::under;
use crate::scene::*;
use crate::support::*;
use crate::terminal::Terminal;

const BALANCER: &str = "service.kubernetes.io/load-balancer-cleanup";
const FLUX: &str = "kustomize.toolkit.fluxcd.io";

/// A shop with a load balancer that Flux applies, a database, a disk and a retained disk.
pub struct Shop {
    /// What holds something outside the cluster, and must go.
    doomed: Vec<Value>,
    /// The retained PV, and then what else must stay.
    kept: Vec<Value>,
    _controllers: [Ticker; 3],
    _operator: Operator,
}

impl Shop {
    pub fn open(scene: &Scene) -> Self {
        scene.api.create_crd(FLUX, "Kustomization", true);
        let spec = scene.operator_spec();
        scene.plane.restart_controllers_for_load();
        let operator = Operator::install(scene.plane, spec);
        let database = operator.hold(&scene.database("orders"));
        let node = operator.node.name();

        let (data, volume) = disk(scene, "data", "Delete", "vol-0f1e2d3c4b5a69788");
        let (archive, retained) = disk(scene, "archive", "Retain", "vol-0a1b2c3d4e5f60718");
        let [web, archivist] = [("web", &data), ("archivist", &archive)].map(|(name, pvc)| {
            let volumes =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": name_of(pvc)}}]);
            let pod =
                json!({"nodeName": node, "terminationGracePeriodSeconds": 2, "volumes": volumes});
            scene
                .api
                .create(&workload("Deployment", scene.name, name, pod))
        });
        let driver = install_driver(&scene.api, node);
        eventually("the workloads run", || {
            [&web, &archivist, &driver]
                .iter()
                .all(|it| scene.field(it, "/status/readyReplicas") == 1)
        });

        scene.api.create_namespace("flux-system");
        let sync = scene
            .api
            .create(&custom(FLUX, "Kustomization", "flux-system", "apps"));
        let front = front(scene.name);
        let cloud = scene.api.as_manager("cloud-controller-manager");
        cloud.hold(&scene.api.create(&front), BALANCER);
        let address = json!([{"hostname": "a1b2c3-1234567890.elb.example"}]);
        cloud.set_status(&front, json!({"loadBalancer": {"ingress": address}}));
        Self {
            _controllers: [
                service_controller(cloud, front.clone()),
                provisioner(scene.api.clone(), volume.clone()),
                flux(scene.api.clone(), sync.clone(), front.clone()),
            ],
            doomed: vec![front, database, data, volume, web],
            kept: vec![
                retained,
                archive,
                archivist,
                sync,
                driver,
                operator.deployment.clone(),
            ],
            _operator: operator,
        }
    }
}

fn front(namespace: &str) -> Value {
    let labels =
        json!({format!("{FLUX}/name"): "apps", format!("{FLUX}/namespace"): "flux-system"});
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 443}]});
    with(
        object("v1", "Service", namespace, "front"),
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

/// Returns the Deployment of the CSI driver's controller.
fn install_driver(api: &Api, node: &str) -> Value {
    let (name, namespace) = ("disks-csi-controller", "kube-system");
    api.create(&object("v1", "ServiceAccount", namespace, name));
    let rules = json!([{"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["*"]}]);
    let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    api.create(&binding(
        "",
        name,
        &api.create(&role("", name, rules)),
        account,
    ));
    let container = json!({"name": "csi-provisioner", "image": "registry.example/csi-provisioner"});
    let pod = json!({"nodeName": node, "serviceAccountName": name, "containers": [container]});
    api.create(&workload("Deployment", namespace, name, pod))
}

fn service_controller(api: Api, service: Value) -> Ticker {
    Ticker::start(move || {
        if let Some(deleted) = api.get(&service).filter(is_deleted) {
            drop(api.try_release(&deleted, BALANCER));
        }
    })
}

fn provisioner(api: Api, volume: Value) -> Ticker {
    Ticker::start(move || {
        if api
            .get(&volume)
            .is_some_and(|it| it["status"]["phase"] == "Released")
        {
            drop(api.try_delete(&volume, &json!({})));
        }
    })
}

/// Applies the manifest again as soon as its object is gone, unless `sync` is suspended.
fn flux(api: Api, sync: Value, manifest: Value) -> Ticker {
    Ticker::start(move || {
        let is_gone = api.get(&manifest).is_none();
        if is_gone
            && api
                .get(&sync)
                .is_some_and(|it| it["spec"]["suspend"] != true)
        {
            drop(api.try_create(&manifest));
        }
    })
}

#[test]
fn the_least_role_empties_a_cluster_once_the_context_is_typed() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let shop = Shop::open(&scene);
    let plugin = under(&scene, include_str!("../../docs/rbac/cloud-resources.yaml"));
    let tear_down = |answer| {
        let mut terminal =
            Terminal::start(&plugin, "--teardown --cloud-resources -A --context test");
        terminal.expect("to go on: ");
        terminal.answer(answer);
        terminal.finish()
    };
    plugin.run("--teardown --cloud-resources -A --yes").exits(2);
    assert_ne!(tear_down("y").code, Some(0));
    assert!(plugin.writes().is_empty());

    let run = tear_down("test").exits(0);
    for object in &shop.doomed {
        assert!(
            scene.api.get(object).is_none(),
            "{} is left: {run}",
            label(object)
        );
    }
    for object in &shop.kept {
        assert!(scene.api.is_live(object), "{} went: {run}", label(object));
    }
    let left = plugin
        .run("--leftovers --cloud-resources -A -o json")
        .exits(1);
    assert_eq!(listed(&left), [finding("cloud-resource", &shop.kept[0])]);
}
