//! What qualifies the answer: warnings, what could not be read, and notes.

use std::collections::{BTreeMap, BTreeSet};

use super::groups::CauseGroup;
use super::offline;
use super::page::{CAUTION, FAINT, PLAIN, Page};
use crate::report::wire::{Gap, Report, Target, Warning};
use crate::text::some_of;

const MOST_GAPS: usize = 4;
const MOST_NOTES: usize = 6;

/// One warning for each code and object, as several refused targets may have the same one. Targets
/// that a teardown leaves only for another target's sake come last.
pub fn warnings_in_order(report: &Report) -> Vec<&Warning> {
    let follows_another = |target: &&Target| target.not_begun && target.hints.is_empty();
    let (followers, others): (Vec<&Target>, Vec<&Target>) =
        report.targets.iter().partition(follows_another);
    let of_targets = others
        .into_iter()
        .chain(followers)
        .flat_map(|target| &target.warnings);
    let mut seen = BTreeSet::new();
    of_targets
        .chain(&report.warnings)
        .filter(|warning| seen.insert((&warning.code, &warning.object.label)))
        .collect()
}

/// Leaves out the warnings of lost data, which `losses` has told. `most` is how many of each code
/// are shown.
pub fn warnings(page: &mut Page, warnings: &[&Warning], most: usize) {
    let mut by_code: BTreeMap<&str, Vec<&Warning>> = BTreeMap::new();
    for warning in warnings
        .iter()
        .filter(|warning| warning.data_at_risk.is_none())
    {
        by_code.entry(&warning.code).or_default().push(warning);
    }
    page.paragraph();
    let shown = page.limit(most);
    for (code, warnings) in by_code {
        for Warning {
            object, statement, ..
        } in warnings.iter().take(shown)
        {
            let origin = object
                .place()
                .map(|place| format!(" ({place})"))
                .unwrap_or_default();
            page.prose(
                0,
                &[
                    (&format!("Warning {code}: "), CAUTION),
                    (&format!("{}{origin}: {statement}", object.label), PLAIN),
                ],
            );
        }
        page.more(2, warnings.len(), shown, "such warning");
    }
}

pub fn gaps(page: &mut Page, gaps: &[Gap]) {
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for gap in gaps {
        let place = gap.context.as_ref().map(|context| format!(" on {context}"));
        by_reason
            .entry(&gap.reason)
            .or_default()
            .push(gap.what.clone() + &place.unwrap_or_default());
    }
    page.paragraph();
    let shown = page.few(MOST_GAPS);
    by_reason.values_mut().for_each(Vec::dedup);
    for (reason, unread) in by_reason.iter().take(shown) {
        page.prose(
            0,
            &[
                ("Could not read: ", CAUTION),
                (&format!("{} ({reason})", some_of(unread, shown)), PLAIN),
            ],
        );
    }
    page.more(2, by_reason.len(), shown, "reason");
}

pub fn gaps_and_notes(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) {
    let everything = page.style.everything;
    let is_in_headline = report.gaps.len() == 1 && report.is_unknown() && report.release.is_none();
    if !is_in_headline && (!report.stands_despite_gaps || everything) {
        gaps(page, &report.gaps);
    } else if !is_in_headline && !report.gaps.is_empty() {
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

    let given = report
        .notes
        .iter()
        .filter(|note| everything || !note.is_aside);
    let mut notes: Vec<String> = given.map(|note| note.text.clone()).collect();
    let has_fault = groups.iter().any(|group| !group.first.is_benign());
    if report.searched_near_owners && (everything || !has_fault) {
        notes.push(format!(
            "looked for dependents in {}; -A looks everywhere",
            some_of(&report.searched, 3)
        ));
    }
    if everything {
        let reminders: BTreeSet<&str> = groups
            .iter()
            .filter_map(|group| group.first.key.code.reminder())
            .collect();
        notes.extend(reminders.into_iter().map(str::to_owned));
    }
    let shown = page.few(MOST_NOTES);
    for note in notes.iter().take(shown) {
        page.prose(0, &[(&format!("Note: {note}"), FAINT)]);
    }
    page.more(2, notes.len(), shown, "note");
}
