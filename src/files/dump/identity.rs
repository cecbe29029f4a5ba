//! Identity where files give no UID: in manifests, and where a tool has scrubbed them all to one
//! value.

use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};

use crate::api::{Name, Obj, Object, OwnerRef};

/// Gives a stand-in to each object that shares its UID with another, and returns how many did.
pub fn replace_scrubbed_uids(objects: &mut [Obj]) -> usize {
    let mut by_uid = HashSet::with_capacity_and_hasher(objects.len(), RandomState::default());
    let sharing = objects.iter().filter(|&object| {
        by_uid
            .replace(object)
            .is_some_and(|other| !are_one(object, other))
    });
    let scrubbed: HashSet<Name> = sharing.map(|object| object.uid.clone()).collect();
    drop(by_uid);
    let mut replaced = 0;
    for object in objects
        .iter_mut()
        .filter(|object| scrubbed.contains(&object.uid))
    {
        Arc::make_mut(object).uid =
            Object::named(&object.resource, object.namespace(), &object.name).uid;
        replaced += 1;
    }
    replaced
}

/// Two APIs may serve one object, as `extensions` and `apps` did. OpenShift serves a Namespace as a
/// Project too.
fn are_one(one: &Object, other: &Object) -> bool {
    let kinds = [&one.resource.kind, &other.resource.kind];
    (&one.name, &one.namespace) == (&other.name, &other.namespace)
        && (kinds[0] == kinds[1] || kinds.iter().any(|kind| *kind == "Project"))
}

/// A reference to an object with a stand-in is matched by kind and name.
pub fn link_by_name(objects: &mut [Obj]) {
    let mut by_place: HashMap<(Option<Name>, Name), Vec<_>> = HashMap::default();
    for object in objects.iter().filter(|object| object.known_uid().is_none()) {
        let place = (object.namespace.clone(), object.name.clone());
        by_place
            .entry(place)
            .or_default()
            .push((object.resource.clone(), object.uid.clone()));
    }
    if by_place.is_empty() {
        return;
    }
    let anywhere: HashMap<&Name, &Option<Name>> = {
        let mut places: Vec<_> = by_place
            .keys()
            .map(|(namespace, name)| (name, namespace))
            .collect();
        places.sort();
        places.into_iter().collect()
    };
    for object in objects {
        // A manifest's owner in another namespace is a mistake to point out. In a dump it is a
        // namesake.
        let elsewhere = |owner: &OwnerRef| {
            anywhere
                .get(&owner.name)
                .filter(|_| object.created.is_none())
                .copied()
        };
        let stand_in = |owner: &OwnerRef| {
            let namespaces = [&object.namespace, &None]
                .into_iter()
                .chain(elsewhere(owner));
            let mut namesakes = namespaces
                .filter_map(|namespace| by_place.get(&(namespace.clone(), owner.name.clone())))
                .flatten();
            namesakes
                .find(|(resource, _)| resource.is_spelt_like(&owner.kind))
                .map(|(_, uid)| uid.clone())
        };
        if object.owners.iter().any(|owner| stand_in(owner).is_some()) {
            let linked = |owner: &OwnerRef| OwnerRef {
                uid: stand_in(owner).unwrap_or(owner.uid.clone()),
                ..owner.clone()
            };
            Arc::make_mut(object).owners = object.owners.iter().map(linked).collect();
        }
    }
}
