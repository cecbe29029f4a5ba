//! Undoes temporary changes: this run's own, and those that a killed run left.
//!
//! A bypass is taken off its webhook, and a namespace that was made for a ghost is deleted again,
//! unless somebody has used it since. Each is tried again for as long as the server is away.

use std::time::Duration;

use tokio::time::Instant;

use super::interrupt::Interrupt;
use super::writer::{WriteResult, Writer};
use crate::api::{Depth, KUBERNETES, Obj, Time};
use crate::causes::Level;
use crate::change::{Change, marker};
use crate::cluster::{Backoff, Cluster, deadline_in, is_transient};
use crate::execute::{RunLog, StepStatus};
use crate::model::{Context, Scope, Settings};
use crate::plan::{Step, StepKind};
use crate::snapshot::Gap;

const MOST_REFUSALS: u32 = 7;
/// Each undoing gets this long, even if those before it have used up the clean-up time.
const LEAST_TIME: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The namespace controller starts 5 s after a delete.
const NAMESPACE_TIMEOUT: Duration = Duration::from_secs(20);
const NOTHING_TO_UNDO: &str = "there was nothing to undo";

/// The step that undoes a temporary one.
pub fn of(step: &Step, expiry: Time) -> Option<Step> {
    let change = step.action.details().undo?(expiry);
    Some(Step::new(
        change.to(&step.action.object),
        Level::Force,
        StepKind::Undo,
    ))
}

pub struct Undoer<'a> {
    pub cluster: &'a Cluster,
    pub writer: &'a Writer<'a>,
    pub settings: Settings,
    pub interrupt: &'a Interrupt,
    /// How long a server that is away is waited for.
    pub until: Instant,
}

/// A temporary namespace, as it is now.
struct TemporaryNamespace {
    namespace: Obj,
    content: Vec<Obj>,
    gaps: Vec<Gap>,
    has_dead_api: bool,
}

type UndoResult = (StepStatus, Option<String>);

/// Why an attempt did not undo a change.
enum UndoFailure {
    Refused(UndoResult),
    /// The server was away or busy.
    Outage(String),
    /// The write was sent, and its answer was lost.
    Unconfirmed(String),
}

fn not_undone(why: &str) -> UndoResult {
    (
        StepStatus::Failed,
        Some(format!("{why}; a later --fix --force undoes it")),
    )
}

impl Undoer<'_> {
    pub async fn undo(&self, steps: &[Step], log: &mut RunLog) {
        let (namespaces, bypasses): (Vec<&Step>, Vec<&Step>) = steps
            .iter()
            .partition(|step| step.action.change == Change::DeleteTemporaryNamespace);
        // A bypass is the more urgent.
        for step in bypasses.into_iter().chain(namespaces.iter().copied()) {
            let (status, detail) = self.undo_with_retries(step).await;
            log.set_status(step, status, detail);
        }
        for step in namespaces {
            if log.status_of(step) == Some(StepStatus::Done)
                && let Some(Err(why)) = self
                    .interrupt
                    .unless(self.wait_for_namespace_deletion(step, log))
                    .await
            {
                log.set_status(
                    step,
                    StepStatus::Failed,
                    Some(format!("{why}; run kubectl why-stuck on it")),
                );
            }
        }
    }

    async fn undo_with_retries(&self, step: &Step) -> UndoResult {
        let until = self.until.max(deadline_in(LEAST_TIME));
        let (mut backoff, mut refusals, mut was_sent) = (Backoff::up_to(LONGEST_PAUSE), 0, false);
        loop {
            let result = match self.attempt(step, until).await {
                Ok(StepStatus::Skipped) if !was_sent => {
                    return (StepStatus::Skipped, Some(NOTHING_TO_UNDO.to_owned()));
                }
                Ok(_) => return (StepStatus::Done, None),
                Err(UndoFailure::Refused(result)) => {
                    refusals += 1;
                    result
                }
                Err(UndoFailure::Outage(why)) => not_undone(&why),
                Err(UndoFailure::Unconfirmed(why)) => {
                    was_sent = true;
                    not_undone(&format!("{why}; it may or may not have been applied"))
                }
            };
            if result.0 != StepStatus::Failed
                || refusals == MOST_REFUSALS
                || !backoff.sleep(until).await
            {
                return result;
            }
        }
    }

    /// Starts from a fresh read, so it is never blind. `Skipped` if there is nothing to undo.
    async fn attempt(&self, step: &Step, until: Instant) -> Result<StepStatus, UndoFailure> {
        let step = match step.action.change {
            Change::DeleteTemporaryNamespace => {
                match self.namespace_if_unused(&step.action.object).await? {
                    Some(namespace) => Step::new(
                        Change::DeleteTemporaryNamespace.to(&namespace),
                        step.level,
                        step.kind,
                    ),
                    None => return Ok(StepStatus::Skipped),
                }
            }
            _ => step.clone(),
        };
        match self.writer.write(&step, until).await {
            WriteResult::Done { .. } => Ok(StepStatus::Done),
            WriteResult::Needless => Ok(StepStatus::Skipped),
            WriteResult::Postponed(why) => Err(UndoFailure::Outage(why)),
            WriteResult::Unconfirmed(write) => Err(UndoFailure::Unconfirmed(write.why)),
            WriteResult::Conflict(why) | WriteResult::Failed(why) => {
                Err(UndoFailure::Refused(not_undone(&why)))
            }
        }
    }

    async fn namespace_if_unused(&self, created: &Obj) -> Result<Option<Obj>, UndoFailure> {
        let is_this_runs = created.known_uid().is_none();
        let keep = |why: String| {
            let advice = format!(
                "{why}; delete it by hand, or keep it and remove its annotation {}",
                marker::TEMPORARY_NAMESPACE
            );
            UndoFailure::Refused((
                if is_this_runs {
                    StepStatus::Failed
                } else {
                    StepStatus::Skipped
                },
                Some(advice),
            ))
        };
        let Some(current) = self
            .read_namespace(created)
            .await
            .map_err(UndoFailure::Outage)?
        else {
            return Ok(None);
        };
        match (
            current.gaps.first(),
            current
                .content
                .iter()
                .find(|object| object.deletion.is_none() && !object.comes_with_every_namespace()),
        ) {
            (Some(gap), _) if gap.failure().is_some_and(is_transient) => Err(UndoFailure::Outage(
                format!("{} could not be read", gap.what),
            )),
            (Some(gap), _) => Err(keep(format!(
                "{} could not be read, so it may be in use",
                gap.what
            ))),
            (None, Some(object)) => Err(keep(format!("it has been used since, by {object}"))),
            (None, None) => Ok(Some(current.namespace)),
        }
    }

    /// A dead API is often why the namespace was forced away. That API holds the temporary
    /// namespace too, and forcing the empty namespace away again only restores what was.
    async fn wait_for_namespace_deletion(
        &self,
        step: &Step,
        log: &mut RunLog,
    ) -> Result<(), String> {
        let (deadline, mut backoff) = (
            deadline_in(NAMESPACE_TIMEOUT),
            Backoff::up_to(LONGEST_PAUSE),
        );
        loop {
            let (why, until) = match self.has_gone(&step.action.object, log).await {
                Ok(true) => return Ok(()),
                Ok(false) => ("it is still Terminating".to_owned(), deadline),
                Err(why) => (why, deadline.max(self.until)),
            };
            if !backoff.sleep(until).await {
                return Err(why);
            }
        }
    }

    async fn has_gone(&self, created: &Obj, log: &mut RunLog) -> Result<bool, String> {
        let Some(raw) = self
            .cluster
            .raw(created)
            .await
            .map_err(|failure| failure.to_string())?
        else {
            return Ok(true);
        };
        // Only a namespace that its controller has looked at is worth a sweep.
        if !raw["status"]["conditions"].is_null() {
            let Some(current) = self.read_namespace(created).await? else {
                return Ok(true);
            };
            if current.has_dead_api && current.content.is_empty() && current.gaps.is_empty() {
                let action = Change::RemoveFinalizer(KUBERNETES.into()).to(&current.namespace);
                let finalize = Step::new(action, Level::Force, StepKind::Undo);
                if matches!(
                    self.writer.write(&finalize, deadline_in(LEAST_TIME)).await,
                    WriteResult::Done { .. }
                ) {
                    log.set_status(
                        &finalize,
                        StepStatus::Done,
                        Some("it was empty, and a dead API held it".to_owned()),
                    );
                }
            }
        }
        Ok(false)
    }

    /// `None` if there is no such namespace, or it is not the one that was made.
    async fn read_namespace(&self, created: &Obj) -> Result<Option<TemporaryNamespace>, String> {
        let is_ours = |namespace: &Obj| match created.known_uid() {
            Some(uid) => namespace.uid == uid && !marker::expiries(namespace).is_empty(),
            None => marker::expiries(namespace) == [self.writer.expiry],
        };
        let look = self.cluster.analyse(Depth::Metadata, |view| {
            let context = Context::new(view, self.settings);
            let (gaps, content) = (
                context
                    .sweep(&Scope::Namespace(created.name.clone()))
                    .gaps
                    .clone(),
                context.content(&created.name).to_vec(),
            );
            let has_dead_api = view
                .discovery()
                .stale
                .iter()
                .any(|stale| stale.server_agrees);
            Ok(context.namespace(&created.name).map(|found| {
                found.filter(is_ours).map(|namespace| TemporaryNamespace {
                    namespace,
                    content,
                    gaps,
                    has_dead_api,
                })
            }))
        });
        look.await
            .map_err(|error| format!("{error:#}"))?
            .1
            .map_err(|_| "it could not be read".to_owned())
    }
}
