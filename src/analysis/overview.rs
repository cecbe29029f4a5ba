//! With no target: finds the topmost stuck objects of a namespace or of the cluster.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{Analysis, Exclusions, State, diagnosis};
use crate::api::{Depth, Obj, Type, volume};
use crate::model::{
    Context, Scope, Simulation, Trace, has_flawed_reference, is_orphaned_by_namespace,
};
use crate::snapshot::{Gap, NotAvailable, Source};

/// The wanted objects of a scope, in order. A namespace counts as its own member.
pub fn members(
    context: &Context<'_>,
    scope: &Scope,
    wanted: impl Fn(&Obj) -> bool,
) -> (Vec<Obj>, BTreeSet<Gap>) {
    let sweep = context.sweep(scope);
    let mut gaps: BTreeSet<Gap> = sweep.gaps.iter().cloned().collect();
    let own = match scope.namespace().map(|name| context.namespace(name)) {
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
    let inside = context.view.snapshot.objects().filter(|object| {
        scope.contains(object) && object.resource.deletable && !object.resource.is_event()
    });
    let mut members: Vec<Obj> = inside
        .chain(&own)
        .filter(|object| wanted(object))
        .cloned()
        .collect();
    members.sort();
    (members, gaps)
}

pub fn survey(
    context: &Context<'_>,
    scope: &Scope,
    exclusions: &Exclusions,
    analysis: &mut Analysis,
) {
    if *scope == Scope::Everywhere {
        // Asked for along with the sweep, as each object's namespace is looked up next.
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
    let (suspects, gaps) = members(context, scope, |object| {
        !exclusions.covers(&object.resource) && is_suspect(object)
    });
    analysis.gaps.extend(gaps);
    suspects
        .iter()
        .for_each(|suspect| context.view.confirm(suspect));

    for outcome in diagnosis::diagnose(context, &topmost(&present, suspects)) {
        if outcome.state == State::Stuck {
            analysis.outcomes.push(outcome);
        } else {
            analysis
                .passing
                .extend(outcome.object.deletion.map(|_| outcome.object.clone()));
            analysis.gaps.extend(outcome.gaps);
        }
    }
}

/// Whether it is a Released volume that a CSI provisioner has yet to destroy, which no
/// deletionTimestamp shows.
fn awaits_its_provisioner(context: &Context<'_>, object: &Obj) -> bool {
    if !object.is(Type::VOLUME) || !object.has_finalizer(volume::PROVISIONER) {
        return false;
    }
    // A sweep reads only metadata, which lacks the phase. But a provisioner names a volume
    // PREFIX-UID after its claim, so a volume whose claim the sweep has found needs no further
    // read.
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

/// Those that no other waits for. Of a ring, one member stays.
fn topmost(present: &Simulation<'_>, mut suspects: Vec<Obj>) -> Vec<Obj> {
    let emptied: HashSet<_> = suspects
        .iter()
        .filter(|object| object.is(Type::NAMESPACE))
        .map(|namespace| namespace.name.clone())
        .collect();
    suspects.retain(|object| {
        object
            .namespace
            .as_ref()
            .is_none_or(|namespace| !emptied.contains(namespace))
    });
    // Starting from the likely tops keeps a long chain from being walked once for each link.
    suspects.sort_by_cached_key(|object| {
        present
            .context
            .owners_of(object)
            .any(|owner| owner.deletion.is_some())
    });
    let (mut tops, mut covered) = (Vec::new(), HashSet::default());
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
