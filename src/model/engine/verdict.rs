//! The vocabulary of the rules. A task is one thing that Kubernetes still has to do; a rule gives its verdict.

use crate::api::{Name, Obj, OwnerRef};
use crate::causes::Cause;
use crate::change::Policy;
use crate::model::Simulation;
use crate::model::rules::{collector, crd, finalizer, namespace, pod};
use crate::snapshot::{Gap, Seen, Unseen};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub object: Obj,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Delete(Deleter),
    /// The garbage collector examines a live dependent.
    Collect,
    Release(Hold),
}

impl Rule {
    pub fn on(self, object: &Obj) -> Task {
        Task { object: object.clone(), rule: self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Deleter {
    User(Policy),
    Namespace,
    Definition,
}

/// What keeps an object that is being deleted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hold {
    Finalizer(Name),
    /// A Pod's containers, until the kubelet confirms that they have stopped.
    Containers,
    /// A Namespace's content.
    Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    User,
    ApiServer,
    ControllerManager,
    Kubelet,
    Controller,
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// Writes these ownerReferences, then deletes. `Some(None)` deletes with no policy.
    Change {
        owners: Option<Vec<OwnerRef>>,
        delete: Option<Option<Policy>>,
    },
    Release,
}

impl Effect {
    pub fn delete(policy: Option<Policy>) -> Self {
        Self::Change { owners: None, delete: Some(policy) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Dependent,
    Content,
    PodsFirst,
    Instance,
    User,
}

/// Waiting for another object to go is path, never a cause.
#[derive(Clone, Debug)]
pub struct Wait {
    pub on: Obj,
    pub link: Link,
    /// What would start that object's deletion, while it is still live.
    pub through: Rule,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub waits: Vec<Wait>,
    pub causes: Vec<Cause>,
    /// What could hide a further cause. The model runs on as if it hid none.
    pub gaps: Vec<Gap>,
    /// What happens once nothing is in the way; `None` if there is nothing to do.
    pub step: Option<(Actor, Effect)>,
}

impl Verdict {
    pub fn is_clear(&self) -> bool {
        self.waits.is_empty() && self.causes.is_empty()
    }

    pub fn deletes(&self) -> bool {
        matches!(self.step, Some((_, Effect::Change { delete: Some(_), .. })))
    }
}

/// A verdict in the making. Rules work in stages, and go on to the next only while it `is_clear`: what they would
/// find there is latent.
pub struct VerdictBuilder<'w> {
    pub simulation: &'w Simulation<'w>,
    pub task: &'w Task,
    /// Whether something stood in the way that has since been lifted or gone, which excuses a slow controller.
    pub excused: bool,
    verdict: Verdict,
}

impl<'w> VerdictBuilder<'w> {
    pub fn object(&self) -> &'w Obj {
        &self.task.object
    }

    pub fn is_clear(&self) -> bool {
        self.verdict.is_clear()
    }

    /// Whether the real deletion has had its time, and nothing found so far explains why it is still there.
    pub fn is_unexplained(&self) -> bool {
        self.is_clear() && !self.excused && self.simulation.context.is_overdue(self.object())
    }

    pub fn blame(&mut self, cause: Cause) {
        if self.simulation.is_lifted(self.task, &cause) {
            self.excused = true;
        } else {
            self.verdict.causes.push(cause);
        }
    }

    pub fn wait(&mut self, on: &Obj, link: Link, through: Rule) {
        if self.simulation.is_gone(on) {
            self.excused = true;
        } else {
            self.verdict.waits.push(Wait { on: on.clone(), link, through });
        }
    }

    pub fn doubt(&mut self, unseen: impl IntoIterator<Item = Unseen>) {
        self.verdict.gaps.extend(unseen.into_iter().filter_map(Unseen::into_gap));
    }

    pub fn doubt_gaps(&mut self, gaps: &[Gap]) {
        self.verdict.gaps.extend_from_slice(gaps);
    }

    /// The value, or `None` with the gap noted.
    pub fn seen<T>(&mut self, seen: Seen<T>) -> Option<T> {
        seen.map_err(|unseen| self.doubt([unseen])).ok()
    }

    pub fn then(&mut self, actor: Actor, effect: Effect) {
        self.verdict.step = Some((actor, effect));
    }
}

impl Simulation<'_> {
    pub fn judge(&self, task: &Task) -> Verdict {
        let mut verdict = VerdictBuilder { simulation: self, task, excused: false, verdict: Verdict::default() };
        match &task.rule {
            _ if self.is_gone(&task.object) => {}
            Rule::Delete(Deleter::User(policy)) => collector::delete_on_request(&mut verdict, *policy),
            Rule::Delete(Deleter::Namespace) => namespace::delete_content(&mut verdict),
            Rule::Delete(Deleter::Definition) => crd::delete_instance(&mut verdict),
            Rule::Collect => collector::collect(&mut verdict),
            Rule::Release(hold) if self.is_waived(task) => finalizer::waive(&mut verdict, hold),
            Rule::Release(Hold::Finalizer(name)) => finalizer::release(&mut verdict, name),
            Rule::Release(Hold::Containers) => pod::stop(&mut verdict),
            Rule::Release(Hold::Content) => namespace::empty(&mut verdict),
        }
        verdict.verdict
    }

    /// What has asked a live object to go, if anything has.
    pub fn removal_of(&self, object: &Obj) -> Option<Rule> {
        if self.is_in_deleted_namespace(object) {
            return Some(Rule::Delete(Deleter::Namespace));
        }
        self.requested(object).or_else(|| self.judge(&Rule::Collect.on(object)).deletes().then_some(Rule::Collect))
    }
}
