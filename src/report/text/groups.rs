//! Groups the causes that differ only in the object that they block, so that each is told once.
//!
//! A thousand Widgets whose operator is scaled to 0 have a thousand causes in the JSON report. The
//! text report has one, with one number, which the tree, the table and the list of things to do all
//! refer to.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use crate::causes::CauseKey;
use crate::report::wire::{Cause, Level, Object, Report};
use crate::text::some_of;

pub struct CauseGroup<'r> {
    /// From 1.
    pub number: usize,
    /// Stands for all of them.
    pub first: &'r Cause,
    /// All of them, from every target.
    pub causes: Vec<&'r Cause>,
    pub blocked: Vec<&'r Object>,
    /// The targets that wait for the blocked objects.
    pub waiting: Vec<&'r Object>,
    /// Whether it blocks only once the other causes are fixed.
    pub is_latent: bool,
    /// For how many seconds the oldest of its targets has been Terminating.
    pub age: Option<i64>,
}

/// Objects with one cause are told apart if they cannot be freed in the same way.
pub type GroupKey<'r> = (&'r CauseKey, Option<Level>);

pub fn key(cause: &Cause) -> GroupKey<'_> {
    // Any cluster but the report's own is fixed by a command of its own, whatever the level.
    let remedy = cause.remedies.first().filter(|_| cause.context.is_none());
    (&cause.key, remedy.map(|remedy| remedy.level))
}

/// Faults come before benign causes, what blocks now before what will block next, and then the
/// largest group first.
pub fn groups(report: &Report) -> Vec<CauseGroup<'_>> {
    let mut groups: Vec<CauseGroup<'_>> = Vec::new();
    let mut places = HashMap::default();
    let mut seen_blocked = HashSet::default();
    let mut seen_waiting = HashSet::default();
    for target in &report.targets {
        for cause in &target.causes {
            let place = *places.entry(key(cause)).or_insert(groups.len());
            if place == groups.len() {
                groups.push(CauseGroup::starting_with(cause));
            }
            let group = &mut groups[place];
            let blocked = cause.path.last().map_or(&cause.object, |step| &step.object);
            group.is_latent &= cause.latent;
            group.age = group.age.max(target.terminating_for);
            if seen_blocked.insert((place, blocked)) {
                group.blocked.push(blocked);
            }
            group.causes.push(cause);
            if target.object != *blocked && seen_waiting.insert((place, &target.object)) {
                group.waiting.push(&target.object);
            }
        }
    }
    groups.sort_by_key(|group| {
        (
            group.first.is_benign(),
            group.is_latent,
            Reverse(group.blocked.len()),
        )
    });
    for (group, number) in groups.iter_mut().zip(1..) {
        group.number = number;
    }
    groups
}

impl<'r> CauseGroup<'r> {
    fn starting_with(first: &'r Cause) -> Self {
        Self {
            number: 0,
            first,
            causes: Vec::new(),
            blocked: Vec::new(),
            waiting: Vec::new(),
            is_latent: true,
            age: None,
        }
    }

    /// `[2]`
    pub fn mark(&self) -> String {
        format!("[{}]", self.number)
    }
}

/// `[1], [2] and [4]`
pub fn marks<'g>(groups: impl IntoIterator<Item = &'g CauseGroup<'g>>) -> String {
    some_of(groups.into_iter().map(CauseGroup::mark), 6)
}
