//! Works out when a dump was taken, which is the time that ages count up to.
//!
//! A dump may be days old, so this machine's clock does not say. The latest timestamp in the dump
//! says so only if it comes from something that a live cluster writes all the time:
//!
//! - A must-gather has a Node's Lease that was renewed at 14:00. The dump was taken at about
//!   14:00.
//! - A pasted Namespace has only its deletionTimestamp, 09:00. It may have hung for hours since, so
//!   the time when the file was written is used.

use serde_json::Value;

use crate::api::{Json, Object, Span, Time, Type};

/// How much older than the dump's latest time a heartbeat or an Event may be, and still count.
/// Events are kept this long, and a large dump may take as long to collect.
const MAX_HEARTBEAT_AGE: Span = Span(3600);
/// Controllers write their first Events about a deletion within this time of the request.
const DELETION_START: Span = Span(2);
/// A time that is further ahead of this machine's clock is an error in the file, and is ignored.
const MAX_CLOCK_SKEW: Span = Span(86_400);

/// The latest timestamp of each sort, in one object or in a whole dump.
#[derive(Clone, Copy, Default)]
pub struct Times {
    /// A creation or an update, other than a request to delete.
    change: Option<Time>,
    /// A request to delete.
    deletion: Option<Time>,
    /// What a cluster writes all the time: its own Leases, and its Nodes' heartbeats.
    heartbeat: Option<Time>,
    event: Option<Time>,
    /// The renewal of any Lease. The process that held it may have died long before the dump.
    lease_renewal: Option<Time>,
    /// The end of a deleted Pod's grace period.
    pod_deadline: Option<Time>,
}

impl Times {
    /// `json` is the whole object, since `object` keeps only the fields that the model reads.
    pub fn of(object: &Object, json: &Value) -> Self {
        let mut times = Self {
            deletion: object.deletion_requested(),
            ..Self::default()
        };
        let conditions = json.list("/status/conditions");
        let mut updated = object
            .managed_fields
            .iter()
            .filter_map(|manager| manager.time)
            .max();
        if object.is(Type::LEASE) {
            times.lease_renewal = json.time("/spec/renewTime");
            if matches!(object.namespace(), Some("kube-node-lease" | "kube-system")) {
                times.heartbeat = times.lease_renewal;
            }
        } else if object.is(Type::NODE) {
            // The last heartbeat of a Node that is not Ready may be days older than the dump.
            let ready = conditions.iter().find(|condition| {
                condition.text("/type") == "Ready" && condition.text("/status") == "True"
            });
            times.heartbeat = ready.and_then(|ready| ready.time("/lastHeartbeatTime"));
        } else if object.is(Type::EVENT) {
            let paths = ["/lastTimestamp", "/eventTime", "/series/lastObservedTime"];
            times.event = paths.iter().filter_map(|path| json.time(path)).max();
        } else if object.is(Type::POD) {
            times.pod_deadline = object.deletion;
            for condition in conditions {
                updated = updated.max(condition.time("/lastTransitionTime"));
            }
        }
        // An object is updated when its deletion begins. That does not show that the dump was taken
        // then.
        times.change = match object.deletion {
            Some(_) => object.created,
            None => object.created.max(updated),
        };
        times
    }

    /// Keeps the later time of each sort. `clock` is this machine's time.
    pub fn include(&mut self, other: Self, clock: Time) {
        let later = |own: Option<Time>, other: Option<Time>| {
            own.max(other.filter(|time| time.since(clock) < MAX_CLOCK_SKEW))
        };
        *self = Self {
            change: later(self.change, other.change),
            deletion: later(self.deletion, other.deletion),
            heartbeat: later(self.heartbeat, other.heartbeat),
            event: later(self.event, other.event),
            lease_renewal: later(self.lease_renewal, other.lease_renewal),
            pod_deadline: later(self.pod_deadline, other.pod_deadline),
        };
    }

    /// When the dump was taken, and how that is known, in words for the report. `written` is when
    /// its files were last modified.
    pub fn dump_time(self, written: Time) -> (Time, &'static str) {
        // An Event from the start of a deletion, such as a Pod's Killing, is still there when the
        // deletion has hung for a long time. So only a later Event counts.
        let event = self.event.filter(|event| {
            self.deletion
                .is_none_or(|deletion| event.since(deletion) > DELETION_START)
        });
        let sign_of_life = self.heartbeat.max(event);
        let latest = self
            .change
            .max(self.deletion)
            .max(sign_of_life)
            .max(self.lease_renewal);
        if let Some(latest) = latest {
            let is_lease_renewal = self.lease_renewal == Some(latest);
            let is_near_sign_of_life =
                sign_of_life.is_some_and(|time| latest.since(time) <= MAX_HEARTBEAT_AGE);
            // Something changed after the last delete, while a Pod was still in its grace period.
            let is_mid_rollout = self.change > self.deletion && self.pod_deadline > Some(latest);
            if is_lease_renewal || is_near_sign_of_life || is_mid_rollout || latest > written {
                return (latest, "the latest time in the files");
            }
        }
        (
            written,
            "when the files were written, as they hold no fresh Lease, Node or Event",
        )
    }
}
