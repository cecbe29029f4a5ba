//! What a finalizer and the object that it sits on say about its controller, as names to compare
//! with.

use std::hash::{Hash, Hasher};

use super::names::{
    applies_finalizer_of_others, has_phrase, is_cli_tool, is_deploy_tool, is_distinctive,
    is_distribution, names_a_program, owner_domain, words,
};
use crate::api::{Json, Name, Object, Resource, Type};
use crate::catalogue::CatalogueEntry;

pub struct FinalizerClues {
    pub finalizer: Name,
    /// The domain of the controller that the spec names, or else the finalizer's, or else the
    /// object's API group.
    pub domain: Option<String>,
    /// The project's name: `acme` in `db.acme.example`.
    project: Option<String>,
    /// The field managers that own the finalizer, and whether each may have brought it along in a
    /// manifest.
    pub managers: Vec<(Name, bool)>,
    /// The CSI driver, where the finalizer is one of its sidecars'.
    pub driver: Option<String>,
    pub in_metadata: bool,
    /// Whether the object says who its controller is, as a GatewayClass does.
    pub is_named_in_spec: bool,
    entry: Option<&'static CatalogueEntry>,
}

impl PartialEq for FinalizerClues {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for FinalizerClues {}

impl Hash for FinalizerClues {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DomainRelation {
    Unrelated,
    /// `backup.acme.example` and `db.acme.example`.
    SameOwner,
    /// The domain is that group, or lies under it.
    SameGroup,
}

impl FinalizerClues {
    pub(super) fn new(
        held: &Object,
        finalizer: &str,
        entry: Option<&'static CatalogueEntry>,
    ) -> Self {
        let domain_of = |name: &str| {
            name.split('/')
                .next()
                .filter(|domain| domain.contains('.'))
                .map(str::to_lowercase)
        };
        let in_spec = named_in_spec(held, finalizer).and_then(domain_of);
        let group = (!held.resource.is_built_in()).then(|| held.resource.group.to_string());
        let domain = in_spec.clone().or(domain_of(finalizer)).or(group.clone());
        // A library's domain names the library's maker, not the operator's.
        let home = if in_spec.is_none() && entry.is_some_and(|entry| entry.framework) {
            &group
        } else {
            &domain
        };
        let project = home
            .as_deref()
            .and_then(|home| owner_domain(home).split('.').next());
        let owners = held
            .managed_fields
            .iter()
            .filter(|writer| writer.finalizers.iter().any(|name| name == finalizer));
        let only_applies =
            |manager: &str| entry.is_none() && applies_finalizer_of_others(manager, finalizer);
        Self {
            finalizer: finalizer.into(),
            project: project
                .filter(|name| is_distinctive(name))
                .map(str::to_owned),
            domain,
            managers: owners
                .map(|owner| {
                    (
                        owner.manager.clone(),
                        owner.owns_content || only_applies(&owner.manager),
                    )
                })
                .collect(),
            driver: csi_driver(held, finalizer),
            in_metadata: held.has_finalizer(finalizer),
            is_named_in_spec: in_spec.is_some(),
            entry,
        }
    }

    /// The other fields follow from these and the object's type.
    fn key(&self) -> impl Eq + Hash {
        (
            &self.finalizer,
            &self.domain,
            &self.managers,
            &self.driver,
            [self.in_metadata, self.is_named_in_spec],
        )
    }

    pub fn entry(&self) -> Option<&'static CatalogueEntry> {
        self.entry
    }

    /// Whether the string comes from a library, so that its domain says nothing of the operator.
    pub fn is_framework(&self) -> bool {
        !self.is_named_in_spec && self.entry.is_some_and(|entry| entry.framework)
    }

    pub fn project(&self) -> Option<&str> {
        self.project.as_deref().filter(|_| self.driver.is_none())
    }

    /// The words in the finalizer that could name a program. Words that repeat the object's type
    /// are left out.
    pub fn distinctive_words(&self, resource: &Resource) -> impl Iterator<Item = &str> {
        words(&self.finalizer).filter(|word| {
            !self.is_framework()
                && word.len() > 2
                && is_distinctive(word)
                && !resource.is_spelt_like(word)
                && !has_phrase(&resource.group, word)
        })
    }

    /// The names under which the catalogue knows its controller.
    pub fn known_workloads(&self) -> &'static [String] {
        self.entry().map_or(&[], |entry| &entry.workloads)
    }

    /// Whether the catalogue gives this API group to its controller.
    pub fn is_known_group(&self, group: &str) -> bool {
        self.entry
            .is_some_and(|entry| entry.groups.iter().any(|known| known == group))
    }

    pub fn relation_to(&self, group: &str) -> DomainRelation {
        let Some(domain) = self.domain.as_deref().filter(|_| group.contains('.')) else {
            return DomainRelation::Unrelated;
        };
        let under = |inner: &str, outer: &str| {
            inner
                .strip_suffix(outer)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let is_kubernetes = domain.starts_with("kubernetes.") || domain.starts_with("k8s.");
        if under(domain, group) {
            DomainRelation::SameGroup
        } else if owner_domain(domain) == owner_domain(group)
            || (under(group, domain) && !is_kubernetes)
        {
            DomainRelation::SameOwner
        } else {
            DomainRelation::Unrelated
        }
    }

    /// The managers whose name could be a particular program's.
    pub fn program_managers(&self) -> impl Iterator<Item = &(Name, bool)> {
        self.managers
            .iter()
            .filter(|(manager, _)| names_a_program(manager))
    }

    /// Whether the finalizer came only from a person or a manifest, through kubectl, Helm or a
    /// GitOps tool.
    pub fn came_from_manifest(&self) -> bool {
        let declares = |(manager, _): &(Name, bool)| {
            is_cli_tool(manager) || applies_finalizer_of_others(manager, &self.finalizer)
        };
        !self.managers.is_empty() && self.managers.iter().all(declares)
    }

    /// Whether `managedFields` could have said who wrote the finalizer, and does not.
    pub fn has_no_manager(&self) -> bool {
        self.in_metadata && self.managers.is_empty()
    }

    /// The manager with which the k3s or RKE2 server process wrote the finalizer.
    pub fn distribution(&self) -> Option<&Name> {
        self.managers
            .iter()
            .map(|(manager, _)| manager)
            .find(|manager| is_distribution(manager))
    }

    /// Whether a name, such as a Lease's, a user's or an Event source's, points at this finalizer's
    /// controller.
    pub fn is_named_by(&self, name: &str) -> bool {
        if let Some(driver) = &self.driver {
            return has_phrase(name, driver);
        }
        let catalogued = self
            .entry()
            .into_iter()
            .flat_map(|entry| entry.leases.iter().chain(&entry.workloads));
        let managers = self
            .program_managers()
            .filter(|(manager, created)| !(*created && is_deploy_tool(manager)));
        self.relation_to(name) > DomainRelation::Unrelated
            || self
                .project()
                .is_some_and(|project| has_phrase(name, project))
            || catalogued.into_iter().any(|known| has_phrase(name, known))
            || managers
                .into_iter()
                .any(|(manager, _)| has_phrase(name, manager))
    }

    /// Whether an annotation or label is addressed to this finalizer's controller.
    pub fn owns_key(&self, key: &str, resource: &Resource) -> bool {
        let Some((domain, _)) = key.split_once('/') else {
            return !resource.is_built_in();
        };
        let native =
            self.is_framework() || self.relation_to(&resource.group) > DomainRelation::Unrelated;
        self.relation_to(domain) > DomainRelation::Unrelated
            || (native && owner_domain(domain) == owner_domain(&resource.group))
    }
}

fn named_in_spec<'a>(held: &'a Object, finalizer: &str) -> Option<&'a str> {
    let is_the_apis_own =
        held.is(Type::GATEWAY_CLASS) && finalizer.ends_with(Type::GATEWAY_CLASS.group);
    held.body()
        .some_text("/spec/controllerName")
        .filter(|_| is_the_apis_own)
}

fn csi_driver(held: &Object, finalizer: &str) -> Option<String> {
    let attacher = finalizer.strip_prefix("external-attacher/");
    if attacher.is_none()
        && !finalizer.starts_with("external-provisioner.")
        && !finalizer.ends_with("snapshotcontent-bound-protection")
    {
        return None;
    }
    let in_spec = ["/spec/attacher", "/spec/csi/driver", "/spec/driver"]
        .iter()
        .find_map(|pointer| held.body().some_text(pointer));
    in_spec
        .or(held.annotation("pv.kubernetes.io/provisioned-by"))
        .or(attacher)
        .map(str::to_owned)
}
