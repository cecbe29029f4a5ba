//! Adds waits for which no need was seen: early objects go first, and the user's own RBAC goes
//! last.
//!
//! `needs` knows only what a clean-up is seen to need. It cannot know that an operator logs in with
//! a Secret in a third namespace. So, as a precaution, every other delete waits until the early
//! objects with a third party's finalizer are gone, which usually costs seconds. In the shop
//! example (see `mod.rs`), that makes `ns/old` wait for the Database, and `ns/shop` for the Widget.
//!
//! The exception is an early object that is shown to be unrelated, because its controller has RBAC
//! rights only in other namespaces. Preview namespaces that each have their own operator do not
//! wait for each other.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::order::Order;
use super::plain_delete::{PlainDelete, is_namespace_or_crd};
use crate::api::{Name, Obj, Type};
use crate::model::{Context, controllers_of, has_third_party_finalizer, is_third_party};
use crate::plan::StagePurpose;
use crate::plan::gate::GateGroup;

/// Early objects, grouped by where their clean-ups may need objects.
#[derive(Default)]
struct EarlyObjectGroups {
    /// Those whose controller may read in any namespace.
    unconfined: GateGroup,
    /// Those whose controller is confined to some namespaces.
    confined: GateGroup,
    /// The confined ones again, under each namespace in which they may need objects.
    by_namespace: HashMap<Name, GateGroup>,
}

impl EarlyObjectGroups {
    fn of<'o>(context: &Context<'_>, objects: impl Iterator<Item = &'o Obj>) -> Self {
        let mut early_objects = Self::default();
        let mut cache = NamespacesByWorkload::default();
        for object in objects {
            let Some(namespaces) = namespaces_in_reach(context, object, &mut cache) else {
                Rc::make_mut(&mut early_objects.unconfined).insert(object.clone());
                continue;
            };
            Rc::make_mut(&mut early_objects.confined).insert(object.clone());
            for namespace in namespaces {
                let group = early_objects.by_namespace.entry(namespace).or_default();
                Rc::make_mut(group).insert(object.clone());
            }
        }
        early_objects
    }

    /// The groups of early objects that may need this object. Any of them may need a cluster-scoped
    /// object.
    fn that_may_need(&self, object: &Obj) -> impl Iterator<Item = GateGroup> {
        let namespace = if object.is(Type::NAMESPACE) {
            Some(&object.name)
        } else {
            object.namespace.as_ref()
        };
        let confined = match namespace {
            Some(namespace) => self.by_namespace.get(namespace),
            None => Some(&self.confined),
        };
        [Some(&self.unconfined), confined]
            .into_iter()
            .flatten()
            .filter(|group| !group.is_empty())
            .cloned()
    }
}

/// The namespaces in which each workload has rights, or `None` if it is not confined.
type NamespacesByWorkload = HashMap<Obj, Option<BTreeSet<Name>>>;

/// The namespaces in which an object's clean-up can need anything: the object's own, and those in
/// which its controllers run or have rights. `None` if no such limit can be shown.
fn namespaces_in_reach(
    context: &Context<'_>,
    object: &Obj,
    cache: &mut NamespacesByWorkload,
) -> Option<BTreeSet<Name>> {
    let mut namespaces = BTreeSet::from([object.namespace.clone()?]);
    let finalizers = object.finalizers.iter();
    for finalizer in finalizers.filter(|name| is_third_party(object, name)) {
        let controllers = controllers_of(context, object, finalizer);
        if controllers.is_empty() {
            return None;
        }
        for workload in controllers.iter().map(|controller| &controller.workload) {
            let confined_to = cache.entry(workload.clone()).or_insert_with(|| {
                let account = context.attributions.account_of(context.view, workload);
                account.confined_to()
            });
            namespaces.extend(confined_to.clone()?);
            namespaces.extend(workload.namespace.clone());
        }
    }
    Some(namespaces)
}

impl PlainDelete<'_> {
    /// Makes the deletes that are not in the clean-up stages wait for each early object with a
    /// third party's finalizer whose clean-up may need their object.
    pub(super) fn put_early_objects_first(&self, order: &mut Order) {
        let is_by_third_party = |object: &&Obj| {
            // A manifest from a file has no UID, and does not show the finalizer that it will get.
            let is_manifest_at_risk =
                object.known_uid().is_none() && order.awaited_early_objects.contains(*object);
            is_manifest_at_risk
                || (self.impact.is_sure(object) && has_third_party_finalizer(object))
        };
        let starter_of = |early_object: &Obj| {
            order
                .starter_by_early_object
                .get(early_object)
                .and_then(Option::as_ref)
        };
        // A PV's clean-up may start only with the delete of a whole namespace. The namespace can
        // wait for the other early objects, but not for that PV, which would then wait for ever.
        let is_delayed =
            |early_object: &&Obj| starter_of(early_object).is_some_and(is_namespace_or_crd);
        let (delayed, undelayed): (Vec<&Obj>, Vec<&Obj>) = order
            .starter_by_early_object
            .keys()
            .filter(is_by_third_party)
            .partition(is_delayed);
        let delayed_starters: HashSet<&Obj> =
            delayed.iter().copied().filter_map(starter_of).collect();
        let undelayed = EarlyObjectGroups::of(self.context(), undelayed.into_iter());
        let delayed = EarlyObjectGroups::of(self.context(), delayed.into_iter());

        for (object, delete) in &mut order.deletes {
            if delete.purpose == StagePurpose::CleanUp {
                continue;
            }
            delete.precautions.extend(undelayed.that_may_need(object));
            if !delayed_starters.contains(object) {
                delete.precautions.extend(delayed.that_may_need(object));
            }
        }
    }

    /// Makes each delete that removes one of `rights` wait for all other deletes. `rights` are the
    /// user's own ServiceAccount, bindings and roles.
    pub(super) fn put_own_rights_last(&self, rights: &[Obj], order: &mut Order) {
        let mut last: HashSet<Obj> = HashSet::default();
        for right in rights {
            // A Role or a RoleBinding that goes with its namespace gave rights only in there, so
            // that namespace need not wait. A ServiceAccount is the user's identity everywhere.
            let locks_user_out =
                |deleted: &&Obj| !deleted.is(Type::NAMESPACE) || right.is(Type::SERVICE_ACCOUNT);
            let self_and_ancestors = self.self_and_ancestors(right);
            last.extend(self_and_ancestors.iter().filter(locks_user_out).cloned());
        }
        if last.is_empty() {
            return;
        }
        let goes_with_the_last = |object: &Obj| {
            let self_and_ancestors = self.self_and_ancestors(object);
            self_and_ancestors
                .iter()
                .any(|ancestor| last.contains(ancestor))
        };
        let others = order
            .deletes
            .keys()
            .filter(|object| !goes_with_the_last(object));
        let others: GateGroup = Rc::new(others.cloned().collect());
        if others.is_empty() {
            return;
        }
        for (object, delete) in &mut order.deletes {
            if last.contains(object) {
                delete.purpose = StagePurpose::OwnRights;
                delete.precautions.push(others.clone());
            }
        }
    }
}
