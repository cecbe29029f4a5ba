//! A write whose response was lost, and how a later read of its object shows whether it was
//! applied.
//!
//! Say that the connection breaks after a delete was sent. If the next read shows a
//! deletionTimestamp, the step is done. If the object's resourceVersion has not changed, the delete
//! is sent again.

use serde_json::Value;

use crate::api::{Json, Time};
use crate::change::{Command, Mutation};
use crate::plan::Step;

/// A write that was sent, and may or may not have been applied.
pub struct UnconfirmedWrite {
    pub step: Step,
    pub sent: Mutation,
    /// The object as it was read just before the write; null before a create.
    pub before: Value,
    /// The error that came in place of the response.
    pub why: String,
    /// The command that takes the write back, in case it turns out to have been applied.
    pub reverse: Option<Command>,
    /// Whether a later read found the object as it was before the write.
    pub was_seen_unchanged: bool,
}

/// What a later read shows about an unconfirmed write.
pub enum WriteStatus {
    /// The object is as the write would leave it, or gone.
    Applied,
    /// The object has changed in another way, so the server would now refuse the write.
    Overtaken,
    /// The write has not been applied so far.
    Unchanged,
}

impl UnconfirmedWrite {
    /// `current` is the object as it has just been read, or `None` if it does not exist.
    ///
    /// `expiry` is the time at which this run's temporary changes, such as a webhook bypass,
    /// expire. It is part of such a change, so it is needed to build the step's request again and
    /// see whether anything is left to change.
    pub fn status_in(&self, current: Option<&Value>, expiry: Time) -> WriteStatus {
        let Some(current) = current else {
            return if self.before.is_null() {
                WriteStatus::Unchanged
            } else {
                WriteStatus::Applied
            };
        };
        let differs = |pointer: &str| current.at(pointer) != self.before.at(pointer);
        let action = &self.step.action;
        let is_applied = match &self.sent {
            Mutation::Create(body) => has_all_of(current, body),
            // Another object has taken the name, so the one that was written to is gone.
            _ if differs("/metadata/uid") => true,
            _ if !differs("/metadata/resourceVersion") => return WriteStatus::Unchanged,
            Mutation::Delete(_) => differs("/metadata/deletionTimestamp"),
            Mutation::Patch(patch) if has_all_of(current, patch) => true,
            // The write was applied if there is nothing left for the step to change.
            _ => action
                .details()
                .edit
                .request(&action.object, current, expiry)
                .is_none(),
        };
        if is_applied {
            WriteStatus::Applied
        } else {
            WriteStatus::Overtaken
        }
    }
}

/// Whether applying this merge patch would change nothing but the resourceVersion. An empty list
/// matches an absent field, because the API server omits empty lists.
fn has_all_of(object: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields
            .iter()
            .all(|(name, wanted)| name == "resourceVersion" || has_all_of(&object[name], wanted)),
        Value::Array(wanted) if wanted.is_empty() && object.is_null() => true,
        wanted => object == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_shows_in_an_object_whatever_its_version() {
        let patch = json!({
            "metadata": {"resourceVersion": "1", "ownerReferences": []},
            "spec": {"webhook": null},
        });
        assert!(has_all_of(
            &json!({"metadata": {"resourceVersion": "2"}, "spec": {"other": 1}}),
            &patch
        ));
        assert!(!has_all_of(
            &json!({"metadata": {"ownerReferences": [{"uid": "a"}]}}),
            &patch
        ));
        assert!(!has_all_of(&json!({"spec": {"webhook": {}}}), &patch));
    }
}
