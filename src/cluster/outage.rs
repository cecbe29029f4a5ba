//! Detects a snapshot that is incomplete because the API server was busy or unreachable.
//!
//! If the API server restarts during a teardown, a list of Pods may fail, and a plan made from that
//! snapshot would be wrong. But a dead aggregated API fails in the same way in every snapshot, and
//! waiting does not help. So only a failure that the run's first snapshot did not have counts as an
//! outage.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Backoff, Cluster};
use crate::api::Depth;
use crate::snapshot::{Failure, ReadOutcome, Snapshot, View};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The error when the API server cannot be used at all: discovery failed, or the credentials were
/// refused.
#[derive(Debug)]
pub struct ClusterUnreachable(pub String);

impl std::fmt::Display for ClusterUnreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether the API server was busy or unreachable, so that the same request may succeed later. A
/// failed conversion webhook and an unreadable object are lasting faults, and do not count.
pub fn is_transient(failure: &Failure) -> bool {
    matches!(failure.status, None | Some(429 | 500..))
        && !failure.is_conversion()
        && !failure.is_of_storage()
}

/// The reads of one snapshot that failed transiently. Maps the type or API that was read to the
/// error.
#[derive(Default)]
pub struct TransientFailures(BTreeMap<String, String>);

impl TransientFailures {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut unanswered = BTreeMap::new();
        for (resource, queries) in &snapshot.queries {
            for outcome in queries.values().flat_map(|by_depth| by_depth.values()) {
                if let ReadOutcome::Failed(failure) = outcome
                    && is_transient(failure)
                {
                    unanswered.insert(resource.qualified().to_string(), failure.to_string());
                }
            }
        }
        // A dry run that gets a 500 has met a dead webhook. That is evidence of a cause, and no
        // outage.
        for (probe, outcome) in &snapshot.probes {
            if let Err(failure) = outcome
                && matches!(failure.status, None | Some(429))
            {
                unanswered.insert(
                    format!("a dry run on {}", probe.resource.qualified()),
                    failure.to_string(),
                );
            }
        }
        // `server_agrees` means that the API server itself reports the API as unavailable, which is
        // a lasting fault. Any other failed discovery may be a fault between this client and the
        // API server, and so counts as transient.
        for api in snapshot
            .discovery
            .stale
            .iter()
            .filter(|api| !api.server_agrees)
        {
            unanswered.insert(
                format!("{}/{}", api.group, api.version),
                "its discovery failed".to_owned(),
            );
        }
        Self(unanswered)
    }

    /// Describes a read that failed transiently in `later` and is not among these failures, if
    /// there is one.
    pub fn first_new_in(&self, later: &Snapshot) -> Option<String> {
        let (what, why) = Self::of(later)
            .0
            .into_iter()
            .find(|(what, _)| !self.0.contains_key(what))?;
        Some(format!("{what} could not be read: {why}"))
    }
}

impl Cluster {
    /// Like `analyse`, but starts again while an outage leaves the snapshot incomplete. The
    /// failures in `known` do not count as an outage. At `until` it returns the last result,
    /// complete or not.
    ///
    /// Every read is made at `least_depth` or deeper: `Depth::Cached` allows answers from the API
    /// server's cache, which may be stale, and `Depth::Metadata` makes all reads consistent.
    pub async fn read_past_outage<T>(
        &self,
        least_depth: Depth,
        known: &TransientFailures,
        until: Instant,
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Snapshot, T)> {
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        loop {
            let result = self.analyse(least_depth, &analyse).await;
            let is_incomplete = match &result {
                Ok((snapshot, _)) => known.first_new_in(snapshot).is_some(),
                Err(error) => error.is::<ClusterUnreachable>(),
            };
            if !is_incomplete || !backoff.sleep(until).await {
                return result;
            }
        }
    }
}
