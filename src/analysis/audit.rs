//! `--preflight` with no target: everything that would hold a deletion, should one be asked for.

use std::collections::BTreeMap;

use super::{Analysis, Outcome, State, has_fault, overview};
use crate::api::{KUBERNETES, Obj};
use crate::causes::{Cause, CauseClass};
use crate::model::{
    Context, Finding, Hold, Path, Rule, Scope, Simulation, Task, dead_converters, dead_webhooks,
    is_collectors, lint_owner_refs, unavailable_apis,
};
use crate::snapshot::NotAvailable;

pub fn audit(context: &Context<'_>, scope: &Scope, analysis: &mut Analysis) {
    let simulation = Simulation::present(context);
    let (members, gaps) = overview::members(context, scope, |_| true);
    analysis.gaps.extend(gaps);
    let mut found: BTreeMap<Obj, Vec<Finding>> = BTreeMap::new();
    let mut add = |cause: Cause, task: Option<Task>, status: &str| {
        let finding = match task {
            Some(task) => Finding {
                path: Path::only(&task.object, status),
                cause,
                task: Some(task),
                latent: false,
            },
            None => Finding::alone(cause, status),
        };
        found
            .entry(finding.held().clone())
            .or_default()
            .push(finding);
    };

    for object in &members {
        let in_spec = object.spec_finalizers().filter(|name| *name != KUBERNETES);
        for finalizer in object
            .finalizers
            .iter()
            .map(|name| name.as_str())
            .chain(in_spec)
            .filter(|name| !is_collectors(name))
        {
            let task = Rule::RemoveHold(Hold::Finalizer(finalizer.into())).on(object);
            let verdict = simulation.judge(&task);
            analysis.gaps.extend(verdict.gaps);
            // A claim that is in use is as it should be.
            for cause in verdict.causes.into_iter().filter(|cause| {
                !cause.code().names_a_live_user() && cause.class() != CauseClass::Benign
            }) {
                add(cause, Some(task.clone()), &format!("held by {finalizer}"));
            }
        }
        if object.deletion.is_none() {
            let (flaw, surprises) = lint_owner_refs(context, object);
            flaw.into_iter()
                .for_each(|cause| add(cause, None, "never collected"));
            analysis.warnings.extend(surprises);
        }
    }

    let among = (*scope != Scope::Everywhere).then_some(members.as_slice());
    let (webhooks, unseen) = dead_webhooks(&simulation, among);
    analysis
        .gaps
        .extend(unseen.into_iter().filter_map(NotAvailable::into_gap));
    let has_instances = |cause: &Cause| {
        among.is_none_or(|members| {
            members
                .iter()
                .any(|member| member.resource.qualified() == cause.object.name)
        })
    };
    let converters = dead_converters(&simulation)
        .into_iter()
        .filter(has_instances);
    for cause in webhooks
        .into_iter()
        .chain(unavailable_apis(&simulation))
        .chain(converters)
    {
        add(cause, None, "holds other deletions");
    }

    for (object, findings) in found {
        let state = if has_fault(&findings) {
            State::WouldHang
        } else {
            State::Unknown
        };
        analysis.outcomes.push(Outcome {
            findings,
            ..Outcome::new(&object, state)
        });
    }
}
