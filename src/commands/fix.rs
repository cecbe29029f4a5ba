//! `--fix`: plan, carry the plan out, and see whether the targets are gone.

use std::collections::HashSet;

use super::{ending, plan_first};
use crate::analysis::{Analysis, Exit, Outcome, Request, State};
use crate::api::Obj;
use crate::causes::WarningDetail;
use crate::cluster::Cluster;
use crate::execute::{Execution, FinalCheck, Options, RunKind, RunLog, StepStatus};
use crate::plan::{Fix, StepKind};
use crate::report::Printer;
use crate::snapshot::Snapshot;

pub async fn fix(
    cluster: &Cluster,
    fix: Fix<'_>,
    options: &Options,
    printer: &Printer,
    save: impl FnOnce(&Snapshot) -> anyhow::Result<()>,
) -> anyhow::Result<(Analysis, RunLog)> {
    let (read_started, snapshot, (mut analysis, plan)) =
        plan_first(cluster, |view| fix.plan_first(view), save).await?;
    if fix.fix_policy.overrides_any()
        && analysis
            .outcomes
            .iter()
            .any(|outcome| outcome.state == State::Terminating)
    {
        let note = "a deletion that is not stuck is left alone; --stuck-after 0s counts every one as stuck";
        analysis.notes.push(note.to_owned());
    }
    let targets = &analysis.failing();
    let writes = options.dry_run.is_none() && plan.taken().next().is_some();
    let caller = if writes { cluster.caller().await } else { None };
    let execution = Execution {
        kind: RunKind::Fix,
        cluster,
        options,
        request: fix.request,
        user: caller.as_ref().map(|caller| caller.name.as_str()),
        read_started,
        targets,
        replan: &|view, _, _| fix.replan(view, targets),
        show: &|log| printer.plan(log),
    };
    let (mut log, final_check) = execution.carry_out(snapshot, plan).await?;
    if let Some(final_check) = final_check {
        analysis = diagnose_result(cluster, fix.request, analysis, &mut log, &final_check).await;
    }
    Ok((analysis, log))
}

/// A fresh diagnosis. Success is each stuck target gone by UID, with no ghost and no temporary
/// change left.
async fn diagnose_result(
    cluster: &Cluster,
    request: &Request,
    mut before: Analysis,
    log: &mut RunLog,
    final_check: &FinalCheck,
) -> Analysis {
    let mut objects: Vec<Obj> = before
        .outcomes
        .iter()
        .map(|outcome| outcome.object.clone())
        .collect();
    let stuck: HashSet<Obj> = before.failing().into_iter().collect();
    let asked: HashSet<Obj> = objects.iter().cloned().collect();
    // With no target the question is whether anything is stuck, and that includes what the fix set
    // going.
    objects.extend(
        log.approval
            .losses
            .keys()
            .filter(|_| request.is_overview())
            .cloned(),
    );
    let overdue_after = request.settings.stuck_after;
    let (account, mut after) = match ending::check_result(
        cluster,
        request,
        (log, final_check),
        &objects,
        overdue_after,
    )
    .await
    {
        Ok(seen) => seen,
        Err(error) => {
            before
                .notes
                .push(format!("this is the diagnosis from before the fix, as the result could not be read: {error:#}"));
            return before;
        }
    };
    after
        .outcomes
        .retain(|outcome| asked.contains(&outcome.object) || outcome.fails());
    after.add_gaps(before.search_gaps, request);

    let remains = |outcome: &Outcome| {
        outcome.state != State::Gone
            || outcome
                .warnings
                .iter()
                .any(|warning| matches!(warning.concern, WarningDetail::OrphanedObjects(_)))
    };
    if after
        .outcomes
        .iter()
        .any(|outcome| stuck.contains(&outcome.object) && !outcome.ignored && remains(outcome))
        || log
            .entries
            .iter()
            .any(|entry| entry.status == StepStatus::Failed && entry.step.kind == StepKind::Undo)
    {
        after.exit = Exit::Stuck;
    }
    if after.outcomes.is_empty() {
        after.overview = before.overview;
    }
    account.settle(&mut after, request);
    log.account = Some(account);
    after
}
