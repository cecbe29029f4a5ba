//! The fields that attribution reads. A snapshot keeps only the fields that some module declares,
//! so a field that is read in this folder must be listed here.

use crate::api::{AppliesTo, Fields, Type};

const WORKLOAD: &[&str] = &[
    "/spec/replicas",
    "/spec/selector",
    "/status",
    "/spec/template/metadata/labels",
    "/spec/template/spec/serviceAccountName",
    "/spec/template/spec/containers/*/name",
    "/spec/template/spec/containers/*/image",
    "/spec/template/spec/containers/*/command/0",
];

/// Named on its own, because `index.rs` checks that a saved snapshot has kept these.
pub const CRON_JOB: Fields = Fields::of(
    Type::CRON_JOB,
    &[
        "/spec/suspend",
        "/spec/jobTemplate/spec/template/spec/serviceAccountName",
        "/spec/jobTemplate/spec/template/spec/containers/*/name",
        "/spec/jobTemplate/spec/template/spec/containers/*/image",
        "/spec/jobTemplate/spec/template/spec/containers/*/command/0",
    ],
);

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::DEPLOYMENT, WORKLOAD),
    Fields::of(Type::STATEFUL_SET, WORKLOAD),
    Fields::of(Type::DAEMON_SET, WORKLOAD),
    CRON_JOB,
    Fields::of(
        Type::POD,
        &[
            "/metadata/annotations/kubernetes.io~1config.mirror",
            "/spec/serviceAccountName",
            "/spec/containers/*/name",
            "/spec/containers/*/image",
            "/spec/containers/*/command/0",
        ],
    ),
    Fields::of(Type::LEASE, &["/spec"]),
    Fields::of(Type::ROLE, &["/rules"]),
    Fields::of(Type::CLUSTER_ROLE, &["/rules", "/aggregationRule"]),
    Fields::of(Type::ROLE_BINDING, &["/roleRef", "/subjects"]),
    Fields::of(Type::CLUSTER_ROLE_BINDING, &["/roleRef", "/subjects"]),
    Fields::of(Type::GATEWAY_CLASS, &["/spec/controllerName"]),
    Fields::of(Type::CSI_NODE, &["/spec/drivers/*/name"]),
    Fields::of(Type::VOLUME, &["/spec/csi/driver"]),
    Fields::of(Type::VOLUME_ATTACHMENT, &["/spec/attacher"]),
    Fields::of(Type::SNAPSHOT_CONTENT, &["/spec/driver"]),
    Fields(
        AppliesTo::ANY,
        &[
            "/metadata/annotations/meta.helm.sh~1*",
            "/metadata/annotations/pv.kubernetes.io~1provisioned-by",
        ],
    ),
];
