//! Leader-election Leases, judged by the server's clock.

use crate::api::{Json, Object, Span, Time};

const USUAL_DURATION: i64 = 15;

pub fn has_run_out(lease: &Object, now: Time) -> bool {
    let duration = Span(
        lease
            .body()
            .number("/spec/leaseDurationSeconds")
            .unwrap_or(USUAL_DURATION),
    );
    lease
        .body()
        .time("/spec/renewTime")
        .is_none_or(|renewed| now.since(renewed) > duration)
}

pub fn holder(lease: &Object) -> &str {
    lease.body().text("/spec/holderIdentity")
}

/// A holder's identity starts with its Pod's name, and that with the workload's. These are the
/// names it could have.
pub fn holder_names(lease: &Object) -> impl Iterator<Item = &str> {
    let holder = holder(lease);
    holder
        .match_indices(['-', '_'])
        .map(|(end, _)| &holder[..end])
        .chain([holder])
}

pub fn is_held_by(lease: &Object, name: &str) -> bool {
    holder_names(lease).any(|own| own == name)
}

pub fn describe(lease: &Object, now: Time) -> String {
    match lease.body().time("/spec/renewTime") {
        Some(renewed) => format!("{lease} was last renewed {} ago", now.since(renewed)),
        None => format!("{lease} was never renewed"),
    }
}
