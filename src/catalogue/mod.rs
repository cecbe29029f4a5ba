//! The catalogue: what is known of particular finalizers, kept as data. It sharpens the general
//! rules, and never replaces them: a finalizer with no entry is still diagnosed.
//!
//! | Table | Built-in file | Says | Read by |
//! | --- | --- | --- | --- |
//! | `[[finalizer]]` | `finalizers.toml` | who removes a finalizer | this file |
//! | `[[linked]]` | `links.toml` | what its controller waits for and deletes | `links.rs` |
//! | `[[external]]`, `[[long_ids]]` | `external.toml` | where IDs lie | `external.rs` |
//! | `[[deployer]]` | `deployers.toml` | what GitOps objects have applied | `deployer.rs` |
//! | `[[manifest]]` | `manifests.toml` | which finalizers a manifest gets | `manifest.rs` |
//! | `[names]` | `names.toml` | the names of tools and hosted domains | `names.rs` |
//!
//! A team's own file may have all these tables, and `docs/your-operator.md` describes every key.
//! `file.rs` parses and checks one file. `pointer.rs`, `condition.rs`, `end.rs` and `halt.rs` have
//! the parts of which entries are made, and `spelling.rs` finds misspelt types in a team's files.
//!
//! The catalogue is parsed once for the process, so its entries are `'static`.

mod condition;
mod deployer;
mod end;
mod external;
mod file;
mod halt;
mod links;
mod manifest;
mod names;
mod pointer;
mod spelling;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::sync::OnceLock;

use anyhow::bail;
use serde::Deserialize;

pub use self::condition::{Condition, Tested};
pub use self::deployer::{Deployer, deployers};
pub use self::end::{End, ReferenceFormat};
use self::external::LongIds;
pub use self::external::{
    ExternalId, ExternalType, StandsFor, external_ids, external_types, id_pointers, stands_for,
};
pub use self::halt::{Halt, HaltCause};
use self::links::Linked;
pub use self::links::{LinkSpec, Relation};
pub use self::manifest::{WhenApplied, when_applied};
pub use self::names::NameList;
use self::names::NamesByList;
pub use self::pointer::Pointer;
use self::spelling::WrittenType;
use crate::api::{AppliesTo, Discovery, Field, Name, Object, Resource};
use crate::text::fits;

/// The name and the text of each file that is compiled in.
const BUILT_IN: [(&str, &str); 6] = [
    ("deployers.toml", include_str!("deployers.toml")),
    ("external.toml", include_str!("external.toml")),
    ("finalizers.toml", include_str!("finalizers.toml")),
    ("links.toml", include_str!("links.toml")),
    ("manifests.toml", include_str!("manifests.toml")),
    ("names.toml", include_str!("names.toml")),
];

static CATALOGUE: OnceLock<Catalogue> = OnceLock::new();

#[derive(Debug, Default)]
struct Catalogue {
    entries: Vec<CatalogueEntry>,
    linked: Vec<Linked>,
    external: Vec<ExternalType>,
    long_ids: Vec<LongIds>,
    deployers: Vec<Deployer>,
    manifests: Vec<WhenApplied>,
    names: NamesByList,
    /// The types that a team's own files name, kept to check their spelling against a cluster.
    own_types: Vec<WrittenType>,
}

/// One `[[finalizer]]` table. `docs/your-operator.md` says more of each key.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogueEntry {
    /// The finalizers that the entry describes. `*` matches any run of characters.
    pub names: Vec<String>,
    /// The types of object for which the entry holds. Empty stands for every type.
    #[serde(default)]
    pub on: Vec<String>,
    pub project: String,
    /// Completes "the finalizer is removed by …".
    pub removed_by: String,
    pub runs: Runs,
    /// The one provider that hosts the controller, as the prefix of its RBAC users: `eks`.
    pub hosted_on: Option<String>,
    /// The usual names of the controller's workload or image.
    #[serde(default)]
    pub workloads: Vec<String>,
    /// The API groups that the controller owns.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The usual names of the controller's leader-election Leases.
    #[serde(default)]
    pub leases: Vec<String>,
    /// The finalizer comes from a library such as kopf, and does not say which operator serves it.
    #[serde(default)]
    pub framework: bool,
    /// The finalizer is a deliberate guard against a grave loss, and not a clean-up. `None` if
    /// a team's entry does not say. Ask `is_lock`.
    lock: Option<bool>,
    /// The controller also removes the finalizer from a paused or suspended object.
    #[serde(default)]
    pub finishes_when_paused: bool,
    /// The controller removes the finalizer even if a Secret or ServiceAccount that the spec names
    /// is gone.
    #[serde(default)]
    pub finishes_without_credentials: bool,
    /// The controller makes such objects for its own work and recreates them, so they hold nobody's
    /// data.
    #[serde(default)]
    pub disposable: bool,
    /// The clean-up touches nothing that would outlast the cluster.
    #[serde(default)]
    stays_inside: bool,
    pub cleans_up: String,
    /// What is lost if the finalizer is removed by hand.
    pub loses: String,
    /// The project's own way to end the wait, such as an annotation that skips the clean-up.
    pub way_out: Option<String>,
    #[serde(default)]
    pub way_out_needs_controller: bool,
    /// Conditions on the held object. If one holds, that way is in force already, or cannot help.
    #[serde(default)]
    pub way_out_unless: Vec<Condition>,
    /// While one of those holds, deleting the object leaves its resource outside the cluster.
    #[serde(default)]
    pub way_out_keeps: bool,
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// A repository, and the file in it that defines or explains the finalizer.
    pub source: String,
}

/// Where a finalizer's controller runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Runs {
    /// As an ordinary workload.
    Cluster,
    /// As a workload in some clusters. In others it runs where the API shows no workload, such as
    /// in a cloud's control plane.
    MaybeHosted,
    /// In kube-controller-manager or kube-apiserver.
    ControlPlane,
}

/// A field that names something which stays behind if the finalizer is removed by hand.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Leak {
    /// What the field's value is, such as `volume`.
    pub label: String,
    pub path: Pointer,
}

impl Catalogue {
    /// Parses files, each given as its name and its text. For a finalizer, the entry in the earlier
    /// file wins. Links and names add up.
    fn parse<'f>(files: impl IntoIterator<Item = (&'f str, &'f str)>) -> anyhow::Result<Self> {
        let mut catalogue = Self::default();
        for (name, text) in files {
            file::SourceText { name, text }.add_to(&mut catalogue)?;
        }
        Ok(catalogue)
    }

    fn mismatches(&self, discovery: &Discovery) -> Vec<String> {
        self.own_types
            .iter()
            .filter_map(|written| written.mismatch(discovery))
            .collect()
    }
}

/// Puts a team's own files, each given as its name and its text, before the built-in ones. It must
/// be called before the first look-up, which would settle on the built-in files alone.
pub fn extend(files: &[(String, String)]) -> anyhow::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let own = files
        .iter()
        .map(|(name, text)| (name.as_str(), text.as_str()));
    let extended = Catalogue::parse(own.chain(BUILT_IN))?;
    if CATALOGUE.set(extended).is_err() {
        bail!("the catalogue is in use already");
    }
    Ok(())
}

/// Parses a team's file, and does not use it.
#[cfg(any(test, feature = "fuzz"))]
pub fn check(text: &str) -> anyhow::Result<()> {
    Catalogue::parse([("own.toml", text)]).map(drop)
}

#[expect(
    clippy::expect_used,
    reason = "the files are compiled in, and a test parses them"
)]
fn catalogue() -> &'static Catalogue {
    // An empty catalogue is no safe fallback: `--force` would then remove a finalizer that is a
    // deliberate lock like any other.
    CATALOGUE.get_or_init(|| Catalogue::parse(BUILT_IN).expect("the built-in catalogue parses"))
}

/// A note for each type in a team's own files that seems to be misspelt, because the cluster serves
/// that API group and no such kind.
pub fn misspelt_types(discovery: &Discovery) -> Vec<String> {
    catalogue().mismatches(discovery)
}

/// Every `[[finalizer]]` entry, a team's own first.
pub fn entries() -> &'static [CatalogueEntry] {
    &catalogue().entries
}

type EntriesByName = foldhash::HashMap<Name, Vec<&'static CatalogueEntry>>;

/// The first entry for this finalizer on an object of this type.
pub fn find(finalizer: &str, on: &Resource) -> Option<&'static CatalogueEntry> {
    thread_local! {
        /// A simulation asks about the same few finalizers for each object, again and again.
        static BY_NAME: RefCell<EntriesByName> = RefCell::default();
    }
    BY_NAME.with_borrow_mut(|known| {
        let named = || {
            entries()
                .iter()
                .filter(|entry| entry.is_named(finalizer))
                .collect()
        };
        let named = known.entry(finalizer.into()).or_insert_with(named);
        named
            .iter()
            .copied()
            .find(|entry| applies_to_type(&entry.on, on))
    })
}

/// Whether the finalizer is a deliberate lock, by the first entry that says. A team's entry that is
/// silent on that hides neither a built-in entry nor the guess, so it never lets `--force` do more.
pub fn is_lock(finalizer: &str, on: &Resource) -> Option<bool> {
    entries()
        .iter()
        .filter(|entry| entry.is_named(finalizer) && applies_to_type(&entry.on, on))
        .find_map(|entry| entry.lock)
}

/// The links of one relation that this finalizer has on an object of this type, in the order in
/// which they are written.
pub fn links(
    finalizer: &str,
    on: &Resource,
    relation: Relation,
) -> impl Iterator<Item = &'static LinkSpec> {
    let linked = catalogue()
        .linked
        .iter()
        .filter(move |linked| !linked.links(relation).is_empty());
    linked
        .filter(|linked| linked.applies(finalizer, on))
        .flat_map(move |linked| linked.links(relation))
}

/// The states in which this finalizer's controller does not go on, in the order in which they are
/// written.
pub fn halts(finalizer: &str, on: &Resource) -> impl Iterator<Item = &'static Halt> {
    let linked = catalogue()
        .linked
        .iter()
        .filter(|linked| !linked.halts.is_empty());
    linked
        .filter(|linked| linked.applies(finalizer, on))
        .flat_map(|linked| &linked.halts)
}

/// Whether the controller of `finalizer` begins only once `earlier` is off the object.
pub fn comes_after(finalizer: &str, earlier: &str, on: &Resource) -> bool {
    catalogue().linked.iter().any(|linked| {
        linked.after.iter().any(|pattern| fits(pattern, earlier)) && linked.applies(finalizer, on)
    })
}

/// Whether the type is one of those in an entry's `on`. An empty `on` stands for every type.
fn applies_to_type(patterns: &[String], resource: &Resource) -> bool {
    patterns.is_empty()
        || patterns
            .iter()
            .any(|pattern| spelling::means(pattern, resource))
}

/// The entries for a finalizer whose object is not known: those for particular types, and then the
/// one for all other types.
pub fn find_all(finalizer: &str) -> Vec<&'static CatalogueEntry> {
    let named = || entries().iter().filter(|entry| entry.is_named(finalizer));
    named()
        .take_while(|entry| !entry.on.is_empty())
        .chain(named().find(|entry| entry.on.is_empty()))
        .collect()
}

/// The fields of objects that the entries point to, which a snapshot must therefore keep.
pub fn fields() -> impl Iterator<Item = Field> {
    let of_leaks = entries().iter().flat_map(CatalogueEntry::fields);
    let of_links = catalogue().linked.iter().flat_map(Linked::fields);
    let of_types = catalogue().external.iter().flat_map(ExternalType::fields);
    let of_deployers = deployers().iter().flat_map(Deployer::fields);
    let of_manifests = catalogue().manifests.iter().flat_map(WhenApplied::fields);
    of_leaks
        .chain(of_links)
        .chain(of_types)
        .chain(of_deployers)
        .chain(of_manifests)
}

impl CatalogueEntry {
    fn fields(&'static self) -> Vec<Field> {
        let held: Vec<AppliesTo> = self
            .names
            .iter()
            .map(|name| AppliesTo::Finalizer(name))
            .collect();
        let mut fields = condition::fields_of(&held, self.leaks.iter().map(|leak| &leak.path));
        for condition in &self.way_out_unless {
            fields.extend(condition.fields(&held, &held));
        }
        fields
    }

    /// Whether the clean-up may delete something that would outlast the cluster.
    pub fn reaches_outside(&self) -> bool {
        !self.stays_inside && self.runs != Runs::ControlPlane
    }

    /// Whether the entry is about this very type, or about the API group that it is in.
    pub fn is_for(&self, resource: &Resource) -> bool {
        if self.on.is_empty() {
            self.groups.iter().any(|group| *group == resource.group)
        } else {
            applies_to_type(&self.on, resource)
        }
    }

    fn is_named(&self, finalizer: &str) -> bool {
        self.names.iter().any(|pattern| fits(pattern, finalizer))
    }

    /// What would stay behind if the finalizer were removed from this object by hand, such as
    /// `volume vol-0a1b`.
    pub fn leaked_by(&self, object: &Object) -> Vec<String> {
        let named = |leak: &Leak| -> Vec<String> {
            leak.path
                .texts(object)
                .map(|value| format!("{} {value}", leak.label))
                .collect()
        };
        self.leaks.iter().flat_map(named).collect()
    }
}
