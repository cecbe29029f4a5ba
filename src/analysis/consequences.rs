//! Warnings about what a deletion does besides hanging: objects that stay behind, data that is
//! destroyed, controllers and webhooks that break, and Pods that take long to stop. None of these
//! blocks a target.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::impact::{RemoteImpact, destroys_data, volume_emptied_by};
use super::{Impact, Outcome, Route};
use crate::api::{Obj, Span, Type, pod, stored_snapshot, volume};
use crate::causes::{CauseClass, Warning, WarningCode, WarningDetail};
use crate::model::{
    Context, Finding, ServedObject, Simulation, dead_converters, dead_webhooks, left_unserved,
    lint_owner_refs, unavailable_apis,
};

/// A Pod with a longer grace period than this gets a warning.
const LONG_GRACE: Span = Span(120);

/// All the warnings for a deletion. `simulation` has run it, with the targets' own causes assumed
/// fixed. Those causes are in `findings`, and are not repeated as warnings.
pub fn of_deletion(
    simulation: &Simulation<'_>,
    impact: &Impact,
    targets: &[Obj],
    findings: &[Vec<Finding>],
) -> Vec<Warning> {
    let context = simulation.context;
    let to_be_deleted: BTreeSet<&Obj> = simulation.newly_deleted().collect();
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
    let other_causes = simulation
        .blocked_tasks()
        .iter()
        .flat_map(|task| simulation.judge(task).causes)
        .filter(|cause| cause.class() != CauseClass::Benign);
    let mut warnings: Vec<Warning> = other_causes
        .map(|cause| WarningDetail::StaysBehind(cause.clone()).about(&cause.object))
        .collect();
    for object in &to_be_deleted {
        if let Some(grace) = long_grace_period(context, object) {
            warnings.push(WarningDetail::LongGracePeriod(grace).about(object));
        }
        warnings.extend(deleted_across_namespaces(simulation, object));
    }
    warnings.extend(data_destroyed_by(context, impact));
    let unserved = left_unserved(context, &impact.objects().collect(), |object| {
        impact.is_sure(object)
    });
    warnings.extend(
        unserved
            .iter()
            .filter(|served| !simulation.is_gone(&served.object))
            .filter_map(ServedObject::warning),
    );
    if to_be_deleted
        .iter()
        .any(|object| object.is(Type::SERVICE) || object.is(Type::POD))
    {
        warnings.extend(orphaned_registrations(simulation));
    }
    for manifest in targets.iter().filter(|target| target.known_uid().is_none()) {
        let (flaw, lint_warnings) = lint_owner_refs(context, manifest);
        if let Some(cause) = flaw {
            warnings.push(WarningDetail::NeverCollected(cause).about(manifest));
        }
        warnings.extend(lint_warnings);
    }
    warnings.retain(|warning| !reported.contains(&(warning.code(), &warning.object)));
    Warning::tidy(&mut warnings);
    warnings
}

/// Gives each warning to the target whose deletion takes the warning's object along, or else to the
/// first target.
pub fn assign(context: &Context<'_>, warnings: Vec<Warning>, outcomes: &mut [Outcome]) {
    let positions: HashMap<Obj, usize> = outcomes
        .iter()
        .map(|outcome| outcome.object.clone())
        .zip(0..)
        .collect();

    for warning in warnings {
        let position = (positions.len() > 1).then(|| {
            context
                .all_above(warning.local_object())
                .iter()
                .find_map(|above| positions.get(above).copied())
        });
        if let Some(outcome) = outcomes.get_mut(position.flatten().unwrap_or(0)) {
            outcome.warnings.push(warning);
        }
    }
}

/// The data that an impact destroys, in this cluster and in others.
pub fn data_destroyed_by(context: &Context<'_>, impact: &Impact) -> Vec<Warning> {
    let mut warnings = destroyed_data(context, impact.objects());
    warnings.extend(data_destroyed_elsewhere(context, &impact.remote));
    warnings
}

pub fn data_destroyed_elsewhere(context: &Context<'_>, impacts: &[RemoteImpact]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for remote in impacts {
        if let Some(other) = context.at(&remote.destination) {
            let there = destroyed_data(other, remote.impact.objects());
            warnings.extend(there.into_iter().map(|warning| remote.claim(warning)));
        }
    }
    warnings
}

/// One warning for each disk that is destroyed with these objects. It is about the PVC if that is
/// among them, and otherwise about the PV or the snapshot.
pub fn destroyed_data<'o>(
    context: &Context<'_>,
    objects: impl Iterator<Item = &'o Obj>,
) -> Vec<Warning> {
    let (claims, stores): (Vec<&Obj>, Vec<&Obj>) = objects
        .filter(|object| destroys_data(context, object))
        .partition(|object| object.is(Type::CLAIM) || object.is(stored_snapshot::SNAPSHOT));
    let volumes: Vec<Option<Obj>> = claims
        .iter()
        .map(|claim| volume_emptied_by(context, claim).ok().flatten())
        .collect();
    let claimed: HashSet<&Obj> = volumes.iter().flatten().collect();
    // A manifest's PV has no claimRef, though the PVC names it.
    let manifests = claims
        .iter()
        .filter(|claim| claim.is(Type::CLAIM) && claim.is_manifest());
    let named: HashSet<&str> = manifests
        .filter_map(|claim| volume::name_in(claim))
        .collect();
    let unclaimed = stores
        .into_iter()
        .filter(|store| !claimed.contains(store) && !named.contains(store.name.as_str()));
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

/// The grace period of a running Pod, if it is long enough to be worth a warning.
pub fn long_grace_period(context: &Context<'_>, object: &Obj) -> Option<Span> {
    if !object.is(Type::POD) {
        return None;
    }
    let pod = context.view.whole(object).ok()?;
    let grace = Span(pod::grace_seconds(&pod));
    (grace > LONG_GRACE && pod::node(&pod).is_some() && !pod::is_finished(&pod)).then_some(grace)
}

/// A warning if the object goes with an owner in another namespace, which nobody expects.
fn deleted_across_namespaces(simulation: &Simulation<'_>, object: &Obj) -> Option<Warning> {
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

/// Warnings for webhooks, APIServices and conversion webhooks that work now, stay registered, and
/// lose their backend in this deletion.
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

/// One warning for each CRD that takes objects along which no target would delete in any other way.
pub fn destroyed_with_crds(impact: &Impact, targets: &[Obj]) -> Vec<Warning> {
    let named = impact.reached_from(targets, |_, _, route| route != Route::Crd);
    let mut by_crd: BTreeMap<&Obj, Vec<Obj>> = BTreeMap::new();
    for (object, _) in impact
        .losses()
        .into_iter()
        .filter(|(object, _)| !named.contains(object))
    {
        let parents = impact.cascades_from(object).iter();
        for (crd, _) in parents.filter(|(_, route)| *route == Route::Crd) {
            by_crd.entry(crd).or_default().push(object.clone());
        }
    }
    let warning = |(crd, objects)| WarningDetail::ObjectsDestroyed(objects).about(crd);
    by_crd.into_iter().map(warning).collect()
}

/// Warnings for blocked objects that are older than their namespace or CRD. Such an object has
/// outlived an earlier namespace or CRD of the same name.
pub fn older_than_namespace_or_crd(context: &Context<'_>, findings: &[Finding]) -> Vec<Warning> {
    let older = |object: &Obj| {
        let created = object.created?;
        let container = [context.namespace_of(object), context.crd_of(object)]
            .into_iter()
            .flatten()
            .find(|container| container.created > Some(created))?;
        Some(WarningDetail::OlderThan(container).about(object))
    };
    findings
        .iter()
        .filter_map(|finding| older(finding.held()))
        .collect()
}
