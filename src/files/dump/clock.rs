//! When a dump was taken. It may be days old, so this machine's clock does not say.

use serde_json::Value;

use crate::api::{Json, Object, Span, Time, Type};

/// Events are kept this long, and a large dump may take as long to collect.
const PULSE: Span = Span(3600);
/// Controllers report on a deletion within this time of its request.
const ONSET: Span = Span(2);
/// A time that is further ahead of this machine's clock is a fault in the file.
const MOST_SKEW: Span = Span(86_400);

/// The latest time of each sort that objects record.
#[derive(Clone, Copy, Default)]
pub struct Times {
    /// Anything but a request to delete.
    change: Option<Time>,
    deletion: Option<Time>,
    /// From what a cluster writes all the time: its own Leases, and its Nodes' heartbeats.
    pulse: Option<Time>,
    event: Option<Time>,
    /// From any Lease. Its holder may have died long before the dump.
    renewal: Option<Time>,
    pod_deadline: Option<Time>,
}

impl Times {
    pub fn of(object: &Object, whole: &Value) -> Self {
        let conditions = whole.list("/status/conditions");
        let renewal = object
            .is(Type::LEASE)
            .then(|| whole.time("/spec/renewTime"))
            .flatten();
        let pulse = if object.is(Type::NODE) {
            // A silent Node's last heartbeat may be days older than the dump.
            let is_ready = |condition: &&Value| {
                condition.text("/type") == "Ready" && condition.text("/status") == "True"
            };
            conditions
                .iter()
                .find(is_ready)
                .and_then(|ready| ready.time("/lastHeartbeatTime"))
        } else {
            renewal
                .filter(|_| matches!(object.namespace(), Some("kube-node-lease" | "kube-system")))
        };
        let of_events = ["/lastTimestamp", "/eventTime", "/series/lastObservedTime"].iter();
        let event = of_events
            .filter(|_| object.is(Type::EVENT))
            .filter_map(|at| whole.time(at))
            .max();
        let is_pod = object.is(Type::POD);
        let written = object
            .managed_fields
            .iter()
            .filter_map(|writer| writer.time)
            .max();
        let transition = conditions
            .iter()
            .filter(|_| is_pod)
            .filter_map(|each| each.time("/lastTransitionTime"))
            .max();
        // What an object records as its deletion begins does not show that the dump was taken then.
        let change = object.created.max(
            written
                .max(transition)
                .filter(|_| object.deletion.is_none()),
        );
        let pod_deadline = object.deletion.filter(|_| is_pod);
        Self {
            change,
            deletion: object.deletion_requested(),
            pulse,
            event,
            renewal,
            pod_deadline,
        }
    }

    pub fn include(&mut self, other: Self, clock: Time) {
        let later = |own: Option<Time>, other: Option<Time>| {
            own.max(other.filter(|time| time.since(clock) < MOST_SKEW))
        };
        *self = Self {
            change: later(self.change, other.change),
            deletion: later(self.deletion, other.deletion),
            pulse: later(self.pulse, other.pulse),
            event: later(self.event, other.event),
            renewal: later(self.renewal, other.renewal),
            pod_deadline: later(self.pod_deadline, other.pod_deadline),
        };
    }

    /// The dump's time, and what shows it. A few pasted objects do not show it: nothing changes
    /// while they hang.
    pub fn taken(self, written: Time) -> (Time, &'static str) {
        // An Event from the start of a deletion, such as a Pod's Killing, is still there when that
        // has hung for long.
        let event = self.event.filter(|event| {
            self.deletion
                .is_none_or(|deletion| event.since(deletion) > ONSET)
        });
        let pulse = self.pulse.max(event);
        let latest = [self.change, self.deletion, pulse, self.renewal]
            .into_iter()
            .flatten()
            .max();
        let ticks = |latest: &Time| {
            let is_mid_rollout = self.change > self.deletion && self.pod_deadline > Some(*latest);
            self.renewal == Some(*latest)
                || pulse.is_some_and(|pulse| latest.since(pulse) <= PULSE)
                || is_mid_rollout
        };
        match latest.filter(|latest| ticks(latest) || *latest > written) {
            Some(latest) => (latest, "the latest time in the files"),
            None => (
                written,
                "when the files were written, as they hold no fresh Lease, Node or Event",
            ),
        }
    }
}
