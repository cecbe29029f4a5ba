//! A finalizer that the user named, and that no remedy removes: it only waits for something else.
//!
//! `kubernetes.io/pvc-protection` waits for a running Pod, so the Pod is the cause and no remedy
//! touches the claim. With `--finalizer kubernetes.io/pvc-protection` it is removed all the same,
//! once all remedies have been taken.

use std::collections::BTreeSet;

use crate::api::{CRD_CLEANUP, KUBERNETES, Obj, Type};
use crate::causes::{Level, strip};
use crate::change::Change;
use crate::model::{Context, Hold, Rule, Scope, Simulation, Trace, is_third_party};
use crate::plan::{FixPolicy, Step, StepKind, Withheld};
use crate::snapshot::{Gap, NotAvailable};
use crate::text::some_of;

/// `simulation` has had all the allowed remedies.
pub fn steps(simulation: &Simulation<'_>, targets: &[Obj], fix_policy: &FixPolicy) -> Vec<Step> {
    let mut steps = Vec::new();
    for target in targets
        .iter()
        .filter(|target| target.deletion.is_some() && !simulation.is_gone(target))
    {
        for hold in simulation.holds(target) {
            let name = match &hold {
                Hold::Finalizer(name) => name.as_str(),
                Hold::Content if target.has_spec_finalizer(KUBERNETES) => KUBERNETES,
                Hold::Content | Hold::Containers => continue,
            };
            let task = Rule::RemoveHold(hold.clone()).on(target);
            if fix_policy.names(name) && !simulation.is_waived(&task) {
                let loses = if hold == Hold::Content {
                    Some(unlisted(simulation.context, target))
                } else {
                    strip(target, name, Level::Override).loses
                };
                let withheld = would_strand(simulation, target, name).map(Withheld::Refused);
                let step = Step::new(
                    Change::RemoveFinalizer(name.into()).to(target),
                    Level::Override,
                    StepKind::NamedFinalizer,
                );
                steps.push(
                    step.costing(loses)
                        .withheld_if(withheld)
                        .serving(Some(task)),
                );
            }
        }
    }
    steps.extend(waiting_controllers(simulation, targets, fix_policy));
    steps
}

/// Third parties' finalizers that the flags cover, and that wait for something that no allowed
/// remedy frees.
fn waiting_controllers(
    simulation: &Simulation<'_>,
    targets: &[Obj],
    fix_policy: &FixPolicy,
) -> Vec<Step> {
    let left = targets
        .iter()
        .filter(|target| fix_policy.overrides_any() && !simulation.is_gone(target));
    let reached: BTreeSet<Obj> = left
        .flat_map(|target| {
            Trace::new(simulation, target)
                .objects()
                .cloned()
                .collect::<Vec<_>>()
        })
        .collect();
    let mut steps = Vec::new();
    for held in reached.iter().filter(|held| held.deletion.is_some()) {
        for name in held
            .finalizers
            .iter()
            .filter(|name| is_third_party(held, name) && fix_policy.overrides(held, name))
        {
            let task = Rule::RemoveHold(Hold::Finalizer(name.clone())).on(held);
            let waits = if simulation.has_done(&task) {
                Vec::new()
            } else {
                simulation.judge(&task).waits
            };
            // The plan counts on the controller for a delete that it has yet to send.
            if !waits.is_empty() && waits.iter().all(|wait| wait.on.deletion.is_some()) {
                let step = Step::new(
                    Change::RemoveFinalizer(name.clone()).to(held),
                    Level::Override,
                    StepKind::NamedFinalizer,
                );
                steps.push(
                    step.costing(strip(held, name, Level::Override).loses)
                        .serving(Some(task)),
                );
            }
        }
    }
    steps
}

/// Why removing this finalizer would leave objects that nothing can reach any more.
pub fn would_strand(simulation: &Simulation<'_>, object: &Obj, finalizer: &str) -> Option<String> {
    let context = simulation.context;
    let left = |objects: &[Obj]| {
        let left: Vec<&Obj> = objects
            .iter()
            .filter(|object| !simulation.is_gone(object))
            .collect();
        (!left.is_empty()).then(|| format!("it would strand {}", some_of(left, 3)))
    };
    if object.is(Type::CRD) && finalizer == CRD_CLEANUP {
        let (instances, _) = context.instances(object);
        return match instances.unseen {
            Some(NotAvailable::Gap(gap)) => {
                Some(format!("its instances cannot be listed: {}", gap.why))
            }
            _ => left(&instances.items),
        };
    }
    // While `kubernetes` is there, it is what keeps the namespace for its content.
    if object.is(Type::NAMESPACE)
        && (finalizer == KUBERNETES
            || !context
                .view
                .whole(object)
                .is_ok_and(|whole| whole.has_spec_finalizer(KUBERNETES)))
    {
        context.sweep(&Scope::Namespace(object.name.clone()));
        return left(&context.content(&object.name));
    }
    None
}

fn unlisted(context: &Context<'_>, namespace: &Obj) -> String {
    let sweep = context.sweep(&Scope::Namespace(namespace.name.clone()));
    let silent = context
        .view
        .discovery()
        .stale
        .iter()
        .map(|stale| Gap::of_silent(stale).what.to_string());
    let mut unlisted: Vec<String> = sweep
        .gaps
        .iter()
        .map(|gap| gap.what.to_string())
        .chain(silent)
        .collect();
    unlisted.sort();
    unlisted.dedup();
    if unlisted.is_empty() {
        return "Events, and whatever arrives late, are not cleaned up".to_owned();
    }
    format!(
        "whatever is left of what could not be listed stays in storage: {}",
        some_of(unlisted, 20)
    )
}
