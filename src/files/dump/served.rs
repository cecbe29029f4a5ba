//! The types that a dump's cluster is taken to serve: the built-in ones, and those of its CRDs and
//! its objects.

use std::collections::HashSet;
use std::sync::Arc;

use foldhash::fast::RandomState;

use crate::api::{
    Discovery, Json, Name, Obj, Object, Resource, Type, built_in_resources, split_api_version,
};

/// `stated` are the types that objects name, and `inferred` those that were told from hints.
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
    resources.extend(
        definitions
            .into_iter()
            .flat_map(|definition| defined_by(definition)),
    );

    // An object from a cluster has a UID, and then lacks a namespace only if its type has none.
    let in_namespaces = objects
        .iter()
        .filter(|object| object.namespace.is_some() || object.known_uid().is_none());
    let namespaced: HashSet<_, RandomState> =
        in_namespaces.map(|object| &*object.resource).collect();
    for guesses in [&mut stated, &mut inferred] {
        guesses.sort_by(|one, other| (one, &one.kind).cmp(&(other, &other.kind)));
    }
    let stated = stated.iter().map(|guess| (Resource::clone(guess), false));
    for (guess, is_inferred) in stated.chain(
        inferred
            .iter()
            .map(|guess| (as_owners_spell_it(guess, objects), true)),
    ) {
        let siblings = resources.iter().filter(|known| {
            known.group == guess.group
                && (known.kind == guess.kind || is_inferred && known.plural == guess.plural)
        });
        if !siblings.clone().any(|known| known.version == guess.version) {
            resources.push(match siblings.clone().next() {
                Some(sibling) => Resource {
                    version: guess.version,
                    ..sibling.clone()
                },
                None => Resource {
                    namespaced: namespaced.contains(&guess),
                    ..guess
                },
            });
        }
    }
    Discovery::new(resources, Vec::new(), false, None)
}

fn as_owners_spell_it(guess: &Resource, objects: &[Obj]) -> Resource {
    let mut references = objects
        .iter()
        .filter(|_| !guess.is_built_in())
        .flat_map(|object| object.owners.iter());
    let reference = references.find(|reference| {
        reference.kind.eq_ignore_ascii_case(&guess.kind)
            && split_api_version(&reference.api_version).0 == guess.group
    });
    Resource {
        kind: reference
            .map_or(&guess.kind, |reference| &reference.kind)
            .clone(),
        ..guess.clone()
    }
}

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
