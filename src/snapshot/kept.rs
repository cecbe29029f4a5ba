//! What is kept of an object. Everything is dropped unless it is listed here, so that neither memory nor a saved
//! snapshot holds data, env values, arguments or copies of a manifest.

use serde_json::{Map, Value};

use crate::api::{Json, Object, Type};
use crate::catalogue;
use crate::change::marker;

const POD_SPEC: &[&str] = &["serviceAccountName", "containers/*/name", "containers/*/image", "containers/*/command/0"];

const POD: &[&str] = &[
    "spec/nodeName",
    "spec/terminationGracePeriodSeconds",
    "spec/volumes/*/name",
    "spec/volumes/*/persistentVolumeClaim/claimName",
    "spec/volumes/*/ephemeral/volumeClaimTemplate/spec/accessModes",
    "status/phase",
    "status/conditions",
    "status/containerStatuses/*/name",
    "status/containerStatuses/*/state/waiting",
    "status/containerStatuses/*/restartCount",
    "status/initContainerStatuses/*/name",
    "status/initContainerStatuses/*/state/waiting",
    "status/initContainerStatuses/*/restartCount",
];

const WORKLOAD: &[&str] = &["spec/replicas", "spec/selector", "status"];

const WEBHOOKS: &[&str] = &[
    "webhooks/*/name",
    "webhooks/*/clientConfig/service",
    "webhooks/*/rules",
    "webhooks/*/failurePolicy",
    "webhooks/*/matchPolicy",
    "webhooks/*/namespaceSelector",
    "webhooks/*/objectSelector",
    "webhooks/*/matchConditions",
];

const KEPT: &[(Type, &[&str])] = &[
    (Type::POD, POD),
    (Type::DEPLOYMENT, WORKLOAD),
    (Type::STATEFUL_SET, WORKLOAD),
    (Type::DAEMON_SET, WORKLOAD),
    (Type::JOB, &["spec/managedBy"]),
    (Type::NAMESPACE, &["spec", "status"]),
    (Type::NODE, &["spec/taints", "status/conditions"]),
    (Type::SERVICE, &["spec/type", "spec/selector", "spec/loadBalancerClass", "status/conditions"]),
    (Type::ENDPOINT_SLICE, &["endpoints/*/conditions"]),
    (
        Type::EVENT,
        &[
            "involvedObject",
            "type",
            "reason",
            "message",
            "source/component",
            "reportingComponent",
            "lastTimestamp",
            "eventTime",
            "series",
        ],
    ),
    (Type::LEASE, &["spec"]),
    (Type::ROLE, &["rules"]),
    (Type::CLUSTER_ROLE, &["rules", "aggregationRule"]),
    (Type::ROLE_BINDING, &["roleRef", "subjects"]),
    (Type::CLUSTER_ROLE_BINDING, &["roleRef", "subjects"]),
    (Type::VALIDATING_WEBHOOKS, WEBHOOKS),
    (Type::MUTATING_WEBHOOKS, WEBHOOKS),
    (
        Type::POLICY,
        &["spec/matchConstraints", "spec/matchConditions", "spec/validations/*/expression", "spec/variables"],
    ),
    (Type::POLICY_BINDING, &["spec/policyName", "spec/validationActions", "spec/matchResources"]),
    (Type::API_SERVICE, &["spec/service", "spec/group", "spec/version", "status"]),
    (
        Type::CRD,
        &[
            "spec/group",
            "spec/names",
            "spec/scope",
            "spec/versions/*/name",
            "spec/versions/*/served",
            "spec/versions/*/storage",
            "spec/conversion/strategy",
            "spec/conversion/webhook/clientConfig/service",
            "status/conditions",
            "status/storedVersions",
        ],
    ),
    (
        Type::CLAIM,
        &[
            "spec/accessModes",
            "spec/volumeName",
            "spec/volumeAttributesClassName",
            "spec/dataSource",
            "status/phase",
            "status/currentVolumeAttributesClassName",
        ],
    ),
    (
        Type::VOLUME,
        &[
            "spec/claimRef",
            "spec/csi/driver",
            "spec/csi/volumeHandle",
            "spec/persistentVolumeReclaimPolicy",
            "spec/volumeAttributesClassName",
            "status/phase",
        ],
    ),
    (
        Type::VOLUME_ATTACHMENT,
        &["spec/attacher", "spec/nodeName", "spec/source/persistentVolumeName", "status/detachError"],
    ),
    (Type::CSI_NODE, &["spec/drivers/*/name"]),
    (Type::RESOURCE_CLAIM, &["status/reservedFor"]),
    (Type::SERVICE_CIDR, &["spec/cidrs"]),
    (Type::IP_ADDRESS, &["spec/parentRef"]),
    (Type::DISRUPTION_BUDGET, &["spec/selector", "status/disruptionsAllowed"]),
    (Type::SNAPSHOT, &["spec/source", "status/readyToUse", "status/error", "status/boundVolumeSnapshotContentName"]),
    (Type::SNAPSHOT_CONTENT, &["spec/volumeSnapshotRef", "spec/driver", "spec/deletionPolicy", "status/error"]),
    (Type::GATEWAY, &["spec/gatewayClassName"]),
];

/// What a controller may have to say about an object that it holds.
const HELD: &[&str] = &[
    "spec/paused",
    "spec/suspend",
    "spec/suspended",
    "status/conditions",
    "status/message",
    "status/nodeRef/name",
    "status/nodeName",
];

pub fn body(object: &Object, whole: &Value) -> Option<Value> {
    if object.resource.holds_data() {
        return None;
    }
    let mut kept = Value::Null;
    let mut keep =
        |path: &str| copy(whole, &mut kept, &path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>());
    for (_, paths) in KEPT.iter().filter(|(listed, _)| object.is(*listed)) {
        paths.iter().copied().for_each(&mut keep);
    }
    if object.is(Type::POD) {
        POD_SPEC.iter().for_each(|path| keep(&format!("spec/{path}")));
    } else if Type::WORKLOADS.iter().any(|workload| object.is(*workload)) {
        POD_SPEC.iter().for_each(|path| keep(&format!("spec/template/spec/{path}")));
        keep("spec/template/metadata/labels");
    }
    if !object.finalizers.is_empty() {
        HELD.iter().copied().for_each(&mut keep);
        let entries = object.finalizers.iter().filter_map(|finalizer| catalogue::find(finalizer));
        entries
            .flat_map(|entry| &entry.leaks)
            .filter(|leak| !leak.path.starts_with("/metadata"))
            .for_each(|leak| keep(&leak.path));
    }
    if !object.resource.is_built_in() {
        prerequisites(whole).iter().flat_map(|found| &found.paths).for_each(|path| keep(path));
    }
    kept.is_object().then_some(kept)
}

/// Copies what `path` leads to; `*` stands for each item of a list.
fn copy(from: &Value, to: &mut Value, path: &[&str]) {
    let Some((step, rest)) = path.split_first() else {
        *to = from.clone();
        return;
    };
    match from {
        Value::Array(items) => {
            let wanted = |index: usize| *step == "*" || step.parse() == Ok(index);
            if !to.is_array() {
                *to = Value::Array(Vec::new());
            }
            let Value::Array(copies) = to else { return };
            for (index, item) in items.iter().enumerate().filter(|(index, _)| wanted(*index)) {
                copies.resize(copies.len().max(index + 1), Value::Null);
                copy(item, &mut copies[index], rest);
            }
        }
        Value::Object(fields) => {
            let key = step.replace("~1", "/").replace("~0", "~");
            let Some(field) = fields.get(&key) else { return };
            let mut copied = to.get_mut(&key).map(Value::take).unwrap_or_default();
            copy(field, &mut copied, rest);
            if !copied.is_null() {
                if !to.is_object() {
                    *to = Value::Object(Map::new());
                }
                to[key] = copied;
            }
        }
        _ => {}
    }
}

pub fn keeps_annotation(key: &str) -> bool {
    is_pause_key(key)
        || key == marker::TEMPORARY_NAMESPACE
        || key.starts_with("meta.helm.sh/")
        || key == "pv.kubernetes.io/provisioned-by"
        || catalogue::names_a_leak(key)
}

pub fn is_pause_key(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    let is_pause =
        |word: &str| ["pause", "paused", "suspend", "suspended"].iter().any(|pause| word.eq_ignore_ascii_case(pause));
    let is_filler = |word: &str| word.starts_with("reconcil") || matches!(word, "operator" | "controller" | "is");
    name.split(['-', '_']).any(is_pause) && name.split(['-', '_']).all(|word| is_pause(word) || is_filler(word))
}

/// A Secret or ServiceAccount that a spec names by convention.
pub struct Prerequisite {
    pub wanted: Type,
    /// As people write it: `spec.auth.secretRef`.
    pub field: String,
    pub name: String,
    pub namespace: Option<String>,
    paths: Vec<String>,
}

pub fn prerequisites(object: &Value) -> Vec<Prerequisite> {
    let mut found = Vec::new();
    let mut open = vec![("/spec".to_owned(), object.at("/spec"))];
    while let Some((path, value)) = open.pop() {
        open.extend(value.list("").iter().enumerate().map(|(index, item)| (format!("{path}/{index}"), item)));
        for (key, field) in value.entries("") {
            let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            let key = key.to_ascii_lowercase();
            let wanted = if key.ends_with("secretref") && !key.contains("connection") {
                Type::SECRET
            } else if key == "serviceaccountname" {
                Type::SERVICE_ACCOUNT
            } else {
                // What a Pod template names is needed by those Pods, and not by the clean-up.
                if !key.contains("template") && !key.starts_with("env") && !key.ends_with("containers") {
                    open.push((path, field));
                }
                continue;
            };
            let Some(name) = field.some_text("").or(field.some_text("/name")).filter(|_| !field.flag("/optional"))
            else {
                continue;
            };
            found.push(Prerequisite {
                wanted,
                field: path[1..].replace('/', "."),
                name: name.to_owned(),
                namespace: field.some_text("/namespace").map(str::to_owned),
                paths: if field.is_string() {
                    vec![path]
                } else {
                    vec![format!("{path}/name"), format!("{path}/namespace")]
                },
            });
        }
    }
    found
}
