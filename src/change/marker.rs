//! The marks that a fix leaves on a temporary change, so that any later run can find it and undo
//! it.

use serde_json::{Value, json};

use crate::api::{AppliesTo, Fields, Json, Name, Object, Time};

/// On a namespace that was made to free a ghost. Its value is the expiry in Unix seconds.
pub const TEMPORARY_NAMESPACE: &str = "why-stuck/temporary-until";
/// Set on an object only so that its controller looks at it again.
pub const NUDGE: &str = "why-stuck/nudged";

pub const FIELDS: Fields = Fields(
    AppliesTo::ANY,
    &["/metadata/annotations/why-stuck~1temporary-until"],
);

const BYPASS: &str = "why-stuck/bypass-until-";
/// Keeps each expression far below CEL's limit on length.
const UIDS_PER_CONDITION: usize = 1000;

/// The `matchConditions` that let exactly these objects past a webhook.
pub fn bypass_conditions(uids: &[Name], until: Time, first_number: usize) -> Vec<Value> {
    let condition = |(index, uids): (usize, &[Name])| {
        json!({
            "name": format!("{BYPASS}{}-{}", until.unix(), first_number + index),
            "expression": format!("oldObject == null || !(oldObject.metadata.uid in {})", json!(uids)),
        })
    };
    uids.chunks(UIDS_PER_CONDITION)
        .enumerate()
        .map(condition)
        .collect()
}

/// `None` for a condition that is somebody else's.
pub fn bypass_expiry(condition: &Value) -> Option<Time> {
    let (seconds, _) = condition
        .text("/name")
        .strip_prefix(BYPASS)?
        .split_once('-')?;
    seconds.parse().ok().map(Time::from_unix)
}

/// The UIDs that a webhook's conditions let past.
pub fn bypassed(webhook: &Value) -> impl Iterator<Item = &str> {
    let ours = webhook
        .list("/matchConditions")
        .iter()
        .filter(|condition| bypass_expiry(condition).is_some());
    ours.flat_map(|condition| condition.text("/expression").split('"').skip(1).step_by(2))
}

/// When each temporary change to this webhook configuration or Namespace runs out.
pub fn expiries(object: &Object) -> Vec<Time> {
    let conditions = object
        .body()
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
