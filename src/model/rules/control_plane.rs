//! Whether kube-controller-manager, which runs most of the rules, is at work.

use super::conversion;
use crate::api::{Depth, Obj, Type};
use crate::attribution::lease;
use crate::causes::{Cause, Code, Remedy};
use crate::change::Command;
use crate::model::{Context, Rule, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Query, Want};

const LEASE: &str = "kube-controller-manager";
/// From this version on, the collector carries on without a type that it cannot list.
const TOLERANT_COLLECTOR: u32 = 32;

/// Without leader election there is no Lease, and a tenant cannot read it. Neither is a sign of trouble.
fn its_lease(context: &Context<'_>) -> Option<Obj> {
    context.view.get(Type::LEASE, Some("kube-system"), LEASE).ok().flatten()
}

fn stalled(held: &Obj, summary: &str) -> Cause {
    let look = Command::kubectl(["get", "lease", LEASE, "-n", "kube-system", "-o", "yaml"]);
    Cause::new(Code::ControlPlaneStalled, held, summary).remedy(Remedy::manual(
        "check kube-controller-manager and its log, or ask whoever runs the control plane",
        look,
    ))
}

fn stopped(context: &Context<'_>, held: &Obj) -> Option<Cause> {
    let lease = its_lease(context).filter(|lease| lease::has_run_out(lease, context.view.now()))?;
    let cause = stalled(held, "kube-controller-manager is not running, and it is what finishes deletions")
        .because(lease::describe(&lease, context.view.now()));
    Some(Cause { everywhere: true, ..cause })
}

/// The cause of last resort: the model finishes a deletion that the cluster has not.
pub fn idle(context: &Context<'_>, held: &Obj) -> Cause {
    stalled(held, "nothing holds it, and the control plane has not acted yet")
        .likely()
        .because_of(its_lease(context).map(|lease| lease::describe(&lease, context.view.now())))
        .because(
            "controllers back off after errors: a namespace's for up to 5 minutes, the garbage collector for up to 17",
        )
}

pub fn require(verdict: &mut VerdictBuilder<'_>) {
    if let Some(cause) = stopped(verdict.simulation.context, verdict.object()) {
        verdict.blame(cause);
    }
}

pub fn require_collector(verdict: &mut VerdictBuilder<'_>) {
    require(verdict);
    for cause in unlistable(verdict.simulation) {
        verdict.blame(cause);
    }
}

/// The cause is named where an object is held. What only waits to be deleted stands still in silence.
pub fn is_stopped(simulation: &Simulation<'_>, object: &Obj) -> bool {
    stopped(simulation.context, object).is_some_and(|cause| !simulation.is_lifted(&Rule::Collect.on(object), &cause))
}

pub fn stops_collector(simulation: &Simulation<'_>, object: &Obj) -> bool {
    is_stopped(simulation, object)
        || unlistable(simulation).iter().any(|cause| !simulation.is_lifted(&Rule::Collect.on(object), cause))
}

fn unlistable(simulation: &Simulation<'_>) -> Vec<Cause> {
    let (context, discovery) = (simulation.context, simulation.context.view.discovery());
    if discovery.is_at_least(TOLERANT_COLLECTOR) {
        return Vec::new();
    }
    let converted = context.deletable_types().filter(|resource| conversion::may_be_converted(discovery, resource));
    converted
        .filter_map(|resource| {
            let (_, failure) =
                context.view.query_any_version(&Query::new(resource, None, Filter::All), Depth::Cached, Want::Coverage);
            let cause = conversion::cause(simulation, resource, Some(&failure?)).likely().because(
                "before Kubernetes 1.32 the garbage collector does nothing at all while one type cannot be listed",
            );
            Some(Cause { everywhere: true, ..cause })
        })
        .collect()
}
