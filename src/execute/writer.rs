//! Carries out one step: reads the object, checks that it has not changed since the plan was made,
//! records it in the journal, and sends the write.
//!
//! The write carries the UID and the resourceVersion of that read. So if somebody changes the
//! object in between, the server answers 409, and the step waits for a fresh plan.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::helm::Helm;
use super::journal::Journal;
use super::unconfirmed_write::UnconfirmedWrite;
use crate::api::{Depth, Json, Name, Time};
use crate::change::{Command, Mutation, marker};
use crate::cluster::{Cluster, WriteError, is_transient};
use crate::model::KEPT;
use crate::plan::{Step, StepKind};

/// How long after the deadline the response to a write is still awaited. The rest of the clean-up
/// time is needed to undo temporary changes.
const RESPONSE_GRACE: Duration = Duration::from_secs(10);
const TOO_LATE: &str = "time ran out before it was sent";

/// What happened when one step was tried.
pub enum WriteResult {
    Done {
        /// The command with which the user can take the write back.
        reverse: Option<Command>,
        /// Whether the response to a delete shows that the object was removed at once.
        is_gone: bool,
    },
    /// Nothing was sent: the object is gone, or is already as the step would leave it.
    Needless,
    /// The write was not applied, for instance because the object has changed. A fresh plan shows
    /// whether it is still needed.
    Conflict(String),
    /// The API server was busy or unreachable, or time ran out. The step may be tried again, after
    /// a fresh plan, until the deadline.
    Postponed(String),
    /// The write was sent, and its response was lost.
    Unconfirmed(Box<UnconfirmedWrite>),
    /// Trying again would not help.
    Failed(String),
}

/// Sends the steps of one run, and records each in the journal.
pub struct Writer<'c> {
    cluster: &'c Cluster,
    helm: Helm<'c>,
    pub journal: RefCell<Journal>,
    /// When this run's temporary changes expire, by the API server's clock.
    pub expiry: Time,
    /// By UID: the resourceVersion that the plan saw, and the one that this run's own last write
    /// produced. Without this, a second step on an object would take the first step for somebody
    /// else's change.
    own_versions: RefCell<HashMap<Name, (Name, Name)>>,
}

impl<'c> Writer<'c> {
    pub fn new(cluster: &'c Cluster, helm: Helm<'c>, journal: Journal, expiry: Time) -> Self {
        Self {
            cluster,
            helm,
            journal: RefCell::new(journal),
            expiry,
            own_versions: RefCell::default(),
        }
    }

    /// Nothing is sent after `deadline`.
    pub async fn write(&self, step: &Step, deadline: Instant) -> WriteResult {
        let action = &step.action;
        let object = &action.object;
        let raw = match timeout_at(deadline, self.read_and_check(step)).await {
            Ok(Ok(raw)) if Instant::now() < deadline => raw,
            Ok(Err(outcome)) => return outcome,
            _ => return WriteResult::Postponed(TOO_LATE.to_owned()),
        };
        if let Some(uninstall) = action.change.by_helm() {
            return self
                .run_helm(step, &uninstall.command, &raw, deadline)
                .await;
        }
        let details = action.details();
        let Some(mutation) = details.edit.request(object, &raw, self.expiry) else {
            return WriteResult::Needless;
        };
        let journalled = self.journal.borrow_mut().before(step, &raw);
        let number = match journalled {
            Ok(number) => number,
            // An undo goes ahead without a record: leaving a webhook bypass in place would be
            // worse.
            Err(_) if step.kind == StepKind::Undo => 0,
            Err(error) => {
                return WriteResult::Failed(format!("the journal could not be written: {error}"));
            }
        };
        let answer = timeout_at(
            deadline + RESPONSE_GRACE,
            self.cluster.commit(object, &mutation),
        )
        .await;
        let mut journal = self.journal.borrow_mut();
        let reverse = details
            .reverse
            .map(|reverse| reverse(object, &raw, &journal.path));
        let is_delete = matches!(mutation, Mutation::Delete(_));
        let unconfirmed = |why, reverse| {
            WriteResult::Unconfirmed(Box::new(UnconfirmedWrite {
                step: step.clone(),
                sent: mutation,
                before: raw,
                why,
                reverse,
                was_seen_unchanged: false,
            }))
        };
        let Ok(answer) = answer else {
            return unconfirmed("time ran out before the response came".to_owned(), reverse);
        };
        let error = answer.as_ref().err();
        journal.after(number, error.map(|error| error.failure.message.as_str()));
        match answer {
            Ok(after) if action.change.adds_match_conditions() && !self.has_bypass(&after) => {
                WriteResult::Failed(
                    "cannot bypass the webhook: the API server dropped the matchConditions, \
                     which need Kubernetes 1.28 or later"
                        .to_owned(),
                )
            }
            Ok(after) => {
                let versions = (
                    object.resource_version.clone(),
                    after.text("/metadata/resourceVersion").into(),
                );
                self.own_versions
                    .borrow_mut()
                    .insert(object.uid.clone(), versions);
                for loss in step.losses() {
                    self.cluster.progress.say(&loss);
                }
                WriteResult::Done {
                    reverse,
                    is_gone: is_delete && after.text("/status") == "Success",
                }
            }
            Err(error) if error.surely_not_applied() => {
                WriteResult::Postponed(error.failure.to_string())
            }
            Err(error) if error.may_have_been_applied() => {
                unconfirmed(error.failure.to_string(), reverse)
            }
            // A 404 or 409 means that the object has changed. A webhook error may pass too, since a
            // bypass or a new CRD setting takes a moment to reach every API server.
            Err(WriteError { failure, .. })
                if matches!(failure.status, Some(404 | 409))
                    || failure.is_conversion()
                    || failure.message.contains("failed calling webhook") =>
            {
                WriteResult::Conflict(failure.to_string())
            }
            Err(error) => WriteResult::Failed(error.failure.message),
        }
    }

    /// An uninstall is never tried twice, as that would run its hooks again. `record` is the
    /// release's record as it has just been read.
    async fn run_helm(
        &self,
        step: &Step,
        command: &Command,
        record: &Value,
        deadline: Instant,
    ) -> WriteResult {
        let journalled = self.journal.borrow_mut().before(step, record);
        let number = match journalled {
            Ok(number) => number,
            Err(error) => {
                return WriteResult::Failed(format!("the journal could not be written: {error}"));
            }
        };
        // Helm may fail, or be stopped, after it has sent its deletes.
        for loss in step.losses() {
            self.cluster.progress.say(&loss);
        }
        let error = self.helm.uninstall(command, deadline).await.err();
        let error = error.map(|error| format!("{error:#}"));
        self.journal.borrow_mut().after(number, error.as_deref());
        error.map_or(
            WriteResult::Done {
                reverse: None,
                is_gone: false,
            },
            WriteResult::Failed,
        )
    }

    /// Reads the step's object, and checks that the plan still applies to it. The error is the
    /// step's result if it must not be written now.
    async fn read_and_check(&self, step: &Step) -> Result<Value, WriteResult> {
        let object = &step.action.object;
        if step.action.change.creates_object() {
            return Ok(Value::Null);
        }
        let raw = self
            .cluster
            .raw(object)
            .await
            .map_err(|failure| match failure {
                _ if failure.is_conversion() => WriteResult::Conflict(failure.to_string()),
                _ if is_transient(&failure) => WriteResult::Postponed(failure.to_string()),
                _ => WriteResult::Failed(failure.message),
            })?;
        let raw = raw
            .filter(|raw| raw.text("/metadata/uid") == object.uid)
            .ok_or(WriteResult::Needless)?;
        let version = raw.text("/metadata/resourceVersion");
        let is_own = self
            .own_versions
            .borrow()
            .get(&object.uid)
            .is_some_and(|(judged, own)| *judged == object.resource_version && own == version);
        let is_still_meant = || {
            KEPT.object(&object.resource, &raw, Depth::Metadata)
                .is_some_and(|now| step.is_still_meant_for(&now))
        };
        let is_unchanged = version == object.resource_version || is_own;
        // A busy object's resourceVersion never stands still, so a teardown's delete compares only
        // the fields that made the object a target.
        let may_write = is_unchanged
            || (step.kind == StepKind::Delete && is_still_meant())
            || !step.action.details().edit.needs_same_version();
        if may_write {
            return Ok(raw);
        }
        Err(WriteResult::Conflict(
            "the object changed after the plan was made".to_owned(),
        ))
    }

    /// Whether a webhook configuration, as the API server returned it, has this run's bypass.
    fn has_bypass(&self, configuration: &Value) -> bool {
        let mut conditions = configuration
            .list("/webhooks")
            .iter()
            .flat_map(|webhook| webhook.list("/matchConditions"));
        conditions.any(|condition| marker::bypass_expiry(condition) == Some(self.expiry))
    }
}
