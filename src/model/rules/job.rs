//! The Job controller. It keeps the finalizer `batch.kubernetes.io/job-tracking` on each of a Job's
//! Pods until it has counted that Pod in the Job's status.

use super::{pod, requests};
use crate::api::{self, Fields, Json, Obj, Object, Type};
use crate::model::versions::Since;
use crate::model::{Simulation, VerdictBuilder};
use crate::snapshot::{Seen, View};

pub const TRACKING: &str = "batch.kubernetes.io/job-tracking";

const REPLACEMENT: Fields = Fields::of(
    Type::JOB,
    &[
        "/spec/podReplacementPolicy",
        "/spec/podFailurePolicy/rules/0/action",
        "/status/conditions",
    ],
);
const TIME_TO_LIVE: &str = "/spec/ttlSecondsAfterFinished";
pub const FIELDS: &[Fields] = &[
    Fields::of(Type::JOB, &["/spec/managedBy", TIME_TO_LIVE]),
    REPLACEMENT,
];

/// Whether the Job has `ttlSecondsAfterFinished`, so that Kubernetes may delete it once it has
/// finished or failed. True if that could not be read.
pub fn may_expire(view: &View<'_>, job: &Obj) -> bool {
    let has_time_to_live = || -> Seen<bool> {
        let job = view.whole(job)?;
        view.require(&job, [TIME_TO_LIVE])?;
        Ok(job.body().at(TIME_TO_LIVE).is_number())
    };
    has_time_to_live().unwrap_or(true)
}

/// Who removes the tracking finalizer from a Pod.
pub enum Tracker {
    JobController,
    /// The controller that the Job names in `spec.managedBy`.
    ManagedBy(String),
    /// The Pod's controller is not a Job, so the Job controller ignores the Pod.
    Nobody,
}

/// Mirrors `syncOrphanPod`.
pub fn tracker(simulation: &Simulation<'_>, pod: &Object) -> Tracker {
    let is_foreign = pod.controller().is_some_and(|owner| !is_job(owner));
    if is_foreign && simulation.context.has(Since::STRICT_JOB_CONTROLLER) {
        return Tracker::Nobody;
    }
    let job = job_of(simulation, pod).ok().flatten();
    match job
        .as_ref()
        .and_then(|job| job.body().some_text("/spec/managedBy"))
    {
        None | Some("kubernetes.io/job-controller") => Tracker::JobController,
        Some(manager) => Tracker::ManagedBy(manager.to_owned()),
    }
}

/// Checks what must happen before the Job controller removes its finalizer: the Pod may need a
/// final phase, and the Job's status is written. Mirrors `canRemoveFinalizer` and
/// `flushUncountedAndRemoveFinalizers`.
pub fn count_pod(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    match awaits_final_phase(simulation, object) {
        Ok(true) => pod::await_final_phase(verdict),
        Err(unseen) if verdict.is_unexplained() => verdict.add_gaps([unseen]),
        Ok(false) | Err(_) => {}
    }
    if let Ok(Some(job)) = running_job(simulation, object) {
        requests::JOB_COUNT.on(&job).staying().check(verdict);
    }
}

/// Whether the Pod's Job waits for it to be Succeeded or Failed. Mirrors `onlyReplaceFailedPods`:
/// such a Job does not count a Pod as failed just because it is deleted.
pub fn awaits_final_phase(simulation: &Simulation<'_>, pod: &Obj) -> Seen<bool> {
    let view = simulation.context.view;
    let Some(job) = running_job(simulation, pod)?.filter(|_| pod.has_finalizer(TRACKING)) else {
        return Ok(false);
    };
    if api::pod::is_finished(&*view.whole(pod)?) {
        return Ok(false);
    }
    view.require(&job, REPLACEMENT.each().map(|field| field.path))?;
    let spec = job.body().at("/spec");
    Ok(spec.text("/podReplacementPolicy") == "Failed" || !spec.at("/podFailurePolicy").is_null())
}

fn is_job(owner: &api::OwnerRef) -> bool {
    owner.kind == "Job" && owner.api_version == "batch/v1"
}

fn job_of(simulation: &Simulation<'_>, pod: &Object) -> Seen<Option<Obj>> {
    let Some(owner) = pod.controller().filter(|owner| is_job(owner)) else {
        return Ok(None);
    };
    let job = simulation
        .context
        .view
        .get(Type::JOB, pod.namespace(), &owner.name)?;
    Ok(job.filter(|job| job.uid == owner.uid && !simulation.is_gone(job)))
}

/// The Pod's Job, unless that is deleted or has its outcome. Such a Job removes its finalizer from
/// every Pod.
fn running_job(simulation: &Simulation<'_>, pod: &Object) -> Seen<Option<Obj>> {
    let has_outcome = |job: &Obj| {
        let outcomes = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];
        outcomes
            .iter()
            .filter_map(|kind| job.condition(kind))
            .any(|condition| condition.text("/status") == "True")
    };
    Ok(job_of(simulation, pod)?.filter(|job| !simulation.is_deleting(job) && !has_outcome(job)))
}
