//! Walks from an object along what it waits for, to the causes at the far end.

use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use crate::api::{Obj, OwnerRef};
use crate::causes::{Cause, Fault, OwnershipCycle};
use crate::change::{Action, Change};
use crate::model::{Hold, Rule, Simulation, Task, WaitReason, is_third_party};

/// A longer path keeps this many steps at each end.
const PATH_END: usize = 8;

#[derive(Clone, Debug)]
pub struct Path {
    /// From the target to the held object, each with what it is waiting for.
    pub steps: Vec<(Obj, String)>,
    /// How many steps are left out after the first `omitted_after`.
    pub omitted: usize,
    pub omitted_after: usize,
}

impl Path {
    pub fn only(object: &Obj, status: &str) -> Self {
        Self {
            steps: vec![(object.clone(), status.to_owned())],
            omitted: 0,
            omitted_after: 0,
        }
    }

    pub fn depth(&self) -> usize {
        self.steps.len() + self.omitted
    }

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

/// Between the places of nodes, each with the rule that waits.
type Waits = DiGraphMap<usize, (WaitReason, Rule)>;

struct TraceNode {
    object: Obj,
    through: Option<Rule>,
    parent: Option<(usize, WaitReason)>,
    depth: usize,
    /// The last ancestor that a long path keeps at its start.
    head: usize,
}

pub struct Trace {
    nodes: Vec<TraceNode>,
    pub causes: Vec<(usize, Task, Cause)>,
    /// Tasks that nothing stands in the way of.
    pub ready: Vec<(usize, Task)>,
    is_cut: bool,
}

impl Trace {
    pub fn new(simulation: &Simulation<'_>, root: &Obj) -> Self {
        Self::up_to(simulation, root, |_| false)
    }

    /// Stops at an object that `is_known`, if the walk has not branched before it.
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
            if node.depth + 1 == trace.nodes.len() && is_known(&node.object) {
                trace.is_cut = true;
                break;
            }
            let (object, depth, head) = (node.object.clone(), node.depth + 1, node.head);
            let rules: Vec<Rule> = if let Some(write) = simulation.pending_write(&object) {
                vec![write.rule.clone()]
            } else if simulation.is_deleting(&object) {
                simulation
                    .holds(&object)
                    .into_iter()
                    .map(Rule::RemoveHold)
                    .collect()
            } else {
                node.through.clone().into_iter().collect()
            };
            for task in rules.into_iter().map(|rule| rule.on(&object)) {
                let verdict = simulation.judge(&task);
                if verdict.effect.is_some() && verdict.is_clear() {
                    trace.ready.push((place, task.clone()));
                }
                for wait in verdict.waits {
                    let next = *places.entry(wait.on.clone()).or_insert_with(|| {
                        let own = trace.nodes.len();
                        let head = if depth < PATH_END { own } else { head };
                        trace.nodes.push(TraceNode {
                            object: wait.on,
                            through: Some(wait.through),
                            parent: Some((place, wait.link)),
                            depth,
                            head,
                        });
                        own
                    });
                    if waits
                        .edge_weight(place, next)
                        .is_none_or(|(known, _)| *known != WaitReason::Dependent)
                    {
                        waits.add_edge(place, next, (wait.link, task.rule.clone()));
                    }
                }
                trace.causes.extend(
                    verdict
                        .causes
                        .into_iter()
                        .map(|cause| (place, task.clone(), cause)),
                );
            }
            place += 1;
        }
        trace.find_rings(simulation, &waits);
        trace
    }

    /// The known object at which the walk stopped.
    pub(super) fn cut_at(&self) -> Option<&Obj> {
        self.nodes
            .last()
            .filter(|_| self.is_cut)
            .map(|node| &node.object)
    }

    /// The path from the root, for one that starts where the walk stopped.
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

    /// The place of the nearest object, from `place` upwards, that is really being deleted.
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

    pub fn path(&self, place: usize, task: &Task) -> Path {
        let upwards = |from: usize| {
            std::iter::successors(self.nodes[from].parent, |(parent, _)| {
                self.nodes[*parent].parent
            })
        };
        let step = |parent| self.step(parent);
        let node = &self.nodes[place];
        let mut steps = vec![(node.object.clone(), held_by(&task.rule))];
        let (mut omitted, mut omitted_after) = (0, 0);
        if node.depth <= 2 * PATH_END {
            steps.extend(upwards(place).map(step));
        } else {
            steps.extend(
                upwards(place)
                    .take(PATH_END)
                    .chain(upwards(node.head))
                    .map(step),
            );
            (omitted, omitted_after) = (node.depth + 1 - steps.len(), self.nodes[node.head].depth);
        }
        steps.reverse();
        Path {
            steps,
            omitted,
            omitted_after,
        }
    }

    fn find_rings(&mut self, simulation: &Simulation<'_>, waits: &Waits) {
        for mut ring in kosaraju_scc(waits) {
            ring.sort_unstable();
            let object = |place: usize| &self.nodes[place].object;
            let inner = ring
                .iter()
                .flat_map(|from| waits.edges(*from))
                .filter(|(_, to, _)| ring.binary_search(to).is_ok());
            let breaks = inner.filter_map(|(from, to, (link, rule))| {
                let Rule::RemoveHold(Hold::Finalizer(finalizer)) = rule else {
                    return None;
                };
                // Unblocking a dependent loses nothing. Failing that, a wait for what is being
                // deleted anyway costs least.
                let cost = match link {
                    WaitReason::Dependent => 0,
                    WaitReason::Deleted | WaitReason::OwnDependent => 1,
                    WaitReason::Drained | WaitReason::User => {
                        2 + u8::from(!is_third_party(object(from), finalizer))
                    }
                    WaitReason::Content | WaitReason::PodsFirst | WaitReason::Instance => {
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
            let mut members: Vec<Obj> = ring.iter().map(|place| object(*place).clone()).collect();
            members.sort();
            let task = Rule::RemoveHold(Hold::Finalizer(finalizer.clone())).on(held);
            self.causes
                .push((place, task, OwnershipCycle { members, unblock }.at(held)));
        }
    }
}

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

fn held_by(rule: &Rule) -> String {
    match rule {
        Rule::RemoveHold(Hold::Finalizer(name)) => format!("held by {name}"),
        Rule::RemoveHold(Hold::Containers) => "waits for its containers to stop".to_owned(),
        Rule::RemoveHold(Hold::Content) => "waits for the namespace controller".to_owned(),
        Rule::Collect | Rule::SetOwners(_) => "not collected".to_owned(),
        Rule::Delete(_) => "not deleted yet".to_owned(),
    }
}
