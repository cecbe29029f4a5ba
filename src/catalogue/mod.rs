//! What is known of particular finalizers. It sharpens the general rules and never replaces them.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Bearer, Field, Json, Object, Resource};
use crate::text::fits;

const SOURCE: &str = include_str!("finalizers.toml");

/// Without its entries, a lock would be stripped like any other finalizer. A test shows that the file parses.
static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| parse().expect("the built-in catalogue parses"));

/// `finalizers.toml` describes the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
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
    pub path: String,
}

fn parse() -> Result<Vec<Entry>, toml::de::Error> {
    #[derive(Deserialize)]
    struct File {
        #[serde(default)]
        finalizer: Vec<Entry>,
    }
    toml::from_str::<File>(SOURCE).map(|file| file.finalizer)
}

pub fn entries() -> &'static [Entry] {
    &ENTRIES
}

/// The entry for this finalizer on an object of this type.
pub fn find(finalizer: &str, on: &Resource) -> Option<&'static Entry> {
    entries().iter().find(|entry| {
        entry.is_named(finalizer) && (entry.on.is_empty() || entry.on.iter().any(|pattern| on.fits(pattern)))
    })
}

/// The entries for particular types, and then the one for all others.
pub fn find_all(finalizer: &str) -> Vec<&'static Entry> {
    let named = || entries().iter().filter(|entry| entry.is_named(finalizer));
    named().take_while(|entry| !entry.on.is_empty()).chain(named().find(|entry| entry.on.is_empty())).collect()
}

/// The fields that the entries read.
pub fn fields() -> impl Iterator<Item = Field> {
    entries().iter().flat_map(|entry| {
        let of = |name: &'static String| {
            entry.leaks.iter().map(|leak| Field { of: Bearer::Finalizer(name), path: &leak.path })
        };
        entry.names.iter().flat_map(of)
    })
}

impl Entry {
    fn is_named(&self, finalizer: &str) -> bool {
        self.names.iter().any(|pattern| fits(pattern, finalizer))
    }

    /// The outside things that this object names, such as `volume vol-0a1b`.
    pub fn leaked_by(&self, object: &Object) -> Vec<String> {
        if self.leaks.is_empty() {
            return Vec::new();
        }
        let whole = object.to_json();
        let named = |leak: &Leak| -> Vec<String> {
            let mut parts = leak.path.split("/*");
            let mut values = vec![whole.at(parts.next().unwrap_or_default())];
            for part in parts {
                values = values.into_iter().flat_map(|list| list.list("")).map(|item| item.at(part)).collect();
            }
            let printed = |value: &Value| {
                value.some_text("").map(str::to_owned).or(value.as_i64().map(|number| number.to_string()))
            };
            values.into_iter().filter_map(printed).map(|value| format!("{} {value}", leak.label)).collect()
        };
        self.leaks.iter().flat_map(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_whole_and_reachable() {
        assert!(parse().unwrap().len() >= 80);
        for entry in entries() {
            for text in [&entry.project, &entry.removed_by, &entry.cleans_up, &entry.loses, &entry.source] {
                assert!(!text.is_empty(), "{:?}", entry.names);
            }
            for name in &entry.names {
                let found = find_all(&name.replace('*', "x"));
                assert!(found.iter().any(|found| std::ptr::eq(*found, entry)), "{name} is shadowed");
                assert!(found.last().unwrap().on.is_empty(), "{name} has no entry for other types");
            }
        }
    }

    #[test]
    fn the_type_picks_among_the_entries_of_a_name() {
        let on = |kind| &find("karpenter.sh/termination", &Resource::guessed("v1", kind, false)).unwrap().on;
        assert_eq!(*on("Node"), ["Node"]);
        assert!(on("Pod").is_empty());
    }

    #[test]
    fn patterns_match_whole_names() {
        assert!(fits("finalizers.*.aws/*", "finalizers.s3.aws/Bucket"));
        assert!(!fits("*.rook.io", "a.rook.io/other"));
    }
}
