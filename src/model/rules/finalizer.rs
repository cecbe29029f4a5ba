//! Sends each finalizer to the rule of whoever removes it.

use super::requests;
use super::{collector, control_plane, controller, crd, in_use};
use crate::api::{CRD_CLEANUP, FOREGROUND, Fields, Json, KUBERNETES, ORPHAN, Object, Type};
use crate::catalogue::{self, Runs};
use crate::causes::Unserved;
use crate::change::Change;
use crate::model::links::protection;
use crate::model::{Effect, VerdictBuilder};

pub const FIELDS: &[Fields] = &[Fields::of(Type::JOB, &["/spec/managedBy"])];

const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// From this version on, the Job controller leaves alone the Pods that another kind of controller owns.
const JOB_CONTROLLER_IS_STRICT: u32 = 31;

/// Kubernetes' own finalizers, each with the one type on which it is served.
const BUILT_IN: &[(&str, Type)] = &[
    (CRD_CLEANUP, Type::CRD),
    (JOB_TRACKING, Type::POD),
    (protection::CLAIM, Type::CLAIM),
    (protection::VOLUME, Type::VOLUME),
    (protection::ATTRIBUTES_CLASS, Type::ATTRIBUTES_CLASS),
    (protection::RESOURCE_CLAIM, Type::RESOURCE_CLAIM),
    (protection::SERVICE_CIDR, Type::SERVICE_CIDR),
];

enum Keeper {
    Collector,
    ControlPlane,
    /// One of Kubernetes' own, where Kubernetes does not look for it.
    Nobody,
    ThirdParty,
}

fn keeper(object: &Object, finalizer: &str) -> Keeper {
    match BUILT_IN.iter().find(|(name, _)| *name == finalizer) {
        _ if finalizer == FOREGROUND || finalizer == ORPHAN => Keeper::Collector,
        Some((_, served_on)) if object.is(*served_on) => Keeper::ControlPlane,
        Some(_) => Keeper::Nobody,
        None if finalizer == KUBERNETES => Keeper::Nobody,
        None if catalogue::find(finalizer, &object.resource).is_some_and(|entry| entry.runs == Runs::ControlPlane) => {
            Keeper::ControlPlane
        }
        None => Keeper::ThirdParty,
    }
}

/// Whether it stands for a wait on other objects, and only ever appears once a deletion has begun.
pub fn is_collectors(finalizer: &str) -> bool {
    [FOREGROUND, ORPHAN, CRD_CLEANUP].contains(&finalizer)
}

pub fn is_third_party(object: &Object, finalizer: &str) -> bool {
    matches!(keeper(object, finalizer), Keeper::ThirdParty)
}

pub fn release(verdict: &mut VerdictBuilder<'_>, finalizer: &str) {
    let keeper = keeper(verdict.object(), finalizer);
    match keeper {
        Keeper::Collector if finalizer == FOREGROUND => return collector::await_dependents(verdict),
        Keeper::Collector => return collector::orphan_dependents(verdict),
        Keeper::ControlPlane if finalizer == CRD_CLEANUP => return crd::await_instances(verdict),
        Keeper::Nobody => {
            return controller::unserved(verdict, finalizer, Unserved::OtherKind);
        }
        Keeper::ControlPlane | Keeper::ThirdParty => in_use::await_users(verdict, finalizer),
    }
    if !verdict.is_clear() {
        return;
    }
    let tracker = if finalizer == JOB_TRACKING { job_tracker(verdict) } else { Tracker::JobController };
    match (keeper, tracker) {
        (Keeper::ThirdParty, _) => controller::release(verdict, finalizer, None),
        (_, Tracker::ManagedBy(manager)) => controller::release(verdict, finalizer, Some(&manager)),
        (_, Tracker::Nobody) => controller::unserved(verdict, finalizer, Unserved::NotAJobsPod),
        (_, Tracker::JobController) => {
            control_plane::require(verdict);
            if verdict.is_clear() {
                let wake = vec![Change::Nudge.to(verdict.object())];
                requests::UPDATE
                    .on(verdict.object())
                    .removing(finalizer)
                    .overdue(verdict.is_unexplained())
                    .woken_by(wake)
                    .check(verdict);
            }
            verdict.then(Effect::Release);
        }
    }
}

enum Tracker {
    JobController,
    ManagedBy(String),
    Nobody,
}

/// Mirrors `canRemoveFinalizer` and `syncOrphanPod` in the Job controller.
fn job_tracker(verdict: &VerdictBuilder<'_>) -> Tracker {
    let (pod, view) = (verdict.object(), verdict.simulation.context.view);
    let Some(owner) = pod.controller() else { return Tracker::JobController };
    if owner.kind != "Job" || owner.api_version != "batch/v1" {
        return if view.discovery().is_at_least(JOB_CONTROLLER_IS_STRICT) {
            Tracker::Nobody
        } else {
            Tracker::JobController
        };
    }
    let job = view
        .get(Type::JOB, pod.namespace(), &owner.name)
        .ok()
        .flatten()
        .filter(|job| job.uid == owner.uid && !verdict.simulation.is_gone(job));
    match job.as_ref().and_then(|job| job.body().some_text("/spec/managedBy")) {
        None | Some("kubernetes.io/job-controller") => Tracker::JobController,
        Some(manager) => Tracker::ManagedBy(manager.to_owned()),
    }
}
