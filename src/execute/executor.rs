//! Carries out an agreed plan in batches, with a fresh look before each, until the targets are gone.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::batch::{BatchErrors, Batches, next_batch};
use super::interrupt::Interrupt;
use super::progress::StageProgress;
use super::writer::Writer;
use super::{CLEAN_UP_TIMEOUT, FinalCheck, Mission, access_review, prompt, undo};
use crate::analysis::{Presence, Question, Request, Selection, analyse_impatiently, find_again};
use crate::api::{Depth, Obj, Span};
use crate::causes::{Level, Notice, Warning};
use crate::cluster::{Pauses, Unanswered, Unusable, deadline_in};
use crate::execute::{Execution, RunLog, StepStatus};
use crate::model::{Reach, Settings};
use crate::plan::{Plan, Step, StepId, StepKind};
use crate::snapshot::Snapshot;
use crate::text::some_of;

const FIRST_LULL: Duration = Duration::from_millis(500);
const LONGEST_LULL: Duration = Duration::from_secs(5);
/// While no step is left, a look only serves to find what the plan could not foresee.
const IDLE_LULL: Duration = Duration::from_secs(15);
/// How long the undoing waits for a read that shows whether a temporary change was made.
const LAST_GLANCE: Duration = Duration::from_secs(2);

enum Stop {
    Interrupted,
    OutOfTime,
    Because(String),
}

enum Look {
    /// With the targets that could not be read, of which the plan knows nothing.
    Planned(Rc<Plan>, Vec<Obj>),
    /// By an outage. Nothing is concluded from it.
    Spoilt(String),
}

/// What to wait for before the next look.
struct Lull {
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
    known: Unanswered,
    agreed: HashSet<StepId>,
    announced: HashSet<Obj>,
    /// The targets that the steps written so far should free.
    expected: HashSet<Obj>,
    /// Why the last look was spoilt, if it was.
    outage: Option<String>,
    lull: Duration,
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
            stages: StageProgress::new(&execution.cluster.progress, &log, execution.request.settings.stuck_after),
            announced: execution.targets.iter().chain(&log.also_deleted).cloned().collect(),
            batches: Batches::new(execution.cluster, writer, interrupt.clone(), deadline, log),
            interrupt,
            deadline,
            known: Unanswered::of(&first),
            first,
            agreed: HashSet::new(),
            expected: HashSet::new(),
            outage: None,
            lull: FIRST_LULL,
        })
    }

    /// Temporary changes are undone however the run ends.
    pub async fn run(mut self, plan: Plan) -> (RunLog, FinalCheck) {
        self.agree_to(&plan);
        if self.execution.mission == Mission::Teardown {
            let awaited = self.execution.targets.iter().chain(plan.taken().flat_map(|step| &step.after));
            self.stages.resume(awaited.filter(|object| object.deletion.is_some()).cloned().collect());
            self.expected.extend(plan.frees.iter().cloned());
        }
        let stop = self.carry_on(Rc::new(plan)).await.err();
        self.batches.log.stopped = stop.map(|stop| match stop {
            Stop::Interrupted => "it was interrupted".to_owned(),
            Stop::OutOfTime => {
                let outage = self.outage.as_ref().map(|why| format!("; at the last look, {why}"));
                format!("--timeout ran out after {:?}{}", self.execution.options.timeout, outage.unwrap_or_default())
            }
            Stop::Because(why) => why,
        });
        let until = self.deadline.min(Instant::now()) + CLEAN_UP_TIMEOUT;
        self.clean_up(until).await;

        let Batches { mut log, writer, .. } = self.batches;
        let why = log.stopped.as_ref().map_or("it was not needed in the end", |_| "the run stopped first");
        for entry in log.entries.iter_mut().filter(|entry| entry.status == StepStatus::Planned) {
            entry.status = StepStatus::Skipped;
            entry.detail.get_or_insert_with(|| why.to_owned());
        }
        let journal = writer.journal.into_inner();
        if journal.steps == 0 {
            drop(std::fs::remove_file(&journal.path));
        } else {
            (log.journal, log.journal_holds_secrets) = (Some(journal.path), journal.holds_secrets);
        }
        log.has_run = true;
        (log, FinalCheck { was_moving: self.stages.are_moving(), patience: Some((self.known, until, self.interrupt)) })
    }

    async fn clean_up(&mut self, until: Instant) {
        let (cluster, batches) = (self.execution.cluster, &mut self.batches);
        let _activity = cluster.progress.spinner("undoing the temporary changes");
        // Once a temporary change is undone, no read shows whether it was made.
        _ = timeout(LAST_GLANCE, batches.confirm_writes()).await;
        batches.give_up_confirming(Step::enables);
        let (settings, interrupt) = (self.execution.request.settings, &self.interrupt);
        let undoer = undo::Undoer { cluster, writer: &batches.writer, settings, interrupt, until };
        undoer.undo(&batches.undoings, &mut batches.log).await;
        let mut pauses = Pauses::up_to(LONGEST_LULL);
        let settle = async { while !batches.confirm_writes().await && pauses.sleep(until).await {} };
        interrupt.unless(timeout_at(until, settle)).await;
        batches.give_up_confirming(|_| true);
    }

    async fn carry_on(&mut self, agreed: Rc<Plan>) -> Result<(), Stop> {
        // Unless somebody was asked, no time has passed since the plan was made.
        let mut fresh = self.execution.options.yes.then(|| Look::Planned(agreed.clone(), Vec::new()));
        let mut earlier = agreed;
        loop {
            let look = match fresh.take() {
                Some(look) => look,
                None => self.replan(&earlier).await?,
            };
            let lull = match look {
                Look::Planned(plan, unread) => {
                    self.outage = None;
                    // A plan without steps may be one that could not see, and the next look builds on what was seen.
                    if unread.is_empty() && plan.taken().next().is_some() {
                        earlier = plan.clone();
                    }
                    match self.growth(&plan) {
                        Some(_) if !unread.is_empty() => Some(self.blind_lull()),
                        Some(growth) => self.ask_anew(&plan, growth).await.map(|()| None)?,
                        None => self.advance(&plan, unread).await,
                    }
                }
                Look::Spoilt(why) => {
                    if self.outage.is_none() {
                        self.execution.cluster.progress.say(&format!("trying again until --timeout: {why}"));
                    }
                    self.outage = Some(why);
                    Some(self.blind_lull())
                }
            };
            if let Some(lull) = lull
                && self.sit_out(lull).await?
            {
                return Ok(());
            }
        }
    }

    async fn replan(&mut self, earlier: &Plan) -> Result<Look, Stop> {
        let (execution, stages, batches) = (self.execution, &self.stages, &mut self.batches);
        let _activity = execution.cluster.progress.spinner("looking again");
        let look = execution.cluster.look(Depth::Metadata, |view| {
            let is_unread = |target: &&Obj| matches!(find_again(view, target).presence, Presence::Unreadable(_));
            let is_gone = |object: &&Obj| matches!(find_again(view, object).presence, Presence::Gone);
            let unread: Vec<Obj> = execution.targets.iter().filter(is_unread).cloned().collect();
            let gone: HashSet<Obj> = stages.objects().filter(is_gone).cloned().collect();
            Ok(((execution.replan)(view, earlier)?, unread, gone))
        });
        let look = in_time(&self.interrupt, self.deadline, async {
            batches.confirm_writes().await;
            look.await
        });
        let (snapshot, (plan, unread, gone)) = match look.await? {
            Ok(look) => look,
            Err(error) if error.is::<Unusable>() => return Ok(Look::Spoilt(format!("{error:#}"))),
            Err(error) => return Err(Stop::Because(format!("{error:#}"))),
        };
        // This machine's timers stand still while it sleeps, and the markers go by the server's clock.
        if snapshot.now >= self.batches.writer.expiry {
            return Err(Stop::OutOfTime);
        }
        if let Some(why) = self.known.news_in(&snapshot) {
            return Ok(Look::Spoilt(why));
        }
        self.stages.note_gone(|object| gone.contains(object));
        Ok(Look::Planned(Rc::new(plan), unread))
    }

    fn agree_to(&mut self, plan: &Plan) {
        for step in plan.taken() {
            if self.agreed.insert(step.id()) {
                self.batches.log.settle(step, StepStatus::Planned, None);
                self.batches.undoings.extend((step.kind == StepKind::Undo).then(|| step.clone()));
            }
        }
        let news = plan.also_deleted.iter().filter(|object| self.announced.insert((*object).clone()));
        self.batches.log.also_deleted.extend(news.cloned());
        let destroyed: Vec<Warning> = self.newly_destroyed(plan).cloned().collect();
        self.batches.log.warnings.extend(destroyed);
    }

    /// A volume that is a target is no further loss when it goes, but its data is, if its policy has changed since.
    fn newly_destroyed<'p>(&'p self, plan: &'p Plan) -> impl Iterator<Item = &'p Warning> {
        let is_known = |volume: &Obj| {
            self.batches.log.warnings.iter().any(|known| known.is(Notice::VolumeDestroyed) && known.object == *volume)
        };
        plan.warnings.iter().filter(move |warning| {
            warning.is(Notice::VolumeDestroyed)
                && self.execution.targets.contains(&warning.object)
                && !is_known(&warning.object)
        })
    }

    /// What a fresh plan would do beyond what was agreed.
    fn growth(&self, plan: &Plan) -> Option<String> {
        let is_free = |step: &Step| {
            step.kind == StepKind::Wake
                || (step.level == Level::Safe
                    && step.kind != StepKind::Delete
                    && self.execution.options.yes
                    && self.execution.options.plan.is_none())
        };
        let steps = plan
            .taken()
            .filter(|step| step.kind != StepKind::Undo && !self.agreed.contains(&step.id()) && !is_free(step));
        let losses = plan
            .also_deleted
            .iter()
            .filter(|object| !self.announced.contains(*object) && !plan.incidental.contains(*object));
        let growth: Vec<String> = steps
            .map(|step| step.action.meaning().summary)
            .chain(losses.map(|object| format!("delete {object} as a result")))
            .chain(self.newly_destroyed(plan).map(|warning| format!("destroy the data of {}", warning.object)))
            .collect();
        // What would go anyway matters only if some step is still to be written.
        (!growth.is_empty() && plan.taken().any(|step| step.kind != StepKind::Wake && self.batches.is_open(step)))
            .then(|| some_of(growth, 3))
    }

    /// The question does not outlast `--timeout`, since a bypass may be in place.
    async fn ask_anew(&mut self, plan: &Plan, growth: String) -> Result<(), Stop> {
        let execution = self.execution;
        if !execution.options.yes && execution.options.plan.is_none() && prompt::is_possible() {
            execution.cluster.progress.say("The cluster has changed, and so has the plan.");
            (execution.show)(&execution.log_of(plan));
            let agrees = async {
                access_review::require(execution.cluster, plan.taken()).await.is_ok()
                    && prompt::ask(plan, execution.targets).await
            };
            if matches!(in_time(&self.interrupt, self.deadline, agrees).await, Ok(true)) {
                self.agree_to(plan);
                return Ok(());
            }
        }
        Err(Stop::Because(format!("the plan has grown: it would now also {growth}; run it again to review that")))
    }

    /// Writes the next batch. `None` if another can follow at once.
    async fn advance(&mut self, plan: &Plan, unread: Vec<Obj>) -> Option<Lull> {
        self.agree_to(plan);
        let open: Vec<&Step> = plan.taken().filter(|step| self.batches.is_open(step)).collect();
        let batch = next_batch(&open);
        let is_held_back = open.iter().any(|step| {
            step.is_ready && step.kind != StepKind::Wake && !batch.iter().any(|taken| std::ptr::eq(*taken, *step))
        });
        let mut errors = BatchErrors::default();
        if !batch.is_empty() {
            self.expected.extend(plan.frees.iter().cloned());
            self.stages.begin(&batch);
            errors = self.batches.write(plan, &batch).await;
            self.lull = if errors.backs_off { self.lull } else { FIRST_LULL };
        }
        if errors.has_failed {
            self.expected.clear();
        }
        if is_held_back && !errors.backs_off {
            return None;
        }
        let log = &self.batches.log;
        let planned = || {
            open.iter().filter(|step| step.kind != StepKind::Wake && log.status_of(step) == Some(StepStatus::Planned))
        };
        let has_more = planned().next().is_some();
        let has_failed =
            log.entries.iter().any(|entry| entry.status == StepStatus::Failed && entry.step.kind != StepKind::Wake);
        let is_awaited = |target: &&Obj| {
            has_more
                || self.expected.contains(*target)
                || unread.contains(target)
                || (plan.frees.contains(target) && !has_failed)
        };
        // A watch shows when a later stage may begin. Only a look shows when any other step has come due.
        let gates: BTreeSet<&Vec<Obj>> = planned().map(|step| &step.after).filter(|after| !after.is_empty()).collect();
        Some(Lull {
            targets: self.execution.targets.iter().filter(is_awaited).cloned().collect(),
            gates: gates.into_iter().cloned().collect(),
            must_look: !unread.is_empty() || planned().any(|step| step.after.is_empty()),
        })
    }

    fn blind_lull(&self) -> Lull {
        Lull { targets: self.execution.targets.to_vec(), gates: BTreeSet::new(), must_look: true }
    }

    /// True if the targets are gone.
    async fn sit_out(&mut self, Lull { targets, gates, must_look }: Lull) -> Result<bool, Stop> {
        let until = self.deadline.min(Instant::now() + if must_look { self.lull } else { IDLE_LULL });
        let until = self.stages.next_stall().map_or(until, |(_, stall, _)| until.min(stall));
        self.lull = LONGEST_LULL.min(self.lull * 2);
        let (cluster, stages) = (self.execution.cluster, &mut self.stages);
        // With the targets in it, this group ends no wait. It only has the stages' objects followed.
        let followed: HashSet<Obj> = stages.objects().chain(&targets).cloned().collect();
        let groups: Vec<Vec<Obj>> =
            gates.into_iter().chain([targets.clone(), followed.iter().cloned().collect()]).collect();
        let activity = cluster.progress.lines();
        let show = |left: &[Obj]| {
            let there: HashSet<&Obj> = left.iter().collect();
            stages.note_gone(|object| followed.contains(object) && !there.contains(object));
            match stages.waits().as_slice() {
                [] => activity.waits_for(left),
                waits => activity.show_lines(waits),
            }
        };
        let wait = async {
            let left = cluster.await_gone(&self.first, &groups, until, show).await;
            // The next look tells why the server cannot be used.
            if left.is_err() {
                sleep_until(until).await;
            }
            left.ok().map(HashSet::<Obj>::from_iter)
        };
        let left = self.interrupt.unless(wait).await.ok_or(Stop::Interrupted)?;
        drop(activity);
        if left.is_some_and(|left| targets.iter().all(|target| !left.contains(target))) {
            return Ok(true);
        }
        self.explain_stall().await?;
        self.stages.remind();
        Ok(false)
    }

    async fn explain_stall(&mut self) -> Result<(), Stop> {
        let Some((number, _, objects)) = self.stages.next_stall().filter(|(_, stall, _)| *stall <= Instant::now())
        else {
            return Ok(());
        };
        let request = Request {
            selection: Selection::Pinned(objects.iter().cloned().collect()),
            question: Question::Diagnosis,
            settings: Settings { reach: Reach::AsNeeded, ..self.execution.request.settings },
            ..self.execution.request.clone()
        };
        let look = self.execution.cluster.look(Depth::Metadata, |view| analyse_impatiently(view, &request, Span(0)));
        let look = in_time(&self.interrupt, self.deadline, look).await?.ok();
        let look = look.filter(|(snapshot, _)| self.known.news_in(snapshot).is_none());
        self.stages.explain(number, look.as_ref().map(|(_, diagnosis)| diagnosis));
        Ok(())
    }
}

/// Never for a write, whose outcome must be known.
async fn in_time<T>(interrupt: &Interrupt, deadline: Instant, work: impl Future<Output = T>) -> Result<T, Stop> {
    if Instant::now() >= deadline {
        return Err(Stop::OutOfTime);
    }
    interrupt.unless(timeout_at(deadline, work)).await.ok_or(Stop::Interrupted)?.map_err(|_| Stop::OutOfTime)
}
