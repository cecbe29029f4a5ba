//! Finds fields of custom resources by the names that operators commonly give them. No schema says
//! what such a field means, so these are guesses by convention.
//!
//! For example, a Database with `spec.auth.secretRef: {name: admin}` has the Secret `admin` as a
//! prerequisite: its controller probably needs that Secret for the clean-up.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::api::{Json, Type};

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
    /// The JSON pointers to the name and the namespace, which a snapshot has to keep.
    pub paths: Vec<String>,
}

/// The search goes no deeper than a pointer of this length. Each field gets a copy of its parent's
/// pointer, so a huge key with many fields below it would use up the memory.
const LONGEST_PATH: usize = 256;

/// Searches the whole spec for keys that end in `secretRef`, and for `serviceAccountName`. Leaves
/// out optional references, and connection Secrets, which a controller writes.
pub fn prerequisites(object: &Value) -> Vec<Prerequisite> {
    #[cfg(test)]
    let _unchecked = super::object::read_check::Unchecked::begin();
    let mut found = Vec::new();
    let mut to_visit = vec![("/spec".to_owned(), object.at("/spec"))];
    while let Some((path, value)) = to_visit.pop() {
        if path.len() > LONGEST_PATH {
            continue;
        }
        for (index, item) in value.list("").iter().enumerate() {
            to_visit.push((format!("{path}/{index}"), item));
        }
        for (key, field) in value.entries("") {
            let path = pointer_to(&path, key);
            let key = key.to_ascii_lowercase();
            let wanted = if key.ends_with("secretref") && !key.contains("connection") {
                Type::SECRET
            } else if key == "serviceaccountname" {
                Type::SERVICE_ACCOUNT
            } else {
                // What a Pod template names is needed by those Pods, and not by the clean-up.
                let is_for_pods = key.contains("template")
                    || key.starts_with("env")
                    || key.ends_with("containers");
                if !is_for_pods {
                    to_visit.push((path, field));
                }
                continue;
            };
            let name = field.some_text("").or(field.some_text("/name"));
            let Some(name) = name.filter(|_| !field.flag("/optional")) else {
                continue;
            };
            found.push(Prerequisite {
                wanted,
                field: path[1..].replace('/', "."),
                name: name.to_owned(),
                namespace: field.some_text("/namespace").map(str::to_owned),
                paths: if field.is_string() {
                    vec![path]
                } else {
                    vec![format!("{path}/name"), format!("{path}/namespace")]
                },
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
