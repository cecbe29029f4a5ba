//! One write of a plan, with when it may be sent and what it sets going.
//!
//! "Remove the finalizer from widget/a" is a step at the level force. It lets a deletion finish
//! that was asked for earlier, so the Widget is where the search for its impact starts.

#![deny(clippy::wildcard_enum_match_arm)]

use super::Gate;
use crate::analysis::Start;
use crate::api::{Name, Obj, Object, release};
use crate::causes::Level;
use crate::change::{Action, ActionRole, Change, PropagationPolicy};
use crate::model::{Simulation, Task, pending_for};

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    nature: ActionRole,
    pub level: Level,
    pub loses: Option<String>,
    pub kind: StepKind,
    /// The task that it is for.
    pub task: Option<Task>,
    pub withheld: Option<Withheld>,
    /// Whether the cluster as it is calls for it, and not only the cluster as it is expected to
    /// become.
    pub is_ready: bool,
    /// What must be gone before it is written.
    pub after: Gate,
    /// Whether it waits until the deletion of its task's object is older than `--stuck-after`.
    pub waits_for_stuck_after: bool,
    /// Whether it removes a finalizer that `--finalizer` or `--all-finalizers` stands for.
    pub is_covered_by_flags: bool,
    /// The claims, volumes and snapshots whose data it can destroy, each with whether that is sure.
    pub destroys: Vec<(Obj, bool)>,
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
        Self {
            uid: action.object.uid.clone(),
            change: action.change.name(),
            subject: action.change.subject(),
        }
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
            nature: action.details().nature,
            action,
            level,
            loses: None,
            kind,
            task: None,
            withheld: None,
            is_ready: false,
            after: Gate::default(),
            waits_for_stuck_after: false,
            is_covered_by_flags: false,
            destroys: Vec::new(),
        }
    }

    pub fn id(&self) -> StepId {
        StepId::of(&self.action)
    }

    /// Whether other steps need it in place before they can be written.
    pub fn enables(&self) -> bool {
        self.nature == ActionRole::Enables
    }

    pub fn skips_clean_up(&self) -> bool {
        self.level > Level::Safe && self.nature == ActionRole::SkipsCleanUp
    }

    /// What is lost for good once it is written, each as a line to tell.
    pub fn losses(&self) -> Vec<String> {
        let object = &self.action.object;
        let skipped = self
            .loses
            .iter()
            .filter(|_| self.skips_clean_up())
            .map(|cost| format!("clean-up skipped: {object}: {cost}"));
        let destroyed = |(stored, is_sure): &(Obj, bool)| match is_sure {
            _ if stored == object => format!("data lost: {stored} is being destroyed"),
            true if self.kind == StepKind::Delete => {
                format!("data lost: {stored} goes with {object}")
            }
            true => format!("data lost: {stored} goes, now that its deletion can finish"),
            false => format!("data may be lost: {stored} may go, after the write to {object}"),
        };
        skipped.chain(self.destroys.iter().map(destroyed)).collect()
    }

    /// Whether the object, as it is now, is still the one that a teardown chose to delete. A busy
    /// object's version never stands still, so this compares only what makes it a target or makes
    /// it spared.
    pub fn is_still_meant_for(&self, now: &Object) -> bool {
        let judged = &self.action.object;
        let marks = |object: &Object| -> Vec<(Name, String)> {
            object
                .annotations
                .iter()
                .filter(|(key, _)| release::is_mark(key))
                .cloned()
                .collect()
        };
        (&judged.labels, &judged.owners, &judged.finalizers)
            == (&now.labels, &now.owners, &now.finalizers)
            && marks(judged) == marks(now)
    }

    /// False if the simulation knew of it already.
    pub(super) fn simulate(&self, simulation: &mut Simulation<'_>) -> bool {
        self.task
            .iter()
            .for_each(|task| simulation.mark_unblocked(task));
        simulation.apply(&self.action)
    }

    pub fn after(self, after: Gate) -> Self {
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

/// Where the search for a write's impact starts.
pub fn starts_of(present: &Simulation<'_>, Action { object, change }: &Action) -> Vec<Start> {
    let context = present.context;
    let helped = |object: &Obj| {
        let is_pending = object.deletion.is_some() || present.removal_of(object).is_some();
        if is_pending {
            Start::Finish(object.clone())
        } else {
            Start::Unblock(object.clone())
        }
    };
    match change {
        Change::Delete(policy) => vec![Start::Delete(object.clone(), *policy)],
        Change::ForceDelete
        | Change::RemoveFinalizer(_)
        | Change::SetOwners(_)
        | Change::RestoreNamespaceFinalizer
        | Change::DisableConversion => vec![helped(object)],
        Change::ScaleUp => pending_for(context, object)
            .into_iter()
            .map(Start::Finish)
            .collect(),
        Change::Bypass { uids, .. } => uids
            .iter()
            .filter_map(|uid| context.view.snapshot.object(uid))
            .map(helped)
            .collect(),
        // Every ghost in it can be written to again, by its controller too.
        Change::CreateNamespace => context
            .content(&object.name)
            .iter()
            .filter(|ghost| ghost.deletion.is_some())
            .map(helped)
            .collect(),
        // A temporary namespace that has been used since is kept.
        Change::DeleteTemporaryNamespace => {
            let is_unused = context
                .content(&object.name)
                .iter()
                .all(|it| it.deletion.is_some() || it.comes_with_every_namespace());
            is_unused
                .then(|| Start::Delete(object.clone(), PropagationPolicy::Background))
                .into_iter()
                .collect()
        }
        // A nudge only hastens what would happen anyway.
        Change::Nudge | Change::EndBypass(_) => Vec::new(),
    }
}
