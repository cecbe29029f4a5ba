//! Picks the *starter* of an early object: the object to delete so that the early object goes, and
//! its clean-up runs if it has one.
//!
//! That is often not the object with the finalizer. In the shop example (see `mod.rs`), the Stack
//! controls the Database, and the Stack's controller would recreate a Database that was deleted on
//! its own. Deleting `ns/shop` would start the clean-up too, but would remove the operator with it.
//! So the starter is the Stack, and the garbage collector then deletes the Database.

use super::order::ObjectSet;
use super::plain_delete::PlainDelete;
use crate::analysis::Route;
use crate::api::{ORPHAN, Obj, Type};
use crate::change::PropagationPolicy;
use crate::model::{has_third_party_finalizer, reachable};

impl PlainDelete<'_> {
    /// The object whose delete makes the early object go, and removes nothing that the early object
    /// needs. `must_wait` are the objects whose delete would remove something that it needs.
    ///
    /// `None` if the early object's deletion has started already, or if nothing may be deleted to
    /// start it.
    pub(super) fn starter_of(&self, early_object: &Obj, must_wait: &ObjectSet) -> Option<Obj> {
        let has_started =
            early_object.deletion.is_some() || self.present.removal_of(early_object).is_some();
        if has_started || !self.is_sure_to_go_with_a_target(early_object) {
            return None;
        }

        // The early object, then what would recreate it, then what would recreate that.
        let mut chain = reachable(early_object, |child| {
            self.recreated_by(child)
                .filter(|parent| !must_wait.contains(parent))
                .collect()
        });
        // First choice: the highest target in that chain.
        if let Some(target) = chain.iter().rfind(|object| self.is_target(object)) {
            return Some(target.clone());
        }

        // Second choice: the nearest other target that cascades to the early object, and need not
        // wait for it. A target that only may delete the object cannot be counted on to delete it.
        let ancestors = reachable(early_object, |child| self.parents(child).cloned().collect());
        let harmless_target = ancestors
            .into_iter()
            .find(|ancestor| !must_wait.contains(ancestor) && self.is_target(ancestor));
        if harmless_target.is_some() {
            return harmless_target;
        }

        // Last choice: the top of the chain, although it is not a target. A PV is deleted only by
        // way of its PVC, and a VolumeAttachment by way of its Pods. What comes with every
        // namespace would be recreated.
        chain.pop().filter(|top| {
            !top.is_any(&[Type::VOLUME, Type::VOLUME_ATTACHMENT])
                && !top.comes_with_every_namespace()
                && top.deletion.is_none()
        })
    }

    /// A teardown never sends a delete on a guess. Nor does it send one for an object that only a
    /// deletion under way would reach, because the guards judge only the targets.
    fn is_sure_to_go_with_a_target(&self, object: &Obj) -> bool {
        self.impact.is_sure(object)
            && self
                .self_and_ancestors(object)
                .iter()
                .any(|ancestor| self.is_target(ancestor))
    }

    /// The objects in the impact whose controllers would recreate this object, or expect to delete
    /// it themselves.
    pub(super) fn recreated_by(&self, object: &Obj) -> impl Iterator<Item = Obj> {
        let is_controlling_owner = |parent: &Obj| {
            object
                .controller()
                .is_some_and(|owner| owner.uid == parent.uid)
        };
        let manages_it = move |parent: &&Obj| {
            self.impact.is_sure(parent)
                && !parent.is_any(&[Type::NAMESPACE, Type::CRD, Type::NODE])
                && (is_controlling_owner(parent) || has_third_party_finalizer(parent))
        };
        self.parents(object).filter(manages_it).cloned()
    }

    /// The objects that cascade directly to this one along a known link.
    fn parents(&self, object: &Obj) -> impl Iterator<Item = &Obj> {
        self.impact
            .cascades_from(object)
            .iter()
            .filter(|(_, route)| !matches!(route, Route::Mark | Route::Unblocked))
            .map(|(parent, _)| parent)
    }

    /// The objects on the way from `deleted` down to the early object that the garbage collector
    /// would leave: they have another owner, or their owner orphans them. Each needs a delete of
    /// its own, or the early object would not be deleted.
    pub(super) fn left_by_garbage_collector(&self, early_object: &Obj, deleted: &Obj) -> Vec<Obj> {
        let is_below_deleted = |object: &Obj| self.self_and_ancestors(object).contains(deleted);
        let orphans_dependents = |owner: &Obj| {
            owner.has_finalizer(ORPHAN)
                || (self.policy == PropagationPolicy::Orphan
                    && self.is_target(owner)
                    && !owner.is(Type::CRD))
        };
        let is_collected = |object: &Obj| {
            self.context()
                .owners_of(object)
                .all(|owner| is_below_deleted(owner) && !orphans_dependents(owner))
        };
        // A namespace, a CRD or a controller deletes an object whatever owners the object has.
        let is_deleted_despite_owners = |object: &Obj| {
            let parents = self.impact.cascades_from(object);
            parents.iter().any(|(parent, route)| {
                !matches!(route, Route::Owner | Route::Mark | Route::Unblocked)
                    && is_below_deleted(parent)
            })
        };
        let is_left = |object: &&Obj| {
            *object != deleted
                && object.deletion.is_none()
                && self.impact.is_sure(object)
                && is_below_deleted(object)
                && !is_collected(object)
                && !is_deleted_despite_owners(object)
        };
        self.self_and_ancestors(early_object)
            .iter()
            .filter(is_left)
            .cloned()
            .collect()
    }
}
