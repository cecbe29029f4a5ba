//! The text report. The answer comes first, and it fits a screen.

mod groups;
mod headline;
mod offline;
mod page;
mod release;
mod steps;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use self::groups::Group;
pub use self::headline::headline;
pub use self::page::Look;
use self::page::{CAUTION, FAINT, PLAIN, Page, STRONG};
pub use self::steps::plan;
use super::wire::{Cause, Gap, Level, Mode, Report, State, Target, Warning};
use crate::causes::{Code, Notice};
use crate::text::{count, some_of};

const MOST_TREES: usize = 3;
const MOST_CAUSES: usize = 5;
/// With more causes than this, each is told briefly.
const MOST_CAUSES_IN_FULL: usize = 3;

const HELD_BY_A_FINALIZER: [Code; 7] = [
    Code::ControllerMissing,
    Code::ControllerDown,
    Code::ControllerForbidden,
    Code::ControllerPaused,
    Code::ControllerNotFinishing,
    Code::ControllerUnknown,
    Code::InUse,
];

pub fn report(report: &Report, look: Look) -> String {
    let mut page = Page::new(look);
    if let Some(fix) = &report.fix {
        steps::account(&mut page, fix);
    }
    page.prose(0, &[(&headline(report), STRONG)]);
    // A dry run has just shown the plan, which says the same as the causes.
    if report.mode == Mode::Teardown || report.fix.as_ref().is_none_or(|fix| !fix.dry_run || fix.steps.is_empty()) {
        let groups = groups::groups(report);
        order(&mut page, report);
        targets(&mut page, report, &groups);
        let shown = page.limit(MOST_CAUSES);
        for (number, group) in (1..).zip(&groups).take(shown) {
            let briefly = groups.len() > page.limit(MOST_CAUSES_IN_FULL);
            groups::describe(&mut page, number, group, briefly);
        }
        page.gap();
        page.more(0, groups.len(), shown, "cause");
        prediction(&mut page, report);
        release::describe(&mut page, report);
        warnings(&mut page, report.all_warnings(), Folding::Any);
        small_print(&mut page, report, &groups);
        if report.mode == Mode::Diagnosis && !release::next_step(&mut page, report) {
            next_step(&mut page, report, &groups);
        }
    }
    report.teardown.iter().for_each(|teardown| steps::ending(&mut page, teardown));
    page.finish().trim_end().to_owned() + "\n"
}

/// A cause's first remedy, as lines for the formats that have no layout.
pub fn recommendation(cause: &Cause) -> Vec<String> {
    let Some(remedy) = cause.remedies.first() else { return Vec::new() };
    [Some(format!("{}: {}", remedy.level, remedy.summary)), remedy.command.clone()].into_iter().flatten().collect()
}

fn targets(page: &mut Page, report: &Report, groups: &[Group<'_>]) {
    let has_tree =
        |target: &&Target| !target.waits_for.is_empty() || (!target.causes.is_empty() && target.state != State::Live);
    let trees: Vec<&Target> = report.targets.iter().filter(has_tree).collect();
    let as_table = !groups.is_empty() && (report.scope.is_some() || trees.len() > MOST_TREES);
    page.gap();
    if as_table {
        groups::table(page, groups);
    }
    if !as_table || page.look.everything || (trees.len() == 1 && report.mode != Mode::Preflight) {
        for target in trees.iter().take(page.limit(MOST_TREES)) {
            page.gap();
            tree::draw(page, target, groups);
        }
    }
    let alone = report.targets.len() == 1 && report.scope.is_none();
    let is_notable = |target: &&Target| {
        let hint = !target.hints.is_empty() && (alone || target.exists_elsewhere || target.state != State::WouldFinish);
        hint || (target.causes.is_empty() && (target.fails() || target.state == State::Unknown))
            || (target.state == State::Live && groups.len() > 1)
    };
    let notable: Vec<&Target> = report.targets.iter().filter(is_notable).collect();
    page.gap();
    for target in notable.iter().take(page.limit(5)) {
        if !alone {
            page.say(0, &headline::of_target(target, report.mode));
        }
        target.hints.iter().for_each(|hint| page.say(if alone { 0 } else { 2 }, hint));
    }
    page.more(0, notable.len(), page.limit(5), "object");
    if let [only] = groups
        && only.held.len() == 1
        && !alone
        && trees.is_empty()
    {
        page.say(0, &format!("{} is not being deleted.", only.first.object.label));
    }
}

fn prediction(page: &mut Page, report: &Report) {
    let races: BTreeSet<&str> =
        report.targets.iter().flat_map(|target| &target.races).map(|race| contenders(race)).collect();
    if !races.is_empty() {
        page.gap();
        page.say(0, &format!("It is a race: {}.", races.into_iter().collect::<Vec<_>>().join("; ")));
    }

    page.gap();
    let hangs = report.targets.iter().any(Target::fails);
    for (objects, verb) in [
        (&report.would_delete, "Would be deleted"),
        (&report.may_delete, if hangs { "Would go once nothing hangs" } else { "May be deleted too" }),
    ] {
        let objects = objects.as_deref().unwrap_or_default();
        let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
        objects.iter().for_each(|object| *kinds.entry(&object.kind).or_default() += 1);
        if objects.len() > page.limit(4) {
            page.say(
                0,
                &format!("{verb}: {}.", some_of(kinds.iter().map(|(kind, number)| format!("{number} {kind}")), 10)),
            );
        } else if !objects.is_empty() {
            page.say(0, &format!("{verb}: {}.", some_of(objects.iter().map(|object| &object.label), usize::MAX)));
        }
    }
}

fn contenders(race: &str) -> &'static str {
    match race {
        "controller" => "a controller, or its rights, may go before the objects that it must let go",
        "prerequisite" => "a Secret or ServiceAccount may go before the clean-up that needs it",
        "backend" => "a backend may go before the requests that need it",
        _ => "the garbage collector may take the objects in several orders",
    }
}

/// A plan that somebody is to agree to names every volume that it destroys.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Folding {
    Any,
    NotVolumes,
}

fn warnings<'r>(page: &mut Page, warnings: impl Iterator<Item = &'r Warning>, folding: Folding) {
    let mut by_code: BTreeMap<&str, Vec<&Warning>> = BTreeMap::new();
    warnings.for_each(|warning| by_code.entry(&warning.code).or_default().push(warning));
    page.gap();
    for (code, warnings) in by_code {
        let is_in_full = folding == Folding::NotVolumes && code == Notice::VolumeDestroyed.to_string();
        let shown = if is_in_full { usize::MAX } else { page.limit(3) };
        for Warning { object, summary, .. } in warnings.iter().take(shown) {
            let place = object
                .file
                .as_ref()
                .zip(object.line)
                .map(|(file, line)| format!(" ({file}:{line})"))
                .unwrap_or_default();
            page.prose(
                0,
                &[(&format!("warning {code}: "), CAUTION), (&format!("{}{place}: {summary}", object.label), PLAIN)],
            );
        }
        page.more(2, warnings.len(), shown, "such warning");
    }
}

fn gaps(page: &mut Page, gaps: &[Gap]) {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    gaps.iter().for_each(|gap| by_reason.entry(&gap.reason).or_default().push(&gap.what));
    page.gap();
    for (reason, unread) in by_reason.iter().take(page.limit(4)) {
        page.prose(
            0,
            &[("could not see: ", CAUTION), (&format!("{} ({reason})", some_of(unread, page.limit(4))), PLAIN)],
        );
    }
    page.more(2, by_reason.len(), page.limit(4), "reason");
}

fn small_print(page: &mut Page, report: &Report, groups: &[Group<'_>]) {
    gaps(page, &report.gaps);
    offline::describe(page, report, groups);
    let concerns = |codes: &[Code]| groups.iter().any(|group| codes.contains(&group.first.likeness.0));
    let reminders = [
        (
            report.mode == Mode::Diagnosis && concerns(&HELD_BY_A_FINALIZER),
            "a finalizer keeps an object until its controller has cleaned up; even `kubectl delete --force` leaves it",
        ),
        (
            concerns(&[Code::OwnerRefUnresolvable, Code::OwnerRefInvalidScope, Code::OwnershipCycle]),
            "blockOwnerDeletion holds an owner only in a foreground delete",
        ),
    ];

    let searched = report
        .searched_near_owners
        .then(|| format!("dependents were looked for in {}; -A looks everywhere", some_of(&report.searched, 3)));
    let notes = report.notes.iter().take(page.limit(6)).map(String::as_str).chain(searched.as_deref());
    for note in notes.chain(reminders.into_iter().filter_map(|(applies, note)| applies.then_some(note))) {
        page.prose(0, &[(&format!("note: {note}"), FAINT)]);
    }
    page.more(2, report.notes.len(), page.limit(6), "note");
}

fn next_step(page: &mut Page, report: &Report, groups: &[Group<'_>]) {
    let faults = || groups.iter().filter(|group| !group.first.is_answer);
    let level = |group: &Group<'_>| groups::easiest(group.first).map_or(Level::Manual, |remedy| remedy.level);
    let automatic: Vec<Level> = faults().map(level).filter(|level| *level <= Level::Force).collect();
    let finalizers: BTreeSet<&str> = faults()
        .filter(|group| level(group) == Level::Override)
        .filter_map(|group| group.first.finalizer.as_deref())
        .collect();
    if !report.targets.iter().any(Target::fails) {
        return;
    }
    page.gap();
    if let Some(highest) = automatic.iter().max() {
        let flags = if *highest == Level::Safe { "--fix" } else { "--fix --force" };
        let what = if automatic.len() == faults().count() {
            "do this".to_owned()
        } else {
            format!("mend {}", count(automatic.len(), "cause"))
        };
        page.prose(
            0,
            &[(&format!("Run again with {flags} to {what}."), STRONG), (" It shows its plan and asks first.", PLAIN)],
        );
    } else if !finalizers.is_empty() && report.scope.is_none() {
        let named: Vec<String> =
            finalizers.iter().take(3).map(|name| format!("--finalizer {}", crate::change::quote(name))).collect();
        page.say(0, "If that cannot be mended and you accept the cost, run again with:");
        page.command(2, &format!("--fix --force {}", named.join(" ")));
    }
}

fn order(page: &mut Page, report: &Report) {
    for (number, wave) in (1..).zip(report.order.iter().flatten()) {
        if number == 1 {
            page.gap();
            let seen = if report.gaps.is_empty() { "" } else { ", as far as could be read" };
            page.prose(0, &[(&format!("This order works{seen}:"), STRONG)]);
        }
        page.row(&[(&format!("  # {number}. {}", wave.summary), FAINT)]);
        wave.commands.iter().for_each(|command| page.command(2, command));
    }
}
