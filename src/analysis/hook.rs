//! Judges the hook that a `helm uninstall` waits for. While Helm waits for a pre-delete hook, no
//! object is Terminating, so only the release's record shows that the uninstall is stuck.

use super::release::Release;
use super::{Outcome, Presence, Question, State, evidence};
use crate::api::release::HelmHook;
use crate::api::{Json, Obj, Time, Type, pod};
use crate::attribution::health;
use crate::causes::{Fault, HookFault, HookProgress};
use crate::model::{Context, Finding, Path};
use crate::snapshot::NotAvailable;
use crate::text::clip;

const MOST_QUOTED_PODS: usize = 2;

/// The outcome for the hook's object. `None` unless Helm started the hook, and the hook has not
/// succeeded.
pub fn judge(
    context: &Context<'_>,
    release: &Release,
    hook: &HelmHook,
    question: Question,
) -> Option<Outcome> {
    let view = context.view;
    let started = Time::from_unix(hook.running_since?);
    let target = release.find(view, &hook.object);
    let unknown = |unseen: NotAvailable| Outcome {
        gaps: unseen.into_gap().into_iter().collect(),
        ..Outcome::new(&target.object, State::Unknown)
    };
    let (object, progress, quotes) = match &target.presence {
        Presence::Unreadable(gap) => return Some(unknown(gap.clone().into())),
        Presence::Gone => (target.object.clone(), HookProgress::Absent, Vec::new()),
        // Helm waits for no other kind.
        Presence::Present if !target.object.is_any(&[Type::JOB, Type::POD]) => return None,
        Presence::Present => match view.whole(&target.object) {
            Ok(object) if has_ended(&object, "Complete", "Succeeded") => return None,
            Ok(object) => {
                let (progress, quotes) = examine(context, &object);
                (object, progress, quotes)
            }
            Err(unseen) => return Some(unknown(unseen)),
        },
    };
    // Prefer the object's creation time: the record's time is from the clock of whoever ran Helm.
    let age = view
        .now()
        .since(object.created.unwrap_or(started).min(view.now()));
    let status = "is a hook that Helm waits for";
    if !context.is_too_long(age)
        && matches!(progress, HookProgress::Unfinished | HookProgress::Absent)
    {
        return Some(Outcome {
            waits: vec![Path::only(&object, status)],
            ..Outcome::new(&object, State::Terminating)
        });
    }
    let fault = HookFault {
        release: release.name.clone(),
        events: hook.events.clone(),
        progress,
        age,
        is_in_the_way: !hook.replaces && progress != HookProgress::Absent,
        uninstall: release.uninstall(),
        uninstall_without_hooks: release.uninstall_with(&["--no-hooks"]),
    };
    // A prediction is never certain: the next uninstall runs the hook again, which may go better.
    let mut cause = fault
        .at(&object)
        .certain_if(question == Question::Diagnosis && progress != HookProgress::Absent);
    cause.quotes = quotes;
    let state = if question == Question::Diagnosis {
        State::Stuck
    } else {
        State::WouldHang
    };
    Some(Outcome {
        findings: vec![Finding::alone(cause, status)],
        ..Outcome::new(&object, state)
    })
}

/// Whether a hook's Job or Pod, read whole, has failed for good.
pub fn has_failed(hook: &Obj) -> bool {
    has_ended(hook, "Failed", "Failed")
}

/// Whether a Job has this condition, or a Pod this phase.
fn has_ended(hook: &Obj, job_condition: &str, pod_phase: &str) -> bool {
    hook.condition(job_condition)
        .is_some_and(|condition| condition.text("/status") == "True")
        || hook.body().text("/status/phase") == pod_phase
}

/// How far a hook's Job or Pod has got, and the quotes that say why it has not succeeded.
fn examine(context: &Context<'_>, hook: &Obj) -> (HookProgress, Vec<String>) {
    let pods = health::pods(context.view, hook);
    if let Some(NotAvailable::Gap(gap)) = &pods.unseen {
        context.note(format!("the hook's Pods could not be read: {}", gap.why));
    }
    let progress = if has_failed(hook) {
        HookProgress::Failed
    } else if pods
        .items
        .iter()
        .any(|pod| pod::failing_container(pod).is_some())
    {
        HookProgress::CannotRun
    } else {
        HookProgress::Unfinished
    };
    let mut quotes: Vec<String> = pods
        .items
        .iter()
        .filter_map(why_pod_cannot_run)
        .take(MOST_QUOTED_PODS)
        .collect();
    if hook.is(Type::JOB) {
        quotes.extend(evidence::conditions(hook));
    }
    // A Job's Events say why it has no Pod, and a Pod's why it does not start.
    let pending = pods
        .items
        .iter()
        .find(|pod| pod.body().text("/status/phase") == "Pending");
    quotes.extend(latest_warning(context, pending.unwrap_or(hook)));
    (progress, quotes)
}

fn why_pod_cannot_run(pod: &Obj) -> Option<String> {
    let message = pod::failing_container(pod)
        .and_then(|container| container.some_text("/state/waiting/message"));
    let message = message
        .map(|message| format!(": {}", clip(message, 300)))
        .unwrap_or_default();
    Some(format!(
        "pod/{} is {}{message}",
        pod.name,
        pod::why_it_cannot_run(pod)?
    ))
}

/// The latest Warning Event about this very object.
fn latest_warning(context: &Context<'_>, object: &Obj) -> Option<String> {
    let events = context.view.events(object).items;
    let mut bodies = events.iter().rev().map(|event| event.body());
    let event = bodies.find(|event| {
        event.text("/type") == "Warning" && event.text("/involvedObject/uid") == object.uid
    })?;
    Some(format!(
        "Event {}: {}",
        event.text("/reason"),
        clip(event.text("/message"), 300)
    ))
}
