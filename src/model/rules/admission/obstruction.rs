//! Finds which webhook or policy stands in the way of one request, from a dry run and from the
//! webhooks' backends.

use super::Submission;
use super::callers::KubernetesUser;
use super::hooks::{AdmissionHook, Callers};
use super::probe::{Probed, probe, restored_on_live};
use super::refusal::AdmissionRefusal;
use crate::api::{Name, Obj};
use crate::causes::{AdmissionEvidence, AdmissionFault, ApiCall, Cause, Fault, Obstacle};
use crate::model::rules::backend::Backend;
use crate::model::rules::requests::Sender;
use crate::model::rules::{conversion, finalizer, namespace, orphaned_by_namespace};
use crate::model::versions::Since;
use crate::model::{Simulation, VerdictBuilder};
use crate::snapshot::{Failure, GapReason, GapSubject, NotAvailable};

pub struct Obstruction<'o> {
    pub simulation: &'o Simulation<'o>,
    pub submission: &'o Submission<'o>,
    pub call: ApiCall,
    pub met: &'o [&'o AdmissionHook],
    /// Who the sender may be, if some hook asks.
    pub users: &'o [KubernetesUser],
}

impl Obstruction<'_> {
    pub fn find(&self, verdict: &mut VerdictBuilder<'_>) {
        let probed = probe(
            self.simulation.context,
            &self.submission.blocked(self.call),
            self.met,
        );
        let refused = match &probed {
            Probed::Refused(failure) => self.refusal(verdict, failure),
            Probed::Passed { restored } => self.undoing(restored),
            Probed::Unavailable(_) => None,
        };
        let accused = refused
            .as_ref()
            .map(|cause| (cause.object.clone(), cause.fault.subject(&cause.object)));
        match refused {
            Some(cause) if self.may_spare_the_sender(&cause) => {
                verdict.add_known_gaps(&[
                    GapSubject::Exemptions(cause.object).because(GapReason::JudgesByCaller)
                ]);
            }
            refused => verdict.blame_any(refused),
        }
        // A dry run shows one blocker at a time, and none that the deletion has yet to bring about.
        let is_accused = |hook: &AdmissionHook| {
            accused
                .as_ref()
                .is_some_and(|(at, name)| *at == hook.configuration && *name == hook.name)
        };
        let others = self.met.iter().filter(|hook| !is_accused(hook));
        verdict.blame_any(
            others.filter_map(|hook| {
                self.dead_backend(hook, matches!(probed, Probed::Passed { .. }))
            }),
        );
        match probed {
            _ if !verdict.is_clear() || verdict.is_excused() => {}
            Probed::Passed { .. } if !self.is_callers_own() => self.despite_probe(verdict),
            Probed::Unavailable(unseen @ NotAvailable::Gap(_)) => {
                self.without_probe(verdict, unseen)
            }
            Probed::Passed { .. }
            | Probed::Refused(_)
            | Probed::Unavailable(NotAvailable::Pending) => {}
        }
    }

    /// A dry run is made as the caller, so it shows exactly how the caller's own request fares.
    fn is_callers_own(&self) -> bool {
        self.submission.requests.by == Sender::Caller
    }

    fn may_spare_the_sender(&self, cause: &Cause) -> bool {
        cause.code().may_depend_on_caller()
            && !self.is_callers_own()
            && !self.submission.is_overdue
            && self.met.iter().any(|hook| {
                hook.configuration == cause.object
                    && hook.callers == Callers::Controllers
                    && !hook.refuses(self.users)
            })
    }

    fn cause(
        &self,
        at: &Obj,
        obstacle: Obstacle,
        signs: impl IntoIterator<Item = AdmissionEvidence>,
    ) -> Cause {
        AdmissionFault {
            obstacle,
            blocked: Some(self.submission.blocked(self.call)),
            signs: signs.into_iter().collect(),
        }
        .at(at)
    }

    fn suspect(
        &self,
        hook: &AdmissionHook,
        signs: impl IntoIterator<Item = AdmissionEvidence>,
    ) -> Cause {
        self.cause(
            &hook.configuration,
            Obstacle::Denial(hook.name.clone()),
            signs,
        )
        .likely()
    }

    fn unreachable(&self, webhook: &str, backend: Backend) -> Obstacle {
        let may_bypass = backend.is_lost()
            && !self.submission.stays
            && self.simulation.context.has(Since::MATCH_CONDITIONS);
        let bypass = may_bypass.then(|| self.submission.wake.clone());
        Obstacle::Unreachable {
            webhook: webhook.into(),
            backend: backend.dead(),
            bypass,
        }
    }

    fn dead_backend(&self, hook: &AdmissionHook, probe_passed: bool) -> Option<Cause> {
        let context = self.simulation.context;
        let backend = hook
            .fails_closed
            .then(|| hook.backend(self.simulation))
            .filter(Backend::is_dead)?;
        let passed = probe_passed && (self.is_callers_own() || hook.callers == Callers::Alike);
        // An update of a ghost fails before it reaches any webhook, and so shows nothing about
        // them.
        let is_disproved = passed
            && !(self.call == ApiCall::Update
                && orphaned_by_namespace::is_orphaned_by_namespace(
                    context,
                    self.submission.object,
                ))
            && hook.backend(&Simulation::present(context)).is_dead();
        let cause = || {
            self.cause(
                &hook.configuration,
                self.unreachable(&hook.name, backend),
                [],
            )
        };
        (!is_disproved)
            .then(cause)
            .map(|cause| cause.certain_if(passed && hook.conditions.is_empty()))
    }

    fn refusal(&self, verdict: &mut VerdictBuilder<'_>, failure: &Failure) -> Option<Cause> {
        let (simulation, object, said) = (
            self.simulation,
            self.submission.object,
            AdmissionEvidence::DryRun(failure.clone()),
        );
        let (refusal, hooks) = (AdmissionRefusal::of(failure), simulation.context.hooks());
        let hook = self
            .met
            .iter()
            .copied()
            .chain(&hooks.all)
            .find(|hook| refusal.is_by(hook));
        let configuration = match (
            refusal,
            hook.map(|hook| hook.configuration.clone())
                .or_else(|| refusal.unread()),
        ) {
            (AdmissionRefusal::Conversion, _) => {
                return conversion::cause(simulation, &object.resource, Some(failure));
            }
            (AdmissionRefusal::NoNamespace, _) => {
                return orphaned_by_namespace::cause(
                    simulation,
                    object,
                    None,
                    &self.submission.wake,
                );
            }
            (_, None) => return self.rejection(failure),
            (_, Some(configuration)) => configuration,
        };
        if hook.is_some_and(|hook| hook.is_out_of_the_way(simulation, object)) {
            return None;
        }
        // It stops only the caller, and so hides what the other hooks would say to the sender.
        if hook.is_some_and(|hook| hook.spares(self.users)) {
            if !self.met.is_empty() {
                verdict.add_known_gaps(&[GapSubject::DryRun(object.resource.clone())
                    .because(GapReason::Failed(failure.clone()))]);
            }
            return None;
        }
        let name = hook.map_or(&configuration.name, |hook| &hook.name);
        let unlisted = hook.is_none().then_some(if hooks.unseen.is_empty() {
            AdmissionEvidence::Unlisted
        } else {
            AdmissionEvidence::NamedInMessage
        });
        let cause = if matches!(refusal, AdmissionRefusal::Outage(_)) {
            let backend = hook.map_or(Backend::Up, |hook| hook.backend(simulation));
            let said = (!backend.lacks_service()).then_some(said);
            self.cause(
                &configuration,
                self.unreachable(name, backend),
                said.into_iter().chain(unlisted),
            )
        } else {
            let broken = matches!(refusal, AdmissionRefusal::Condition(_))
                .then_some(AdmissionEvidence::ConditionFails);
            // A rule may treat the controller differently from the caller.
            self.cause(
                &configuration,
                Obstacle::Denial(name.clone()),
                broken.into_iter().chain([said]).chain(unlisted),
            )
            .certain_if(self.submission.is_overdue || self.is_callers_own())
        };
        Some(cause.certain_if(hook.is_some()))
    }

    /// A mutating hook can answer the removal of a finalizer with success, and put the finalizer
    /// back.
    fn undoing(&self, restored: &[Name]) -> Option<Cause> {
        let (object, finalizer) = (self.submission.object, self.submission.finalizer?);
        let mutating: Vec<&AdmissionHook> = self
            .met
            .iter()
            .copied()
            .filter(|hook| hook.mutates())
            .collect();
        let (hook, is_live) = (mutating.first()?, object.deletion.is_none());
        let is_undone = restored.iter().any(|name| name == finalizer)
            || (is_live
                && restored_on_live(
                    self.simulation.context,
                    &self.submission.blocked(self.call),
                    self.met,
                ));
        let others = mutating
            .iter()
            .skip(1)
            .map(|other| other.name.to_string())
            .collect();
        let cause = || {
            self.cause(
                &hook.configuration,
                Obstacle::Denial(hook.name.clone()),
                [AdmissionEvidence::Restores { is_live, others }],
            )
        };
        is_undone
            .then(cause)
            .map(|cause| cause.certain_if(mutating.len() == 1 && !is_live))
    }

    /// A refusal that names no webhook or policy.
    fn rejection(&self, failure: &Failure) -> Option<Cause> {
        let (object, said) = (
            self.submission.object,
            AdmissionEvidence::DryRun(failure.clone()),
        );
        match self
            .met
            .iter()
            .find(|hook| hook.mutates() && failure.status == Some(422))
        {
            Some(spoiler) => Some(self.suspect(spoiler, [AdmissionEvidence::Spoils, said])),
            // A live object can be refused an update that it would be granted once it is
            // Terminating.
            None if object.deletion.is_none() && !self.call.is_delete() => None,
            None => Some(self.cause(object, Obstacle::Server, [said])),
        }
    }

    /// What the namespace's conditions say of its controller's attempt to delete this object.
    fn namespace_complaint(&self) -> Option<String> {
        let namespace = self
            .simulation
            .context
            .namespace_of(self.submission.object)?;
        namespace::content_failure(&namespace)
            .filter(|_| self.call == ApiCall::DeleteCollection)
            .map(str::to_owned)
    }

    /// What lets the caller through may still refuse a controller.
    fn despite_probe(&self, verdict: &mut VerdictBuilder<'_>) {
        let Submission {
            object, is_overdue, ..
        } = self.submission;
        let denial = self
            .namespace_complaint()
            .filter(|complaint| object.deletion.is_none() && complaint.contains(" denied "));
        for hook in self.met {
            let tells_apart = hook.callers != Callers::Alike;
            let sign = match denial
                .as_ref()
                .filter(|denial| denial.contains(hook.name.as_str()))
            {
                Some(denial) if *is_overdue || tells_apart => {
                    AdmissionEvidence::NamespaceReports(denial.clone())
                }
                _ if tells_apart && hook.refuses(self.users) => AdmissionEvidence::RefusesSender,
                None if *is_overdue && tells_apart && self.call == ApiCall::Delete => {
                    AdmissionEvidence::DependsOnCaller
                }
                _ => continue,
            };
            verdict.blame(self.suspect(hook, [sign, AdmissionEvidence::PassesAsCaller]));
        }
    }

    /// With no dry run to go by, a live webhook or policy is a suspect where nothing else explains
    /// the wait.
    fn without_probe(&self, verdict: &mut VerdictBuilder<'_>, why: NotAvailable) {
        let (context, submission) = (self.simulation.context, self.submission);
        let is_third_party = submission
            .finalizer
            .is_some_and(|name| finalizer::is_third_party(submission.object, name));
        let complaint = self.namespace_complaint();
        let is_named = |hook: &&&AdmissionHook| {
            complaint
                .as_ref()
                .is_none_or(|complaint| complaint.contains(hook.name.as_str()))
        };
        if submission.is_overdue && !is_third_party {
            verdict.blame_any(
                self.met
                    .iter()
                    .filter(is_named)
                    .map(|hook| self.suspect(hook, [AdmissionEvidence::RulesMatch])),
            );
        }
        if self.is_callers_own() && self.call.is_delete() {
            context.aside("no dry run could show whether the delete itself is accepted; a refusal would come at once");
        } else if !self.met.is_empty() || !context.hooks().unseen.is_empty() {
            verdict.add_gaps(context.hooks().unseen.iter().cloned().chain([why]));
        }
    }
}
