//! What holds throughout one pass over a snapshot, worked out once and shared by every run of the
//! model.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::sweep::{Scope, Sweep};
use crate::api::{Name, Obj, Object, Span, Type};
use crate::attribution::Attributions;
use crate::model::links::ends::KnownEnds;
use crate::model::links::mounts::Mounts;
use crate::model::rules::admission::{Hooks, Samples};
use crate::model::rules::backend::Backends;
use crate::model::rules::control_plane::ControllerManagerState;
use crate::snapshot::{Seen, View};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub stuck_after: Span,
    /// Whether a deletion that is older than `stuck_after` counts against whoever has to finish it.
    /// Not for a teardown, which waits for a slow controller, nor while the objects of a large
    /// deletion keep going one by one.
    pub blames_slowness: bool,
    pub probes: bool,
    pub logs: bool,
    pub reach: Reach,
}

/// Where dependents are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only of owners that wait for them: near the owner first, and further if that finds nothing.
    AsNeeded,
    /// Of everything that goes, in the whole cluster.
    Everywhere,
}

pub struct Context<'a> {
    pub view: &'a View<'a>,
    pub settings: Settings,
    pub attributions: Attributions,
    pub(in crate::model) sweeps: RefCell<HashMap<Scope, Rc<Sweep>>>,
    pub(in crate::model) contents: RefCell<HashMap<Name, Rc<[Obj]>>>,
    pub(in crate::model) known_ends: KnownEnds,
    /// The objects whose controller deletes each object, as far as links have been followed.
    pub(in crate::model) deleters: RefCell<HashMap<Obj, BTreeSet<Obj>>>,
    /// The controllers, API groups and scopes for which dependents have been read.
    pub(in crate::model) searched_below: RefCell<HashSet<(Option<Obj>, Name, Scope)>>,
    pub(in crate::model) controller_needs: RefCell<HashMap<Obj, Rc<[Obj]>>>,
    pub(in crate::model) hooks: OnceCell<Hooks>,
    pub(in crate::model) backends: Backends,
    pub(in crate::model) mounts: Mounts,
    pub(in crate::model) manager: OnceCell<ControllerManagerState>,
    pub(in crate::model) has_read_hints: Cell<bool>,
    pub(in crate::model) samples: Samples,
    namespaces: RefCell<HashMap<Name, Seen<Option<Obj>>>>,
    notes: RefCell<BTreeSet<String>>,
    noted_topics: RefCell<HashSet<Name>>,
    asides: RefCell<BTreeSet<String>>,
}

impl<'a> Context<'a> {
    pub fn new(view: &'a View<'a>, settings: Settings) -> Self {
        Self {
            view,
            settings,
            attributions: Attributions::new(settings.stuck_after),
            sweeps: RefCell::default(),
            contents: RefCell::default(),
            known_ends: RefCell::default(),
            deleters: RefCell::default(),
            searched_below: RefCell::default(),
            controller_needs: RefCell::default(),
            hooks: OnceCell::new(),
            backends: Backends::default(),
            mounts: Mounts::default(),
            manager: OnceCell::new(),
            has_read_hints: Cell::new(false),
            samples: Samples::default(),
            namespaces: RefCell::default(),
            notes: RefCell::default(),
            noted_topics: RefCell::default(),
            asides: RefCell::default(),
        }
    }

    /// Whether its real deletion is older than `--stuck-after`. A predicted deletion has no age.
    pub fn is_overdue(&self, object: &Object) -> bool {
        object
            .deletion
            .is_some_and(|deletion| self.is_too_long(self.view.now().since(deletion)))
    }

    /// Whether a wait of this length is a sign that something is wrong.
    pub fn is_too_long(&self, wait: Span) -> bool {
        self.settings.blames_slowness && wait >= self.settings.stuck_after
    }

    pub fn namespace(&self, name: &str) -> Seen<Option<Obj>> {
        let mut known = self.namespaces.borrow_mut();
        known
            .entry(name.into())
            .or_insert_with(|| self.view.get(Type::NAMESPACE, None, name))
            .clone()
    }

    /// `None` also where it cannot be read.
    pub fn namespace_of(&self, object: &Object) -> Option<Obj> {
        self.namespace(object.namespace()?).ok().flatten()
    }

    /// Something that limits the answer or names a loss, and that changes no verdict.
    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().insert(note.into());
    }

    /// As `note`, where one note will do for all the objects that share this topic.
    pub fn note_once(&self, topic: &str, note: String) {
        if self.noted_topics.borrow_mut().insert(topic.into()) {
            self.note(note);
        }
    }

    /// A note that cannot change the answer. A text report has it only with `-v 1`.
    pub fn aside(&self, aside: impl Into<String>) {
        self.asides.borrow_mut().insert(aside.into());
    }

    pub fn asides(&self) -> Vec<String> {
        self.asides.borrow().iter().cloned().collect()
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.borrow().iter().cloned().collect()
    }
}
