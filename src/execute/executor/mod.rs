//! Carries out an agreed plan in batches, until every object that the plan expects to delete is
//! gone.
//!
//! The executor repeats three things: plan again from a fresh snapshot (`replan.rs`), write the
//! steps that are ready (this file), and wait (`wait.rs`). Take `--teardown ns/shop`, where the
//! namespace holds a Database and its operator:
//!
//! 1. The plan deletes the Database in stage 1, and the namespace in stage 2. Only the first delete
//!    is ready, so that is the first batch.
//! 2. The executor watches the Database until the operator has removed its finalizer.
//! 3. It plans again, and compares the new plan with the approval. If somebody has created a PVC in
//!    the namespace meanwhile, it asks the user again, or stops if it cannot ask.
//! 4. Otherwise it deletes the namespace, and waits until that is gone.

mod replan;
mod wait;

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use self::replan::Replanned;
use self::wait::WaitCondition;
use super::backup::back_up;
use super::batch::{BatchErrors, Batches};
use super::interrupt::Interrupt;
use super::progress::StageProgress;
use super::writer::Writer;
use super::{CLEAN_UP_TIMEOUT, FinalCheck, RunKind, undo};
use crate::analysis::Loss;
use crate::api::Obj;
use crate::cluster::{Backoff, TransientFailures, deadline_in};
use crate::execute::{Execution, RunLog, StepStatus};
use crate::plan::{Gate, Plan, Step, StepKind, next_batch};
use crate::snapshot::Snapshot;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long the undo waits for a read that shows whether a temporary change was applied.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);
/// A plan that is older than this is made again before its first write, even if there was no prompt
/// in between.
const OLDEST_PLAN: Duration = Duration::from_secs(2);

/// Why a run ends early.
enum Stop {
    Interrupted,
    OutOfTime,
    Because(String),
}

/// The state of one run.
pub struct Executor<'a> {
    execution: &'a Execution<'a>,
    batches: Batches<'a>,
    stages: StageProgress<'a>,
    interrupt: Interrupt,
    deadline: Instant,
    /// The snapshot that the agreed plan was made from.
    first: Snapshot,
    /// The reads that already failed in `first`. They are no sign of a new outage.
    known_failures: TransientFailures,
    /// The objects that have been handed to the backup.
    backed_up: HashSet<Obj>,
    /// The objects that the steps written so far should remove.
    expected: HashSet<Obj>,
    /// Why the last attempt to plan again could not read the cluster, if it could not.
    outage: Option<String>,
    /// How long to wait before planning again, when no watch can show that a step is ready. It
    /// doubles with each wait.
    pause: Duration,
}

impl<'a> Executor<'a> {
    pub fn new(
        execution: &'a Execution<'a>,
        first: Snapshot,
        writer: Writer<'a>,
        log: RunLog,
    ) -> std::io::Result<Self> {
        let interrupt = Interrupt::listen()?;
        let deadline = deadline_in(execution.options.timeout);
        Ok(Self {
            execution,
            stages: StageProgress::new(
                &execution.cluster.progress,
                &log,
                execution.request.settings.stuck_after,
            ),
            batches: Batches::new(execution.cluster, writer, interrupt.clone(), deadline, log),
            interrupt,
            deadline,
            known_failures: TransientFailures::of(&first),
            first,
            backed_up: HashSet::new(),
            expected: HashSet::new(),
            outage: None,
            pause: FIRST_PAUSE,
        })
    }

    /// Runs until the targets are gone or the run has to stop. Temporary changes are undone either
    /// way.
    pub async fn run(mut self, plan: Plan, planned_at: Instant) -> (RunLog, FinalCheck) {
        self.enter_steps(&plan);
        if self.execution.kind == RunKind::Teardown {
            self.follow_earlier_deletions(&plan);
            self.expected.extend(plan.expected.iter().cloned());
        }
        let stop = self.run_batches(plan, planned_at).await.err();
        self.batches.log.stopped = stop.map(|stop| self.describe(stop));
        let until = self.deadline.min(Instant::now()) + CLEAN_UP_TIMEOUT;
        self.undo_temporary_changes(until).await;

        let Batches {
            mut log, writer, ..
        } = self.batches;
        skip_unwritten_steps(&mut log);
        let journal = writer.journal.into_inner();
        if journal.steps == 0 {
            drop(std::fs::remove_file(&journal.path));
        } else {
            log.journal = Some((journal.path, journal.contents));
        }
        let final_check = FinalCheck {
            was_moving: self.stages.are_moving(),
            first: self.first,
            known_failures: self.known_failures,
            until,
            interrupt: self.interrupt,
        };
        (log, final_check)
    }

    /// Shows progress for the objects that a teardown waits for and that are already Terminating.
    fn follow_earlier_deletions(&mut self, plan: &Plan) {
        let gated = Gate::awaited_by(plan.taken().map(|step| &step.after));
        let awaited = self.execution.targets.iter().chain(gated);
        let terminating = awaited.filter(|object| object.deletion.is_some());
        self.stages.resume(terminating.cloned().collect());
    }

    fn describe(&self, stop: Stop) -> String {
        match stop {
            Stop::Interrupted => "it was interrupted".to_owned(),
            Stop::OutOfTime => {
                let ran_out = format!(
                    "--timeout ran out after {:?}",
                    self.execution.options.timeout
                );
                match &self.outage {
                    Some(why) => format!("{ran_out}; at the last try, {why}"),
                    None => ran_out,
                }
            }
            Stop::Because(why) => why,
        }
    }

    /// Also makes a last effort to learn whether the writes whose response was lost were applied.
    async fn undo_temporary_changes(&mut self, until: Instant) {
        let cluster = self.execution.cluster;
        let batches = &mut self.batches;
        let _activity = cluster.progress.spinner("undoing the temporary changes");
        // Confirm these writes first: once a temporary change is undone, no read shows whether it
        // was ever applied.
        _ = timeout(CONFIRM_TIMEOUT, batches.confirm_writes()).await;
        batches.give_up_confirming(Step::enables);
        let undoer = undo::Undoer {
            cluster,
            writer: &batches.writer,
            settings: self.execution.request.settings,
            interrupt: &self.interrupt,
            until,
        };
        undoer.undo(&batches.undo_steps, &mut batches.log).await;
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        let confirm_the_rest =
            async { while !batches.confirm_writes().await && backoff.sleep(until).await {} };
        self.interrupt
            .unless(timeout_at(until, confirm_the_rest))
            .await;
        batches.give_up_confirming(|_| true);
    }

    /// The main loop: plan, write, wait. Returns `Ok` once nothing is left to wait for.
    async fn run_batches(&mut self, agreed: Plan, planned_at: Instant) -> Result<(), Stop> {
        if agreed.taken().next().is_some() {
            self.record_approval().await?;
        }
        let is_fresh = self.execution.options.yes && planned_at.elapsed() < OLDEST_PLAN;
        let (mut fresh, mut earlier) = if is_fresh {
            (Some(agreed), Plan::default())
        } else {
            (None, agreed)
        };
        loop {
            let replanned = match fresh.take() {
                Some(plan) => Replanned::Planned {
                    plan: plan.into(),
                    unreadable_targets: Vec::new(),
                },
                None => self.replan(&earlier).await?,
            };
            let wait = match replanned {
                Replanned::Planned {
                    plan,
                    unreadable_targets,
                } => {
                    self.outage = None;
                    let wait = self.act_on(&plan, &unreadable_targets).await?;
                    // The next plan builds on this one's stages, but only if this one saw
                    // everything. A plan without steps may be one that could not read its objects.
                    if unreadable_targets.is_empty() && plan.taken().next().is_some() {
                        earlier = Plan {
                            stages: plan.stages,
                            ..Plan::default()
                        };
                    }
                    wait
                }
                Replanned::Incomplete(why) => {
                    if self.outage.is_none() {
                        let progress = &self.execution.cluster.progress;
                        progress.say(&format!("trying again until --timeout: {why}"));
                    }
                    self.outage = Some(why);
                    Some(self.wait_without_a_plan())
                }
            };
            if let Some(wait) = wait
                && self.wait_for(wait).await?
            {
                return Ok(());
            }
        }
    }

    /// Writes the plan's next batch if the approval covers it, and otherwise asks the user again.
    /// Returns what to wait for, or `None` to plan again at once.
    async fn act_on(
        &mut self,
        plan: &Plan,
        unreadable_targets: &[Obj],
    ) -> Result<Option<WaitCondition>, Stop> {
        // All the rest waits for a release that is still there, so no wait would help.
        if plan
            .taken()
            .any(|step| self.batches.log.has_helm_failed(step))
        {
            return Err(Stop::Because(
                "Helm could not uninstall the release".to_owned(),
            ));
        }
        match self.beyond_approval(plan) {
            None => Ok(self.write_next_batch(plan, unreadable_targets).await),
            // The plan may differ only because it could not read some targets.
            Some(_) if !unreadable_targets.is_empty() => Ok(Some(self.wait_without_a_plan())),
            Some(excess) => {
                self.ask_again(plan, excess).await?;
                Ok(None)
            }
        }
    }

    /// Records the approval in the journal, and backs up each of its objects that has no backup yet
    /// and that no controller would recreate.
    async fn record_approval(&mut self) -> Result<(), Stop> {
        let cluster = self.execution.cluster;
        let journal = &self.batches.writer.journal;
        let approval = &self.batches.log.approval;
        let _activity = cluster.progress.spinner("writing the journal");
        let mut new: Vec<&Obj> = Vec::new();
        for (object, loss) in &approval.losses {
            if *loss != Loss::Replaceable && self.backed_up.insert(object.clone()) {
                new.push(object);
            }
        }
        let record = async {
            journal.borrow_mut().approval(approval)?;
            back_up(cluster, journal, &new).await
        };
        let recorded = in_time(&self.interrupt, self.deadline, record).await?;
        recorded
            .map_err(|error| Stop::Because(format!("the journal could not be written: {error}")))
    }

    /// Adds a plan's steps to the log. A step that an earlier plan withheld becomes a planned one.
    fn enter_steps(&mut self, plan: &Plan) {
        for step in plan.taken() {
            let entry = self.batches.log.entry(step);
            if entry.step.withheld.is_some() {
                entry.step = step.clone();
                entry.status = StepStatus::Planned;
                entry.detail = None;
            }
            if step.kind == StepKind::Undo {
                self.batches.undo_at_end(step.clone());
            }
        }
    }

    /// The plan's steps that are still to be written, whether they are ready or not.
    fn open_steps<'p>(&self, plan: &'p Plan) -> Vec<&'p Step> {
        plan.taken()
            .filter(|step| self.batches.may_write(step))
            .collect()
    }

    /// Returns what to wait for, or `None` if another batch can follow at once.
    async fn write_next_batch(
        &mut self,
        plan: &Plan,
        unreadable_targets: &[Obj],
    ) -> Option<WaitCondition> {
        self.enter_steps(plan);
        let open = self.open_steps(plan);
        let batch = next_batch(&open);
        // Steps that skip a clean-up are left out of a batch while there are harmless ones to try.
        let has_more_ready = count_ready(&open) > count_ready(&batch);
        let mut errors = BatchErrors::default();
        if !batch.is_empty() {
            self.expected.extend(plan.expected.iter().cloned());
            self.stages.begin(&batch);
            errors = self.batches.write(plan, &batch).await;
            if !errors.backs_off {
                self.pause = FIRST_PAUSE;
            }
        }
        if errors.has_failed {
            // With a step failed, the objects that the plan expected to remove may never go.
            self.expected.clear();
        }
        if has_more_ready && !errors.backs_off {
            return None;
        }
        let seen_gone = &self.batches.log.seen_gone;
        self.stages.note_gone(|object| seen_gone.contains(object));
        Some(self.wait_after_batch(plan, &open, unreadable_targets))
    }
}

/// How many steps could be written now, apart from those that only wake a controller.
fn count_ready(steps: &[&Step]) -> usize {
    steps
        .iter()
        .filter(|step| step.is_ready && step.kind != StepKind::Wake)
        .count()
}

fn skip_unwritten_steps(log: &mut RunLog) {
    let why = if log.stopped.is_some() {
        "the run stopped first"
    } else {
        "it was not needed in the end"
    };
    for entry in &mut log.entries {
        if entry.status == StepStatus::Planned {
            entry.status = StepStatus::Skipped;
            entry.detail.get_or_insert_with(|| why.to_owned());
        }
    }
}

/// Runs `work` until the deadline or an interrupt. Never use this for a write: a write that is
/// dropped may or may not have been applied.
async fn in_time<T>(
    interrupt: &Interrupt,
    deadline: Instant,
    work: impl Future<Output = T>,
) -> Result<T, Stop> {
    if Instant::now() >= deadline {
        return Err(Stop::OutOfTime);
    }
    interrupt
        .unless(timeout_at(deadline, work))
        .await
        .ok_or(Stop::Interrupted)?
        .map_err(|_| Stop::OutOfTime)
}
