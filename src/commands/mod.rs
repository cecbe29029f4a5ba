//! Runs the program, from the parsed command line to the printed report. This is the only module
//! that joins all the layers.
//!
//! `run` handles the modes that only read: a diagnosis or a preflight, of a cluster or of files.
//! `wait`, `fix` and `teardown` have a file each. The last two share `ending`, which checks the
//! result of their writes.

mod ending;
mod fix;
mod teardown;
mod wait;

use std::path::Path;

use clap::CommandFactory;
use tokio::time::Instant;

use crate::analysis::{Analysis, Exit, Request};
use crate::api::Depth;
use crate::cli::options::Mode;
use crate::cli::{Cli, explain, options};
use crate::cluster::connect::{self, Prompting};
use crate::cluster::{Cluster, Progress};
use crate::plan::{Fix, Plan, Teardown, analyse_with_order};
use crate::report::{self, Printer};
use crate::snapshot::{Snapshot, View};
use crate::{catalogue, files};

/// Does what the command line asks, prints the report, and returns the exit status.
pub async fn run(cli: Cli) -> anyhow::Result<Exit> {
    if let Some(shell) = cli.completion {
        return report::print(shell.script()).map(|()| Exit::Clear);
    }
    if cli.targets == ["help"] {
        return report::print(&Cli::command().render_help().to_string()).map(|()| Exit::Clear);
    }
    catalogue::extend(&files::read_catalogues(&cli.catalogue)?)?;
    if let Some(topic) = &cli.explain {
        return report::print(&explain::explain(topic)?).map(|()| Exit::Clear);
    }
    let request = options::request(&cli)?;
    let mode = options::mode(&cli, &request)?;
    let printer = options::printer(&cli);
    if !cli.from.is_empty() {
        let snapshot = files::load(&cli.from, request.namespace.as_deref())?;
        let (analysis, order) = analyse_with_order(&View::new(&snapshot, Depth::Cached), &request)?;
        return print_and_save(&cli, &printer, &request, snapshot, &analysis, &order);
    }

    let started = Instant::now();
    let reads_stdin = cli.filename.iter().any(|path| path == Path::new("-"));
    // A credential plugin must not read the standard input that `-f -` needs.
    let prompting = if reads_stdin {
        Prompting::Never
    } else {
        Prompting::Allowed
    };
    let connection = connect::connect(&cli.connection, prompting).await?;
    let cluster = Cluster::new(
        connection,
        cli.connection.request_timeout,
        Progress::new(cli.verbosity),
    );
    let exit = match &mode {
        Mode::Fix(fix_policy, options) => {
            let save = |snapshot: &Snapshot| save_if_asked(&cli, snapshot);
            let planner = Fix {
                request: &request,
                fix_policy,
            };
            let (analysis, log) = fix::fix(&cluster, planner, options, &printer, save).await?;
            printer
                .report(&analysis, &Plan::default(), Some(&log))
                .map(|()| analysis.exit)
        }
        Mode::Teardown(policy, fix_policy, options) => {
            let planner = Teardown {
                request: &request,
                fix_policy,
                policy: *policy,
                caller: cluster.caller().await,
            };
            let save = |snapshot: &Snapshot| save_if_asked(&cli, snapshot);
            let (analysis, log) =
                teardown::teardown(&cluster, planner, options, &printer, save).await?;
            printer
                .report(&analysis, &Plan::default(), Some(&log))
                .map(|()| analysis.exit)
        }
        Mode::Wait(timeout) => {
            let (snapshot, analysis) = wait::wait(&cluster, &request, *timeout).await?;
            print_and_save(
                &cli,
                &printer,
                &request,
                snapshot,
                &analysis,
                &Plan::default(),
            )
        }
        Mode::Report => {
            let activity = cluster.progress.spinner("reading the cluster");
            let (snapshot, (analysis, order)) = cluster
                .analyse(Depth::Cached, |view| analyse_with_order(view, &request))
                .await?;
            drop(activity);
            print_and_save(&cli, &printer, &request, snapshot, &analysis, &order)
        }
    };
    cluster.progress.summarise(started.elapsed());
    exit
}

/// Makes the first plan from consistent reads, never from the API server's cache. Returns when the
/// reads began, the snapshot, and the result of `plan`.
async fn plan_first<T>(
    cluster: &Cluster,
    plan: impl Fn(&View<'_>) -> anyhow::Result<T>,
    save: impl FnOnce(&Snapshot) -> anyhow::Result<()>,
) -> anyhow::Result<(Instant, Snapshot, T)> {
    let began = Instant::now();
    let activity = cluster.progress.spinner("reading the cluster");
    let (snapshot, planned) = cluster.analyse(Depth::Metadata, plan).await?;
    drop(activity);
    save(&snapshot)?;
    Ok((began, snapshot, planned))
}

/// Prints the report of a mode that writes nothing, and saves the snapshot if `--save` was given.
fn print_and_save(
    cli: &Cli,
    printer: &Printer,
    request: &Request,
    snapshot: Snapshot,
    analysis: &Analysis,
    order: &Plan,
) -> anyhow::Result<Exit> {
    report::print(&printer.answer(&snapshot, request, analysis, order)?)?;
    save_if_asked(cli, &snapshot)?;
    // The process is about to end, and freeing a large snapshot piece by piece takes a while.
    std::mem::forget(snapshot);
    Ok(analysis.exit)
}

fn save_if_asked(cli: &Cli, snapshot: &Snapshot) -> anyhow::Result<()> {
    cli.save
        .as_deref()
        .map_or(Ok(()), |path| files::save(snapshot, path))
}
