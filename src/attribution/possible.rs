//! Decides whether a workload that is no candidate could still be the controller. While there is
//! such a workload, the cause is `controller-unknown` and not `controller-missing`, so `--force`
//! alone does not remove the finalizer.
//!
//! For example, a ConfigMap has `acme.example/keep`, which the field manager `manager` wrote. The
//! Deployment `syncer` may update ConfigMaps, and its command is `/manager`. Many programs are
//! called that, so it is no connection. But it keeps `syncer` from being ruled out.

use super::lookalike::Lookalike;
use super::names::{
    has_phrase, is_cli_tool, is_deploy_tool, is_distinctive, is_kubernetes_itself, is_library,
    names_a_program, words,
};
use super::rbac::{Access, Rights};
use super::score::Scorer;
use super::workload::Workload;
use crate::api::Type;

impl Scorer<'_> {
    /// Whether a workload that is no candidate could be the controller all the same. If it may
    /// update the held object, it takes evidence to rule it out: the lack of a connection is not
    /// enough.
    pub fn is_possible_controller(
        &self,
        workload: &Workload,
        rights: &Rights<'_>,
        lookalike: Option<Lookalike>,
    ) -> bool {
        let clues = self.clues;
        let access = self.access(workload, rights);
        if clues.driver.is_some() {
            return false;
        }
        if access == Access::Blanket && self.is_admin_with_other_work(workload) {
            return false;
        }
        if access > Access::None && self.could_be_any_writer(rights, access) {
            return true;
        }
        match lookalike {
            Some(Lookalike::Client | Lookalike::Sibling) => {
                return !self.is_named_otherwise(workload);
            }
            Some(Lookalike::Bystander) => return true,
            Some(Lookalike::OtherComponent | Lookalike::OtherCopy) => return false,
            Some(Lookalike::BoundElsewhere) | None => {}
        }
        if access == Access::None {
            self.may_have_lost_all_roles(workload, rights) || self.has_role_elsewhere(workload)
        } else if access == Access::Specific && !self.resource().is_built_in() {
            // A workload with a rule for this custom type has been scored already, and was no
            // candidate. But a controller's name in a spec is free text, and need not resemble the
            // workload's.
            clues.is_named_in_spec && !self.is_named_otherwise(workload)
        } else if clues.known_workloads().is_empty() {
            self.has_weak_name_match(workload, rights)
                || self.may_have_written(workload, rights, access)
        } else {
            rights.groups.is_empty() && clues.project_names().any(|name| workload.hints_at(name))
        }
    }

    /// Whether a workload with blanket rights is another project's, or is a part such as a
    /// dashboard that has nothing of the finalizer's in its names and is not its field manager.
    fn is_admin_with_other_work(&self, workload: &Workload) -> bool {
        let is_helper = workload.is_named_like_helper()
            && !workload.is_named_like_controller()
            && !self.runs_as_manager(workload)
            && !self.clues.has_no_manager();
        // One company's operator may serve several projects' types. Its name counts against it only
        // if its command shows that it did not write the finalizer.
        let may_be_the_writer = self.runs_as_manager(workload) || self.clues.has_no_manager();
        let is_of_other_project = self.is_catalogued_elsewhere(workload)
            || (!may_be_the_writer && self.is_of_other_project(workload));
        is_of_other_project || (is_helper && self.is_stranger(workload))
    }

    /// Whether so little is known of the controller that anything with the right to update the
    /// object could be it. That is so for a library's finalizer on a built-in type, and for a
    /// finalizer with no field manager.
    fn could_be_any_writer(&self, rights: &Rights<'_>, access: Access) -> bool {
        let clues = self.clues;
        let is_built_in = self.resource().is_built_in();
        // If the catalogue gives other names for the controller, a workload that looks after API
        // groups of its own is ruled out.
        let has_other_work = !clues.known_workloads().is_empty()
            && !rights.groups.is_empty()
            && (is_built_in || access == Access::Blanket);
        (clues.is_framework() && is_built_in) || (clues.has_no_manager() && !has_other_work)
    }

    /// Whether this could be a controller whose roles were all deleted, which has only its name
    /// left. The workloads that it deployed also have the project's name, but are not named like a
    /// controller.
    fn may_have_lost_all_roles(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let resource = self.resource();
        if !rights.groups.is_empty() {
            return false;
        }
        let has_word = |word: &str| has_phrase(&workload.object.name, word);
        let is_controller = self.clues.manager_names().any(has_word)
            || (workload.is_named_like_controller() && !workload.is_named_like_helper());
        let group = resource
            .group
            .split('.')
            .next()
            .filter(|name| self.is_native() && is_distinctive(name));
        let starts_with_group = |name| group.is_some() && words(name).next() == group;
        is_controller
            && (self.is_connected_by_name(workload)
                || workload
                    .own_names()
                    .chain(workload.programs())
                    .any(starts_with_group))
    }

    /// Whether the project's name is anywhere in the workload or in its roles. For a workload with
    /// no API groups of its own, another word of the finalizer or the custom type in its name
    /// counts too.
    fn has_weak_name_match(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let resource = self.resource();
        let in_roles = |name| {
            self.grants_to_update(rights)
                .any(|grant| has_phrase(&grant.role.name, name))
        };
        let mut names = self.clues.project_names();
        if names.any(|name| workload.hints_at(name) || in_roles(name)) {
            return true;
        }
        if !rights.groups.is_empty() {
            return false;
        }
        let in_name = |word| workload.own_names().any(|own| has_phrase(own, word));
        let has_types_name =
            !resource.is_built_in() && (in_name(&resource.kind) || in_name(&resource.plural));
        has_types_name || self.clues.distinctive_words(resource).any(in_name)
    }

    /// Whether this workload could be behind one of the finalizer's field managers, even one that
    /// names no program, such as `manager` or `Go-http-client`.
    fn may_have_written(&self, workload: &Workload, rights: &Rights<'_>, access: Access) -> bool {
        let clues = self.clues;
        let names_no_project = clues.project().is_none();
        // An operator with API groups of its own would name its finalizer after them.
        if !(rights.groups.is_empty() || (names_no_project && access == Access::Specific)) {
            return false;
        }
        // A ServiceAccount does not show which program uses it. One that is bound in a single
        // namespace is most likely a tenant's CI pipeline.
        if workload.object.is(Type::SERVICE_ACCOUNT) {
            return !clues.came_from_manifest()
                && self
                    .grants_to_update(rights)
                    .any(|grant| grant.binding.namespace.is_none());
        }
        let commands: Vec<&str> = workload.commands().collect();
        let program_is_hidden = workload.hides_its_program();
        let may_reconcile = commands.is_empty()
            && (access == Access::Specific || workload.is_named_like_controller());
        let could_be = |manager: &str| {
            if is_library(manager) {
                return program_is_hidden
                    && (names_no_project || access == Access::Blanket || may_reconcile);
            }
            let is_program =
                |name: &str| name == manager || (names_no_project && has_phrase(name, manager));
            commands.contains(&manager)
                || (program_is_hidden && workload.programs().any(is_program))
                || (may_reconcile && !names_a_program(manager) && !is_kubernetes_itself(manager))
        };
        clues
            .manager_names()
            .any(|manager| !is_cli_tool(manager) && !is_deploy_tool(manager) && could_be(manager))
    }
}
