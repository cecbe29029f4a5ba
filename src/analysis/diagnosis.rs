//! Why is it stuck? The model, run on the snapshot as it is.

use super::{Outcome, State, consequences, deletion_order, has_fault, not_deleting};
use crate::api::{Obj, Type};
use crate::model::{
    CauseSearch, Context, Finding, Schedule, Simulation, Trace, is_orphaned_by_namespace,
    latest_progress, never_deleted_orphan, unexplained,
};

/// How many of the steps that are due next are told.
const MOST_WAITS: usize = 3;

pub fn diagnose(context: &Context<'_>, targets: &[Obj]) -> Vec<Outcome> {
    let inquire = |schedule| {
        let mut simulation = Simulation::new(context, schedule);
        targets.iter().for_each(|target| simulation.follow(target));
        CauseSearch::new(simulation, targets)
    };
    let mut search = inquire(Schedule::BestCase);
    let rivals = Schedule::rivals(&search.simulation.races(), search.simulation.touched());
    let findings = search.exhaust();
    let mut may_pass = vec![false; targets.len()];
    for schedule in rivals
        .into_iter()
        .filter(|schedule| *schedule != Schedule::BestCase && context.view.is_settled())
    {
        let rival = inquire(schedule);
        may_pass
            .iter_mut()
            .zip(targets)
            .for_each(|(passes, target)| *passes |= rival.simulation.is_gone(target));
    }
    let gaps = search.simulation.gaps_under(targets);

    let present = Simulation::present(context);
    let mut answers = not_deleting::Answers::default();
    let mut outcomes = Vec::new();
    for (((target, findings), gaps), may_pass) in
        targets.iter().zip(findings).zip(gaps).zip(may_pass)
    {
        if target.deletion.is_none() && present.removal_of(target).is_none() {
            outcomes.push(if is_orphaned_by_namespace(context, target) {
                let finding = Finding::alone(
                    never_deleted_orphan(&present, target),
                    "its namespace is gone",
                );
                Outcome {
                    findings: vec![finding],
                    ..Outcome::new(target, State::Stuck)
                }
            } else {
                answers.unrequested(context, target)
            });
            continue;
        }
        let overdue = context.is_overdue(target);
        let stuck = overdue || (has_fault(&findings) && !may_pass);
        let mut outcome = Outcome {
            findings,
            gaps,
            ..Outcome::new(
                target,
                if stuck {
                    State::Stuck
                } else {
                    State::Terminating
                },
            )
        };
        if may_pass && !stuck {
            outcome.findings.clear();
        }
        if outcome.findings.is_empty() {
            explain_silence(context, &present, &mut outcome);
        }
        outcome.warnings = consequences::older_than_namespace_or_crd(context, &outcome.findings);
        outcomes.push(outcome);
    }
    deletion_order::warn(&search.simulation, targets, &mut outcomes);
    let going = search
        .simulation
        .gone()
        .chain(search.simulation.newly_deleted());
    consequences::assign(
        context,
        consequences::destroyed_data(context, going),
        &mut outcomes,
    );
    outcomes
}

/// The model finishes this deletion, and the cluster has not yet.
fn explain_silence(context: &Context<'_>, present: &Simulation<'_>, outcome: &mut Outcome) {
    let target = &outcome.object;
    if outcome.state == State::Stuck && outcome.gaps.is_empty() {
        // Any conclusion drawn before all is read would ask for a sweep that may prove needless.
        if !context.view.is_settled() {
            return;
        }
        outcome.findings = unexplained(context, target);
        let Some(pause) = latest_progress(present, target).filter(|_| outcome.findings.is_empty())
        else {
            return;
        };
        outcome.hints.push(format!(
            "nothing holds it, and it is still being deleted: its latest step was {pause} ago"
        ));
    }
    let trace = Trace::new(present, target);
    outcome.waits = trace
        .ready
        .iter()
        .take(MOST_WAITS)
        .map(|(place, task)| trace.path(*place, task))
        .collect();
    if outcome.state == State::Stuck && !outcome.gaps.is_empty() && target.is(Type::NAMESPACE) {
        // Its content could not be read, so it is not known to be waiting only for its controller.
        outcome.waits.retain(|path| path.depth() > 1);
        outcome.hints = super::evidence::conditions(
            &context
                .view
                .whole(target)
                .unwrap_or_else(|_| target.clone()),
        );
    }
}
