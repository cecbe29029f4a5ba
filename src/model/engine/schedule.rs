//! The order in which tasks run. A few outcomes depend on it; the rules name those races, and the
//! model is then run in other orders too.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashSet};

use crate::api::{Object, Type};
use crate::model::rules::finalizer::is_third_party;
use crate::model::{Deleter, Hold, Rule, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Race {
    /// A controller, or its rights, against the objects that it must let go.
    Controller,
    /// A Secret or ServiceAccount against the clean-up that needs it.
    Prerequisite,
    /// The backend of a webhook, an API or a converter against the requests that need it.
    Backend,
    /// The garbage collector against itself or the deletes, in a ring or with shared dependents.
    Collector,
    /// Whether the garbage collector remembers an earlier foreground delete, of which the object
    /// shows no trace.
    CollectorMemory,
}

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

/// Shuffles cost a run each, so large deletions get fewer.
const SHUFFLES: u64 = 48;
const SHUFFLED_OBJECTS: u64 = 20_000;

impl Schedule {
    /// The orders to try besides `WorstCase`, given the races that it met and how many objects it
    /// touched.
    pub fn rivals(races: &BTreeSet<Race>, objects: usize) -> Vec<Self> {
        let mut rivals: Vec<Self> = races.first().map(|_| Self::BestCase).into_iter().collect();
        rivals.extend(
            races
                .contains(&Race::CollectorMemory)
                .then_some(Self::Remembering),
        );
        if races.contains(&Race::Collector) {
            let shuffles = (SHUFFLED_OBJECTS / (objects as u64 + 1)).min(SHUFFLES);
            rivals.extend(
                [Self::OneByOne]
                    .into_iter()
                    .chain((0..shuffles).map(Self::Shuffled)),
            );
        }
        rivals
    }

    pub(in crate::model) fn remembers(self) -> bool {
        matches!(self, Self::Remembering) || matches!(self, Self::Shuffled(seed) if seed % 2 == 1)
    }

    fn rank(self, party: Actor) -> u8 {
        match (self, party) {
            (Self::WorstCase, Actor::User) => 0,
            (Self::WorstCase, Actor::SweepOfSupport | Actor::Kubelet) => 1,
            (Self::WorstCase, Actor::Kubernetes | Actor::CollectionOfSupport) => 2,
            (Self::WorstCase, Actor::Controller) => 3,
            (_, Actor::Controller) => 0,
            (Self::BestCase | Self::Remembering, Actor::User) => 1,
            (Self::OneByOne, Actor::User) => 6,
            (Self::BestCase | Self::Remembering, Actor::CollectionOfSupport) => 3,
            (_, Actor::User | Actor::Kubernetes | Actor::CollectionOfSupport) => 2,
            (_, Actor::SweepOfSupport) => 4,
            (_, Actor::Kubelet) => 5,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Actor {
    User,
    /// The namespace controller, deleting something that a controller or a webhook may need.
    SweepOfSupport,
    /// The garbage collector, doing the same.
    CollectionOfSupport,
    Kubernetes,
    Kubelet,
    Controller,
}

fn party(task: &Task) -> Actor {
    match &task.rule {
        Rule::Delete(Deleter::User(_)) | Rule::SetOwners(_) => Actor::User,
        Rule::Delete(Deleter::Namespace) if is_support(&task.object) => Actor::SweepOfSupport,
        // A workload works until the kubelet stops its Pods, and may be what leads to the held
        // object.
        Rule::Collect if is_support(&task.object) && !is_workload(&task.object) => {
            Actor::CollectionOfSupport
        }
        Rule::Delete(Deleter::Controller(_) | Deleter::Eviction) => Actor::Controller,
        Rule::RemoveHold(Hold::Containers) => Actor::Kubelet,
        Rule::RemoveHold(Hold::Finalizer(name)) if is_third_party(&task.object, name) => {
            Actor::Controller
        }
        _ => Actor::Kubernetes,
    }
}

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
    order: BinaryHeap<Reverse<(u8, u64, u64)>>,
    tasks: HashMap<u64, Task>,
    queued: HashSet<Task>,
    added: u64,
    clock: u64,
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

    pub fn push(&mut self, task: Task) {
        if !self.queued.insert(task.clone()) {
            return;
        }
        let party = party(&task);
        // Delays of very different lengths let a whole cascade overtake a single step.
        let delay = self.random.as_mut().map_or(0, |random| {
            let scale = random.u32(..12);
            random.u64(..=1 << scale)
        });
        let due = if party == Actor::User {
            self.last_request = self.last_request.max(self.clock) + delay;
            self.last_request
        } else {
            self.clock + delay
        };
        self.added += 1;
        self.order
            .push(Reverse((self.schedule.rank(party), due, self.added)));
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
