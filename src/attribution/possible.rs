//! Workloads that are no candidates, but are so like one that the controller cannot be called
//! missing.

use super::lookalike::Lookalike;
use super::names::{
    has_phrase, is_cli_tool, is_deploy_tool, is_distinctive, is_kubernetes_itself, is_library,
    names_a_program, words,
};
use super::rbac::{Access, Rights};
use super::score::Scorer;
use super::workload::Workload;
use crate::api::Type;

/// Commands that start a program whose field manager is its client library's.
const LAUNCHERS: &[&str] = &[
    "python", "python3", "py", "kopf", "java", "node", "dotnet", "sh", "bash", "tini",
];

impl Scorer<'_> {
    /// A workload that may update the object is ruled out only by evidence, and never by the lack
    /// of it.
    pub fn is_possible_controller(
        &self,
        workload: &Workload,
        rights: &Rights<'_>,
        lookalike: Option<Lookalike>,
    ) -> bool {
        let (clues, access) = (self.clues, self.access(workload, rights));
        if clues.driver.is_some() {
            return false;
        }
        if access > Access::None && self.could_be_any_writer(rights, access) {
            return true;
        }
        match lookalike {
            Some(Lookalike::Client | Lookalike::Sibling) => {
                return !self.is_named_otherwise(workload);
            }
            Some(Lookalike::OtherComponent | Lookalike::OtherCopy) => return false,
            Some(Lookalike::BoundElsewhere) | None => {}
        }
        if access == Access::None {
            self.may_be_stripped(workload, rights)
        } else if access == Access::Specific && !self.resource().is_built_in() {
            // A custom type's named writers have been weighed already, but a controller's name in a
            // spec is free text.
            clues.is_named_in_spec && !self.is_named_otherwise(workload)
        } else if clues.known_workloads().is_empty() {
            self.has_a_trace(workload, rights) || self.may_have_written(workload, rights, access)
        } else {
            rights.groups.is_empty()
                && clues
                    .project()
                    .is_some_and(|project| workload.hints_at(project))
        }
    }

    /// Whether so little is known of the controller that the right to update is all there is to go
    /// by.
    fn could_be_any_writer(&self, rights: &Rights<'_>, access: Access) -> bool {
        let (clues, is_built_in) = (self.clues, self.resource().is_built_in());
        // The catalogue rules out a workload of another name that has API groups of its own to look
        // after.
        let has_other_work = !clues.known_workloads().is_empty()
            && !rights.groups.is_empty()
            && (is_built_in || access == Access::Blanket);
        (clues.is_framework() && is_built_in) || (clues.has_no_manager() && !has_other_work)
    }

    /// A controller whose roles were deleted has only its name left. The workloads that it deployed
    /// share the project's name, but are not named like a controller.
    fn may_be_stripped(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let (clues, resource) = (self.clues, self.resource());
        if !rights.groups.is_empty() {
            return false;
        }
        let has_word = |word: &str| has_phrase(&workload.object.name, word);
        let is_controller = clues.managers.iter().any(|(manager, _)| has_word(manager))
            || (workload.is_named_like_controller() && !workload.is_named_like_helper());
        let group = resource
            .group
            .split('.')
            .next()
            .filter(|name| self.is_native() && is_distinctive(name));
        let starts_with_group = |name| group.is_some() && words(name).next() == group;
        is_controller
            && (self.is_tied_by_name(workload)
                || workload
                    .own_names()
                    .chain(workload.programs())
                    .any(starts_with_group))
    }

    /// The project's name in its images or roles, or another word of the finalizer in its name.
    fn has_a_trace(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let in_roles = |name| {
            self.grants_to_update(rights)
                .any(|grant| has_phrase(&grant.role.name, name))
        };
        let in_name = |word| workload.own_names().any(|own| has_phrase(own, word));
        let resource = self.resource();
        self.clues
            .project()
            .is_some_and(|project| workload.hints_at(project) || in_roles(project))
            || (rights.groups.is_empty()
                && (self.clues.distinctive_words(resource).any(in_name)
                    || (!resource.is_built_in()
                        && (in_name(&resource.kind) || in_name(&resource.plural)))))
    }

    /// Whether a manager that names no program, such as `manager` or a library's, could be this
    /// workload.
    fn may_have_written(&self, workload: &Workload, rights: &Rights<'_>, access: Access) -> bool {
        let clues = self.clues;
        let nameless = clues.project().is_none();
        // An operator with API groups of its own would name its finalizer after them.
        if !(rights.groups.is_empty() || (nameless && access == Access::Specific)) {
            return false;
        }
        // An account shows no program. One that is bound in a single namespace is most likely a
        // tenant's pipeline.
        if workload.object.is(Type::SERVICE_ACCOUNT) {
            return !clues.came_from_manifest()
                && self
                    .grants_to_update(rights)
                    .any(|grant| grant.binding.namespace.is_none());
        }
        let commands: Vec<&str> = workload.commands().collect();
        let launches = |command: &&str| {
            LAUNCHERS
                .iter()
                .any(|launcher| has_phrase(command, launcher))
        };
        let opaque = commands.is_empty() || commands.iter().any(launches);
        let may_reconcile = commands.is_empty()
            && (access == Access::Specific || workload.is_named_like_controller());
        let could_be = |manager: &str| {
            if is_library(manager) {
                return opaque && (nameless || access == Access::Blanket || may_reconcile);
            }
            let is_program =
                |name: &str| name == manager || (nameless && has_phrase(name, manager));
            commands.contains(&manager)
                || (opaque && workload.programs().any(is_program))
                || (may_reconcile && !names_a_program(manager) && !is_kubernetes_itself(manager))
        };
        clues.managers.iter().any(|(manager, _)| {
            !is_cli_tool(manager) && !is_deploy_tool(manager) && could_be(manager)
        })
    }
}
