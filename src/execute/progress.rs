//! Tells the user how a teardown's stages are doing: in permanent lines, which suit a CI log, and
//! in lines that a terminal redraws.
//!
//! A log gets `stage 1 of 2: deleting database/orders` and later `stage 1 of 2: finished after 8s`.
//! A stage in which nothing disappears for `--stuck-after` has stalled. It is diagnosed, and its
//! causes are printed once.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::analysis::Analysis;
use crate::api::{Obj, Span};
use crate::cluster::Progress;
use crate::execute::RunLog;
use crate::plan::{Step, StepKind};
use crate::text::some_of;

const REMINDER_INTERVAL: Duration = Duration::from_secs(60);
/// Even with `--stuck-after 0s`, a controller gets a moment to report an error before its stage is
/// diagnosed.
const SHORTEST_STALL_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_CAUSES: usize = 3;
/// The stage number for the deletions that were already under way before the run.
const EARLIER_DELETIONS: usize = 0;

struct RunningStage {
    name: String,
    /// The objects whose delete has not been sent yet. Targets that do not depend on each other
    /// reach a stage at different times.
    unsent: BTreeSet<Obj>,
    /// The objects whose delete has been sent, and that still exist.
    awaited: BTreeSet<Obj>,
    began: Option<Instant>,
    /// When a delete was last sent or an object last disappeared, or when the stage was last
    /// diagnosed.
    last_progress: Instant,
    last_printed: Instant,
    /// Whether the causes of a stall have been printed.
    is_explained: bool,
}

impl RunningStage {
    fn new(name: String) -> Self {
        let now = Instant::now();
        Self {
            name,
            unsent: BTreeSet::new(),
            awaited: BTreeSet::new(),
            began: None,
            last_progress: now,
            last_printed: now,
            is_explained: false,
        }
    }

    fn begin(&mut self, objects: Vec<Obj>) {
        self.awaited.extend(objects);
        self.last_progress = Instant::now();
        self.last_printed = self.last_progress;
        self.began.get_or_insert(self.last_progress);
    }

    fn waiting_line(&self) -> String {
        format!("{}: waiting for {}", self.name, some_of(&self.awaited, 3))
    }
}

/// Follows the stages of one run. A fix has none, so nothing is printed for it.
pub struct StageProgress<'p> {
    progress: &'p Progress,
    /// How long a stage may make no progress before it is diagnosed.
    stall_timeout: Duration,
    /// By stage number.
    unfinished: BTreeMap<usize, RunningStage>,
    /// When an object of any stage last disappeared.
    last_gone: Option<Instant>,
}

impl<'p> StageProgress<'p> {
    pub fn new(progress: &'p Progress, log: &RunLog, stuck_after: Span) -> Self {
        let mut unfinished = BTreeMap::new();
        for entry in log
            .entries
            .iter()
            .filter(|entry| entry.step.kind == StepKind::Delete)
        {
            let number = entry.stage.unwrap_or(1);
            let name = || RunningStage::new(format!("stage {number} of {}", log.stages.len()));
            unfinished
                .entry(number)
                .or_insert_with(name)
                .unsent
                .insert(entry.step.action.object.clone());
        }
        let seconds = stuck_after.0.clamp(0, u32::MAX.into()).unsigned_abs();
        let stall_timeout = SHORTEST_STALL_TIMEOUT.max(Duration::from_secs(seconds));
        Self {
            progress,
            stall_timeout,
            unfinished,
            last_gone: None,
        }
    }

    /// Also follows these deletions, which were under way before this run.
    pub fn resume(&mut self, objects: Vec<Obj>) {
        if !objects.is_empty() {
            let mut stage = RunningStage::new("deleted earlier".to_owned());
            stage.begin(objects);
            self.progress.say(&stage.waiting_line());
            self.unfinished.insert(EARLIER_DELETIONS, stage);
        }
    }

    /// Prints which objects the batch deletes. A delete that is retried is not printed again.
    pub fn begin(&mut self, batch: &[&Step]) {
        for stage in self.unfinished.values_mut() {
            let deletes = batch.iter().filter(|step| step.kind == StepKind::Delete);
            let steps: Vec<&&Step> = deletes
                .filter(|step| stage.unsent.remove(&step.action.object))
                .collect();
            let objects: Vec<Obj> = steps
                .iter()
                .map(|step| step.action.object.clone())
                .collect();
            if let Some(first) = steps.first() {
                let doing = match first.action.change.by_helm() {
                    Some(uninstall) => format!("Helm is uninstalling {}", uninstall.release),
                    None => format!("deleting {}", some_of(&objects, 3)),
                };
                self.progress.say(&format!("{}: {doing}", stage.name));
                stage.begin(objects);
            }
        }
    }

    /// The objects of the stages that have begun, except those that were seen to be gone.
    pub fn objects(&self) -> impl Iterator<Item = &Obj> {
        let begun = self
            .unfinished
            .values()
            .filter(|stage| stage.began.is_some());
        begun.flat_map(|stage| stage.awaited.iter().chain(&stage.unsent))
    }

    /// Stops following the objects that are gone, and prints each stage that has thereby finished.
    pub fn note_gone(&mut self, is_gone: impl Fn(&Obj) -> bool) {
        self.unfinished.retain(|_, stage| {
            let Some(began) = stage.began else {
                return true;
            };
            if stage.awaited.extract_if(.., &is_gone).count() > 0 {
                stage.last_progress = Instant::now();
                self.last_gone = Some(stage.last_progress);
            }
            stage.unsent.retain(|object| !is_gone(object));
            let is_finished = stage.awaited.is_empty() && stage.unsent.is_empty();
            if is_finished {
                self.progress.say(&format!(
                    "{}: finished after {}",
                    stage.name,
                    Span::from(began.elapsed())
                ));
            }
            !is_finished
        });
    }

    /// Whether any object has disappeared within the last `--stuck-after`.
    pub fn are_moving(&self) -> bool {
        self.last_gone
            .is_some_and(|gone| gone.elapsed() < self.stall_timeout)
    }

    /// One line for each running stage.
    pub fn waiting_lines(&self) -> Vec<String> {
        self.unfinished
            .values()
            .filter(|stage| !stage.awaited.is_empty())
            .map(RunningStage::waiting_line)
            .collect()
    }

    /// Prints once a minute what each stage is waiting for. A terminal shows that all the time, and
    /// gets no reminder.
    pub fn remind(&mut self) {
        for stage in self
            .unfinished
            .values_mut()
            .filter(|stage| !stage.awaited.is_empty())
        {
            if stage.last_printed.elapsed() >= REMINDER_INTERVAL && !self.progress.is_live() {
                self.progress.say(&stage.waiting_line());
                stage.last_printed = Instant::now();
            }
        }
    }

    /// The stage that will be the next to count as stalled: its number, the time at which it will,
    /// and the objects that it waits for.
    pub fn next_stall(&self) -> Option<(usize, Instant, &BTreeSet<Obj>)> {
        let unexplained = self
            .unfinished
            .iter()
            .filter(|(_, stage)| !stage.is_explained && !stage.awaited.is_empty());
        let (number, stage) = unexplained.min_by_key(|(_, stage)| stage.last_progress)?;
        Some((
            *number,
            stage.last_progress + self.stall_timeout,
            &stage.awaited,
        ))
    }

    /// Prints the causes of a stage's stall, once. If the diagnosis found none or could not be
    /// made, the stage is diagnosed again after another `stall_timeout`.
    pub fn explain(&mut self, number: usize, diagnosis: Option<&Analysis>) {
        let Some(stage) = self.unfinished.get_mut(&number) else {
            return;
        };
        let outcomes = diagnosis
            .into_iter()
            .flat_map(|analysis| &analysis.outcomes)
            .filter(|outcome| outcome.fails());
        let mut seen = HashSet::new();
        let findings = outcomes.flat_map(|outcome| &outcome.findings);
        for finding in findings
            .filter(|finding| seen.insert(finding.cause.key()))
            .take(MOST_CAUSES)
        {
            let cause = &finding.cause;
            let held = finding.held();
            let summary = cause.explain().summary;
            self.progress.say(&format!(
                "{}: stalled at {held}: {}: {summary}",
                stage.name,
                cause.code()
            ));
            for quote in &cause.quotes {
                self.progress.say(&format!("  {quote}"));
            }
            stage.is_explained = true;
            stage.last_printed = Instant::now();
        }
        stage.last_progress = Instant::now();
    }
}
