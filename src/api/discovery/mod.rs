//! Which types a cluster serves, as its discovery documents say.
//!
//! `built_in` has Kubernetes' own types, and `naming` finds the type that a word on the command
//! line means.

mod built_in;
mod naming;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub use self::built_in::{Type, built_in_resources, is_built_in_group};
use crate::api::Name;
use crate::text::fits;

/// One version of one type, as discovery describes it.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub group: Name,
    pub version: Name,
    pub plural: Name,
    pub singular: Name,
    pub kind: Name,
    pub namespaced: bool,
    pub short_names: Vec<Name>,
    pub categories: Vec<Name>,
    pub listable: bool,
    pub deletable: bool,
}

impl Resource {
    pub fn is(&self, wanted: Type) -> bool {
        self.plural == wanted.plural && self.group == wanted.group
    }

    /// Whether both are versions of one type.
    pub fn same_type(&self, other: &Self) -> bool {
        self.plural == other.plural && self.group == other.group
    }

    pub fn is_built_in(&self) -> bool {
        built_in::is_built_in_group(&self.group)
    }

    /// Whether this is Secrets or ConfigMaps. Their bodies are the user's data, and a diagnosis
    /// never reads them.
    pub fn holds_data(&self) -> bool {
        self.is(Type::SECRET) || self.is(Type::CONFIG_MAP)
    }

    /// Whether `kind` is this type's kind or plural, in any mix of upper and lower case.
    pub fn is_spelt_like(&self, kind: &str) -> bool {
        self.kind.eq_ignore_ascii_case(kind) || self.plural.eq_ignore_ascii_case(kind)
    }

    /// Whether the type matches a pattern for `Kind.group`. `Kind` alone means the core group, and
    /// `*` alone means every type.
    pub fn fits(&self, pattern: &str) -> bool {
        let (kind, group) = match pattern.split_once('.') {
            Some(parts) => parts,
            None if pattern == "*" => ("*", "*"),
            None => (pattern, ""),
        };
        fits(kind, &self.kind) && fits(group, &self.group)
    }

    pub fn is_event(&self) -> bool {
        self.plural == "events" && self.is_built_in()
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// `deployments.apps`, which is also the name of a custom type's CRD.
    pub fn qualified(&self) -> String {
        self.with_group(&self.plural)
    }

    /// `deployment.apps`.
    pub fn qualified_kind(&self) -> String {
        self.with_group(&self.kind.to_lowercase())
    }

    fn with_group(&self, name: &str) -> String {
        if self.group.is_empty() {
            name.to_owned()
        } else {
            format!("{name}.{}", self.group)
        }
    }

    fn key(&self) -> (&Name, &Name, &Name) {
        (&self.group, &self.plural, &self.version)
    }
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Resource {}

impl Hash for Resource {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Ord for Resource {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Resource {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A group version that is registered, but did not answer discovery. Usually its aggregated API
/// server is down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaleApi {
    pub group: Name,
    pub version: Name,
    /// Whether the API server itself failed to reach that API. False if the fault may lie between
    /// this client and the API server.
    pub server_agrees: bool,
}

/// All the types that a cluster serves, and the APIs that did not say what they serve.
#[derive(Debug, Default)]
pub struct Discovery {
    /// Every served version, in the server's order of preference.
    resources: Vec<Arc<Resource>>,
    preferred: Vec<Arc<Resource>>,
    by_group: HashMap<Name, Vec<Arc<Resource>>>,
    pub stale: Vec<StaleApi>,
    /// False for a dump, which shows only some of the types.
    pub complete: bool,
    /// The server's minor version: the 34 of 1.34.
    pub minor: Option<u32>,
}

/// What the garbage collector makes of an ownerReference's apiVersion and kind.
pub enum Mapping<'a> {
    Served(&'a Arc<Resource>),
    /// A list kind such as `WidgetList`. It maps to a type that does not exist, so the garbage
    /// collector never finds the owner.
    ListKind,
    /// The cluster does not serve that kind in that version.
    Unserved,
    /// The API of that group version did not answer discovery.
    Stale(&'a StaleApi),
    /// The objects come from a dump, which does not show whether the type is served.
    Unknown,
}

impl Discovery {
    pub fn new(
        resources: Vec<Resource>,
        stale: Vec<StaleApi>,
        complete: bool,
        minor: Option<u32>,
    ) -> Self {
        let resources: Vec<_> = resources.into_iter().map(Arc::new).collect();
        let mut seen = HashSet::default();
        let preferred = resources
            .iter()
            .filter(|resource| seen.insert((&resource.group, &resource.plural)))
            .cloned()
            .collect();
        let mut by_group: HashMap<_, Vec<_>> = HashMap::default();
        for resource in &resources {
            by_group
                .entry(resource.group.clone())
                .or_default()
                .push(resource.clone());
        }
        Self {
            resources,
            preferred,
            by_group,
            stale,
            complete,
            minor,
        }
    }

    pub fn all(&self) -> &[Arc<Resource>] {
        &self.resources
    }

    /// Each type once, in its preferred version.
    pub fn preferred(&self) -> &[Arc<Resource>] {
        &self.preferred
    }

    pub fn in_group(&self, group: &str) -> &[Arc<Resource>] {
        self.by_group.get(group).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, wanted: Type) -> Option<&Arc<Resource>> {
        self.by_plural(wanted.group, wanted.plural)
    }

    pub fn by_plural(&self, group: &str, plural: &str) -> Option<&Arc<Resource>> {
        self.in_group(group)
            .iter()
            .find(|resource| resource.plural == plural)
    }

    /// The preferred version of a kind, whichever version `api_version` names.
    pub fn by_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Resource>> {
        self.in_group(split_api_version(api_version).0)
            .iter()
            .find(|resource| resource.kind == kind)
    }

    pub fn versions_of<'a>(
        &'a self,
        resource: &'a Resource,
    ) -> impl Iterator<Item = &'a Arc<Resource>> {
        self.in_group(&resource.group)
            .iter()
            .filter(|other| other.same_type(resource))
    }

    /// Whether the server's version is at least 1.`minor`. An unknown version counts as a current
    /// one.
    pub fn is_at_least(&self, minor: u32) -> bool {
        self.minor.is_none_or(|own| own >= minor)
    }

    /// Looks up an ownerReference's apiVersion and kind as the garbage collector's REST mapper
    /// does.
    pub fn map(&self, api_version: &str, kind: &str) -> Mapping<'_> {
        let (group, version) = split_api_version(api_version);
        let served = || {
            self.in_group(group)
                .iter()
                .filter(|resource| resource.version == version)
        };
        // The collector's mapper knows each kind in lower case too, but in no other spelling.
        let is_lower_case_of =
            |proper: &str| proper.eq_ignore_ascii_case(kind) && !kind.contains(char::is_uppercase);
        if let Some(resource) =
            served().find(|resource| resource.kind == kind || is_lower_case_of(&resource.kind))
        {
            return Mapping::Served(resource);
        }
        if kind
            .strip_suffix("List")
            .is_some_and(|item| served().any(|resource| resource.kind == item))
        {
            return Mapping::ListKind;
        }
        if let Some(stale) = self
            .stale
            .iter()
            .find(|stale| stale.group == group && stale.version == version)
        {
            return Mapping::Stale(stale);
        }
        // An older cluster may well have served an alpha or beta version that today's do not.
        let may_be_retired = version.contains("alpha") || version.contains("beta");
        if self.complete || (built_in::is_built_in_group(group) && !may_be_retired) {
            Mapping::Unserved
        } else {
            Mapping::Unknown
        }
    }
}

/// The group and the version. The group of `v1` is empty.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}
