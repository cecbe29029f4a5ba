//! What can be asked of a cluster, and what can come back.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::api::release::ReleaseRecord;
use crate::api::{Depth, Name, Obj, Object, Resource, Selector, Type};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Read {
    Objects(Query, Depth),
    Probe(DryRunProbe),
    Log(Log),
    /// The Helm record in this Secret or ConfigMap.
    Release(Obj),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub resource: Arc<Resource>,
    /// `None` is the whole cluster.
    pub namespace: Option<Name>,
    pub filter: Filter,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Filter {
    All,
    Name(Name),
    Labels(Selector),
    /// A field selector's path and value. Only for reads of whole objects.
    Field(Name, Name),
}

impl Query {
    pub fn new(resource: &Arc<Resource>, namespace: Option<&str>, filter: Filter) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.filter(|_| resource.namespaced).map(Name::from),
            filter,
        }
    }

    /// The next query whose answer contains this one's.
    pub fn wider(&self) -> Option<Self> {
        match self.filter {
            Filter::All if self.namespace.is_none() => None,
            Filter::All => Some(Self {
                namespace: None,
                ..self.clone()
            }),
            _ => Some(Self {
                resource: self.resource.clone(),
                namespace: self.namespace.clone(),
                filter: Filter::All,
            }),
        }
    }

    /// Whether it searches all Pods for those that lack a field. etcd would have to decode every
    /// one.
    pub fn sifts_all_pods(&self) -> bool {
        let is_for_lack = matches!(&self.filter, Filter::Field(_, value) if value.is_empty());
        self.resource.is(Type::POD) && self.namespace.is_none() && is_for_lack
    }

    pub fn selects(&self, object: &Object) -> bool {
        (self.namespace.is_none() || self.namespace == object.namespace)
            && match &self.filter {
                Filter::All => true,
                Filter::Name(name) => object.name == *name,
                Filter::Labels(selector) => selector.matches(&object.labels),
                Filter::Field(path, value) => object.selectable_field(path) == *value,
            }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.filter {
            Filter::Name(name) => write!(f, "{}/{name}", self.resource.qualified())?,
            _ => f.write_str(&self.resource.qualified())?,
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in {namespace}"),
            None if self.resource.namespaced => f.write_str(" in all namespaces"),
            None => Ok(()),
        }
    }
}

/// A server-side dry run of a request that a deletion needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DryRunProbe {
    pub resource: Arc<Resource>,
    pub namespace: Option<Name>,
    /// `None` is the whole collection, which only a delete can take.
    pub name: Option<Name>,
    pub attempt: DryRunRequest,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DryRunRequest {
    Delete,
    /// A delete without a grace period. Any other passes unchecked on a Pod that is Terminating
    /// already.
    DeleteAtOnce,
    /// An update that changes nothing.
    Touch,
    /// An update that leaves these finalizers.
    Keep(Vec<Name>),
    Status,
    Finalize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Log {
    pub namespace: Name,
    pub pod: Name,
    pub container: Name,
    /// Keep only the lines with this word. `None` asks for the last lines of the container's
    /// previous run.
    pub naming: Option<Name>,
}

/// A read's result as it arrives.
#[derive(Debug)]
pub enum Answer {
    Objects(Vec<Obj>),
    Lines(Vec<String>),
    /// `None` if the record is gone.
    Release(Option<ReleaseRecord>),
    /// A dry run passed. With the finalizers that it took off, and that the answer still has.
    Accepted(Vec<Name>),
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Failure {
    /// The HTTP status; `None` if no proper answer came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            status: None,
            message: message.into(),
        }
    }

    /// Whether the caller lacks the right. Admission answers 403 too, in other words.
    pub fn is_forbidden(&self) -> bool {
        self.status == Some(403)
            && self.message.contains(" cannot ")
            && self.message.contains("User \"")
    }

    pub fn is_conversion(&self) -> bool {
        self.message.contains("conversion webhook for")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_forbidden() {
            f.write_str("forbidden")
        } else {
            f.write_str(&crate::text::clip(&self.message, 400))
        }
    }
}
