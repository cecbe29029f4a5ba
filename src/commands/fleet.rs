//! `--contexts`: puts one read-only question to several clusters, and prints one report.
//!
//! Each cluster has its own snapshot and analysis. Only its report is kept.

use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{Reading, open};
use crate::analysis::{self, Exit, Request};
use crate::api::Depth;
use crate::cli::Cli;
use crate::cluster::connect::ConnectionFlags;
use crate::cluster::connect::contexts::{Contexts, matching};
use crate::cluster::{ClusterUnreachable, Progress};
use crate::files::{FleetFile, FleetMember};
use crate::report::{self, FleetReport, Printer};
use crate::snapshot::{Snapshot, View};

/// How many clusters are read at once. This bounds the memory, as each has a snapshot.
const READ_AT_ONCE: usize = 16;
/// How many are asked for their API discovery at once. That takes little memory, and a cluster that
/// never answers then waits out its timeout while the others are read.
const DIALLED_AT_ONCE: usize = 64;
/// Each cluster that is read has up to 32 connections, and macOS allows 256 files by default.
const OPEN_FILES: u64 = 4096;

pub struct FleetQuestion<'q> {
    pub cli: &'q Cli,
    pub request: &'q Request,
    pub reading: &'q Reading,
    pub printer: &'q Printer,
}

/// The answers so far.
struct FleetAnswers {
    report: FleetReport,
    file: Option<std::io::Result<FleetFile>>,
    /// The first error of a cluster that was reached, and could not take the question.
    misfit: Option<anyhow::Error>,
}

impl FleetQuestion<'_> {
    pub async fn ask_clusters(&self) -> anyhow::Result<Exit> {
        let contexts = Arc::new(Contexts::load(&self.cli.connection)?);
        let names = matching(&Vec::from_iter(contexts.names()), &self.cli.contexts)?;
        contexts.check_remotes(&self.cli.remote)?;
        // With the usual limit, the run still works for all but the largest fleets.
        drop(rlimit::increase_nofile_limit(OPEN_FILES));

        let (progress, turns) = (
            Progress::new(self.cli.verbosity),
            Semaphore::new(READ_AT_ONCE),
        );
        let started = std::time::Instant::now();
        let ask = async |name: &str| {
            let flags = ConnectionFlags {
                context: Some(name.to_owned()),
                ..self.cli.connection.clone()
            };
            let silent = |error: anyhow::Error| anyhow!(ClusterUnreachable(format!("{error:#}")));
            let cluster = open(self.cli, &flags, contexts.clone(), progress.clone())
                .await
                .map_err(silent)?;
            let snapshot = cluster.snapshot_in_time().await.map_err(silent)?;
            let _turn = turns.acquire().await?;
            self.reading.ask(&cluster, snapshot, self.request).await
        };
        let mut asked = stream::iter(&names)
            .map(async |name| (*name, ask(name).await))
            .buffer_unordered(DIALLED_AT_ONCE);

        let mut answers = self.no_answers();
        while let Some((name, answer)) = asked.next().await {
            let snapshot = answer.map(|(snapshot, (analysis, order))| {
                answers.report.add(self.printer, name, &analysis, &order);
                snapshot
            });
            answers.keep(name, snapshot);
        }
        progress.summarise(started.elapsed());
        self.conclude(answers)
    }

    /// `--contexts` chooses among the members.
    pub fn ask_saved(&self, mut members: Vec<FleetMember>) -> anyhow::Result<Exit> {
        if !self.cli.contexts.is_empty() {
            let names = Vec::from_iter(members.iter().map(|member| member.context.as_str()));
            let chosen = Vec::from_iter(
                matching(&names, &self.cli.contexts)?
                    .into_iter()
                    .map(str::to_owned),
            );
            members.retain(|member| chosen.contains(&member.context));
        }
        let mut answers = self.no_answers();
        for FleetMember { context, snapshot } in members {
            let snapshot = snapshot.map_err(|reason| anyhow!(ClusterUnreachable(reason)));
            let snapshot = snapshot.and_then(|mut snapshot| {
                analysis::prepare(&mut snapshot, self.request);
                let (analysis, order) = self
                    .reading
                    .answer(&View::new(&snapshot, Depth::Cached), self.request)?;
                answers
                    .report
                    .add(self.printer, &context, &analysis, &order);
                Ok(snapshot)
            });
            answers.keep(&context, snapshot);
        }
        self.conclude(answers)
    }

    fn no_answers(&self) -> FleetAnswers {
        FleetAnswers {
            report: FleetReport::new(self.request, self.cli.leftovers),
            file: self.cli.save.as_ref().map(|_| FleetFile::new()),
            misfit: None,
        }
    }

    fn conclude(&self, answers: FleetAnswers) -> anyhow::Result<Exit> {
        // A type that one cluster lacks is a gap. One that they all lack is a typo.
        if let Some(error) = answers.misfit.filter(|_| !answers.report.has_any_answer()) {
            return Err(error);
        }
        let saved = answers
            .file
            .zip(self.cli.save.as_ref())
            .map(|(file, path)| {
                let saved = file.and_then(|file| file.save(path));
                saved.with_context(|| format!("cannot save the snapshot to {}", path.display()))
            });
        let (text, exit) = self.printer.fleet(answers.report)?;
        report::print(&text)?;
        saved.transpose().map(|_| exit)
    }
}

/// The one snapshot of a saved fleet that `--context` chooses.
pub fn only_member(members: Vec<FleetMember>, context: &str) -> anyhow::Result<Snapshot> {
    let member = members.into_iter().find(|member| member.context == context);
    let member = member.with_context(|| format!("the saved fleet has no context {context}"))?;
    member
        .snapshot
        .map_err(|reason| anyhow!("{context} gave no answer: {reason}"))
}

impl FleetAnswers {
    /// Saves the snapshot, or takes note of the failure.
    fn keep(&mut self, context: &str, snapshot: anyhow::Result<Snapshot>) {
        let snapshot = snapshot.map_err(|error| {
            let reason = format!("{error:#}");
            self.report.add_silent(context, &reason);
            if !error.is::<ClusterUnreachable>() {
                self.misfit.get_or_insert(error);
            }
            reason
        });
        if let Some(Ok(file)) = &mut self.file
            && let Err(error) = file.add(&FleetMember {
                context: context.to_owned(),
                snapshot,
            })
        {
            self.file = Some(Err(error));
        }
    }
}
