//! Names and annotations that a fix puts on its temporary changes. A run may be killed before it
//! undoes such a change, so each carries its expiry, and any later run can find and undo it.
//!
//! For example, a webhook is bypassed with a `matchConditions` entry that is named
//! `why-stuck/bypass-until-1767225600-0`, after its expiry in Unix seconds and a serial number.

use serde_json::{Value, json};

use crate::api::{AppliesTo, Fields, Json, Name, Object, Time};

/// The annotation on a namespace that was recreated in order to free the objects left in it. Its
/// value is the expiry in Unix seconds.
pub const TEMPORARY_NAMESPACE: &str = "why-stuck/temporary-until";
/// The annotation that is set only so that the object's controller handles the object again.
pub const NUDGE: &str = "why-stuck/nudged";

/// The fields that the snapshot has to keep for this file.
pub const FIELDS: Fields = Fields(
    AppliesTo::ANY,
    &["/metadata/annotations/why-stuck~1temporary-until"],
);

/// The start of the name of each of our `matchConditions`.
const BYPASS: &str = "why-stuck/bypass-until-";
/// Keeps each expression far below CEL's limit on length.
const UIDS_PER_CONDITION: usize = 1000;

/// The `matchConditions` that make a webhook skip exactly these objects. They are numbered from
/// `first_number`, since the names within one webhook must differ.
pub fn bypass_conditions(uids: &[Name], until: Time, first_number: usize) -> Vec<Value> {
    let condition = |(index, uids): (usize, &[Name])| {
        let name = format!("{BYPASS}{}-{}", until.unix(), first_number + index);
        let uids = json!(uids);
        let expression = format!("oldObject == null || !(oldObject.metadata.uid in {uids})");
        json!({"name": name, "expression": expression})
    };
    uids.chunks(UIDS_PER_CONDITION)
        .enumerate()
        .map(condition)
        .collect()
}

/// When this entry of `matchConditions` expires. `None` if it is not one of ours.
pub fn bypass_expiry(condition: &Value) -> Option<Time> {
    let (seconds, _) = condition
        .text("/name")
        .strip_prefix(BYPASS)?
        .split_once('-')?;
    seconds.parse().ok().map(Time::from_unix)
}

/// The UIDs that our conditions make this webhook skip.
pub fn bypassed(webhook: &Value) -> impl Iterator<Item = &str> {
    let ours = webhook
        .list("/matchConditions")
        .iter()
        .filter(|condition| bypass_expiry(condition).is_some());
    // The UIDs are the only quoted strings in the expression.
    ours.flat_map(|condition| condition.text("/expression").split('"').skip(1).step_by(2))
}

/// When each temporary change to this webhook configuration or Namespace expires.
pub fn expiries(object: &Object) -> Vec<Time> {
    let body = object.body_once();
    let conditions = body
        .list("/webhooks")
        .iter()
        .flat_map(|webhook| webhook.list("/matchConditions"));
    let namespace = object
        .annotation(TEMPORARY_NAMESPACE)
        .and_then(|seconds| seconds.parse().ok())
        .map(Time::from_unix);
    let mut expiries: Vec<Time> = conditions
        .filter_map(bypass_expiry)
        .chain(namespace)
        .collect();
    expiries.sort();
    expiries.dedup();
    expiries
}
