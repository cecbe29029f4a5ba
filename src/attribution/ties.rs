//! The signals that tie a workload to a finalizer.

use foldhash::HashSet;

use super::clues::DomainRelation;
use super::names::{has_phrase, is_deploy_tool, is_distinctive, words};
use super::rbac::Access;
use super::score::Scorer;
use super::signal::{Fit, Signal, Tally};
use super::workload::Workload;
use crate::catalogue::Runs;

impl Scorer<'_> {
    pub fn is_tied_by_name(&self, workload: &Workload) -> bool {
        let mut tally = Tally::default();
        self.add_name_signals(workload, true, &mut tally);
        tally.ties > 0
    }

    /// All drivers run the same sidecars with the same rights, so only the driver's name tells them
    /// apart.
    pub fn add_csi_signals(
        &self,
        workload: &Workload,
        driver: &str,
        access: Access,
        tally: &mut Tally,
    ) {
        // Names run a driver's words together, as in `azuredisk` and `rbdplugin`.
        let driver_in_lower_case = driver.to_ascii_lowercase();
        let mentions = |word: &str| {
            let word = word.to_ascii_lowercase();
            let joins = |other| {
                [format!("{word}{other}"), format!("{other}{word}")]
                    .iter()
                    .any(|both| workload.has_word(both))
            };
            words(&driver_in_lower_case)
                .chain(["", "plugin", "driver"])
                .any(joins)
        };
        let telling: Vec<&str> = words(driver).filter(|word| is_distinctive(word)).collect();
        let sidecar = self.catalogued_as(workload).is_some()
            || self
                .clues
                .managers
                .iter()
                .any(|(manager, _)| workload.mentions(manager));
        if telling.first().is_some_and(|word| mentions(word))
            && (sidecar || (mentions("csi") && access > Access::None))
        {
            let words = telling.iter().map(|word| i32::from(mentions(word))).sum();
            tally.add(Signal::NamedAfterDriver { driver, words });
            if sidecar {
                tally.add(Signal::RunsSidecar);
            }
        }
    }

    pub fn catalogued_as(&self, workload: &Workload) -> Option<Fit> {
        let fit = |known: &String| match workload.object.name.strip_suffix(known.as_str()) {
            Some("") => Some(Fit::Exact),
            Some(prefix) if prefix.ends_with('-') => Some(Fit::Suffix),
            _ => workload.is_called(known).then_some(Fit::Within),
        };
        self.clues.entry()?.workloads.iter().filter_map(fit).max()
    }

    pub fn is_manager(workload: &Workload, manager: &str) -> bool {
        let name = &workload.object.name;
        workload
            .own_names()
            .chain(workload.programs())
            .any(|own| own.eq_ignore_ascii_case(manager))
            || has_phrase(name, manager)
            || (is_distinctive(name) && has_phrase(manager, name))
    }

    pub fn add_name_signals(&self, workload: &Workload, project_counts: bool, tally: &mut Tally) {
        if let Some((fit, entry)) = self.catalogued_as(workload).zip(self.clues.entry()) {
            tally.add(Signal::CataloguedName {
                fit,
                project: &entry.project,
            });
        }
        match self.clues.project().filter(|_| project_counts) {
            Some(name) if workload.mentions(name) => tally.add(Signal::NamedAfterProject(name)),
            Some(name) if has_phrase(workload.namespace(), name) => {
                tally.add(Signal::InProjectsNamespace(name))
            }
            _ => {}
        }
        // Whoever created the object owns the finalizers that came with it, and need not serve
        // them.
        match self
            .clues
            .program_managers()
            .find(|(manager, _)| Self::is_manager(workload, manager))
        {
            Some((manager, true)) if is_deploy_tool(manager) => {}
            Some((manager, true)) => tally.add(Signal::CreatedWithFinalizer(manager)),
            Some((manager, false)) => tally.add(Signal::AddedFinalizer(manager)),
            None => {}
        }
    }

    pub fn add_rbac_signals(
        &self,
        workload: &Workload,
        access: Access,
        groups: &HashSet<&str>,
        tally: &mut Tally,
    ) {
        let (clues, resource) = (self.clues, self.resource());
        let specific = access == Access::Specific;
        if specific
            && !resource.is_built_in()
            && (tally.ties > 0 || !self.is_somebody_elses(workload, groups))
        {
            tally.add(Signal::MayUpdateType(resource));
        }
        // A finalizer that names no project can only be matched by its other words.
        let nameless =
            clues.project().is_none() && clues.entry().is_none() && !clues.came_from_manifest();
        let word = clues
            .distinctive_words(resource)
            .find(|word| workload.own_names().any(|own| has_phrase(own, word)));
        if let Some(word) = word.filter(|_| nameless && specific && resource.is_built_in()) {
            tally.add(Signal::NamedAfterFinalizer(resource, word));
        }
        let is_kin = |group: &str| {
            !clues.is_framework() && clues.relation_to(group) > DomainRelation::Unrelated
        };
        let kin = groups.iter().copied().filter(|group| {
            *group != resource.group && (clues.is_known_group(group) || is_kin(group))
        });
        // A workload that only shares API groups with a hosted controller is not that controller.
        let neighbour = tally.ties == 0
            && clues.entry().is_some_and(|entry| {
                entry.runs == Runs::MaybeHosted && !entry.workloads.is_empty()
            });
        match kin.min_by_key(|group| (std::cmp::Reverse(clues.relation_to(group)), *group)) {
            Some(group)
                if !neighbour
                    && (resource.is_built_in()
                        || clues.relation_to(group) > clues.relation_to(&resource.group)) =>
            {
                tally.add(Signal::MayUpdateRelatedGroup(group));
            }
            _ => {}
        }
    }

    /// Whoever may update a custom type is taken to serve its finalizers, unless something shows
    /// another owner.
    fn is_somebody_elses(&self, workload: &Workload, groups: &HashSet<&str>) -> bool {
        let clues = self.clues;
        let relation = clues.relation_to(&self.resource().group);
        if relation == DomainRelation::SameGroup || clues.is_framework() {
            return false;
        }
        if let Some(entry) = clues.entry() {
            return relation == DomainRelation::Unrelated
                && !entry
                    .groups
                    .iter()
                    .any(|group| groups.contains(group.as_str()));
        }
        let domain = clues.domain.as_deref().unwrap_or_default();
        let has_own_group =
            !self.view.discovery().in_group(domain).is_empty() && !groups.contains(domain);
        let has_own_manager = clues.program_managers().any(|(manager, _)| {
            words(manager).any(|word| {
                is_distinctive(word)
                    && has_phrase(domain, word)
                    && !has_phrase(&self.resource().group, word)
                    && !workload.mentions(word)
            })
        });
        let has_own_lease = self
            .query
            .leases
            .iter()
            .any(|other| clues.relation_to(&other.name) > DomainRelation::Unrelated);
        has_own_group
            || has_own_manager
            || (relation == DomainRelation::Unrelated
                && (has_own_lease || clues.came_from_manifest()))
    }
}
