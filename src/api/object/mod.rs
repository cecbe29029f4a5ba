//! A Kubernetes object, cut down to what the model needs.
//!
//! The metadata is in the fields of `Object`. Of everything else, only the declared fields are
//! kept, as JSON in its `Body`. Two objects are equal if they have the same UID.
//!
//! - `json` converts objects to and from Kubernetes' JSON, and reads JSON by pointer.
//! - `labels` has labels and label selectors.
//! - `pod`, `volume` and `stored_snapshot` read the bodies of Pods, PVCs, PVs and snapshots.
//! - `read_check`, in unit tests only, fails a read of a field that is not declared.

mod json;
mod labels;
pub mod pod;
#[cfg(test)]
pub mod read_check;
pub mod stored_snapshot;
pub mod volume;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::json::{Json, scalar};
pub use self::labels::{Labels, Selector};
use crate::api::{Resource, Span, Time, Type};

/// A name, a UID or another short string that is cheap to clone.
pub type Name = smol_str::SmolStr;
/// A shared object. Nearly all code passes objects around in this form.
pub type Obj = Arc<Object>;

/// The garbage collector's finalizer for a foreground delete: the dependents go first.
pub const FOREGROUND: &str = "foregroundDeletion";
/// The garbage collector's finalizer for a delete that leaves the dependents.
pub const ORPHAN: &str = "orphan";
/// The entry of a Namespace's `spec.finalizers` that stands for its content.
pub const KUBERNETES: &str = "kubernetes";
/// The finalizer that holds a CRD until all of its custom resources are gone.
pub const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

/// The namespaces that Kubernetes itself creates and relies on.
pub const OWN_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// The first character of the made-up UID of an object whose real UID is not known, as in a
/// manifest.
const NO_UID: char = '~';

/// How much of an object is read, and how fresh it is. A read at a later depth also answers a
/// request for an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    /// Metadata from the API server's cache, which may lag.
    Cached,
    /// Metadata, from a consistent read.
    Metadata,
    /// The metadata and the body.
    Full,
}

/// One object, as far as it was read and kept.
#[derive(Clone, Debug)]
pub struct Object {
    pub resource: Arc<Resource>,
    pub namespace: Option<Name>,
    pub name: Name,
    pub uid: Name,
    pub resource_version: Name,
    pub created: Option<Time>,
    /// The deletionTimestamp. For a Pod this is the end of the grace period, and not the time of
    /// the request: see [`Object::deletion_requested`].
    pub deletion: Option<Time>,
    pub grace_period: Option<GracePeriod>,
    pub finalizers: Box<[Name]>,
    pub owners: Arc<[OwnerRef]>,
    pub labels: Labels,
    /// The annotations that are kept, and digests of some others: see `digest_of_annotation`.
    pub annotations: Box<[(Name, String)]>,
    pub managed_fields: Box<[ManagedFields]>,
    pub depth: Depth,
    /// `None` if only the metadata was read, or if the object has none of the declared fields.
    pub body: Option<Arc<Body>>,
    /// The file and line that it came from. `None` if it was read from a cluster.
    pub origin: Option<Origin>,
    /// The fields that may be read of the body. `None` if `Kept` did not make this object.
    #[cfg(test)]
    pub declared: Option<&'static read_check::DeclaredTree>,
}

// With the two counts of its `Arc`, an object must fit the allocator's blocks of 256 bytes. The
// next size is a quarter larger, and a dump may have 500,000 objects.
#[cfg(not(test))]
const _: () = assert!(size_of::<Object>() <= 240);

/// The `deletionGracePeriodSeconds`. It is packed, so that it shares eight bytes with the depth.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed)]
pub struct GracePeriod(u32);

impl GracePeriod {
    /// `None` if it is negative or absurdly long.
    pub fn of_seconds(seconds: i64) -> Option<Self> {
        seconds.try_into().ok().map(Self)
    }
}

/// One entry of `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub uid: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerRef {
    /// Whether a foreground delete of the owner waits for this dependent.
    pub fn blocks(&self) -> bool {
        self.block_owner_deletion == Some(true)
    }

    pub fn unblocked(&self) -> Self {
        Self {
            block_owner_deletion: Some(false),
            ..self.clone()
        }
    }
}

/// One entry of `managedFields`.
#[derive(Clone, Debug)]
pub struct ManagedFields {
    pub manager: Name,
    pub subresource: Name,
    /// That manager's last change to any field.
    pub time: Option<Time>,
    pub finalizers: Vec<Name>,
    /// Whether the manager owns a spec or data, as whoever created the object does.
    pub owns_content: bool,
    /// Whether the manager owns a status or an annotation, where a controller reports its work.
    pub owns_report: bool,
}

/// The kept fields outside `metadata`. Most bodies are never read, so a body stays JSON text until
/// its first read.
#[derive(Clone, Debug)]
pub struct Body {
    text: Box<str>,
    parsed: OnceLock<Box<Value>>,
    /// The whole object's size in bytes of JSON, if that is near etcd's limit.
    pub bulk: Option<u32>,
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.bulk) == (&other.text, other.bulk)
    }
}

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Object {
    /// An object that is known only by name. It gets a made-up UID.
    pub fn named(resource: &Arc<Resource>, namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.filter(|_| resource.namespaced);
        Self {
            uid: format!(
                "{NO_UID}{}/{}/{name}",
                resource.qualified(),
                namespace.unwrap_or_default()
            )
            .into(),
            ..Self::blank(resource, namespace, name)
        }
    }

    /// A cluster-scoped object that could not be read, or does not exist yet.
    pub fn unread(api_version: &str, kind: &str, name: &str) -> Obj {
        let resource = Resource::guessed(api_version, kind, false).into();
        Self::named(&resource, None, name).into()
    }

    /// An object with a name and nothing else, not even a made-up UID.
    pub fn blank(resource: &Arc<Resource>, namespace: Option<&str>, name: &str) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace
                .filter(|namespace| resource.namespaced && !namespace.is_empty())
                .map(Name::from),
            name: name.into(),
            uid: Name::default(),
            resource_version: Name::default(),
            created: None,
            deletion: None,
            grace_period: None,
            finalizers: Box::default(),
            owners: Arc::default(),
            labels: Labels::default(),
            annotations: Box::default(),
            managed_fields: Box::default(),
            depth: Depth::Cached,
            body: None,
            origin: None,
            #[cfg(test)]
            declared: None,
        }
    }

    /// The real UID. `None` for an object that is known only by name.
    pub fn known_uid(&self) -> Option<&str> {
        Some(self.uid.as_str()).filter(|uid| !uid.starts_with(NO_UID))
    }

    pub fn is(&self, wanted: Type) -> bool {
        self.resource.is(wanted)
    }

    pub fn is_any(&self, wanted: &[Type]) -> bool {
        wanted.iter().any(|kind| self.is(*kind))
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The declared fields outside `metadata`, to be read with [`Json`]. Null if there is no body.
    pub fn body(&self) -> &Value {
        let body = match &self.body {
            Some(body) => body
                .parsed
                .get_or_init(|| serde_json::from_str(&body.text).unwrap_or_default()),
            None => &Value::Null,
        };
        #[cfg(test)]
        let body = read_check::track_body(self, body);
        body
    }

    /// Like [`Self::body`], and does not keep the parsed JSON, which is some twenty times the size
    /// of its text. Use it to read every object of a type.
    pub fn body_once(&self) -> Cow<'_, Value> {
        match &self.body {
            // The unit tests' check of declared fields needs a body that stays where it is.
            Some(body) if body.parsed.get().is_none() && !cfg!(test) => {
                Cow::Owned(serde_json::from_str(&body.text).unwrap_or_default())
            }
            _ => Cow::Borrowed(self.body()),
        }
    }

    /// The text at a field selector's path, such as `spec.nodeName`. A selector is tested on every
    /// object of a type, so to save memory this does not keep the parsed body.
    pub fn selectable_field(&self, path: &str) -> Name {
        #[cfg(test)]
        if let Some(declared) = self.declared {
            declared.follow(&format!("/{}", path.replace('.', "/")));
        }
        let text_in = |body: &Value| {
            let field = path.split('.').fold(body, |value, key| &value[key]);
            Name::from(field.as_str().unwrap_or_default())
        };
        let Some(body) = &self.body else {
            return Name::default();
        };
        let last_key = path.rsplit('.').next().unwrap_or(path);
        match body.parsed.get() {
            Some(parsed) => text_in(parsed),
            None if body.text.contains(last_key) => {
                text_in(&serde_json::from_str(&body.text).unwrap_or_default())
            }
            None => Name::default(),
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
    }

    /// The ownerReference with `controller: true`.
    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owners
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    pub fn grace_seconds(&self) -> Option<i64> {
        self.grace_period.map(|GracePeriod(seconds)| seconds.into())
    }

    /// When the delete was requested. For a Pod that is one grace period before its
    /// deletionTimestamp.
    pub fn deletion_requested(&self) -> Option<Time> {
        let grace_seconds = self.grace_seconds().unwrap_or(0);
        Some(self.deletion?.plus(Span(-grace_seconds)))
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|name| name == finalizer)
    }

    /// The `spec.finalizers` of a Namespace, which it has besides those in its metadata.
    pub fn spec_finalizers(&self) -> impl Iterator<Item = &str> {
        let list = if self.is(Type::NAMESPACE) {
            self.body().list("/spec/finalizers")
        } else {
            &[]
        };
        list.iter().filter_map(Value::as_str)
    }

    pub fn has_spec_finalizer(&self, finalizer: &str) -> bool {
        self.spec_finalizers().any(|name| name == finalizer)
    }

    /// Whether Kubernetes or a service mesh puts this object into every namespace, and recreates it
    /// when it is deleted: the default ServiceAccount, and ConfigMaps with root certificates.
    pub fn comes_with_every_namespace(&self) -> bool {
        let is_trust_root = [
            "root-ca.crt",
            "service-ca.crt",
            "ca-root-cert",
            "trust-roots",
        ]
        .iter()
        .any(|end| self.name.ends_with(end));
        (self.is(Type::SERVICE_ACCOUNT) && self.name == "default")
            || (self.is(Type::CONFIG_MAP) && is_trust_root)
    }

    /// Whether this is one of the four namespaces that Kubernetes itself makes and relies on.
    pub fn is_kubernetes_own_namespace(&self) -> bool {
        self.is(Type::NAMESPACE) && OWN_NAMESPACES.contains(&self.name.as_str())
    }

    /// Whether this is a Namespace whose controller has deleted all in it that nothing holds.
    pub fn has_been_emptied(&self) -> bool {
        let failure = self.condition("NamespaceDeletionContentFailure");
        // Since Kubernetes 1.33, nothing else is deleted while Pods remain, and meanwhile the
        // conditions say that nothing remains. So only a list of what remains shows a whole turn.
        let lists_the_rest = |remaining: &Value| {
            let has = |plural| remaining.text("/message").contains(&format!(" {plural}."));
            remaining.text("/status") == "True" && !has("pods") && !has("events")
        };
        self.deletion.is_some()
            && failure.is_some_and(|it| it.text("/status") == "False")
            && self
                .condition("NamespaceContentRemaining")
                .is_some_and(lists_the_rest)
    }

    /// The entry of `status.conditions` with this type.
    pub fn condition(&self, kind: &str) -> Option<&Value> {
        self.body()
            .list("/status/conditions")
            .iter()
            .find(|condition| condition.text("/type") == kind)
    }

    /// The form that kubectl prints and takes: `deployment.apps/web`.
    pub fn handle(&self) -> String {
        format!("{}/{}", self.resource.qualified_kind(), self.name)
    }

    fn sort_key(&self) -> impl Ord {
        (
            &self.resource.kind,
            &self.namespace,
            &self.name,
            &self.resource.group,
            &self.uid,
        )
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.resource.is_built_in() {
            self.resource.kind.to_lowercase()
        } else {
            self.resource.qualified_kind()
        };
        write!(f, "{kind}/{}", self.name)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in {namespace}")?;
        }
        Ok(())
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.uid == other.uid
    }
}

impl Eq for Object {}

impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.uid.hash(state);
    }
}

impl Ord for Object {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Object {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The place in a file where an object starts, or the file that it was rendered from.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub file: Arc<str>,
    /// `None` for a template or a kustomization.
    pub line: Option<NonZeroUsize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}
