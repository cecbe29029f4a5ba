//! Workloads whose rights or names make them look like a finalizer's controller, though they have
//! other work.

use super::clues::DomainRelation;
use super::names::{has_phrase, is_deploy_tool, is_distinctive, words};
use super::rbac::{Access, Grant, READ, Rights, WRITE};
use super::score::Scorer;
use super::workload::Workload;
use crate::api::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookalike {
    /// The workload uses the type, and controls unrelated ones.
    Client,
    /// The workload serves other types of the same API group.
    Sibling,
    /// The workload is shown to be another part of the same project.
    OtherComponent,
    /// The workload is another installation, which serves its own namespace alone.
    OtherCopy,
    /// The workload's rights lie in other namespaces. It serves those, or has lost its binding in
    /// this one.
    BoundElsewhere,
}

impl Scorer<'_> {
    pub fn lookalike(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let (clues, resource) = (self.clues, self.resource());
        if clues.driver.is_some() {
            return None;
        }
        if let Some(elsewhere) = self.bound_elsewhere(workload, rights) {
            return Some(elsewhere);
        }
        let wrote_it = clues
            .program_managers()
            .any(|(manager, _)| Self::is_manager(workload, manager));
        let relation = clues.relation_to(&resource.group);
        if wrote_it || self.catalogued_as(workload).is_some() {
            None
        } else if self.is_other_product(workload, rights) || self.only_hands_rights_on(rights) {
            Some(Lookalike::OtherComponent)
        } else if resource.is_built_in() || relation == DomainRelation::Unrelated {
            None
        } else if self.is_client(workload, rights) {
            Some(Lookalike::Client)
        } else if self.lacks_add_on_name(workload) {
            Some(Lookalike::OtherComponent)
        } else if relation == DomainRelation::SameGroup {
            self.serves_other_types(workload, rights)
        } else {
            None
        }
    }

    fn bound_elsewhere(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let resource = self.resource();
        if !resource.namespaced || self.access(workload, rights) > Access::None {
            return None;
        }
        let writes = |grant: &&Grant| self.query.write_access(grant) == Access::Specific;
        let writing: Vec<&Grant> = rights.all.iter().copied().filter(writes).collect();
        let mut cluster_wide = rights
            .all
            .iter()
            .filter(|grant| grant.binding.namespace.is_none());
        // A controller that watches every namespace, or whose ClusterRole lies unbound, has lost a
        // right.
        if writing.is_empty()
            || cluster_wide.any(|grant| grant.access(resource, "", READ) == Access::Specific)
            || self
                .unbound_role_of(workload)
                .is_some_and(|role| role.namespace.is_none())
        {
            return None;
        }
        // Most controllers may write some built-in types at home, such as ConfigMaps for leader
        // election.
        let is_kin = |group| {
            self.clues.relation_to(group) > DomainRelation::Unrelated
                || self.clues.is_known_group(group)
        };
        let is_its_work = !resource.is_built_in()
            || writing
                .iter()
                .any(|grant| grant.custom_groups(|_| true).any(is_kin));
        let at_home = writing
            .iter()
            .all(|grant| grant.binding.namespace == workload.object.namespace);
        Some(if at_home && is_its_work {
            Lookalike::OtherCopy
        } else {
            Lookalike::BoundElsewhere
        })
    }

    /// The catalogue knows the controller's names and API groups, and this workload has other ones.
    fn is_other_product(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let clues = self.clues;
        let is_the_controllers = |group: &&str| {
            *group == self.resource().group
                || clues.is_known_group(group)
                || clues.relation_to(group) == DomainRelation::SameGroup
        };
        clues
            .entry()
            .is_some_and(|entry| !entry.workloads.is_empty() && !entry.groups.is_empty())
            && !rights.groups.is_empty()
            && !rights.groups.iter().any(is_the_controllers)
            && self.leases_of(workload).is_empty()
    }

    /// An operator that installs other controllers must itself hold every right that it binds to
    /// them. It is told from them where the catalogue and the finalizer's manager agree on another
    /// program.
    fn only_hands_rights_on(&self, rights: &Rights<'_>) -> bool {
        let known = self.clues.known_workloads();
        let is_known = |manager: &str| known.iter().any(|name| has_phrase(manager, name));
        let bindings = self.view.discovery().find(Type::ROLE_BINDING);
        self.clues
            .program_managers()
            .any(|(manager, created)| !created && is_known(manager))
            && bindings.is_some_and(|bindings| {
                rights.access(bindings, "", &["create"]) == Access::Specific
            })
    }

    fn is_client(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        if self.access(workload, rights) == Access::None
            || rights.control(self.resource()) > Access::None
        {
            return false;
        }
        let controlled = rights.controlled_groups();
        let is_home = |group: &&str| {
            *group == self.resource().group || Some(*group) == self.clues.domain.as_deref()
        };
        !controlled.iter().any(is_home)
            && controlled
                .iter()
                .any(|group| self.clues.relation_to(group) == DomainRelation::Unrelated)
            && !self.is_tied_by_name(workload)
            && self.leases_of(workload).is_empty()
    }

    fn serves_other_types(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let resource = self.resource();
        let writes_it = rights
            .control(resource)
            .max(rights.access(resource, "", WRITE))
            == Access::Specific;
        if writes_it
            || !rights.groups.contains(resource.group.as_str())
            || self.unbound_role_of(workload).is_some()
        {
            return None;
        }
        let controlled = rights.controlled_groups();
        if !controlled.is_empty()
            && !controlled.contains(resource.group.as_str())
            && self.access(workload, rights) == Access::None
        {
            return Some(Lookalike::OtherComponent);
        }
        // A controller whose role has lost one verb still watches the type.
        let may_be_it = rights.access(resource, "", READ) > Access::None
            || !self.leases_of(workload).is_empty();
        (!may_be_it || self.is_named_otherwise(workload)).then_some(Lookalike::Sibling)
    }

    /// Whether the workload lacks the add-on's name: `audit` in `audit.acme.example`, catalogued
    /// for `acme-audit`.
    fn lacks_add_on_name(&self, workload: &Workload) -> bool {
        let (domain, known) = (
            self.clues.domain.as_deref().unwrap_or_default(),
            self.clues.known_workloads(),
        );
        let is_name = |word: &&str| {
            has_phrase(domain, word) && known.iter().all(|name| has_phrase(name, word))
        };
        let names: Vec<&str> = self
            .clues
            .distinctive_words(self.resource())
            .filter(is_name)
            .collect();
        !known.is_empty() && !names.is_empty() && !names.iter().any(|name| workload.hints_at(name))
    }

    /// Whether the catalogue or the finalizer's writer names a program that the workload is not.
    pub fn is_named_otherwise(&self, workload: &Workload) -> bool {
        let clues = self.clues;
        // Whoever created the object may only have brought the finalizer along.
        let serves = |manager: &str, created: bool| {
            !is_deploy_tool(manager)
                && (!created
                    || clues
                        .project()
                        .is_some_and(|name| has_phrase(manager, name)))
        };
        !clues.known_workloads().is_empty()
            || clues.program_managers().any(|(manager, created)| {
                serves(manager, *created)
                    && !words(manager).any(|word| is_distinctive(word) && workload.mentions(word))
            })
    }
}
