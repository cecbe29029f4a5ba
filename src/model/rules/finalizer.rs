//! Decides who removes a finalizer, and passes the task to that party's rule.
//!
//! `foregroundDeletion` and `orphan` go to `collector`, a CRD's finalizer to `crd`, and a third
//! party's to `operators::controller`. The rule for the rest of Kubernetes' own finalizers, such as
//! `kubernetes.io/pvc-protection`, is in this file.

use serde_json::Value;

use super::job::{self, Tracker};
use super::requests::{self, Requests};
use super::{collector, control_plane, crd, in_use};
use crate::api::{CRD_CLEANUP, FOREGROUND, Json, KUBERNETES, ORPHAN, Object, Type};
use crate::attribution::FinalizerClues;
use crate::catalogue::{self, Runs};
use crate::causes::{ControllerFault, ControllerState, Fault, StaleReservation, Unserved};
use crate::change::Change;
use crate::model::links::protection;
use crate::model::operators::controller;
use crate::model::{Effect, VerdictBuilder};

/// Kubernetes' own finalizers, each with the one type on which it is served.
const BUILT_IN: &[(&str, Type)] = &[
    (CRD_CLEANUP, Type::CRD),
    (job::TRACKING, Type::POD),
    (protection::CLAIM, Type::CLAIM),
    (protection::VOLUME, Type::VOLUME),
    (protection::ATTRIBUTES_CLASS, Type::ATTRIBUTES_CLASS),
    (protection::RESOURCE_CLAIM, Type::RESOURCE_CLAIM),
    (protection::SERVICE_CIDR, Type::SERVICE_CIDR),
];

/// Who removes a finalizer.
enum FinalizerOwner {
    Collector,
    ControlPlane,
    /// One of Kubernetes' own finalizers, on a type or in a field where Kubernetes does not look.
    Nobody,
    ThirdParty,
}

fn owner_of(object: &Object, finalizer: &str) -> FinalizerOwner {
    match BUILT_IN.iter().find(|(name, _)| *name == finalizer) {
        _ if is_collectors(finalizer) && object.has_spec_finalizer(finalizer) => {
            FinalizerOwner::Nobody
        }
        _ if finalizer == FOREGROUND || finalizer == ORPHAN => FinalizerOwner::Collector,
        Some((_, served_on)) if object.is(*served_on) => FinalizerOwner::ControlPlane,
        Some(_) => FinalizerOwner::Nobody,
        None if finalizer == KUBERNETES => FinalizerOwner::Nobody,
        None if catalogue::find(finalizer, &object.resource)
            .is_some_and(|entry| entry.runs == Runs::ControlPlane) =>
        {
            FinalizerOwner::ControlPlane
        }
        None => FinalizerOwner::ThirdParty,
    }
}

/// Whether this is `foregroundDeletion`, `orphan` or a CRD's finalizer. Each stands for a wait on
/// other objects, and appears only once a deletion has begun.
pub fn is_collectors(finalizer: &str) -> bool {
    [FOREGROUND, ORPHAN, CRD_CLEANUP].contains(&finalizer)
}

/// Whether a controller that is not part of Kubernetes removes this finalizer from this object.
pub fn is_third_party(object: &Object, finalizer: &str) -> bool {
    matches!(owner_of(object, finalizer), FinalizerOwner::ThirdParty)
}

pub fn has_third_party_finalizer(object: &Object) -> bool {
    object
        .finalizers
        .iter()
        .any(|name| is_third_party(object, name))
}

/// Judges the removal of any finalizer.
pub fn release(verdict: &mut VerdictBuilder<'_>, finalizer: &str) {
    let owner = owner_of(verdict.object(), finalizer);
    match owner {
        FinalizerOwner::Collector if finalizer == FOREGROUND => {
            return collector::await_dependents(verdict);
        }
        FinalizerOwner::Collector => return collector::orphan_dependents(verdict),
        FinalizerOwner::ControlPlane if finalizer == CRD_CLEANUP => {
            return crd::await_instances(verdict);
        }
        FinalizerOwner::Nobody => {
            let why = if verdict.object().has_spec_finalizer(finalizer) {
                Unserved::InSpec
            } else if is_set_by_hand(verdict, finalizer) {
                Unserved::Lock
            } else {
                Unserved::OtherKind
            };
            return unserved(verdict, finalizer, why);
        }
        FinalizerOwner::ControlPlane | FinalizerOwner::ThirdParty => {
            in_use::await_users(verdict, finalizer)
        }
    }
    if !verdict.is_clear() {
        return;
    }
    let tracker = if finalizer == job::TRACKING {
        job::tracker(verdict.simulation, verdict.object())
    } else {
        Tracker::JobController
    };
    match (owner, tracker) {
        (FinalizerOwner::ThirdParty, _) => controller::release(verdict, finalizer, None),
        (_, Tracker::ManagedBy(manager)) => controller::release(verdict, finalizer, Some(&manager)),
        (_, Tracker::Nobody) => unserved(verdict, finalizer, Unserved::NotAJobsPod),
        (_, Tracker::JobController) => release_built_in(verdict, finalizer),
    }
}

/// The rule for the controllers in kube-controller-manager that remove a finalizer with an update.
fn release_built_in(verdict: &mut VerdictBuilder<'_>, finalizer: &str) {
    let (object, view) = (verdict.object(), verdict.simulation.context.view);
    verdict.then(Effect::Release);
    control_plane::require(verdict);
    if finalizer == protection::RESOURCE_CLAIM {
        blame_stale_reservation(verdict);
    }
    if !verdict.is_clear() {
        return;
    }
    let wake = || vec![Change::Nudge.to(object)];
    // Some of them first write the object's status, and that write must pass admission too.
    let mut write_status_if = |is_due: fn(&Value) -> bool, status: &'static Requests| {
        if view.whole(object).is_ok_and(|whole| is_due(whole.body())) {
            status.on(object).woken_by(wake()).check(verdict);
        }
    };
    let update = match finalizer {
        protection::CLAIM => &requests::CLAIM_RELEASE,
        protection::VOLUME => {
            write_status_if(
                |volume| volume.text("/status/phase") == "Bound",
                &requests::VOLUME_UNBIND,
            );
            &requests::VOLUME_RELEASE
        }
        protection::ATTRIBUTES_CLASS => &requests::ATTRIBUTES_CLASS_RELEASE,
        protection::RESOURCE_CLAIM => {
            write_status_if(
                |claim| !claim.list("/status/reservedFor").is_empty(),
                &requests::RESOURCE_CLAIM_UNRESERVE,
            );
            &requests::RESOURCE_CLAIM_RELEASE
        }
        protection::SERVICE_CIDR => &requests::SERVICE_CIDR_RELEASE,
        "scheduling.k8s.io/podgroup-protection" => &requests::POD_GROUP_RELEASE,
        job::TRACKING => {
            job::count_pod(verdict);
            &requests::JOB_RELEASE
        }
        _ => &requests::UPDATE,
    };
    if verdict.is_clear() {
        update
            .on(object)
            .removing(finalizer)
            .overdue(verdict.is_unexplained())
            .woken_by(wake())
            .check(verdict);
    }
}

/// The controller that reserved a ResourceClaim for its own object has to end that reservation, and
/// gets until the deletion is overdue.
fn blame_stale_reservation(verdict: &mut VerdictBuilder<'_>) {
    let view = verdict.simulation.context.view;
    if verdict.is_unexplained()
        && let Ok(claim) = view.whole(verdict.object())
        && let Some(consumer) = protection::stale_reservations(view, &claim).pop()
    {
        let finalizer = protection::RESOURCE_CLAIM.into();
        verdict.blame(
            StaleReservation {
                consumer,
                finalizer,
            }
            .at(&claim),
        );
    }
}

/// Whether only people or their deploy tools wrote the finalizer. Borrowing one of Kubernetes' own
/// names makes it no less of a lock.
fn is_set_by_hand(verdict: &VerdictBuilder<'_>, finalizer: &str) -> bool {
    let held = verdict.object();
    let whole = verdict.simulation.context.view.whole(held);
    FinalizerClues::new(whole.as_ref().unwrap_or(held), finalizer, None).came_from_manifest()
}

/// Judges the removal of a finalizer that, by Kubernetes' own rules, nobody removes.
fn unserved(verdict: &mut VerdictBuilder<'_>, finalizer: &str, why: Unserved) {
    let held = verdict.object();
    let state = ControllerState::Unserved(why);
    let fault = ControllerFault {
        finalizer: finalizer.into(),
        state,
        candidates: Vec::new(),
        background: Vec::new(),
        cannot_be_recreated: false,
        way_out_is_ruled_out: false,
    };
    verdict.blame(fault.at(held));
    if verdict.is_clear() {
        requests::UPDATE.on(held).removing(finalizer).check(verdict);
    }
    verdict.then(Effect::Release);
}
