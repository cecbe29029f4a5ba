//! The steps of a fix or a teardown: beforehand with their costs, and afterwards with what became
//! of them.

use foldhash::HashMap;

use super::losses::by_name;
use super::page::{BAD, CAUTION, FAINT, GOOD, PLAIN, Page};
use crate::report::wire::{FixReport, Level, Step, StepOutcome};
use crate::text::count;

/// Of more steps of one kind than this, only the first is told in full.
const MOST_ALIKE: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Telling {
    /// Somebody is to agree to the steps, so every object is named.
    Beforehand,
    Afterwards,
    /// The plan is still on the screen, so the steps that were done as it said are only counted.
    RightAfterThePlan,
}

pub fn list(page: &mut Page, fix: &FixReport, telling: Telling) {
    let is_no_news = |step: &&Step| {
        telling == Telling::RightAfterThePlan
            && step.was_in_plan
            && step.outcome == StepOutcome::Done
            && step.reverse.is_none()
            && step.detail.is_none()
    };
    let (as_planned, news): (Vec<&Step>, Vec<&Step>) = fix.steps.iter().partition(is_no_news);
    if !as_planned.is_empty() {
        page.prose(
            2,
            &[
                ("done: ", GOOD),
                (
                    &format!("{}, as planned", count(as_planned.len(), "step")),
                    PLAIN,
                ),
            ],
        );
    }
    let mut stage = None;
    for alike in grouped(&news) {
        let own_stage = alike.first().and_then(|step| step.stage);
        if let Some(number) = own_stage.filter(|_| own_stage != stage && fix.stages.len() > 1) {
            stage = own_stage;
            let purpose = fix.stages.get(number - 1);
            let purpose = purpose
                .map(|purpose| format!(": {purpose}"))
                .unwrap_or_default();
            page.prose(0, &[(&format!("Stage {number}{purpose}"), FAINT)]);
        }
        // Each command that recreates an object is needed, so those steps are never folded.
        let can_recreate = alike
            .iter()
            .any(|step| step.reverse.is_some() && step.is_delete);
        let is_folded = alike.len() > page.limit(MOST_ALIKE) && !can_recreate;
        let (told, others) = alike.split_at(if is_folded { 1 } else { alike.len() });
        for step in told {
            describe(page, step, telling);
        }
        if is_folded && telling == Telling::Beforehand {
            let names = by_name(others.iter().map(|step| &step.object));
            page.say(
                4,
                &format!("and the same for {} more: {names}", others.len()),
            );
        } else {
            page.more(4, alike.len(), told.len(), "such step");
        }
    }
}

/// Steps are alike if they differ only in their object.
fn grouped<'s>(steps: &[&'s Step]) -> Vec<Vec<&'s Step>> {
    let mut groups: Vec<Vec<&Step>> = Vec::new();
    let mut places = HashMap::default();
    for step in steps {
        let fails_its_dry_run = step.outcome == StepOutcome::Planned
            && step
                .detail
                .as_ref()
                .is_some_and(|detail| detail.contains("fails"));
        let write = (
            &step.action,
            &step.object.kind,
            &step.finalizer,
            &step.loses,
        );
        let conditions = (
            step.stage,
            step.level,
            step.only_if_still_held,
            step.outcome,
            fails_its_dry_run,
        );
        let place = *places.entry((write, conditions)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(step);
    }
    groups
}

fn describe(page: &mut Page, step: &Step, telling: Telling) {
    let (mark, style) = match step.outcome {
        // A delete that the user asked for needs no flag, but to call it "safe" would mislead.
        StepOutcome::Planned if step.is_teardowns_delete() && step.level == Level::Safe => {
            ("will".to_owned(), CAUTION)
        }
        StepOutcome::Planned => (
            step.level.to_string(),
            if step.level == Level::Safe {
                GOOD
            } else {
                CAUTION
            },
        ),
        StepOutcome::Done => ("done".to_owned(), GOOD),
        StepOutcome::Failed => ("failed".to_owned(), BAD),
        StepOutcome::NeedsFlags | StepOutcome::Skipped => ("not taken".to_owned(), FAINT),
    };
    page.prose(2, &[(&format!("{mark}: "), style), (&step.summary, PLAIN)]);
    if step.only_if_still_held && step.outcome == StepOutcome::Planned {
        page.say(
            6,
            "only if its controller has not finished after --stuck-after",
        );
    }
    if let Some(detail) = &step.detail {
        page.say(6, detail);
    }
    if let Some(loses) = step
        .loses
        .as_ref()
        .filter(|_| telling == Telling::Beforehand)
    {
        page.prose(6, &[("Risk: ", CAUTION), (loses, PLAIN)]);
    }
    if let Some(reverse) = &step.reverse {
        page.prose(6, &[("To undo it:", FAINT)]);
        page.command(8, reverse);
    }
}
