//! Waits between two batches, until there is a reason to plan again.
//!
//! If the delete of `namespace/shop` is gated on `database/orders`, a watch on that Database ends
//! the wait as soon as it is gone. No watch shows when a step without a gate becomes ready, for
//! instance one that waits for `--stuck-after`. While there is such a step, the wait ends after a
//! short pause.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{Executor, LONGEST_PAUSE, Stop, in_time};
use crate::analysis::{Question, Request, diagnose_at_timeout};
use crate::api::{Depth, Name, Obj, Span, Type};
use crate::cluster::LockedOut;
use crate::execute::StepStatus;
use crate::model::{Reach, Settings};
use crate::plan::{Gate, Plan, Step, StepKind};

/// The pause while watches cover all that is awaited. Planning again then only serves to find what
/// the plan could not foresee.
const IDLE_PAUSE: Duration = Duration::from_secs(15);

/// What to wait for before planning again.
pub(super) struct WaitCondition {
    /// The run is over once these are gone.
    targets: Vec<Obj>,
    /// For each later stage, a group of objects that must all be gone before it can begin.
    gates: BTreeSet<Vec<Obj>>,
    /// Whether only a fresh plan, and no watch, can show how to go on.
    must_poll: bool,
}

impl Executor<'_> {
    /// `open` has the plan's steps that were still to be written before the batch.
    pub(super) fn wait_after_batch(
        &self,
        plan: &Plan,
        open: &[&Step],
        unreadable_targets: &[Obj],
    ) -> WaitCondition {
        let log = &self.batches.log;
        let is_pending = |step: &&Step| {
            step.kind != StepKind::Wake && log.status_of(step) == Some(StepStatus::Planned)
        };
        let pending: Vec<&Step> = open.iter().copied().filter(is_pending).collect();
        let has_failed = log
            .entries
            .iter()
            .any(|entry| entry.status == StepStatus::Failed && entry.step.kind != StepKind::Wake);

        let mut awaited: BTreeSet<&Obj> = self.expected.iter().chain(unreadable_targets).collect();
        if !has_failed {
            awaited.extend(plan.expected.iter());
        }
        if !pending.is_empty() {
            let abandoned: HashSet<&Obj> = plan.abandoned.iter().collect();
            let targets = self.execution.targets.iter();
            awaited.extend(targets.filter(|target| !abandoned.contains(target)));
        }
        awaited.retain(|object| !log.seen_gone.contains(*object));

        let gates = Gate::distinct(pending.iter().filter_map(|step| step.after.largest_group()));
        let has_ungated_step = pending.iter().any(|step| step.after.is_open());
        WaitCondition {
            targets: without_content_of_namespaces(&awaited),
            gates: gates.map(|group| group.iter().cloned().collect()).collect(),
            must_poll: !unreadable_targets.is_empty() || has_ungated_step,
        }
    }

    /// For when the cluster could not be read well enough to trust a plan.
    pub(super) fn wait_without_a_plan(&self) -> WaitCondition {
        let awaited = self
            .execution
            .targets
            .iter()
            .chain(&self.expected)
            .collect();
        WaitCondition {
            targets: without_content_of_namespaces(&awaited),
            gates: BTreeSet::new(),
            must_poll: true,
        }
    }

    /// Waits until the targets or one gate's objects are gone, a stage stalls, or the pause is
    /// over. Returns whether the targets are gone.
    pub(super) async fn wait_for(&mut self, condition: WaitCondition) -> Result<bool, Stop> {
        let pause = if condition.must_poll {
            self.pause
        } else {
            IDLE_PAUSE
        };
        let mut until = self.deadline.min(Instant::now() + pause);
        if let Some((_, stalls_at, _)) = self.stages.next_stall() {
            until = until.min(stalls_at);
        }
        self.pause = LONGEST_PAUSE.min(self.pause * 2);

        self.watch(&condition, until).await?;
        let seen_gone = &self.batches.log.seen_gone;
        if condition
            .targets
            .iter()
            .all(|target| seen_gone.contains(target))
        {
            return Ok(true);
        }
        self.explain_stall().await?;
        self.stages.remind();
        Ok(false)
    }

    /// Watches the awaited objects, logs those that go, and shows those that remain.
    async fn watch(&mut self, condition: &WaitCondition, until: Instant) -> Result<(), Stop> {
        let locked_out = if self.batches.log.approval.deletes_rbac() {
            LockedOut::GivesUp
        } else {
            LockedOut::KeepsTrying
        };
        let cluster = self.execution.cluster;
        let stages = &mut self.stages;
        let seen_gone = &mut self.batches.log.seen_gone;

        let mut groups: Vec<Vec<Obj>> = condition.gates.iter().cloned().collect();
        groups.push(condition.targets.clone());
        // `await_gone` returns when any one group is gone. This group includes the targets, so it
        // never finishes first. It is passed only so that the running stages' objects are watched
        // for the progress display.
        let followed: HashSet<Obj> = stages
            .objects()
            .chain(&condition.targets)
            .cloned()
            .collect();
        groups.push(followed.iter().cloned().collect());

        let activity = cluster.progress.lines();
        let show = |remaining: &[Obj]| {
            let present: HashSet<&Obj> = remaining.iter().collect();
            let gone = followed.iter().filter(|object| !present.contains(object));
            seen_gone.extend(gone.cloned());
            stages.note_gone(|object| seen_gone.contains(object));
            match stages.waiting_lines().as_slice() {
                [] => activity.waits_for(remaining),
                lines => activity.show_lines(lines),
            }
        };
        let wait = async {
            let waited = cluster
                .await_gone(&self.first, &groups, until, locked_out, show)
                .await;
            // The error can be dropped: planning again will report why the API server cannot be
            // used.
            if waited.is_err() {
                sleep_until(until).await;
            }
        };
        self.interrupt.unless(wait).await.ok_or(Stop::Interrupted)
    }

    /// If a stage has stalled, diagnoses the objects that it waits for, and prints the causes.
    async fn explain_stall(&mut self) -> Result<(), Stop> {
        let Some((number, stalls_at, objects)) = self.stages.next_stall() else {
            return Ok(());
        };
        if Instant::now() < stalls_at {
            return Ok(());
        }
        let request = Request {
            releases: Vec::new(),
            question: Question::Diagnosis,
            settings: Settings {
                reach: Reach::AsNeeded,
                ..self.execution.request.settings
            },
            ..self
                .execution
                .request
                .pinned(objects.iter().cloned().collect())
        };
        let read = self.execution.cluster.analyse(Depth::Metadata, |view| {
            diagnose_at_timeout(view, &request, Span(0))
        });
        let diagnosis = match in_time(&self.interrupt, self.deadline, read).await? {
            Ok((snapshot, diagnosis)) if self.known_failures.first_new_in(&snapshot).is_none() => {
                Some(diagnosis)
            }
            // A diagnosis that was made during an outage could blame the wrong thing.
            _ => None,
        };
        self.stages.explain(number, diagnosis.as_ref());
        Ok(())
    }
}

/// Leaves out the objects whose namespace is awaited too. A namespace goes only after its content,
/// so one watch on the Namespace covers them all.
fn without_content_of_namespaces(objects: &BTreeSet<&Obj>) -> Vec<Obj> {
    let namespaces: HashSet<&Name> = objects
        .iter()
        .filter(|object| object.is(Type::NAMESPACE))
        .map(|namespace| &namespace.name)
        .collect();
    let outside = objects.iter().filter(|object| {
        object
            .namespace
            .as_ref()
            .is_none_or(|name| !namespaces.contains(name))
    });
    outside.map(|object| (*object).clone()).collect()
}
