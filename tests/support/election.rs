//! Leader election, as client-go does it for a controller that has one replica.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::objects::*;
use super::{Api, Refusal};

const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// A controller's hold on its Lease. One that cannot renew it exits, and works no more until it has
/// a new Pod.
#[derive(Clone)]
pub struct Election {
    lease: Value,
    /// Only refusals count towards the renew deadline. A slow or failing server shows no more than
    /// a busy machine.
    refusals_to_exit: u64,
    /// The UID of the Pod that the fields below are about.
    pod: String,
    standing: Standing,
    last_attempt: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Standing {
    Candidate,
    Leader { refusals_in_a_row: u64 },
    Exited,
}

impl Election {
    pub fn new(lease: Value, renew_deadline: Duration) -> Self {
        // The deadline runs from the first refusal.
        let refusals_to_exit = 1 + renew_deadline.as_secs().div_ceil(RETRY_PERIOD.as_secs());
        Self {
            lease,
            refusals_to_exit,
            pod: String::new(),
            standing: Standing::Candidate,
            last_attempt: None,
        }
    }

    /// The rules of the Role that an election needs.
    pub fn rules() -> Value {
        let verbs = ["get", "create", "update", "patch"];
        json!([{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs}])
    }

    /// Renews the Lease if that is due, and returns whether the controller in `pod` may work. `own`
    /// is its client.
    pub fn attend(&mut self, own: &Api, pod: &Value) -> bool {
        let uid = text(&pod["metadata"]["uid"]);
        if self.pod != uid {
            self.pod = uid.into();
            self.standing = Standing::Candidate;
            self.last_attempt = None;
        }
        let is_due = self
            .last_attempt
            .is_none_or(|time| time.elapsed() >= RETRY_PERIOD);
        if is_due && !matches!(self.standing, Standing::Exited) {
            self.last_attempt = Some(Instant::now());
            let holder = format!("{}_{uid}", name_of(pod));
            let renewal =
                json!({"spec": {"holderIdentity": holder, "renewTime": micro_time_ago(0)}});
            self.standing = match (own.try_patch(&self.lease, &renewal), self.standing) {
                (Ok(_), _) => Standing::Leader {
                    refusals_in_a_row: 0,
                },
                (
                    Err(Refusal {
                        code: 401 | 403, ..
                    }),
                    Standing::Leader { refusals_in_a_row },
                ) => self.after_refusals(refusals_in_a_row + 1),
                (Err(_), unchanged) => unchanged,
            };
        }
        matches!(self.standing, Standing::Leader { .. })
    }

    fn after_refusals(&self, refusals_in_a_row: u64) -> Standing {
        if refusals_in_a_row < self.refusals_to_exit {
            Standing::Leader { refusals_in_a_row }
        } else {
            Standing::Exited
        }
    }
}
