//! One write of a plan: when it may be sent, what it costs, and which deletions it sets off.
//!
//! "Remove the finalizer from widget/a" is a step at the level `force`. It lets an earlier deletion
//! of the Widget finish, so the search for the step's impact starts at the Widget.

#![deny(clippy::wildcard_enum_match_arm)]

use super::Gate;
use crate::analysis::Start;
use crate::api::{Name, Obj, Object, release};
use crate::causes::Level;
use crate::change::{Action, ActionRole, Change, PropagationPolicy};
use crate::model::{Simulation, Task, pending_for};

/// An action, with all that a plan knows about it.
#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    role: ActionRole,
    /// How risky it is, and so which flags it needs.
    pub level: Level,
    /// What taking it costs, in words for the user.
    pub loses: Option<String>,
    pub kind: StepKind,
    /// The blocked task that it is meant to unblock.
    pub task: Option<Task>,
    /// Why it is not taken, if it is not.
    pub withheld: Option<Withheld>,
    /// Whether it may be written now. A plan also has steps that the cluster will call for only
    /// later.
    pub is_ready: bool,
    /// What must be gone before it is written.
    pub after: Gate,
    /// Whether it waits until the deletion of its task's object is older than `--stuck-after`.
    pub waits_for_stuck_after: bool,
    /// Whether it removes a finalizer that `--finalizer` or `--all-finalizers` stands for.
    pub is_covered_by_flags: bool,
    /// The PVCs, PVs and volume snapshots whose data it can destroy, each with whether that is
    /// sure.
    pub destroys: Vec<(Obj, bool)>,
}

/// Why a step is in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// Part of the remedy for a cause.
    Remedy,
    /// One of a teardown's own deletes, or its `helm uninstall`.
    Delete,
    /// Spares the wait for a controller that is backing off: it makes the controller retry, or does
    /// what the controller would do later.
    Wake,
    /// Removes a finalizer because the flags name it, although it only waits for another object.
    NamedFinalizer,
    /// Undoes a temporary change.
    Undo,
}

/// Why a step is not taken, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    /// Another command line, or a later run, would take it.
    NeedsFlags(String),
    /// No flag allows it.
    Refused(String),
}

/// Identifies a step across the plans of one run: the same change to the same object.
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
            role: action.details().nature,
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
        self.role == ActionRole::Enables
    }

    /// Whether it lets a deletion finish at the cost of work that is then never done.
    pub fn skips_clean_up(&self) -> bool {
        self.level > Level::Safe && self.role == ActionRole::SkipsCleanUp
    }

    /// What is lost for good once it is written, as lines for the user.
    pub fn losses(&self) -> Vec<String> {
        let object = &self.action.object;
        let skipped = self
            .loses
            .iter()
            .filter(|_| self.skips_clean_up())
            .map(|cost| format!("clean-up skipped: {object}: {cost}"));
        let destroyed = |(stored, is_sure): &(Obj, bool)| match is_sure {
            _ if stored == object => format!("data lost: {stored} is being destroyed"),
            true if self.action.change.by_helm().is_some() => {
                format!("data lost: {stored} goes with the Helm release")
            }
            true if self.kind == StepKind::Delete => {
                format!("data lost: {stored} goes with {object}")
            }
            true => format!("data lost: {stored} goes, now that its deletion can finish"),
            false => format!("data may be lost: {stored} may go, after the write to {object}"),
        };
        skipped.chain(self.destroys.iter().map(destroyed)).collect()
    }

    /// Whether the object, as it is now, is still one that the teardown would choose to delete. A
    /// busy object's resourceVersion changes all the time, so this compares only what makes an
    /// object a target or spares it: labels, owners, finalizers and Helm's annotations.
    pub fn is_still_meant_for(&self, now: &Object) -> bool {
        let planned = &self.action.object;
        let helm_annotations = |object: &Object| -> Vec<(Name, String)> {
            object
                .annotations
                .iter()
                .filter(|(key, _)| release::is_mark(key))
                .cloned()
                .collect()
        };
        (&planned.labels, &planned.owners, &planned.finalizers)
            == (&now.labels, &now.owners, &now.finalizers)
            && helm_annotations(planned) == helm_annotations(now)
    }

    /// Makes the write in the simulation. Returns false if the simulation had that write already.
    pub(super) fn simulate(&self, simulation: &mut Simulation<'_>) -> bool {
        if let Some(task) = &self.task {
            simulation.mark_unblocked(task);
        }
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

/// The deletions that a write starts or lets finish. The search for its impact starts from these.
pub fn starts_of(present: &Simulation<'_>, Action { object, change }: &Action) -> Vec<Start> {
    let context = present.context;
    let unblock = |object: &Obj| {
        let is_pending = object.deletion.is_some() || present.removal_of(object).is_some();
        if is_pending {
            Start::Finish(object.clone())
        } else {
            Start::Unblock(object.clone())
        }
    };
    match change {
        Change::Delete(policy) => vec![Start::Delete(object.clone(), *policy)],
        Change::Uninstall(uninstall) => {
            let delete = |deleted: &Obj| Start::Delete(deleted.clone(), uninstall.policy);
            uninstall.objects.iter().map(delete).collect()
        }
        Change::ForceDelete
        | Change::RemoveFinalizer(_)
        | Change::SetOwners(_)
        | Change::RestoreNamespaceFinalizer
        | Change::DisableConversion => vec![unblock(object)],
        Change::StopSync => Vec::new(),
        Change::ScaleUp => pending_for(context, object)
            .into_iter()
            .map(Start::Finish)
            .collect(),
        Change::Bypass { uids, .. } => uids
            .iter()
            .filter_map(|uid| context.view.snapshot.object(uid))
            .map(unblock)
            .collect(),
        // Every object left in the namespace can be written to again, by its controller too.
        Change::CreateNamespace => context
            .content(&object.name)
            .iter()
            .filter(|orphaned| orphaned.deletion.is_some())
            .map(unblock)
            .collect(),
        // A temporary namespace that has been used since is kept.
        Change::DeleteTemporaryNamespace => {
            let is_unused = context
                .content(&object.name)
                .iter()
                .all(|content| content.deletion.is_some() || content.comes_with_every_namespace());
            if is_unused {
                vec![Start::Delete(object.clone(), PropagationPolicy::Background)]
            } else {
                Vec::new()
            }
        }
        // A nudge only speeds up what would happen anyway, and ending a bypass deletes nothing.
        Change::Nudge | Change::EndBypass(_) => Vec::new(),
    }
}
