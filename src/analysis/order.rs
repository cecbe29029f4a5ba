//! Where order is the trouble, an order that works. The model checks it before it is offered.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, consequences, has_fault};
use crate::api::{Obj, Type};
use crate::causes::{Code, Warning};
use crate::change::{Command, Policy};
use crate::model::{CauseSearch, Context, Schedule, Simulation, dead_webhooks, unavailable_apis};

const NAMES_PER_COMMAND: usize = 50;

/// Deletes that may be sent together. Each command returns once its objects are gone.
pub struct Wave {
    pub summary: &'static str,
    deletes: Vec<(Obj, Policy)>,
}

impl Wave {
    pub fn commands(&self) -> Vec<Command> {
        let mut groups: BTreeMap<(Option<&str>, Policy), Vec<String>> = BTreeMap::new();
        for (object, policy) in &self.deletes {
            groups.entry((object.namespace(), *policy)).or_default().push(object.handle());
        }
        let mut commands = Vec::new();
        for ((namespace, policy), handles) in groups {
            let flags = [
                namespace.map(|name| format!("--namespace={name}")),
                (policy != Policy::Background).then(|| format!("--cascade={policy}")),
            ];
            let flags: Vec<String> = flags.into_iter().flatten().chain(["--ignore-not-found".to_owned()]).collect();
            commands.extend(
                handles
                    .chunks(NAMES_PER_COMMAND)
                    .map(|names| Command::kubectl([&["delete".to_owned()], names, &flags].concat())),
            );
        }
        commands
    }
}

pub fn that_works(
    context: &Context<'_>,
    targets: &[Obj],
    policy: Policy,
    outcomes: &[Outcome],
    warnings: &[Warning],
) -> Vec<Wave> {
    let present = Simulation::present(context);
    let broken_already: Vec<Obj> = [dead_webhooks(&present, None).0, unavailable_apis(&present)]
        .concat()
        .into_iter()
        .map(|cause| cause.object)
        .collect();
    let (mut held, mut registrations) = (BTreeSet::new(), BTreeSet::new());
    for finding in outcomes.iter().flat_map(|outcome| &outcome.findings) {
        match finding.cause.code {
            Code::WebhookUnreachable | Code::ApiserviceUnavailable
                if !broken_already.contains(&finding.cause.object) =>
            {
                registrations.insert((finding.cause.object.clone(), Policy::Background));
            }
            _ => drop(held.insert(first_to_delete(context, &finding.task.object, policy))),
        }
    }
    let unmarked = warnings.iter().filter(|warning| consequences::is_about_order(warning));
    held.extend(unmarked.map(|warning| (warning.object.clone(), policy)));

    let early: BTreeSet<&Obj> = held.iter().chain(&registrations).map(|(object, _)| object).collect();
    let rest = targets.iter().filter(|target| !early.contains(target)).map(|target| (target.clone(), policy));
    let (homes, others): (Vec<_>, Vec<_>) =
        rest.partition(|(object, _)| object.is(Type::CRD) || object.is(Type::NAMESPACE));
    let mut waves = vec![
        Wave {
            summary: "the objects that a controller must clean up, while it still can",
            deletes: held.into_iter().collect(),
        },
        Wave {
            summary: "the webhooks and APIs whose backend is about to go",
            deletes: registrations.into_iter().collect(),
        },
        Wave { summary: "the controllers, and what they need", deletes: others },
        Wave { summary: "the CRDs and namespaces", deletes: homes },
    ];
    waves.retain(|wave| !wave.deletes.is_empty());
    if waves.len() > 1 && works(context, &waves) { waves } else { Vec::new() }
}

/// An object that a custom owner controls would only be made again, so that owner goes, in the foreground.
fn first_to_delete(context: &Context<'_>, held: &Obj, policy: Policy) -> (Obj, Policy) {
    const MOST_LINKS: usize = 16;
    let owner_of = |object: &Obj| {
        context.view.snapshot.object(&object.controller()?.uid).filter(|owner| !owner.resource.is_built_in()).cloned()
    };
    match std::iter::successors(owner_of(held), owner_of).take(MOST_LINKS).last() {
        Some(owner) => (owner, Policy::Foreground),
        None => (held.clone(), policy),
    }
}

fn works(context: &Context<'_>, waves: &[Wave]) -> bool {
    let mut simulation = Simulation::new(context, Schedule::WorstCase);
    for wave in waves {
        wave.deletes.iter().for_each(|(object, policy)| simulation.request(object, *policy));
        let objects: Vec<Obj> = wave.deletes.iter().map(|(object, _)| object.clone()).collect();
        let mut search = CauseSearch::new(simulation, &objects);
        if search.exhaust().iter().any(|findings| has_fault(findings)) {
            return false;
        }
        simulation = search.simulation;
    }
    true
}
