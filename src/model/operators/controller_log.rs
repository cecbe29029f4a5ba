//! Reads a controller's log: what it last said about the blocked object, or before it crashed.
//!
//! A controller repeats one error for as long as it retries, and a structured log line is mostly
//! IDs. So only the message of a line is taken, and each message once.

use foldhash::HashSet;
use serde_json::Value;

use super::complaints::reports_failure;
use crate::api::{Json, Obj, pod};
use crate::attribution::health;
use crate::catalogue;
use crate::model::Context;
use crate::snapshot::{Log, NotAvailable};
use crate::text::{clip, clip_middle};

const MOST_MESSAGES: usize = 3;
const LONGEST_MESSAGE: usize = 300;

/// The most telling messages of a controller's log, the best first.
pub struct LogMessages {
    pub messages: Vec<String>,
    /// Whether they are the last ones before a crash. Otherwise they name the held object, or say
    /// that the controller was forbidden something.
    pub is_of_crash: bool,
}

pub fn read(context: &Context<'_>, held: &Obj, controller: &Obj) -> LogMessages {
    let pods = health::pods(context.view, controller).items;
    let crashing = pods.iter().find_map(|pod| {
        let container = pod::failing_container(pod)?;
        (container.number("/restartCount") > Some(0)).then_some((pod, container))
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
        // Of two replicas only the leader logs anything, and either may be the leader.
        None => pods
            .iter()
            .filter(|pod| pod::is_ready(pod))
            .take(2)
            .map(|pod| log(pod, container_for(held, pod), Some(held.name.clone())))
            .collect(),
    };
    let lines_of = |log: &Log| match context.view.log(log) {
        Ok(lines) => lines,
        Err(NotAvailable::Gap(gap)) => {
            context.verbose_note(format!(
                "{} could not be read: {}",
                gap.what,
                clip(&gap.why.to_string(), 100)
            ));
            &[]
        }
        Err(NotAvailable::Pending) => &[],
    };
    LogMessages {
        messages: last_messages(logs.iter().flat_map(lines_of), held),
        is_of_crash: crashing.is_some(),
    }
}

/// The container that is named after the program which serves one of the object's finalizers, as a
/// CSI sidecar is. Otherwise the first that is no proxy or sidecar by its name, or the first of
/// all.
fn container_for<'p>(held: &Obj, pod: &'p Obj) -> &'p str {
    let containers = pod.body().list("/spec/containers");
    let names = || containers.iter().map(|container| container.text("/name"));
    let entries = held
        .finalizers
        .iter()
        .filter_map(|name| catalogue::find(name, &held.resource));
    let writers = held
        .managed_fields
        .iter()
        .filter(|writer| !writer.finalizers.is_empty());
    let programs: Vec<&str> = entries
        .flat_map(|entry| entry.workloads.iter().map(String::as_str))
        .chain(writers.map(|writer| writer.manager.as_str()))
        .collect();
    names()
        .find(|name| programs.contains(name))
        .or_else(|| names().find(|name| !name.contains("proxy") && !name.contains("sidecar")))
        .or(names().next())
        .unwrap_or_default()
}

/// The last few distinct messages, failures before the others. Two lines whose errors differ only
/// in words with digits, such as times and request IDs, are one message.
fn last_messages<'l>(
    lines: impl DoubleEndedIterator<Item = &'l String>,
    held: &Obj,
) -> Vec<String> {
    let mut seen = HashSet::default();
    let mut messages = Vec::new();
    for line in lines.rev().filter(|line| !is_about_namesake(line, held)) {
        let (doing, error) = message_and_error(line);
        let words = error.as_ref().unwrap_or(&doing).split_whitespace();
        let general: String = words
            .filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()))
            .collect();
        if seen.insert(general) {
            // controller-runtime logs every failure under that one message.
            let doing =
                Some(doing).filter(|doing| !doing.is_empty() && doing != "Reconciler error");
            let parts: Vec<String> = doing.into_iter().chain(error).collect();
            messages.push(clip_middle(&parts.join(": "), LONGEST_MESSAGE));
        }
    }
    messages.retain(|message| !message.is_empty());
    messages.sort_by_key(|message| !reports_failure(message));
    messages.truncate(MOST_MESSAGES);
    messages
}

/// Takes apart a JSON line, or a line of tab-separated fields that ends in JSON. Any other line is
/// a message with no error.
fn message_and_error(line: &str) -> (String, Option<String>) {
    let structured = line.find('{').and_then(|start| {
        let fields: Value = serde_json::from_str(&line[start..]).ok()?;
        Some((line[..start].trim_end(), fields))
    });
    let Some((before, fields)) = structured else {
        return (line.to_owned(), None);
    };
    let first_of = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| fields.some_text(key))
            .map(str::to_owned)
    };
    let error = first_of(&["/error", "/err"]);
    let in_front = before
        .rsplit('\t')
        .next()
        .filter(|text| !text.is_empty() || error.is_some());
    let message = first_of(&["/note", "/message", "/msg"]).or(in_front.map(str::to_owned));
    (message.unwrap_or_else(|| line.to_owned()), error)
}

/// Whether the line puts the object's name in some namespace, and never in the object's own. That
/// is written `NAMESPACE/NAME`, or with a key `namespace`.
fn is_about_namesake(line: &str, held: &Obj) -> bool {
    let Some(own) = held.namespace() else {
        return false;
    };
    let words: Vec<&str> = line
        .split(|letter: char| !letter.is_alphanumeric() && !"-./".contains(letter))
        .filter(|word| !word.is_empty())
        .collect();
    let has_key = ["namespace=", "namespace\":"]
        .iter()
        .any(|key| line.contains(key));
    let after_key = words
        .windows(2)
        .filter(|pair| has_key && pair[0] == "namespace")
        .map(|pair| pair[1]);
    let qualifiers = words
        .iter()
        .filter_map(|word| word.strip_suffix(held.name.as_str())?.strip_suffix('/'));
    // `KIND/NAME` and a URL's path have no namespace before the name.
    let before_name =
        qualifiers.filter(|word| !word.contains('/') && !held.resource.is_spelt_like(word));
    let namespaces: Vec<&str> = after_key.chain(before_name).collect();
    !namespaces.is_empty() && !namespaces.contains(&own)
}
