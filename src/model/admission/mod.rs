//! Whether the API server would take a write that a deletion needs.

mod hooks;
mod probe;

pub use self::hooks::Hooks;
use self::hooks::{DELETE, Hook, Operation, UPDATE};
pub use self::probe::Samples;
use self::probe::{Probed, probe};
use super::rule::Ruling;
use super::{Backend, Facts, Hold, Rule, World, conversion, finalizer, ghost, namespace};
use crate::cause::{Action, Cause, Change, Code, Command, Level, Remedy};
use crate::discovery::{Resource, Type};
use crate::object::{Json, Obj, Object};
use crate::snapshot::{Failure, Unseen};

/// Webhooks take `matchConditions` without a feature gate from this version on.
const BYPASS_WORKS: u32 = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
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

impl Request<'_> {
    fn operation(self) -> Operation {
        match self {
            Self::UsersDelete | Self::Delete | Self::Sweep => DELETE,
            Self::Update(_) => UPDATE,
            Self::Status => Operation { subresource: "status", ..UPDATE },
            Self::Finalize => Operation { subresource: "finalize", ..UPDATE },
        }
    }
}

impl Facts<'_> {
    fn hooks(&self) -> &Hooks {
        self.hooks.get_or_init(|| Hooks::read(self))
    }
}

pub fn guards_events(facts: &Facts<'_>) -> bool {
    facts
        .view
        .discovery()
        .find(Type::EVENT)
        .is_some_and(|events| facts.hooks().all.iter().any(|hook| hook.covers(events, DELETE)))
}

/// `due` says that the request should have been made by now; `wake` are the steps that get it made again.
pub fn check(ruling: &mut Ruling<'_>, request: Request<'_>, due: bool, wake: Vec<Action>) {
    check_on(ruling, ruling.object(), request, due, wake);
}

pub fn check_on(ruling: &mut Ruling<'_>, object: &Obj, request: Request<'_>, due: bool, wake: Vec<Action>) {
    let (world, facts) = (ruling.world, ruling.world.facts);
    let (hooks, operation) = (facts.hooks(), request.operation());
    let is_ghost = operation == UPDATE && ghost::is_ghost(facts, object);
    if is_ghost {
        ruling.blame(ghost::unwritable(facts, object));
    }
    conversion::check(ruling, object);
    let met: Vec<&Hook> = hooks
        .all
        .iter()
        .filter(|hook| !world.is_gone(&hook.configuration) && hook.meets(facts, object, operation))
        .collect();
    if !ruling.is_clear() || (met.is_empty() && hooks.unseen.is_empty() && !due) {
        return;
    }
    let obstruction = Obstruction { world, task: ruling.task, object, request, wake };
    let probed = probe(facts, object, request, &met);
    let mut accused = None;
    if let Probed::Refused(failure) = &probed {
        accused = hook_name(failure);
        if let Some(cause) = obstruction.refusal(failure, &met, due) {
            ruling.blame(cause);
        }
    }
    // A dry run shows one blocker at a time, and none that the deletion has yet to bring about.
    let present = World::present(facts);
    for hook in met.iter().filter(|hook| hook.fails_closed() && Some(hook.name.as_str()) != accused) {
        let backend = Backend::of(world, hook.service());
        let disproved =
            matches!(probed, Probed::Passed) && !is_ghost && Backend::of(&present, hook.service()).trouble().is_some();
        if backend.trouble().is_some() && !disproved {
            let foreseen = matches!(probed, Probed::Passed) && !hook.conditional;
            ruling.blame(obstruction.unreachable(&hook.configuration, &hook.name, &backend).certain_if(foreseen));
        }
    }
    if let Probed::Unavailable(unseen @ Unseen::Gap(_)) = probed
        && ruling.is_clear()
        && !ruling.excused
    {
        obstruction.without_probe(ruling, &met, due, unseen);
    }
}

/// The fail-closed webhooks that cannot answer, and that some deletion could meet: of one of `among`, if given.
pub fn dead_webhooks(world: &World<'_>, among: Option<&[Obj]>) -> (Vec<Cause>, Vec<Unseen>) {
    let hooks = world.facts.hooks();
    let mut unseen = hooks.unseen.clone();
    let deletion_meets = |hook: &Hook| match among {
        Some(objects) => objects.iter().any(|object| {
            hook.meets(world.facts, object, DELETE)
                || (!object.finalizers.is_empty() && hook.meets(world.facts, object, UPDATE))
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
        .filter(|hook| hook.fails_closed() && deletion_meets(hook) && !world.is_gone(&hook.configuration))
    {
        match Backend::of(world, hook.service()) {
            Backend::Unseen(gap) => unseen.push(gap),
            Backend::Up => {}
            backend => {
                let guarded = hook.rules().iter().flat_map(|rule| rule.texts("/resources"));
                let guarded =
                    format!("it stands in the way of deleting or releasing: {}", crate::phrase::some_of(guarded, 4));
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
pub fn is_dead_now(facts: &Facts<'_>, configuration: &Obj, webhook: &str) -> bool {
    let hook = facts.hooks().all.iter().find(|hook| hook.configuration == *configuration && hook.name == webhook);
    hook.is_some_and(|hook| Backend::of(&World::present(facts), hook.service()).is_lost())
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

struct Obstruction<'o> {
    world: &'o World<'o>,
    task: &'o super::Task,
    object: &'o Obj,
    request: Request<'o>,
    wake: Vec<Action>,
}

impl Obstruction<'_> {
    fn blocked(&self) -> String {
        let object = self.object;
        match self.request {
            Request::UsersDelete | Request::Delete | Request::Sweep => format!("the delete of {object}"),
            Request::Update(Some(finalizer)) => format!("the update that removes {finalizer} from {object}"),
            Request::Update(None) => format!("the update of the ownerReferences of {object}"),
            Request::Status | Request::Finalize => {
                format!("the update of {object}/{}", self.request.operation().subresource)
            }
        }
    }

    fn unreachable(&self, configuration: &Obj, webhook: &str, backend: &Backend) -> Cause {
        let cause =
            dead(configuration, webhook, backend).because(format!("it stands in the way of {}", self.blocked()));
        if !backend.is_lost() || !self.world.facts.view.discovery().is_at_least(BYPASS_WORKS) {
            return cause.remedy(repair(configuration));
        }
        let bypass = Change::Bypass { webhook: webhook.into(), uids: vec![self.object.uid.clone()] }.to(configuration);
        let steps = [bypass].into_iter().chain(self.wake.iter().cloned()).collect();
        let remedy =
            Remedy::new(Level::Force, "let only the objects being deleted past it, and restore it afterwards", steps);
        cause.remedy(remedy.losing("the webhook's check of those objects")).remedy(repair(configuration))
    }

    fn denied(&self, configuration: &Obj, name: &str) -> Cause {
        let kind = if configuration.is(Type::POLICY) { "policy" } else { "webhook" };
        Cause::new(
            Code::AdmissionDenied,
            configuration,
            format!("the {kind} {name} refuses a request that the deletion needs"),
        )
        .because(format!("it refuses {}", self.blocked()))
        .remedy(Remedy::manual(
            "that is somebody's decision: meet its demand, or ask its owner",
            Command::on("describe", configuration, &[]),
        ))
    }

    fn refusal(&self, failure: &Failure, met: &[&Hook], due: bool) -> Option<Cause> {
        let (world, says) = (self.world, format!("a dry run says: {failure}"));
        if failure.is_conversion() {
            return Some(conversion::cause(world, &self.object.resource, Some(failure)));
        }
        let Some(name) = hook_name(failure) else {
            // A live object can be refused an update that it would be granted once it is Terminating.
            if self.object.deletion.is_none() && self.request.operation() != DELETE {
                return None;
            }
            let spoiler =
                met.iter().find(|hook| hook.configuration.is(Type::MUTATING_WEBHOOKS) && failure.status == Some(422));
            return Some(
                match spoiler {
                    Some(hook) => self
                        .denied(&hook.configuration, &hook.name)
                        .likely()
                        .because("it changes the object into one that is not valid"),
                    None => Cause::new(
                        Code::UpdateRejected,
                        self.object,
                        "the API server refuses a request that the deletion needs",
                    )
                    .because(format!("it refuses {}", self.blocked()))
                    .remedy(Remedy::manual("mend what the server objects to", Command::on("edit", self.object, &[]))),
                }
                .because(says),
            );
        };
        let is_policy = failure.message.contains("ValidatingAdmissionPolicy '")
            && !failure.message.contains("admission webhook \"");
        let all = &world.facts.hooks().all;
        let hook = met.iter().copied().chain(all).find(|hook| hook.name == name && hook.is_policy() == is_policy);
        if hook.is_some_and(|hook| world.is_gone(&hook.configuration)) {
            return None;
        }
        let configuration =
            hook.map_or_else(|| unread_configuration(name, is_policy), |hook| hook.configuration.clone());
        let cause = if is_outage(failure) {
            let backend = hook.map_or(Backend::Up, |hook| Backend::of(world, hook.service()));
            let cause = self.unreachable(&configuration, name, &backend);
            if backend.is_lost() { cause } else { cause.because(says) }
        } else {
            // The dry run is made as the caller, and a rule may treat the controller differently.
            self.denied(&configuration, name).because(says).certain_if(due || self.request == Request::UsersDelete)
        };
        Some(match hook {
            Some(_) => cause,
            None => {
                cause.likely().because("the configurations could not be read, so it goes by the name in that message")
            }
        })
    }

    /// With no dry run to go by, a live webhook or policy is a suspect where nothing else explains the wait.
    fn without_probe(&self, ruling: &mut Ruling<'_>, met: &[&Hook], due: bool, why: Unseen) {
        let facts = self.world.facts;
        let third_party = matches!(&self.task.rule, Rule::Release(Hold::Finalizer(name)) if finalizer::is_third_party(self.object, name));
        let namespace = facts.namespace_of(self.object);
        let hint = namespace.as_deref().and_then(namespace::content_failure).filter(|_| self.request == Request::Sweep);
        let suspects =
            met.iter().filter(|hook| due && !third_party && hint.is_none_or(|hint| hint.contains(hook.name.as_str())));
        for hook in suspects {
            ruling.blame(
                self.denied(&hook.configuration, &hook.name)
                    .likely()
                    .because("its rules match that request; no dry run could confirm it"),
            );
        }
        if self.request == Request::UsersDelete {
            facts.note("no dry run could show whether the delete itself is accepted; a refusal would come at once");
        } else if !met.is_empty() || !facts.hooks().unseen.is_empty() {
            ruling.doubt(facts.hooks().unseen.iter().cloned().chain([why]));
        }
    }
}

fn unread_configuration(name: &str, is_policy: bool) -> Obj {
    let kind = if is_policy { "ValidatingAdmissionPolicy" } else { "ValidatingWebhookConfiguration" };
    Object::named(&Resource::guessed("admissionregistration.k8s.io/v1", kind, false).into(), None, name).into()
}
