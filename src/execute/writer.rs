//! Carries out one step: reads the object, checks that it is the one that was judged, journals it, and writes.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value;

use super::journal::Journal;
use crate::api::{Json, Name, Time};
use crate::change::{Change, Command, marker};
use crate::cluster::{Cluster, WriteError};
use crate::plan::{Role, Step};

pub enum Written {
    Done {
        reverse: Option<Command>,
    },
    Needless,
    /// The server did not apply it, and a fresh look may show that it still should.
    Conflict(String),
    /// The server was away or busy. It may be tried again, after a fresh look, for as long as there is time.
    Postponed(String),
    Failed(String),
}

pub struct Writer<'c> {
    cluster: &'c Cluster,
    pub journal: RefCell<Journal>,
    pub expiry: Time,
    /// For each object, the version that was judged and the one that this fix's own writes have made of it.
    own_versions: RefCell<HashMap<Name, (Name, Name)>>,
}

impl<'c> Writer<'c> {
    pub fn new(cluster: &'c Cluster, journal: Journal, expiry: Time) -> Self {
        Self { cluster, journal: RefCell::new(journal), expiry, own_versions: RefCell::default() }
    }

    pub async fn write(&self, step: &Step) -> Written {
        let (action, object) = (&step.action, &step.action.object);
        let raw = match self.current(step).await {
            Ok(raw) => raw,
            Err(outcome) => return outcome,
        };
        let meaning = action.meaning();
        let Some(mutation) = meaning.edit.request(object, &raw, self.expiry) else { return Written::Needless };
        let entered = self.journal.borrow_mut().before(step, &raw);
        let number = match entered {
            Ok(number) => number,
            // Leaving a bypass in place would be worse than a gap in the journal.
            Err(_) if step.role == Role::Undo => 0,
            Err(error) => return Written::Failed(format!("the journal could not be written: {error}")),
        };
        let answer = self.cluster.commit(object, &mutation).await;
        let mut journal = self.journal.borrow_mut();
        journal.after(number, answer.as_ref().err().map(|error| error.failure.message.as_str()));
        match answer {
            Ok(after) if matches!(action.change, Change::Bypass { .. }) && !self.has_bypass(&after) => {
                Written::Failed("the server dropped the matchConditions, as those before Kubernetes 1.28 do".to_owned())
            }
            Ok(after) => {
                let versions = (object.resource_version.clone(), after.text("/metadata/resourceVersion").into());
                self.own_versions.borrow_mut().insert(object.uid.clone(), versions);
                Written::Done { reverse: meaning.reverse.map(|reverse| reverse(object, &raw, &journal.path)) }
            }
            Err(error) if error.surely_not_applied() => Written::Postponed(error.failure.to_string()),
            Err(error) if error.may_have_been_applied() => {
                Written::Failed(format!("{}; it may or may not have been applied", error.failure))
            }
            // A bypass or a new CRD setting takes a moment to reach every API server.
            Err(WriteError { failure, .. })
                if matches!(failure.status, Some(404 | 409))
                    || failure.is_conversion()
                    || failure.message.contains("failed calling webhook") =>
            {
                Written::Conflict(failure.to_string())
            }
            Err(error) => Written::Failed(error.failure.message),
        }
    }

    async fn current(&self, step: &Step) -> Result<Value, Written> {
        let object = &step.action.object;
        if step.action.change == Change::CreateNamespace {
            return Ok(Value::Null);
        }
        let raw = self.cluster.raw(object).await.map_err(|failure| match failure.status {
            _ if failure.is_conversion() => Written::Conflict(failure.to_string()),
            None | Some(429 | 500..) => Written::Postponed(failure.to_string()),
            _ => Written::Failed(failure.message),
        })?;
        let raw = raw.filter(|raw| raw.text("/metadata/uid") == object.uid).ok_or(Written::Needless)?;
        let version = raw.text("/metadata/resourceVersion");
        let is_own = self
            .own_versions
            .borrow()
            .get(&object.uid)
            .is_some_and(|(judged, own)| *judged == object.resource_version && own == version);

        // A teardown deletes by UID, as a busy object's version never stands still.
        if version == object.resource_version
            || is_own
            || step.role == Role::Delete
            || !step.action.meaning().edit.is_judged()
        {
            return Ok(raw);
        }
        Err(Written::Conflict("it changed after it was judged".to_owned()))
    }

    fn has_bypass(&self, configuration: &Value) -> bool {
        let mut conditions =
            configuration.list("/webhooks").iter().flat_map(|webhook| webhook.list("/matchConditions"));
        conditions.any(|condition| marker::bypass_expiry(condition) == Some(self.expiry))
    }
}
