//! Runs the program, from the parsed command line to the printed report. This is the only module
//! that joins all the layers.
//!
//! `reading` has the modes that only read: a diagnosis, a preflight and `--leftovers`. `fleet`
//! puts those to several clusters.
//! `wait`, `fix` and `teardown` have a file each. The last two share `ending`, which checks the
//! result of their writes. `cloud` adds a check for `--cloud-resources`.

mod cloud;
mod ending;
mod fix;
mod fleet;
mod reading;
mod teardown;
mod wait;

use std::io::Write;
use std::sync::{Arc, LazyLock};

use clap::CommandFactory;
use tokio::time::Instant;

use self::fleet::FleetQuestion;
pub use self::reading::Reading;
use crate::analysis::{self, Analysis, Exit, Request};
use crate::api::Depth;
use crate::cli::options::Mode;
use crate::cli::{Cli, explain, options};
use crate::cluster::connect::contexts::Contexts;
use crate::cluster::connect::{self, ConnectionFlags, Prompting};
use crate::cluster::{Cluster, Following, Progress};
use crate::files::Loaded;
use crate::model::KEPT;
use crate::plan::{Fix, Plan, Teardown};
use crate::report::{self, Format, Printer};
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
    let (request, of_manifests) = options::request(&cli)?;
    let mode = options::mode(&cli, &request)?;
    let printer = options::printer(&cli);
    let reading = Reading::new(&cli, &request, reading::past_runs)?;
    let fleet = FleetQuestion {
        cli: &cli,
        request: &request,
        reading: &reading,
        printer: &printer,
    };
    let from_files = match cli.from.as_slice() {
        [] => of_manifests,
        paths => match files::load(paths, request.namespace.as_deref())? {
            Loaded::Fleet(members) => match cli
                .connection
                .context
                .as_deref()
                .filter(|it| !it.is_empty())
            {
                Some(context) => Some(fleet::only_member(members, context)?),
                None => return fleet.ask_saved(members),
            },
            Loaded::One(_) if !cli.contexts.is_empty() => {
                anyhow::bail!(
                    "these files are of one cluster, so --contexts has nothing to choose from"
                )
            }
            Loaded::One(snapshot) => Some(*snapshot),
        },
    };
    if let Some(mut snapshot) = from_files {
        // What is only presumed of the files is not saved with them.
        let saved = save_if_asked(&cli, &snapshot);
        analysis::prepare(&mut snapshot, &request);
        let (analysis, order) = reading.answer(&View::new(&snapshot, Depth::Cached), &request)?;
        print_answer(&printer, &request, snapshot, &analysis, &order)?;
        return saved.map(|()| analysis.exit);
    }

    if !cli.contexts.is_empty() {
        return fleet.ask_clusters().await;
    }

    // The first answer needs these, and another core can prepare them while this one connects.
    drop(std::thread::Builder::new().spawn(|| {
        LazyLock::force(&KEPT);
        crate::text::prepare_masking();
    }));
    let started = Instant::now();
    let contexts = Contexts::load(&cli.connection)?;
    contexts.check_remotes(&cli.remote)?;
    let cluster = open(
        &cli,
        &cli.connection,
        contexts.into(),
        Progress::new(cli.verbosity),
    )
    .await?;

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
            let (mut analysis, mut log) =
                teardown::teardown(&cluster, planner, options, &printer, save).await?;
            cloud::check_nothing_is_held(&cluster, &request, &mut analysis, &mut log).await;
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
            let (snapshot, (analysis, order)) = reading
                .ask(&cluster, cluster.snapshot().await?, &request)
                .await?;
            drop(activity);
            print_and_save(&cli, &printer, &request, snapshot, &analysis, &order)
        }
    };
    cluster.progress.summarise(started.elapsed());
    exit
}

/// Signs in to one cluster, and sends no request yet.
async fn open(
    cli: &Cli,
    flags: &ConnectionFlags,
    contexts: Arc<Contexts>,
    progress: Progress,
) -> anyhow::Result<Cluster> {
    // A credential plugin must not read the standard input that `-f -` needs.
    let prompting = if cli.readers_of_stdin() > 0 {
        Prompting::Never
    } else {
        Prompting::Allowed
    };
    let connection = connect::connect(flags, prompting).await?;
    let following = Following::new(contexts, &cli.remote, flags, prompting);
    Ok(Cluster::new(connection, flags.request_timeout, progress).following(following))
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
    let saved = save_if_asked(cli, &snapshot);
    print_answer(printer, request, snapshot, analysis, order)?;
    saved.map(|()| analysis.exit)
}

fn print_answer(
    printer: &Printer,
    request: &Request,
    snapshot: Snapshot,
    analysis: &Analysis,
    order: &Plan,
) -> anyhow::Result<()> {
    report::print(&printer.answer(&snapshot, request, analysis, order)?)?;
    // A table has no place for the gaps.
    for gap in analysis
        .gaps
        .iter()
        .filter(|_| printer.format == Format::Csv)
    {
        drop(writeln!(
            std::io::stderr(),
            "warning: {}",
            crate::text::inert(&gap.sentence())
        ));
    }
    // The process is about to end, and freeing a large snapshot piece by piece takes a while.
    std::mem::forget(snapshot);
    Ok(())
}

fn save_if_asked(cli: &Cli, snapshot: &Snapshot) -> anyhow::Result<()> {
    cli.save
        .as_deref()
        .map_or(Ok(()), |path| files::save(snapshot, path))
}
