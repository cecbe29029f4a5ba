//! The garbage collector. It has three jobs, each with a rule here:
//!
//! - `collect` examines a live dependent, and deletes it if it has no owner left.
//! - `await_dependents` removes `foregroundDeletion` from an owner once no dependent blocks it.
//! - `orphan_dependents` removes the references to an owner, and then its `orphan` finalizer.
//!
//! For example, a Deployment is deleted in the foreground, and waits for its ReplicaSet. The
//! ReplicaSet's only owner is *waiting*, so it is deleted in the foreground too, and so on down to
//! the Pods. If the ReplicaSet also has an ownerReference to a kind that is not served, the
//! collector gives up on it, and the Deployment waits for ever. `reference` reads the references.

use super::reference::{self, Flaw, OwnerRefReading, OwnerState};
use super::requests;
use super::{api_service, control_plane};
use crate::api::{Depth, FOREGROUND, ORPHAN, Obj, OwnerRef, Span, Time};
use crate::causes::{Cause, Fault, OwnerRefRepair, Recreated};
use crate::change::{Action, Change, PropagationPolicy};
use crate::model::links::owners::search_for_dependents;
use crate::model::operators::served::controller_of_type;
use crate::model::{Effect, Race, Rule, Simulation, VerdictBuilder, WaitReason};

/// A controller may create one more dependent before it learns of the deletion.
const NOTICE_TIME: Span = Span(2);
/// A late dependent that has been Terminating longer than this is stuck for a reason of its own.
const TURNOVER_TIME: Span = Span(60);

/// Mirrors `attemptToDeleteItem`: classifies each owner as solid, dangling or waiting, and then
/// deletes the dependent or removes references from it.
pub fn collect(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    if simulation.is_deleting(object) || object.resource.is_event() {
        return;
    }
    let readings: Vec<OwnerRefReading> = simulation
        .owners(object)
        .iter()
        .map(|owner| reference::read(simulation, object, owner))
        .collect();
    verdict.add_gaps(readings.iter().filter_map(|reading| reading.unseen.clone()));
    if is_at_rest(&readings) || control_plane::stops_collector(simulation, object) {
        return;
    }
    let (mut effect, steps) = decide(simulation, object, &readings);
    let stale_api = readings.iter().find_map(|reading| match &reading.flaw {
        Some(Flaw::Stale(api)) => Some(api),
        _ => None,
    });
    let repair = reference::repair(simulation, object, &readings, &steps);
    let mut wake = Vec::new();
    if let Some(api) = stale_api {
        verdict.blame(api_service::hides_an_owner(simulation, api));
    } else if let Some(repair) = repair {
        if let OwnerRefRepair::Unblock(owners) = &repair {
            if !readings.iter().any(OwnerRefReading::blocks_owner) {
                return;
            }
            effect = Effect::SetOwners(owners.clone());
        }
        verdict.blame(reference::flaw(
            simulation.context,
            object,
            &readings,
            repair,
        ));
    } else {
        wake = steps;
    }
    if verdict.is_clear() {
        name_races(simulation, object, &readings);
        let mut owners = readings.iter().filter_map(|reading| reading.owner.as_ref());
        let sent = if matches!(effect, Effect::Delete { .. }) {
            &requests::COLLECTOR_DELETE
        } else {
            &requests::COLLECTOR_PATCH
        };
        sent.on(object)
            .overdue(owners.any(|owner| simulation.context.is_overdue(owner)))
            .woken_by(wake)
            .check(verdict);
    }
    verdict.then(effect);
}

fn has(readings: &[OwnerRefReading], state: OwnerState) -> bool {
    readings.iter().any(|reading| reading.standing == state)
}

/// Whether some owner keeps the dependent alive. An owner that could not be read is taken to exist.
fn has_owner_left(readings: &[OwnerRefReading]) -> bool {
    has(readings, OwnerState::Solid) || has(readings, OwnerState::Unknown)
}

/// Whether the collector has nothing to do: no owner waits for the dependent, and it is not to be
/// deleted.
fn is_at_rest(readings: &[OwnerRefReading]) -> bool {
    let is_skipped =
        has_owner_left(readings) && readings.iter().any(|reading| reading.flaw.is_some());
    !has(readings, OwnerState::Waiting)
        && !readings.iter().any(OwnerRefReading::blocks_owner)
        && (!has(readings, OwnerState::Dangling) || is_skipped)
}

/// What the collector does once it can read every reference, and the writes that do the same by
/// hand.
fn decide(
    simulation: &Simulation<'_>,
    object: &Obj,
    readings: &[OwnerRefReading],
) -> (Effect, Vec<Action>) {
    if has_owner_left(readings) {
        let kept = readings
            .iter()
            .filter(|reading| matches!(reading.standing, OwnerState::Solid | OwnerState::Unknown));
        let owners: Vec<OwnerRef> = kept.map(OwnerRefReading::corrected).collect();
        return (
            Effect::SetOwners(owners.clone()),
            vec![Change::SetOwners(owners).to(object)],
        );
    }
    let dependents = simulation.dependents(object);
    let awaited = has(readings, OwnerState::Waiting);
    let policy = if awaited && !dependents.is_empty() {
        PropagationPolicy::Foreground
    } else if simulation.has_finalizer(object, ORPHAN) {
        PropagationPolicy::Orphan
    } else if simulation.has_finalizer(object, FOREGROUND) {
        PropagationPolicy::Foreground
    } else {
        PropagationPolicy::Background
    };
    // The collector's check for an ownership cycle: if some dependent is already waiting, it turns
    // off `blockOwnerDeletion` on this object's references. That also happens where there is no
    // cycle.
    let suspects_cycle = awaited
        && dependents
            .iter()
            .any(|dependent| simulation.has_waited(dependent));
    let mut owners: Vec<OwnerRef> = readings.iter().map(OwnerRefReading::corrected).collect();
    if suspects_cycle {
        owners = owners.iter().map(OwnerRef::unblocked).collect();
    }
    let mut steps = Vec::new();
    if owners != simulation.owners(object) {
        steps.push(Change::SetOwners(owners.clone()).to(object));
    }
    steps.push(Change::Delete(policy).to(object));
    (
        Effect::Delete {
            owners: Some(owners),
            policy: Some(policy),
        },
        steps,
    )
}

/// Names a race if the dependent's fate depends on when the collector examines it: it has several
/// owners, or a waiting owner that it does not block.
fn name_races(simulation: &Simulation<'_>, object: &Obj, readings: &[OwnerRefReading]) {
    let unawaited = |reading: &OwnerRefReading| {
        reading.standing == OwnerState::Waiting && !reading.reference.blocks()
    };
    let has_dependents = || {
        !simulation
            .context
            .view
            .snapshot
            .dependents(&object.uid)
            .is_empty()
    };
    let owner_outlasts = |reading: &OwnerRefReading| {
        reading
            .owner
            .as_ref()
            .is_some_and(|owner| simulation.holds(owner).len() > 1)
    };
    if object.owners.len() > 1
        || readings
            .iter()
            .any(|reading| unawaited(reading) && (has_dependents() || owner_outlasts(reading)))
    {
        simulation.name_race(Race::Collector);
    }
}

/// The rule for `foregroundDeletion`. Mirrors `processDeletingDependentsItem`.
pub fn await_dependents(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, owner) = (verdict.simulation, verdict.object());
    search_for_dependents(verdict);
    if let Some(cause) = recreated(simulation, owner) {
        verdict.blame(cause);
    } else {
        control_plane::require_collector(verdict);
        for dependent in &simulation.blocking_dependents(owner) {
            verdict.wait(dependent, WaitReason::Dependent, Rule::Collect);
        }
    }
    if verdict.is_clear() {
        let snapshot = simulation.context.view.snapshot;
        let due = verdict.is_unexplained() && snapshot.dependents(&owner.uid).is_empty();
        let wake = if verdict.is_marked_unblocked() {
            Vec::new()
        } else {
            vec![Change::RemoveFinalizer(FOREGROUND.into()).to(owner)]
        };
        requests::COLLECTOR_PATCH
            .on(owner)
            .removing(FOREGROUND)
            .overdue(due)
            .woken_by(wake)
            .check(verdict);
    }
    verdict.then(Effect::Release);
}

/// The rule for `orphan`. Mirrors `orphanDependents`, which removes references by UID and looks no
/// owner up, so only a refused patch can stop it.
pub fn orphan_dependents(verdict: &mut VerdictBuilder<'_>) {
    search_for_dependents(verdict);
    control_plane::require_collector(verdict);
    if verdict.is_clear() {
        let due = verdict.is_unexplained();
        for dependent in &verdict.simulation.dependents(verdict.object()) {
            let others = verdict
                .simulation
                .owners(dependent)
                .iter()
                .filter(|to| to.uid != verdict.object().uid);
            let by_hand = vec![Change::SetOwners(others.cloned().collect()).to(dependent)];
            requests::COLLECTOR_PATCH
                .on(dependent)
                .overdue(due)
                .woken_by(by_hand)
                .check(verdict);
        }
        requests::COLLECTOR_PATCH
            .on(verdict.object())
            .removing(ORPHAN)
            .overdue(due)
            .check(verdict);
    }
    verdict.then(Effect::Release);
}

/// The cause for an owner whose controller keeps creating dependents as fast as they are deleted.
/// This is judged on the snapshot, since the simulation deletes each dependent and creates none.
fn recreated(simulation: &Simulation<'_>, owner: &Obj) -> Option<Cause> {
    let view = simulation.context.view;
    let deleted = owner.deletion?;
    let mut blocking = view.snapshot.dependents(&owner.uid);
    blocking.retain(|dependent| {
        dependent
            .owners
            .iter()
            .any(|to| to.uid == owner.uid && to.blocks())
    });
    let is_late = |time: Option<Time>| time.is_some_and(|time| time.since(deleted) > NOTICE_TIME);
    let is_fresh = |dependent: &Obj| {
        // A dependent that was there from the start is deleted at once. A replacement appears, and
        // is deleted, only after another has gone.
        let seems_late =
            dependent.created > Some(deleted) || is_late(dependent.deletion_requested());
        let is_replacement =
            is_late(dependent.created) || (seems_late && simulation.context.is_overdue(owner));
        is_replacement && is_going_normally(simulation, dependent)
    };
    let are_all_new = blocking
        .iter()
        .all(|dependent| dependent.created >= Some(deleted));
    if !are_all_new || control_plane::stops_collector(simulation, owner) {
        return None;
    }
    let newest = blocking
        .iter()
        .filter(|dependent| is_fresh(dependent))
        .max_by_key(|dependent| dependent.created)?;
    let newest = view
        .deepen(newest, Depth::Metadata)
        .unwrap_or_else(|_| newest.clone());
    Some(
        Recreated {
            blocking: blocking.len(),
            controller: controller_of_type(simulation.context, owner),
            newest,
        }
        .at(owner)
        .certain_if(blocking.len() > 1),
    )
}

/// Whether nothing about the dependent itself keeps it from being collected.
fn is_going_normally(simulation: &Simulation<'_>, dependent: &Obj) -> bool {
    match dependent.deletion {
        Some(deletion) => {
            let age = simulation.context.view.now().since(deletion);
            age < TURNOVER_TIME && dependent.finalizers.is_empty()
        }
        None => dependent
            .owners
            .iter()
            .all(|to| reference::read(simulation, dependent, to).flaw.is_none()),
    }
}
