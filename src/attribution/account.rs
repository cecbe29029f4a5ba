//! What RBAC gives one ServiceAccount, and the leader-election Leases that a workload holds with
//! it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::rbac::{self, Access, Grant, READ, Rights, Subject, WRITE};
use super::workload::Workload;
use super::{Attributions, lease};
use crate::api::{Name, Obj, Resource, Type};
use crate::snapshot::{Filter, View};

pub struct AccountRights {
    /// Without Kubernetes' default bindings, which give every account discovery and little else.
    grants: Vec<Rc<Grant>>,
    /// Whether all of RBAC could be read, so that a lack of grants means something.
    pub is_fully_known: bool,
}

impl Attributions {
    pub fn account(&self, view: &View<'_>, namespace: &str, name: &str) -> AccountRights {
        let everywhere = self.index.rbac(view, None);
        let is_fully_known = everywhere.unseen.is_empty();
        let is_denied = super::index::is_denied(&everywhere.unseen);
        let rbac = if is_denied {
            self.index.rbac(view, Some(namespace))
        } else {
            everywhere
        };
        let mut grants = Rights::grants(&rbac, &Subject::all_of(namespace, name));
        grants.retain(|grant| !rbac::is_default_rbac(&grant.binding));
        AccountRights {
            grants,
            is_fully_known,
        }
    }

    /// The account that a workload's Pods run as. The workload must have been read whole.
    pub fn account_of(&self, view: &View<'_>, workload: &Obj) -> AccountRights {
        self.account(
            view,
            workload.namespace().unwrap_or_default(),
            Workload::account_of(workload),
        )
    }

    /// The Leases whose holder is named like one of the workload's Pods.
    pub fn leases_held_by(&self, view: &View<'_>, workload: &Obj) -> Vec<Obj> {
        let mut leases = self.index.leases(view, None);
        if super::index::is_denied(&leases.unseen) {
            leases = self.index.leases(view, workload.namespace());
        }
        leases
            .items
            .iter()
            .filter(|held| lease::is_held_by(held, &workload.name))
            .cloned()
            .collect()
    }
}

impl AccountRights {
    pub fn name_in(workload: &Obj) -> &str {
        Workload::account_of(workload)
    }

    pub fn has_no_binding(&self) -> bool {
        self.is_fully_known && self.grants.is_empty()
    }

    /// Each binding with its role.
    pub fn grants(&self) -> impl Iterator<Item = (&Obj, &Obj)> {
        self.grants
            .iter()
            .map(|grant| (&grant.binding, &grant.role))
    }

    /// Its bindings and their roles, with the roles from which those are aggregated.
    pub fn rbac_objects(&self, view: &View<'_>) -> Vec<Obj> {
        let mut objects = Vec::new();
        for (binding, role) in self.grants() {
            objects.extend([binding.clone(), role.clone()]);
            let selectors: Vec<_> = rbac::selectors(role).collect();
            // A stock role such as `edit` gathers the roles of every operator.
            if !selectors.is_empty() && !rbac::is_default_rbac(role) {
                let roles = view.list(Type::CLUSTER_ROLE, None, Filter::All).items;
                objects.extend(
                    roles
                        .into_iter()
                        .filter(|part| rbac::is_aggregated(part, &selectors)),
                );
            }
        }
        objects
    }

    /// The bindings and roles that let it update objects of this type, in this namespace or, with
    /// `None`, in any.
    pub fn grants_to_update(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Vec<(&Obj, &Obj)> {
        let allows = |grant: &&Rc<Grant>| {
            (namespace.is_none() || grant.reaches(namespace))
                && grant.access(resource, "", WRITE) > Access::None
        };
        self.grants
            .iter()
            .filter(allows)
            .map(|grant| (&grant.binding, &grant.role))
            .collect()
    }

    pub fn may_read(&self, resource: &Resource) -> bool {
        let allows = |verbs: &[&str]| {
            self.grants
                .iter()
                .any(|grant| grant.access(resource, "", verbs) > Access::None)
        };
        allows(READ) || allows(&["get"])
    }

    /// Whether a rule names the right to act as other ServiceAccounts. Being cluster-admin does not
    /// show that it does.
    pub fn acts_as_other_accounts(&self, view: &View<'_>) -> bool {
        let Some(accounts) = view.discovery().find(Type::SERVICE_ACCOUNT) else {
            return false;
        };
        self.grants.iter().any(|grant| {
            grant.access(accounts, "token", &["create"]) == Access::Specific
                && grant.names("serviceaccounts/token")
                || grant.access(accounts, "", &["impersonate"]) == Access::Specific
                    && grant.names_verb("impersonate")
        })
    }

    /// The namespaces in which it has rights. `None` if it has some in the whole cluster, or may
    /// have.
    pub fn confined_to(&self) -> Option<BTreeSet<Name>> {
        self.is_fully_known.then(|| {
            self.grants
                .iter()
                .map(|grant| grant.binding.namespace.clone())
                .collect()
        })?
    }
}
