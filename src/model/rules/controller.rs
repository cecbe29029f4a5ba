//! Third-party finalizers: whether the controller that attribution found will let go.

use super::admission::{self, ApiCall};
use crate::api::{Bearer, Depth, Fields, Json, Obj, Type, is_pause_key, prerequisites};
use crate::attribution::{Attribution, Candidate, Controller, health, lease};
use crate::catalogue;
use crate::causes::{Cause, Code, Level, Remedy};
use crate::change::{Change, Command};
use crate::model::{Actor, Effect, Race, Reach, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Reason, Unread, Unseen};
use crate::text::some_of;

pub const FIELDS: &[Fields] = &[Fields(
    Bearer::HELD,
    &[
        "/spec/paused",
        "/spec/suspend",
        "/spec/suspended",
        "/status/conditions",
        "/status/message",
        "/status/nodeRef/name",
        "/status/nodeName",
    ],
)];

pub fn release(verdict: &mut VerdictBuilder<'_>, finalizer: &str, served_as: Option<&str>) {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    verdict.then(Actor::Controller, Effect::Release);
    let (held, unread) = match context.view.whole(verdict.object()) {
        Ok(held) => (held, None),
        Err(unseen) => (verdict.object().clone(), Some(unseen)),
    };
    let attribution = context.attributions.of(context.view, &held, served_as.unwrap_or(finalizer), unread);
    let case = Case { simulation, held: &held, finalizer, attribution: &attribution };
    let candidate = case.chosen();
    let fault = match (&attribution.controller, candidate) {
        (Controller::Pending, _) => None,
        (_, Some(candidate)) => case.fault_of(candidate),
        (Controller::Nobody, _) => Some(case.missing("nothing in the cluster serves")),
        (Controller::LapsedLease(lapsed), _) => Some(case.lapsed(lapsed)),
        (Controller::OutOfSight(reason), _) => {
            verdict.doubt_gaps(&attribution.gaps);
            if attribution.gaps.is_empty() {
                verdict.doubt_gaps(&[Unread::Controller(finalizer.into()).because(Reason::OutOfSight(reason.clone()))]);
            }
            Some(case.unknown(reason))
        }
        (Controller::Outside | Controller::Workloads(_), None) => case.paused().or_else(|| case.lacks_prerequisite()),
    };
    let excused = verdict.excused;
    if let Some(cause) = fault {
        verdict.blame(case.finish(cause, candidate));
    }
    if verdict.is_clear() {
        let wake = if verdict.excused == excused { vec![Change::Nudge.to(&held)] } else { Vec::new() };
        admission::check(verdict, request_for(&held, finalizer), context.is_overdue(&held), wake);
    }
    let distrusted = verdict.is_clear() && (simulation.distrusts)(finalizer);
    if (verdict.is_unexplained() || distrusted) && !matches!(attribution.controller, Controller::Pending) {
        verdict.blame(case.finish(case.not_finishing(candidate), candidate));
    }
}

/// A finalizer that by Kubernetes' own rules nobody removes.
pub fn unserved(verdict: &mut VerdictBuilder<'_>, finalizer: &str, why: &str) {
    let held = verdict.object();
    let cause = Cause::new(Code::ControllerMissing, held, format!("nothing removes the finalizer {finalizer} here"));
    verdict.blame(cause.on_finalizer(finalizer).because(why).remedy(strip(held, finalizer, Level::Force)));
    if verdict.is_clear() {
        admission::check(verdict, ApiCall::Update(Some(finalizer)), false, Vec::new());
    }
    verdict.then(Actor::User, Effect::Release);
}

fn request_for<'a>(held: &Obj, finalizer: &'a str) -> ApiCall<'a> {
    if held.has_spec_finalizer(finalizer) { ApiCall::Finalize } else { ApiCall::Update(Some(finalizer)) }
}

/// Removing a finalizer by hand, with what that leaves behind.
pub fn strip(held: &Obj, finalizer: &str, level: Level) -> Remedy {
    let loss = match catalogue::find(finalizer) {
        Some(entry) => match entry.leaked_by(held) {
            leaks if leaks.is_empty() => entry.loses.clone(),
            leaks => format!("{} ({})", entry.loses, some_of(leaks, 3)),
        },
        None => "its controller's clean-up is skipped, and whatever it made outside the cluster stays".to_owned(),
    };
    Remedy::new(level, "remove the finalizer", vec![Change::RemoveFinalizer(finalizer.into()).to(held)]).losing(loss)
}

struct Case<'c> {
    simulation: &'c Simulation<'c>,
    held: &'c Obj,
    finalizer: &'c str,
    attribution: &'c Attribution,
}

impl<'c> Case<'c> {
    fn candidates(&self) -> &'c [Candidate] {
        match &self.attribution.controller {
            Controller::Workloads(candidates) => candidates,
            _ => &[],
        }
    }

    /// Among equals, a sick one explains a real hang best; otherwise a healthy one gets the benefit of the doubt.
    fn chosen(&self) -> Option<&'c Candidate> {
        let hangs = self.simulation.context.is_overdue(self.held);
        match self.candidates() {
            [only] => Some(only),
            all => all.iter().min_by_key(|candidate| self.fault_of(candidate).is_some() != hangs),
        }
    }

    fn cause(&self, code: Code, summary: String) -> Cause {
        Cause::new(code, self.held, summary).on_finalizer(self.finalizer)
    }

    fn of_controller(&self, code: Code, state: &str) -> Cause {
        self.cause(code, format!("the controller for {} {state}", self.finalizer))
    }

    /// Adds who the controller is and how that is known, and the way out that is always open.
    fn finish(&self, mut cause: Cause, chosen: Option<&Candidate>) -> Cause {
        if let Some(chosen) = chosen {
            let others =
                self.candidates().iter().map(|other| &other.workload).filter(|other| **other != chosen.workload);
            cause.controllers = [&chosen.workload].into_iter().chain(others).cloned().collect();
            let alone = cause.controllers.len() == 1;
            let verb = if alone && chosen.certain { "is" } else { "is probably" };
            cause
                .evidence
                .insert(0, format!("{} {verb} that controller: {}", chosen.workload, chosen.evidence.join("; ")));
            if !alone {
                cause.evidence.insert(1, format!("{} fits as well", some_of(&cause.controllers[1..], 3)));
            }
            cause = cause.certain_if(alone && chosen.certain);
        }
        cause = cause.because_of(self.attribution.evidence.iter().cloned());
        if cause.code != Code::ControllerMissing {
            cause = cause.remedy(strip(self.held, self.finalizer, Level::Override));
        }
        match catalogue::find(self.finalizer).and_then(|entry| Some((&entry.project, entry.way_out.as_ref()?))) {
            Some((project, way_out)) => cause.remedy(Remedy::advice(format!("{project}'s own way out: {way_out}"))),
            None => cause,
        }
    }

    fn missing(&self, start: &str) -> Cause {
        let cause = self.cause(Code::ControllerMissing, format!("{start} the finalizer {}", self.finalizer));
        if self.attribution.looks_like_lock {
            cause.because("it looks like a deliberate lock against deletion").remedy(strip(
                self.held,
                self.finalizer,
                Level::Override,
            ))
        } else {
            cause.remedy(strip(self.held, self.finalizer, Level::Force))
        }
    }

    fn lapsed(&self, lapsed: &Obj) -> Cause {
        self.of_controller(Code::ControllerDown, "has stopped renewing its Lease")
            .because(lease::describe(lapsed, self.simulation.context.view.now()))
            .remedy(Remedy::advice(
                "it may run in the control plane, out of sight: restart it, or ask whoever runs the cluster",
            ))
    }

    fn unknown(&self, reason: &str) -> Cause {
        self.of_controller(Code::ControllerUnknown, "was not found, which does not show that it is gone")
            .likely()
            .because(reason)
            .remedy(Remedy::advice(
                "run this with wider rights, or ask whoever runs the cluster whether that controller exists",
            ))
    }

    fn not_finishing(&self, candidate: Option<&Candidate>) -> Cause {
        let Some(candidate) = candidate else {
            return self
                .of_controller(Code::ControllerNotFinishing, "is alive outside the cluster, and has not let go");
        };
        self.of_controller(Code::ControllerNotFinishing, "runs, and has not let go").remedy(Remedy::manual(
            "find out what it waits for",
            Command::on("logs", &candidate.workload, &["--tail=100"]),
        ))
    }

    fn fault_of(&self, candidate: &Candidate) -> Option<Cause> {
        let (simulation, workload) = (self.simulation, &candidate.workload);
        let pods = health::pods(simulation.context.view, workload);
        let doomed = simulation.is_deleting(workload) || simulation.is_in_deleted_namespace(workload);
        if doomed {
            simulation.name_race(Race::Controller);
            let stopped = if pods.items.is_empty() && pods.unseen.is_some() {
                simulation.schedule == crate::model::Schedule::WorstCase
            } else {
                pods.items.iter().all(|pod| simulation.has_stopped(pod))
            };
            if stopped {
                return Some(self.missing("the deletion takes away the controller that removes"));
            }
        }
        if let Some(down) =
            health::trouble(simulation.context.view, candidate, &pods, simulation.context.is_overdue(self.held))
        {
            let cause = self
                .of_controller(Code::ControllerDown, &down.state)
                .certain_if(down.certain)
                .because_of(down.evidence);
            return Some(cause.remedy(if down.scaled_to_zero && self.candidates().len() == 1 {
                Remedy::new(Level::Force, "scale it up, and let it clean up", vec![Change::ScaleUp.to(workload)])
            } else {
                Remedy::manual("get it running again, and it will clean up", Command::on("describe", workload, &[]))
            }));
        }
        self.forbidden(candidate).or_else(|| self.paused()).or_else(|| self.lacks_prerequisite())
    }

    fn forbidden(&self, candidate: &Candidate) -> Option<Cause> {
        let simulation = self.simulation;
        let (namespace, account) = (candidate.workload.namespace().unwrap_or_default(), &candidate.account);
        let account_goes = || {
            let listed = simulation.context.view.list_at(
                Type::SERVICE_ACCOUNT,
                Some(namespace),
                Filter::Name(account.clone()),
                Depth::Cached,
            );
            listed.items.iter().any(|account| simulation.is_gone(account))
        };
        let why = if candidate.grants.is_empty() {
            if !self.attribution.rights_are_known {
                return None;
            }
            format!("no binding lets its ServiceAccount, {account}, update {}", self.held.resource.qualified())
        } else if candidate.grants.iter().all(|(binding, role)| simulation.is_gone(binding) || simulation.is_gone(role))
            || (simulation.context.settings.reach == Reach::Everywhere && account_goes())
        {
            simulation.name_race(Race::Controller);
            format!("the deletion takes away its ServiceAccount, {account}, or that account's rights")
        } else {
            return None;
        };
        let check = Command::kubectl([
            "auth".to_owned(),
            "can-i".to_owned(),
            "--list".to_owned(),
            format!("--namespace={}", self.held.namespace().unwrap_or(namespace)),
            format!("--as=system:serviceaccount:{namespace}:{account}"),
        ]);
        let cause =
            self.of_controller(Code::ControllerForbidden, "runs, but has lost the right to remove it").because(why);
        Some(cause.remedy(Remedy::manual("restore its role and binding, and it will clean up", check)))
    }

    fn paused(&self) -> Option<Cause> {
        let held = self.held;
        if catalogue::find(self.finalizer).is_some_and(|entry| entry.finishes_when_paused) {
            return None;
        }
        let is_set = |key: &str, value: &str| {
            is_pause_key(key)
                && !value.eq_ignore_ascii_case("false")
                && self.attribution.identity.owns_key(key, &held.resource)
        };
        let annotation = held
            .annotations
            .iter()
            .find(|(key, value)| is_set(key, value))
            .map(|(key, _)| ("annotation", "annotate", key.as_str()));
        let label = held.labels.iter().find(|(key, value)| is_set(key, value)).map(|(key, _)| ("label", "label", key));
        let (mark, resume) = match annotation.or(label) {
            Some((kind, verb, key)) => (format!("the {kind} {key}"), Command::on(verb, held, &[&format!("{key}-")])),
            None => {
                let field =
                    ["paused", "suspend", "suspended"].into_iter().find(|field| held.body()["spec"][field] == true);
                let field = field.filter(|_| !held.resource.is_built_in())?;
                (
                    format!("spec.{field}"),
                    Command::on("patch", held, &["--type=merge", "-p", &format!(r#"{{"spec":{{"{field}":false}}}}"#)]),
                )
            }
        };
        let cause = self.of_controller(Code::ControllerPaused, &format!("skips the object, which is paused by {mark}"));
        Some(cause.likely().remedy(Remedy::manual("ask why it was paused; resuming starts the clean-up", resume)))
    }

    fn lacks_prerequisite(&self) -> Option<Cause> {
        let (simulation, held) = (self.simulation, self.held);
        let named = if held.resource.is_built_in() { Vec::new() } else { prerequisites(held.body()) };
        named.into_iter().find_map(|needed| {
            let namespace = needed.namespace.as_deref().or(held.namespace())?;
            let found = simulation.context.view.list_at(needed.wanted, Some(namespace), Filter::Name(needed.name.as_str().into()), Depth::Metadata);
            let fate = match (found.items.first(), found.unseen) {
                (Some(found), _) if simulation.is_gone(found) => {
                    simulation.name_race(Race::Prerequisite);
                    "is deleted along with it"
                }
                (None, None) => "does not exist",
                (Some(_), _) | (None, Some(Unseen::Pending | Unseen::Gap(_))) => return None,
            };
            let kind = if needed.wanted == Type::SECRET { "Secret" } else { "ServiceAccount" };
            let complaints = held.body().list("/status/conditions").iter().map(|condition| condition.text("/message"));
            let says_so = complaints.into_iter().any(|message| message.contains(&needed.name));
            let cause = self
                .of_controller(Code::PrerequisiteMissing, &format!("needs the {kind} {}, which {fate}", needed.name))
                .certain_if(says_so)
                .because(format!("{} names it, in {namespace}", needed.field))
                .remedy(Remedy::advice(format!("restore the {kind}; a terminating namespace takes no new objects, so there point the spec elsewhere")));
            Some(cause)
        })
    }
}
