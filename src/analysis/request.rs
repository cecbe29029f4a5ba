//! What the user asks, checked and ready for the analysis.

use crate::api::{Name, Obj, Origin, Selector};
use crate::change::PropagationPolicy;
use crate::model::Settings;

#[derive(Clone)]
pub struct Request {
    pub selection: Selection,
    /// From `-n` alone; the snapshot knows the default.
    pub namespace: Option<Name>,
    pub all_namespaces: bool,
    pub question: Question,
    pub settings: Settings,
    /// A type and a name each.
    pub except: Vec<(String, String)>,
    pub exclude: Vec<String>,
    pub ignore: Vec<String>,
    pub allow_gaps: bool,
    pub fail_on_warning: bool,
    /// Whether the run may write, as a fix or a teardown does. A word that can mean several types
    /// is then an error.
    pub writes: bool,
    /// Whether an earlier look has checked the request's words. The deletion may since have taken
    /// what they name.
    pub is_replanning: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    Diagnosis,
    Preflight(PropagationPolicy),
}

#[derive(Clone)]
pub enum Selection {
    Overview,
    /// A type and a name each.
    Named(Vec<(String, String)>),
    Types(Vec<String>, Option<Selector>),
    Labelled(Selector),
    Manifests(Vec<Manifest>),
    /// A Helm release. With `pinned`, those objects from an earlier look are its targets.
    Release {
        name: Name,
        pinned: Option<Vec<Obj>>,
    },
    /// Objects from an earlier look, followed by UID.
    Pinned(Vec<Obj>),
}

#[derive(Clone)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub origin: Origin,
}

impl Request {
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
