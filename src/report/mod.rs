//! Prints an analysis. Every format is made from the types of `wire`, so that none can say more than the JSON does.

mod build;
mod dot;
mod github;
mod junit;
mod text;
mod wire;

use std::io::{ErrorKind, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anyhow::Context;

use self::build::Builder;
use self::text::Look;
use self::wire::Report;
use crate::analysis::Analysis;
use crate::execute::FixLog;
use crate::plan::Plan;
use crate::text::{inert, steers};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
    Name,
    Dot,
    Junit,
    Github,
}

pub struct Printer {
    pub format: Format,
    pub colour: clap::ColorChoice,
    pub everything: bool,
    pub fail_on_warning: bool,
    pub connection_flags: Vec<String>,
}

impl Printer {
    pub fn report(&self, analysis: &Analysis, order: &Plan, log: Option<&FixLog>) -> anyhow::Result<()> {
        print(&self.render(analysis, order, log)?)
    }

    pub fn render(&self, analysis: &Analysis, order: &Plan, log: Option<&FixLog>) -> anyhow::Result<String> {
        let report = Builder::new(&self.connection_flags).report(analysis, order, log);
        Ok(match self.format {
            Format::Text => {
                let out = std::io::stdout();
                let width = terminal_size::terminal_size_of(&out).filter(|_| out.is_terminal());
                text::report(&report, self.look(AutoStream::choice(&out), width))
            }
            Format::Json => json(&report)?,
            // YAML has no escapes outside double quotes, and JSON is YAML.
            Format::Yaml => match serde_saphyr::to_string(&report)? {
                yaml if yaml.contains(|character| character != '\n' && steers(character)) => json(&report)?,
                yaml => yaml,
            },
            Format::Name => report
                .targets
                .iter()
                .filter(|target| target.fails())
                .map(|target| inert(&target.object.handle) + "\n")
                .collect(),
            Format::Dot => dot::render(&report),
            Format::Junit => junit::render(&report, self.fail_on_warning)?,
            Format::Github => github::render(&report),
        })
    }

    /// The plan goes to stderr, with the question that follows it.
    pub fn plan(&self, log: &FixLog) {
        let mut err = std::io::stderr();
        let look = self.look(AutoStream::choice(&err), terminal_size::terminal_size_of(&err));
        drop(err.write_all(text::plan(&Builder::new(&self.connection_flags).fix(log), look).as_bytes()));
    }

    fn look(&self, detected: ColorChoice, size: Option<(terminal_size::Width, terminal_size::Height)>) -> Look {
        let colour = match self.colour {
            clap::ColorChoice::Auto => detected != ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        let columns =
            std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|columns| *columns > 0);
        Look { colour, width: columns.or(size.map(|(width, _)| width.0.into())), everything: self.everything }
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
