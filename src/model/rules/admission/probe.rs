//! Asks the server, by dry run, whether a request would pass. Such a dry run is called a probe.
//!
//! A Namespace may contain thousands of objects, so not each gets its own. Requests of the same
//! type and operation that meet the same hooks form a class. The first few of a class are probed,
//! and the rest are assumed to get the same answer.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::hooks::AdmissionHook;
use super::refusal::AdmissionRefusal;
use crate::api::{Name, Object, Resource, Type};
use crate::causes::{ApiCall, Blocked};
use crate::model::Context;
use crate::snapshot::{DryRunProbe, DryRunRequest, Failure, GapReason, GapSubject, NotAvailable};

/// How many probes a class gets. A hook may judge each object differently, so a class that meets
/// one gets more.
const SAMPLES_IF_MATCHED: usize = 10;
const SAMPLES_OTHERWISE: usize = 2;
/// The limit once the delete of a whole collection has been refused, to find the object at fault.
const SAMPLES_IF_REFUSED: usize = 40;
const MOST_COLLECTIONS: usize = 10;

/// What a dry run showed.
pub enum Probed {
    /// `restored` has the finalizers that the request removed, and that the answer still has.
    Passed {
        restored: Vec<Name>,
    },
    Refused(Failure),
    Unavailable(NotAvailable),
}

/// Requests that are alike enough to share their probes.
#[derive(PartialEq, Eq, Hash)]
struct DryRunClass {
    resource: Arc<Resource>,
    /// Whether it deletes, and its subresource.
    operation: (bool, &'static str),
    hooks: Vec<usize>,
    trial: Trial,
}

/// What a class of probes tries.
#[derive(PartialEq, Eq, Hash)]
enum Trial {
    Object,
    Collection,
    /// The removal of this finalizer from a live object.
    EarlyRemoval(Name),
}

impl DryRunClass {
    fn of(request: &Blocked, hooks: &[&AdmissionHook], trial: Trial) -> Self {
        Self {
            resource: request.object.resource.clone(),
            operation: (request.call.is_delete(), request.call.subresource()),
            hooks: hooks.iter().map(|hook| hook.number).collect(),
            trial,
        }
    }
}

const PASSED: Probed = Probed::Passed {
    restored: Vec::new(),
};

fn probe_of(object: &Object, attempt: DryRunRequest) -> DryRunProbe {
    DryRunProbe {
        resource: object.resource.clone(),
        namespace: object.namespace.clone(),
        name: Some(object.name.clone()),
        attempt,
    }
}

/// The probes that each class has been given in this pass.
#[derive(Default)]
pub struct Samples(RefCell<HashMap<DryRunClass, Vec<DryRunProbe>>>);

/// Whether the request would pass, from its own dry run or from those of its class.
pub fn probe(context: &Context<'_>, request: &Blocked, hooks: &[&AdmissionHook]) -> Probed {
    if !context.settings.probes {
        return Probed::Unavailable(GapSubject::Admission.because(GapReason::NoProbe).into());
    }
    let class = |trial| DryRunClass::of(request, hooks, trial);
    let own = probe_of(&request.object, attempt(request));
    let mut budget = if hooks.is_empty() {
        SAMPLES_OTHERWISE
    } else {
        SAMPLES_IF_MATCHED
    };
    // Past the budget, one dry run on the whole collection still shows whether any delete is
    // refused.
    let is_delete_past_budget = || {
        own.attempt == DryRunRequest::Delete
            && own.namespace.is_some()
            && !hooks.is_empty()
            && sample(context, class(Trial::Object), own.clone(), budget).is_err()
    };
    let mut collection_refusal = None;
    if request.call == ApiCall::DeleteCollection || is_delete_past_budget() {
        let of_collection = DryRunProbe {
            name: None,
            ..own.clone()
        };
        match sample(
            context,
            class(Trial::Collection),
            of_collection,
            MOST_COLLECTIONS,
        ) {
            Ok(Probed::Refused(failure)) => {
                if matches!(AdmissionRefusal::of(&failure), AdmissionRefusal::Outage(_)) {
                    // A webhook that cannot be called fails alike for every object.
                    budget = 1;
                } else {
                    budget = SAMPLES_IF_REFUSED;
                    collection_refusal = Some(failure);
                }
            }
            Ok(answer @ (Probed::Passed { .. } | Probed::Unavailable(NotAvailable::Pending))) => {
                return answer;
            }
            Ok(Probed::Unavailable(_)) | Err(_) => {}
        }
    }
    sample(context, class(Trial::Object), own, budget)
        .unwrap_or_else(|others| infer(context, request, others, collection_refusal))
}

/// The answer for a request that got no probe of its own, from the answers for others of its class.
/// It passes if any of those did, unless all did and yet the whole collection was refused.
fn infer(
    context: &Context<'_>,
    request: &Blocked,
    mut others: Vec<Probed>,
    collection_refusal: Option<Failure>,
) -> Probed {
    let resource = &request.object.resource;
    if others
        .iter()
        .any(|other| !matches!(other, Probed::Unavailable(_)))
    {
        context.note(format!(
            "tested a sample of the {} by dry run, and assumed the same for the rest",
            resource.qualified()
        ));
    }
    let passed = |other: &Probed| matches!(other, Probed::Passed { .. });
    if let Some(failure) = collection_refusal
        && others.iter().all(passed)
    {
        if request.call == ApiCall::DeleteCollection {
            return Probed::Refused(failure);
        }
        // The object that was refused may not be among those that are to be deleted.
        let gap = GapSubject::Refused(resource.clone()).because(GapReason::Failed(failure));
        return Probed::Unavailable(gap.into());
    }
    match others.iter().position(passed) {
        Some(place) => others.swap_remove(place),
        None => others.pop().unwrap_or(PASSED),
    }
}

/// Whether a hook puts the finalizer back on an object that is not deleted yet. If the dry run is
/// refused, that says nothing, since a hook may rightly guard a live object's finalizer.
pub fn restored_on_live(
    context: &Context<'_>,
    request: &Blocked,
    hooks: &[&AdmissionHook],
) -> bool {
    let (object, Some(finalizer), ApiCall::Update) =
        (&request.object, &request.finalizer, request.call)
    else {
        return false;
    };
    if !object.has_finalizer(finalizer) {
        return false;
    }
    let restores = |probed: &Probed| match probed {
        Probed::Passed { restored } => restored.contains(finalizer),
        Probed::Refused(_) | Probed::Unavailable(_) => false,
    };
    let class = DryRunClass::of(request, hooks, Trial::EarlyRemoval(finalizer.clone()));
    let probe = probe_of(object, removal(object, finalizer));
    match sample(context, class, probe, SAMPLES_OTHERWISE) {
        Ok(own) => restores(&own),
        Err(others) => others.iter().all(restores),
    }
}

/// `Ok` with the probe's own result or, once the class has used up its budget, `Err` with the
/// results of the other probes in the class.
fn sample(
    context: &Context<'_>,
    class: DryRunClass,
    probe: DryRunProbe,
    budget: usize,
) -> Result<Probed, Vec<Probed>> {
    let mut samples = context.samples.0.borrow_mut();
    let taken = samples.entry(class).or_default();
    if taken.len() < budget && !taken.contains(&probe) {
        taken.push(probe.clone());
    }
    if context.view.has_probed(&probe) || taken.contains(&probe) {
        Ok(send(context, &probe))
    } else {
        Err(taken.iter().map(|other| send(context, other)).collect())
    }
}

/// Sends the dry run, and tells a refusal of the request from a dry run that merely failed.
fn send(context: &Context<'_>, probe: &DryRunProbe) -> Probed {
    let failure = match context.view.probe(probe) {
        Ok(Ok(restored)) => return Probed::Passed { restored },
        Ok(Err(failure)) => failure,
        Err(unseen) => return Probed::Unavailable(unseen),
    };
    let is_refusal = match (AdmissionRefusal::of(&failure), failure.status) {
        (AdmissionRefusal::NoDryRun, _) => false,
        (AdmissionRefusal::NoNamespace, _)
            if probe.attempt == DryRunRequest::Delete && probe.namespace.is_some() =>
        {
            true
        }
        // The object changed or went in the meantime. Or this is an update in a missing Namespace,
        // which `orphaned_by_namespace` judges without a dry run.
        (AdmissionRefusal::NoNamespace | AdmissionRefusal::Other, Some(404 | 409))
            if probe.name.is_some() =>
        {
            return PASSED;
        }
        // A proxy answers 403 too, and not in the API server's words.
        (AdmissionRefusal::NoNamespace | AdmissionRefusal::Other, Some(403)) => {
            failure.message.contains("forbidden: ") && !failure.is_forbidden()
        }
        (AdmissionRefusal::NoNamespace | AdmissionRefusal::Other, status) => {
            matches!(status, Some(400 | 413 | 422))
        }
        _ => true,
    };
    if is_refusal {
        Probed::Refused(failure)
    } else {
        Probed::Unavailable(
            GapSubject::DryRun(probe.resource.clone())
                .because(GapReason::Failed(failure))
                .into(),
        )
    }
}

/// The update that removes this finalizer, and keeps the others.
fn removal(object: &Object, finalizer: &str) -> DryRunRequest {
    DryRunRequest::Keep(
        object
            .finalizers
            .iter()
            .filter(|name| *name != finalizer)
            .cloned()
            .collect(),
    )
}

/// The dry run that stands for a request.
fn attempt(
    Blocked {
        call,
        object,
        finalizer,
    }: &Blocked,
) -> DryRunRequest {
    match (call, finalizer) {
        (ApiCall::Delete, _) if object.is(Type::POD) && object.deletion.is_some() => {
            DryRunRequest::DeleteAtOnce
        }
        (ApiCall::Delete | ApiCall::DeleteCollection, _) => DryRunRequest::Delete,
        // A hook may rightly refuse to let a live object lose its finalizer, so the removal is
        // tried only on a Terminating object.
        (ApiCall::Update, Some(finalizer))
            if object.deletion.is_some() && object.has_finalizer(finalizer) =>
        {
            removal(object, finalizer)
        }
        (ApiCall::Update, _) => DryRunRequest::Touch,
        (ApiCall::UpdateStatus, _) => DryRunRequest::Status,
        (ApiCall::Finalize, _) => DryRunRequest::Finalize,
    }
}
