//! Picks one copy of each object that a dump has more than once. People save an object before and
//! after a change, and a must-gather packs older archives, so the order of the files says nothing.

use std::cmp::Ordering;
use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};

use foldhash::{HashMap, HashMapExt};

use crate::api::{Obj, Object, Resource};

/// Compares objects by type, namespace and name. As a key it takes a third of the memory that those
/// three would, and the table of them is a large dump's peak.
#[derive(Clone, Copy)]
struct ByName<'o>(&'o Object);

impl<'o> ByName<'o> {
    fn parts(self) -> (&'o Resource, Option<&'o str>, &'o str) {
        (&self.0.resource, self.0.namespace(), &self.0.name)
    }
}

impl PartialEq for ByName<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for ByName<'_> {}

impl Hash for ByName<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}

/// Leaves only the newest object of each type, namespace and name. If some copies differ, returns
/// a note for the report.
pub fn keep_newest(objects: &mut Vec<Obj>) -> Option<String> {
    let mut newest = HashMap::with_capacity(objects.len());
    let mut is_kept = vec![true; objects.len()];
    let mut differing = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        let mut known = match newest.entry(ByName(object)) {
            Entry::Occupied(known) => known,
            Entry::Vacant(place) => {
                place.insert(index);
                continue;
            }
        };
        let order = by_age(object, &objects[*known.get()]);
        if order.is_ne() {
            differing.push(*known.key());
        }
        let older = if order.is_lt() {
            index
        } else {
            known.insert(index)
        };
        is_kept[older] = false;
    }
    let note = differing.first().map(|key| {
        let object = &objects[newest[key]];
        let place = object
            .origin
            .as_ref()
            .map(|origin| format!(", at {origin}"));
        format!(
            "where the files have differing copies, the newest counts, as for {object}{}",
            place.unwrap_or_default()
        )
    });
    drop(newest);
    let mut is_kept = is_kept.into_iter();
    objects.retain(|_| is_kept.next().unwrap_or(true));
    note
}

/// The newer of two objects with the same name is the greater.
fn by_age(one: &Object, other: &Object) -> Ordering {
    // With two UIDs, the object was deleted and made again. A manifest has no times, and loses.
    let lifetime = |object: &Object| object.created.max(object.deletion_requested());
    let by_lifetime = if one.uid == other.uid {
        // A deletion is never taken back.
        one.deletion.is_some().cmp(&other.deletion.is_some())
    } else {
        lifetime(one).cmp(&lifetime(other))
    };
    // Of two copies of one version, the one with fewer finalizers was edited to remove them.
    let version = |object: &Object| {
        (
            object.resource_version.parse::<u64>().ok(),
            object.finalizers.len(),
        )
    };
    by_lifetime.then_with(|| version(one).cmp(&version(other)))
}
