//! Whether the API server would take a write that a deletion needs.

mod hooks;
mod matching;
mod obstruction;
mod probe;
mod refusal;

use self::hooks::Hook;
pub use self::hooks::{FIELDS, Hooks};
use self::obstruction::Obstruction;
pub use self::probe::Samples;
use super::requests::Requests;
use super::{conversion, ghost};
use crate::api::{Obj, Type};
use crate::causes::{AdmissionFault, Call, Cause, Fault, Obstacle, Sign};
use crate::change::Action;
use crate::model::{Backend, Context, Simulation, VerdictBuilder};
use crate::snapshot::Unseen;

/// Some party's requests on one object.
pub struct Submission<'s> {
    requests: &'static Requests,
    object: &'s Obj,
    finalizer: Option<&'s str>,
    is_overdue: bool,
    wake: Vec<Action>,
}

impl Requests {
    pub fn on<'s>(&'static self, object: &'s Obj) -> Submission<'s> {
        Submission { requests: self, object, finalizer: None, is_overdue: false, wake: Vec::new() }
    }
}

impl<'s> Submission<'s> {
    pub fn removing(self, finalizer: &'s str) -> Self {
        Self { finalizer: Some(finalizer), ..self }
    }

    /// Says that the requests should have been made by now.
    pub fn overdue(self, is_overdue: bool) -> Self {
        Self { is_overdue, ..self }
    }

    /// The writes that get the requests made again.
    pub fn woken_by(self, wake: Vec<Action>) -> Self {
        Self { wake, ..self }
    }

    /// Takes each request through the API server's stages: the namespace's lifecycle, conversion, and then the hooks.
    pub fn check(self, verdict: &mut VerdictBuilder<'_>) {
        let (simulation, object) = (verdict.simulation, self.object);
        let hooks = simulation.context.hooks();
        for &call in self.requests.calls {
            if call == Call::Update {
                ghost::check_update(verdict, object, &self.wake);
            }
            conversion::check(verdict, object);
            let meets = |hook: &&Hook| {
                hook.meets(simulation.context, object, call) && !hook.is_out_of_the_way(simulation, object)
            };
            let met: Vec<&Hook> = hooks.all.iter().filter(meets).collect();
            if verdict.is_clear() && (!met.is_empty() || !hooks.unseen.is_empty() || self.is_overdue) {
                Obstruction { simulation, submission: &self, call, met: &met }.find(verdict);
            }
        }
    }
}

impl Context<'_> {
    fn hooks(&self) -> &Hooks {
        self.hooks.get_or_init(|| Hooks::read(self.view))
    }
}

pub fn guards_events(context: &Context<'_>) -> bool {
    let events = context.view.discovery().find(Type::EVENT);
    events.is_some_and(|events| context.hooks().all.iter().any(|hook| hook.matches.covers(events, Call::Delete)))
}

/// The fail-closed webhooks that cannot answer, and that some deletion could meet: of one of `among`, if given.
pub fn dead_webhooks(simulation: &Simulation<'_>, among: Option<&[Obj]>) -> (Vec<Cause>, Vec<Unseen>) {
    let (context, hooks) = (simulation.context, simulation.context.hooks());
    let deletion_meets = |hook: &Hook| match among {
        Some(objects) => objects.iter().any(|object| {
            hook.meets(context, object, Call::Delete)
                || (!object.finalizers.is_empty() && hook.meets(context, object, Call::Update))
        }),
        None => {
            let mut verbs = hook.matches.rules.iter().flat_map(|rule| rule.operations.iter().flatten());
            verbs.any(|verb| matches!(verb.as_str(), "*" | "DELETE" | "UPDATE"))
        }
    };
    let (mut causes, mut unseen) = (Vec::new(), hooks.unseen.clone());
    for hook in hooks
        .all
        .iter()
        .filter(|hook| hook.fails_closed && deletion_meets(hook) && !simulation.is_gone(&hook.configuration))
    {
        match Backend::of(simulation, &hook.service) {
            Backend::Unseen(gap) => unseen.push(gap),
            Backend::Up => {}
            Backend::Dead(backend) => {
                let guarded =
                    hook.matches.rules.iter().flat_map(|rule| rule.resources.iter().flatten()).cloned().collect();
                let obstacle =
                    Obstacle::Unreachable { webhook: hook.name.clone(), backend: Some(backend), bypass: None };
                let fault = AdmissionFault { obstacle, blocked: None, signs: vec![Sign::Guards(guarded)] };
                causes.push(fault.at(&hook.configuration).likely());
            }
        }
    }
    (causes, unseen)
}

/// Whether one of a configuration's webhooks has lost its backend at present.
pub fn is_dead_now(context: &Context<'_>, configuration: &Obj, webhook: &str) -> bool {
    let hook = context.hooks().all.iter().find(|hook| hook.configuration == *configuration && hook.name == webhook);
    hook.is_some_and(|hook| Backend::of(&Simulation::present(context), &hook.service).is_lost())
}
