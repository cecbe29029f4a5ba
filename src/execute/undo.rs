//! Undoes temporary changes: this run's own, and those that a killed run left behind.
//!
//! There are two kinds. A webhook bypass is removed from its webhook configuration. A namespace
//! that was recreated, so that an object orphaned by it could be freed, is deleted again, unless
//! somebody has put objects into it since. While the API server is unreachable, each undo is
//! retried until the clean-up time is over.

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

/// How often an undo may be refused before it is given up. Outages do not count.
const MOST_REFUSALS: u32 = 7;
/// Each undo step gets this long, even if those before it have used up the clean-up time.
const LEAST_TIME: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long to wait for a temporary namespace to go. The namespace controller starts work only 5 s
/// after the delete.
const NAMESPACE_TIMEOUT: Duration = Duration::from_secs(20);
const NOTHING_TO_UNDO: &str = "there was nothing to undo";

/// The step that undoes `step`, or `None` if its change is not temporary.
pub fn of(step: &Step, expiry: Time) -> Option<Step> {
    let change = step.action.details().undo?(expiry);
    Some(Step::new(
        change.to(&step.action.object),
        Level::Force,
        StepKind::Undo,
    ))
}

/// Carries out the undo steps at the end of a run.
pub struct Undoer<'a> {
    pub cluster: &'a Cluster,
    pub writer: &'a Writer<'a>,
    pub settings: Settings,
    pub interrupt: &'a Interrupt,
    /// Until when to keep trying if the API server is unreachable.
    pub until: Instant,
}

/// A temporary namespace, as it is now.
struct TemporaryNamespace {
    namespace: Obj,
    content: Vec<Obj>,
    /// What could not be listed in the namespace.
    gaps: Vec<Gap>,
    /// Whether an aggregated API is unavailable, which blocks every namespace deletion.
    has_dead_api: bool,
}

/// The status and the detail to log for an undo step.
type UndoResult = (StepStatus, Option<String>);

/// Why an attempt did not undo a change.
enum UndoFailure {
    /// The API server refused the write, or the namespace may be in use. The result is logged if
    /// this attempt is the last.
    Refused(UndoResult),
    /// The API server was busy or unreachable.
    Outage(String),
    /// The write was sent, and its response was lost.
    Unconfirmed(String),
}

fn not_undone(why: &str) -> UndoResult {
    (
        StepStatus::Failed,
        Some(format!(
            "{why}; a later run with --fix --force undoes the change"
        )),
    )
}

impl Undoer<'_> {
    /// Carries out the steps, waits for the temporary namespaces to go, and logs each result.
    pub async fn undo(&self, steps: &[Step], log: &mut RunLog) {
        let (namespaces, bypasses): (Vec<&Step>, Vec<&Step>) = steps
            .iter()
            .partition(|step| step.action.change.deletes_temporary_namespace());
        // Bypasses go first: until one is removed, its webhook skips some requests.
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
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        let mut refusals = 0;
        // After a lost response, finding nothing to undo means that our own write was applied.
        let mut was_sent = false;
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
            let (status, _) = result;
            let may_retry = status == StepStatus::Failed && refusals < MOST_REFUSALS;
            if !may_retry || !backoff.sleep(until).await {
                return result;
            }
        }
    }

    /// Tries the step once. Each attempt starts from a fresh read, so no write is repeated blindly.
    /// Returns `Skipped` if there is nothing to undo.
    async fn attempt(&self, step: &Step, until: Instant) -> Result<StepStatus, UndoFailure> {
        let change = &step.action.change;
        let step = if change.deletes_temporary_namespace() {
            let Some(namespace) = self.namespace_if_unused(&step.action.object).await? else {
                return Ok(StepStatus::Skipped);
            };
            // Bind the delete to the UID and resourceVersion that were just read.
            Step::new(change.clone().to(&namespace), step.level, step.kind)
        } else {
            step.clone()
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

    /// The temporary namespace as it is now, if deleting it destroys nothing. `None` if it is gone.
    /// Fails if it may be in use.
    async fn namespace_if_unused(&self, created: &Obj) -> Result<Option<Obj>, UndoFailure> {
        // A namespace that this run created did not exist when the plan was made, so the step has
        // no UID for it.
        let is_this_runs = created.known_uid().is_none();
        let keep = |why: String| {
            let advice = format!(
                "{why}; delete the namespace by hand, or keep it and remove its annotation {}",
                marker::TEMPORARY_NAMESPACE
            );
            let status = if is_this_runs {
                StepStatus::Failed
            } else {
                StepStatus::Skipped
            };
            UndoFailure::Refused((status, Some(advice)))
        };
        let Some(current) = self
            .read_namespace(created)
            .await
            .map_err(UndoFailure::Outage)?
        else {
            return Ok(None);
        };
        if let Some(gap) = current.gaps.first() {
            let why = format!("{} could not be read", gap.what);
            return Err(if gap.failure().is_some_and(is_transient) {
                UndoFailure::Outage(why)
            } else {
                keep(format!("{why}, so the namespace may be in use"))
            });
        }
        let is_in_use =
            |object: &&Obj| object.deletion.is_none() && !object.comes_with_every_namespace();
        match current.content.iter().find(is_in_use) {
            Some(object) => Err(keep(format!("it has been used since, by {object}"))),
            None => Ok(Some(current.namespace)),
        }
    }

    /// Fails with the reason if the deleted temporary namespace is not seen to go in time.
    async fn wait_for_namespace_deletion(
        &self,
        step: &Step,
        log: &mut RunLog,
    ) -> Result<(), String> {
        let deadline = deadline_in(NAMESPACE_TIMEOUT);
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        loop {
            let (why, until) = match self.poll_namespace(&step.action.object, log).await {
                Ok(true) => return Ok(()),
                Ok(false) => ("the namespace is still Terminating".to_owned(), deadline),
                Err(why) => (why, deadline.max(self.until)),
            };
            if !backoff.sleep(until).await {
                return Err(why);
            }
        }
    }

    /// Returns whether the temporary namespace is gone. If it is empty and a dead aggregated API
    /// blocks it, removes its finalizer.
    ///
    /// A dead API is often why somebody removed the finalizer of the original namespace. The same
    /// API blocks the temporary one, and removing its finalizer only restores the state before the
    /// fix.
    async fn poll_namespace(&self, created: &Obj, log: &mut RunLog) -> Result<bool, String> {
        let Some(raw) = self
            .cluster
            .raw(created)
            .await
            .map_err(|failure| failure.to_string())?
        else {
            return Ok(true);
        };
        // Listing every type in the namespace is costly, so do that only once the namespace
        // controller has tried to empty it and has set conditions.
        if !raw["status"]["conditions"].is_null() {
            let Some(current) = self.read_namespace(created).await? else {
                return Ok(true);
            };
            if current.has_dead_api && current.content.is_empty() && current.gaps.is_empty() {
                let action = Change::RemoveFinalizer(KUBERNETES.into()).to(&current.namespace);
                let finalize = Step::new(action, Level::Force, StepKind::Undo);
                let written = self.writer.write(&finalize, deadline_in(LEAST_TIME)).await;
                if matches!(written, WriteResult::Done { .. }) {
                    log.set_status(
                        &finalize,
                        StepStatus::Done,
                        Some("it was empty, and blocked by a dead API".to_owned()),
                    );
                }
            }
        }
        Ok(false)
    }

    /// Reads the namespace and all its content. `None` if it does not exist, or if the namespace of
    /// that name is not the temporary one.
    async fn read_namespace(&self, created: &Obj) -> Result<Option<TemporaryNamespace>, String> {
        let is_ours = |namespace: &Obj| match created.known_uid() {
            Some(uid) => namespace.uid == uid && !marker::expiries(namespace).is_empty(),
            None => marker::expiries(namespace) == [self.writer.expiry],
        };
        let read = self.cluster.analyse(Depth::Metadata, |view| {
            let context = Context::new(view, self.settings);
            let scope = Scope::Namespace(created.name.clone());
            let gaps = context.sweep(&scope).gaps.clone();
            let content = context.content(&created.name).to_vec();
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
        let (_, found) = read.await.map_err(|error| format!("{error:#}"))?;
        found.map_err(|_| "the namespace could not be read".to_owned())
    }
}
