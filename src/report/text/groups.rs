//! Causes that differ only in the object that they hold are told once.

use foldhash::{HashMap, HashSet};

use super::page::{BAD, CAUTION, FAINT, GOOD, PLAIN, Page, STRONG};
use crate::causes::{CauseKey, Code};
use crate::report::wire::{Cause, Evidence, Level, Object, Report};
use crate::text::{count, some_of};

pub struct CauseGroup<'r> {
    /// Stands for all of them.
    pub first: &'r Cause,
    pub held: Vec<&'r Object>,
    /// The targets further up, which are what the user deleted.
    waiting: Vec<&'r Object>,
    latent: bool,
}

pub type GroupKey<'r> = (&'r CauseKey, Option<Level>);

pub fn key(cause: &Cause) -> GroupKey<'_> {
    (
        &cause.likeness,
        cause.remedies.first().map(|remedy| remedy.level),
    )
}

/// Faults before answers, what holds now before what is hidden, and the largest first.
pub fn groups(report: &Report) -> Vec<CauseGroup<'_>> {
    let (mut groups, mut places, mut seen) = (
        Vec::<CauseGroup<'_>>::new(),
        HashMap::default(),
        HashSet::default(),
    );
    let mut seen_above = HashSet::default();
    for (target, cause) in report
        .targets
        .iter()
        .flat_map(|target| target.causes.iter().map(move |cause| (target, cause)))
    {
        let place = *places.entry(key(cause)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(CauseGroup {
                first: cause,
                held: Vec::new(),
                waiting: Vec::new(),
                latent: true,
            });
        }
        let held = cause.path.last().map_or(&cause.object, |link| &link.object);
        groups[place].latent &= cause.latent;
        if seen.insert((place, held)) {
            groups[place].held.push(held);
        }
        if target.object != *held && seen_above.insert((place, &target.object)) {
            groups[place].waiting.push(&target.object);
        }
    }
    groups.sort_by_key(|group| {
        (
            group.first.is_answer,
            group.latent,
            std::cmp::Reverse(group.held.len()),
        )
    });
    groups
}

/// `briefly` leaves out most of the evidence and all but the first remedy. `in_a_tree` says that
/// the reader has seen what it holds.
pub fn describe(
    page: &mut Page,
    number: usize,
    group: &CauseGroup<'_>,
    briefly: bool,
    in_a_tree: bool,
) {
    let cause = group.first;
    let marks = [
        (cause.certainty != "certain" && cause.likeness.code != Code::ControllerUnknown)
            .then_some("likely"),
        group.latent.then_some("hidden behind the others for now"),
    ];
    let marks: Vec<&str> = marks.into_iter().flatten().collect();
    let marks = if marks.is_empty() {
        String::new()
    } else {
        format!(" ({})", marks.join("; "))
    };
    page.paragraph();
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
    if !group.waiting.is_empty() && !in_a_tree && !cause.is_answer {
        let names = some_of(
            group.waiting.iter().map(|object| &object.label),
            page.limit(2),
        );
        page.say(4, &format!("It keeps {names} waiting."));
    }
    if group.held.len() > 1 {
        let names = some_of(group.held.iter().map(|object| &object.label), page.limit(2));
        page.say(
            4,
            &format!(
                "It holds {}: {names}. For the first:",
                count(group.held.len(), "object")
            ),
        );
    } else if let Some(held) = group
        .held
        .first()
        .filter(|_| !in_a_tree && !cause.is_answer)
    {
        page.say(4, &format!("It holds {}.", held.label));
    }
    if let Some((file, line)) = cause.object.file.as_ref().zip(cause.object.line) {
        page.prose(4, &[(&format!("at {file}:{line}"), FAINT)]);
    }
    for Evidence { statement, grounds } in
        cause
            .evidence
            .iter()
            .take(if briefly { 2 } else { usize::MAX })
    {
        let grounds = if briefly { &[] } else { grounds.as_slice() };
        page.say(
            4,
            &format!("- {statement}{}", if grounds.is_empty() { "" } else { ":" }),
        );
        grounds
            .iter()
            .for_each(|ground| page.say(6, &format!("- {ground}")));
    }
    for (index, remedy) in
        cause
            .remedies
            .iter()
            .enumerate()
            .take(if briefly { 1 } else { usize::MAX })
    {
        let label = match (index, remedy.level) {
            (0, Level::Manual) => "next: ",
            (0, Level::Override) => "if you are sure: ",
            (_, Level::Override) => "last resort: ",
            (0, _) => "fix: ",
            _ => "or: ",
        };
        page.prose(4, &[(label, GOOD), (&remedy.summary, PLAIN)]);
        // A ready-made strip under a better remedy is how clean-up gets skipped by habit.
        let is_ready =
            page.look.everything || (index == 0 && !(briefly && remedy.level == Level::Override));
        if let Some(command) = remedy.command.as_ref().filter(|_| is_ready) {
            page.command(6, command);
        }
        if let Some(loses) = &remedy.loses {
            page.prose(6, &[("cost: ", CAUTION), (loses, PLAIN)]);
        }
    }
}
