//! What operators' objects mean by convention, with no schema to say so.

use serde_json::Value;

use crate::api::{Json, Type};

pub fn is_pause_key(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    let is_pause =
        |word: &str| ["pause", "paused", "suspend", "suspended"].iter().any(|pause| word.eq_ignore_ascii_case(pause));
    let is_filler = |word: &str| word.starts_with("reconcil") || matches!(word, "operator" | "controller" | "is");
    name.split(['-', '_']).any(is_pause) && name.split(['-', '_']).all(|word| is_pause(word) || is_filler(word))
}

/// A Secret or ServiceAccount that a spec names by convention.
pub struct Prerequisite {
    pub wanted: Type,
    /// As people write it: `spec.auth.secretRef`.
    pub field: String,
    pub name: String,
    pub namespace: Option<String>,
    /// The JSON pointers that say so.
    pub paths: Vec<String>,
}

/// Each field below a path gets a copy of it, so a huge key must not be followed.
const LONGEST_PATH: usize = 256;

pub fn prerequisites(object: &Value) -> Vec<Prerequisite> {
    let mut found = Vec::new();
    let mut open = vec![("/spec".to_owned(), object.at("/spec"))];
    while let Some((path, value)) = open.pop() {
        if path.len() > LONGEST_PATH {
            continue;
        }
        open.extend(value.list("").iter().enumerate().map(|(index, item)| (format!("{path}/{index}"), item)));
        for (key, field) in value.entries("") {
            let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            let key = key.to_ascii_lowercase();
            let wanted = if key.ends_with("secretref") && !key.contains("connection") {
                Type::SECRET
            } else if key == "serviceaccountname" {
                Type::SERVICE_ACCOUNT
            } else {
                // What a Pod template names is needed by those Pods, and not by the clean-up.
                if !key.contains("template") && !key.starts_with("env") && !key.ends_with("containers") {
                    open.push((path, field));
                }
                continue;
            };
            let Some(name) = field.some_text("").or(field.some_text("/name")).filter(|_| !field.flag("/optional"))
            else {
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
