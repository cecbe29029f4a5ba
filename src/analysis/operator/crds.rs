//! Which CRDs are an operator's.
//!
//! A CRD is the operator's if its chart ships it, it has the operator's own labels, or attribution
//! is certain that the operator is the controller of its objects. So is the only candidate that has
//! the project's name and may write the type's status. A right to use the type is not enough.
//!
//! If another installation has any of those ties too, may write the type's status, or is a
//! copy of this operator, the CRD is shared.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::StayReason;
use super::census::{Census, WorkloadGroup, release_of, rules_to_update};
use super::identity::{stems, telling_words};
use super::parts::{LabelTie, Parts};
use crate::analysis::{ReleaseName, Request, release};
use crate::api::{Depth, Json, Obj, Object, Resource, Type};
use crate::attribution::{Candidate, Controller, owner_domain};
use crate::catalogue;
use crate::model::{has_third_party_finalizer, is_third_party};
use crate::snapshot::Filter;

/// How many objects of a type are asked for their controllers in each namespace.
const MOST_SAMPLES: usize = 3;

/// How surely a CRD is one installation's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CrdTie {
    None,
    Likely,
    Certain,
}

impl<'c> Census<'c> {
    /// Whether the installation has, or may be the controller for, a CRD of this API group.
    pub fn serves_group(&self, own: &WorkloadGroup<'c>, api_group: &str) -> bool {
        if self.context.view.discovery().in_group(api_group).is_empty() {
            return false;
        }
        let crds = self
            .context
            .view
            .list_at(Type::CRD, None, Filter::All, Depth::Cached)
            .items;
        let mut crds = crds.iter().filter(|crd| group_of(crd) == api_group);
        crds.any(|crd| {
            let controllers = self.controllers_of_type(crd);
            let tie = |group: &WorkloadGroup<'c>| self.crd_tie(group, crd, &controllers);
            tie(own) != CrdTie::None && self.rivals_of(own).all(|rival| tie(rival) <= tie(own))
        })
    }

    fn crd_tie(&self, group: &WorkloadGroup<'c>, crd: &Obj, controllers: &[Candidate]) -> CrdTie {
        let is_shipped = (group.release.is_some() && release_of(crd) == group.release)
            || group
                .record
                .is_some_and(|record| record.crds.contains(&crd.name));
        let mut own = controllers
            .iter()
            .filter(|it| group.workloads.contains(&it.workload));
        let is_only_candidate = !controllers.is_empty() && own.clone().count() == controllers.len();
        let acts_as_controller = || {
            let project = telling_words(owner_domain(group_of(crd))).next();
            project.is_some_and(|it| stems(&group.workloads, &group.labels).contains(it))
                && self
                    .context
                    .defined_by(crd)
                    .is_some_and(|it| may_write_status(group, it))
        };
        let is_controller =
            own.clone().any(|it| it.certain) || (is_only_candidate && acts_as_controller());
        let labels = self.label_tie(group, crd);
        if is_shipped || is_controller || matches!(labels, LabelTie::Own) {
            CrdTie::Certain
        } else if !matches!(labels, LabelTie::None) || own.next().is_some() {
            CrdTie::Likely
        } else {
            CrdTie::None
        }
    }

    /// The candidates for the controller of the type itself, and for the type's own finalizers on
    /// its objects. Another project's finalizer says nothing of whose type it is.
    fn controllers_of_type(&self, crd: &Obj) -> Vec<Candidate> {
        let context = self.context;
        let Some(resource) = context.defined_by(crd) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        let mut ask = |object: &Obj, finalizer: &str| {
            let attribution = context
                .attributions
                .of(context.view, object, finalizer, None);
            let clues = &attribution.clues;
            let is_types_own = clues.is_framework()
                || clues.is_known_group(&resource.group)
                || clues
                    .domain
                    .as_deref()
                    .is_none_or(|domain| owner_domain(domain) == owner_domain(&resource.group));
            if let (true, Controller::Workloads(candidates)) =
                (is_types_own, &attribution.controller)
            {
                found.extend(candidates.iter().cloned());
            }
        };
        let mut instances = context.instances(crd).0.items;
        let any: Obj = Object::named(resource, None, "").into();
        ask(instances.first().unwrap_or(&any), &resource.group);
        // The catalogue knows a project's controller, whether or not an object has its finalizer.
        let entries = catalogue::entries()
            .iter()
            .filter(|it| it.groups.iter().any(|it| *it == resource.group));
        for finalizer in entries
            .flat_map(|entry| &entry.names)
            .filter(|it| !it.contains('*'))
        {
            if catalogue::find(finalizer, resource).is_some_and(|it| !it.workloads.is_empty()) {
                ask(&any, finalizer);
            }
        }
        instances.retain(|object| !object.finalizers.is_empty());
        let samples = instances
            .chunk_by(|a, b| a.namespace == b.namespace)
            .flat_map(|alike| alike.iter().take(MOST_SAMPLES));
        for object in samples {
            for finalizer in object
                .finalizers
                .iter()
                .filter(|name| is_third_party(object, name))
            {
                ask(object, finalizer);
            }
        }
        found
    }
}

impl<'p, 'c> Parts<'p, 'c> {
    /// Adds the operator's CRDs and their objects, or without `--crds` lists the CRDs as staying.
    pub fn add_crds(&mut self, request: &Request, with_crds: bool) -> anyhow::Result<()> {
        let listing = self
            .context
            .view
            .list_at(Type::CRD, None, Filter::All, Depth::Cached);
        self.note_unseen(listing.unseen);
        let mut own = Vec::new();
        for crd in &listing.items {
            let resource = self.context.defined_by(crd);
            let may_write = resource.is_some_and(|it| may_update(self.own, it, None));
            if !may_write
                && self.census.crd_tie(self.own, crd, &[]) == CrdTie::None
                && !resource.is_some_and(|it| may_write_status(self.own, it))
            {
                continue;
            }
            let controllers = self.census.controllers_of_type(crd);
            let tie = self.census.crd_tie(self.own, crd, &controllers);
            let is_akin = resource.is_some_and(|it| may_write_status(self.own, it))
                || (may_write && self.has_kindred_word(owner_domain(group_of(crd))));
            if tie == CrdTie::None && !is_akin {
                continue;
            }
            let rivals = self.rivals_for(crd, &controllers, may_write);
            if tie == CrdTie::None && !rivals.is_empty() && !self.has_kindred_word(group_of(crd)) {
                continue;
            }
            if let Some(rival) = rivals.iter().find_map(|rival| rival.workloads.first()) {
                self.leave(crd, StayReason::Shared(rival.clone()));
                if let Some(resource) = resource.filter(|_| with_crds && tie != CrdTie::None) {
                    self.take_objects_served_alone(crd, resource, &rivals);
                }
            } else if tie != CrdTie::Certain || !crd.owners.is_empty() {
                self.leave(crd, StayReason::Likely);
            } else if !may_write && self.is_served_from_outside(crd, &controllers) {
                self.leave(crd, StayReason::ServedFromOutside);
            } else if with_crds {
                own.push(crd);
            } else {
                self.leave(crd, StayReason::Crd);
            }
        }
        self.add_releases_of_crds(request, &own)?;
        for crd in own {
            match self.other_release_of(crd) {
                Some(release) => self.leave(crd, StayReason::OfRelease(release)),
                None => self.take_with_objects(crd),
            }
        }
        Ok(())
    }

    /// Whether the type's objects have a finalizer, though no workload can be their controller.
    fn is_served_from_outside(&self, crd: &Obj, controllers: &[Candidate]) -> bool {
        self.own.has_rights()
            && controllers.is_empty()
            && self
                .instances_of(crd)
                .iter()
                .any(|it| has_third_party_finalizer(it))
    }

    /// The other installations that ship or serve the type. Where this operator may not even update
    /// the type, any candidate for its controller serves it.
    fn rivals_for(
        &self,
        crd: &Obj,
        controllers: &[Candidate],
        may_write: bool,
    ) -> Vec<&'p WorkloadGroup<'c>> {
        let enough = if may_write {
            CrdTie::Certain
        } else {
            CrdTie::Likely
        };
        let resource = self.context.defined_by(crd);
        let serves = |rival: &WorkloadGroup<'_>, resource: &Arc<Resource>| {
            may_write_status(rival, resource)
                || (rival.has_copy_of(self.own) && may_update(rival, resource, None))
        };
        let rivals = self
            .census
            .rivals_of(self.own)
            .filter(|rival| rival.has_rights());
        rivals
            .filter(|rival| {
                self.census.crd_tie(rival, crd, controllers) >= enough
                    || resource.is_some_and(|resource| serves(rival, resource))
            })
            .collect()
    }

    /// Copies of an operator that each watch one namespace share the CRD, and not its objects.
    fn take_objects_served_alone(
        &mut self,
        crd: &Obj,
        resource: &Resource,
        rivals: &[&WorkloadGroup<'_>],
    ) {
        if self.spared.protection_of(crd).is_some()
            || !rivals.iter().all(|it| it.has_copy_of(self.own))
        {
            return;
        }
        for object in self.instances_of(crd) {
            let may_serve =
                |group: &WorkloadGroup<'_>| may_update(group, resource, object.namespace());
            if may_serve(self.own)
                && !rivals.iter().any(|rival| may_serve(rival))
                && object.controller().is_none()
            {
                self.take(&object);
            }
        }
    }

    /// Many projects have a second chart for their CRDs. A release that has nothing else is a part
    /// of the installation.
    fn add_releases_of_crds(&mut self, request: &Request, own: &[&Obj]) -> anyhow::Result<()> {
        let mut by_release: BTreeMap<ReleaseName, Vec<&Obj>> = BTreeMap::new();
        for crd in own {
            if let Some(name) = self.other_release_of(crd) {
                by_release.entry(name).or_default().push(crd);
            }
        }
        for (name, crds) in by_release {
            let found = release::resolve(self.context, request, &name)?;
            let has_nothing_else = found.releases.iter().all(|release| {
                let mut objects = release.members.iter().chain(&release.kept);
                objects.all(|it| crds.contains(&it) || release.records.contains(it))
            });
            if has_nothing_else && found.gaps.is_empty() {
                self.add_release(found, request)?;
            }
        }
        Ok(())
    }

    /// An object that has a controlling owner goes with that or with the CRD. If it were deleted
    /// by itself, it would be created again.
    fn take_with_objects(&mut self, crd: &Obj) {
        self.take(crd);
        if self.spared.protection_of(crd).is_some() {
            return;
        }
        for object in self.instances_of(crd) {
            if object.controller().is_none() {
                self.take(&object);
            } else {
                self.count_as_going(&object);
            }
        }
    }

    /// The impact has the gap, if they cannot be listed.
    fn instances_of(&self, crd: &Obj) -> Vec<Obj> {
        self.context.instances(crd).0.items
    }
}

fn group_of(crd: &Obj) -> &str {
    crd.name.split_once('.').map_or("", |(_, group)| group)
}

/// `None` stands for any namespace.
fn may_update(group: &WorkloadGroup<'_>, resource: &Resource, namespace: Option<&str>) -> bool {
    group
        .rights
        .iter()
        .any(|rights| !rights.grants_to_update(resource, namespace).is_empty())
}

/// Whether a rule spells out the type's status, which only a controller of the type writes.
fn may_write_status(group: &WorkloadGroup<'_>, resource: &Resource) -> bool {
    let status = format!("{}/status", resource.plural);
    group.rights.iter().flat_map(rules_to_update).any(|rule| {
        rule.texts("/apiGroups").any(|it| it == resource.group)
            && rule.texts("/resources").any(|it| it == status)
    })
}
