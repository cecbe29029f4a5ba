//! `--fix`: plan, show, ask, write in waves, and prove that the targets are gone.

use std::collections::HashSet;

use anyhow::{bail, ensure};

use crate::analysis::{self, Analysis, Exclusions, Outcome, Presence, State, find_again};
use crate::analysis::{Exit, Request, Selection};
use crate::api::{Depth, ORPHAN, Obj, Span, Time, Type};
use crate::causes::Code;
use crate::change::marker;
use crate::cli::Cli;
use crate::cluster::Cluster;
use crate::execute::executor::Executor;
use crate::execute::journal::Journal;
use crate::execute::writer::Writer;
use crate::execute::{consent, rehearsal, rights};
use crate::model::{Context, Reach, Settings};
use crate::plan::allowance::Allowance;
use crate::plan::fix::{self as plan, Plan};
use crate::plan::step::{self, Fate, FixLog};
use crate::report::Printer;
use crate::snapshot::{Snapshot, View};

/// How long a temporary change may outlast `--timeout` before another run takes it for a leftover.
const CLEAN_UP_TIME: Span = Span(60);

pub struct Fixer<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub cli: &'a Cli,
    pub printer: &'a Printer,
}

pub async fn fix(
    cluster: &Cluster,
    request: &Request,
    cli: &Cli,
    printer: &Printer,
) -> anyhow::Result<(Analysis, FixLog)> {
    let overrides = cli.all_finalizers || !cli.finalizer.is_empty();
    ensure!(!(overrides && request.is_overview()), "--finalizer and --all-finalizers need targets: names, -l or -f");
    ensure!(
        !cli.finalizer.iter().any(|name| name == ORPHAN),
        "the finalizer orphan is never removed: that would delete the dependents that the delete asked to keep"
    );
    let fixer = Fixer { cluster, request, cli, printer };
    let activity = cluster.progress.spinner("reading the cluster");
    let (snapshot, (mut analysis, plan)) = cluster.look(Depth::Metadata, |view| fixer.first_look(view)).await?;
    drop(activity);
    let looked = std::time::Instant::now();
    crate::commands::save_if_asked(cli, &snapshot)?;
    let mut log = fixer.log_of(&plan);
    let targets = stuck(&analysis);
    if overrides && analysis.outcomes.iter().any(|outcome| outcome.state == State::Terminating) {
        analysis
            .notes
            .push("a deletion that is not stuck is left alone; --stuck-after 0s counts every one as stuck".to_owned());
    }
    if let Some(hash) =
        cli.plan.as_ref().filter(|hash| **hash != log.hash && (!targets.is_empty() || plan.taken().next().is_some()))
    {
        bail!(
            "nothing was changed: the plan is now {}, not {hash}; review it with --dry-run and the same flags",
            log.hash
        );
    }
    if plan.taken().next().is_none() {
        return Ok((analysis, log));
    }
    if cli.dry_run.is_some() {
        rehearsal::rehearse(&fixer, snapshot, &plan, &mut log).await?;
        return Ok((analysis, log));
    }

    printer.plan(&log);
    ensure!(
        cli.yes || consent::is_possible(),
        "nothing was changed: there is no terminal to ask on; give --yes to go ahead, or --dry-run to see the plan"
    );
    rights::require(cluster, plan.taken()).await?;
    if !cli.yes && !consent::ask(&plan, &targets).await {
        log.stopped = Some("the plan was not agreed to".to_owned());
        return Ok((analysis, log));
    }
    let expiry = expiry(&snapshot, snapshot.now.plus(looked.elapsed().into()).plus(cli.timeout.into()));
    let writer = Writer::new(cluster, Journal::create(&log)?, expiry);
    let mut executor = Executor::new(&fixer, &targets, writer, log)?;
    executor.run(snapshot, plan, cli.yes).await;

    let (mut log, journal) = (executor.log, executor.writer.journal.into_inner());
    if journal.steps == 0 {
        drop(std::fs::remove_file(&journal.path));
    } else {
        (log.journal, log.journal_holds_secrets) = (Some(journal.path), journal.holds_secrets);
    }
    Ok((fixer.verdict(analysis, &targets, &log).await, log))
}

fn stuck(analysis: &Analysis) -> Vec<Obj> {
    analysis.outcomes.iter().filter(|outcome| outcome.fails()).map(|outcome| outcome.object.clone()).collect()
}

/// A run knows its own markers by their expiry, so it takes one that no other run has.
fn expiry(snapshot: &Snapshot, end: Time) -> Time {
    let configurations = snapshot.objects().filter(|object| Type::WEBHOOKS.iter().any(|kind| object.is(*kind)));
    let taken: Vec<Time> = configurations.flat_map(|configuration| marker::expiries(configuration)).collect();
    let earliest = Time::from_unix(end.plus(CLEAN_UP_TIME).unix().min(i64::MAX / 2));
    (0..).map(|later| earliest.plus(Span(later))).find(|expiry| !taken.contains(expiry)).unwrap_or(earliest)
}

impl Fixer<'_> {
    fn allowance(&self, view: &View<'_>) -> Allowance {
        Allowance {
            force: self.cli.force,
            finalizers: self.cli.finalizer.clone(),
            all_finalizers: self.cli.all_finalizers,
            unattended: self.cli.yes,
            by_name: matches!(self.request.selection, Selection::Named(_) | Selection::Manifests(_)),
            mends_leftovers_in: self.request.is_overview().then(|| analysis::scope(view, self.request)),
        }
    }

    fn plan(&self, view: &View<'_>, targets: &[Obj], reach: Reach) -> anyhow::Result<(Plan, Vec<String>)> {
        let context = Context::new(view, Settings { reach, logs: false, ..self.request.settings });
        let plan = plan::plan(&context, targets, &self.allowance(view), &Exclusions::new(view, self.request)?);
        Ok((plan, context.notes()))
    }

    /// Looks for dependents in the whole cluster. Later looks re-read what this one found.
    fn first_look(&self, view: &View<'_>) -> anyhow::Result<(Analysis, Plan)> {
        let mut analysis = analysis::analyse(view, self.request)?;
        if !view.is_settled() {
            return Ok((analysis, Plan::default()));
        }
        let (plan, notes) = self.plan(view, &stuck(&analysis), Reach::Everywhere)?;
        let news: Vec<String> = notes.into_iter().filter(|note| !analysis.notes.contains(note)).collect();
        analysis.notes.extend(news);
        Ok((analysis, plan))
    }

    pub async fn look_again(&self, targets: &[Obj], earlier: &Plan) -> anyhow::Result<Plan> {
        let _activity = self.cluster.progress.spinner("looking again");
        let involved: Vec<&Obj> =
            earlier.steps.iter().map(|step| &step.action.object).chain(&earlier.also_deleted).collect();
        let look = self.cluster.look(Depth::Metadata, |view| {
            involved.iter().for_each(|object| drop(find_again(view, object)));
            let found = targets
                .iter()
                .map(|target| find_again(view, target))
                .filter(|target| matches!(target.presence, Presence::Present));
            let present: Vec<Obj> = found.map(|target| target.object).collect();
            Ok(self.plan(view, &present, Reach::AsNeeded)?.0)
        });
        Ok(look.await?.1)
    }

    pub fn log_of(&self, plan: &Plan) -> FixLog {
        let connection = &self.cluster.connection;
        let mut log = FixLog {
            hash: plan.hash(),
            context: connection.context().map(str::to_owned),
            server: connection.server().to_owned(),
            dry_run: self.cli.dry_run.is_some(),
            also_deleted: plan.also_deleted.clone(),
            ..FixLog::default()
        };
        plan.steps.iter().for_each(|step| _ = log.entry(step));
        log
    }

    /// A fresh diagnosis. Success is each stuck target gone by UID, with no ghost and no temporary change left.
    async fn verdict(&self, mut before: Analysis, stuck: &[Obj], log: &FixLog) -> Analysis {
        let mut objects: Vec<Obj> = before.outcomes.iter().map(|outcome| outcome.object.clone()).collect();
        let asked: HashSet<Obj> = objects.iter().cloned().collect();
        // With no target the question is whether anything is stuck, and that includes what the fix set going.
        objects.extend(log.also_deleted.iter().filter(|_| self.request.is_overview()).cloned());
        let request = self.request.pinned(objects);
        let _activity = self.cluster.progress.spinner("checking the result");
        let mut after = match self.cluster.look(Depth::Metadata, |view| analysis::analyse(view, &request)).await {
            Ok((_, after)) => after,
            Err(error) => {
                before.notes.push(format!(
                    "this is the diagnosis from before the fix, as the result could not be read: {error:#}"
                ));
                return before;
            }
        };
        after.outcomes.retain(|outcome| asked.contains(&outcome.object) || outcome.fails());
        after.add_gaps(before.search_gaps, self.request);
        let stuck: HashSet<&Obj> = stuck.iter().collect();
        let ghosts = Code::OrphanedByNamespace.to_string();
        let remains = |outcome: &Outcome| {
            outcome.state != State::Gone || outcome.warnings.iter().any(|warning| warning.code == ghosts)
        };
        if after.outcomes.iter().any(|outcome| stuck.contains(&outcome.object) && !outcome.ignored && remains(outcome))
            || log.entries.iter().any(|entry| entry.fate == Fate::Failed && entry.step.role == step::Role::Undo)
        {
            after.exit = Exit::Stuck;
        }
        if after.outcomes.is_empty() {
            after.overview = before.overview;
        }
        after
    }
}
