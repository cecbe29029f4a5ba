//! What one search starts from: a finalizer on one type, with the RBAC grants, roles and Leases
//! that concern it.
//!
//! It is worked out once, and serves the objects of that type in every namespace. It also has a
//! quick filter, `may_concern`, so that most of a large cluster's workloads need not be scored.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;

use super::clues::FinalizerClues;
use super::csi::CsiDriver;
use super::index::ClusterIndex;
use super::lease;
use super::names::{is_distinctive, is_distribution, is_kubernetes_itself, project_of, words};
use super::rbac::{self, Access, Grant, Rbac, Subject, WRITE};
use super::workload::Workload;
use crate::api::{Depth, Name, Obj, Resource, Type};
use crate::catalogue::Runs;
use crate::snapshot::{Filter, NotAvailable, View};

/// A finalizer on one type, and all that bears on it in any namespace.
pub struct ControllerQuery {
    pub clues: Rc<FinalizerClues>,
    /// The type of the held objects.
    pub resource: Arc<Resource>,
    /// The held object's namespace, if the user may not list RBAC or Leases in the whole cluster.
    pub only_namespace: Option<Name>,
    pub rbac: Rc<Rbac>,
    /// Whether all of the cluster's RBAC could be read.
    pub rights_are_known: bool,
    /// The grants of ClusterRoleBindings that allow updating the held object.
    pub writers: Vec<Rc<Grant>>,
    /// The roles that would allow updating the held object, and for which no binding was seen, by
    /// their namespace.
    pub unbound_roles: BTreeMap<Option<Name>, Vec<Obj>>,
    /// The Leases whose names or field managers point at this finalizer's controller.
    pub leases: Vec<Obj>,
    /// The same Leases, by their namespace.
    pub leases_in: BTreeMap<Option<Name>, Vec<Obj>>,
    /// The CSI driver, if one of its sidecars serves the finalizer.
    pub driver: Option<CsiDriver>,
    /// The Leases of a distribution's server process, such as k3s or RKE2.
    pub distribution_leases: Vec<Obj>,
    /// The CRD of the held object's type.
    pub crd: Option<Obj>,
    /// Why some RBAC objects or Leases may be missing here.
    pub unseen: Vec<NotAvailable>,
    /// A workload that has none of these subjects and none of `words` can have no connection with
    /// the finalizer.
    subjects: HashSet<Subject>,
    words: BTreeSet<Name>,
    other_projects: OnceCell<BTreeSet<Name>>,
}

impl ControllerQuery {
    pub fn new(
        view: &View<'_>,
        index: &ClusterIndex,
        resource: &Arc<Resource>,
        clues: Rc<FinalizerClues>,
        only_namespace: Option<Name>,
    ) -> Self {
        let cluster_rbac = index.rbac(view, None);
        let rights_are_known = cluster_rbac.unseen.is_empty();
        let mut unseen = cluster_rbac.unseen.clone();
        let mut rbac = cluster_rbac;
        let mut leases = index.leases(view, None);
        unseen.extend(leases.unseen.clone());
        // What could not be listed in the whole cluster may be readable in the object's namespace.
        if let Some(namespace) = only_namespace.as_deref() {
            if !rights_are_known {
                let local = index.rbac(view, Some(namespace));
                if local.count() > rbac.count() {
                    rbac = local;
                }
            }
            if leases.unseen.is_some() {
                leases = index.leases(view, Some(namespace));
                unseen.extend(leases.unseen.clone());
            }
        }
        let driver = clues.driver.as_deref();
        let driver = driver.map(|name| CsiDriver::read(view, name, &leases.items));
        // A gap in the drivers' registrations matters only if no workload is found.
        let unread = driver.iter().flat_map(|driver| &driver.unseen);
        unseen.extend(unread.filter(|why| **why == NotAvailable::Pending).cloned());
        let is_of_other_driver = |lease: &Obj| {
            driver
                .as_ref()
                .is_some_and(|driver| driver.is_of_other(lease))
        };
        let leases_where = |wanted: &dyn Fn(&Obj) -> bool| {
            leases
                .items
                .iter()
                .filter(|lease| wanted(lease))
                .cloned()
                .collect()
        };
        let unbound_roles = rbac
            .unbound
            .iter()
            .filter(|(_, rules)| rbac::access(rules, resource, "", WRITE) == Access::Specific)
            .map(|(role, _)| role);
        let mut query = Self {
            unbound_roles: by_namespace(unbound_roles),
            leases: leases_where(&|lease| {
                is_controllers_lease(&clues, lease) && !is_of_other_driver(lease)
            }),
            leases_in: BTreeMap::new(),
            other_projects: OnceCell::new(),
            distribution_leases: leases_where(&is_of_distribution),
            crd: crd_of(view, resource),
            rights_are_known,
            resource: resource.clone(),
            writers: Vec::new(),
            subjects: HashSet::default(),
            words: BTreeSet::new(),
            driver,
            clues,
            only_namespace,
            rbac,
            unseen,
        };
        query.leases_in = by_namespace(&query.leases);
        query.writers = query.writers_in(None);
        query.subjects = query.related_subjects();
        query.words = query.related_words();
        query
    }

    /// How a grant allows the write that removes the finalizer. That is an update of the object, or
    /// of the `finalize` subresource for a Namespace's `spec.finalizers`.
    pub fn write_access(&self, grant: &Grant) -> Access {
        let in_spec = self.resource.is(Type::NAMESPACE) && !self.clues.in_metadata;
        grant.access(&self.resource, if in_spec { "finalize" } else { "" }, WRITE)
    }

    /// The grants that allow removing the finalizer: those of one namespace's RoleBindings, or with
    /// `None` those of the ClusterRoleBindings.
    pub fn writers_in(&self, namespace: Option<&str>) -> Vec<Rc<Grant>> {
        self.rbac
            .bound_in(namespace)
            .iter()
            .filter(|grant| self.write_access(grant) > Access::None)
            .cloned()
            .collect()
    }

    /// The names of the projects that have API groups in this cluster, apart from the finalizer's
    /// own.
    pub fn other_projects(&self, view: &View<'_>) -> &BTreeSet<Name> {
        self.other_projects.get_or_init(|| {
            let mut names = BTreeSet::new();
            for resource in view.discovery().all() {
                if !resource.is_built_in() && !self.is_own_group(&resource.group) {
                    names.extend(project_of(&resource.group).map(Name::from));
                }
            }
            names
        })
    }

    /// The unbound Roles of one namespace, or with `None` the unbound ClusterRoles.
    pub fn unbound_roles_in(&self, namespace: Option<&str>) -> &[Obj] {
        let roles = self.unbound_roles.get(&namespace.map(Name::from));
        roles.map_or(&[], Vec::as_slice)
    }

    /// Whether an API group is the held object's, or belongs to the finalizer's project.
    pub fn is_own_group(&self, group: &str) -> bool {
        group == self.resource.group
            || self.clues.is_related_to(group)
            || self.clues.is_known_group(group)
    }

    /// Whether the catalogue says that this cluster may run the controller where the API shows no
    /// workload.
    pub fn may_be_hosted(&self) -> bool {
        self.clues.entry().is_some_and(|entry| {
            let provider = entry.hosted_on.as_deref();
            entry.runs == Runs::MaybeHosted && provider.is_none_or(|name| self.is_cluster_of(name))
        })
    }

    /// A provider's clusters are recognised by ClusterRoleBindings for its own users, such as
    /// `eks:node-manager`.
    fn is_cluster_of(&self, provider: &str) -> bool {
        self.rbac.bound_in(None).iter().any(|grant| {
            let Subject::External { name, .. } = &grant.subject else {
                return false;
            };
            name.split_once(':')
                .is_some_and(|(prefix, _)| prefix == provider)
        })
    }

    /// Whether the workload is worth scoring. Most of a cluster's workloads fail this quick test.
    pub fn may_concern(&self, workload: &Workload) -> bool {
        workload
            .subjects
            .iter()
            .any(|subject| self.subjects.contains(subject))
            || self.words.iter().any(|word| workload.has_word(word))
    }

    /// The subjects that may update the held object, or have rights in an API group of the
    /// finalizer's project.
    fn related_subjects(&self) -> HashSet<Subject> {
        let by_group = self
            .rbac
            .by_group
            .iter()
            .filter(|(group, _)| self.is_own_group(group))
            .flat_map(|(_, subjects)| subjects);
        self.writers
            .iter()
            .map(|grant| &grant.subject)
            .chain(by_group)
            .cloned()
            .collect()
    }

    /// The words of every name that could connect a workload with the finalizer, in lower case.
    fn related_words(&self) -> BTreeSet<Name> {
        let clues = &self.clues;
        let mut names: Vec<&str> = Vec::new();
        names.extend(clues.project_names());
        names.extend(clues.driver.as_deref());
        names.extend(clues.known_workloads().iter().map(String::as_str));
        names.extend(
            clues
                .program_managers()
                .map(|manager| manager.name.as_str()),
        );
        if !self.resource.is_built_in() {
            names.extend(words(&self.resource.group).next());
        }
        for lease in &self.leases {
            names.extend(words(lease::holder(lease)).next());
        }
        for role in self.unbound_roles.values().flatten() {
            names.push(&role.name);
            names.extend(role.labels.get("app.kubernetes.io/name"));
        }
        // Common words would let most workloads through, so they count only in a name that has no
        // others.
        names
            .into_iter()
            .flat_map(|name| {
                words(name).filter(move |word| is_distinctive(word) || !is_distinctive(name))
            })
            .map(|word| word.to_ascii_lowercase().into())
            .collect()
    }
}

fn by_namespace<'o>(
    objects: impl IntoIterator<Item = &'o Obj>,
) -> BTreeMap<Option<Name>, Vec<Obj>> {
    let mut grouped: BTreeMap<_, Vec<Obj>> = BTreeMap::new();
    for object in objects {
        let group = grouped.entry(object.namespace.clone()).or_default();
        group.push(object.clone());
    }
    grouped
}

fn crd_of(view: &View<'_>, resource: &Resource) -> Option<Obj> {
    if resource.is_built_in() {
        return None;
    }
    let name = Filter::Name(resource.qualified().into());
    view.list_at(Type::CRD, None, name, Depth::Metadata)
        .items
        .pop()
}

/// Whether the Lease's name points at the finalizer's controller, or the program that added the
/// finalizer also renews the Lease. The latter proves nothing for a CSI sidecar, which every driver
/// runs.
fn is_controllers_lease(clues: &FinalizerClues, lease: &Obj) -> bool {
    let renews = |manager: &Name| {
        lease
            .managed_fields
            .iter()
            .any(|writer| writer.manager == *manager)
    };
    let has_same_manager = clues.driver.is_none()
        && clues
            .program_managers()
            .any(|manager| !manager.may_have_copied && renews(&manager.name));
    !is_kubernetes_itself(&lease.name) && (clues.is_named_by(&lease.name) || has_same_manager)
}

fn is_of_distribution(lease: &Obj) -> bool {
    lease.namespace() == Some("kube-system")
        && (is_distribution(&lease.name)
            || lease
                .managed_fields
                .iter()
                .any(|writer| is_distribution(&writer.manager)))
}
