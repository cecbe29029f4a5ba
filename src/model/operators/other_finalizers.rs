//! What the other finalizers of a controller say about this one: whose turn it is, and whether this
//! one has been renamed.
//!
//! A Terraform object has its controller's own finalizer, and one for each object that depends on
//! it. The controller destroys nothing while one of the latter is there. So only that one is a
//! cause, and removing it alone lets the clean-up run.

use std::collections::BTreeSet;

use super::controller::HeldObject;
use crate::api::{Depth, Name, Obj, Time, Type};
use crate::attribution::{Candidate, health};
use crate::catalogue;
use crate::causes::ControllerState;
use crate::model::VerdictBuilder;
use crate::model::rules::finalizer::is_third_party;
use crate::snapshot::{Filter, Query};

impl HeldObject<'_> {
    /// Waits for the object's other finalizers that the same controller deals with first.
    pub(super) fn await_turn(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
        is_kept: bool,
    ) {
        let held = self.held;
        let others = held
            .finalizers
            .iter()
            .filter(|other| *other != self.finalizer && is_third_party(held, other));
        for other in others {
            let comes_first = catalogue::comes_after(self.finalizer, other, &held.resource)
                || (!is_kept && chosen.is_some_and(|chosen| self.is_held_up_by(other, chosen)));
            if comes_first {
                verdict.wait_for_finalizer(other);
            }
        }
    }

    /// Whether the same controller keeps the other finalizer for another object's sake, and so
    /// probably has not begun its clean-up.
    fn is_held_up_by(&self, other: &str, controller: &Candidate) -> bool {
        let is_overdue = self.simulation.context.is_overdue(self.held);
        is_overdue
            && HeldObject::with(self.simulation, self.held, other, |other| {
                let is_same = |candidate: &Candidate| candidate.workload == controller.workload;
                other.candidates().iter().any(is_same) && other.keepers().exist_or_existed()
            })
    }

    /// Whether the controller seems to have given up this finalizer's name. That is so if the
    /// finalizer is older than the controller's rollout, and the objects made since then have
    /// a like finalizer, and never this one.
    pub(super) fn renamed(&self, controller: &Candidate) -> Option<ControllerState> {
        let (view, held) = (self.simulation.context.view, self.held);
        let writers = held
            .managed_fields
            .iter()
            .filter(|writer| writer.finalizers.iter().any(|name| name == self.finalizer));
        let written = writers.map(|writer| writer.time).max()??;
        let rollout = self
            .rollout_of(&controller.workload)
            .filter(|rollout| written < *rollout)?;
        let query = Query::new(&held.resource, held.namespace(), Filter::All);
        let mut newer = view.query(&query, Depth::Cached).complete().ok()?;
        newer.retain(|other| other.created >= Some(rollout));
        if newer
            .iter()
            .any(|other| other.has_finalizer(self.finalizer))
        {
            return None;
        }
        let is_of_project = |name: &&Name| {
            let domain = name.split('/').next().unwrap_or_default();
            self.attribution.clues.is_related_to(domain)
                && !held.has_finalizer(name)
                && are_alike(name, self.finalizer)
        };
        let new_names = newer
            .iter()
            .flat_map(|other| other.finalizers.iter().filter(is_of_project));
        let shared_start = |name: &&Name| {
            name.chars()
                .zip(self.finalizer.chars())
                .take_while(|(left, right)| left == right)
                .count()
        };
        Some(ControllerState::Renamed {
            new_name: new_names
                .max_by_key(|name| (shared_start(name), *name))?
                .clone(),
            rolled_out_ago: view.now().since(rollout),
        })
    }

    /// When the workload's present template began to run: when the ReplicaSet of its Pods was made,
    /// or else its oldest Pod.
    fn rollout_of(&self, workload: &Obj) -> Option<Time> {
        let view = self.simulation.context.view;
        let pods = health::pods(view, workload).items;
        let started = |pod: &Obj| {
            let set = pod.controller().filter(|owner| owner.kind == "ReplicaSet");
            match set {
                Some(set) => {
                    view.get(Type::REPLICA_SET, pod.namespace(), &set.name)
                        .ok()??
                        .created
                }
                None => pod.created,
            }
        };
        pods.iter()
            .filter(|pod| pod.deletion.is_none())
            .map(started)
            .min()?
    }
}

/// Whether one finalizer has all the words of the other, as `acme.example/cleanup-v2` has those of
/// `cleanup.finalizer.acme.example`.
fn are_alike(one: &str, other: &str) -> bool {
    let words = |name: &'_ str| -> BTreeSet<String> {
        let all = name.split(['.', '/', '-', '_']);
        all.filter(|word| !word.starts_with("finalizer"))
            .map(str::to_lowercase)
            .collect()
    };
    let (one, other) = (words(one), words(other));
    one.is_subset(&other) || other.is_subset(&one)
}
