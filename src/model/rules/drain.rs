//! The Eviction API, which a drain uses. It deletes a Pod unless a PodDisruptionBudget (PDB)
//! forbids that. `operators::drain` decides which Pods a controller evicts.

use crate::api::{Fields, Json, Obj, Selector, Type, pod};
use crate::model::{Effect, VerdictBuilder};
use crate::snapshot::Filter;

pub const FIELDS: &[Fields] = &[Fields::of(
    Type::DISRUPTION_BUDGET,
    &[
        "/spec/selector",
        "/spec/unhealthyPodEvictionPolicy",
        "/status/disruptionsAllowed",
        "/status/currentHealthy",
        "/status/desiredHealthy",
        "/status/expectedPods",
    ],
)];

/// The PDBs that refuse the Pod's eviction. Mirrors `EvictionREST.Create`, which also refuses a Pod
/// that more than one PDB covers.
pub fn refusing_budgets(verdict: &mut VerdictBuilder<'_>, pod: &Obj) -> Option<Vec<Obj>> {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    if pod.body().text("/status/phase") == "Pending" {
        return None;
    }
    let listed = context
        .view
        .list(Type::DISRUPTION_BUDGET, pod.namespace(), Filter::All);
    verdict.add_gaps(listed.unseen);
    let mut budgets = listed.items;
    budgets.retain(|budget| !simulation.is_gone(budget) && budget_covers(budget, pod));
    let [budget] = budgets.as_slice() else {
        return (budgets.len() > 1).then_some(budgets);
    };
    let count = |field: &str| {
        budget
            .body()
            .number(&format!("/status/{field}"))
            .unwrap_or(0)
    };
    let is_let_through = !pod::is_ready(pod)
        && (budget.body().text("/spec/unhealthyPodEvictionPolicy") == "AlwaysAllow"
            || (1..=count("currentHealthy")).contains(&count("desiredHealthy")));
    // In a healthy drain, the PDB allows no disruption until the Pod that was evicted last has been
    // replaced. That wait is no cause.
    let held = verdict.object();
    let is_refilling = held.deletion.is_some()
        && !context.is_overdue(held)
        && count("currentHealthy") < count("expectedPods");
    (count("disruptionsAllowed") <= 0 && !is_let_through && !is_refilling).then_some(budgets)
}

/// Whether the PDB selects the Pod. A PDB with no selector selects nothing.
pub fn budget_covers(budget: &Obj, pod: &Obj) -> bool {
    let selector = budget.body().at("/spec/selector");
    budget.namespace == pod.namespace
        && !selector.is_null()
        && Selector::from_json(selector).matches(&pod.labels)
}

/// The rule for an eviction. It is a request of its own, which webhooks for DELETE do not see.
pub fn evict(verdict: &mut VerdictBuilder<'_>) {
    if !verdict.simulation.is_deleting(verdict.object()) {
        verdict.then(Effect::delete(None));
    }
}
