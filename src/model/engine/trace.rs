//! Walks from an object along what it waits for, to the causes at the far end.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use crate::api::{FOREGROUND, Obj, OwnerRef};
use crate::causes::{Cause, Fault, Ring};
use crate::change::Change;
use crate::model::{Hold, Link, Rule, Simulation, Task};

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
        Self { steps: vec![(object.clone(), status.to_owned())], omitted: 0, omitted_after: 0 }
    }

    pub fn depth(&self) -> usize {
        self.steps.len() + self.omitted
    }
}

struct Node {
    object: Obj,
    through: Option<Rule>,
    parent: Option<(usize, Link)>,
    depth: usize,
    /// The last ancestor that a long path keeps at its start.
    head: usize,
}

pub struct Trace {
    nodes: Vec<Node>,
    pub causes: Vec<(usize, Task, Cause)>,
    /// Tasks that nothing stands in the way of.
    pub ready: Vec<(usize, Task)>,
}

impl Trace {
    pub fn new(simulation: &Simulation<'_>, root: &Obj) -> Self {
        let through = if simulation.is_deleting(root) { None } else { simulation.removal_of(root) };
        let nodes = vec![Node { object: root.clone(), through, parent: None, depth: 0, head: 0 }];
        let mut trace = Self { nodes, causes: Vec::new(), ready: Vec::new() };
        let mut places = HashMap::from([(root.clone(), 0)]);
        let mut waits = DiGraphMap::<usize, Link>::new();
        let mut place = 0;
        while let Some(node) = trace.nodes.get(place) {
            let (object, depth, head) = (node.object.clone(), node.depth + 1, node.head);
            let rules: Vec<Rule> = if let Some(write) = simulation.pending_write(&object) {
                vec![write.rule.clone()]
            } else if simulation.is_deleting(&object) {
                simulation.holds(&object).into_iter().map(Rule::Release).collect()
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
                        trace.nodes.push(Node {
                            object: wait.on,
                            through: Some(wait.through),
                            parent: Some((place, wait.link)),
                            depth,
                            head,
                        });
                        own
                    });
                    waits.add_edge(place, next, wait.link);
                }
                trace.causes.extend(verdict.causes.into_iter().map(|cause| (place, task.clone(), cause)));
            }
            place += 1;
        }
        trace.find_rings(simulation, &waits);
        trace
    }

    pub fn objects(&self) -> impl Iterator<Item = &Obj> {
        self.nodes.iter().map(|node| &node.object)
    }

    /// The place of the nearest object, from `place` upwards, that is really being deleted.
    pub fn nearest_terminating(&self, place: usize) -> (usize, &Obj) {
        let upwards = std::iter::successors(Some(place), |place| self.nodes[*place].parent.map(|(parent, _)| parent));
        let found = upwards.into_iter().find(|place| self.nodes[*place].object.deletion.is_some()).unwrap_or(0);
        (found, &self.nodes[found].object)
    }

    pub fn path(&self, place: usize, task: &Task) -> Path {
        let upwards =
            |from: usize| std::iter::successors(self.nodes[from].parent, |(parent, _)| self.nodes[*parent].parent);
        let step = |(parent, link): (usize, Link)| (self.nodes[parent].object.clone(), link.waits_for().to_owned());
        let node = &self.nodes[place];
        let mut steps = vec![(node.object.clone(), held_by(&task.rule))];
        let (mut omitted, mut omitted_after) = (0, 0);
        if node.depth <= 2 * PATH_END {
            steps.extend(upwards(place).map(step));
        } else {
            steps.extend(upwards(place).take(PATH_END).chain(upwards(node.head)).map(step));
            (omitted, omitted_after) = (node.depth + 1 - steps.len(), self.nodes[node.head].depth);
        }
        steps.reverse();
        Path { steps, omitted, omitted_after }
    }

    fn find_rings(&mut self, simulation: &Simulation<'_>, waits: &DiGraphMap<usize, Link>) {
        for mut ring in kosaraju_scc(waits) {
            ring.sort_unstable();
            let object = |place: usize| &self.nodes[place].object;
            let inner_links = ring
                .iter()
                .flat_map(|owner| waits.edges(*owner))
                .filter(|(_, dependent, link)| **link == Link::Dependent && ring.binary_search(dependent).is_ok());
            let Some((owner, dependent, _)) =
                inner_links.min_by_key(|(owner, dependent, _)| (object(*owner), object(*dependent)))
            else {
                continue;
            };
            let mut members: Vec<Obj> = ring.iter().map(|place| object(*place).clone()).collect();
            members.sort();
            let cause = ring_cause(simulation, object(owner), object(dependent), members);
            self.causes.push((owner, Rule::Release(Hold::Finalizer(FOREGROUND.into())).on(object(owner)), cause));
        }
    }
}

fn ring_cause(simulation: &Simulation<'_>, owner: &Obj, dependent: &Obj, members: Vec<Obj>) -> Cause {
    let unblock = |to: &OwnerRef| if to.uid == owner.uid { to.unblocked() } else { to.clone() };
    let unblock = Change::SetOwners(simulation.owners(dependent).iter().map(unblock).collect()).to(dependent);
    Ring { members, unblock }.at(owner)
}

fn held_by(rule: &Rule) -> String {
    match rule {
        Rule::Release(Hold::Finalizer(name)) => format!("held by {name}"),
        Rule::Release(Hold::Containers) => "waits for its containers to stop".to_owned(),
        Rule::Release(Hold::Content) => "waits for the namespace controller".to_owned(),
        Rule::Collect | Rule::SetOwners(_) => "not collected".to_owned(),
        Rule::Delete(_) => "not deleted yet".to_owned(),
    }
}
