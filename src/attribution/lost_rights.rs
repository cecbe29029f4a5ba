//! Recognises a controller that may not update the held object, because its RBAC was deleted.
//!
//! An uninstall may delete the ClusterRoleBinding of `acme-operator` while its Deployment still
//! runs. That Deployment must stay a candidate, so that the report says `controller-forbidden` and
//! not `controller-missing`. But a database Pod called `acme-db-0` has no rights either, so a
//! workload needs more than the project's name to count.

use super::clues::DomainRelation;
use super::names::{has_phrase, is_distinctive};
use super::rbac::{Access, READ, Rights, WRITE};
use super::score::Scorer;
use super::signal::{Fit, Signal, Tally};
use super::workload::Workload;
use crate::api::Obj;

impl Scorer<'_> {
    /// A role that is named after the workload and would allow the update, but for which no binding
    /// was seen. A Role allows nothing outside its own namespace.
    pub fn unbound_role_of(&self, workload: &Workload) -> Option<&Obj> {
        let mut roles = [None, self.namespace]
            .into_iter()
            .flat_map(|namespace| self.query.unbound_roles_in(namespace));
        roles.find(|role| is_role_of(role, workload))
    }

    /// Whether an unbound Role of any namespace is the workload's. `search.rs` judges such a
    /// workload again for the objects in that namespace.
    pub fn has_role_elsewhere(&self, workload: &Workload) -> bool {
        let mut roles = self.query.unbound_roles.values().flatten();
        (self.is_native() || self.is_connected_by_name(workload))
            && roles.any(|role| is_role_of(role, workload))
    }

    /// Whether a workload that may not update the held object is a candidate all the same. If what
    /// is left of its RBAC shows that, the signal is added to the tally.
    pub fn has_lost_its_rights(
        &self,
        workload: &Workload,
        rights: &Rights<'_>,
        tally: &mut Tally,
    ) -> bool {
        if let Some(signal) = self.remaining_rbac(workload, rights, tally.connections) {
            tally.add(signal);
            return true;
        }
        let clues = self.clues;
        let has_several_connections = tally.own_connections() > 1;
        let has_no_groups = rights.groups.is_empty();
        let writes_finalizers_group = rights
            .groups
            .iter()
            .any(|group| clues.relation_to(group) == DomainRelation::SameGroup);
        let watches_type =
            self.is_native() && rights.access(self.resource(), "", READ) == Access::Specific;
        // A workload that may write only other custom types is another product of the same vendor.
        let fits_and_has_no_other_work = has_no_groups
            && !workload.is_named_like_helper()
            && (has_several_connections || self.runs_as_manager(workload) || watches_type);
        if writes_finalizers_group || fits_and_has_no_other_work {
            return true;
        }
        // Every CSI driver has the same sidecars, so their names and field managers prove nothing.
        if clues.driver.is_some() {
            return false;
        }
        let added_finalizer = clues
            .program_managers()
            .any(|manager| !manager.may_have_copied && Self::is_manager(workload, &manager.name));
        self.catalogued_as(workload) >= Some(Fit::Suffix)
            || (added_finalizer && (has_several_connections || has_no_groups))
    }

    /// What is left of the workload's right to update the held object: a role without a binding, or
    /// a right to write the same type in another way.
    fn remaining_rbac(
        &self,
        workload: &Workload,
        rights: &Rights<'_>,
        connections: usize,
    ) -> Option<Signal<'_>> {
        let resource = self.resource();
        if (self.is_native() || connections > 0)
            && let Some(role) = self.unbound_role_of(workload)
        {
            // Only a complete list of bindings shows that a role has none.
            return Some(if self.query.rights_are_known {
                Signal::UnboundRole(role)
            } else {
                Signal::RoleOfSameName(role)
            });
        }
        let may_write =
            |subresource| rights.access(resource, subresource, WRITE) == Access::Specific;
        let has_other_rights =
            self.is_native() && ["status", "finalizers", ""].into_iter().any(may_write);
        has_other_rights.then_some(Signal::HasOtherRights(resource))
    }
}

pub fn is_role_of(role: &Obj, workload: &Workload) -> bool {
    is_named_after(role, workload) && !is_for_people(role, workload)
}

fn is_named_after(role: &Obj, workload: &Workload) -> bool {
    // Kubebuilder calls the workload `acme-controller-manager`, and its role `acme-manager-role`.
    let stem = workload.object.name.trim_end_matches("-controller-manager");
    let app = role.labels.get("app.kubernetes.io/name");
    let is_same_app = app.is_some_and(|app| workload.own_names().any(|own| own == app));
    is_same_app || (is_distinctive(stem) && has_phrase(&role.name, stem))
}

/// Operators ship editor and admin roles for people to use. Those are normally unbound, and were
/// never the controller's.
fn is_for_people(role: &Obj, workload: &Workload) -> bool {
    let is_for = |word: &str| {
        let label = format!("aggregate-to-{word}");
        has_phrase(&role.name, word) || role.labels.iter().any(|(key, _)| key.ends_with(&label))
    };
    role.name != workload.object.name && ["editor", "edit", "admin"].into_iter().any(is_for)
}
