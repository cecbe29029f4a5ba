//! Carries out the plan of a fix or a teardown. This layer only asks, reads, writes and waits;
//! `plan` decides what may be written.
//!
//! For `--teardown ns/shop`, `Execution::carry_out` goes through these files:
//!
//! 1. It shows the plan, checks the caller's RBAC permissions (`access_review`), and asks
//!    (`prompt`). With `--dry-run` it runs `dry_run` instead, and stops.
//! 2. It copies the namespace's content into the `journal` (`backup`), without the values of
//!    Secrets (`redaction`).
//! 3. The `executor` plans again from a fresh snapshot, writes the steps that are ready (`batch`),
//!    waits, and repeats. `writer` sends each step, and `unconfirmed_write` deals with a lost
//!    response. `helm` runs an uninstall, and `progress` tells the user how the stages are doing.
//! 4. However the run ends, even by Ctrl-C (`interrupt`), `undo` removes the temporary changes.
//!
//! The result is a `RunLog` (`log`), and a `FinalCheck` with which the caller reads the outcome.

mod access_review;
mod backup;
mod batch;
mod dry_run;
mod executor;
mod helm;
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
use self::helm::Helm;
use self::interrupt::Interrupt;
use self::journal::Journal;
pub use self::log::{LoggedStep, RunLog, StepStatus};
use self::writer::Writer;
use crate::analysis::Request;
use crate::api::{Depth, Obj, Span, Time, Type};
use crate::change::marker;
use crate::cluster::connect::ConnectionFlags;
use crate::cluster::{Cluster, TransientFailures};
use crate::plan::{Approval, Plan, PlanReview};
use crate::snapshot::{Snapshot, View};

/// How long a temporary change may outlast `--timeout`. After that, another run treats it as left
/// behind by a killed run.
const CLEAN_UP_TIME: Span = Span(60);
/// How much of `CLEAN_UP_TIME` the undo and the final check may spend waiting for an API server
/// that is unreachable.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(55);

/// The flags that say how a plan is carried out.
pub struct Options {
    /// Whether to go ahead without asking.
    pub yes: bool,
    pub dry_run: Option<DryRun>,
    /// The hash of the only plan that may be carried out.
    pub plan: Option<String>,
    pub timeout: Duration,
    /// Whether the journal gets the values of Secrets too.
    pub journal_secrets: bool,
    /// What Helm is given, so that it reaches the same cluster as the same user.
    pub connection: ConnectionFlags,
}

impl Options {
    /// Whether a person has seen the plan: at the prompt, or in the dry run that gave the hash for
    /// `--plan`.
    pub fn review(&self) -> PlanReview {
        if self.yes && self.plan.is_none() {
            PlanReview::Unread
        } else {
            PlanReview::Reviewed
        }
    }
}

/// The value of `--dry-run`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DryRun {
    /// Sends no step.
    Client,
    /// Sends some steps as server-side dry runs.
    Server,
}

/// Which command a plan belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunKind {
    Fix,
    /// A teardown waits for its targets even if nothing is left to write.
    Teardown,
}

/// Plans again from a fresh snapshot, given what the user agreed to and the previous plan.
pub type Replan<'r> = dyn Fn(&View<'_>, &Approval, &Plan) -> anyhow::Result<Plan> + 'r;

/// Everything that is needed to carry out one plan.
pub struct Execution<'j> {
    pub kind: RunKind,
    pub cluster: &'j Cluster,
    pub options: &'j Options,
    pub request: &'j Request,
    /// The caller's user name according to the API server, if it gave one.
    pub user: Option<&'j str>,
    /// When the reads for the first plan began. The snapshot's server time is from that moment.
    pub read_started: Instant,
    pub targets: &'j [Obj],
    pub replan: &'j Replan<'j>,
    /// Shows a plan to whoever is to agree to it.
    pub show: &'j dyn Fn(&RunLog),
}

impl<'j> Execution<'j> {
    /// `snapshot` is the one from which the plan has just been made. No `FinalCheck` is returned if
    /// the run did not start: there was nothing to do, it was a dry run, or the user declined.
    pub async fn carry_out(
        &self,
        snapshot: Snapshot,
        plan: Plan,
    ) -> anyhow::Result<(RunLog, Option<FinalCheck>)> {
        let planned_at = Instant::now();
        let options = self.options;
        let mut log = self.log_of(&plan);
        let is_empty = plan.taken().next().is_none();
        self.require_expected_hash(&log, is_empty)?;
        let waits_for_targets =
            self.kind == RunKind::Teardown && !self.targets.is_empty() && options.dry_run.is_none();
        if is_empty && !waits_for_targets {
            return Ok((log, None));
        }
        if options.dry_run.is_some() {
            dry_run::try_steps(self, snapshot, &plan, &mut log).await?;
            return Ok((log, None));
        }
        if !is_empty && !self.is_agreed(&plan, &log).await? {
            log.stopped = Some("the plan was not confirmed".to_owned());
            return Ok((log, None));
        }
        log.cluster_uid = self.cluster.uid(&snapshot).await;
        let journal = Journal::create(&log, options.journal_secrets)?;
        let server_now = snapshot.now.plus(self.read_started.elapsed().into());
        let expiry = unique_expiry(&snapshot, server_now.plus(options.timeout.into()));
        let writer = Writer::new(self.cluster, self.helm(), journal, expiry);
        let executor = Executor::new(self, snapshot, writer, log)?;
        let (log, final_check) = executor.run(plan, planned_at).await;
        Ok((log, Some(final_check)))
    }

    /// Fails if `--plan` names another hash than this plan has.
    fn require_expected_hash(&self, log: &RunLog, is_empty: bool) -> anyhow::Result<()> {
        let Some(hash) = &self.options.plan else {
            return Ok(());
        };
        if *hash == log.approval.hash {
            return Ok(());
        }
        let context = match &log.context {
            Some(context) => format!("context {context}, "),
            None => String::new(),
        };
        let now = if is_empty {
            "has no step".to_owned()
        } else {
            format!("is now {}", log.approval.hash)
        };
        bail!(
            "nothing was changed: on {context}server {} the plan {now}, and is not {hash}; \
             review it with --dry-run and the same flags",
            log.server
        )
    }

    /// Shows the plan, checks the caller's RBAC permissions, and asks unless `--yes` was given.
    async fn is_agreed(&self, plan: &Plan, log: &RunLog) -> anyhow::Result<bool> {
        (self.show)(log);
        ensure!(
            self.options.yes || prompt::is_possible(),
            "nothing was changed: there is no terminal to ask on; \
             give --yes to go ahead, or --dry-run to see the plan"
        );
        self.require_means(plan).await?;
        Ok(self.options.yes || prompt::ask(plan, self.name_to_type()).await)
    }

    /// Fails unless the caller has the RBAC permissions and the programs that the plan needs.
    async fn require_means(&self, plan: &Plan) -> anyhow::Result<()> {
        access_review::require(self.cluster, plan.taken()).await?;
        self.helm().require(plan.taken()).await
    }

    fn helm(&self) -> Helm<'j> {
        Helm::new(&self.options.connection, &self.cluster.connection)
    }

    /// The context's name for `--cloud-resources`, the operator's for `--operator`, or else the
    /// first target's.
    fn name_to_type(&self) -> Option<&str> {
        if self.request.is_for_cloud_resources() {
            return self.cluster.connection.context();
        }
        let operator = self
            .request
            .operator()
            .map(|operator| operator.name.as_str());
        operator.or(self.targets.first().map(|target| target.name.as_str()))
    }

    fn log_of(&self, plan: &Plan) -> RunLog {
        let connection = &self.cluster.connection;
        let mut log = RunLog::of(plan);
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

/// Reads the cluster after a run, to show the result. If the API server is unreachable it keeps
/// trying, until the clean-up time is over or the user interrupts.
pub struct FinalCheck {
    /// Whether a teardown's objects were still disappearing when the run ended.
    pub was_moving: bool,
    /// The snapshot that the agreed plan was made from.
    first: Snapshot,
    /// The reads that already failed in `first`. They are no sign of a new outage.
    known_failures: TransientFailures,
    until: Instant,
    interrupt: Interrupt,
}

impl FinalCheck {
    /// `analyse` is given a view of a fresh snapshot, and the snapshot from before the run.
    pub async fn take<T>(
        &self,
        cluster: &Cluster,
        analyse: impl Fn(&View<'_>, &Snapshot) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let _activity = cluster.progress.spinner("checking the result");
        let analyse = |view: &View<'_>| analyse(view, &self.first);
        let with_retries =
            cluster.read_past_outage(Depth::Metadata, &self.known_failures, self.until, &analyse);
        let (_, result) = match self.interrupt.unless(with_retries).await {
            Some(read) => read?,
            // The user has interrupted, so try only once.
            None => cluster.analyse(Depth::Metadata, analyse).await?,
        };
        Ok(result)
    }
}

/// The time at which this run's temporary changes expire, given that the run ends by `end`. A run
/// recognises its own webhook bypasses by their expiry, so it picks one that no existing bypass
/// has.
fn unique_expiry(snapshot: &Snapshot, end: Time) -> Time {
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
