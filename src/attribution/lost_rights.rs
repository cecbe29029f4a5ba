//! Recognises a controller whose RBAC was deleted.

use super::clues::DomainRelation;
use super::names::{has_phrase, is_distinctive};
use super::rbac::{Access, READ, Rights, WRITE};
use super::score::Scorer;
use super::signal::{Fit, Signal, Tally};
use super::workload::Workload;
use crate::api::Obj;

impl Scorer<'_> {
    /// A role for which no binding was seen, that is named after the workload and that would allow
    /// the update.
    pub fn unbound_role_of(&self, workload: &Workload) -> Option<&Obj> {
        let named_alike = |role: &Obj| {
            let stem = workload.object.name.trim_end_matches("-controller-manager");
            let same_app = role
                .labels
                .get("app.kubernetes.io/name")
                .is_some_and(|app| workload.own_names().any(|own| own == app));
            same_app || (is_distinctive(stem) && has_phrase(&role.name, stem))
        };
        let for_people = |role: &Obj| {
            let is_for = |word: &&str| {
                has_phrase(&role.name, word)
                    || role
                        .labels
                        .iter()
                        .any(|(key, _)| key.ends_with(&format!("aggregate-to-{word}")))
            };
            role.name != workload.object.name && ["editor", "edit", "admin"].iter().any(is_for)
        };
        self.query
            .unbound_roles
            .iter()
            .find(|role| named_alike(role) && !for_people(role))
    }

    /// A workload that may not write the object needs more than a name to be its controller.
    pub fn has_lost_its_rights(
        &self,
        workload: &Workload,
        rights: &Rights<'_>,
        tally: &mut Tally,
    ) -> bool {
        let (clues, resource, groups) = (self.clues, self.resource(), &rights.groups);
        let native = self.is_native();
        if let Some(role) = (native || tally.ties > 0)
            .then(|| self.unbound_role_of(workload))
            .flatten()
        {
            // Only a complete list of bindings shows that a role has none.
            tally.add(if self.query.rights_are_known {
                Signal::UnboundRole(role)
            } else {
                Signal::RoleOfSameName(role)
            });
            return true;
        }
        let has_other_rights =
            |subresource, verbs| rights.access(resource, subresource, verbs) == Access::Specific;
        if native
            && ["status", "finalizers", ""]
                .into_iter()
                .any(|subresource| has_other_rights(subresource, WRITE))
        {
            tally.add(Signal::HasOtherRights(resource));
            return true;
        }
        let serves_that_group = groups
            .iter()
            .any(|group| clues.relation_to(group) == DomainRelation::SameGroup);
        let wrote_it = clues
            .program_managers()
            .any(|(manager, created)| !created && Self::is_manager(workload, manager));
        // A workload with grants on other custom types only is a sibling from the same maker.
        let unclaimed = groups.is_empty()
            && !workload.is_named_like_helper()
            && (tally.ties > 1
                || self.runs_as_manager(workload)
                || (native && has_other_rights("", READ)));
        let catalogued =
            self.catalogued_as(workload) >= Some(Fit::Suffix) && clues.driver.is_none();
        serves_that_group
            || unclaimed
            || catalogued
            || (wrote_it && (tally.ties > 1 || groups.is_empty()) && clues.driver.is_none())
    }
}
