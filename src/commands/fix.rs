//! `--fix`: plans how to free the stuck targets, carries the plan out, and checks whether the
//! targets are gone.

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

/// Returns the diagnosis to report, which is a fresh one if the run started, and the log of the
/// steps. `save` is given the snapshot that the plan was made from.
pub async fn fix(
    cluster: &Cluster,
    fix: Fix<'_>,
    options: &Options,
    printer: &Printer,
    save: impl FnOnce(&Snapshot) -> anyhow::Result<()>,
) -> anyhow::Result<(Analysis, RunLog)> {
    let (read_started, snapshot, (mut analysis, plan)) =
        plan_first(cluster, |view| fix.plan_first(view), save).await?;
    let is_any_not_yet_stuck = analysis
        .outcomes
        .iter()
        .any(|outcome| outcome.state == State::Terminating);
    if fix.fix_policy.overrides_any() && is_any_not_yet_stuck {
        let note = "a deletion that is not stuck yet is left alone; \
                    add --stuck-after=0s to treat every deletion as stuck";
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

/// Diagnoses the targets again after the fix. The fix has succeeded if each stuck target is gone
/// (by UID), no object is left orphaned by its namespace, and every temporary change was undone.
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
    // With no target, the question is whether anything is stuck. That includes the deletions that
    // the fix started.
    if request.is_overview() {
        objects.extend(log.approval.losses.keys().cloned());
    }
    let overdue_after = request.settings.stuck_after;
    let checked =
        ending::check_result(cluster, request, log, final_check, &objects, overdue_after).await;
    let (account, mut after) = match checked {
        Ok(seen) => seen,
        Err(error) => {
            before.notes.push(format!(
                "this is the diagnosis from before the fix, as the result could not be read: \
                 {error:#}"
            ));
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
    let is_any_target_left = after
        .outcomes
        .iter()
        .any(|outcome| stuck.contains(&outcome.object) && !outcome.ignored && remains(outcome));
    let has_undo_failed = log
        .entries
        .iter()
        .any(|entry| entry.status == StepStatus::Failed && entry.step.kind == StepKind::Undo);
    if is_any_target_left || has_undo_failed {
        after.exit = Exit::Stuck;
    }
    if after.outcomes.is_empty() {
        after.overview = before.overview;
    }
    account.settle(&mut after, request);
    log.account = Some(account);
    after
}
