//! The order in which tasks run.
//!
//! Kubernetes' controllers work concurrently, and a few outcomes depend on which is first. If a
//! Namespace contains both a Database and its operator, the deletion hangs only if the operator
//! stops before it has removed the finalizer. A rule that meets such a case names a [`Race`], and
//! the caller then runs the simulation again under other [`Schedule`]s.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashSet};

use crate::api::{Object, Type};
use crate::model::rules::finalizer::is_third_party;
use crate::model::{Deleter, Hold, Rule, Task};

/// Two things that happen concurrently, and whose order changes the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Race {
    /// The deletion of a controller or its RBAC, against the removal of its finalizers.
    Controller,
    /// The deletion of a Secret or ServiceAccount, against the clean-up that needs it.
    Prerequisite,
    /// The deletion of the backend of a webhook, an aggregated API or a conversion webhook, against
    /// the requests that need it.
    Backend,
    /// The end of an operation that has long been running on the object, against its deletion.
    Operation,
    /// The garbage collector against itself or the user's deletes, in an ownership cycle or with
    /// shared dependents.
    Collector,
    /// Whether the garbage collector remembers an earlier foreground delete, of which the object
    /// shows no trace.
    CollectorMemory,
}

/// One possible order of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// Every delete is sent at once, what controllers need goes first, and controllers act last.
    WorstCase,
    /// Controllers act at once, and what they need goes last.
    BestCase,
    /// Everything settles before the next delete is sent.
    OneByOne,
    /// As `BestCase`, where all that is Terminating was deleted in the foreground.
    Remembering,
    /// As `BestCase`, but seeded delays alone order the garbage collector's work.
    Shuffled(u64),
}

/// Each shuffle costs a whole run, so a large deletion gets fewer: at most `SHUFFLES`, and at most
/// `SHUFFLED_OBJECTS` objects in all the runs together.
const SHUFFLES: u64 = 48;
const SHUFFLED_OBJECTS: u64 = 20_000;

impl Schedule {
    /// The schedules to try besides `WorstCase`, given the races that a run met and how many
    /// objects it touched.
    pub fn alternatives(races: &BTreeSet<Race>, objects: usize) -> Vec<Self> {
        let mut schedules = Vec::new();
        if !races.is_empty() {
            schedules.push(Self::BestCase);
        }
        if races.contains(&Race::CollectorMemory) {
            schedules.push(Self::Remembering);
        }
        if races.contains(&Race::Collector) {
            let shuffles = (SHUFFLED_OBJECTS / (objects as u64 + 1)).min(SHUFFLES);
            schedules.push(Self::OneByOne);
            schedules.extend((0..shuffles).map(Self::Shuffled));
        }
        schedules
    }

    /// Whether the garbage collector is taken to remember a foreground delete of each object that
    /// is Terminating in the snapshot.
    pub(in crate::model) fn remembers(self) -> bool {
        matches!(self, Self::Remembering) || matches!(self, Self::Shuffled(seed) if seed % 2 == 1)
    }

    /// Tasks of a lower rank run first.
    fn rank(self, actor: Actor) -> u8 {
        match (self, actor) {
            (Self::WorstCase, Actor::User) => 0,
            (Self::WorstCase, Actor::NamespaceDeletingSupport | Actor::Kubelet) => 1,
            (Self::WorstCase, Actor::Kubernetes | Actor::CollectorDeletingSupport) => 2,
            (Self::WorstCase, Actor::Controller) => 3,
            (_, Actor::Controller) => 0,
            (Self::BestCase | Self::Remembering, Actor::User) => 1,
            (Self::OneByOne, Actor::User) => 6,
            (Self::BestCase | Self::Remembering, Actor::CollectorDeletingSupport) => 3,
            (_, Actor::User | Actor::Kubernetes | Actor::CollectorDeletingSupport) => 2,
            (_, Actor::NamespaceDeletingSupport) => 4,
            (_, Actor::Kubelet) => 5,
        }
    }
}

/// Who carries out a task, as far as that matters for the order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Actor {
    User,
    /// The namespace controller, deleting a supporting object: see `is_support`.
    NamespaceDeletingSupport,
    /// The garbage collector, deleting a supporting object other than a workload.
    CollectorDeletingSupport,
    /// Any other work of the control plane.
    Kubernetes,
    Kubelet,
    /// A third party's controller.
    Controller,
}

fn actor_of(task: &Task) -> Actor {
    match &task.rule {
        Rule::Delete(Deleter::User(_)) | Rule::SetOwners(_) => Actor::User,
        Rule::Delete(Deleter::Namespace) if is_support(&task.object) => {
            Actor::NamespaceDeletingSupport
        }
        // A workload need not be collected late, since it works until the kubelet stops its Pods.
        // It may also be the owner through which the deletion reaches the object with the
        // finalizer.
        Rule::Collect if is_support(&task.object) && !is_workload(&task.object) => {
            Actor::CollectorDeletingSupport
        }
        Rule::Delete(Deleter::Controller(_) | Deleter::Eviction) => Actor::Controller,
        Rule::RemoveHold(Hold::Containers) => Actor::Kubelet,
        Rule::RemoveHold(Hold::Finalizer(name)) if is_third_party(&task.object, name) => {
            Actor::Controller
        }
        _ => Actor::Kubernetes,
    }
}

/// Whether the object is of a type that a controller or a webhook may need in order to work.
fn is_support(object: &Object) -> bool {
    let support = [
        Type::SERVICE,
        Type::SECRET,
        Type::SERVICE_ACCOUNT,
        Type::ROLE,
        Type::ROLE_BINDING,
    ];
    is_workload(object) || object.is_any(&support)
}

fn is_workload(object: &Object) -> bool {
    object.resource.group == "apps" || object.is(Type::POD)
}

/// The tasks that are ready to be tried, in the schedule's order.
pub struct Agenda {
    schedule: Schedule,
    /// The rank, the due time and the number of each queued task, the lowest first.
    order: BinaryHeap<Reverse<(u8, u64, u64)>>,
    /// The queued tasks, by number.
    tasks: HashMap<u64, Task>,
    queued: HashSet<Task>,
    /// How many tasks have been queued so far, which numbers them.
    added: u64,
    /// Simulated time. It advances only under `Schedule::Shuffled`.
    clock: u64,
    /// When the user's latest request is due. The user's requests stay in their order.
    last_request: u64,
    random: Option<fastrand::Rng>,
}

impl Agenda {
    pub fn new(schedule: Schedule) -> Self {
        let random = match schedule {
            Schedule::Shuffled(seed) => Some(fastrand::Rng::with_seed(seed)),
            _ => None,
        };
        Self {
            schedule,
            order: BinaryHeap::new(),
            tasks: HashMap::default(),
            queued: HashSet::default(),
            added: 0,
            clock: 0,
            last_request: 0,
            random,
        }
    }

    /// Queues the task, unless it is queued already.
    pub fn push(&mut self, task: Task) {
        if !self.queued.insert(task.clone()) {
            return;
        }
        let actor = actor_of(&task);
        // Delays of very different lengths let a whole cascade overtake a single step.
        let delay = self.random.as_mut().map_or(0, |random| {
            let scale = random.u32(..12);
            random.u64(..=1 << scale)
        });
        let due = if actor == Actor::User {
            self.last_request = self.last_request.max(self.clock) + delay;
            self.last_request
        } else {
            self.clock + delay
        };
        self.added += 1;
        self.order
            .push(Reverse((self.schedule.rank(actor), due, self.added)));
        self.tasks.insert(self.added, task);
    }

    pub fn pop(&mut self) -> Option<Task> {
        let Reverse((_, due, number)) = self.order.pop()?;
        self.clock = self.clock.max(due);
        let task = self.tasks.remove(&number)?;
        self.queued.remove(&task);
        Some(task)
    }
}
