//! The lists in the `[names]` table of a catalogue file: names of tools, domains and common words.
//!
//! `names.toml` has the built-in names, and says what each list decides. A team's file can add
//! names, and cannot take any away.

use strum::{EnumCount, EnumString, VariantNames};

use super::CatalogueEntry;

/// One key of the `[names]` table.
#[derive(Clone, Copy, Debug, EnumCount, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum NameList {
    HostedDomains,
    Distributions,
    DistributionPrefixes,
    DeployTools,
    CliTools,
    ClientLibraries,
    Launchers,
    KubernetesComponents,
    KubernetesStaticPods,
    SharedDomains,
    CommonWords,
    ControllerWords,
    HelperWords,
    NameLabels,
    ServiceWords,
    BackendLabels,
    ProblemConditions,
}

/// The names in every list, indexed by `NameList`, so that a look-up hashes nothing.
#[derive(Debug, Default)]
pub struct NamesByList([Vec<String>; NameList::COUNT]);

impl NamesByList {
    pub fn get(&self, list: NameList) -> &[String] {
        &self.0[list as usize]
    }

    /// Adds a name from a file. The error says why the list cannot take that name.
    pub fn add(&mut self, list: NameList, name: String) -> Result<(), String> {
        list.check(&name)?;
        self.0[list as usize].push(name);
        Ok(())
    }
}

impl CatalogueEntry {
    /// Every name that an entry gives for a controller's workload, with the entry's project.
    pub fn all_workload_names() -> impl Iterator<Item = (&'static str, &'static str)> {
        super::catalogue().entries.iter().flat_map(|entry| {
            let names = entry.workloads.iter();
            names.map(|name| (name.as_str(), entry.project.as_str()))
        })
    }
}

impl NameList {
    /// The built-in names in this list, and those that a team's files add.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let names = super::catalogue().names.get(self);
        names.iter().map(String::as_str)
    }

    /// Whether the list has this whole name, in upper or lower case.
    pub fn contains(self, name: &str) -> bool {
        self.names().any(|listed| listed.eq_ignore_ascii_case(name))
    }

    /// Whether this name starts with one in the list, in upper or lower case.
    pub fn has_prefix_of(self, name: &str) -> bool {
        self.names().any(|prefix| {
            name.get(..prefix.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        })
    }

    pub(super) fn from_key(key: &str) -> Result<Self, String> {
        key.parse().map_err(|_| {
            let keys = Self::VARIANTS.join(", ");
            format!("unknown key {key:?} in [names], expected one of {keys}")
        })
    }

    /// Refuses a name that would match everything, or that could never match anything.
    fn check(self, name: &str) -> Result<(), String> {
        let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
        if !name.contains(is_alphanumeric) {
            return Err(format!("{name:?} is no name: it has no letter or digit"));
        }
        if name.contains('*') || name.trim() != name {
            return Err(format!(
                "{name:?} is no name: write it without `*`, and without spaces around it"
            ));
        }
        match self {
            Self::CommonWords | Self::ControllerWords | Self::HelperWords | Self::ServiceWords
                if !name.chars().all(is_alphanumeric) =>
            {
                Err(format!(
                    "{name:?} is not a single word: this list takes only letters and digits"
                ))
            }
            Self::SharedDomains if name.contains('.') => Err(format!(
                "{name:?} has a dot: give one label of the domain, such as \"github\" for github.io"
            )),
            _ => Ok(()),
        }
    }
}
