//! What a controller does when it drains a Node before removing its finalizer, as Karpenter and
//! Cluster API do.
//!
//! This file chooses the Pods that the controller evicts. Whether the API server allows each
//! eviction is Kubernetes' own rule, in `rules::drain`.

use super::clean_up::CleanUpStage;
use crate::api::{Json, Obj, pod};
use crate::catalogue;
use crate::causes::{Fault, InUse, InUseReason};
use crate::model::links::catalogued::Followed;
use crate::model::rules::drain::refusing_budgets;
use crate::model::{Deleter, Rule, Simulation, VerdictBuilder, WaitReason};
use crate::snapshot::Seen;

/// The Pods that a drain of these Nodes evicts. A Pod that cannot be evicted is blamed instead.
pub fn stage(
    verdict: &mut VerdictBuilder<'_>,
    finalizer: &str,
    link: &'static catalogue::LinkSpec,
    followed: &Followed,
) -> CleanUpStage {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    let nodes = &followed.found;
    let mut ends = Vec::new();
    for node in nodes {
        let listed = context.pods_on(node);
        verdict.add_gaps(listed.unseen);
        for pod in listed.items {
            if verdict.seen(simulation.evicts(verdict.object(), link, &pod)) != Some(true) {
                continue;
            }
            if let Some(why) = refusal(verdict, link, &pod) {
                let cause = InUse {
                    held: verdict.object().clone(),
                    finalizer: finalizer.into(),
                    why,
                }
                .at(&pod)
                .certain_if(followed.unseen.is_empty());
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

impl Simulation<'_> {
    /// Whether the controller of `held` evicts this Pod when it follows the link.
    pub fn evicts(&self, held: &Obj, link: &'static catalogue::LinkSpec, pod: &Obj) -> Seen<bool> {
        let is_of_daemon_set = pod
            .controller()
            .is_some_and(|owner| owner.kind == "DaemonSet");
        let is_drained = is_drained(pod)
            || (link.evicts_daemon_sets && is_of_daemon_set && !pod::is_finished(pod));
        Ok(is_drained && !self.conditions_for(held).any_met(pod, &link.except)?)
    }
}

/// Whether `kubectl drain` evicts the Pod. It leaves finished Pods, DaemonSet Pods and mirror Pods.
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
        .seen(
            simulation
                .conditions_for(verdict.object())
                .first_met(pod, &link.blocked_by),
        )
        .flatten()
    {
        return Some(InUseReason::NotToBeEvicted(
            condition.pointers().first()?.as_str(),
        ));
    }
    refusing_budgets(verdict, pod).map(InUseReason::Budgets)
}
