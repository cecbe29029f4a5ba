//! `--teardown`: plans an order in which to delete the targets, carries the plan out, and reports
//! what was deleted and what was not.

use foldhash::HashSet;

use super::{ending, plan_first};
use crate::analysis::{Analysis, Exit, Outcome, State};
use crate::api::Obj;
use crate::change::Command;
use crate::cluster::Cluster;
use crate::execute::{Execution, FinalCheck, Options, RunKind, RunLog};
use crate::plan::{Account, Gate, Plan, Teardown};
use crate::report::Printer;
use crate::snapshot::Snapshot;

/// Returns the analysis to report, and the log of the steps. `save` is given the snapshot that the
/// plan was made from.
pub async fn teardown(
    cluster: &Cluster,
    teardown: Teardown<'_>,
    options: &Options,
    printer: &Printer,
    save: impl FnOnce(&Snapshot) -> anyhow::Result<()>,
) -> anyhow::Result<(Analysis, RunLog)> {
    let (read_started, snapshot, (mut analysis, plan)) =
        plan_first(cluster, |view| teardown.plan_first(view), save).await?;
    let uninstall = plan.uninstalls.iter().cloned().reduce(Command::and);
    let ends_in_uninstall = uninstall.is_some();
    // If `helm uninstall` is to finish the job, wait only for what this plan itself removes.
    let begun = if ends_in_uninstall {
        plan.expected.iter().cloned().collect()
    } else {
        plan.targets.clone()
    };
    let execution = Execution {
        kind: RunKind::Teardown,
        cluster,
        options,
        request: teardown.request,
        user: teardown.caller.as_ref().map(|caller| caller.name.as_str()),
        read_started,
        targets: &begun,
        replan: &|view, approval, earlier| teardown.replan(view, approval, earlier),
        show: &|log| printer.plan(log),
    };
    let (mut log, final_check) = execution.carry_out(snapshot, plan).await?;
    let account = match &final_check {
        Some(final_check) => diagnose_result(&execution, final_check, &log, &mut analysis).await,
        // A plan that was declined has deleted nothing, and so has left nothing behind.
        None if log.stopped.is_some() && !log.dry_run => {
            for outcome in &mut analysis.outcomes {
                if begun.contains(&outcome.object) {
                    mark_as_not_deleted(outcome);
                }
            }
            analysis.exit = Exit::Stuck;
            Account::default()
        }
        None => Account::foreseen(&log.approval),
    };
    log.account = Some(account);
    // After a post-delete hook has failed, all objects are gone and the hook's work is not done.
    if log
        .entries
        .iter()
        .any(|entry| log.has_helm_failed(&entry.step))
    {
        analysis.exit = Exit::Stuck;
    }
    let has_taken_time = log.journal.is_some() || !log.seen_gone.is_empty();
    let suggests_uninstall = ends_in_uninstall && analysis.exit == Exit::Clear;
    // The cluster may have changed during the run, so check again that `helm uninstall` is safe
    // before suggesting it.
    if suggests_uninstall
        && has_taken_time
        && let Some(final_check) = final_check
    {
        let fresh = final_check
            .take(cluster, |view, _| {
                teardown.replan(view, &log.approval, &Plan::default())
            })
            .await;
        let objection = match fresh {
            Ok(plan) => log.approval.objection_to_uninstall(&plan),
            Err(error) => Some(format!("{error:#}")),
        };
        if objection.is_some() {
            log.stopped = objection;
            analysis.exit = Exit::Stuck;
        }
    }
    log.next = uninstall.filter(|_| analysis.exit == Exit::Clear);
    Ok((analysis, log))
}

/// Drops the prediction for a target that nobody has deleted, and shows the target as live.
fn mark_as_not_deleted(outcome: &mut Outcome) {
    if outcome.object.deletion.is_none() {
        *outcome = Outcome {
            origin: outcome.origin.clone(),
            ..Outcome::new(&outcome.object, State::Live)
        };
    }
}

/// Replaces the prediction with a fresh diagnosis for each target that the teardown set out to
/// delete, and adds whatever else is still being deleted.
async fn diagnose_result(
    execution: &Execution<'_>,
    final_check: &FinalCheck,
    log: &RunLog,
    analysis: &mut Analysis,
) -> Account {
    let request = execution.request;
    let targets: HashSet<Obj> = analysis
        .outcomes
        .iter()
        .map(|outcome| outcome.object.clone())
        .collect();
    let deleted: HashSet<&Obj> = log
        .entries
        .iter()
        .map(|entry| &entry.step.action.object)
        .collect();
    let is_begun = |object: &&Obj| targets.contains(*object) || deleted.contains(object);
    let begun: HashSet<&Obj> = execution
        .targets
        .iter()
        .filter(is_begun)
        .chain(log.refused_later.keys())
        .collect();
    let awaited = Gate::awaited_by(log.entries.iter().map(|entry| &entry.step.after));
    let in_order = execution
        .targets
        .iter()
        .chain(log.refused_later.keys())
        .filter(|target| begun.contains(target));
    let asked_about: Vec<Obj> = in_order.chain(awaited).cloned().collect();
    // A stage begins some time into the run, so its deletions are never as old as `--timeout`.
    // Count them as stuck after a quarter of that at the latest.
    let overdue_after = request
        .settings
        .stuck_after
        .min((execution.options.timeout / 4).into());
    let checked = ending::check_result(
        execution.cluster,
        request,
        log,
        final_check,
        &asked_about,
        overdue_after,
    )
    .await;
    let (account, mut after) = match checked {
        Ok(seen) => seen,
        Err(error) => {
            let note = format!(
                "this is the prediction from before the teardown, as the result could not be \
                 read: {error:#}"
            );
            analysis.notes.push(note);
            analysis.exit = Exit::Stuck;
            return Account::default();
        }
    };
    after.outcomes.retain(|outcome| {
        begun.contains(&outcome.object)
            || matches!(outcome.state, State::Stuck | State::Terminating)
    });
    for outcome in after
        .outcomes
        .iter_mut()
        .filter(|outcome| outcome.state == State::Live)
    {
        if let Some(refusal) = log.refused_later.get(&outcome.object) {
            *outcome = refusal.outcome(&outcome.object);
        } else {
            outcome.findings.clear();
            outcome
                .hints
                .push("not deleted: the teardown stopped before this object".to_owned());
        }
    }
    let is_finished = after.outcomes.iter().all(|outcome| {
        outcome.state == State::Gone || (outcome.state == State::Unknown && !outcome.not_begun)
    });
    analysis
        .outcomes
        .retain(|outcome| !begun.contains(&outcome.object));
    analysis.outcomes.extend(after.outcomes);
    analysis.now = after.now;
    analysis.add_gaps(after.gaps, request);
    let stopped_without_seeing_all = log.stopped.is_some() && !account.unreadable.is_empty();
    if !is_finished || stopped_without_seeing_all {
        analysis.exit = Exit::Stuck;
        analysis.note_unfinished();
    }
    account.settle(analysis, request);
    account
}
