//! The model finishes a deletion that the cluster, given time, has not. Whoever is next to act is then the cause.

use crate::api::Obj;
use crate::causes::{Fault, PodFault};
use crate::model::rules::{control_plane, pod};
use crate::model::{Context, Finding, Hold, Path, Rule, Scope, Simulation, Trace};

pub fn unexplained(context: &Context<'_>, target: &Obj) -> Vec<Finding> {
    let present = Simulation::present(context);
    // A dependent in another namespace is invalid, and holds its owner all the same.
    if Trace::new(&present, target).objects().any(|object| present.is_waiting(object)) {
        context.sweep(&Scope::Everywhere);
    }
    let present = present.distrusting(&|_| true);
    let trace = Trace::new(&present, target);
    let mut slow = trace.findings(false);
    slow.retain(|finding| finding.held().deletion.is_some());
    for (place, task) in trace.ready.iter().filter(|(_, task)| task.object.deletion.is_some()) {
        if task.rule == Rule::Release(Hold::Containers)
            && let Some(pod) = pod::left_to_kubelet(&present, &task.object)
        {
            let cause = PodFault::KubeletSlow.at(&pod).likely();
            slow.push(Finding { cause, task: Some(task.clone()), path: trace.path(*place, task), latent: false });
        }
    }
    if !slow.is_empty() {
        return slow;
    }
    let (place, held) = trace.nearest_terminating(trace.ready.first().map_or(0, |(place, ..)| *place));
    let task = Rule::Release(present.holds(held).into_iter().next().unwrap_or(Hold::Content)).on(held);
    let path = if present.holds(held).is_empty() {
        Path::only(held, "has nothing left to wait for")
    } else {
        trace.path(place, &task)
    };
    vec![Finding { cause: control_plane::idle(context, held), task: Some(task), path, latent: false }]
}
