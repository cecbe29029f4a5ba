//! `--teardown`: plan, carry the plan out, and say what went and what did not.

use std::collections::{BTreeSet, HashSet};

use super::plan_first;
use crate::analysis::{self, find_again};
use crate::analysis::{Analysis, Exit, Presence, Question, State};
use crate::api::{Obj, Span, Type, volume};
use crate::cluster::Cluster;
use crate::execute::{Ending, Execution, FinalCheck, Mission, Options, RunLog};
use crate::model::Reach;
use crate::plan::Teardown;
use crate::report::Printer;
use crate::snapshot::Snapshot;

pub async fn teardown(
    cluster: &Cluster,
    teardown: Teardown<'_>,
    options: &Options,
    printer: &Printer,
    save: impl FnOnce(&Snapshot) -> anyhow::Result<()>,
) -> anyhow::Result<(Analysis, RunLog)> {
    let (looked, snapshot, (mut analysis, plan)) = plan_first(cluster, |view| teardown.plan_first(view), save).await?;
    let (targets, leaves_the_rest) = (&plan.frees.clone(), plan.leaves_the_rest);
    let accepted = analysis.outcomes.iter().filter(|outcome| outcome.state == State::WouldFinish);
    let accepted: Vec<Obj> = accepted.map(|outcome| outcome.object.clone()).collect();
    let execution = Execution {
        mission: Mission::Teardown,
        cluster,
        options,
        request: teardown.request,
        looked,
        targets,
        replan: &|view, earlier| teardown.replan(view, &accepted, earlier),
        show: &|log| printer.plan(log),
    };
    let (mut log, final_check) = execution.carry_out(snapshot, plan).await?;
    let mut ending = match options.dry_run {
        None => conclude(&execution, &final_check, &log, &mut analysis).await,
        Some(_) => log.foreseen_ending(),
    };
    if let Some(release) = &analysis.release {
        let goes = |kept: &&Obj| targets.contains(kept) || log.also_deleted.contains(kept);
        ending.kept = release.kept.iter().filter(|kept| !goes(kept)).cloned().collect();
        ending.next = (leaves_the_rest && analysis.exit == Exit::Clear).then(|| release.uninstall());
    }
    log.ending = Some(ending);
    Ok((analysis, log))
}

/// Puts a fresh diagnosis in place of the prediction for each target that was begun, and adds the objects that an
/// unfinished stage still waits for. Returns what is seen to be gone, and the volumes that are not.
async fn conclude(
    execution: &Execution<'_>,
    final_check: &FinalCheck,
    log: &RunLog,
    analysis: &mut Analysis,
) -> Ending {
    let (request, begun) = (execution.request, execution.targets);
    let awaited: BTreeSet<&Obj> = log.entries.iter().flat_map(|entry| &entry.step.after).collect();
    let mut again = request.pinned(begun.iter().chain(awaited).cloned().collect());
    again.question = Question::Diagnosis;
    again.settings.reach = Reach::AsNeeded;
    // A stage begins some time into the run, so it is overdue before it is as old as the whole timeout.
    let patience = request.settings.stuck_after.min((execution.options.timeout / 4).into());
    // While objects keep going, the control plane is at work, and the others wait their turn.
    if final_check.was_moving {
        again.settings.stuck_after = Span(i64::MAX);
    }
    let look = final_check.take(execution.cluster, |view| {
        let is_gone = |object: &&Obj| matches!(find_again(view, object).presence, Presence::Gone);
        let went: Vec<Obj> = begun.iter().chain(&log.also_deleted).filter(is_gone).cloned().collect();
        let volumes = log.retained.iter().chain(&log.also_deleted).filter(|object| object.is(Type::VOLUME));
        let left = volumes.filter_map(|left| view.get(Type::VOLUME, None, &left.name).ok()?.filter(|now| now == left));
        let (unreclaimed, retained) = left.partition(|left| volume::is_destroyed_on_release(left));
        let ending = Ending { went, retained, unreclaimed, ..Ending::default() };
        Ok((analysis::analyse_impatiently(view, &again, patience)?, ending))
    });
    let (mut after, ending) = match look.await {
        Ok(seen) => seen,
        Err(error) => {
            analysis.notes.push(format!(
                "this is the prediction from before the teardown, as the result could not be read: {error:#}"
            ));
            analysis.exit = Exit::Stuck;
            return Ending::default();
        }
    };
    let begun: HashSet<&Obj> = begun.iter().collect();
    after.outcomes.retain(|outcome| {
        begun.contains(&outcome.object) || matches!(outcome.state, State::Stuck | State::Terminating)
    });
    for outcome in after.outcomes.iter_mut().filter(|outcome| outcome.state == State::Live) {
        outcome.findings.clear();
        outcome.hints.push("it was left as it is, since the teardown did not get that far".to_owned());
    }
    let is_finished = after.outcomes.iter().all(|outcome| outcome.state == State::Gone);
    analysis.outcomes.retain(|outcome| !begun.contains(&outcome.object));
    analysis.outcomes.extend(after.outcomes);
    analysis.now = after.now;
    analysis.add_gaps(after.gaps, request);
    if !is_finished {
        analysis.exit = Exit::Stuck;
        analysis.note_unfinished();
    }
    ending
}
