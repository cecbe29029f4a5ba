//! Recognises workloads whose rights or names make them look like a finalizer's controller,
//! although they have other work.
//!
//! For example, a blog operator may create and update Databases without being their controller. It
//! may write the status of its own Sites, but not the status of a Database. If it were taken for
//! the controller, the report would send the user to the wrong logs after the real one was
//! uninstalled.
//!
//! A lookalike is never a candidate. `possible.rs` decides whether it is ruled out altogether.

use super::clues::DomainRelation;
use super::names::{has_phrase, is_deploy_tool, is_distinctive, words};
use super::rbac::{Access, Grant, READ, Rights, WRITE};
use super::score::Scorer;
use super::workload::Workload;
use crate::api::Type;

/// What a workload does, if it is not the finalizer's controller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookalike {
    /// The workload uses the held object's type, and is the controller of unrelated types.
    Client,
    /// The workload serves other types of the same API group.
    Sibling,
    /// The workload is shown to be another part of the same project.
    OtherComponent,
    /// The workload has only rights, and another name than the finalizer's field manager.
    Bystander,
    /// The workload is another installation, which serves another namespace or CSI driver alone.
    OtherCopy,
    /// The workload may update the type only in other namespaces. Either it serves only those, or
    /// it has lost its binding in the held object's namespace.
    BoundElsewhere,
}

impl Scorer<'_> {
    /// Which kind of lookalike the workload is, or `None` if nothing shows that it has other work.
    pub fn lookalike(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let clues = self.clues;
        let resource = self.resource();
        if let Some(driver) = &self.query.driver {
            let is_copy = self.leads_other_driver(workload, driver);
            return is_copy.then_some(Lookalike::OtherCopy);
        }
        if let Some(elsewhere) = self.bound_elsewhere(workload, rights) {
            return Some(elsewhere);
        }
        let wrote_finalizer = clues
            .program_managers()
            .any(|manager| Self::is_manager(workload, &manager.name));
        let relation = clues.relation_to(&resource.group);
        if wrote_finalizer || self.catalogued_as(workload).is_some() {
            None
        } else if self.is_other_product(workload, rights) || self.only_grants_rights(rights) {
            Some(Lookalike::OtherComponent)
        } else if resource.is_built_in() || relation == DomainRelation::Unrelated {
            None
        } else if self.is_client(workload, rights) {
            Some(Lookalike::Client)
        } else if self.lacks_add_on_name(workload) {
            Some(Lookalike::OtherComponent)
        } else if let Some(bystander) = self.bystander(workload, rights) {
            Some(bystander)
        } else if relation == DomainRelation::SameGroup {
            self.serves_other_types(workload, rights)
        } else {
            None
        }
    }

    /// Recognises a workload that may update the held object's type, but only in other namespaces.
    fn bound_elsewhere(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let resource = self.resource();
        if !resource.namespaced || self.access(workload, rights) > Access::None {
            return None;
        }
        let allows_update = |grant: &&Grant| self.query.write_access(grant) == Access::Specific;
        let writing: Vec<&Grant> = rights.all.iter().copied().filter(allows_update).collect();
        let mut cluster_wide = rights
            .all
            .iter()
            .filter(|grant| grant.binding.namespace.is_none());
        // A workload that watches the type in every namespace, or whose ClusterRole is unbound, is
        // not confined on purpose. It is a controller that has lost a right.
        if writing.is_empty()
            || cluster_wide.any(|grant| grant.access(resource, "", READ) == Access::Specific)
            || self
                .unbound_role_of(workload)
                .is_some_and(|role| role.namespace.is_none())
        {
            return None;
        }
        // Most controllers may write some built-in types in their own namespace, such as ConfigMaps
        // for leader election. That alone does not make one a copy of this controller.
        let is_related =
            |group| self.clues.is_related_to(group) || self.clues.is_known_group(group);
        let is_its_work = !resource.is_built_in()
            || writing
                .iter()
                .any(|grant| grant.custom_groups(|_| true).any(is_related));
        let is_confined_on_purpose = writing.iter().all(|grant| {
            let bound_in = grant.binding.namespace().unwrap_or_default();
            bound_in == workload.namespace() || workload.is_dedicated_to(bound_in)
        });
        Some(if is_confined_on_purpose && is_its_work {
            Lookalike::OtherCopy
        } else {
            Lookalike::BoundElsewhere
        })
    }

    /// Whether the catalogue knows the controller's names and API groups, while this workload
    /// writes only in other groups and holds none of the controller's Leases.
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

    /// Whether the workload seems to have its rights only in order to grant them. Kubernetes
    /// requires an operator that installs other controllers to have every right that it binds to
    /// them. Such an operator may create RoleBindings, while the catalogue and the finalizer's
    /// field manager agree that the controller is another program.
    fn only_grants_rights(&self, rights: &Rights<'_>) -> bool {
        let known = self.clues.known_workloads();
        let is_known = |manager: &str| known.iter().any(|name| has_phrase(manager, name));
        let bindings = self.view.discovery().find(Type::ROLE_BINDING);
        self.clues
            .program_managers()
            .any(|manager| !manager.may_have_copied && is_known(&manager.name))
            && bindings.is_some_and(|bindings| {
                rights.access(bindings, "", &["create"]) == Access::Specific
            })
    }

    /// Whether the workload may update the type, controls unrelated API groups, and has neither the
    /// controller's name nor its Lease. Generated RBAC often lets a client write the type's status
    /// too. Such a workload is a client only if it is named after one of those groups.
    fn is_client(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        if self.access(workload, rights) == Access::None
            || self.is_connected_by_name(workload)
            || !self.leases_of(workload).is_empty()
        {
            return false;
        }
        if rights.control(self.resource()) > Access::None {
            return self.is_operator_of_other_group(workload, rights);
        }
        let controlled = rights.controlled_groups();
        let is_own_group = |group: &&str| {
            *group == self.resource().group || Some(*group) == self.clues.domain.as_deref()
        };
        !controlled.iter().any(is_own_group)
            && controlled
                .iter()
                .any(|group| self.clues.relation_to(group) == DomainRelation::Unrelated)
    }

    /// Recognises a workload that writes other types in the held object's API group, but not the
    /// held object's type.
    fn serves_other_types(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let resource = self.resource();
        let writes_type = rights
            .control(resource)
            .max(rights.access(resource, "", WRITE))
            == Access::Specific;
        if writes_type
            || !rights.groups.contains(resource.group.as_str())
            || self.unbound_role_of(workload).is_some()
        {
            return None;
        }
        let controlled = rights.controlled_groups();
        let has_other_work = (!controlled.is_empty()
            && !controlled.contains(resource.group.as_str()))
            || self.is_operator_of_other_group(workload, rights);
        if has_other_work && self.access(workload, rights) == Access::None {
            return Some(Lookalike::OtherComponent);
        }
        // A controller whose role has lost one verb still watches the type.
        let may_be_controller = rights.access(resource, "", READ) > Access::None
            || !self.leases_of(workload).is_empty();
        (!may_be_controller || self.is_named_otherwise(workload)).then_some(Lookalike::Sibling)
    }

    /// Whether the finalizer is an add-on's, and the workload lacks that add-on's name. The name is
    /// a word that the finalizer's domain shares with all the catalogue's workloads: `audit` for
    /// the domain `audit.acme.example` and the workload `acme-audit`.
    fn lacks_add_on_name(&self, workload: &Workload) -> bool {
        let domain = self.clues.domain.as_deref().unwrap_or_default();
        let known = self.clues.known_workloads();
        let is_add_on_name = |word: &&str| {
            has_phrase(domain, word) && known.iter().all(|name| has_phrase(name, word))
        };
        let names: Vec<&str> = self
            .clues
            .distinctive_words(self.resource())
            .filter(is_add_on_name)
            .collect();
        !known.is_empty() && !names.is_empty() && !names.iter().any(|name| workload.hints_at(name))
    }

    /// Whether the catalogue gives names for the controller, or the finalizer's field manager names
    /// a program that this workload is not.
    pub fn is_named_otherwise(&self, workload: &Workload) -> bool {
        let clues = self.clues;
        // Whoever created the object may only have copied the finalizer. Such a manager counts as
        // the controller only if it has the project's name.
        let has_projects_name = |name: &str| {
            clues
                .project()
                .is_some_and(|project| has_phrase(name, project))
        };
        let is_this_workload =
            |name: &str| words(name).any(|word| is_distinctive(word) && workload.mentions(word));
        let has_other_manager = || {
            clues
                .program_managers()
                .filter(|manager| !is_deploy_tool(&manager.name))
                .filter(|manager| !manager.may_have_copied || has_projects_name(&manager.name))
                .any(|manager| !is_this_workload(&manager.name))
        };
        !clues.known_workloads().is_empty() || has_other_manager()
    }
}
