//! Objects in etcd that the API server cannot decrypt or decode, as after an encryption key is
//! lost. One of them fails every list of its type, so the namespace controller cannot finish.
//! Mirrors `GetList` in the API server's etcd3 store, and its `corruptObjectDeleter`.

use super::namespace;
use crate::api::{Depth, Obj, Object, Type};
use crate::causes::{Cause, Fault, UnreadableInStorage};
use crate::model::Context;
use crate::snapshot::{Failure, Filter, Gap, NotAvailable, Query};

/// A cause for each such object in the Namespace. `sweep_gaps` are those of the sweep of it.
pub fn unreadable_content(
    context: &Context<'_>,
    namespace: &Obj,
    sweep_gaps: &[Gap],
) -> Vec<Cause> {
    // A sweep reads the API server's cache, which may have the objects from before. So read past
    // it: every type if the controller complains, and before a delete the one that is commonly
    // encrypted.
    let complains =
        namespace::content_failure(namespace).is_some_and(|it| Failure::new(it).is_of_storage());
    let suspects = context.deletable_types().filter(|resource| {
        resource.namespaced
            && (complains || (namespace.deletion.is_none() && resource.is(Type::SECRET)))
    });
    let mut gaps: Vec<Gap> = suspects
        .map(|resource| Query::new(resource, Some(&namespace.name), Filter::All))
        .filter_map(|query| context.view.query(&query, Depth::Metadata).unseen)
        .filter_map(NotAvailable::into_gap)
        .chain(sweep_gaps.iter().cloned())
        .collect();
    gaps.sort();
    gaps.dedup_by(|one, other| one.what == other.what);
    let mut causes = Vec::new();
    for gap in &gaps {
        let Some((resource, failure)) = gap.resource().zip(gap.failure()) else {
            continue;
        };
        for fault in failure.message.lines().filter_map(unreadable) {
            // A cache that cannot fill reports the first bad key of any namespace.
            let mut steps = fault.key.rsplit('/');
            if let (Some(name), Some(within)) = (steps.next(), steps.next())
                && within == namespace.name
            {
                let object = Object::named(resource, Some(within), name).into();
                causes.push(fault.at(&object));
            }
        }
    }
    causes
}

/// From `unable to transform key "KEY": WHY` or, with the feature gate for unsafe deletion, from
/// `corrupt object, Code: 7, Key: KEY, …, AdditionalErrorMsg: WHY`.
fn unreadable(line: &str) -> Option<UnreadableInStorage> {
    let (key, why, can_be_deleted) = match line.split_once("corrupt object, ") {
        Some((_, rest)) => {
            let (key, rest) = rest
                .split_once("Key: ")?
                .1
                .split_once(", ResourceVersion: ")?;
            (key, rest.split_once("AdditionalErrorMsg: ")?.1, true)
        }
        None => {
            let rest = line.split_once("unable to transform key \"")?.1;
            let (key, why) = rest.split_once("\": ")?;
            (key, why, false)
        }
    };
    Some(UnreadableInStorage {
        key: key.to_owned(),
        why: why.to_owned(),
        can_be_deleted,
    })
}
