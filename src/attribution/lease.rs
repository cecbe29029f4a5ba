//! Reads leader-election Leases: who holds one, and whether it has expired.
//!
//! A running controller renews its Lease every few seconds, so the Lease shows both which Pod is
//! the controller and whether that still works. Times are compared with the API server's clock.

use crate::api::{Json, Object, Span, Time};

/// The usual duration in leader election, assumed for a Lease that states none.
const DEFAULT_DURATION_SECONDS: i64 = 15;

/// Whether the Lease had expired at this time. A Lease that was never renewed has.
pub fn has_expired(lease: &Object, now: Time) -> bool {
    let duration = Span(
        lease
            .body()
            .number("/spec/leaseDurationSeconds")
            .unwrap_or(DEFAULT_DURATION_SECONDS),
    );
    lease
        .body()
        .time("/spec/renewTime")
        .is_none_or(|renewed| now.since(renewed) > duration)
}

/// The Lease's `holderIdentity`.
pub fn holder(lease: &Object) -> &str {
    lease.body().text("/spec/holderIdentity")
}

/// Whether the last leader gave the Lease up as it exited, which empties `holderIdentity`.
pub fn is_released(lease: &Object) -> bool {
    holder(lease).is_empty()
}

/// The names that the holder's Pod or workload could have. A `holderIdentity` starts with the Pod's
/// name, and that starts with the workload's. So `acme-7d9f_1a2b` gives `acme`, `acme-7d9f` and the
/// whole identity.
pub fn holder_names(lease: &Object) -> impl Iterator<Item = &str> {
    let holder = holder(lease);
    holder
        .match_indices(['-', '_'])
        .map(|(end, _)| &holder[..end])
        .chain([holder])
}

/// Whether the Pod or workload with this name could be the Lease's holder.
pub fn is_held_by(lease: &Object, name: &str) -> bool {
    holder_names(lease).any(|own| own == name)
}

/// A sentence for the report that says when the Lease was last renewed.
pub fn describe(lease: &Object, now: Time) -> String {
    match lease.body().time("/spec/renewTime") {
        Some(renewed) => format!("{lease} was last renewed {} ago", now.since(renewed)),
        None => format!("{lease} was never renewed"),
    }
}
