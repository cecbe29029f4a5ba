//! What a rule says of a task: what it waits for, what stands in its way, and what happens once
//! nothing does.

use crate::api::{Obj, OwnerRef};
use crate::causes::Cause;
use crate::change::PropagationPolicy;
use crate::model::{Rule, Simulation, Task, WaitReason};
use crate::snapshot::{Gap, NotAvailable, Seen};

#[derive(Clone, Debug)]
pub enum Effect {
    SetOwners(Vec<OwnerRef>),
    /// `owners` are written first. With no policy, the object's own finalizers decide.
    Delete {
        owners: Option<Vec<OwnerRef>>,
        policy: Option<PropagationPolicy>,
    },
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

/// Waiting for another object to go is path, never a cause.
#[derive(Clone, Debug)]
pub struct Wait {
    pub on: Obj,
    pub link: WaitReason,
    /// What would start that object's deletion, while it is still live.
    pub through: Rule,
}

#[derive(Default)]
pub struct Verdict {
    pub waits: Vec<Wait>,
    /// The deletes that the task sends and does not wait for.
    pub sets_off: Vec<Wait>,
    pub causes: Vec<Cause>,
    /// What could hide a further cause. The model runs on as if it hid none.
    pub gaps: Vec<Gap>,
    /// What the task relies on. Filled only for a simulation that records it.
    pub needs: Vec<Obj>,
    /// What happens once nothing is in the way; `None` if there is nothing to do.
    pub effect: Option<Effect>,
}

impl Verdict {
    pub fn is_clear(&self) -> bool {
        self.waits.is_empty() && self.causes.is_empty()
    }

    pub fn deletes(&self) -> bool {
        matches!(self.effect, Some(Effect::Delete { .. }))
    }
}

/// A verdict in the making. Rules work in stages, and go on to the next only while it `is_clear`:
/// what they would find there is latent.
pub struct VerdictBuilder<'w> {
    pub simulation: &'w Simulation<'w>,
    pub task: &'w Task,
    is_excused: bool,
    verdict: Verdict,
}

impl<'w> VerdictBuilder<'w> {
    pub fn new(simulation: &'w Simulation<'w>, task: &'w Task) -> Self {
        Self {
            simulation,
            task,
            is_excused: simulation.is_marked_unblocked(task),
            verdict: Verdict::default(),
        }
    }

    pub fn finish(self) -> Verdict {
        self.verdict
    }

    /// Something stood in the task's way until now, so whoever does the task is not to blame for
    /// the wait.
    pub fn excuse(&mut self) {
        self.is_excused = true;
    }

    pub fn is_excused(&self) -> bool {
        self.is_excused
    }

    pub fn object(&self) -> &'w Obj {
        &self.task.object
    }

    pub fn is_clear(&self) -> bool {
        self.verdict.is_clear()
    }

    /// Whether the real deletion has had its time, and nothing found so far explains why it is
    /// still there.
    pub fn is_unexplained(&self) -> bool {
        self.is_clear() && !self.is_excused && self.simulation.context.is_overdue(self.object())
    }

    pub fn blame(&mut self, cause: Cause) {
        if self.simulation.is_assumed_fixed(self.task, &cause) {
            self.excuse();
        } else {
            self.verdict.causes.push(cause);
        }
    }

    pub fn blame_any(&mut self, causes: impl IntoIterator<Item = Cause>) {
        causes.into_iter().for_each(|cause| self.blame(cause));
    }

    pub fn wait(&mut self, on: &Obj, link: WaitReason, through: Rule) {
        if self.simulation.is_gone(on) {
            self.excuse();
        } else {
            self.verdict.waits.push(Wait {
                on: on.clone(),
                link,
                through,
            });
        }
    }

    /// Records that the task relies on this object staying until it is done.
    pub fn needs(&mut self, object: &Obj) {
        if self.simulation.records_needs() {
            self.verdict.needs.push(object.clone());
        }
    }

    pub fn set_off(&mut self, object: &Obj, link: WaitReason, through: Rule) {
        self.verdict.sets_off.push(Wait {
            on: object.clone(),
            link,
            through,
        });
    }

    pub fn add_gaps(&mut self, unseen: impl IntoIterator<Item = NotAvailable>) {
        self.verdict
            .gaps
            .extend(unseen.into_iter().filter_map(NotAvailable::into_gap));
    }

    pub fn add_known_gaps(&mut self, gaps: &[Gap]) {
        self.verdict.gaps.extend_from_slice(gaps);
    }

    /// The value, or `None` with the gap noted.
    pub fn seen<T>(&mut self, seen: Seen<T>) -> Option<T> {
        seen.map_err(|unseen| self.add_gaps([unseen])).ok()
    }

    pub fn then(&mut self, effect: Effect) {
        self.verdict.effect = Some(effect);
    }
}
