//! Finds the PVCs that a custom resource names. No schema says which fields do, so this goes by the
//! keys that operators commonly use, as in `spec.storage.claimName`.

use serde_json::Value;

use super::is_object_name;

/// The search goes no deeper than a pointer of this length.
const LONGEST_POINTER: usize = 256;

/// A name that may be a PVC's.
pub struct ClaimName {
    pub name: String,
    /// The JSON pointers that a snapshot has to keep, so that the name is found again.
    pub paths: Vec<String>,
}

/// Searches the spec and the status. A name counts under a key such as `claimName`, `existingPVC`
/// or `volumes`, as the `name` below such a key, and beside `kind: PersistentVolumeClaim`.
pub fn claim_names(object: &Value) -> Vec<ClaimName> {
    let mut found = Vec::new();
    for part in ["spec", "status"] {
        search(&object[part], &mut format!("/{part}"), false, &mut found);
    }
    found
}

/// `is_about_claims` says that the key above `value` is one under which PVCs are named.
fn search(value: &Value, pointer: &mut String, is_about_claims: bool, found: &mut Vec<ClaimName>) {
    let length = pointer.len();
    if length > LONGEST_POINTER {
        return;
    }
    match value {
        Value::String(name) if is_about_claims && is_object_name(name) => {
            found.push(ClaimName {
                name: name.clone(),
                paths: vec![pointer.clone()],
            });
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                pointer.push_str(&format!("/{index}"));
                search(item, pointer, is_about_claims, found);
                pointer.truncate(length);
            }
        }
        Value::Object(fields) => {
            if let Some(name) = value["name"]
                .as_str()
                .filter(|_| value["kind"] == "PersistentVolumeClaim")
            {
                let paths = ["kind", "name"].map(|key| format!("{pointer}/{key}"));
                found.push(ClaimName {
                    name: name.to_owned(),
                    paths: paths.into(),
                });
            }
            for (key, field) in fields {
                let is_about_claims = is_key_for_claims(key) || (is_about_claims && key == "name");
                if is_about_claims || field.is_object() || field.is_array() {
                    pointer.push('/');
                    pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
                    search(field, pointer, is_about_claims, found);
                    pointer.truncate(length);
                }
            }
        }
        _ => {}
    }
}

fn is_key_for_claims(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let noun = key
        .trim_end_matches('s')
        .trim_end_matches("name")
        .trim_end_matches("ref");
    let noun = noun.trim_end_matches(['_', '-']);
    ["claim", "pvc", "volume", "disk"]
        .iter()
        .any(|end| noun.ends_with(end))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_count_only_under_keys_that_are_about_claims() {
        let object = json!({
            "spec": {
                "existingClaim": "a", "backup": {"pvc_name": "b"}, "volumes": [{"name": "c"}],
                "source": {"kind": "PersistentVolumeClaim", "name": "d"},
                "name": "no", "reclaimPolicy": "no", "volume": {"password": "no"},
            },
            "status": {"healthyPVCs": ["e"]},
        });
        let mut names: Vec<String> = claim_names(&object).into_iter().map(|it| it.name).collect();
        names.sort();
        assert_eq!(names, ["a", "b", "c", "d", "e"]);
    }
}
