//! Tells objects apart when the files give no usable UID. Manifests have none, and some tools scrub
//! all UIDs to one value.
//!
//! The model identifies objects by UID. So each such object gets a placeholder UID, made from its
//! type, namespace and name, and the ownerReferences to it are changed to match.

use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};

use crate::api::{Name, Obj, Object, OwnerRef, Resource};

/// Gives a placeholder UID to each object that shares its UID with a different object. Returns how
/// many objects got one.
pub fn replace_scrubbed_uids(objects: &mut [Obj]) -> usize {
    let mut by_uid = HashSet::with_capacity_and_hasher(objects.len(), RandomState::default());
    let mut scrubbed = HashSet::<Name>::default();
    for object in objects.iter() {
        // The set compares objects by UID.
        if let Some(other) = by_uid.replace(object)
            && !are_same_object(object, other)
        {
            scrubbed.insert(object.uid.clone());
        }
    }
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

/// Whether two objects with one UID are really one. Two API groups may serve the same object, as
/// `extensions` and `apps` did, and OpenShift serves each Namespace as a Project too.
fn are_same_object(one: &Object, other: &Object) -> bool {
    let kinds = [&one.resource.kind, &other.resource.kind];
    (&one.name, &one.namespace) == (&other.name, &other.namespace)
        && (kinds[0] == kinds[1] || kinds.iter().any(|kind| *kind == "Project"))
}

/// Changes each ownerReference whose owner has a placeholder UID to that UID. The owner is found by
/// its kind and name.
pub fn link_by_name(objects: &mut [Obj]) {
    let placeholders = PlaceholderIndex::of(objects);
    if placeholders.by_name.is_empty() {
        return;
    }
    for object in objects {
        let uid_of = |owner: &OwnerRef| placeholders.uid_of(owner, object);
        if object.owners.iter().any(|owner| uid_of(owner).is_some()) {
            let linked = |owner: &OwnerRef| OwnerRef {
                uid: uid_of(owner).unwrap_or(&owner.uid).clone(),
                ..owner.clone()
            };
            Arc::make_mut(object).owners = object.owners.iter().map(linked).collect();
        }
    }
}

/// A namespace, if there is one, and a name.
type NamespacedName = (Option<Name>, Name);

/// The objects that have a placeholder UID.
#[derive(Default)]
struct PlaceholderIndex {
    /// The type and the UID of each.
    by_name: HashMap<NamespacedName, Vec<(Arc<Resource>, Name)>>,
    /// For each name, one namespace that has an object of that name: the last in sorted order.
    some_namespace: HashMap<Name, Option<Name>>,
}

impl PlaceholderIndex {
    fn of(objects: &[Obj]) -> Self {
        let mut index = Self::default();
        for object in objects.iter().filter(|object| object.known_uid().is_none()) {
            let key = (object.namespace.clone(), object.name.clone());
            let entry = (object.resource.clone(), object.uid.clone());
            index.by_name.entry(key).or_default().push(entry);
            let namespace = index.some_namespace.entry(object.name.clone()).or_default();
            if object.namespace > *namespace {
                namespace.clone_from(&object.namespace);
            }
        }
        index
    }

    /// The placeholder UID of the object that `dependent` refers to as `owner`.
    fn uid_of(&self, owner: &OwnerRef, dependent: &Object) -> Option<&Name> {
        // In a manifest, an owner in another namespace is a mistake, which is linked so that the
        // report can point it out. In a dump from a cluster, it is another object with the same
        // name.
        let is_manifest = dependent.created.is_none();
        let other_namespace = self.some_namespace.get(&owner.name).filter(|_| is_manifest);
        [&dependent.namespace, &None]
            .into_iter()
            .chain(other_namespace)
            .filter_map(|namespace| self.by_name.get(&(namespace.clone(), owner.name.clone())))
            .flatten()
            .find(|(resource, _)| resource.is_spelt_like(&owner.kind))
            .map(|(_, uid)| uid)
    }
}
