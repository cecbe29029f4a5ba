//! Kubernetes' own types: constants for those that the rules name, and a table of those that every
//! cluster serves. The table stands in for discovery when the objects come from a dump.

use super::Resource;
use crate::api::Name;

/// A resource type in any version, known at compile time. Compare [`Resource`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub group: &'static str,
    pub plural: &'static str,
}

const fn of(group: &'static str, plural: &'static str) -> Type {
    Type { group, plural }
}

const ADMISSION: &str = "admissionregistration.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";
const STORAGE: &str = "storage.k8s.io";

impl Type {
    pub const API_SERVICE: Self = of("apiregistration.k8s.io", "apiservices");
    pub const ATTRIBUTES_CLASS: Self = of(STORAGE, "volumeattributesclasses");
    pub const CLAIM: Self = of("", "persistentvolumeclaims");
    pub const CLUSTER_ROLE: Self = of(RBAC, "clusterroles");
    pub const CLUSTER_ROLE_BINDING: Self = of(RBAC, "clusterrolebindings");
    pub const CONFIG_MAP: Self = of("", "configmaps");
    pub const CRD: Self = of("apiextensions.k8s.io", "customresourcedefinitions");
    pub const CRON_JOB: Self = of("batch", "cronjobs");
    pub const CSI_DRIVER: Self = of(STORAGE, "csidrivers");
    pub const CSI_NODE: Self = of(STORAGE, "csinodes");
    pub const DAEMON_SET: Self = of("apps", "daemonsets");
    pub const DEPLOYMENT: Self = of("apps", "deployments");
    pub const DISRUPTION_BUDGET: Self = of("policy", "poddisruptionbudgets");
    pub const ENDPOINTS: Self = of("", "endpoints");
    pub const ENDPOINT_SLICE: Self = of("discovery.k8s.io", "endpointslices");
    pub const EVENT: Self = of("", "events");
    pub const GATEWAY_CLASS: Self = of("gateway.networking.k8s.io", "gatewayclasses");
    pub const GROUP_SNAPSHOT_CONTENT: Self = of(
        "groupsnapshot.storage.k8s.io",
        "volumegroupsnapshotcontents",
    );
    pub const IP_ADDRESS: Self = of("networking.k8s.io", "ipaddresses");
    pub const JOB: Self = of("batch", "jobs");
    pub const LEASE: Self = of("coordination.k8s.io", "leases");
    pub const MUTATING_POLICY: Self = of(ADMISSION, "mutatingadmissionpolicies");
    pub const MUTATING_POLICY_BINDING: Self = of(ADMISSION, "mutatingadmissionpolicybindings");
    pub const MUTATING_WEBHOOKS: Self = of(ADMISSION, "mutatingwebhookconfigurations");
    pub const NAMESPACE: Self = of("", "namespaces");
    pub const NODE: Self = of("", "nodes");
    pub const POD: Self = of("", "pods");
    pub const POD_GROUP: Self = of("scheduling.k8s.io", "podgroups");
    pub const POLICY: Self = of(ADMISSION, "validatingadmissionpolicies");
    pub const POLICY_BINDING: Self = of(ADMISSION, "validatingadmissionpolicybindings");
    pub const PROJECT: Self = of("project.openshift.io", "projects");
    pub const REPLICA_SET: Self = of("apps", "replicasets");
    pub const RESOURCE_CLAIM: Self = of("resource.k8s.io", "resourceclaims");
    pub const ROLE: Self = of(RBAC, "roles");
    pub const ROLE_BINDING: Self = of(RBAC, "rolebindings");
    pub const SECRET: Self = of("", "secrets");
    pub const SERVICE: Self = of("", "services");
    pub const SERVICE_ACCOUNT: Self = of("", "serviceaccounts");
    pub const SERVICE_CIDR: Self = of("networking.k8s.io", "servicecidrs");
    pub const SNAPSHOT_CONTENT: Self = of("snapshot.storage.k8s.io", "volumesnapshotcontents");
    pub const STATEFUL_SET: Self = of("apps", "statefulsets");
    pub const VALIDATING_WEBHOOKS: Self = of(ADMISSION, "validatingwebhookconfigurations");
    pub const VOLUME: Self = of("", "persistentvolumes");
    pub const VOLUME_ATTACHMENT: Self = of(STORAGE, "volumeattachments");

    /// The types that stand for a snapshot in a storage system.
    pub const STORED_SNAPSHOTS: [Self; 2] = [Self::SNAPSHOT_CONTENT, Self::GROUP_SNAPSHOT_CONTENT];
    pub const WORKLOADS: [Self; 3] = [Self::DEPLOYMENT, Self::STATEFUL_SET, Self::DAEMON_SET];
    pub const WEBHOOKS: [Self; 2] = [Self::MUTATING_WEBHOOKS, Self::VALIDATING_WEBHOOKS];

    pub fn is_built_in(self) -> bool {
        is_built_in_group(self.group)
    }
}

/// An API version, its namespaced kinds and its cluster-scoped ones. Short names follow a colon,
/// and `*` marks the category `all`.
const SERVED: &[(&str, &str, &str)] = &[
    (
        "v1",
        "ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits PersistentVolumeClaim:pvc \
         *Pod:po PodTemplate *ReplicationController:rc ResourceQuota:quota Secret \
         ServiceAccount:sa *Service:svc",
        "Namespace:ns Node:no PersistentVolume:pv",
    ),
    ("apiregistration.k8s.io/v1", "", "APIService"),
    (
        "apps/v1",
        "ControllerRevision *DaemonSet:ds *Deployment:deploy *ReplicaSet:rs *StatefulSet:sts",
        "",
    ),
    ("events.k8s.io/v1", "Event", ""),
    ("autoscaling/v2", "*HorizontalPodAutoscaler:hpa", ""),
    ("autoscaling/v1", "*HorizontalPodAutoscaler:hpa", ""),
    ("batch/v1", "*CronJob:cj *Job", ""),
    (
        "certificates.k8s.io/v1",
        "",
        "CertificateSigningRequest:csr",
    ),
    (
        "networking.k8s.io/v1",
        "Ingress:ing NetworkPolicy:netpol",
        "IngressClass IPAddress:ip ServiceCIDR",
    ),
    ("policy/v1", "PodDisruptionBudget:pdb", ""),
    (
        "rbac.authorization.k8s.io/v1",
        "RoleBinding Role",
        "ClusterRoleBinding ClusterRole",
    ),
    (
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass:sc VolumeAttachment VolumeAttributesClass:vac",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
    (
        "apiextensions.k8s.io/v1",
        "",
        "CustomResourceDefinition:crd:crds",
    ),
    ("scheduling.k8s.io/v1", "", "PriorityClass:pc"),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    (
        "resource.k8s.io/v1",
        "ResourceClaim ResourceClaimTemplate",
        "DeviceClass ResourceSlice",
    ),
    (
        "flowcontrol.apiserver.k8s.io/v1",
        "",
        "FlowSchema PriorityLevelConfiguration",
    ),
];

/// Whether the API group is Kubernetes' own, and not that of a CRD or an aggregated API.
pub fn is_built_in_group(group: &str) -> bool {
    // No CRD may have a group without a dot.
    !group.contains('.')
        || SERVED
            .iter()
            .any(|(api_version, ..)| super::split_api_version(api_version).0 == group)
}

/// The types that the cluster behind a dump is assumed to serve.
pub fn built_in_resources() -> Vec<Resource> {
    let mut resources = Vec::new();
    for (api_version, namespaced_kinds, cluster_kinds) in SERVED {
        for (kinds, namespaced) in [(namespaced_kinds, true), (cluster_kinds, false)] {
            for entry in kinds.split_whitespace() {
                let mut names = entry.trim_start_matches('*').split(':');
                let mut resource =
                    Resource::guessed(api_version, names.next().unwrap_or_default(), namespaced);
                resource.short_names = names.map(Name::from).collect();
                if entry.starts_with('*') {
                    resource.categories = vec!["all".into()];
                }
                resources.push(resource);
            }
        }
    }
    resources
}

impl Resource {
    /// A type that no discovery document describes, with the plural that convention would give it.
    pub fn guessed(api_version: &str, kind: &str, namespaced: bool) -> Self {
        let (group, version) = super::split_api_version(api_version);
        let guess = kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(
            group, version, kind,
        ));
        Self {
            group: group.into(),
            version: version.into(),
            plural: guess.plural.into(),
            singular: kind.to_lowercase().into(),
            kind: kind.into(),
            namespaced,
            listable: true,
            deletable: true,
            ..Self::default()
        }
    }
}
