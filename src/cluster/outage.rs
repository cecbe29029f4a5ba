//! Tells a look that an outage has spoilt from one that shows the cluster as it is.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Backoff, Cluster};
use crate::api::Depth;
use crate::snapshot::{Failure, ReadOutcome, Snapshot, View};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The error of a look that the server did not serve at all.
#[derive(Debug)]
pub struct ClusterUnreachable(pub(super) String);

impl std::fmt::Display for ClusterUnreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether the server was away or busy, as opposed to refusing.
pub fn is_transient(failure: &Failure) -> bool {
    matches!(failure.status, None | Some(429 | 500..)) && !failure.is_conversion()
}

/// The types and APIs for which a look found the server away or busy, each with the reason.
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
        // A dry run that is answered with a 500 has met a dead webhook, which is evidence.
        for (probe, outcome) in &snapshot.probes {
            if let Err(
                failure @ Failure {
                    status: None | Some(429),
                    ..
                },
            ) = outcome
            {
                unanswered.insert(
                    format!("a dry run on {}", probe.resource.qualified()),
                    failure.to_string(),
                );
            }
        }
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

    /// One thing that has gone unanswered in a later look, and had not in this one.
    pub fn first_new_in(&self, later: &Snapshot) -> Option<String> {
        let (what, why) = Self::of(later)
            .0
            .into_iter()
            .find(|(what, _)| !self.0.contains_key(what))?;
        Some(format!("{what} could not be read: {why}"))
    }
}

impl Cluster {
    /// Looks again while an outage spoils the look. At `until` it returns the last look, however
    /// that went.
    pub async fn read_past_outage<T>(
        &self,
        least_depth: Depth,
        known: &TransientFailures,
        until: Instant,
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Snapshot, T)> {
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        loop {
            let look = self.analyse(least_depth, &analyse).await;
            let is_incomplete = match &look {
                Ok((snapshot, _)) => known.first_new_in(snapshot).is_some(),
                Err(error) => error.is::<ClusterUnreachable>(),
            };
            if !is_incomplete || !backoff.sleep(until).await {
                return look;
            }
        }
    }
}
