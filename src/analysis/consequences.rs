//! Warnings: what would leak, be destroyed, break or take long, without holding a target.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Outcome;
use crate::api::{Depth, Json, Obj, Span, Type, pod};
use crate::attribution::Controller;
use crate::causes::{Cause, Notice, Warning, Weight};
use crate::model::{
    Context, Finding, Simulation, converter_cause, dead_converter, dead_webhooks, lint_owner_refs, may_be_converted,
    unavailable_apis,
};
use crate::snapshot::Filter;

const LONG_GRACE: Span = Span(120);

/// `simulation` has run the deletion, with the targets' own causes lifted.
pub fn of_deletion(simulation: &Simulation<'_>, targets: &[Obj], findings: &[Vec<Finding>]) -> Vec<Warning> {
    let context = simulation.context;
    let doomed: BTreeSet<&Obj> = simulation.newly_deleted().collect();
    let reported: HashSet<_> =
        findings.iter().flatten().map(|finding| (finding.cause.code.to_string(), &finding.cause.object)).collect();
    let aside = simulation
        .held_tasks()
        .iter()
        .flat_map(|task| simulation.judge(task).causes)
        .filter(|cause| cause.weight != Weight::Answer);
    let mut warnings: Vec<Warning> = aside.map(|cause| as_warning(&cause, "would stay behind")).collect();
    for object in &doomed {
        warnings.extend(
            destroyed_volume(context, object)
                .into_iter()
                .chain(slow(context, object))
                .chain(strayed(simulation, object)),
        );
    }
    if doomed.iter().any(|object| object.is(Type::SERVICE) || object.is(Type::POD)) {
        warnings.extend(orphaned_registrations(simulation));
    }
    for manifest in targets.iter().filter(|target| target.known_uid().is_none()) {
        let (flaw, surprises) = lint_owner_refs(context, manifest);
        warnings.extend(flaw.map(|cause| as_warning(&cause, "is never collected")).into_iter().chain(surprises));
        warnings.extend(deleted_with_its_operator(simulation, manifest));
    }
    warnings.retain(|warning| !reported.contains(&(warning.code.clone(), &warning.object)));
    warnings.sort();
    warnings.dedup_by(|a, b| a.code == b.code && a.object == b.object);
    warnings
}

/// Gives each warning to the target that takes its object along, or else to the first.
pub fn assign(context: &Context<'_>, warnings: Vec<Warning>, outcomes: &mut [Outcome]) {
    const MOST_LINKS: usize = 32;
    let places: HashMap<Obj, usize> = outcomes.iter().map(|outcome| outcome.object.clone()).zip(0..).collect();
    let above = |object: &Obj| {
        let owners = object.owners.iter().filter_map(|owner| context.view.snapshot.object(&owner.uid));
        owners.max_by_key(|owner| places.contains_key(*owner)).cloned().or_else(|| context.namespace_of(object))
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

fn destroyed_volume(context: &Context<'_>, object: &Obj) -> Option<Warning> {
    if !object.is(Type::CLAIM) {
        return None;
    }
    let claim = context.view.whole(object).ok()?;
    let name = claim.body().some_text("/spec/volumeName")?;
    let summary = match context.view.get(Type::VOLUME, None, name) {
        Ok(volume) if volume.as_ref()?.body().text("/spec/persistentVolumeReclaimPolicy") != "Delete" => return None,
        Ok(_) => "its volume's reclaim policy is Delete, so the data is destroyed",
        Err(_) => "its volume could not be read; with the usual reclaim policy, the data is destroyed",
    };
    Some(Warning::new(Notice::VolumeDestroyed, object, summary))
}

fn slow(context: &Context<'_>, object: &Obj) -> Option<Warning> {
    let pod = object.is(Type::POD).then(|| context.view.whole(object).ok())??;
    let grace = Span(pod::grace_seconds(&pod));
    (grace > LONG_GRACE && pod::node(&pod).is_some() && !pod::is_finished(&pod)).then(|| {
        Warning::new(Notice::SlowDeletion, object, format!("may take its whole grace period, {grace}, to stop"))
    })
}

/// A dependent in another namespace than its owner, which nobody expects to go with it.
fn strayed(simulation: &Simulation<'_>, object: &Obj) -> Option<Warning> {
    let mut owners = object.owners.iter().filter_map(|owner| simulation.context.view.snapshot.object(&owner.uid));
    let owner = owners
        .find(|owner| owner.namespace.is_some() && object.namespace.is_some() && owner.namespace != object.namespace)?;
    simulation
        .is_deleting(owner)
        .then(|| Warning::new(Notice::CollectedBySurprise, object, format!("goes too: it names {owner} as its owner")))
}

/// Webhooks, APIs and converters that work now, stay registered, and lose their backend.
fn orphaned_registrations(simulation: &Simulation<'_>) -> Vec<Warning> {
    let broken = |simulation: &Simulation<'_>| {
        [dead_webhooks(simulation, None).0, unavailable_apis(simulation), dead_converters(simulation)].concat()
    };
    let before: Vec<Obj> =
        broken(&Simulation::present(simulation.context)).into_iter().map(|cause| cause.object).collect();
    let newly = broken(simulation)
        .into_iter()
        .filter(|cause| !before.contains(&cause.object) && !simulation.is_deleting(&cause.object));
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

pub fn dead_converters(simulation: &Simulation<'_>) -> Vec<Cause> {
    let view = simulation.context.view;
    let versioned =
        simulation.context.deletable_types().filter(|resource| may_be_converted(view.discovery(), resource));
    let is_dead = |name: &str| {
        view.get(Type::CRD, None, name)
            .ok()
            .flatten()
            .is_some_and(|definition| dead_converter(simulation, &definition).is_some())
    };
    versioned
        .filter(|resource| is_dead(&resource.qualified()))
        .map(|resource| converter_cause(simulation, resource, None).likely())
        .collect()
}

/// A manifest does not show the finalizer that its operator will add.
fn deleted_with_its_operator(simulation: &Simulation<'_>, manifest: &Obj) -> Option<Warning> {
    if manifest.resource.is_built_in() || !manifest.finalizers.is_empty() {
        return None;
    }
    let context = simulation.context;
    let Controller::Workloads(candidates) =
        context.attributions.of(context.view, manifest, &format!("{}/", manifest.resource.group), None).controller
    else {
        return None;
    };
    let operator = &candidates
        .iter()
        .find(|candidate| !candidate.grants.is_empty() && simulation.is_deleting(&candidate.workload))?
        .workload;
    let summary =
        format!("is deleted along with its operator, {operator}; if that adds a finalizer, the delete may hang");
    Some(Warning::new(Notice::DeletionOrder, manifest, summary))
}

pub fn is_about_order(warning: &Warning) -> bool {
    warning.code == Notice::DeletionOrder.to_string()
}

/// Held objects that outlived an earlier namespace or CRD of the same name.
pub fn older_than_home(context: &Context<'_>, findings: &[Finding]) -> Vec<Warning> {
    let older = |object: &Obj| {
        let definition = || {
            let name = Filter::Name(object.resource.qualified().into());
            (!object.resource.is_built_in())
                .then(|| context.view.list_at(Type::CRD, None, name, Depth::Metadata).items.pop())?
        };
        let created = object.created?;
        let home = [context.namespace_of(object), definition()]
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
