//! Draws conclusions from what a controller says about a Terminating object.
//!
//! If a controller says `secrets "db" not found`, or `waiting for Backup/nightly`, that object is
//! looked up. If it really is absent, the cause is `prerequisite-missing`. A message is never taken
//! at its word alone.

use std::sync::Arc;

use super::controller_log;
use super::status_messages::{StatusMessage, Written, messages_about_deletion};
use crate::api::{Depth, Obj, Resource, is_object_name, referenced_names};
use crate::causes::ControllerState;
use crate::model::Context;
use crate::snapshot::{Filter, Query, View};
use crate::text::has_name;

/// How many names in the messages about one object are looked up. Each look-up costs requests.
const MAX_LOOKUPS: usize = 3;

const MOST_LOGS: usize = 3;

/// Parts of a message that says that something went wrong, and not merely what is being done.
const FAILURE_WORDS: [&str; 14] = [
    "fail",
    "error",
    "cannot",
    "can't",
    "could not",
    "unable",
    "denied",
    "refused",
    "forbidden",
    "invalid",
    "timeout",
    "timed out",
    "blocked",
    "not empty",
];

/// Parts of a message that says that the deletion waits for something.
const WAITING_WORDS: [&str; 6] = ["wait", "blocked", "still", "in use", "depend", "referenced"];

/// What a controller says about one object.
pub struct Complaints(Vec<Complaint>);

struct Complaint {
    message: String,
    written: Written,
}

impl Complaints {
    /// `held` must have been read in full. A live object has none, since its status is not about a
    /// clean-up.
    pub fn about(context: &Context<'_>, held: &Obj) -> Self {
        if held.deletion.is_none() {
            return Self(Vec::new());
        }
        let messages = messages_about_deletion(context, held).into_iter();
        Self(
            messages
                .map(
                    |StatusMessage {
                         message, written, ..
                     }| Complaint { message, written },
                )
                .collect(),
        )
    }

    /// Adds the last messages of the controller's log. A log costs a request, so that is done only
    /// for the first few objects of a pass.
    pub fn with_log(mut self, context: &Context<'_>, held: &Obj, controller: &Obj) -> Self {
        let mut logged = context.looked_up_in_logs.borrow_mut();
        let may_be_read = context.settings.logs
            && context.is_overdue(held)
            && (logged.len() < MOST_LOGS || logged.contains(held));
        if may_be_read {
            logged.insert(held.clone());
            let messages = controller_log::read(context, held, controller).messages;
            self.0.extend(messages.into_iter().map(|message| Complaint {
                message,
                written: Written::Undated,
            }));
        }
        self
    }

    /// Whether the controller has reported a failure since the deletion was requested.
    pub fn has_fresh_failure(&self) -> bool {
        let mut fresh = self
            .0
            .iter()
            .filter(|said| said.written == Written::SinceDeletion);
        fresh.any(|said| reports_failure(&said.message))
    }

    /// Whether some message has this name as a whole word.
    pub fn names(&self, name: &str) -> bool {
        self.0.iter().any(|said| has_name(&said.message, name))
    }

    /// Whether some message contains one of these words, which are in lower case.
    pub fn speak_of(&self, words: &[&str]) -> bool {
        self.0.iter().any(|said| has_any(&said.message, words))
    }

    /// Whether some message says that the deletion waits, and has this name as a whole word.
    pub fn wait_for(&self, name: &str) -> bool {
        self.waiting_messages()
            .any(|message| has_name(message, name))
    }

    fn waiting_messages(&self) -> impl Iterator<Item = &str> {
        let current = self
            .0
            .iter()
            .filter(|said| said.written != Written::Earlier);
        current
            .map(|said| said.message.as_str())
            .filter(|message| has_any(message, &WAITING_WORDS))
    }

    /// Finds `TYPE "NAME" not found`. Reports that object as missing only if it exists neither in
    /// the held object's namespace nor in the controller's.
    pub fn missing_prerequisite(
        &self,
        view: &View<'_>,
        held: &Obj,
        controller: Option<&Obj>,
    ) -> Option<ControllerState> {
        let mut namespaces = vec![held.namespace()];
        namespaces.extend(controller.map(|workload| workload.namespace()));
        let named = self.0.iter().flat_map(|said| not_found(&said.message));
        named.take(MAX_LOOKUPS).find_map(|(type_name, written)| {
            let resource = *view.discovery().meanings(type_name).first()?;
            let (namespaces, name) = match written.split_once('/') {
                Some((namespace, name)) => (vec![Some(namespace)], name),
                None => (namespaces.clone(), written),
            };
            let is_missing = namespaces
                .iter()
                .all(|namespace| is_absent(view, resource, *namespace, name));
            let namespace = namespaces.first()?.filter(|_| resource.namespaced);
            is_missing.then(|| ControllerState::Lacks {
                kind: resource.kind.clone(),
                name: name.to_owned(),
                namespace: namespace.unwrap_or_default().to_owned(),
                field: "the controller's error message".to_owned(),
                goes_with_it: false,
            })
        })
    }

    /// Finds a complaint with no name in it, such as "ingress class not found". The spec has the
    /// name, under a key for that kind.
    pub fn missing_reference(&self, view: &View<'_>, held: &Obj) -> Option<ControllerState> {
        let letters = |text: &str| {
            text.chars()
                .filter(char::is_ascii_alphabetic)
                .collect::<String>()
                .to_lowercase()
        };
        let said: Vec<String> = self.0.iter().map(|said| letters(&said.message)).collect();
        let complained_of =
            referenced_names(held.body())
                .into_iter()
                .filter_map(|(pointer, name)| {
                    let key = letters(pointer.trim_end_matches("/name").rsplit('/').next()?);
                    let kind = key.strip_suffix("ref").or(key.strip_suffix("name"))?;
                    let says_so = |message: &String| {
                        ["notfound", "doesnotexist"]
                            .iter()
                            .any(|end| message.contains(&format!("{kind}{end}")))
                    };
                    let resource = *view
                        .discovery()
                        .meanings(kind)
                        .first()
                        .filter(|_| said.iter().any(says_so))?;
                    Some((resource, pointer, name))
                });
        let (resource, pointer, name) = complained_of
            .take(MAX_LOOKUPS)
            .find(|(resource, _, name)| is_absent(view, resource, None, name))?;
        Some(ControllerState::Lacks {
            kind: resource.kind.clone(),
            name,
            namespace: String::new(),
            field: pointer[1..].replace('/', "."),
            goes_with_it: false,
        })
    }

    /// An object that the controller says it waits for, and that is in no namespace.
    pub fn awaited_in_vain(&self, view: &View<'_>, held: &Obj) -> Option<ControllerState> {
        let named = self.waiting_messages().flat_map(typed_names);
        let with_types = named.filter_map(|(type_name, name)| {
            let mut types = view.discovery().meanings(type_name);
            // In lower case, `role "a"` or `service "b"` may be a thing in a database or a cloud.
            let is_kubectls_form = self.speak_of(&[&format!("{type_name}/{name}")]);
            types.retain(|resource| {
                resource.kind == type_name
                    || (is_kubectls_form && resource.is_spelt_like(type_name))
            });
            // The held object's own kind may stand for the thing in a cloud, by its name there.
            let is_other_type = !types.is_empty()
                && !types
                    .iter()
                    .any(|resource| resource.same_type(&held.resource));
            is_other_type.then_some((types, name))
        });
        with_types.take(MAX_LOOKUPS).find_map(|(types, name)| {
            let is_gone = types
                .iter()
                .all(|resource| is_absent(view, resource, None, name));
            let kind = &types.first()?.kind;
            is_gone.then(|| ControllerState::WaitsInVain {
                awaited: format!("the {kind} {name}"),
                grounds: "the controller says that it waits for that object".to_owned(),
                is_proven: false,
            })
        })
    }
}

pub fn reports_failure(message: &str) -> bool {
    has_any(message, &FAILURE_WORDS)
}

fn has_any(message: &str, words: &[&str]) -> bool {
    let message = message.to_lowercase();
    words.iter().any(|word| message.contains(word))
}

/// Whether a complete read finds no such object. With no namespace, it reads all of them.
fn is_absent(
    view: &View<'_>,
    resource: &Arc<Resource>,
    namespace: Option<&str>,
    name: &str,
) -> bool {
    let query = Query::new(resource, namespace, Filter::Name(name.into()));
    view.query(&query, Depth::Metadata)
        .complete()
        .is_ok_and(|found| found.is_empty())
}

/// The type and the name in each `TYPE "NAME" not found`, which is how the API server and its
/// client libraries put it. The name may be `NAMESPACE/NAME`.
fn not_found(message: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_in_type =
        |character: char| character.is_ascii_alphanumeric() || "-.".contains(character);
    message
        .match_indices("\" not found")
        .filter_map(move |(end, _)| {
            let (before, name) = message[..end].rsplit_once(" \"")?;
            let type_name = before
                .rsplit(|character: char| !is_in_type(character))
                .next()?;
            name.splitn(2, '/')
                .all(is_object_name)
                .then_some((type_name, name))
        })
}

/// What may be a type and a name: `TYPE/NAME`, `TYPE "NAME"` and `TYPE NAMESPACE/NAME`. Two plain
/// words never count, since "waiting for pod termination" names no Pod.
fn typed_names(message: &str) -> Vec<(&str, &str)> {
    let words: Vec<&str> = message
        .split_whitespace()
        .map(|word| word.trim_matches([',', '.', ':', ';', '(', ')', '[', ']']))
        .collect();
    let mut found = Vec::new();
    let mut before = "";
    for word in words {
        let unquoted = word.trim_matches(['"', '\'']);
        match unquoted.rsplit_once('/') {
            Some((qualifier, name)) => {
                found.push((qualifier.rsplit('/').next().unwrap_or(qualifier), name));
                found.push((before, name));
            }
            None if unquoted != word => found.push((before, unquoted)),
            None => {}
        }
        before = word;
    }
    // A count, such as the 2/3 in "waiting for Pods 2/3", is no name.
    found.retain(|(_, name)| {
        is_object_name(name) && name.contains(|letter: char| letter.is_ascii_lowercase())
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_type_and_a_well_formed_name_are_looked_up() {
        let message = concat!(
            r#"login failed: secrets "db" not found "#,
            r#"(Role.rbac.authorization.k8s.io "a/b:c" not found)"#
        );
        assert_eq!(
            not_found(message).collect::<Vec<_>>(),
            [
                ("secrets", "db"),
                ("Role.rbac.authorization.k8s.io", "a/b:c")
            ]
        );
        for message in [
            r#"secrets "../x" not found"#,
            r#"secrets "" not found"#,
            r#"é" not found"#,
            "not found",
        ] {
            assert_eq!(not_found(message).count(), 0, "{message}");
        }
    }

    #[test]
    fn a_name_counts_only_if_it_is_quoted_or_qualified() {
        let has = |message, pair| typed_names(message).contains(&pair);
        assert!(has("waiting for batch/Job/migrate.", ("Job", "migrate")));
        assert!(has("blocked by Backup 'nightly'", ("Backup", "nightly")));
        assert!(has("in use by Pod shop/web-0", ("Pod", "web-0")));
        assert_eq!(typed_names("waiting for pod termination, Pods 2/3"), []);
    }
}
