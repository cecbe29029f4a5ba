//! Whether the API server would take a write that a deletion needs.

mod callers;
mod hooks;
mod matching;
mod obstruction;
mod parameters;
mod probe;
mod refusal;

use self::hooks::{AdmissionHook, Callers};
pub use self::hooks::{FIELDS, Hooks};
use self::obstruction::Obstruction;
pub use self::parameters::FIELDS as PARAMETER_FIELDS;
use self::parameters::Parameters;
pub use self::probe::Samples;
use self::refusal::AdmissionRefusal;
use super::backend::Backend;
use super::requests::Requests;
use super::{conversion, orphaned_by_namespace};
use crate::api::{Name, Obj, Object, Type};
use crate::causes::{AdmissionEvidence, AdmissionFault, ApiCall, Blocked, Cause, Fault, Obstacle};
use crate::change::Action;
use crate::model::versions::Since;
use crate::model::{Context, Race, Schedule, Simulation, VerdictBuilder};
use crate::snapshot::{Failure, NotAvailable};

/// Some party's requests on one object.
pub struct Submission<'s> {
    requests: &'static Requests,
    object: &'s Obj,
    finalizer: Option<&'s str>,
    is_overdue: bool,
    wake: Vec<Action>,
    stays: bool,
}

impl Requests {
    pub fn on<'s>(&'static self, object: &'s Obj) -> Submission<'s> {
        Submission {
            requests: self,
            object,
            finalizer: None,
            is_overdue: false,
            wake: Vec::new(),
            stays: false,
        }
    }
}

impl<'s> Submission<'s> {
    pub fn removing(self, finalizer: &'s str) -> Self {
        Self {
            finalizer: Some(finalizer),
            ..self
        }
    }

    /// Says that the requests should have been made by now.
    pub fn overdue(self, is_overdue: bool) -> Self {
        Self { is_overdue, ..self }
    }

    /// The writes that get the requests made again.
    pub fn woken_by(self, wake: Vec<Action>) -> Self {
        Self { wake, ..self }
    }

    /// Says that the object is no part of the deletion, so that no fix lets it past a webhook.
    pub fn staying(self) -> Self {
        Self {
            stays: true,
            ..self
        }
    }

    /// Takes each request through the API server's stages: the namespace's lifecycle, conversion,
    /// and then the hooks.
    pub fn check(self, verdict: &mut VerdictBuilder<'_>) {
        let (simulation, context, object) =
            (verdict.simulation, verdict.simulation.context, self.object);
        let hooks = context.hooks();
        for call in self.requests.needed() {
            verdict.blame_any(orphaned_by_namespace::refusal(
                simulation, object, call, &self.wake,
            ));
            conversion::check(verdict, object);
            let met = hooks
                .met_by(context, object, call)
                .filter(|hook| !hook.is_out_of_the_way(simulation, object));
            let mut met: Vec<&AdmissionHook> = met.collect();
            met.iter()
                .filter(|hook| hook.is_policy())
                .for_each(|hook| self.check_parameters(verdict, hook, call));
            let asks_who = met.iter().any(|hook| hook.callers != Callers::Alike);
            let users = &if asks_who {
                callers::users(context, self.requests.by)
            } else {
                Vec::new()
            };
            met.retain(|hook| !hook.spares(users));
            met.iter()
                .filter(|hook| hook.fails_closed)
                .for_each(|hook| hook.serving(context).require(verdict));
            let may_be_unlisted =
                !hooks.unseen.is_empty() || context.surely_has(Since::ADMISSION_FROM_FILES);
            if verdict.is_clear() && (!met.is_empty() || may_be_unlisted || self.is_overdue) {
                Obstruction {
                    simulation,
                    submission: &self,
                    call,
                    met: &met,
                    users,
                }
                .find(verdict);
            }
        }
    }

    /// A dry run finds parameters that are gone. This finds those that the deletion has yet to
    /// take.
    fn check_parameters(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        policy: &AdmissionHook,
        call: ApiCall,
    ) {
        let (simulation, context) = (verdict.simulation, verdict.simulation.context);
        verdict.seen(Parameters::are_kept(context, &policy.configuration));
        for parameters in policy.parameters(context, self.object, call) {
            let Some(found) = verdict.seen(parameters.of(context, self.object)) else {
                continue;
            };
            found
                .iter()
                .filter(|parameter| *parameter != self.object)
                .for_each(|parameter| verdict.needs(parameter));
            let goes = |parameter: &Obj| {
                parameter != self.object
                    && (simulation.is_deleting(parameter)
                        || simulation.removal_of(parameter).is_some())
            };
            let Some(parameter) = found.first().filter(|_| found.iter().all(goes)) else {
                continue;
            };
            simulation.name_race(Race::Prerequisite);
            if simulation.schedule == Schedule::WorstCase {
                let (obstacle, signs) = (
                    Obstacle::Denial(policy.name.clone()),
                    vec![AdmissionEvidence::Needs(parameter.clone())],
                );
                let fault = AdmissionFault {
                    obstacle,
                    blocked: Some(self.blocked(call)),
                    signs,
                };
                verdict.blame(fault.at(&policy.configuration));
            }
        }
    }

    fn blocked(&self, call: ApiCall) -> Blocked {
        Blocked {
            call,
            object: self.object.clone(),
            finalizer: self.finalizer.map(Name::from),
        }
    }
}

impl AdmissionHook {
    fn backend(&self, simulation: &Simulation<'_>) -> Backend {
        self.serving(simulation.context).state(simulation)
    }
}

impl Context<'_> {
    fn hooks(&self) -> &Hooks {
        self.hooks.get_or_init(|| Hooks::read(self.view))
    }
}

pub fn guards_events(context: &Context<'_>) -> bool {
    let events = context.view.discovery().find(Type::EVENT);
    events.is_some_and(|events| {
        context
            .hooks()
            .covering(events, ApiCall::Delete)
            .next()
            .is_some()
    })
}

/// The configuration or policy for which the server would look up this object's namespace.
pub fn namespace_reader(
    simulation: &Simulation<'_>,
    object: &Object,
    call: ApiCall,
) -> Option<Obj> {
    let (context, _) = (simulation.context, object.namespace()?);
    let mut hooks = context.hooks().covering(&object.resource, call);
    let reader = hooks.find(|hook| {
        hook.reads_namespace(context, object, call) && !simulation.is_gone(&hook.configuration)
    });
    reader.map(|hook| hook.configuration.clone())
}

/// The webhook or policy that a Namespace's condition names.
pub fn reported(simulation: &Simulation<'_>, complaint: &Failure) -> Option<Cause> {
    let refusal = AdmissionRefusal::of(complaint);
    let hook = simulation
        .context
        .hooks()
        .all
        .iter()
        .find(|hook| refusal.is_by(hook));
    let configuration = hook
        .map(|hook| hook.configuration.clone())
        .or_else(|| refusal.unread())?;
    let name = hook.map_or(&configuration.name, |hook| &hook.name).clone();
    let obstacle = if matches!(refusal, AdmissionRefusal::Outage(_)) {
        let backend = hook.and_then(|hook| hook.backend(simulation).dead());
        Obstacle::Unreachable {
            webhook: name,
            backend,
            bypass: None,
        }
    } else {
        Obstacle::Denial(name)
    };
    let signs = [AdmissionEvidence::NamespaceReports(
        complaint.message.clone(),
    )]
    .into_iter();
    let signs = signs
        .chain(hook.is_none().then_some(AdmissionEvidence::NamedInMessage))
        .collect();
    Some(
        AdmissionFault {
            obstacle,
            blocked: None,
            signs,
        }
        .at(&configuration),
    )
}

/// The fail-closed webhooks that cannot answer, and that some deletion could meet: of one of
/// `among`, if given.
pub fn dead_webhooks(
    simulation: &Simulation<'_>,
    among: Option<&[Obj]>,
) -> (Vec<Cause>, Vec<NotAvailable>) {
    let (context, hooks) = (simulation.context, simulation.context.hooks());
    let mut is_met = vec![false; hooks.all.len()];
    for object in among.unwrap_or_default() {
        let calls = [ApiCall::Delete]
            .into_iter()
            .chain((!object.finalizers.is_empty()).then_some(ApiCall::Update));
        calls
            .flat_map(|call| hooks.met_by(context, object, call))
            .for_each(|hook| is_met[hook.number] = true);
    }
    let deletion_meets = |hook: &AdmissionHook| match among {
        Some(_) => is_met[hook.number],
        None => {
            let mut verbs = hook
                .matches
                .rules
                .iter()
                .flat_map(|rule| rule.operations.iter().flatten());
            verbs.any(|verb| matches!(verb.as_str(), "*" | "DELETE" | "UPDATE"))
        }
    };
    let (mut causes, mut unseen) = (Vec::new(), hooks.unseen.clone());
    for hook in hooks.all.iter().filter(|hook| {
        hook.fails_closed && deletion_meets(hook) && !simulation.is_gone(&hook.configuration)
    }) {
        match hook.backend(simulation) {
            Backend::Unseen(gap) => unseen.push(gap),
            Backend::Up => {}
            Backend::Dead(backend) => {
                let guarded = hook
                    .matches
                    .rules
                    .iter()
                    .flat_map(|rule| rule.resources.iter().flatten())
                    .cloned()
                    .collect();
                let obstacle = Obstacle::Unreachable {
                    webhook: hook.name.clone(),
                    backend: Some(backend),
                    bypass: None,
                };
                let fault = AdmissionFault {
                    obstacle,
                    blocked: None,
                    signs: vec![AdmissionEvidence::Guards(guarded)],
                };
                causes.push(fault.at(&hook.configuration).likely());
            }
        }
    }
    (causes, unseen)
}

/// Whether one of a configuration's webhooks has lost its backend at present.
pub fn is_dead_now(context: &Context<'_>, configuration: &Obj, webhook: &str) -> bool {
    let hook = context
        .hooks()
        .all
        .iter()
        .find(|hook| hook.configuration == *configuration && hook.name == webhook);
    hook.is_some_and(|hook| hook.backend(&Simulation::present(context)).is_lost())
}
