//! Whether a workload is running.

use super::{Candidate, lease};
use crate::api::{Json, Obj, Selector, Span, Type, pod};
use crate::snapshot::{Filter, Listing, View};
use crate::text::some_of;

/// A Pod younger than this that is not ready, or not yet the leader, may only be starting.
const START_UP: Span = Span(120);

pub struct Down {
    /// Completes "the controller …".
    pub state: String,
    pub evidence: Vec<String>,
    pub certain: bool,
    pub scaled_to_zero: bool,
}

pub fn pods(view: &View<'_>, workload: &Obj) -> Listing {
    let selector = Selector::from_json(workload.body().at("/spec/selector"));
    if workload.is(Type::POD) {
        return Listing {
            items: vec![workload.clone()],
            unseen: None,
        };
    }
    if selector.is_empty() {
        return Listing::default();
    }
    let mut pods = view.list(Type::POD, workload.namespace(), Filter::Labels(selector));
    // Selectors of one product's workloads often overlap.
    pods.items.retain(|pod| {
        pod.controller()
            .is_none_or(|owner| owner.name.starts_with(workload.name.as_str()))
    });
    pods
}

/// `overdue` says that the deletion is old, so a Pod that is still starting counts as down.
pub fn trouble(
    view: &View<'_>,
    candidate: &Candidate,
    pods: &Listing,
    overdue: bool,
) -> Option<Down> {
    let (workload, now) = (&candidate.workload, view.now());
    let body = workload.body();
    let down = |state: &str, evidence: Vec<String>, certain| Down {
        state: state.to_owned(),
        evidence,
        certain,
        scaled_to_zero: false,
    };
    let lapsed = || {
        candidate
            .leases
            .iter()
            .filter(|lease| lease::has_run_out(lease, now))
            .map(|lease| lease::describe(lease, now))
            .take(1)
            .collect()
    };
    // A CronJob has no Pod between its runs.
    if workload.is(Type::CRON_JOB) {
        return body
            .flag("/spec/suspend")
            .then(|| down("is a suspended CronJob", Vec::new(), true));
    }
    // A Deployment at 0 still reports Available.
    if candidate.is_scaled_to_zero() {
        return Some(Down {
            scaled_to_zero: true,
            ..down("is scaled to 0", lapsed(), true)
        });
    }
    if workload.is(Type::DAEMON_SET) && body.number("/status/desiredNumberScheduled") == Some(0) {
        return Some(down("runs on no node", Vec::new(), true));
    }
    if pods.unseen.is_some() && pods.items.is_empty() {
        let none_ready = body.number("/status/observedGeneration").is_some()
            && body
                .number("/status/readyReplicas")
                .or(body.number("/status/numberReady"))
                .unwrap_or(0)
                == 0;
        return none_ready.then(|| down("has no ready Pod", Vec::new(), false));
    }
    if candidate.leases.iter().any(|lease| {
        !lease::has_run_out(lease, now)
            && pods
                .items
                .iter()
                .any(|pod| holds(lease, pod) && pod::ailment(pod).is_none())
    }) {
        return None;
    }
    let had_time = |object: &Obj| {
        overdue
            || object
                .created
                .is_some_and(|created| now.since(created) > START_UP)
    };
    if pods.items.iter().any(|pod| pod::is_ready(pod)) {
        let all_lapsed = !candidate.leases.is_empty()
            && candidate
                .leases
                .iter()
                .all(|lease| lease::has_run_out(lease, now));
        let own = candidate
            .leases
            .iter()
            .any(|lease| pods.items.iter().any(|pod| holds(lease, pod)));
        return (all_lapsed && (own || pods.items.iter().all(had_time)))
            .then(|| down("has stopped renewing its Lease", lapsed(), own));
    }
    let ailing: Vec<(&Obj, String)> = pods
        .items
        .iter()
        .filter_map(|pod| Some((pod, pod::ailment(pod)?)))
        .collect();
    if !ailing.is_empty() {
        let states = some_of(
            ailing
                .iter()
                .map(|(pod, ailment)| format!("pod/{} is {ailment}", pod.name)),
            2,
        );
        return Some(down("cannot run", vec![states], true));
    }
    let waited = if pods.items.is_empty() {
        had_time(workload)
    } else {
        pods.items.iter().all(had_time)
    };
    waited.then(|| {
        down(
            if pods.items.is_empty() {
                "has no Pod"
            } else {
                "has no ready Pod"
            },
            lapsed(),
            false,
        )
    })
}

fn holds(held: &Obj, pod: &Obj) -> bool {
    lease::is_held_by(held, &pod.name)
}
