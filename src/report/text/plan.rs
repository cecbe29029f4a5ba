//! The plan that somebody is to agree to. It opens with the cluster, the data that is destroyed and
//! the namespaces that are touched. Every target, volume and object with a third party's finalizer
//! is named; only the rest is cut.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::page::{BAD, CAUTION, PLAIN, Page, STRONG, TextStyle};
use super::steps::{self, Telling};
use super::{account, gaps, warnings};
use crate::causes::WarningKind;
use crate::report::wire::{
    FixReport, ImpactItem, LossCertainty, LossKind, Object, StepOutcome, Warning,
};
use crate::text::{count, some_of};

/// How many of the objects that cost least are named, before they are only counted.
const MOST_ORDINARY: usize = 10;

pub fn plan(fix: &FixReport, look: TextStyle) -> String {
    let mut page = Page::new(look);
    write(&mut page, fix);
    account::remarks(&mut page, "stays behind: ", &fix.will_stay);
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
    let is_about_data =
        |warning: &&Warning| warning.code == WarningKind::VolumeDestroyed.to_string();
    for Warning {
        code,
        object,
        summary,
    } in fix.warnings.iter().filter(is_about_data)
    {
        page.prose(
            0,
            &[
                (&format!("warning {code}: "), BAD),
                (&format!("{}: {summary}", object.label), PLAIN),
            ],
        );
    }
    touched_namespaces(page, &fix.impact);
    steps::list(page, fix, Telling::Beforehand);

    page.paragraph();
    let deletes = fix
        .steps
        .iter()
        .filter(|step| step.action == "delete" && step.outcome == StepOutcome::Planned);
    let deleted: HashSet<&Object> = deletes
        .filter(|step| step.stage.is_some())
        .map(|step| &step.object)
        .collect();
    let written_to: HashSet<&Object> = fix.steps.iter().map(|step| &step.object).collect();
    let is_told = |loss: &ImpactItem| {
        deleted.contains(&loss.object) || (loss.target && written_to.contains(&loss.object))
    };
    for (fate, heading) in [
        (
            LossCertainty::Surely,
            "This will also be deleted as a result: ",
        ),
        (
            LossCertainty::WithUninstall,
            "The uninstall will then delete: ",
        ),
        (LossCertainty::Possibly, "This may be deleted too: "),
    ] {
        results(
            page,
            heading,
            fix.impact
                .iter()
                .filter(|loss| loss.goes == fate && !is_told(loss))
                .collect(),
        );
    }
    let finalizers: BTreeSet<&str> = fix
        .may_destroy_more
        .iter()
        .map(|remark| remark.summary.as_str())
        .collect();
    if !finalizers.is_empty() {
        let names = some_of(finalizers, usize::MAX);
        page.say(
            0,
            &format!("The controller of {names} may destroy more, in the cluster or outside it."),
        );
    }
    warnings(
        page,
        fix.warnings
            .iter()
            .filter(|warning| !is_about_data(warning)),
    );
    gaps(page, &fix.gaps);
}

pub fn cluster(fix: &FixReport) -> String {
    let context = fix
        .context
        .as_ref()
        .map(|context| format!("context {context}, "))
        .unwrap_or_default();
    format!("{context}server {}", fix.server)
}

fn touched_namespaces(page: &mut Page, impact: &[ImpactItem]) {
    let mut objects: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    impact
        .iter()
        .for_each(|loss| *objects.entry(loss.object.own_namespace()).or_default() += 1);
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
}

fn results(page: &mut Page, heading: &str, losses: Vec<&ImpactItem>) {
    if losses.is_empty() {
        return;
    }
    let (mut named, mut others): (Vec<&ImpactItem>, Vec<&ImpactItem>) = losses
        .into_iter()
        .partition(|loss| loss.target || loss.loses >= LossKind::Vital);
    others.sort_by_key(|loss| loss.loses == LossKind::Replaceable);
    named.extend(others.drain(..others.len().min(page.limit(MOST_ORDINARY))));
    let rest = match others.as_slice() {
        [] => String::new(),
        _ => {
            format!(
                "; and {} more: {} (-v 1 lists all)",
                others.len(),
                by_kind(others.iter().map(|loss| &loss.object))
            )
        }
    };
    page.prose(
        0,
        &[
            (heading, CAUTION),
            (&by_name(named.iter().map(|loss| &loss.object)), PLAIN),
            (&rest, PLAIN),
        ],
    );
}

/// Every object, with each kind and namespace said once: `secret/a, b and c in shop;
/// namespace/shop`.
pub fn by_name<'o>(objects: impl Iterator<Item = &'o Object>) -> String {
    let (mut groups, mut places) = (Vec::<Vec<&Object>>::new(), BTreeMap::new());
    for object in objects {
        let place = *places
            .entry((&object.api_version, &object.kind, &object.namespace))
            .or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(object);
    }
    let in_words = |group: Vec<&Object>| {
        let kind = group
            .first()
            .and_then(|first| first.label.split_once('/'))
            .map_or("", |(kind, _)| kind);
        let home = group
            .first()
            .and_then(|first| first.namespace.as_ref())
            .map(|name| format!(" in {name}"));
        format!(
            "{kind}/{}{}",
            some_of(group.iter().map(|object| &object.name), usize::MAX),
            home.unwrap_or_default()
        )
    };
    groups
        .into_iter()
        .map(in_words)
        .collect::<Vec<_>>()
        .join("; ")
}

/// `2 ConfigMap and 1 Secret`.
pub fn by_kind<'o>(objects: impl Iterator<Item = &'o Object>) -> String {
    let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
    objects.for_each(|object| *kinds.entry(&object.kind).or_default() += 1);
    some_of(
        kinds
            .iter()
            .map(|(kind, number)| format!("{number} {kind}")),
        usize::MAX,
    )
}
