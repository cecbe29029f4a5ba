//! Infers the type of an object that has no `apiVersion` or `kind`. Go's typed clients leave them
//! out, so many support bundles lack them.
//!
//! The hints are, in this order:
//! 1. Its `selfLink`, such as `/api/v1/namespaces/shop/pods/web`.
//! 2. Its `kind`, if it has one.
//! 3. Its file's path: an object in `pvcs/shop.yaml` is a PersistentVolumeClaim.
//! 4. A field that only one type has: an object with `status.nodeInfo` is a Node.

use std::sync::LazyLock;

use serde_json::Value;

use crate::api::{Json, Resource, Type, built_in_resources, is_built_in_group, split_api_version};

static BUILT_IN: LazyLock<Vec<Resource>> = LazyLock::new(built_in_resources);

/// Fields that only one built-in type has.
const UNIQUE_FIELDS: [(Type, &str); 7] = [
    (Type::POD, "/spec/containers/0/image"),
    (Type::NODE, "/status/nodeInfo"),
    (Type::NAMESPACE, "/spec/finalizers"),
    (Type::CRD, "/spec/names/plural"),
    (Type::VOLUME, "/spec/persistentVolumeReclaimPolicy"),
    (Type::LEASE, "/spec/leaseDurationSeconds"),
    (Type::EVENT, "/involvedObject"),
];

/// The type of `object`, which was read from `file`. For a custom type only the plural may be
/// known, and then the kind may be misspelt.
pub fn type_of(object: &Value, file: &str) -> Option<Resource> {
    by_self_link(object).or_else(|| by_hints(object, file))
}

/// Reads `/apis/GROUP/VERSION/namespaces/NAMESPACE/PLURAL/NAME`, which clusters before 1.20 set.
fn by_self_link(object: &Value) -> Option<Resource> {
    let steps: Vec<&str> = object.text("/metadata/selfLink").split('/').collect();
    let (api_version, plural) = match steps[..] {
        ["", "api", version, .., plural, _] => (version.to_owned(), plural),
        ["", "apis", group, version, .., plural, _] => (format!("{group}/{version}"), plural),
        _ => return None,
    };
    let (group, version) = split_api_version(&api_version);
    let built_in = BUILT_IN
        .iter()
        .find(|known| known.group == group && known.plural == plural);
    Some(match built_in {
        Some(known) => Resource {
            version: version.into(),
            ..known.clone()
        },
        None => from_plural(&api_version, plural),
    })
}

fn by_hints(object: &Value, file: &str) -> Option<Resource> {
    let api_version = object
        .some_text("/apiVersion")
        .or(object.some_text("/metadata/managedFields/0/apiVersion"));
    let kind = object.some_text("/kind");
    if let Some((api_version, kind)) = api_version.zip(kind) {
        return Some(Resource::guessed(api_version, kind, true));
    }
    let namespace = object.some_text("/metadata/namespace");
    let hints = TypeHints {
        api_version,
        is_namespaced: namespace.is_some(),
    };
    if let Some(kind) = kind {
        return hints.candidates().find(|known| known.kind == kind).cloned();
    }
    type_words(
        file,
        object.text("/metadata/name"),
        namespace.unwrap_or_default(),
    )
    .into_iter()
    .find_map(|word| hints.by_path_word(word))
    .or_else(|| hints.by_unique_field(object))
}

/// What an object without a `kind` still shows of its type.
struct TypeHints<'a> {
    api_version: Option<&'a str>,
    is_namespaced: bool,
}

impl TypeHints<'_> {
    fn group(&self) -> Option<&str> {
        self.api_version
            .map(|api_version| split_api_version(api_version).0)
    }

    /// The built-in types that agree with these hints.
    fn candidates(&self) -> impl Iterator<Item = &'static Resource> {
        BUILT_IN.iter().filter(|known| {
            known.namespaced == self.is_namespaced
                && self.group().is_none_or(|group| known.group == group)
        })
    }

    /// The type that a part of a path names, such as `pvcs`, `custom-resource-definitions` or
    /// `policies.backup.example`.
    fn by_path_word(&self, word: &str) -> Option<Resource> {
        let (name, word_group) = match word.split_once('.') {
            Some((name, group)) => (name, Some(group)),
            None => (word, None),
        };
        let name = name.replace(['-', '_'], "").to_lowercase();
        if let Some(api_version) = self.api_version
            && word_group == self.group()
            && !word_group.is_some_and(is_built_in_group)
        {
            return Some(from_plural(api_version, &name));
        }
        let is_short_name = |short: &str| name == short || name.strip_suffix('s') == Some(short);
        self.candidates()
            .filter(|known| word_group.is_none_or(|group| known.group == group))
            .find(|known| {
                known.is_spelt_like(&name)
                    || known.short_names.iter().any(|short| is_short_name(short))
            })
            .cloned()
    }

    fn by_unique_field(&self, object: &Value) -> Option<Resource> {
        UNIQUE_FIELDS
            .iter()
            .filter(|(_, field)| !object.at(field).is_null())
            .find_map(|(wanted, _)| self.candidates().find(|known| known.is(*wanted)))
            .cloned()
    }
}

/// The last two parts of a path that may name a type, the later one first. The object's own name
/// and namespace are left out, so `pods/shop/web.json` gives only `pods`.
fn type_words<'a>(file: &'a str, name: &str, namespace: &str) -> Vec<&'a str> {
    let file = file.trim_end_matches(".gz");
    let without_extension = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    let mut words = Vec::new();
    let mut child_is_own_name = false;
    for part in without_extension.rsplit(['/', '\\']) {
        // In `namespaces/shop/`, the word `namespaces` says where the objects are, and not their
        // type.
        let introduces_namespace =
            child_is_own_name && part == "namespaces" && !namespace.is_empty();
        let is_own_name = part == name || part == namespace;
        if !is_own_name && !introduces_namespace {
            words.push(part);
        }
        child_is_own_name = is_own_name;
    }
    words.truncate(2);
    words
}

/// Guesses a custom type from its plural: `policies` gives the kind `Policy`.
fn from_plural(api_version: &str, plural: &str) -> Resource {
    let endings = [
        ("ies", "y"),
        ("sses", "ss"),
        ("ches", "ch"),
        ("xes", "x"),
        ("s", ""),
    ];
    let singular = endings
        .iter()
        .find_map(|(many, one)| Some(format!("{}{one}", plural.strip_suffix(many)?)));
    let mut kind = singular.unwrap_or_else(|| plural.to_owned());
    if let Some(initial) = kind.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    Resource {
        plural: plural.into(),
        ..Resource::guessed(api_version, &kind, true)
    }
}
