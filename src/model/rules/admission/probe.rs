//! Asks the server, by dry run, whether a request would pass. Objects that are alike share a few
//! probes.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::hooks::AdmissionHook;
use super::refusal::AdmissionRefusal;
use crate::api::{Name, Object, Resource, Type};
use crate::causes::{ApiCall, Blocked};
use crate::model::Context;
use crate::snapshot::{DryRunProbe, DryRunRequest, Failure, GapReason, GapSubject, NotAvailable};

/// Where something matches, it may judge each object differently; otherwise one is like the next.
const SAMPLES_IF_MATCHED: usize = 10;
const SAMPLES_OTHERWISE: usize = 2;
/// Spent on naming the object once its whole collection has been refused.
const SAMPLES_IF_REFUSED: usize = 40;
const MOST_COLLECTIONS: usize = 10;

pub enum Probed {
    /// With the finalizers that the request took off, and that the answer still has.
    Passed {
        restored: Vec<Name>,
    },
    Refused(Failure),
    Unavailable(NotAvailable),
}

#[derive(PartialEq, Eq, Hash)]
struct DryRunClass {
    resource: Arc<Resource>,
    /// Whether it deletes, and its subresource.
    operation: (bool, &'static str),
    hooks: Vec<usize>,
    trial: Trial,
}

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

#[derive(Default)]
pub struct Samples(RefCell<HashMap<DryRunClass, Vec<DryRunProbe>>>);

pub fn probe(context: &Context<'_>, request: &Blocked, hooks: &[&AdmissionHook]) -> Probed {
    let (object, is_sweep) = (&request.object, request.call == ApiCall::DeleteCollection);
    if !context.settings.probes {
        return Probed::Unavailable(GapSubject::Admission.because(GapReason::NoProbe).into());
    }
    let likeness = |trial| DryRunClass::of(request, hooks, trial);
    let own = probe_of(object, attempt(request));
    let mut budget = if hooks.is_empty() {
        SAMPLES_OTHERWISE
    } else {
        SAMPLES_IF_MATCHED
    };
    // Past the budget, one dry run on the whole collection still shows whether any delete is
    // refused.
    let is_crowd = || {
        own.attempt == DryRunRequest::Delete
            && own.namespace.is_some()
            && !hooks.is_empty()
            && sample(context, likeness(Trial::Object), own.clone(), budget).is_err()
    };
    let mut collection_refusal = None;
    if is_sweep || is_crowd() {
        match sample(
            context,
            likeness(Trial::Collection),
            DryRunProbe {
                name: None,
                ..own.clone()
            },
            MOST_COLLECTIONS,
        ) {
            Ok(Probed::Refused(failure))
                if matches!(AdmissionRefusal::of(&failure), AdmissionRefusal::Outage(_)) =>
            {
                budget = 1
            }
            Ok(Probed::Refused(failure)) => {
                (budget, collection_refusal) = (SAMPLES_IF_REFUSED, Some(failure))
            }
            Ok(answer @ (Probed::Passed { .. } | Probed::Unavailable(NotAvailable::Pending))) => {
                return answer;
            }
            Ok(Probed::Unavailable(_)) | Err(_) => {}
        }
    }
    sample(context, likeness(Trial::Object), own, budget).unwrap_or_else(|mut others| {
        let kind = object.resource.qualified();
        if others
            .iter()
            .any(|other| !matches!(other, Probed::Unavailable(_)))
        {
            context.note(format!(
                "only some {kind} were tried by dry run; the rest are taken to fare alike"
            ));
        }
        let passed = |other: &Probed| matches!(other, Probed::Passed { .. });
        match collection_refusal {
            Some(failure) if others.iter().all(passed) && is_sweep => Probed::Refused(failure),
            // The refused one may be none of those that are to go.
            Some(failure) if others.iter().all(passed) => Probed::Unavailable(
                GapSubject::Refused(object.resource.clone())
                    .because(GapReason::Failed(failure))
                    .into(),
            ),
            _ => match others.iter().position(passed) {
                Some(place) => others.swap_remove(place),
                None => others.pop().unwrap_or(PASSED),
            },
        }
    })
}

/// Whether a hook puts the finalizer back on an object that is not deleted yet. A refusal of that
/// says nothing.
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
    let restores = |probed: &Probed| matches!(probed, Probed::Passed { restored } if restored.contains(finalizer));
    let likeness = DryRunClass::of(request, hooks, Trial::EarlyRemoval(finalizer.clone()));
    object.has_finalizer(finalizer)
        && sample(
            context,
            likeness,
            probe_of(object, removal(object, finalizer)),
            SAMPLES_OTHERWISE,
        )
        .map_or_else(|others| others.iter().all(restores), |own| restores(&own))
}

/// The probe's own result, or, once the budget is spent, those of its likes.
fn sample(
    context: &Context<'_>,
    likeness: DryRunClass,
    probe: DryRunProbe,
    budget: usize,
) -> Result<Probed, Vec<Probed>> {
    let mut samples = context.samples.0.borrow_mut();
    let taken = samples.entry(likeness).or_default();
    if taken.len() < budget && !taken.contains(&probe) {
        taken.push(probe.clone());
    }
    if context.view.has_probed(&probe) || taken.contains(&probe) {
        Ok(send(context, &probe))
    } else {
        Err(taken.iter().map(|other| send(context, other)).collect())
    }
}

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
        // It changed or went in the meantime. The rule for ghosts knows of their updates without a
        // dry run.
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
        // Guards rightly refuse to let a live object lose its finalizer, so that is tried only on a
        // deleted one.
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
