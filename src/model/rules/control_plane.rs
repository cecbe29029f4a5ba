//! Whether kube-controller-manager, which runs most of the rules, is at work.

use super::conversion;
use crate::api::{Depth, Obj, Type};
use crate::attribution::lease;
use crate::causes::{Cause, ConverterUnreachable, Fault, Stall};
use crate::model::{Context, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Query, Want};

/// From this version on, the collector carries on without a type that it cannot list.
const TOLERANT_COLLECTOR: u32 = 32;

/// Without leader election there is no Lease, and a tenant cannot read it. Neither is a sign of trouble.
fn its_lease(context: &Context<'_>) -> Option<Obj> {
    context.view.get(Type::LEASE, Some("kube-system"), Stall::LEASE).ok().flatten()
}

fn stopped(context: &Context<'_>, held: &Obj) -> Option<Cause> {
    let lease = its_lease(context).filter(|lease| lease::has_run_out(lease, context.view.now()))?;
    Some(Stall { lease: Some(lease), now: context.view.now(), is_stopped: true }.at(held))
}

/// The cause of last resort: the model finishes a deletion that the cluster has not.
pub fn idle(context: &Context<'_>, held: &Obj) -> Cause {
    Stall { lease: its_lease(context), now: context.view.now(), is_stopped: false }.at(held).likely()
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

/// For a rule that deletes a live object. It stops without a cause, which the rule of the held object names.
pub fn is_stopped(simulation: &Simulation<'_>, object: &Obj) -> bool {
    stopped(simulation.context, object).is_some_and(|cause| !simulation.is_lifted_everywhere(&cause))
}

pub fn stops_collector(simulation: &Simulation<'_>, object: &Obj) -> bool {
    is_stopped(simulation, object) || unlistable(simulation).iter().any(|cause| !simulation.is_lifted_everywhere(cause))
}

/// Mirrors the collector's `Sync`, which waited for every type's cache.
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
            let (fault, crd) = conversion::fault(simulation, resource, Some(&failure?))?;
            Some(ConverterUnreachable { stops_collector: true, ..fault }.at(&crd).likely())
        })
        .collect()
}
