//! Annotations for GitHub Actions. Every line is a command, since the runner obeys `##[…]` inside any other line.

use std::collections::HashSet;

use super::text::{headline, recommendation};
use super::wire::{Object, Report};
use crate::text::{inert, some_of};

pub fn render(report: &Report) -> String {
    let mut lines = Vec::new();
    for target in &report.targets {
        let severity = if target.fails() { "error" } else { "notice" };
        for cause in &target.causes {
            let at = if cause.object.file.is_some() { &cause.object } else { &target.object };
            let message = [format!("{} ({}): {}", cause.object.label, target.state, cause.summary)].into_iter();
            lines.push(annotation(
                severity,
                Some(at),
                &cause.code,
                message.chain(cause.evidence.iter().cloned()).chain(recommendation(cause)),
            ));
        }
        if target.causes.is_empty() && target.fails() {
            lines.push(annotation(
                severity,
                Some(&target.object),
                "stuck",
                [format!("{} is stuck; the cause could not be seen", target.object.label)],
            ));
        }
    }
    for warning in report.all_warnings() {
        lines.push(annotation(
            "warning",
            Some(&warning.object),
            &warning.code,
            [format!("{}: {}", warning.object.label, warning.summary)],
        ));
    }
    if !report.gaps.is_empty() {
        let gaps = some_of(report.gaps.iter().map(|gap| format!("{} ({})", gap.what, gap.reason)), 10);
        lines.push(annotation(
            if report.exit_code == 3 { "error" } else { "warning" },
            None,
            "gaps",
            [format!("could not read {gaps}")],
        ));
    }
    let commands = report.order.iter().flatten().flat_map(|wave| wave.commands.iter().cloned()).collect::<Vec<_>>();
    if !commands.is_empty() {
        lines.push(annotation("notice", None, "an order that works", commands));
    }
    lines.push(annotation(
        "notice",
        None,
        "why-stuck",
        [headline(report)].into_iter().chain(report.notes.iter().cloned()),
    ));
    let mut seen = HashSet::new();
    lines.into_iter().filter(|line| seen.insert(line.clone())).collect()
}

fn annotation(severity: &str, at: Option<&Object>, title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let data = |text: &str| inert(text).replace('%', "%25");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = at.and_then(|object| object.file.as_deref().filter(|file| *file != "<stdin>").zip(object.line));
    let place = place
        .map(|(file, line)| format!("file={},line={line},", property(file.trim_start_matches("./"))))
        .unwrap_or_default();
    let message: Vec<String> = lines.into_iter().map(|line| data(&line)).collect();
    format!("::{severity} {place}title={}::{}\n", property(title), message.join("%0A"))
}
