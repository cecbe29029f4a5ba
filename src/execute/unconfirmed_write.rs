//! A write whose answer was lost, and what a later read of its object shows of it.
//!
//! The connection breaks after a delete was sent. If the next read shows a deletionTimestamp, the
//! step is done. If the resourceVersion has not changed, it is sent again.

use serde_json::Value;

use crate::api::{Json, Time};
use crate::change::{Command, Mutation};
use crate::plan::Step;

pub struct UnconfirmedWrite {
    pub step: Step,
    pub sent: Mutation,
    /// The object as the write found it; null before a create.
    pub before: Value,
    pub why: String,
    pub reverse: Option<Command>,
    pub was_seen_unchanged: bool,
}

pub enum WriteStatus {
    /// The object is as the write would leave it, or gone.
    Applied,
    /// The object has changed in another way, so the server would now refuse the write.
    Overtaken,
    /// The write has not been applied so far.
    Unchanged,
}

impl UnconfirmedWrite {
    pub fn status_in(&self, now: Option<&Value>, expiry: Time) -> WriteStatus {
        let Some(now) = now else {
            return if self.before.is_null() {
                WriteStatus::Unchanged
            } else {
                WriteStatus::Applied
            };
        };
        let differs = |pointer: &str| now.at(pointer) != self.before.at(pointer);
        let action = &self.step.action;
        let is_applied = match &self.sent {
            Mutation::Create(body) => has_all_of(now, body),
            _ if differs("/metadata/uid") => true,
            _ if !differs("/metadata/resourceVersion") => return WriteStatus::Unchanged,
            Mutation::Delete(_) => differs("/metadata/deletionTimestamp"),
            Mutation::Patch(patch) if has_all_of(now, patch) => true,
            _ => action
                .details()
                .edit
                .request(&action.object, now, expiry)
                .is_none(),
        };
        if is_applied {
            WriteStatus::Applied
        } else {
            WriteStatus::Overtaken
        }
    }
}

/// Whether a merge patch would change nothing but the resourceVersion. The server leaves an empty
/// list out.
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
        let patch = json!({"metadata": {"resourceVersion": "1", "ownerReferences": []}, "spec": {"webhook": null}});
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
