//! A scheduled Pod stays until its kubelet confirms that the containers have stopped.

use super::control_plane;
use super::requests;
use crate::api::{Fields, Json, Obj, Type, pod};
use crate::attribution::lease;
use crate::causes::{Fault, PodFault, Silence, Singleton};
use crate::model::{Context, Effect, Simulation, VerdictBuilder};
use crate::snapshot::Seen;

pub const FIELDS: &[Fields] = &[
    pod::FIELDS,
    Fields::of(Type::NODE, &["/spec/taints", "/status/conditions"]),
    Fields::of(Type::CLAIM, &["/spec/accessModes"]),
];

/// The first version in which that taint works without a feature gate.
const TAINT_WORKS: u32 = 26;

/// Who takes a deleted Pod out of the API.
enum Remover {
    /// The Pod has no containers to wait for.
    ApiServer,
    PodCollector,
    /// With its Node, if that could be read.
    Kubelet(Option<Obj>),
}

/// Mirrors `podStrategy.CheckGracefulDelete`, and `gcOrphaned` and `gcTerminating` in the pod garbage collector.
fn remover(simulation: &Simulation<'_>, pod: &Obj) -> Seen<Remover> {
    let has_containers = pod::grace_seconds(pod) != 0 && (pod.deletion.is_some() || !pod::is_finished(pod));
    let Some(node) = pod::node(pod).filter(|_| has_containers) else { return Ok(Remover::ApiServer) };
    match simulation.context.view.get(Type::NODE, None, node) {
        Ok(Some(node)) if !simulation.is_gone(&node) && !is_out_of_service(simulation.context, &node) => {
            Ok(Remover::Kubelet(Some(node)))
        }
        Ok(_) => Ok(Remover::PodCollector),
        // The Pods of a silent node are marked as not ready.
        Err(_) if pod::is_ready(pod) => Ok(Remover::Kubelet(None)),
        Err(unseen) => Err(unseen),
    }
}

/// The whole Pod, if it is for its kubelet to remove.
pub fn left_to_kubelet(simulation: &Simulation<'_>, pod: &Obj) -> Option<Obj> {
    simulation.context.view.whole(pod).ok().filter(|pod| matches!(remover(simulation, pod), Ok(Remover::Kubelet(_))))
}

pub fn stop(verdict: &mut VerdictBuilder<'_>) {
    verdict.then(Effect::Release);
    let Some(pod) = verdict.seen(verdict.simulation.context.view.whole(verdict.object())) else { return };
    match verdict.seen(remover(verdict.simulation, &pod)) {
        None | Some(Remover::ApiServer) => {}
        Some(Remover::PodCollector) => control_plane::require(verdict),
        Some(Remover::Kubelet(node)) => await_kubelet(verdict, &pod, node),
    }
}

/// Mirrors `syncPod` and `canBeDeleted` in the kubelet's status manager.
fn await_kubelet(verdict: &mut VerdictBuilder<'_>, pod: &Obj, node: Option<Obj>) {
    let (context, has_seen_node) = (verdict.simulation.context, node.is_some());
    if let Some((silence, node)) = node.and_then(|node| Some((silence(context, &node)?, node))) {
        verdict.blame(PodFault::NodeSilent { node, silence, singleton: must_not_run_twice(context, pod) }.at(pod));
    } else if let Some(deadline) = pod.deletion.filter(|deadline| *deadline > context.view.now()) {
        verdict.blame(PodFault::GracePeriod(deadline.since(context.view.now())).at(pod));
    }
    if verdict.is_clear() {
        requests::KUBELET_STATUS.on(pod).check(verdict);
        requests::DELETE.on(pod).overdue(verdict.is_unexplained()).check(verdict);
    }
    if verdict.is_unexplained() {
        verdict.blame(PodFault::KubeletSlow.at(pod).certain_if(has_seen_node));
    }
}

fn is_out_of_service(context: &Context<'_>, node: &Obj) -> bool {
    context.view.discovery().is_at_least(TAINT_WORKS)
        && node.body().list("/spec/taints").iter().any(|taint| taint.text("/key") == pod::OUT_OF_SERVICE)
        && node.condition("Ready").is_none_or(|ready| ready.text("/status") != "True")
}

fn silence(context: &Context<'_>, node: &Obj) -> Option<Silence> {
    let now = context.view.now();
    let heartbeat = context.view.get(Type::LEASE, Some("kube-node-lease"), &node.name).ok().flatten();
    match (node.condition("Ready"), heartbeat) {
        (Some(ready), _) if ready.text("/status") == "Unknown" => {
            Some(Silence::ReadyUnknown(ready.time("/lastTransitionTime").map(|since| now.since(since))))
        }
        (_, Some(heartbeat)) if lease::has_run_out(&heartbeat, now) => Some(Silence::LapsedLease(heartbeat, now)),
        (None, None) => Some(Silence::NeverReported),
        _ => None,
    }
}

fn must_not_run_twice(context: &Context<'_>, pod: &Obj) -> Option<Singleton> {
    if pod.owners.iter().any(|owner| owner.kind.ends_with("StatefulSet")) {
        return Some(Singleton::StatefulSet);
    }
    pod::mounts(pod).find_map(|mount| match context.view.get(Type::CLAIM, pod.namespace(), &mount.claim) {
        Ok(Some(claim)) if !claim.body().texts("/spec/accessModes").any(|mode| mode.starts_with("ReadWriteOnce")) => {
            None
        }
        Ok(None) => None,
        _ => Some(Singleton::Claim(mount.claim)),
    })
}
