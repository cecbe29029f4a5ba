//! Walks from an object along what it waits for, to the causes at the far end. The paths that it
//! finds are the branches of the report's tree.
//!
//! For example, a Namespace waits for a PVC, which waits for a Pod, whose Node is dead. The trace
//! has three nodes, and one cause at the last. A *place* is a node's index, and the root's is 0.
//!
//! Only a trace can find a cycle of waits, since each verdict sees just its own task.

use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use crate::api::{Obj, OwnerRef};
use crate::causes::{Cause, Fault, OwnershipCycle};
use crate::change::{Action, Change};
use crate::model::{Hold, Rule, Simulation, Task, Wait, WaitReason, is_third_party};

/// A path that is too long to show keeps about this many steps at each end.
const PATH_END: usize = 8;

/// A chain of objects, each of which waits for the next.
#[derive(Clone, Debug)]
pub struct Path {
    /// From the target to the blocked object, each with the status that the report shows beside it.
    pub steps: Vec<(Obj, String)>,
    /// How many steps are left out after the first `omitted_after`.
    pub omitted: usize,
    /// How many steps come before those that are left out.
    pub omitted_after: usize,
}

impl Path {
    /// A path of one object.
    pub fn only(object: &Obj, status: &str) -> Self {
        Self {
            steps: vec![(object.clone(), status.to_owned())],
            omitted: 0,
            omitted_after: 0,
        }
    }

    /// The length of the path, with the steps that are left out.
    pub fn depth(&self) -> usize {
        self.steps.len() + self.omitted
    }

    /// Adds a step at the start, and shortens the path if it has become too long.
    fn after(mut self, first: (Obj, String)) -> Self {
        self.steps.insert(0, first);
        if self.depth() > 2 * PATH_END + 1 {
            self.omitted_after = PATH_END - 1;
            self.omitted += self
                .steps
                .drain(self.omitted_after..self.steps.len() - (PATH_END + 1))
                .count();
        }
        self
    }
}

/// The waits between places. Each edge has its reason, and the rule of the task that waits.
type Waits = DiGraphMap<usize, (WaitReason, Rule)>;

struct TraceNode {
    object: Obj,
    /// What would delete the object, if it is not being deleted yet.
    through: Option<Rule>,
    /// The place of the first object that was found to wait for this one, and why it waits.
    parent: Option<(usize, WaitReason)>,
    depth: usize,
    /// The last ancestor that a long path keeps at its start.
    head: usize,
}

impl TraceNode {
    /// What has to be done next to this node's object.
    fn tasks(&self, simulation: &Simulation<'_>) -> Vec<Task> {
        let object = &self.object;
        if let Some(write) = simulation.pending_write(object) {
            vec![write.clone()]
        } else if simulation.is_deleting(object) {
            let holds = simulation.holds(object).into_iter();
            holds
                .map(|hold| Rule::RemoveHold(hold).on(object))
                .collect()
        } else {
            self.through
                .iter()
                .map(|rule| rule.clone().on(object))
                .collect()
        }
    }
}

/// All that one object waits for, directly or not, in breadth-first order.
pub struct Trace {
    nodes: Vec<TraceNode>,
    /// Each cause, with the place of the blocked object and the task that it blocks.
    pub causes: Vec<(usize, Task, Cause)>,
    /// Tasks that nothing blocks, each with the place of its object.
    pub ready: Vec<(usize, Task)>,
    /// Whether the walk stopped early, at an object that the caller has traced already.
    is_cut: bool,
}

impl Trace {
    pub fn new(simulation: &Simulation<'_>, root: &Obj) -> Self {
        Self::up_to(simulation, root, |_| false)
    }

    /// As `new`, but stops at an object that `is_known`, unless the walk has branched before it.
    pub(super) fn up_to(
        simulation: &Simulation<'_>,
        root: &Obj,
        is_known: impl Fn(&Obj) -> bool,
    ) -> Self {
        let through = if simulation.is_deleting(root) {
            None
        } else {
            simulation.removal_of(root)
        };
        let nodes = vec![TraceNode {
            object: root.clone(),
            through,
            parent: None,
            depth: 0,
            head: 0,
        }];
        let mut trace = Self {
            nodes,
            causes: Vec::new(),
            ready: Vec::new(),
            is_cut: false,
        };
        let mut places = HashMap::from_iter([(root.clone(), 0)]);
        let mut waits = Waits::new();
        let mut place = 0;
        while let Some(node) = trace.nodes.get(place) {
            let is_single_chain = node.depth + 1 == trace.nodes.len();
            if is_single_chain && is_known(&node.object) {
                trace.is_cut = true;
                break;
            }
            for task in node.tasks(simulation) {
                let verdict = simulation.judge(&task);
                if verdict.effect.is_some() && verdict.is_clear() {
                    trace.ready.push((place, task.clone()));
                }
                for wait in verdict.waits {
                    let reason = wait.link;
                    let next = *places
                        .entry(wait.on.clone())
                        .or_insert_with(|| trace.add_node(place, wait));
                    // Of several waits between two objects, keep the one that is cheapest to break.
                    let is_for_dependent = matches!(
                        waits.edge_weight(place, next),
                        Some((WaitReason::Dependent, _))
                    );
                    // A kept object waits only for a clean-up, and not until the other object is
                    // gone. So that wait closes no cycle with an owner that waits for it.
                    if !is_for_dependent && reason != WaitReason::KeptFor {
                        waits.add_edge(place, next, (reason, task.rule.clone()));
                    }
                }
                for cause in verdict.causes {
                    trace.causes.push((place, task.clone(), cause));
                }
            }
            place += 1;
        }
        trace.find_cycles(simulation, &waits);
        trace
    }

    /// Adds a node for the object that `parent` waits for, and returns its place.
    fn add_node(&mut self, parent: usize, wait: Wait) -> usize {
        let place = self.nodes.len();
        let depth = self.nodes[parent].depth + 1;
        let head = if depth < PATH_END {
            place
        } else {
            self.nodes[parent].head
        };
        self.nodes.push(TraceNode {
            object: wait.on,
            through: Some(wait.through),
            parent: Some((parent, wait.link)),
            depth,
            head,
        });
        place
    }

    /// The known object at which the walk stopped.
    pub(super) fn cut_at(&self) -> Option<&Obj> {
        self.nodes
            .last()
            .filter(|_| self.is_cut)
            .map(|node| &node.object)
    }

    /// Extends a path that starts where the walk stopped, so that it starts at the root.
    pub(super) fn leading_to(&self, rest: &Path) -> Path {
        let upwards = self.nodes.iter().rev().filter_map(|node| node.parent);
        upwards.fold(rest.clone(), |path, parent| path.after(self.step(parent)))
    }

    fn step(&self, (parent, link): (usize, WaitReason)) -> (Obj, String) {
        (
            self.nodes[parent].object.clone(),
            link.waits_for().to_owned(),
        )
    }

    pub fn objects(&self) -> impl Iterator<Item = &Obj> {
        self.nodes.iter().map(|node| &node.object)
    }

    /// The nearest object, from `place` towards the root, that is Terminating in the snapshot, with
    /// its place. The root if there is none.
    pub fn nearest_terminating(&self, place: usize) -> (usize, &Obj) {
        let upwards = std::iter::successors(Some(place), |place| {
            self.nodes[*place].parent.map(|(parent, _)| parent)
        });
        let found = upwards
            .into_iter()
            .find(|place| self.nodes[*place].object.deletion.is_some())
            .unwrap_or(0);
        (found, &self.nodes[found].object)
    }

    /// The path from the root to the task's object, which is at `place`.
    pub fn path(&self, place: usize, task: &Task) -> Path {
        let upwards = |from: usize| {
            std::iter::successors(self.nodes[from].parent, |(parent, _)| {
                self.nodes[*parent].parent
            })
        };
        let step = |parent| self.step(parent);
        let node = &self.nodes[place];
        let mut steps = vec![(node.object.clone(), task.status())];
        let mut omitted = 0;
        let mut omitted_after = 0;
        if node.depth <= 2 * PATH_END {
            steps.extend(upwards(place).map(step));
        } else {
            steps.extend(
                upwards(place)
                    .take(PATH_END)
                    .chain(upwards(node.head))
                    .map(step),
            );
            omitted = node.depth + 1 - steps.len();
            omitted_after = self.nodes[node.head].depth;
        }
        steps.reverse();
        Path {
            steps,
            omitted,
            omitted_after,
        }
    }

    /// Adds a cause for each cycle of waits, with the write that breaks it at the least cost.
    fn find_cycles(&mut self, simulation: &Simulation<'_>, waits: &Waits) {
        for mut cycle in kosaraju_scc(waits) {
            cycle.sort_unstable();
            let object = |place: usize| &self.nodes[place].object;
            let inner = cycle
                .iter()
                .flat_map(|from| waits.edges(*from))
                .filter(|(_, to, _)| cycle.binary_search(to).is_ok());
            let breaks = inner.filter_map(|(from, to, (link, rule))| {
                let Rule::RemoveHold(Hold::Finalizer(finalizer)) = rule else {
                    return None;
                };
                // Turning off `blockOwnerDeletion` on a dependent loses nothing. Any other wait is
                // broken by removing a finalizer, which costs least if the awaited object is being
                // deleted anyway, and most if the finalizer is one of Kubernetes' own.
                let cost = match link {
                    WaitReason::Dependent => 0,
                    WaitReason::Deleted | WaitReason::OwnDependent => 1,
                    WaitReason::Drained | WaitReason::User => {
                        2 + u8::from(!is_third_party(object(from), finalizer))
                    }
                    WaitReason::Content
                    | WaitReason::PodsFirst
                    | WaitReason::Instance
                    | WaitReason::KeptFor => {
                        return None;
                    }
                };
                Some((cost, object(from), object(to), finalizer, from))
            });
            let Some((cost, held, awaited, finalizer, place)) = breaks.min() else {
                continue;
            };
            let unblock = if cost == 0 {
                unblocked(simulation, held, awaited)
            } else {
                Change::RemoveFinalizer(finalizer.clone()).to(held)
            };
            let mut members: Vec<Obj> = cycle.iter().map(|place| object(*place).clone()).collect();
            members.sort();
            let task = Rule::RemoveHold(Hold::Finalizer(finalizer.clone())).on(held);
            self.causes
                .push((place, task, OwnershipCycle { members, unblock }.at(held)));
        }
    }
}

/// The write that turns off `blockOwnerDeletion` in the dependent's reference to this owner.
fn unblocked(simulation: &Simulation<'_>, owner: &Obj, dependent: &Obj) -> Action {
    let unblock = |to: &OwnerRef| {
        if to.uid == owner.uid {
            to.unblocked()
        } else {
            to.clone()
        }
    };
    Change::SetOwners(simulation.owners(dependent).iter().map(unblock).collect()).to(dependent)
}
