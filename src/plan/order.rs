//! Where order is the trouble, an order that works. It is offered only if it passes the check of a plan.

use std::collections::BTreeSet;

use super::check::Forecast;
use crate::analysis::{Analysis, Question, Request, analyse_in};
use crate::api::{Obj, Type};
use crate::causes::{Code, Level, Notice};
use crate::change::{Change, Policy};
use crate::model::{Context, Schedule, Simulation, dead_webhooks, unavailable_apis};
use crate::plan::{Plan, Purpose, Role, Stage, Step};
use crate::snapshot::View;

pub fn analyse_with_order(view: &View<'_>, request: &Request) -> anyhow::Result<(Analysis, Plan)> {
    let context = &Context::new(view, request.settings);
    let analysis = analyse_in(context, request)?;
    let stages = match request.question {
        Question::Preflight(policy) if analysis.order_matters => order(context, &analysis, policy),
        _ => Vec::new(),
    };
    Ok((analysis, Plan { stages, ..Plan::default() }))
}

fn order(context: &Context<'_>, analysis: &Analysis, policy: Policy) -> Vec<Stage> {
    let doomed: BTreeSet<&Obj> = analysis.would_delete.iter().chain(&analysis.may_delete).collect();
    let targets = analysis.outcomes.iter().map(|outcome| &outcome.object).filter(|target| doomed.contains(target));
    let targets: Vec<Obj> = targets.cloned().collect();
    let present = Simulation::present(context);
    let broken_already = [dead_webhooks(&present, None).0, unavailable_apis(&present)].concat();
    let (mut held, mut registrations) = (BTreeSet::new(), BTreeSet::new());
    for finding in analysis.outcomes.iter().flat_map(|outcome| &outcome.findings) {
        let cause = &finding.cause;
        if matches!(cause.code(), Code::WebhookUnreachable | Code::ApiserviceUnavailable)
            && broken_already.iter().all(|broken| broken.object != cause.object)
        {
            registrations.insert((cause.object.clone(), Policy::Background));
        } else {
            held.insert(first_to_delete(context, finding.held(), policy, &doomed));
        }
    }
    let warnings = analysis.outcomes.iter().flat_map(|outcome| &outcome.warnings);
    held.extend(
        warnings.filter(|warning| warning.is(Notice::DeletionOrder)).map(|warning| (warning.object.clone(), policy)),
    );

    let early: BTreeSet<Obj> = held.iter().chain(&registrations).map(|(object, _)| object.clone()).collect();
    let rest = targets.iter().filter(|target| !early.contains(*target)).map(|target| (target.clone(), policy));
    let (homes, others): (BTreeSet<_>, BTreeSet<_>) =
        rest.partition(|(object, _)| object.is_any(&[Type::CRD, Type::NAMESPACE]));
    let is_named =
        |object: &Obj| doomed.contains(object) || registrations.contains(&(object.clone(), Policy::Background));
    let delete =
        |(object, policy): &(Obj, Policy)| Step::new(Change::Delete(*policy).to(object), Level::Safe, Role::Remedy);
    let stages = [
        (Purpose::CleanUp, &held),
        (Purpose::Registrations, &registrations),
        (Purpose::Controllers, &others),
        (Purpose::Homes, &homes),
    ];
    let stages = stages.into_iter().filter(|(_, deletes)| !deletes.is_empty());
    let stages: Vec<Stage> =
        stages.map(|(purpose, deletes)| Stage { purpose, steps: deletes.iter().map(delete).collect() }).collect();
    let works =
        || Forecast::of(Simulation::new(context, Schedule::WorstCase), &targets, &stages).holds(&targets, is_named);
    if stages.len() > 1 && works() { stages } else { Vec::new() }
}

/// A custom owner would only make the object again, so that owner goes first, if it is in the deletion.
fn first_to_delete(context: &Context<'_>, held: &Obj, policy: Policy, doomed: &BTreeSet<&Obj>) -> (Obj, Policy) {
    const MOST_LINKS: usize = 16;
    let owner_of = |object: &Obj| {
        let owner = context.view.snapshot.object(&object.controller()?.uid);
        owner.filter(|owner| !owner.resource.is_built_in() && doomed.contains(owner)).cloned()
    };
    match std::iter::successors(owner_of(held), owner_of).take(MOST_LINKS).last() {
        Some(owner) => (owner, Policy::Foreground),
        None => (held.clone(), policy),
    }
}
