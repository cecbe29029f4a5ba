//! What became of each step of a plan, which is what the report of a run is made from.
//!
//! A step starts as planned. It ends as done, as failed with the server's words, or as skipped, for
//! instance because its object went by itself.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use super::journal::Contents;
use crate::api::Obj;
use crate::causes::Warning;
use crate::change::Command;
use crate::plan::{Account, Approval, Plan, Refusal, StagePurpose, Step, StepId, Withheld};
use crate::snapshot::Gap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepStatus {
    Planned,
    NeedsFlags,
    Done,
    Failed,
    Skipped,
}

pub struct LoggedStep {
    pub step: Step,
    /// In a teardown, its stage's number in the plan that was shown.
    pub stage: Option<usize>,
    pub status: StepStatus,
    pub detail: Option<String>,
    pub reverse: Option<Command>,
}

/// All that a fix or a teardown planned and did.
#[derive(Default)]
pub struct RunLog {
    /// What the user is asked to agree to, or has agreed to.
    pub approval: Approval,
    pub context: Option<String>,
    pub server: String,
    pub user: Option<String>,
    pub dry_run: bool,
    pub entries: Vec<LoggedStep>,
    /// In a teardown, what each stage is for.
    pub stages: Vec<StagePurpose>,
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    /// What a watch, a look or the answer to a delete showed to be gone.
    pub seen_gone: foldhash::HashSet<Obj>,
    /// The agreed targets that the latest plan no longer begins.
    pub refused_later: BTreeMap<Obj, Refusal>,
    /// Set at the end of every teardown, and of a fix that has written.
    pub account: Option<Account>,
    /// What the user has to run next.
    pub next: Option<Command>,
    pub journal: Option<(PathBuf, Contents)>,
    pub stopped: Option<String>,
    positions: HashMap<StepId, usize>,
}

impl RunLog {
    pub fn of(plan: &Plan) -> Self {
        let (approval, warnings, gaps) =
            (Approval::of(plan), plan.warnings.clone(), plan.gaps.clone());
        let mut log = Self {
            approval,
            warnings,
            gaps,
            ..Self::default()
        };
        for stage in &plan.stages {
            // What mends a hang belongs to the stage that meets the hang.
            log.stages
                .extend(Some(stage.purpose).filter(|purpose| *purpose != StagePurpose::Mend));
            let number = Some(log.stages.len()).filter(|number| *number > 0);
            stage
                .steps
                .iter()
                .for_each(|step| log.entry(step).stage = number);
        }
        plan.withheld.iter().for_each(|step| _ = log.entry(step));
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

    pub fn done(&self) -> impl Iterator<Item = &Step> {
        self.entries
            .iter()
            .filter(|entry| entry.status == StepStatus::Done)
            .map(|entry| &entry.step)
    }

    pub fn status_of(&self, step: &Step) -> Option<StepStatus> {
        self.positions
            .get(&step.id())
            .map(|position| self.entries[*position].status)
    }

    /// The first reverse is kept, as it leads back to how the object was before the run.
    pub fn note_done(&mut self, step: &Step, reverse: Option<Command>, detail: Option<String>) {
        self.set_status(step, StepStatus::Done, detail);
        let entry = self.entry(step);
        entry.reverse = entry.reverse.take().or(reverse);
    }

    pub fn set_status(&mut self, step: &Step, status: StepStatus, detail: Option<String>) {
        let entry = self.entry(step);
        (entry.status, entry.detail) = (status, detail);
    }
}
