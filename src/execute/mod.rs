//! Carries out any plan: shows it, asks, writes, and undoes what was temporary.

mod consent;
mod executor;
mod interrupt;
mod journal;
mod log;
mod rehearsal;
mod rights;
mod undo;
mod writer;

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use self::executor::Executor;
use self::journal::Journal;
pub use self::log::{Ending, Entry, Fate, FixLog};
use self::writer::Writer;
use crate::api::{Obj, Span, Time, Type};
use crate::change::marker;
use crate::cluster::Cluster;
use crate::model::Settings;
use crate::plan::Plan;
use crate::snapshot::{Snapshot, View};

/// How long a temporary change may outlast `--timeout` before another run takes it for a leftover.
const CLEAN_UP_TIME: Span = Span(60);

pub struct Options {
    /// Whether to go ahead without asking.
    pub yes: bool,
    pub dry_run: Option<DryRun>,
    /// The hash of the only plan that may be carried out.
    pub plan: Option<String>,
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DryRun {
    Client,
    Server,
}

pub struct Job<'j> {
    pub cluster: &'j Cluster,
    pub options: &'j Options,
    pub settings: Settings,
    pub targets: &'j [Obj],
    /// Plans anew on a fresh look, given the plan from the look before.
    pub replan: &'j dyn Fn(&View<'_>, &Plan) -> anyhow::Result<Plan>,
    /// Shows a plan to whoever is to agree to it.
    pub show: &'j dyn Fn(&FixLog),
}

impl Job<'_> {
    /// `snapshot` is the one that the plan was made from, just now.
    pub async fn carry_out(&self, snapshot: Snapshot, plan: Plan) -> anyhow::Result<FixLog> {
        let (options, planned, mut log) = (self.options, Instant::now(), self.log_of(&plan));
        let is_empty = plan.taken().next().is_none();
        if let Some(hash) =
            options.plan.as_ref().filter(|hash| **hash != log.hash && !(is_empty && self.targets.is_empty()))
        {
            bail!(
                "nothing was changed: the plan is now {}, not {hash}; review it with --dry-run and the same flags",
                log.hash
            );
        }
        if is_empty {
            return Ok(log);
        }
        if options.dry_run.is_some() {
            rehearsal::rehearse(self, snapshot, &plan, &mut log).await?;
            return Ok(log);
        }

        (self.show)(&log);
        ensure!(
            options.yes || consent::is_possible(),
            "nothing was changed: there is no terminal to ask on; give --yes to go ahead, or --dry-run to see the plan"
        );
        rights::require(self.cluster, plan.taken()).await?;
        if !options.yes && !consent::ask(&plan, self.targets).await {
            log.stopped = Some("the plan was not agreed to".to_owned());
            return Ok(log);
        }
        let expiry = expiry(&snapshot, snapshot.now.plus(planned.elapsed().into()).plus(options.timeout.into()));
        let writer = Writer::new(self.cluster, Journal::create(&log)?, expiry);
        Ok(Executor::new(self, writer, log)?.run(snapshot, plan).await)
    }

    fn log_of(&self, plan: &Plan) -> FixLog {
        let (connection, mut log) = (&self.cluster.connection, FixLog::of(plan));
        log.context = connection.context().map(str::to_owned);
        log.server = connection.server().to_owned();
        log.dry_run = self.options.dry_run.is_some();
        log
    }
}

/// A run knows its own markers by their expiry, so it takes one that no other run has.
fn expiry(snapshot: &Snapshot, end: Time) -> Time {
    let configurations = snapshot.objects().filter(|object| object.is_any(&Type::WEBHOOKS));
    let taken: Vec<Time> = configurations.flat_map(|configuration| marker::expiries(configuration)).collect();
    let earliest = Time::from_unix(end.plus(CLEAN_UP_TIME).unix().min(i64::MAX / 2));
    (0..).map(|later| earliest.plus(Span(later))).find(|expiry| !taken.contains(expiry)).unwrap_or(earliest)
}
