//! Lists of what a deletion takes. Data comes first, and then the objects that have a clean-up.

use std::collections::BTreeMap;

use super::page::{BAD, CAUTION, FAINT, PLAIN, Page};
use crate::report::wire::{LossKind, Object, Report, ReportMode, Target, Warning};
use crate::text::{count, some_of};

/// How many objects a prediction names, before the others are only counted.
const MOST_PREDICTED: usize = 4;
/// How many different reasons for staying behind are told.
const MOST_REASONS: usize = 8;

/// `most` is how many volumes and snapshots are named.
pub fn data_at_risk(page: &mut Page, warnings: &[&Warning], mode: ReportMode, most: usize) {
    let at_risk: Vec<&Warning> = warnings
        .iter()
        .copied()
        .filter(|warning| warning.data_at_risk.is_some())
        .collect();
    let Some(first) = at_risk.first() else { return };
    let data = some_of(
        at_risk
            .iter()
            .filter_map(|warning| warning.data_at_risk.as_ref()),
        page.limit(most),
    );
    let fate = match mode {
        ReportMode::Preflight => "would be destroyed",
        ReportMode::Diagnosis | ReportMode::Fix | ReportMode::Teardown | ReportMode::Leftovers => {
            "will be destroyed"
        }
    };
    // The code is what `--explain` and `--ignore` take.
    let code = if page.style.everything {
        format!(" ({})", first.code)
    } else {
        String::new()
    };
    page.section();
    page.prose(
        0,
        &[
            ("Data at risk: ", BAD),
            (&format!("{data} {fate}."), PLAIN),
            (&code, FAINT),
        ],
    );
}

/// What `--preflight` expects to go.
pub fn prediction(page: &mut Page, report: &Report) {
    let hangs = report.targets.iter().any(Target::fails);
    let uncertain = if hangs {
        "Stays until this is fixed: "
    } else {
        "May be deleted too: "
    };
    page.paragraph();
    for (objects, heading) in [
        (&report.would_delete, "Would be deleted: "),
        (&report.may_delete, uncertain),
    ] {
        let with_loss = |object| {
            (
                object,
                report
                    .predicted_losses
                    .get(object)
                    .copied()
                    .unwrap_or(LossKind::Ordinary),
            )
        };
        let (losses, remote) = objects
            .iter()
            .flatten()
            .map(with_loss)
            .partition(|(it, _)| it.context.is_none());
        let most = page.few(MOST_PREDICTED);
        list(page, heading, losses, LossKind::Data, most);
        list(
            page,
            "Its clean-up can delete: ",
            remote,
            LossKind::Data,
            most,
        );
    }
}

/// What `--preflight` expects to stay. A chart may leave a hundred CRDs, so the lists are cut.
pub fn staying(page: &mut Page, report: &Report) {
    let mut alike: BTreeMap<&str, Vec<&Object>> = BTreeMap::new();
    for note in report.stays_behind.iter().flatten() {
        alike.entry(&note.summary).or_default().push(&note.object);
    }

    let most = page.few(MOST_PREDICTED);
    for (summary, objects) in alike.iter().take(page.limit(MOST_REASONS)) {
        let (named, counted) = objects.split_at(objects.len().min(most));
        let rest = by_kind(counted.iter().copied());
        let rest = if rest.is_empty() {
            rest
        } else {
            format!("; also {rest}")
        };
        let text = format!("{}{rest}: {summary}", by_name(named.iter().copied()));
        page.prose(0, &[("Stays behind: ", CAUTION), (&text, PLAIN)]);
    }
    page.more(2, alike.len(), page.limit(MOST_REASONS), "reason");
}

/// Names the objects whose loss costs most, and counts the others by kind. `most` objects are
/// named, and beyond those all that cost at least `always`. What comes with every namespace, such
/// as `kube-root-ca.crt`, is only counted.
pub fn list(
    page: &mut Page,
    heading: &str,
    mut losses: Vec<(&Object, LossKind)>,
    always: LossKind,
    most: usize,
) {
    if losses.is_empty() {
        return;
    }
    let is_noise = |(object, loss): &(&Object, LossKind)| {
        object.comes_with_every_namespace && *loss == LossKind::Replaceable
    };
    losses.sort_by_key(|item| (is_noise(item), std::cmp::Reverse(item.1)));
    let costly = losses.iter().filter(|(_, loss)| *loss >= always).count();
    let worth_naming = losses
        .iter()
        .filter(|item| page.style.everything || !is_noise(item))
        .count();
    let (named, counted) =
        losses.split_at(worth_naming.min(costly.saturating_add(page.limit(most))));
    let names = by_name(named.iter().map(|(object, _)| *object));
    let kinds = by_kind(counted.iter().map(|(object, _)| *object));
    let text = match (named, counted) {
        (_, []) => format!("{names}."),
        ([], _) => format!("{kinds}."),
        _ => format!("{names}; also {kinds}."),
    };
    page.prose(0, &[(heading, CAUTION), (&text, PLAIN)]);
}

/// Every object, with each kind and namespace said once: `secret/a, b and c in shop;
/// namespace/shop`.
pub fn by_name<'o>(objects: impl Iterator<Item = &'o Object>) -> String {
    let mut groups: Vec<Vec<&Object>> = Vec::new();
    let mut places = BTreeMap::new();
    for object in objects {
        let place = *places
            .entry((
                &object.api_version,
                &object.kind,
                &object.namespace,
                &object.context,
            ))
            .or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(object);
    }
    let in_words = |group: Vec<&Object>| {
        let first = group.first()?;
        let kind = first.label.split_once('/').map_or("", |(kind, _)| kind);
        let names = some_of(group.iter().map(|object| &object.name), usize::MAX);
        let namespace = first
            .namespace
            .as_ref()
            .map(|name| format!(" in {name}"))
            .unwrap_or_default();
        let context = first
            .context
            .as_ref()
            .map(|name| format!(" on {name}"))
            .unwrap_or_default();
        Some(format!("{kind}/{names}{namespace}{context}"))
    };
    groups
        .into_iter()
        .filter_map(in_words)
        .collect::<Vec<_>>()
        .join("; ")
}

/// `2 ConfigMaps and 1 Secret`.
pub fn by_kind<'o>(objects: impl Iterator<Item = &'o Object>) -> String {
    let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
    for object in objects {
        *kinds.entry(&object.kind).or_default() += 1;
    }
    some_of(
        kinds.iter().map(|(kind, number)| count(*number, kind)),
        usize::MAX,
    )
}
