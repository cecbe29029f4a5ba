//! Would deleting this hang? Runs the model on the snapshot plus that delete.
//!
//! The answer can depend on the order of events. Say that a namespace holds a Database and the
//! operator that has to clean it up. If the operator's Pod goes first, the Database hangs; if the
//! clean-up is quicker, it does not. So the worst order is run first, and then others for each race
//! that turns up. A target *would* hang if it has a fault in every order, and *may* hang if only in
//! some.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{Analysis, Impact, Outcome, Spared, Start, State, consequences, has_fault, remainder};
use crate::api::{Obj, Type};
use crate::causes::{CauseClass, WarningDetail};
use crate::change::{Change, PropagationPolicy};
use crate::model::{CauseSearch, Context, Finding, Race, Schedule, Scope, Simulation};
use crate::snapshot::{Gap, GapReason, GapSubject, Source};
use crate::text::some_of;

/// What one order of events leads to.
struct ScheduleResult<'a> {
    /// The objects that go without any fix.
    gone: HashSet<Obj>,
    /// For each target, its findings.
    findings: Vec<Vec<Finding>>,
    /// The simulation at its end, with every cause assumed fixed.
    simulation: Simulation<'a>,
}

/// Simulates the delete of all targets in one order of events.
fn run<'a>(
    context: &'a Context<'a>,
    targets: &'a [Obj],
    stages: &[Vec<Obj>],
    policy: PropagationPolicy,
    schedule: Schedule,
) -> ScheduleResult<'a> {
    let mut simulation = Simulation::new(context, schedule);
    for stage in stages {
        simulation.run();
        for target in stage {
            _ = simulation.apply(&Change::Delete(policy).to(target));
        }
    }
    let mut search = CauseSearch::new(simulation, targets);
    let gone = search.simulation.gone().cloned().collect();
    ScheduleResult {
        gone,
        findings: search.find_all(),
        simulation: search.simulation,
    }
}

/// One outcome for each target, in the same order. `stages` has the targets as they are deleted.
/// Also sets the analysis' `would_delete`, `may_delete` and `order_matters`.
pub fn predict<'a>(
    context: &'a Context<'a>,
    targets: &'a [Obj],
    stages: &[Vec<Obj>],
    policy: PropagationPolicy,
    spared: &Spared,
    analysis: &mut Analysis,
) -> Vec<Outcome> {
    context.search_for_dependents(targets);
    let worst_case = run(context, targets, stages, policy, Schedule::WorstCase);
    let mut races = worst_case.simulation.races();
    let mut findings = worst_case.findings;
    let mut hangs_always: Vec<bool> = findings.iter().map(|found| has_fault(found)).collect();
    let mut always_gone = worst_case.gone;
    let mut tried = Vec::new();
    // One order may meet a race that another does not, so the list of orders can grow. While reads
    // are pending no further order is tried, as this pass is thrown away anyway.
    while context.view.is_settled()
        && let Some(schedule) = Schedule::alternatives(&races, worst_case.simulation.touched())
            .into_iter()
            .find(|schedule| !tried.contains(schedule))
    {
        tried.push(schedule);
        let rival = run(context, targets, stages, policy, schedule);
        races.extend(rival.simulation.races());
        always_gone.retain(|object| rival.gone.contains(object));
        for ((known, hangs_always), found) in findings
            .iter_mut()
            .zip(&mut hangs_always)
            .zip(rival.findings)
        {
            *hangs_always &= has_fault(&found);
            if !has_fault(known) && has_fault(&found) {
                *known = found;
            }
        }
    }
    let deletes = targets
        .iter()
        .map(|target| Start::Delete(target.clone(), policy));
    let impact = Impact::of(context, deletes);
    let possible = impact
        .losses()
        .into_iter()
        .map(|(object, _)| object.clone());
    // The model has no Pods that replace others, and such a Pod may keep a VolumeAttachment.
    let may_be_kept = |object: &Obj| object.is(Type::VOLUME_ATTACHMENT) && !impact.is_sure(object);
    (analysis.would_delete, analysis.may_delete) =
        possible.partition(|object| always_gone.contains(object) && !may_be_kept(object));
    analysis.may_delete_elsewhere = impact.remote_losses().into_keys().collect();
    let mut warnings =
        consequences::of_deletion(&worst_case.simulation, &impact, targets, &findings);
    warnings.extend(spared.endangered_by(&impact));
    warnings.extend(consequences::destroyed_with_crds(&impact, targets));
    analysis
        .remainders
        .extend(remainder::of(context, &impact, &[]));
    // Whoever asks about lost data must not get a pass on what could not be read.
    if analysis.fail_on.data_loss && !targets.is_empty() {
        analysis.gaps.extend(impact.all_gaps());
        analysis
            .gaps
            .extend(context.sweep(&Scope::Everywhere).gaps.iter().cloned());
    }

    let gaps = worst_case.simulation.gaps_under(targets);
    note_limits(context, &impact, &gaps);
    let mut outcomes = Vec::new();
    for (((target, mut findings), hangs_always), mut gaps) in
        targets.iter().zip(findings).zip(hangs_always).zip(gaps)
    {
        findings.retain(|finding| finding.cause.class() != CauseClass::Benign);
        if !has_fault(&findings) && gaps.is_empty() && !worst_case.simulation.is_gone(target) {
            gaps.insert(GapSubject::Blocker(target.clone()).because(GapReason::NoKnownCause));
        }
        let state = match (has_fault(&findings), hangs_always) {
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
            "a dependent is Terminating already; if it was deleted in the foreground (which \
             cannot be seen afterwards), the garbage collector stops waiting for its owner",
        );
    }
    let leaks = warnings
        .iter()
        .any(|warning| matches!(warning.concern, WarningDetail::StaysBehind(_)));
    let goes_wrong = leaks || outcomes.iter().any(Outcome::fails);

    analysis.order_matters = goes_wrong && !races.is_empty();
    consequences::assign(context, warnings, &mut outcomes);
    outcomes
}

/// Adds notes on why more may be deleted than the impact lists. Gaps that belong to a target's
/// outcome are left out, since they are reported there.
fn note_limits(context: &Context<'_>, impact: &Impact, gaps_of_verdicts: &[BTreeSet<Gap>]) {
    let is_reported = |gap: &Gap| gaps_of_verdicts.iter().any(|gaps| gaps.contains(gap));
    if context.view.snapshot.source != Source::Dump {
        for gap in impact.all_gaps().iter().filter(|gap| !is_reported(gap)) {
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
