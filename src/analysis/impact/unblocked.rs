//! Deletions that somebody asked for earlier, and that go on once this one has cleared their way.
//!
//! A claim that was deleted by mistake is held by its Pod. Whoever deletes that Pod destroys the
//! disk. The same goes for a claim that is still live, if its owner is Terminating: only the Pod
//! would save it when that owner goes.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::search::{ImpactSearch, has_no_controller};
use super::{Impact, Start};
use crate::api::{Name, Obj, Type};
use crate::catalogue::{self, Relation};
use crate::model::{Context, Rule, Scope, Simulation};

/// What can refuse a request about any object at all.
const GATEKEEPERS: [Type; 7] = [
    Type::MUTATING_WEBHOOKS,
    Type::VALIDATING_WEBHOOKS,
    Type::API_SERVICE,
    Type::POLICY,
    Type::POLICY_BINDING,
    Type::MUTATING_POLICY,
    Type::MUTATING_POLICY_BINDING,
];

/// All that the deletions under way in the cluster can take. It costs reads, and so is worked out
/// on first use.
#[derive(Default)]
pub struct EarlierDeletions(OnceCell<Impact>);

impl EarlierDeletions {
    pub fn can_take(&self, context: &Context<'_>, object: &Obj) -> bool {
        let search = || {
            ImpactSearch::new(context)
                .run_without_unblocking(pending(context).into_iter().map(Start::Finish))
        };
        self.0.get_or_init(search).contains(object)
    }
}

/// All that is Terminating, or has outlived its owners and so waits for the garbage collector.
fn pending(context: &Context<'_>) -> Vec<Obj> {
    let has_seen_all = context.swept().contains(&Scope::Everywhere)
        && context.sweep(&Scope::Everywhere).is_complete();
    let has_outlived_its_owners = |object: &Obj| {
        has_seen_all && !object.owners.is_empty() && context.owners_of(object).next().is_none()
    };
    let is_pending = |object: &&Obj| {
        !object.resource.is_event()
            && (object.deletion.is_some() || has_outlived_its_owners(object))
    };
    let mut pending: Vec<Obj> = context
        .view
        .snapshot
        .objects()
        .filter(is_pending)
        .cloned()
        .collect();
    pending.sort();
    pending
}

pub struct PendingDeletions {
    /// The live objects outside the impact that a finalizer would hold.
    live: Vec<Obj>,
    unjudged: Vec<Obj>,
    /// Each with all that it waits for or is held by.
    judged: Vec<(Obj, Vec<Obj>)>,
}

impl PendingDeletions {
    /// All that is Terminating or has outlived its owners, and is not in the impact so far.
    pub fn outside(context: &Context<'_>, impact: &Impact) -> Self {
        let mut unjudged = pending(context);
        unjudged.retain(|object| !impact.contains(object));
        let may_be_taken = |object: &&Obj| {
            !unjudged.is_empty()
                && object.deletion.is_none()
                && !object.finalizers.is_empty()
                && !impact.contains(object)
        };
        let mut live: Vec<Obj> = context
            .view
            .snapshot
            .objects()
            .filter(may_be_taken)
            .cloned()
            .collect();
        live.sort();
        Self {
            live,
            unjudged,
            judged: Vec::new(),
        }
    }

    /// Each pending deletion that one of the `cleared` objects holds, after that object. No pair is
    /// returned twice.
    pub fn take_those_held_by(
        &mut self,
        present: &Simulation<'_>,
        cleared: &HashSet<&Obj>,
        is_on_its_way: impl Fn(&Obj) -> bool,
    ) -> Vec<(Obj, Obj)> {
        if self.unjudged.is_empty() && self.judged.is_empty() {
            return Vec::new();
        }
        // Judging costs reads, so a deletion is judged only once something that could hold it is
        // cleared.
        let lifts_a_gate = cleared.iter().any(|object| object.is_any(&GATEKEEPERS));
        let namespaces: HashSet<&Name> = cleared
            .iter()
            .filter_map(|object| object.namespace.as_ref())
            .collect();
        let owners: HashSet<&Name> = cleared
            .iter()
            .flat_map(|object| &*object.owners)
            .map(|to| &to.uid)
            .collect();
        let may_be_held = |object: &Obj| match &object.namespace {
            _ if lifts_a_gate || owners.contains(&object.uid) => true,
            _ if object.deletion.is_none() && object.finalizers.is_empty() => false,
            _ if waits_along_links(object) => true,
            Some(namespace) => namespaces.contains(namespace),
            None => !object.is(Type::NAMESPACE) || namespaces.contains(&object.name),
        };
        let live = self.live.extract_if(.., |object| may_be_held(object));
        self.unjudged.extend(live.filter(is_on_its_way));
        let suspects = self.unjudged.extract_if(.., |object| may_be_held(object));
        self.judged.extend(suspects.map(|object| {
            let blockers = blockers_of(present, &object);
            (object, blockers)
        }));

        let mut unblocked = Vec::new();
        for (object, blockers) in &mut self.judged {
            let lifted = blockers.extract_if(.., |blocker| cleared.contains(blocker));
            unblocked.extend(lifted.map(|blocker| (blocker, object.clone())));
        }
        unblocked
    }
}

/// Whether the catalogue says that its controller waits for other objects, which may be in any
/// namespace.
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

/// What its controllers wait for when they work. A verdict leaves that out for a controller that is
/// down.
fn awaited_along_links(present: &Simulation<'_>, object: &Obj) -> Vec<Obj> {
    let mut awaited = Vec::new();
    for finalizer in object.finalizers.iter() {
        for relation in [Relation::UsedBy, Relation::Deletes] {
            let links = catalogue::links(finalizer, &object.resource, relation);
            let waiting = links.filter(|link| relation == Relation::UsedBy || link.waits);
            let served = waiting.filter(|_| !has_no_controller(present.context, object, finalizer));
            awaited
                .extend(served.flat_map(|link| present.follow_link(object, link, relation).found));
        }
    }
    awaited
}

fn blockers_of(present: &Simulation<'_>, object: &Obj) -> Vec<Obj> {
    let mut rules: Vec<Rule> = present
        .holds(object)
        .into_iter()
        .map(Rule::RemoveHold)
        .collect();
    if object.deletion.is_none() && !object.owners.is_empty() {
        rules.push(Rule::Collect);
    }
    let (mut blockers, mut awaited) = (Vec::new(), awaited_along_links(present, object));
    for verdict in rules
        .into_iter()
        .map(|rule| present.judge(&rule.on(object)))
    {
        for wait in verdict.waits {
            // A namespace waits for a live object, and that object's delete for a webhook.
            if wait.on.deletion.is_none() {
                blockers.extend(
                    present
                        .judge(&wait.through.on(&wait.on))
                        .causes
                        .into_iter()
                        .map(|cause| cause.object),
                );
            }
            awaited.push(wait.on);
        }
        blockers.extend(verdict.causes.into_iter().map(|cause| cause.object));
    }
    // An object that has yet to be deleted may then wait for anything that it takes along.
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
