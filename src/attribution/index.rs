//! RBAC, Leases and workloads, each read and indexed once for all the searches in one pass of the
//! analysis. Nothing is read until a search asks for it.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use foldhash::HashMap;

use super::rbac::{Rbac, Subject};
use super::workload::Workload;
use super::{fields, lease};
use crate::api::{Name, Obj, Type};
use crate::snapshot::{Filter, Listing, NotAvailable, View};

/// A cache of values that are computed on first use. Computing one value may ask the same cache for
/// another.
pub struct Memo<K, V>(RefCell<HashMap<K, Rc<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V> Memo<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> Rc<V> {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let made = Rc::new(make());
        self.0.borrow_mut().insert(key, made.clone());
        made
    }
}

/// The cached reads. Each key is a namespace, or `None` for the whole cluster.
#[derive(Default)]
pub struct ClusterIndex {
    rbac: Memo<Option<Name>, Rbac>,
    leases: Memo<Option<Name>, Listing>,
    workloads: Memo<Option<Name>, Workloads>,
}

impl ClusterIndex {
    pub fn rbac(&self, view: &View<'_>, namespace: Option<&str>) -> Rc<Rbac> {
        self.rbac
            .get(namespace.map(Name::from), || Rbac::read(view, namespace))
    }

    /// The Leases, without those that are the Nodes' heartbeats.
    pub fn leases(&self, view: &View<'_>, namespace: Option<&str>) -> Rc<Listing> {
        self.leases.get(namespace.map(Name::from), || {
            let mut leases = view.list(Type::LEASE, namespace, Filter::All);
            leases
                .items
                .retain(|lease| lease.namespace() != Some("kube-node-lease"));
            leases
        })
    }

    /// The Deployments, StatefulSets, DaemonSets and CronJobs.
    pub fn workloads(&self, view: &View<'_>, namespace: Option<&str>) -> Rc<Workloads> {
        self.workloads.get(namespace.map(Name::from), || {
            let mut cron_jobs = view.list(Type::CRON_JOB, namespace, Filter::All);
            // A snapshot saved in format 1 has no Pod templates of CronJobs. That is a gap, because
            // one of them could be the controller.
            let not_kept = cron_jobs.items.first().and_then(|job| {
                view.require(job, fields::CRON_JOB.each().map(|field| field.path))
                    .err()
            });
            cron_jobs.unseen = cron_jobs.unseen.or(not_kept);
            Type::WORKLOADS
                .into_iter()
                .map(|kind| view.list(kind, namespace, Filter::All))
                .chain([cron_jobs])
                .collect()
        })
    }

    /// Whether the user is forbidden to list RBAC or Leases in the whole cluster.
    pub fn is_denied(&self, view: &View<'_>) -> bool {
        let rbac = self.rbac(view, None);
        let leases = self.leases(view, None);
        is_denied(rbac.unseen.iter().chain(&leases.unseen))
    }
}

/// Whether any of these reads failed because the user is forbidden to make it.
pub fn is_denied<'a>(unseen: impl IntoIterator<Item = &'a NotAvailable>) -> bool {
    unseen
        .into_iter()
        .any(|unseen| matches!(unseen, NotAvailable::Gap(gap) if gap.is_forbidden()))
}

/// A list of workloads, indexed by the RBAC subjects that they run as and by name.
#[derive(Default)]
pub struct Workloads {
    pub all: Vec<Rc<Workload>>,
    /// Why the list may be incomplete.
    pub unseen: Vec<NotAvailable>,
    by_subject: HashMap<Subject, Vec<Rc<Workload>>>,
    /// By namespace and name. With `None` for the namespace, it gives the first workload of that
    /// name in any namespace.
    by_name: HashMap<(Option<Name>, Name), Rc<Workload>>,
}

impl FromIterator<Listing> for Workloads {
    fn from_iter<I: IntoIterator<Item = Listing>>(listings: I) -> Self {
        let mut workloads = Self::default();
        for listing in listings {
            workloads.unseen.extend(listing.unseen);
            for object in listing.items {
                workloads.add(Rc::new(Workload::new(object)));
            }
        }
        workloads
    }
}

impl Workloads {
    fn add(&mut self, workload: Rc<Workload>) {
        for subject in &workload.subjects {
            self.by_subject
                .entry(subject.clone())
                .or_default()
                .push(workload.clone());
        }
        for namespace in [workload.object.namespace.clone(), None] {
            self.by_name
                .entry((namespace, workload.object.name.clone()))
                .or_insert_with(|| workload.clone());
        }
        self.all.push(workload);
    }

    /// The workloads that a grant to this subject applies to.
    pub fn running_as(&self, subject: &Subject) -> &[Rc<Workload>] {
        self.by_subject.get(subject).map_or(&[], Vec::as_slice)
    }

    /// The workloads whose Pod could be the Lease's holder, judged by name.
    pub fn holders(&self, lease: &Obj) -> impl Iterator<Item = &Obj> {
        lease::holder_names(lease)
            .flat_map(|name| {
                [lease.namespace.clone(), None].map(|namespace| (namespace, Name::from(name)))
            })
            .filter_map(|key| Some(&self.by_name.get(&key)?.object))
    }
}
