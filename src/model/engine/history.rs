//! What a run has met on its way: who waited for whom, what each clean-up needed, and what could
//! not be seen.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::api::Obj;
use crate::model::{Simulation, Task, Verdict};
use crate::snapshot::Gap;

type Edges = HashMap<Obj, BTreeSet<Obj>>;

#[derive(Default)]
pub struct History {
    awaited: Edges,
    /// `None` unless somebody has asked for it.
    needs: Option<Edges>,
    gaps: HashMap<Task, Vec<Gap>>,
}

impl History {
    pub fn note(&mut self, task: &Task, verdict: &Verdict) {
        if !verdict.gaps.is_empty() {
            self.gaps.insert(task.clone(), verdict.gaps.clone());
        }
        verdict
            .waits
            .iter()
            .for_each(|wait| self.waited(&task.object, &wait.on));
        if let Some(needs) = self.needs.as_mut().filter(|_| !verdict.needs.is_empty()) {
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
    pub fn recording_needs(mut self) -> Self {
        self.history.needs = Some(Edges::default());
        self
    }

    pub fn records_needs(&self) -> bool {
        self.history.needs.is_some()
    }

    /// Each object whose deletion relied on others, with those.
    pub fn needs(&self) -> impl Iterator<Item = (&Obj, &BTreeSet<Obj>)> {
        self.history.needs.iter().flatten()
    }

    pub fn awaited_by(&self, object: &Obj) -> impl Iterator<Item = &Obj> {
        self.history.awaited.get(object).into_iter().flatten()
    }

    /// For each of these objects, the gaps met on it and on all that it has waited for.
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
            let (mut seen, mut open, mut gaps) =
                (HashSet::from_iter([root]), vec![root], BTreeSet::new());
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
        objects
            .iter()
            .map(|object| {
                known
                    .get(object)
                    .into_iter()
                    .flatten()
                    .copied()
                    .cloned()
                    .collect()
            })
            .collect()
    }

    /// These objects, each after those that it has waited for, so that what was found under one
    /// serves the next.
    pub(super) fn awaited_first<'o>(&self, objects: &'o [Obj]) -> Vec<&'o Obj> {
        let mut left: HashSet<&Obj> = objects.iter().collect();
        let (mut order, mut seen) = (Vec::new(), HashSet::default());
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
