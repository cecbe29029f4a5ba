//! Tells the type of an object without `apiVersion` or `kind`, which Go's typed clients leave out.

use std::sync::LazyLock;

use serde_json::Value;

use crate::api::{Json, Resource, Type, built_in_resources, is_built_in_group, split_api_version};

static BUILT_IN: LazyLock<Vec<Resource>> = LazyLock::new(built_in_resources);

/// Fields that only one built-in type has.
const MARKS: [(Type, &str); 7] = [
    (Type::POD, "/spec/containers/0/image"),
    (Type::NODE, "/status/nodeInfo"),
    (Type::NAMESPACE, "/spec/finalizers"),
    (Type::CRD, "/spec/names/plural"),
    (Type::VOLUME, "/spec/persistentVolumeReclaimPolicy"),
    (Type::LEASE, "/spec/leaseDurationSeconds"),
    (Type::EVENT, "/involvedObject"),
];

/// The kind of a custom type may be spelt wrongly, as only its plural is known.
pub fn type_of(object: &Value, file: &str) -> Option<Resource> {
    by_self_link(object).or_else(|| by_hints(object, file))
}

/// `/apis/GROUP/VERSION/namespaces/NAMESPACE/PLURAL/NAME`, which clusters before 1.20 set.
fn by_self_link(object: &Value) -> Option<Resource> {
    let steps: Vec<&str> = object.text("/metadata/selfLink").split('/').collect();
    let (api_version, plural) = match steps[..] {
        ["", "api", version, .., plural, _] => (version.to_owned(), plural),
        ["", "apis", group, version, .., plural, _] => (format!("{group}/{version}"), plural),
        _ => return None,
    };
    let (group, version) = split_api_version(&api_version);
    Some(
        match BUILT_IN
            .iter()
            .find(|known| known.group == group && known.plural == plural)
        {
            Some(known) => Resource {
                version: version.into(),
                ..known.clone()
            },
            None => from_plural(&api_version, plural),
        },
    )
}

fn by_hints(object: &Value, file: &str) -> Option<Resource> {
    let api_version = object
        .some_text("/apiVersion")
        .or(object.some_text("/metadata/managedFields/0/apiVersion"));
    let (group, kind) = (
        api_version.map(|known| split_api_version(known).0),
        object.some_text("/kind"),
    );
    if let Some((api_version, kind)) = api_version.zip(kind) {
        return Some(Resource::guessed(api_version, kind, true));
    }
    let namespace = object.some_text("/metadata/namespace");
    let fitting = || {
        let agrees = |known: &&Resource| group.is_none_or(|group| known.group == group);
        BUILT_IN
            .iter()
            .filter(agrees)
            .filter(|known| known.namespaced == namespace.is_some())
    };
    if let Some(kind) = kind {
        return fitting().find(|known| known.kind == kind).cloned();
    }
    let by_word = |word: &str| {
        let (name, qualifier) = word.split_once('.').unzip();
        let name = name.unwrap_or(word).replace(['-', '_'], "").to_lowercase();
        if let Some(api_version) =
            api_version.filter(|_| qualifier == group && !group.is_some_and(is_built_in_group))
        {
            return Some(from_plural(api_version, &name));
        }
        let is_named = |known: &&Resource| {
            let is_short = |short: &str| name == short || name.strip_suffix('s') == Some(short);
            known.is_spelt_like(&name) || known.short_names.iter().any(|short| is_short(short))
        };
        fitting()
            .filter(|known| qualifier.is_none_or(|group| known.group == group))
            .find(is_named)
            .cloned()
    };
    let by_mark = || {
        let mut marked = MARKS.iter().filter(|(_, mark)| !object.at(mark).is_null());
        marked
            .find_map(|(marked, _)| fitting().find(|known| known.is(*marked)))
            .cloned()
    };
    type_words(
        file,
        [object.text("/metadata/name"), namespace.unwrap_or_default()],
    )
    .find_map(by_word)
    .or_else(by_mark)
}

/// The parts of a path that may name a type, nearest first: `pods` in `pods/shop/web.json`.
fn type_words<'a>(file: &'a str, own_names: [&'a str; 2]) -> impl Iterator<Item = &'a str> {
    let file = file.trim_end_matches(".gz");
    let steps = file
        .rsplit_once('.')
        .map_or(file, |(stem, _)| stem)
        .rsplit(['/', '\\']);
    let mut was_own = false;
    // In `namespaces/shop/`, the word does not name the type of what lies there.
    let is_candidate = move |step: &&str| {
        let introduces_namespace = was_own && *step == "namespaces" && !own_names[1].is_empty();
        was_own = own_names.contains(step);
        !was_own && !introduces_namespace
    };
    steps.filter(is_candidate).take(2)
}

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
    kind.get_mut(..1)
        .into_iter()
        .for_each(str::make_ascii_uppercase);
    Resource {
        plural: plural.into(),
        ..Resource::guessed(api_version, &kind, true)
    }
}
