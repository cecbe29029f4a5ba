//! The first sentence of a report, which has to make sense alone.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::groups::{CauseGroup, groups, key};
use crate::analysis::ABSENT;
use crate::api::Span;
use crate::causes::Code;
use crate::report::wire::{Report, ReportMode, State, Target};
use crate::text::{count, some_of};

pub fn headline(report: &Report) -> String {
    let mut headline = match &report.release {
        Some(release) => super::release::headline(report, release, &of_objects(report)),
        None => of_objects(report),
    };
    if let Some(account) = report.any_account() {
        let surprises = [
            (&account.unfinished, "Not gone"),
            (&account.came_back, "Made anew"),
            (&account.unannounced, "Gone, and in no plan"),
        ];
        // While a target is left, it goes without saying that what it holds is left too.
        let is_any_left = report
            .targets
            .iter()
            .any(|it| matches!(it.state, State::Stuck | State::Terminating | State::Live));
        for (objects, what) in surprises
            .iter()
            .skip(usize::from(is_any_left))
            .filter(|(objects, _)| !objects.is_empty())
        {
            headline += &format!(
                " {what}: {}.",
                some_of(objects.iter().map(|object| &object.label), 3)
            );
        }
    }
    headline
}

fn of_objects(report: &Report) -> String {
    let faults: Vec<CauseGroup<'_>> = groups(report)
        .into_iter()
        .filter(|group| !group.first.is_answer)
        .collect();
    let causes = if faults.is_empty() {
        String::new()
    } else {
        format!(": {}", count(faults.len(), "cause"))
    };
    let seen = if report.gaps.is_empty() {
        ""
    } else {
        ", as far as could be read"
    };
    match (&report.scope, report.targets.as_slice()) {
        (Some(scope), []) if report.mode == ReportMode::Preflight => {
            format!("Nothing in {scope} would hold a deletion{seen}.")
        }
        (Some(scope), []) if report.terminating.is_empty() => {
            format!("Nothing is stuck in {scope}{seen}.")
        }
        (Some(scope), []) => {
            format!(
                "Nothing is stuck in {scope}{seen}; {} under way.",
                count(report.terminating.len(), "deletion")
            )
        }
        (Some(scope), targets) => {
            let held = faults.iter().flat_map(|group| group.held.iter().copied());
            let objects: HashSet<_> = held
                .chain(
                    targets
                        .iter()
                        .filter(|target| target.causes.iter().all(|cause| cause.is_answer))
                        .map(|target| &target.object),
                )
                .collect();
            let namespaces: BTreeSet<_> = objects
                .iter()
                .filter_map(|object| object.own_namespace())
                .collect();
            let place = if namespaces.len() > 1 {
                count(namespaces.len(), "namespace")
            } else {
                scope.clone()
            };
            let state = match (report.mode, objects.len()) {
                (ReportMode::Preflight, _) => "could hold a deletion",
                (_, 1) => "is stuck",
                _ => "are stuck",
            };
            format!(
                "{} in {place} {state}{causes}.",
                count(objects.len(), "object")
            )
        }
        (None, []) => format!("No object matches{seen}."),
        (None, [only]) => of_target(only, report.mode),
        (None, targets) if targets.iter().all(|target| target.state == State::Stuck) => {
            format!("{} are stuck{causes}.", count(targets.len(), "object"))
        }
        (None, targets) => {
            // `None` stands for the targets that a teardown has refused, whatever their state.
            let mut states: BTreeMap<Option<State>, usize> = BTreeMap::new();
            targets.iter().for_each(|it| {
                *states
                    .entry((!it.not_begun).then_some(it.state))
                    .or_default() += 1
            });
            let tally = states
                .iter()
                .map(|(state, number)| format!("{number} {}", predicate(*state, *number)));
            format!(
                "Of {}, {}{causes}.",
                count(targets.len(), "object"),
                some_of(tally, 8)
            )
        }
    }
}

fn predicate(state: Option<State>, number: usize) -> String {
    let are = if number == 1 { "is" } else { "are" };
    let Some(state) = state else {
        return format!(
            "{are} left as {}",
            if number == 1 { "it is" } else { "they are" }
        );
    };
    match state {
        State::Stuck | State::Gone => format!("{are} {state}"),
        State::Terminating => format!("{are} not stuck so far"),
        State::Live => format!("{are} not being deleted"),
        State::WouldHang => "would hang".to_owned(),
        State::MayHang => "may hang".to_owned(),
        State::WouldFinish => "would finish".to_owned(),
        State::Unknown => "could not be judged".to_owned(),
    }
}

pub fn distinct_causes(target: &Target) -> usize {
    target.causes.iter().map(key).collect::<HashSet<_>>().len()
}

pub fn of_target(target: &Target, mode: ReportMode) -> String {
    let object = &target.object.label;
    let causes = match distinct_causes(target) {
        0 if target.ignored => "; its causes are left out, as asked".to_owned(),
        0 => "; the cause lies in what could not be read".to_owned(),
        number => format!(", with {}", count(number, "cause")),
    };
    match (target.state, target.terminating_for.map(Span)) {
        _ if target.not_begun && target.causes.is_empty() => format!("{object} is left as it is."),
        _ if target.not_begun => {
            format!("{object} is left as it is, since its deletion might not finish{causes}.")
        }
        (State::Stuck, Some(age)) => format!("{object} has been Terminating for {age}{causes}."),
        (State::Stuck, None)
            if target
                .causes
                .iter()
                .any(|cause| cause.likeness.code == Code::HookNotFinishing) =>
        {
            format!("{object} is a hook that does not finish.")
        }
        (State::Stuck, None) => format!("{object} should have been deleted and was not{causes}."),
        (State::Terminating, Some(age)) => {
            format!("{object} has been Terminating for {age}, and is not stuck so far.")
        }
        (State::Terminating, None) => format!("{object} is about to be deleted."),
        (State::Live, _) => format!("{object} is not being deleted."),
        (State::WouldHang, _) if mode == ReportMode::Teardown => {
            format!("{object} has left objects behind.")
        }
        (State::Unknown, _) if mode == ReportMode::Teardown => {
            format!("Whether {object} goes could not be seen.")
        }
        (State::Gone, _) if matches!(mode, ReportMode::Fix | ReportMode::Teardown) => {
            format!("{object} is gone.")
        }
        (State::Gone, _) => format!("{object} does not exist, so it is not stuck."),
        (State::WouldHang, _) => format!("Deleting {object} would hang{causes}."),
        (State::MayHang, _) => {
            format!("Deleting {object} may hang, depending on what goes first{causes}.")
        }
        (State::WouldFinish, _)
            if mode == ReportMode::Teardown && target.hints.iter().any(|hint| hint == ABSENT) =>
        {
            format!("{object} does not exist, so there is nothing to delete.")
        }
        (State::WouldFinish, _) => format!("Deleting {object} would finish."),
        (State::Unknown, _) if mode == ReportMode::Preflight => {
            format!("Whether deleting {object} would hang could not be seen.")
        }
        (State::Unknown, _) => format!("{object} could not be read."),
    }
}
