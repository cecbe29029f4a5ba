//! Finds which webhook or policy stands in the way of one request, from a dry run and from the webhooks' backends.

use super::Submission;
use super::hooks::{Callers, Hook};
use super::probe::{Probed, probe};
use super::refusal::Refusal;
use crate::api::{Name, Obj, Object, Type};
use crate::causes::{AdmissionFault, Blocked, Call, Cause, Code, Fault, Obstacle, Sign};
use crate::model::rules::requests::Sender;
use crate::model::rules::{conversion, finalizer, ghost, namespace};
use crate::model::{Backend, Simulation, VerdictBuilder};
use crate::snapshot::{Failure, Reason, Unread, Unseen};

/// Webhooks take `matchConditions` without a feature gate from this version on.
const BYPASS_WORKS: u32 = 28;

pub struct Obstruction<'o> {
    pub simulation: &'o Simulation<'o>,
    pub submission: &'o Submission<'o>,
    pub call: Call,
    pub met: &'o [&'o Hook],
}

impl Obstruction<'_> {
    pub fn find(&self, verdict: &mut VerdictBuilder<'_>) {
        let probed = probe(self.simulation.context, &self.blocked(), self.met);
        let refused = if let Probed::Refused(failure) = &probed { self.refusal(failure) } else { None };
        let accused = refused.as_ref().map(|cause| (cause.object.clone(), cause.fault.subject(&cause.object)));
        match refused {
            Some(cause) if self.may_spare_the_sender(&cause) => {
                verdict.doubt_gaps(&[Unread::Exemptions(cause.object).because(Reason::JudgesByCaller)]);
            }
            refused => verdict.blame_any(refused),
        }
        // A dry run shows one blocker at a time, and none that the deletion has yet to bring about.
        let others = self.met.iter().filter(|hook| accused != Some((hook.configuration.clone(), hook.name.clone())));
        verdict.blame_any(others.filter_map(|hook| self.dead_backend(hook, matches!(probed, Probed::Passed))));
        match probed {
            _ if !verdict.is_clear() || verdict.is_excused() => {}
            Probed::Passed if !self.is_callers_own() => self.despite_probe(verdict),
            Probed::Unavailable(unseen @ Unseen::Gap(_)) => self.without_probe(verdict, unseen),
            Probed::Passed | Probed::Refused(_) | Probed::Unavailable(Unseen::Pending) => {}
        }
    }

    /// A dry run is made as the caller, so it shows exactly how the caller's own request fares.
    fn is_callers_own(&self) -> bool {
        self.submission.requests.by == Sender::Caller
    }

    fn may_spare_the_sender(&self, cause: &Cause) -> bool {
        cause.code() == Code::AdmissionDenied
            && !self.is_callers_own()
            && !self.submission.is_overdue
            && self.met.iter().any(|hook| hook.configuration == cause.object && hook.callers == Callers::Controllers)
    }

    fn blocked(&self) -> Blocked {
        Blocked {
            call: self.call,
            object: self.submission.object.clone(),
            finalizer: self.submission.finalizer.map(Name::from),
        }
    }

    fn cause(&self, at: &Obj, obstacle: Obstacle, signs: impl IntoIterator<Item = Sign>) -> Cause {
        AdmissionFault { obstacle, blocked: Some(self.blocked()), signs: signs.into_iter().collect() }.at(at)
    }

    fn suspect(&self, hook: &Hook, signs: impl IntoIterator<Item = Sign>) -> Cause {
        self.cause(&hook.configuration, Obstacle::Denial(hook.name.clone()), signs).likely()
    }

    fn unreachable(&self, webhook: &str, backend: Backend) -> Obstacle {
        let may_bypass = backend.is_lost() && self.simulation.context.view.discovery().is_at_least(BYPASS_WORKS);
        let bypass = may_bypass.then(|| self.submission.wake.clone());
        Obstacle::Unreachable { webhook: webhook.into(), backend: backend.dead(), bypass }
    }

    fn dead_backend(&self, hook: &Hook, probe_passed: bool) -> Option<Cause> {
        let context = self.simulation.context;
        let backend =
            hook.fails_closed.then(|| Backend::of(self.simulation, &hook.service)).filter(Backend::is_dead)?;
        let passed = probe_passed && (self.is_callers_own() || hook.callers == Callers::Alike);
        // An update of a ghost fails before it reaches any webhook, and so shows nothing about them.
        let is_disproved = passed
            && !(self.call == Call::Update && ghost::is_ghost(context, self.submission.object))
            && Backend::of(&Simulation::present(context), &hook.service).is_dead();
        let cause = || self.cause(&hook.configuration, self.unreachable(&hook.name, backend), []);
        (!is_disproved).then(cause).map(|cause| cause.certain_if(passed && !hook.conditional))
    }

    fn refusal(&self, failure: &Failure) -> Option<Cause> {
        let (simulation, object, said) = (self.simulation, self.submission.object, Sign::DryRun(failure.clone()));
        let refusal = Refusal::of(failure);
        let name = match refusal {
            Refusal::Conversion => return conversion::cause(simulation, &object.resource, Some(failure)),
            Refusal::Other => return self.rejection(failure),
            Refusal::Outage(name) | Refusal::Webhook(name) | Refusal::Policy(name) => name,
        };
        let is_policy = matches!(refusal, Refusal::Policy(_));
        let mut hooks = self.met.iter().copied().chain(&simulation.context.hooks().all);
        let hook = hooks.find(|hook| hook.name == name && hook.is_policy() == is_policy);
        if hook.is_some_and(|hook| hook.is_out_of_the_way(simulation, object)) {
            return None;
        }
        let kind = if is_policy { "ValidatingAdmissionPolicy" } else { "ValidatingWebhookConfiguration" };
        let unread = || Object::unread("admissionregistration.k8s.io/v1", kind, name);
        let configuration = hook.map_or_else(unread, |hook| hook.configuration.clone());
        let by_name = hook.is_none().then_some(Sign::NamedInMessage);
        let cause = if matches!(refusal, Refusal::Outage(_)) {
            let backend = hook.map_or(Backend::Up, |hook| Backend::of(simulation, &hook.service));
            let said = (!backend.is_lost()).then_some(said);
            self.cause(&configuration, self.unreachable(name, backend), said.into_iter().chain(by_name))
        } else {
            // A rule may treat the controller differently from the caller.
            self.cause(&configuration, Obstacle::Denial(name.into()), [said].into_iter().chain(by_name))
                .certain_if(self.submission.is_overdue || self.is_callers_own())
        };
        Some(cause.certain_if(hook.is_some()))
    }

    /// A refusal that names no webhook or policy.
    fn rejection(&self, failure: &Failure) -> Option<Cause> {
        let (object, said) = (self.submission.object, Sign::DryRun(failure.clone()));
        // A live object can be refused an update that it would be granted once it is Terminating.
        if object.deletion.is_none() && !self.call.is_delete() {
            return None;
        }
        let spoiler =
            self.met.iter().find(|hook| hook.configuration.is(Type::MUTATING_WEBHOOKS) && failure.status == Some(422));
        Some(match spoiler {
            Some(hook) => self.suspect(hook, [Sign::Spoils, said]),
            None => self.cause(object, Obstacle::Server, [said]),
        })
    }

    /// What the namespace's conditions say of its controller's attempt to delete this object.
    fn namespace_complaint(&self) -> Option<String> {
        let namespace = self.simulation.context.namespace_of(self.submission.object)?;
        namespace::content_failure(&namespace).filter(|_| self.call == Call::DeleteCollection).map(str::to_owned)
    }

    /// What lets the caller through may still refuse a controller.
    fn despite_probe(&self, verdict: &mut VerdictBuilder<'_>) {
        let Submission { object, is_overdue, .. } = self.submission;
        let denial =
            self.namespace_complaint().filter(|complaint| object.deletion.is_none() && complaint.contains(" denied "));
        for hook in self.met {
            let tells_apart = hook.callers != Callers::Alike;
            let sign = match denial.as_ref().filter(|denial| denial.contains(hook.name.as_str())) {
                Some(denial) if *is_overdue || tells_apart => Sign::NamespaceReports(denial.clone()),
                None if *is_overdue && tells_apart && self.call == Call::Delete => Sign::DependsOnCaller,
                _ => continue,
            };
            verdict.blame(self.suspect(hook, [sign, Sign::PassesAsCaller]));
        }
    }

    /// With no dry run to go by, a live webhook or policy is a suspect where nothing else explains the wait.
    fn without_probe(&self, verdict: &mut VerdictBuilder<'_>, why: Unseen) {
        let (context, submission) = (self.simulation.context, self.submission);
        let is_third_party =
            submission.finalizer.is_some_and(|name| finalizer::is_third_party(submission.object, name));
        let complaint = self.namespace_complaint();
        let is_named =
            |hook: &&&Hook| complaint.as_ref().is_none_or(|complaint| complaint.contains(hook.name.as_str()));
        if submission.is_overdue && !is_third_party {
            verdict.blame_any(self.met.iter().filter(is_named).map(|hook| self.suspect(hook, [Sign::RulesMatch])));
        }
        if self.is_callers_own() {
            context.note("no dry run could show whether the delete itself is accepted; a refusal would come at once");
        } else if !self.met.is_empty() || !context.hooks().unseen.is_empty() {
            verdict.doubt(context.hooks().unseen.iter().cloned().chain([why]));
        }
    }
}
