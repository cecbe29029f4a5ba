//! Whether the API server would take a write that a deletion needs.

mod hooks;
mod obstruction;
mod probe;

use self::hooks::{Callers, DELETE, Hook, Operation, UPDATE};
pub use self::hooks::{FIELDS, Hooks};
use self::obstruction::Obstruction;
pub use self::probe::Samples;
use self::probe::{Probed, probe};
use super::{conversion, ghost};
use crate::api::{Json, Obj, Type};
use crate::causes::{Cause, Code, Remedy};
use crate::change::{Action, Command};
use crate::model::{Backend, Context, Simulation, VerdictBuilder};
use crate::snapshot::{Failure, Reason, Unread, Unseen};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiCall<'a> {
    /// The user's own delete. A refusal comes back to them at once.
    UsersDelete,
    Delete,
    /// The namespace controller's delete of a whole collection.
    Sweep,
    /// An update, which may remove this finalizer.
    Update(Option<&'a str>),
    Status,
    Finalize,
}

impl ApiCall<'_> {
    fn operation(self) -> Operation {
        match self {
            Self::UsersDelete | Self::Delete | Self::Sweep => DELETE,
            Self::Update(_) => UPDATE,
            Self::Status => Operation { subresource: "status", ..UPDATE },
            Self::Finalize => Operation { subresource: "finalize", ..UPDATE },
        }
    }
}

impl Context<'_> {
    fn hooks(&self) -> &Hooks {
        self.hooks.get_or_init(|| Hooks::read(self))
    }
}

pub fn guards_events(context: &Context<'_>) -> bool {
    context
        .view
        .discovery()
        .find(Type::EVENT)
        .is_some_and(|events| context.hooks().all.iter().any(|hook| hook.covers(events, DELETE)))
}

/// `due` says that the request should have been made by now; `wake` are the steps that get it made again.
pub fn check(verdict: &mut VerdictBuilder<'_>, request: ApiCall<'_>, due: bool, wake: Vec<Action>) {
    check_on(verdict, verdict.object(), request, due, wake);
}

pub fn check_on(verdict: &mut VerdictBuilder<'_>, object: &Obj, request: ApiCall<'_>, due: bool, wake: Vec<Action>) {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    let (hooks, operation) = (context.hooks(), request.operation());
    let is_ghost = operation == UPDATE && ghost::is_ghost(context, object);
    if is_ghost {
        verdict.blame(ghost::unwritable(simulation, object, &wake));
    }
    conversion::check(verdict, object);
    let met: Vec<&Hook> = hooks
        .all
        .iter()
        .filter(|hook| !simulation.is_gone(&hook.configuration) && hook.meets(context, object, operation))
        .collect();
    if !verdict.is_clear() || (met.is_empty() && hooks.unseen.is_empty() && !due) {
        return;
    }
    let obstruction = Obstruction { simulation, task: verdict.task, object, request, wake };
    let probed = probe(context, object, request, &met);
    // The dry run is made as the caller, and the real request by a controller.
    let by_proxy = request != ApiCall::UsersDelete;
    let mut accused = None;
    if let Probed::Refused(failure) = &probed
        && let Some(cause) = obstruction.refusal(failure, &met, due)
    {
        accused = hook_name(failure).map(|name| (cause.object.clone(), name));
        let spares_controllers =
            met.iter().any(|hook| hook.configuration == cause.object && hook.callers == Callers::Controllers);
        if by_proxy && spares_controllers && !due && cause.code == Code::AdmissionDenied {
            verdict.doubt_gaps(&[Unread::Exemptions(cause.object).because(Reason::JudgesByCaller)]);
        } else {
            verdict.blame(cause);
        }
    }
    // A dry run shows one blocker at a time, and none that the deletion has yet to bring about.
    let present = Simulation::present(context);
    let is_accused = |hook: &Hook| {
        accused.as_ref().is_some_and(|(configuration, name)| hook.configuration == *configuration && hook.name == *name)
    };
    for hook in met.iter().filter(|hook| hook.fails_closed() && !is_accused(hook)) {
        let backend = Backend::of(simulation, hook.service());
        let passed = matches!(probed, Probed::Passed) && !(by_proxy && hook.callers != Callers::Alike);
        let disproved = passed && !is_ghost && Backend::of(&present, hook.service()).trouble().is_some();
        if backend.trouble().is_some() && !disproved {
            let foreseen = passed && !hook.conditional;
            verdict.blame(obstruction.unreachable(&hook.configuration, &hook.name, &backend).certain_if(foreseen));
        }
    }
    if matches!(probed, Probed::Passed) && by_proxy && verdict.is_clear() && !verdict.excused {
        obstruction.despite_probe(verdict, &met, due);
    }
    if let Probed::Unavailable(unseen @ Unseen::Gap(_)) = probed
        && verdict.is_clear()
        && !verdict.excused
    {
        obstruction.without_probe(verdict, &met, due, unseen);
    }
}

/// The fail-closed webhooks that cannot answer, and that some deletion could meet: of one of `among`, if given.
pub fn dead_webhooks(simulation: &Simulation<'_>, among: Option<&[Obj]>) -> (Vec<Cause>, Vec<Unseen>) {
    let hooks = simulation.context.hooks();
    let mut unseen = hooks.unseen.clone();
    let deletion_meets = |hook: &Hook| match among {
        Some(objects) => objects.iter().any(|object| {
            hook.meets(simulation.context, object, DELETE)
                || (!object.finalizers.is_empty() && hook.meets(simulation.context, object, UPDATE))
        }),
        None => hook
            .rules()
            .iter()
            .any(|rule| rule.texts("/operations").any(|verb| matches!(verb, "*" | "DELETE" | "UPDATE"))),
    };
    let mut causes = Vec::new();
    for hook in hooks
        .all
        .iter()
        .filter(|hook| hook.fails_closed() && deletion_meets(hook) && !simulation.is_gone(&hook.configuration))
    {
        match Backend::of(simulation, hook.service()) {
            Backend::Unseen(gap) => unseen.push(gap),
            Backend::Up => {}
            backend => {
                let guarded = hook.rules().iter().flat_map(|rule| rule.texts("/resources"));
                let guarded =
                    format!("it stands in the way of deleting or releasing: {}", crate::text::some_of(guarded, 4));
                causes.push(
                    dead(&hook.configuration, &hook.name, &backend)
                        .likely()
                        .because(guarded)
                        .remedy(repair(&hook.configuration)),
                );
            }
        }
    }
    (causes, unseen)
}

/// Whether one of a configuration's webhooks cannot answer at present.
pub fn is_dead_now(context: &Context<'_>, configuration: &Obj, webhook: &str) -> bool {
    let hook = context.hooks().all.iter().find(|hook| hook.configuration == *configuration && hook.name == webhook);
    hook.is_some_and(|hook| Backend::of(&Simulation::present(context), hook.service()).is_lost())
}

fn hook_name(failure: &Failure) -> Option<&str> {
    let quoted_after = |start: &str, end: char| Some(failure.message.split_once(start)?.1.split_once(end)?.0);
    // A refusal goes first: its message is the webhook's own, and may quote anything.
    let denial =
        quoted_after("admission webhook \"", '"').or_else(|| quoted_after("ValidatingAdmissionPolicy '", '\''));
    denial.or_else(|| quoted_after("failed calling webhook \"", '"'))
}

fn names_a_hook(failure: &Failure) -> bool {
    hook_name(failure).is_some()
}

fn is_outage(failure: &Failure) -> bool {
    failure.message.contains("failed calling webhook \"")
        && !failure.message.contains("denied the request")
        && !failure.message.contains("denied request")
}

fn dead(configuration: &Obj, webhook: &str, backend: &Backend) -> Cause {
    Cause::new(
        Code::WebhookUnreachable,
        configuration,
        format!("the webhook {webhook} does not answer, and requests fail without it"),
    )
    .because_of(backend.trouble())
}

fn repair(configuration: &Obj) -> Remedy {
    Remedy::manual(
        "repair its backend, or delete the configuration if it is left over from an uninstall",
        Command::on("describe", configuration, &[]),
    )
}
