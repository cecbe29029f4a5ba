//! A Helm release: what its record names, and how Helm marks its objects.

use serde::{Deserialize, Serialize};

use crate::api::{AppliesTo, Fields, Name, Object, Type};

pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

pub const FIELDS: &[Fields] = &[
    Fields(
        AppliesTo::ANY,
        &[
            "/metadata/annotations/helm.sh~1resource-policy",
            "/metadata/annotations/meta.helm.sh~1*",
        ],
    ),
    Fields::of(Type::JOB, &["/spec/selector", "/status/conditions"]),
];

/// All that is kept of a record. Saved snapshots hold it in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseRecord {
    /// In Helm's words, such as `deployed`.
    pub status: Name,
    pub manifest: Vec<ManifestEntry>,
    /// Only those that an uninstall runs.
    pub hooks: Vec<HelmHook>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ManifestEntry {
    pub api_version: Name,
    pub kind: Name,
    pub namespace: Option<Name>,
    pub name: Name,
    pub keep: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HelmHook {
    pub object: ManifestEntry,
    /// `pre-delete`, `post-delete` or both.
    pub events: Vec<Name>,
    /// Whether Helm deletes the object of an earlier run first.
    pub replaces: bool,
    /// In Unix time, if Helm started the hook and recorded no end.
    pub running_since: Option<i64>,
}

/// Where Helm stores its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Whether this annotation is one of those read here, which are kept at every depth.
pub fn is_mark(key: &str) -> bool {
    [RESOURCE_POLICY, RELEASE_NAME, RELEASE_NAMESPACE].contains(&key)
}

/// Whether the live object asks Helm to leave it. An uninstall leaves an object whatever the
/// policy's value is.
pub fn is_kept_by_helm(object: &Object) -> bool {
    object.annotation(RESOURCE_POLICY).is_some()
}

/// The name and the namespace of the release that the object's annotations name.
pub fn of(object: &Object) -> Option<(&str, &str)> {
    object
        .annotation(RELEASE_NAME)
        .zip(object.annotation(RELEASE_NAMESPACE))
}

/// The name of the release of which this Secret or ConfigMap is a record.
pub fn recorded_in(object: &Object) -> Option<&str> {
    object
        .labels
        .get("name")
        .filter(|_| object.resource.holds_data() && object.labels.get("owner") == Some("helm"))
}

/// Helm's rule. Such a name is safe in a label selector and as a command's argument.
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
            "a release's name has at most 53 lower-case letters, digits, `-` and `.`; `helm list` shows the names",
        )
    }
}
