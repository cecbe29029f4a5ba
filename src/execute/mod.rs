//! Carries out any plan. This layer only asks, reads, writes and waits; `plan` decides what may be
//! written.
//!
//! For `--teardown ns/shop` it shows the plan, checks the caller's rights, asks, and backs the
//! namespace's content up. It then writes stage by stage, with a fresh look before each, and in the
//! end undoes what was temporary.

mod access_review;
mod backup;
mod batch;
mod dry_run;
mod executor;
mod interrupt;
mod journal;
mod log;
mod progress;
mod prompt;
mod redaction;
mod unconfirmed_write;
mod undo;
mod writer;

use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::time::Instant;

use self::executor::Executor;
use self::interrupt::Interrupt;
use self::journal::Journal;
pub use self::log::{LoggedStep, RunLog, StepStatus};
use self::writer::Writer;
use crate::analysis::Request;
use crate::api::{Depth, Obj, Span, Time, Type};
use crate::change::marker;
use crate::cluster::{Cluster, TransientFailures};
use crate::plan::{Approval, Attendance, Plan};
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
    pub journal_secrets: bool,
}

impl Options {
    pub fn attendance(&self) -> Attendance {
        if self.yes && self.plan.is_none() {
            Attendance::Unread
        } else {
            Attendance::Reviewed
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DryRun {
    Client,
    Server,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunKind {
    Fix,
    /// It waits for its targets even if nothing is left to write.
    Teardown,
}

/// Plans anew on a fresh look, given what was agreed and the plan from the look before.
pub type Replan<'r> = dyn Fn(&View<'_>, &Approval, &Plan) -> anyhow::Result<Plan> + 'r;

pub struct Execution<'j> {
    pub kind: RunKind,
    pub cluster: &'j Cluster,
    pub options: &'j Options,
    pub request: &'j Request,
    /// As the API server names the caller, if it does.
    pub user: Option<&'j str>,
    /// When the look that led to the plan began, which is when the server told its time.
    pub read_started: Instant,
    pub targets: &'j [Obj],
    pub replan: &'j Replan<'j>,
    /// Shows a plan to whoever is to agree to it.
    pub show: &'j dyn Fn(&RunLog),
}

impl Execution<'_> {
    /// `snapshot` is the one that the plan was made from, just now. There is no final check if
    /// nothing was begun.
    pub async fn carry_out(
        &self,
        snapshot: Snapshot,
        plan: Plan,
    ) -> anyhow::Result<(RunLog, Option<FinalCheck>)> {
        let planned_at = Instant::now();
        let (options, mut log) = (self.options, self.log_of(&plan));
        let is_empty = plan.taken().next().is_none();
        if let Some(hash) = options
            .plan
            .as_ref()
            .filter(|hash| **hash != log.approval.hash)
        {
            let context = log
                .context
                .as_ref()
                .map(|context| format!("context {context}, "))
                .unwrap_or_default();
            let now = if is_empty {
                "has no step".to_owned()
            } else {
                format!("is now {}", log.approval.hash)
            };
            bail!(
                "nothing was changed: on {context}server {} the plan {now}, and is not {hash}; review it with --dry-run \
                 and the same flags",
                log.server
            );
        }
        if is_empty
            && (self.kind == RunKind::Fix || self.targets.is_empty() || options.dry_run.is_some())
        {
            return Ok((log, None));
        }
        if options.dry_run.is_some() {
            dry_run::try_steps(self, snapshot, &plan, &mut log).await?;
            return Ok((log, None));
        }
        if !is_empty && !self.is_agreed(&plan, &log).await? {
            log.stopped = Some("the plan was not agreed to".to_owned());
            return Ok((log, None));
        }
        let journal = Journal::create(&log, options.journal_secrets)?;
        let expiry = expiry(
            &snapshot,
            snapshot
                .now
                .plus(self.read_started.elapsed().into())
                .plus(options.timeout.into()),
        );
        let executor = Executor::new(
            self,
            snapshot,
            Writer::new(self.cluster, journal, expiry),
            log,
        )?;
        let (log, final_check) = executor.run(plan, planned_at).await;
        Ok((log, Some(final_check)))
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
        log.user = self
            .user
            .map(str::to_owned)
            .or(connection.impersonated.clone())
            .or(connection.user_name.clone());
        log.dry_run = self.options.dry_run.is_some();
        log
    }
}

/// The look that shows the result. After a run, it waits for a server that is away, unless it is
/// interrupted.
pub struct FinalCheck {
    /// Whether a teardown's objects were still going when the run ended.
    pub was_moving: bool,
    /// The snapshot that the agreed plan was made from, and what went unanswered in it.
    first: Snapshot,
    known_failures: TransientFailures,
    until: Instant,
    interrupt: Interrupt,
}

impl FinalCheck {
    /// `analyse` is given the last look, and the snapshot from before the run.
    pub async fn take<T>(
        &self,
        cluster: &Cluster,
        analyse: impl Fn(&View<'_>, &Snapshot) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let _activity = cluster.progress.spinner("checking the result");
        let analyse = |view: &View<'_>| analyse(view, &self.first);
        match self
            .interrupt
            .unless(cluster.read_past_outage(
                Depth::Metadata,
                &self.known_failures,
                self.until,
                &analyse,
            ))
            .await
        {
            Some(look) => Ok(look?.1),
            None => Ok(cluster.analyse(Depth::Metadata, analyse).await?.1),
        }
    }
}

/// A run knows its own markers by their expiry, so it takes one that no other run has.
fn expiry(snapshot: &Snapshot, end: Time) -> Time {
    let configurations = snapshot
        .objects()
        .filter(|object| object.is_any(&Type::WEBHOOKS));
    let taken: Vec<Time> = configurations
        .flat_map(|configuration| marker::expiries(configuration))
        .collect();
    let earliest = Time::from_unix(end.plus(CLEAN_UP_TIME).unix().min(i64::MAX / 2));
    (0..)
        .map(|later| earliest.plus(Span(later)))
        .find(|expiry| !taken.contains(expiry))
        .unwrap_or(earliest)
}
