//! Prints an analysis. Every format is made from the types of `wire`, so that none can say more
//! than the JSON does.

mod build;
mod build_leftovers;
mod build_run;
mod csv;
mod dot;
mod fleet;
mod github;
mod invocation;
mod junit;
mod markdown;
mod prometheus;
mod text;
mod wire;

use std::io::{ErrorKind, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anyhow::Context;
use foldhash::HashSet;

use self::build::Builder;
pub use self::fleet::FleetReport;
pub use self::invocation::Invocation;
use self::text::TextStyle;
use self::wire::{Object, Report, ReportMode};
use crate::analysis::{Analysis, Exit, Request};
use crate::causes::{LeftoverCode, Level};
use crate::change::quote;
use crate::execute::{LoggedStep, RunLog, StepStatus};
use crate::plan::{Plan, SuggestedFix};
use crate::snapshot::{Snapshot, Source};
use crate::text::{inert, steers};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Wide,
    Json,
    Yaml,
    Name,
    Dot,
    Junit,
    Github,
    Markdown,
    Prometheus,
    Csv,
}

/// Prints reports and plans as the command line asks.
pub struct Printer {
    pub format: Format,
    pub colour: clap::ColorChoice,
    /// Whether lists and evidence are given in full, as `-v 1` asks.
    pub everything: bool,
    /// From the variable `COLUMNS`, which overrides the width of the terminal.
    pub columns: Option<usize>,
    pub invocation: Invocation,
    /// Whether the question was not about one namespace.
    pub spans_namespaces: bool,
}

impl Printer {
    pub fn report(
        &self,
        analysis: &Analysis,
        order: &Plan,
        log: Option<&RunLog>,
    ) -> anyhow::Result<()> {
        print(&self.render(analysis, order, log)?)
    }

    pub fn render(
        &self,
        analysis: &Analysis,
        order: &Plan,
        log: Option<&RunLog>,
    ) -> anyhow::Result<String> {
        let lacks_force = |entry: &LoggedStep| {
            entry.status == StepStatus::NeedsFlags && entry.step.level == Level::Force
        };
        let would_go_on_with_force = !self.invocation.has_force
            && log.is_some_and(|log| log.entries.iter().any(lacks_force));
        let suggestion = if would_go_on_with_force {
            SuggestedFix::without_planning(analysis)
        } else {
            SuggestedFix::default()
        };
        self.write(self.build(analysis, order, log), &suggestion)
    }

    /// The report of a run that only reads. For a person, it ends in what `--fix` would do.
    pub fn answer(
        &self,
        snapshot: &Snapshot,
        request: &Request,
        analysis: &Analysis,
        order: &Plan,
    ) -> anyhow::Result<String> {
        let is_for_a_person = matches!(self.format, Format::Text | Format::Wide);
        let suggestion = if is_for_a_person {
            SuggestedFix::of(snapshot, request, analysis)?
        } else {
            SuggestedFix::default()
        };
        self.write(self.build(analysis, order, None), &suggestion)
    }

    pub fn fleet(&self, fleet: FleetReport) -> anyhow::Result<(String, Exit)> {
        let (report, exit) = fleet.finish();
        Ok((self.write(report, &SuggestedFix::default())?, exit))
    }

    fn build(&self, analysis: &Analysis, order: &Plan, log: Option<&RunLog>) -> Report {
        Builder::new(
            self.flags_for_commands(analysis),
            &self.invocation.kubeconfig_flags,
        )
        .report(analysis, order, log)
    }

    /// A snapshot is read under any current context, so its commands name its own, unless the user
    /// has named one.
    fn flags_for_commands(&self, analysis: &Analysis) -> Vec<String> {
        let mut flags = self.invocation.connection_flags.clone();
        if analysis.source == Source::Saved
            && !flags.iter().any(|flag| flag == "--context")
            && let Some(context) = analysis
                .provenance
                .as_ref()
                .and_then(|taken| taken.context.clone())
        {
            flags.extend(["--context".to_owned(), context]);
        }
        flags
    }

    fn write(&self, report: Report, suggestion: &SuggestedFix) -> anyhow::Result<String> {
        Ok(match self.format {
            Format::Text | Format::Wide => {
                let out = std::io::stdout();
                let width = terminal_size::terminal_size_of(&out).filter(|_| out.is_terminal());
                text::report(
                    &report,
                    self.style(AutoStream::choice(&out), width),
                    &self.invocation,
                    suggestion,
                )
            }
            Format::Json => json(&report)?,
            // YAML has no escapes outside double quotes, and JSON is YAML.
            Format::Yaml => match serde_saphyr::to_string(&report)? {
                yaml if yaml.contains(|character| character != '\n' && steers(character)) => {
                    json(&report)?
                }
                yaml => yaml,
            },
            Format::Name => self.names(&report),
            Format::Csv => csv::render(&report)?,
            Format::Dot => dot::render(&report),
            Format::Junit => junit::render(&report)?,
            Format::Markdown => markdown::render(&report, self.everything),
            Format::Github => github::render(&report),
            Format::Prometheus => prometheus::render(&report),
        })
    }

    /// Where a name alone would not do, a line also has the `-n` that kubectl needs.
    fn names(&self, report: &Report) -> String {
        let listed = report
            .all_leftovers()
            .iter()
            .map(|leftover| &leftover.object);
        let all = report
            .targets
            .iter()
            .map(|target| &target.object)
            .chain(listed);
        let namespaces: HashSet<_> = all.filter_map(|object| object.namespace.as_ref()).collect();
        let line = |object: &Object| match &object.namespace {
            Some(namespace)
                if self.spans_namespaces || object.context.is_some() || namespaces.len() > 1 =>
            {
                format!("{} -n {namespace}", object.handle)
            }
            _ => object.handle.clone(),
        };
        let failing = report
            .targets
            .iter()
            .filter(|target| target.fails())
            .map(|target| &target.object);
        // An object whose clean-up was skipped is mostly gone, and another may have its name.
        let skipped = LeftoverCode::CleanUpSkipped.to_string();
        let left = report
            .all_leftovers()
            .iter()
            .filter(|leftover| report.mode == ReportMode::Leftovers && leftover.code != skipped);
        let mut seen = HashSet::default();
        let objects = failing
            .chain(left.map(|leftover| &leftover.object))
            .filter(|object| seen.insert(*object));
        let in_fleet = |object: &Object| {
            let context = object
                .context
                .as_ref()
                .map(|it| format!(" --context {}", quote(it)));
            line(object) + &context.unwrap_or_default()
        };
        objects
            .map(|object| inert(&in_fleet(object)) + "\n")
            .collect()
    }

    /// The plan goes to stderr, with the question that follows it.
    pub fn plan(&self, log: &RunLog) {
        let mut err = std::io::stderr();
        let style = self.style(
            AutoStream::choice(&err),
            terminal_size::terminal_size_of(&err),
        );
        drop(
            err.write_all(
                text::plan(
                    &Builder::new(
                        self.invocation.connection_flags.clone(),
                        &self.invocation.kubeconfig_flags,
                    )
                    .fix(log),
                    style,
                )
                .as_bytes(),
            ),
        );
    }

    fn style(
        &self,
        detected: ColorChoice,
        size: Option<(terminal_size::Width, terminal_size::Height)>,
    ) -> TextStyle {
        let colour = match self.colour {
            clap::ColorChoice::Auto => detected != ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        TextStyle {
            colour,
            width: self.columns.or(size.map(|(width, _)| width.0.into())),
            everything: self.everything,
            wide: self.format == Format::Wide,
        }
    }
}

/// Also escapes the characters that JSON allows bare and a terminal obeys.
fn json(report: &Report) -> anyhow::Result<String> {
    let mut safe = String::new();
    for character in serde_json::to_string_pretty(report)?.chars().chain(['\n']) {
        if character != '\n' && steers(character) {
            safe.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            safe.push(character);
        }
    }
    Ok(safe)
}

/// A reader that has gone away does not change the verdict.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut out = AutoStream::always(std::io::stdout().lock());
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the report"),
    }
}
