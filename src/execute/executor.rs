//! Carries out an agreed plan in batches, with a fresh look before each, until all that it expects
//! to go is gone.
//!
//! After stage 1 has deleted a Database, the executor watches that Database. When it goes, the
//! executor plans anew, has the approval compare that plan with what was agreed, and only then
//! deletes the namespace.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::backup::back_up;
use super::batch::{BatchErrors, Batches};
use super::interrupt::Interrupt;
use super::progress::StageProgress;
use super::writer::Writer;
use super::{CLEAN_UP_TIMEOUT, FinalCheck, RunKind, access_review, prompt, undo};
use crate::analysis::{
    Loss, Presence, Question, Request, Selection, diagnose_at_timeout, find_again,
};
use crate::api::{Depth, Name, Obj, Span, Type};
use crate::causes::Warning;
use crate::cluster::{Backoff, ClusterUnreachable, LockedOut, TransientFailures, deadline_in};
use crate::execute::{Execution, RunLog, StepStatus};
use crate::model::{Reach, Settings};
use crate::plan::{Gate, Plan, Step, StepKind, next_batch};
use crate::snapshot::Snapshot;
use crate::text::some_of;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// While no step is left, a look only serves to find what the plan could not foresee.
const IDLE_PAUSE: Duration = Duration::from_secs(15);
/// How long the undoing waits for a read that shows whether a temporary change was made.
const LAST_GLANCE: Duration = Duration::from_secs(2);
/// A plan that is older than this is made anew before its first write, even if nobody was asked in
/// between.
const OLDEST_PLAN: Duration = Duration::from_secs(2);

enum Stop {
    Interrupted,
    OutOfTime,
    Because(String),
}

enum Replanned {
    /// With the targets that could not be read, of which the plan knows nothing.
    Planned(Box<Plan>, Vec<Obj>),
    /// By an outage. Nothing is concluded from it.
    Incomplete(String),
}

/// What to wait for before the next look.
struct WaitCondition {
    /// The run is over once these are gone.
    targets: Vec<Obj>,
    /// For each later stage, all that it waits for.
    gates: BTreeSet<Vec<Obj>>,
    /// Whether only a look can show how to go on.
    must_look: bool,
}

pub struct Executor<'a> {
    execution: &'a Execution<'a>,
    batches: Batches<'a>,
    stages: StageProgress<'a>,
    interrupt: Interrupt,
    deadline: Instant,
    /// The snapshot that the agreed plan was made from, and what went unanswered in it.
    first: Snapshot,
    known_failures: TransientFailures,
    backed_up: HashSet<Obj>,
    /// What the steps written so far should take away.
    expected: HashSet<Obj>,
    /// Why the last look was incomplete, if it was.
    outage: Option<String>,
    pause: Duration,
}

impl<'a> Executor<'a> {
    pub fn new(
        execution: &'a Execution<'a>,
        first: Snapshot,
        writer: Writer<'a>,
        log: RunLog,
    ) -> std::io::Result<Self> {
        let (interrupt, deadline) = (Interrupt::listen()?, deadline_in(execution.options.timeout));
        Ok(Self {
            execution,
            stages: StageProgress::new(
                &execution.cluster.progress,
                &log,
                execution.request.settings.stuck_after,
            ),
            batches: Batches::new(execution.cluster, writer, interrupt.clone(), deadline, log),
            interrupt,
            deadline,
            known_failures: TransientFailures::of(&first),
            first,
            backed_up: HashSet::new(),
            expected: HashSet::new(),
            outage: None,
            pause: FIRST_PAUSE,
        })
    }

    /// Temporary changes are undone however the run ends.
    pub async fn run(mut self, plan: Plan, planned_at: Instant) -> (RunLog, FinalCheck) {
        self.enter_steps(&plan);
        if self.execution.kind == RunKind::Teardown {
            let awaited = self
                .execution
                .targets
                .iter()
                .chain(Gate::awaited_by(plan.taken().map(|step| &step.after)));
            self.stages.resume(
                awaited
                    .filter(|object| object.deletion.is_some())
                    .cloned()
                    .collect(),
            );
            self.expected.extend(plan.expected.iter().cloned());
        }
        let stop = self.carry_on(plan, planned_at).await.err();
        self.batches.log.stopped = stop.map(|stop| match stop {
            Stop::Interrupted => "it was interrupted".to_owned(),
            Stop::OutOfTime => {
                let outage = self
                    .outage
                    .as_ref()
                    .map(|why| format!("; at the last look, {why}"));
                format!(
                    "--timeout ran out after {:?}{}",
                    self.execution.options.timeout,
                    outage.unwrap_or_default()
                )
            }
            Stop::Because(why) => why,
        });
        let until = self.deadline.min(Instant::now()) + CLEAN_UP_TIMEOUT;
        self.clean_up(until).await;

        let Batches {
            mut log, writer, ..
        } = self.batches;
        let why = log
            .stopped
            .as_ref()
            .map_or("it was not needed in the end", |_| "the run stopped first");
        for entry in log
            .entries
            .iter_mut()
            .filter(|entry| entry.status == StepStatus::Planned)
        {
            entry.status = StepStatus::Skipped;
            entry.detail.get_or_insert_with(|| why.to_owned());
        }
        let journal = writer.journal.into_inner();
        if journal.steps == 0 {
            drop(std::fs::remove_file(&journal.path));
        } else {
            log.journal = Some((journal.path, journal.contents));
        }
        let (first, known_failures, interrupt) = (self.first, self.known_failures, self.interrupt);
        (
            log,
            FinalCheck {
                was_moving: self.stages.are_moving(),
                first,
                known_failures,
                until,
                interrupt,
            },
        )
    }

    async fn clean_up(&mut self, until: Instant) {
        let (cluster, batches) = (self.execution.cluster, &mut self.batches);
        let _activity = cluster.progress.spinner("undoing the temporary changes");
        // Once a temporary change is undone, no read shows whether it was made.
        _ = timeout(LAST_GLANCE, batches.confirm_writes()).await;
        batches.give_up_confirming(Step::enables);
        let (settings, interrupt) = (self.execution.request.settings, &self.interrupt);
        let undoer = undo::Undoer {
            cluster,
            writer: &batches.writer,
            settings,
            interrupt,
            until,
        };
        undoer.undo(&batches.undo_steps, &mut batches.log).await;
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        let set_status =
            async { while !batches.confirm_writes().await && backoff.sleep(until).await {} };
        interrupt.unless(timeout_at(until, set_status)).await;
        batches.give_up_confirming(|_| true);
    }

    async fn carry_on(&mut self, agreed: Plan, planned_at: Instant) -> Result<(), Stop> {
        if agreed.taken().next().is_some() {
            self.record_approval().await?;
        }
        let is_fresh = self.execution.options.yes && planned_at.elapsed() < OLDEST_PLAN;
        let (mut fresh, mut earlier) = if is_fresh {
            (Some(agreed), Plan::default())
        } else {
            (None, agreed)
        };
        loop {
            let look = match fresh.take() {
                Some(plan) => Replanned::Planned(plan.into(), Vec::new()),
                None => self.replan(&earlier).await?,
            };
            let wait = match look {
                Replanned::Planned(plan, unread) => {
                    self.outage = None;
                    let wait = match self.excess_of(&plan) {
                        Some(_) if !unread.is_empty() => Some(self.wait_without_a_plan()),
                        Some(excess) => self.ask_anew(&plan, excess).await.map(|()| None)?,
                        None => self.advance(&plan, &unread).await,
                    };
                    // A plan without steps may be one that could not see, and the next look builds
                    // on what was seen.
                    if unread.is_empty() && plan.taken().next().is_some() {
                        earlier = Plan {
                            stages: plan.stages,
                            ..Plan::default()
                        };
                    }
                    wait
                }
                Replanned::Incomplete(why) => {
                    if self.outage.is_none() {
                        self.execution
                            .cluster
                            .progress
                            .say(&format!("trying again until --timeout: {why}"));
                    }
                    self.outage = Some(why);
                    Some(self.wait_without_a_plan())
                }
            };
            if let Some(wait) = wait
                && self.wait_for(wait).await?
            {
                return Ok(());
            }
        }
    }

    /// Enters in the journal what has been agreed, with a copy of each object that is new in it.
    async fn record_approval(&mut self) -> Result<(), Stop> {
        let (cluster, journal, approval) = (
            self.execution.cluster,
            &self.batches.writer.journal,
            &self.batches.log.approval,
        );
        let _activity = cluster.progress.spinner("writing the journal");
        let kept = approval
            .losses
            .iter()
            .filter(|(_, loss)| **loss != Loss::Replaceable)
            .map(|(object, _)| object);
        let new: Vec<&Obj> = kept
            .filter(|object| self.backed_up.insert((*object).clone()))
            .collect();
        let record = async {
            journal.borrow_mut().approval(approval)?;
            back_up(cluster, journal, &new).await
        };
        let recorded = in_time(&self.interrupt, self.deadline, record).await?;
        recorded
            .map_err(|error| Stop::Because(format!("the journal could not be written: {error}")))
    }

    async fn replan(&mut self, earlier: &Plan) -> Result<Replanned, Stop> {
        let execution = self.execution;
        let _activity = execution.cluster.progress.spinner("looking again");
        in_time(
            &self.interrupt,
            self.deadline,
            self.batches.confirm_writes(),
        )
        .await?;
        let (stages, expected, approval) =
            (&self.stages, &self.expected, &self.batches.log.approval);
        let look = execution.cluster.analyse(Depth::Metadata, |view| {
            let followed = execution
                .targets
                .iter()
                .chain(stages.objects())
                .chain(expected);
            let presences: Vec<(Obj, Presence)> = followed
                .map(|it| (it.clone(), find_again(view, it).presence))
                .collect();
            Ok(((execution.replan)(view, approval, earlier)?, presences))
        });
        let (snapshot, (mut plan, presences)) =
            match in_time(&self.interrupt, self.deadline, look).await? {
                Ok(look) => look,
                Err(error) if error.is::<ClusterUnreachable>() => {
                    return Ok(Replanned::Incomplete(format!("{error:#}")));
                }
                Err(error) => return Err(Stop::Because(format!("{error:#}"))),
            };
        // This machine's timers stand still while it sleeps, and the markers go by the server's
        // clock.
        if snapshot.now >= self.batches.writer.expiry {
            return Err(Stop::OutOfTime);
        }
        if let Some(why) = self.known_failures.first_new_in(&snapshot) {
            return Ok(Replanned::Incomplete(why));
        }

        let (log, mut unread) = (&mut self.batches.log, Vec::new());
        let targets: HashSet<&Obj> = execution.targets.iter().collect();
        let has_all_been_written = log
            .entries
            .iter()
            .all(|it| it.status != StepStatus::Planned || it.step.kind == StepKind::Wake);
        for (object, presence) in presences {
            match presence {
                Presence::Present => {}
                Presence::Gone => _ = log.seen_gone.insert(object),
                // The run has deleted its caller's rights, so no wait would show more.
                Presence::Unreadable(gap)
                    if gap.is_forbidden()
                        && has_all_been_written
                        && log.approval.takes_rights() =>
                {
                    _ = self.expected.remove(&object)
                }
                Presence::Unreadable(_) => {
                    unread.extend(targets.contains(&object).then_some(object))
                }
            }
        }
        self.stages
            .note_gone(|object| log.seen_gone.contains(object));
        log.approval.follow(
            &mut plan,
            snapshot.now,
            execution.request.settings.stuck_after,
        );
        log.refused_later.clone_from(&plan.refused);
        plan.abandoned
            .iter()
            .for_each(|object| _ = self.expected.remove(object));
        Ok(Replanned::Planned(plan.into(), unread))
    }

    fn enter_steps(&mut self, plan: &Plan) {
        for step in plan.taken() {
            let entry = self.batches.log.entry(step);
            if entry.step.withheld.is_some() {
                (entry.step, entry.status, entry.detail) =
                    (step.clone(), StepStatus::Planned, None);
            }
            if step.kind == StepKind::Undo
                && !self
                    .batches
                    .undo_steps
                    .iter()
                    .any(|known_failures| known_failures.id() == step.id())
            {
                self.batches.undo_steps.push(step.clone());
            }
        }
    }

    fn excess_of(&self, plan: &Plan) -> Option<String> {
        let open: Vec<&Step> = plan
            .taken()
            .filter(|step| self.batches.may_write(step))
            .collect();
        let excess = self.batches.log.approval.exceeded_by_next_batch(
            plan,
            &open,
            self.execution.options.attendance(),
        );
        (!excess.is_empty()).then(|| some_of(excess, 3))
    }

    /// The question does not outlast `--timeout`, since a bypass may be in place.
    async fn ask_anew(&mut self, plan: &Plan, excess: String) -> Result<(), Stop> {
        let execution = self.execution;
        if !execution.options.yes && execution.options.plan.is_none() && prompt::is_possible() {
            execution
                .cluster
                .progress
                .say("The cluster has changed, and so has the plan.");
            (execution.show)(&execution.log_of(plan));
            let agrees = async {
                access_review::require(execution.cluster, plan.taken())
                    .await
                    .is_ok()
                    && prompt::ask(plan, execution.targets).await
            };
            if matches!(
                in_time(&self.interrupt, self.deadline, agrees).await,
                Ok(true)
            ) {
                let log = &mut self.batches.log;
                log.approval.extend(plan);
                log.warnings.extend(plan.warnings.iter().cloned());
                Warning::tidy(&mut log.warnings);
                self.enter_steps(plan);
                return self.record_approval().await;
            }
        }
        Err(Stop::Because(format!(
            "the plan has grown: it would now also {excess}; run it again to review that"
        )))
    }

    /// Writes the next batch. `None` if another can follow at once.
    async fn advance(&mut self, plan: &Plan, unread: &[Obj]) -> Option<WaitCondition> {
        self.enter_steps(plan);
        let open: Vec<&Step> = plan
            .taken()
            .filter(|step| self.batches.may_write(step))
            .collect();
        let batch = next_batch(&open);
        let is_ready = |step: &&&Step| step.is_ready && step.kind != StepKind::Wake;
        let is_held_back =
            open.iter().filter(is_ready).count() > batch.iter().filter(is_ready).count();
        let mut errors = BatchErrors::default();
        if !batch.is_empty() {
            self.expected.extend(plan.expected.iter().cloned());
            self.stages.begin(&batch);
            errors = self.batches.write(plan, &batch).await;
            self.pause = if errors.backs_off {
                self.pause
            } else {
                FIRST_PAUSE
            };
        }
        if errors.has_failed {
            self.expected.clear();
        }
        if is_held_back && !errors.backs_off {
            return None;
        }
        let log = &self.batches.log;
        self.stages
            .note_gone(|object| log.seen_gone.contains(object));
        let planned = || {
            open.iter().filter(|step| {
                step.kind != StepKind::Wake && log.status_of(step) == Some(StepStatus::Planned)
            })
        };
        let has_failed = log
            .entries
            .iter()
            .any(|entry| entry.status == StepStatus::Failed && entry.step.kind != StepKind::Wake);
        let mut awaited: BTreeSet<&Obj> = self.expected.iter().chain(unread).collect();
        awaited.extend(plan.expected.iter().filter(|_| !has_failed));
        if planned().next().is_some() {
            let abandoned: HashSet<&Obj> = plan.abandoned.iter().collect();
            awaited.extend(
                self.execution
                    .targets
                    .iter()
                    .filter(|target| !abandoned.contains(target)),
            );
        }
        awaited.retain(|object| !log.seen_gone.contains(*object));
        // A watch shows when a later stage may begin. Only a look shows when any other step has
        // become ready.
        let gates = Gate::distinct(planned().filter_map(|step| step.after.largest_group()));
        Some(WaitCondition {
            targets: without_content_of_namespaces(&awaited),
            gates: gates.map(|group| group.iter().cloned().collect()).collect(),
            must_look: !unread.is_empty() || planned().any(|step| step.after.is_open()),
        })
    }

    fn wait_without_a_plan(&self) -> WaitCondition {
        let awaited = self
            .execution
            .targets
            .iter()
            .chain(&self.expected)
            .collect();
        WaitCondition {
            targets: without_content_of_namespaces(&awaited),
            gates: BTreeSet::new(),
            must_look: true,
        }
    }

    /// True if the targets are gone.
    async fn wait_for(
        &mut self,
        WaitCondition {
            targets,
            gates,
            must_look,
        }: WaitCondition,
    ) -> Result<bool, Stop> {
        let until = self
            .deadline
            .min(Instant::now() + if must_look { self.pause } else { IDLE_PAUSE });
        let until = self
            .stages
            .next_stall()
            .map_or(until, |(_, stall, _)| until.min(stall));
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        let locked_out = if self.batches.log.approval.takes_rights() {
            LockedOut::GivesUp
        } else {
            LockedOut::KeepsTrying
        };
        let (cluster, stages, seen_gone) = (
            self.execution.cluster,
            &mut self.stages,
            &mut self.batches.log.seen_gone,
        );
        // With the targets in it, this group ends no wait. It only has the stages' objects
        // followed.
        let followed: HashSet<Obj> = stages.objects().chain(&targets).cloned().collect();
        let groups: Vec<Vec<Obj>> = gates
            .into_iter()
            .chain([targets.clone(), followed.iter().cloned().collect()])
            .collect();
        let activity = cluster.progress.lines();
        let show = |left: &[Obj]| {
            let there: HashSet<&Obj> = left.iter().collect();
            seen_gone.extend(
                followed
                    .iter()
                    .filter(|object| !there.contains(object))
                    .cloned(),
            );
            stages.note_gone(|object| seen_gone.contains(object));
            match stages.waiting_lines().as_slice() {
                [] => activity.waits_for(left),
                waits => activity.show_lines(waits),
            }
        };
        let wait = async {
            // The next look tells why the server cannot be used.
            if cluster
                .await_gone(&self.first, &groups, (until, locked_out), show)
                .await
                .is_err()
            {
                sleep_until(until).await;
            }
        };
        self.interrupt.unless(wait).await.ok_or(Stop::Interrupted)?;
        drop(activity);
        if targets
            .iter()
            .all(|target| self.batches.log.seen_gone.contains(target))
        {
            return Ok(true);
        }
        self.explain_stall().await?;
        self.stages.remind();
        Ok(false)
    }

    async fn explain_stall(&mut self) -> Result<(), Stop> {
        let Some((number, _, objects)) = self
            .stages
            .next_stall()
            .filter(|(_, stall, _)| *stall <= Instant::now())
        else {
            return Ok(());
        };
        let request = Request {
            selection: Selection::Pinned(objects.iter().cloned().collect()),
            question: Question::Diagnosis,
            settings: Settings {
                reach: Reach::AsNeeded,
                ..self.execution.request.settings
            },
            ..self.execution.request.for_replanning()
        };
        let look = self.execution.cluster.analyse(Depth::Metadata, |view| {
            diagnose_at_timeout(view, &request, Span(0))
        });
        let look = in_time(&self.interrupt, self.deadline, look).await?.ok();
        let look =
            look.filter(|(snapshot, _)| self.known_failures.first_new_in(snapshot).is_none());
        self.stages
            .explain(number, look.as_ref().map(|(_, diagnosis)| diagnosis));
        Ok(())
    }
}

/// A namespace goes only after its content, so one watch does for all of that.
fn without_content_of_namespaces(objects: &BTreeSet<&Obj>) -> Vec<Obj> {
    let namespaces: HashSet<&Name> = objects
        .iter()
        .filter(|it| it.is(Type::NAMESPACE))
        .map(|it| &it.name)
        .collect();
    let outside = objects.iter().filter(|it| {
        it.namespace
            .as_ref()
            .is_none_or(|name| !namespaces.contains(name))
    });
    outside.map(|object| (*object).clone()).collect()
}

/// Never for a write, whose outcome must be known.
async fn in_time<T>(
    interrupt: &Interrupt,
    deadline: Instant,
    work: impl Future<Output = T>,
) -> Result<T, Stop> {
    if Instant::now() >= deadline {
        return Err(Stop::OutOfTime);
    }
    interrupt
        .unless(timeout_at(deadline, work))
        .await
        .ok_or(Stop::Interrupted)?
        .map_err(|_| Stop::OutOfTime)
}
