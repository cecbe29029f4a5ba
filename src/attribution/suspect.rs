//! Workloads that are no candidates, but are so like one that the controller cannot be called missing.

use super::identity::{has_phrase, is_deployer, is_distinctive, is_hand_tool, is_library, words};
use super::lookalike::Lookalike;
use super::rbac::{Access, Rights};
use super::score::Scorer;
use super::workload::Workload;
use crate::text::some_of;

/// Commands that start a program whose field manager is its client library's.
const LAUNCHERS: &[&str] = &["python", "python3", "py", "kopf", "java", "node", "dotnet", "sh", "bash", "tini"];

impl Scorer<'_> {
    /// Why finding no candidate does not show that there is none.
    pub fn doubt(&self) -> Option<String> {
        let suspects: Vec<_> = self.workloads.iter().filter(|workload| self.is_suspect(workload)).collect();
        let names = some_of(suspects.iter().map(|workload| &workload.object), 3);
        (!suspects.is_empty()).then(|| format!("nothing shows whether it is served by {names}"))
    }

    fn is_suspect(&self, workload: &Workload) -> bool {
        let (identity, rights) = (self.identity, self.rights(workload));
        match self.lookalike(workload, &rights) {
            Some(Lookalike::Client | Lookalike::Sibling) => return !self.is_named_otherwise(workload),
            Some(Lookalike::Neighbour) => return false,
            None => {}
        }
        let Some(access) = self.writing(&rights).iter().map(|grant| self.write_access(grant)).max() else {
            return self.may_be_stripped(workload, &rights);
        };
        // A custom type's named writers have been weighed already.
        let weighed = access == Access::Specific && !self.resource().is_built_in();
        if weighed || identity.driver.is_some() || !identity.known_workloads().is_empty() {
            return false;
        }
        self.has_a_trace(workload, &rights) || self.may_have_written(workload, &rights, access)
    }

    /// A controller whose roles were deleted has only its name left. The workloads that it deployed share the
    /// project's name, but are not named like a controller.
    fn may_be_stripped(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let (identity, resource) = (self.identity, self.resource());
        if identity.driver.is_some() || !rights.groups.is_empty() {
            return false;
        }
        let has_word = |word: &str| has_phrase(&workload.object.name, word);
        let is_controller = identity.managers.iter().any(|(manager, _)| has_word(manager))
            || (workload.has_main_role() && !workload.has_side_role());
        let group = resource.group.split('.').next().filter(|name| self.is_native() && is_distinctive(name));
        let starts_with_group = |name| group.is_some() && words(name).next() == group;
        is_controller
            && (self.is_tied_by_name(workload)
                || workload.own_names().chain(workload.programs()).any(starts_with_group))
    }

    /// The project's name in its images or roles, or another word of the finalizer in its name.
    fn has_a_trace(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let in_roles = |name| self.writing(rights).iter().any(|grant| has_phrase(&grant.role.name, name));
        let in_name = |word| workload.own_names().any(|own| has_phrase(own, word));
        let resource = self.resource();
        self.identity.project().is_some_and(|project| workload.hints_at(project) || in_roles(project))
            || (rights.groups.is_empty()
                && (self.identity.own_words(resource).any(in_name)
                    || (!resource.is_built_in() && (in_name(&resource.kind) || in_name(&resource.plural)))))
    }

    /// Whether a manager that names no program, such as `manager` or a library's, could be this workload.
    fn may_have_written(&self, workload: &Workload, rights: &Rights<'_>, access: Access) -> bool {
        let identity = self.identity;
        let nameless = identity.project().is_none();
        // An operator with API groups of its own would name its finalizer after them.
        if !(rights.groups.is_empty() || (nameless && access == Access::Specific)) {
            return false;
        }
        let commands: Vec<&str> = workload.commands().collect();
        let launches = |command: &&str| LAUNCHERS.iter().any(|launcher| has_phrase(command, launcher));
        let opaque = commands.is_empty() || commands.iter().any(launches);
        identity.managers.iter().any(|(manager, _)| match () {
            () if is_hand_tool(manager) || is_deployer(manager) => false,
            () if is_library(manager) => opaque && (nameless || access == Access::Blanket),
            () if commands.contains(&manager.as_str()) => true,
            () => opaque && workload.programs().any(|name| name == manager || (nameless && has_phrase(name, manager))),
        })
    }
}
