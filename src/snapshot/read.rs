//! The requests that the analysis can make of a cluster, and the answers that can come back. They
//! are plain data: `cluster` sends them, and a `Snapshot` stores the answers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Destination, OtherCluster};
use crate::api::release::ReleaseRecord;
use crate::api::{Depth, Name, Obj, Object, Resource, Selector, Type};

/// One request. None of them changes the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Read {
    Objects(Query, Depth),
    Probe(DryRunProbe),
    Log(Log),
    /// The Helm record in this Secret or ConfigMap.
    Release(Obj),
    /// Which context of the kubeconfig stands for this destination. No request is sent for it.
    Context(Destination),
    /// The API discovery of a destination, through this context.
    Discovery(Destination, Name),
    /// A read in a destination, through this context.
    Elsewhere(Destination, Name, Box<Read>),
}

/// A get or a list of one type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub resource: Arc<Resource>,
    /// `None` is the whole cluster.
    pub namespace: Option<Name>,
    pub filter: Filter,
}

/// Which objects of a type a query selects.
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

    /// The next wider query, whose answer contains this one's: first without the filter, and then
    /// without the namespace.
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

    /// Whether the query searches all Pods of the cluster for those with an empty field. For a
    /// consistent read, every Pod in etcd would have to be decoded.
    pub fn searches_all_pods_for_empty_field(&self) -> bool {
        let wants_empty_field = matches!(&self.filter, Filter::Field(_, value) if value.is_empty());
        self.resource.is(Type::POD) && self.namespace.is_none() && wants_empty_field
    }

    /// Whether it can select only one object: it has a name, and a namespace if the type needs one.
    pub fn names_one_object(&self) -> bool {
        matches!(self.filter, Filter::Name(_))
            && (self.namespace.is_some() || !self.resource.namespaced)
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
    /// `None` is the whole collection, which is possible only for a delete.
    pub name: Option<Name>,
    pub attempt: DryRunRequest,
}

/// The write that a dry run tries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DryRunRequest {
    Delete,
    /// A delete without a grace period. On a Pod that is Terminating already, any other delete
    /// passes without being checked.
    DeleteAtOnce,
    /// An update that changes nothing.
    Touch,
    /// An update that leaves these finalizers.
    Keep(Vec<Name>),
    /// An update of the `status` subresource.
    Status,
    /// An update of a Namespace's `finalize` subresource.
    Finalize,
}

/// A request for some lines of a container's log.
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
pub enum Answer {
    Objects(Vec<Obj>),
    Lines(Vec<String>),
    /// `None` if the record is gone.
    Release(Option<ReleaseRecord>),
    /// A dry run passed. The names are the finalizers that it tried to remove, and that the object
    /// in the answer still has.
    Accepted(Vec<Name>),
    Cluster(OtherCluster),
    Failed(Failure),
}

/// Why a request failed.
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

    /// Whether RBAC denied the request. Admission answers 403 too, but with another message.
    pub fn is_forbidden(&self) -> bool {
        self.status == Some(403)
            && self.message.contains(" cannot ")
            && self.message.contains("User \"")
    }

    /// Whether the request failed in a CRD's conversion webhook.
    pub fn is_conversion(&self) -> bool {
        self.message.contains("conversion webhook for")
    }

    /// Whether the API server could not decrypt or decode what etcd holds.
    pub fn is_of_storage(&self) -> bool {
        [
            "unable to transform key",
            "corrupt object",
            "failed to read one or more",
        ]
        .iter()
        .any(|words| self.message.contains(words))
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
