//! Causes that differ only in the object that they hold are told once.

use std::collections::{BTreeSet, HashMap, HashSet};

use comfy_table::{ContentArrangement, Table, presets};

use super::page::{BAD, CAUTION, FAINT, GOOD, PLAIN, Page, STRONG};
use crate::causes::Likeness;
use crate::report::wire::{Cause, Level, Object, Remedy, Report};
use crate::text::{count, inert, some_of};

pub struct Group<'r> {
    /// Stands for all of them.
    pub first: &'r Cause,
    pub held: Vec<&'r Object>,
    latent: bool,
}

pub fn key(cause: &Cause) -> (&Likeness, Option<Level>) {
    (&cause.likeness, cause.remedies.first().map(|remedy| remedy.level))
}

/// Faults before answers, what holds now before what is hidden, and the largest first.
pub fn groups(report: &Report) -> Vec<Group<'_>> {
    let (mut groups, mut places, mut seen) = (Vec::<Group<'_>>::new(), HashMap::new(), HashSet::new());
    for cause in report.targets.iter().flat_map(|target| &target.causes) {
        let place = *places.entry(key(cause)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Group { first: cause, held: Vec::new(), latent: true });
        }
        let held = cause.path.last().map_or(&cause.object, |link| &link.object);
        groups[place].latent &= cause.latent;
        if seen.insert((place, held)) {
            groups[place].held.push(held);
        }
    }
    groups.sort_by_key(|group| (group.first.is_answer, group.latent, std::cmp::Reverse(group.held.len())));
    groups
}

pub fn table(page: &mut Page, groups: &[Group<'_>]) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["", "CAUSE", "FIX", "OBJECTS", "NAMESPACES", "SUCH AS"]);
    let shown = page.limit(12);
    for (number, group) in (1..).zip(groups).take(shown) {
        let namespaces: BTreeSet<_> = group.held.iter().filter_map(|object| object.namespace.as_ref()).collect();
        table.add_row([
            format!("[{number}]"),
            group.first.code.clone(),
            easiest(group.first).map_or(Level::Manual, |remedy| remedy.level).to_string(),
            group.held.len().to_string(),
            namespaces.len().to_string(),
            group.held.first().map(|object| inert(&object.label)).unwrap_or_default(),
        ]);
    }
    if let Some(width) = page.look.width.and_then(|width| u16::try_from(width).ok()) {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    for (index, line) in table.lines().enumerate() {
        page.row(&[(&line, if index == 0 { FAINT } else { PLAIN })]);
    }
    page.more(0, groups.len(), shown, "cause");
}

/// The remedy that `--fix` would reach first.
pub fn easiest(cause: &Cause) -> Option<&Remedy> {
    cause.remedies.iter().min_by_key(|remedy| remedy.level)
}

/// `briefly` leaves out the evidence and all but the first remedy.
pub fn describe(page: &mut Page, number: usize, group: &Group<'_>, briefly: bool) {
    let cause = group.first;
    let marks = [
        (cause.certainty != "certain").then_some("likely"),
        group.latent.then_some("hidden behind the others for now"),
    ];
    let marks: Vec<&str> = marks.into_iter().flatten().collect();
    let marks = if marks.is_empty() { String::new() } else { format!(" ({})", marks.join("; ")) };
    page.gap();
    let code = format!("[{number}] {}", cause.code);
    page.prose(
        0,
        &[
            (&code, if cause.is_answer { STRONG } else { BAD }),
            (": ", PLAIN),
            (&cause.summary, STRONG),
            (&marks, FAINT),
        ],
    );
    if group.held.len() > 1 {
        let names = some_of(group.held.iter().map(|object| &object.label), page.limit(2));
        page.say(4, &format!("{}: {names}; what follows is for the first", count(group.held.len(), "object")));
    }
    if let Some((file, line)) = cause.object.file.as_ref().zip(cause.object.line) {
        page.prose(4, &[(&format!("at {file}:{line}"), FAINT)]);
    }
    for line in cause.evidence.iter().take(if briefly { 1 } else { usize::MAX }) {
        page.say(4, line);
    }
    for (index, remedy) in cause.remedies.iter().enumerate().take(if briefly { 1 } else { usize::MAX }) {
        let label = match (index, remedy.level) {
            (0, Level::Manual) => "next: ".to_owned(),
            (_, Level::Manual) => "or: ".to_owned(),
            (0, level) => format!("fix ({level}): "),
            (_, level) => format!("or ({level}): "),
        };
        page.prose(4, &[(&label, GOOD), (&remedy.summary, PLAIN)]);
        // A ready-made strip under a better remedy is how clean-up gets skipped by habit.
        if let Some(command) = remedy.command.as_ref().filter(|_| index == 0 || page.look.everything) {
            page.command(6, command);
        }
        if let Some(loses) = &remedy.loses {
            page.prose(6, &[("cost: ", CAUTION), (loses, PLAIN)]);
        }
    }
}
