//! Objects that are only manifests, and so lack all that a cluster would add: a UID, a status, and
//! the finalizers of their controllers.

use super::{AppliesTo, Depth, Fields, Object, Type};

/// The label of an object that no manifest has, and that they imply, such as a Deployment's Pod or
/// the Secret that a custom resource refers to.
pub const ASSUMED_LABEL: &str = "why-stuck/assumed";

pub const HOOK_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
pub const ARGO_CD_HOOK: &str = "argocd.argoproj.io/hook";
pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
pub const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

pub const FIELDS: &[Fields] = &[
    Fields(
        AppliesTo::ANY,
        &[
            "/metadata/annotations/helm.sh~1hook-delete-policy",
            "/metadata/annotations/argocd.argoproj.io~1hook",
            "/metadata/annotations/argocd.argoproj.io~1sync-options",
            "/metadata/annotations/argocd.argoproj.io~1sync-wave",
            "/metadata/annotations/kustomize.toolkit.fluxcd.io~1prune",
        ],
    ),
    Fields::of(Type::JOB, &["/spec/template/spec/serviceAccountName"]),
];

impl Object {
    /// Whether it was read from a file, and has never been in a cluster.
    pub fn is_manifest(&self) -> bool {
        self.known_uid().is_none()
            && self.depth == Depth::Full
            && self.created.is_none()
            && self.deletion.is_none()
    }

    pub fn is_assumed(&self) -> bool {
        self.labels.get(ASSUMED_LABEL).is_some()
    }

    /// Whether it stands for the Pods of a workload that is only a manifest.
    pub fn is_assumed_pod(&self) -> bool {
        self.is(Type::POD) && self.is_assumed()
    }
}

/// The name for a finalizer that a manifest is presumed to get. `start` is a finalizer that the
/// catalogue knows, or `GROUP/`. No real finalizer has a `*`.
pub fn presumed_finalizer(start: &str) -> String {
    format!("{start}*")
}

/// What [`presumed_finalizer`] was given. `None` for a real finalizer.
pub fn start_of_presumed(finalizer: &str) -> Option<&str> {
    finalizer.strip_suffix('*')
}

pub fn is_presumed(finalizer: &str) -> bool {
    start_of_presumed(finalizer).is_some()
}

/// Whether an annotation's list, such as `pre-install, pre-delete`, has this item.
pub fn lists(annotation: Option<&str>, item: &str) -> bool {
    let mut items = annotation.into_iter().flat_map(|list| list.split(','));
    items.any(|listed| listed.trim().eq_ignore_ascii_case(item))
}
