//! Carries out an agreed plan in waves, with a fresh look before each, until the targets are gone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::interrupt::Interrupt;
use super::writer::{Writer, Written};
use super::{consent, rights, undo};
use crate::api::{Depth, Obj, Type};
use crate::causes::Level;
use crate::change::Change;
use crate::cluster::deadline_in;
use crate::execute::{Fate, FixLog, Job};
use crate::plan::{Key, Plan, Role, Step};
use crate::snapshot::Snapshot;
use crate::text::some_of;

const CONCURRENT_WRITES: usize = 8;
const MOST_ATTEMPTS: usize = 8;
/// How long a change to admission or conversion is given to take effect.
const SETTLING: Duration = Duration::from_millis(500);
const FIRST_LULL: Duration = Duration::from_millis(500);
const LONGEST_LULL: Duration = Duration::from_secs(5);
/// While no step is left, a look only serves to find what the plan could not foresee.
const IDLE_LULL: Duration = Duration::from_secs(15);

pub struct Executor<'a> {
    job: &'a Job<'a>,
    writer: Writer<'a>,
    interrupt: Interrupt,
    deadline: Instant,
    log: FixLog,
    agreed: HashSet<Key>,
    announced: HashSet<Obj>,
    /// The targets that the steps written so far should free.
    expected: HashSet<Obj>,
    attempts: HashMap<Key, usize>,
    /// Whether the last wave found the server busy or away. The lulls then grow, and none is left out.
    backs_off: bool,
    undoings: Vec<Step>,
}

impl<'a> Executor<'a> {
    pub fn new(job: &'a Job<'a>, writer: Writer<'a>, log: FixLog) -> std::io::Result<Self> {
        Ok(Self {
            job,
            writer,
            interrupt: Interrupt::listen()?,
            deadline: deadline_in(job.options.timeout),
            announced: job.targets.iter().chain(&log.also_deleted).cloned().collect(),
            log,
            agreed: HashSet::new(),
            expected: HashSet::new(),
            attempts: HashMap::new(),
            backs_off: false,
            undoings: Vec::new(),
        })
    }

    /// Temporary changes are undone however the run ends.
    pub async fn run(mut self, snapshot: Snapshot, plan: Plan) -> FixLog {
        // Unless somebody was asked, no time has passed since the plan was made.
        let is_fresh = self.job.options.yes;
        self.agree_to(&plan);
        if let Err(why) = self.waves(&snapshot, plan, is_fresh).await {
            self.log.stopped = Some(why);
        }
        let (cluster, settings) = (self.job.cluster, self.job.settings);
        let _activity = cluster.progress.spinner("undoing the temporary changes");
        let undoer = undo::Undoer { cluster, writer: &self.writer, settings, interrupt: &self.interrupt };
        undoer.undo(&self.undoings, &mut self.log).await;
        let why = self.log.stopped.as_ref().map_or("it was not needed in the end", |_| "the run stopped first");
        for entry in self.log.entries.iter_mut().filter(|entry| entry.fate == Fate::Planned) {
            entry.fate = Fate::Skipped;
            entry.detail.get_or_insert_with(|| why.to_owned());
        }
        let journal = self.writer.journal.into_inner();
        if journal.steps == 0 {
            drop(std::fs::remove_file(&journal.path));
        } else {
            (self.log.journal, self.log.journal_holds_secrets) = (Some(journal.path), journal.holds_secrets);
        }
        self.log.has_run = true;
        self.log
    }

    async fn look_again(&self, earlier: &Plan) -> anyhow::Result<Plan> {
        let _activity = self.job.cluster.progress.spinner("looking again");
        Ok(self.job.cluster.look(Depth::Metadata, |view| (self.job.replan)(view, earlier)).await?.1)
    }

    fn agree_to(&mut self, plan: &Plan) {
        for step in plan.taken() {
            if self.agreed.insert(step.key()) {
                self.log.settle(step, Fate::Planned, None);
                self.undoings.extend((step.role == Role::Undo).then(|| step.clone()));
            }
        }
        self.log
            .also_deleted
            .extend(plan.also_deleted.iter().filter(|object| self.announced.insert((*object).clone())).cloned());
    }

    async fn waves(&mut self, snapshot: &Snapshot, mut plan: Plan, mut is_fresh: bool) -> Result<(), String> {
        let interrupted = || "it was interrupted".to_owned();
        let mut lull = FIRST_LULL;
        loop {
            if !is_fresh {
                let look = self.interrupt.unless(self.look_again(&plan)).await;
                plan = look.ok_or_else(interrupted)?.map_err(|error| format!("{error:#}"))?;
                if self.review(&plan).await? {
                    continue;
                }
            }
            is_fresh = false;
            let open: Vec<&Step> = plan.taken().filter(|step| self.is_open(step)).collect();
            let wave = next_wave(&open);
            let is_held_back = open.iter().any(|step| {
                step.due && step.role != Role::Wake && !wave.iter().any(|taken| std::ptr::eq(*taken, *step))
            });
            self.backs_off = false;
            if !wave.is_empty() {
                self.expected.extend(plan.frees.iter().cloned());
                self.announce(&wave);
                self.write_wave(&plan, &wave).await;
                lull = if self.backs_off { lull } else { FIRST_LULL };
            }
            if self.interrupt.has_come() {
                return Err(interrupted());
            }
            if is_held_back && !self.backs_off && Instant::now() < self.deadline {
                continue;
            }
            let has_more =
                open.iter().any(|step| step.role != Role::Wake && self.log.fate_of(step) == Some(Fate::Planned));
            let has_failed =
                self.log.entries.iter().any(|entry| entry.fate == Fate::Failed && entry.step.role != Role::Wake);
            let awaited = |target: &&Obj| {
                has_more || self.expected.contains(*target) || (plan.frees.contains(target) && !has_failed)
            };
            let awaited: Vec<Obj> = self.job.targets.iter().filter(awaited).cloned().collect();
            let planned =
                || open.iter().filter(|step| step.role != Role::Wake && self.log.fate_of(step) == Some(Fate::Planned));
            // A watch shows when a later stage may begin. Only a look shows when any other step has come due.
            let stages: BTreeSet<&Vec<Obj>> =
                planned().map(|step| &step.after).filter(|after| !after.is_empty()).collect();
            let must_look = planned().any(|step| step.after.is_empty());
            let until = self.deadline.min(Instant::now() + if must_look { lull } else { IDLE_LULL });
            lull = LONGEST_LULL.min(lull * 2);
            if self
                .interrupt
                .unless(self.await_gone(snapshot, awaited, stages, until))
                .await
                .ok_or_else(interrupted)??
            {
                return Ok(());
            }
            if Instant::now() >= self.deadline {
                return Err(format!("--timeout ran out after {:?}", self.job.options.timeout));
            }
        }
    }

    /// One lasting line for each stage of a teardown that begins.
    fn announce(&mut self, wave: &[&Step]) {
        let mut by_stage: BTreeMap<usize, Vec<&Obj>> = BTreeMap::new();
        for step in wave.iter().filter(|step| step.role == Role::Delete) {
            by_stage.entry(self.log.entry(step).stage.unwrap_or(1)).or_default().push(&step.action.object);
        }
        for (number, objects) in by_stage {
            let stages = self.log.stages.len();
            self.job.cluster.progress.say(&format!("stage {number} of {stages}: deleting {}", some_of(objects, 3)));
        }
    }

    /// A bypass may have to cover more objects than it did at first.
    fn is_open(&self, step: &Step) -> bool {
        step.role != Role::Undo
            && match (self.log.fate_of(step), &step.action.change) {
                (Some(Fate::Done), Change::Bypass { .. } | Change::SetOwners(_)) => {
                    self.attempts.get(&step.key()).is_none_or(|tries| *tries < MOST_ATTEMPTS)
                }
                (Some(Fate::Done | Fate::Failed), _) => false,
                _ => true,
            }
    }

    /// Stops, or asks anew, if a fresh plan goes beyond what was agreed. True if it asked, which takes time.
    async fn review(&mut self, plan: &Plan) -> Result<bool, String> {
        let is_free = |step: &Step| {
            step.role == Role::Wake
                || (step.level == Level::Safe
                    && step.role != Role::Delete
                    && self.job.options.yes
                    && self.job.options.plan.is_none())
        };
        let steps =
            plan.taken().filter(|step| step.role != Role::Undo && !self.agreed.contains(&step.key()) && !is_free(step));
        let losses = plan
            .also_deleted
            .iter()
            .filter(|object| !self.announced.contains(*object) && !plan.incidental.contains(*object));
        let growth: Vec<String> = steps
            .map(|step| step.action.meaning().summary)
            .chain(losses.map(|object| format!("delete {object} as a result")))
            .collect();
        // What would go anyway matters only if some step is still to be written.
        let asks = !growth.is_empty() && plan.taken().any(|step| step.role != Role::Wake && self.is_open(step));
        if asks {
            let grown =
                format!("the plan has grown: it would now also {}; run it again to review that", some_of(growth, 3));
            if self.job.options.yes || self.job.options.plan.is_some() {
                return Err(grown);
            }
            self.job.cluster.progress.say("The cluster has changed, and so has the plan.");
            (self.job.show)(&self.job.log_of(plan));
            rights::require(self.job.cluster, plan.taken()).await.map_err(|_| grown.clone())?;
            if self.interrupt.unless(consent::ask(plan, self.job.targets)).await != Some(true) {
                return Err(grown);
            }
        }
        self.agree_to(plan);
        Ok(asks)
    }

    async fn write_wave(&mut self, plan: &Plan, wave: &[&Step]) {
        let activity = self.job.cluster.progress.bar("fixing", wave.len());
        let (enablers, others): (Vec<&Step>, Vec<&Step>) = wave.iter().partition(|step| step.enables());
        // Noted first: a write that fails on its way back may still have been applied.
        for undoing in enablers.iter().filter_map(|step| undo::of(step, self.writer.expiry)) {
            if !self.undoings.iter().any(|known| known.key() == undoing.key()) {
                self.undoings.push(undoing);
            }
        }
        let mut wrote = self.write_all(&enablers, &activity.bar).await;
        let is_enabled = enablers.iter().all(|step| self.log.fate_of(step) == Some(Fate::Done));
        if wrote {
            self.interrupt.unless(tokio::time::sleep(SETTLING)).await;
        }
        if is_enabled {
            wrote |= self.write_all(&others, &activity.bar).await;
        }
        if wrote {
            let nudges: Vec<&Step> = plan
                .taken()
                .filter(|step| step.action.change == Change::Nudge && step.action.object.is(Type::NAMESPACE))
                .collect();
            self.write_all(&nudges, &activity.bar).await;
        }
    }

    /// Objects are written to side by side, and each object's steps in order. True if anything was written.
    async fn write_all(&mut self, steps: &[&Step], bar: &indicatif::ProgressBar) -> bool {
        let mut by_object: BTreeMap<&Obj, Vec<&Step>> = BTreeMap::new();
        steps.iter().for_each(|step| by_object.entry(&step.action.object).or_default().push(step));
        let (writer, interrupt) = (&self.writer, &self.interrupt);
        let in_order = async |steps: Vec<&'_ Step>| {
            let mut outcomes = Vec::new();
            for step in steps.into_iter().take_while(|_| !interrupt.has_come()) {
                let written = writer.write(step).await;
                let goes_on = matches!(written, Written::Done { .. } | Written::Needless);
                outcomes.push((step.clone(), written));
                bar.inc(1);
                if !goes_on {
                    break;
                }
            }
            outcomes
        };
        let outcomes: Vec<_> =
            stream::iter(by_object.into_values()).map(in_order).buffer_unordered(CONCURRENT_WRITES).concat().await;
        let wrote = outcomes.iter().any(|(_, written)| matches!(written, Written::Done { .. }));
        outcomes.into_iter().for_each(|(step, written)| self.record(&step, written));
        wrote
    }

    fn record(&mut self, step: &Step, written: Written) {
        let tries = self.attempts.entry(step.key()).or_default();
        let is_postponed = matches!(written, Written::Postponed(_));
        *tries += usize::from(!is_postponed);
        self.backs_off |= is_postponed && step.role != Role::Wake;
        let was_done = self.log.fate_of(step) == Some(Fate::Done);
        match written {
            Written::Done { reverse } => {
                self.log.settle(step, Fate::Done, None);
                let entry = self.log.entry(step);
                entry.reverse = entry.reverse.take().or(reverse);
            }
            Written::Needless | Written::Conflict(_) | Written::Postponed(_) if was_done => {}
            Written::Postponed(why) => self.log.settle(step, Fate::Planned, Some(why)),
            Written::Needless => self.log.settle(step, Fate::Skipped, Some("it was no longer needed".to_owned())),
            Written::Conflict(why) if *tries < MOST_ATTEMPTS => self.log.settle(step, Fate::Planned, Some(why)),
            Written::Conflict(why) | Written::Failed(why) => {
                self.log.settle(step, Fate::Failed, Some(why));
                if step.role != Role::Wake {
                    self.expected.clear();
                }
            }
        }
    }

    /// Waits for the targets, or for all that one later stage waits for. True if the targets are gone.
    async fn await_gone(
        &self,
        snapshot: &Snapshot,
        targets: Vec<Obj>,
        stages: BTreeSet<&Vec<Obj>>,
        until: Instant,
    ) -> Result<bool, String> {
        let cluster = self.job.cluster;
        let activity = cluster.progress.spinner("waiting");
        let groups: Vec<Vec<Obj>> = stages.into_iter().cloned().chain([targets.clone()]).collect();
        let show = |left: &[Obj]| activity.waits_for(left);
        let left = cluster.await_gone(snapshot, &groups, until, show).await.map_err(|error| format!("{error:#}"))?;
        let left: HashSet<Obj> = left.into_iter().collect();
        Ok(targets.iter().all(|target| !left.contains(target)))
    }
}

/// What loses nothing goes first, as it may make the rest needless. Steps that wake go only along with others.
fn next_wave<'s>(open: &[&'s Step]) -> Vec<&'s Step> {
    let due = || open.iter().copied().filter(|step| step.due && !(step.role == Role::Wake && step.task.is_none()));
    let is_mild = |step: &Step| !step.skips_clean_up() && !step.enables() && step.role != Role::Wake;
    if due().any(is_mild) {
        due().filter(|step| !step.skips_clean_up()).collect()
    } else if due().any(|step| step.role != Role::Wake) {
        due().collect()
    } else {
        Vec::new()
    }
}
