//! Would deleting this hang? The model, run on the snapshot plus that delete.

use std::collections::{BTreeSet, HashSet};

use super::{Analysis, Outcome, State, consequences, has_fault, order};
use crate::api::Obj;
use crate::causes::Weight;
use crate::change::Policy;
use crate::model::{Facts, Finding, Inquiry, Race, Schedule, World};
use crate::snapshot::Gap;

/// What one order of events leads to.
struct Run<'a> {
    /// What goes without any help.
    gone: HashSet<Obj>,
    findings: Vec<Vec<Finding>>,
    /// With every cause lifted.
    world: World<'a>,
}

fn run<'a>(facts: &'a Facts<'a>, targets: &'a [Obj], policy: Policy, schedule: Schedule) -> Run<'a> {
    let mut world = World::new(facts, schedule);
    targets.iter().for_each(|target| world.request(target, policy));
    let mut inquiry = Inquiry::new(world, targets);
    let gone = inquiry.world.gone().cloned().collect();
    Run { gone, findings: inquiry.exhaust(), world: inquiry.world }
}

pub fn predict<'a>(facts: &'a Facts<'a>, targets: &'a [Obj], policy: Policy, analysis: &mut Analysis) -> Vec<Outcome> {
    facts.search_for_dependents(targets);
    let harsh = run(facts, targets, policy, Schedule::Harsh);
    let mut races = harsh.world.races();
    let mut findings = harsh.findings;
    let mut always: Vec<bool> = findings.iter().map(|found| has_fault(found)).collect();
    let mut certain = harsh.gone;
    let mut possible: BTreeSet<Obj> = harsh.world.gone().chain(harsh.world.newly_deleted()).cloned().collect();
    let mut tried = Vec::new();
    // One order may meet a race that another does not. While reads are lacking, the answer is thrown away anyway.
    while facts.view.is_settled()
        && let Some(schedule) =
            Schedule::rivals(&races, harsh.world.touched()).into_iter().find(|schedule| !tried.contains(schedule))
    {
        tried.push(schedule);
        let rival = run(facts, targets, policy, schedule);
        races.extend(rival.world.races());
        certain.retain(|object| rival.gone.contains(object));
        possible.extend(rival.world.gone().chain(rival.world.newly_deleted()).cloned());
        for ((known, always), found) in findings.iter_mut().zip(&mut always).zip(rival.findings) {
            *always &= has_fault(&found);
            if !has_fault(known) && has_fault(&found) {
                *known = found;
            }
        }
    }
    (analysis.would_delete, analysis.may_delete) = possible.into_iter().partition(|object| certain.contains(object));
    let warnings = consequences::of_deletion(&harsh.world, targets, &findings);

    let gaps = harsh.world.gaps_under(targets);
    let mut outcomes = Vec::new();
    for (((target, mut findings), always), mut gaps) in targets.iter().zip(findings).zip(always).zip(gaps) {
        findings.retain(|finding| finding.cause.weight != Weight::Answer);
        if !has_fault(&findings) && gaps.is_empty() && !harsh.world.is_gone(target) {
            gaps.insert(Gap::new(
                format!("what holds {target}"),
                "its delete does not finish, and no known cause fits",
            ));
        }
        let state = match (has_fault(&findings), always) {
            (true, true) => State::WouldHang,
            (true, false) => State::MayHang,
            (false, _) if gaps.is_empty() => State::WouldFinish,
            (false, _) => State::Unknown,
        };
        let races = if state == State::MayHang { races.clone() } else { BTreeSet::new() };
        outcomes.push(Outcome { findings, gaps, races, ..Outcome::new(target, state) });
    }
    if outcomes.iter().any(|outcome| outcome.races.contains(&Race::CollectorMemory)) {
        facts.note(
            "a dependent is Terminating already; if it was deleted in the foreground, which it no longer shows, \
             the garbage collector stops waiting for its owner",
        );
    }
    if (!races.is_empty() && outcomes.iter().any(Outcome::fails)) || warnings.iter().any(consequences::is_about_order) {
        analysis.order = order::that_works(facts, targets, policy, &outcomes, &warnings);
    }
    consequences::assign(facts, warnings, &mut outcomes);
    outcomes
}
