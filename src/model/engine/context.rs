//! What all the simulations of one pass over a snapshot share: the view, the settings, the notes
//! for the report, and caches of what depends on the snapshot alone.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::sweep::{Scope, Sweep};
use crate::api::{Name, Obj, Object, Span, Type};
use crate::attribution::Attributions;
use crate::model::links::ends::KnownEnds;
use crate::model::links::mounts::Mounts;
use crate::model::operators::keepers::KnownProjectObjects;
use crate::model::operators::remote::KnownRemoteCleanUps;
use crate::model::rules::admission::{Hooks, Samples};
use crate::model::rules::backend::Backends;
use crate::model::rules::control_plane::ControllerManagerState;
use crate::snapshot::{Destination, NotAvailable, RemoteLink, Seen, View};

/// The options that change what the model reads or concludes.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a deletion may take before it counts as stuck.
    pub stuck_after: Span,
    /// Whether a deletion that is older than `stuck_after` is evidence against the controller that
    /// has to finish it. False for a teardown, which waits for a slow controller, and while the
    /// objects of a large deletion keep going one by one.
    pub blames_slowness: bool,
    /// Whether dry runs may be sent, to test admission.
    pub probes: bool,
    /// Whether controllers' logs may be read for evidence.
    pub logs: bool,
    pub reach: Reach,
    /// Whether manifests stand for the whole cluster. What they cannot show is then assumed to be
    /// healthy.
    pub is_offline: bool,
}

/// How widely to search for dependents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only for owners that wait for their dependents: near the owner first, and further away if
    /// that finds nothing.
    AsNeeded,
    /// For every object that is deleted, in the whole cluster.
    Everywhere,
}

/// The shared state of one pass. Each cache is filled by the module that reads it.
pub struct Context<'a> {
    pub view: &'a View<'a>,
    pub settings: Settings,
    pub attributions: Attributions,
    pub(in crate::model) sweeps: RefCell<HashMap<Scope, Rc<Sweep>>>,
    /// The objects in each namespace.
    pub(in crate::model) contents: RefCell<HashMap<Name, Rc<[Obj]>>>,
    /// One for each of the view's other clusters.
    others: BTreeMap<&'a Destination, (&'a Name, Context<'a>)>,
    pub(in crate::model) remote_clean_ups: KnownRemoteCleanUps,
    pub(in crate::model) known_ends: KnownEnds,
    /// For each object, the objects whose controllers delete it. It has only the catalogue's links
    /// that have been followed so far.
    pub(in crate::model) deleters: RefCell<HashMap<Obj, BTreeSet<Obj>>>,
    /// The controllers, API groups and scopes for which dependents have been read.
    pub(in crate::model) searched_below: RefCell<HashSet<(Option<Obj>, Name, Scope)>>,
    /// The objects for which a rule has read their controller's log.
    pub(in crate::model) looked_up_in_logs: RefCell<HashSet<Obj>>,
    pub(in crate::model) project_objects: RefCell<KnownProjectObjects>,
    /// For each controller's workload, the objects that it cannot work without.
    pub(in crate::model) controller_needs: RefCell<HashMap<Obj, Rc<[Obj]>>>,
    pub(in crate::model) hooks: OnceCell<Hooks>,
    pub(in crate::model) backends: Backends,
    pub(in crate::model) mounts: Mounts,
    pub(in crate::model) manager: OnceCell<ControllerManagerState>,
    /// Whether the Events about dependents in the wrong namespace have been read.
    pub(in crate::model) has_read_hints: Cell<bool>,
    pub(in crate::model) samples: Samples,
    namespaces: RefCell<HashMap<Name, Seen<Option<Obj>>>>,
    notes: RefCell<BTreeSet<String>>,
    noted_topics: RefCell<HashSet<Name>>,
    asides: RefCell<BTreeSet<String>>,
}

impl<'a> Context<'a> {
    pub fn new(view: &'a View<'a>, settings: Settings) -> Self {
        let others = view.others.iter();
        Self {
            others: others
                .map(|(to, (name, other))| (*to, (*name, Self::new(other, settings))))
                .collect(),
            remote_clean_ups: RefCell::default(),
            view,
            settings,
            attributions: Attributions::new(settings.stuck_after),
            sweeps: RefCell::default(),
            contents: RefCell::default(),
            known_ends: RefCell::default(),
            deleters: RefCell::default(),
            searched_below: RefCell::default(),
            looked_up_in_logs: RefCell::default(),
            project_objects: RefCell::default(),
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

    /// The cluster that the link leads to, with the name of its kubeconfig context.
    pub fn other_cluster(&self, link: &RemoteLink) -> Seen<(&Name, &Context<'a>)> {
        let name = self.view.context_for(link)?;
        Ok((name, self.at(&link.to).ok_or(NotAvailable::Pending)?))
    }

    /// `None` unless that cluster has answered.
    pub fn at(&self, destination: &Destination) -> Option<&Context<'a>> {
        self.others.get(destination).map(|(_, other)| other)
    }

    /// Whether the object's real deletion is older than `--stuck-after`. A simulated deletion has
    /// no age, and so is never overdue.
    pub fn is_overdue(&self, object: &Object) -> bool {
        object
            .deletion
            .is_some_and(|deletion| self.is_too_long(self.view.now().since(deletion)))
    }

    /// Whether a wait of this length is a sign that something is wrong.
    pub fn is_too_long(&self, wait: Span) -> bool {
        self.settings.blames_slowness && wait >= self.settings.stuck_after
    }

    /// The Namespace of this name, or `None` if it does not exist.
    pub fn namespace(&self, name: &str) -> Seen<Option<Obj>> {
        let mut known = self.namespaces.borrow_mut();
        known
            .entry(name.into())
            .or_insert_with(|| self.view.get(Type::NAMESPACE, None, name))
            .clone()
    }

    /// The object's Namespace. `None` if it has none, or if that is missing or cannot be read.
    pub fn namespace_of(&self, object: &Object) -> Option<Obj> {
        self.namespace(object.namespace()?).ok().flatten()
    }

    /// Adds a note to the report. A note names a limit of the answer or a loss, and changes no
    /// verdict.
    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().insert(note.into());
    }

    /// As `note`, but keeps only the first note on each topic.
    pub fn note_once(&self, topic: &str, note: String) {
        if self.noted_topics.borrow_mut().insert(topic.into()) {
            self.note(note);
        }
    }

    /// Adds a minor note, about something that cannot change the answer. A text report shows it
    /// only with `-v 1`.
    pub fn verbose_note(&self, aside: impl Into<String>) {
        self.asides.borrow_mut().insert(aside.into());
    }

    pub fn asides(&self) -> Vec<String> {
        self.asides.borrow().iter().cloned().collect()
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes: Vec<String> = self.notes.borrow().iter().cloned().collect();
        for (name, other) in self.others.values() {
            notes.extend(
                other
                    .notes()
                    .iter()
                    .map(|note| format!("on {name}, {note}")),
            );
        }
        notes
    }
}
