//! Whether kube-controller-manager is working. It runs the garbage collector, the namespace
//! controller and most other built-in controllers, so their rules ask here first.
//!
//! The evidence is its leader Lease in `kube-system`, and the times of its writes in managedFields.

use super::conversion;
use crate::api::{Depth, Json, Obj, Object, Span, Time, Type};
use crate::attribution::lease;
use crate::causes::{Cause, ControlPlaneStall, ConverterUnreachable, Fault};
use crate::model::versions::Since;
use crate::model::{Context, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Query, Want};

/// An outage this long would have been noticed. An older Lease is more likely left over from a time
/// when leader election was on.
const LONGEST_OUTAGE: Span = Span(6 * 3600);

/// What kube-controller-manager's Lease shows.
pub enum ControllerManagerState {
    /// There is no Lease, as without leader election, or it cannot be read, or it proves nothing.
    Unknown,
    /// The Lease is being renewed.
    Leading(Obj),
    /// The Lease has expired. With the time since its last renewal.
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
        if !lease::has_expired(&lease, now) {
            return ControllerManagerState::Leading(lease);
        }
        // A write after the Lease expired shows that kube-controller-manager works without one. So
        // read what it writes most often: an EndpointSlice whenever a Pod comes or goes, and this
        // ConfigMap for each new namespace.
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
            .filter_map(|object| last_write(object));
        match lease.body().time("/spec/renewTime") {
            Some(renewed) if !writes.any(|write| lease::has_expired(&lease, write)) => {
                ControllerManagerState::Lapsed(lease, now.since(renewed))
            }
            _ => ControllerManagerState::Unknown,
        }
    })
}

/// The cause at `held`, if the Lease shows that kube-controller-manager has stopped.
fn stopped(context: &Context<'_>, held: &Obj) -> Option<Cause> {
    let ControllerManagerState::Lapsed(lease, since) = manager(context) else {
        return None;
    };
    if *since > LONGEST_OUTAGE && !context.is_overdue(held) {
        context.note(format!(
            "{}; assuming that it runs without leader election",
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

/// The cause of last resort, for a deletion that the simulation finishes and the cluster has not.
pub fn idle(context: &Context<'_>, held: &Obj) -> Cause {
    let lease = if let ControllerManagerState::Leading(lease) = manager(context) {
        Some(lease.clone())
    } else {
        None
    };
    ControlPlaneStall::Guessed {
        lease,
        now: context.view.now(),
        has_probed: context.view.snapshot.probes.values().any(Result::is_ok),
    }
    .at(held)
    .likely()
}

/// Blames kube-controller-manager if it has stopped.
pub fn require(verdict: &mut VerdictBuilder<'_>) {
    if let Some(cause) = stopped(verdict.simulation.context, verdict.object()) {
        verdict.blame(cause);
    }
}

/// As `require`, and also blames any type that keeps the garbage collector from starting.
pub fn require_collector(verdict: &mut VerdictBuilder<'_>) {
    require(verdict);
    for cause in unlistable(verdict.simulation) {
        verdict.blame(cause);
    }
}

/// For a rule that deletes a live object. Such a rule does nothing and blames nothing, since the
/// rule of the object that waits for the delete names the cause.
pub fn is_stopped(simulation: &Simulation<'_>, object: &Obj) -> bool {
    stopped(simulation.context, object)
        .is_some_and(|cause| !simulation.is_assumed_fixed_everywhere(&cause))
}

/// As `is_stopped`, for the garbage collector.
pub fn stops_collector(simulation: &Simulation<'_>, object: &Obj) -> bool {
    is_stopped(simulation, object)
        || unlistable(simulation)
            .iter()
            .any(|cause| !simulation.is_assumed_fixed_everywhere(cause))
}

/// A cause for each type that the garbage collector cannot list because its conversion webhook
/// fails. Mirrors the collector's `Sync`, which before 1.32 waits for every type's cache.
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
