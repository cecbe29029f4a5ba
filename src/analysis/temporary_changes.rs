//! Finds temporary changes that a fix did not undo, because it was killed. A fix marks each
//! temporary change to a webhook configuration or a Namespace with the time at which it expires.

use std::collections::BTreeSet;

use crate::api::{Obj, Time, Type};
use crate::causes::{Warning, WarningDetail};
use crate::change::marker;
use crate::model::{Context, Scope};
use crate::snapshot::Filter;

/// Each temporary change, as the changed object and the time of expiry. It searches all webhook
/// configurations, and the Namespaces of `scope`, or those of the targets if there is no scope.
pub fn marked(context: &Context<'_>, scope: Option<&Scope>, targets: &[Obj]) -> Vec<(Obj, Time)> {
    let mut candidates: BTreeSet<Obj> = Type::WEBHOOKS
        .into_iter()
        .flat_map(|kind| context.view.list(kind, None, Filter::All).items)
        .collect();
    match scope {
        Some(Scope::Namespace(name)) => candidates.extend(context.namespace(name).ok().flatten()),
        Some(_) => candidates.extend(context.view.list(Type::NAMESPACE, None, Filter::All).items),
        None => candidates.extend(targets.iter().filter_map(|target| {
            if target.is(Type::NAMESPACE) {
                Some(target.clone())
            } else {
                context.namespace_of(target)
            }
        })),
    }
    let live = candidates
        .into_iter()
        .filter(|object| object.deletion.is_none());
    live.flat_map(|object| {
        marker::expiries(&object)
            .into_iter()
            .map(move |expiry| (object.clone(), expiry))
    })
    .collect()
}

/// One warning for each change that [`marked`] finds.
pub fn warnings(context: &Context<'_>, scope: Option<&Scope>, targets: &[Obj]) -> Vec<Warning> {
    let now = context.view.now();
    let warning =
        |(object, expiry): (Obj, Time)| WarningDetail::Leftover(expiry.since(now)).about(&object);
    marked(context, scope, targets)
        .into_iter()
        .map(warning)
        .collect()
}
