//! Warnings: what would leak, be destroyed, break or take long, without holding a target.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Outcome;
use crate::api::{Depth, Json, Obj, Span, Type, pod};
use crate::attribution::Server;
use crate::causes::{Cause, Notice, Warning, Weight};
use crate::model::{
    Facts, Finding, World, converter_cause, dead_converter, dead_webhooks, may_be_converted, misreadings,
    unavailable_apis,
};
use crate::snapshot::Filter;

const LONG_GRACE: Span = Span(120);

/// `world` has run the deletion, with the targets' own causes lifted.
pub fn of_deletion(world: &World<'_>, targets: &[Obj], findings: &[Vec<Finding>]) -> Vec<Warning> {
    let facts = world.facts;
    let doomed: BTreeSet<&Obj> = world.newly_deleted().collect();
    let reported: HashSet<_> =
        findings.iter().flatten().map(|finding| (finding.cause.code.to_string(), &finding.cause.object)).collect();
    let aside = world
        .held_tasks()
        .iter()
        .flat_map(|task| world.judge(task).causes)
        .filter(|cause| cause.weight != Weight::Answer);
    let mut warnings: Vec<Warning> = aside.map(|cause| as_warning(&cause, "would stay behind")).collect();
    for object in &doomed {
        warnings.extend(
            destroyed_volume(facts, object).into_iter().chain(slow(facts, object)).chain(strayed(world, object)),
        );
    }
    if doomed.iter().any(|object| object.is(Type::SERVICE) || object.is(Type::POD)) {
        warnings.extend(orphaned_registrations(world));
    }
    for manifest in targets.iter().filter(|target| target.known_uid().is_none()) {
        let (flaw, surprises) = misreadings(facts, manifest);
        warnings.extend(flaw.map(|cause| as_warning(&cause, "is never collected")).into_iter().chain(surprises));
        warnings.extend(deleted_with_its_operator(world, manifest));
    }
    warnings.retain(|warning| !reported.contains(&(warning.code.clone(), &warning.object)));
    warnings.sort();
    warnings.dedup_by(|a, b| a.code == b.code && a.object == b.object);
    warnings
}

/// Gives each warning to the target that takes its object along, or else to the first.
pub fn assign(facts: &Facts<'_>, warnings: Vec<Warning>, outcomes: &mut [Outcome]) {
    const MOST_LINKS: usize = 32;
    let places: HashMap<Obj, usize> = outcomes.iter().map(|outcome| outcome.object.clone()).zip(0..).collect();
    let above = |object: &Obj| {
        let owners = object.owners.iter().filter_map(|owner| facts.view.snapshot.object(&owner.uid));
        owners.max_by_key(|owner| places.contains_key(*owner)).cloned().or_else(|| facts.namespace_of(object))
    };
    for warning in warnings {
        let mut line = std::iter::successors(Some(warning.object.clone()), above).take(MOST_LINKS);
        if let Some(outcome) = outcomes.get_mut(line.find_map(|object| places.get(&object).copied()).unwrap_or(0)) {
            outcome.warnings.push(warning);
        }
    }
}

fn as_warning(cause: &Cause, fate: &str) -> Warning {
    Warning::new(cause.code, &cause.object, format!("{fate}: {}", cause.summary))
}

fn destroyed_volume(facts: &Facts<'_>, object: &Obj) -> Option<Warning> {
    if !object.is(Type::CLAIM) {
        return None;
    }
    let claim = facts.view.whole(object).ok()?;
    let name = claim.body().some_text("/spec/volumeName")?;
    let summary = match facts.view.get(Type::VOLUME, None, name) {
        Ok(volume) if volume.as_ref()?.body().text("/spec/persistentVolumeReclaimPolicy") != "Delete" => return None,
        Ok(_) => "its volume's reclaim policy is Delete, so the data is destroyed",
        Err(_) => "its volume could not be read; with the usual reclaim policy, the data is destroyed",
    };
    Some(Warning::new(Notice::VolumeDestroyed, object, summary))
}

fn slow(facts: &Facts<'_>, object: &Obj) -> Option<Warning> {
    let pod = object.is(Type::POD).then(|| facts.view.whole(object).ok())??;
    let grace = Span(pod::grace_seconds(&pod));
    (grace > LONG_GRACE && pod::node(&pod).is_some() && !pod::is_finished(&pod)).then(|| {
        Warning::new(Notice::SlowDeletion, object, format!("may take its whole grace period, {grace}, to stop"))
    })
}

/// A dependent in another namespace than its owner, which nobody expects to go with it.
fn strayed(world: &World<'_>, object: &Obj) -> Option<Warning> {
    let mut owners = object.owners.iter().filter_map(|owner| world.facts.view.snapshot.object(&owner.uid));
    let owner = owners
        .find(|owner| owner.namespace.is_some() && object.namespace.is_some() && owner.namespace != object.namespace)?;
    world
        .is_deleting(owner)
        .then(|| Warning::new(Notice::CollectedBySurprise, object, format!("goes too: it names {owner} as its owner")))
}

/// Webhooks, APIs and converters that work now, stay registered, and lose their backend.
fn orphaned_registrations(world: &World<'_>) -> Vec<Warning> {
    let broken =
        |world: &World<'_>| [dead_webhooks(world, None).0, unavailable_apis(world), dead_converters(world)].concat();
    let before: Vec<Obj> = broken(&World::present(world.facts)).into_iter().map(|cause| cause.object).collect();
    let newly =
        broken(world).into_iter().filter(|cause| !before.contains(&cause.object) && !world.is_deleting(&cause.object));
    newly
        .map(|cause| {
            Warning::new(
                Notice::BackendRemoved,
                &cause.object,
                format!("stays, and loses its backend; then {}", cause.summary),
            )
        })
        .collect()
}

pub fn dead_converters(world: &World<'_>) -> Vec<Cause> {
    let view = world.facts.view;
    let versioned = world.facts.deletable_types().filter(|resource| may_be_converted(view.discovery(), resource));
    let is_dead = |name: &str| {
        view.get(Type::CRD, None, name)
            .ok()
            .flatten()
            .is_some_and(|definition| dead_converter(world, &definition).is_some())
    };
    versioned
        .filter(|resource| is_dead(&resource.qualified()))
        .map(|resource| converter_cause(world, resource, None).likely())
        .collect()
}

/// A manifest does not show the finalizer that its operator will add.
fn deleted_with_its_operator(world: &World<'_>, manifest: &Obj) -> Option<Warning> {
    if manifest.resource.is_built_in() || !manifest.finalizers.is_empty() {
        return None;
    }
    let facts = world.facts;
    let Server::Workloads(candidates) =
        facts.attributions.of(facts.view, manifest, &format!("{}/", manifest.resource.group), None).server
    else {
        return None;
    };
    let operator = &candidates
        .iter()
        .find(|candidate| !candidate.grants.is_empty() && world.is_deleting(&candidate.workload))?
        .workload;
    let summary =
        format!("is deleted along with its operator, {operator}; if that adds a finalizer, the delete may hang");
    Some(Warning::new(Notice::DeletionOrder, manifest, summary))
}

pub fn is_about_order(warning: &Warning) -> bool {
    warning.code == Notice::DeletionOrder.to_string()
}

/// Held objects that outlived an earlier namespace or CRD of the same name.
pub fn older_than_home(facts: &Facts<'_>, findings: &[Finding]) -> Vec<Warning> {
    let older = |object: &Obj| {
        let definition = || {
            let name = Filter::Name(object.resource.qualified().into());
            (!object.resource.is_built_in())
                .then(|| facts.view.list_at(Type::CRD, None, name, Depth::Metadata).items.pop())?
        };
        let created = object.created?;
        let home = [facts.namespace_of(object), definition()]
            .into_iter()
            .flatten()
            .find(|home| home.created > Some(created))?;
        Some(Warning::new(
            Notice::OlderThanItsHome,
            object,
            format!("is older than {home}: it was left behind when an earlier one was forced away"),
        ))
    };
    findings.iter().filter_map(|finding| older(&finding.task.object)).collect()
}
