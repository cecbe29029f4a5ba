//! Metrics in Prometheus' text format. Series are by namespace and cause, so a thousand stuck Pods
//! are still one.

use std::collections::{BTreeMap, BTreeSet};

use super::wire::{Report, ReportMode};
use crate::api::Time;
use crate::text::inert;

/// The cause of a stuck object whose cause could not be seen.
const UNSEEN: &str = "unknown";

/// Each sample's labels, as they are written, and its value.
type Series = BTreeMap<String, i64>;
/// A gauge's name without the prefix, its help text, and its samples.
type Gauge = (&'static str, &'static str, Series);

pub fn render(report: &Report) -> String {
    // A question that was not asked gets no gauge, as 0 would be a false all-clear. Nor does a
    // cluster that gave no answer get a sample, but for its gap.
    let answers = if report.mode == ReportMode::Leftovers {
        of_leftovers(report)
    } else {
        of_targets(report)
    };
    let times = answered(report)
        .into_iter()
        .map(|(context, now)| (labels(context, &[]), now.unix()));
    let common = [
        (
            "gaps",
            "Things that could not be read, and could hide a cause.",
            totals(report, report.gaps.iter().map(|gap| gap.context.as_deref())),
        ),
        (
            "report_timestamp_seconds",
            "The API server's time when the reading began.",
            times.collect(),
        ),
    ];
    let gauges = answers.into_iter().chain(common);
    gauges
        .map(|(name, help, series)| gauge(&format!("why_stuck_{name}"), help, &series))
        .collect()
}

/// The clusters that answered, each with its time. Only those of a fleet have a context.
fn answered(report: &Report) -> Vec<(Option<&str>, Time)> {
    if report.clusters.is_empty() {
        return vec![(None, report.now)];
    }
    let clusters = report.clusters.iter();
    clusters
        .filter_map(|it| Some((Some(it.context.as_str()), it.now?)))
        .collect()
}

/// How often each cluster is among these, which may be never.
fn totals<'r>(report: &Report, contexts: impl Iterator<Item = Option<&'r str>>) -> Series {
    let zeros = answered(report)
        .into_iter()
        .map(|(context, _)| (labels(context, &[]), 0));
    let mut series: Series = zeros.collect();
    for context in contexts {
        *series.entry(labels(context, &[])).or_default() += 1;
    }
    series
}

fn of_targets(report: &Report) -> Vec<Gauge> {
    let (mut objects, mut ages, mut warnings) = (Series::new(), Series::new(), Series::new());
    let failing = || report.targets.iter().filter(|target| target.fails());
    for target in failing() {
        let faults = target.causes.iter().filter(|cause| !cause.is_benign());
        let mut codes: BTreeSet<&str> = faults.map(|cause| cause.code.as_str()).collect();
        if codes.is_empty() {
            codes.insert(UNSEEN);
        }
        for code in codes {
            let labels = by_code(
                target.context.as_deref(),
                target.object.own_namespace(),
                "cause",
                code,
            );
            if let Some(age) = target.terminating_for {
                let oldest = ages.entry(labels.clone()).or_default();
                *oldest = age.max(*oldest);
            }
            *objects.entry(labels).or_default() += 1;
        }
    }

    for warning in report.all_warnings() {
        let context = warning
            .object
            .context
            .as_deref()
            .filter(|_| !report.clusters.is_empty());
        let labels = by_code(
            context,
            warning.object.own_namespace(),
            "warning",
            &warning.code,
        );
        *warnings.entry(labels).or_default() += 1;
    }

    vec![
        (
            "targets",
            "Objects that are stuck, or whose deletion would or may hang.",
            totals(report, failing().map(|target| target.context.as_deref())),
        ),
        (
            "objects",
            "Those objects by cause. One with several causes counts for each.",
            objects,
        ),
        (
            "oldest_deletion_age_seconds",
            "How long the oldest of them has been Terminating.",
            ages,
        ),
        ("warnings", "Warnings, by code.", warnings),
    ]
}

fn of_leftovers(report: &Report) -> Vec<Gauge> {
    let (leftovers, mut objects) = (report.all_leftovers(), Series::new());
    for leftover in leftovers {
        let labels = by_code(
            leftover.context.as_deref(),
            leftover.home.as_deref(),
            "code",
            &leftover.code,
        );
        *objects.entry(labels).or_default() += 1;
    }

    vec![
        (
            "leftovers",
            "What past deletions left behind.",
            totals(
                report,
                leftovers.iter().map(|leftover| leftover.context.as_deref()),
            ),
        ),
        ("leftover_objects", "Those leftovers by code.", objects),
    ]
}

fn gauge(name: &str, help: &str, series: &Series) -> String {
    let samples: String = series
        .iter()
        .map(|(labels, value)| format!("{name}{labels} {value}\n"))
        .collect();
    format!("# HELP {name} {help}\n# TYPE {name} gauge\n{samples}")
}

/// A Namespace counts as its own member, and a PV as one of its PVC's namespace, so that the alert
/// reaches its team.
fn by_code(context: Option<&str>, namespace: Option<&str>, label: &str, code: &str) -> String {
    labels(
        context,
        &[("namespace", namespace.unwrap_or_default()), (label, code)],
    )
}

fn labels(context: Option<&str>, others: &[(&str, &str)]) -> String {
    let all = context
        .map(|context| ("context", context))
        .into_iter()
        .chain(others.iter().copied());
    let escaped = |value: &str| inert(value).replace('\\', r"\\").replace('"', "\\\"");
    let pairs: Vec<String> = all
        .map(|(key, value)| format!("{key}=\"{}\"", escaped(value)))
        .collect();
    if pairs.is_empty() {
        String::new()
    } else {
        format!("{{{}}}", pairs.join(","))
    }
}
