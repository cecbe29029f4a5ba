//! What a fix or a teardown has done. The steps come before the verdict, and what went and what
//! stays after it.

use std::collections::BTreeMap;

use super::losses::{by_kind, by_name};
use super::page::{BAD, CAUTION, PLAIN, Page};
use super::plan::{self, cluster};
use super::steps::{self, Telling};
use crate::report::wire::{
    Account, FixReport, LossKind, Object, ObjectNote, Report, ReportMode, State, StepOutcome,
};
use crate::text::some_of;

/// `plan_is_on_screen` says that the reader has the plan right above the report.
pub fn before_the_verdict(
    page: &mut Page,
    report: &Report,
    fix: &FixReport,
    plan_is_on_screen: bool,
) {
    let shows_its_plan = fix.dry_run && !fix.steps.is_empty();
    // Empty once the cluster has been named.
    let mut on_cluster = String::new();
    if shows_its_plan {
        plan::write(page, fix);
        page.paragraph();
        let hash = &fix.hash;
        page.say(
            0,
            &format!(
                "Nothing was changed. To run exactly this plan, replace --dry-run \
                              with --plan {hash}."
            ),
        );
    } else if fix.steps.is_empty() && fix.impact.iter().any(|item| item.object.uid.is_some()) {
        // With no step to agree to, nothing else says what Helm, or a deletion that is under way,
        // will delete.
        plan::write(page, fix);
    } else if fix.journal.is_some()
        || fix
            .steps
            .iter()
            .any(|step| step.outcome != StepOutcome::Planned)
    {
        page.say(0, &format!("On {}:", cluster(fix)));
        steps::list(
            page,
            fix,
            if plan_is_on_screen {
                Telling::RightAfterThePlan
            } else {
                Telling::Afterwards
            },
        );
    } else {
        on_cluster = format!(" on {}", cluster(fix));
    }
    page.paragraph();
    if let Some(stopped) = &fix.stopped {
        page.prose(0, &[("Stopped: ", CAUTION), (stopped, PLAIN)]);
    }
    match &fix.journal {
        Some(journal) => {
            page.say(
                0,
                &format!(
                    "A deletion cannot be undone. {}",
                    what_the_journal_holds(fix)
                ),
            );
            page.command(2, journal);
        }
        None if !shows_its_plan => page.say(
            0,
            &format!(
                "Nothing was changed{on_cluster}{}",
                why_nothing_was_changed(report, fix)
            ),
        ),
        None => {}
    }
    page.paragraph();
}

/// Completes the sentence "Nothing was changed".
fn why_nothing_was_changed(report: &Report, fix: &FixReport) -> &'static str {
    let failing = || report.targets.iter().filter(|target| target.fails());
    let is_any = |state| report.targets.iter().any(|target| target.state == state);
    let has_step = |outcome| fix.steps.iter().any(|step| step.outcome == outcome);
    if fix.stopped.is_some() || has_step(StepOutcome::Planned) {
        "."
    } else if has_step(StepOutcome::NeedsFlags) {
        ": these flags allow none of the steps above."
    } else if !fix.steps.is_empty() {
        ": none of the steps above could be done."
    } else if report.mode == ReportMode::Teardown {
        let are_all_gone = !report.targets.is_empty()
            && report
                .targets
                .iter()
                .all(|target| target.state == State::Gone);
        if are_all_gone {
            ": every target is gone already."
        } else {
            "."
        }
    } else if failing().any(|target| !target.causes.is_empty()) {
        ": --fix has no step for what blocks this."
    } else if failing().next().is_some() || is_any(State::Unknown) {
        ": too little could be read to know what to fix."
    } else if is_any(State::Terminating) || !report.terminating.is_empty() {
        ": nothing is stuck so far. --stuck-after=0s counts every deletion as stuck."
    } else if is_any(State::Live) {
        ": --fix only finishes a deletion, and never starts one."
    } else {
        ": nothing is stuck."
    }
}

fn what_the_journal_holds(fix: &FixReport) -> String {
    let unread = some_of(fix.journal_lacks.iter().map(|object| &object.label), 3);
    let lacks = [
        Some("those that Kubernetes recreates".to_owned()),
        fix.journal_lacks_secrets
            .then(|| "the values of Secrets".to_owned()),
        (!unread.is_empty()).then(|| format!("what could not be read ({unread})")),
        fix.impact
            .iter()
            .any(|item| item.object.context.is_some())
            .then(|| "those in another cluster".to_owned()),
    ];
    let secrets = if fix.journal_holds_secrets {
        " It contains the values of Secrets."
    } else {
        ""
    };
    format!(
        "This journal has a copy of each object, except {}.{secrets}",
        some_of(lacks.into_iter().flatten(), 4)
    )
}

/// Only the list of what went as planned is ever cut short.
pub fn after_the_verdict(page: &mut Page, account: &Account, fix: &FixReport) {
    page.paragraph();
    if !account.deleted.is_empty() {
        page.say(0, &format!("Gone: {}.", by_kind(account.deleted.iter())));
        let is_worth_naming =
            |cost| matches!(cost, LossKind::Vital | LossKind::Data) || page.style.everything;
        let worth_naming: foldhash::HashSet<&Object> = fix
            .impact
            .iter()
            .filter(|loss| is_worth_naming(loss.loses))
            .map(|loss| &loss.object)
            .collect();
        let names = by_name(
            account
                .deleted
                .iter()
                .filter(|object| worth_naming.contains(object)),
        );
        if !names.is_empty() {
            page.say(2, &format!("Among them: {names}"));
        }
    }
    if !account.unfinished.is_empty() {
        page.prose(
            0,
            &[
                ("Still there: ", CAUTION),
                (&format!("{}.", by_kind(account.unfinished.iter())), PLAIN),
            ],
        );
    }
    for (label, objects, advice) in [
        (
            "Recreated: ",
            &account.came_back,
            "stop whatever recreates this, and run the same command again",
        ),
        (
            "Deleted, though in no plan: ",
            &account.unannounced,
            "this is a bug; please report it",
        ),
    ] {
        if !objects.is_empty() {
            page.prose(
                0,
                &[
                    (label, BAD),
                    (&format!("{}: {advice}", by_name(objects.iter())), PLAIN),
                ],
            );
        }
    }
    notes(page, "Clean-up skipped: ", &account.skipped_clean_up);
    notes(page, "Stays behind: ", &account.stays_behind);
    if let Some(next) = &account.next {
        page.paragraph();
        page.say(0, "Then let Helm delete the rest:");
        page.command(2, next);
    }
}

/// One line for all the objects of which the same is said.
pub fn notes(page: &mut Page, label: &str, notes: &[ObjectNote]) {
    let mut alike: BTreeMap<&str, Vec<&ObjectNote>> = BTreeMap::new();
    for note in notes {
        alike.entry(&note.summary).or_default().push(note);
    }
    for (summary, notes) in alike {
        let names = by_name(notes.iter().map(|note| &note.object));
        page.prose(
            0,
            &[(label, CAUTION), (&format!("{names}: {summary}"), PLAIN)],
        );
        for note in notes {
            if let Some(id) = note.external.first() {
                page.row(&[(
                    &format!("  {} has the {} {}", note.object.label, id.label, id.value),
                    PLAIN,
                )]);
            }
        }
    }
}
