//! A fix: its plan beforehand, and what became of each step.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::page::{BAD, CAUTION, FAINT, GOOD, Look, PLAIN, Page, STRONG};
use super::{Folding, gaps, warnings};
use crate::change::Change;
use crate::report::wire::{Fix, Level, Object, Outcome, Step, Teardown};
use crate::text::some_of;

/// More steps of one kind than this are told as one.
const MOST_ALIKE: usize = 3;

pub fn plan(fix: &Fix, look: Look) -> String {
    let mut page = Page::new(look);
    write_plan(&mut page, fix);
    page.gap();
    page.finish()
}

fn write_plan(page: &mut Page, fix: &Fix) {
    let context = fix.context.as_ref().map(|context| format!("context {context}, ")).unwrap_or_default();
    page.prose(0, &[(&format!("Plan {}", fix.hash), STRONG), (&format!(" for {context}server {}", fix.server), PLAIN)]);
    list(page, fix, true);
    if !fix.also_deleted.is_empty() {
        page.gap();
        let (weighty, others): (Vec<&Object>, Vec<&Object>) =
            fix.also_deleted.iter().partition(|object| is_weighty(object));
        let shown = page.limit(10).saturating_add(weighty.len());
        let names = some_of(weighty.into_iter().chain(others).map(|object| &object.label), shown);
        page.prose(0, &[("This will also be deleted as a result: ", CAUTION), (&names, PLAIN)]);
    }
    warnings(page, fix.warnings.iter(), Folding::NotVolumes);
    gaps(page, &fix.gaps);
}

/// These are never folded into a count.
fn is_weighty(object: &Object) -> bool {
    ["PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"]
        .contains(&object.kind.as_str())
}

/// `why_nothing` completes the sentence of a fix that writes nothing.
pub fn account(page: &mut Page, fix: &Fix, why_nothing: &str) {
    if fix.dry_run && !fix.steps.is_empty() {
        write_plan(page, fix);
        page.gap();
        page.say(
            0,
            &format!(
                "Nothing was written. --plan {} in place of --dry-run carries out this plan, or nothing.",
                fix.hash
            ),
        );
    } else if fix.journal.is_some() || fix.steps.iter().any(|step| step.outcome != Outcome::Planned) {
        list(page, fix, false);
    }
    page.gap();
    if let Some(stopped) = &fix.stopped {
        page.prose(0, &[("Stopped: ", CAUTION), (stopped, PLAIN)]);
    }
    match &fix.journal {
        Some(journal) => {
            let secret = if fix.journal_holds_secrets { " It holds a Secret's data." } else { "" };
            page.say(
                0,
                &format!("A deletion cannot be undone. Each object is in the journal as it was before.{secret}"),
            );
            page.command(2, journal);
        }
        None if !fix.dry_run || fix.steps.is_empty() => page.say(0, &format!("Nothing was written{why_nothing}")),
        None => {}
    }
    page.gap();
}

fn list(page: &mut Page, fix: &Fix, with_costs: bool) {
    let (mut kinds, mut places) = (Vec::<Vec<&Step>>::new(), HashMap::default());
    for step in &fix.steps {
        let place = *places
            .entry((
                step.stage,
                &step.action,
                &step.object.kind,
                &step.finalizer,
                &step.loses,
                step.level,
                step.outcome,
            ))
            .or_insert(kinds.len());
        if place == kinds.len() {
            kinds.push(Vec::new());
        }
        kinds[place].push(step);
    }
    let mut stage = None;
    for alike in kinds {
        if let Some(number) =
            alike.first().and_then(|step| step.stage).filter(|number| stage.replace(*number) != Some(*number))
        {
            let purpose =
                fix.stages.get(number - 1).filter(|_| fix.stages.len() > 1).map(|purpose| format!(": {purpose}"));
            page.prose(0, &[(&format!("Stage {number}{}", purpose.unwrap_or_default()), FAINT)]);
        }
        let may_fold = !alike.iter().any(|step| is_weighty(&step.object) && step.action != Change::Nudge.name());
        let shown = if may_fold && alike.len() > page.limit(MOST_ALIKE) { 1 } else { alike.len() };
        alike.iter().take(shown).for_each(|step| describe(page, step, with_costs));
        page.more(4, alike.len(), shown, "such step");
    }
}

fn describe(page: &mut Page, step: &Step, with_costs: bool) {
    let (mark, style) = match step.outcome {
        // A delete that was asked for is at no fix level, and is anything but safe.
        Outcome::Planned if step.stage.is_some() && step.action == "delete" && step.level == Level::Safe => {
            ("will".to_owned(), CAUTION)
        }
        Outcome::Planned => (step.level.to_string(), if step.level == Level::Safe { GOOD } else { CAUTION }),
        Outcome::Done => ("done".to_owned(), GOOD),
        Outcome::Failed => ("failed".to_owned(), BAD),
        Outcome::NeedsFlags | Outcome::Skipped => ("not taken".to_owned(), FAINT),
    };
    page.prose(2, &[(&format!("{mark}: "), style), (&step.summary, PLAIN)]);
    if step.is_patient && step.outcome == Outcome::Planned {
        page.say(6, "only if it is still held after --stuck-after");
    }
    if let Some(detail) = &step.detail {
        page.say(6, detail);
    }
    if let Some(loses) = step.loses.as_ref().filter(|_| with_costs) {
        page.prose(6, &[("cost: ", CAUTION), (loses, PLAIN)]);
    }
    if let Some(reverse) = &step.reverse {
        page.prose(6, &[("to reverse it:", FAINT)]);
        page.command(8, reverse);
    }
}

/// What went, which clean-up was skipped, and what stays behind. The last two are never cut short.
pub fn ending(page: &mut Page, teardown: &Teardown) {
    page.gap();
    if !teardown.deleted.is_empty() {
        let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
        teardown.deleted.iter().for_each(|object| *kinds.entry(&object.kind).or_default() += 1);
        let everything = page.look.everything;
        let weighty = teardown.deleted.iter().filter(|object| is_weighty(object) || everything);
        page.say(
            0,
            &format!("Gone: {}.", some_of(kinds.iter().map(|(kind, number)| format!("{number} {kind}")), usize::MAX)),
        );
        weighty.for_each(|object| page.say(2, &object.label));
    }
    for (label, remarks) in
        [("clean-up skipped: ", &teardown.skipped_clean_up), ("stays behind: ", &teardown.stays_behind)]
    {
        for remark in remarks {
            page.prose(0, &[(label, CAUTION), (&format!("{}: {}", remark.object.label, remark.summary), PLAIN)]);
        }
    }
    if let Some(next) = &teardown.next {
        page.gap();
        page.say(0, "Then let Helm delete the rest:");
        page.command(2, next);
    }
}
