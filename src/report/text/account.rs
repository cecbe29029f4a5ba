//! What a fix or a teardown has done. The steps come before the verdict, and what went and what
//! stays after it.

use std::collections::BTreeMap;

use super::page::{BAD, CAUTION, PLAIN, Page};
use super::plan::{self, by_kind, by_name, cluster};
use super::steps::{self, Telling};
use crate::report::wire::{Account, FixReport, LossKind, Object, ObjectNote, StepOutcome};
use crate::text::some_of;

/// `why_nothing` completes the sentence of a run that writes nothing.
pub fn before_the_verdict(page: &mut Page, fix: &FixReport, why_nothing: &str) {
    let shows_its_plan = fix.dry_run && !fix.steps.is_empty();
    if shows_its_plan {
        plan::write(page, fix);
        page.paragraph();
        let hash = &fix.hash;
        page.say(
            0,
            &format!("Nothing was written. --plan {hash} in place of --dry-run carries out this plan, or nothing."),
        );
    } else if fix.steps.is_empty() && fix.impact.iter().any(|loss| loss.object.uid.is_some()) {
        // With no step to agree to, this is the only word of what Helm, or a deletion that is under
        // way, takes.
        plan::write(page, fix);
    } else {
        page.say(0, &format!("On {}:", cluster(fix)));
        if fix.journal.is_some()
            || fix
                .steps
                .iter()
                .any(|step| step.outcome != StepOutcome::Planned)
        {
            steps::list(page, fix, Telling::Afterwards);
        }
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
        None if !shows_its_plan => page.say(0, &format!("Nothing was written{why_nothing}")),
        None => {}
    }
    page.paragraph();
}

fn what_the_journal_holds(fix: &FixReport) -> String {
    let unread = some_of(fix.journal_lacks.iter().map(|object| &object.label), 3);
    let lacks = [
        Some("what Kubernetes makes by itself".to_owned()),
        fix.journal_lacks_secrets
            .then(|| "the values of Secrets".to_owned()),
        (!unread.is_empty()).then(|| format!("what could not be read ({unread})")),
    ];
    let secrets = if fix.journal_holds_secrets {
        " It holds a Secret's data."
    } else {
        ""
    };
    format!(
        "The journal has the objects as they were, without {}.{secrets}",
        some_of(lacks.into_iter().flatten(), 3)
    )
}

/// Only the list of what went as planned is ever cut short.
pub fn after_the_verdict(page: &mut Page, account: &Account, fix: &FixReport) {
    page.paragraph();
    if !account.deleted.is_empty() {
        page.say(0, &format!("Gone: {}.", by_kind(account.deleted.iter())));
        let is_weighty =
            |cost| matches!(cost, LossKind::Vital | LossKind::Data) || page.look.everything;
        let weighty: foldhash::HashSet<&Object> = fix
            .impact
            .iter()
            .filter(|loss| is_weighty(loss.loses))
            .map(|loss| &loss.object)
            .collect();
        let names = by_name(
            account
                .deleted
                .iter()
                .filter(|object| weighty.contains(object)),
        );
        if !names.is_empty() {
            page.say(2, &format!("among them: {names}"));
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
            "came back: ",
            &account.came_back,
            "something makes it anew; stop that first, and run this again",
        ),
        (
            "went unannounced: ",
            &account.unannounced,
            "no plan had it, which is a bug; please report it",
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
    remarks(page, "clean-up skipped: ", &account.skipped_clean_up);
    remarks(page, "stays behind: ", &account.stays_behind);
    if let Some(next) = &account.next {
        page.paragraph();
        page.say(0, "Then let Helm delete the rest:");
        page.command(2, next);
    }
}

/// One line for all the objects of which the same is said.
pub fn remarks(page: &mut Page, label: &str, remarks: &[ObjectNote]) {
    let mut alike: BTreeMap<&str, Vec<&Object>> = BTreeMap::new();
    remarks.iter().for_each(|remark| {
        alike
            .entry(&remark.summary)
            .or_default()
            .push(&remark.object)
    });
    for (summary, objects) in alike {
        page.prose(
            0,
            &[
                (label, CAUTION),
                (
                    &format!("{}: {summary}", by_name(objects.into_iter())),
                    PLAIN,
                ),
            ],
        );
    }
}
