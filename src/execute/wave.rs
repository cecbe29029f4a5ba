//! Writes one wave of steps, and keeps the account of what became of each write.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::doubt::{Doubt, Sign};
use super::interrupt::Interrupt;
use super::undo;
use super::writer::{Writer, Written};
use crate::api::{Obj, Type};
use crate::change::Change;
use crate::cluster::{Cluster, may_pass};
use crate::execute::{Fate, FixLog};
use crate::plan::{Key, Plan, Role, Step};

const CONCURRENT_WRITES: usize = 8;
const MOST_ATTEMPTS: usize = 8;
/// How long a change to admission or conversion is given to take effect.
const SETTLING: Duration = Duration::from_millis(500);

/// What loses nothing goes first, as it may make the rest needless. Steps that wake go only along with others.
pub fn next_wave<'s>(open: &[&'s Step]) -> Vec<&'s Step> {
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

/// What a wave met with.
#[derive(Clone, Copy, Default)]
pub struct Setbacks {
    /// The server was busy or away. The lulls then grow, and none is left out.
    pub backs_off: bool,
    pub has_failed: bool,
}

pub struct Waves<'a> {
    cluster: &'a Cluster,
    pub writer: Writer<'a>,
    interrupt: Interrupt,
    /// No write starts after it.
    deadline: Instant,
    pub log: FixLog,
    pub undoings: Vec<Step>,
    attempts: HashMap<Key, usize>,
    /// The writes whose answer was lost, until a read shows what became of them.
    doubts: BTreeMap<Key, Doubt>,
    setbacks: Setbacks,
}

impl<'a> Waves<'a> {
    pub fn new(cluster: &'a Cluster, writer: Writer<'a>, interrupt: Interrupt, deadline: Instant, log: FixLog) -> Self {
        Self {
            cluster,
            writer,
            interrupt,
            deadline,
            log,
            undoings: Vec::new(),
            attempts: HashMap::new(),
            doubts: BTreeMap::new(),
            setbacks: Setbacks::default(),
        }
    }

    /// A bypass may have to cover more objects than it did at first.
    pub fn is_open(&self, step: &Step) -> bool {
        step.role != Role::Undo
            && match (self.log.fate_of(step), &step.action.change) {
                (Some(Fate::Done), Change::Bypass { .. } | Change::SetOwners(_)) => {
                    self.attempts.get(&step.key()).is_none_or(|tries| *tries < MOST_ATTEMPTS)
                }
                (Some(Fate::Done | Fate::Failed), _) => false,
                _ => true,
            }
    }

    pub async fn write(&mut self, plan: &Plan, wave: &[&Step]) -> Setbacks {
        let activity = self.cluster.progress.bar("fixing", wave.len());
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
        std::mem::take(&mut self.setbacks)
    }

    /// Objects are written to side by side, and each object's steps in order. True if anything was written.
    async fn write_all(&mut self, steps: &[&Step], bar: &indicatif::ProgressBar) -> bool {
        let mut by_object: BTreeMap<&Obj, Vec<&Step>> = BTreeMap::new();
        steps.iter().for_each(|step| by_object.entry(&step.action.object).or_default().push(step));
        let (writer, interrupt, deadline) = (&self.writer, &self.interrupt, self.deadline);
        let in_order = async |steps: Vec<&'_ Step>| {
            let mut outcomes = Vec::new();
            for step in steps.into_iter().take_while(|_| !interrupt.has_come() && Instant::now() < deadline) {
                let written = writer.write(step, deadline).await;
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
        *tries += usize::from(!matches!(written, Written::Postponed(_)));
        let (has_tries_left, matters) = (*tries < MOST_ATTEMPTS, step.role != Role::Wake);
        self.setbacks.backs_off |= matters && matches!(written, Written::Postponed(_) | Written::InDoubt(_));
        let was_done = self.log.fate_of(step) == Some(Fate::Done);
        let (fate, why) = match written {
            Written::Done { reverse } => {
                self.doubts.remove(&step.key());
                return self.log.note_done(step, reverse, None);
            }
            Written::Needless | Written::Conflict(_) | Written::Postponed(_) | Written::InDoubt(_) if was_done => {
                return;
            }
            // It may be sent again, since it is bound to a version of the object and so takes effect only once.
            Written::InDoubt(doubt) => {
                let why = doubt.why.clone();
                self.doubts.insert(step.key(), *doubt);
                (if has_tries_left { Fate::Planned } else { Fate::Failed }, why)
            }
            Written::Postponed(why) => (Fate::Planned, why),
            Written::Needless => (Fate::Skipped, "it was no longer needed".to_owned()),
            Written::Conflict(why) if has_tries_left => (Fate::Planned, why),
            Written::Conflict(why) | Written::Failed(why) => (Fate::Failed, why),
        };
        self.setbacks.has_failed |= matters && fate == Fate::Failed;
        self.log.settle(step, fate, Some(why));
    }

    /// Reads the object of each write whose answer was lost. False if the server was away for any of them.
    pub async fn settle_doubts(&mut self) -> bool {
        let cluster = self.cluster;
        let read = async |doubt: &Doubt| (doubt.step.key(), cluster.raw(&doubt.step.action.object).await);
        let reads: Vec<_> =
            stream::iter(self.doubts.values()).map(read).buffer_unordered(CONCURRENT_WRITES).collect().await;
        let was_there = !reads.iter().any(|(_, read)| read.as_ref().is_err_and(may_pass));
        for (key, read) in reads {
            let Ok(raw) = read else { continue };
            let Some(doubt) = self.doubts.remove(&key) else { continue };
            match doubt.sign_in(raw.as_ref(), self.writer.expiry) {
                Sign::Applied => {
                    let detail = "its answer was lost, and a later read showed its effect".to_owned();
                    self.log.note_done(&doubt.step, doubt.reverse, Some(detail));
                }
                Sign::Overtaken => {}
                Sign::Unchanged => _ = self.doubts.insert(key, Doubt { was_seen_unchanged: true, ..doubt }),
            }
        }
        was_there
    }

    /// Enters what is still in doubt about these steps as it stands.
    pub fn give_up_doubts(&mut self, about: impl Fn(&Step) -> bool) {
        for (_, doubt) in self.doubts.extract_if(.., |_, doubt| about(&doubt.step)) {
            let known = if doubt.was_seen_unchanged {
                "a later read showed the object unchanged"
            } else {
                "it may or may not have been applied"
            };
            self.log.settle(&doubt.step, Fate::Failed, Some(format!("{}; {known}", doubt.why)));
        }
    }
}
