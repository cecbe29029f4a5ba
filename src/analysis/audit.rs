//! `--preflight` with no target: finds everything in a namespace or in the cluster that would block
//! a deletion, if one were requested.
//!
//! No deletion is simulated. Each finalizer is judged as things stand, each ownerReference is
//! checked, and dead webhooks, APIs and conversion webhooks are listed.

use std::collections::BTreeMap;

use super::{Analysis, Outcome, State, has_fault, overview};
use crate::api::{KUBERNETES, Obj};
use crate::causes::{Cause, CauseClass};
use crate::model::{
    Context, Finding, Hold, Path, Rule, Scope, Simulation, Task, dead_converters, dead_webhooks,
    is_collectors, lint_owner_refs, unavailable_apis,
};
use crate::snapshot::NotAvailable;

/// Adds an outcome to the analysis for each object that has a finding.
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
        let finalizers = object
            .finalizers
            .iter()
            .map(|name| name.as_str())
            .chain(in_spec);
        for finalizer in finalizers.filter(|name| !is_collectors(name)) {
            let task = Rule::RemoveHold(Hold::Finalizer(finalizer.into())).on(object);
            let verdict = simulation.judge(&task);
            analysis.gaps.extend(verdict.gaps);
            for cause in verdict.causes {
                // It is normal for a live object to be in use, such as a PVC that a Pod mounts.
                if !cause.code().names_a_live_user() && cause.class() != CauseClass::Benign {
                    add(cause, Some(task.clone()), &task.status());
                }
            }
        }
        if object.deletion.is_none() {
            let (flaw, warnings) = lint_owner_refs(context, object);
            if let Some(cause) = flaw {
                add(cause, None, "never garbage-collected");
            }
            analysis.warnings.extend(warnings);
        }
    }

    let among = (*scope != Scope::Everywhere).then_some(members.as_slice());
    let (webhooks, unseen) = dead_webhooks(&simulation, among);
    analysis
        .gaps
        .extend(unseen.into_iter().filter_map(NotAvailable::into_gap));
    // A dead conversion webhook matters to a namespace only if that has objects of its CRD.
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
        add(cause, None, "blocks other deletions");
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
