//! The reason in the controller's own words: conditions, Events, logs and sick descendants.

use foldhash::HashSet;

use super::{Outcome, drain};
use crate::api::{Depth, Json, Name, Obj, Type, pod};
use crate::attribution::health;
use crate::causes::{Certainty, QuoteSource};
use crate::model::{
    Context, Finding, MessageSource, StatusMessage, event_messages, own_status_messages,
};
use crate::snapshot::{Log, NotAvailable};
use crate::text::{clip, some_of};

/// Reads are spent on the first object of each distinct cause, and on this many causes.
const MOST_CAUSES: usize = 8;
const MOST_LOGGED_CAUSES: usize = 3;
const MOST_QUOTES: usize = 3;
const MOST_DESCENDANT_PODS: usize = 8;
const QUOTE_LENGTH: usize = 300;

/// Adds to each cause what the cluster itself says about it.
pub fn gather(context: &Context<'_>, outcomes: &mut [Outcome]) {
    let mut seen = HashSet::default();
    let mut logs_left = if context.settings.logs {
        MOST_LOGGED_CAUSES
    } else {
        0
    };
    for finding in outcomes
        .iter_mut()
        .flat_map(|outcome| &mut outcome.findings)
    {
        let blocked = finding.held().clone();
        let source = finding.cause.code().quotes();
        if source == QuoteSource::WorkingController {
            finding.cause.error = error_of(context, &blocked);
        }
        // Only the first object of each cause is worth further requests.
        let is_first = source != QuoteSource::Nobody
            && seen.len() < MOST_CAUSES
            && seen.insert(finding.cause.key());
        let mut lines = match source {
            QuoteSource::Nobody => Vec::new(),
            QuoteSource::User if is_first => quotes_of_user(context, &finding.cause.object),
            QuoteSource::User => Vec::new(),
            QuoteSource::BlockedObject => quotes_of_blocked(context, &blocked, is_first),
            QuoteSource::WorkingController => {
                let mut lines = quotes_of_blocked(context, &blocked, true);
                lines.extend(
                    is_first
                        .then(|| sick_descendants(context, &blocked))
                        .flatten(),
                );
                lines
            }
        };
        if is_first && logs_left > 0 && !finding.cause.controllers().is_empty() {
            logs_left -= 1;
            lines.extend(log_lines(context, finding));
        }
        let cause = &mut finding.cause;
        if cause
            .fault
            .missing_prerequisite()
            .is_some_and(|name| lines.iter().any(|line| line.contains(name)))
        {
            cause.certainty = Certainty::Certain;
        }
        cause.quotes.extend(lines);
    }
}

fn whole(context: &Context<'_>, object: &Obj) -> Obj {
    context
        .view
        .whole(object)
        .unwrap_or_else(|_| object.clone())
}

/// Until an object is deleted, its status and Events are about something else than its clean-up.
fn quotes_of_blocked(context: &Context<'_>, blocked: &Obj, with_events: bool) -> Vec<String> {
    if blocked.deletion.is_none() {
        return Vec::new();
    }
    let mut messages = own_status_messages(&whole(context, blocked));
    messages.truncate(MOST_QUOTES + 1);
    if with_events {
        messages.extend(
            event_messages(context, blocked)
                .into_iter()
                .take(MOST_QUOTES),
        );
    }
    let mut lines = quote(blocked, "its", messages);
    lines.extend(
        with_events
            .then(|| drain::evidence(context, blocked))
            .into_iter()
            .flatten(),
    );
    lines
}

/// The object that uses another may say why it still does. A Pod's conditions say nothing of that.
fn quotes_of_user(context: &Context<'_>, user: &Obj) -> Vec<String> {
    if user.is(Type::POD) {
        return Vec::new();
    }
    let mut lines = quote(
        user,
        &format!("{}'s", user.name),
        own_status_messages(&whole(context, user)),
    );
    lines.truncate(MOST_QUOTES);
    lines
}

/// The first thing that a controller says of a Terminating object. Words with the object's name or
/// a digit are left out, so that "bucket logs-7 is not empty" and "bucket web-2 is not empty" are
/// the same error.
fn error_of(context: &Context<'_>, blocked: &Obj) -> Option<Name> {
    blocked.deletion?;
    let from_status = own_status_messages(&whole(context, blocked))
        .into_iter()
        .next();
    let first = from_status.or_else(|| event_messages(context, blocked).into_iter().next())?;
    let is_particular = |word: &str| {
        let parts = word.split(|letter: char| !letter.is_alphanumeric() && !"-.".contains(letter));
        word.contains(|letter: char| letter.is_ascii_digit())
            || parts
                .map(|part| part.trim_end_matches('.'))
                .any(|part| part == blocked.name || Some(part) == blocked.namespace())
    };
    let general: Vec<&str> = first
        .message
        .split_whitespace()
        .filter(|word| !is_particular(word))
        .collect();
    Some(general.join(" ").into())
}

/// What a whole object says of its own trouble.
pub fn conditions(object: &Obj) -> Vec<String> {
    quote(object, "its", own_status_messages(object))
        .into_iter()
        .take(MOST_QUOTES + 1)
        .collect()
}

/// A controller often says one thing in several places, with or without a preamble. It is quoted
/// where it comes first.
fn quote(object: &Obj, whose: &str, remarks: Vec<StatusMessage>) -> Vec<String> {
    let stale = if object.is(Type::NAMESPACE) {
        ", which may be out of date,"
    } else {
        ""
    };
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
            MessageSource::Condition(kind) => {
                format!("{whose} condition {kind}{stale} says: {words}")
            }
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
    for kind in Type::WORKLOADS
        .into_iter()
        .chain([Type::REPLICA_SET, Type::JOB, Type::POD])
    {
        view.prefetch(kind, Some(namespace), Depth::Cached);
    }
    let ailing = context
        .all_below(held)
        .into_iter()
        .skip(1)
        .filter(|below| below.is(Type::POD))
        .take(MOST_DESCENDANT_PODS)
        .filter_map(|pod| {
            Some(format!(
                "pod/{} is {}",
                pod.name,
                pod::ailment(&*view.whole(&pod).ok()?)?
            ))
        });
    Some(some_of(ailing.collect::<Vec<_>>(), 2))
        .filter(|ailing| !ailing.is_empty())
        .map(|ailing| format!("among its descendants, {ailing}"))
}

fn log_lines(context: &Context<'_>, finding: &Finding) -> Vec<String> {
    let (held, Some(controller)) = (
        finding.held(),
        finding.cause.controllers().into_iter().next(),
    ) else {
        return Vec::new();
    };
    let pods = health::pods(context.view, &controller).items;
    let crashing = pods.iter().find_map(|pod| {
        Some((
            pod,
            pod::failing_container(pod)
                .filter(|container| container.number("/restartCount") > Some(0))?,
        ))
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
            let source = if log.naming.is_some() {
                "the controller logged"
            } else {
                "before it crashed, the controller logged"
            };
            lines
                .iter()
                .map(|line| format!("{source}: {line}"))
                .collect()
        }
        Err(NotAvailable::Gap(gap)) => {
            context.aside(format!(
                "{} could not be read: {}",
                gap.what,
                clip(&gap.why.to_string(), 100)
            ));
            Vec::new()
        }
        Err(NotAvailable::Pending) => Vec::new(),
    };
    logs.iter().flat_map(quote).take(MOST_QUOTES).collect()
}

fn main_container(pod: &Obj) -> &str {
    let names = || {
        pod.body()
            .list("/spec/containers")
            .iter()
            .map(|container| container.text("/name"))
    };
    names()
        .find(|name| !name.contains("proxy") && !name.contains("sidecar"))
        .or(names().next())
        .unwrap_or_default()
}
