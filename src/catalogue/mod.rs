//! What is known of particular finalizers. It sharpens the general rules and never replaces them.

mod condition;
mod links;
mod spelling;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use anyhow::{anyhow, bail};
use serde::Deserialize;
use toml::Spanned;

pub use self::condition::{Condition, Pointer};
use self::links::Linked;
pub use self::links::{End, LinkSpec, ReferenceFormat, Relation};
use self::spelling::WrittenType;
use crate::api::{AppliesTo, Discovery, Field, Object, Resource};
use crate::text::fits;

const BUILT_IN: [(&str, &str); 2] = [
    ("finalizers.toml", include_str!("finalizers.toml")),
    ("links.toml", include_str!("links.toml")),
];

static CATALOGUE: OnceLock<Catalogue> = OnceLock::new();

#[derive(Debug, Default)]
struct Catalogue {
    entries: Vec<CatalogueEntry>,
    linked: Vec<Linked>,
    /// The types that a team's own files name.
    own_types: Vec<WrittenType>,
}

/// `finalizers.toml` describes the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogueEntry {
    pub names: Vec<String>,
    #[serde(default)]
    pub on: Vec<String>,
    pub project: String,
    pub removed_by: String,
    pub runs: Runs,
    pub hosted_on: Option<String>,
    #[serde(default)]
    pub workloads: Vec<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub leases: Vec<String>,
    #[serde(default)]
    pub framework: bool,
    #[serde(default)]
    pub lock: bool,
    #[serde(default)]
    pub finishes_when_paused: bool,
    #[serde(default)]
    pub finishes_without_credentials: bool,
    #[serde(default)]
    pub disposable: bool,
    pub cleans_up: String,
    pub loses: String,
    pub way_out: Option<String>,
    #[serde(default)]
    pub way_out_needs_controller: bool,
    #[serde(default)]
    pub leaks: Vec<Leak>,
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Runs {
    Cluster,
    MaybeHosted,
    ControlPlane,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Leak {
    pub label: String,
    pub path: Pointer,
}

impl Catalogue {
    /// From files by name and text. The earlier one's entry for a finalizer wins, and links add up.
    fn parse<'f>(files: impl IntoIterator<Item = (&'f str, &'f str)>) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct CatalogueFile {
            #[serde(default)]
            finalizer: Vec<Spanned<CatalogueEntry>>,
            #[serde(default)]
            linked: Vec<Spanned<Linked>>,
        }
        let mut catalogue = Self::default();
        for (name, text) in files {
            let place = |offset: usize| {
                let line = text
                    .bytes()
                    .take(offset)
                    .filter(|byte| *byte == b'\n')
                    .count()
                    + 1;
                format!("{name}:{line}")
            };
            let mistake = |offset: usize, message: &str| anyhow!("{}: {message}", place(offset));
            let file: CatalogueFile = toml::from_str(text).map_err(|error| {
                mistake(error.span().unwrap_or_default().start, error.message())
            })?;
            for linked in &file.linked {
                if let Some(message) = linked.get_ref().mistake() {
                    return Err(mistake(linked.span().start, message));
                }
            }
            // The built-in entries cover many releases of each project, and so name kinds that a
            // cluster may well lack.
            if !BUILT_IN.contains(&(name, text)) {
                let mut record = |offset: usize, patterns: &[String], is_of_held_object| {
                    let written = |pattern: &String| WrittenType {
                        pattern: pattern.clone(),
                        place: place(offset),
                        is_of_held_object,
                    };
                    catalogue.own_types.extend(patterns.iter().map(written));
                };
                for entry in &file.finalizer {
                    record(entry.span().start, &entry.get_ref().on, true);
                }
                for linked in &file.linked {
                    record(linked.span().start, &linked.get_ref().on, true);
                    record(
                        linked.span().start,
                        &linked.get_ref().types_of_ends(),
                        false,
                    );
                }
            }
            catalogue
                .entries
                .extend(file.finalizer.into_iter().map(Spanned::into_inner));
            catalogue
                .linked
                .extend(file.linked.into_iter().map(Spanned::into_inner));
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

/// Puts a team's own files, by name and text, before the built-in ones. Nothing may have been
/// looked up yet.
pub fn extend(files: &[(String, String)]) -> anyhow::Result<()> {
    let own = files
        .iter()
        .map(|(name, text)| (name.as_str(), text.as_str()));
    if !files.is_empty()
        && CATALOGUE
            .set(Catalogue::parse(own.chain(BUILT_IN))?)
            .is_err()
    {
        bail!("the catalogue is in use already");
    }
    Ok(())
}

#[expect(
    clippy::expect_used,
    reason = "the files are compiled in, and a test parses them"
)]
fn catalogue() -> &'static Catalogue {
    // Without its entries, a lock would be stripped like any other finalizer.
    CATALOGUE.get_or_init(|| Catalogue::parse(BUILT_IN).expect("the built-in catalogue parses"))
}

/// A note for each type in a team's own files that seems to be misspelt, as this cluster serves its
/// group and not it.
pub fn misspelt_types(discovery: &Discovery) -> Vec<String> {
    catalogue().mismatches(discovery)
}

pub fn entries() -> &'static [CatalogueEntry] {
    &catalogue().entries
}

/// The entry for this finalizer on an object of this type.
pub fn find(finalizer: &str, on: &Resource) -> Option<&'static CatalogueEntry> {
    entries()
        .iter()
        .find(|entry| entry.is_named(finalizer) && is_among(&entry.on, on))
}

/// The links of this finalizer on an object of this type, in order.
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

/// No pattern at all stands for every type.
fn is_among(patterns: &[String], resource: &Resource) -> bool {
    patterns.is_empty()
        || patterns
            .iter()
            .any(|pattern| spelling::means(pattern, resource))
}

/// The entries for particular types, and then the one for all others.
pub fn find_all(finalizer: &str) -> Vec<&'static CatalogueEntry> {
    let named = || entries().iter().filter(|entry| entry.is_named(finalizer));
    named()
        .take_while(|entry| !entry.on.is_empty())
        .chain(named().find(|entry| entry.on.is_empty()))
        .collect()
}

/// The fields that the entries read.
pub fn fields() -> impl Iterator<Item = Field> {
    let leaks = entries().iter().flat_map(|entry| {
        let of = |name: &'static String| {
            entry.leaks.iter().map(|leak| Field {
                of: AppliesTo::Finalizer(name),
                path: leak.path.as_str(),
            })
        };
        entry.names.iter().flat_map(of)
    });
    leaks.chain(catalogue().linked.iter().flat_map(Linked::fields))
}

impl CatalogueEntry {
    fn is_named(&self, finalizer: &str) -> bool {
        self.names.iter().any(|pattern| fits(pattern, finalizer))
    }

    /// The outside things that this object names, such as `volume vol-0a1b`.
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
