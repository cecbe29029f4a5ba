//! A verdict is a rule's answer about one task: which objects the task waits for, which causes
//! block it, and what happens once there are neither. Rules write it through a [`VerdictBuilder`].

use crate::api::{Obj, OwnerRef};
use crate::causes::Cause;
use crate::change::PropagationPolicy;
use crate::model::{Rule, Simulation, Task, WaitReason};
use crate::snapshot::{Gap, NotAvailable, Seen};

/// What a task does to its object when it fires.
#[derive(Clone, Debug)]
pub enum Effect {
    SetOwners(Vec<OwnerRef>),
    /// Deletes the object, after writing `owners` if there are any. With no `policy`, the object's
    /// own finalizers decide what happens to its dependents.
    Delete {
        owners: Option<Vec<OwnerRef>>,
        policy: Option<PropagationPolicy>,
    },
    /// Removes the task's hold.
    Release,
}

impl Effect {
    pub fn delete(policy: Option<PropagationPolicy>) -> Self {
        Self::Delete {
            owners: None,
            policy,
        }
    }
}

/// An object that must be gone before a task can fire. A wait is a step on the path to a cause, and
/// never a cause itself.
#[derive(Clone, Debug)]
pub struct Wait {
    pub on: Obj,
    pub link: WaitReason,
    /// What would start that object's deletion, while it is still live.
    pub through: Rule,
}

/// What a rule has found out about a task.
#[derive(Default)]
pub struct Verdict {
    pub waits: Vec<Wait>,
    /// The deletes that the task sends and does not wait for.
    pub not_awaited: Vec<Wait>,
    pub causes: Vec<Cause>,
    /// Whether another finalizer of the same object has to be removed first.
    pub waits_its_turn: bool,
    /// What could not be read, and so could hide another cause. The simulation runs on as if it hid
    /// none.
    pub gaps: Vec<Gap>,
    /// What the task relies on. Filled only for a simulation that records it.
    pub needs: Vec<Obj>,
    /// What happens once nothing is in the way; `None` if there is nothing to do.
    pub effect: Option<Effect>,
}

impl Verdict {
    /// Whether nothing is in the task's way.
    pub fn is_clear(&self) -> bool {
        self.waits.is_empty() && self.causes.is_empty() && !self.waits_its_turn
    }

    pub fn deletes(&self) -> bool {
        matches!(self.effect, Some(Effect::Delete { .. }))
    }
}

/// A verdict that a rule is still writing.
///
/// Rules work in stages, as the real controller does, and go on to the next stage only while the
/// verdict `is_clear`. A cause in a later stage is latent: it shows once the earlier ones are
/// assumed fixed.
pub struct VerdictBuilder<'w> {
    pub simulation: &'w Simulation<'w>,
    pub task: &'w Task,
    is_marked_unblocked: bool,
    verdict: Verdict,
}

impl<'w> VerdictBuilder<'w> {
    pub fn new(simulation: &'w Simulation<'w>, task: &'w Task) -> Self {
        Self {
            simulation,
            task,
            is_marked_unblocked: simulation.is_marked_unblocked(task),
            verdict: Verdict::default(),
        }
    }

    pub fn finish(self) -> Verdict {
        self.verdict
    }

    /// Records that something blocked the task until now, so that the age of the deletion is no
    /// evidence against the controller that does the task.
    pub fn mark_unblocked(&mut self) {
        self.is_marked_unblocked = true;
    }

    pub fn is_marked_unblocked(&self) -> bool {
        self.is_marked_unblocked
    }

    pub fn object(&self) -> &'w Obj {
        &self.task.object
    }

    pub fn is_clear(&self) -> bool {
        self.verdict.is_clear()
    }

    /// Whether the real deletion is overdue, and nothing found so far explains why.
    pub fn is_unexplained(&self) -> bool {
        self.is_clear()
            && !self.is_marked_unblocked
            && self.simulation.context.is_overdue(self.object())
    }

    /// Adds a cause that blocks the task, unless the simulation assumes that it is fixed.
    pub fn blame(&mut self, cause: Cause) {
        if self.simulation.is_assumed_fixed(self.task, &cause) {
            self.mark_unblocked();
        } else {
            self.verdict.causes.push(cause);
        }
    }

    pub fn blame_any(&mut self, causes: impl IntoIterator<Item = Cause>) {
        for cause in causes {
            self.blame(cause);
        }
    }

    /// Makes the task wait until `on` is gone. `through` is what deletes `on`, if it is still live.
    pub fn wait(&mut self, on: &Obj, link: WaitReason, through: Rule) {
        if self.simulation.is_gone(on) {
            self.mark_unblocked();
        } else {
            self.verdict.waits.push(Wait {
                on: on.clone(),
                link,
                through,
            });
        }
    }

    /// Makes the task wait until this other finalizer is off the same object.
    pub fn wait_for_finalizer(&mut self, finalizer: &str) {
        if self.simulation.has_finalizer(self.object(), finalizer) {
            self.verdict.waits_its_turn = true;
        } else {
            self.mark_unblocked();
        }
    }

    /// Records that the task relies on this object staying until it is done.
    pub fn needs(&mut self, object: &Obj) {
        if self.simulation.records_needs() {
            self.verdict.needs.push(object.clone());
        }
    }

    /// As `wait`, for an object that the task deletes and does not wait for.
    pub fn delete_without_waiting(&mut self, object: &Obj, link: WaitReason, through: Rule) {
        self.verdict.not_awaited.push(Wait {
            on: object.clone(),
            link,
            through,
        });
    }

    /// Records what could not be read. A read that is merely pending is no gap.
    pub fn add_gaps(&mut self, unseen: impl IntoIterator<Item = NotAvailable>) {
        self.verdict
            .gaps
            .extend(unseen.into_iter().filter_map(NotAvailable::into_gap));
    }

    pub fn add_known_gaps(&mut self, gaps: &[Gap]) {
        self.verdict.gaps.extend_from_slice(gaps);
    }

    /// The value of a read. If the read failed, records the gap and returns `None`.
    pub fn seen<T>(&mut self, seen: Seen<T>) -> Option<T> {
        seen.map_err(|unseen| self.add_gaps([unseen])).ok()
    }

    /// Sets what happens once nothing is in the task's way.
    pub fn then(&mut self, effect: Effect) {
        self.verdict.effect = Some(effect);
    }
}
