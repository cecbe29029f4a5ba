//! What a simulation supposes besides the snapshot: writes that somebody makes, and causes that are
//! lifted.

#![deny(clippy::wildcard_enum_match_arm)]

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use crate::api::{Name, Obj, Object, Type};
use crate::causes::{Cause, Code};
use crate::change::{Action, Change, PropagationPolicy};
use crate::model::operators::served;
use crate::model::{Deleter, Hold, Rule, Simulation, Task};

#[derive(Default)]
pub struct Assumptions {
    applied: HashSet<Action>,
    /// Each object's writes that have yet to pass admission, in order.
    writes: HashMap<Obj, VecDeque<Task>>,
    /// Holds that are removed by hand, whatever they wait for.
    waived: HashSet<Task>,
    repairs: HashSet<Repair>,
    helped: HashSet<Task>,
    lifted: HashSet<AssumedFix>,
}

/// A write that deletes nothing, and changes what some rule finds.
#[derive(PartialEq, Eq, Hash)]
pub enum Repair {
    Running(Obj),
    /// A webhook configuration, one of its webhooks, and the UID that it lets past.
    Bypassed(Obj, Name, Name),
    /// By the CRD's name.
    Unconverted(Name),
    NamespaceExists(Name),
    NamespaceFinalizer(Obj),
}

#[derive(PartialEq, Eq, Hash)]
struct AssumedFix {
    task: Option<Task>,
    code: Code,
    subject: Name,
}

impl AssumedFix {
    fn of(task: &Task, cause: &Cause) -> Self {
        if cause.fault.stops_everything() {
            return Self::everywhere(cause);
        }
        // A controller that is down may go on to be missing. That is one cause all the same.
        let code = if cause.code().blames_controller() {
            Code::ControllerMissing
        } else {
            cause.code()
        };
        Self {
            task: Some(task.clone()),
            code,
            subject: cause.object.uid.clone(),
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
    /// Supposes that this write is made. False if it was supposed already.
    pub fn apply(&mut self, action: &Action) -> bool {
        if !self.supposed.applied.insert(action.clone()) {
            return false;
        }
        let object = &action.object;
        match &action.change {
            Change::Delete(policy) => self.write(Rule::Delete(Deleter::User(*policy)).on(object)),
            Change::DeleteTemporaryNamespace => {
                self.write(Rule::Delete(Deleter::User(PropagationPolicy::Background)).on(object))
            }
            Change::SetOwners(owners) => self.write(Rule::SetOwners(owners.clone()).on(object)),
            Change::RemoveFinalizer(name) => self.waive(Hold::of_finalizer(object, name), object),
            Change::ForceDelete => self.waive(Hold::Containers, object),
            Change::ScaleUp => {
                self.repair(Repair::Running(object.clone()));
                served::pending_for(self.context, object)
                    .iter()
                    .for_each(|held| self.follow_pending(held));
            }
            Change::RestoreNamespaceFinalizer => {
                self.repair(Repair::NamespaceFinalizer(object.clone()))
            }
            Change::DisableConversion => self.repair(Repair::Unconverted(object.name.clone())),
            Change::CreateNamespace => self.repair(Repair::NamespaceExists(object.name.clone())),
            Change::Bypass { webhook, uids } => {
                uids.iter().for_each(|uid| {
                    self.repair(Repair::Bypassed(
                        object.clone(),
                        webhook.clone(),
                        uid.clone(),
                    ))
                });
            }
            // A bypass ends only after the deletion, and the model has no back-off for a nudge to
            // cut short.
            Change::EndBypass(_) | Change::Nudge => {}
        }
        true
    }

    /// As `follow`, for what is known to be pending: a Released volume may show no other sign of
    /// that.
    pub fn follow_pending(&mut self, object: &Obj) {
        self.follow(object);
        if object.is(Type::VOLUME) && !self.is_deleting(object) {
            self.agenda.push(Rule::Delete(Deleter::Reclaim).on(object));
        }
    }

    /// Supposes that a plan has removed what stood in this task's way, which excuses the time that
    /// it has taken.
    pub fn mark_unblocked(&mut self, task: &Task) {
        self.supposed.helped.insert(task.clone());
    }

    /// Supposes that a cause no longer stands in a task's way. False if that was supposed already.
    pub fn assume_fixed(&mut self, task: &Task, cause: &Cause) -> bool {
        match cause.fault.cycle_breaker() {
            // A ring is no obstacle of any one task, so only breaking it lifts it.
            Some(breaker) => self.apply(breaker),
            None => self.supposed.lifted.insert(AssumedFix::of(task, cause)),
        }
    }

    pub fn is_assumed_fixed(&self, task: &Task, cause: &Cause) -> bool {
        !self.supposed.lifted.is_empty()
            && self.supposed.lifted.contains(&AssumedFix::of(task, cause))
    }

    /// For a cause that stops everything, and so belongs to no one task.
    pub fn is_assumed_fixed_everywhere(&self, cause: &Cause) -> bool {
        self.supposed
            .lifted
            .contains(&AssumedFix::everywhere(cause))
    }

    pub fn is_marked_unblocked(&self, task: &Task) -> bool {
        self.supposed.helped.contains(task)
    }

    pub fn is_waived(&self, task: &Task) -> bool {
        self.supposed.waived.contains(task)
    }

    pub fn has_repairs(&self) -> bool {
        !self.supposed.repairs.is_empty()
    }

    pub fn has(&self, repair: &Repair) -> bool {
        self.supposed.repairs.contains(repair)
    }

    /// The next supposed write to this object that has not been made yet.
    pub fn pending_write(&self, object: &Object) -> Option<&Task> {
        self.supposed.writes.get(object)?.front()
    }

    pub fn is_written_to(&self, object: &Object) -> bool {
        self.supposed.writes.contains_key(object)
    }

    pub(super) fn finish_write(&mut self, task: &Task) {
        if let Some(writes) = self
            .supposed
            .writes
            .get_mut(&task.object)
            .filter(|writes| writes.front() == Some(task))
        {
            writes.pop_front();
            writes
                .front()
                .into_iter()
                .for_each(|next| self.agenda.push(next.clone()));
        }
    }

    fn write(&mut self, task: Task) {
        let writes = self.supposed.writes.entry(task.object.clone()).or_default();
        writes.push_back(task.clone());
        if writes.len() == 1 {
            self.agenda.push(task);
        }
    }

    fn waive(&mut self, hold: Hold, object: &Obj) {
        self.supposed
            .waived
            .insert(Rule::RemoveHold(hold).on(object));
    }

    fn repair(&mut self, repair: Repair) {
        self.supposed.repairs.insert(repair);
    }
}
