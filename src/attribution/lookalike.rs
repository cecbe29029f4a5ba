//! Workloads whose rights or names make them look like a finalizer's controller, though they have other work.

use super::identity::{Kinship, has_phrase, is_deployer, is_distinctive, words};
use super::rbac::{Access, READ, Rights, WRITE};
use super::score::Scorer;
use super::workload::Workload;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookalike {
    /// The workload uses the type, and controls unrelated ones.
    Client,
    /// The workload serves other types of the same API group.
    Sibling,
    /// The workload is shown to be another part of the same project.
    Neighbour,
}

impl Scorer<'_> {
    pub fn lookalike(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let (identity, resource) = (self.identity, self.resource());
        let kinship = identity.kinship(&resource.group);
        if resource.is_built_in() || identity.driver.is_some() || kinship == Kinship::Unrelated {
            return None;
        }
        let wrote_it = identity.telling_managers().any(|(manager, _)| Self::is_manager(workload, manager));
        match () {
            () if wrote_it || self.catalogued_as(workload).is_some() => None,
            () if self.is_client(workload, rights) => Some(Lookalike::Client),
            () if self.lacks_add_on_name(workload) => Some(Lookalike::Neighbour),
            () if kinship == Kinship::SameGroup => self.serves_other_types(workload, rights),
            () => None,
        }
    }

    fn is_client(&self, workload: &Workload, rights: &Rights<'_>) -> bool {
        if self.writing(rights).is_empty() || rights.control(self.resource()) > Access::None {
            return false;
        }
        let controlled = rights.controlled_groups();
        let is_home = |group: &&str| *group == self.resource().group || Some(*group) == self.identity.domain.as_deref();
        !controlled.iter().any(is_home)
            && controlled.iter().any(|group| self.identity.kinship(group) == Kinship::Unrelated)
            && !self.is_tied_by_name(workload)
            && self.leases_of(workload).is_empty()
    }

    fn serves_other_types(&self, workload: &Workload, rights: &Rights<'_>) -> Option<Lookalike> {
        let resource = self.resource();
        let writes_it = rights.control(resource).max(rights.access(resource, "", WRITE)) == Access::Specific;
        if writes_it || !rights.groups.contains(resource.group.as_str()) || self.lost_role(workload).is_some() {
            return None;
        }
        let controlled = rights.controlled_groups();
        if !controlled.is_empty() && !controlled.contains(resource.group.as_str()) && self.writing(rights).is_empty() {
            return Some(Lookalike::Neighbour);
        }
        // A controller whose role has lost one verb still watches the type.
        let may_be_it = rights.access(resource, "", READ) > Access::None || !self.leases_of(workload).is_empty();
        (!may_be_it || self.is_named_otherwise(workload)).then_some(Lookalike::Sibling)
    }

    /// Whether the workload lacks the add-on's name: `audit` in `audit.acme.example`, catalogued for `acme-audit`.
    fn lacks_add_on_name(&self, workload: &Workload) -> bool {
        let (domain, known) = (self.identity.domain.as_deref().unwrap_or_default(), self.identity.known_workloads());
        let is_name = |word: &&str| has_phrase(domain, word) && known.iter().all(|name| has_phrase(name, word));
        let names: Vec<&str> = self.identity.own_words(self.resource()).filter(is_name).collect();
        !known.is_empty() && !names.is_empty() && !names.iter().any(|name| workload.hints_at(name))
    }

    /// Whether the catalogue or the finalizer's writer names a program that the workload is not.
    pub fn is_named_otherwise(&self, workload: &Workload) -> bool {
        let identity = self.identity;
        // Whoever created the object may only have brought the finalizer along.
        let serves = |manager: &str, created: bool| {
            !is_deployer(manager) && (!created || identity.project().is_some_and(|name| has_phrase(manager, name)))
        };
        !identity.known_workloads().is_empty()
            || identity.telling_managers().any(|(manager, created)| {
                serves(manager, *created) && !words(manager).any(|word| is_distinctive(word) && workload.mentions(word))
            })
    }
}
