//! Recognises workloads that have the right to update the held object, and nothing else in common
//! with its finalizer.
//!
//! A backup tool is cluster-admin, and a model server's operator may create the collectors of a
//! tracing project. To lack a connection is not enough to be ruled out. It takes a sign that the
//! workload is some other program: it has another project's name, or the finalizer's field manager
//! is known to be a different workload.

use super::clues::FinalizerManager;
use super::lookalike::Lookalike;
use super::names::{
    has_phrase, is_deploy_tool, is_distinctive, names_a_program, project_of, spellings, words,
};
use super::rbac::{Access, Rights, WRITE};
use super::score::Scorer;
use super::workload::Workload;
use crate::catalogue::CatalogueEntry;

/// A shorter word is part of too many longer ones to say that two names are akin.
const SHORTEST_STEM: usize = 5;

impl Scorer<'_> {
    /// Judges a workload whose only connection is an RBAC rule for the held object's custom type,
    /// where the field manager that added the finalizer has a name of its own.
    pub fn bystander(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let writer = self.named_writer()?;
        let purpose = self.clues.finalizer.split_once('/').unwrap_or_default().1;
        let mut own_words = self.clues.distinctive_words(self.resource());
        let has_more_than_rights = self.is_connected_by_name(workload)
            || self.is_named_after_type(workload)
            || (is_distinctive(purpose) && workload.hints_at(purpose))
            || own_words.any(|word| workload.hints_at(word))
            || !self.leases_of(workload).is_empty();
        if self.access(workload, rights) != Access::Specific || has_more_than_rights {
            return None;
        }
        let runs_other_program =
            !workload.hides_its_program() && workload.commands().all(names_a_program);
        if (runs_other_program && self.is_catalogued_writer(writer)) || self.has_namesake(writer) {
            return Some(Lookalike::OtherComponent);
        }
        // A program may choose any name for its field manager, so this does not rule it out.
        let names_subresource = |subresource| {
            let named = format!("{}/{subresource}", self.resource().plural);
            rights.all.iter().any(|grant| grant.names(&named))
        };
        let may_be_the_writer = ["status", "finalizers"].into_iter().any(names_subresource)
            || words(&writer.name).any(|word| is_distinctive(word) && workload.mentions(word));
        (!may_be_the_writer).then_some(Lookalike::Bystander)
    }

    /// The field manager with a name of its own that added the finalizer, and did not just copy it.
    fn named_writer(&self) -> Option<&FinalizerManager> {
        self.clues.program_managers().find(|manager| {
            self.is_catalogued_writer(manager)
                || !(manager.may_have_copied || is_deploy_tool(&manager.name))
        })
    }

    fn is_catalogued_writer(&self, manager: &FinalizerManager) -> bool {
        let mut known = self.clues.known_workloads().iter();
        known.any(|name| is_distinctive(name) && has_phrase(&manager.name, name))
    }

    /// Whether some workload has the field manager's name, and may update the type somewhere. The
    /// name then is a workload's, though that one may serve only other namespaces.
    fn has_namesake(&self, manager: &FinalizerManager) -> bool {
        let is_namesake = |workload: &Workload| {
            let rights = || Rights::of(&self.query.rbac, &workload.subjects);
            workload.is_called(&manager.name)
                && rights().access(self.resource(), "", WRITE) > Access::None
        };
        *self.has_namesake.get_or_init(|| {
            let mut all = self.workloads.iter().flat_map(|list| &list.all);
            all.any(|workload| is_namesake(workload))
        })
    }

    /// Whether the workload is named after an unrelated API group in which it may write, and so is
    /// that project's operator.
    pub fn is_operator_of_other_group(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let unrelated = rights.groups.iter();
        let mut names = unrelated
            .filter(|group| !self.query.is_own_group(group))
            .filter_map(|group| project_of(group))
            .flat_map(spellings);
        names.any(|name| workload.is_called(name)) && self.is_stranger(workload)
    }

    /// Whether the workload itself has the name that the catalogue gives another project's
    /// controller. Such a program is known, and serves only that project's finalizers.
    pub fn is_catalogued_elsewhere(&self, workload: &Workload) -> bool {
        let own = self.clues.entry().map(|entry| entry.project.as_str());
        let is_it = |(name, project): (&str, &str)| {
            Some(project) != own && is_distinctive(name) && workload.is_called(name)
        };
        self.is_stranger(workload) && CatalogueEntry::all_workload_names().any(is_it)
    }

    /// Whether the workload has the name of another project with API groups in the cluster. Blanket
    /// rights do not show which API groups a workload looks after, but that does.
    pub fn is_of_other_project(&self, workload: &Workload) -> bool {
        let mut others = self.query.other_projects(self.view).iter();
        self.is_stranger(workload) && others.any(|name| workload.mentions(name))
    }

    /// Whether the finalizer names a project, and nothing in the workload's names recalls that
    /// project, the finalizer or the held object's custom type.
    pub fn is_stranger(&self, workload: &Workload) -> bool {
        let (clues, resource) = (self.clues, self.resource());
        let of_type = [&resource.group, &resource.kind]
            .into_iter()
            .filter(|_| !resource.is_built_in());
        let recalls = |word: &str| {
            let is_stem =
                |own: &str| own.len() >= SHORTEST_STEM && is_distinctive(own) && word.contains(own);
            workload.hints_at(word) || words(&workload.object.name).any(is_stem)
        };
        let mut all_words = of_type
            .chain([&clues.finalizer])
            .flat_map(|name| words(name))
            .filter(|word| word.len() > 2 && is_distinctive(word))
            .chain(clues.project_names());
        clues.project().is_some() && !all_words.any(recalls)
    }
}
