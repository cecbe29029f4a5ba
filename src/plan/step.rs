//! One write of a plan, and the record of what became of it.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::api::{Name, Obj};
use crate::causes::Level;
use crate::change::{Action, Change, Command};
use crate::model::Task;

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub level: Level,
    pub loses: Option<String>,
    pub role: Role,
    /// The task that it is for.
    pub task: Option<Task>,
    pub withheld: Option<Withheld>,
    /// Whether the cluster as it is calls for it, and not only the cluster as it is expected to become.
    pub due: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Remedy,
    /// Does at once what a controller that is backing off would do later.
    Wake,
    /// Removes a named finalizer that only waits for something else.
    NamedFinalizer,
    /// Undoes a temporary change.
    Undo,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    NeedsFlags(String),
    Refused(String),
}

/// What makes two steps of different looks the same step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    uid: Name,
    change: &'static str,
    subject: Name,
}

impl Key {
    pub fn of(action: &Action) -> Self {
        let subject = match &action.change {
            Change::RemoveFinalizer(name) | Change::Bypass { webhook: name, .. } => name.clone(),
            Change::EndBypass(expiry) => expiry.to_string().into(),
            _ => Name::default(),
        };
        Self { uid: action.object.uid.clone(), change: action.change.name(), subject }
    }
}

impl Step {
    pub fn new(action: Action, level: Level, role: Role) -> Self {
        Self { action, level, loses: None, role, task: None, withheld: None, due: false }
    }

    pub fn key(&self) -> Key {
        Key::of(&self.action)
    }

    /// Whether other steps need it in place before they can be written.
    pub fn enables(&self) -> bool {
        matches!(self.action.change, Change::Bypass { .. } | Change::CreateNamespace | Change::DisableConversion)
    }

    pub fn skips_clean_up(&self) -> bool {
        self.level > Level::Safe
            && match self.action.change {
                Change::RemoveFinalizer(_) | Change::ForceDelete => true,
                Change::Delete(_) => self.action.object.is(crate::api::Type::API_SERVICE),
                _ => false,
            }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Planned,
    NeedsFlags,
    Done,
    Failed,
    Skipped,
}

pub struct Entry {
    pub step: Step,
    pub fate: Fate,
    pub detail: Option<String>,
    pub reverse: Option<Command>,
}

/// All that a fix planned and did.
#[derive(Default)]
pub struct FixLog {
    pub hash: String,
    pub context: Option<String>,
    pub server: String,
    pub dry_run: bool,
    pub entries: Vec<Entry>,
    pub also_deleted: Vec<Obj>,
    pub journal: Option<PathBuf>,
    pub journal_holds_secrets: bool,
    pub stopped: Option<String>,
    pub places: HashMap<Key, usize>,
}

impl FixLog {
    /// The step's entry, which is added if it has none.
    pub fn entry(&mut self, step: &Step) -> &mut Entry {
        let place = *self.places.entry(step.key()).or_insert(self.entries.len());
        if place == self.entries.len() {
            let (fate, detail) = match step.withheld.clone() {
                None => (Fate::Planned, None),
                Some(Withheld::NeedsFlags(why)) => (Fate::NeedsFlags, Some(why)),
                Some(Withheld::Refused(why)) => (Fate::Skipped, Some(why)),
            };
            self.entries.push(Entry { step: step.clone(), fate, detail, reverse: None });
        }
        &mut self.entries[place]
    }

    pub fn fate_of(&self, step: &Step) -> Option<Fate> {
        self.places.get(&step.key()).map(|place| self.entries[*place].fate)
    }

    pub fn settle(&mut self, step: &Step, fate: Fate, detail: Option<String>) {
        let entry = self.entry(step);
        (entry.fate, entry.detail) = (fate, detail);
    }
}
