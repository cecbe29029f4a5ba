//! What a finalizer and the object that it is on say about the finalizer's controller.
//!
//! For `db.acme.example/cleanup` on a Database, the domain is `db.acme.example` and the project is
//! `acme`. If `managedFields` shows that `acme-operator` added the finalizer, that field manager is
//! a third name. The search compares these names with those of workloads, Leases and API groups.

use std::hash::{Hash, Hasher};

use super::names::{
    applies_finalizer_of_others, has_phrase, is_cli_tool, is_deploy_tool, is_distinctive,
    is_distribution, names_a_program, owner_domain, project_of, spellings, words,
};
use crate::api::{Json, Name, Object, Resource, Type};
use crate::catalogue::CatalogueEntry;

/// The names by which one finalizer's controller may be recognised.
pub struct FinalizerClues {
    pub finalizer: Name,
    /// The domain of the controller that the spec names. Failing that, it is the finalizer's
    /// domain, or else a custom resource's API group.
    pub domain: Option<String>,
    /// The project's name: `acme` in `db.acme.example`.
    project: Option<String>,
    /// The API group of the held object, if that is a custom resource.
    held_group: Option<String>,
    /// The field managers that own the finalizer.
    pub managers: Vec<FinalizerManager>,
    /// The CSI driver's name, if one of the CSI sidecars serves this finalizer.
    pub driver: Option<String>,
    /// Whether the object has the finalizer in `metadata.finalizers`. A Namespace may have it in
    /// `spec.finalizers` instead.
    pub in_metadata: bool,
    /// Whether the object says who its controller is, as a GatewayClass does.
    pub is_named_in_spec: bool,
    entry: Option<&'static CatalogueEntry>,
}

/// A field manager that owns the finalizer in the object's `managedFields`.
#[derive(PartialEq, Eq, Hash)]
pub struct FinalizerManager {
    pub name: Name,
    /// Whether the finalizer may only have come along in a manifest. That is so if this manager
    /// also wrote the object's spec, or is a deploy tool. Such a manager need not be the
    /// controller.
    pub may_have_copied: bool,
}

impl FinalizerManager {
    /// Whether this is a deploy tool that only applied a manifest with the finalizer in it.
    pub fn only_deployed(&self) -> bool {
        self.may_have_copied && is_deploy_tool(&self.name)
    }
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

/// How close an API group is to the finalizer's domain, from the farthest to the closest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DomainRelation {
    Unrelated,
    /// Both belong to one project, as `backup.acme.example` and `db.acme.example` do.
    SameOwner,
    /// The finalizer's domain is that API group, or a subdomain of it.
    SameGroup,
}

impl FinalizerClues {
    pub fn new(held: &Object, finalizer: &str, entry: Option<&'static CatalogueEntry>) -> Self {
        let in_spec = controller_in_spec(held, finalizer).and_then(domain_of);
        let group = (!held.resource.is_built_in()).then(|| held.resource.group.to_string());
        let domain = in_spec.clone().or(domain_of(finalizer)).or(group.clone());
        // The domain of a library's finalizer names the library's maker, and not the operator's.
        let is_of_library = in_spec.is_none() && entry.is_some_and(|entry| entry.framework);
        let project_domain = if is_of_library { &group } else { &domain };
        let project = project_domain
            .as_deref()
            .and_then(project_of)
            .map(str::to_owned);
        let managers = held
            .managed_fields
            .iter()
            .filter(|writer| writer.finalizers.iter().any(|name| name == finalizer))
            .map(|writer| FinalizerManager {
                name: writer.manager.clone(),
                may_have_copied: writer.owns_content
                    || (entry.is_none() && applies_finalizer_of_others(&writer.manager, finalizer)),
            });
        Self {
            finalizer: finalizer.into(),
            project,
            domain,
            held_group: group,
            managers: managers.collect(),
            driver: csi_driver(held, finalizer),
            in_metadata: held.has_finalizer(finalizer),
            is_named_in_spec: in_spec.is_some(),
            entry,
        }
    }

    /// What makes two sets of clues equal. The other fields follow from these and the object's
    /// type.
    fn key(&self) -> impl Eq + Hash {
        (
            &self.finalizer,
            &self.domain,
            &self.managers,
            &self.driver,
            [self.in_metadata, self.is_named_in_spec],
        )
    }

    /// The catalogue's entry for this finalizer.
    pub fn entry(&self) -> Option<&'static CatalogueEntry> {
        self.entry
    }

    /// Whether the finalizer comes from a library such as kopf, so that its domain says nothing of
    /// the operator.
    pub fn is_framework(&self) -> bool {
        !self.is_named_in_spec && self.entry.is_some_and(|entry| entry.framework)
    }

    /// The project's name. A CSI sidecar's finalizer has none, because every driver uses it.
    pub fn project(&self) -> Option<&str> {
        self.project.as_deref().filter(|_| self.driver.is_none())
    }

    /// The project's name, in each spelling that a workload may have.
    pub fn project_names(&self) -> impl Iterator<Item = &str> {
        self.project().into_iter().flat_map(spellings)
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

    /// The workload names that the catalogue gives for the controller.
    pub fn known_workloads(&self) -> &'static [String] {
        self.entry().map_or(&[], |entry| &entry.workloads)
    }

    /// Whether the catalogue says that the controller owns this API group.
    pub fn is_known_group(&self, group: &str) -> bool {
        self.entry
            .is_some_and(|entry| entry.groups.iter().any(|known| known == group))
    }

    /// Whether an API group, or another domain, belongs to the same project as the finalizer.
    pub fn is_related_to(&self, group: &str) -> bool {
        self.relation_to(group) > DomainRelation::Unrelated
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
        // Unrelated projects have API groups under kubernetes.io and k8s.io.
        let is_kubernetes = domain.starts_with("kubernetes.") || domain.starts_with("k8s.");
        // A finalizer under `setup.acme.example`, on a type of that group, is not `acme.example`'s.
        let has_closer_group = self
            .held_group
            .as_deref()
            .is_some_and(|held| held.len() > group.len() && under(domain, held));
        if under(domain, group) && !has_closer_group {
            DomainRelation::SameGroup
        } else if owner_domain(domain) == owner_domain(group)
            || (under(group, domain) && !is_kubernetes)
        {
            DomainRelation::SameOwner
        } else {
            DomainRelation::Unrelated
        }
    }

    /// The names of the field managers that own the finalizer.
    pub fn manager_names(&self) -> impl Iterator<Item = &str> {
        self.managers.iter().map(|manager| manager.name.as_str())
    }

    /// The field managers whose name points at one particular program, unlike `manager` or
    /// `kubectl`.
    pub fn program_managers(&self) -> impl Iterator<Item = &FinalizerManager> {
        self.managers
            .iter()
            .filter(|manager| names_a_program(&manager.name))
    }

    /// Whether the finalizer came only from a person or a manifest, through kubectl, Helm or a
    /// GitOps tool.
    pub fn came_from_manifest(&self) -> bool {
        let applies_manifests =
            |manager| is_cli_tool(manager) || applies_finalizer_of_others(manager, &self.finalizer);
        !self.managers.is_empty() && self.manager_names().all(applies_manifests)
    }

    /// Whether no field manager owns the finalizer, although `managedFields` could record one. That
    /// is so when an admission webhook added it, for example.
    pub fn has_no_manager(&self) -> bool {
        self.in_metadata && self.managers.is_empty()
    }

    /// The field manager, if a distribution's server process such as k3s wrote the finalizer.
    pub fn distribution(&self) -> Option<&str> {
        self.manager_names()
            .find(|manager| is_distribution(manager))
    }

    /// Whether a name, such as a Lease's, a user's or an Event source's, points at this finalizer's
    /// controller.
    pub fn is_named_by(&self, name: &str) -> bool {
        if let Some(driver) = &self.driver {
            return has_phrase(name, driver);
        }
        let mut catalogued = self
            .entry
            .into_iter()
            .flat_map(|entry| entry.leases.iter().chain(&entry.workloads));
        let mut managers = self
            .program_managers()
            .filter(|manager| !manager.only_deployed());
        self.is_related_to(name)
            || self
                .project()
                .is_some_and(|project| has_phrase(name, project))
            || catalogued.any(|known| has_phrase(name, known))
            || managers.any(|manager| has_phrase(name, &manager.name))
    }

    /// Whether the finalizer comes from the project that defines this type. A library's finalizer
    /// is assumed to, since its domain says nothing.
    pub fn is_native_to(&self, resource: &Resource) -> bool {
        self.is_framework() || self.is_related_to(&resource.group)
    }

    /// Whether an annotation or label with this key is addressed to the finalizer's controller. A
    /// key without a domain counts only on a custom resource.
    pub fn owns_key(&self, key: &str, resource: &Resource) -> bool {
        let Some((domain, _)) = key.split_once('/') else {
            return !resource.is_built_in();
        };
        self.is_related_to(domain)
            || (self.is_native_to(resource)
                && owner_domain(domain) == owner_domain(&resource.group))
    }
}

/// The part before the slash in lower case, if it has a dot.
fn domain_of(name: &str) -> Option<String> {
    let domain = name.split('/').next()?;
    domain.contains('.').then(|| domain.to_lowercase())
}

/// Every implementation of the Gateway API uses the same finalizer on a GatewayClass, so only
/// `spec.controllerName` says which one serves it.
fn controller_in_spec<'a>(held: &'a Object, finalizer: &str) -> Option<&'a str> {
    let is_gateway_finalizer =
        held.is(Type::GATEWAY_CLASS) && finalizer.ends_with(Type::GATEWAY_CLASS.group);
    held.body()
        .some_text("/spec/controllerName")
        .filter(|_| is_gateway_finalizer)
}

/// The CSI driver that the object belongs to, if the finalizer is that of the attacher, provisioner
/// or snapshotter sidecar.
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
