//! Carries out one step: reads the object, checks that it is the one that was judged, journals it,
//! and writes.
//!
//! The write carries the UID and the resourceVersion of that read. So if somebody changes the
//! object in between, the server answers 409, and the step waits for a fresh plan.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::journal::Journal;
use super::unconfirmed_write::UnconfirmedWrite;
use crate::api::{Depth, Json, Name, Time};
use crate::change::{Change, Command, Mutation, marker};
use crate::cluster::{Cluster, WriteError, is_transient};
use crate::model::KEPT;
use crate::plan::{Step, StepKind};

/// How long after its deadline a write's answer is waited for. The rest of the clean-up time is the
/// undoing's.
const RESPONSE_GRACE: Duration = Duration::from_secs(10);
const TOO_LATE: &str = "time ran out before it was sent";

pub enum WriteResult {
    Done {
        reverse: Option<Command>,
        /// Whether the answer to a delete shows that nothing held the object.
        is_gone: bool,
    },
    Needless,
    /// The server did not apply it, and a fresh look may show that it still should.
    Conflict(String),
    /// The server was away or busy. It may be tried again, after a fresh look, for as long as there
    /// is time.
    Postponed(String),
    /// It was sent, and its answer was lost.
    Unconfirmed(Box<UnconfirmedWrite>),
    Failed(String),
}

pub struct Writer<'c> {
    cluster: &'c Cluster,
    pub journal: RefCell<Journal>,
    pub expiry: Time,
    /// For each object, the version that was judged and the one that this fix's own writes have
    /// made of it.
    own_versions: RefCell<HashMap<Name, (Name, Name)>>,
}

impl<'c> Writer<'c> {
    pub fn new(cluster: &'c Cluster, journal: Journal, expiry: Time) -> Self {
        Self {
            cluster,
            journal: RefCell::new(journal),
            expiry,
            own_versions: RefCell::default(),
        }
    }

    /// Nothing is sent after `deadline`.
    pub async fn write(&self, step: &Step, deadline: Instant) -> WriteResult {
        let (action, object) = (&step.action, &step.action.object);
        let raw = match timeout_at(deadline, self.read_and_check(step)).await {
            Ok(Ok(raw)) if Instant::now() < deadline => raw,
            Ok(Err(outcome)) => return outcome,
            _ => return WriteResult::Postponed(TOO_LATE.to_owned()),
        };
        let details = action.details();
        let Some(mutation) = details.edit.request(object, &raw, self.expiry) else {
            return WriteResult::Needless;
        };
        let journalled = self.journal.borrow_mut().before(step, &raw);
        let number = match journalled {
            Ok(number) => number,
            // Leaving a bypass in place would be worse than a gap in the journal.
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
            let (step, was_seen_unchanged) = (step.clone(), false);
            WriteResult::Unconfirmed(Box::new(UnconfirmedWrite {
                step,
                sent: mutation,
                before: raw,
                why,
                reverse,
                was_seen_unchanged,
            }))
        };
        let Ok(answer) = answer else {
            return unconfirmed("time ran out before its answer came".to_owned(), reverse);
        };
        journal.after(
            number,
            answer
                .as_ref()
                .err()
                .map(|error| error.failure.message.as_str()),
        );
        match answer {
            Ok(after)
                if matches!(action.change, Change::Bypass { .. }) && !self.has_bypass(&after) =>
            {
                WriteResult::Failed(
                    "the server dropped the matchConditions, as those before Kubernetes 1.28 do"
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
                step.losses()
                    .iter()
                    .for_each(|loss| self.cluster.progress.say(loss));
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
            // A bypass or a new CRD setting takes a moment to reach every API server.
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

    async fn read_and_check(&self, step: &Step) -> Result<Value, WriteResult> {
        let object = &step.action.object;
        if step.action.change == Change::CreateNamespace {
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
        if version == object.resource_version
            || is_own
            || (step.kind == StepKind::Delete && is_still_meant())
            || !step.action.details().edit.is_judged()
        {
            return Ok(raw);
        }
        Err(WriteResult::Conflict(
            "it changed after it was judged".to_owned(),
        ))
    }

    fn has_bypass(&self, configuration: &Value) -> bool {
        let mut conditions = configuration
            .list("/webhooks")
            .iter()
            .flat_map(|webhook| webhook.list("/matchConditions"));
        conditions.any(|condition| marker::bypass_expiry(condition) == Some(self.expiry))
    }
}
