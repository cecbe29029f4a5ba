//! The cluster as it would be: the snapshot, with the changes that the rules have made laid over it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::schedule::Agenda;
use crate::api::{CRD_CLEANUP, FOREGROUND, KUBERNETES, Name, ORPHAN, Obj, Object, OwnerRef, Type};
use crate::causes::{Cause, Code};
use crate::change::Policy;
use crate::model::rules::reference;
use crate::model::{Context, Deleter, Effect, Hold, Link, Race, Reach, Rule, Schedule, Task, Wait};
use crate::snapshot::Gap;

#[derive(Clone)]
struct ObjectState {
    deleting: bool,
    gone: bool,
    holds: Vec<Hold>,
    owners: Vec<OwnerRef>,
    /// The collector never forgets that an object has waited for its dependents.
    has_waited: bool,
}

impl ObjectState {
    fn of(object: &Object) -> Self {
        let own = match () {
            () if object.is(Type::NAMESPACE) => Some(Hold::Content),
            () if object.is(Type::POD) && object.grace_seconds != Some(0) => Some(Hold::Containers),
            () => None,
        };
        let in_spec = object.spec_finalizers().filter(|name| *name != KUBERNETES).map(Name::from);
        let mut holds: Vec<Hold> = own.into_iter().collect();
        for hold in object.finalizers.iter().cloned().chain(in_spec).map(Hold::Finalizer) {
            if !holds.contains(&hold) {
                holds.push(hold);
            }
        }
        let deleting = object.deletion.is_some();
        Self {
            deleting,
            gone: false,
            holds,
            owners: object.owners.to_vec(),
            has_waited: deleting && object.has_finalizer(FOREGROUND),
        }
    }

    fn has(&self, finalizer: &str) -> bool {
        self.holds.iter().any(|hold| matches!(hold, Hold::Finalizer(name) if name == finalizer))
    }

    fn set(&mut self, finalizer: &str, present: bool) {
        let hold = Hold::Finalizer(finalizer.into());
        if !present {
            self.holds.retain(|other| *other != hold);
        } else if !self.holds.contains(&hold) {
            self.holds.push(hold);
        }
    }
}

/// A cause that is supposed away.
#[derive(PartialEq, Eq, Hash)]
struct Lift {
    task: Option<Task>,
    code: Code,
    object: Option<Obj>,
}

impl Lift {
    fn of(task: &Task, cause: &Cause) -> Self {
        // A controller that is down may go on to be missing. It is one cause all the same.
        let code = if cause.code.is_about_a_controller() { Code::ControllerMissing } else { cause.code };
        let object = (!cause.everywhere || cause.object != task.object).then(|| cause.object.clone());
        Self { task: (!cause.everywhere).then(|| task.clone()), code, object }
    }
}

pub struct Simulation<'a> {
    pub context: &'a Context<'a>,
    pub schedule: Schedule,
    /// Third-party finalizers whose controller is not trusted to let go, however healthy it looks.
    pub distrusts: &'a dyn Fn(&str) -> bool,
    states: HashMap<Obj, ObjectState>,
    requests: HashMap<Obj, Policy>,
    lifted: HashSet<Lift>,
    waived: HashSet<Task>,
    agenda: Agenda,
    /// Tasks that were tried and met something, in the order that they first did.
    held: Vec<Task>,
    is_held: HashSet<Task>,
    done: HashSet<Task>,
    started: HashSet<Obj>,
    watchers: HashMap<Obj, Vec<Task>>,
    /// Owners that were waiting in the snapshot, and one of whose dependents has since changed.
    unwatched_owners: BTreeSet<Obj>,
    awaited: HashMap<Obj, HashSet<Obj>>,
    gaps: HashMap<Task, Vec<Gap>>,
    changes: usize,
    races: RefCell<BTreeSet<Race>>,
    pub(in crate::model) without_pods: RefCell<HashSet<Obj>>,
}

impl<'a> Simulation<'a> {
    pub fn new(context: &'a Context<'a>, schedule: Schedule) -> Self {
        Self {
            context,
            schedule,
            distrusts: &|_| false,
            states: HashMap::new(),
            requests: HashMap::new(),
            lifted: HashSet::new(),
            waived: HashSet::new(),
            agenda: Agenda::new(schedule),
            held: Vec::new(),
            is_held: HashSet::new(),
            done: HashSet::new(),
            started: HashSet::new(),
            watchers: HashMap::new(),
            unwatched_owners: BTreeSet::new(),
            awaited: HashMap::new(),
            gaps: HashMap::new(),
            changes: 0,
            races: RefCell::default(),
            without_pods: RefCell::default(),
        }
    }

    /// The cluster as it is, for asking rules without running them.
    pub fn present(context: &'a Context<'a>) -> Self {
        Self::new(context, Schedule::BestCase)
    }

    pub fn is_gone(&self, object: &Object) -> bool {
        self.states.get(object).is_some_and(|state| state.gone)
    }

    /// True also once it is gone.
    pub fn is_deleting(&self, object: &Object) -> bool {
        object.deletion.is_some() || self.states.get(object).is_some_and(|state| state.deleting)
    }

    pub fn is_in_deleted_namespace(&self, object: &Object) -> bool {
        self.context.namespace_of(object).is_some_and(|namespace| self.is_deleting(&namespace))
    }

    pub fn has_finalizer(&self, object: &Object, finalizer: &str) -> bool {
        self.states.get(object).map_or_else(|| object.has_finalizer(finalizer), |state| state.has(finalizer))
    }

    /// Whether it is being deleted in the foreground.
    pub fn is_waiting(&self, object: &Object) -> bool {
        self.is_deleting(object) && self.has_finalizer(object, FOREGROUND)
    }

    /// `foregroundDeletion` may have come and gone before the snapshot, which only the collector knows.
    pub fn has_waited(&self, object: &Object) -> bool {
        let is_known = self.states.get(object).map_or_else(|| self.is_waiting(object), |state| state.has_waited);
        if is_known || object.deletion.is_none() {
            return is_known;
        }
        self.name_race(Race::CollectorMemory);
        self.schedule.remembers()
    }

    pub fn holds(&self, object: &Object) -> Vec<Hold> {
        self.states.get(object).map_or_else(|| ObjectState::of(object).holds, |state| state.holds.clone())
    }

    pub fn owners<'s>(&'s self, object: &'s Object) -> &'s [OwnerRef] {
        self.states.get(object).map_or(&object.owners, |state| &state.owners)
    }

    /// Linked by UID alone, as the collector links them.
    pub fn dependents(&self, owner: &Object) -> Vec<Obj> {
        let mut dependents = self.context.view.snapshot.dependents(&owner.uid);
        dependents.retain(|dependent| {
            !self.is_gone(dependent) && self.owners(dependent).iter().any(|to| to.uid == owner.uid)
        });
        dependents
    }

    pub fn gone(&self) -> impl Iterator<Item = &Obj> {
        self.states.iter().filter(|(_, state)| state.gone).map(|(object, _)| object)
    }

    /// The objects that are being deleted or gone here, and were live in the snapshot.
    pub fn newly_deleted(&self) -> impl Iterator<Item = &Obj> {
        self.states
            .iter()
            .filter(|(object, state)| state.deleting && object.deletion.is_none())
            .map(|(object, _)| object)
    }

    pub fn touched(&self) -> usize {
        self.states.len()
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

    /// For each of these objects, the gaps met on it and on all that it has waited for.
    pub fn gaps_under(&self, objects: &[Obj]) -> Vec<BTreeSet<Gap>> {
        let mut met: HashMap<&Obj, Vec<&Gap>> = HashMap::new();
        for (task, gaps) in &self.gaps {
            met.entry(&task.object).or_default().extend(gaps);
        }
        let under = |root: &Obj| {
            let (mut seen, mut open, mut gaps) = (HashSet::from([root]), vec![root], BTreeSet::new());
            while let Some(object) = open.pop().filter(|_| !met.is_empty()) {
                gaps.extend(met.get(object).into_iter().flatten().copied());
                open.extend(self.awaited.get(object).into_iter().flatten().filter(|next| seen.insert(next)));
            }
            gaps.into_iter().cloned().collect()
        };
        objects.iter().map(under).collect()
    }

    pub(in crate::model) fn requested(&self, object: &Obj) -> Option<Rule> {
        self.requests.get(object).map(|policy| Rule::Delete(Deleter::User(*policy)))
    }

    pub fn is_requested(&self, object: &Object) -> bool {
        self.requests.contains_key(object)
    }

    /// Whether the model has taken up its deletion.
    pub fn is_followed(&self, object: &Object) -> bool {
        self.started.contains(object)
    }

    pub(in crate::model) fn is_lifted(&self, task: &Task, cause: &Cause) -> bool {
        !self.lifted.is_empty() && self.lifted.contains(&Lift::of(task, cause))
    }

    pub fn is_waived(&self, task: &Task) -> bool {
        self.waived.contains(task)
    }

    /// Supposes that somebody sends this delete.
    pub fn request(&mut self, object: &Obj, policy: Policy) {
        self.requests.insert(object.clone(), policy);
        self.agenda.push(Rule::Delete(Deleter::User(policy)).on(object));
    }

    /// Takes up whatever is already under way for this object.
    pub fn follow(&mut self, object: &Obj) {
        if self.is_deleting(object) {
            self.start(object);
        } else if let Some(rule) = self.removal_of(object) {
            self.agenda.push(rule.on(object));
        }
    }

    /// Supposes that a cause no longer stands in a task's way. False if it was supposed already.
    pub fn lift(&mut self, task: &Task, cause: &Cause) -> bool {
        self.lifted.insert(Lift::of(task, cause))
    }

    /// Supposes that a hold is removed by hand, whatever it waits for.
    pub fn waive(&mut self, task: &Task) -> bool {
        self.waived.insert(task.clone())
    }

    pub fn set_owners(&mut self, object: &Obj, owners: Vec<OwnerRef>) {
        self.state(object).owners = owners;
        self.changed(object);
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

    /// An owner that nobody asked about goes too, once nothing blocks it. What else holds it is not looked into.
    fn freed_owner(&mut self) -> Option<Task> {
        while let Some(owner) = self.unwatched_owners.pop_first() {
            let blocks = |dependent: &Obj| self.owners(dependent).iter().any(|to| to.uid == owner.uid && to.blocks());
            if !self.is_followed(&owner) && !self.dependents(&owner).iter().any(blocks) {
                return Some(Rule::Release(Hold::Finalizer(FOREGROUND.into())).on(&owner));
            }
        }
        None
    }

    fn attempt(&mut self, task: Task) {
        if matches!(&task.rule, Rule::Release(hold) if !self.holds(&task.object).contains(hold)) {
            return;
        }
        let verdict = self.judge(&task);
        let clear = verdict.is_clear();
        if !verdict.gaps.is_empty() {
            self.gaps.insert(task.clone(), verdict.gaps);
        }
        for wait in &verdict.waits {
            self.awaited.entry(task.object.clone()).or_default().insert(wait.on.clone());
            self.approach(wait);
        }
        // All of them must go, so one is enough to watch.
        if let Some(wait) = verdict.waits.last() {
            self.watchers.entry(wait.on.clone()).or_default().push(task.clone());
        }
        match verdict.step {
            Some((_, effect)) if clear => self.apply(task, effect),
            _ if !clear && self.is_held.insert(task.clone()) => self.held.push(task),
            _ => {}
        }
    }

    fn approach(&mut self, wait: &Wait) {
        let deleting = self.is_deleting(&wait.on);
        if deleting {
            self.start(&wait.on);
        }
        // The namespace controller deletes in the background, which also ends a foreground or orphaning delete.
        let overrules =
            wait.link == Link::Content && [FOREGROUND, ORPHAN].iter().any(|name| self.has_finalizer(&wait.on, name));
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
            self.agenda.push(Rule::Release(hold).on(object));
        }
    }

    fn examine_dependents(&mut self, owner: &Obj) {
        for dependent in self.dependents(owner) {
            self.agenda.push(Rule::Collect.on(&dependent));
        }
    }

    fn apply(&mut self, task: Task, effect: Effect) {
        let object = task.object.clone();
        match (effect, &task.rule) {
            (Effect::Change { owners, mut delete }, rule) => {
                if let Some(owners) = owners {
                    // The collector's delete can conflict with its own patch, and it then starts over.
                    if *rule == Rule::Collect && delete.is_some() && only_unblocks(self.owners(&object), &owners) {
                        self.name_race(Race::Collector);
                        if matches!(self.schedule, Schedule::Shuffled(_)) {
                            delete = None;
                            self.agenda.push(task.clone());
                        }
                    }
                    self.state(&object).owners = owners;
                }
                if let Some(policy) = delete {
                    self.mark_deleted(&object, policy);
                }
            }
            (Effect::Release, Rule::Release(hold)) => {
                if matches!(hold, Hold::Finalizer(name) if name == ORPHAN) {
                    for dependent in self.dependents(&object) {
                        // The reference that goes may be all that kept the collector from deleting it.
                        if reference::is_retried(self, &dependent) {
                            self.agenda.push(Rule::Collect.on(&dependent));
                        }
                        self.state(&dependent).owners.retain(|owner| owner.uid != object.uid);
                    }
                }
                self.state(&object).holds.retain(|other| other != hold);
            }
            (Effect::Release, _) => {}
        }
        self.done.insert(task);
        self.changed(&object);
    }

    fn mark_deleted(&mut self, object: &Obj, policy: Option<Policy>) {
        let state = self.state(object);
        let first = !std::mem::replace(&mut state.deleting, true);
        // A CRD's first delete takes no policy, and neither does a second one for a Pod in its grace period.
        let takes_policy = if first { !object.is(Type::CRD) } else { !state.holds.contains(&Hold::Containers) };
        if let Some(policy) = policy.filter(|_| takes_policy) {
            state.set(FOREGROUND, policy == Policy::Foreground);
            state.set(ORPHAN, policy == Policy::Orphan);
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
        }
        if self.context.settings.reach == Reach::Everywhere {
            let owners = object.owners.iter().filter_map(|to| self.context.view.snapshot.object(&to.uid));
            self.unwatched_owners
                .extend(owners.filter(|owner| owner.deletion.is_some() && owner.has_finalizer(FOREGROUND)).cloned());
        }
        for task in self.watchers.remove(object).unwrap_or_default() {
            self.agenda.push(task);
        }
    }

    fn state(&mut self, object: &Obj) -> &mut ObjectState {
        self.states.entry(object.clone()).or_insert_with(|| ObjectState::of(object))
    }
}

fn only_unblocks(before: &[OwnerRef], after: &[OwnerRef]) -> bool {
    before.iter().any(OwnerRef::blocks) && before.iter().map(OwnerRef::unblocked).eq(after.iter().cloned())
}
