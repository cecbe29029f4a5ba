//! A controller that empties a Node evicts its Pods, as far as their disruption budgets allow.

use crate::api::{Fields, Json, Obj, Selector, Type, pod};
use crate::catalogue;
use crate::causes::{Fault, InUse, InUseReason};
use crate::model::operators::clean_up::CleanUpStage;
use crate::model::{Deleter, Effect, Rule, VerdictBuilder, WaitReason};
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

/// The Pods that a drain of these Nodes evicts. A Pod that cannot be evicted is blamed instead.
pub fn stage(
    verdict: &mut VerdictBuilder<'_>,
    finalizer: &str,
    link: &'static catalogue::LinkSpec,
    nodes: &[Obj],
) -> CleanUpStage {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    let mut ends = Vec::new();
    for node in nodes {
        let listed = context.pods_on(node);
        verdict.add_gaps(listed.unseen);
        for pod in listed.items.into_iter().filter(is_drained) {
            let exception = verdict.seen(simulation.first_met(&pod, &link.except));
            let is_known_to_be_evicted = matches!(exception, Some(None));
            if !is_known_to_be_evicted {
                continue;
            }
            if let Some(why) = refusal(verdict, link, &pod) {
                let cause = InUse {
                    held: verdict.object().clone(),
                    finalizer: finalizer.into(),
                    why,
                }
                .at(&pod);
                let is_assumed_fixed = simulation.is_assumed_fixed(verdict.task, &cause);
                verdict.blame(cause);
                if !is_assumed_fixed {
                    continue;
                }
            }
            // Even a controller that gives up on a stuck Pod waits out its grace period.
            let is_in_grace_period = pod
                .deletion
                .is_some_and(|deadline| deadline > context.view.now());
            if !link.waits && is_in_grace_period {
                verdict.wait(&pod, WaitReason::Drained, Rule::Delete(Deleter::Eviction));
            }
            ends.push(pod);
        }
    }
    let is_ready = |node: &Obj| {
        let whole = context.view.whole(node);
        !whole.is_ok_and(|node| {
            node.condition("Ready")
                .is_some_and(|ready| ready.text("/status") == "Unknown")
        })
    };
    // No controller waits for a kubelet that is not responding to confirm an eviction.
    CleanUpStage {
        ends,
        deleter: Deleter::Eviction,
        link: WaitReason::Drained,
        waits: link.waits && nodes.iter().all(is_ready),
    }
}

/// Whether a drain evicts the Pod. It leaves finished Pods, DaemonSet Pods and mirror Pods.
pub fn is_drained(pod: &Obj) -> bool {
    !pod::is_finished(pod)
        && pod
            .controller()
            .is_none_or(|owner| !matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
}

/// Why the Pod cannot be evicted: the controller refuses to, or a PDB does not allow it.
fn refusal(
    verdict: &mut VerdictBuilder<'_>,
    link: &'static catalogue::LinkSpec,
    pod: &Obj,
) -> Option<InUseReason> {
    let simulation = verdict.simulation;
    if simulation.is_deleting(pod) || simulation.removal_of(pod).is_some() {
        return None;
    }
    if let Some(condition) = verdict
        .seen(simulation.first_met(pod, &link.blocked_by))
        .flatten()
    {
        return Some(InUseReason::NotToBeEvicted(
            condition.pointers().first()?.as_str(),
        ));
    }
    spent_budgets(verdict, pod).map(InUseReason::Budgets)
}

/// The PDBs that refuse the Pod's eviction. Mirrors `EvictionREST.Create`, which also refuses a Pod
/// that more than one PDB covers.
fn spent_budgets(verdict: &mut VerdictBuilder<'_>, pod: &Obj) -> Option<Vec<Obj>> {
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
    let count = |field: &str| budget.body()["status"][field].as_i64().unwrap_or(0);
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
