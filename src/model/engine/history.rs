//! What a simulation has met while running: which object waited for which, what each clean-up
//! needed, and what could not be read. The final state shows none of that, since the objects that
//! finished are gone.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::api::Obj;
use crate::model::{Simulation, Task, Verdict};
use crate::snapshot::Gap;

type Edges = HashMap<Obj, BTreeSet<Obj>>;

#[derive(Default)]
pub struct History {
    /// For each object, all the objects that it has waited for.
    awaited: Edges,
    /// For each object, what its deletion relied on. `None` unless `recording_needs` was called.
    needs: Option<Edges>,
    gaps: HashMap<Task, Vec<Gap>>,
}

impl History {
    /// Records the waits, needs and gaps of a verdict.
    pub fn note(&mut self, task: &Task, verdict: &Verdict) {
        if !verdict.gaps.is_empty() {
            self.gaps.insert(task.clone(), verdict.gaps.clone());
        }
        for wait in &verdict.waits {
            self.waited(&task.object, &wait.on);
        }
        if let Some(needs) = &mut self.needs
            && !verdict.needs.is_empty()
        {
            needs
                .entry(task.object.clone())
                .or_default()
                .extend(verdict.needs.iter().cloned());
        }
    }

    pub fn waited(&mut self, object: &Obj, on: &Obj) {
        self.awaited
            .entry(object.clone())
            .or_default()
            .insert(on.clone());
    }
}

impl Simulation<'_> {
    /// Makes the rules record what each task relies on. That costs reads, and serves to order a
    /// teardown.
    pub fn recording_needs(mut self) -> Self {
        self.history.needs = Some(Edges::default());
        self
    }

    pub fn records_needs(&self) -> bool {
        self.history.needs.is_some()
    }

    /// Each object whose deletion relied on other objects, together with those objects.
    pub fn needs(&self) -> impl Iterator<Item = (&Obj, &BTreeSet<Obj>)> {
        self.history.needs.iter().flatten()
    }

    /// The objects that this one has waited for, directly, at any time in the run.
    pub fn awaited_by(&self, object: &Obj) -> impl Iterator<Item = &Obj> {
        self.history.awaited.get(object).into_iter().flatten()
    }

    /// For each of these objects, the gaps in its own tasks and in those of every object that it
    /// has waited for, directly or not.
    pub fn gaps_under(&self, objects: &[Obj]) -> Vec<BTreeSet<Gap>> {
        let mut met: HashMap<&Obj, Vec<&Gap>> = HashMap::default();
        for (task, gaps) in &self.history.gaps {
            met.entry(&task.object).or_default().extend(gaps);
        }
        if met.is_empty() {
            return vec![BTreeSet::new(); objects.len()];
        }
        let mut known: HashMap<&Obj, BTreeSet<&Gap>> = HashMap::default();
        for root in self.awaited_first(objects) {
            let mut seen = HashSet::from_iter([root]);
            let mut open = vec![root];
            let mut gaps = BTreeSet::new();
            while let Some(object) = open.pop() {
                if let Some(under) = known.get(object) {
                    gaps.extend(under);
                    continue;
                }
                gaps.extend(met.get(object).into_iter().flatten().copied());
                open.extend(self.awaited_by(object).filter(|next| seen.insert(*next)));
            }
            known.insert(root, gaps);
        }
        let gaps_of = |object: &Obj| {
            let gaps = known.get(object).into_iter().flatten();
            gaps.map(|gap| Gap::clone(gap)).collect()
        };
        objects.iter().map(gaps_of).collect()
    }

    /// Sorts the objects so that each comes after those that it has waited for. A caller can then
    /// reuse its result for one object in the result for a later one.
    pub(super) fn awaited_first<'o>(&self, objects: &'o [Obj]) -> Vec<&'o Obj> {
        let mut left: HashSet<&Obj> = objects.iter().collect();
        let mut order = Vec::new();
        let mut seen = HashSet::default();
        // A depth-first search that emits each object on the way back. The last object needs no
        // search.
        let mut open: Vec<(&Obj, bool)> =
            objects.iter().rev().map(|object| (object, false)).collect();
        while let Some((object, is_explored)) = open.pop().filter(|_| left.len() > 1) {
            if is_explored {
                order.extend(left.take(object));
            } else if seen.insert(object) {
                open.push((object, true));
                open.extend(self.awaited_by(object).map(|next| (next, false)));
            }
        }
        order.extend(left);
        order
    }
}
