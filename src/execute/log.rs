//! What happened to each step of a plan. The report of a fix or a teardown is built from this log.
//!
//! A step starts as planned. It ends as done, as failed with the API server's message, or as
//! skipped, for instance because something else deleted its object.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use super::journal::Contents;
use crate::api::Obj;
use crate::causes::Warning;
use crate::change::Command;
use crate::plan::{Account, Approval, Plan, Refusal, StagePurpose, Step, StepId, Withheld};
use crate::snapshot::Gap;

/// How far a step has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepStatus {
    /// Not written yet, or to be tried again.
    Planned,
    /// Withheld until the user gives a flag such as `--force`.
    NeedsFlags,
    Done,
    Failed,
    /// Refused by a guard, not needed after all, or not reached before the run stopped.
    Skipped,
}

/// One step, and what happened to it.
pub struct LoggedStep {
    pub step: Step,
    /// In a teardown, the number of the step's stage in the plan that was shown.
    pub stage: Option<usize>,
    pub status: StepStatus,
    /// Why the step has this status, or the result of its dry run.
    pub detail: Option<String>,
    /// The command with which the user can take the step back.
    pub reverse: Option<Command>,
}

/// All that a fix or a teardown planned and did.
#[derive(Default)]
pub struct RunLog {
    /// What the user is asked to agree to, or has agreed to.
    pub approval: Approval,
    pub context: Option<String>,
    pub server: String,
    /// The UID of `kube-system`, by which `--leftovers` knows this cluster's journals.
    pub cluster_uid: Option<String>,
    pub user: Option<String>,
    pub dry_run: bool,
    pub entries: Vec<LoggedStep>,
    /// In a teardown, what each stage is for.
    pub stages: Vec<StagePurpose>,
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    /// The objects that a watch, a read or the response to a delete showed to be gone.
    pub seen_gone: foldhash::HashSet<Obj>,
    /// The targets that the user agreed to, but that the latest plan refuses to delete.
    pub refused_later: BTreeMap<Obj, Refusal>,
    /// Set at the end of every teardown, and of a fix that has written.
    pub account: Option<Account>,
    /// What the user has to run next.
    pub next: Option<Command>,
    /// The journal's path and what it holds. `None` if no step was sent.
    pub journal: Option<(PathBuf, Contents)>,
    /// Why the run stopped early. In a dry run, the RBAC permissions that a real run would lack.
    pub stopped: Option<String>,
    /// The index of each step in `entries`.
    positions: HashMap<StepId, usize>,
}

impl RunLog {
    /// The log of a plan of which nothing has been written yet.
    pub fn of(plan: &Plan) -> Self {
        let mut log = Self {
            approval: Approval::of(plan),
            warnings: plan.warnings.clone(),
            gaps: plan.gaps.clone(),
            ..Self::default()
        };
        for stage in &plan.stages {
            // Steps that fix a hang get no stage number of their own. They are listed under the
            // stage that would hang.
            if stage.purpose != StagePurpose::Fix {
                log.stages.push(stage.purpose);
            }
            let number = Some(log.stages.len()).filter(|number| *number > 0);
            for step in &stage.steps {
                log.entry(step).stage = number;
            }
        }
        for step in &plan.withheld {
            log.entry(step);
        }
        log
    }

    /// The step's entry, which is added if it has none.
    pub fn entry(&mut self, step: &Step) -> &mut LoggedStep {
        let position = *self
            .positions
            .entry(step.id())
            .or_insert(self.entries.len());
        if position == self.entries.len() {
            let (status, detail) = match step.withheld.clone() {
                None => (StepStatus::Planned, None),
                Some(Withheld::NeedsFlags(why)) => (StepStatus::NeedsFlags, Some(why)),
                Some(Withheld::Refused(why)) => (StepStatus::Skipped, Some(why)),
            };
            self.entries.push(LoggedStep {
                step: step.clone(),
                stage: None,
                status,
                detail,
                reverse: None,
            });
        }
        &mut self.entries[position]
    }

    /// The steps that have been written.
    pub fn done(&self) -> impl Iterator<Item = &Step> {
        self.entries
            .iter()
            .filter(|entry| entry.status == StepStatus::Done)
            .map(|entry| &entry.step)
    }

    /// Whether the step is an uninstall that Helm has tried in vain.
    pub fn has_helm_failed(&self, step: &Step) -> bool {
        step.action.change.by_helm().is_some() && self.status_of(step) == Some(StepStatus::Failed)
    }

    pub fn status_of(&self, step: &Step) -> Option<StepStatus> {
        self.positions
            .get(&step.id())
            .map(|position| self.entries[*position].status)
    }

    /// If a step is written twice, the first `reverse` is kept: it restores the object as it was
    /// before the run.
    pub fn note_done(&mut self, step: &Step, reverse: Option<Command>, detail: Option<String>) {
        self.set_status(step, StepStatus::Done, detail);
        let entry = self.entry(step);
        entry.reverse = entry.reverse.take().or(reverse);
    }

    pub fn set_status(&mut self, step: &Step, status: StepStatus, detail: Option<String>) {
        let entry = self.entry(step);
        entry.status = status;
        entry.detail = detail;
    }
}
