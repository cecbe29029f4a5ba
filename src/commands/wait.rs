//! `--wait`: follows the targets by UID until they are gone.

use std::time::Duration;

use crate::analysis::{self, Analysis, State};
use crate::analysis::{Exit, Request};
use crate::api::{Depth, Obj};
use crate::cluster::{Cluster, Pauses, deadline_in};
use crate::snapshot::Snapshot;

pub async fn wait(cluster: &Cluster, request: &Request, timeout: Duration) -> anyhow::Result<(Snapshot, Analysis)> {
    let deadline = deadline_in(timeout);
    let activity = cluster.progress.spinner("reading the cluster");
    let (first, (targets, gaps)) = cluster.look(Depth::Cached, |view| analysis::awaited(view, request)).await?;
    let show = |left: &[Obj]| activity.waits_for(left);
    cluster.await_gone(&first, std::slice::from_ref(&targets), deadline, show).await?;
    // A deletion that has outlasted the whole wait counts as overdue.
    let mut last = request.pinned(targets);
    last.settings.stuck_after = last.settings.stuck_after.min(timeout.into());
    let mut pauses = Pauses::up_to(Duration::from_secs(5));
    let (snapshot, mut analysis) = loop {
        let (snapshot, analysis) = cluster.look(Depth::Cached, |view| analysis::analyse(view, &last)).await?;
        // Helm runs its post-delete hooks once the objects are gone.
        if !analysis.release.as_ref().is_some_and(|release| release.awaits_hook) || !pauses.sleep(deadline).await {
            break (snapshot, analysis);
        }
    };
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
