//! What all searches of one pass share: RBAC, Leases and workloads, each read and indexed once.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use foldhash::HashMap;

use super::rbac::{Rbac, Subject};
use super::workload::Workload;
use super::{fields, lease};
use crate::api::{Name, Obj, Type};
use crate::snapshot::{Filter, Listing, NotAvailable, View};

/// Values that are worked out on first use. Working one out may ask for another.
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

/// Each key is a namespace, or `None` for the whole cluster.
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

    /// Without the Nodes' heartbeats.
    pub fn leases(&self, view: &View<'_>, namespace: Option<&str>) -> Rc<Listing> {
        self.leases.get(namespace.map(Name::from), || {
            let mut leases = view.list(Type::LEASE, namespace, Filter::All);
            leases
                .items
                .retain(|lease| lease.namespace() != Some("kube-node-lease"));
            leases
        })
    }

    pub fn workloads(&self, view: &View<'_>, namespace: Option<&str>) -> Rc<Workloads> {
        self.workloads.get(namespace.map(Name::from), || {
            let mut cron_jobs = view.list(Type::CRON_JOB, namespace, Filter::All);
            // The first format of saved snapshots kept nothing of a CronJob's Pods.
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

    /// Whether the caller may not list RBAC or Leases in the whole cluster.
    pub fn is_denied(&self, view: &View<'_>) -> bool {
        is_denied(
            self.rbac(view, None)
                .unseen
                .iter()
                .chain(&self.leases(view, None).unseen),
        )
    }
}

pub fn is_denied<'a>(unseen: impl IntoIterator<Item = &'a NotAvailable>) -> bool {
    unseen
        .into_iter()
        .any(|unseen| matches!(unseen, NotAvailable::Gap(gap) if gap.is_forbidden()))
}

#[derive(Default)]
pub struct Workloads {
    pub all: Vec<Rc<Workload>>,
    pub unseen: Vec<NotAvailable>,
    by_subject: HashMap<Subject, Vec<Rc<Workload>>>,
    /// With `None` for the namespace, the first workload of that name anywhere.
    by_name: HashMap<(Option<Name>, Name), Rc<Workload>>,
}

impl FromIterator<Listing> for Workloads {
    fn from_iter<I: IntoIterator<Item = Listing>>(listings: I) -> Self {
        let mut workloads = Self::default();
        for listing in listings {
            workloads.unseen.extend(listing.unseen);
            listing
                .items
                .into_iter()
                .for_each(|object| workloads.add(Rc::new(Workload::new(object))));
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

    /// The workloads whose Pod could be the Lease's holder.
    pub fn holders(&self, held: &Obj) -> impl Iterator<Item = &Obj> {
        lease::holder_names(held)
            .flat_map(|name| {
                [held.namespace.clone(), None].map(|namespace| (namespace, Name::from(name)))
            })
            .filter_map(|key| Some(&self.by_name.get(&key)?.object))
    }
}
