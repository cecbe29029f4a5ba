//! Works out the namespace of the manifests that name none, when `-n` does not say.
//!
//! `helm template -n shop` leaves most objects without a namespace, and writes `shop` into the
//! subjects of their bindings. Were the objects put into `default`, the operator would seem to have
//! no rights, and a hang would be missed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::api::Json;

#[derive(Default)]
pub struct NamespaceSigns {
    /// The names of the ServiceAccounts that name no namespace.
    homeless_accounts: BTreeSet<String>,
    /// The ServiceAccounts that bindings name, each with its namespace.
    subjects: BTreeSet<(String, String)>,
    /// The same for those that name their namespace themselves.
    placed_accounts: BTreeSet<(String, String)>,
    /// How many objects name each namespace.
    named: BTreeMap<String, usize>,
}

impl NamespaceSigns {
    pub fn note(&mut self, manifest: &Value) {
        let name = manifest.text("/metadata/name").to_owned();
        let namespace = manifest.some_text("/metadata/namespace").map(str::to_owned);
        if let Some(namespace) = &namespace {
            *self.named.entry(namespace.clone()).or_default() += 1;
        }
        match (manifest.text("/kind"), namespace) {
            ("ServiceAccount", Some(namespace)) => {
                _ = self.placed_accounts.insert((name, namespace))
            }
            ("ServiceAccount", None) => _ = self.homeless_accounts.insert(name),
            _ => {}
        }
        let subjects = manifest.list("/subjects").iter();
        for subject in subjects.filter(|subject| subject.text("/kind") == "ServiceAccount") {
            if let Some(namespace) = subject.some_text("/namespace") {
                self.subjects
                    .insert((subject.text("/name").to_owned(), namespace.to_owned()));
            }
        }
    }

    /// The one namespace in which the bindings expect the accounts that name none.
    pub fn of_bindings(&self) -> Option<String> {
        let unplaced = self.subjects.difference(&self.placed_accounts);
        let homeless = unplaced.filter(|(name, _)| self.homeless_accounts.contains(name));
        let mut namespaces: BTreeSet<&String> = homeless.map(|(_, namespace)| namespace).collect();
        namespaces
            .pop_first()
            .filter(|_| namespaces.is_empty())
            .cloned()
    }

    pub fn most_named(&self) -> Option<&str> {
        let most = self.named.iter().max_by_key(|(_, objects)| **objects);
        most.map(|(namespace, _)| namespace.as_str())
    }
}
