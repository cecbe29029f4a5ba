//! A Helm release: the objects and hooks that its record lists, and the annotations that Helm puts
//! on its objects. Helm stores one record for each revision, in a Secret or a ConfigMap.

use serde::{Deserialize, Serialize};

use crate::api::{AppliesTo, Fields, Name, Object, Type};

pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// Marks a hook. Helm does not put the next two annotations on one.
pub const HOOK: &str = "helm.sh/hook";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

pub const TRACKED_BY_ARGO_CD_FIELD: &str = "/metadata/annotations/argocd.argoproj.io~1tracking-id";

pub const FIELDS: &[Fields] = &[
    Fields(
        AppliesTo::ANY,
        &[
            "/metadata/annotations/helm.sh~1resource-policy",
            "/metadata/annotations/meta.helm.sh~1*",
            "/metadata/annotations/helm.sh~1hook",
            TRACKED_BY_ARGO_CD_FIELD,
        ],
    ),
    Fields::of(Type::JOB, &["/spec/selector", "/status/conditions"]),
];

/// The parts of Helm's record that are kept. Saved snapshots hold the record in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseRecord {
    /// In Helm's words, such as `deployed`.
    pub status: Name,
    pub manifest: Vec<ManifestEntry>,
    /// Only the hooks that an uninstall runs.
    pub hooks: Vec<HelmHook>,
    /// Whether Helm 4 or later wrote this revision, and so is taken to uninstall it too.
    #[serde(
        rename = "byHelm4",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_by_helm_4: bool,
    /// The chart's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<Name>,
    /// The names of the CRDs in the chart's `crds/`, which Helm installs and never deletes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<Name>,
}

/// One object that the release's manifest lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ManifestEntry {
    pub api_version: Name,
    pub kind: Name,
    pub namespace: Option<Name>,
    pub name: Name,
    /// Whether the manifest tells Helm to leave the object, with `helm.sh/resource-policy` at the
    /// top of its document. On an item of a List, that annotation does nothing.
    pub keep: bool,
    /// For an item of a List, the List's kind, by which Helm sorts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list_kind: Option<Name>,
}

/// An object, usually a Job, that Helm creates and waits for during an uninstall.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HelmHook {
    pub object: ManifestEntry,
    /// `pre-delete`, `post-delete` or both.
    pub events: Vec<Name>,
    /// Whether Helm first deletes the object that an earlier run of the hook left.
    pub replaces: bool,
    /// When Helm started the hook, in Unix time. `None` unless it was started and no end is
    /// recorded.
    pub running_since: Option<i64>,
}

impl HelmHook {
    pub fn is_pre_delete(&self) -> bool {
        self.events.iter().any(|event| event == "pre-delete")
    }
}

/// Where Helm stores its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Driver {
    Secret,
    ConfigMap,
}

impl Driver {
    /// Helm's default comes first.
    pub const ALL: [Self; 2] = [Self::Secret, Self::ConfigMap];

    pub fn stores_in(self) -> Type {
        match self {
            Self::Secret => Type::SECRET,
            Self::ConfigMap => Type::CONFIG_MAP,
        }
    }
}

/// Whether this is one of Helm's annotations that this module reads. Those are kept at every depth.
pub fn is_mark(key: &str) -> bool {
    [RESOURCE_POLICY, HOOK, RELEASE_NAME, RELEASE_NAMESPACE].contains(&key)
}

/// Whether the object in the cluster has `helm.sh/resource-policy`. An uninstall leaves an object
/// whatever the policy's value is.
pub fn is_kept_by_helm(object: &Object) -> bool {
    object.annotation(RESOURCE_POLICY).is_some()
}

/// Argo CD renders a chart and applies the result itself, so such an object has no release.
pub fn is_tracked_by_argo_cd(object: &Object) -> bool {
    object
        .annotation("argocd.argoproj.io/tracking-id")
        .is_some()
}

/// The name and the namespace of the release that the object's annotations name.
pub fn of(object: &Object) -> Option<(&str, &str)> {
    object
        .annotation(RELEASE_NAME)
        .zip(object.annotation(RELEASE_NAMESPACE))
}

/// The name of the release of which this Secret or ConfigMap is a record.
pub fn recorded_in(object: &Object) -> Option<&str> {
    let is_record = object.resource.holds_data() && object.labels.get("owner") == Some("helm");
    object.labels.get("name").filter(|_| is_record)
}

/// Checks a release's name by Helm's rule. A name that passes is safe in a label selector, and as
/// an argument of a command.
pub fn parse_name(name: &str) -> Result<Name, &'static str> {
    let is_alphanumeric =
        |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_alphanumeric)
            && label.ends_with(is_alphanumeric)
            && label
                .chars()
                .all(|character| is_alphanumeric(character) || character == '-')
    };
    if name.len() <= 53 && name.split('.').all(is_label) {
        Ok(name.into())
    } else {
        Err(
            "a release's name has at most 53 lower-case letters, digits, `-` and `.`; \
             `helm list` shows the names",
        )
    }
}
