//! What a search has found so far: how each workload matches the finalizer, and what could not be
//! read. It also picks the candidates that the report names.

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

/// How a workload that is not ruled out matches the finalizer.
#[derive(Clone)]
pub enum WorkloadMatch {
    /// Something connects the workload with the finalizer.
    Candidate(Rc<Score>),
    /// The workload is no candidate, but nothing rules it out either.
    Possible,
    /// A ServiceAccount that fits the controller, and that no workload uses.
    UnusedAccount,
}

/// The results of one or more steps of a search.
#[derive(Default)]
pub struct SearchResults {
    /// The lists of workloads that were searched.
    pub workloads: Vec<Rc<Workloads>>,
    /// Every workload and unused ServiceAccount that is not ruled out.
    pub matches: BTreeMap<Obj, WorkloadMatch>,
    /// The reads that failed or are pending. With any of these, the search is incomplete.
    pub unseen: Vec<NotAvailable>,
}

impl SearchResults {
    pub fn with_gaps(unseen: Vec<NotAvailable>) -> Self {
        Self {
            unseen,
            ..Self::default()
        }
    }

    /// Records that this list is part of the search, along with its gaps.
    pub fn include(&mut self, list: &Rc<Workloads>) {
        self.workloads.push(list.clone());
        self.unseen.extend(list.unseen.iter().cloned());
    }

    /// Merges in the results of another step. Its judgement of a workload replaces the earlier one.
    pub fn extend(&mut self, other: &Self) {
        for list in &other.workloads {
            if !self.workloads.iter().any(|known| Rc::ptr_eq(known, list)) {
                self.workloads.push(list.clone());
            }
        }
        self.matches.extend(other.matches.clone());
        self.unseen.extend(other.unseen.iter().cloned());
    }

    /// Judges these workloads, and replaces any earlier judgement of them.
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

    /// The searched workloads that a grant to this subject applies to.
    pub fn running_as(&self, subject: &Subject) -> impl Iterator<Item = &Obj> {
        self.workloads
            .iter()
            .flat_map(|list| list.running_as(subject))
            .map(|workload| &workload.object)
    }

    pub fn is_pending(&self) -> bool {
        self.unseen.contains(&NotAvailable::Pending)
    }

    /// Whether this pass of the analysis can stop searching. Either a read is pending, or one of
    /// the best candidates is certain, may update the object, and is not being deleted.
    pub fn is_settled(&self, view: &View<'_>) -> bool {
        let is_proven = |found: &Candidate| {
            found.certain && !found.grants.is_empty() && !is_being_deleted(view, &found.workload)
        };
        self.is_pending()
            || best_scores(self.scores())
                .iter()
                .any(|score| is_proven(&score.candidate))
    }

    /// The best candidates. If they are all being deleted, the best of the others come after them.
    /// A candidate is certain only if it is the only one.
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

    /// Every candidate's workload, however well it fits.
    pub fn candidate_workloads(&self) -> Vec<&Workload> {
        self.scores().map(|score| &*score.workload).collect()
    }

    fn scores(&self) -> impl Iterator<Item = &Score> {
        self.matches.values().filter_map(|matched| match matched {
            WorkloadMatch::Candidate(score) => Some(&**score),
            WorkloadMatch::Possible | WorkloadMatch::UnusedAccount => None,
        })
    }
}

/// The best score, followed by those that fit as well.
fn best_scores<'s>(scores: impl Iterator<Item = &'s Score>) -> Vec<&'s Score> {
    let mut scores: Vec<&Score> = scores.collect();
    scores.sort_by_key(|score| Reverse(score.rank()));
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
