//! Collects the signals for one workload as the controller of a finalizer.

use std::collections::HashSet;

use super::identity::{Identity, Kinship, has_phrase, is_deployer, is_distinctive, words};
use super::rbac::{self, Access, Grant, READ, Rbac, Rights, WRITE};
use super::signal::{Fit, Signal, Tally};
use super::workload::Workload;
use super::{Candidate, lease};
use crate::api::{Obj, Resource, Type};
use crate::catalogue::Runs;
use crate::snapshot::View;

pub struct Scorer<'a> {
    pub view: &'a View<'a>,
    pub identity: &'a Identity,
    pub held: &'a Obj,
    pub rbac: &'a Rbac,
    /// The Leases whose names point at this finalizer.
    pub leases: &'a [Obj],
    pub definition: Option<&'a Obj>,
    pub workloads: &'a [Workload],
}

impl Scorer<'_> {
    pub fn resource(&self) -> &Resource {
        &self.held.resource
    }

    /// Whether the finalizer comes from the makers of the custom type that it sits on.
    pub fn is_native(&self) -> bool {
        let (identity, resource) = (self.identity, self.resource());
        !resource.is_built_in() && (identity.is_framework() || identity.kinship(&resource.group) > Kinship::Unrelated)
    }

    /// What a controller must be allowed to write: a Namespace's `spec.finalizers` has a subresource of its own.
    pub fn write_access(&self, grant: &Grant) -> Access {
        let in_spec = self.held.is(Type::NAMESPACE) && !self.identity.in_metadata;
        grant.access(self.resource(), if in_spec { "finalize" } else { "" }, WRITE)
    }

    /// The workload whose Pod holds a Lease. Of `a` and `a-b`, the Pod `a-b-x` is the latter's.
    pub fn holder_of(&self, held_lease: &Obj) -> Option<&Workload> {
        let holders = self.workloads.iter().filter(|workload| lease::is_held_by(held_lease, &workload.object.name));
        holders.max_by_key(|workload| (workload.object.namespace == held_lease.namespace, workload.object.name.len()))
    }

    pub fn rights(&self, workload: &Workload) -> Rights<'_> {
        Rights::of(self.rbac, workload.namespace(), workload.account())
    }

    /// The grants that let an account update the held object.
    pub fn writing<'r>(&self, rights: &Rights<'r>) -> Vec<&'r Grant> {
        let allows = |grant: &&Grant| grant.reaches(self.held.namespace()) && self.write_access(grant) > Access::None;
        rights.all.iter().copied().filter(allows).collect()
    }

    pub fn leases_of(&self, workload: &Workload) -> Vec<Obj> {
        let holds = |held: &&Obj| self.holder_of(held).is_some_and(|holder| holder.object == workload.object);
        self.leases.iter().filter(holds).cloned().collect()
    }

    pub fn is_tied_by_name(&self, workload: &Workload) -> bool {
        let mut tally = Tally::default();
        self.by_names(workload, &mut tally);
        tally.ties > 0
    }

    pub fn weigh(&self, workload: &Workload) -> Option<(i32, Candidate)> {
        let rights = self.rights(workload);
        if self.lookalike(workload, &rights).is_some() {
            return None;
        }
        let (writing, leases) = (self.writing(&rights), self.leases_of(workload));
        let mut tally = Tally::default();
        match &self.identity.driver {
            Some(driver) => self.as_csi_driver(workload, driver, &writing, &mut tally),
            None => {
                self.by_names(workload, &mut tally);
                self.by_rights(workload, &writing, &rights.groups, &mut tally);
            }
        }
        if let Some(held_lease) = leases.first() {
            tally.add(Signal::HoldsLease(held_lease));
        }
        if (writing.is_empty() && !self.has_lost_its_rights(workload, &rights, &mut tally)) || tally.ties == 0 {
            return None;
        }
        self.rank(workload, &rights, !writing.is_empty(), &mut tally);
        let grants = writing.iter().map(|grant| (grant.binding.clone(), grant.role.clone())).collect();
        let certain = tally.ties > 1 && self.rbac.unseen.is_empty();
        let (account, workload) = (workload.account().into(), workload.object.clone());
        Some((tally.points, Candidate { workload, account, grants, leases, evidence: tally.evidence, certain }))
    }

    /// All drivers run the same sidecars with the same rights, so only the driver's name tells them apart.
    fn as_csi_driver(&self, workload: &Workload, driver: &str, writing: &[&Grant], tally: &mut Tally) {
        let mentions = |word: &str| workload.all_names().chain([workload.namespace()]).any(|name| name.contains(word));
        let telling: Vec<&str> = words(driver).filter(|word| is_distinctive(word)).collect();
        let sidecar = self.catalogued_as(workload).is_some()
            || self.identity.managers.iter().any(|(manager, _)| workload.mentions(manager));
        if telling.first().is_some_and(|word| mentions(word)) && (sidecar || (mentions("csi") && !writing.is_empty())) {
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
            _ => workload
                .own_names()
                .chain(workload.programs())
                .any(|name| has_phrase(name, known))
                .then_some(Fit::Within),
        };
        self.identity.entry()?.workloads.iter().filter_map(fit).max()
    }

    pub fn is_manager(workload: &Workload, manager: &str) -> bool {
        let name = &workload.object.name;
        workload.own_names().chain(workload.programs()).any(|own| own.eq_ignore_ascii_case(manager))
            || has_phrase(name, manager)
            || (is_distinctive(name) && has_phrase(manager, name))
    }

    fn by_names(&self, workload: &Workload, tally: &mut Tally) {
        if let Some((fit, entry)) = self.catalogued_as(workload).zip(self.identity.entry()) {
            tally.add(Signal::CataloguedName { fit, project: &entry.project });
        }
        match self.identity.project() {
            Some(name) if workload.mentions(name) => tally.add(Signal::NamedAfterProject(name)),
            Some(name) if has_phrase(workload.namespace(), name) => tally.add(Signal::InProjectsNamespace(name)),
            _ => {}
        }
        // Whoever created the object owns the finalizers that came with it, and need not serve them.
        match self.identity.telling_managers().find(|(manager, _)| Self::is_manager(workload, manager)) {
            Some((manager, true)) if is_deployer(manager) => {}
            Some((manager, true)) => tally.add(Signal::CreatedWithFinalizer(manager)),
            Some((manager, false)) => tally.add(Signal::AddedFinalizer(manager)),
            None => {}
        }
    }

    fn by_rights(&self, workload: &Workload, writing: &[&Grant], groups: &HashSet<&str>, tally: &mut Tally) {
        let (identity, resource) = (self.identity, self.resource());
        let specific = writing.iter().any(|grant| self.write_access(grant) == Access::Specific);
        if specific && !resource.is_built_in() && (tally.ties > 0 || !self.is_somebody_elses(workload, groups)) {
            tally.add(Signal::MayUpdateType(resource));
        }
        // A finalizer that names no project can only be matched by its other words.
        let nameless = identity.project().is_none() && identity.entry().is_none() && !identity.written_by_hand();
        let word = identity.own_words(resource).find(|word| workload.own_names().any(|own| has_phrase(own, word)));
        if let Some(word) = word.filter(|_| nameless && specific && resource.is_built_in()) {
            tally.add(Signal::NamedAfterFinalizer(resource, word));
        }
        let catalogued =
            |group: &str| identity.entry().is_some_and(|entry| entry.groups.iter().any(|known| known == group));
        let kin = groups.iter().copied().filter(|group| {
            *group != resource.group && (catalogued(group) || identity.kinship(group) > Kinship::Unrelated)
        });
        // A workload that only shares API groups with a hosted controller is not that controller.
        let neighbour = tally.ties == 0
            && identity.entry().is_some_and(|entry| entry.runs == Runs::MaybeHosted && !entry.workloads.is_empty());
        match kin.min_by_key(|group| (std::cmp::Reverse(identity.kinship(group)), *group)) {
            Some(group)
                if !neighbour
                    && (resource.is_built_in() || identity.kinship(group) > identity.kinship(&resource.group)) =>
            {
                tally.add(Signal::MayUpdateRelatedGroup(group));
            }
            _ => {}
        }
    }

    /// Whoever may update a custom type is taken to serve its finalizers, unless something shows another owner.
    fn is_somebody_elses(&self, workload: &Workload, groups: &HashSet<&str>) -> bool {
        let identity = self.identity;
        let kinship = identity.kinship(&self.resource().group);
        if kinship == Kinship::SameGroup || identity.is_framework() {
            return false;
        }
        if let Some(entry) = identity.entry() {
            return kinship == Kinship::Unrelated && !entry.groups.iter().any(|group| groups.contains(group.as_str()));
        }
        let domain = identity.domain.as_deref().unwrap_or_default();
        let has_own_group = !self.view.discovery().in_group(domain).is_empty() && !groups.contains(domain);
        let has_own_manager = identity.telling_managers().any(|(manager, _)| {
            words(manager).any(|word| {
                is_distinctive(word)
                    && has_phrase(domain, word)
                    && !has_phrase(&self.resource().group, word)
                    && !workload.mentions(word)
            })
        });
        let has_own_lease = self.leases.iter().any(|other| identity.kinship(&other.name) > Kinship::Unrelated);
        has_own_group
            || has_own_manager
            || (kinship == Kinship::Unrelated && (has_own_lease || identity.written_by_hand()))
    }

    /// A role that nothing binds, that is named after the workload and that would allow the update.
    pub fn lost_role(&self, workload: &Workload) -> Option<&Obj> {
        let named_alike = |role: &Obj| {
            let stem = workload.object.name.trim_end_matches("-controller-manager");
            let same_app =
                role.labels.get("app.kubernetes.io/name").is_some_and(|app| workload.own_names().any(|own| own == app));
            same_app || (is_distinctive(stem) && has_phrase(&role.name, stem))
        };
        let for_people = |role: &Obj| {
            let is_for = |word: &&str| {
                has_phrase(&role.name, word)
                    || role.labels.iter().any(|(key, _)| key.ends_with(&format!("aggregate-to-{word}")))
            };
            role.name != workload.object.name && ["editor", "edit", "admin"].iter().any(is_for)
        };
        self.rbac.unbound.iter().find(|role| {
            rbac::access(&rbac::own_rules(role), self.resource(), "", WRITE) == Access::Specific
                && named_alike(role)
                && !for_people(role)
        })
    }

    /// A workload that may not write the object needs more than a name to be its controller.
    fn has_lost_its_rights(&self, workload: &Workload, rights: &Rights<'_>, tally: &mut Tally) -> bool {
        let (identity, resource, groups) = (self.identity, self.resource(), &rights.groups);
        let native = self.is_native();
        if let Some(role) = (native || tally.ties > 0).then(|| self.lost_role(workload)).flatten() {
            tally.add(Signal::UnboundRole(role));
            return true;
        }
        let has_other_rights = |subresource, verbs| rights.access(resource, subresource, verbs) == Access::Specific;
        if native && ["status", "finalizers", ""].into_iter().any(|subresource| has_other_rights(subresource, WRITE)) {
            tally.add(Signal::KeepsOtherRights(resource));
            return true;
        }
        let serves_that_group = groups.iter().any(|group| identity.kinship(group) == Kinship::SameGroup);
        let wrote_it =
            identity.telling_managers().any(|(manager, created)| !created && Self::is_manager(workload, manager));
        let runs_as_manager =
            identity.managers.iter().any(|(manager, _)| workload.commands().any(|command| command == manager));
        // A workload with grants on other custom types only is a sibling from the same maker.
        let unclaimed = groups.is_empty()
            && !workload.has_side_role()
            && (tally.ties > 1 || runs_as_manager || (native && has_other_rights("", READ)));
        let catalogued = self.catalogued_as(workload) >= Some(Fit::Suffix) && identity.driver.is_none();
        serves_that_group
            || unclaimed
            || catalogued
            || (wrote_it && (tally.ties > 1 || groups.is_empty()) && identity.driver.is_none())
    }

    fn rank(&self, workload: &Workload, rights: &Rights<'_>, may_write: bool, tally: &mut Tally) {
        let (resource, name) = (self.resource(), &workload.object.name);
        let writes = |subresource| rights.access(resource, subresource, WRITE) == Access::Specific;
        // A finalizer added in admission has no field manager. So a webhook that is its manager also reconciles.
        let reconciling_webhook = has_phrase(name, "webhook")
            && self.identity.managers.iter().any(|(manager, _)| has_phrase(manager, "webhook"));
        let named_for = |word: &str| is_distinctive(word) && has_phrase(name, word);
        let names_kind = named_for(&resource.kind)
            || named_for(&resource.plural)
            || resource.group.split('.').next().is_some_and(named_for);
        let is_plain_manager =
            |(manager, _): &(_, _)| workload.own_names().chain(workload.commands()).any(|own| own == manager);
        let signals = [
            (may_write, Signal::MayUpdateObject),
            (writes("status"), Signal::MayUpdateStatus),
            (writes("finalizers"), Signal::MayUpdateFinalizers),
            (!resource.is_built_in() && names_kind, Signal::NamedAfterType),
            (self.identity.managers.iter().any(is_plain_manager), Signal::RunsAsManager),
            (workload.has_main_role(), Signal::NamedLikeController),
            (reconciling_webhook, Signal::ReconcilingWebhook),
            (!reconciling_webhook && workload.has_side_role(), Signal::NamedLikeSideRole),
        ];
        signals.into_iter().filter(|(seen, _)| *seen).for_each(|(_, signal)| tally.add(signal));
        if let Some(package) = self.definition.and_then(|definition| workload.installed_with(definition)) {
            tally.add(Signal::InstalledWithCrd(package));
        }
    }
}
