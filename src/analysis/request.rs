//! What the user asks: which targets, and which question about them. `cli` builds a `Request` from
//! the flags, and has checked it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Revision;
use crate::api::{Name, Obj, Origin, Selector, Span, release};
use crate::causes::{Removal, Warning};
use crate::change::PropagationPolicy;
use crate::model::Settings;

/// One question about some targets, with the flags that bear on the answer.
#[derive(Clone)]
pub struct Request {
    pub selection: Selection,
    /// The Helm releases whose objects are targets too.
    pub releases: Vec<ReleaseName>,
    /// How old an object must be in order to be a target.
    pub older_than: Option<Span>,
    /// The value of `-n`. The default namespace is in the snapshot.
    pub namespace: Option<Name>,
    pub all_namespaces: bool,
    pub question: Question,
    pub settings: Settings,
    /// The values of `--except`, each as a type and a name.
    pub except: Vec<(String, String)>,
    /// The types that `--exclude` names.
    pub exclude: Vec<String>,
    /// The codes that `--ignore` names.
    pub ignore: Vec<String>,
    pub allow_gaps: bool,
    pub fail_on: FailingWarnings,
    /// What deletes the targets, if manifests name them.
    pub removal: Removal,
    /// With `--after`.
    pub revision: Option<Arc<Revision>>,
    /// Whether the run may write, as a fix or a teardown does. A word that can mean several types
    /// is then an error.
    pub writes: bool,
    /// Whether an earlier analysis in this run has checked the types and names in the request. They
    /// are not checked again, because the deletion may have removed what they name.
    pub is_replanning: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// Why is the target stuck?
    Diagnosis,
    /// Would a delete with this policy hang? A teardown asks this too.
    Preflight(PropagationPolicy),
}

/// The warnings that `--fail-on` makes count in the exit status.
#[derive(Clone, Copy, Default)]
pub struct FailingWarnings {
    pub all: bool,
    pub data_loss: bool,
}

impl FailingWarnings {
    pub fn includes(self, warning: &Warning) -> bool {
        self.all || (self.data_loss && warning.is_of_lost_data())
    }
}

/// How the targets are chosen.
#[derive(Clone)]
pub enum Selection {
    /// No target was given, so a namespace or the cluster is searched.
    Overview,
    /// Objects by type and name, as in `ns/shop`. Empty if releases are the only targets.
    Named(Vec<(String, String)>),
    /// What holds something outside the cluster, and these objects by type and name.
    CloudResources(Vec<(String, String)>),
    /// All objects of these types, or those that match the selector.
    Types(Vec<String>, Option<Selector>),
    /// The objects of any type that match the selector.
    Labelled(Selector),
    /// The objects that manifests name.
    Manifests(Vec<Manifest>),
    /// An operator's installation.
    Operator(OperatorName),
    /// The objects that an earlier analysis found, followed by UID.
    Pinned(Vec<Obj>),
}

/// An operator, as `--operator` and `--crds` name it.
#[derive(Clone)]
pub struct OperatorName {
    pub name: String,
    pub with_crds: bool,
}

/// A Helm release, as `--release` names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReleaseName {
    /// `None` stands for the namespace of `-n`, or the default one.
    pub namespace: Option<Name>,
    pub name: Name,
}

impl FromStr for ReleaseName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, name) = match text.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, text),
        };
        let is_valid = |namespace: &str| {
            namespace.starts_with(|first: char| first != '-')
                && namespace
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        if !namespace.is_none_or(is_valid) {
            return Err("a namespace's name has only lower-case letters, digits and `-`");
        }
        Ok(Self {
            namespace: namespace.map(Name::from),
            name: release::parse_name(name)?,
        })
    }
}

impl fmt::Display for ReleaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => write!(f, "{}", self.name),
        }
    }
}

/// The object that one manifest names.
#[derive(Clone)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub origin: Origin,
}

impl Request {
    /// The same request, with its targets fixed to these objects, whatever their age. Its releases
    /// are still read, for their status and their hooks.
    pub fn pinned(&self, objects: Vec<Obj>) -> Self {
        Self {
            selection: Selection::Pinned(objects),
            older_than: None,
            ..self.for_replanning()
        }
    }

    pub fn for_replanning(&self) -> Self {
        Self {
            is_replanning: true,
            ..self.clone()
        }
    }

    /// Whether the targets were asked for one by one, and not found by a search.
    pub fn is_by_name(&self) -> bool {
        matches!(
            self.selection,
            Selection::Named(_) | Selection::Manifests(_) | Selection::Operator(_)
        )
    }

    /// Whether `--offline`, `--chart` or `--after` is given.
    pub fn is_gate(&self) -> bool {
        self.settings.is_offline || self.revision.is_some()
    }

    pub fn operator(&self) -> Option<&OperatorName> {
        if let Selection::Operator(operator) = &self.selection {
            Some(operator)
        } else {
            None
        }
    }

    /// Whether releases are the only targets.
    pub fn has_only_releases(&self) -> bool {
        matches!(&self.selection, Selection::Named(names) if names.is_empty())
    }

    /// Whether the labels that an object has now still fit the selector by which the targets were
    /// chosen.
    pub fn selects_labels_of(&self, object: &Obj) -> bool {
        match &self.selection {
            Selection::Types(_, Some(selector)) | Selection::Labelled(selector) => {
                selector.matches(&object.labels)
            }
            _ => true,
        }
    }

    pub fn is_teardown(&self) -> bool {
        self.writes && self.question != Question::Diagnosis
    }

    pub fn is_overview(&self) -> bool {
        matches!(self.selection, Selection::Overview)
    }
}
