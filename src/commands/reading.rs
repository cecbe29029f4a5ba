//! The questions that only read, which are put to a cluster or to files alike.

use anyhow::ensure;

use crate::analysis::{Analysis, PastRuns, Request, Selection, find_leftovers, prepare};
use crate::api::{Depth, Time};
use crate::cli::Cli;
use crate::cluster::Cluster;
use crate::files;
use crate::plan::{Plan, analyse_with_order};
use crate::report::Format;
use crate::snapshot::{Snapshot, View};

/// A question that only reads, with all that its answer needs besides a snapshot.
pub enum Reading {
    /// A diagnosis or a preflight.
    Deletions,
    Leftovers(PastRuns),
}

impl Reading {
    /// Fails if other flags do not go with the question.
    pub fn new(
        cli: &Cli,
        request: &Request,
        past: impl FnOnce() -> PastRuns,
    ) -> anyhow::Result<Self> {
        if !cli.leftovers {
            ensure!(cli.output != Format::Csv, "-o csv goes with --leftovers");
            return Ok(Self::Deletions);
        }
        let has_no_targets = match &request.selection {
            Selection::CloudResources(names) => names.is_empty(),
            other => matches!(other, Selection::Overview),
        };
        ensure!(
            has_no_targets,
            "--leftovers takes no targets; choose a namespace with -n, or give -A"
        );
        Ok(Self::Leftovers(past()))
    }

    /// Reads the cluster into a fresh snapshot until the question is answered.
    pub async fn ask(
        &self,
        cluster: &Cluster,
        mut snapshot: Snapshot,
        request: &Request,
    ) -> anyhow::Result<(Snapshot, (Analysis, Plan))> {
        let amend = |snapshot: &mut Snapshot| prepare(snapshot, request);
        let answer = cluster.answer_amended(&mut snapshot, Depth::Cached, amend, |view| {
            self.answer(view, request)
        });
        let answer = answer.await?;
        Ok((snapshot, answer))
    }

    /// One pass. The plan is the order that a preflight prints, if it has one.
    pub fn answer(&self, view: &View<'_>, request: &Request) -> anyhow::Result<(Analysis, Plan)> {
        match self {
            Self::Deletions => analyse_with_order(view, request),
            Self::Leftovers(past) => Ok((find_leftovers(view, request, past)?, Plan::default())),
        }
    }
}

/// A user with no folder for journals cannot have written one.
pub fn past_runs() -> PastRuns {
    let read = |folder: std::path::PathBuf| files::read_journals(&folder, Time::of_this_machine());
    files::journal_folder().map(read).unwrap_or_default()
}
