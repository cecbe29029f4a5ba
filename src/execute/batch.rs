//! Writes one batch of steps, and records the result of each write in the run's log.
//!
//! A batch is the steps of a plan that may be written now, without planning again in between. Say
//! that a dead webhook blocks the deletion of 20 ConfigMaps in a Terminating namespace. The webhook
//! bypass is written first, and gets a moment to take effect. The deletes follow, eight at a time.
//! Last, the Namespace is annotated, so that the namespace controller retries at once.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::interrupt::Interrupt;
use super::unconfirmed_write::{UnconfirmedWrite, WriteStatus};
use super::undo;
use super::writer::{WriteResult, Writer};
use crate::api::{Obj, Type};
use crate::cluster::{Cluster, is_transient};
use crate::execute::{RunLog, StepStatus};
use crate::plan::{Plan, Step, StepId, StepKind};

const CONCURRENT_WRITES: usize = 8;
/// How often one step is tried. A try that is postponed because the API server is busy or
/// unreachable does not count.
const MOST_ATTEMPTS: usize = 8;
/// How long a change to admission or conversion is given to reach every API server.
const PROPAGATION_DELAY: Duration = Duration::from_millis(500);

/// What went wrong in a batch. Steps that only wake a controller do not count.
#[derive(Clone, Copy, Default)]
pub struct BatchErrors {
    /// The API server was busy or unreachable. The executor then pauses before every batch, for
    /// longer each time.
    pub backs_off: bool,
    /// A step failed for good.
    pub has_failed: bool,
}

/// Writes the batches of one run, and remembers what has been tried between them.
pub struct Batches<'a> {
    cluster: &'a Cluster,
    pub writer: Writer<'a>,
    interrupt: Interrupt,
    /// No write starts after this time.
    deadline: Instant,
    pub log: RunLog,
    /// The steps that will undo the temporary changes when the run ends.
    pub undo_steps: Vec<Step>,
    attempts: HashMap<StepId, usize>,
    /// The writes whose response was lost. Each stays here until a read shows whether it was
    /// applied.
    unconfirmed: BTreeMap<StepId, UnconfirmedWrite>,
    /// The errors of the batch that is being written.
    errors: BatchErrors,
}

impl<'a> Batches<'a> {
    pub fn new(
        cluster: &'a Cluster,
        writer: Writer<'a>,
        interrupt: Interrupt,
        deadline: Instant,
        log: RunLog,
    ) -> Self {
        Self {
            cluster,
            writer,
            interrupt,
            deadline,
            log,
            undo_steps: Vec::new(),
            attempts: HashMap::new(),
            unconfirmed: BTreeMap::new(),
            errors: BatchErrors::default(),
        }
    }

    /// Whether a step of a fresh plan is still to be written. Undo steps are not: they wait for the
    /// end of the run.
    pub fn may_write(&self, step: &Step) -> bool {
        if step.kind == StepKind::Undo {
            return false;
        }
        match self.log.status_of(step) {
            Some(StepStatus::Done) => {
                step.action.change.may_be_repeated() && self.has_attempts_left(step)
            }
            Some(StepStatus::Failed) => false,
            Some(StepStatus::Planned | StepStatus::NeedsFlags | StepStatus::Skipped) | None => true,
        }
    }

    fn has_attempts_left(&self, step: &Step) -> bool {
        self.attempts
            .get(&step.id())
            .is_none_or(|attempts| *attempts < MOST_ATTEMPTS)
    }

    /// Has this undo step carried out when the run ends, unless it is already listed.
    pub fn undo_at_end(&mut self, undo_step: Step) {
        if !self
            .undo_steps
            .iter()
            .any(|listed| listed.id() == undo_step.id())
        {
            self.undo_steps.push(undo_step);
        }
    }

    /// Writes first the steps that others depend on, such as a webhook bypass. The other steps are
    /// written only if all of those succeeded.
    pub async fn write(&mut self, plan: &Plan, batch: &[&Step]) -> BatchErrors {
        let activity = self.cluster.progress.bar("fixing", batch.len());
        let (enablers, others): (Vec<&Step>, Vec<&Step>) =
            batch.iter().partition(|step| step.enables());
        // List the undo before sending the write: a write whose response is lost may still have
        // been applied.
        for step in &enablers {
            if let Some(undo_step) = undo::of(step, self.writer.expiry) {
                self.undo_at_end(undo_step);
            }
        }
        let mut wrote = self.write_all(&enablers, &activity.bar).await;
        let is_enabled = enablers
            .iter()
            .all(|step| self.log.status_of(step) == Some(StepStatus::Done));
        if wrote {
            self.interrupt
                .unless(tokio::time::sleep(PROPAGATION_DELAY))
                .await;
        }
        if is_enabled {
            wrote |= self.write_all(&others, &activity.bar).await;
        }
        if wrote {
            let wakes_namespace = |step: &&Step| {
                step.action.change.only_wakes_controller() && step.action.object.is(Type::NAMESPACE)
            };
            let nudges: Vec<&Step> = plan.taken().filter(wakes_namespace).collect();
            self.write_all(&nudges, &activity.bar).await;
        }
        std::mem::take(&mut self.errors)
    }

    /// Writes to different objects concurrently, and the steps of one object in order. Returns
    /// whether anything was written.
    async fn write_all(&mut self, steps: &[&Step], bar: &indicatif::ProgressBar) -> bool {
        let mut by_object: BTreeMap<&Obj, Vec<&Step>> = BTreeMap::new();
        for step in steps {
            by_object.entry(&step.action.object).or_default().push(step);
        }
        let in_order = async |steps: Vec<&'_ Step>| {
            let mut outcomes = Vec::new();
            for step in steps {
                if self.interrupt.is_requested() || Instant::now() >= self.deadline {
                    break;
                }
                let write = self.writer.write(step, self.deadline);
                // A request ends in moments, but Helm waits for hooks.
                let written = if step.action.change.by_helm().is_some() {
                    let stopped = || WriteResult::Failed("helm was stopped midway".to_owned());
                    self.interrupt.unless(write).await.unwrap_or_else(stopped)
                } else {
                    write.await
                };
                let goes_on = matches!(written, WriteResult::Done { .. } | WriteResult::Needless);
                outcomes.push((step.clone(), written));
                bar.inc(1);
                if !goes_on {
                    break;
                }
            }
            outcomes
        };
        let outcomes: Vec<_> = stream::iter(by_object.into_values())
            .map(in_order)
            .buffer_unordered(CONCURRENT_WRITES)
            .concat()
            .await;
        let wrote = outcomes
            .iter()
            .any(|(_, written)| matches!(written, WriteResult::Done { .. }));
        for (step, written) in outcomes {
            self.record(&step, written);
        }
        wrote
    }

    /// Logs the result of one write. A step that is left as `Planned` is tried again if the next
    /// plan still has it.
    fn record(&mut self, step: &Step, written: WriteResult) {
        if !matches!(written, WriteResult::Postponed(_)) {
            *self.attempts.entry(step.id()).or_default() += 1;
        }
        let retry_or_fail = if self.has_attempts_left(step) {
            StepStatus::Planned
        } else {
            StepStatus::Failed
        };
        // If a controller is not woken, it only acts later.
        let is_essential = step.kind != StepKind::Wake;
        let met_outage = matches!(
            written,
            WriteResult::Postponed(_) | WriteResult::Unconfirmed(_)
        );
        self.errors.backs_off |= is_essential && met_outage;
        let was_done = self.log.status_of(step) == Some(StepStatus::Done);
        let (status, why) = match written {
            WriteResult::Done { reverse, is_gone } => {
                if is_gone {
                    self.log.seen_gone.insert(step.action.object.clone());
                }
                self.unconfirmed.remove(&step.id());
                return self.log.note_done(step, reverse, None);
            }
            // A repeat that did not go through leaves the step done.
            WriteResult::Needless
            | WriteResult::Conflict(_)
            | WriteResult::Postponed(_)
            | WriteResult::Unconfirmed(_)
                if was_done =>
            {
                return;
            }
            // Sending the write again is safe: it names a resourceVersion, so it takes effect at
            // most once.
            WriteResult::Unconfirmed(write) => {
                let why = write.why.clone();
                self.unconfirmed.insert(step.id(), *write);
                (retry_or_fail, why)
            }
            WriteResult::Postponed(why) => (StepStatus::Planned, why),
            WriteResult::Needless => (StepStatus::Skipped, "it was no longer needed".to_owned()),
            WriteResult::Conflict(why) => (retry_or_fail, why),
            WriteResult::Failed(why) => (StepStatus::Failed, why),
        };
        self.errors.has_failed |= is_essential && status == StepStatus::Failed;
        self.log.set_status(step, status, Some(why));
    }

    /// Reads the object of each write whose response was lost, to learn whether the write was
    /// applied. Returns false if the API server was busy or unreachable for any of these reads.
    pub async fn confirm_writes(&mut self) -> bool {
        let cluster = self.cluster;
        let read = async |write: &UnconfirmedWrite| {
            (
                write.step.id(),
                cluster.raw(&write.step.action.object).await,
            )
        };
        let reads: Vec<_> = stream::iter(self.unconfirmed.values())
            .map(read)
            .buffer_unordered(CONCURRENT_WRITES)
            .collect()
            .await;
        let met_outage = reads
            .iter()
            .any(|(_, read)| read.as_ref().is_err_and(is_transient));
        for (key, read) in reads {
            let Ok(raw) = read else { continue };
            let Some(write) = self.unconfirmed.remove(&key) else {
                continue;
            };
            match write.status_in(raw.as_ref(), self.writer.expiry) {
                WriteStatus::Applied => {
                    let detail =
                        "the response was lost, but a later read showed the change".to_owned();
                    for loss in write.step.losses() {
                        cluster.progress.say(&loss);
                    }
                    self.log.note_done(&write.step, write.reverse, Some(detail));
                }
                WriteStatus::Overtaken => {}
                WriteStatus::Unchanged => {
                    let write = UnconfirmedWrite {
                        was_seen_unchanged: true,
                        ..write
                    };
                    self.unconfirmed.insert(key, write);
                }
            }
        }
        !met_outage
    }

    /// Logs as failed each unconfirmed write whose step `about` selects, with what is known of its
    /// effect.
    pub fn give_up_confirming(&mut self, about: impl Fn(&Step) -> bool) {
        for (_, write) in self
            .unconfirmed
            .extract_if(.., |_, write| about(&write.step))
        {
            let known = if write.was_seen_unchanged {
                "a later read showed the object unchanged"
            } else {
                "it may or may not have been applied"
            };
            self.log.set_status(
                &write.step,
                StepStatus::Failed,
                Some(format!("{}; {known}", write.why)),
            );
        }
    }
}
