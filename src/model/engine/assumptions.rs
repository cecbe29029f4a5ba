//! What a simulation assumes on top of the snapshot: writes that the user or a plan makes, and
//! causes that are taken to be fixed.
//!
//! An assumed write is not simply taken to succeed. A delete, for example, becomes a task, which a
//! webhook can still refuse.

#![deny(clippy::wildcard_enum_match_arm)]

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use crate::api::{Name, Obj, Object, Type};
use crate::causes::{Cause, Code};
use crate::change::{Action, Change, PropagationPolicy};
use crate::model::operators::served;
use crate::model::{Deleter, Hold, Rule, Simulation, Task};

/// Everything that one simulation assumes.
#[derive(Default)]
pub struct Assumptions {
    applied: HashSet<Action>,
    /// Each object's writes that have yet to pass admission, in order.
    writes: HashMap<Obj, VecDeque<Task>>,
    /// Tasks whose hold the user removes by hand, without waiting for anything.
    waived: HashSet<Task>,
    repairs: HashSet<Repair>,
    /// Tasks that a planned step has unblocked.
    unblocked: HashSet<Task>,
    fixes: HashSet<AssumedFix>,
}

/// An assumed write that deletes nothing, but changes what some rule finds.
#[derive(PartialEq, Eq, Hash)]
pub enum Repair {
    /// This controller's workload runs again.
    Running(Obj),
    /// A webhook lets one object through: the configuration, the webhook's name, and the object's
    /// UID.
    Bypassed(Obj, Name, Name),
    /// The CRD of this name has had its conversion webhook turned off.
    Unconverted(Name),
    /// The Namespace of this name has been created again.
    NamespaceExists(Name),
    /// This Namespace has `kubernetes` in its `spec.finalizers` again.
    NamespaceFinalizer(Obj),
}

/// Identifies a cause that is assumed fixed, since rules make a new `Cause` on each call.
#[derive(PartialEq, Eq, Hash)]
struct AssumedFix {
    /// `None` for a cause that blocks every task.
    task: Option<Task>,
    code: Code,
    subject: Name,
}

impl AssumedFix {
    fn of(task: &Task, cause: &Cause) -> Self {
        if cause.fault.stops_everything() {
            return Self::everywhere(cause);
        }
        // Later in the run, a controller that is down may turn into one that is missing. That is
        // still the same cause, so all the codes that blame a controller count as one.
        let code = if cause.code().blames_controller() {
            Code::ControllerMissing
        } else {
            cause.code()
        };
        Self {
            task: Some(task.clone()),
            code,
            subject: cause.root().object.uid.clone(),
        }
    }

    fn everywhere(cause: &Cause) -> Self {
        Self {
            task: None,
            code: cause.code(),
            subject: cause.fault.subject(&cause.object),
        }
    }
}

impl Simulation<'_> {
    /// Assumes that this write is made. Returns false if it was assumed already.
    pub fn apply(&mut self, action: &Action) -> bool {
        if !self.assumptions.applied.insert(action.clone()) {
            return false;
        }
        let object = &action.object;
        match &action.change {
            Change::Delete(policy) => self.write(Rule::Delete(Deleter::User(*policy)).on(object)),
            Change::Uninstall(uninstall) => {
                for deleted in &uninstall.objects {
                    self.apply(&Change::Delete(uninstall.policy).to(deleted));
                }
            }
            Change::DeleteTemporaryNamespace => {
                self.write(Rule::Delete(Deleter::User(PropagationPolicy::Background)).on(object))
            }
            Change::SetOwners(owners) => self.write(Rule::SetOwners(owners.clone()).on(object)),
            Change::RemoveFinalizer(name) => self.waive(Hold::of_finalizer(object, name), object),
            Change::ForceDelete => self.waive(Hold::Containers, object),
            // The model has no controller that applies a deleted object again.
            Change::StopSync => {}
            Change::ScaleUp => {
                self.repair(Repair::Running(object.clone()));
                for pending in served::pending_for(self.context, object) {
                    self.follow_pending(&pending);
                }
            }
            Change::RestoreNamespaceFinalizer => {
                self.repair(Repair::NamespaceFinalizer(object.clone()))
            }
            Change::DisableConversion => self.repair(Repair::Unconverted(object.name.clone())),
            Change::CreateNamespace => self.repair(Repair::NamespaceExists(object.name.clone())),
            Change::Bypass { webhook, uids } => {
                for uid in uids {
                    self.repair(Repair::Bypassed(
                        object.clone(),
                        webhook.clone(),
                        uid.clone(),
                    ));
                }
            }
            // Neither changes the outcome. A bypass ends only after the deletion, and a nudge cuts
            // short a controller's back-off, which the model does not have.
            Change::EndBypass(_) | Change::Nudge => {}
        }
        true
    }

    /// As `follow`, for an object whose deletion is known to be pending. A Released PV, or a
    /// VolumeAttachment without Pods, may show no other sign that it is about to be deleted.
    pub fn follow_pending(&mut self, object: &Obj) {
        self.follow(object);
        if object.is(Type::VOLUME) && !self.is_deleting(object) {
            self.agenda.push(Rule::Delete(Deleter::Reclaim).on(object));
        } else if object.is(Type::VOLUME_ATTACHMENT) && !self.is_deleting(object) {
            self.agenda.push(Rule::Delete(Deleter::Detach).on(object));
        }
    }

    /// Marks the task as unblocked by a planned step, so that its age no longer counts as evidence
    /// against its controller.
    pub fn mark_unblocked(&mut self, task: &Task) {
        self.assumptions.unblocked.insert(task.clone());
    }

    /// Assumes that the cause no longer blocks the task. Returns false if that was assumed already.
    pub fn assume_fixed(&mut self, task: &Task, cause: &Cause) -> bool {
        if let Some(workload) = cause.fault.workload_to_start() {
            self.repair(Repair::Running(workload.clone()));
        }
        match cause.fault.cycle_breaker() {
            // A cycle spans several tasks, so no single verdict can ignore it. It has to be broken.
            Some(breaker) => self.apply(breaker),
            None => self.assumptions.fixes.insert(AssumedFix::of(task, cause)),
        }
    }

    pub fn is_assumed_fixed(&self, task: &Task, cause: &Cause) -> bool {
        !self.assumptions.fixes.is_empty()
            && self
                .assumptions
                .fixes
                .contains(&AssumedFix::of(task, cause))
    }

    /// For a cause that blocks every task, such as a stopped kube-controller-manager.
    pub fn is_assumed_fixed_everywhere(&self, cause: &Cause) -> bool {
        self.assumptions
            .fixes
            .contains(&AssumedFix::everywhere(cause))
    }

    pub fn is_marked_unblocked(&self, task: &Task) -> bool {
        self.assumptions.unblocked.contains(task)
    }

    /// Whether the user is assumed to remove this task's hold by hand.
    pub fn is_waived(&self, task: &Task) -> bool {
        self.assumptions.waived.contains(task)
    }

    pub fn has_repairs(&self) -> bool {
        !self.assumptions.repairs.is_empty()
    }

    /// The workloads that are assumed to run again.
    pub fn restarted_workloads(&self) -> impl Iterator<Item = &Obj> {
        self.assumptions.repairs.iter().filter_map(|repair| {
            if let Repair::Running(workload) = repair {
                Some(workload)
            } else {
                None
            }
        })
    }

    /// Whether this repair is assumed.
    pub fn has(&self, repair: &Repair) -> bool {
        self.assumptions.repairs.contains(repair)
    }

    /// The object's next assumed write that has not taken effect yet.
    pub fn pending_write(&self, object: &Object) -> Option<&Task> {
        self.assumptions.writes.get(object)?.front()
    }

    /// Whether a delete or a change of ownerReferences is assumed for the object, done or not.
    pub fn is_written_to(&self, object: &Object) -> bool {
        self.assumptions.writes.contains_key(object)
    }

    /// If the finished task was its object's next assumed write, queues the write after it.
    pub(super) fn finish_write(&mut self, task: &Task) {
        let Some(writes) = self.assumptions.writes.get_mut(&task.object) else {
            return;
        };
        if writes.front() != Some(task) {
            return;
        }
        writes.pop_front();
        if let Some(next) = writes.front() {
            self.agenda.push(next.clone());
        }
    }

    fn write(&mut self, task: Task) {
        let writes = self
            .assumptions
            .writes
            .entry(task.object.clone())
            .or_default();
        writes.push_back(task.clone());
        if writes.len() == 1 {
            self.agenda.push(task);
        }
    }

    fn waive(&mut self, hold: Hold, object: &Obj) {
        self.assumptions
            .waived
            .insert(Rule::RemoveHold(hold).on(object));
    }

    fn repair(&mut self, repair: Repair) {
        self.assumptions.repairs.insert(repair);
    }
}
