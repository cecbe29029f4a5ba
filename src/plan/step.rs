//! One write of a plan.

use crate::api::{Name, Obj};
use crate::causes::Level;
use crate::change::{Action, Nature};
use crate::model::Task;

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    nature: Nature,
    pub level: Level,
    pub loses: Option<String>,
    pub kind: StepKind,
    /// The task that it is for.
    pub task: Option<Task>,
    pub withheld: Option<Withheld>,
    /// Whether the cluster as it is calls for it, and not only the cluster as it is expected to become.
    pub is_ready: bool,
    /// What must be gone before it is written.
    pub after: Vec<Obj>,
    /// Whether it waits until the deletion of its task's object is older than `--stuck-after`.
    pub waits_for_stuck_after: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    Remedy,
    /// One of a teardown's own deletes.
    Delete,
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
pub struct StepId {
    uid: Name,
    change: &'static str,
    subject: Name,
}

impl StepId {
    pub fn of(action: &Action) -> Self {
        Self { uid: action.object.uid.clone(), change: action.change.name(), subject: action.change.subject() }
    }
}

/// Part of a plan's hash, so it must not change between releases.
impl std::fmt::Display for StepId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", self.uid, self.change, self.subject)
    }
}

impl Step {
    pub fn new(action: Action, level: Level, kind: StepKind) -> Self {
        Self {
            nature: action.meaning().nature,
            action,
            level,
            loses: None,
            kind,
            task: None,
            withheld: None,
            is_ready: false,
            after: Vec::new(),
            waits_for_stuck_after: false,
        }
    }

    pub fn id(&self) -> StepId {
        StepId::of(&self.action)
    }

    /// Whether other steps need it in place before they can be written.
    pub fn enables(&self) -> bool {
        self.nature == Nature::Enables
    }

    pub fn skips_clean_up(&self) -> bool {
        self.level > Level::Safe && self.nature == Nature::SkipsCleanUp
    }

    pub fn after(self, after: Vec<Obj>) -> Self {
        Self { after, ..self }
    }

    pub fn costing(self, loses: Option<String>) -> Self {
        Self { loses, ..self }
    }

    pub fn serving(self, task: Option<Task>) -> Self {
        Self { task, ..self }
    }

    pub fn withheld_if(self, withheld: Option<Withheld>) -> Self {
        Self { withheld, ..self }
    }
}
