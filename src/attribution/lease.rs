//! Leader-election Leases, judged by the server's clock.

use crate::api::{Json, Object, Span, Time};

const USUAL_DURATION: i64 = 15;

pub fn has_run_out(lease: &Object, now: Time) -> bool {
    let duration = Span(lease.body().number("/spec/leaseDurationSeconds").unwrap_or(USUAL_DURATION));
    lease.body().time("/spec/renewTime").is_none_or(|renewed| now.since(renewed) > duration)
}

pub fn holder(lease: &Object) -> &str {
    lease.body().text("/spec/holderIdentity")
}

/// A holder's identity starts with its Pod's name, and that with the workload's.
pub fn is_held_by(lease: &Object, name: &str) -> bool {
    holder(lease).strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '_']))
}

pub fn describe(lease: &Object, now: Time) -> String {
    match lease.body().time("/spec/renewTime") {
        Some(renewed) => format!("{lease} was last renewed {} ago", now.since(renewed)),
        None => format!("{lease} was never renewed"),
    }
}
