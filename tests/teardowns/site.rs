//! One copy of a design in the cluster, under names of its own.

use std::time::Duration;

use fastrand::Rng;
use http::{Response, StatusCode};
use serde_json::{Value, json};

use crate::controllers::{Controller, PROVISIONER, RENEW_DEADLINE};
use crate::design::{self, Design, Home, Hosted, Rights, Seat, Secret, Storage, Webhook};
use crate::hosted::HostedController;
use crate::support::*;

pub const NODE: &str = "worker";
/// It is never deleted, and holds the objects of operators that stay.
pub const BYSTANDERS: &str = "bystanders";
/// A finalizer that nobody serves.
pub const ABANDONED: &str = "archiver.test/last-copy";
const KIND: &str = "Widget";
const HOSTED_KIND: &str = "Gadget";
/// For [`word`]; an operator's index is its place in the design.
const HOSTED_INDEX: usize = 13;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Target,
    /// It goes with a target.
    Doomed,
    /// A registration whose backend goes. A forced teardown removes it.
    Stranded,
    Stays,
}

#[derive(Clone, Copy)]
pub enum Twin {
    DeletedPlainly,
    TornDown,
}

pub struct Site<'d> {
    pub design: &'d Design,
    pub parts: Vec<(Value, Fate)>,
    pub controllers: Vec<Controller>,
    pub hosted: Option<HostedController>,
    twin: Twin,
    application: String,
    api: Api,
    backends: Vec<Backend>,
}

/// A word that nothing else has, since the plugin takes a shared word for a sign that two things
/// belong together.
fn word(seed: u64, twin: Twin, index: usize) -> String {
    let mut rng = Rng::with_seed(seed << 8 | (twin as u64) << 4 | index as u64);
    (0..9).map(|_| rng.lowercase()).collect()
}

fn hosted_group(word: &str) -> String {
    format!("{word}.gke.io")
}

fn fate_if(is_target: bool) -> Fate {
    if is_target { Fate::Target } else { Fate::Stays }
}

impl Home {
    fn fate(self) -> Fate {
        match self {
            Self::Application | Self::Deleted => Fate::Doomed,
            Self::Uninstalled => Fate::Target,
            Self::Outside => Fate::Stays,
        }
    }
}

impl<'d> Site<'d> {
    /// Creates only the CRDs, which the garbage collector has to know before the rest comes.
    pub fn define(api: &Api, design: &'d Design, twin: Twin) -> Self {
        let crd = |(index, operator): (usize, &design::Operator)| {
            let group = format!("{}.example", word(design.seed, twin, index));
            (
                api.create_crd(&group, KIND, operator.is_namespaced),
                fate_if(operator.is_crd_deleted),
            )
        };
        let mut parts: Vec<_> = design.operators.iter().enumerate().map(crd).collect();
        if let Some(Hosted::CustomObject) = design.hosted {
            let group = hosted_group(&word(design.seed, twin, HOSTED_INDEX));
            parts.push((api.create_crd(&group, HOSTED_KIND, true), Fate::Stays));
        }
        let application = word(design.seed, twin, 15);
        Self {
            design,
            parts,
            controllers: Vec::new(),
            hosted: None,
            twin,
            application,
            api: api.clone(),
            backends: Vec::new(),
        }
    }

    pub fn build(&mut self, plane: &ControlPlane) {
        let (design, application) = (self.design, self.application.clone());
        self.add(&object("v1", "Namespace", "", &application), Fate::Target);
        let settings = self.add(&config_map(&application, "settings"), Fate::Doomed);
        if design.has_abandoned_object {
            self.api.as_manager("archiver").hold(&settings, ABANDONED);
        }
        for (index, operator) in design.operators.iter().enumerate() {
            self.install_operator(plane, &word(design.seed, self.twin, index), operator);
        }
        if let Some(storage) = &design.storage {
            self.install_storage(&word(design.seed, self.twin, 14), storage);
        }
        self.hosted = design
            .hosted
            .map(|hosted| self.install_hosted(&word(design.seed, self.twin, HOSTED_INDEX), hosted));
    }

    pub fn with_fate(&self, fate: Fate) -> impl Iterator<Item = &Value> {
        self.parts
            .iter()
            .filter(move |(_, its)| *its == fate)
            .map(|(object, _)| object)
    }

    /// In an order that the seed fixes.
    pub fn targets(&self) -> Vec<&Value> {
        let mut targets: Vec<&Value> = self.with_fate(Fate::Target).collect();
        Rng::with_seed(self.design.seed).shuffle(&mut targets);
        targets
    }

    fn add(&mut self, manifest: &Value, fate: Fate) -> Value {
        let object = self.api.create(manifest);
        self.parts.push((object.clone(), fate));
        object
    }

    /// Returns its namespace.
    fn install_workload(
        &mut self,
        name: &str,
        home: Home,
        rights: Rights,
        rules: Value,
        container: Value,
    ) -> String {
        let application = self.application.clone();
        let namespace = if home == Home::Application {
            application.clone()
        } else {
            format!("{name}-system")
        };
        if home != Home::Application {
            self.add(
                &object("v1", "Namespace", "", &namespace),
                fate_if(home == Home::Deleted),
            );
            let fate = if home == Home::Deleted {
                Fate::Doomed
            } else {
                Fate::Stays
            };
            self.add(&config_map(&namespace, "settings"), fate);
        }
        self.add(
            &object("v1", "ServiceAccount", &namespace, name),
            home.fate(),
        );
        let role = self.add(&role("", name, rules), fate_if(rights == Rights::Deleted));
        let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
        match rights {
            Rights::Local => self.add(&binding(&application, name, &role, account), Fate::Doomed),
            _ => self.add(
                &binding("", name, &role, account),
                fate_if(rights == Rights::Deleted),
            ),
        };
        let pod = json!({
            "nodeName": NODE, "serviceAccountName": name, "terminationGracePeriodSeconds": 2, "containers": [container],
        });
        self.add(&workload("Deployment", &namespace, name, pod), home.fate());
        namespace
    }

    /// For the controller `name`, whose account is in `namespace`.
    fn install_election(
        &mut self,
        name: &str,
        namespace: &str,
        home: Home,
        seat: Seat,
    ) -> Election {
        let (place, fate) = match seat {
            Seat::OwnNamespace => (namespace, home.fate()),
            Seat::KubeSystem => ("kube-system", fate_if(home != Home::Outside)),
        };
        let election = format!("{name}-leader-election");
        let role = self.add(&role(place, &election, Election::rules()), fate);
        let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
        self.add(&binding(place, &election, &role, account), fate);
        // So long that a late renewal on a busy machine does not make the controller seem to be
        // down.
        let spec = json!({"spec": {"leaseDurationSeconds": 600}});
        let lease = self.add(
            &with(object("coordination.k8s.io/v1", "Lease", place, name), spec),
            fate,
        );
        Election::new(lease, RENEW_DEADLINE)
    }

    fn install_hosted(&mut self, word: &str, hosted: Hosted) -> HostedController {
        match hosted {
            Hosted::LoadBalancer => {
                let spec = json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 443}]});
                let service = with(
                    object("v1", "Service", &self.application, "front"),
                    json!({"spec": spec}),
                );
                let service = self.add(&service, Fate::Doomed);
                HostedController::of_load_balancer(&self.api, &service)
            }
            Hosted::CustomObject => {
                let gadget = self.add(
                    &custom(&hosted_group(word), HOSTED_KIND, &self.application, "edge"),
                    Fate::Doomed,
                );
                let owned = json!({"metadata": {"ownerReferences": [reference_to(&gadget)]}});
                self.add(
                    &with(config_map(&self.application, "edge-state"), owned),
                    Fate::Doomed,
                );
                HostedController::of_custom_object(&self.api, word, &gadget)
            }
        }
    }

    fn install_operator(&mut self, plane: &ControlPlane, word: &str, operator: &design::Operator) {
        let (name, group) = (format!("{word}-operator"), format!("{word}.example"));
        let rules = json!([
            {"apiGroups": [group], "resources": ["widgets"], "verbs": ["get", "list", "watch", "update", "patch"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]},
        ]);
        let container = json!({"name": "manager", "image": format!("registry.example/{name}:1.0")});
        let namespace =
            self.install_workload(&name, operator.home, operator.rights, rules, container);
        let election = self.install_election(&name, &namespace, operator.home, operator.seat);

        let secret = (operator.secret != Secret::None).then(|| {
            let mut secret = object("v1", "Secret", &self.application, &format!("{word}-login"));
            if operator.secret == Secret::Issued {
                let issuer = with(
                    reference_to(&self.controllers[0].held[0]),
                    json!({"controller": true}),
                );
                secret["metadata"]["ownerReferences"] = json!([issuer]);
            }
            self.add(&secret, Fate::Doomed)
        });
        let (finalizer, manager) = (format!("{group}/cleanup"), self.api.as_manager("manager"));
        let within = |namespace: &str| {
            if operator.is_namespaced {
                namespace.to_owned()
            } else {
                String::new()
            }
        };
        let widget = |index| {
            let mut widget = custom(
                &group,
                KIND,
                &within(&self.application),
                &format!("item-{index}"),
            );
            if let Some(secret) = &secret {
                widget["spec"]["credentialsSecretRef"] =
                    json!({"namespace": self.application, "name": name_of(secret)});
            }
            let fate = if operator.is_namespaced {
                Fate::Doomed
            } else {
                Fate::Target
            };
            manager.hold(&self.add(&widget, fate), &finalizer)
        };
        let held = (0..operator.objects).map(widget).collect();
        if operator.outlasts_the_deletion() {
            manager.hold(
                &self.add(
                    &custom(&group, KIND, &within(BYSTANDERS), "bystander"),
                    Fate::Stays,
                ),
                &finalizer,
            );
        }
        if let Some(webhook) = &operator.webhook {
            self.install_webhook(plane, word, &namespace, operator, webhook);
        }
        let delay = Duration::from_secs(if operator.is_slow { 3 } else { 0 });
        self.controllers.push(Controller {
            namespace,
            name,
            election,
            finalizer,
            secret,
            delay,
            held,
        });
    }

    fn install_webhook(
        &mut self,
        plane: &ControlPlane,
        word: &str,
        namespace: &str,
        operator: &design::Operator,
        webhook: &Webhook,
    ) {
        let backend = Backend::start(plane, namespace, &format!("{word}-webhook"));
        let (api, service) = (self.api.clone(), backend.service.clone());
        // The API server keeps its connection, so the backend has to fall silent by itself.
        backend.intercept(move |_| {
            let is_up = api.is_live(&service)
                && !ready_pods(&api, namespace_of(&service), name_of(&service)).is_empty();
            (!is_up).then(|| {
                Response::builder()
                    .status(StatusCode::BAD_GATEWAY)
                    .body("no backend".into())
                    .unwrap()
            })
        });
        self.parts.extend(
            [&backend.service, &backend.deployment]
                .map(|part| (part.clone(), operator.home.fate())),
        );

        let own_group = format!("{word}.example");
        let (group, resource) = if webhook.guards_config_maps {
            ("", "configmaps")
        } else {
            (&*own_group, "widgets")
        };
        let guarded = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [self.application, namespace]});
        let configuration = with(
            object(
                "admissionregistration.k8s.io/v1",
                "ValidatingWebhookConfiguration",
                "",
                word,
            ),
            json!({"webhooks": [{
                "name": format!("check.{own_group}"), "clientConfig": backend.client_config("/allow"),
                "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
                "namespaceSelector": {"matchExpressions": [guarded]},
                "rules": [{
                    "operations": [webhook.operation], "apiGroups": [group], "apiVersions": ["*"], "resources": [resource],
                }],
            }]}),
        );
        let fate = if operator.strands_its_webhook() {
            Fate::Stranded
        } else {
            fate_if(webhook.is_deleted)
        };
        self.add(&configuration, fate);
        self.backends.push(backend);
    }

    fn install_storage(&mut self, word: &str, storage: &Storage) {
        let (name, driver) = (
            format!("{word}-csi-controller"),
            format!("csi.{word}.example"),
        );
        let verbs = ["get", "list", "watch", "create", "patch", "delete"];
        let rules =
            json!([{"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": verbs}]);
        let container =
            json!({"name": "csi-provisioner", "image": "registry.example/csi-provisioner:5.0"});
        let namespace =
            self.install_workload(&name, storage.home, storage.rights, rules, container);
        let election = self.install_election(&name, &namespace, storage.home, storage.seat);

        let (policy, fate) = if storage.is_retained {
            ("Retain", Fate::Stays)
        } else {
            ("Delete", Fate::Doomed)
        };
        let finalizers: &[&str] = if storage.is_retained {
            &[]
        } else {
            &[PROVISIONER]
        };
        let volume = self.api.as_manager("csi-provisioner").create(&with(
            object("v1", "PersistentVolume", "", &format!("pvc-{}", self.application)),
            json!({
                "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": driver}, "finalizers": finalizers},
                "spec": {
                    "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                    "persistentVolumeReclaimPolicy": policy, "csi": {"driver": driver, "volumeHandle": word},
                },
            }),
        ));
        self.parts.push((volume.clone(), fate));
        self.parts.push((
            self.api
                .bind_claim(&claim(&self.application, "data", &volume), &volume),
            Fate::Doomed,
        ));
        if storage.is_mounted {
            let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
            let pod =
                json!({"nodeName": NODE, "terminationGracePeriodSeconds": 2, "volumes": volumes});
            self.add(
                &workload("Deployment", &self.application, "web", pod),
                Fate::Doomed,
            );
        }
        let held = if storage.is_retained {
            Vec::new()
        } else {
            vec![volume]
        };
        let finalizer = PROVISIONER.into();
        self.controllers.push(Controller {
            namespace,
            name,
            election,
            finalizer,
            secret: None,
            delay: Duration::ZERO,
            held,
        });
    }
}
