//! Removes a finalizer that the user named and that no remedy removes, because the finalizer only
//! waits for another object.
//!
//! `kubernetes.io/pvc-protection` waits for a running Pod, so the Pod is the cause, and no remedy
//! touches the PVC. With `--finalizer kubernetes.io/pvc-protection` the finalizer is removed all
//! the same, once all remedies have been taken.

use std::collections::BTreeSet;

use crate::api::{CRD_CLEANUP, KUBERNETES, Obj, Type};
use crate::causes::{Level, strip};
use crate::change::Change;
use crate::model::{Context, Hold, Rule, Scope, Simulation, Task, Trace, is_third_party};
use crate::plan::{FixPolicy, Step, StepKind, Withheld};
use crate::snapshot::{Gap, NotAvailable};
use crate::text::some_of;

/// The steps that remove such finalizers. `simulation` must have had all the allowed remedies.
pub fn steps(simulation: &Simulation<'_>, targets: &[Obj], fix_policy: &FixPolicy) -> Vec<Step> {
    let mut steps = Vec::new();
    for target in targets {
        if target.deletion.is_some() && !simulation.is_gone(target) {
            steps.extend(on_target(simulation, target, fix_policy));
        }
    }
    if fix_policy.overrides_any() {
        steps.extend(on_waiting_controllers(simulation, targets, fix_policy));
    }
    steps
}

/// Removes the finalizers that `--finalizer` names from the target itself.
fn on_target(simulation: &Simulation<'_>, target: &Obj, fix_policy: &FixPolicy) -> Vec<Step> {
    let mut steps = Vec::new();
    for hold in simulation.holds(target) {
        let name = match &hold {
            Hold::Finalizer(name) => name.as_str(),
            Hold::Content if target.has_spec_finalizer(KUBERNETES) => KUBERNETES,
            Hold::Content | Hold::Containers => continue,
        };
        let task = Rule::RemoveHold(hold.clone()).on(target);
        if !fix_policy.names(name) || simulation.is_waived(&task) {
            continue;
        }
        let loses = if hold == Hold::Content {
            Some(cost_of_finalizing(simulation.context, target))
        } else {
            strip(target, name, Level::Override).loses
        };
        let withheld = would_strand(simulation, target, name).map(Withheld::Refused);
        steps.push(removal(name, task).costing(loses).withheld_if(withheld));
    }
    steps
}

/// Removes third parties' finalizers that the flags cover, from the targets and from the objects
/// that they wait for. It does so only where the controller waits for Terminating objects that no
/// allowed remedy frees.
fn on_waiting_controllers(
    simulation: &Simulation<'_>,
    targets: &[Obj],
    fix_policy: &FixPolicy,
) -> Vec<Step> {
    let mut reached: BTreeSet<Obj> = BTreeSet::new();
    for target in targets.iter().filter(|target| !simulation.is_gone(target)) {
        reached.extend(Trace::new(simulation, target).objects().cloned());
    }
    let mut steps = Vec::new();
    for held in reached.iter().filter(|held| held.deletion.is_some()) {
        for name in held.finalizers.iter() {
            if !is_third_party(held, name) || !fix_policy.overrides(held, name) {
                continue;
            }
            let task = Rule::RemoveHold(Hold::Finalizer(name.clone())).on(held);
            if simulation.has_done(&task) {
                continue;
            }
            // If an awaited object is not Terminating yet, the plan counts on this controller to
            // delete it, so the finalizer stays.
            let waits = simulation.judge(&task).waits;
            if !waits.is_empty() && waits.iter().all(|wait| wait.on.deletion.is_some()) {
                let loses = strip(held, name, Level::Override).loses;
                steps.push(removal(name, task).costing(loses));
            }
        }
    }
    steps
}

/// The step that removes this finalizer from the task's object.
fn removal(finalizer: &str, task: Task) -> Step {
    let action = Change::RemoveFinalizer(finalizer.into()).to(&task.object);
    Step::new(action, Level::Override, StepKind::NamedFinalizer).serving(Some(task))
}

/// Why removing this finalizer would leave objects in etcd that nothing can reach any more: the
/// instances of a CRD, or the content of a Namespace. `None` if it would not.
pub fn would_strand(simulation: &Simulation<'_>, object: &Obj, finalizer: &str) -> Option<String> {
    let context = simulation.context;
    let left = |objects: &[Obj]| {
        let left: Vec<&Obj> = objects
            .iter()
            .filter(|object| !simulation.is_gone(object))
            .collect();
        (!left.is_empty()).then(|| format!("this would leave {} behind in etcd", some_of(left, 3)))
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
    // The finalizer `kubernetes` keeps a namespace until its content is gone. While it is there,
    // any other finalizer can be removed safely.
    let has_kubernetes_finalizer = || {
        let whole = context.view.whole(object);
        whole.is_ok_and(|whole| whole.has_spec_finalizer(KUBERNETES))
    };
    if object.is(Type::NAMESPACE) && (finalizer == KUBERNETES || !has_kubernetes_finalizer()) {
        context.sweep(&Scope::Namespace(object.name.clone()));
        return left(&context.content(&object.name));
    }
    None
}

/// What removing the finalizer `kubernetes` costs, for a namespace in which no content was seen.
fn cost_of_finalizing(context: &Context<'_>, namespace: &Obj) -> String {
    let sweep = context.sweep(&Scope::Namespace(namespace.name.clone()));
    let silent_apis = context
        .view
        .discovery()
        .stale
        .iter()
        .map(|stale| Gap::of_unanswering_api(stale).what.to_string());
    let mut unlisted: Vec<String> = sweep
        .gaps
        .iter()
        .map(|gap| gap.what.to_string())
        .chain(silent_apis)
        .collect();
    unlisted.sort();
    unlisted.dedup();
    if unlisted.is_empty() {
        return "Events, and objects created at the last moment, are not deleted".to_owned();
    }
    format!(
        "objects that could not be listed stay in storage: {}",
        some_of(unlisted, 20)
    )
}
