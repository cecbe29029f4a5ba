//! Writes one batch of steps, and keeps the account of what became of each write.
//!
//! A bypass goes first and is given a moment to take effect. The deletes that need it then go eight
//! at a time, and last the namespace is nudged, so that its controller looks again.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::interrupt::Interrupt;
use super::unconfirmed_write::{UnconfirmedWrite, WriteStatus};
use super::undo;
use super::writer::{WriteResult, Writer};
use crate::api::{Obj, Type};
use crate::change::Change;
use crate::cluster::{Cluster, is_transient};
use crate::execute::{RunLog, StepStatus};
use crate::plan::{Plan, Step, StepId, StepKind};

const CONCURRENT_WRITES: usize = 8;
const MOST_ATTEMPTS: usize = 8;
/// How long a change to admission or conversion is given to take effect.
const PROPAGATION_DELAY: Duration = Duration::from_millis(500);

/// What a batch met with.
#[derive(Clone, Copy, Default)]
pub struct BatchErrors {
    /// The server was busy or away. The pauses then grow, and none is left out.
    pub backs_off: bool,
    pub has_failed: bool,
}

pub struct Batches<'a> {
    cluster: &'a Cluster,
    pub writer: Writer<'a>,
    interrupt: Interrupt,
    /// No write starts after it.
    deadline: Instant,
    pub log: RunLog,
    pub undo_steps: Vec<Step>,
    attempts: HashMap<StepId, usize>,
    /// The writes whose answer was lost, until a read shows what became of them.
    unconfirmed: BTreeMap<StepId, UnconfirmedWrite>,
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

    /// A bypass may have to cover more objects than it did at first.
    pub fn may_write(&self, step: &Step) -> bool {
        step.kind != StepKind::Undo
            && match (self.log.status_of(step), &step.action.change) {
                (Some(StepStatus::Done), Change::Bypass { .. } | Change::SetOwners(_)) => self
                    .attempts
                    .get(&step.id())
                    .is_none_or(|tries| *tries < MOST_ATTEMPTS),
                (Some(StepStatus::Done | StepStatus::Failed), _) => false,
                _ => true,
            }
    }

    pub async fn write(&mut self, plan: &Plan, batch: &[&Step]) -> BatchErrors {
        let activity = self.cluster.progress.bar("fixing", batch.len());
        let (enablers, others): (Vec<&Step>, Vec<&Step>) =
            batch.iter().partition(|step| step.enables());
        // Noted first: a write that fails on its way back may still have been applied.
        for undo_step in enablers
            .iter()
            .filter_map(|step| undo::of(step, self.writer.expiry))
        {
            if !self
                .undo_steps
                .iter()
                .any(|known| known.id() == undo_step.id())
            {
                self.undo_steps.push(undo_step);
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
            let nudges: Vec<&Step> = plan
                .taken()
                .filter(|step| {
                    step.action.change == Change::Nudge && step.action.object.is(Type::NAMESPACE)
                })
                .collect();
            self.write_all(&nudges, &activity.bar).await;
        }
        std::mem::take(&mut self.errors)
    }

    /// Objects are written to side by side, and each object's steps in order. True if anything was
    /// written.
    async fn write_all(&mut self, steps: &[&Step], bar: &indicatif::ProgressBar) -> bool {
        let mut by_object: BTreeMap<&Obj, Vec<&Step>> = BTreeMap::new();
        steps
            .iter()
            .for_each(|step| by_object.entry(&step.action.object).or_default().push(step));
        let (writer, interrupt, deadline) = (&self.writer, &self.interrupt, self.deadline);
        let in_order = async |steps: Vec<&'_ Step>| {
            let mut outcomes = Vec::new();
            for step in steps
                .into_iter()
                .take_while(|_| !interrupt.is_requested() && Instant::now() < deadline)
            {
                let written = writer.write(step, deadline).await;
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
        outcomes
            .into_iter()
            .for_each(|(step, written)| self.record(&step, written));
        wrote
    }

    fn record(&mut self, step: &Step, written: WriteResult) {
        let tries = self.attempts.entry(step.id()).or_default();
        *tries += usize::from(!matches!(written, WriteResult::Postponed(_)));
        let (has_tries_left, matters) = (*tries < MOST_ATTEMPTS, step.kind != StepKind::Wake);
        self.errors.backs_off |= matters
            && matches!(
                written,
                WriteResult::Postponed(_) | WriteResult::Unconfirmed(_)
            );
        let was_done = self.log.status_of(step) == Some(StepStatus::Done);
        let (status, why) = match written {
            WriteResult::Done { reverse, is_gone } => {
                self.log
                    .seen_gone
                    .extend(is_gone.then(|| step.action.object.clone()));
                self.unconfirmed.remove(&step.id());
                return self.log.note_done(step, reverse, None);
            }
            WriteResult::Needless
            | WriteResult::Conflict(_)
            | WriteResult::Postponed(_)
            | WriteResult::Unconfirmed(_)
                if was_done =>
            {
                return;
            }
            // It may be sent again, since it is bound to a version of the object and so takes
            // effect only once.
            WriteResult::Unconfirmed(write) => {
                let why = write.why.clone();
                self.unconfirmed.insert(step.id(), *write);
                (
                    if has_tries_left {
                        StepStatus::Planned
                    } else {
                        StepStatus::Failed
                    },
                    why,
                )
            }
            WriteResult::Postponed(why) => (StepStatus::Planned, why),
            WriteResult::Needless => (StepStatus::Skipped, "it was no longer needed".to_owned()),
            WriteResult::Conflict(why) if has_tries_left => (StepStatus::Planned, why),
            WriteResult::Conflict(why) | WriteResult::Failed(why) => (StepStatus::Failed, why),
        };
        self.errors.has_failed |= matters && status == StepStatus::Failed;
        self.log.set_status(step, status, Some(why));
    }

    /// Reads the object of each write whose answer was lost. False if the server was away for any
    /// of them.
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
        let was_there = !reads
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
                        "its answer was lost, and a later read showed its effect".to_owned();
                    write
                        .step
                        .losses()
                        .iter()
                        .for_each(|loss| cluster.progress.say(loss));
                    self.log.note_done(&write.step, write.reverse, Some(detail));
                }
                WriteStatus::Overtaken => {}
                WriteStatus::Unchanged => {
                    _ = self.unconfirmed.insert(
                        key,
                        UnconfirmedWrite {
                            was_seen_unchanged: true,
                            ..write
                        },
                    )
                }
            }
        }
        was_there
    }

    /// Enters what is still unconfirmed about these steps as it stands.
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
