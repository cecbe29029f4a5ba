//! The few objects that could be stuck, noted as they arrive.
//!
//! `-A` looks for stuck objects in every pass. With this list it need not visit each object of the
//! cluster every time.

use foldhash::HashSet;

use super::Snapshot;
use crate::api::{Discovery, Mapping, Name, Obj, Object};

/// It only grows, so it may have more than it should, but never less. Events are left out.
#[derive(Default)]
pub struct Shortlist {
    uids: HashSet<Name>,
    namespaces: HashSet<Name>,
}

impl Shortlist {
    pub fn note(&mut self, object: &Object, discovery: &Discovery) {
        if object.resource.is_event() {
            return;
        }
        self.namespaces.extend(object.namespace.clone());
        let has_plain_owners = object.owners.iter().all(|owner| {
            matches!(
                discovery.map(&owner.api_version, &owner.kind),
                Mapping::Served(resource) if !resource.namespaced || object.namespace.is_some()
            )
        });
        if object.deletion.is_some() || !object.finalizers.is_empty() || !has_plain_owners {
            self.uids.insert(object.uid.clone());
        }
    }
}

impl Snapshot {
    /// In no order, at least the objects that are Terminating, have a finalizer, or have an owner
    /// whose type is not served or cannot own them.
    pub fn shortlisted(&self) -> impl Iterator<Item = &Obj> {
        let uids = self.shortlist.uids.iter();
        uids.filter_map(|uid| self.object(uid))
    }

    /// In no order, at least the namespaces in which some object was found.
    pub fn namespaces_in_use(&self) -> impl Iterator<Item = &Name> {
        self.shortlist.namespaces.iter()
    }
}
