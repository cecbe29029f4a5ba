//! Warnings: what would leak, be destroyed, break or take long, without holding a target.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::impact::volume_emptied_by;
use super::{Impact, Loss, Outcome};
use crate::api::{Obj, Span, Type, pod};
use crate::attribution::Controller;
use crate::causes::{CauseClass, Warning, WarningCode, WarningDetail};
use crate::model::{
    Context, Finding, ServedObject, Simulation, dead_converters, dead_webhooks, left_unserved,
    lint_owner_refs, unavailable_apis,
};

const LONG_GRACE: Span = Span(120);

/// `simulation` has run the deletion, with the targets' own causes lifted.
pub fn of_deletion(
    simulation: &Simulation<'_>,
    impact: &Impact,
    targets: &[Obj],
    findings: &[Vec<Finding>],
) -> Vec<Warning> {
    let context = simulation.context;
    let doomed: BTreeSet<&Obj> = simulation.newly_deleted().collect();
    let reported: HashSet<_> = findings
        .iter()
        .flatten()
        .map(|finding| {
            (
                WarningCode::Cause(finding.cause.code()),
                &finding.cause.object,
            )
        })
        .collect();
    let aside = simulation
        .held_tasks()
        .iter()
        .flat_map(|task| simulation.judge(task).causes)
        .filter(|cause| cause.class() != CauseClass::Benign);
    let mut warnings: Vec<Warning> = aside
        .map(|cause| WarningDetail::StaysBehind(cause.clone()).about(&cause.object))
        .collect();
    for object in &doomed {
        let slow = long_grace_period(context, object)
            .map(|grace| WarningDetail::LongGracePeriod(grace).about(object));
        warnings.extend(slow.into_iter().chain(strayed(simulation, object)));
    }
    warnings.extend(destroyed_data(context, impact.objects()));
    let unserved = left_unserved(context, &impact.objects().collect(), |it| {
        impact.is_sure(it)
    });
    warnings.extend(
        unserved
            .iter()
            .filter(|served| !simulation.is_gone(&served.object))
            .filter_map(ServedObject::warning),
    );
    if doomed
        .iter()
        .any(|object| object.is(Type::SERVICE) || object.is(Type::POD))
    {
        warnings.extend(orphaned_registrations(simulation));
    }
    for manifest in targets.iter().filter(|target| target.known_uid().is_none()) {
        let (flaw, surprises) = lint_owner_refs(context, manifest);
        warnings.extend(
            flaw.map(|cause| WarningDetail::NeverCollected(cause).about(manifest))
                .into_iter()
                .chain(surprises),
        );
        let operator = operator_deleted_with(simulation, manifest);
        warnings.extend(
            operator.map(|operator| WarningDetail::GoesWithOperator(operator).about(manifest)),
        );
    }
    warnings.retain(|warning| !reported.contains(&(warning.code(), &warning.object)));
    Warning::tidy(&mut warnings);
    warnings
}

/// Gives each warning to the target that takes its object along, or else to the first.
pub fn assign(context: &Context<'_>, warnings: Vec<Warning>, outcomes: &mut [Outcome]) {
    let places: HashMap<Obj, usize> = outcomes
        .iter()
        .map(|outcome| outcome.object.clone())
        .zip(0..)
        .collect();

    for warning in warnings {
        let place = (places.len() > 1).then(|| {
            context
                .all_above(&warning.object)
                .iter()
                .find_map(|above| places.get(above).copied())
        });
        if let Some(outcome) = outcomes.get_mut(place.flatten().unwrap_or(0)) {
            outcome.warnings.push(warning);
        }
    }
}

/// One warning for each disk that goes with these objects: about its claim, or about the volume
/// where no claim is among them.
pub fn destroyed_data<'o>(
    context: &Context<'_>,
    objects: impl Iterator<Item = &'o Obj>,
) -> Vec<Warning> {
    let storage = objects
        .filter(|object| object.is_any(&[Type::CLAIM, Type::VOLUME, Type::SNAPSHOT_CONTENT]));
    let (claims, stores): (Vec<&Obj>, Vec<&Obj>) = storage
        .filter(|object| Loss::of(context, object) == Loss::Data)
        .partition(|object| object.is(Type::CLAIM));
    let volumes: Vec<Option<Obj>> = claims
        .iter()
        .map(|claim| volume_emptied_by(context, claim).ok().flatten())
        .collect();
    let claimed: HashSet<&Obj> = volumes.iter().flatten().collect();
    let unclaimed = stores.into_iter().filter(|store| !claimed.contains(store));
    let of_claims = claims
        .iter()
        .zip(&volumes)
        .map(|(claim, volume)| WarningDetail::VolumeDestroyed(volume.clone()).about(claim));
    of_claims
        .chain(
            unclaimed.map(|store| WarningDetail::VolumeDestroyed(Some(store.clone())).about(store)),
        )
        .collect()
}

/// That of a running Pod, if it is long enough to be worth a warning.
pub fn long_grace_period(context: &Context<'_>, object: &Obj) -> Option<Span> {
    let pod = object
        .is(Type::POD)
        .then(|| context.view.whole(object).ok())??;
    let grace = Span(pod::grace_seconds(&pod));
    (grace > LONG_GRACE && pod::node(&pod).is_some() && !pod::is_finished(&pod)).then_some(grace)
}

/// A dependent in another namespace than its owner, which nobody expects to go with it.
fn strayed(simulation: &Simulation<'_>, object: &Obj) -> Option<Warning> {
    let mut owners = simulation.context.owners_of(object);
    let owner = owners.find(|owner| {
        owner.namespace.is_some()
            && object.namespace.is_some()
            && owner.namespace != object.namespace
    })?;
    simulation
        .is_deleting(owner)
        .then(|| WarningDetail::GoesWith(owner.clone()).about(object))
}

/// Webhooks, APIs and converters that work now, stay registered, and lose their backend.
fn orphaned_registrations(simulation: &Simulation<'_>) -> Vec<Warning> {
    let broken = |simulation: &Simulation<'_>| {
        [
            dead_webhooks(simulation, None).0,
            unavailable_apis(simulation),
            dead_converters(simulation),
        ]
        .concat()
    };
    let before: Vec<Obj> = broken(&Simulation::present(simulation.context))
        .into_iter()
        .map(|cause| cause.object)
        .collect();
    let newly = broken(simulation)
        .into_iter()
        .filter(|cause| !before.contains(&cause.object) && !simulation.is_deleting(&cause.object));
    newly
        .map(|cause| WarningDetail::LosesBackend(cause.clone()).about(&cause.object))
        .collect()
}

/// The operator of a manifest's type, if the deletion takes it. A manifest does not show the
/// finalizer that it will add.
pub fn operator_deleted_with(simulation: &Simulation<'_>, manifest: &Obj) -> Option<Obj> {
    if manifest.known_uid().is_some()
        || manifest.resource.is_built_in()
        || !manifest.finalizers.is_empty()
    {
        return None;
    }
    let context = simulation.context;
    let Controller::Workloads(candidates) = context
        .attributions
        .of(
            context.view,
            manifest,
            &format!("{}/", manifest.resource.group),
            None,
        )
        .controller
    else {
        return None;
    };
    let operator = &candidates
        .iter()
        .find(|candidate| {
            !candidate.grants.is_empty() && simulation.is_deleting(&candidate.workload)
        })?
        .workload;
    Some(operator.clone())
}

/// Held objects that outlived an earlier namespace or CRD of the same name.
pub fn older_than_namespace_or_crd(context: &Context<'_>, findings: &[Finding]) -> Vec<Warning> {
    let older = |object: &Obj| {
        let created = object.created?;
        let home = [context.namespace_of(object), context.crd_of(object)]
            .into_iter()
            .flatten()
            .find(|home| home.created > Some(created))?;
        Some(WarningDetail::OlderThan(home).about(object))
    };
    findings
        .iter()
        .filter_map(|finding| older(finding.held()))
        .collect()
}
