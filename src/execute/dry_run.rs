//! `--dry-run`: tries some of a plan's steps as server-side dry runs.
//!
//! If a webhook would refuse the delete of a Database, the plan says so under that step. Only steps
//! that are ready are tried, and only a few of each kind.

use std::collections::HashMap;

use futures::future::join_all;
use serde_json::Value;

use super::access_review;
use crate::api::{Depth, Time};
use crate::change::Change;
use crate::cluster::Cluster;
use crate::execute::{DryRun, Execution, RunLog};
use crate::plan::{Plan, Step};
use crate::snapshot::Snapshot;

/// Of each kind of step on each type.
const MOST_TRIED: usize = 5;

pub async fn try_steps(
    execution: &Execution<'_>,
    mut snapshot: Snapshot,
    plan: &Plan,
    log: &mut RunLog,
) -> anyhow::Result<()> {
    let cluster = execution.cluster;
    log.stopped = access_review::require(cluster, plan.taken())
        .await
        .err()
        .map(|error| error.to_string());
    let may_try =
        execution.request.settings.probes && execution.options.dry_run == Some(DryRun::Server);
    let mut tried: HashMap<_, usize> = HashMap::new();
    let mut sample: Vec<&Step> = plan
        .taken()
        .filter(|step| step.is_ready && may_try)
        .collect();
    sample.retain(|step| {
        *tried
            .entry((step.action.change.name(), &step.action.object.resource))
            .and_modify(|tries| *tries += 1)
            .or_insert(1)
            <= MOST_TRIED
    });
    let honoured = cluster.answer(&mut snapshot, Depth::Metadata, |view| {
        Ok(sample
            .iter()
            .copied()
            .filter(|step| view.honours_dry_runs(&step.action.object.resource) == Ok(true))
            .collect::<Vec<_>>())
    });
    let sample = honoured.await?;
    let has_enablers = plan.taken().any(Step::enables);
    for (step, why_refused) in sample.iter().zip(
        join_all(
            sample
                .iter()
                .map(|step| why_refused(cluster, step, snapshot.now)),
        )
        .await,
    ) {
        log.entry(step).detail = Some(match why_refused {
            None => "a dry run of it passed".to_owned(),
            Some(why) if has_enablers && !step.enables() => {
                format!("without the other steps, a dry run of it fails: {why}")
            }
            Some(why) => format!("a dry run of it fails: {why}"),
        });
    }
    Ok(())
}

async fn why_refused(cluster: &Cluster, step: &Step, now: Time) -> Option<String> {
    let object = &step.action.object;
    let raw = match step.action.change {
        Change::CreateNamespace => Ok(Some(Value::Null)),
        _ => cluster.raw(object).await,
    };
    let outcome = match raw {
        Ok(Some(raw)) => {
            cluster
                .dry_run(
                    object,
                    &step.action.details().edit.request(object, &raw, now)?,
                )
                .await
        }
        Ok(None) => return Some("the object is gone".to_owned()),
        Err(failure) => Err(failure),
    };
    outcome.err().map(|failure| failure.to_string())
}
