//! `--dry-run`: tries some of a plan's steps as server-side dry runs.
//!
//! If a webhook would refuse the delete of a Database, the plan says so under that step. Only steps
//! that are ready are tried, and only a few of each kind.

use std::collections::HashMap;

use futures::future::join_all;
use serde_json::Value;

use crate::api::{Depth, Time};
use crate::cluster::Cluster;
use crate::execute::{DryRun, Execution, RunLog};
use crate::plan::{Plan, Step};
use crate::snapshot::Snapshot;

/// How many steps are tried for each pair of a kind of change and a resource type.
const MOST_TRIED: usize = 5;

/// Notes in `log` the rights or programs that the caller lacks, and the result of each dry run.
pub async fn try_steps(
    execution: &Execution<'_>,
    mut snapshot: Snapshot,
    plan: &Plan,
    log: &mut RunLog,
) -> anyhow::Result<()> {
    let cluster = execution.cluster;
    log.stopped = execution
        .require_means(plan)
        .await
        .err()
        .map(|error| format!("{error:#}"));
    let may_try =
        execution.request.settings.probes && execution.options.dry_run == Some(DryRun::Server);
    let sample = if may_try { sample_of(plan) } else { Vec::new() };
    // An aggregated API might ignore `dryRun` and carry the write out.
    let honoured = cluster.answer(&mut snapshot, Depth::Metadata, |view| {
        Ok(sample
            .iter()
            .copied()
            .filter(|step| view.honours_dry_runs(&step.action.object.resource) == Ok(true))
            .collect::<Vec<_>>())
    });
    let sample = honoured.await?;
    let has_enablers = plan.taken().any(Step::enables);
    let dry_runs = sample
        .iter()
        .map(|step| why_refused(cluster, step, snapshot.now));
    for (step, refusal) in sample.iter().zip(join_all(dry_runs).await) {
        log.entry(step).detail = Some(match refusal {
            None => "a dry run of it passed".to_owned(),
            Some(why) if has_enablers && !step.enables() => {
                format!("without the other steps, a dry run of it fails: {why}")
            }
            Some(why) => format!("a dry run of it fails: {why}"),
        });
    }
    Ok(())
}

/// The first few ready steps of each kind.
fn sample_of(plan: &Plan) -> Vec<&Step> {
    let mut counts: HashMap<_, usize> = HashMap::new();
    let mut sample = Vec::new();
    // Helm has made a dry run of its own.
    let is_tried = |step: &&Step| step.is_ready && step.action.change.by_helm().is_none();
    for step in plan.taken().filter(is_tried) {
        let kind = (step.action.change.name(), &step.action.object.resource);
        let count = counts.entry(kind).or_default();
        if *count < MOST_TRIED {
            *count += 1;
            sample.push(step);
        }
    }
    sample
}

/// `None` if the API server accepts the dry run, or if the object needs no change.
async fn why_refused(cluster: &Cluster, step: &Step, now: Time) -> Option<String> {
    let object = &step.action.object;
    let raw = if step.action.change.creates_object() {
        Ok(Some(Value::Null))
    } else {
        cluster.raw(object).await
    };
    let outcome = match raw {
        Ok(Some(raw)) => {
            let mutation = step.action.details().edit.request(object, &raw, now)?;
            cluster.dry_run(object, &mutation).await
        }
        Ok(None) => return Some("the object is gone".to_owned()),
        Err(failure) => Err(failure),
    };
    outcome.err().map(|failure| failure.to_string())
}
