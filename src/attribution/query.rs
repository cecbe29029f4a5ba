//! One finalizer on one type, with all that bears on it in any namespace.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;

use super::clues::{DomainRelation, FinalizerClues};
use super::index::ClusterIndex;
use super::lease;
use super::names::{is_distinctive, is_distribution, is_kubernetes_itself, words};
use super::rbac::{self, Access, Grant, Rbac, Subject, WRITE};
use super::workload::Workload;
use crate::api::{Depth, Name, Obj, Resource, Type};
use crate::catalogue::Runs;
use crate::snapshot::{Filter, NotAvailable, View};

pub struct ControllerQuery {
    pub clues: Rc<FinalizerClues>,
    pub resource: Arc<Resource>,
    /// The held object's namespace, for a caller who may not list everywhere.
    pub only_namespace: Option<Name>,
    pub rbac: Rc<Rbac>,
    pub rights_are_known: bool,
    /// The cluster-wide grants that allow the update.
    pub writers: Vec<Rc<Grant>>,
    /// The roles that would allow the update, and for which no binding was seen.
    pub unbound_roles: Vec<Obj>,
    /// The Leases whose names or managers point at this finalizer.
    pub leases: Vec<Obj>,
    /// The Leases of the k3s or RKE2 server process.
    pub distribution_leases: Vec<Obj>,
    pub definition: Option<Obj>,
    pub unseen: Vec<NotAvailable>,
    /// A workload that has none of these subjects and none of these words can have no tie.
    subjects: HashSet<Subject>,
    words: BTreeSet<Name>,
}

impl ControllerQuery {
    pub fn new(
        view: &View<'_>,
        index: &ClusterIndex,
        resource: &Arc<Resource>,
        clues: Rc<FinalizerClues>,
        only_namespace: Option<Name>,
    ) -> Self {
        let everywhere = index.rbac(view, None);
        let local = only_namespace
            .as_deref()
            .filter(|_| !everywhere.unseen.is_empty())
            .map(|own| index.rbac(view, Some(own)));
        let rbac = local
            .filter(|local| local.count() > everywhere.count())
            .unwrap_or(everywhere.clone());
        let mut leases = index.leases(view, None);
        let mut unseen: Vec<NotAvailable> = everywhere
            .unseen
            .iter()
            .chain(&leases.unseen)
            .cloned()
            .collect();
        if only_namespace.is_some() && leases.unseen.is_some() {
            leases = index.leases(view, only_namespace.as_deref());
            unseen.extend(leases.unseen.clone());
        }
        let name = Filter::Name(resource.qualified().into());
        let definition =
            (!resource.is_built_in()).then(|| view.list_at(Type::CRD, None, name, Depth::Metadata));
        let spare = rbac
            .unbound
            .iter()
            .filter(|(_, rules)| rbac::access(rules, resource, "", WRITE) == Access::Specific);
        let mut query = Self {
            unbound_roles: spare.map(|(role, _)| role.clone()).collect(),
            leases: leases
                .items
                .iter()
                .filter(|lease| is_tied(&clues, lease))
                .cloned()
                .collect(),
            distribution_leases: leases
                .items
                .iter()
                .filter(|lease| is_of_distribution(lease))
                .cloned()
                .collect(),
            definition: definition.and_then(|mut listing| listing.items.pop()),
            rights_are_known: everywhere.unseen.is_empty(),
            resource: resource.clone(),
            writers: Vec::new(),
            subjects: HashSet::default(),
            words: BTreeSet::new(),
            clues,
            only_namespace,
            rbac,
            unseen,
        };
        query.writers = query.writers_in(None);
        (query.subjects, query.words) = (query.related_subjects(), query.related_words());
        query
    }

    /// What a controller must be allowed to write: a Namespace's `spec.finalizers` has a
    /// subresource of its own.
    pub fn write_access(&self, grant: &Grant) -> Access {
        let in_spec = self.resource.is(Type::NAMESPACE) && !self.clues.in_metadata;
        grant.access(&self.resource, if in_spec { "finalize" } else { "" }, WRITE)
    }

    /// The grants of one namespace's RoleBindings, or of the ClusterRoleBindings, that allow the
    /// update.
    pub fn writers_in(&self, namespace: Option<&str>) -> Vec<Rc<Grant>> {
        self.rbac
            .bound_in(namespace)
            .iter()
            .filter(|grant| self.write_access(grant) > Access::None)
            .cloned()
            .collect()
    }

    /// Whether the catalogue says that a cluster such as this one may run the controller out of
    /// sight.
    pub fn may_be_hosted(&self) -> bool {
        let is_of = |provider: &str| {
            self.rbac.bound_in(None).iter().any(|grant| {
                matches!(&grant.subject, Subject::External { name, .. } if name.split_once(':').is_some_and(|(own, _)| own == provider))
            })
        };
        self.clues.entry().is_some_and(|entry| {
            entry.runs == Runs::MaybeHosted && entry.hosted_on.as_deref().is_none_or(is_of)
        })
    }

    /// A quick test that spares scoring most of a cluster's workloads.
    pub fn may_concern(&self, workload: &Workload) -> bool {
        workload
            .subjects
            .iter()
            .any(|subject| self.subjects.contains(subject))
            || self.words.iter().any(|word| workload.has_word(word))
    }

    fn related_subjects(&self) -> HashSet<Subject> {
        let is_related = |group: &str| {
            group == self.resource.group
                || self.clues.relation_to(group) > DomainRelation::Unrelated
                || self.clues.is_known_group(group)
        };
        let by_group = self
            .rbac
            .by_group
            .iter()
            .filter(|(group, _)| is_related(group))
            .flat_map(|(_, subjects)| subjects);
        self.writers
            .iter()
            .map(|grant| &grant.subject)
            .chain(by_group)
            .cloned()
            .collect()
    }

    fn related_words(&self) -> BTreeSet<Name> {
        let clues = &self.clues;
        let apps = self
            .unbound_roles
            .iter()
            .filter_map(|role| role.labels.get("app.kubernetes.io/name"));
        let names = (clues.project().into_iter().chain(clues.driver.as_deref()))
            .chain(clues.known_workloads().iter().map(String::as_str))
            .chain(
                clues
                    .program_managers()
                    .map(|(manager, _)| manager.as_str()),
            )
            .chain(
                words(&self.resource.group)
                    .next()
                    .filter(|_| !self.resource.is_built_in()),
            )
            .chain(
                self.leases
                    .iter()
                    .filter_map(|held| words(lease::holder(held)).next()),
            )
            .chain(
                self.unbound_roles
                    .iter()
                    .map(|role| role.name.as_str())
                    .chain(apps),
            );
        let telling = names.flat_map(|name| {
            words(name).filter(move |word| is_distinctive(word) || !is_distinctive(name))
        });
        telling
            .map(|word| word.to_ascii_lowercase().into())
            .collect()
    }
}

fn is_tied(clues: &FinalizerClues, lease: &Obj) -> bool {
    let renews = |manager: &Name| {
        lease
            .managed_fields
            .iter()
            .any(|writer| writer.manager == *manager)
    };
    let by_manager = clues
        .program_managers()
        .any(|(manager, created)| !created && renews(manager));
    !is_kubernetes_itself(&lease.name)
        && (clues.is_named_by(&lease.name) || (clues.driver.is_none() && by_manager))
}

fn is_of_distribution(lease: &Obj) -> bool {
    lease.namespace() == Some("kube-system")
        && (is_distribution(&lease.name)
            || lease
                .managed_fields
                .iter()
                .any(|writer| is_distribution(&writer.manager)))
}
