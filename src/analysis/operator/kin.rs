//! What only seems to be an operator's, by its name or its place. Nothing here makes a target: such
//! objects are listed as staying, so that the user can look at them.

use std::collections::BTreeSet;

use super::StayReason;
use super::access::is_kubernetes_own;
use super::census::WorkloadGroup;
use super::identity::{stems, telling_words};
use super::parts::{LabelTie, Parts};
use crate::analysis::is_replaceable;
use crate::api::{OWN_NAMESPACES, Obj, Type};

impl<'p, 'c> Parts<'p, 'c> {
    /// The operator's namespaces, without those that Kubernetes shares among everybody.
    pub fn private_homes(&self) -> BTreeSet<&'p str> {
        let mut homes = self.homes();
        homes.retain(|home| !OWN_NAMESPACES.contains(home));
        homes
    }

    /// The controllers that may be more components of the same product. A Helm release says what
    /// belongs to it, so it has none.
    fn neighbours(&self) -> Vec<&'p WorkloadGroup<'c>> {
        let (own, homes) = (self.own, self.private_homes());
        let stems_of = |group: &WorkloadGroup<'_>| stems(&group.workloads, &BTreeSet::new());
        let own_stems = stems_of(own);
        let is_component = |rival: &&WorkloadGroup<'_>| {
            (own.release.is_none() && rival.release.is_none())
                && (rival.has_rights() && !rival.has_copy_of(own))
                && (homes.iter().any(|home| rival.is_in(home))
                    || !stems_of(rival).is_disjoint(&own_stems))
        };
        self.census.rivals_of(own).filter(is_component).collect()
    }

    /// Takes note of the names of the operator's namespaces and neighbours.
    pub fn note_neighbours(&mut self) {
        let homes = self
            .private_homes()
            .into_iter()
            .filter_map(|home| telling_words(home).next());
        self.kindred_words.extend(homes.map(str::to_owned));
        for neighbour in self.neighbours() {
            self.kindred_words
                .extend(stems(&neighbour.workloads, &neighbour.labels));
        }
    }

    /// Lists the neighbours, each with its RBAC and its namespace.
    pub fn leave_neighbours(&mut self) {
        let homes = self.homes();
        for workload in self.neighbours().into_iter().flat_map(|it| &it.workloads) {
            let home = self.context.namespace_of(workload);
            let home = home.filter(|it| {
                !homes.contains(it.name.as_str()) && !it.is_kubernetes_own_namespace()
            });
            for part in self
                .context
                .needs_of_controller(workload)
                .iter()
                .chain(&home)
            {
                if !is_replaceable(part) && !is_kubernetes_own(part) {
                    self.leave(part, StayReason::Likely);
                }
            }
        }
    }

    /// Whether its labels or its name suggest the operator, and its labels do not give it to an
    /// installation that has nothing to do with this one.
    pub fn is_akin(&self, object: &Obj) -> bool {
        let is_anothers = || {
            let is_its = |rival: &&WorkloadGroup<'c>| {
                matches!(self.census.label_tie(rival, object), LabelTie::Own)
            };
            let owner = self.census.rivals_of(self.own).find(is_its);
            owner.is_some_and(|owner| {
                !self
                    .neighbours()
                    .into_iter()
                    .any(|it| std::ptr::eq(it, owner))
            })
        };
        match self.label_tie(object) {
            LabelTie::Own => true,
            LabelTie::Ambiguous => !is_anothers(),
            LabelTie::None => self.has_kindred_word(&object.name) && !is_anothers(),
        }
    }

    /// Lists whatever else has the operator's labels, and the classes, drivers and webhook
    /// configurations that have its name.
    pub fn leave_lookalikes(&mut self) {
        for object in self.context.view.snapshot.objects() {
            let is_settled =
                !object.owners.is_empty() || object.resource.is_event() || is_replaceable(object);
            if is_settled || self.goes(object) {
                continue;
            }
            let is_class = object.resource.is_built_in() && object.resource.kind.ends_with("Class");
            let is_cluster_wide =
                is_class || object.is(Type::CSI_DRIVER) || object.is_any(&Type::WEBHOOKS);
            if matches!(self.label_tie(object), LabelTie::Own)
                || (is_cluster_wide && self.is_akin(object))
            {
                self.leave(object, StayReason::Likely);
            }
        }
    }
}
