//! The first line of a report, which has to make sense alone: which object, what state, on which
//! cluster.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::groups::{CauseGroup, groups, key};
use super::{gate, operator, release};
use crate::analysis::ABSENT;
use crate::api::Span;
use crate::report::wire::{Account, Report, ReportMode, State, Target};
use crate::text::{count, some_of};

pub fn headline(report: &Report) -> String {
    with_groups(report, &groups(report))
}

pub(super) fn with_groups(report: &Report, groups: &[CauseGroup<'_>]) -> String {
    if !report.clusters.is_empty() {
        return super::fleet::headline(report);
    }
    // The report of a fix or a teardown has opened with its cluster.
    let cluster = report
        .context
        .as_ref()
        .or(report.server.as_ref())
        .filter(|_| report.fix.is_none());
    let on_cluster = cluster
        .map(|name| format!(" on {name}"))
        .unwrap_or_default();
    let mut headline = match &report.release {
        _ if report.mode == ReportMode::Leftovers => {
            super::leftovers::headline(report, &on_cluster)
        }
        Some(release) => release::headline(
            report,
            release,
            &on_cluster,
            &of_objects(report, groups, ""),
        ),
        None => match &report.operator {
            Some(operator) => operator::headline(
                report,
                operator,
                &on_cluster,
                &of_objects(report, groups, ""),
            ),
            None => gate::headline(report, &on_cluster, || of_objects(report, groups, ""))
                .unwrap_or_else(|| of_objects(report, groups, &on_cluster)),
        },
    };
    if let Some(account) = report.any_account() {
        headline += &surprises(report, account);
    }
    if report
        .all_warnings()
        .any(|warning| warning.fails && warning.is_of_lost_data)
    {
        headline += " It would destroy data.";
    }
    if report.still_holding > 0 {
        let holders = count(report.still_holding, "object");
        headline += &format!(" Still holding something outside the cluster: {holders}.");
    }
    headline
}

/// `, as far as could be read`, if anything could not be.
pub(super) fn reservation(report: &Report) -> &'static str {
    if report.gaps.is_empty() {
        ""
    } else {
        ", as far as could be read"
    }
}

/// What did not go as the plan of a fix or a teardown had said.
fn surprises(report: &Report, account: &Account) -> String {
    // While a target is left, it goes without saying that what it waits for is left too.
    let is_left = |target: &Target| {
        matches!(
            target.state,
            State::Stuck | State::Terminating | State::Live
        )
    };
    let unfinished = if report.targets.iter().any(is_left) {
        &[]
    } else {
        account.unfinished.as_slice()
    };
    let mut sentences = String::new();
    for (label, objects) in [
        ("Still there", unfinished),
        ("Recreated", &account.came_back),
        ("Deleted, though in no plan", &account.unannounced),
    ] {
        if !objects.is_empty() {
            sentences += &format!(
                " {label}: {}.",
                some_of(objects.iter().map(|object| &object.label), 3)
            );
        }
    }
    sentences
}

fn of_objects(report: &Report, groups: &[CauseGroup<'_>], on_cluster: &str) -> String {
    let faults: Vec<&CauseGroup<'_>> = groups
        .iter()
        .filter(|group| !group.first.is_benign())
        .collect();
    let causes = if faults.is_empty() {
        String::new()
    } else {
        format!(", with {}", count(faults.len(), "cause"))
    };
    match (&report.scope, report.targets.as_slice()) {
        (Some(scope), _) => of_scope(report, scope, &faults, &causes, on_cluster),
        (None, []) => format!("No object matches{on_cluster}{}.", reservation(report)),
        (None, [only]) if report.is_unknown() => {
            let why = report
                .gaps
                .first()
                .map(|gap| format!(": {}", gap.sentence))
                .unwrap_or_default();
            format!("{}{why}.", state_of(only, report.mode, on_cluster))
        }
        (None, [only]) => format!(
            "{}.{}",
            state_of(only, report.mode, on_cluster),
            blockers_of(only)
        ),
        (None, targets) if targets.iter().all(|target| target.state == State::Stuck) => {
            format!(
                "{} are stuck{on_cluster}{causes}.",
                count(targets.len(), "object")
            )
        }
        (None, targets)
            if targets
                .iter()
                .all(|target| target.state == State::WouldFinish && !target.not_begun) =>
        {
            format!(
                "Deleting these {}{on_cluster} would finish.",
                count(targets.len(), "object")
            )
        }
        (None, targets)
            if targets
                .iter()
                .all(|target| target.state == State::Live && !target.not_begun) =>
        {
            format!(
                "None of the {}{on_cluster} is being deleted.",
                count(targets.len(), "object")
            )
        }
        (None, targets)
            if report.mode == ReportMode::Preflight
                && targets.iter().all(|target| target.state == State::Gone) =>
        {
            let objects = count(targets.len(), "object");
            format!("None of the {objects} exists{on_cluster}, so there was nothing to check.")
        }
        (None, targets) => format!(
            "Of {}{on_cluster}, {}{causes}.",
            count(targets.len(), "object"),
            tally(targets)
        ),
    }
}

/// For a question with no target, about a whole namespace or cluster.
fn of_scope(
    report: &Report,
    scope: &str,
    faults: &[&CauseGroup<'_>],
    causes: &str,
    on_cluster: &str,
) -> String {
    let is_preflight = report.mode == ReportMode::Preflight;
    let whole_scope = if report.only_namespace().is_some() || on_cluster.is_empty() {
        format!(" in {scope}{on_cluster}")
    } else {
        on_cluster.to_owned()
    };
    if report.targets.is_empty() {
        let reservation = reservation(report);
        return match report.terminating.len() {
            _ if is_preflight => {
                format!("Nothing{whole_scope} would block a deletion{reservation}.")
            }
            0 => format!("Nothing is stuck{whole_scope}{reservation}."),
            number => format!(
                "Nothing is stuck{whole_scope}{reservation}; {} under way.",
                count(number, "deletion")
            ),
        };
    }
    let without_fault = report
        .targets
        .iter()
        .filter(|target| target.causes.iter().all(|cause| cause.is_benign()));
    // What is blocked in another cluster is not stuck in this one.
    let blocked = faults.iter().flat_map(|group| match group.first.context {
        Some(_) => group.waiting.iter().copied(),
        None => group.blocked.iter().copied(),
    });
    let objects: HashSet<_> = blocked
        .chain(without_fault.map(|target| &target.object))
        .collect();
    let namespaces: BTreeSet<&str> = objects
        .iter()
        .filter_map(|object| object.own_namespace())
        .collect();
    let place = if namespaces.len() > 1 {
        format!(" in {}{on_cluster}", count(namespaces.len(), "namespace"))
    } else {
        whole_scope
    };
    let state = match objects.len() {
        _ if is_preflight => "could block a deletion",
        1 => "is stuck",
        _ => "are stuck",
    };
    format!("{} {state}{place}{causes}.", count(objects.len(), "object"))
}

/// `2 would hang and 5 would finish`
fn tally(targets: &[Target]) -> String {
    // `None` stands for the targets that a teardown has refused, whatever their state.
    let mut states: BTreeMap<Option<State>, usize> = BTreeMap::new();
    for target in targets {
        *states
            .entry((!target.not_begun).then_some(target.state))
            .or_default() += 1;
    }
    let in_words = |(state, number): (Option<State>, usize)| {
        let are = if number == 1 { "is" } else { "are" };
        match state {
            None => format!("{number} {are} left alone"),
            Some(State::Stuck) => format!("{number} {are} stuck"),
            Some(State::Gone) => format!("{number} {are} gone"),
            Some(State::Terminating) => format!("{number} {are} not stuck so far"),
            Some(State::Live) => format!("{number} {are} not being deleted"),
            Some(State::WouldHang) => format!("{number} would hang"),
            Some(State::MayHang) => format!("{number} may hang"),
            Some(State::WouldFinish) => format!("{number} would finish"),
            Some(State::Unknown) => format!("{number} {are} UNKNOWN"),
        }
    };
    some_of(states.into_iter().map(in_words), usize::MAX)
}

pub fn distinct_causes(target: &Target) -> usize {
    target.causes.iter().map(key).collect::<HashSet<_>>().len()
}

/// The sentences about one target, with no cluster named.
pub fn of_target(target: &Target, mode: ReportMode) -> String {
    format!("{}.{}", state_of(target, mode, ""), blockers_of(target))
}

/// A sentence without its full stop.
fn state_of(target: &Target, mode: ReportMode, on_cluster: &str) -> String {
    let object = &target.object.label;
    if target.not_begun {
        return format!("Did nothing to {object}");
    }
    let is_teardown = mode == ReportMode::Teardown;
    match (target.state, target.terminating_for.map(Span)) {
        (State::Stuck, Some(age)) => format!("{object} has been Terminating for {age}{on_cluster}"),
        (State::Stuck, None) if target.is_helm_hook() => {
            format!("{object}{on_cluster} is a Helm hook that does not finish")
        }
        (State::Stuck, None) => {
            format!("{object}{on_cluster} should have been deleted, and was not")
        }
        (State::Terminating, Some(age)) => {
            format!("{object} has been Terminating for {age}{on_cluster}, and is not stuck so far")
        }
        (State::Terminating, None) => format!("{object}{on_cluster} is about to be deleted"),
        (State::Live, _) => format!("{object}{on_cluster} is not being deleted"),
        (State::Gone, _) if is_teardown || mode == ReportMode::Fix => format!("{object} is gone"),
        (State::Gone, _) if mode == ReportMode::Preflight => {
            format!("{object} does not exist{on_cluster}, so there was nothing to check")
        }
        (State::Gone, _) => format!("{object} does not exist{on_cluster}, so it is not stuck"),
        (State::WouldHang, _) if is_teardown => format!("{object} has left objects behind"),
        (State::WouldHang, _) => format!("Deleting {object}{on_cluster} would hang"),
        (State::MayHang, _) if target.races.is_empty() => {
            format!("Deleting {object}{on_cluster} may hang")
        }
        (State::MayHang, _) => {
            format!("Deleting {object}{on_cluster} may hang, depending on what goes first")
        }
        (State::WouldFinish, _)
            if is_teardown && target.hints.iter().any(|hint| hint == ABSENT) =>
        {
            format!("{object} does not exist, so there is nothing to delete")
        }
        (State::WouldFinish, _) if is_teardown => {
            format!("With this plan, deleting {object} would finish")
        }
        (State::WouldFinish, _) => format!("Deleting {object}{on_cluster} would finish"),
        (State::Unknown, _) if is_teardown => format!("UNKNOWN whether {object} will go"),
        (State::Unknown, _) if mode == ReportMode::Preflight => {
            format!("UNKNOWN whether deleting {object}{on_cluster} would hang")
        }
        (State::Unknown, _) => format!("UNKNOWN whether {object}{on_cluster} is stuck"),
    }
}

/// ` 2 things block it.`, or nothing for a target that is not blocked.
fn blockers_of(target: &Target) -> String {
    let number = distinct_causes(target);
    let blocking_now: HashSet<_> = target
        .causes
        .iter()
        .filter(|cause| !cause.latent)
        .map(key)
        .collect();
    let latent = number - blocking_now.len();
    let things = count(number, "thing");
    match target.state {
        _ if target.not_begun && number > 0 => format!(" {things} would block its deletion."),
        _ if target.not_begun || target.is_helm_hook() => String::new(),
        State::Terminating | State::Live | State::Gone | State::WouldFinish | State::Unknown => {
            String::new()
        }
        _ if number == 0 && target.ignored => {
            " What blocks it is left out, as you asked.".to_owned()
        }
        State::Stuck if number == 0 => " What blocks it could not be read.".to_owned(),
        State::WouldHang | State::MayHang if number == 0 => String::new(),
        State::Stuck if (1..number).contains(&latent) => {
            let now = number - latent;
            format!(
                " {} {} it now, and {latent} more will.",
                count(now, "thing"),
                if now == 1 { "blocks" } else { "block" }
            )
        }
        State::Stuck if number == 1 => " 1 thing blocks it.".to_owned(),
        State::Stuck => format!(" {things} block it."),
        State::WouldHang => format!(" {things} would block it."),
        State::MayHang => format!(" {things} could block it."),
    }
}
