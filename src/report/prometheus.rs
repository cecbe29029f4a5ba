//! Metrics in Prometheus' text format. Series are by namespace and cause, so a thousand stuck Pods
//! are still one.

use std::collections::{BTreeMap, BTreeSet};

use super::wire::{Object, Report};
use crate::text::inert;

/// The cause of a stuck object whose cause could not be seen.
const UNSEEN: &str = "unknown";

type Series = BTreeMap<String, i64>;

pub fn render(report: &Report) -> String {
    let (mut objects, mut ages, mut warnings) = (Series::new(), Series::new(), Series::new());
    let failing = || report.targets.iter().filter(|target| target.fails());
    for target in failing() {
        let faults = target.causes.iter().filter(|cause| !cause.is_benign());
        let mut codes: BTreeSet<&str> = faults.map(|cause| cause.code.as_str()).collect();
        if codes.is_empty() {
            codes.insert(UNSEEN);
        }
        for code in codes {
            let labels = labels(&target.object, "cause", code);
            if let Some(age) = target.terminating_for {
                let oldest = ages.entry(labels.clone()).or_default();
                *oldest = age.max(*oldest);
            }
            *objects.entry(labels).or_default() += 1;
        }
    }
    for warning in report.all_warnings() {
        *warnings
            .entry(labels(&warning.object, "warning", &warning.code))
            .or_default() += 1;
    }
    let single = |value: i64| Series::from([(String::new(), value)]);
    let counted = |number: usize| single(i64::try_from(number).unwrap_or(i64::MAX));
    [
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
    ]
    .into_iter()
    .map(|(name, help, series)| gauge(&format!("why_stuck_{name}"), help, &series))
    .collect()
}

fn gauge(name: &str, help: &str, series: &Series) -> String {
    let samples: String = series
        .iter()
        .map(|(labels, value)| format!("{name}{labels} {value}\n"))
        .collect();
    format!("# HELP {name} {help}\n# TYPE {name} gauge\n{samples}")
}

/// A Namespace counts as its own member, so that its alert reaches its team.
fn labels(object: &Object, label: &str, code: &str) -> String {
    let namespace = inert(object.own_namespace().unwrap_or_default())
        .replace('\\', r"\\")
        .replace('"', "\\\"");
    format!("{{namespace=\"{namespace}\",{label}=\"{code}\"}}")
}
