//! The diagnosis with no target: finds the stuck objects of a namespace or of the cluster.
//!
//! Only the topmost ones are reported. If a Namespace waits for a PVC, which waits for a Pod, the
//! Namespace is the one target, and the other two appear on the path to its cause.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{Analysis, Exclusions, State, diagnosis};
use crate::api::{Depth, Obj, Type, volume};
use crate::model::{
    Context, Scope, Simulation, Trace, has_flawed_reference, is_orphaned_by_namespace,
};
use crate::snapshot::{Gap, NotAvailable, Source};

/// Lists every type in the scope (a sweep), and returns the wanted objects, sorted, with the gaps
/// of that search. A Namespace counts as a member of its own scope.
pub fn members(
    context: &Context<'_>,
    scope: &Scope,
    wanted: impl Fn(&Obj) -> bool,
) -> (Vec<Obj>, BTreeSet<Gap>) {
    members_among(context.view.snapshot.objects(), context, scope, wanted)
}

fn members_among<'o>(
    objects: impl Iterator<Item = &'o Obj>,
    context: &Context<'_>,
    scope: &Scope,
    wanted: impl Fn(&Obj) -> bool,
) -> (Vec<Obj>, BTreeSet<Gap>) {
    let sweep = context.sweep(scope);
    let mut gaps: BTreeSet<Gap> = sweep.gaps.iter().cloned().collect();
    let own_namespace = match scope.namespace().map(|name| context.namespace(name)) {
        Some(Ok(namespace)) => namespace,
        Some(Err(NotAvailable::Gap(gap)))
            if context.view.snapshot.source != Source::Dump && !gap.is_forbidden() =>
        {
            gaps.insert(gap);
            None
        }
        Some(Err(NotAvailable::Gap(gap))) => {
            context.note(format!(
                "the namespace itself could not be read: {}",
                gap.why
            ));
            None
        }
        _ => None,
    };
    if sweep.pending {
        return (Vec::new(), gaps);
    }
    let inside = objects.filter(|object| {
        scope.contains(object) && object.resource.deletable && !object.resource.is_event()
    });
    let mut members: Vec<Obj> = inside
        .filter(|object| wanted(object))
        .cloned()
        .chain(own_namespace.filter(&wanted))
        .collect();
    members.sort();
    (members, gaps)
}

/// Adds the scope's stuck objects to the analysis. The suspects are the objects that are
/// Terminating, and those that should have been deleted and have no deletionTimestamp.
pub fn survey(
    context: &Context<'_>,
    scope: &Scope,
    exclusions: &Exclusions,
    analysis: &mut Analysis,
) {
    if *scope == Scope::Everywhere {
        // Ask for the Namespaces together with the sweep, as each object's is looked up next.
        context.view.prefetch(Type::NAMESPACE, None, Depth::Full);
    }
    if let Some(name) = scope
        .namespace()
        .filter(|name| matches!(context.namespace(name), Ok(None)))
    {
        context.note(format!("the namespace {name} does not exist"));
    }
    let present = Simulation::present(context);
    let is_leaked = |object: &Obj| {
        has_flawed_reference(context, object) && present.removal_of(object).is_some()
    };
    let is_suspect = |object: &Obj| {
        object.deletion.is_some()
            || is_orphaned_by_namespace(context, object)
            || is_leaked(object)
            || awaits_its_provisioner(context, object)
    };
    let (suspects, gaps) = members_among(
        possible_suspects(context, scope),
        context,
        scope,
        |object| !exclusions.covers(&object.resource) && is_suspect(object),
    );
    analysis.gaps.extend(gaps);
    for suspect in &suspects {
        context.view.confirm(suspect);
    }

    for outcome in diagnosis::diagnose(context, &topmost(&present, suspects)) {
        if outcome.state == State::Stuck {
            analysis.outcomes.push(outcome);
        } else {
            if outcome.object.deletion.is_some() {
                analysis.passing.push(outcome.object.clone());
            }
            analysis.gaps.extend(outcome.gaps);
        }
    }
}

/// The objects among which all suspects are. That is the snapshot's shortlist, unless a Namespace
/// is missing, which makes a suspect of any object in it.
fn possible_suspects<'c>(
    context: &'c Context<'_>,
    scope: &Scope,
) -> Box<dyn Iterator<Item = &'c Obj> + 'c> {
    let snapshot = context.view.snapshot;
    let missing = snapshot
        .namespaces_in_use()
        .filter(|name| scope.namespace().is_none_or(|own| own == *name))
        .filter(|name| matches!(context.namespace(name), Ok(None)));
    // Counting asks for every Namespace in one pass.
    if missing.count() > 0 {
        Box::new(snapshot.objects())
    } else {
        Box::new(snapshot.shortlisted())
    }
}

/// Whether the object is a Released PV that a CSI provisioner has yet to destroy. No
/// deletionTimestamp shows that.
fn awaits_its_provisioner(context: &Context<'_>, object: &Obj) -> bool {
    if !object.is(Type::VOLUME) || !object.has_finalizer(volume::PROVISIONER) {
        return false;
    }
    // A sweep reads only metadata, which lacks the phase. But a provisioner names a PV PREFIX-UID
    // after its PVC, so a PV whose PVC the sweep has found needs no further read.
    let mut name_endings = object
        .name
        .match_indices('-')
        .filter_map(|(dash, _)| object.name.get(dash + 1..));
    let has_its_claim = name_endings.any(|uid| {
        context
            .view
            .snapshot
            .object(uid)
            .is_some_and(|claim| claim.is(Type::CLAIM))
    });
    (object.depth == Depth::Full || !has_its_claim)
        && context
            .view
            .whole(object)
            .is_ok_and(|whole| volume::awaits_destruction(&whole))
}

/// The suspects that no other suspect waits for. Of a cycle, one member is kept.
fn topmost(present: &Simulation<'_>, mut suspects: Vec<Obj>) -> Vec<Obj> {
    let suspect_namespaces: HashSet<_> = suspects
        .iter()
        .filter(|object| object.is(Type::NAMESPACE))
        .map(|namespace| namespace.name.clone())
        .collect();
    suspects.retain(|object| {
        object
            .namespace
            .as_ref()
            .is_none_or(|namespace| !suspect_namespaces.contains(namespace))
    });
    // Start from the objects with no Terminating owner, which are likely to be on top. Otherwise a
    // long chain would be walked once for each of its objects.
    suspects.sort_by_cached_key(|object| {
        present
            .context
            .owners_of(object)
            .any(|owner| owner.deletion.is_some())
    });
    let mut tops = Vec::new();
    let mut covered = HashSet::default();
    for suspect in suspects {
        if !covered.contains(&suspect) {
            covered.extend(Trace::new(present, &suspect).objects().skip(1).cloned());
            tops.push(suspect);
        }
    }
    tops.retain(|top| !covered.contains(top));
    tops.sort();
    tops
}
