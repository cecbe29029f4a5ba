//! Stands in for API discovery, which a dump lacks. The cluster is assumed to serve the built-in
//! types, the types of the dump's CRDs, and the types of the dump's objects.

use std::collections::HashSet;
use std::sync::Arc;

use foldhash::fast::RandomState;

use crate::api::{
    Discovery, Json, Name, Obj, Object, Resource, Type, built_in_resources, split_api_version,
};

/// `stated` are the types that objects name, and `inferred` are those that `untyped` worked out.
pub fn discovery(
    objects: &[Obj],
    mut stated: Vec<Arc<Resource>>,
    mut inferred: Vec<Arc<Resource>>,
) -> Discovery {
    let mut resources = built_in_resources();
    let mut definitions: Vec<_> = objects
        .iter()
        .filter(|object| object.is(Type::CRD))
        .collect();
    definitions.sort();
    let in_use: HashSet<_, RandomState> = stated
        .iter()
        .map(|it| (it.api_version(), it.kind.clone()))
        .collect();
    for definition in definitions {
        // The first version is the preferred one, in which the objects count as read.
        let mut versions: Vec<Resource> = defined_by(definition).collect();
        versions.sort_by_key(|it| !in_use.contains(&(it.api_version(), it.kind.clone())));
        resources.extend(versions);
    }

    // An object with a UID is from a cluster, and lacks a namespace only if its type is
    // cluster-scoped. A manifest may just leave its namespace out.
    let in_namespaces = objects
        .iter()
        .filter(|object| object.namespace.is_some() || object.known_uid().is_none());
    let namespaced: HashSet<_, RandomState> =
        in_namespaces.map(|object| &*object.resource).collect();
    for guesses in [&mut stated, &mut inferred] {
        guesses.sort_by(|one, other| (one, &one.kind).cmp(&(other, &other.kind)));
    }
    for guess in stated {
        add_if_new(&mut resources, Resource::clone(&guess), false, &namespaced);
    }
    for guess in inferred {
        let guess = with_kind_from_owner_references(&guess, objects);
        add_if_new(&mut resources, guess, true, &namespaced);
    }
    Discovery::new(resources, Vec::new(), false, None)
}

/// Adds a guessed type, unless that version of it is known. If another version is known, its names
/// and its scope are used in place of the guessed ones.
fn add_if_new(
    resources: &mut Vec<Resource>,
    guess: Resource,
    is_inferred: bool,
    namespaced: &HashSet<&Resource, RandomState>,
) {
    // An inferred kind may be misspelt, so the plural counts too.
    let is_same_type = |known: &&Resource| {
        known.group == guess.group
            && (known.kind.eq_ignore_ascii_case(&guess.kind)
                || (is_inferred && known.plural == guess.plural))
    };
    let versions: Vec<_> = resources.iter().filter(is_same_type).collect();
    if versions.iter().any(|known| known.version == guess.version) {
        return;
    }
    let resource = match versions.first() {
        Some(&other_version) => Resource {
            version: guess.version,
            ..other_version.clone()
        },
        None => Resource {
            namespaced: namespaced.contains(&guess),
            ..guess
        },
    };
    resources.push(resource);
}

/// A kind that was made from a plural lacks its inner capitals, as `Clusterversion` does. An
/// ownerReference to that type has the right spelling.
fn with_kind_from_owner_references(guess: &Resource, objects: &[Obj]) -> Resource {
    let mut resource = guess.clone();
    if guess.is_built_in() {
        return resource;
    }
    let mut references = objects.iter().flat_map(|object| object.owners.iter());
    let reference = references.find(|reference| {
        reference.kind.eq_ignore_ascii_case(&guess.kind)
            && split_api_version(&reference.api_version).0 == guess.group
    });
    if let Some(reference) = reference {
        resource.kind = reference.kind.clone();
    }
    resource
}

/// One type for each served version of a CRD.
fn defined_by(definition: &Object) -> impl Iterator<Item = Resource> {
    let spec = definition.body().at("/spec");
    spec.list("/versions")
        .iter()
        .filter(|version| version.flag("/served"))
        .map(move |version| {
            let api_version = format!("{}/{}", spec.text("/group"), version.text("/name"));
            Resource {
                plural: spec.text("/names/plural").into(),
                short_names: spec.texts("/names/shortNames").map(Name::from).collect(),
                categories: spec.texts("/names/categories").map(Name::from).collect(),
                ..Resource::guessed(
                    &api_version,
                    spec.text("/names/kind"),
                    spec.text("/scope") != "Cluster",
                )
            }
        })
}
