//! `--wait`: watches the targets until they are gone, and at `--timeout` diagnoses those that are
//! left.
//!
//! Targets are followed by UID, so an object that is recreated under the same name counts as gone.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::analysis::{self, Analysis, Exit, Outcome, Request, State};
use crate::api::{Depth, Obj, Span};
use crate::cluster::{Backoff, Cluster, LockedOut, TransientFailures, deadline_in};
use crate::snapshot::Snapshot;
use crate::text::some_of;

/// Returns the last snapshot, and the diagnosis that was made from it.
pub async fn wait(
    cluster: &Cluster,
    request: &Request,
    timeout: Duration,
) -> anyhow::Result<(Snapshot, Analysis)> {
    let deadline = deadline_in(timeout);
    let activity = cluster.progress.spinner("reading the cluster");
    let (first, (targets, gaps)) = cluster
        .analyse(Depth::Cached, |view| analysis::awaited(view, request))
        .await?;
    // When the wait began, and each time that some targets disappeared.
    let mut changes = Vec::new();
    let show = |left: &[Obj]| {
        changes.push(Instant::now());
        activity.waits_for(left);
    };
    let left = cluster
        .await_gone(
            &first,
            std::slice::from_ref(&targets),
            deadline,
            LockedOut::KeepsTrying,
            show,
        )
        .await?;

    let mut last = request.pinned(targets);
    let overdue_after = request.settings.stuck_after.min(timeout.into());
    // While targets keep disappearing, the control plane is working, and the remaining targets are
    // only waiting their turn.
    if let [_start, .., latest] = changes[..]
        && Span::from(latest.elapsed()) < request.settings.stuck_after
    {
        last.settings.blames_slowness = false;
    }
    let known_failures = TransientFailures::of(&first);
    let mut backoff = Backoff::up_to(Duration::from_secs(5));
    let (snapshot, mut analysis) = loop {
        let read = cluster.read_past_outage(Depth::Cached, &known_failures, deadline, |view| {
            analysis::diagnose_at_timeout(view, &last, overdue_after)
        });
        let (snapshot, analysis) = read.await?;
        // Helm runs its post-delete hooks once the objects are gone, so wait for those too.
        let awaits_hook = analysis.releases.iter().any(|release| release.awaits_hook);
        if !awaits_hook || !backoff.sleep(deadline).await {
            break (snapshot, analysis);
        }
    };
    analysis.add_gaps(gaps, request);
    set_exit_status(&mut analysis, &left.into_iter().collect(), timeout);
    Ok((snapshot, analysis))
}

/// The wait succeeds only if each target was seen to be gone, by the watch or by the final read.
/// `left` has the targets that the watch did not see go.
fn set_exit_status(analysis: &mut Analysis, left: &HashSet<Obj>, timeout: Duration) {
    let counted = || analysis.outcomes.iter().filter(|outcome| !outcome.ignored);
    let is_unseen =
        |outcome: &&Outcome| outcome.state == State::Unknown && left.contains(&outcome.object);
    let unseen = some_of(
        counted().filter(is_unseen).map(|outcome| &outcome.object),
        3,
    );
    let is_any_there =
        counted().any(|outcome| !matches!(outcome.state, State::Gone | State::Unknown));
    if is_any_there || (!unseen.is_empty() && analysis.exit == Exit::Clear) {
        analysis.exit = Exit::Stuck;
        analysis
            .notes
            .push(format!("the wait ended after {timeout:?}"));
        analysis.note_unfinished();
        if !unseen.is_empty() {
            analysis
                .notes
                .push(format!("not seen to be gone: {unseen}"));
        }
    }
}
