//! Carries out any plan: shows it, asks, writes, and undoes what was temporary.

mod access_review;
mod batch;
mod dry_run;
mod executor;
mod interrupt;
mod journal;
mod log;
mod progress;
mod prompt;
mod unconfirmed_write;
mod undo;
mod writer;

use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::time::Instant;

use self::executor::Executor;
use self::interrupt::Interrupt;
use self::journal::Journal;
pub use self::log::{Ending, Entry, RunLog, StepStatus};
use self::writer::Writer;
use crate::analysis::Request;
use crate::api::{Depth, Obj, Span, Time, Type};
use crate::change::marker;
use crate::cluster::{Cluster, Unanswered};
use crate::plan::Plan;
use crate::snapshot::{Snapshot, View};

/// How long a temporary change may outlast `--timeout` before another run takes it for a leftover.
const CLEAN_UP_TIME: Span = Span(60);
/// How much of that time the undoing and the last look wait for a server that is away.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(55);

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mission {
    Fix,
    /// It waits for its targets even if nothing is left to write.
    Teardown,
}

pub struct Execution<'j> {
    pub mission: Mission,
    pub cluster: &'j Cluster,
    pub options: &'j Options,
    pub request: &'j Request,
    /// When the look that led to the plan began, which is when the server told its time.
    pub looked: Instant,
    pub targets: &'j [Obj],
    /// Plans anew on a fresh look, given the plan from the look before.
    pub replan: &'j dyn Fn(&View<'_>, &Plan) -> anyhow::Result<Plan>,
    /// Shows a plan to whoever is to agree to it.
    pub show: &'j dyn Fn(&RunLog),
}

impl Execution<'_> {
    /// `snapshot` is the one that the plan was made from, just now.
    pub async fn carry_out(&self, snapshot: Snapshot, plan: Plan) -> anyhow::Result<(RunLog, FinalCheck)> {
        let (options, mut log) = (self.options, self.log_of(&plan));
        let is_empty = plan.taken().next().is_none();
        if let Some(hash) =
            options.plan.as_ref().filter(|hash| **hash != log.hash && !(is_empty && self.targets.is_empty()))
        {
            bail!(
                "nothing was changed: the plan is now {}, not {hash}; review it with --dry-run and the same flags",
                log.hash
            );
        }
        if is_empty && (self.mission == Mission::Fix || self.targets.is_empty() || options.dry_run.is_some()) {
            return Ok((log, FinalCheck::default()));
        }
        if options.dry_run.is_some() {
            dry_run::try_steps(self, snapshot, &plan, &mut log).await?;
            return Ok((log, FinalCheck::default()));
        }
        if !is_empty && !self.is_agreed(&plan, &log).await? {
            log.stopped = Some("the plan was not agreed to".to_owned());
            return Ok((log, FinalCheck::default()));
        }
        let journal = Journal::create(&log)?;
        let expiry = expiry(&snapshot, snapshot.now.plus(self.looked.elapsed().into()).plus(options.timeout.into()));
        Ok(Executor::new(self, snapshot, Writer::new(self.cluster, journal, expiry), log)?.run(plan).await)
    }

    async fn is_agreed(&self, plan: &Plan, log: &RunLog) -> anyhow::Result<bool> {
        (self.show)(log);
        ensure!(
            self.options.yes || prompt::is_possible(),
            "nothing was changed: there is no terminal to ask on; give --yes to go ahead, or --dry-run to see the plan"
        );
        access_review::require(self.cluster, plan.taken()).await?;
        Ok(self.options.yes || prompt::ask(plan, self.targets).await)
    }

    fn log_of(&self, plan: &Plan) -> RunLog {
        let (connection, mut log) = (&self.cluster.connection, RunLog::of(plan));
        log.context = connection.context().map(str::to_owned);
        log.server = connection.server().to_owned();
        log.dry_run = self.options.dry_run.is_some();
        log
    }
}

/// The look that shows the result. After a run, it waits for a server that is away, unless it is interrupted.
#[derive(Default)]
pub struct FinalCheck {
    /// Whether a teardown's objects were still going when the run ended.
    pub was_moving: bool,
    patience: Option<(Unanswered, Instant, Interrupt)>,
}

impl FinalCheck {
    pub async fn take<T>(
        &self,
        cluster: &Cluster,
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let _activity = cluster.progress.spinner("checking the result");
        if let Some((known, until, interrupt)) = &self.patience
            && let Some(look) =
                interrupt.unless(cluster.look_past_outage(Depth::Metadata, known, *until, &analyse)).await
        {
            return Ok(look?.1);
        }
        Ok(cluster.look(Depth::Metadata, analyse).await?.1)
    }
}

/// A run knows its own markers by their expiry, so it takes one that no other run has.
fn expiry(snapshot: &Snapshot, end: Time) -> Time {
    let configurations = snapshot.objects().filter(|object| object.is_any(&Type::WEBHOOKS));
    let taken: Vec<Time> = configurations.flat_map(|configuration| marker::expiries(configuration)).collect();
    let earliest = Time::from_unix(end.plus(CLEAN_UP_TIME).unix().min(i64::MAX / 2));
    (0..).map(|later| earliest.plus(Span(later))).find(|expiry| !taken.contains(expiry)).unwrap_or(earliest)
}
