//! Whether the API server would accept a write that a deletion needs.
//!
//! A rule builds a [`Submission`] and calls `check`. Say that the namespace controller is to delete
//! a ConfigMap, and that a webhook for ConfigMaps has lost its Service:
//!
//! 1. `hooks` and `matching` find that the delete meets that webhook.
//! 2. `callers` finds that no CEL exempts the namespace controller from it.
//! 3. `probe` sends the delete as a dry run, and `refusal` reads the webhook's name from the error.
//! 4. `obstruction` weighs that answer with the state of the webhook's backend, and blames the
//!    webhook.
//!
//! `parameters` covers policies that refuse every request once their parameters are deleted.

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

/// The requests that one party sends for one object, ready to be checked against admission.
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
    /// Says that the requests remove this finalizer.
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

    /// Gives the writes that make the sender try again, for a fix to send once the way is free.
    pub fn woken_by(self, wake: Vec<Action>) -> Self {
        Self { wake, ..self }
    }

    /// Says that the object is not part of the deletion, so that no fix bypasses a webhook for it.
    pub fn staying(self) -> Self {
        Self {
            stays: true,
            ..self
        }
    }

    /// Takes each request through the API server's stages, and blames whatever refuses it: a
    /// missing Namespace, a conversion webhook, and then the admission webhooks and policies.
    pub fn check(self, verdict: &mut VerdictBuilder<'_>) {
        let simulation = verdict.simulation;
        let hooks = simulation.context.hooks();
        for call in self.requests.needed() {
            let missing_namespace =
                orphaned_by_namespace::refusal(simulation, self.object, call, &self.wake);
            verdict.blame_any(missing_namespace);
            conversion::check(verdict, self.object);
            self.check_hooks(verdict, hooks, call);
        }
    }

    fn check_hooks(&self, verdict: &mut VerdictBuilder<'_>, hooks: &Hooks, call: ApiCall) {
        let (simulation, context) = (verdict.simulation, verdict.simulation.context);
        let mut met: Vec<&AdmissionHook> = hooks
            .met_by(context, self.object, call)
            .filter(|hook| !hook.is_out_of_the_way(simulation, self.object))
            .collect();
        for policy in met.iter().filter(|hook| hook.is_policy()) {
            self.check_parameters(verdict, policy, call);
        }
        let depends_on_sender = met.iter().any(|hook| hook.callers != Callers::Alike);
        let users = if depends_on_sender {
            callers::users(context, self.requests.by)
        } else {
            Vec::new()
        };
        met.retain(|hook| !hook.spares(&users));
        for webhook in met.iter().filter(|hook| hook.fails_closed) {
            webhook.serving(context).require(verdict);
        }
        // A dry run costs a request, so it is sent only where something could refuse it.
        let may_be_unlisted =
            !hooks.unseen.is_empty() || context.surely_has(Since::ADMISSION_FROM_FILES);
        if verdict.is_clear() && (!met.is_empty() || may_be_unlisted || self.is_overdue) {
            let obstruction = Obstruction {
                simulation,
                submission: self,
                call,
                met: &met,
                users: &users,
            };
            obstruction.find(verdict);
        }
    }

    /// Blames a policy whose parameters this deletion is about to take. A dry run finds only the
    /// parameters that are gone already.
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
            for parameter in found.iter().filter(|parameter| *parameter != self.object) {
                verdict.needs(parameter);
            }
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
                let fault = AdmissionFault {
                    obstacle: Obstacle::Denial(policy.name.clone()),
                    blocked: Some(self.blocked(call)),
                    signs: vec![AdmissionEvidence::Needs(parameter.clone())],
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

/// Whether some webhook or policy covers the deletion of Events.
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
    let context = simulation.context;
    object.namespace()?;
    let mut hooks = context.hooks().covering(&object.resource, call);
    let reader = hooks.find(|hook| {
        hook.reads_namespace(context, object, call) && !simulation.is_gone(&hook.configuration)
    });
    reader.map(|hook| hook.configuration.clone())
}

/// The cause for the webhook or policy that a Namespace's condition names in `complaint`.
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
    let mut signs = vec![AdmissionEvidence::NamespaceReports(
        complaint.message.clone(),
    )];
    if hook.is_none() {
        signs.push(AdmissionEvidence::NamedInMessage);
    }
    Some(
        AdmissionFault {
            obstacle,
            blocked: None,
            signs,
        }
        .at(&configuration),
    )
}

/// A likely cause for each fail-closed webhook that cannot answer and that a deletion could meet,
/// and what could not be read. With `among`, only the deletions of those objects count.
pub fn dead_webhooks(
    simulation: &Simulation<'_>,
    among: Option<&[Obj]>,
) -> (Vec<Cause>, Vec<NotAvailable>) {
    let hooks = simulation.context.hooks();
    let is_met = match among {
        Some(objects) => met_by_deleting(simulation.context, objects),
        None => hooks.all.iter().map(covers_deletes_or_updates).collect(),
    };
    let mut causes = Vec::new();
    let mut unseen = hooks.unseen.clone();
    for hook in &hooks.all {
        if !hook.fails_closed || !is_met[hook.number] || simulation.is_gone(&hook.configuration) {
            continue;
        }
        match hook.backend(simulation) {
            Backend::Unseen(gap) => unseen.push(gap),
            Backend::Up => {}
            Backend::Dead(backend) => {
                let rules = hook.matches.rules.iter();
                let guarded = rules.flat_map(|rule| rule.resources.iter().flatten());
                let fault = AdmissionFault {
                    obstacle: Obstacle::Unreachable {
                        webhook: hook.name.clone(),
                        backend: Some(backend),
                        bypass: None,
                    },
                    blocked: None,
                    signs: vec![AdmissionEvidence::Guards(guarded.cloned().collect())],
                };
                causes.push(fault.at(&hook.configuration).likely());
            }
        }
    }
    (causes, unseen)
}

/// For each hook, by its number: whether deleting these objects, or removing their finalizers,
/// meets it.
fn met_by_deleting(context: &Context<'_>, objects: &[Obj]) -> Vec<bool> {
    let hooks = context.hooks();
    let mut is_met = vec![false; hooks.all.len()];
    for object in objects {
        let calls: &[ApiCall] = if object.finalizers.is_empty() {
            &[ApiCall::Delete]
        } else {
            &[ApiCall::Delete, ApiCall::Update]
        };
        for call in calls {
            for hook in hooks.met_by(context, object, *call) {
                is_met[hook.number] = true;
            }
        }
    }
    is_met
}

fn covers_deletes_or_updates(hook: &AdmissionHook) -> bool {
    let rules = hook.matches.rules.iter();
    let mut operations = rules.flat_map(|rule| rule.operations.iter().flatten());
    operations.any(|operation| matches!(operation.as_str(), "*" | "DELETE" | "UPDATE"))
}

/// Whether this webhook of the configuration has lost its backend in the snapshot.
pub fn is_dead_now(context: &Context<'_>, configuration: &Obj, webhook: &str) -> bool {
    let hook = context
        .hooks()
        .all
        .iter()
        .find(|hook| hook.configuration == *configuration && hook.name == webhook);
    hook.is_some_and(|hook| hook.backend(&Simulation::present(context)).is_lost())
}
