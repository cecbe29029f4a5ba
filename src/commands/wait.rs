//! `--wait`: follows the targets by UID until they are gone.

use std::time::Duration;

use tokio::time::timeout_at;

use crate::analysis::{self, Analysis, Presence, State};
use crate::analysis::{Exit, Request};
use crate::api::{Depth, Obj};
use crate::cluster::{Cluster, Pauses, deadline_in};
use crate::snapshot::Snapshot;
use crate::text::some_of;

pub async fn wait(cluster: &Cluster, request: &Request, timeout: Duration) -> anyhow::Result<(Snapshot, Analysis)> {
    let deadline = deadline_in(timeout);
    let activity = cluster.progress.spinner("reading the cluster");
    let (first, (targets, gaps)) = cluster.look(Depth::Cached, |view| analysis::awaited(view, request)).await?;
    let mut left = targets.clone();
    let mut pauses = Pauses::up_to(Duration::from_secs(3));
    while let Ok(still_there) = timeout_at(deadline, remaining(cluster, &first, &left)).await {
        left = still_there?;
        activity.bar.set_message(waiting_for(&left));
        if left.is_empty() || !pauses.sleep(deadline).await {
            break;
        }
    }
    // Whatever has outlasted the wait has had its time.
    let mut last = request.pinned(targets);
    last.settings.stuck_after = last.settings.stuck_after.min(timeout.into());
    let (snapshot, mut analysis) = cluster.look(Depth::Cached, |view| analysis::analyse(view, &last)).await?;
    analysis.add_gaps(gaps, request);
    if analysis
        .outcomes
        .iter()
        .any(|outcome| !outcome.ignored && !matches!(outcome.state, State::Gone | State::Unknown))
    {
        analysis.exit = Exit::Stuck;
        analysis.notes.push(format!("the wait ended after {timeout:?}"));
    }
    Ok((snapshot, analysis))
}

pub fn waiting_for(left: &[Obj]) -> String {
    if left.is_empty() { "gone".to_owned() } else { crate::text::inert(&format!("waiting for {}", some_of(left, 2))) }
}

/// Those of `objects` that are not shown to be gone. `earlier` lends its discovery.
pub async fn remaining(cluster: &Cluster, earlier: &Snapshot, objects: &[Obj]) -> anyhow::Result<Vec<Obj>> {
    let mut snapshot = Snapshot::new(earlier.source, earlier.discovery.clone(), earlier.now);
    cluster
        .answer(&mut snapshot, Depth::Metadata, |view| {
            Ok(objects
                .iter()
                .filter(|object| !matches!(analysis::find_again(view, object).presence, Presence::Gone))
                .cloned()
                .collect())
        })
        .await
}
