//! Collects the signals for one workload as the controller of a finalizer.

use std::rc::Rc;

use foldhash::HashSet;

use super::clues::{
    DomainRelation, FinalizerClues, has_phrase, is_deploy_tool, is_distinctive, words,
};
use super::index::Workloads;
use super::lookalike::Lookalike;
use super::query::ControllerQuery;
use super::rbac::{Access, Grant, READ, Rights, WRITE};
use super::search_results::WorkloadMatch;
use super::signal::{Fit, Signal, Tally};
use super::workload::Workload;
use super::{Candidate, lease};
use crate::api::{Obj, Resource};
use crate::catalogue::Runs;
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

    pub fn is_tied_by_name(&self, workload: &Workload) -> bool {
        let mut tally = Tally::default();
        self.add_name_signals(workload, true, &mut tally);
        tally.ties > 0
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

    /// All drivers run the same sidecars with the same rights, so only the driver's name tells them
    /// apart.
    fn add_csi_signals(
        &self,
        workload: &Workload,
        driver: &str,
        access: Access,
        tally: &mut Tally,
    ) {
        // Names run a driver's words together, as in `azuredisk` and `rbdplugin`.
        let driver_in_lower_case = driver.to_ascii_lowercase();
        let mentions = |word: &str| {
            let word = word.to_ascii_lowercase();
            let joins = |other| {
                [format!("{word}{other}"), format!("{other}{word}")]
                    .iter()
                    .any(|both| workload.has_word(both))
            };
            words(&driver_in_lower_case)
                .chain(["", "plugin", "driver"])
                .any(joins)
        };
        let telling: Vec<&str> = words(driver).filter(|word| is_distinctive(word)).collect();
        let sidecar = self.catalogued_as(workload).is_some()
            || self
                .clues
                .managers
                .iter()
                .any(|(manager, _)| workload.mentions(manager));
        if telling.first().is_some_and(|word| mentions(word))
            && (sidecar || (mentions("csi") && access > Access::None))
        {
            let words = telling.iter().map(|word| i32::from(mentions(word))).sum();
            tally.add(Signal::NamedAfterDriver { driver, words });
            if sidecar {
                tally.add(Signal::RunsSidecar);
            }
        }
    }

    pub fn catalogued_as(&self, workload: &Workload) -> Option<Fit> {
        let fit = |known: &String| match workload.object.name.strip_suffix(known.as_str()) {
            Some("") => Some(Fit::Exact),
            Some(prefix) if prefix.ends_with('-') => Some(Fit::Suffix),
            _ => workload.is_called(known).then_some(Fit::Within),
        };
        self.clues.entry()?.workloads.iter().filter_map(fit).max()
    }

    pub fn is_manager(workload: &Workload, manager: &str) -> bool {
        let name = &workload.object.name;
        workload
            .own_names()
            .chain(workload.programs())
            .any(|own| own.eq_ignore_ascii_case(manager))
            || has_phrase(name, manager)
            || (is_distinctive(name) && has_phrase(manager, name))
    }

    fn add_name_signals(&self, workload: &Workload, project_counts: bool, tally: &mut Tally) {
        if let Some((fit, entry)) = self.catalogued_as(workload).zip(self.clues.entry()) {
            tally.add(Signal::CataloguedName {
                fit,
                project: &entry.project,
            });
        }
        match self.clues.project().filter(|_| project_counts) {
            Some(name) if workload.mentions(name) => tally.add(Signal::NamedAfterProject(name)),
            Some(name) if has_phrase(workload.namespace(), name) => {
                tally.add(Signal::InProjectsNamespace(name))
            }
            _ => {}
        }
        // Whoever created the object owns the finalizers that came with it, and need not serve
        // them.
        match self
            .clues
            .program_managers()
            .find(|(manager, _)| Self::is_manager(workload, manager))
        {
            Some((manager, true)) if is_deploy_tool(manager) => {}
            Some((manager, true)) => tally.add(Signal::CreatedWithFinalizer(manager)),
            Some((manager, false)) => tally.add(Signal::AddedFinalizer(manager)),
            None => {}
        }
    }

    fn add_rbac_signals(
        &self,
        workload: &Workload,
        access: Access,
        groups: &HashSet<&str>,
        tally: &mut Tally,
    ) {
        let (clues, resource) = (self.clues, self.resource());
        let specific = access == Access::Specific;
        if specific
            && !resource.is_built_in()
            && (tally.ties > 0 || !self.is_somebody_elses(workload, groups))
        {
            tally.add(Signal::MayUpdateType(resource));
        }
        // A finalizer that names no project can only be matched by its other words.
        let nameless =
            clues.project().is_none() && clues.entry().is_none() && !clues.came_from_manifest();
        let word = clues
            .distinctive_words(resource)
            .find(|word| workload.own_names().any(|own| has_phrase(own, word)));
        if let Some(word) = word.filter(|_| nameless && specific && resource.is_built_in()) {
            tally.add(Signal::NamedAfterFinalizer(resource, word));
        }
        let is_kin = |group: &str| {
            !clues.is_framework() && clues.relation_to(group) > DomainRelation::Unrelated
        };
        let kin = groups.iter().copied().filter(|group| {
            *group != resource.group && (clues.is_known_group(group) || is_kin(group))
        });
        // A workload that only shares API groups with a hosted controller is not that controller.
        let neighbour = tally.ties == 0
            && clues.entry().is_some_and(|entry| {
                entry.runs == Runs::MaybeHosted && !entry.workloads.is_empty()
            });
        match kin.min_by_key(|group| (std::cmp::Reverse(clues.relation_to(group)), *group)) {
            Some(group)
                if !neighbour
                    && (resource.is_built_in()
                        || clues.relation_to(group) > clues.relation_to(&resource.group)) =>
            {
                tally.add(Signal::MayUpdateRelatedGroup(group));
            }
            _ => {}
        }
    }

    /// Whoever may update a custom type is taken to serve its finalizers, unless something shows
    /// another owner.
    fn is_somebody_elses(&self, workload: &Workload, groups: &HashSet<&str>) -> bool {
        let clues = self.clues;
        let relation = clues.relation_to(&self.resource().group);
        if relation == DomainRelation::SameGroup || clues.is_framework() {
            return false;
        }
        if let Some(entry) = clues.entry() {
            return relation == DomainRelation::Unrelated
                && !entry
                    .groups
                    .iter()
                    .any(|group| groups.contains(group.as_str()));
        }
        let domain = clues.domain.as_deref().unwrap_or_default();
        let has_own_group =
            !self.view.discovery().in_group(domain).is_empty() && !groups.contains(domain);
        let has_own_manager = clues.program_managers().any(|(manager, _)| {
            words(manager).any(|word| {
                is_distinctive(word)
                    && has_phrase(domain, word)
                    && !has_phrase(&self.resource().group, word)
                    && !workload.mentions(word)
            })
        });
        let has_own_lease = self
            .query
            .leases
            .iter()
            .any(|other| clues.relation_to(&other.name) > DomainRelation::Unrelated);
        has_own_group
            || has_own_manager
            || (relation == DomainRelation::Unrelated
                && (has_own_lease || clues.came_from_manifest()))
    }

    /// A role for which no binding was seen, that is named after the workload and that would allow
    /// the update.
    pub fn unbound_role_of(&self, workload: &Workload) -> Option<&Obj> {
        let named_alike = |role: &Obj| {
            let stem = workload.object.name.trim_end_matches("-controller-manager");
            let same_app = role
                .labels
                .get("app.kubernetes.io/name")
                .is_some_and(|app| workload.own_names().any(|own| own == app));
            same_app || (is_distinctive(stem) && has_phrase(&role.name, stem))
        };
        let for_people = |role: &Obj| {
            let is_for = |word: &&str| {
                has_phrase(&role.name, word)
                    || role
                        .labels
                        .iter()
                        .any(|(key, _)| key.ends_with(&format!("aggregate-to-{word}")))
            };
            role.name != workload.object.name && ["editor", "edit", "admin"].iter().any(is_for)
        };
        self.query
            .unbound_roles
            .iter()
            .find(|role| named_alike(role) && !for_people(role))
    }

    /// A workload that may not write the object needs more than a name to be its controller.
    fn has_lost_its_rights(
        &self,
        workload: &Workload,
        rights: &Rights<'_>,
        tally: &mut Tally,
    ) -> bool {
        let (clues, resource, groups) = (self.clues, self.resource(), &rights.groups);
        let native = self.is_native();
        if let Some(role) = (native || tally.ties > 0)
            .then(|| self.unbound_role_of(workload))
            .flatten()
        {
            // Only a complete list of bindings shows that a role has none.
            tally.add(if self.query.rights_are_known {
                Signal::UnboundRole(role)
            } else {
                Signal::RoleOfSameName(role)
            });
            return true;
        }
        let has_other_rights =
            |subresource, verbs| rights.access(resource, subresource, verbs) == Access::Specific;
        if native
            && ["status", "finalizers", ""]
                .into_iter()
                .any(|subresource| has_other_rights(subresource, WRITE))
        {
            tally.add(Signal::HasOtherRights(resource));
            return true;
        }
        let serves_that_group = groups
            .iter()
            .any(|group| clues.relation_to(group) == DomainRelation::SameGroup);
        let wrote_it = clues
            .program_managers()
            .any(|(manager, created)| !created && Self::is_manager(workload, manager));
        // A workload with grants on other custom types only is a sibling from the same maker.
        let unclaimed = groups.is_empty()
            && !workload.is_named_like_helper()
            && (tally.ties > 1
                || self.runs_as_manager(workload)
                || (native && has_other_rights("", READ)));
        let catalogued =
            self.catalogued_as(workload) >= Some(Fit::Suffix) && clues.driver.is_none();
        serves_that_group
            || unclaimed
            || catalogued
            || (wrote_it && (tally.ties > 1 || groups.is_empty()) && clues.driver.is_none())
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
