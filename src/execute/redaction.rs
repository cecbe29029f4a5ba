//! Takes a Secret's values out of the copy that goes into the journal.
//!
//! `kubectl apply` repeats a whole Secret in the annotation `last-applied-configuration`, and kapp
//! and Fleet do the same, the latter compressed. So a Secret's annotation is kept only if it is
//! short, is not a JSON object, and contains none of the Secret's values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::api::{Json, Object, Type, release};

/// No copy of a manifest is this short, however it is encoded.
const LONGEST_KEPT_ANNOTATION: usize = 100;

/// Removes the secret values from `raw`. Returns the paths of the removed fields, such as
/// `data.password`.
pub fn without_secrets(object: &Object, raw: &mut Value) -> Vec<String> {
    // A Helm record holds the release's manifest and values, with every Secret in them.
    if !object.is(Type::SECRET) && release::recorded_in(object).is_none() {
        return Vec::new();
    }
    let mut omitted = Vec::new();
    let mut values = Vec::new();
    for field in ["data", "stringData", "binaryData"] {
        let removed = raw
            .as_object_mut()
            .and_then(|fields| fields.remove(field))
            .unwrap_or_default();
        for (key, value) in removed.entries("") {
            omitted.push(format!("{field}.{key}"));
            let decoded = BASE64_STANDARD.decode(value.text("")).unwrap_or_default();
            values.extend([
                value.text("").to_owned(),
                String::from_utf8_lossy(&decoded).trim().to_owned(),
            ]);
        }
    }
    values.retain(|value| !value.is_empty());
    if let Some(Value::Object(annotations)) = raw.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, annotation| {
            let text = annotation.text("");
            let may_repeat = text.len() > LONGEST_KEPT_ANNOTATION
                || text.starts_with('{')
                || (!release::is_mark(key) && values.iter().any(|value| text.contains(value)));
            if may_repeat {
                omitted.push(format!("metadata.annotations.{key}"));
            }
            !may_repeat
        });
    }
    omitted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{Depth, Resource};

    fn redacted(mut raw: Value) -> (Value, Vec<String>) {
        let resource = Resource::guessed("v1", raw.text("/kind"), true).into();
        let omitted = without_secrets(
            &Object::from_json(&resource, &raw, Depth::Full, |_| true).unwrap(),
            &mut raw,
        );
        (raw, omitted)
    }

    #[test]
    fn a_secret_loses_its_values_and_each_annotation_that_may_repeat_them() {
        let annotations = json!({
            "applied": r#"{"stringData":{"password":"an-earlier-one"}}"#,
            "encoded": "aHVudGVyMg==",
            "packed": "H4sI".repeat(30),
            "plain": "it is hunter2",
            "team": "shop",
        });
        let metadata = json!({"name": "login", "annotations": annotations});
        let (raw, omitted) = redacted(
            json!({"kind": "Secret", "metadata": metadata, "data": {"password": "aHVudGVyMg=="}}),
        );
        let metadata = json!({"name": "login", "annotations": {"team": "shop"}});
        assert_eq!(raw, json!({"kind": "Secret", "metadata": metadata}));
        assert_eq!((omitted[0].as_str(), omitted.len()), ("data.password", 5));
    }

    #[test]
    fn a_config_map_stays_whole_unless_it_is_a_helm_record() {
        let settings =
            json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"colour": "green"}});
        assert_eq!(redacted(settings.clone()), (settings, Vec::new()));
        let metadata = json!({"name": "a", "labels": {"owner": "helm", "name": "shop"}});
        let (_, omitted) = redacted(
            json!({"kind": "ConfigMap", "metadata": metadata, "data": {"release": "H4sI"}}),
        );
        assert_eq!(omitted, ["data.release"]);
    }
}
