//! Plans again from a fresh snapshot before each batch, and asks the user again if the new plan
//! would do more than they agreed to.

use std::collections::HashSet;

use super::{Executor, Stop, in_time};
use crate::analysis::{Presence, find_again};
use crate::api::{Depth, Obj};
use crate::causes::Warning;
use crate::cluster::ClusterUnreachable;
use crate::execute::{StepStatus, prompt};
use crate::plan::{Plan, StepKind};
use crate::text::some_of;

/// The result of planning again.
pub(super) enum Replanned {
    Planned {
        plan: Box<Plan>,
        /// The targets that could not be read. The plan knows nothing about them.
        unreadable_targets: Vec<Obj>,
    },
    /// An outage kept the cluster from being read, for this reason. Nothing is concluded from such
    /// a snapshot.
    Incomplete(String),
}

impl Executor<'_> {
    /// Makes a fresh plan, and notes from the same snapshot which objects are gone. `earlier` is
    /// the last plan that could read all its targets.
    pub(super) async fn replan(&mut self, earlier: &Plan) -> Result<Replanned, Stop> {
        let execution = self.execution;
        let _activity = execution
            .cluster
            .progress
            .spinner("reading the cluster again");
        in_time(
            &self.interrupt,
            self.deadline,
            self.batches.confirm_writes(),
        )
        .await?;
        let read = execution.cluster.analyse(Depth::Metadata, |view| {
            let followed = execution
                .targets
                .iter()
                .chain(self.stages.objects())
                .chain(&self.expected);
            let presences: Vec<(Obj, Presence)> = followed
                .map(|object| (object.clone(), find_again(view, object).presence))
                .collect();
            let plan = (execution.replan)(view, &self.batches.log.approval, earlier)?;
            Ok((plan, presences))
        });
        let (snapshot, (mut plan, presences)) =
            match in_time(&self.interrupt, self.deadline, read).await? {
                Ok(read) => read,
                Err(error) if error.is::<ClusterUnreachable>() => {
                    return Ok(Replanned::Incomplete(format!("{error:#}")));
                }
                Err(error) => return Err(Stop::Because(format!("{error:#}"))),
            };
        // Local timers stand still while a laptop is suspended, but temporary changes expire by the
        // API server's clock. So check that clock too.
        if snapshot.now >= self.batches.writer.expiry {
            return Err(Stop::OutOfTime);
        }
        if let Some(why) = self.known_failures.first_new_in(&snapshot) {
            return Ok(Replanned::Incomplete(why));
        }

        let unreadable_targets = self.note_presences(presences);
        let log = &mut self.batches.log;
        let stuck_after = execution.request.settings.stuck_after;
        log.approval.follow(&mut plan, snapshot.now, stuck_after);
        log.refused_later.clone_from(&plan.refused);
        for object in &plan.abandoned {
            self.expected.remove(object);
        }
        Ok(Replanned::Planned {
            plan: plan.into(),
            unreadable_targets,
        })
    }

    /// Logs the objects that are gone, and returns the targets that could not be read.
    fn note_presences(&mut self, presences: Vec<(Obj, Presence)>) -> Vec<Obj> {
        let log = &mut self.batches.log;
        let targets: HashSet<&Obj> = self.execution.targets.iter().collect();
        let has_all_been_written = log
            .entries
            .iter()
            .all(|entry| entry.status != StepStatus::Planned || entry.step.kind == StepKind::Wake);
        let mut unreadable_targets = Vec::new();
        for (object, presence) in presences {
            match presence {
                Presence::Present => {}
                Presence::Gone => {
                    log.seen_gone.insert(object);
                }
                // The run has deleted the caller's own RBAC, so waiting would not make the object
                // readable again.
                Presence::Unreadable(gap)
                    if gap.is_forbidden()
                        && has_all_been_written
                        && log.approval.deletes_rbac() =>
                {
                    self.expected.remove(&object);
                }
                Presence::Unreadable(_) if targets.contains(&object) => {
                    unreadable_targets.push(object)
                }
                Presence::Unreadable(_) => {}
            }
        }
        self.stages
            .note_gone(|object| log.seen_gone.contains(object));
        unreadable_targets
    }

    /// Describes what the plan's next batch would do that the user has not agreed to, if anything.
    pub(super) fn beyond_approval(&self, plan: &Plan) -> Option<String> {
        let open = self.open_steps(plan);
        let review = self.execution.options.review();
        let approval = &self.batches.log.approval;
        let excess = approval.exceeded_by_next_batch(plan, &open, review);
        (!excess.is_empty()).then(|| some_of(excess, 3))
    }

    /// Shows the larger plan, and adds it to the approval if the user agrees. Stops the run if they
    /// do not, or if nobody can be asked.
    ///
    /// The prompt ends at `--timeout`, since a webhook bypass may be in place while it waits.
    pub(super) async fn ask_again(&mut self, plan: &Plan, excess: String) -> Result<(), Stop> {
        let execution = self.execution;
        let options = execution.options;
        if !options.yes && options.plan.is_none() && prompt::is_possible() {
            let progress = &execution.cluster.progress;
            progress.say("The cluster has changed, and so has the plan.");
            (execution.show)(&execution.log_of(plan));
            let agrees = async {
                if let Err(lack) = execution.require_means(plan).await {
                    progress.say(&format!("{lack:#}"));
                    return false;
                }
                prompt::ask(plan, execution.name_to_type()).await
            };
            if let Ok(true) = in_time(&self.interrupt, self.deadline, agrees).await {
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
}
