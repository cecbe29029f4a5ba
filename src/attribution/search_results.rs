//! What a search has found so far, and which of the candidates are named.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Candidate;
use super::index::Workloads;
use super::rbac::Subject;
use super::score::{Score, Scorer};
use super::workload::Workload;
use crate::api::{Obj, Type};
use crate::snapshot::{NotAvailable, View};

#[derive(Clone)]
pub enum WorkloadMatch {
    Candidate(Rc<Score>),
    /// A workload with no tie, which nothing rules out either.
    Possible,
    /// A ServiceAccount that fits the controller, and that no workload uses.
    UnusedAccount,
}

#[derive(Default)]
pub struct SearchResults {
    /// The lists that were searched.
    pub workloads: Vec<Rc<Workloads>>,
    pub matches: BTreeMap<Obj, WorkloadMatch>,
    pub unseen: Vec<NotAvailable>,
}

impl SearchResults {
    pub fn with_gaps(unseen: Vec<NotAvailable>) -> Self {
        Self {
            unseen,
            ..Self::default()
        }
    }

    pub fn include(&mut self, list: &Rc<Workloads>) {
        self.workloads.push(list.clone());
        self.unseen.extend(list.unseen.iter().cloned());
    }

    pub fn extend(&mut self, other: &Self) {
        for list in &other.workloads {
            if !self.workloads.iter().any(|known| Rc::ptr_eq(known, list)) {
                self.workloads.push(list.clone());
            }
        }
        self.matches.extend(other.matches.clone());
        self.unseen.extend(other.unseen.iter().cloned());
    }

    pub fn judge<'w>(
        &mut self,
        scorer: &Scorer<'_>,
        workloads: impl IntoIterator<Item = &'w Rc<Workload>>,
    ) {
        for workload in workloads {
            match scorer.judge(workload) {
                Some(matched) => self.matches.insert(workload.object.clone(), matched),
                None => self.matches.remove(&workload.object),
            };
        }
    }

    pub fn running_as(&self, subject: &Subject) -> impl Iterator<Item = &Obj> {
        self.workloads
            .iter()
            .flat_map(|list| list.running_as(subject))
            .map(|workload| &workload.object)
    }

    pub fn is_pending(&self) -> bool {
        self.unseen.contains(&NotAvailable::Pending)
    }

    /// Whether this pass need search no further.
    pub fn is_settled(&self, view: &View<'_>) -> bool {
        let is_proven = |found: &Candidate| {
            found.certain && !found.grants.is_empty() && !is_being_deleted(view, &found.workload)
        };
        self.is_pending()
            || best_scores(self.scores())
                .iter()
                .any(|score| is_proven(&score.candidate))
    }

    /// The best candidates. If they are all being deleted, the best of those that stay come after
    /// them.
    pub fn candidates(&self, view: &View<'_>) -> Vec<Candidate> {
        let stays = |score: &&Score| !is_being_deleted(view, &score.candidate.workload);
        let mut named = best_scores(self.scores());
        if !named.iter().any(stays) {
            named.extend(best_scores(self.scores().filter(stays)));
        }
        let alone = named.len() == 1;
        named
            .iter()
            .map(|score| Candidate {
                certain: alone && score.candidate.certain,
                ..score.candidate.clone()
            })
            .collect()
    }

    fn scores(&self) -> impl Iterator<Item = &Score> {
        self.matches.values().filter_map(|matched| match matched {
            WorkloadMatch::Candidate(score) => Some(&**score),
            WorkloadMatch::Possible | WorkloadMatch::UnusedAccount => None,
        })
    }
}

/// The best score, and those that fit alike.
fn best_scores<'s>(scores: impl Iterator<Item = &'s Score>) -> Vec<&'s Score> {
    let mut scores: Vec<&Score> = scores.collect();
    scores.sort_by_key(|score| Reverse(score.points));
    if let Some(&best) = scores.first() {
        scores.retain(|score| score.fits_as_well_as(best));
    }
    scores
}

/// Whether the object or its namespace is being deleted.
pub fn is_being_deleted(view: &View<'_>, object: &Obj) -> bool {
    let namespace = || {
        view.get(Type::NAMESPACE, None, object.namespace()?)
            .ok()
            .flatten()
    };
    object.deletion.is_some() || namespace().is_some_and(|namespace| namespace.deletion.is_some())
}
