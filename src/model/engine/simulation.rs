//! The main loop: the cluster as it would become, which is the snapshot with the rules' changes
//! laid over it.
//!
//! The loop takes a task from the agenda and asks its rule for a verdict. If nothing is in the way,
//! it applies the effect, and queues the tasks that follow from that. Otherwise it puts the task
//! aside as blocked, and starts the deletion of whatever the task waits for.

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::assumptions::Assumptions;
use super::history::History;
use super::schedule::Agenda;
use super::state::ObjectState;
use crate::api::{CRD_CLEANUP, FOREGROUND, ORPHAN, Obj, Object, OwnerRef, Type};
use crate::change::PropagationPolicy;
use crate::model::rules::reference;
use crate::model::{Context, Effect, Hold, Race, Reach, Rule, Schedule, Task, Wait, WaitReason};

/// One run of the rules. Give it work with `follow` or `apply`, and then `run` it.
pub struct Simulation<'a> {
    pub context: &'a Context<'a>,
    pub schedule: Schedule,
    /// Selects the third-party finalizers whose controller is not trusted to remove them, however
    /// healthy it looks.
    pub is_overridden: &'a dyn Fn(&str) -> bool,
    /// Whether a controller that could not be found, and is not shown to be gone, is taken to work.
    pub trusts_unknown_controllers: bool,
    /// Only the objects that the run has touched. All others are as in the snapshot.
    pub(super) states: HashMap<Obj, ObjectState>,
    pub(super) assumptions: Assumptions,
    pub(super) agenda: Agenda,
    /// Tasks whose verdict had a wait or a cause, in the order in which they were first blocked.
    blocked: Vec<Task>,
    /// The same tasks, for lookups.
    is_blocked: HashSet<Task>,
    done: HashSet<Task>,
    /// Objects whose holds have been queued as tasks.
    started: HashSet<Obj>,
    /// For each object, the tasks to try again when it changes.
    watchers: HashMap<Obj, Vec<Task>>,
    /// Owners that are in a foreground deletion in the snapshot, and one of whose dependents has
    /// changed since. They may be free to go, though no task of theirs is queued.
    unwatched_owners: BTreeSet<Obj>,
    pub(super) history: History,
    /// Counts changes of state, so that `run` can tell when nothing moves any more.
    changes: usize,
    races: RefCell<BTreeSet<Race>>,
    /// Namespaces whose Pods are all gone. This saves a search for Pods for each other object in
    /// them.
    pub(in crate::model) without_pods: RefCell<HashSet<Obj>>,
}

impl<'a> Simulation<'a> {
    pub fn new(context: &'a Context<'a>, schedule: Schedule) -> Self {
        Self {
            context,
            schedule,
            is_overridden: &|_| false,
            trusts_unknown_controllers: false,
            states: HashMap::default(),
            assumptions: Assumptions::default(),
            agenda: Agenda::new(schedule),
            blocked: Vec::new(),
            is_blocked: HashSet::default(),
            done: HashSet::default(),
            started: HashSet::default(),
            watchers: HashMap::default(),
            unwatched_owners: BTreeSet::new(),
            history: History::default(),
            changes: 0,
            races: RefCell::default(),
            without_pods: RefCell::default(),
        }
    }

    /// The cluster as it is now. Use it to judge tasks without running them.
    pub fn present(context: &'a Context<'a>) -> Self {
        Self::new(context, Schedule::BestCase)
    }

    /// Sets the finalizers whose controller is not trusted: see the field `is_overridden`.
    pub fn overriding(self, is_overridden: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            is_overridden,
            ..self
        }
    }

    pub fn trusting_unknown_controllers(self) -> Self {
        Self {
            trusts_unknown_controllers: true,
            ..self
        }
    }

    /// The tasks that were still blocked when the run ended.
    pub fn blocked_tasks(&self) -> &[Task] {
        &self.blocked
    }

    pub fn has_done(&self, task: &Task) -> bool {
        self.done.contains(task)
    }

    /// Records that the outcome may differ under another schedule.
    pub fn name_race(&self, race: Race) {
        self.races.borrow_mut().insert(race);
    }

    pub fn races(&self) -> BTreeSet<Race> {
        self.races.borrow().clone()
    }

    /// Whether the simulation has started on the object's holds.
    pub fn is_followed(&self, object: &Object) -> bool {
        self.started.contains(object)
    }

    /// Queues the deletion that is under way for this object, or that another deletion is about to
    /// start. Does nothing for an object that nothing deletes.
    pub fn follow(&mut self, object: &Obj) {
        if self.is_deleting(object) {
            self.start(object);
        } else if let Some(rule) = self.removal_of(object) {
            self.agenda.push(rule.on(object));
        }
    }

    /// Runs the rules until none can fire.
    pub fn run(&mut self) {
        loop {
            let before = self.changes;
            self.is_blocked.clear();
            for task in std::mem::take(&mut self.blocked) {
                self.agenda.push(task);
            }
            while let Some(task) = self.agenda.pop().or_else(|| self.freed_owner()) {
                self.attempt(task);
            }
            if self.changes == before {
                return;
            }
        }
    }

    /// The task that ends the foreground deletion of an owner that is not followed, once no
    /// dependent blocks that owner. Its other finalizers are not examined.
    fn freed_owner(&mut self) -> Option<Task> {
        while let Some(owner) = self.unwatched_owners.pop_first() {
            if !self.is_followed(&owner) && self.blocking_dependents(&owner).is_empty() {
                return Some(Rule::RemoveHold(Hold::Finalizer(FOREGROUND.into())).on(&owner));
            }
        }
        None
    }

    /// Judges the task, and applies its effect if nothing is in the way.
    fn attempt(&mut self, task: Task) {
        if let Rule::RemoveHold(hold) = &task.rule
            && !self.holds(&task.object).contains(hold)
        {
            return;
        }
        let verdict = self.judge(&task);
        self.history.note(&task, &verdict);
        for wait in verdict.waits.iter().chain(&verdict.not_awaited) {
            self.queue_deletion(wait);
        }
        // The task needs all of these objects gone, so one is enough to watch.
        if let Some(wait) = verdict.waits.last() {
            self.watchers
                .entry(wait.on.clone())
                .or_default()
                .push(task.clone());
        }
        if verdict.is_clear() {
            if let Some(effect) = verdict.effect {
                self.take_effect(task, effect);
            }
        } else if self.is_blocked.insert(task.clone()) {
            self.blocked.push(task);
        }
    }

    /// Queues what it takes for the awaited object to go.
    fn queue_deletion(&mut self, wait: &Wait) {
        let deleting = self.is_deleting(&wait.on);
        if deleting {
            self.start(&wait.on);
        }
        // The namespace controller deletes in the background, which also ends a foreground or
        // orphaning delete.
        let overrules = wait.link == WaitReason::Content
            && [FOREGROUND, ORPHAN]
                .iter()
                .any(|name| self.has_finalizer(&wait.on, name));
        let task = wait.through.clone().on(&wait.on);
        let is_needed = !deleting || (overrules && !self.done.contains(&task));
        if is_needed && !self.is_blocked.contains(&task) {
            self.agenda.push(task);
        }
    }

    /// Queues a task for each hold on an object that is being deleted, once.
    fn start(&mut self, object: &Obj) {
        if !self.started.insert(object.clone()) {
            return;
        }
        if self.is_waiting(object) {
            self.examine_dependents(object);
        }
        let holds = self.holds(object);
        if holds.is_empty() {
            self.changed(object);
        }
        for hold in holds {
            self.agenda.push(Rule::RemoveHold(hold).on(object));
        }
    }

    /// Has the garbage collector examine the dependents of an owner that is waiting or gone.
    fn examine_dependents(&mut self, owner: &Obj) {
        // Record the waits now, since a dependent may be gone before the owner's task is judged.
        if self.is_waiting(owner) {
            for dependent in self.blocking_dependents(owner) {
                self.history.waited(owner, &dependent);
            }
        }
        for dependent in self.dependents(owner) {
            self.agenda.push(Rule::Collect.on(&dependent));
        }
    }

    fn take_effect(&mut self, task: Task, effect: Effect) {
        let object = task.object.clone();
        match (effect, &task.rule) {
            (Effect::SetOwners(owners), _) => self.state(&object).owners = owners,
            (Effect::Delete { owners, policy }, _) => {
                // The collector's delete can conflict with its own patch, and the collector then
                // starts over.
                let may_conflict = owners
                    .as_ref()
                    .is_some_and(|owners| only_unblocks(self.owners(&object), owners));
                if let Some(owners) = owners {
                    self.state(&object).owners = owners;
                }
                if may_conflict {
                    self.name_race(Race::Collector);
                }
                if may_conflict && matches!(self.schedule, Schedule::Shuffled(_)) {
                    self.agenda.push(task.clone());
                } else {
                    self.mark_deleted(&object, policy);
                }
            }
            (Effect::Release, Rule::RemoveHold(hold)) => {
                if matches!(hold, Hold::Finalizer(name) if name == ORPHAN) {
                    self.orphan_dependents(&object);
                }
                self.state(&object).holds.retain(|other| other != hold);
            }
            (Effect::Release, _) => {}
        }
        self.finish_write(&task);
        self.done.insert(task);
        self.changed(&object);
    }

    fn orphan_dependents(&mut self, owner: &Obj) {
        for dependent in self.dependents(owner) {
            // The reference that goes may be all that kept the collector from deleting the
            // dependent.
            if reference::is_retried(self, &dependent) {
                self.agenda.push(Rule::Collect.on(&dependent));
            }
            self.state(&dependent)
                .owners
                .retain(|to| to.uid != owner.uid);
        }
    }

    /// Mirrors `Store.Delete` and `deletionFinalizersForGarbageCollection` in the API server.
    fn mark_deleted(&mut self, object: &Obj, policy: Option<PropagationPolicy>) {
        let state = self.state(object);
        let first = !std::mem::replace(&mut state.deleting, true);
        // The first delete of a CRD ignores the propagation policy. So does a second delete of a
        // Pod that is in its grace period.
        let takes_policy = if first {
            !object.is(Type::CRD)
        } else {
            !state.holds.contains(&Hold::Containers)
        };
        if let Some(policy) = policy.filter(|_| takes_policy) {
            // No policy takes a name out of a Namespace's `spec.finalizers`.
            state.set(
                FOREGROUND,
                policy == PropagationPolicy::Foreground || object.has_spec_finalizer(FOREGROUND),
            );
            state.set(
                ORPHAN,
                policy == PropagationPolicy::Orphan || object.has_spec_finalizer(ORPHAN),
            );
        }
        if first && object.is(Type::CRD) {
            state.set(CRD_CLEANUP, true);
        }
        state.has_waited |= state.has(FOREGROUND);
        self.started.remove(object);
        self.start(object);
    }

    /// Reacts to a change of the object: it may now be gone, and tasks that wait for it may fire.
    fn changed(&mut self, object: &Obj) {
        self.changes += 1;
        let state = self.state(object);
        if state.deleting && state.holds.is_empty() && !state.gone {
            state.gone = true;
            self.examine_dependents(object);
            for task in self.context.deletions_after(object) {
                self.agenda.push(task);
            }
        }
        if self.context.settings.reach == Reach::Everywhere {
            let owners = object
                .owners
                .iter()
                .filter_map(|to| self.context.view.snapshot.object(&to.uid));
            self.unwatched_owners.extend(
                owners
                    .filter(|owner| owner.deletion.is_some() && owner.has_finalizer(FOREGROUND))
                    .cloned(),
            );
        }
        for task in self.watchers.remove(object).unwrap_or_default() {
            self.agenda.push(task);
        }
    }

    fn state(&mut self, object: &Obj) -> &mut ObjectState {
        self.states
            .entry(object.clone())
            .or_insert_with(|| ObjectState::of(object))
    }
}

/// Whether the only change to the ownerReferences is that `blockOwnerDeletion` is turned off.
fn only_unblocks(before: &[OwnerRef], after: &[OwnerRef]) -> bool {
    before.iter().any(OwnerRef::blocks)
        && before
            .iter()
            .map(OwnerRef::unblocked)
            .eq(after.iter().cloned())
}
