//! A Node or Machine is often held while it drains. What stops the drain is evidence.

use crate::api::{Json, Obj, Selector, Type, pod};
use crate::model::Context;
use crate::snapshot::Filter;
use crate::text::{count, some_of};

pub fn evidence(context: &Context<'_>, held: &Obj) -> Vec<String> {
    let view = context.view;
    let whole = view.whole(held).unwrap_or_else(|_| held.clone());
    let named = || whole.body().some_text("/status/nodeRef/name").or(whole.body().some_text("/status/nodeName"));
    let node =
        if held.is(Type::NODE) { Some(held.name.as_str()) } else { named().filter(|_| !held.resource.is_built_in()) };
    let Some(node) = node else { return Vec::new() };
    let mut pods = view.list(Type::POD, None, Filter::Field("spec.nodeName".into(), node.into())).items;
    // A drain leaves these where they are.
    pods.retain(|pod| {
        !pod::is_finished(pod)
            && pod.controller().is_none_or(|owner| !matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
    });
    if pods.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("node/{node} still has {} to drain: {}", count(pods.len(), "Pod"), some_of(&pods, 3))];
    let budgets = view.list(Type::DISRUPTION_BUDGET, None, Filter::All).items;
    let spent = budgets.iter().filter(|budget| {
        budget.body().number("/status/disruptionsAllowed").unwrap_or(0) == 0
            && !budget.body().at("/spec/selector").is_null()
    });
    let blocking = spent.filter_map(|budget| {
        let selector = Selector::from_json(budget.body().at("/spec/selector"));
        let pod = pods
            .iter()
            .find(|pod| pod.namespace == budget.namespace && pod.deletion.is_none() && selector.matches(&pod.labels))?;
        Some(format!("{budget} allows no eviction of pod/{}", pod.name))
    });
    lines.extend(blocking.take(3));
    lines
}
