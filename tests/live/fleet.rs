//! Two control planes: one question to both, and a deletion followed from a hub into its spoke.

use std::fs;

use serde_json::{Value, json};

use crate::case::AT_ONCE;
use crate::scene::*;
use crate::support::*;

/// A user whose kubeconfig has the hub as `test`, the spoke as `edge`, and `closed`.
pub struct Fleet {
    pub hub: ControlPlane,
    pub spoke: ControlPlane,
    pub user: Plugin,
    /// The same user, as the spoke's audit log knows them.
    in_spoke: Plugin,
}

impl Fleet {
    pub fn start() -> Self {
        let (hub, spoke) = (ControlPlane::start(), ControlPlane::start());
        let (user, in_spoke) = (hub.plugin(), spoke.plugin());
        let read = |user: &Plugin| fs::read_to_string(user.home().join("kubeconfig")).unwrap();
        let mut config: Value = serde_json::from_str(&read(&user)).unwrap();
        let edge = read(&in_spoke).replace(r#""test""#, r#""edge""#);
        let closed = edge
            .replace(r#""edge""#, r#""closed""#)
            .replace(spoke.url(), "https://127.0.0.1:1");
        for other in [edge, closed].map(|text| serde_json::from_str::<Value>(&text).unwrap()) {
            for list in ["contexts", "clusters", "users"] {
                config[list]
                    .as_array_mut()
                    .unwrap()
                    .push(other[list][0].clone());
            }
        }
        fs::write(user.home().join("kubeconfig"), config.to_string()).unwrap();
        Self {
            hub,
            spoke,
            user,
            in_spoke,
        }
    }

    /// A healthy controller on the hub, which waits for ever.
    fn controller(&self, name: &str, group: &str, kind: &str, finalizer: &str) -> Operator {
        self.hub.api().create_crd(group, kind, true);
        let spec = OperatorSpec {
            name: name.into(),
            finalizer: finalizer.into(),
            clean_up: |_, _| CleanUp::Skipped,
            ..OperatorSpec::new(&kind.to_lowercase(), group, kind)
        };
        Operator::install(&self.hub, spec)
    }

    pub fn argo_cd(&self) -> Operator {
        let finalizer = "resources-finalizer.argocd.argoproj.io";
        self.controller(
            "argocd-application-controller",
            "argoproj.io",
            "Application",
            finalizer,
        )
    }

    fn held(&self, controller: &Operator, name: &str, spec: Value, status: Value) -> Value {
        let object = custom(
            &controller.spec.group,
            &controller.spec.kind,
            "default",
            name,
        );
        let object = self.hub.api().create(&with(object, json!({"spec": spec})));
        controller.hold(&self.hub.api().set_status(&object, status))
    }

    /// An Application that has deployed this object to the spoke.
    pub fn application(&self, argo_cd: &Operator, name: &str, deployed: &Value) -> Value {
        let group = text(&deployed["apiVersion"])
            .split_once('/')
            .map(|(group, _)| group);
        let listed = json!({
            "group": group, "kind": deployed["kind"], "namespace": namespace_of(deployed), "name": name_of(deployed),
        });
        let spec = json!({"destination": {"server": self.spoke.url()}});
        self.held(argo_cd, name, spec, json!({"resources": [listed]}))
    }

    /// Deletes the object on the hub, and returns the one cause, which must be in the spoke.
    fn cause_of_deleting(&self, held: &Value, flags: &str) -> Value {
        self.hub.api().delete(held, Cascade::Background);
        let arguments = format!("{} {AT_ONCE} {flags} --context test -o json", target(held));
        let report = self
            .user
            .run(&format!("{arguments} --save saved.jsonl"))
            .exits(1)
            .json();
        assert_eq!(report["gaps"], json!([]), "{report:#}");
        let replayed = self
            .user
            .run(&format!("{arguments} --from saved.jsonl"))
            .exits(1)
            .json();
        assert_eq!(replayed["targets"], report["targets"]);

        let [cause] = items(&report["targets"][0]["causes"]) else {
            panic!("{report:#}")
        };
        assert_eq!(cause["context"], "edge");
        assert!(!self.in_spoke.requests().is_empty() && self.in_spoke.writes().is_empty());
        cause.clone()
    }
}

#[test]
fn a_deletion_is_followed_into_the_spoke() {
    let fleet = Fleet::start();
    let (user, scene) = (&fleet.user, Scene::on(&fleet.spoke, "shop"));
    let argo_cd = fleet.argo_cd();

    // A teardown on the hub names the volume.
    let (claim, _) = scene.claim("data");
    let volume = object("v1", "PersistentVolume", "", "shop-data");
    scene.api.patch(
        &volume,
        json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}),
    );
    let storage = fleet.application(&argo_cd, "storage", &claim);
    user.run(&format!("--teardown --dry-run {}", target(&storage)))
        .exits(0)
        .mentions("volume shop-data (1Gi) of PVC data in shop on edge would be destroyed");

    // Argo CD waits for an object whose operator is gone.
    let abandoned = scene.abandoned("settings");
    let cause = fleet.cause_of_deleting(&fleet.application(&argo_cd, "app", &abandoned), "");
    assert_eq!(
        (text(&cause["code"]), &cause["object"]["uid"]),
        ("controller-missing", &abandoned["metadata"]["uid"])
    );
    let command = text(&cause["remedies"][0]["command"]);
    user.shell(&format!("{command} {AT_ONCE} --dry-run"))
        .mentions("for context edge");

    // Flux's delete is refused by a webhook whose backend is gone.
    let guarded = scene.api.create(&object("v1", "Secret", "shop", "login"));
    scene
        .api
        .create(&scene.webhook(scene.missing_service(), "DELETE", "secrets"));
    scene.await_refusal("DELETE", &guarded);
    let group = "kustomize.toolkit.fluxcd.io";
    let flux = fleet.controller(
        "kustomize-controller",
        group,
        "Kustomization",
        "finalizers.fluxcd.io",
    );
    fleet
        .hub
        .api()
        .create(&object("v1", "Secret", "default", "access"));
    let spec = json!({"prune": true, "kubeConfig": {"secretRef": {"name": "access"}}});
    let inventory = json!({"inventory": {"entries": [{"id": "shop_login__Secret"}]}});
    let cause = fleet.cause_of_deleting(
        &fleet.held(&flux, "apps", spec, inventory),
        "--remote default/access=edge",
    );
    assert_eq!(cause["code"], "webhook-unreachable");
    user.shell(text(&cause["remedies"][0]["command"]))
        .exits(1)
        .mentions("webhook-unreachable");

    // A Machine's drain is refused by a PDB.
    let _node = scene.node();
    let running = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"nodeName": "shop-node"}});
    let running = scene.api.create(&with(pod("shop", "db"), running));
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}});
    let budget = scene.api.create(&with(
        object("policy/v1", "PodDisruptionBudget", "shop", "db"),
        budget,
    ));
    eventually("the PDB counts the Pod", || {
        scene.field(&budget, "/status/currentHealthy") == 1
    });
    let capi = fleet.controller(
        "capi-controller-manager",
        "cluster.x-k8s.io",
        "Machine",
        "machine.cluster.x-k8s.io",
    );
    fleet
        .hub
        .api()
        .create_crd("cluster.x-k8s.io", "Cluster", true);
    fleet.hub.api().create(&custom(
        "cluster.x-k8s.io",
        "Cluster",
        "default",
        "workload",
    ));
    let machine = fleet.held(
        &capi,
        "worker",
        json!({"clusterName": "workload"}),
        json!({"nodeRef": {"name": "shop-node"}}),
    );
    let cause = fleet.cause_of_deleting(&machine, "--remote workload=edge");
    assert_eq!(
        (text(&cause["code"]), &cause["object"]["uid"]),
        ("in-use", &running["metadata"]["uid"])
    );
    user.shell(text(&cause["remedies"][0]["command"]))
        .exits(0)
        .mentions("Allowed disruptions: 0");

    // A context that does not answer is a gap, and one that does not exist is a mistake.
    let asked = format!("{} {AT_ONCE} --remote workload=", target(&machine));
    assert_eq!(
        user.run(&format!("{asked}closed -o json"))
            .exits(1)
            .causes(),
        [""; 0]
    );
    user.run(&format!("{asked}absent"))
        .exits(2)
        .mentions("no such context");
    assert!(fleet.in_spoke.writes().is_empty());
}

#[test]
fn one_question_is_put_to_each_context_that_fits() {
    let fleet = Fleet::start();
    let user = &fleet.user;
    user.run("--contexts test,ed* -A")
        .exits(0)
        .mentions("Nothing is stuck in 2 clusters");
    user.run("--contexts '*' -A")
        .exits(3)
        .mentions("1 cluster gave no answer");
    user.run("--contexts closed -A --allow-gaps").exits(3);
    user.run("--contexts 'prod-*' -A")
        .exits(2)
        .mentions("matches no context");
    user.run("--contexts '*' widgets/a").exits(2);

    for plane in [&fleet.hub, &fleet.spoke] {
        Scene::on(plane, "shop").abandoned("settings");
    }
    for question in ["-A", "-A --leftovers", "--preflight ns/shop"] {
        let question = format!("{question} {AT_ONCE}");
        for format in ["json", "text", "prometheus"] {
            let live = user.run(&format!(
                "{question} -o {format} --contexts '*' --save fleet.jsonl"
            ));
            let replayed = user.run(&format!("{question} -o {format} --from fleet.jsonl"));
            assert_eq!(live.exits(1).stdout, replayed.exits(1).stdout);
        }
    }

    let run = user
        .run(&format!("-A {AT_ONCE} --contexts '*' --save fleet.jsonl"))
        .mentions("On edge and test.");
    assert_eq!(
        run.stdout.matches("controller-missing: ").count(),
        1,
        "{run}"
    );
    user.shell(run.stdout.lines().last().unwrap())
        .exits(1)
        .mentions("on test");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/fleet.jsonl");
        fs::write(example, fs::read(user.home().join("fleet.jsonl")).unwrap()).unwrap();
    }
    assert!(user.writes().is_empty() && fleet.in_spoke.writes().is_empty());
}
