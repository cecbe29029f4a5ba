//! The text report, for somebody on call who reads it once.
//!
//! ```text
//! namespace/shop has been Terminating for 3h on prod. 1 thing blocks it.       headline
//!
//! namespace/shop              waits for the objects in it                      tree, or table
//! └─ database.acme.io/orders  its controller is down [1]
//!
//! [1] controller-down: the controller for acme.io/backup is scaled to 0        causes
//!     - the controller is deployment/acme-operator in acme-system
//!
//! Data at risk: volume pv-1 (100Gi) of PVC data in shop is destroyed …         losses
//!
//! Do this, in this order:                                                      to_do
//!   1. To keep that data:
//!      kubectl patch …
//!   2. Scale the controller up, so that it can clean up [1].
//!      This shows its plan and asks first:
//!      kubectl why-stuck ns/shop --fix --force
//! ```
//!
//! The report has to fit a screen, so `room` chooses how much evidence is shown. Its last line is
//! the one that gets pasted, so that is a whole command, and never a last resort. `plan`, `steps`
//! and `account` print what `--fix` and `--teardown` will do and have done.

mod account;
mod causes;
mod fleet;
mod gate;
pub mod groups;
mod headline;
mod leftovers;
mod losses;
mod offline;
mod operator;
mod page;
mod plan;
mod release;
mod room;
mod small_print;
mod steps;
mod table;
mod to_do;
mod tree;

use std::collections::BTreeSet;

use self::groups::CauseGroup;
pub use self::headline::{headline, of_target};
pub use self::page::TextStyle;
use self::page::{CAUTION, PLAIN, Page};
pub use self::plan::plan;
use self::room::Room;
use super::Invocation;
use super::wire::{Cause, Report, ReportMode, State, Target};
use crate::analysis::ABSENT;
use crate::plan::SuggestedFix;

const MOST_TREES: usize = 3;
const MOST_TARGETS_WITH_HINTS: usize = 5;

/// All that the text is made from.
struct Sources<'r> {
    report: &'r Report,
    /// The report's causes, in the order of their numbers.
    groups: Vec<CauseGroup<'r>>,
    invocation: &'r Invocation,
    suggestion: &'r SuggestedFix,
}

pub fn report(
    report: &Report,
    style: TextStyle,
    invocation: &Invocation,
    suggestion: &SuggestedFix,
) -> String {
    if report.mode == ReportMode::Leftovers && report.clusters.is_empty() {
        let mut page = Page::new(style);
        leftovers::write(&mut page, report);
        return page.finish().trim_end().to_owned() + "\n";
    }
    let sources = Sources {
        report,
        groups: groups::groups(report),
        invocation,
        suggestion,
    };
    let write = |style, room| {
        let mut page = Page::new(style);
        if report.clusters.is_empty() {
            sources.write(&mut page, room);
        } else {
            fleet::write(&mut page, &sources, room);
        }
        page.finish().trim_end().to_owned() + "\n"
    };
    let room = if report.is_gate || !report.clusters.is_empty() {
        Room::unbounded(style)
    } else {
        Room::largest_that_fits(sources.groups.len(), report.fix.is_some(), style, write)
    };
    write(style, room)
}

/// A cause's first remedy, as lines for the formats that have no layout.
pub fn recommendation(cause: &Cause) -> Vec<String> {
    let Some(remedy) = cause.remedies.first() else {
        return Vec::new();
    };
    let mut lines = vec![format!("{}: {}", remedy.level, remedy.summary)];
    lines.extend(remedy.command.clone());
    lines
}

impl Sources<'_> {
    fn write(&self, page: &mut Page, room: Room) {
        let report = self.report;
        if let Some(fix) = &report.fix {
            account::before_the_verdict(page, report, fix, self.invocation.plan_is_on_screen);
        }
        page.headline(&headline::with_groups(report, &self.groups));
        page.is_airy = room.is_airy;
        // A fix or a teardown cuts no list short for the sake of room.
        if report.fix.is_none() {
            page.most_list_items = room.list_items;
        }
        // The plan of a dry run has just said what blocks the targets, and what would be done about
        // it.
        let has_shown_its_plan = report.mode == ReportMode::Fix
            && report
                .fix
                .as_ref()
                .is_some_and(|fix| fix.dry_run && !fix.steps.is_empty());
        if !has_shown_its_plan {
            self.findings(page, room);
        }
        if let Some((account, fix)) = report.any_account().zip(report.fix.as_ref()) {
            account::after_the_verdict(page, account, fix);
        }
        if !has_shown_its_plan {
            to_do::write(page, self, room);
        }
    }

    /// A fix that wrote nothing has changed nothing since the diagnosis, and its steps have said
    /// what blocks the targets. So its causes get one line each, and no tree or evidence.
    fn repeats_diagnosis(&self, page: &Page) -> bool {
        let has_only_listed_steps = self
            .report
            .fix
            .as_ref()
            .is_some_and(|fix| fix.journal.is_none() && !fix.steps.is_empty());
        self.report.mode == ReportMode::Fix && has_only_listed_steps && !page.style.everything
    }

    fn findings(&self, page: &mut Page, room: Room) {
        let (report, groups) = (self.report, self.groups.as_slice());
        let repeats_diagnosis = self.repeats_diagnosis(page);
        let has_trees = !repeats_diagnosis && trees_or_table(page, report, groups, room);
        hints(page, report, groups);
        if repeats_diagnosis {
            causes::summaries(page, groups);
        } else {
            causes::write(page, self, room, has_trees);
        }
        races(page, report);
        let warnings = small_print::warnings_in_order(report);
        losses::data_at_risk(page, &warnings, report.mode, room.warnings);
        losses::prediction(page, report);
        losses::staying(page, report);
        release::describe(page, report);
        small_print::warnings(page, &warnings, room.warnings);
        small_print::gaps_and_notes(page, report, groups);
    }
}

/// A few targets each get a tree, and many get one table. Returns whether every target's tree was
/// drawn.
fn trees_or_table(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>], room: Room) -> bool {
    let has_tree = |target: &&Target| {
        !target.waits_for.is_empty() || (!target.causes.is_empty() && target.state != State::Live)
    };
    let trees: Vec<&Target> = report.targets.iter().filter(has_tree).collect();
    let are_many = trees.len() > MOST_TREES
        || (report.scope.is_some() && (trees.len() != 1 || report.mode == ReportMode::Preflight));
    page.section();
    if !groups.is_empty() && (are_many || page.style.wide) {
        table::draw(page, groups);
    }
    let has_trees = !are_many || groups.is_empty() || page.style.everything;
    if has_trees {
        for target in trees.iter().take(page.limit(MOST_TREES)) {
            page.paragraph();
            tree::draw(page, target, groups, room.branches);
        }
    }
    has_trees
}

/// What there is to say of single targets, besides their causes.
fn hints(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) {
    // The headline of a report on one target has said what state it is in.
    let is_alone = report.targets.len() == 1 && report.scope.is_none();
    let is_notable = |target: &&Target| {
        let has_hint = !target.hints.is_empty()
            && (is_alone || target.exists_elsewhere || target.state != State::WouldFinish);
        let is_unexplained = target.causes.is_empty()
            && !target.not_begun
            && (target.fails() || target.state == State::Unknown);
        has_hint
            || is_unexplained
            || (target.state == State::Live
                && !is_alone
                && !groups.is_empty()
                && !is_told_as_cause(target, groups))
    };
    let notable: Vec<&Target> = report.targets.iter().filter(is_notable).collect();
    let shown = page.limit(MOST_TARGETS_WITH_HINTS);
    page.paragraph();
    for target in notable.iter().take(shown) {
        if !is_alone {
            page.say(0, &of_target(target, report.mode));
        }
        let label = if target.not_begun { "To go on: " } else { "" };
        for hint in target
            .hints
            .iter()
            .filter(|hint| report.mode != ReportMode::Teardown || *hint != ABSENT)
        {
            page.prose(
                if is_alone { 0 } else { 2 },
                &[(label, CAUTION), (hint, PLAIN)],
            );
        }
    }
    page.more(0, notable.len(), shown, "object");
}

/// Whether the report's only cause is that nobody deletes several targets, and so names them
/// itself.
fn is_told_as_cause(target: &Target, groups: &[CauseGroup<'_>]) -> bool {
    matches!(groups, [only] if only.blocked.len() > 1) && !target.causes.is_empty()
}

fn races(page: &mut Page, report: &Report) {
    let describe = |race: &String| match race.as_str() {
        "controller" => {
            "a controller or its RBAC may be deleted before the objects that it has to clean up"
        }
        "prerequisite" => {
            "a Secret or ServiceAccount may be deleted before the clean-up that needs it"
        }
        "backend" => {
            "the backend of a webhook or API may be deleted before the requests that need it"
        }
        "operation" => "the deletion may wait for an operation that never ends",
        _ => "the garbage collector may delete the objects in several orders",
    };
    let races: BTreeSet<&str> = report
        .targets
        .iter()
        .flat_map(|target| &target.races)
        .map(describe)
        .collect();
    if !races.is_empty() {
        page.paragraph();
        page.say(
            0,
            &format!("It is a race: {}.", Vec::from_iter(races).join("; ")),
        );
    }
}
