//! What to run next.

use super::groups::{CauseGroup, key};
use super::page::{PLAIN, Page, STRONG};
use super::{MOST_CAUSES, headline};
use crate::causes::Level;
use crate::change::quote;
use crate::plan::SuggestedFix;
use crate::report::wire::{FixReport, Report, ReportMode, State, StepOutcome, Target};

/// What the text report knows of the run, besides its result.
#[derive(Default)]
pub struct RunFlags {
    pub suggestion: SuggestedFix,
    /// A flag of this run that does not go with `--fix`.
    pub in_place_of: Option<&'static str>,
    /// The flags with which another question reads the same cluster or files, and judges alike.
    pub flags: Vec<String>,
}

pub fn step(page: &mut Page, report: &Report, run: &RunFlags) {
    page.paragraph();
    if report.is_one_namespace && report.targets.is_empty() {
        page.say(
            0,
            "Add -A to look in all namespaces, or -n NAME to look in another.",
        );
    }
    let mut instead = run
        .in_place_of
        .map(|flag| format!(" in place of {flag}"))
        .unwrap_or_default();
    // The current context may be another than the snapshot's.
    if let Some(context) = report.context.as_ref().filter(|_| report.is_replay) {
        instead = format!("{instead} (in the context {context})");
    }
    match &run.suggestion {
        SuggestedFix::Nothing => {}
        SuggestedFix::Steps { level, mends_all } => {
            let flags = if *level == Level::Safe {
                "--fix"
            } else {
                "--fix --force"
            };
            let aim = if *mends_all {
                "do this"
            } else {
                "do part of this"
            };
            let advice = format!("Run again with {flags}{instead} to {aim}.");
            page.prose(
                0,
                &[
                    (&advice, STRONG),
                    (" It shows its plan and asks first.", PLAIN),
                ],
            );
        }
        SuggestedFix::HeldBack(why) => page.say(
            0,
            &format!("--fix would hold this back, even with --force: {why}."),
        ),
        SuggestedFix::Override(finalizers) => {
            let named: Vec<String> = finalizers
                .iter()
                .map(|name| format!("--finalizer {}", quote(name)))
                .collect();
            let advice = "--fix has no harmless step for this. Only as a last resort, and at the cost given,";
            page.say(0, &format!("{advice} run again with this{instead}:"));
            page.command(2, &format!("--fix --force {}", named.join(" ")));
        }
        SuggestedFix::Unexamined => {
            page.say(
                0,
                &format!("To see what a fix could do, give --fix --force --dry-run{instead}."),
            );
        }
    }
}

/// A command that explains the first of the causes that were not told.
pub fn way_to_the_rest(
    page: &mut Page,
    report: &Report,
    groups: &[CauseGroup<'_>],
    run: &RunFlags,
) {
    let shown = page.limit(MOST_CAUSES);
    page.paragraph();
    page.more(0, groups.len(), shown, "cause");
    let Some(untold) = groups
        .get(shown)
        .filter(|_| report.mode == ReportMode::Diagnosis && report.targets.len() > 1)
    else {
        return;
    };
    let has_it = |target: &&Target| {
        target
            .causes
            .iter()
            .any(|cause| key(cause) == key(untold.first))
    };
    let Some(target) = report
        .targets
        .iter()
        .filter(has_it)
        .min_by_key(|target| target.causes.len())
    else {
        return;
    };
    let object = &target.object;
    let mut words = vec!["kubectl", "why-stuck", &object.handle];
    words.extend(
        object
            .namespace
            .iter()
            .flat_map(|namespace| ["-n", namespace]),
    );
    words.extend(run.flags.iter().map(String::as_str));
    if headline::distinct_causes(target) > MOST_CAUSES {
        words.extend(["-v", "1"]);
    }
    page.say(0, &format!("Or ask about one object. For [{}]:", shown + 1));
    page.command(
        2,
        &words.into_iter().map(quote).collect::<Vec<_>>().join(" "),
    );
}

/// Completes "Nothing was written".
pub fn why_nothing_was_written(report: &Report, fix: &FixReport) -> &'static str {
    let failing = || report.targets.iter().filter(|target| target.fails());
    let is_any = |state| report.targets.iter().any(|target| target.state == state);
    let has_step = |outcome| fix.steps.iter().any(|step| step.outcome == outcome);
    if fix.stopped.is_some() || has_step(StepOutcome::Planned) {
        "."
    } else if has_step(StepOutcome::NeedsFlags) {
        ": no step is allowed with these flags. Each says above what it needs."
    } else if !fix.steps.is_empty() {
        ": no step could be taken. Each says above why not."
    } else if report.mode == ReportMode::Teardown {
        if !report.targets.is_empty()
            && report
                .targets
                .iter()
                .all(|target| target.state == State::Gone)
        {
            ": every target is gone already."
        } else {
            "."
        }
    } else if failing().any(|target| !target.causes.is_empty()) {
        ": --fix has no step for what holds this. What you can do by hand is below."
    } else if failing().next().is_some() || is_any(State::Unknown) {
        ": too little could be read to know what to mend."
    } else if is_any(State::Terminating) || !report.terminating.is_empty() {
        ": nothing is stuck so far. --stuck-after 0s counts every deletion as stuck."
    } else if is_any(State::Live) {
        ": --fix only finishes a deletion, and never begins one."
    } else {
        ": nothing was found that is stuck."
    }
}
