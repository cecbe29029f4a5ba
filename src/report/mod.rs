//! Prints an analysis. Every format is made from the types of `wire`, so that none can say more
//! than the JSON does.

mod build;
mod build_run;
mod dot;
mod github;
mod junit;
mod prometheus;
mod text;
mod wire;

use std::io::{ErrorKind, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anyhow::Context;
use foldhash::HashSet;

use self::build::Builder;
use self::text::{RunFlags, TextStyle};
use self::wire::{Report, Target};
use crate::analysis::{Analysis, Request};
use crate::execute::RunLog;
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
    Prometheus,
}

pub struct Printer {
    pub format: Format,
    pub colour: clap::ColorChoice,
    pub everything: bool,
    pub fail_on_warning: bool,
    pub connection_flags: Vec<String>,
    /// The other flags that a question needs to read the same files and judge alike.
    pub reading_flags: Vec<String>,
    /// Whether the question was not about one namespace.
    pub spans_namespaces: bool,
    pub waits: bool,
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
        self.write(self.build(analysis, order, log), &RunFlags::default())
    }

    /// The report of a run that only reads. For a person, it ends in what a fix would do.
    pub fn answer(
        &self,
        snapshot: &Snapshot,
        request: &Request,
        analysis: &Analysis,
        order: &Plan,
    ) -> anyhow::Result<String> {
        let is_for_a_person = matches!(self.format, Format::Text | Format::Wide);
        let run = RunFlags {
            suggestion: if is_for_a_person {
                SuggestedFix::of(snapshot, request, analysis)?
            } else {
                SuggestedFix::Nothing
            },
            in_place_of: self
                .waits
                .then_some("--wait")
                .or((snapshot.source != Source::Cluster).then_some("--from")),
            flags: [self.connection_flags.as_slice(), &self.reading_flags].concat(),
        };
        self.write(self.build(analysis, order, None), &run)
    }

    fn build(&self, analysis: &Analysis, order: &Plan, log: Option<&RunLog>) -> Report {
        Builder::new(&self.flags_for_commands(analysis)).report(analysis, order, log)
    }

    /// A snapshot is read under any current context, so its commands name its own, unless the user
    /// has named one.
    fn flags_for_commands(&self, analysis: &Analysis) -> Vec<String> {
        let mut flags = self.connection_flags.clone();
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

    fn write(&self, report: Report, run: &RunFlags) -> anyhow::Result<String> {
        Ok(match self.format {
            Format::Text | Format::Wide => {
                let out = std::io::stdout();
                let width = terminal_size::terminal_size_of(&out).filter(|_| out.is_terminal());
                text::report(&report, self.look(AutoStream::choice(&out), width), run)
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
            Format::Dot => dot::render(&report),
            Format::Junit => junit::render(&report, self.fail_on_warning)?,
            Format::Github => github::render(&report),
            Format::Prometheus => prometheus::render(&report),
        })
    }

    /// Where a name alone would not do, a line also has the `-n` that kubectl needs.
    fn names(&self, report: &Report) -> String {
        let namespaces: HashSet<_> = report
            .targets
            .iter()
            .filter_map(|target| target.object.namespace.as_ref())
            .collect();
        let line = |Target { object, .. }: &Target| match &object.namespace {
            Some(namespace) if self.spans_namespaces || namespaces.len() > 1 => {
                format!("{} -n {namespace}", object.handle)
            }
            _ => object.handle.clone(),
        };
        report
            .targets
            .iter()
            .filter(|target| target.fails())
            .map(|target| inert(&line(target)) + "\n")
            .collect()
    }

    /// The plan goes to stderr, with the question that follows it.
    pub fn plan(&self, log: &RunLog) {
        let mut err = std::io::stderr();
        let look = self.look(
            AutoStream::choice(&err),
            terminal_size::terminal_size_of(&err),
        );
        drop(err.write_all(
            text::plan(&Builder::new(&self.connection_flags).fix(log), look).as_bytes(),
        ));
    }

    fn look(
        &self,
        detected: ColorChoice,
        size: Option<(terminal_size::Width, terminal_size::Height)>,
    ) -> TextStyle {
        let colour = match self.colour {
            clap::ColorChoice::Auto => detected != ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        let columns = std::env::var("COLUMNS")
            .ok()
            .and_then(|columns| columns.parse().ok())
            .filter(|columns| *columns > 0);
        TextStyle {
            colour,
            width: columns.or(size.map(|(width, _)| width.0.into())),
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
