//! Builds the order of a teardown: which objects to delete, and what must be gone before each
//! delete is sent. `stages` later turns that into numbered stages.
//!
//! `PlainDelete::order` takes six steps. In the shop example (see `mod.rs`), without `ns/old`:
//!
//! 1. Each target gets a delete: `ns/shop` and the webhook configuration.
//! 2. Each early object's starter gets a delete: `stack/main`, for `database/orders`.
//! 3. A delete waits for each early object that needs what it would remove: `ns/shop` waits for the
//!    Database.
//! 4. A registration goes just before its backend: the webhook configuration waits for the Database
//!    too, and `ns/shop` waits for the webhook configuration.
//! 5. A delete waits as long as the delete of whatever would recreate its object. The example has
//!    no such case.
//! 6. Deletes that wait for each other in a cycle stop doing so. The example has none.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::needs::OrderTrust;
use super::plain_delete::{PlainDelete, is_namespace_or_crd};
use super::registrations::Registration;
use crate::api::Obj;
use crate::model::reachable;
use crate::plan::StagePurpose;
use crate::plan::gate::GateGroup;

pub type ObjectSet = BTreeSet<Obj>;

/// One delete of a teardown, with what it waits for.
#[derive(Clone)]
pub struct OrderedDelete {
    pub purpose: StagePurpose,
    /// The objects that are known to have to go first. The delete is never sent before they are
    /// gone.
    pub after: ObjectSet,
    /// The objects that the delete waits for only as a precaution. `stages` drops these waits if
    /// they would stop the teardown.
    pub precautions: Vec<GateGroup>,
}

impl OrderedDelete {
    fn without_waits(purpose: StagePurpose) -> Self {
        Self {
            purpose,
            after: ObjectSet::new(),
            precautions: Vec::new(),
        }
    }
}

/// The deletes of a teardown, and the early objects that they are ordered around.
#[derive(Default)]
pub struct Order {
    /// By the object that the delete is sent to.
    pub deletes: BTreeMap<Obj, OrderedDelete>,
    /// Maps each early object to its starter, the object to delete to make it go. That is `None` if
    /// the early object's deletion has started already, or if nothing may be deleted to start it.
    pub starter_by_early_object: BTreeMap<Obj, Option<Obj>>,
    /// The early objects that need something which one of the deletes removes. A plain delete could
    /// leave them hanging.
    pub awaited_early_objects: ObjectSet,
}

impl PlainDelete<'_> {
    /// The order without precautions.
    pub fn order(&self, registrations: &[Registration], trust: OrderTrust) -> Order {
        let must_wait = self.deletes_that_must_wait(registrations, trust);
        let mut order = Order::default();
        self.delete_targets(&mut order);
        self.delete_early_objects(&must_wait, &mut order);
        order.wait_for_early_objects(&must_wait);
        self.unregister_just_before_backends(registrations, &mut order);
        self.delay_what_would_be_recreated(&mut order);
        order.break_cycles();
        order
    }

    /// The nearest object with a delete in the order that would delete this object. Of all such
    /// deletes, it removes least else.
    pub fn nearest_delete(&self, object: &Obj, order: &Order) -> Option<Obj> {
        self.self_and_ancestors(object)
            .iter()
            .find(|ancestor| order.deletes.contains_key(*ancestor))
            .cloned()
    }

    fn delete_targets(&self, order: &mut Order) {
        for target in self.targets {
            let purpose = if is_namespace_or_crd(target) {
                StagePurpose::NamespacesAndCrds
            } else {
                StagePurpose::Rest
            };
            order.add_delete(target.clone(), purpose);
        }
    }

    fn delete_early_objects(&self, must_wait: &BTreeMap<Obj, ObjectSet>, order: &mut Order) {
        for (early_object, must_wait_for_it) in must_wait {
            let starter = self.starter_of(early_object, must_wait_for_it);
            if let Some(starter) = &starter {
                for left in self.left_by_garbage_collector(early_object, starter) {
                    order.add_delete(left, StagePurpose::CleanUp);
                }
                // A namespace or a CRD is not moved forward, even if it is a starter.
                if !is_namespace_or_crd(starter) {
                    order.add_delete(starter.clone(), StagePurpose::CleanUp);
                }
            }
            order
                .starter_by_early_object
                .insert(early_object.clone(), starter);
        }
    }

    /// A webhook or an aggregated API stays registered for as long as its backend stays, and no
    /// longer. So the registration waits for all that the deletes of its backend wait for, and
    /// those deletes wait for the registration.
    fn unregister_just_before_backends(&self, registrations: &[Registration], order: &mut Order) {
        let backend_deleted_by = |registration: &Registration| -> ObjectSet {
            registration
                .backend
                .iter()
                .flat_map(|part| self.self_and_ancestors(part).to_vec())
                .collect()
        };
        let awaited_by_backend = |registration| -> ObjectSet {
            backend_deleted_by(registration)
                .iter()
                .filter_map(|object| order.deletes.get(object))
                .flat_map(|delete| delete.after.clone())
                .collect()
        };
        // Worked out before any wait is added, so that registrations do not wait for each other.
        let awaited: Vec<ObjectSet> = registrations.iter().map(awaited_by_backend).collect();

        for (registration, after) in registrations.iter().zip(awaited) {
            for object in backend_deleted_by(registration) {
                if let Some(delete) = order.deletes.get_mut(&object) {
                    delete.after.insert(registration.object.clone());
                }
            }
            let delete = OrderedDelete {
                after,
                ..OrderedDelete::without_waits(StagePurpose::Registrations)
            };
            order.deletes.insert(registration.object.clone(), delete);
        }
    }

    /// Deleting an object is useless while its controlling owner stays and recreates it. So the
    /// object's delete waits for all that the owner's delete waits for, unless the owner's delete
    /// waits for this very object.
    fn delay_what_would_be_recreated(&self, order: &mut Order) {
        let before = order.deletes.clone();
        for (object, delete) in &mut order.deletes {
            let owners = reachable(object, |child| self.recreated_by(child).collect());
            for owners_delete in owners.iter().filter_map(|owner| before.get(owner)) {
                if !owners_delete.after.contains(object) {
                    delete.after.extend(owners_delete.after.iter().cloned());
                }
            }
        }
    }
}

impl Order {
    /// Replaces any delete that the object has already.
    fn add_delete(&mut self, object: Obj, purpose: StagePurpose) {
        self.deletes
            .insert(object, OrderedDelete::without_waits(purpose));
    }

    /// `must_wait` also has objects that get no delete of their own, such as the operator's
    /// Deployment in a target namespace. Those need no wait: the namespace has it.
    fn wait_for_early_objects(&mut self, must_wait: &BTreeMap<Obj, ObjectSet>) {
        for (early_object, must_wait_for_it) in must_wait {
            for object in must_wait_for_it
                .iter()
                .filter(|object| *object != early_object)
            {
                if let Some(delete) = self.deletes.get_mut(object) {
                    delete.after.insert(early_object.clone());
                    self.awaited_early_objects.insert(early_object.clone());
                }
            }
        }
    }

    /// Deletes that wait for each other would never be sent, so the waits within each cycle are
    /// removed, and those deletes are sent together. The simulation in `stages` shows whether that
    /// works.
    ///
    /// The graph has a node for each delete. An edge leads from a delete to each delete that starts
    /// something it waits for.
    fn break_cycles(&mut self) {
        let node_of: HashMap<Obj, usize> = self.deletes.keys().cloned().zip(0..).collect();
        let node_that_starts = |awaited: &Obj| {
            let deleted = match self.starter_by_early_object.get(awaited) {
                Some(starter) => starter.as_ref()?,
                // It is no early object but a registration, which has a delete of its own.
                None => awaited,
            };
            node_of.get(deleted).copied()
        };
        let mut graph = DiGraphMap::<usize, ()>::new();
        for (node, delete) in self.deletes.values().enumerate() {
            for other in delete.after.iter().filter_map(node_that_starts) {
                graph.add_edge(node, other, ());
            }
        }

        // Two nodes are in a cycle if they are in the same strongly connected component.
        let mut component_of: HashMap<usize, usize> = HashMap::default();
        for (component, nodes) in kosaraju_scc(&graph).into_iter().enumerate() {
            component_of.extend(nodes.into_iter().map(|node| (node, component)));
        }
        for (node, delete) in self.deletes.values_mut().enumerate() {
            let is_in_same_cycle = |other| component_of.get(&other) == component_of.get(&node);
            delete
                .after
                .retain(|awaited| !node_that_starts(awaited).is_some_and(is_in_same_cycle));
        }
    }
}
