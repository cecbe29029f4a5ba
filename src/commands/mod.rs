//! From the command line to a report, in each mode.

pub mod fix;
pub mod wait;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::Context;

use crate::analysis::Exit;
use crate::analysis::{self, Analysis};
use crate::api::Depth;
use crate::cli::{Cli, explain, options};
use crate::cluster::connect::{self, Prompting};
use crate::cluster::{Cluster, Progress};
use crate::files;
use crate::report::{self, Printer};
use crate::snapshot::{Snapshot, View};

pub async fn run(cli: Cli) -> anyhow::Result<Exit> {
    if let Some(shell) = cli.completion {
        return report::print(shell.script()).map(|()| Exit::Clear);
    }
    if let Some(topic) = &cli.explain {
        return report::print(&explain::explain(topic)?).map(|()| Exit::Clear);
    }
    let request = options::request(&cli)?;
    let printer = options::printer(&cli);
    if !cli.from.is_empty() {
        let snapshot = files::load(&cli.from, request.namespace.as_deref())?;
        let analysis = analysis::analyse(&View::new(&snapshot, Depth::Cached), &request)?;
        return conclude(&cli, &printer, snapshot, &analysis);
    }

    let started = Instant::now();
    let reads_stdin = cli.filename.iter().any(|path| path == Path::new("-"));
    let connection =
        connect::connect(&cli.connection, if reads_stdin { Prompting::Never } else { Prompting::Allowed }).await?;
    let cluster = Cluster::new(connection, cli.connection.request_timeout, Progress::new(cli.verbosity));
    let exit = if cli.fix {
        let (analysis, log) = fix::fix(&cluster, &request, &cli, &printer).await?;
        printer.report(&analysis, Some(&log)).map(|()| analysis.exit)
    } else {
        let (snapshot, analysis) = if cli.wait {
            wait::wait(&cluster, &request, cli.timeout).await?
        } else {
            let _activity = cluster.progress.spinner("reading the cluster");
            cluster.look(Depth::Cached, |view| analysis::analyse(view, &request)).await?
        };
        conclude(&cli, &printer, snapshot, &analysis)
    };
    cluster.progress.summarise(started.elapsed());
    exit
}

fn conclude(cli: &Cli, printer: &Printer, snapshot: Snapshot, analysis: &Analysis) -> anyhow::Result<Exit> {
    printer.report(analysis, None)?;
    save_if_asked(cli, &snapshot)?;
    // The process is about to end, and freeing a large snapshot piece by piece takes a while.
    std::mem::forget(snapshot);
    Ok(analysis.exit)
}

pub fn save_if_asked(cli: &Cli, snapshot: &Snapshot) -> anyhow::Result<()> {
    let Some(path) = &cli.save else { return Ok(()) };
    let write = || {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = BufWriter::new(options.write(true).create(true).truncate(true).open(path)?);
        files::save(snapshot, &mut file)?;
        file.flush()
    };
    write().with_context(|| format!("cannot save the snapshot to {}", path.display()))
}
