//! Judges one workload as the controller of a finalizer: a candidate, a possible controller, or
//! ruled out.
//!
//! Take `db.acme.example/cleanup` on a Database, and three Deployments that may update Databases:
//!
//! - `acme-operator` has two connections, the project's name and an RBAC rule for Databases. It is
//!   a candidate.
//! - `acme-webhook` has the same connections, and loses points for its name. It ranks lower.
//! - `gitops` is cluster-admin, which is no connection. It is no candidate.

use std::cell::OnceCell;
use std::rc::Rc;

use super::clues::FinalizerClues;
use super::index::Workloads;
use super::lookalike::Lookalike;
use super::names::{has_phrase, is_distinctive};
use super::query::ControllerQuery;
use super::rbac::{Access, Grant, Rights, WRITE};
use super::search_results::WorkloadMatch;
use super::signal::{Fit, Signal, Tally};
use super::workload::{Workload, is_scaled_to_zero};
use super::{Candidate, lease};
use crate::api::{Obj, Resource};
use crate::snapshot::View;

/// Judges workloads for one finalizer, on objects of one type in one namespace.
///
/// The entry point is `judge`, in this file. The other steps are methods in other files:
///
/// - `lookalike.rs` rules out workloads that only resemble the controller;
/// - `bystander.rs` recognises those that have only the controller's rights;
/// - `csi.rs` tells one CSI driver's workloads from another's;
/// - `connections.rs` collects the signals that make a workload a candidate;
/// - `lost_rights.rs` recognises a controller that has lost its right to update the held object;
/// - `possible.rs` says whether a workload that is no candidate could still be the controller.
pub struct Scorer<'a> {
    pub view: &'a View<'a>,
    pub query: &'a ControllerQuery,
    pub clues: &'a FinalizerClues,
    /// The namespace whose RoleBindings count, in addition to the ClusterRoleBindings.
    pub namespace: Option<&'a str>,
    /// The lists of workloads that have been read so far, to find who holds a Lease.
    pub workloads: &'a [Rc<Workloads>],
    /// Whether one of those workloads has the name of the finalizer's field manager.
    pub has_namesake: OnceCell<bool>,
}

/// What puts a candidate ahead of others, whatever their points.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    None,
    /// It is the field manager that added the finalizer, and it may update the object.
    Writer,
    /// It has exactly the name that the catalogue gives, and an RBAC rule for the type.
    Catalogued,
}

/// A candidate with its points, and what else is needed to compare it with other candidates.
pub struct Score {
    precedence: Precedence,
    points: i32,
    pub candidate: Candidate,
    /// The part of the points that comes from having added the finalizer.
    points_as_writer: i32,
    pub workload: Rc<Workload>,
    /// The workload's right to update the held object.
    access: Access,
    status_access: Access,
    /// Whether the workload has a name that the catalogue gives for the controller.
    is_catalogued: bool,
}

impl Score {
    /// The candidate with the highest rank is the best.
    pub fn rank(&self) -> (Precedence, i32) {
        (self.precedence, self.points)
    }

    /// Whether this candidate is reported along with the best one.
    ///
    /// One part of a product often adds the finalizer that another part removes, and one program
    /// often runs in several modes. So a workload with the same rights is reported too, unless the
    /// catalogue or a Lease tells the two apart, or it runs in another namespace than the writer.
    pub fn fits_as_well_as(&self, best: &Self) -> bool {
        if self.rank() == best.rank() {
            return true;
        }
        let is_neighbour = self.workload.namespace() == best.workload.namespace();
        if self.precedence < best.precedence && !is_neighbour {
            return false;
        }
        let lacks_lease = self.candidate.leases.is_empty() && !best.candidate.leases.is_empty();
        let could_do_the_work = self.access == Access::Specific
            && self.status_access >= best.status_access
            && !lacks_lease
            && !self.workload.is_named_like_helper();
        let has_same_image = || {
            let image = self.workload.images().next();
            image.is_some() && image == best.workload.images().next()
        };
        let is_as_good = self.points - self.points_as_writer >= best.points - best.points_as_writer;
        !best.is_catalogued && could_do_the_work && (is_as_good || has_same_image())
    }
}

impl Scorer<'_> {
    /// The type of the held object.
    pub fn resource(&self) -> &Resource {
        &self.query.resource
    }

    /// How the workload matches the finalizer, or `None` if it is ruled out.
    pub fn judge(&self, workload: &Rc<Workload>) -> Option<WorkloadMatch> {
        let rights = Rights::of(&self.query.rbac, &workload.subjects);
        let lookalike = self.lookalike(workload, &rights);
        let score = match lookalike {
            None | Some(Lookalike::BoundElsewhere) => self.score(workload, &rights),
            Some(_) => None,
        };
        match score {
            Some(score) if lookalike.is_none() => Some(WorkloadMatch::Candidate(Rc::new(score))),
            // It fits, but its rights are in other namespaces, and it may serve only those.
            Some(_) => Some(WorkloadMatch::Possible),
            None => self
                .is_possible_controller(workload, &rights, lookalike)
                .then_some(WorkloadMatch::Possible),
        }
    }

    /// Whether the finalizer comes from the project that defines the custom type which it is on.
    pub fn is_native(&self) -> bool {
        !self.resource().is_built_in() && self.clues.is_native_to(self.resource())
    }

    /// The workload whose Pod holds a Lease. One in the Lease's namespace is preferred, and then
    /// the longest name: the Pod `a-b-x` belongs to the workload `a-b`, and not to `a`.
    pub fn workload_holding<'w>(&'w self, lease: &'w Obj) -> Option<&'w Obj> {
        let holders = self.workloads.iter().flat_map(|list| list.holders(lease));
        holders.max_by_key(|holder| (holder.namespace == lease.namespace, holder.name.len()))
    }

    /// Those of the finalizer's Leases that the workload holds.
    pub fn leases_of(&self, workload: &Workload) -> Vec<Obj> {
        let object = &workload.object;
        let holds = |lease: &&Obj| {
            lease::is_held_by(lease, &object.name) && self.workload_holding(lease) == Some(object)
        };
        // Each of a thousand copies has its Lease beside it, and need not look through the others'.
        let nearby = self.query.leases_in.get(&object.namespace);
        let nearby: Vec<Obj> = nearby
            .into_iter()
            .flatten()
            .filter(holds)
            .cloned()
            .collect();
        let now = self.view.now();
        if nearby.iter().any(|lease| !lease::has_expired(lease, now)) {
            return nearby;
        }
        self.query.leases.iter().filter(holds).cloned().collect()
    }

    /// A leader that exits may empty its Lease, which then names nobody. It is taken to be the
    /// Lease of a controller in that namespace that has the project's name and is scaled to 0.
    fn released_lease_of(&self, workload: &Workload) -> Option<&Obj> {
        let mut nearby = self.query.leases_in.get(&workload.object.namespace)?.iter();
        let released = nearby.find(|lease| lease::is_released(lease))?;
        let has_exited = is_scaled_to_zero(&workload.object)
            && workload.is_named_like_controller()
            && !workload.is_named_like_helper()
            && (self.catalogued_as(workload).is_some()
                || self
                    .clues
                    .project_names()
                    .any(|name| workload.is_called(name)));
        has_exited.then_some(released)
    }

    /// The grants that let an account update the held object.
    pub fn grants_to_update<'r>(&self, rights: &Rights<'r>) -> impl Iterator<Item = &'r Grant> {
        let allows = |grant: &&Grant| {
            grant.reaches(self.namespace) && self.query.write_access(grant) > Access::None
        };
        rights.all.iter().copied().filter(allows)
    }

    /// The workload's right to update the held object.
    ///
    /// Only a third party's mirror Pod has no RBAC subjects: it stands for a static Pod, which has
    /// no ServiceAccount, and `Workload::new` gives every other workload the subjects of one. A
    /// static Pod has credentials that the API does not show, so it is assumed to be allowed
    /// everything.
    pub fn access(&self, workload: &Workload, rights: &Rights<'_>) -> Access {
        let is_mirror_pod = workload.subjects.is_empty();
        let least = if is_mirror_pod {
            Access::Blanket
        } else {
            Access::None
        };
        self.grants_to_update(rights)
            .map(|grant| self.query.write_access(grant))
            .fold(least, Access::max)
    }

    /// Each binding, with its role, that lets an account update the held object.
    pub fn bindings_and_roles(&self, rights: &Rights<'_>) -> Vec<(Obj, Obj)> {
        self.grants_to_update(rights)
            .map(|grant| (grant.binding.clone(), grant.role.clone()))
            .collect()
    }

    /// Adds up the workload's signals. It gives `None` if the workload is no candidate.
    fn score(&self, workload: &Rc<Workload>, rights: &Rights<'_>) -> Option<Score> {
        let access = self.access(workload, rights);
        let leases = self.leases_of(workload);
        let mut tally = self.connections(workload, rights, access);
        if let Some(lease) = leases.first() {
            tally.add(Signal::HoldsLease(lease));
        } else if access > Access::None
            && tally.connections > 0
            && let Some(lease) = self.released_lease_of(workload)
        {
            tally.add(Signal::ReleasedLease(lease));
        }
        if access == Access::None && !self.has_lost_its_rights(workload, rights, &mut tally) {
            return None;
        }
        if tally.connections == 0 {
            return None;
        }
        self.add_hints(workload, rights, access, &mut tally);
        let candidate = Candidate {
            certain: self.is_certain(workload, rights, &tally),
            workload: workload.object.clone(),
            account: workload.account().into(),
            grants: self.bindings_and_roles(rights),
            evidence: tally.evidence,
            leases,
        };
        Some(Score {
            precedence: self.precedence(workload, access),
            points: tally.points,
            points_as_writer: tally.points_as_writer,
            status_access: rights.access(self.resource(), "status", WRITE),
            is_catalogued: self.catalogued_as(workload).is_some(),
            workload: workload.clone(),
            candidate,
            access,
        })
    }

    fn precedence(&self, workload: &Workload, access: Access) -> Precedence {
        let clues = self.clues;
        let mut managers = clues.program_managers();
        // Whoever created the object may have copied the finalizer, as a backup tool does. But a
        // built-in object that one of the project's workloads created is that workload's own.
        let made_its_own = self.resource().is_built_in()
            && clues.project_names().any(|name| workload.hints_at(name));
        let is_writer = managers.any(|manager| {
            let only_copied = manager.only_deployed() || (manager.may_have_copied && !made_its_own);
            !only_copied && Self::is_manager(workload, &manager.name)
        });
        if access == Access::None || clues.driver.is_some() {
            Precedence::None
        } else if access == Access::Specific && self.catalogued_as(workload) == Some(Fit::Exact) {
            Precedence::Catalogued
        } else if is_writer
            && clues.known_workloads().is_empty()
            && !workload.is_named_like_helper()
        {
            Precedence::Writer
        } else {
            Precedence::None
        }
    }

    /// Whether the evidence is enough to say "is the controller", and not "is probably". A
    /// project's backup tool also has the project's name and the right to update, so those two
    /// connections alone make only a guess.
    fn is_certain(&self, workload: &Workload, rights: &Rights<'_>, tally: &Tally) -> bool {
        let acts_like_controller = || {
            (workload.is_named_like_controller() || self.runs_as_manager(workload))
                && rights.control(self.resource()) == Access::Specific
                && !self.is_named_otherwise(workload)
        };
        let is_helper = workload.is_named_like_helper() && !workload.is_named_like_controller();
        tally.own_connections() > 1
            && self.rivals_for(workload).is_empty()
            && self.query.rights_are_known
            && !is_helper
            && (tally.has_proof || acts_like_controller())
    }

    /// Whether one of the workload's commands is exactly a field manager of the finalizer.
    pub fn runs_as_manager(&self, workload: &Workload) -> bool {
        self.clues
            .manager_names()
            .any(|manager| workload.commands().any(|command| command == manager))
    }

    /// Adds the signals that only rank candidates.
    fn add_hints(
        &self,
        workload: &Workload,
        rights: &Rights<'_>,
        access: Access,
        tally: &mut Tally,
    ) {
        let resource = self.resource();
        let may_write =
            |subresource| rights.access(resource, subresource, WRITE) == Access::Specific;
        if access > Access::None {
            tally.add(Signal::MayUpdateObject);
        }
        if may_write("status") {
            tally.add(Signal::MayUpdateStatus);
        }
        if may_write("finalizers") {
            tally.add(Signal::MayUpdateFinalizers);
        }
        if self.is_named_after_type(workload) {
            tally.add(Signal::NamedAfterType);
        }
        let has_managers_name = self
            .clues
            .manager_names()
            .any(|manager| workload.own_names().any(|name| name == manager));
        if has_managers_name || self.runs_as_manager(workload) {
            tally.add(Signal::RunsAsManager);
        }
        if workload.is_named_like_controller() {
            tally.add(Signal::NamedLikeController);
        }
        // A finalizer that is added during admission has no field manager. So a webhook that is the
        // finalizer's manager also reconciles, and is no mere helper.
        let is_webhook = |name: &str| has_phrase(name, "webhook");
        if is_webhook(&workload.object.name) && self.clues.manager_names().any(is_webhook) {
            tally.add(Signal::ReconcilingWebhook);
        } else if workload.is_named_like_helper() {
            tally.add(Signal::NamedLikeHelper);
        }
        if let Some(crd) = &self.query.crd
            && let Some(package) = workload.installed_with(crd)
        {
            tally.add(Signal::InstalledWithCrd(package));
        }
    }

    /// Whether the workload's name has the custom type's kind, its plural, or the first label of
    /// its API group.
    pub fn is_named_after_type(&self, workload: &Workload) -> bool {
        let resource = self.resource();
        let is_in_name =
            |word: &str| is_distinctive(word) && has_phrase(&workload.object.name, word);
        !resource.is_built_in()
            && (is_in_name(&resource.kind)
                || is_in_name(&resource.plural)
                || resource.group.split('.').next().is_some_and(is_in_name))
    }
}
