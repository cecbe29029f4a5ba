//! Why is it stuck? Runs the model on the snapshot as it is.
//!
//! A Terminating target is stuck if it is older than `--stuck-after`, or if a fault blocks it in
//! every order of events that is tried. For example, a Namespace that was deleted 10 seconds ago is
//! stuck already if one of its objects waits for an operator that is scaled to 0.

use std::collections::BTreeSet;

use super::impact::RemoteImpact;
use super::{Outcome, State, consequences, deletion_order, has_fault, not_deleting};
use crate::api::{Obj, Type};
use crate::attribution;
use crate::model::{
    CauseSearch, Context, Finding, Schedule, Simulation, Trace, is_orphaned_by_namespace,
    latest_progress, never_deleted_orphan, unexplained,
};
use crate::snapshot::{Gap, GapReason, GapSubject};

/// How many of the steps that are due next are reported.
const MOST_WAITS: usize = 3;

/// One outcome for each target, in the same order. The targets must exist.
pub fn diagnose(context: &Context<'_>, targets: &[Obj]) -> Vec<Outcome> {
    let mut search = search_causes(context, targets, Schedule::BestCase);
    let rivals = Schedule::alternatives(&search.simulation.races(), search.simulation.touched());
    let findings = search.find_all();
    let may_finish = finish_in_other_orders(context, targets, rivals);
    let gaps = search.simulation.gaps_under(targets);
    // What a sweep finds under an overdue target is nearly always held by a finalizer. Beside a
    // sweep, the reads for its controller add little, and they then need no rounds of their own.
    if context.has_asked_for_a_sweep() && targets.iter().any(|target| context.is_overdue(target)) {
        attribution::read_ahead(context.view);
    }

    let present = Simulation::present(context);
    let mut live_targets = not_deleting::LiveTargets::default();
    let mut outcomes = Vec::new();
    for (((target, findings), gaps), may_finish) in
        targets.iter().zip(findings).zip(gaps).zip(may_finish)
    {
        if target.deletion.is_none() && present.removal_of(target).is_none() {
            outcomes.push(if is_orphaned_by_namespace(context, target) {
                orphaned_by_namespace(&present, target)
            } else {
                live_targets.outcome(context, target)
            });
            continue;
        }
        let overdue = context.is_overdue(target);
        let stuck = overdue || (has_fault(&findings) && !may_finish);
        let state = if stuck {
            State::Stuck
        } else {
            State::Terminating
        };
        let mut outcome = Outcome {
            findings,
            gaps,
            ..Outcome::new(target, state)
        };
        if may_finish && !stuck {
            outcome.findings.clear();
        }
        if outcome.findings.is_empty() {
            explain_without_cause(context, &present, &mut outcome);
        }
        outcome.warnings = consequences::older_than_namespace_or_crd(context, &outcome.findings);
        outcomes.push(outcome);
    }
    deletion_order::warn(&search.simulation, targets, &mut outcomes);
    let simulation = &search.simulation;
    let to_be_deleted = || simulation.gone().chain(simulation.newly_deleted());
    let mut lost = consequences::destroyed_data(context, to_be_deleted());
    if !context.view.others.is_empty() {
        let held = BTreeSet::from_iter(to_be_deleted()).into_iter();
        let elsewhere = Vec::from_iter(held.flat_map(|held| RemoteImpact::all_of(context, held)));
        lost.extend(consequences::data_destroyed_elsewhere(context, &elsewhere));
    }
    consequences::assign(context, lost, &mut outcomes);
    outcomes
}

fn search_causes<'a>(
    context: &'a Context<'a>,
    targets: &'a [Obj],
    schedule: Schedule,
) -> CauseSearch<'a, 'a> {
    let mut simulation = Simulation::new(context, schedule);
    for target in targets {
        simulation.follow(target);
    }
    CauseSearch::new(simulation, targets)
}

/// For each target, whether it goes without help in one of these other orders of events.
fn finish_in_other_orders(
    context: &Context<'_>,
    targets: &[Obj],
    schedules: Vec<Schedule>,
) -> Vec<bool> {
    let mut may_finish = vec![false; targets.len()];
    for schedule in schedules {
        // The best case has been run. While reads are pending, this pass is thrown away anyway.
        if schedule == Schedule::BestCase || !context.view.is_settled() {
            continue;
        }
        let search = search_causes(context, targets, schedule);
        for (finishes, target) in may_finish.iter_mut().zip(targets) {
            *finishes |= search.simulation.is_gone(target);
        }
    }
    may_finish
}

/// An object that outlived its namespace is stuck, although it has no deletionTimestamp.
fn orphaned_by_namespace(present: &Simulation<'_>, target: &Obj) -> Outcome {
    let cause = never_deleted_orphan(present, target);
    Outcome {
        findings: vec![Finding::alone(cause, "its namespace is gone")],
        ..Outcome::new(target, State::Stuck)
    }
}

/// For a deletion that has no cause in the model, and that the cluster has not finished yet: looks
/// for what else can explain a stuck one, and otherwise says which steps are due next.
fn explain_without_cause(context: &Context<'_>, present: &Simulation<'_>, outcome: &mut Outcome) {
    let target = &outcome.object;
    if outcome.state == State::Stuck && outcome.gaps.is_empty() {
        // `unexplained` may list every type. Wait for the pending reads, which may show a cause.
        if !context.view.is_settled() {
            return;
        }
        outcome.findings = unexplained(context, target);
        let Some(pause) = latest_progress(present, target).filter(|_| outcome.findings.is_empty())
        else {
            if outcome.findings.is_empty() {
                let blocker = GapSubject::Blocker(target.clone());
                outcome.gaps.insert(blocker.because(GapReason::NotInFiles));
            }
            return;
        };
        outcome.hints.push(format!(
            "nothing blocks it, and the deletion is still running: last progress {pause} ago"
        ));
    }
    // The controller is not blamed for what cannot be seen, but its own words may say more.
    for link in outcome.gaps.iter().filter_map(Gap::remote_link).take(1) {
        outcome
            .hints
            .extend(super::evidence::conditions(&link.held));
    }

    let trace = Trace::new(present, target);
    outcome.waits = trace
        .ready
        .iter()
        .take(MOST_WAITS)
        .map(|(place, task)| trace.path(*place, task))
        .collect();
    if outcome.state == State::Stuck && !outcome.gaps.is_empty() && target.is(Type::NAMESPACE) {
        // Some of the Namespace's content could not be read, so do not claim that it waits only for
        // the namespace controller.
        outcome.waits.retain(|path| path.depth() > 1);
        let namespace = context
            .view
            .whole(target)
            .unwrap_or_else(|_| target.clone());
        outcome.hints = super::evidence::conditions(&namespace);
    }
}
