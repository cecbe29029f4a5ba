//! Whether a controller's workload is running, judged by its spec, its Pods and its leader-election
//! Leases.
//!
//! A ready Pod is not enough: a controller that has stopped renewing its Lease does no work. And a
//! Pod that is not ready is not always a problem, since it may only be starting.

use super::{Candidate, lease};
use crate::api::{Json, Obj, Selector, Span, Time, Type, pod};
use crate::snapshot::{Filter, Listing, View};
use crate::text::some_of;

/// A Pod younger than this that is not ready, or not yet the leader, may only be starting.
const START_UP: Span = Span(120);

/// How a workload fails to run.
pub struct Down {
    /// Completes "the controller …".
    pub state: String,
    pub evidence: Vec<String>,
    /// False if the workload may only be slow to start, or if its Pods could not be read.
    pub certain: bool,
    pub scaled_to_zero: bool,
}

impl Down {
    pub fn certain(state: &str, evidence: Vec<String>) -> Self {
        Self {
            certain: true,
            ..Self::likely(state, evidence)
        }
    }

    fn likely(state: &str, evidence: Vec<String>) -> Self {
        Self {
            state: state.to_owned(),
            evidence,
            certain: false,
            scaled_to_zero: false,
        }
    }
}

/// The Pods of a workload. A bare Pod is its own only Pod.
pub fn pods(view: &View<'_>, workload: &Obj) -> Listing {
    if workload.is(Type::POD) {
        return Listing {
            items: vec![workload.clone()],
            unseen: None,
        };
    }
    let selector = Selector::from_json(workload.body().at("/spec/selector"));
    if selector.is_empty() {
        return Listing::default();
    }
    let mut pods = view.list(Type::POD, workload.namespace(), Filter::Labels(selector));
    // The selectors of one product's workloads often overlap, so check each Pod's owner too.
    pods.items.retain(|pod| {
        pod.controller()
            .is_none_or(|owner| owner.name.starts_with(workload.name.as_str()))
    });
    pods
}

/// Why the candidate is not working, or `None` if it seems to work. `overdue` says that the
/// deletion is older than `--stuck-after`, so that even a Pod which is still starting counts as
/// down.
pub fn trouble(
    view: &View<'_>,
    candidate: &Candidate,
    pods: &Listing,
    overdue: bool,
) -> Option<Down> {
    let workload = &candidate.workload;
    let body = workload.body();
    let check = PodCheck {
        candidate,
        pods: &pods.items,
        now: view.now(),
        overdue,
    };
    // A CronJob has no Pod between its runs, so only its spec can show that it is down.
    if workload.is(Type::CRON_JOB) {
        return body
            .flag("/spec/suspend")
            .then(|| Down::certain("is a suspended CronJob", Vec::new()));
    }
    // A Deployment with 0 replicas still reports Available, so its status would not show this.
    if candidate.is_scaled_to_zero() {
        return Some(Down {
            scaled_to_zero: true,
            ..Down::certain("is scaled to 0", check.expired_lease())
        });
    }
    if workload.is(Type::DAEMON_SET) && body.number("/status/desiredNumberScheduled") == Some(0) {
        return Some(Down::certain("runs on no node", Vec::new()));
    }
    if pods.unseen.is_some() && pods.items.is_empty() {
        return trouble_in_status(workload);
    }
    check.trouble()
}

/// Judges a workload whose Pods could not be read by its own status.
fn trouble_in_status(workload: &Obj) -> Option<Down> {
    let body = workload.body();
    let has_status = body.number("/status/observedGeneration").is_some();
    let ready = body
        .number("/status/readyReplicas")
        .or(body.number("/status/numberReady"));
    (has_status && ready.unwrap_or(0) == 0).then(|| Down::likely("has no ready Pod", Vec::new()))
}

/// Judges a candidate by its Pods and Leases.
struct PodCheck<'a> {
    candidate: &'a Candidate,
    pods: &'a [Obj],
    now: Time,
    overdue: bool,
}

impl PodCheck<'_> {
    fn trouble(&self) -> Option<Down> {
        if self.has_working_leader() {
            None
        } else if self.pods.iter().any(|pod| pod::is_ready(pod)) {
            self.trouble_with_lease()
        } else {
            self.trouble_without_ready_pod()
        }
    }

    /// Whether a Pod that can run holds an active Lease. It works, even if it is not ready.
    fn has_working_leader(&self) -> bool {
        let leases = self.candidate.leases.iter();
        leases
            .filter(|lease| !lease::has_expired(lease, self.now))
            .any(|lease| {
                self.pods.iter().any(|pod| {
                    lease::is_held_by(lease, &pod.name) && pod::why_it_cannot_run(pod).is_none()
                })
            })
    }

    /// A Pod is ready, but all Leases have expired. If an earlier Pod was the last holder, the new
    /// one may not have taken over yet.
    fn trouble_with_lease(&self) -> Option<Down> {
        let leases = &self.candidate.leases;
        let all_expired = !leases.is_empty()
            && leases
                .iter()
                .all(|lease| lease::has_expired(lease, self.now));
        let held_by_current_pod = leases.iter().any(|lease| {
            self.pods
                .iter()
                .any(|pod| lease::is_held_by(lease, &pod.name))
        });
        let is_down = all_expired && (held_by_current_pod || self.all_pods_had_time());
        is_down.then(|| Down {
            certain: held_by_current_pod,
            ..Down::likely("has stopped renewing its Lease", self.expired_lease())
        })
    }

    fn trouble_without_ready_pod(&self) -> Option<Down> {
        let failures: Vec<String> = self
            .pods
            .iter()
            .filter_map(|pod| {
                Some(format!(
                    "pod/{} is {}",
                    pod.name,
                    pod::why_it_cannot_run(pod)?
                ))
            })
            .collect();
        if !failures.is_empty() {
            Some(Down::certain("cannot run", vec![some_of(failures, 2)]))
        } else if self.pods.is_empty() {
            self.had_time_to_start(&self.candidate.workload)
                .then(|| Down::likely("has no Pod", self.expired_lease()))
        } else {
            self.all_pods_had_time()
                .then(|| Down::likely("has no ready Pod", self.expired_lease()))
        }
    }

    fn all_pods_had_time(&self) -> bool {
        self.pods.iter().all(|pod| self.had_time_to_start(pod))
    }

    fn had_time_to_start(&self, object: &Obj) -> bool {
        self.overdue
            || object
                .created
                .is_some_and(|created| self.now.since(created) > START_UP)
    }

    /// A line of evidence about the first expired Lease, if there is one.
    fn expired_lease(&self) -> Vec<String> {
        let leases = self.candidate.leases.iter();
        leases
            .filter(|lease| lease::has_expired(lease, self.now))
            .map(|lease| lease::describe(lease, self.now))
            .take(1)
            .collect()
    }
}
