//! The deletion of a Pod. A scheduled Pod stays until its kubelet confirms that the containers have
//! stopped.
//!
//! So the usual causes are a grace period that has not ended, and a Node that is not responding. If
//! the Node is gone, or has the out-of-service taint, the Pod garbage collector removes the Pod.

use super::{control_plane, job, requests};
use crate::api::{Fields, Json, Obj, Type, pod};
use crate::attribution::lease;
use crate::causes::{Fault, ForceDeleteObstacle, NodeSilence, PodFault};
use crate::model::versions::Since;
use crate::model::{Context, Effect, Simulation, VerdictBuilder};
use crate::snapshot::{GapReason, GapSubject, Seen, Source};

pub const FIELDS: &[Fields] = &[
    pod::FIELDS,
    Fields::of(Type::NODE, &["/spec/taints", "/status/conditions"]),
    Fields::of(Type::CLAIM, &["/spec/accessModes"]),
];

/// Who takes a deleted Pod out of the API.
enum Remover {
    /// The Pod has no containers to wait for.
    ApiServer,
    PodCollector,
    /// With its Node, if that could be read.
    Kubelet(Option<Obj>),
}

/// Mirrors `podStrategy.CheckGracefulDelete`.
fn remover(simulation: &Simulation<'_>, pod: &Obj) -> Seen<Remover> {
    let has_containers =
        pod::grace_seconds(pod) != 0 && (pod.deletion.is_some() || !pod::is_finished(pod));
    if has_containers && (pod::node(pod).is_some() || omits_node(simulation, pod)) {
        reporter(simulation, pod)
    } else {
        Ok(Remover::ApiServer)
    }
}

/// Whether a file leaves out the Pod's Node. The API server gives a grace period only to a Pod that
/// has one.
fn omits_node(simulation: &Simulation<'_>, pod: &Obj) -> bool {
    simulation.context.view.snapshot.source == Source::Dump
        && pod.deletion.is_some()
        && pod::grace_seconds(pod) != 0
        && pod::node(pod).is_none()
}

/// Who gives a deleted Pod its final phase. Mirrors `gcUnscheduledTerminating`, `gcOrphaned` and
/// `gcTerminating`.
fn reporter(simulation: &Simulation<'_>, pod: &Obj) -> Seen<Remover> {
    let node = match pod::node(pod) {
        Some(name) => simulation.context.view.get(Type::NODE, None, name),
        None if omits_node(simulation, pod) => {
            let field = GapSubject::Field(pod.resource.clone(), "/spec/nodeName");
            Err(field.because(GapReason::NotInFiles).into())
        }
        None => Ok(None),
    };
    match node {
        Ok(Some(node))
            if !simulation.is_gone(&node) && !is_out_of_service(simulation.context, &node) =>
        {
            Ok(Remover::Kubelet(Some(node)))
        }
        Ok(_) => Ok(Remover::PodCollector),
        // The Node cannot be read. But Kubernetes marks the Pods of a Node that is not responding
        // as not ready, so a ready Pod has a working kubelet.
        Err(_) if pod::is_ready(pod) => Ok(Remover::Kubelet(None)),
        Err(unseen) => Err(unseen),
    }
}

/// The whole Pod, if it is its kubelet that has to remove it.
pub fn left_to_kubelet(simulation: &Simulation<'_>, pod: &Obj) -> Option<Obj> {
    simulation
        .context
        .view
        .whole(pod)
        .ok()
        .filter(|pod| matches!(remover(simulation, pod), Ok(Remover::Kubelet(_))))
}

/// The rule for a deleted Pod's containers.
pub fn stop(verdict: &mut VerdictBuilder<'_>) {
    verdict.then(Effect::Release);
    let Some(pod) = verdict.seen(verdict.simulation.context.view.whole(verdict.object())) else {
        return;
    };
    let Some(remover) = verdict.seen(remover(verdict.simulation, &pod)) else {
        return;
    };
    report_final_phase(verdict, &pod, &remover);
    let delete = match remover {
        Remover::ApiServer => return,
        Remover::PodCollector => &requests::POD_COLLECTOR_DELETE,
        Remover::Kubelet(_) => &requests::KUBELET_DELETE,
    };
    if verdict.is_clear() {
        delete
            .on(&pod)
            .overdue(verdict.is_unexplained())
            .check(verdict);
    }
    blame_slow_kubelet(verdict, &pod, &remover);
}

/// For a Job that waits for its Pod to be Succeeded or Failed. A forced delete does not set that
/// phase.
pub fn await_final_phase(verdict: &mut VerdictBuilder<'_>) {
    let Some(pod) = verdict.seen(verdict.simulation.context.view.whole(verdict.object())) else {
        return;
    };
    let Some(reporter) = verdict.seen(reporter(verdict.simulation, &pod)) else {
        return;
    };
    report_final_phase(verdict, &pod, &reporter);
    // Until the containers have stopped, `stop` blames a slow kubelet, so it is not blamed twice.
    if pod.grace_seconds() == Some(0) {
        blame_slow_kubelet(verdict, &pod, &reporter);
    }
}

/// Checks that the Pod's final phase can be written to its status. Mirrors
/// `markFailedAndDeletePodWithCondition`, and `syncPod` in the kubelet's status manager.
fn report_final_phase(verdict: &mut VerdictBuilder<'_>, pod: &Obj, by: &Remover) {
    let (simulation, now) = (verdict.simulation, verdict.simulation.context.view.now());
    let status = match by {
        Remover::ApiServer => None,
        Remover::PodCollector => {
            control_plane::require(verdict);
            (!pod::is_finished(pod)).then_some(&requests::POD_COLLECTOR_FAIL)
        }
        Remover::Kubelet(node) => {
            if let Some(node) = node
                && let Some(silence) = silence(simulation.context, node)
            {
                let singleton = must_not_be_forced(simulation, pod);
                verdict.blame(
                    PodFault::NodeSilent {
                        node: node.clone(),
                        silence,
                        singleton,
                    }
                    .at(pod),
                );
            } else if let Some(deadline) = pod.deletion.filter(|deadline| *deadline > now) {
                verdict.blame(PodFault::GracePeriod(deadline.since(now)).at(pod));
            }
            Some(&requests::KUBELET_STATUS)
        }
    };
    if let Some(status) = status.filter(|_| verdict.is_clear()) {
        status.on(pod).check(verdict);
    }
}

fn blame_slow_kubelet(verdict: &mut VerdictBuilder<'_>, pod: &Obj, remover: &Remover) {
    if let Remover::Kubelet(node) = remover
        && verdict.is_unexplained()
    {
        verdict.blame(PodFault::KubeletSlow.at(pod).certain_if(node.is_some()));
    }
}

fn is_out_of_service(context: &Context<'_>, node: &Obj) -> bool {
    context.has(Since::OUT_OF_SERVICE_TAINT)
        && node
            .body()
            .list("/spec/taints")
            .iter()
            .any(|taint| taint.text("/key") == pod::OUT_OF_SERVICE)
        && node
            .condition("Ready")
            .is_none_or(|ready| ready.text("/status") != "True")
}

/// The evidence that the Node's kubelet is not responding, if there is any.
fn silence(context: &Context<'_>, node: &Obj) -> Option<NodeSilence> {
    let now = context.view.now();
    let heartbeat = context
        .view
        .get(Type::LEASE, Some("kube-node-lease"), &node.name)
        .ok()
        .flatten();
    match (node.condition("Ready"), heartbeat) {
        (Some(ready), _) if ready.text("/status") == "Unknown" => Some(NodeSilence::ReadyUnknown(
            ready
                .time("/lastTransitionTime")
                .map(|since| now.since(since)),
        )),
        (_, Some(heartbeat)) if lease::has_expired(&heartbeat, now) => {
            Some(NodeSilence::LapsedLease(heartbeat, now))
        }
        (None, None) => Some(NodeSilence::NeverReported),
        _ => None,
    }
}

/// Why a forced delete would be unsafe or useless. The Pod may still be running, and its
/// replacement would share its StatefulSet identity or its ReadWriteOnce PVC. Or its Job would go
/// on waiting for a final phase.
fn must_not_be_forced(simulation: &Simulation<'_>, pod: &Obj) -> Option<ForceDeleteObstacle> {
    let context = simulation.context;
    if job::awaits_final_phase(simulation, pod) == Ok(true) {
        return Some(ForceDeleteObstacle::Job);
    }
    if pod
        .owners
        .iter()
        .any(|owner| owner.kind.ends_with("StatefulSet"))
    {
        return Some(ForceDeleteObstacle::StatefulSet);
    }
    let may_be_exclusive = |name: &str| match context.view.get(Type::CLAIM, pod.namespace(), name) {
        Ok(Some(claim)) => {
            let mut modes = claim.body().texts("/spec/accessModes");
            modes.any(|mode| mode.starts_with("ReadWriteOnce"))
        }
        Ok(None) => false,
        Err(_) => true,
    };
    let mount = pod::mounts(pod).find(|mount| may_be_exclusive(&mount.claim))?;
    Some(ForceDeleteObstacle::Claim(mount.claim))
}
