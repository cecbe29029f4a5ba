//! The report as Markdown, for a pull request's comment or a job's summary.

mod page;

use foldhash::HashSet;

use self::page::MarkdownPage;
use super::text::groups::{CauseGroup, groups};
use super::text::headline;
use super::wire::{Level, Object, ObjectNote, Remedy, Report, Warning};
use crate::text::{capitalised, some_of};

pub fn render(report: &Report, everything: bool) -> String {
    let mut page = MarkdownPage::new(everything);
    page.heading(3, &headline(report));

    // The order is that of weight, as the end may be cut off.
    let mut seen = HashSet::default();
    let warnings = report
        .all_warnings()
        .filter(|it| seen.insert((&it.code, &it.object)));
    let (of_data, others): (Vec<&Warning>, Vec<&Warning>) =
        warnings.partition(|it| it.is_of_lost_data);
    page.section("Data at risk", "warning", of_data.into_iter().map(warning));
    page.some_of(groups(report), "cause", |page, group| cause(page, &group));
    let gaps = report.gaps.iter().map(|gap| capitalised(&gap.sentence));
    page.section("Could not be read", "gap", gaps);
    order(&mut page, report);
    leftovers(&mut page, report);
    run(&mut page, report);
    page.section("Warnings", "warning", others.into_iter().map(warning));

    let of_run = report.any_account().map(|account| &account.stays_behind);
    let staying = report.stays_behind.iter().chain(of_run).flatten();
    page.section("Stays behind", "object", staying.map(note));
    for (heading, objects) in [
        ("Would be deleted", &report.would_delete),
        ("May be deleted", &report.may_delete),
    ] {
        let mut objects: Vec<&Object> = objects.iter().flatten().collect();
        objects.sort_by_key(|object| std::cmp::Reverse(report.predicted_losses.get(object)));
        page.section(
            heading,
            "object",
            objects.iter().map(|object| object.label.clone()),
        );
    }
    let notes = report
        .notes
        .iter()
        .filter(|note| everything || !note.is_aside);
    page.section("Notes", "note", notes.map(|note| note.text.clone()));
    page.finish()
}

/// The object, with its file if it has one.
fn located(object: &Object) -> String {
    let place = object.place().map(|place| format!(" ({place})"));
    format!("{}{}", object.label, place.unwrap_or_default())
}

fn warning(warning: &Warning) -> String {
    format!(
        "{}: {}: {}",
        warning.code,
        located(&warning.object),
        warning.statement
    )
}

fn note(note: &ObjectNote) -> String {
    let id = note.external.first().map(|id| format!(" ({id})"));
    format!(
        "{}: {}{}",
        note.object.label,
        note.summary,
        id.unwrap_or_default()
    )
}

fn cause(page: &mut MarkdownPage, group: &CauseGroup<'_>) {
    let cause = group.first;
    let doubt = if cause.is_certain() { "" } else { " (likely)" };
    page.heading(4, &format!("{}{doubt}: {}", cause.code, cause.summary));
    if !group.blocked.contains(&&cause.object) {
        page.item(&format!("At fault: {}", located(&cause.object)));
    }
    page.some_of(&group.blocked, "object", |page, object| {
        page.item(&format!("Blocks {}", located(object)))
    });
    if !group.waiting.is_empty() {
        let waiting = some_of(group.waiting.iter().map(|object| &object.label), 5);
        page.item(&format!("And so it blocks {waiting}"));
    }
    page.some_of(&cause.evidence, "sign", |page, line| {
        page.item(&line.to_string())
    });

    // A ready-made last resort is how clean-up gets skipped by habit.
    let remedies = cause
        .remedies
        .iter()
        .filter(|remedy| remedy.level != Level::Override);
    for (place, each) in remedies.enumerate() {
        let lead = if each.is_next_step {
            "Then"
        } else if place == 0 {
            "To mend it:"
        } else {
            "Or"
        };
        remedy(page, lead, each);
    }
}

/// What `--fix` would do is not given as a command, since that comes with no plan and no guard.
fn remedy(page: &mut MarkdownPage, lead: &str, remedy: &Remedy) {
    let by_fix = match remedy.level {
        Level::Safe => ", as --fix does",
        Level::Force => ", as --fix --force does",
        Level::Override | Level::Manual => "",
    };
    let risk = remedy
        .loses
        .as_ref()
        .map(|loses| format!(" Risk: {loses}."));
    page.item(&format!(
        "{lead} {}{by_fix}.{}",
        remedy.summary,
        risk.unwrap_or_default()
    ));
    if let Some(command) = remedy
        .command
        .as_ref()
        .filter(|_| remedy.level == Level::Manual)
    {
        page.command(command);
    }
}

fn order(page: &mut MarkdownPage, report: &Report) {
    if report.has_order() {
        page.heading(4, "An order that works");
    }
    for stage in report.order.iter().flatten() {
        page.item(&format!("Delete {}:", stage.summary));
        stage
            .commands
            .iter()
            .for_each(|command| page.command(command));
    }
}

fn leftovers(page: &mut MarkdownPage, report: &Report) {
    for alike in report
        .all_leftovers()
        .chunk_by(|one, next| one.code == next.code)
    {
        let lines = alike.iter().map(|leftover| {
            let ids: String = leftover
                .external
                .iter()
                .map(|id| format!("; {id}"))
                .collect();
            format!("{}: {}{ids}", leftover.object.label, leftover.summary)
        });
        page.section(&alike[0].code, "object", lines);
    }
}

/// The steps of a fix or a teardown, and what came of them.
fn run(page: &mut MarkdownPage, report: &Report) {
    let Some(fix) = &report.fix else { return };
    page.section("Stopped", "reason", fix.stopped.clone());
    let steps = fix.steps.iter().map(|step| {
        let detail = step.detail.as_ref().map(|detail| format!(" ({detail})"));
        format!(
            "{}: {}{}",
            step.outcome,
            step.summary,
            detail.unwrap_or_default()
        )
    });
    page.section(
        &format!("Plan {} for {}", fix.hash, fix.server),
        "step",
        steps,
    );
    let of_data = fix
        .warnings
        .iter()
        .filter(|warning| warning.is_of_lost_data);
    page.section(
        "Data that the plan destroys",
        "warning",
        of_data.map(warning),
    );
    let also = fix.also_deleted.iter().map(|object| object.label.clone());
    page.section("Deleted along with the targets", "object", also);
    let skipped = report
        .any_account()
        .into_iter()
        .flat_map(|account| &account.skipped_clean_up);
    page.section("Clean-up skipped", "object", skipped.map(note));
}
