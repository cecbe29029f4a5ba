//! Finds the deletions that somebody asked for earlier, and that this deletion would unblock.
//!
//! Say that a PVC was deleted by mistake, and only its Pod keeps it from going. Whoever deletes
//! that Pod destroys the disk. The same goes for a PVC that is not deleted yet, if its owner is
//! Terminating: only the Pod would save it when that owner goes.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::search::{ImpactSearch, has_no_controller};
use super::{Impact, Start};
use crate::api::{Name, Obj, Type};
use crate::catalogue::{self, Relation};
use crate::model::{Context, Rule, Scope, Simulation};

/// The types that can make a request about any other object fail.
const GATEKEEPERS: [Type; 7] = [
    Type::MUTATING_WEBHOOKS,
    Type::VALIDATING_WEBHOOKS,
    Type::API_SERVICE,
    Type::POLICY,
    Type::POLICY_BINDING,
    Type::MUTATING_POLICY,
    Type::MUTATING_POLICY_BINDING,
];

/// All that the deletions under way in the cluster can delete. It costs reads, and so is worked out
/// on first use.
#[derive(Default)]
pub struct ImpactOfEarlierDeletions(OnceCell<Impact>);

impl ImpactOfEarlierDeletions {
    pub fn can_delete(&self, context: &Context<'_>, object: &Obj) -> bool {
        let search = || {
            ImpactSearch::new(context)
                .run_without_unblocking(earlier_deletions(context).into_iter().map(Start::Finish))
        };
        self.0.get_or_init(search).contains(object)
    }
}

/// The objects of the earlier deletions: all that is Terminating, or has outlived its owners and so
/// waits for the garbage collector.
fn earlier_deletions(context: &Context<'_>) -> Vec<Obj> {
    let has_seen_all = context.swept().contains(&Scope::Everywhere)
        && context.sweep(&Scope::Everywhere).is_complete();
    let has_outlived_its_owners = |object: &Obj| {
        has_seen_all && !object.owners.is_empty() && context.owners_of(object).next().is_none()
    };
    let is_being_deleted = |object: &&Obj| {
        !object.resource.is_event()
            && (object.deletion.is_some() || has_outlived_its_owners(object))
    };
    let mut objects: Vec<Obj> = context
        .view
        .snapshot
        .objects()
        .filter(is_being_deleted)
        .cloned()
        .collect();
    objects.sort();
    objects
}

/// Finds what blocks each earlier deletion outside an impact.
///
/// The objects are kept in three lists: `live`, `unjudged` and `judged`. Finding an object's
/// blockers costs reads, so the object moves on towards `judged` only once the impact has something
/// that could block it.
pub struct BlockerSearch {
    /// The objects that have a finalizer and are not Terminating. An earlier deletion may reach
    /// them.
    live: Vec<Obj>,
    /// The earlier deletions whose blockers are not known yet.
    unjudged: Vec<Obj>,
    /// The earlier deletions, each with the objects that still block it.
    judged: Vec<(Obj, Vec<Obj>)>,
}

impl BlockerSearch {
    /// All that is Terminating or has outlived its owners, and is not in the impact so far.
    pub fn outside(context: &Context<'_>, impact: &Impact) -> Self {
        let mut unjudged = earlier_deletions(context);
        unjudged.retain(|object| !impact.contains(object));
        let has_finalizers_and_is_live = |object: &&Obj| {
            !unjudged.is_empty()
                && object.deletion.is_none()
                && !object.finalizers.is_empty()
                && !impact.contains(object)
        };
        let mut live: Vec<Obj> = context
            .view
            .snapshot
            .objects()
            .filter(has_finalizers_and_is_live)
            .cloned()
            .collect();
        live.sort();
        Self {
            live,
            unjudged,
            judged: Vec::new(),
        }
    }

    /// Returns pairs of a `cleared` object and an earlier deletion that it blocks. The `cleared`
    /// objects are those that are deleted, or that stop blocking others. No pair is returned twice.
    pub fn take_those_held_by(
        &mut self,
        present: &Simulation<'_>,
        cleared: &HashSet<&Obj>,
        is_in_earlier_deletion: impl Fn(&Obj) -> bool,
    ) -> Vec<(Obj, Obj)> {
        if self.unjudged.is_empty() && self.judged.is_empty() {
            return Vec::new();
        }
        let clears_a_gatekeeper = cleared.iter().any(|object| object.is_any(&GATEKEEPERS));
        let namespaces: HashSet<&Name> = cleared
            .iter()
            .filter_map(|object| object.namespace.as_ref())
            .collect();
        let owners: HashSet<&Name> = cleared
            .iter()
            .flat_map(|object| &*object.owners)
            .map(|owner| &owner.uid)
            .collect();
        // A test that needs no reads: could any cleared object be blocking this one?
        let may_be_blocked = |object: &Obj| {
            if clears_a_gatekeeper || owners.contains(&object.uid) {
                return true;
            }
            if object.deletion.is_none() && object.finalizers.is_empty() {
                return false;
            }
            let is_near_a_cleared_object = match &object.namespace {
                Some(namespace) => namespaces.contains(namespace),
                None => !object.is(Type::NAMESPACE) || namespaces.contains(&object.name),
            };
            waits_along_links(object) || is_near_a_cleared_object
        };
        let live = self.live.extract_if(.., |object| may_be_blocked(object));
        self.unjudged.extend(live.filter(is_in_earlier_deletion));
        let suspects = self
            .unjudged
            .extract_if(.., |object| may_be_blocked(object));
        self.judged.extend(suspects.map(|object| {
            let blockers = blockers_of(present, &object);
            (object, blockers)
        }));

        let mut unblocked = Vec::new();
        for (object, blockers) in &mut self.judged {
            for blocker in blockers.extract_if(.., |blocker| cleared.contains(blocker)) {
                unblocked.push((blocker, object.clone()));
            }
        }
        unblocked
    }
}

/// Whether the catalogue says that one of the object's controllers waits for other objects, which
/// may be in any namespace.
fn waits_along_links(object: &Obj) -> bool {
    let has = |finalizer: &Name, relation| {
        catalogue::links(finalizer, &object.resource, relation)
            .next()
            .is_some()
    };
    let relations = [Relation::UsedBy, Relation::Drains, Relation::Deletes];
    object.finalizers.iter().any(|finalizer| {
        relations
            .into_iter()
            .any(|relation| has(finalizer, relation))
    })
}

/// The objects that this object's controllers wait for when they work, according to the catalogue.
/// A verdict leaves those out for a controller that is down.
fn awaited_along_links(present: &Simulation<'_>, object: &Obj) -> Vec<Obj> {
    let mut awaited = Vec::new();
    for finalizer in object.finalizers.iter() {
        for relation in [Relation::UsedBy, Relation::Deletes] {
            for link in catalogue::links(finalizer, &object.resource, relation) {
                let waits = relation == Relation::UsedBy || link.waits;
                if waits && !has_no_controller(present.context, object, finalizer) {
                    let followed = present.follow_link(object, link, relation);
                    let left = followed
                        .ends
                        .found
                        .iter()
                        .filter(|end| link.waits_for_terminating && end.deletion.is_some());
                    awaited.extend(left.cloned().chain(followed.found).chain(followed.possible));
                }
            }
        }
    }
    awaited
}

/// The objects that an earlier deletion waits for, or that cause it to hang.
fn blockers_of(present: &Simulation<'_>, object: &Obj) -> Vec<Obj> {
    let mut rules: Vec<Rule> = present
        .holds(object)
        .into_iter()
        .map(Rule::RemoveHold)
        .collect();
    if object.deletion.is_none() && !object.owners.is_empty() {
        rules.push(Rule::Collect);
    }
    let mut blockers = Vec::new();
    let mut awaited = awaited_along_links(present, object);
    for rule in rules {
        let verdict = present.judge(&rule.on(object));
        for wait in verdict.waits {
            // A namespace may wait for an object whose delete a webhook rejects. That webhook then
            // blocks the namespace too.
            if wait.on.deletion.is_none() {
                let causes = present.judge(&wait.through.on(&wait.on)).causes;
                blockers.extend(causes.into_iter().map(|cause| cause.object));
            }
            awaited.push(wait.on);
        }
        blockers.extend(verdict.causes.into_iter().map(|cause| cause.object));
    }
    // An awaited object that has yet to be deleted may then wait for anything below it.
    for object in awaited {
        blockers.extend(if object.deletion.is_none() {
            present.context.all_below(&object)
        } else {
            vec![object]
        });
    }
    blockers.retain(|blocker| blocker != object);
    blockers.sort();
    blockers.dedup();
    blockers
}
