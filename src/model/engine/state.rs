//! The simulated state of each object: whether it is deleted or gone, its holds, and its owners.
//!
//! Rules ask the methods here, and not the object, which always shows the snapshot.

use crate::api::{FOREGROUND, KUBERNETES, Name, Obj, Object, OwnerRef, Type};
use crate::model::{Hold, Race, Simulation};

/// The parts of an object that a deletion changes.
#[derive(Clone)]
pub struct ObjectState {
    pub deleting: bool,
    pub gone: bool,
    pub holds: Vec<Hold>,
    pub owners: Vec<OwnerRef>,
    /// Whether it has ever been deleted in the foreground. The garbage collector never forgets
    /// that.
    pub has_waited: bool,
}

impl ObjectState {
    /// The state that the snapshot shows.
    pub fn of(object: &Object) -> Self {
        let mut holds = Vec::new();
        if object.is(Type::NAMESPACE) {
            holds.push(Hold::Content);
        } else if object.is(Type::POD) && object.grace_seconds() != Some(0) {
            holds.push(Hold::Containers);
        }
        let in_spec = object
            .spec_finalizers()
            .filter(|name| *name != KUBERNETES)
            .map(Name::from);
        for hold in object
            .finalizers
            .iter()
            .cloned()
            .chain(in_spec)
            .map(Hold::Finalizer)
        {
            if !holds.contains(&hold) {
                holds.push(hold);
            }
        }
        let deleting = object.deletion.is_some();
        Self {
            deleting,
            gone: false,
            holds,
            owners: object.owners.to_vec(),
            has_waited: deleting && object.has_finalizer(FOREGROUND),
        }
    }

    pub fn has(&self, finalizer: &str) -> bool {
        self.holds
            .iter()
            .any(|hold| matches!(hold, Hold::Finalizer(name) if name == finalizer))
    }

    /// Adds or removes a finalizer.
    pub fn set(&mut self, finalizer: &str, present: bool) {
        let hold = Hold::Finalizer(finalizer.into());
        if !present {
            self.holds.retain(|other| *other != hold);
        } else if !self.holds.contains(&hold) {
            self.holds.push(hold);
        }
    }
}

impl Simulation<'_> {
    pub fn is_gone(&self, object: &Object) -> bool {
        self.states.get(object).is_some_and(|state| state.gone)
    }

    /// Whether the object has been deleted, in the snapshot or in the simulation. It stays true
    /// once the object is gone.
    pub fn is_deleting(&self, object: &Object) -> bool {
        object.deletion.is_some() || self.states.get(object).is_some_and(|state| state.deleting)
    }

    pub fn is_in_deleted_namespace(&self, object: &Object) -> bool {
        self.context
            .namespace_of(object)
            .is_some_and(|namespace| self.is_deleting(&namespace))
    }

    pub fn has_finalizer(&self, object: &Object, finalizer: &str) -> bool {
        self.states.get(object).map_or_else(
            || object.has_finalizer(finalizer),
            |state| state.has(finalizer),
        )
    }

    /// Whether it is being deleted in the foreground.
    pub fn is_waiting(&self, object: &Object) -> bool {
        self.is_deleting(object) && self.has_finalizer(object, FOREGROUND)
    }

    /// Whether the object has ever been deleted in the foreground. `foregroundDeletion` may have
    /// come and gone before the snapshot, which only the garbage collector knows. So for any other
    /// Terminating object this names a race, and the schedule decides.
    pub fn has_waited(&self, object: &Object) -> bool {
        let is_known = self
            .states
            .get(object)
            .map_or_else(|| self.is_waiting(object), |state| state.has_waited);
        if is_known || object.deletion.is_none() {
            return is_known;
        }
        self.name_race(Race::CollectorMemory);
        self.schedule.remembers()
    }

    pub fn holds(&self, object: &Object) -> Vec<Hold> {
        self.states.get(object).map_or_else(
            || ObjectState::of(object).holds,
            |state| state.holds.clone(),
        )
    }

    pub fn owners<'s>(&'s self, object: &'s Object) -> &'s [OwnerRef] {
        self.states
            .get(object)
            .map_or(&object.owners, |state| &state.owners)
    }

    /// The owner's remaining dependents. They are matched by UID alone, as the garbage collector
    /// does.
    pub fn dependents(&self, owner: &Object) -> Vec<Obj> {
        let mut dependents = self.context.view.snapshot.dependents(&owner.uid);
        dependents.retain(|dependent| {
            !self.is_gone(dependent) && self.owners(dependent).iter().any(|to| to.uid == owner.uid)
        });
        dependents
    }

    pub fn gone(&self) -> impl Iterator<Item = &Obj> {
        self.states
            .iter()
            .filter(|(_, state)| state.gone)
            .map(|(object, _)| object)
    }

    /// The objects that are being deleted or gone here, and were live in the snapshot.
    pub fn newly_deleted(&self) -> impl Iterator<Item = &Obj> {
        self.states
            .iter()
            .filter(|(object, state)| state.deleting && object.deletion.is_none())
            .map(|(object, _)| object)
    }

    /// How many objects the run has touched.
    pub fn touched(&self) -> usize {
        self.states.len()
    }

    /// The dependents for which a foreground delete of this owner waits.
    pub fn blocking_dependents(&self, owner: &Object) -> Vec<Obj> {
        let mut dependents = self.dependents(owner);
        dependents.retain(|dependent| {
            self.owners(dependent)
                .iter()
                .any(|to| to.uid == owner.uid && to.blocks())
        });
        dependents
    }
}
