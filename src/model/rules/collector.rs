//! The garbage collector: it examines live dependents, and removes `foregroundDeletion` and `orphan`.

use super::admission::{self, ApiCall};
use super::reference::{self, Flaw, Reading, Standing};
use super::{api_service, control_plane};
use crate::api::{Depth, FOREGROUND, Json, ORPHAN, Obj, OwnerRef, Span, Time, Type};
use crate::causes::{Cause, Code, Level, Remedy};
use crate::change::{Action, Change, Policy};
use crate::model::{Actor, Effect, Link, Race, Reach, Rule, Scope, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Source};
use crate::text::{count, some_of};

/// A controller may create one more dependent before it learns of the deletion.
const NOTICE_TIME: Span = Span(2);
/// A late dependent that has been Terminating longer than this is stuck for a reason of its own.
const TURNOVER_TIME: Span = Span(60);

pub fn delete_on_request(verdict: &mut VerdictBuilder<'_>, policy: Policy) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    // The collector may get to it before this delete does.
    if object
        .owners
        .iter()
        .filter_map(|owner| simulation.context.view.snapshot.object(&owner.uid))
        .any(|owner| simulation.requested(owner).is_some())
    {
        simulation.name_race(Race::Collector);
    }
    admission::check(verdict, ApiCall::UsersDelete, false, Vec::new());
    verdict.then(Actor::User, Effect::delete(Some(policy)));
}

pub fn collect(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    if simulation.is_deleting(object) || object.resource.is_event() {
        return;
    }
    let readings: Vec<Reading> =
        simulation.owners(object).iter().map(|owner| reference::read(simulation, object, owner)).collect();
    verdict.doubt(readings.iter().filter_map(|reading| reading.unseen.clone()));
    let any = |standing| readings.iter().any(|reading| reading.standing == standing);
    let (awaited, stays) = (any(Standing::Waiting), any(Standing::Solid) || any(Standing::Unknown));
    let flawed = readings.iter().any(|reading| reading.flaw.is_some());
    let holds_owner = readings.iter().any(Reading::holds_owner);
    let is_at_rest = !awaited && !holds_owner && (!any(Standing::Dangling) || (stays && flawed));
    if is_at_rest || control_plane::stops_collector(simulation, object) {
        return;
    }

    let (mut effect, steps) = decide(simulation, object, &readings, stays, awaited);
    if let Some(Flaw::Stale(stale)) =
        readings.iter().find_map(|reading| reading.flaw.as_ref().filter(|flaw| matches!(flaw, Flaw::Stale(_))))
    {
        verdict.blame(api_service::hides_an_owner(simulation, stale));
    } else if flawed {
        let (cause, only_unblocks) = reference::cause(simulation, object, &readings, steps.clone());
        if only_unblocks {
            if !holds_owner {
                return;
            }
            effect = Effect::Change { owners: Some(reference::unblocked(&readings)), delete: None };
        }
        verdict.blame(cause);
    }
    if verdict.is_clear() {
        name_races(simulation, object, &readings);
        let overdue = readings
            .iter()
            .filter_map(|reading| reading.owner.as_ref())
            .any(|owner| simulation.context.is_overdue(owner));
        let request = if matches!(effect, Effect::Change { delete: Some(_), .. }) {
            ApiCall::Delete
        } else {
            ApiCall::Update(None)
        };
        admission::check(verdict, request, overdue, if flawed { Vec::new() } else { steps });
    }
    verdict.then(Actor::ControllerManager, effect);
}

/// What the collector does once it can read every reference, and the writes that do the same by hand.
fn decide(
    simulation: &Simulation<'_>,
    object: &Obj,
    readings: &[Reading],
    stays: bool,
    awaited: bool,
) -> (Effect, Vec<Action>) {
    if stays {
        let kept = readings.iter().filter(|reading| matches!(reading.standing, Standing::Solid | Standing::Unknown));
        let owners: Vec<OwnerRef> = kept.map(Reading::mended).collect();
        return (
            Effect::Change { owners: Some(owners.clone()), delete: None },
            vec![Change::SetOwners(owners).to(object)],
        );
    }
    let dependents = simulation.dependents(object);
    let policy = match () {
        () if awaited && !dependents.is_empty() => Policy::Foreground,
        () if simulation.has_finalizer(object, ORPHAN) => Policy::Orphan,
        () if simulation.has_finalizer(object, FOREGROUND) => Policy::Foreground,
        () => Policy::Background,
    };
    // Its check for rings, which also fires where there is none: some dependent is already waiting.
    let suspects_ring = awaited && dependents.iter().any(|dependent| simulation.has_waited(dependent));
    let owners: Vec<OwnerRef> = readings
        .iter()
        .map(Reading::mended)
        .map(|owner| if suspects_ring { owner.unblocked() } else { owner })
        .collect();
    let rewrite = (owners != simulation.owners(object)).then(|| Change::SetOwners(owners.clone()).to(object));
    let steps = rewrite.into_iter().chain([Change::Delete(policy).to(object)]).collect();
    (Effect::Change { owners: Some(owners), delete: Some(Some(policy)) }, steps)
}

fn name_races(simulation: &Simulation<'_>, object: &Obj, readings: &[Reading]) {
    let unawaited = |reading: &Reading| reading.standing == Standing::Waiting && !reading.reference.blocks();
    let has_dependents = || !simulation.context.view.snapshot.dependents(&object.uid).is_empty();
    let owner_outlasts =
        |reading: &Reading| reading.owner.as_ref().is_some_and(|owner| simulation.holds(owner).len() > 1);
    if object.owners.len() > 1
        || readings.iter().any(|reading| unawaited(reading) && (has_dependents() || owner_outlasts(reading)))
    {
        simulation.name_race(Race::Collector);
    }
}

pub fn await_dependents(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, owner) = (verdict.simulation, verdict.object());
    let mut blocking = find_dependents(verdict);
    blocking.retain(|dependent| simulation.owners(dependent).iter().any(|to| to.uid == owner.uid && to.blocks()));
    if let Some(cause) = recreated(simulation, owner) {
        verdict.blame(cause);
    } else {
        control_plane::require_collector(verdict);
        for dependent in &blocking {
            verdict.wait(dependent, Link::Dependent, Rule::Collect);
        }
    }
    if verdict.is_clear() {
        let by_hand = vec![Change::RemoveFinalizer(FOREGROUND.into()).to(owner)];
        let due = verdict.is_unexplained() && simulation.context.view.snapshot.dependents(&owner.uid).is_empty();
        admission::check(
            verdict,
            ApiCall::Update(Some(FOREGROUND)),
            due,
            if verdict.excused { Vec::new() } else { by_hand },
        );
    }
    verdict.then(Actor::ControllerManager, Effect::Release);
}

/// Orphaning patches references out by UID and looks nothing up, so only a refused patch can stop it.
pub fn orphan_dependents(verdict: &mut VerdictBuilder<'_>) {
    let dependents = find_dependents(verdict);
    control_plane::require_collector(verdict);
    if verdict.is_clear() {
        let due = verdict.is_unexplained();
        for dependent in &dependents {
            let others = verdict.simulation.owners(dependent).iter().filter(|to| to.uid != verdict.object().uid);
            let by_hand = vec![Change::SetOwners(others.cloned().collect()).to(dependent)];
            admission::check_on(verdict, dependent, ApiCall::Update(None), due, by_hand);
        }
        admission::check(verdict, ApiCall::Update(Some(ORPHAN)), due, Vec::new());
    }
    verdict.then(Actor::ControllerManager, Effect::Release);
}

/// Valid dependents are in the owner's namespace. Others block it just the same, so the search may go further.
fn find_dependents(verdict: &mut VerdictBuilder<'_>) -> Vec<Obj> {
    let (simulation, owner) = (verdict.simulation, verdict.object());
    let context = simulation.context;
    if context.settings.reach == Reach::Everywhere && context.sweep(&Scope::Everywhere).pending {
        return Vec::new();
    }
    let home = context.sweep(&Scope::below(owner));
    verdict.doubt_gaps(&home.gaps);
    if owner.namespace.is_some() {
        let mut further = context.sweep(&Scope::ClusterScoped);
        context.hinted_dependents.get_or_init(|| read_hinted_dependents(simulation));
        let none_found = || context.view.snapshot.dependents(&owner.uid).is_empty();
        if context.settings.reach == Reach::Everywhere
            || (owner.deletion.is_some() && !home.pending && !further.pending && none_found())
        {
            further = context.sweep(&Scope::Everywhere);
        }
        if !further.gaps.is_empty() && context.view.snapshot.source != Source::Dump {
            context.note(
                "not all could be searched for dependents outside the owner's namespace; a valid one is never there",
            );
        }
    }
    simulation.dependents(owner)
}

/// The collector posts an Event about each dependent that it finds in the wrong namespace.
fn read_hinted_dependents(simulation: &Simulation<'_>) {
    let view = simulation.context.view;
    if simulation.context.settings.reach == Reach::Everywhere {
        return;
    }
    for event in view.list(Type::EVENT, None, Filter::Field("reason".into(), "OwnerRefInvalidNamespace".into())).items {
        let about = event.body().at("/involvedObject");
        if let Some(resource) = view.discovery().by_kind(about.text("/apiVersion"), about.text("/kind")) {
            // Reading it is enough: the snapshot links it to its owner.
            drop(view.named(resource, about.some_text("/namespace"), about.text("/name"), Depth::Metadata));
        }
    }
}

/// Judged on the snapshot, since the model collects each dependent and makes no new one.
fn recreated(simulation: &Simulation<'_>, owner: &Obj) -> Option<Cause> {
    let (view, deleted) = (simulation.context.view, owner.deletion?);
    let mut blocking = view.snapshot.dependents(&owner.uid);
    blocking.retain(|dependent| dependent.owners.iter().any(|to| to.uid == owner.uid && to.blocks()));
    let is_late = |time: Option<Time>| time.is_some_and(|time| time.since(deleted) > NOTICE_TIME);
    let is_fresh = |dependent: &Obj| {
        // One that was there from the start is deleted at once; a replacement, only when another has gone.
        let seems_late = dependent.created > Some(deleted) || is_late(dependent.deletion_requested());
        (is_late(dependent.created) || (seems_late && simulation.context.is_overdue(owner)))
            && match dependent.deletion {
                Some(deletion) => view.now().since(deletion) < TURNOVER_TIME && dependent.finalizers.is_empty(),
                None => dependent.owners.iter().all(|to| reference::read(simulation, dependent, to).flaw.is_none()),
            }
    };
    if !blocking.iter().all(|dependent| dependent.created >= Some(deleted))
        || control_plane::stops_collector(simulation, owner)
    {
        return None;
    }
    let newest = blocking.iter().filter(|dependent| is_fresh(dependent)).max_by_key(|dependent| dependent.created)?;
    let writers = view.deepen(newest, Depth::Metadata).map(|newest| newest.managed_fields.clone()).unwrap_or_default();
    let creators = some_of(writers.iter().filter(|writer| writer.owns_content).map(|writer| &writer.manager), 2);
    let creator = if creators.is_empty() { "something" } else { &creators };
    let strip = vec![Change::RemoveFinalizer(FOREGROUND.into()).to(owner)];
    let cause = Cause::new(
        Code::DependentsRecreated,
        owner,
        format!("{creator} keeps replacing the dependents that the foreground delete waits for"),
    )
    .on_finalizer(FOREGROUND)
    .because(format!(
        "it has {}, none older than its deletion; the newest is {newest}",
        count(blocking.len(), "blocking dependent")
    ))
    .remedy(
        Remedy::new(Level::Override, "stop waiting for the dependents", strip)
            .losing("the owner goes first; its dependents are collected afterwards"),
    );
    Some(cause.certain_if(blocking.len() > 1))
}
