//! Quotes the controller's log: what it last said about the blocked object, or before it crashed.
//!
//! A controller repeats one error for as long as it retries, and a structured log line is mostly
//! IDs. So only the message of a line is quoted, and each message once.

use foldhash::HashSet;
use serde_json::Value;

use crate::api::{Json, Obj, pod};
use crate::attribution::health;
use crate::model::{Context, Finding};
use crate::snapshot::{Log, NotAvailable};
use crate::text::{clip, clip_middle};

const MOST_QUOTES: usize = 3;
const QUOTE_LENGTH: usize = 300;

/// Lines from the log of the cause's controller: the last ones before a crash, or else those that
/// name the blocked object.
pub fn log_lines(context: &Context<'_>, finding: &Finding) -> Vec<String> {
    let held = finding.held();
    let Some(controller) = finding.cause.controllers().into_iter().next() else {
        return Vec::new();
    };
    let pods = health::pods(context.view, &controller).items;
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
            last_messages(lines, held)
                .iter()
                .map(|line| format!("{source}: {line}"))
                .collect()
        }
        Err(NotAvailable::Gap(gap)) => {
            context.verbose_note(format!(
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

/// The first container that is no proxy or sidecar by its name, or else the first of all.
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

/// The last few distinct messages, oldest first. Two lines that differ only in words with digits,
/// such as times and request IDs, are one message.
fn last_messages(lines: &[String], held: &Obj) -> Vec<String> {
    let mut seen = HashSet::default();
    let mut is_new = |message: &String| {
        let words = message
            .split_whitespace()
            .filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()));
        seen.insert(words.collect::<String>())
    };
    let newest_first = lines
        .iter()
        .rev()
        .filter(|line| !is_about_namesake(line, held));
    let mut messages: Vec<String> = newest_first
        .map(|line| message_of(line))
        .filter(|message| is_new(message))
        .take(MOST_QUOTES)
        .map(|message| clip_middle(&message, QUOTE_LENGTH))
        .collect();
    messages.reverse();
    messages
}

/// The error or the message of a JSON line, or of the JSON at the end of a line. Otherwise the
/// line.
fn message_of(line: &str) -> String {
    let fields: Option<Value> = line
        .find('{')
        .and_then(|start| serde_json::from_str(&line[start..]).ok());
    let keys = ["/error", "/err", "/msg", "/message"];
    let message = fields
        .as_ref()
        .and_then(|fields| keys.iter().find_map(|key| fields.some_text(key)));
    message.unwrap_or(line).to_owned()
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
