//! A scheduled Pod stays until its kubelet confirms that the containers have stopped.

use super::admission::{self, ApiCall};
use super::control_plane;
use crate::api::{Fields, Json, Obj, Span, Type, pod};
use crate::attribution::lease;
use crate::causes::{Cause, Code, Level, Remedy};
use crate::change::{Change, Command};
use crate::model::{Actor, Context, Effect, VerdictBuilder};

pub const FIELDS: &[Fields] = &[
    pod::FIELDS,
    Fields::of(Type::NODE, &["/spec/taints", "/status/conditions"]),
    Fields::of(Type::CLAIM, &["/spec/accessModes"]),
];

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The first version in which that taint works without a feature gate.
const TAINT_WORKS: u32 = 26;

pub fn stop(verdict: &mut VerdictBuilder<'_>) {
    let context = verdict.simulation.context;
    verdict.then(Actor::ApiServer, Effect::Release);
    let Some(pod) = verdict.seen(context.view.whole(verdict.object())) else { return };
    let Some(node_name) = pod::node(&pod) else { return };
    if pod::grace_seconds(&pod) == 0 || (pod.deletion.is_none() && pod::is_finished(&pod)) {
        return;
    }
    let node = match context.view.get(Type::NODE, None, node_name) {
        Ok(Some(node)) if !verdict.simulation.is_gone(&node) && !is_out_of_service(context, &node) => Some(node),
        Ok(_) => {
            // The pod garbage collector takes over.
            control_plane::require(verdict);
            return verdict.then(Actor::ControllerManager, Effect::Release);
        }
        // The Pods of a silent node are marked as not ready.
        Err(_) if pod::is_ready(&pod) => None,
        Err(unseen) => return verdict.doubt([unseen]),
    };
    verdict.then(Actor::Kubelet, Effect::Release);
    if let Some((node, silence)) = node.as_ref().and_then(|node| Some((node, silence(context, node)?))) {
        verdict.blame(unreachable(context, &pod, node, silence));
    } else if let Some(deadline) = pod.deletion.filter(|deadline| *deadline > context.view.now()) {
        verdict.blame(grace_period_running(&pod, deadline.since(context.view.now())));
    }
    if verdict.is_clear() {
        // The kubelet deletes a Pod only once it has recorded that the containers have ended.
        admission::check(verdict, ApiCall::Status, false, Vec::new());
        admission::check(verdict, ApiCall::Delete, verdict.is_unexplained(), Vec::new());
    }
    if verdict.is_unexplained() {
        verdict.blame(not_finishing(&pod, node_name).certain_if(node.is_some()));
    }
}

fn is_out_of_service(context: &Context<'_>, node: &Obj) -> bool {
    context.view.discovery().is_at_least(TAINT_WORKS)
        && node.body().list("/spec/taints").iter().any(|taint| taint.text("/key") == OUT_OF_SERVICE)
        && node.condition("Ready").is_none_or(|ready| ready.text("/status") != "True")
}

fn silence(context: &Context<'_>, node: &Obj) -> Option<String> {
    let now = context.view.now();
    let heartbeat = context.view.get(Type::LEASE, Some("kube-node-lease"), &node.name).ok().flatten();
    match (node.condition("Ready"), heartbeat) {
        (Some(ready), _) if ready.text("/status") == "Unknown" => {
            let since =
                ready.time("/lastTransitionTime").map(|since| format!(" for {}", now.since(since))).unwrap_or_default();
            Some(format!("its Ready condition has been Unknown{since}"))
        }
        (_, Some(heartbeat)) if lease::has_run_out(&heartbeat, now) => Some(lease::describe(&heartbeat, now)),
        (None, None) => Some("it has never reported a status".to_owned()),
        _ => None,
    }
}

fn unreachable(context: &Context<'_>, pod: &Obj, node: &Obj, silence: String) -> Cause {
    let remedy = match must_not_run_twice(context, pod) {
        Some(reason) => {
            let taint =
                Command::kubectl(["taint", &node.handle(), &format!("{OUT_OF_SERVICE}=nodeshutdown:NoExecute")]);
            Remedy::manual(
                format!("make sure that the machine is off, as {reason}; then mark it as out of service"),
                taint,
            )
        }
        None => {
            Remedy::new(Level::Force, "delete the Pod without the kubelet's word", vec![Change::ForceDelete.to(pod)])
                .losing("its containers may still be running on that machine")
        }
    };
    Cause::new(
        Code::NodeUnreachable,
        pod,
        format!("{node} is silent, so no kubelet confirms that the containers have stopped"),
    )
    .because(silence)
    .remedy(remedy)
}

fn must_not_run_twice(context: &Context<'_>, pod: &Obj) -> Option<String> {
    if pod.owners.iter().any(|owner| owner.kind.ends_with("StatefulSet")) {
        return Some("its StatefulSet would start a second Pod under the same identity".to_owned());
    }
    pod::mounts(pod).find_map(|mount| match context.view.get(Type::CLAIM, pod.namespace(), &mount.claim) {
        Ok(Some(claim)) if !claim.body().texts("/spec/accessModes").any(|mode| mode.starts_with("ReadWriteOnce")) => {
            None
        }
        Ok(None) => None,
        _ => Some(format!("it may still be writing to the claim {}", mount.claim)),
    })
}

fn grace_period_running(pod: &Obj, left: Span) -> Cause {
    Cause::new(Code::GracePeriodRunning, pod, "its containers still have time to stop")
        .because(format!(
            "the grace period is {}, with {left} left; a Pod's deletionTimestamp is that deadline",
            Span(pod::grace_seconds(pod))
        ))
        .remedy(Remedy::manual(
            "wait, or cut the time short if the Pod's owner agrees",
            Command::on("delete", pod, &["--grace-period=1"]),
        ))
}

pub fn not_finishing(pod: &Obj, node: &str) -> Cause {
    let look = Command::on("describe", pod, &[]);
    Cause::new(
        Code::KubeletNotFinishing,
        pod,
        format!("the kubelet on node/{node} has not stopped the containers, though their time is up"),
    )
    .because("a forced delete would only hide containers that still run")
    .remedy(Remedy::manual("look at the kubelet, the container runtime and hung mounts on that node", look))
}
