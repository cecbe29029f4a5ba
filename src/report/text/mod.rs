//! The text report. The answer comes first, and it fits a screen.

mod account;
mod groups;
mod headline;
mod next;
mod offline;
mod page;
mod plan;
mod release;
mod steps;
mod table;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use self::groups::CauseGroup;
pub use self::headline::{headline, of_target};
pub use self::next::RunFlags;
pub use self::page::TextStyle;
use self::page::{CAUTION, FAINT, PLAIN, Page, STRONG};
pub use self::plan::plan;
use super::wire::{Cause, Gap, Report, ReportMode, State, Target, Warning};
use crate::analysis::ABSENT;
use crate::causes::Code;
use crate::text::some_of;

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

pub fn report(report: &Report, look: TextStyle, run: &RunFlags) -> String {
    let mut page = Page::new(look);
    if let Some(fix) = &report.fix {
        account::before_the_verdict(&mut page, fix, next::why_nothing_was_written(report, fix));
    }
    page.prose(0, &[(&headline(report), STRONG)]);
    // A dry run has just shown the plan, which says the same as the causes.
    if report.mode == ReportMode::Teardown
        || report
            .fix
            .as_ref()
            .is_none_or(|fix| !fix.dry_run || fix.steps.is_empty())
    {
        let groups = groups::groups(report);
        order(&mut page, report);
        let has_trees = targets(&mut page, report, &groups);
        let shown = page.limit(MOST_CAUSES);
        for (number, group) in (1..).zip(&groups).take(shown) {
            let briefly = groups.len() > page.limit(MOST_CAUSES_IN_FULL);
            groups::describe(&mut page, number, group, briefly, has_trees);
        }
        next::way_to_the_rest(&mut page, report, &groups, run);
        prediction(&mut page, report);
        release::describe(&mut page, report);
        let is_told_with_another = |target: &&Target| target.not_begun && target.hints.is_empty();
        let (followers, others): (Vec<&Target>, Vec<&Target>) =
            report.targets.iter().partition(is_told_with_another);
        let of_targets = others
            .into_iter()
            .chain(followers)
            .flat_map(|target| &target.warnings);
        warnings(&mut page, of_targets.chain(&report.warnings));
        small_print(&mut page, report, &groups);
        if report.mode == ReportMode::Diagnosis && !release::next_step(&mut page, report) {
            next::step(&mut page, report, run);
        }
    }
    if let Some((ending, fix)) = report.any_account().zip(report.fix.as_ref()) {
        account::after_the_verdict(&mut page, ending, fix);
    }
    page.finish().trim_end().to_owned() + "\n"
}

/// A cause's first remedy, as lines for the formats that have no layout.
pub fn recommendation(cause: &Cause) -> Vec<String> {
    let Some(remedy) = cause.remedies.first() else {
        return Vec::new();
    };
    [
        Some(format!("{}: {}", remedy.level, remedy.summary)),
        remedy.command.clone(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Returns whether every target's tree was drawn.
fn targets(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) -> bool {
    let has_tree = |target: &&Target| {
        !target.waits_for.is_empty() || (!target.causes.is_empty() && target.state != State::Live)
    };
    let trees: Vec<&Target> = report.targets.iter().filter(has_tree).collect();
    let is_crowd = trees.len() > MOST_TREES
        || (report.scope.is_some() && (trees.len() != 1 || report.mode == ReportMode::Preflight));
    page.paragraph();
    if !groups.is_empty() && (is_crowd || page.look.wide) {
        table::draw(page, report, groups);
    }
    let has_trees = !is_crowd || groups.is_empty() || page.look.everything;
    if has_trees {
        for target in trees.iter().take(page.limit(MOST_TREES)) {
            page.paragraph();
            tree::draw(page, target, groups);
        }
    }
    let alone = report.targets.len() == 1 && report.scope.is_none();
    let is_notable = |target: &&Target| {
        let hint = !target.hints.is_empty()
            && (alone || target.exists_elsewhere || target.state != State::WouldFinish);
        hint || (target.causes.is_empty()
            && !target.not_begun
            && (target.fails() || target.state == State::Unknown))
            || (target.state == State::Live && groups.len() > 1)
    };
    let notable: Vec<&Target> = report.targets.iter().filter(is_notable).collect();
    page.paragraph();
    for target in notable.iter().take(page.limit(5)) {
        if !alone {
            page.say(0, &headline::of_target(target, report.mode));
        }
        for hint in target
            .hints
            .iter()
            .filter(|hint| report.mode != ReportMode::Teardown || *hint != ABSENT)
        {
            page.prose(
                if alone { 0 } else { 2 },
                &[
                    (if target.not_begun { "not begun: " } else { "" }, CAUTION),
                    (hint, PLAIN),
                ],
            );
        }
    }
    page.more(0, notable.len(), page.limit(5), "object");
    if let [only] = groups
        && only.held.len() == 1
        && !alone
        && trees.is_empty()
    {
        page.say(
            0,
            &format!("{} is not being deleted.", only.first.object.label),
        );
    }
    has_trees
}

fn prediction(page: &mut Page, report: &Report) {
    let races: BTreeSet<&str> = report
        .targets
        .iter()
        .flat_map(|target| &target.races)
        .map(|race| contenders(race))
        .collect();
    if !races.is_empty() {
        page.paragraph();
        page.say(
            0,
            &format!(
                "It is a race: {}.",
                races.into_iter().collect::<Vec<_>>().join("; ")
            ),
        );
    }

    page.paragraph();
    let hangs = report.targets.iter().any(Target::fails);
    for (objects, verb) in [
        (&report.would_delete, "Would be deleted"),
        (
            &report.may_delete,
            if hangs {
                "Would go once nothing hangs"
            } else {
                "May be deleted too"
            },
        ),
    ] {
        let objects = objects.as_deref().unwrap_or_default();
        let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
        objects
            .iter()
            .for_each(|object| *kinds.entry(&object.kind).or_default() += 1);
        if objects.len() > page.limit(4) {
            page.say(
                0,
                &format!(
                    "{verb}: {}.",
                    some_of(
                        kinds
                            .iter()
                            .map(|(kind, number)| format!("{number} {kind}")),
                        10
                    )
                ),
            );
        } else if !objects.is_empty() {
            page.say(
                0,
                &format!(
                    "{verb}: {}.",
                    some_of(objects.iter().map(|object| &object.label), usize::MAX)
                ),
            );
        }
    }
}

fn contenders(race: &str) -> &'static str {
    match race {
        "controller" => {
            "a controller, or its rights, may go before the objects that it must let go"
        }
        "prerequisite" => "a Secret or ServiceAccount may go before the clean-up that needs it",
        "backend" => "a backend may go before the requests that need it",
        _ => "the garbage collector may take the objects in several orders",
    }
}

fn warnings<'r>(page: &mut Page, warnings: impl Iterator<Item = &'r Warning>) {
    let mut by_code: BTreeMap<&str, Vec<&Warning>> = BTreeMap::new();
    // Several refused targets may have the same warning.
    let mut seen = BTreeSet::new();
    let warnings = warnings.filter(|warning| seen.insert((&warning.code, &warning.object.label)));
    warnings.for_each(|warning| by_code.entry(&warning.code).or_default().push(warning));
    page.paragraph();
    for (code, warnings) in by_code {
        let shown = page.limit(3);
        for Warning {
            object, summary, ..
        } in warnings.iter().take(shown)
        {
            let place = object
                .file
                .as_ref()
                .zip(object.line)
                .map(|(file, line)| format!(" ({file}:{line})"))
                .unwrap_or_default();
            page.prose(
                0,
                &[
                    (&format!("warning {code}: "), CAUTION),
                    (&format!("{}{place}: {summary}", object.label), PLAIN),
                ],
            );
        }
        page.more(2, warnings.len(), shown, "such warning");
    }
}

fn gaps(page: &mut Page, gaps: &[Gap]) {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    gaps.iter()
        .for_each(|gap| by_reason.entry(&gap.reason).or_default().push(&gap.what));
    page.paragraph();
    for (reason, unread) in by_reason.iter().take(page.limit(4)) {
        page.prose(
            0,
            &[
                ("could not see: ", CAUTION),
                (
                    &format!("{} ({reason})", some_of(unread, page.limit(4))),
                    PLAIN,
                ),
            ],
        );
    }
    page.more(2, by_reason.len(), page.limit(4), "reason");
}

fn small_print(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) {
    if report.gaps.is_empty() || !report.stands_despite_gaps || page.look.everything {
        gaps(page, &report.gaps);
    } else {
        page.paragraph();
        page.prose(
            0,
            &[(
                "There may be more causes in what could not be read (-v 1 lists that).",
                FAINT,
            )],
        );
    }
    offline::describe(page, report, groups);
    let concerns = |codes: &[Code]| {
        groups
            .iter()
            .any(|group| codes.contains(&group.first.likeness.code))
    };
    let reminders = [
        (
            report.mode == ReportMode::Diagnosis && concerns(&HELD_BY_A_FINALIZER),
            "a finalizer keeps an object until its controller has cleaned up; even `kubectl delete --force` leaves it",
        ),
        (
            concerns(&[
                Code::OwnerRefUnresolvable,
                Code::OwnerRefInvalidScope,
                Code::OwnershipCycle,
            ]),
            "blockOwnerDeletion holds an owner only in a foreground delete",
        ),
    ];

    let searched = report.searched_near_owners.then(|| {
        format!(
            "dependents were looked for in {}; -A looks everywhere",
            some_of(&report.searched, 3)
        )
    });
    let everything = page.look.everything;
    let has_cause = groups.iter().any(|group| !group.first.is_answer);
    let given = report
        .notes
        .iter()
        .filter(|note| everything || !note.is_aside)
        .map(|note| note.text.as_str());
    let notes: Vec<&str> = given
        .chain(searched.as_deref().filter(|_| everything || !has_cause))
        .chain(
            reminders
                .into_iter()
                .filter_map(|(applies, note)| (applies && everything).then_some(note)),
        )
        .collect();
    for note in notes.iter().take(page.limit(6)) {
        page.prose(0, &[(&format!("note: {note}"), FAINT)]);
    }
    page.more(2, notes.len(), page.limit(6), "note");
}

fn order(page: &mut Page, report: &Report) {
    for (number, wave) in (1..).zip(report.order.iter().flatten()) {
        if number == 1 {
            page.paragraph();
            let seen = if report.gaps.is_empty() {
                ""
            } else {
                ", as far as could be read"
            };
            page.prose(0, &[(&format!("This order works{seen}:"), STRONG)]);
        }
        page.row(&[(&format!("  # {number}. {}", wave.summary), FAINT)]);
        wave.commands
            .iter()
            .for_each(|command| page.command(2, command));
    }
}
