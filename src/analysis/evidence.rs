//! The reason in the controller's own words: conditions, Events, logs and sick descendants.

use foldhash::HashSet;

use super::{Outcome, drain};
use crate::api::{Depth, Json, Obj, Type, pod};
use crate::attribution::health;
use crate::causes::{Certainty, Code, ControllerFault, ControllerState};
use crate::model::{Context, Finding, MessageSource, StatusMessage, event_messages, own_status_messages};
use crate::snapshot::{Log, NotAvailable};
use crate::text::{clip, some_of};

/// Reads are spent on the first object of each distinct cause, and on this many causes.
const MOST_CAUSES: usize = 8;
const MOST_LOGGED_CAUSES: usize = 3;
const MOST_QUOTES: usize = 3;
const MOST_DESCENDANT_PODS: usize = 8;
const QUOTE_LENGTH: usize = 300;

pub fn gather(context: &Context<'_>, outcomes: &mut [Outcome]) {
    let (mut seen, mut logged) = (HashSet::default(), 0);
    for finding in outcomes.iter_mut().flat_map(|outcome| &mut outcome.findings) {
        let (cause, held) = (&finding.cause, finding.held());
        let speaks = cause.data::<ControllerFault>().is_some()
            || matches!(cause.code(), Code::KubeletNotFinishing | Code::ControlPlaneStalled);
        let whole = |object: &Obj| context.view.whole(object).unwrap_or_else(|_| object.clone());
        let mut remarks =
            if speaks && held.deletion.is_some() { own_status_messages(&whole(held)) } else { Vec::new() };
        let is_read = (speaks || cause.code() == Code::InUse) && seen.len() < MOST_CAUSES && seen.insert(cause.key());
        remarks.truncate(MOST_QUOTES + 1);
        if speaks && is_read && held.deletion.is_some() {
            remarks.extend(event_messages(context, held).into_iter().take(MOST_QUOTES));
        }
        let mut lines = quote(held, "the object's", remarks);
        // Why a use does not end is told on the user. A Pod's conditions say nothing of that.
        if !speaks && is_read && !cause.object.is(Type::POD) {
            lines.extend(
                quote(&cause.object, "the user's", own_status_messages(&whole(&cause.object)))
                    .into_iter()
                    .take(MOST_QUOTES),
            );
        }
        if speaks && is_read {
            if held.deletion.is_some() {
                lines.extend(drain::evidence(context, held));
            }
            if cause.code() == Code::ControllerNotFinishing {
                lines.extend(sick_descendants(context, held));
            }
            if context.settings.logs && logged < MOST_LOGGED_CAUSES && !cause.controllers().is_empty() {
                logged += 1;
                lines.extend(log_lines(context, finding));
            }
        }
        let cause = &mut finding.cause;
        if let Some(ControllerFault { ailment: ControllerState::Lacks { name, .. }, .. }) = cause.data()
            && lines.iter().any(|line| line.contains(name))
        {
            cause.certainty = Certainty::Certain;
        }
        cause.quotes.extend(lines);
    }
}

/// What a whole object says of its own trouble.
pub fn conditions(object: &Obj) -> Vec<String> {
    quote(object, "the object's", own_status_messages(object)).into_iter().take(MOST_QUOTES + 1).collect()
}

/// A controller often says one thing in several places, with or without a preamble. It is quoted where it comes first.
fn quote(object: &Obj, whose: &str, remarks: Vec<StatusMessage>) -> Vec<String> {
    let stale = if object.is(Type::NAMESPACE) { ", which may be out of date," } else { "" };
    let (mut said, mut lines): (Vec<String>, _) = (Vec::new(), Vec::new());
    for StatusMessage { place, message } in remarks {
        let repeats = |earlier: &String| {
            *earlier == message
                || earlier.ends_with(&format!(" {message}"))
                || message.ends_with(&format!(" {earlier}"))
        };
        if said.iter().any(repeats) {
            continue;
        }
        let words = clip(&message, QUOTE_LENGTH);
        lines.push(match place {
            MessageSource::Condition(kind) => format!("{whose} condition {kind}{stale} says: {words}"),
            MessageSource::Status => format!("{whose} status says: {words}"),
            MessageSource::Handler(name) => format!("kopf's handler {name} says: {words}"),
            MessageSource::Event { reason, .. } => format!("Event {reason}: {words}"),
        });
        said.push(message);
    }
    lines
}

/// Pods that cannot run, any number of built-in workloads below the held object.
fn sick_descendants(context: &Context<'_>, held: &Obj) -> Option<String> {
    let (view, namespace) = (context.view, held.namespace()?);
    for kind in Type::WORKLOADS.into_iter().chain([Type::REPLICA_SET, Type::JOB, Type::POD]) {
        view.prefetch(kind, Some(namespace), Depth::Cached);
    }
    let ailing = context
        .all_below(held)
        .into_iter()
        .skip(1)
        .filter(|below| below.is(Type::POD))
        .take(MOST_DESCENDANT_PODS)
        .filter_map(|pod| Some(format!("pod/{} is {}", pod.name, pod::ailment(&*view.whole(&pod).ok()?)?)));
    Some(some_of(ailing.collect::<Vec<_>>(), 2))
        .filter(|ailing| !ailing.is_empty())
        .map(|ailing| format!("among its descendants, {ailing}"))
}

fn log_lines(context: &Context<'_>, finding: &Finding) -> Vec<String> {
    let (held, Some(controller)) = (finding.held(), finding.cause.controllers().into_iter().next()) else {
        return Vec::new();
    };
    let pods = health::pods(context.view, &controller).items;
    let crashing = pods.iter().find_map(|pod| {
        Some((pod, pod::failing_container(pod).filter(|container| container.number("/restartCount") > Some(0))?))
    });
    let log = |pod: &Obj, container: &str, naming| Log {
        namespace: pod.namespace.clone().unwrap_or_default(),
        pod: pod.name.clone(),
        container: container.into(),
        naming,
    };
    let logs: Vec<Log> = match crashing {
        Some((pod, container)) => vec![log(pod, container.text("/name"), None)],
        None if held.deletion.is_none() => Vec::new(),
        // Only the leader of a pair has anything to say.
        None => pods
            .iter()
            .filter(|pod| pod::is_ready(pod))
            .take(2)
            .map(|pod| log(pod, main_container(pod), Some(held.name.clone())))
            .collect(),
    };
    let quote = |log: &Log| match context.view.log(log) {
        Ok(lines) => {
            let source =
                if log.naming.is_some() { "the controller logged" } else { "before it crashed, the controller logged" };
            lines.iter().map(|line| format!("{source}: {line}")).collect()
        }
        Err(NotAvailable::Gap(gap)) => {
            context.aside(format!("{} could not be read: {}", gap.what, clip(&gap.why.to_string(), 100)));
            Vec::new()
        }
        Err(NotAvailable::Pending) => Vec::new(),
    };
    logs.iter().flat_map(quote).take(MOST_QUOTES).collect()
}

fn main_container(pod: &Obj) -> &str {
    let names = || pod.body().list("/spec/containers").iter().map(|container| container.text("/name"));
    names().find(|name| !name.contains("proxy") && !name.contains("sidecar")).or(names().next()).unwrap_or_default()
}
