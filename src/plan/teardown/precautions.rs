//! Adds waits for which no need was seen: clean-ups go first, and the user's own RBAC goes last.
//!
//! `needs` knows only what a clean-up is seen to need. It cannot know that an operator logs in with
//! a Secret in a third namespace. So, as a precaution, every other delete waits until the clean-ups
//! are done, which usually costs seconds. In the shop example (see `mod.rs`), that makes `ns/old`
//! wait for the Database, and `ns/shop` for the Widget.
//!
//! The exception is a clean-up that is shown to be unrelated, because its controller has RBAC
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

/// Clean-ups, grouped by where they may need objects.
#[derive(Default)]
struct CleanUps {
    /// Those whose controller may read in any namespace.
    unconfined: GateGroup,
    /// Those whose controller is confined to some namespaces.
    confined: GateGroup,
    /// The confined ones again, under each namespace in which they may need objects.
    by_namespace: HashMap<Name, GateGroup>,
}

impl CleanUps {
    fn of<'o>(context: &Context<'_>, objects: impl Iterator<Item = &'o Obj>) -> Self {
        let mut clean_ups = Self::default();
        let mut cache = NamespacesByWorkload::default();
        for object in objects {
            let Some(namespaces) = namespaces_in_reach(context, object, &mut cache) else {
                Rc::make_mut(&mut clean_ups.unconfined).insert(object.clone());
                continue;
            };
            Rc::make_mut(&mut clean_ups.confined).insert(object.clone());
            for namespace in namespaces {
                let group = clean_ups.by_namespace.entry(namespace).or_default();
                Rc::make_mut(group).insert(object.clone());
            }
        }
        clean_ups
    }

    /// The groups of clean-ups that may need this object. Any of them may need a cluster-scoped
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
    /// Makes the deletes that are not in the clean-up stages wait for each third party's clean-up
    /// that may need their object.
    pub(super) fn put_clean_ups_first(&self, order: &mut Order) {
        let is_by_third_party = |object: &&Obj| {
            // A manifest from a file has no UID, and does not show the finalizer that it will get.
            let is_manifest_at_risk =
                object.known_uid().is_none() && order.at_risk.contains(*object);
            is_manifest_at_risk
                || (self.impact.is_sure(object) && has_third_party_finalizer(object))
        };
        let object_to_delete = |clean_up: &Obj| {
            order
                .object_to_delete
                .get(clean_up)
                .and_then(Option::as_ref)
        };
        // A PV's clean-up may start only with the delete of a whole namespace. That delete waits
        // for the other clean-ups, but cannot wait for the ones that start this late.
        let starts_late =
            |clean_up: &&Obj| object_to_delete(clean_up).is_some_and(is_namespace_or_crd);
        let (late, early): (Vec<&Obj>, Vec<&Obj>) = order
            .object_to_delete
            .keys()
            .filter(is_by_third_party)
            .partition(starts_late);
        let start_late_clean_ups: HashSet<&Obj> =
            late.iter().copied().filter_map(object_to_delete).collect();
        let early = CleanUps::of(self.context(), early.into_iter());
        let late = CleanUps::of(self.context(), late.into_iter());

        for (object, delete) in &mut order.deletes {
            if delete.purpose == StagePurpose::CleanUp {
                continue;
            }
            delete.precautions.extend(early.that_may_need(object));
            if !start_late_clean_ups.contains(object) {
                delete.precautions.extend(late.that_may_need(object));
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
            let deleted_by = self.deleted_by(right);
            last.extend(deleted_by.iter().filter(locks_user_out).cloned());
        }
        if last.is_empty() {
            return;
        }
        let goes_with_the_last = |object: &Obj| {
            let deleted_by = self.deleted_by(object);
            deleted_by.iter().any(|ancestor| last.contains(ancestor))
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
