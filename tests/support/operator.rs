//! A stand-in operator, laid out as kubebuilder would install it.

use std::time::Duration;

use serde_json::{Value, json};

use super::node::ready_pods;
use super::objects::*;
use super::{Api, CRASH_FLAG, ControlPlane, Election, Node, Refusal, Ticker, eventually};

/// controller-runtime's default.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperatorState {
    Running,
    ScaledToZero,
    CrashLooping,
}

/// What an operator does about a deleted object that has its finalizer.
pub enum CleanUp {
    /// Removes the finalizer.
    Done,
    /// Keeps it, and says why in a condition and an Event.
    Failed(String),
    /// Keeps it in silence.
    Skipped,
}

#[derive(Clone)]
pub struct OperatorSpec {
    /// Of the Deployment, its ServiceAccount, its roles and their bindings.
    pub name: String,
    /// Created if it is missing.
    pub namespace: String,
    /// The type that it serves, whose CRD must exist.
    pub group: String,
    pub kind: String,
    pub finalizer: String,
    /// Its field manager.
    pub manager: String,
    pub state: OperatorState,
    /// Gets the operator's own client.
    pub clean_up: fn(&Api, &Value) -> CleanUp,
}

impl OperatorSpec {
    /// A healthy `NAME-operator` in `NAME-system`, which serves `GROUP/cleanup`.
    pub fn new(name: &str, group: &str, kind: &str) -> Self {
        Self {
            name: format!("{name}-operator"),
            namespace: format!("{name}-system"),
            group: group.into(),
            kind: kind.into(),
            finalizer: format!("{group}/cleanup"),
            manager: "manager".into(),
            state: OperatorState::Running,
            clean_up: |_, _| CleanUp::Done,
        }
    }

    fn manifest(&self, node: &str) -> Vec<Value> {
        let Self {
            name,
            namespace,
            group,
            ..
        } = self;
        let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
        let rule = |group: &str, resource: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        let election = role(namespace, name, Election::rules());
        let plural = format!("{}s", self.kind.to_lowercase());
        let rules = json!([
            rule(group, &plural, &["get", "list", "watch", "update", "patch"]),
            rule(group, &format!("{plural}/status"), &["update", "patch"]),
            rule("", "events", &["create", "patch"]),
            rule("", "secrets", &["get"]),
        ]);
        let work = role("", name, rules);
        let flag = if self.state == OperatorState::CrashLooping {
            CRASH_FLAG
        } else {
            "--leader-elect"
        };
        let container = json!({
            "name": "manager", "image": format!("registry.example/{name}:1.0"),
            "command": [format!("/{}", self.manager)], "args": [flag],
        });
        let pod_spec =
            json!({"nodeName": node, "serviceAccountName": name, "containers": [container]});
        let replicas = u8::from(self.state != OperatorState::ScaledToZero);
        vec![
            object("v1", "ServiceAccount", namespace, name),
            binding(namespace, name, &election, account.clone()),
            election,
            binding("", name, &work, account),
            work,
            with(
                workload("Deployment", namespace, name, pod_spec),
                json!({"spec": {"replicas": replicas}}),
            ),
        ]
    }
}

/// While this value lives and its Deployment has a ready Pod, it renews a Lease and finalizes its
/// objects. It acts as its ServiceAccount, so RBAC applies, and it exits if it loses its
/// [`Election`].
pub struct Operator {
    pub spec: OperatorSpec,
    /// What was installed, but for the namespace and the Lease.
    pub manifest: Vec<Value>,
    pub deployment: Value,
    /// The node of its own that it runs on.
    pub node: Node,
    lease: Value,
    api: Api,
    _process: Ticker,
}

impl Operator {
    /// Returns once the operator is in `spec.state`.
    pub fn install(plane: &ControlPlane, spec: OperatorSpec) -> Self {
        let api = plane.api();
        let node = Node::start(plane, &format!("node-{:08x}", fastrand::u32(..)));
        if api.is_gone(&object("v1", "Namespace", "", &spec.namespace)) {
            api.create_namespace(&spec.namespace);
        }
        let manifest = spec.manifest(node.name());
        let deployment = manifest
            .iter()
            .map(|object| api.create(object))
            .collect::<Vec<_>>()
            .pop()
            .unwrap();
        let lease = api.as_manager(&spec.manager).create(&with(
            object(
                "coordination.k8s.io/v1",
                "Lease",
                &spec.namespace,
                &format!("5e1ec7ed.{}", spec.group),
            ),
            json!({"spec": {
                "holderIdentity": format!("{}-7c9d6b5f4-q8w2z_0", spec.name),
                "leaseDurationSeconds": 30, "renewTime": micro_time_ago(900),
            }}),
        ));
        let process = run(&api, spec.clone(), lease.clone());
        let operator = Self {
            spec,
            manifest,
            deployment,
            node,
            lease,
            api,
            _process: process,
        };
        match operator.spec.state {
            OperatorState::Running => operator.await_leading(),
            OperatorState::ScaledToZero => {}
            OperatorState::CrashLooping => eventually("the operator crashes", || {
                let pods = operator.api.list("v1", "Pod", &operator.spec.namespace);
                pods.iter().any(|pod| {
                    pod["status"]["containerStatuses"][0]["lastState"]["terminated"].is_object()
                })
            }),
        }
        operator
    }

    /// Adds the operator's finalizer, under its field manager.
    pub fn hold(&self, object: &Value) -> Value {
        self.api
            .as_manager(&self.spec.manager)
            .hold(object, &self.spec.finalizer)
    }

    /// Scales it to 1, and returns once it works.
    pub fn scale_up(&self) {
        self.api
            .patch(&self.deployment, json!({"spec": {"replicas": 1}}));
        self.await_leading();
    }

    fn await_leading(&self) {
        eventually("the operator leads", || {
            self.api
                .get(&self.lease)
                .is_some_and(|lease| lease["spec"] != self.lease["spec"])
                && self
                    .api
                    .get(&self.deployment)
                    .is_some_and(|deployment| deployment["status"]["readyReplicas"] == 1)
        });
    }
}

fn run(admin: &Api, spec: OperatorSpec, lease: Value) -> Ticker {
    let admin = admin.clone();
    let own = admin.as_manager(&spec.manager).as_user(&format!(
        "system:serviceaccount:{}:{}",
        spec.namespace, spec.name
    ));
    let mut election = Election::new(lease, RENEW_DEADLINE);
    Ticker::start(move || {
        let Some(pod) = ready_pods(&admin, &spec.namespace, &spec.name).pop() else {
            return;
        };
        if !election.attend(&own, &pod) {
            return;
        }
        for object in own
            .try_list(&format!("{}/v1", spec.group), &spec.kind, "", "")
            .unwrap_or_default()
        {
            if is_deleted(&object) && finalizers_of(&object).contains(&spec.finalizer.as_str()) {
                // What fails is tried again in the next round.
                let _ = finalize(&own, &spec, &object);
            }
        }
    })
}

fn finalize(api: &Api, spec: &OperatorSpec, object: &Value) -> Result<(), Refusal> {
    match (spec.clean_up)(&api.cleaning_up(object), object) {
        CleanUp::Done => {
            api.try_release(object, &spec.finalizer)?;
        }
        CleanUp::Failed(message) if object["status"]["conditions"][0]["message"] != message => {
            // A terminating namespace accepts no Event.
            let _ = api.try_warn(object, "CleanUpFailed", &message);
            let condition = json!({
                "type": "Ready", "status": "False", "reason": "CleanUpFailed", "message": message,
                "lastTransitionTime": time_ago(0),
            });
            api.try_send(
                "PATCH",
                object,
                "/status",
                Some(&json!({"status": {"conditions": [condition]}})),
            )?;
        }
        CleanUp::Failed(_) | CleanUp::Skipped => {}
    }
    Ok(())
}
