//! Temporary changes that a killed fix left behind.

use std::collections::BTreeSet;

use crate::api::{Obj, Time, Type};
use crate::causes::{Warning, WarningDetail};
use crate::change::marker;
use crate::model::{Context, Scope};
use crate::snapshot::Filter;

/// Each marked webhook configuration, and each marked namespace of the scope or the targets, with
/// its expiries.
pub fn marked(context: &Context<'_>, scope: Option<&Scope>, targets: &[Obj]) -> Vec<(Obj, Time)> {
    let mut suspects: BTreeSet<Obj> = Type::WEBHOOKS
        .into_iter()
        .flat_map(|kind| context.view.list(kind, None, Filter::All).items)
        .collect();
    match scope {
        Some(Scope::Namespace(name)) => suspects.extend(context.namespace(name).ok().flatten()),
        Some(_) => suspects.extend(context.view.list(Type::NAMESPACE, None, Filter::All).items),
        None => suspects.extend(targets.iter().filter_map(|target| {
            if target.is(Type::NAMESPACE) {
                Some(target.clone())
            } else {
                context.namespace_of(target)
            }
        })),
    }
    let live = suspects
        .into_iter()
        .filter(|suspect| suspect.deletion.is_none());
    live.flat_map(|suspect| {
        marker::expiries(&suspect)
            .into_iter()
            .map(move |expiry| (suspect.clone(), expiry))
    })
    .collect()
}

pub fn warnings(context: &Context<'_>, scope: Option<&Scope>, targets: &[Obj]) -> Vec<Warning> {
    let now = context.view.now();
    let warning =
        |(object, expiry): (Obj, Time)| WarningDetail::Leftover(expiry.since(now)).about(&object);
    marked(context, scope, targets)
        .into_iter()
        .map(warning)
        .collect()
}
