//! Names a cause when the simulation finishes a deletion that the real cluster, given time, has
//! not.
//!
//! No rule has found anything wrong, so the blame goes to whoever is next to act: an operator, a
//! kubelet or, failing those, kube-controller-manager.

use crate::api::{Obj, Span};
use crate::causes::{Fault, PodFault};
use crate::model::rules::{control_plane, pod};
use crate::model::{Context, Finding, Hold, Path, Rule, Scope, Simulation, Trace};
use crate::snapshot::Source;

/// The built-in controllers act within seconds, and the slowest of them runs every 40 seconds.
const NORMAL_PAUSE: Span = Span(60);

/// How long ago the deletion last made progress. `None` if that is longer ago than Kubernetes'
/// controllers normally pause.
pub fn latest_progress(present: &Simulation<'_>, target: &Obj) -> Option<Span> {
    let trace = Trace::new(present, target);
    let deleted = trace.objects().filter(|object| object.deletion.is_some());
    let latest = deleted
        .flat_map(|object| {
            [
                object.deletion_requested(),
                control_plane::last_write(object),
            ]
        })
        .max()??;
    Some(present.context.view.now().since(latest)).filter(|pause| *pause < NORMAL_PAUSE)
}

/// The causes of a deletion that is overdue though no rule blocks it. Empty if it waits only for
/// Kubernetes' own controllers, and is making progress. A dump rules nothing out, so there the
/// control plane is never blamed for want of another cause.
pub fn unexplained(context: &Context<'_>, target: &Obj) -> Vec<Finding> {
    let present = Simulation::present(context);
    // A dependent in another namespace is invalid, but blocks its owner all the same.
    if Trace::new(&present, target)
        .objects()
        .any(|object| present.is_waiting(object))
    {
        context.sweep(&Scope::Everywhere);
    }
    // With every controller distrusted, each third-party finalizer that is next in line gives a
    // cause.
    let present = present.overriding(&|_| true);
    let trace = Trace::new(&present, target);
    let mut slow = trace.findings(false);
    slow.retain(|finding| finding.held().deletion.is_some());
    for (place, task) in trace
        .ready
        .iter()
        .filter(|(_, task)| task.object.deletion.is_some())
    {
        if task.rule == Rule::RemoveHold(Hold::Containers)
            && let Some(pod) = pod::left_to_kubelet(&present, &task.object)
        {
            let cause = PodFault::KubeletSlow.at(&pod).likely();
            slow.push(Finding {
                cause,
                task: Some(task.clone()),
                path: trace.path(*place, task),
                latent: false,
            });
        }
    }
    let is_dump = context.view.snapshot.source == Source::Dump;
    if !slow.is_empty() || is_dump || latest_progress(&present, target).is_some() {
        return slow;
    }
    let first_ready = trace.ready.first().map_or(0, |(place, _)| *place);
    let (place, held) = trace.nearest_terminating(first_ready);
    let first_hold = present.holds(held).into_iter().next();
    let task = Rule::RemoveHold(first_hold.unwrap_or(Hold::Content)).on(held);
    let path = if present.holds(held).is_empty() {
        Path::only(held, "has nothing left to wait for")
    } else {
        trace.path(place, &task)
    };
    vec![Finding {
        cause: control_plane::idle(context, held),
        task: Some(task),
        path,
        latent: false,
    }]
}
