//! Collects the connections between a workload and a finalizer: the signals that make the workload
//! a candidate. They come from the workload's names and from its RBAC.
//!
//! For `db.acme.example/cleanup` on a Database, `acme` in a workload's name is one connection, and
//! an RBAC rule that lets it update Databases is another. The finalizers of CSI sidecars have their
//! own rule in `csi.rs`, because only the driver's name tells one driver from another.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::clues::DomainRelation;
use super::names::{has_phrase, is_distinctive, words};
use super::rbac::{Access, Rights};
use super::score::Scorer;
use super::signal::{Fit, Signal, Tally};
use super::workload::Workload;
use crate::catalogue::Runs;

impl Scorer<'_> {
    /// The workload's connections by name and by RBAC. `access` is its right to update the held
    /// object.
    pub fn connections(&self, workload: &Workload, rights: &Rights<'_>, access: Access) -> Tally {
        let mut tally = Tally::default();
        if let Some(driver) = &self.query.driver {
            self.add_csi_signals(workload, driver, access, &mut tally);
            return tally;
        }
        let project_counts = access != Access::Blanket || self.is_the_product(workload, rights);
        self.add_name_signals(workload, project_counts, &mut tally);
        self.add_rbac_signals(workload, access, &rights.groups, &mut tally);
        tally
    }

    /// All of a vendor's products have its name in their images and namespaces, and several are
    /// cluster-admin. For such a workload the project's name counts only if it has no API groups of
    /// its own, and its name or its command singles it out.
    fn is_the_product(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        let clues = self.clues;
        let has_types_name = self.is_named_after_type(workload)
            && !workload.is_named_like_helper()
            && !self.is_named_otherwise(workload);
        // Kubebuilder calls every program `manager`.
        let runs_the_writer = clues.managers.iter().any(|manager| {
            manager.name != "manager"
                && !manager.may_have_copied
                && workload.commands().any(|command| command == manager.name)
        });
        rights.groups.is_empty()
            && (clues.project_names().any(|name| workload.is_called(name))
                || has_types_name
                || runs_the_writer)
    }

    pub fn is_connected_by_name(&self, workload: &Workload) -> bool {
        let mut tally = Tally::default();
        self.add_name_signals(workload, true, &mut tally);
        tally.connections > 0
    }

    /// How well the workload fits the best of the names that the catalogue gives for the
    /// controller.
    pub fn catalogued_as(&self, workload: &Workload) -> Option<Fit> {
        let fit = |known: &String| match workload.object.name.strip_suffix(known.as_str()) {
            Some("") => Some(Fit::Exact),
            Some(prefix) if prefix.ends_with('-') => Some(Fit::Suffix),
            _ => workload.is_called(known).then_some(Fit::Within),
        };
        self.clues.known_workloads().iter().filter_map(fit).max()
    }

    /// Whether this field manager is, by its name, one of the workload's programs.
    pub fn is_manager(workload: &Workload, manager: &str) -> bool {
        let name = &workload.object.name;
        let mut names = workload.own_names().chain(workload.programs());
        names.any(|own| own.eq_ignore_ascii_case(manager))
            || has_phrase(name, manager)
            || (is_distinctive(name) && has_phrase(manager, name))
    }

    fn add_name_signals(&self, workload: &Workload, project_counts: bool, tally: &mut Tally) {
        if let Some(entry) = self.clues.entry()
            && let Some(fit) = self.catalogued_as(workload)
        {
            tally.add(Signal::CataloguedName {
                fit,
                project: &entry.project,
            });
        }
        if project_counts {
            let names = || self.clues.project_names();
            if let Some(name) = names().find(|name| workload.mentions(name)) {
                tally.add(Signal::NamedAfterProject(name));
            } else if let Some(name) = names().find(|name| has_phrase(workload.namespace(), name)) {
                tally.add(Signal::InProjectsNamespace(name));
            }
        }
        // Whoever created the object owns the finalizers that came with it, and need not serve
        // them. So that is a weak connection, and none at all for a deploy tool.
        let mut managers = self.clues.program_managers();
        if let Some(manager) = managers.find(|manager| Self::is_manager(workload, &manager.name)) {
            if !manager.may_have_copied {
                tally.add(Signal::AddedFinalizer(&manager.name));
            } else if !manager.only_deployed() {
                tally.add(Signal::CreatedWithFinalizer(&manager.name));
            }
        }
    }

    /// `groups` are the custom API groups in which the workload may write. The connections by name
    /// must be in the tally already.
    fn add_rbac_signals(
        &self,
        workload: &Workload,
        access: Access,
        groups: &HashSet<&str>,
        tally: &mut Tally,
    ) {
        let resource = self.resource();
        if access == Access::Specific {
            if resource.is_built_in() {
                if let Some(word) = self.word_of_finalizer_in_name(workload) {
                    tally.add(Signal::NamedAfterFinalizer(resource, word));
                } else if groups.is_empty() && self.is_script_for_type(workload) {
                    tally.add(Signal::LooksAfterType(resource));
                }
            } else if tally.own_connections() > 0 || !self.has_other_controller(workload, groups) {
                tally.add(Signal::MayUpdateType(resource));
            }
        }
        // If the catalogue knows the names of a controller that may be hosted, a workload that only
        // shares an API group with it is not that controller.
        let needs_another_connection = self
            .clues
            .entry()
            .is_some_and(|entry| entry.runs == Runs::MaybeHosted && !entry.workloads.is_empty());
        if (tally.connections > 0 || !needs_another_connection)
            && let Some(group) = self.related_group(groups)
        {
            tally.add(Signal::MayUpdateRelatedGroup(group));
        }
    }

    /// A finalizer that names no project, such as `example.com/mirror`, can only be matched by its
    /// other words. This gives the first of those that is in the workload's name.
    fn word_of_finalizer_in_name(&self, workload: &Workload) -> Option<&str> {
        let clues = self.clues;
        if clues.project().is_some() || clues.entry().is_some() || clues.came_from_manifest() {
            return None;
        }
        clues
            .distinctive_words(self.resource())
            .find(|word| workload.own_names().any(|own| has_phrase(own, word)))
    }

    /// A library's finalizer on a built-in type names nobody. An operator that may be written with
    /// that library, and whose name has the type's, is then the best guess.
    fn is_script_for_type(&self, workload: &Workload) -> bool {
        let resource = self.resource();
        let mut names = [&resource.kind, &resource.plural]
            .into_iter()
            .chain(&resource.short_names);
        self.clues.is_framework()
            && workload.hides_its_program()
            && workload.is_named_like_controller()
            && !self.is_named_otherwise(workload)
            && names.any(|name| has_phrase(&workload.object.name, name))
    }

    /// Among the workload's API groups other than the held object's, the one that is closest to the
    /// finalizer. On a custom type it counts only if it is closer than that type's own group.
    fn related_group<'g>(&self, groups: &HashSet<&'g str>) -> Option<&'g str> {
        let clues = self.clues;
        let resource = self.resource();
        let is_related = |group: &str| {
            clues.is_known_group(group) || (!clues.is_framework() && clues.is_related_to(group))
        };
        let closest = groups
            .iter()
            .copied()
            .filter(|group| *group != resource.group && is_related(group))
            .min_by_key(|group| (Reverse(clues.relation_to(group)), *group))?;
        let is_closer = clues.relation_to(closest) > clues.relation_to(&resource.group);
        (resource.is_built_in() || is_closer).then_some(closest)
    }

    /// Whether something shows that the finalizer belongs to another program than this workload.
    /// Without that, whoever may update a custom type is assumed to serve the finalizers on it.
    fn has_other_controller(&self, workload: &Workload, groups: &HashSet<&str>) -> bool {
        let clues = self.clues;
        let held_group = &self.resource().group;
        let relation = clues.relation_to(held_group);
        if relation == DomainRelation::SameGroup || clues.is_framework() {
            return false;
        }
        let is_unrelated = relation == DomainRelation::Unrelated;
        if let Some(entry) = clues.entry() {
            return is_unrelated
                && !entry
                    .groups
                    .iter()
                    .any(|group| groups.contains(group.as_str()));
        }
        let domain = clues.domain.as_deref().unwrap_or_default();
        // The finalizer's domain is an API group of its own, in which this workload may not write.
        let has_own_group =
            !self.view.discovery().in_group(domain).is_empty() && !groups.contains(domain);
        // The field manager and the finalizer share a word that neither the type nor the workload
        // has.
        let names_other_program = |word: &str| {
            is_distinctive(word)
                && has_phrase(domain, word)
                && !has_phrase(held_group, word)
                && !workload.mentions(word)
        };
        let has_own_manager = clues
            .program_managers()
            .any(|manager| words(&manager.name).any(names_other_program));
        let has_own_lease = self
            .query
            .leases
            .iter()
            .any(|lease| clues.is_related_to(&lease.name));
        has_own_group
            || has_own_manager
            || (is_unrelated && (has_own_lease || clues.came_from_manifest()))
    }
}
