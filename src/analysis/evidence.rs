//! Quotes what the cluster itself says about a cause: conditions, Events, the controller's log, and
//! Pods below the blocked object that cannot run.
//!
//! The model can only say that a Bucket waits for its controller. The Event "bucket is not empty"
//! says why. Events and logs cost requests, so they are read for a limited number of causes.

use foldhash::HashSet;

use super::{Outcome, drain};
use crate::api::{Depth, Name, Obj, Type, pod};
use crate::causes::{Certainty, QuoteSource};
use crate::model::{
    Context, MessageSource, StatusMessage, Written, event_messages, own_status_messages,
    read_controller_log,
};
use crate::text::{clip_middle, some_of};

/// Further reads are made for the first object of each distinct cause, and for at most this many
/// causes.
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
        // A cause in another cluster is quoted from there.
        let (context, blocked) = match &finding.cause.remote {
            Some(remote) => match context.at(&remote.destination) {
                Some(other) => (other, remote.blocked.clone()),
                None => continue,
            },
            None => (context, finding.held().clone()),
        };
        let root = finding.cause.root().clone();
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
            QuoteSource::User if is_first => quotes_of_user(context, &root.object),
            QuoteSource::User => Vec::new(),
            QuoteSource::BlockedObject => quotes_of_blocked(context, &blocked, is_first),
            QuoteSource::WorkingController => {
                let mut lines = quotes_of_blocked(context, &blocked, true);
                if is_first {
                    lines.extend(failing_descendants(context, &blocked));
                }
                lines
            }
        };
        if is_first
            && logs_left > 0
            && let Some(controller) = root.controllers().first()
        {
            logs_left -= 1;
            lines.extend(log_lines(context, &blocked, controller));
        }
        // A missing prerequisite is only a guess, until a quote names it.
        let cause = &mut finding.cause;
        if root
            .fault
            .missing_prerequisite()
            .is_some_and(|name| lines.iter().any(|line| line.contains(name)))
        {
            cause.certainty = Certainty::Certain;
        }
        cause.quotes.extend(lines);
    }
}

/// The object with its body, or as it is if the body cannot be read.
fn whole(context: &Context<'_>, object: &Obj) -> Obj {
    context
        .view
        .whole(object)
        .unwrap_or_else(|_| object.clone())
}

/// The status messages of a Terminating object. `with_events` adds what costs requests: Events, and
/// the state of a drain. A live object gets no quotes, since its status and Events are not about
/// its clean-up.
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
    if with_events {
        lines.extend(drain::evidence(context, blocked));
    }
    lines
}

/// The status messages of an object that still uses the blocked one, which may say why it does. A
/// Pod's conditions never say that.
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

/// The first message about a Terminating object, in a form by which objects can be grouped. Words
/// with a digit, the object's name or its namespace are left out, so that "bucket logs-7 is not
/// empty" and "bucket web-2 is not empty" are the same error.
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

/// Quotes the conditions and status messages that report trouble. The object must have its body.
pub fn conditions(object: &Obj) -> Vec<String> {
    quote(object, "its", own_status_messages(object))
        .into_iter()
        .take(MOST_QUOTES + 1)
        .collect()
}

/// One line for each message. A controller often writes the same message in several places, with or
/// without a prefix, so only the first copy is quoted.
fn quote(object: &Obj, whose: &str, messages: Vec<StatusMessage>) -> Vec<String> {
    let stale = if object.is(Type::NAMESPACE) {
        ", which may be out of date,"
    } else {
        ""
    };
    let mut quoted: Vec<String> = Vec::new();
    let mut lines = Vec::new();
    for StatusMessage {
        place,
        message,
        written,
    } in messages
    {
        let repeats = |earlier: &String| {
            *earlier == message
                || earlier.ends_with(&format!(" {message}"))
                || message.ends_with(&format!(" {earlier}"))
        };
        if quoted.iter().any(repeats) {
            continue;
        }
        let words = clip_middle(&message, QUOTE_LENGTH);
        lines.push(match place {
            MessageSource::Condition(kind) => {
                format!("{whose} condition {kind}{stale} says: {words}")
            }
            MessageSource::Status(field) => format!("{whose} {field} says: {words}"),
            MessageSource::Handler(name) => format!("kopf's handler {name} says: {words}"),
            MessageSource::Event(reason) if written == Written::Earlier => {
                format!("Event {reason}, from before the delete: {words}")
            }
            MessageSource::Event(reason) => format!("Event {reason}: {words}"),
        });
        quoted.push(message);
    }
    lines
}

/// A line about the Pods below `held` that cannot run, through any number of built-in workloads.
fn failing_descendants(context: &Context<'_>, held: &Obj) -> Option<String> {
    let view = context.view;
    let namespace = held.namespace()?;
    for kind in Type::WORKLOADS
        .into_iter()
        .chain([Type::REPLICA_SET, Type::JOB, Type::POD])
    {
        view.prefetch(kind, Some(namespace), Depth::Cached);
    }
    let below = context.all_below(held).into_iter().skip(1);
    let pods = below
        .filter(|object| object.is(Type::POD))
        .take(MOST_DESCENDANT_PODS);
    let describe = |pod: Obj| {
        let whole = view.whole(&pod).ok()?;
        Some(format!(
            "pod/{} is {}",
            pod.name,
            pod::why_it_cannot_run(&whole)?
        ))
    };
    let failing: Vec<String> = pods.filter_map(describe).collect();
    (!failing.is_empty()).then(|| format!("among its descendants, {}", some_of(failing, 2)))
}

/// Quotes the log of the cause's controller.
fn log_lines(context: &Context<'_>, blocked: &Obj, controller: &Obj) -> Vec<String> {
    let log = read_controller_log(context, blocked, controller);
    let source = if log.is_of_crash {
        "before it crashed, the controller logged"
    } else {
        "the controller logged"
    };
    let messages = log.messages.iter();
    messages
        .map(|message| format!("{source}: {message}"))
        .collect()
}
