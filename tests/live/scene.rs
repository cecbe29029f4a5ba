//! One test's part of a cluster, and the things that tests stage in it.

use std::cell::OnceCell;

use serde_json::{Value, json};

use crate::shared_plane;
use crate::support::*;

/// A namespace `NAME` and an API group `NAME.example`. No two tests share a name, or a word in one,
/// since the plugin takes similar names as a sign that a controller and a finalizer belong
/// together.
pub struct Scene<'a> {
    pub plane: &'a ControlPlane,
    pub api: Api,
    pub name: &'static str,
    pub group: String,
    pub finalizer: String,
    pub namespace: Value,
    crd: OnceCell<Value>,
}

impl<'a> Scene<'a> {
    pub fn shared(name: &'static str) -> Self {
        Self::on(shared_plane(), name)
    }

    pub fn on(plane: &'a ControlPlane, name: &'static str) -> Self {
        let api = plane.api();
        let namespace = api.create_namespace(name);
        // So that the namespace's content is the same for all of a test's runs.
        let defaults = [
            object("v1", "ConfigMap", name, "kube-root-ca.crt"),
            object("v1", "ServiceAccount", name, "default"),
        ];
        eventually("the namespace is furnished", || {
            defaults.iter().all(|object| api.is_live(object))
        });
        let (group, finalizer) = (format!("{name}.example"), format!("{name}.example/cleanup"));
        Self {
            plane,
            api,
            name,
            group,
            finalizer,
            namespace,
            crd: OnceCell::new(),
        }
    }

    pub fn config_map(&self, name: &str) -> Value {
        self.api.create(&config_map(self.name, name))
    }

    /// The CRD of the kind `Database`, made on first use.
    pub fn crd(&self) -> &Value {
        self.crd
            .get_or_init(|| self.api.create_crd(&self.group, "Database", true))
    }

    pub fn database(&self, name: &str) -> Value {
        self.crd();
        self.api
            .create(&custom(&self.group, "Database", self.name, name))
    }

    /// Adds the scene's finalizer as its operator would, whether or not that is installed.
    pub fn hold(&self, object: &Value) -> Value {
        self.api.as_manager("manager").hold(object, &self.finalizer)
    }

    /// A deleted ConfigMap with a finalizer that nobody serves.
    pub fn abandoned(&self, name: &str) -> Value {
        let held = self.hold(&self.config_map(name));
        self.delete(&held);
        held
    }

    pub fn operator_spec(&self) -> OperatorSpec {
        self.crd();
        OperatorSpec::new(self.name, &self.group, "Database")
    }

    pub fn operator(&self, state: OperatorState) -> Operator {
        Operator::install(
            self.plane,
            OperatorSpec {
                state,
                ..self.operator_spec()
            },
        )
    }

    /// A running operator that cleans up in this way.
    pub fn operator_that(&self, clean_up: fn(&Api, &Value) -> CleanUp) -> Operator {
        Operator::install(
            self.plane,
            OperatorSpec {
                clean_up,
                ..self.operator_spec()
            },
        )
    }

    pub fn node(&self) -> Node {
        Node::start(self.plane, &format!("{}-node", self.name))
    }

    /// A backend in a namespace of its own.
    pub fn backend(&self) -> Backend {
        let namespace = self
            .api
            .create_namespace(&format!("hooks-{:08x}", fastrand::u32(..)));
        Backend::start(self.plane, name_of(&namespace), "hook")
    }

    /// The `clientConfig` of a Service that does not exist.
    pub fn missing_service(&self) -> Value {
        json!({"service": {"namespace": "uninstalled", "name": "hook"}})
    }

    /// A fail-closed webhook on one operation and resource, in this namespace alone. To be created.
    pub fn webhook(&self, client_config: Value, operation: &str, resource: &str) -> Value {
        with(
            object(
                "admissionregistration.k8s.io/v1",
                "ValidatingWebhookConfiguration",
                "",
                self.name,
            ),
            json!({"webhooks": [{
                "name": format!("check.{}", self.group), "clientConfig": client_config,
                "sideEffects": "None", "admissionReviewVersions": ["v1"],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
                "rules": [{"operations": [operation], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]}],
            }]}),
        )
    }

    /// Gives the CRD the storage version `v2`, and a converter for the objects that it has in `v1`.
    pub fn convert_with(&self, client_config: Value) -> Value {
        self.api.update(self.crd(), "", |crd| {
            let v1 = crd["spec"]["versions"][0].take();
            crd["spec"]["versions"] = json!([
                with(v1.clone(), json!({"storage": false})),
                with(v1, json!({"name": "v2"}))
            ]);
            let webhook =
                json!({"clientConfig": client_config, "conversionReviewVersions": ["v1"]});
            crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        })
    }

    /// Waits until the server refuses to `PATCH` the object's status.
    pub fn await_status_refusal(&self, object: &Value) {
        let patch = || {
            self.api
                .try_send("PATCH", object, "/status?dryRun=All", Some(&json!({})))
        };
        eventually("the server refuses", || patch().is_err());
    }

    /// Waits until the server refuses to `PATCH` or `DELETE` the object.
    pub fn await_refusal(&self, method: &str, object: &Value) {
        let body = if method == "DELETE" {
            json!({"dryRun": ["All"]})
        } else {
            json!({})
        };
        eventually("the server refuses", || {
            self.api
                .try_send(method, object, "?dryRun=All", Some(&body))
                .is_err()
        });
    }

    /// A claim that is bound to a volume, and the Pod spec that mounts it.
    pub fn claim(&self, name: &str) -> (Value, Value) {
        let volume = format!("{}-{name}", self.name);
        self.api.create(&with(
            object("v1", "PersistentVolume", "", &volume),
            json!({"spec": {
                "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                "csi": {"driver": format!("csi.{}", self.group), "volumeHandle": volume},
            }}),
        ));
        let stored = object("v1", "PersistentVolume", "", &volume);
        eventually("the volume is available", || {
            self.field(&stored, "/status/phase") == "Available"
        });
        let claim = self.api.create(&with(
            object("v1", "PersistentVolumeClaim", self.name, name),
            json!({"spec": {
                "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
                "storageClassName": "", "volumeName": volume,
            }}),
        ));
        eventually("the claim is bound", || {
            self.field(&claim, "/status/phase") == "Bound"
        });
        (
            claim,
            json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}}),
        )
    }

    /// Adds a blocking ownerReference, with `changes` laid over it.
    pub fn own(&self, owner: &Value, dependent: &Value, changes: Value) {
        self.api
            .add_owner(dependent, with(reference_to(owner), changes));
        self.await_collector_has_seen(dependent);
    }

    /// The collector learns of each type through a watch of its own, so it can see an owner's
    /// deletion before an earlier change to a dependent. Once it has collected a later object of
    /// the dependent's type, it has seen that.
    pub fn await_collector_has_seen(&self, dependent: &Value) {
        let mut marker = with(dependent.clone(), json!({"metadata": null, "status": null}));
        marker["metadata"] =
            json!({"generateName": "marker-", "namespace": dependent["metadata"]["namespace"]});
        if dependent["kind"] == "Pod" {
            marker["spec"]["nodeName"] = Value::Null;
        }
        let marker = self.api.create(&marker);
        self.api.delete(&marker, Cascade::Foreground);
        self.api.await_gone(&marker);
    }

    /// The present value at a JSON pointer; null if there is none.
    pub fn field(&self, object: &Value, pointer: &str) -> Value {
        self.api
            .get(object)
            .and_then(|latest| latest.pointer(pointer).cloned())
            .unwrap_or_default()
    }

    pub fn delete(&self, object: &Value) {
        self.api.delete(object, Cascade::Background);
    }

    /// Deletes the namespace, and waits for its controller's first pass.
    pub fn delete_namespace(&self) {
        if self.api.is_live(&self.namespace) {
            self.delete(&self.namespace);
        }
        eventually("the namespace is examined", || {
            self.field(&self.namespace, "/status/conditions").is_array()
        });
    }

    /// Forces the namespace away over its deleted content, which stays in etcd.
    pub fn force_namespace_away(&self) {
        self.delete_namespace();
        self.api.finalize_namespace(&self.namespace, &[]);
        self.api.await_gone(&self.namespace);
    }
}

/// The arguments that name an object, such as `deployment.apps/web -n shop`.
pub fn target(object: &Value) -> String {
    let group = text(&object["apiVersion"])
        .split_once('/')
        .map(|(group, _)| format!(".{group}"))
        .unwrap_or_default();
    let name = format!(
        "{}{group}/{}",
        text(&object["kind"]).to_lowercase(),
        name_of(object)
    );
    match namespace_of(object) {
        "" => name,
        namespace => format!("{name} -n {namespace}"),
    }
}

/// As [`Run::causes`] and [`Run::states`] give it.
pub fn finding(code: &str, object: &Value) -> String {
    format!("{code} {}", label(object))
}
