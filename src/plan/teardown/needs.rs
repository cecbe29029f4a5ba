//! Finds the *early objects*, which must go first, and the deletes that must wait for each.
//!
//! An object *needs* whatever has to exist until the object is gone, such as the controller of its
//! finalizer. Any delete that would remove a needed object, directly or by a cascade, must wait.
//!
//! In the shop example (see `mod.rs`), `database/orders` needs `deployment/operator`. Deleting that
//! Deployment would remove it, and so would deleting `ns/shop`. Both must wait for the Database.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::order::ObjectSet;
use super::plain_delete::{PlainDelete, is_namespace_or_crd};
use super::registrations::Registration;
use crate::analysis::Route;
use crate::api::{FOREGROUND, Obj, Type};
use crate::change::PropagationPolicy;
use crate::model::{
    Hold, Rule, WaitReason, controllers_of, has_third_party_finalizer, is_third_party, keepers_of,
    reachable,
};

/// Whether a controller that deletes several objects and waits for them, as Argo CD does, is left
/// to find the right order among them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OrderTrust {
    /// The controller is trusted to delete those objects in an order that works.
    ControllersOwnOrder,
    /// The teardown orders those objects itself.
    TeardownsOrder,
}

impl<'d> PlainDelete<'d> {
    /// Maps each early object to the objects whose delete must wait for it.
    ///
    /// The early objects are those with a third party's finalizer, the objects that need something
    /// in the impact, and the users of either, such as the Pod that mounts a PVC.
    pub(super) fn deletes_that_must_wait(
        &self,
        registrations: &[Registration],
        trust: OrderTrust,
    ) -> BTreeMap<Obj, ObjectSet> {
        let needs = self.needs(registrations);
        let trusted = match trust {
            OrderTrust::ControllersOwnOrder => self.awaited_by_controllers(),
            OrderTrust::TeardownsOrder => HashMap::default(),
        };
        let mut early_objects = Vec::new();
        for (object, needed) in needs {
            let must_wait = self.deletes_that_remove(&needed, &object, &trusted);
            // A VolumeAttachment goes only after its Pods, and a mere precaution is no reason to
            // delete those early.
            let goes_first =
                has_third_party_finalizer(&object) && !object.is(Type::VOLUME_ATTACHMENT);
            if goes_first || !must_wait.is_empty() {
                early_objects.push((object, must_wait));
            }
        }
        self.with_their_users(early_objects)
    }

    /// Maps each object to the objects that must exist until it is gone.
    fn needs(&self, registrations: &[Registration]) -> BTreeMap<Obj, ObjectSet> {
        let context = self.context();
        let mut needs: BTreeMap<Obj, ObjectSet> = BTreeMap::new();

        // The teardown deletes these registrations before their backends, and the API server then
        // stops calling those backends. So only an object with a third party's finalizer keeps its
        // need of one.
        let unregistered_backends: HashSet<&Obj> = registrations
            .iter()
            .flat_map(|registration| &registration.backend)
            .collect();
        for (object, recorded) in self.simulation.needs() {
            let needed = recorded.iter().filter(|needed| {
                has_third_party_finalizer(object) || !unregistered_backends.contains(needed)
            });
            let known = needs.entry(object.clone()).or_default();
            known.extend(needed.cloned());
        }

        for kept in self.with_third_party_finalizers() {
            for keeper in keepers_of(self.simulation, kept) {
                if self.impact.is_sure(&keeper) {
                    needs.entry(keeper).or_default().insert(kept.clone());
                }
            }
        }

        // A namespace or a CRD that is being deleted accepts no new objects, and a clean-up may
        // have to create some.

        for object in self.with_third_party_finalizers() {
            let known = needs.entry(object.clone()).or_default();
            known.extend(context.namespace_of(object));
            known.extend(context.crd_of(object));
        }
        needs
    }

    /// The objects whose deletion would remove something that `object` needs.
    ///
    /// An object in `trusted` is left out if it waits for `object`, since its controller is
    /// expected to keep what is needed until then.
    fn deletes_that_remove(
        &self,
        needs: &ObjectSet,
        object: &Obj,
        trusted: &HashMap<&Obj, HashSet<Obj>>,
    ) -> ObjectSet {
        let mut deletes = ObjectSet::new();
        let installations = LazyCell::new(|| self.installations_serving(object));
        for needed in needs.iter().filter(|needed| self.impact.contains(needed)) {
            for parent in self.self_and_ancestors(needed).iter() {
                let waits_for_object = trusted
                    .get(parent)
                    .is_some_and(|awaited| awaited.contains(object));
                // A deploy tool does not know which operator serves which object, and may delete
                // the operator first. So it is never trusted with the operator, whatever its waves
                // say.
                let is_trusted = waits_for_object && !installations.contains(needed);
                if !is_trusted {
                    deletes.insert(parent.clone());
                }
            }
        }
        deletes
    }

    /// Adds the users of each early object, and their users in turn. A user has to go before the
    /// object that it uses can go, so the same deletes must wait for the user too.
    fn with_their_users(&self, mut queue: Vec<(Obj, ObjectSet)>) -> BTreeMap<Obj, ObjectSet> {
        let mut early_objects: BTreeMap<Obj, ObjectSet> = BTreeMap::new();
        while let Some((object, must_wait)) = queue.pop() {
            let is_known = early_objects
                .get(&object)
                .is_some_and(|known| must_wait.is_subset(known));
            if is_known {
                continue;
            }
            let indirect_users = self.users_of_what_it_awaits(&object);
            for user in self.users(&object).into_iter().chain(indirect_users) {
                queue.push((user, must_wait.clone()));
            }
            early_objects.entry(object).or_default().extend(must_wait);
        }
        early_objects
    }

    /// The objects that are sure to be deleted, and have a third party's finalizer.
    fn with_third_party_finalizers(&self) -> impl Iterator<Item = &'d Obj> {
        let impact = self.impact;
        impact
            .objects()
            .filter(|object| impact.is_sure(object) && has_third_party_finalizer(object))
    }

    /// Maps each object with a third party's finalizer to itself and to all that it waited for in
    /// the simulation, directly or not. Namespaces and CRDs are left out: Kubernetes deletes their
    /// content in no useful order. So is an object that is kept for another's clean-up, which goes
    /// last in any case.
    fn awaited_by_controllers(&self) -> HashMap<&Obj, HashSet<Obj>> {
        let awaited = |object: &Obj| self.simulation.awaited_by(object).cloned().collect();
        self.with_third_party_finalizers()
            .filter(|object| !is_namespace_or_crd(object))
            .filter(|object| keepers_of(self.simulation, object).is_empty())
            .map(|object| (object, reachable(object, awaited).into_iter().collect()))
            .collect()
    }

    /// The objects that a finalizer of this object waits for because they use it, as a Pod uses a
    /// PVC, and the Pods that keep a VolumeAttachment. Only users that are sure to be deleted
    /// count.
    fn users(&self, object: &Obj) -> Vec<Obj> {
        let mut users = self.context().pods_attached_by(object).items;
        for finalizer in object.finalizers.iter() {
            let task = Rule::RemoveHold(Hold::Finalizer(finalizer.clone())).on(object);
            let verdict = self.present.judge(&task);
            for cause in verdict.causes {
                if cause.code().names_a_live_user() && cause.remote.is_none() {
                    users.push(cause.object);
                }
            }
            for wait in verdict.waits {
                if wait.link == WaitReason::User {
                    users.push(wait.on);
                }
            }
        }
        users.retain(|user| self.impact.is_sure(user));
        users
    }

    /// The users of all that `waiter` deletes and waits for. An Application waits for the PVC that
    /// it deployed, and so for somebody else's Pod that mounts the PVC. An owner that is deleted in
    /// the foreground does the same.
    fn users_of_what_it_awaits(&self, waiter: &Obj) -> Vec<Obj> {
        let awaits_dependents = waiter.has_finalizer(FOREGROUND)
            || (self.policy == PropagationPolicy::Foreground && self.is_target(waiter));
        let is_awaited = |parent: &Obj, _: &Obj, route| match route {
            Route::Controller => true,
            Route::Owner => parent != waiter || awaits_dependents,
            Route::Namespace | Route::Crd | Route::Claim => parent != waiter,
            Route::Node | Route::Mark | Route::Unblocked => false,
        };
        let awaited = self.impact.reached_from([waiter], is_awaited);
        awaited
            .iter()
            .filter(|object| **object != waiter)
            .flat_map(|object| self.users(object))
            .filter(|user| !awaited.contains(user))
            .collect()
    }

    /// The workloads that serve an object's finalizers, with their ServiceAccounts, RBAC and
    /// Leases.
    fn installations_serving(&self, object: &Obj) -> HashSet<Obj> {
        let context = self.context();
        let mut parts = HashSet::default();
        let finalizers = object.finalizers.iter();
        for finalizer in finalizers.filter(|name| is_third_party(object, name)) {
            for controller in controllers_of(context, object, finalizer).iter() {
                let installation = context.needs_of_controller(&controller.workload);
                parts.extend(installation.iter().cloned());
            }
        }
        parts
    }
}
