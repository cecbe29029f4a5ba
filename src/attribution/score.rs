//! Weighs one workload as the controller of a finalizer. A *tie* connects the two and makes it a candidate; the
//! other signals only rank candidates.

use std::collections::HashSet;

use super::identity::{Identity, Kinship, has_phrase, is_deployer, is_distinctive, words};
use super::rbac::{self, Access, Grant, READ, Rbac, Rights, WRITE};
use super::workload::Workload;
use super::{Candidate, lease};
use crate::api::{Json, Obj, Resource, Type};
use crate::catalogue::Runs;
use crate::snapshot::View;

/// Parts of a product that run beside its controller, often under the same ServiceAccount.
pub const SIDE_ROLES: &[&str] = &[
    "webhook",
    "webhooks",
    "admission",
    "cainjector",
    "metrics",
    "apiserver",
    "server",
    "ui",
    "dashboard",
    "exporter",
    "autoscaler",
    "activator",
    "deployer",
    "proxy",
    "notifications",
    "console",
];
pub const MAIN_ROLES: &[&str] = &["controller", "operator", "manager"];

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

#[derive(Default)]
struct Tally {
    points: i32,
    ties: usize,
    evidence: Vec<String>,
}

impl Tally {
    fn tie(&mut self, points: i32, evidence: String) {
        self.ties += 1;
        self.hint(points, evidence);
    }

    fn hint(&mut self, points: i32, evidence: String) {
        self.points += points;
        self.evidence.push(evidence);
    }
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

    /// The grants that let it update the held object.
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
            tally.tie(2, format!("it holds the Lease {}", held_lease.name));
        }
        if writing.is_empty() && !self.has_lost_its_rights(workload, &rights, &mut tally) {
            return None;
        }
        if tally.ties == 0 {
            return None;
        }
        self.rank(workload, &rights, !writing.is_empty(), &mut tally);
        let grants = writing.iter().map(|grant| (grant.binding.clone(), grant.role.clone())).collect();
        let certain = tally.ties > 1 && self.rbac.unseen.is_empty();
        Some((
            tally.points,
            Candidate {
                workload: workload.object.clone(),
                account: workload.account().into(),
                grants,
                leases,
                evidence: tally.evidence,
                certain,
            },
        ))
    }

    /// All drivers run the same sidecars with the same rights, so only the driver's name tells them apart.
    fn as_csi_driver(&self, workload: &Workload, driver: &str, writing: &[&Grant], tally: &mut Tally) {
        let mentions = |word: &str| workload.all_names().chain([workload.namespace()]).any(|name| name.contains(word));
        let telling: Vec<&str> = words(driver).filter(|word| is_distinctive(word)).collect();
        let sidecar = self.catalogued_as(workload).is_some()
            || self.identity.managers.iter().any(|(manager, _)| workload.mentions(manager));
        if telling.first().is_some_and(|word| mentions(word)) && (sidecar || (mentions("csi") && !writing.is_empty())) {
            let matched = telling.iter().filter(|word| mentions(word)).map(|_| 2).sum();
            tally.tie(matched, format!("it is named after the driver {driver}"));
            if sidecar {
                tally.tie(5, "it runs the sidecar that removes this finalizer".to_owned());
            }
        }
    }

    /// How well it fits a name that the catalogue gives.
    pub fn catalogued_as(&self, workload: &Workload) -> Option<i32> {
        let fit = |known: &String| match () {
            () if workload.object.name == *known => Some(7),
            () if workload.object.name.ends_with(&format!("-{known}")) => Some(6),
            () if workload.own_names().chain(workload.programs()).any(|name| has_phrase(name, known)) => Some(4),
            () => None,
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
        if let Some((points, entry)) = self.catalogued_as(workload).zip(self.identity.entry()) {
            tally.tie(points, format!("it has the name that {} gives its controller", entry.project));
        }
        if let Some(project) = self
            .identity
            .project()
            .filter(|project| workload.mentions(project) || has_phrase(workload.namespace(), project))
        {
            tally.tie(if workload.mentions(project) { 2 } else { 1 }, format!("it is named after {project}"));
        }
        // Whoever created the object owns the finalizers that came with it, and need not serve them.
        match self.identity.telling_managers().find(|(manager, _)| Self::is_manager(workload, manager)) {
            Some((manager, true)) if is_deployer(manager) => {}
            Some((manager, created)) => {
                tally.tie(if *created { 1 } else { 4 }, format!("it wrote the finalizer, as {manager}"))
            }
            None => {}
        }
    }

    fn by_rights(&self, workload: &Workload, writing: &[&Grant], groups: &HashSet<&str>, tally: &mut Tally) {
        let (identity, resource) = (self.identity, self.resource());
        let specific = writing.iter().any(|grant| self.write_access(grant) == Access::Specific);
        if specific && !resource.is_built_in() && (tally.ties > 0 || !self.is_somebody_elses(workload, groups)) {
            tally.tie(4, format!("its ServiceAccount may update {}", resource.qualified()));
        }
        // With no project's name to go by, the finalizer's other words are all that there is.
        let nameless = identity.project().is_none() && identity.entry().is_none() && !identity.written_by_hand();
        let word = identity.own_words(resource).find(|word| workload.own_names().any(|own| has_phrase(own, word)));
        if let Some(word) = word.filter(|_| nameless && specific && resource.is_built_in()) {
            tally.tie(2, format!("it may update {}, and has {word} in its name", resource.qualified()));
        }
        let catalogued =
            |group: &str| identity.entry().is_some_and(|entry| entry.groups.iter().any(|known| known == group));
        let kin = groups.iter().copied().filter(|group| {
            *group != resource.group && (catalogued(group) || identity.kinship(group) > Kinship::Unrelated)
        });
        // Where the controller may be hosted, a neighbour that shares its API groups is no stand-in for it.
        let neighbour = tally.ties == 0
            && identity.entry().is_some_and(|entry| entry.runs == Runs::MaybeHosted && !entry.workloads.is_empty());
        match kin.min_by_key(|group| (std::cmp::Reverse(identity.kinship(group)), *group)) {
            Some(group)
                if !neighbour
                    && (resource.is_built_in() || identity.kinship(group) > identity.kinship(&resource.group)) =>
            {
                tally.tie(3, format!("its ServiceAccount may update the API group {group}"));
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
            rbac::access(role.body().list("/rules"), self.resource(), "", WRITE) == Access::Specific
                && named_alike(role)
                && !for_people(role)
        })
    }

    /// A workload that may not write the object needs more than a name to be its controller.
    fn has_lost_its_rights(&self, workload: &Workload, rights: &Rights<'_>, tally: &mut Tally) -> bool {
        let (identity, resource, groups) = (self.identity, self.resource(), &rights.groups);
        let native = self.is_native();
        if let Some(role) = (native || tally.ties > 0).then(|| self.lost_role(workload)).flatten() {
            tally.tie(4, format!("{role}, which nothing binds, is named after it and allows the update"));
            return true;
        }
        let has_other_rights = |subresource, verbs| rights.access(resource, subresource, verbs) == Access::Specific;
        if native
            && (has_other_rights("status", WRITE)
                || has_other_rights("finalizers", WRITE)
                || has_other_rights("", WRITE))
        {
            tally.tie(3, format!("it keeps other rights to write {}", resource.qualified()));
            return true;
        }
        let serves_that_group = groups.iter().any(|group| identity.kinship(group) == Kinship::SameGroup);
        let wrote_it =
            identity.telling_managers().any(|(manager, created)| !created && Self::is_manager(workload, manager));
        let runs_as_manager =
            identity.managers.iter().any(|(manager, _)| workload.commands().any(|command| command == manager));
        let is_side_role = SIDE_ROLES.iter().any(|role| has_phrase(&workload.object.name, role));
        // With grants on other custom types only, it is a sibling from the same maker.
        let unclaimed = groups.is_empty()
            && !is_side_role
            && (tally.ties > 1 || runs_as_manager || (native && has_other_rights("", READ)));
        let catalogued = self.catalogued_as(workload).is_some_and(|points| points > 4) && identity.driver.is_none();
        serves_that_group
            || unclaimed
            || catalogued
            || (wrote_it && (tally.ties > 1 || groups.is_empty()) && identity.driver.is_none())
    }

    fn rank(&self, workload: &Workload, rights: &Rights<'_>, may_write: bool, tally: &mut Tally) {
        let (resource, name) = (self.resource(), &workload.object.name);
        let writes = |subresource| rights.access(resource, subresource, WRITE) == Access::Specific;
        // What a webhook adds in admission has no manager, so one that is the manager also reconciles.
        let reconciling_webhook = has_phrase(name, "webhook")
            && self.identity.managers.iter().any(|(manager, _)| has_phrase(manager, "webhook"));
        let named_for = |word: &str| is_distinctive(word) && has_phrase(name, word);
        let names_kind = named_for(&resource.kind)
            || named_for(&resource.plural)
            || resource.group.split('.').next().is_some_and(named_for);
        let is_plain_manager =
            |(manager, _): &(_, _)| workload.own_names().chain(workload.commands()).any(|own| own == manager);
        let signals = [
            (may_write, 3),
            (writes("status"), 1),
            (writes("finalizers"), 1),
            (!resource.is_built_in() && names_kind, 2),
            (self.identity.managers.iter().any(is_plain_manager), 1),
            (MAIN_ROLES.iter().any(|role| has_phrase(name, role)), 1),
            (reconciling_webhook, 3),
            (!reconciling_webhook && SIDE_ROLES.iter().any(|role| has_phrase(name, role)), -4),
        ];
        tally.points += signals.iter().filter(|(seen, _)| *seen).map(|(_, points)| points).sum::<i32>();
        if let Some(package) = self.definition.and_then(|definition| workload.installed_with(definition)) {
            tally.hint(2, format!("it came with the CRD, in {package}"));
        }
    }
}
