//! The steps of a fix or a teardown: beforehand with their costs, and afterwards with what became
//! of them.

use foldhash::HashMap;

use super::page::{BAD, CAUTION, FAINT, GOOD, PLAIN, Page};
use super::plan::by_name;
use crate::report::wire::{FixReport, Level, Step, StepOutcome};

/// Of more steps of one kind than this, only the first is told in full.
const MOST_ALIKE: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Telling {
    /// Somebody is to agree to them, so every object is named.
    Beforehand,
    Afterwards,
}

pub fn list(page: &mut Page, fix: &FixReport, telling: Telling) {
    let (mut kinds, mut places) = (Vec::<Vec<&Step>>::new(), HashMap::default());
    for step in &fix.steps {
        let fails_its_dry_run = step.outcome == StepOutcome::Planned
            && step.detail.as_ref().is_some_and(|it| it.contains("fails"));
        let what = (
            &step.action,
            &step.object.kind,
            &step.finalizer,
            &step.loses,
            step.level,
            step.only_if_still_held,
        );
        let place = *places
            .entry((step.stage, what, step.outcome, fails_its_dry_run))
            .or_insert(kinds.len());
        if place == kinds.len() {
            kinds.push(Vec::new());
        }
        kinds[place].push(step);
    }
    let mut stage = None;
    for alike in kinds {
        if let Some(number) = alike
            .first()
            .and_then(|step| step.stage)
            .filter(|number| stage.replace(*number) != Some(*number))
        {
            let purpose = fix
                .stages
                .get(number - 1)
                .filter(|_| fix.stages.len() > 1)
                .map(|purpose| format!(": {purpose}"));
            page.prose(
                0,
                &[(
                    &format!("Stage {number}{}", purpose.unwrap_or_default()),
                    FAINT,
                )],
            );
        }
        let has_reverse = alike
            .iter()
            .any(|step| step.reverse.is_some() && step.action == "delete");
        let (told, others) =
            alike.split_at(if alike.len() > page.limit(MOST_ALIKE) && !has_reverse {
                1
            } else {
                alike.len()
            });
        told.iter().for_each(|step| describe(page, step, telling));
        match telling {
            _ if others.is_empty() => {}
            Telling::Beforehand => {
                let names = by_name(others.iter().map(|step| &step.object));
                page.say(
                    4,
                    &format!("and the same for {} more: {names}", others.len()),
                );
            }
            Telling::Afterwards => page.more(4, alike.len(), told.len(), "such step"),
        }
    }
}

fn describe(page: &mut Page, step: &Step, telling: Telling) {
    let (mark, style) = match step.outcome {
        // A delete that was asked for is at no fix level, and is anything but safe.
        StepOutcome::Planned
            if step.stage.is_some() && step.action == "delete" && step.level == Level::Safe =>
        {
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
        page.say(6, "only if it is still held after --stuck-after");
    }
    if let Some(detail) = &step.detail {
        page.say(6, detail);
    }
    if let Some(loses) = step
        .loses
        .as_ref()
        .filter(|_| telling == Telling::Beforehand)
    {
        page.prose(6, &[("cost: ", CAUTION), (loses, PLAIN)]);
    }
    if let Some(reverse) = &step.reverse {
        page.prose(6, &[("to reverse it:", FAINT)]);
        page.command(8, reverse);
    }
}
