//! What became of each step of a plan.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use crate::api::Obj;
use crate::causes::Warning;
use crate::change::Command;
use crate::plan::{Plan, Purpose, Step, StepId, Withheld};
use crate::snapshot::Gap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepStatus {
    Planned,
    NeedsFlags,
    Done,
    Failed,
    Skipped,
}

pub struct Entry {
    pub step: Step,
    /// In a teardown, its stage's number in the plan that was shown.
    pub stage: Option<usize>,
    pub status: StepStatus,
    pub detail: Option<String>,
    pub reverse: Option<Command>,
}

/// All that a fix planned and did.
#[derive(Default)]
pub struct RunLog {
    pub hash: String,
    pub context: Option<String>,
    pub server: String,
    pub dry_run: bool,
    /// Whether the plan was agreed to and begun.
    pub has_run: bool,
    pub entries: Vec<Entry>,
    pub also_deleted: Vec<Obj>,
    /// In a teardown, what each stage is for.
    pub stages: Vec<Purpose>,
    pub retained: Vec<Obj>,
    /// Set at the end of a teardown.
    pub ending: Option<Ending>,
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    pub journal: Option<PathBuf>,
    pub journal_holds_secrets: bool,
    pub stopped: Option<String>,
    places: HashMap<StepId, usize>,
}

#[derive(Default)]
pub struct Ending {
    /// All that was seen to be gone.
    pub went: Vec<Obj>,
    /// Volumes that their reclaim policy keeps.
    pub retained: Vec<Obj>,
    /// Volumes that were to be destroyed, and are still there.
    pub unreclaimed: Vec<Obj>,
    /// What Helm is told to keep.
    pub kept: Vec<Obj>,
    /// What the user has to run next.
    pub next: Option<Command>,
}

impl RunLog {
    /// The ending of a dry run, in which nothing has gone.
    pub fn foreseen_ending(&self) -> Ending {
        Ending { retained: self.retained.clone(), ..Ending::default() }
    }

    pub fn of(plan: &Plan) -> Self {
        let mut log = Self {
            hash: plan.hash(),
            also_deleted: plan.also_deleted.clone(),
            warnings: plan.warnings.clone(),
            gaps: plan.gaps.clone(),
            retained: plan.retained.clone(),
            ..Self::default()
        };
        for stage in &plan.stages {
            // What mends a hang belongs to the stage that meets the hang.
            log.stages.extend(Some(stage.purpose).filter(|purpose| *purpose != Purpose::Mend));
            let number = Some(log.stages.len()).filter(|number| *number > 0);
            stage.steps.iter().for_each(|step| log.entry(step).stage = number);
        }
        plan.withheld.iter().for_each(|step| _ = log.entry(step));
        log
    }

    /// The step's entry, which is added if it has none.
    pub fn entry(&mut self, step: &Step) -> &mut Entry {
        let place = *self.places.entry(step.id()).or_insert(self.entries.len());
        if place == self.entries.len() {
            let (status, detail) = match step.withheld.clone() {
                None => (StepStatus::Planned, None),
                Some(Withheld::NeedsFlags(why)) => (StepStatus::NeedsFlags, Some(why)),
                Some(Withheld::Refused(why)) => (StepStatus::Skipped, Some(why)),
            };
            self.entries.push(Entry { step: step.clone(), stage: None, status, detail, reverse: None });
        }
        &mut self.entries[place]
    }

    pub fn status_of(&self, step: &Step) -> Option<StepStatus> {
        self.places.get(&step.id()).map(|place| self.entries[*place].status)
    }

    /// The first reverse is kept, as it leads back to how the object was before the run.
    pub fn note_done(&mut self, step: &Step, reverse: Option<Command>, detail: Option<String>) {
        self.settle(step, StepStatus::Done, detail);
        let entry = self.entry(step);
        entry.reverse = entry.reverse.take().or(reverse);
    }

    pub fn settle(&mut self, step: &Step, status: StepStatus, detail: Option<String>) {
        let entry = self.entry(step);
        (entry.status, entry.detail) = (status, detail);
    }
}
