//! Finds which webhook or policy blocks one request. There are two kinds of evidence.
//!
//! A dry run gives the server's own answer. But it names only the first hook that refuses, shows
//! only the present, and is sent as the *caller*, the user of this program, while the real *sender*
//! may be a controller. The state of each webhook's backend fills in the rest, such as a webhook
//! whose Pods the deletion is about to take.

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

/// The search for what blocks one request of a submission.
pub struct Obstruction<'o> {
    pub simulation: &'o Simulation<'o>,
    pub submission: &'o Submission<'o>,
    pub call: ApiCall,
    /// The hooks that the request meets, less those that are known to let the sender through.
    pub met: &'o [&'o AdmissionHook],
    /// Who the sender may be, if some hook asks.
    pub users: &'o [KubernetesUser],
}

impl Obstruction<'_> {
    /// Adds the causes and gaps to the verdict.
    pub fn find(&self, verdict: &mut VerdictBuilder<'_>) {
        let probed = probe(
            self.simulation.context,
            &self.submission.blocked(self.call),
            self.met,
        );
        let refused = match &probed {
            Probed::Refused(failure) => self.refusal(verdict, failure),
            Probed::Passed { restored } => self.restored_finalizer(restored),
            Probed::Unavailable(_) => None,
        };
        let blamed = refused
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
        // A dry run names one hook at a time, and none that the deletion has yet to break. So check
        // the backends of the others.
        let is_blamed = |hook: &AdmissionHook| {
            blamed
                .as_ref()
                .is_some_and(|(at, name)| *at == hook.configuration && *name == hook.name)
        };
        let has_passed = matches!(probed, Probed::Passed { .. });
        for hook in self.met.iter().filter(|hook| !is_blamed(hook)) {
            verdict.blame_any(self.dead_backend(hook, has_passed));
        }
        match probed {
            _ if !verdict.is_clear() || verdict.is_marked_unblocked() => {}
            Probed::Passed { .. } if !self.is_sent_by_caller() => self.despite_probe(verdict),
            Probed::Unavailable(unseen @ NotAvailable::Gap(_)) => {
                self.without_probe(verdict, unseen)
            }
            Probed::Passed { .. }
            | Probed::Refused(_)
            | Probed::Unavailable(NotAvailable::Pending) => {}
        }
    }

    /// Whether the caller is also the sender, so that a dry run shows exactly what would happen.
    fn is_sent_by_caller(&self) -> bool {
        self.submission.requests.by == Sender::Caller
    }

    /// Whether the hook that refused the dry run may still let the real sender through, because its
    /// CEL names Kubernetes' own users and nothing shows that it refuses them.
    fn may_spare_the_sender(&self, cause: &Cause) -> bool {
        cause.code().may_depend_on_caller()
            && !self.is_sent_by_caller()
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

    /// A likely cause: this hook probably denies the request.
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

    /// The obstacle of a webhook that cannot be called, with a bypass if one is possible and safe.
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

    /// The cause for a fail-closed webhook whose backend is dead, unless the dry run disproves it.
    fn dead_backend(&self, hook: &AdmissionHook, probe_passed: bool) -> Option<Cause> {
        let context = self.simulation.context;
        if !hook.fails_closed {
            return None;
        }
        let backend = hook.backend(self.simulation);
        if !backend.is_dead() {
            return None;
        }
        let passes_for_sender =
            probe_passed && (self.is_sent_by_caller() || hook.callers == Callers::Alike);
        // An update of an object that is orphaned by its namespace fails before it reaches any
        // webhook, and so shows nothing about them.
        let skips_webhooks = || {
            self.call == ApiCall::Update
                && orphaned_by_namespace::is_orphaned_by_namespace(context, self.submission.object)
        };
        let is_dead_already = || hook.backend(&Simulation::present(context)).is_dead();
        if passes_for_sender && !skips_webhooks() && is_dead_already() {
            return None;
        }
        let obstacle = self.unreachable(&hook.name, backend);
        let cause = self.cause(&hook.configuration, obstacle, []);
        Some(cause.certain_if(passes_for_sender && hook.conditions.is_empty()))
    }

    /// The cause for a refused dry run. `None` if the refusal would not apply to the real request.
    fn refusal(&self, verdict: &mut VerdictBuilder<'_>, failure: &Failure) -> Option<Cause> {
        let simulation = self.simulation;
        let object = self.submission.object;
        let hooks = simulation.context.hooks();
        let refusal = AdmissionRefusal::of(failure);
        let hook = self
            .met
            .iter()
            .copied()
            .chain(&hooks.all)
            .find(|hook| refusal.is_by(hook));
        let configuration = hook
            .map(|hook| hook.configuration.clone())
            .or_else(|| refusal.unread());
        let configuration = match (refusal, configuration) {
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
        // The hook refuses only the caller. That hides what the other hooks would say to the
        // sender.
        if hook.is_some_and(|hook| hook.spares(self.users)) {
            if !self.met.is_empty() {
                verdict.add_known_gaps(&[GapSubject::DryRun(object.resource.clone())
                    .because(GapReason::Failed(failure.clone()))]);
            }
            return None;
        }
        let answer = AdmissionEvidence::DryRun(failure.clone());
        let name = hook.map_or(&configuration.name, |hook| &hook.name);
        let unlisted = hook.is_none().then_some(if hooks.unseen.is_empty() {
            AdmissionEvidence::Unlisted
        } else {
            AdmissionEvidence::NamedInMessage
        });
        let cause = if matches!(refusal, AdmissionRefusal::Outage(_)) {
            let backend = hook.map_or(Backend::Up, |hook| hook.backend(simulation));
            let answer = (!backend.lacks_service()).then_some(answer);
            self.cause(
                &configuration,
                self.unreachable(name, backend),
                answer.into_iter().chain(unlisted),
            )
        } else {
            let broken = matches!(refusal, AdmissionRefusal::Condition(_))
                .then_some(AdmissionEvidence::ConditionFails);
            // A rule may treat the controller differently from the caller.
            self.cause(
                &configuration,
                Obstacle::Denial(name.clone()),
                broken.into_iter().chain([answer]).chain(unlisted),
            )
            .certain_if(self.submission.is_overdue || self.is_sent_by_caller())
        };
        Some(cause.certain_if(hook.is_some()))
    }

    /// The cause for a mutating hook that accepts the removal of a finalizer, and puts the
    /// finalizer back. `restored` has the finalizers that came back in the dry run.
    fn restored_finalizer(&self, restored: &[Name]) -> Option<Cause> {
        let (object, finalizer) = (self.submission.object, self.submission.finalizer?);
        let mutating: Vec<&AdmissionHook> = self
            .met
            .iter()
            .copied()
            .filter(|hook| hook.mutates())
            .collect();
        let hook = mutating.first()?;
        let is_live = object.deletion.is_none();
        let is_undone = restored.iter().any(|name| name == finalizer)
            || (is_live
                && restored_on_live(
                    self.simulation.context,
                    &self.submission.blocked(self.call),
                    self.met,
                ));
        if !is_undone {
            return None;
        }
        let others = mutating
            .iter()
            .skip(1)
            .map(|other| other.name.to_string())
            .collect();
        let cause = self.cause(
            &hook.configuration,
            Obstacle::Denial(hook.name.clone()),
            [AdmissionEvidence::Restores { is_live, others }],
        );
        Some(cause.certain_if(mutating.len() == 1 && !is_live))
    }

    /// The cause for a refusal that names no webhook or policy. If the object was found invalid, a
    /// mutating hook may have made it so. Otherwise the API server itself refuses.
    fn rejection(&self, failure: &Failure) -> Option<Cause> {
        let object = self.submission.object;
        let answer = AdmissionEvidence::DryRun(failure.clone());
        let is_invalid = failure.status == Some(422);
        match self.met.iter().find(|hook| is_invalid && hook.mutates()) {
            Some(mutating) => {
                Some(self.suspect(mutating, [AdmissionEvidence::MakesInvalid, answer]))
            }
            // A live object can be refused an update that it would be granted once it is
            // Terminating.
            None if object.deletion.is_none() && !self.call.is_delete() => None,
            None => Some(self.cause(object, Obstacle::Server, [answer])),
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

    /// After a dry run that passed: blames hooks that let the caller through, but seem to refuse
    /// the controller that sends the real request.
    fn despite_probe(&self, verdict: &mut VerdictBuilder<'_>) {
        let Submission {
            object, is_overdue, ..
        } = self.submission;
        let denial = self
            .namespace_complaint()
            .filter(|complaint| object.deletion.is_none() && complaint.contains(" denied "));
        for hook in self.met {
            let depends_on_sender = hook.callers != Callers::Alike;
            let sign = match denial
                .as_ref()
                .filter(|denial| denial.contains(hook.name.as_str()))
            {
                Some(denial) if *is_overdue || depends_on_sender => {
                    AdmissionEvidence::NamespaceReports(denial.clone())
                }
                _ if depends_on_sender && hook.refuses(self.users) => {
                    AdmissionEvidence::RefusesSender
                }
                None if *is_overdue && depends_on_sender && self.call == ApiCall::Delete => {
                    AdmissionEvidence::DependsOnCaller
                }
                _ => continue,
            };
            verdict.blame(self.suspect(hook, [sign, AdmissionEvidence::PassesAsCaller]));
        }
    }

    /// When no dry run could be made: suspects each hook that the request meets, if the request is
    /// overdue and nothing else explains that.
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
        if context.settings.is_offline {
            // What the manifests cannot show is assumed to be healthy.
        } else if self.is_sent_by_caller() && self.call.is_delete() {
            context.verbose_note(
                "could not test the delete with a dry run; \
                 if it is refused, you will see the error at once",
            );
        } else if !self.met.is_empty() || !context.hooks().unseen.is_empty() {
            verdict.add_gaps(context.hooks().unseen.iter().cloned().chain([why]));
        }
    }
}
