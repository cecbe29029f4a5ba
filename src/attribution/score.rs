//! Collects the signals for one workload as the controller of a finalizer.

use std::rc::Rc;

use super::clues::{DomainRelation, FinalizerClues};
use super::index::Workloads;
use super::lookalike::Lookalike;
use super::names::{has_phrase, is_distinctive};
use super::query::ControllerQuery;
use super::rbac::{Access, Grant, Rights, WRITE};
use super::search_results::WorkloadMatch;
use super::signal::{Signal, Tally};
use super::workload::Workload;
use super::{Candidate, lease};
use crate::api::{Obj, Resource};
use crate::snapshot::View;

pub struct Scorer<'a> {
    pub view: &'a View<'a>,
    pub query: &'a ControllerQuery,
    pub clues: &'a FinalizerClues,
    /// The namespace whose RoleBindings count, beside the ClusterRoleBindings.
    pub namespace: Option<&'a str>,
    pub workloads: &'a [Rc<Workloads>],
}

pub struct Score {
    pub points: i32,
    pub candidate: Candidate,
    points_as_writer: i32,
    workload: Rc<Workload>,
    access: Access,
    status: Access,
    is_catalogued: bool,
}

impl Score {
    /// One part of a product often adds the finalizer that another removes, and one program often
    /// runs in several modes. So a sibling with the same rights is named too, unless the catalogue
    /// or a Lease tells them apart.
    pub fn fits_as_well_as(&self, best: &Self) -> bool {
        let is_equipped = self.access == Access::Specific
            && self.status >= best.status
            && (!self.candidate.leases.is_empty() || best.candidate.leases.is_empty())
            && !self.workload.is_named_like_helper();
        let same_image = || {
            self.workload
                .images()
                .next()
                .is_some_and(|own| best.workload.images().next() == Some(own))
        };
        let as_good = self.points - self.points_as_writer >= best.points - best.points_as_writer;
        self.points == best.points
            || (!best.is_catalogued && is_equipped && (as_good || same_image()))
    }
}

impl Scorer<'_> {
    pub fn resource(&self) -> &Resource {
        &self.query.resource
    }

    /// `None` for a workload that is ruled out.
    pub fn judge(&self, workload: &Rc<Workload>) -> Option<WorkloadMatch> {
        let rights = Rights::of(&self.query.rbac, &workload.subjects);
        let lookalike = self.lookalike(workload, &rights);
        let score = matches!(lookalike, None | Some(Lookalike::BoundElsewhere))
            .then(|| self.weigh(workload, &rights));
        match (score.flatten(), lookalike) {
            (Some(score), None) => Some(WorkloadMatch::Candidate(Rc::new(score))),
            (Some(_), Some(_)) => Some(WorkloadMatch::Possible),
            (None, _) => self
                .is_possible_controller(workload, &rights, lookalike)
                .then_some(WorkloadMatch::Possible),
        }
    }

    /// Whether the finalizer comes from the makers of the custom type that it sits on.
    pub fn is_native(&self) -> bool {
        let (clues, resource) = (self.clues, self.resource());
        !resource.is_built_in()
            && (clues.is_framework()
                || clues.relation_to(&resource.group) > DomainRelation::Unrelated)
    }

    /// The workload whose Pod holds a Lease. Of `a` and `a-b`, the Pod `a-b-x` is the latter's.
    pub fn workload_holding<'w>(&'w self, held: &'w Obj) -> Option<&'w Obj> {
        let holders = self.workloads.iter().flat_map(|list| list.holders(held));
        holders.max_by_key(|holder| (holder.namespace == held.namespace, holder.name.len()))
    }

    pub fn leases_of(&self, workload: &Workload) -> Vec<Obj> {
        let object = &workload.object;
        let holds = |held: &&Obj| {
            lease::is_held_by(held, &object.name) && self.workload_holding(held) == Some(object)
        };
        self.query.leases.iter().filter(holds).cloned().collect()
    }

    /// The grants that let an account update the held object.
    pub fn grants_to_update<'r>(&self, rights: &Rights<'r>) -> impl Iterator<Item = &'r Grant> {
        let allows = |grant: &&Grant| {
            grant.reaches(self.namespace) && self.query.write_access(grant) > Access::None
        };
        rights.all.iter().copied().filter(allows)
    }

    /// How the workload may update the held object. A mirror Pod's credentials are out of sight,
    /// and may allow anything.
    pub fn access(&self, workload: &Workload, rights: &Rights<'_>) -> Access {
        let least = if workload.subjects.is_empty() {
            Access::Blanket
        } else {
            Access::None
        };
        self.grants_to_update(rights)
            .map(|grant| self.query.write_access(grant))
            .fold(least, Access::max)
    }

    fn weigh(&self, workload: &Rc<Workload>, rights: &Rights<'_>) -> Option<Score> {
        let (access, leases) = (self.access(workload, rights), self.leases_of(workload));
        let mut tally = Tally::default();
        if let Some(driver) = &self.clues.driver {
            self.add_csi_signals(workload, driver, access, &mut tally);
        } else {
            // All of a maker's products carry its name in their images and namespaces, and several
            // have blanket rights.
            let is_the_product = || {
                rights.groups.is_empty()
                    && self
                        .clues
                        .project()
                        .is_some_and(|name| workload.is_called(name))
            };
            self.add_name_signals(
                workload,
                access != Access::Blanket || is_the_product(),
                &mut tally,
            );
            self.add_rbac_signals(workload, access, &rights.groups, &mut tally);
        }
        if let Some(held) = leases.first() {
            tally.add(Signal::HoldsLease(held));
        }
        if (access == Access::None && !self.has_lost_its_rights(workload, rights, &mut tally))
            || tally.ties == 0
        {
            return None;
        }
        self.rank(workload, rights, access > Access::None, &mut tally);
        let candidate = Candidate {
            certain: self.is_certain(workload, rights, &tally),
            workload: workload.object.clone(),
            account: workload.account().into(),
            grants: self
                .grants_to_update(rights)
                .map(|grant| (grant.binding.clone(), grant.role.clone()))
                .collect(),
            evidence: tally.evidence,
            leases,
        };
        Some(Score {
            points: tally.points,
            points_as_writer: tally.points_as_writer,
            status: rights.access(self.resource(), "status", WRITE),
            is_catalogued: self.catalogued_as(workload).is_some(),
            workload: workload.clone(),
            candidate,
            access,
        })
    }

    /// The project's name and the right to update fit its backup tool as well, so they alone make a
    /// guess.
    fn is_certain(&self, workload: &Workload, rights: &Rights<'_>, tally: &Tally) -> bool {
        let looks_the_part = || {
            (workload.is_named_like_controller() || self.runs_as_manager(workload))
                && rights.control(self.resource()) == Access::Specific
                && !self.is_named_otherwise(workload)
        };
        let is_side_role = workload.is_named_like_helper() && !workload.is_named_like_controller();
        tally.ties > 1
            && self.query.rights_are_known
            && !is_side_role
            && (tally.has_proof || looks_the_part())
    }

    fn runs_as_manager(&self, workload: &Workload) -> bool {
        self.clues
            .managers
            .iter()
            .any(|(manager, _)| workload.commands().any(|command| command == manager))
    }

    fn rank(&self, workload: &Workload, rights: &Rights<'_>, may_write: bool, tally: &mut Tally) {
        let (resource, name) = (self.resource(), &workload.object.name);
        let writes = |subresource| rights.access(resource, subresource, WRITE) == Access::Specific;
        // A finalizer added in admission has no field manager. So a webhook that is its manager
        // also reconciles.
        let reconciling_webhook = has_phrase(name, "webhook")
            && self
                .clues
                .managers
                .iter()
                .any(|(manager, _)| has_phrase(manager, "webhook"));
        let named_for = |word: &str| is_distinctive(word) && has_phrase(name, word);
        let names_kind = named_for(&resource.kind)
            || named_for(&resource.plural)
            || resource.group.split('.').next().is_some_and(named_for);
        let is_plain_manager = |(manager, _): &(_, _)| {
            workload
                .own_names()
                .chain(workload.commands())
                .any(|own| own == manager)
        };
        let signals = [
            (may_write, Signal::MayUpdateObject),
            (writes("status"), Signal::MayUpdateStatus),
            (writes("finalizers"), Signal::MayUpdateFinalizers),
            (
                !resource.is_built_in() && names_kind,
                Signal::NamedAfterType,
            ),
            (
                self.clues.managers.iter().any(is_plain_manager),
                Signal::RunsAsManager,
            ),
            (
                workload.is_named_like_controller(),
                Signal::NamedLikeController,
            ),
            (reconciling_webhook, Signal::ReconcilingWebhook),
            (
                !reconciling_webhook && workload.is_named_like_helper(),
                Signal::NamedLikeHelper,
            ),
        ];
        signals
            .into_iter()
            .filter(|(seen, _)| *seen)
            .for_each(|(_, signal)| tally.add(signal));
        if let Some(package) = self
            .query
            .definition
            .as_ref()
            .and_then(|definition| workload.installed_with(definition))
        {
            tally.add(Signal::InstalledWithCrd(package));
        }
    }
}
