//! Objects of each kind, healthy unless a modifier says otherwise.

use super::*;

pub const GROUP: &str = "acme.example";
pub const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";
/// Where the Services of webhooks, converters and aggregated APIs are.
pub const BACKENDS: &str = "backends";
/// Served only by a cluster that is given such an object.
pub const NEWER_ADMISSION: &str = "admissionregistration.k8s.io/v1beta1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

pub fn namespace(name: &str) -> Manifest {
    let namespace = object("v1", "Namespace", name)
        .cluster_scoped()
        .created_ago(60 * DAY);
    namespace
        .labelled("kubernetes.io/metadata.name", name)
        .set("/spec/finalizers", json!(["kubernetes"]))
}

pub fn config_map(name: &str) -> Manifest {
    object("v1", "ConfigMap", name)
}

pub fn secret(name: &str) -> Manifest {
    object("v1", "Secret", name)
}

pub fn cluster_role(name: &str) -> Manifest {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", name).cluster_scoped()
}

/// An object of [`GROUP`]. Its type is served whether or not the cluster is given a CRD.
pub fn custom(kind: &str, name: &str) -> Manifest {
    object(&format!("{GROUP}/v1"), kind, name)
}

/// A custom object with the finalizer that [`operator`] serves.
pub fn widget(name: &str) -> Manifest {
    custom("Widget", name).held_by(CLEANUP)
}

pub fn crd(kind: &str) -> Manifest {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = json!({
        "group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true}],
    });
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{GROUP}"),
    );
    crd.cluster_scoped()
        .created_ago(60 * DAY)
        .set("/spec", spec)
        .set("/status/storedVersions", json!(["v1"]))
}

pub fn lease(name: &str, holder: &str, renewed_ago: i64) -> Manifest {
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": ago(renewed_ago)});
    object("coordination.k8s.io/v1", "Lease", name).set("/spec", spec)
}

pub fn event(about: &Manifest, reason: &str, message: &str) -> Manifest {
    let namespace = about.text("/metadata/namespace");
    let involved = json!({
        "apiVersion": about.0["apiVersion"], "kind": about.0["kind"], "namespace": namespace, "name": about.name(),
        "uid": about.uid(),
    });
    let event = object("v1", "Event", &format!("{}.{reason}", about.name()));
    let event = event
        .within(if namespace.is_empty() {
            "default"
        } else {
            namespace
        })
        .set("/involvedObject", involved);
    event
        .set("/type", "Warning")
        .set("/reason", reason)
        .set("/message", message)
        .set("/lastTimestamp", ago(MINUTE))
}

/// A ready Pod on the Node `worker`, which every cluster has unless it is given its own.
pub fn pod(name: &str) -> Manifest {
    let spec = json!({"nodeName": "worker", "terminationGracePeriodSeconds": 30, "containers": [{"name": "main"}]});
    object("v1", "Pod", name)
        .set("/spec", spec)
        .set("/status/phase", "Running")
        .condition("Ready", "True", "")
}

pub fn node(name: &str) -> Manifest {
    object("v1", "Node", name)
        .cluster_scoped()
        .condition("Ready", "True", "")
}

/// A bound claim that only one node may write to. [`volume`] makes its volume.
pub fn claim(name: &str) -> Manifest {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "volumeName": format!("pv-{name}")});
    let claim = object("v1", "PersistentVolumeClaim", name).held_by(CLAIM_PROTECTION);
    claim.set("/spec", spec).set("/status/phase", "Bound")
}

pub fn volume(claim: &Manifest, reclaim_policy: &str) -> Manifest {
    let bound_to = json!({"namespace": claim.text("/metadata/namespace"), "name": claim.name(), "uid": claim.uid()});
    let volume = object("v1", "PersistentVolume", claim.text("/spec/volumeName")).cluster_scoped();
    let spec = json!({"claimRef": bound_to, "persistentVolumeReclaimPolicy": reclaim_policy});
    volume
        .held_by(VOLUME_PROTECTION)
        .set("/spec", spec)
        .set("/status/phase", "Bound")
}

/// A Service in [`BACKENDS`] with no Pod behind it.
pub fn service(name: &str) -> Manifest {
    object("v1", "Service", name)
        .within(BACKENDS)
        .set("/spec/selector/app", name)
}

/// A Service in [`BACKENDS`] and a ready Pod behind it.
pub fn backend(name: &str) -> [Manifest; 2] {
    [
        service(name),
        pod(name).within(BACKENDS).labelled("app", name),
    ]
}

fn served_by(name: &str) -> Value {
    json!({"namespace": BACKENDS, "name": name})
}

fn rule(operation: &str, resource: &str) -> Value {
    json!({"operations": [operation], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]})
}

/// A configuration whose one webhook, `NAME.example`, fails closed and calls the Service of the
/// same name.
pub fn webhook(name: &str, operation: &str, resource: &str) -> Manifest {
    let webhook = json!({
        "name": format!("{name}.example"), "failurePolicy": "Fail", "clientConfig": {"service": served_by(name)},
        "rules": [rule(operation, resource)],
    });
    object(ADMISSION, "ValidatingWebhookConfiguration", name)
        .cluster_scoped()
        .push("/webhooks", webhook)
}

/// A ValidatingAdmissionPolicy, and the binding that enforces it.
pub fn policy(name: &str, operation: &str, resource: &str, expression: &str) -> [Manifest; 2] {
    let constraints = json!({"resourceRules": [rule(operation, resource)]});
    let policy =
        json!({"matchConstraints": constraints, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ]
    .map(|(kind, spec)| {
        object(ADMISSION, kind, name)
            .cluster_scoped()
            .set("/spec", spec)
    })
}

/// The available API `NAME.example/v1`, behind the Service of that name.
pub fn api_service(name: &str) -> Manifest {
    let spec =
        json!({"group": format!("{name}.example"), "version": "v1", "service": served_by(name)});
    let api = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        &format!("v1.{name}.example"),
    );
    api.cluster_scoped()
        .set("/spec", spec)
        .condition("Available", "True", "")
}

impl Manifest {
    /// Of a Pod.
    pub fn on_node(self, node: &str) -> Self {
        self.set("/spec/nodeName", node)
    }

    /// Of a Pod.
    pub fn mounting(self, claim: &str) -> Self {
        self.push(
            "/spec/volumes",
            json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}),
        )
    }

    /// Of a Pod.
    pub fn finished(self) -> Self {
        self.set("/status/phase", "Succeeded").failing()
    }

    /// Of a Node.
    pub fn silent(self) -> Self {
        self.set("/status/conditions/0/status", "Unknown")
            .set("/status/conditions/0/lastTransitionTime", ago(DAY))
    }

    /// A Pod that is not ready, or an APIService that is not available.
    pub fn failing(self) -> Self {
        self.set("/status/conditions/0/status", "False")
    }

    /// Of a CRD: it also serves `v2`, which it prefers, through the Service of this name.
    pub fn converted_by(self, service: &str) -> Self {
        let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": served_by(service)}}});
        self.push("/spec/versions", json!({"name": "v2", "served": true}))
            .set("/spec/conversion", conversion)
    }

    /// Of a webhook configuration: a fix's bypass, which runs out this many seconds from now.
    pub fn bypassed_until(self, seconds: i64) -> Self {
        let name = format!("why-stuck/bypass-until-{}-0", unix_time_in(seconds));
        let expression = r#"oldObject == null || !(oldObject.metadata.uid in ["some-uid"])"#;
        self.push(
            "/webhooks/0/matchConditions",
            json!({"name": name, "expression": expression}),
        )
    }

    /// Of a Namespace: a fix made it, for this many more seconds.
    pub fn temporary_until(self, seconds: i64) -> Self {
        self.annotated(
            "why-stuck/temporary-until",
            &unix_time_in(seconds).to_string(),
        )
    }
}

fn unix_time_in(seconds: i64) -> i64 {
    NOW.parse::<jiff::Timestamp>().unwrap().as_second() + seconds
}
