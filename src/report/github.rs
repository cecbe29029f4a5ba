//! Annotations for GitHub Actions. Every line is a command, since the runner obeys `##[…]` inside
//! any other line.
//!
//! GitHub shows the first ten annotations of each severity, and cuts long ones. So the weightiest
//! comes first.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::text::{headline, recommendation};
use super::wire::{Object, Report, ReportMode};
use crate::text::{clip, inert, some_of};

/// Further ones are only in the step's log.
const MOST_SHOWN: usize = 10;
/// GitHub keeps 4,096 UTF-16 units. A text has no more of those than bytes, and the rest is room
/// for [`LEFT_OUT`].
const MOST_BYTES: usize = 4000;
const LEFT_OUT: &str = "… (too long for an annotation; -o text has it all)";

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Severity {
    Notice,
    Error,
    Warning,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Annotation<'r> {
    severity: Severity,
    at: Option<&'r Object>,
    title: String,
    lines: Vec<String>,
}

impl<'r> Annotation<'r> {
    fn new(
        severity: Severity,
        at: Option<&'r Object>,
        title: &str,
        lines: impl IntoIterator<Item = String>,
    ) -> Self {
        let at = at.filter(|object| object.file.as_ref().is_some_and(|file| file != "<stdin>"));
        Self {
            severity,
            at,
            title: title.to_owned(),
            lines: lines.into_iter().map(|line| inert(&line)).collect(),
        }
    }

    /// Leaves out whole lines, since half a command can do harm.
    fn render(&self) -> String {
        let data = |text: &str| text.replace('%', "%25");
        let property = |text: &str| data(&inert(text)).replace(':', "%3A").replace(',', "%2C");
        let file = self.at.and_then(|object| object.file.as_deref());
        let file = file.map(|file| format!("file={},", property(file.trim_start_matches("./"))));
        let line = self
            .at
            .and_then(|object| object.line)
            .map(|line| format!("line={line},"));
        let place: String = file.into_iter().chain(line).collect();
        let kept = fitting(&self.lines);
        let lines = self.lines.iter().take(kept).map(|line| data(line));
        let message: Vec<String> = lines
            .chain((kept < self.lines.len()).then(|| LEFT_OUT.to_owned()))
            .collect();
        format!(
            "::{} {place}title={}::{}\n",
            self.severity,
            property(&self.title),
            message.join("%0A")
        )
    }
}

/// How many of these lines one annotation holds.
fn fitting(lines: &[String]) -> usize {
    let ends = lines.iter().scan(0, |end, line| {
        *end += line.len() + 1;
        Some(*end)
    });
    ends.take_while(|end| *end <= MOST_BYTES).count()
}

/// A first line always fits.
fn short(line: &str) -> String {
    clip(&inert(line), MOST_BYTES / 5)
}

pub fn render(report: &Report) -> String {
    let verdict = [short(&headline(report))]
        .into_iter()
        .chain(report.notes.iter().map(ToString::to_string));
    let mut leading = vec![Annotation::new(
        Severity::Notice,
        None,
        "why-stuck",
        verdict,
    )];
    leading.extend(order(report));
    if !report.gaps.is_empty() {
        let gaps = some_of(
            report
                .gaps
                .iter()
                .map(|gap| format!("{} ({})", gap.what, gap.reason)),
            10,
        );
        let severity = if report.exit_code == 3 {
            Severity::Error
        } else {
            Severity::Warning
        };
        leading.push(Annotation::new(
            severity,
            None,
            "gaps",
            [short(&format!("could not read {gaps}"))],
        ));
    }
    let findings = findings(report);
    let mut text = String::new();
    for severity in [Severity::Notice, Severity::Error, Severity::Warning] {
        let mut all: Vec<Annotation<'_>> = leading
            .iter()
            .filter(|one| one.severity == severity)
            .cloned()
            .collect();
        let count_from = all.len().max(MOST_SHOWN - 1);
        all.extend(
            findings
                .iter()
                .filter(|one| one.severity == severity)
                .cloned(),
        );
        if all.len() > count_from + 1 {
            all.insert(count_from, tally(severity, &all[count_from..]));
        }
        text.extend(all.iter().map(Annotation::render));
    }
    text
}

/// In as many parts as it takes to keep every command.
fn order(report: &Report) -> Vec<Annotation<'_>> {
    let commands = report
        .order
        .iter()
        .flatten()
        .flat_map(|stage| &stage.commands);
    let commands: Vec<String> = commands.map(|command| inert(command)).collect();
    let (mut parts, mut rest) = (Vec::new(), commands.as_slice());
    while !rest.is_empty() {
        // What follows a command that fits no annotation must not be run without it.
        let (part, later) = rest.split_at(
            Some(fitting(rest))
                .filter(|kept| *kept > 0)
                .unwrap_or(rest.len()),
        );
        parts.push(part);
        rest = later;
    }
    let annotation = |(number, part): (usize, &&[String])| {
        let place = if parts.len() > 1 {
            format!(" (part {number} of {})", parts.len())
        } else {
            String::new()
        };
        Annotation::new(
            Severity::Notice,
            None,
            &format!("an order that works{place}"),
            part.iter().cloned(),
        )
    };
    (1..).zip(&parts).map(annotation).collect()
}

/// Each once. One of each code comes before the second of any.
fn findings(report: &Report) -> Vec<Annotation<'_>> {
    let mut all = Vec::new();
    for target in &report.targets {
        let severity = if target.fails() {
            Severity::Error
        } else {
            Severity::Notice
        };
        for cause in &target.causes {
            let at = if cause.object.file.is_some() {
                &cause.object
            } else {
                &target.object
            };
            let summary = short(&format!(
                "{} ({}): {}",
                cause.object.label, target.state, cause.summary
            ));
            let evidence = cause.evidence.iter().map(ToString::to_string);
            let lines = [summary]
                .into_iter()
                .chain(recommendation(cause))
                .chain(evidence);
            all.push(Annotation::new(severity, Some(at), &cause.code, lines));
        }
        if target.causes.is_empty() && target.fails() {
            let line = short(&format!(
                "{} is stuck; the cause could not be seen",
                target.object.label
            ));
            all.push(Annotation::new(
                severity,
                Some(&target.object),
                "stuck",
                [line],
            ));
        }
    }
    for leftover in report
        .all_leftovers()
        .iter()
        .filter(|_| report.mode == ReportMode::Leftovers)
    {
        let summary = short(&format!("{}: {}", leftover.object.label, leftover.summary));
        let lines = [summary]
            .into_iter()
            .chain(leftover.external.iter().map(ToString::to_string));
        all.push(Annotation::new(
            Severity::Error,
            Some(&leftover.object),
            &leftover.code,
            lines,
        ));
    }
    for warning in report.all_warnings() {
        let line = short(&format!("{}: {}", warning.object.label, warning.summary));
        let severity = if warning.fails {
            Severity::Error
        } else {
            Severity::Warning
        };
        all.push(Annotation::new(
            severity,
            Some(&warning.object),
            &warning.code,
            [line],
        ));
    }
    let (mut seen, mut codes) = (HashSet::default(), HashSet::default());
    all.retain(|annotation| seen.insert(annotation.clone()));
    let (first, later): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|one| codes.insert((one.severity, one.title.clone())));
    first.into_iter().chain(later).collect()
}

fn tally<'r>(severity: Severity, hidden: &[Annotation<'_>]) -> Annotation<'r> {
    let mut codes: BTreeMap<&str, usize> = BTreeMap::new();
    hidden
        .iter()
        .for_each(|annotation| *codes.entry(&annotation.title).or_default() += 1);
    let codes = some_of(
        codes
            .iter()
            .map(|(code, number)| format!("{number} {code}")),
        usize::MAX,
    );
    Annotation::new(
        severity,
        None,
        &format!("{} more", hidden.len()),
        [format!("the step's log has {codes}")],
    )
}
