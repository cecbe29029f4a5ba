//! An operator with all that it is installed with.

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[derive(Clone)]
pub struct Operator {
    name: String,
    namespace: String,
    /// `None` is the whole cluster.
    watches: Option<String>,
    is_bound: bool,
    health: Health,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Running,
    ScaledToZero,
    CrashLooping,
    /// Its Pod is ready, and no longer renews the Lease.
    Frozen,
}

/// `acme-operator` in `acme-system`, which runs and serves [`CLEANUP`] in the whole cluster. Its
/// Pod is `NAME-1-a`.
pub fn operator() -> Operator {
    let (name, namespace) = ("acme-operator".to_owned(), "acme-system".to_owned());
    Operator {
        name,
        namespace,
        watches: None,
        is_bound: true,
        health: Health::Running,
    }
}

impl Operator {
    pub fn named(self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self
        }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            ..self
        }
    }

    /// It has a Role and a RoleBinding there, and no rights elsewhere.
    pub fn for_namespace(self, namespace: &str) -> Self {
        Self {
            watches: Some(namespace.to_owned()),
            ..self
        }
    }

    pub fn without_binding(self) -> Self {
        Self {
            is_bound: false,
            ..self
        }
    }

    pub fn scaled_to_zero(self) -> Self {
        Self {
            health: Health::ScaledToZero,
            ..self
        }
    }

    pub fn crash_looping(self) -> Self {
        Self {
            health: Health::CrashLooping,
            ..self
        }
    }

    pub fn frozen(self) -> Self {
        Self {
            health: Health::Frozen,
            ..self
        }
    }

    fn workload(&self) -> Vec<Manifest> {
        let Self {
            name,
            namespace,
            health,
            ..
        } = self;
        let containers =
            json!([{"name": "manager", "image": format!("registry.example/{name}:1")}]);
        let spec = json!({
            "replicas": u8::from(*health != Health::ScaledToZero), "selector": {"matchLabels": {"app": name}},
            "template": {"spec": {"serviceAccountName": name, "containers": containers}},
        });
        let deployment = object("apps/v1", "Deployment", name)
            .within(namespace)
            .set("/spec", spec);
        let replicas = object("apps/v1", "ReplicaSet", &format!("{name}-1")).within(namespace);
        let pod = pod(&format!("{name}-1-a"))
            .within(namespace)
            .labelled("app", name)
            .controlled_by(&replicas);
        let pod = pod
            .set("/spec/serviceAccountName", name.as_str())
            .set("/spec/containers", containers);
        let crash = json!({"name": "manager", "restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
        let pod = match health {
            Health::Running | Health::Frozen => Some(pod),
            Health::CrashLooping => Some(pod.failing().push("/status/containerStatuses", crash)),
            Health::ScaledToZero => None,
        };
        [replicas.controlled_by(&deployment), deployment]
            .into_iter()
            .chain(pod)
            .collect()
    }

    fn rights(&self) -> Vec<Manifest> {
        let (name, home) = (&self.name, self.watches.as_deref().unwrap_or_default());
        let kind = if self.watches.is_some() {
            "Role"
        } else {
            "ClusterRole"
        };
        let rule = json!({"apiGroups": [GROUP], "resources": ["widgets", "widgets/status"], "verbs": ["*"]});
        let role = object(RBAC, kind, name).within(home).push("/rules", rule);
        let binding = object(RBAC, &format!("{kind}Binding"), name)
            .within(home)
            .set("/roleRef", json!({"kind": kind, "name": name}))
            .push(
                "/subjects",
                json!({"kind": "ServiceAccount", "name": name, "namespace": self.namespace}),
            );
        let account = object("v1", "ServiceAccount", name).within(&self.namespace);
        [account, role]
            .into_iter()
            .chain(self.is_bound.then_some(binding))
            .collect()
    }
}

impl IntoIterator for Operator {
    type Item = Manifest;
    type IntoIter = std::vec::IntoIter<Manifest>;

    fn into_iter(self) -> Self::IntoIter {
        let renewed_ago = if self.health == Health::Running {
            2
        } else {
            DAY
        };
        let lease = lease(
            &format!("{}.{GROUP}", self.name),
            &format!("{}-1-a_0", self.name),
            renewed_ago,
        );
        [
            self.workload(),
            self.rights(),
            vec![lease.within(&self.namespace)],
        ]
        .concat()
        .into_iter()
    }
}
