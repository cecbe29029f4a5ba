//! The last check of `--teardown --cloud-resources`.
//!
//! A run's account follows the objects that it planned for. A controller may have made others under
//! new names meanwhile, so exit 0 also needs a fresh search that finds nothing.

use crate::analysis::{Analysis, Exit, Remainder, Request, still_held};
use crate::api::Depth;
use crate::cluster::Cluster;
use crate::execute::RunLog;

/// Does nothing for another teardown, or for one that was only shown or has stopped early.
pub async fn check_nothing_is_held(
    cluster: &Cluster,
    request: &Request,
    analysis: &mut Analysis,
    log: &mut RunLog,
) {
    if !request.is_for_cloud_resources() || log.dry_run || log.stopped.is_some() {
        return;
    }
    let _activity = cluster.progress.spinner("checking that nothing is left");
    let was_stuck = analysis.exit == Exit::Stuck;
    match cluster
        .analyse(Depth::Metadata, |view| still_held(view, request))
        .await
    {
        Ok((_, (mut stays, gaps))) => {
            // A refused target has its own reasons in the report.
            let refused = analysis.outcomes.iter().filter(|outcome| outcome.not_begun);
            let refused: foldhash::HashSet<_> = refused.map(|outcome| &outcome.object).collect();
            stays.retain(|stay| !refused.contains(&stay.object));
            let remainders = &mut log.account.get_or_insert_default().remainders;
            remainders.extend(stays.iter().map(Remainder::from));
            Remainder::tidy(remainders);
            analysis.staying = stays;
            analysis.add_gaps(gaps, request);
        }
        Err(error) => {
            analysis
                .notes
                .push(format!("could not check that nothing is left: {error:#}"));
            analysis.exit = Exit::Stuck;
        }
    }
    if was_stuck {
        analysis.exit = Exit::Stuck;
    }
}
