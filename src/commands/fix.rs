//! `--fix`: plan, carry the plan out, and see whether the targets are gone.

use std::collections::HashSet;

use super::plan_first;
use crate::analysis;
use crate::analysis::{Analysis, Exit, Outcome, Request, State};
use crate::api::Obj;
use crate::causes::Concern;
use crate::cluster::Cluster;
use crate::execute::{Execution, FinalCheck, Mission, Options, RunLog, StepStatus};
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
    let (looked, snapshot, (mut analysis, plan)) = plan_first(cluster, |view| fix.plan_first(view), save).await?;
    if fix.fix_policy.overrides_any() && analysis.outcomes.iter().any(|outcome| outcome.state == State::Terminating) {
        let note = "a deletion that is not stuck is left alone; --stuck-after 0s counts every one as stuck";
        analysis.notes.push(note.to_owned());
    }
    let targets = &analysis.failing();
    let execution = Execution {
        mission: Mission::Fix,
        cluster,
        options,
        request: fix.request,
        looked,
        targets,
        replan: &|view, earlier| fix.replan(view, targets, earlier),
        show: &|log| printer.plan(log),
    };
    let (log, final_check) = execution.carry_out(snapshot, plan).await?;
    Ok((if log.has_run { verdict(cluster, fix.request, analysis, &log, &final_check).await } else { analysis }, log))
}

/// A fresh diagnosis. Success is each stuck target gone by UID, with no ghost and no temporary change left.
async fn verdict(
    cluster: &Cluster,
    request: &Request,
    mut before: Analysis,
    log: &RunLog,
    final_check: &FinalCheck,
) -> Analysis {
    let mut objects: Vec<Obj> = before.outcomes.iter().map(|outcome| outcome.object.clone()).collect();
    let stuck: HashSet<Obj> = before.failing().into_iter().collect();
    let asked: HashSet<Obj> = objects.iter().cloned().collect();
    // With no target the question is whether anything is stuck, and that includes what the fix set going.
    objects.extend(log.also_deleted.iter().filter(|_| request.is_overview()).cloned());
    let pinned = request.pinned(objects);
    let mut after = match final_check.take(cluster, |view| analysis::analyse(view, &pinned)).await {
        Ok(after) => after,
        Err(error) => {
            before
                .notes
                .push(format!("this is the diagnosis from before the fix, as the result could not be read: {error:#}"));
            return before;
        }
    };
    after.outcomes.retain(|outcome| asked.contains(&outcome.object) || outcome.fails());
    after.add_gaps(before.search_gaps, request);

    let remains = |outcome: &Outcome| {
        outcome.state != State::Gone
            || outcome.warnings.iter().any(|warning| matches!(warning.concern, Concern::Ghosts(_)))
    };
    if after.outcomes.iter().any(|outcome| stuck.contains(&outcome.object) && !outcome.ignored && remains(outcome))
        || log.entries.iter().any(|entry| entry.status == StepStatus::Failed && entry.step.kind == StepKind::Undo)
    {
        after.exit = Exit::Stuck;
    }
    if after.outcomes.is_empty() {
        after.overview = before.overview;
    }
    after
}
