//! What RBAC allows one ServiceAccount, and which leader-election Leases a workload holds.
//!
//! Other modules ask this once the controller is known, for example to find the roles and bindings
//! that must outlive a clean-up.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::rbac::{self, Access, Grant, READ, Rights, Subject, WRITE};
use super::workload::Workload;
use super::{Attributions, lease};
use crate::api::{Name, Obj, Resource, Type};
use crate::snapshot::{Filter, View};

/// The RBAC grants of one ServiceAccount.
pub struct AccountRights {
    /// Kubernetes' default bindings are left out: they give every account discovery and little
    /// else.
    grants: Vec<Rc<Grant>>,
    /// Whether all of RBAC could be read. Only then does the lack of a grant show the lack of a
    /// right.
    pub is_fully_known: bool,
}

impl Attributions {
    /// The rights of the ServiceAccount with this name. If the user may not list RBAC in the whole
    /// cluster, only the bindings in the account's namespace are read.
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

    /// The rights of the ServiceAccount that a workload's Pods run as. The workload must have been
    /// read in full.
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
            .filter(|lease| lease::is_held_by(lease, &workload.name))
            .cloned()
            .collect()
    }
}

impl AccountRights {
    /// The name of the ServiceAccount that a workload's Pods run as.
    pub fn name_in(workload: &Obj) -> &str {
        Workload::account_of(workload)
    }

    /// Whether it is certain that the account has no binding but Kubernetes' default ones.
    pub fn has_no_binding(&self) -> bool {
        self.is_fully_known && self.grants.is_empty()
    }

    /// Each binding with its role.
    pub fn grants(&self) -> impl Iterator<Item = (&Obj, &Obj)> {
        self.grants
            .iter()
            .map(|grant| (&grant.binding, &grant.role))
    }

    /// The account's bindings and their roles, and the ClusterRoles from which those roles are
    /// aggregated.
    pub fn rbac_objects(&self, view: &View<'_>) -> Vec<Obj> {
        let mut objects = Vec::new();
        for (binding, role) in self.grants() {
            objects.extend([binding.clone(), role.clone()]);
            let selectors: Vec<_> = rbac::selectors(role).collect();
            // A default role such as `edit` aggregates the roles of every operator, and those do
            // not belong to this account.
            if !selectors.is_empty() && !rbac::is_default_rbac(role) {
                let mut parts = view.list(Type::CLUSTER_ROLE, None, Filter::All).items;
                parts.retain(|part| rbac::is_aggregated(part, &selectors));
                objects.extend(parts);
            }
        }
        objects
    }

    /// Each binding, with its role, that lets the account update objects of this type in this
    /// namespace. `None` stands for any namespace.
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

    /// Whether the account may delete this object, through a binding and a role that both `count`.
    pub fn may_delete(&self, object: &Obj, count: impl Fn(&Obj) -> bool) -> bool {
        let mut grants = self
            .grants
            .iter()
            .filter(|it| count(&it.binding) && count(&it.role));
        grants.any(|grant| grant.allows_on(object, &["delete", "deletecollection"]))
    }

    /// Whether the account may get, list or watch this type in some namespace.
    pub fn may_read(&self, resource: &Resource) -> bool {
        let allows = |verbs: &[&str]| {
            self.grants
                .iter()
                .any(|grant| grant.access(resource, "", verbs) > Access::None)
        };
        allows(READ) || allows(&["get"])
    }

    /// Whether an RBAC rule explicitly lets the account act as other ServiceAccounts, by token or
    /// by impersonation. Being cluster-admin allows that too, but does not show that it is done.
    pub fn acts_as_other_accounts(&self, view: &View<'_>) -> bool {
        let Some(accounts) = view.discovery().find(Type::SERVICE_ACCOUNT) else {
            return false;
        };
        self.grants.iter().any(|grant| {
            let creates_tokens = grant.access(accounts, "token", &["create"]) == Access::Specific
                && grant.names("serviceaccounts/token");
            let impersonates = grant.access(accounts, "", &["impersonate"]) == Access::Specific
                && grant.names_verb("impersonate");
            creates_tokens || impersonates
        })
    }

    /// The namespaces in which the account has rights. `None` if it has a ClusterRoleBinding, or
    /// might have one that could not be read.
    pub fn confined_to(&self) -> Option<BTreeSet<Name>> {
        if !self.is_fully_known {
            return None;
        }
        self.grants
            .iter()
            .map(|grant| grant.binding.namespace.clone())
            .collect()
    }
}
