//! Whether kube-controller-manager, which runs most of the rules, is at work.

use super::conversion;
use crate::api::{Depth, Json, Obj, Object, Span, Time, Type};
use crate::attribution::lease;
use crate::causes::{Cause, ControlPlaneStall, ConverterUnreachable, Fault};
use crate::model::versions::Since;
use crate::model::{Context, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Query, Want};

/// An outage this long would have been noticed, so an older Lease is rather left over from days
/// with leader election.
const LONGEST_OUTAGE: Span = Span(6 * 3600);

/// What its Lease shows. Without leader election there is none, and a tenant cannot read it.
pub enum ControllerManagerState {
    Unknown,
    Leading(Obj),
    /// With the time since the last renewal.
    Lapsed(Obj, Span),
}

/// When kube-controller-manager last wrote to the object.
pub fn last_write(object: &Object) -> Option<Time> {
    object
        .managed_fields
        .iter()
        .filter(|entry| entry.manager == ControlPlaneStall::LEASE)
        .filter_map(|entry| entry.time)
        .max()
}

fn manager<'c>(context: &'c Context<'_>) -> &'c ControllerManagerState {
    context.manager.get_or_init(|| {
        let (view, now) = (context.view, context.view.now());
        let Ok(Some(lease)) = view.get(Type::LEASE, Some("kube-system"), ControlPlaneStall::LEASE)
        else {
            return ControllerManagerState::Unknown;
        };
        if !lease::has_run_out(&lease, now) {
            return ControllerManagerState::Leading(lease);
        }
        // A write that the Lease does not cover shows that it works without one. It writes an
        // EndpointSlice whenever a Pod comes or goes, and this ConfigMap for each new namespace.
        view.prefetch(Type::ENDPOINT_SLICE, None, Depth::Metadata);
        view.list_at(
            Type::CONFIG_MAP,
            None,
            Filter::Name("kube-root-ca.crt".into()),
            Depth::Metadata,
        );
        let mut writes = view
            .snapshot
            .objects()
            .filter(|object| **object != lease)
            .filter_map(|it| last_write(it));
        match lease.body().time("/spec/renewTime") {
            Some(renewed) if !writes.any(|write| lease::has_run_out(&lease, write)) => {
                ControllerManagerState::Lapsed(lease, now.since(renewed))
            }
            _ => ControllerManagerState::Unknown,
        }
    })
}

fn stopped(context: &Context<'_>, held: &Obj) -> Option<Cause> {
    let ControllerManagerState::Lapsed(lease, since) = manager(context) else {
        return None;
    };
    if *since > LONGEST_OUTAGE && !context.is_overdue(held) {
        context.note(format!(
            "{}, which is taken to mean that it runs without leader election",
            lease::describe(lease, context.view.now())
        ));
        return None;
    }
    Some(
        ControlPlaneStall::Stopped {
            lease: lease.clone(),
            now: context.view.now(),
        }
        .at(held),
    )
}

/// The cause of last resort: the model finishes a deletion that the cluster has not.
pub fn idle(context: &Context<'_>, held: &Obj) -> Cause {
    let lease = if let ControllerManagerState::Leading(lease) = manager(context) {
        Some(lease.clone())
    } else {
        None
    };
    ControlPlaneStall::Guessed {
        lease,
        now: context.view.now(),
        has_probed: context.settings.probes,
    }
    .at(held)
    .likely()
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

/// For a rule that deletes a live object. It stops without a cause, which the rule of the held
/// object names.
pub fn is_stopped(simulation: &Simulation<'_>, object: &Obj) -> bool {
    stopped(simulation.context, object)
        .is_some_and(|cause| !simulation.is_assumed_fixed_everywhere(&cause))
}

pub fn stops_collector(simulation: &Simulation<'_>, object: &Obj) -> bool {
    is_stopped(simulation, object)
        || unlistable(simulation)
            .iter()
            .any(|cause| !simulation.is_assumed_fixed_everywhere(cause))
}

/// Mirrors the collector's `Sync`, which waited for every type's cache.
fn unlistable(simulation: &Simulation<'_>) -> Vec<Cause> {
    let (context, discovery) = (simulation.context, simulation.context.view.discovery());
    if context.has(Since::TOLERANT_COLLECTOR) {
        return Vec::new();
    }
    let converted = context
        .deletable_types()
        .filter(|resource| conversion::may_be_converted(discovery, resource));
    converted
        .filter_map(|resource| {
            let (_, failure) = context.view.query_any_version(
                &Query::new(resource, None, Filter::All),
                Depth::Cached,
                Want::Coverage,
            );
            let (fault, crd) = conversion::fault(simulation, resource, Some(&failure?))?;
            Some(
                ConverterUnreachable {
                    stops_collector: true,
                    ..fault
                }
                .at(&crd)
                .likely(),
            )
        })
        .collect()
}
