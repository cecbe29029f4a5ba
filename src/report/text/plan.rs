//! The plan that somebody is to agree to. It opens with the cluster, the data that is destroyed and
//! the namespaces that are touched. Every target, volume and object with a third party's finalizer
//! is named; only the rest is cut.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::page::{BAD, PLAIN, Page, STRONG, TextStyle};
use super::steps::{self, Telling};
use super::{account, losses, small_print};
use crate::report::wire::{
    FixReport, ImpactItem, LossCertainty, LossKind, Object, Step, StepOutcome, Warning,
};
use crate::text::{count, some_of};

/// How many of the objects that cost least are named, before they are only counted.
const MOST_ORDINARY: usize = 10;
const MOST_WARNINGS: usize = 3;

pub fn plan(fix: &FixReport, style: TextStyle) -> String {
    let mut page = Page::new(style);
    write(&mut page, fix);
    account::notes(&mut page, "Stays behind: ", &fix.will_stay);
    page.paragraph();
    page.finish()
}

pub fn write(page: &mut Page, fix: &FixReport) {
    page.prose(
        0,
        &[
            (&format!("Plan {}", fix.hash), STRONG),
            (&format!(" for {}", cluster(fix)), PLAIN),
        ],
    );
    let warnings: Vec<&Warning> = fix.warnings.iter().collect();
    for warning in &warnings {
        if let Some(data) = &warning.data_at_risk {
            page.prose(
                0,
                &[
                    ("Data at risk: ", BAD),
                    (&format!("{data} would be destroyed."), PLAIN),
                ],
            );
        }
    }
    touched_namespaces(page, &fix.impact);
    steps::list(page, fix, Telling::Beforehand);

    page.paragraph();
    side_effects(page, fix);
    let finalizers: BTreeSet<&str> = fix
        .may_destroy_more
        .iter()
        .map(|note| note.summary.as_str())
        .collect();
    if !finalizers.is_empty() {
        let names = some_of(finalizers, usize::MAX);
        page.say(
            0,
            &format!("The controller for {names} may destroy more, in the cluster or outside it."),
        );
    }
    small_print::warnings(page, &warnings, MOST_WARNINGS);
    small_print::gaps(page, &fix.gaps);
}

/// All of the impact that the steps have not named.
fn side_effects(page: &mut Page, fix: &FixReport) {
    // A step that removes a finalizer has named the object that then goes.
    let is_planned_delete = |step: &&Step| {
        (step.is_teardowns_delete() || step.finalizer.is_some())
            && step.outcome == StepOutcome::Planned
    };
    let deleted: HashSet<&Object> = fix
        .steps
        .iter()
        .filter(is_planned_delete)
        .map(|step| &step.object)
        .collect();
    let written_to: HashSet<&Object> = fix.steps.iter().map(|step| &step.object).collect();
    let is_named = |item: &ImpactItem| {
        deleted.contains(&item.object) || (item.target && written_to.contains(&item.object))
    };
    for (certainty, heading) in [
        (LossCertainty::Surely, "This will also be deleted: "),
        (
            LossCertainty::WithUninstall,
            "helm uninstall will then delete: ",
        ),
        (LossCertainty::Possibly, "This may also be deleted: "),
    ] {
        let items = fix
            .impact
            .iter()
            .filter(|item| item.goes == certainty && !is_named(item));
        // A target is always named, however little its loss costs.
        let weigh = |item: &ImpactItem| {
            if item.target {
                item.loses.max(LossKind::Vital)
            } else {
                item.loses
            }
        };
        let items = items.map(|item| (&item.object, weigh(item))).collect();
        losses::list(page, heading, items, LossKind::Vital, MOST_ORDINARY);
    }
}

/// `context prod, server https://…`
pub fn cluster(fix: &FixReport) -> String {
    let context = fix
        .context
        .as_ref()
        .map(|context| format!("context {context}, "))
        .unwrap_or_default();
    format!("{context}server {}", fix.server)
}

/// `It can delete 3 objects in shop and 1 cluster-scoped object.`
fn touched_namespaces(page: &mut Page, impact: &[ImpactItem]) {
    let mut objects: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    let mut by_context: BTreeMap<&str, usize> = BTreeMap::new();
    for ImpactItem { object, .. } in impact {
        match &object.context {
            Some(context) => *by_context.entry(context).or_default() += 1,
            None => *objects.entry(object.own_namespace()).or_default() += 1,
        }
    }
    let outside = objects
        .remove(&None)
        .map(|number| count(number, "cluster-scoped object"));
    let inside = objects.iter().map(|(name, number)| {
        format!(
            "{} in {}",
            count(*number, "object"),
            name.unwrap_or_default()
        )
    });
    if !impact.is_empty() {
        page.say(
            0,
            &format!(
                "It can delete {}.",
                some_of(inside.chain(outside), usize::MAX)
            ),
        );
    }
    for (context, number) in by_context {
        let objects = count(number, "object");
        page.say(
            0,
            &format!("Its clean-ups can delete {objects} on {context}, of which no copy is kept."),
        );
    }
}
