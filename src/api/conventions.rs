//! Finds fields of custom resources by the names that operators commonly give them. No schema says
//! what such a field means, so these are guesses by convention.
//!
//! For example, a Database with `spec.auth.secretRef: {name: admin}` has the Secret `admin` as a
//! prerequisite: its controller probably needs that Secret for the clean-up.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::api::{Json, Time, Type};

/// Whether a label or annotation with this key tells a controller to stop reconciling, as
/// `cluster.x-k8s.io/paused` does. A key with other words, such as `pause-image`, does not count.
pub fn is_pause_key(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    let is_pause = |word: &str| {
        ["pause", "paused", "suspend", "suspended"]
            .iter()
            .any(|pause| word.eq_ignore_ascii_case(pause))
    };
    let is_filler = |word: &str| {
        word.starts_with("reconcil") || matches!(word, "operator" | "controller" | "is")
    };
    name.split(['-', '_']).any(is_pause)
        && name
            .split(['-', '_'])
            .all(|word| is_pause(word) || is_filler(word))
}

/// A Secret or ServiceAccount that a custom resource's spec names, and that its clean-up may need.
pub struct Prerequisite {
    pub wanted: Type,
    /// The field that names it, as people write that: `spec.auth.secretRef`.
    pub field: String,
    pub name: String,
    pub namespace: Option<String>,
    /// Whether the field is called a reference. A `…SecretName` may just as well be that of a
    /// secret in a cloud, or of one that the controller writes.
    pub is_reference: bool,
    /// The JSON pointers to the name and the namespace, which a snapshot has to keep.
    pub paths: Vec<String>,
}

/// The search goes no deeper than a pointer of this length. Each field gets a copy of its parent's
/// pointer, so a huge key with many fields below it would use up the memory.
const LONGEST_PATH: usize = 256;

/// Words in the name of a field whose Secret the controller writes, or only hands to a Pod.
const NOT_FOR_CLEAN_UP: [&str; 9] = [
    "connection",
    "generated",
    "binding",
    "output",
    "target",
    "destination",
    "tls",
    "cert",
    "pull",
];

/// Words in the path of a field whose Secret is used to log in somewhere.
const FOR_LOGGING_IN: [&str; 8] = [
    "auth",
    "credential",
    "login",
    "token",
    "password",
    "admin",
    "access",
    "account",
];

/// Searches the whole spec for Secrets and ServiceAccounts. Leaves out optional references, and
/// what is named for the Pods or the other objects that the controller makes.
pub fn prerequisites(object: &Value) -> Vec<Prerequisite> {
    #[cfg(test)]
    let _unchecked = super::object::read_check::Unchecked::begin();
    let mut found = Vec::new();
    let is_for_pods = |key: &str| {
        key.contains("template") || key.starts_with("env") || key.ends_with("containers")
    };
    visit_spec(object, &is_for_pods, &mut |path, key, field| {
        let Some(wanted) = type_named_by(path, key) else {
            return;
        };
        let written = field.some_text("").or(field.some_text("/name"));
        let Some(written) = written.filter(|_| !field.flag("/optional")) else {
            return;
        };
        let (namespace, name) = match written.split_once(['/', ':']) {
            Some((namespace, name)) => (Some(namespace), name),
            None => (field.some_text("/namespace"), written),
        };
        if is_object_name(name) && namespace.is_none_or(is_object_name) {
            found.push(Prerequisite {
                wanted,
                field: path[1..].replace('/', "."),
                name: name.to_owned(),
                namespace: namespace.map(str::to_owned),
                is_reference: !key.ends_with("secretname"),
                paths: if field.is_string() {
                    vec![path.to_owned()]
                } else {
                    vec![format!("{path}/name"), format!("{path}/namespace")]
                },
            });
        }
    });
    found
}

/// The type of prerequisite that the field at `path` names. `key` is its last step, in lower case.
fn type_named_by(path: &str, key: &str) -> Option<Type> {
    let has_any = |text: &str, words: &[&str]| words.iter().any(|word| text.contains(word));
    if key == "serviceaccountname" {
        // An account in a list, or in an embedded manifest, is one that the object deploys.
        let mut inner_steps = path.split('/').skip(2);
        let is_deployed = inner_steps.any(|step| step == "spec" || step.parse::<usize>().is_ok());
        return (!is_deployed).then_some(Type::SERVICE_ACCOUNT);
    }
    let names_a_secret = match key.strip_suffix("secretname") {
        // A plain `secretName` is more often where a controller puts its result.
        Some("") => has_any(&path.to_ascii_lowercase(), &FOR_LOGGING_IN),
        Some(purpose) => !has_any(purpose, &NOT_FOR_CLEAN_UP),
        None => key.ends_with("secretref") && !key.contains("connection"),
    };
    names_a_secret.then_some(Type::SECRET)
}

/// Whether the text can be the name of an object, and so may go into a request's URL.
pub fn is_object_name(text: &str) -> bool {
    let is_in_name =
        |character: char| character.is_ascii_alphanumeric() || "-.:".contains(character);
    text.starts_with(|first: char| first.is_ascii_alphanumeric()) && text.chars().all(is_in_name)
}

/// The names of other objects anywhere in the spec, each with its JSON pointer. They are under a
/// key that ends in `Ref`, `Refs`, `SecretName`, `ConfigMapName`, `AccountName` or `ClassName`.
pub fn referenced_names(object: &Value) -> Vec<(String, String)> {
    #[cfg(test)]
    let _unchecked = super::object::read_check::Unchecked::begin();
    let mut found = Vec::new();
    visit_spec(object, &|_| false, &mut |path, key, field| {
        let endings = [
            "ref",
            "refs",
            "secretname",
            "configmapname",
            "accountname",
            "classname",
        ];
        if !endings.iter().any(|ending| key.ends_with(ending)) {
            return;
        }
        let items = field.list("").iter().enumerate();
        let items = items.map(|(index, item)| (format!("{path}/{index}"), item));
        for (path, reference) in items.chain([(path.to_owned(), field)]) {
            let inner = if reference.is_string() { "" } else { "/name" };
            if let Some(name) = reference
                .some_text(inner)
                .filter(|name| is_object_name(name))
            {
                found.push((format!("{path}{inner}"), name.to_owned()));
            }
        }
    });
    found
}

/// Calls `visit` with the pointer, the key in lower case and the value of each field in the spec.
/// It does not go below a key that `is_skipped`, or into a part with `enabled: false`.
fn visit_spec(
    object: &Value,
    is_skipped: &dyn Fn(&str) -> bool,
    visit: &mut dyn FnMut(&str, &str, &Value),
) {
    let mut to_visit = vec![("/spec".to_owned(), object.at("/spec"))];
    while let Some((path, value)) = to_visit.pop() {
        if path.len() > LONGEST_PATH || value.at("/enabled") == false {
            continue;
        }
        for (index, item) in value.list("").iter().enumerate() {
            to_visit.push((format!("{path}/{index}"), item));
        }
        for (key, field) in value.entries("") {
            let path = pointer_to(&path, key);
            let key = key.to_ascii_lowercase();
            visit(&path, &key, field);
            if (field.is_object() || field.is_array()) && !is_skipped(&key) {
                to_visit.push((path, field));
            }
        }
    }
}

/// A message in a custom resource's status, outside its conditions.
pub struct StatusNote {
    /// Where it is, as people write that: `status.operationState`.
    pub field: String,
    pub message: Option<String>,
    /// The phase or state that stands beside the message.
    pub phase: Option<String>,
    pub started: Option<Time>,
    /// When it was last written, or when the work that it tells of ended.
    pub updated: Option<Time>,
    /// Whether it has a time at which the work ended.
    has_ended: bool,
    /// The JSON pointers to all of those, which a snapshot has to keep.
    pub paths: Vec<String>,
}

impl StatusNote {
    /// Whether it has a phase, and that is none in which work has ended.
    pub fn is_under_way(&self) -> bool {
        self.phase.is_some()
            && !self.has_ended
            && !self.has_succeeded()
            && !self.has_phase(&["fail", "error", "abort", "cancel"])
    }

    pub fn has_succeeded(&self) -> bool {
        self.has_phase(&[
            "succe", "complete", "done", "finished", "ready", "healthy", "synced", "ok", "true",
        ])
    }

    fn has_phase(&self, starts: &[&str]) -> bool {
        let phase = self
            .phase
            .as_deref()
            .unwrap_or_default()
            .to_ascii_lowercase();
        starts.iter().any(|start| phase.starts_with(start))
    }
}

/// Finds sentences under keys such as `status.failureMessage`, and each part of the status that has
/// a phase or is about an error, such as `status.operationState`.
pub fn status_notes(object: &Value) -> Vec<StatusNote> {
    #[cfg(test)]
    let _unchecked = super::object::read_check::Unchecked::begin();
    let mut found = Vec::new();
    for (key, value) in object
        .entries("/status")
        .filter(|(key, _)| key.len() < LONGEST_PATH)
    {
        let pointer = pointer_to("/status", key);
        let lower = key.to_ascii_lowercase();
        let mut paths = Vec::new();
        let mut first_of = |inner: &[&str]| {
            let (inner, text) = inner
                .iter()
                .find_map(|inner| Some((inner, value.some_text(inner)?)))?;
            paths.push(format!("{pointer}{inner}"));
            Some(text.to_owned())
        };
        let message = first_of(&["", "/message", "/description"]);
        let phase = first_of(&["/phase", "/state", "/status"]);
        let started = first_of(&["/startedAt", "/startTime"]);
        let ended = first_of(&[
            "/finishedAt",
            "/finishTime",
            "/completedAt",
            "/completionTime",
            "/endTime",
        ]);
        let updated = first_of(&["/lastUpdateTime", "/lastTransitionTime", "/time"]);
        let is_note = match value.as_str() {
            Some(text) => {
                text.contains(' ')
                    && ["message", "error", "reason"]
                        .iter()
                        .any(|end| lower.ends_with(end))
            }
            None if phase.is_some() => message.is_some() || started.is_some(),
            None => message.is_some() && lower.contains("error"),
        };
        if is_note {
            found.push(StatusNote {
                field: format!("status.{key}"),
                message,
                phase,
                started: started.as_deref().and_then(Time::parse),
                has_ended: ended.is_some(),
                updated: ended.or(updated).as_deref().and_then(Time::parse),
                paths,
            });
        }
    }
    found
}

/// A label selector in an object's status, by which its controller finds the objects it created.
pub struct StatusSelector {
    /// The JSON pointer to the selector.
    pub pointer: String,
    /// Keys and values, which must all match. Never empty.
    pub labels: Vec<(String, String)>,
}

/// Searches the whole status for selectors under a key that ends in `selector` or `label`.
pub fn status_selectors(object: &Value) -> Vec<StatusSelector> {
    #[cfg(test)]
    let _unchecked = super::object::read_check::Unchecked::begin();
    let mut found = Vec::new();
    let mut to_visit = vec![("/status".to_owned(), object.at("/status"))];
    while let Some((pointer, value)) = to_visit.pop() {
        for (key, field) in value
            .entries("")
            .filter(|(key, _)| pointer.len() + key.len() < LONGEST_PATH)
        {
            let pointer = pointer_to(&pointer, key);
            let key = key.to_ascii_lowercase();
            let is_selector_key = key.ends_with("selector") || key.ends_with("label");
            match equalities(field).filter(|_| is_selector_key) {
                Some(labels) => found.push(StatusSelector { pointer, labels }),
                None if field.is_object() => to_visit.push((pointer, field)),
                None => {}
            }
        }
    }
    found
}

fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The pairs of `a=b,c=d`, of `{matchLabels: {a: b}}` or of `{a: b}`.
fn equalities(selector: &Value) -> Option<Vec<(String, String)>> {
    let owned = |(key, value): (&str, &str)| (key.trim().to_owned(), value.trim().to_owned());
    let pairs: Option<Vec<_>> = match selector.as_str() {
        Some(text) => text
            .split(',')
            .map(|pair| pair.split_once('=').map(owned))
            .collect(),
        None => {
            let map = if selector.at("/matchLabels").is_object() {
                "/matchLabels"
            } else {
                ""
            };
            selector
                .entries(map)
                .map(|(key, value)| Some(owned((key, value.as_str()?))))
                .collect()
        }
    };
    pairs.filter(|pairs| !pairs.is_empty())
}

/// What is kept of an annotation that no rule reads. If its value may be another object's UID or
/// name, a digest is kept: that is enough to match the two objects, and no snapshot holds a value
/// that might be a credential. Otherwise the result is `None`, and the annotation is dropped.
pub fn digest_of_annotation(key: &str, value: &str) -> Option<String> {
    const LONGEST_NAMESPACE_AND_NAME: usize = 63 + 1 + 253;
    let is_name = value.len() <= LONGEST_NAMESPACE_AND_NAME
        && value
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'/' | b':'))
        && value
            .bytes()
            .any(|byte| byte.is_ascii_lowercase() || byte == b'-')
        && !matches!(value, "true" | "false");
    let is_uid = || value.len() == 36 && value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let is_third_party_key = || {
        key.split_once('/')
            .is_some_and(|(domain, _)| !domain.ends_with("kubernetes.io") && domain.contains('.'))
    };
    (is_name && (is_uid() || is_third_party_key())).then(|| digest_of_name(value))
}

/// `#` and the first 16 hex digits of the name's SHA-256.
pub fn digest_of_name(name: &str) -> String {
    let digest = Sha256::digest(name);
    digest
        .iter()
        .take(8)
        .fold("#".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}
