//! The cluster as it would be: the snapshot, with the changes that the rules have made laid over
//! it.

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

pub struct Simulation<'a> {
    pub context: &'a Context<'a>,
    pub schedule: Schedule,
    /// Third-party finalizers whose controller is not trusted to let go, however healthy it looks.
    pub is_overridden: &'a dyn Fn(&str) -> bool,
    /// Whether a controller that could not be found, and is not shown to be gone, is taken to work.
    pub trusts_unknown_controllers: bool,
    pub(super) states: HashMap<Obj, ObjectState>,
    pub(super) supposed: Assumptions,
    pub(super) agenda: Agenda,
    /// Tasks that were tried and met something, in the order that they first did.
    held: Vec<Task>,
    is_held: HashSet<Task>,
    done: HashSet<Task>,
    started: HashSet<Obj>,
    watchers: HashMap<Obj, Vec<Task>>,
    /// Owners that were waiting in the snapshot, and one of whose dependents has since changed.
    unwatched_owners: BTreeSet<Obj>,
    pub(super) history: History,
    changes: usize,
    races: RefCell<BTreeSet<Race>>,
    /// Namespaces whose Pods have all gone, which spares a search for each other object in them.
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
            supposed: Assumptions::default(),
            agenda: Agenda::new(schedule),
            held: Vec::new(),
            is_held: HashSet::default(),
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

    /// The cluster as it is, for asking rules without running them.
    pub fn present(context: &'a Context<'a>) -> Self {
        Self::new(context, Schedule::BestCase)
    }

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

    pub fn held_tasks(&self) -> &[Task] {
        &self.held
    }

    pub fn has_done(&self, task: &Task) -> bool {
        self.done.contains(task)
    }

    pub fn name_race(&self, race: Race) {
        self.races.borrow_mut().insert(race);
    }

    pub fn races(&self) -> BTreeSet<Race> {
        self.races.borrow().clone()
    }

    /// Whether the model has taken up its deletion.
    pub fn is_followed(&self, object: &Object) -> bool {
        self.started.contains(object)
    }

    /// Takes up whatever is already under way for this object.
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
            self.is_held.clear();
            for task in std::mem::take(&mut self.held) {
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

    /// An owner that nobody asked about goes too, once no dependent blocks it. Its other finalizers
    /// are not looked into.
    fn freed_owner(&mut self) -> Option<Task> {
        while let Some(owner) = self.unwatched_owners.pop_first() {
            if !self.is_followed(&owner) && self.blocking_dependents(&owner).is_empty() {
                return Some(Rule::RemoveHold(Hold::Finalizer(FOREGROUND.into())).on(&owner));
            }
        }
        None
    }

    fn attempt(&mut self, task: Task) {
        if matches!(&task.rule, Rule::RemoveHold(hold) if !self.holds(&task.object).contains(hold))
        {
            return;
        }
        let verdict = self.judge(&task);
        let clear = verdict.is_clear();
        self.history.note(&task, &verdict);
        verdict
            .waits
            .iter()
            .chain(&verdict.sets_off)
            .for_each(|wait| self.approach(wait));
        // The task needs all of these objects gone, so one is enough to watch.
        if let Some(wait) = verdict.waits.last() {
            self.watchers
                .entry(wait.on.clone())
                .or_default()
                .push(task.clone());
        }
        match verdict.effect {
            Some(effect) if clear => self.take_effect(task, effect),
            _ if !clear && self.is_held.insert(task.clone()) => self.held.push(task),
            _ => {}
        }
    }

    fn approach(&mut self, wait: &Wait) {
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
        if is_needed && !self.is_held.contains(&task) {
            self.agenda.push(task);
        }
    }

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

    fn examine_dependents(&mut self, owner: &Obj) {
        // A dependent may be gone before its owner first waits for it.
        for dependent in if self.is_waiting(owner) {
            self.blocking_dependents(owner)
        } else {
            Vec::new()
        } {
            self.history.waited(owner, &dependent);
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
        // A CRD's first delete takes no policy, and neither does a second one for a Pod in its
        // grace period.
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

    fn changed(&mut self, object: &Obj) {
        self.changes += 1;
        let state = self.state(object);
        if state.deleting && state.holds.is_empty() && !std::mem::replace(&mut state.gone, true) {
            self.examine_dependents(object);
            for task in self.context.aftermath(object) {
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

fn only_unblocks(before: &[OwnerRef], after: &[OwnerRef]) -> bool {
    before.iter().any(OwnerRef::blocks)
        && before
            .iter()
            .map(OwnerRef::unblocked)
            .eq(after.iter().cloned())
}
