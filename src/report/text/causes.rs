//! The numbered causes, each with its evidence. What to do about them comes later, in `to_do`.

use std::collections::BTreeSet;

use super::Sources;
use super::groups::{CauseGroup, key, marks};
use super::headline::distinct_causes;
use super::page::{BAD, CAUTION, FAINT, GOOD, PLAIN, Page, STRONG};
use super::room::Room;
use crate::causes::{CauseClass, EvidenceKind};
use crate::report::wire::{Cause, Level, ReportMode, Target};
use crate::text::{count, some_of};

/// With more causes than this, the others are only counted.
pub const MOST_CAUSES: usize = 4;
const MOST_CLUSTERS: usize = 12;
const INDENT: usize = 4;

/// `has_trees` says that the reader has seen which objects each cause blocks.
pub fn write(page: &mut Page, sources: &Sources<'_>, room: Room, has_trees: bool) {
    let groups = &sources.groups;
    let blocking_now: Vec<&CauseGroup<'_>> = groups
        .iter()
        .filter(|group| !group.is_latent && !group.first.is_benign())
        .collect();
    let first_latent = groups
        .iter()
        .find(|group| group.is_latent && !blocking_now.is_empty());
    if !groups.is_empty() {
        page.section();
    }
    for group in groups.iter().take(page.limit(MOST_CAUSES)) {
        page.paragraph();
        if first_latent.is_some_and(|first| first.number == group.number) {
            let verb = if blocking_now.len() == 1 { "is" } else { "are" };
            page.say(
                0,
                &format!(
                    "Will block next, once {} {verb} fixed:",
                    marks(blocking_now.iter().copied())
                ),
            );
        }
        summary(page, group);
        if !sources.report.clusters.is_empty() {
            let contexts: BTreeSet<&String> =
                group.causes.iter().flat_map(|it| &it.context).collect();
            page.say(
                INDENT,
                &format!("On {}.", some_of(contexts, page.limit(MOST_CLUSTERS))),
            );
        }
        blocked_objects(page, group, sources.report.mode, has_trees);
        evidence(page, group.first, room);
        if page.style.everything {
            every_remedy(page, group.first);
        } else if room.alternatives {
            cost_of_last_resort(page, group.first);
        }
    }
    way_to_the_rest(page, sources);
}

/// One line for each cause, and no more.
pub fn summaries(page: &mut Page, groups: &[CauseGroup<'_>]) {
    page.paragraph();
    for group in groups.iter().take(MOST_CAUSES) {
        summary(page, group);
    }
    page.more(0, groups.len(), MOST_CAUSES, "cause");
}

fn summary(page: &mut Page, group: &CauseGroup<'_>) {
    let cause = group.first;
    // That a controller "was not found, but may exist" says itself how sure it is.
    let is_likely = !cause.is_certain() && cause.key.code.class() != CauseClass::Undecided;
    let code = format!("{} {}", group.mark(), cause.code);
    page.hanging(
        0,
        INDENT,
        &[
            (&code, if cause.is_benign() { STRONG } else { BAD }),
            (if is_likely { " (likely)" } else { "" }, FAINT),
            (": ", PLAIN),
            (&cause.summary, STRONG),
        ],
    );
}

fn blocked_objects(page: &mut Page, group: &CauseGroup<'_>, mode: ReportMode, has_trees: bool) {
    let cause = group.first;
    let names = some_of(
        group.blocked.iter().map(|object| &object.label),
        page.few(2),
    );
    let verb = match mode {
        _ if cause.is_benign() => "The same goes for",
        ReportMode::Preflight | ReportMode::Teardown => "Would block",
        ReportMode::Diagnosis | ReportMode::Fix if group.is_latent => "Will block",
        ReportMode::Diagnosis | ReportMode::Fix | ReportMode::Leftovers => "Blocks",
    };
    let waiting = some_of(
        group.waiting.iter().map(|object| &object.label),
        page.few(2),
    );
    if group.blocked.len() > 1 || !(has_trees || cause.is_benign()) {
        let and_so = if has_trees || waiting.is_empty() {
            String::new()
        } else {
            format!(", and so {waiting}")
        };
        page.say(INDENT, &format!("{verb} {names}{and_so}."));
    }
    let finalizers = group
        .causes
        .iter()
        .filter_map(|cause| cause.finalizer.as_ref());
    let others: BTreeSet<&String> = finalizers
        .filter(|name| cause.finalizer.as_ref() != Some(name))
        .collect();
    if !others.is_empty() {
        page.say(
            INDENT,
            &format!(
                "The same goes for the finalizer {}.",
                some_of(others, page.few(2))
            ),
        );
    }
    if let Some(place) = cause.object.place() {
        page.prose(INDENT, &[(&format!("at {place}"), FAINT)]);
    }
}

fn evidence(page: &mut Page, cause: &Cause, room: Room) {
    let mut facts_left = page.limit(room.facts);
    let mut quotes_left = page.limit(room.quotes);
    let mut details_left = page.limit(0);
    for line in &cause.evidence {
        let left = match line.kind {
            EvidenceKind::Fact | EvidenceKind::Guess => &mut facts_left,
            EvidenceKind::Quote => &mut quotes_left,
            EvidenceKind::Detail => &mut details_left,
        };
        let Some(fewer) = left.checked_sub(1) else {
            continue;
        };
        *left = fewer;
        let shows_grounds =
            page.style.everything || (room.grounds && line.kind == EvidenceKind::Guess);
        let grounds = if shows_grounds {
            line.grounds.as_slice()
        } else {
            &[]
        };
        let colon = if grounds.is_empty() { "" } else { ":" };
        page.say(INDENT, &format!("- {}{colon}", line.statement));
        for ground in grounds {
            page.say(INDENT + 2, &format!("- {ground}"));
        }
    }
}

/// The reader may be about to paste a snippet that strips finalizers, and should know what that
/// would cost. The command is kept for `-v 1`, since a ready-made strip is how clean-up gets
/// skipped by habit.
fn cost_of_last_resort(page: &mut Page, cause: &Cause) {
    let has_better_way = cause
        .remedies
        .iter()
        .any(|remedy| remedy.level != Level::Override);
    let last_resort = cause
        .remedies
        .iter()
        .find(|remedy| remedy.level == Level::Override);
    if let Some(loses) = last_resort
        .and_then(|remedy| remedy.loses.as_ref())
        .filter(|_| has_better_way)
    {
        page.say(
            INDENT,
            &format!("- if you remove the finalizer instead, {loses}"),
        );
    }
}

/// For `-v 1`: each remedy, with the command that does it by hand.
fn every_remedy(page: &mut Page, cause: &Cause) {
    for remedy in &cause.remedies {
        let label = match remedy.level {
            Level::Safe => "What --fix does: ",
            Level::Force => "What --fix --force does: ",
            Level::Override => "Last resort: ",
            Level::Manual => "By hand: ",
        };
        page.prose(INDENT, &[(label, GOOD), (&remedy.summary, PLAIN)]);
        if let Some(loses) = &remedy.loses {
            page.prose(INDENT + 2, &[("Risk: ", CAUTION), (loses, PLAIN)]);
        }
        if let Some(command) = &remedy.command {
            page.command(INDENT + 2, command);
        }
    }
}

/// Counts the causes that were not told, and gives a command that explains the first of them.
fn way_to_the_rest(page: &mut Page, sources: &Sources<'_>) {
    let Sources {
        report,
        groups,
        invocation,
        ..
    } = sources;
    let shown = page.limit(MOST_CAUSES);
    let Some(untold) = groups.get(shown) else {
        return;
    };
    let has_it = |target: &&Target| {
        target
            .causes
            .iter()
            .any(|cause| key(cause) == key(untold.first))
    };
    let simplest = report
        .targets
        .iter()
        .filter(has_it)
        .min_by_key(|target| target.causes.len());
    let is_one_of_many = report.mode == ReportMode::Diagnosis && report.targets.len() > 1;
    let Some(target) = simplest.filter(|_| is_one_of_many) else {
        page.more(0, groups.len(), shown, "cause");
        return;
    };
    let more = count(groups.len() - shown, "more cause");
    page.paragraph();
    page.say(
        0,
        &format!(
            "… and {more}. Add -v 1 for all, or ask about one object, as for {}:",
            untold.mark()
        ),
    );
    page.command(
        2,
        &invocation.asking_about(&target.object, distinct_causes(target) > MOST_CAUSES),
    );
}
