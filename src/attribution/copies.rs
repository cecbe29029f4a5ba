//! Picks among the copies of an operator that is installed once for each tenant.
//!
//! Where RBAC does not tell them apart, as in a dump without bindings, every copy is a candidate
//! for every tenant's object. To weigh them all for each object takes quadratic time, and blames
//! one tenant's hang on another tenant's broken copy.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Candidate;
use super::search_results::is_being_deleted;
use crate::api::Name;
use crate::snapshot::View;

/// Candidates in more namespaces than this are taken for copies.
const MAX_NAMESPACES: usize = 8;

/// Candidates that fit equally well, in many namespaces. None of them is certain.
pub struct Copies {
    by_namespace: BTreeMap<Option<Name>, Vec<Candidate>>,
    /// The candidates of a few namespaces, which stand for the rest.
    sample: Vec<Candidate>,
}

impl Copies {
    /// `None` if the candidates are few enough to be weighed one by one.
    pub fn among(view: &View<'_>, candidates: &[Candidate]) -> Option<Rc<Self>> {
        let mut by_namespace: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
        for candidate in candidates {
            let namespace = candidate.workload.namespace.clone();
            let neighbours = by_namespace.entry(namespace).or_default();
            neighbours.push(candidate.clone());
        }
        if by_namespace.len() <= MAX_NAMESPACES {
            return None;
        }
        // The controller is gone only if every copy is, so the sample has those that can work.
        let cannot_work = |one: &Candidate| {
            let goes = is_being_deleted(view, &one.workload);
            (goes, one.grants.is_empty(), one.is_scaled_to_zero())
        };
        let mut groups: Vec<&Vec<Candidate>> = by_namespace.values().collect();
        groups.sort_by_cached_key(|group| group.iter().map(cannot_work).min());
        let sample = groups.into_iter().take(MAX_NAMESPACES).flatten();
        Some(Rc::new(Self {
            sample: sample.cloned().collect(),
            by_namespace,
        }))
    }

    /// The candidates for an object in this namespace. A copy there comes first, and others follow
    /// it only if they are seen to have the right to update the object.
    pub fn nearest_to(&self, namespace: &Option<Name>) -> Rc<[Candidate]> {
        let own = self.by_namespace.get(namespace);
        let others = self.sample.iter().filter(|other| {
            other.workload.namespace != *namespace && (own.is_none() || !other.grants.is_empty())
        });
        own.into_iter().flatten().chain(others).cloned().collect()
    }

    /// A sentence for the report, which names only some of the copies.
    pub fn describe(&self) -> String {
        let count = self.by_namespace.len();
        format!("workloads in {count} namespaces fit the controller equally well")
    }
}
