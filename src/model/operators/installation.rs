//! What a controller cannot work without, and the rest of what was installed with it.
//!
//! A controller is more than its Deployment. Without its ServiceAccount or its RBAC it can remove
//! no finalizer, and without the right to renew its Lease it exits. So a deletion that takes any of
//! those takes the controller.

use std::rc::Rc;

use crate::api::{Depth, Json, Obj, Object, Selector, Type, pod, release};
use crate::attribution::{AccountRights, Candidate, health};
use crate::model::Context;
use crate::snapshot::Filter;

/// Labels whose value names the application that an object was installed as part of.
const APPLICATION_LABELS: [&str; 4] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/part-of",
    "app.kubernetes.io/name",
    "app",
];

/// The access that a deletion takes from a controller whose workload it leaves running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LostAccess {
    /// Its ServiceAccount, or every grant that lets it update the held object.
    Rights,
    /// Every grant that lets it renew a Lease that it holds.
    LeaderElection,
}

impl Context<'_> {
    /// What a controller cannot work without: its workload, its Pods and what they mount, its
    /// ServiceAccount with that account's RBAC, and its Leases.
    pub fn needs_of_controller(&self, workload: &Obj) -> Rc<[Obj]> {
        let mut known = self.controller_needs.borrow_mut();
        known
            .entry(workload.clone())
            .or_insert_with(|| self.find_needs_of_controller(workload).into())
            .clone()
    }

    fn find_needs_of_controller(&self, workload: &Obj) -> Vec<Obj> {
        let view = self.view;
        let workload = view.whole(workload).unwrap_or_else(|_| workload.clone());
        let pods = health::pods(view, &workload).items;
        let account = (
            Type::SERVICE_ACCOUNT,
            AccountRights::name_in(&workload).to_owned(),
        );
        let mounted = pods.iter().flat_map(|pod| pod::mounted(pod));
        let mut needs = Vec::new();
        for (kind, name) in mounted.chain([account]) {
            let by_name = Filter::Name(name.into());
            let found = view.list_at(kind, workload.namespace(), by_name, Depth::Cached);
            needs.extend(found.items);
        }
        let rights = self.attributions.account_of(view, &workload);
        needs.extend(rights.rbac_objects(view));
        for lease in self.attributions.leases_held_by(view, &workload) {
            let grants = self.election_grants(&workload, lease.namespace());
            if !grants.is_empty() {
                needs.push(lease);
            }
        }
        needs.extend(pods);
        needs.push(workload);
        needs
    }

    /// The Services in front of a workload, and the webhook configurations and APIServices that
    /// call those.
    pub fn registrations_of(&self, workload: &Obj) -> Vec<Obj> {
        let view = self.view;
        let pods: Vec<Obj> = self
            .needs_of_controller(workload)
            .iter()
            .filter(|needed| needed.is(Type::POD))
            .cloned()
            .collect();
        let mut services = view
            .list(Type::SERVICE, workload.namespace(), Filter::All)
            .items;
        services.retain(|service| {
            let selector = Selector::from_map(service.body().at("/spec/selector"));
            !selector.is_empty() && pods.iter().any(|pod| selector.matches(&pod.labels))
        });
        if services.is_empty() {
            return services;
        }
        let is_its_service = |named: &serde_json::Value| {
            named.some_text("/namespace") == workload.namespace()
                && services
                    .iter()
                    .any(|service| service.name == named.text("/name"))
        };
        let calls_it = |registration: &Obj| {
            let mut webhooks = registration.body().list("/webhooks").iter();
            webhooks.any(|webhook| is_its_service(webhook.at("/clientConfig/service")))
                || is_its_service(registration.body().at("/spec/service"))
        };
        let types = Type::WEBHOOKS.into_iter().chain([Type::API_SERVICE]);
        let registrations: Vec<Obj> = types
            .flat_map(|kind| view.list(kind, None, Filter::All).items)
            .filter(calls_it)
            .collect();
        [services, registrations].concat()
    }

    /// The CSIDriver object of the driver that serves a PV, a VolumeAttachment or a
    /// VolumeSnapshotContent.
    pub fn csi_driver_of(&self, object: &Obj) -> Option<Obj> {
        let is_storage = object.is_any(&[
            Type::VOLUME,
            Type::VOLUME_ATTACHMENT,
            Type::SNAPSHOT_CONTENT,
        ]);
        if !is_storage {
            return None;
        }
        let whole = self.view.whole(object).ok()?;
        let fields = ["/spec/csi/driver", "/spec/attacher", "/spec/driver"];
        let driver = fields
            .into_iter()
            .find_map(|field| whole.body().some_text(field))?;
        self.view.get(Type::CSI_DRIVER, None, driver).ok()?
    }

    /// What a controller loses if its workload stays, and the objects that `goes` selects are
    /// deleted.
    pub fn lost_access(
        &self,
        candidate: &Candidate,
        goes: impl Fn(&Obj) -> bool,
    ) -> Option<LostAccess> {
        let (view, workload) = (self.view, &candidate.workload);
        let is_lost = |(binding, role): &(Obj, Obj)| goes(binding) || goes(role);
        let are_all_lost = |grants: &[(Obj, Obj)]| !grants.is_empty() && grants.iter().all(is_lost);
        let account = Filter::Name(candidate.account.clone());
        let accounts = view
            .list_at(
                Type::SERVICE_ACCOUNT,
                workload.namespace(),
                account,
                Depth::Cached,
            )
            .items;
        if are_all_lost(&candidate.grants) || accounts.iter().any(&goes) {
            return Some(LostAccess::Rights);
        }
        // Most deletions take no grant for Leases, and so need not list the Leases.
        if !self.election_grants(workload, None).iter().any(is_lost) {
            return None;
        }
        let cannot_be_renewed =
            |lease: &Obj| are_all_lost(&self.election_grants(workload, lease.namespace()));
        let leases = self.attributions.leases_held_by(view, workload);
        leases
            .iter()
            .any(cannot_be_renewed)
            .then_some(LostAccess::LeaderElection)
    }

    /// The bindings and roles that let the workload renew Leases in this namespace or, with `None`,
    /// in any.
    fn election_grants(&self, workload: &Obj, namespace: Option<&str>) -> Vec<(Obj, Obj)> {
        let Some(leases) = self.view.discovery().find(Type::LEASE) else {
            return Vec::new();
        };
        let account = self.attributions.account_of(self.view, workload);
        let grants = account.grants_to_update(leases, namespace).into_iter();
        grants
            .map(|(binding, role)| (binding.clone(), role.clone()))
            .collect()
    }
}

/// Whether an object came with a workload: in the same Helm release, or under the same application
/// label.
pub fn is_installed_with(object: &Object, workload: &Object) -> bool {
    let is_nearby = object.namespace == workload.namespace
        || object.namespace().is_none_or(|name| name == "kube-system");
    let shares = |key: &&str| {
        workload
            .labels
            .get(key)
            .is_some_and(|value| object.labels.get(key) == Some(value))
    };
    release::of(workload).is_some_and(|own| release::of(object) == Some(own))
        || (is_nearby && APPLICATION_LABELS.iter().any(shares))
}
