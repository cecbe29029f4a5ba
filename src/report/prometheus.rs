//! Metrics in Prometheus' text format. Series are by namespace and cause, so a thousand stuck Pods
//! are still one.

use std::collections::{BTreeMap, BTreeSet};

use super::wire::{Report, ReportMode};
use crate::text::inert;

/// The cause of a stuck object whose cause could not be seen.
const UNSEEN: &str = "unknown";

type Series = BTreeMap<String, i64>;

/// A gauge's name without the prefix, its help text, and its samples.
type Gauge = (&'static str, &'static str, Series);

pub fn render(report: &Report) -> String {
    // A question that was not asked gets no gauge, as 0 would be a false all-clear.
    let answers = if report.mode == ReportMode::Leftovers {
        of_leftovers(report)
    } else {
        of_targets(report)
    };
    let common = [
        (
            "gaps",
            "Things that could not be read, and could hide a cause.",
            counted(report.gaps.len()),
        ),
        (
            "report_timestamp_seconds",
            "The API server's time when the reading began.",
            single(report.now.unix()),
        ),
    ];
    answers
        .into_iter()
        .chain(common)
        .map(|(name, help, series)| gauge(&format!("why_stuck_{name}"), help, &series))
        .collect()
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
            let labels = labels(target.object.own_namespace(), "cause", code);
            if let Some(age) = target.terminating_for {
                let oldest = ages.entry(labels.clone()).or_default();
                *oldest = age.max(*oldest);
            }
            *objects.entry(labels).or_default() += 1;
        }
    }
    for warning in report.all_warnings() {
        *warnings
            .entry(labels(
                warning.object.own_namespace(),
                "warning",
                &warning.code,
            ))
            .or_default() += 1;
    }
    vec![
        (
            "targets",
            "Objects that are stuck, or whose deletion would or may hang.",
            counted(failing().count()),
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
    let mut objects = Series::new();
    for leftover in report.all_leftovers() {
        *objects
            .entry(labels(leftover.home.as_deref(), "code", &leftover.code))
            .or_default() += 1;
    }
    vec![
        (
            "leftovers",
            "What past deletions left behind.",
            counted(report.all_leftovers().len()),
        ),
        ("leftover_objects", "Those leftovers by code.", objects),
    ]
}

fn single(value: i64) -> Series {
    Series::from([(String::new(), value)])
}

fn counted(number: usize) -> Series {
    single(i64::try_from(number).unwrap_or(i64::MAX))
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
fn labels(namespace: Option<&str>, label: &str, code: &str) -> String {
    let namespace = inert(namespace.unwrap_or_default())
        .replace('\\', r"\\")
        .replace('"', "\\\"");
    format!("{{namespace=\"{namespace}\",{label}=\"{code}\"}}")
}
