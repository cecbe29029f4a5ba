//! What the user asks: which targets, and which question about them. `cli` builds a `Request` from
//! the flags, and has checked it.

use crate::api::{Name, Obj, Origin, Selector};
use crate::change::PropagationPolicy;
use crate::model::Settings;

/// One question about some targets, with the flags that bear on the answer.
#[derive(Clone)]
pub struct Request {
    pub selection: Selection,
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
    pub fail_on_warning: bool,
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

/// How the targets are chosen.
#[derive(Clone)]
pub enum Selection {
    /// No target was given, so a namespace or the cluster is searched.
    Overview,
    /// Objects by type and name, as in `ns/shop`.
    Named(Vec<(String, String)>),
    /// What holds something outside the cluster, and these objects by type and name.
    CloudResources(Vec<(String, String)>),
    /// All objects of these types, or those that match the selector.
    Types(Vec<String>, Option<Selector>),
    /// The objects of any type that match the selector.
    Labelled(Selector),
    /// The objects that manifests name.
    Manifests(Vec<Manifest>),
    /// The objects of a Helm release. If `pinned` is set, the targets are those objects, which an
    /// earlier analysis found.
    Release {
        name: Name,
        pinned: Option<Vec<Obj>>,
    },
    /// The objects that an earlier analysis found, followed by UID.
    Pinned(Vec<Obj>),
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
    /// The same request, with its targets fixed to these objects.
    pub fn pinned(&self, objects: Vec<Obj>) -> Self {
        let selection = match &self.selection {
            Selection::Release { name, .. } => Selection::Release {
                name: name.clone(),
                pinned: Some(objects),
            },
            _ => Selection::Pinned(objects),
        };
        Self {
            selection,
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
            Selection::Named(_) | Selection::Manifests(_) | Selection::Release { .. }
        )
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
