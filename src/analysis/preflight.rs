//! Would deleting this hang? The model, run on the snapshot plus that delete.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{Analysis, Impact, Outcome, Spared, Start, State, consequences, has_fault};
use crate::api::Obj;
use crate::causes::{CauseClass, WarningDetail, WarningKind};
use crate::change::{Change, PropagationPolicy};
use crate::model::{CauseSearch, Context, Finding, Race, Schedule, Simulation};
use crate::snapshot::{Gap, GapReason, GapSubject, Source};
use crate::text::some_of;

/// What one order of events leads to.
struct ScheduleResult<'a> {
    /// What goes without any help.
    gone: HashSet<Obj>,
    findings: Vec<Vec<Finding>>,
    /// With every cause lifted.
    simulation: Simulation<'a>,
}

fn run<'a>(
    context: &'a Context<'a>,
    targets: &'a [Obj],
    policy: PropagationPolicy,
    schedule: Schedule,
) -> ScheduleResult<'a> {
    let mut simulation = Simulation::new(context, schedule);
    targets
        .iter()
        .for_each(|target| _ = simulation.apply(&Change::Delete(policy).to(target)));
    let mut search = CauseSearch::new(simulation, targets);
    let gone = search.simulation.gone().cloned().collect();
    ScheduleResult {
        gone,
        findings: search.exhaust(),
        simulation: search.simulation,
    }
}

pub fn predict<'a>(
    context: &'a Context<'a>,
    targets: &'a [Obj],
    policy: PropagationPolicy,
    spared: &Spared,
    analysis: &mut Analysis,
) -> Vec<Outcome> {
    context.search_for_dependents(targets);
    let worst_case = run(context, targets, policy, Schedule::WorstCase);
    let mut races = worst_case.simulation.races();
    let mut findings = worst_case.findings;
    let mut always: Vec<bool> = findings.iter().map(|found| has_fault(found)).collect();
    let mut certain = worst_case.gone;
    let mut tried = Vec::new();
    // One order may meet a race that another does not. While reads are lacking, the answer is
    // thrown away anyway.
    while context.view.is_settled()
        && let Some(schedule) = Schedule::rivals(&races, worst_case.simulation.touched())
            .into_iter()
            .find(|schedule| !tried.contains(schedule))
    {
        tried.push(schedule);
        let rival = run(context, targets, policy, schedule);
        races.extend(rival.simulation.races());
        certain.retain(|object| rival.gone.contains(object));
        for ((known, always), found) in findings.iter_mut().zip(&mut always).zip(rival.findings) {
            *always &= has_fault(&found);
            if !has_fault(known) && has_fault(&found) {
                *known = found;
            }
        }
    }
    let impact = Impact::of(
        context,
        targets
            .iter()
            .map(|target| Start::Delete(target.clone(), policy)),
    );
    let possible = impact
        .losses()
        .into_iter()
        .map(|(object, _)| object.clone());
    (analysis.would_delete, analysis.may_delete) =
        possible.partition(|object| certain.contains(object));
    let mut warnings =
        consequences::of_deletion(&worst_case.simulation, &impact, targets, &findings);
    warnings.extend(spared.endangered_by(&impact));

    let gaps = worst_case.simulation.gaps_under(targets);
    note_limits(context, &impact, &gaps);
    let mut outcomes = Vec::new();
    for (((target, mut findings), always), mut gaps) in
        targets.iter().zip(findings).zip(always).zip(gaps)
    {
        findings.retain(|finding| finding.cause.class() != CauseClass::Benign);
        if !has_fault(&findings) && gaps.is_empty() && !worst_case.simulation.is_gone(target) {
            gaps.insert(GapSubject::Holder(target.clone()).because(GapReason::NoKnownCause));
        }
        let state = match (has_fault(&findings), always) {
            (true, true) => State::WouldHang,
            (true, false) => State::MayHang,
            (false, _) if gaps.is_empty() => State::WouldFinish,
            (false, _) => State::Unknown,
        };
        let races = if state == State::MayHang {
            races.clone()
        } else {
            BTreeSet::new()
        };
        outcomes.push(Outcome {
            findings,
            gaps,
            races,
            ..Outcome::new(target, state)
        });
    }
    if outcomes
        .iter()
        .any(|outcome| outcome.races.contains(&Race::CollectorMemory))
    {
        context.note(
            "a dependent is Terminating already; if it was deleted in the foreground, which it no longer shows, \
             the garbage collector stops waiting for its owner",
        );
    }
    let leaks = warnings
        .iter()
        .any(|warning| matches!(warning.concern, WarningDetail::StaysBehind(_)));
    analysis.order_matters = (!races.is_empty() && (leaks || outcomes.iter().any(Outcome::fails)))
        || warnings
            .iter()
            .any(|warning| warning.is(WarningKind::DeletionOrder));
    consequences::assign(context, warnings, &mut outcomes);
    outcomes
}

/// Says why more may go than the impact lists. A gap that makes a verdict unknown is told with that
/// verdict.
fn note_limits(context: &Context<'_>, impact: &Impact, gaps_of_verdicts: &[BTreeSet<Gap>]) {
    let is_told = |gap: &Gap| gaps_of_verdicts.iter().any(|gaps| gaps.contains(gap));
    if context.view.snapshot.source != Source::Dump {
        for gap in impact.all_gaps().iter().filter(|gap| !is_told(gap)) {
            context.note(format!(
                "{} could not be read, so more may be deleted than is listed",
                gap.what
            ));
        }
    }
    let finalizers: BTreeSet<&str> = impact
        .open_ended
        .iter()
        .map(|(_, finalizer)| finalizer.as_str())
        .collect();
    if !finalizers.is_empty() {
        context.note(format!(
            "the controller of {} may destroy more than is listed",
            some_of(finalizers, 3)
        ));
    }
}
