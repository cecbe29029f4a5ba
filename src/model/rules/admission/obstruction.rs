//! Puts a refused or doubtful request into words, as a cause with its remedies.

use super::hooks::{Callers, DELETE, Hook};
use super::{ApiCall, dead, hook_name, is_outage, repair};
use crate::api::{Obj, Object, Resource, Type};
use crate::causes::{Cause, Code, Level, Remedy};
use crate::change::{Action, Change, Command};
use crate::model::rules::{conversion, finalizer, namespace};
use crate::model::{Backend, Hold, Rule, Simulation, Task, VerdictBuilder};
use crate::snapshot::{Failure, Unseen};
use crate::text::clip;

/// Webhooks take `matchConditions` without a feature gate from this version on.
const BYPASS_WORKS: u32 = 28;

pub struct Obstruction<'o> {
    pub simulation: &'o Simulation<'o>,
    pub task: &'o Task,
    pub object: &'o Obj,
    pub request: ApiCall<'o>,
    pub wake: Vec<Action>,
}

impl Obstruction<'_> {
    fn blocked(&self) -> String {
        let object = self.object;
        match self.request {
            ApiCall::UsersDelete | ApiCall::Delete | ApiCall::Sweep => format!("the delete of {object}"),
            ApiCall::Update(Some(finalizer)) => format!("the update that removes {finalizer} from {object}"),
            ApiCall::Update(None) => format!("the update of the ownerReferences of {object}"),
            ApiCall::Status | ApiCall::Finalize => {
                format!("the update of {object}/{}", self.request.operation().subresource)
            }
        }
    }

    pub fn unreachable(&self, configuration: &Obj, webhook: &str, backend: &Backend) -> Cause {
        let cause =
            dead(configuration, webhook, backend).because(format!("it stands in the way of {}", self.blocked()));
        if !backend.is_lost() || !self.simulation.context.view.discovery().is_at_least(BYPASS_WORKS) {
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

    pub fn refusal(&self, failure: &Failure, met: &[&Hook], due: bool) -> Option<Cause> {
        let (simulation, says) = (self.simulation, format!("a dry run says: {failure}"));
        if failure.is_conversion() {
            return Some(conversion::cause(simulation, &self.object.resource, Some(failure)));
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
        let all = &simulation.context.hooks().all;
        let hook = met.iter().copied().chain(all).find(|hook| hook.name == name && hook.is_policy() == is_policy);
        if hook.is_some_and(|hook| simulation.is_gone(&hook.configuration)) {
            return None;
        }
        let configuration =
            hook.map_or_else(|| unread_configuration(name, is_policy), |hook| hook.configuration.clone());
        let cause = if is_outage(failure) {
            let backend = hook.map_or(Backend::Up, |hook| Backend::of(simulation, hook.service()));
            let cause = self.unreachable(&configuration, name, &backend);
            if backend.is_lost() { cause } else { cause.because(says) }
        } else {
            // The dry run is made as the caller, and a rule may treat the controller differently.
            self.denied(&configuration, name).because(says).certain_if(due || self.request == ApiCall::UsersDelete)
        };
        Some(match hook {
            Some(_) => cause,
            None => {
                cause.likely().because("the configurations could not be read, so it goes by the name in that message")
            }
        })
    }

    /// What lets the caller through may still refuse a controller.
    pub fn despite_probe(&self, verdict: &mut VerdictBuilder<'_>, met: &[&Hook], due: bool) {
        let namespace = self
            .simulation
            .context
            .namespace_of(self.object)
            .filter(|_| self.request == ApiCall::Sweep && self.object.deletion.is_none());
        let denial =
            namespace.as_deref().and_then(namespace::content_failure).filter(|failure| failure.contains(" denied "));
        for hook in met {
            let why = match denial.filter(|denial| denial.contains(hook.name.as_str())) {
                Some(denial) if due || hook.callers != Callers::Alike => {
                    format!("the namespace reports: {}", clip(denial, 300))
                }
                None if due && hook.callers != Callers::Alike && self.request == ApiCall::Delete => {
                    "its rules depend on who asks".to_owned()
                }
                _ => continue,
            };
            verdict.blame(
                self.denied(&hook.configuration, &hook.name)
                    .likely()
                    .because(why)
                    .because("a dry run passes, but that is made as you"),
            );
        }
    }

    /// With no dry run to go by, a live webhook or policy is a suspect where nothing else explains the wait.
    pub fn without_probe(&self, verdict: &mut VerdictBuilder<'_>, met: &[&Hook], due: bool, why: Unseen) {
        let context = self.simulation.context;
        let third_party = matches!(&self.task.rule, Rule::Release(Hold::Finalizer(name)) if finalizer::is_third_party(self.object, name));
        let namespace = context.namespace_of(self.object);
        let hint = namespace.as_deref().and_then(namespace::content_failure).filter(|_| self.request == ApiCall::Sweep);
        let suspects =
            met.iter().filter(|hook| due && !third_party && hint.is_none_or(|hint| hint.contains(hook.name.as_str())));
        for hook in suspects {
            verdict.blame(
                self.denied(&hook.configuration, &hook.name)
                    .likely()
                    .because("its rules match that request; no dry run could confirm it"),
            );
        }
        if self.request == ApiCall::UsersDelete {
            context.note("no dry run could show whether the delete itself is accepted; a refusal would come at once");
        } else if !met.is_empty() || !context.hooks().unseen.is_empty() {
            verdict.doubt(context.hooks().unseen.iter().cloned().chain([why]));
        }
    }
}

fn unread_configuration(name: &str, is_policy: bool) -> Obj {
    let kind = if is_policy { "ValidatingAdmissionPolicy" } else { "ValidatingWebhookConfiguration" };
    Object::named(&Resource::guessed("admissionregistration.k8s.io/v1", kind, false).into(), None, name).into()
}
