//! Evidence for a Node or a Machine that is stuck, which often means that its drain is stuck. Even
//! if the catalogue does not say that the finalizer waits for a drain, the report names the Pods
//! left on the node and the PDBs that forbid their eviction.

use crate::api::{Json, Obj, Type};
use crate::model::{Context, budget_covers, is_drained};
use crate::snapshot::Filter;
use crate::text::{count, some_of};

/// Lines for the report. Empty unless `held` is or names a Node that still has Pods to drain.
pub fn evidence(context: &Context<'_>, held: &Obj) -> Vec<String> {
    let view = context.view;
    let Some(node) = node_of(context, held) else {
        return Vec::new();
    };
    let mut pods = view
        .list(
            Type::POD,
            None,
            Filter::Field("spec.nodeName".into(), node.as_str().into()),
        )
        .items;
    pods.retain(is_drained);
    if pods.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!(
        "node/{node} still has {} to drain: {}",
        count(pods.len(), "Pod"),
        some_of(&pods, 3)
    )];
    let budgets = view.list(Type::DISRUPTION_BUDGET, None, Filter::All).items;
    let exhausted = budgets.iter().filter(|budget| {
        budget
            .body()
            .number("/status/disruptionsAllowed")
            .unwrap_or(0)
            == 0
    });
    let blocking = exhausted.filter_map(|budget| {
        let pod = pods
            .iter()
            .find(|pod| pod.deletion.is_none() && budget_covers(budget, pod))?;
        Some(format!("{budget} allows no eviction of pod/{}", pod.name))
    });
    lines.extend(blocking.take(3));
    lines
}

/// The name of a Node, or of the Node behind a custom resource such as a Machine.
fn node_of(context: &Context<'_>, held: &Obj) -> Option<String> {
    let whole = context.view.whole(held).unwrap_or_else(|_| held.clone());
    if held.is(Type::NODE) {
        return Some(held.name.to_string());
    }
    // Without a finalizer, no controller can hold the object for a drain.
    if held.resource.is_built_in() || whole.finalizers.is_empty() {
        return None;
    }
    let body = whole.body();
    let name = body
        .some_text("/status/nodeRef/name")
        .or(body.some_text("/status/nodeName"));
    name.map(str::to_owned)
}
