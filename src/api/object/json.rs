//! Reads JSON by pointer, and converts objects to and from Kubernetes' JSON.
//!
//! All reading is lenient: a field of the wrong type counts as absent, because one odd field in a
//! manifest must not hide the whole object.

use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

#[cfg(test)]
use super::read_check;
use super::{Body, Depth, GracePeriod, Labels, ManagedFields, Name, Object, OwnerRef};
use crate::api::{Resource, Time, digest_of_annotation};

/// Reads JSON by pointer, such as `/spec/nodeName`. The pointer `""` is the value itself. A field
/// that is absent, or of another type, reads as empty.
///
/// An object's body has only the declared fields. In unit tests, a read of any other one panics.
pub trait Json {
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// `None` for an empty string too.
    fn some_text(&self, pointer: &str) -> Option<&str> {
        Some(self.text(pointer)).filter(|text| !text.is_empty())
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// The strings of a list.
    fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> {
        self.list(pointer).iter().filter_map(Value::as_str)
    }

    fn number(&self, pointer: &str) -> Option<i64> {
        self.at(pointer).as_i64()
    }

    fn flag(&self, pointer: &str) -> bool {
        self.at(pointer) == true
    }

    fn time(&self, pointer: &str) -> Option<Time> {
        self.some_text(pointer).and_then(Time::parse)
    }

    /// Deserializes one of Kubernetes' own small types. JSON that does not fit gives the default.
    fn typed<T: DeserializeOwned + Default>(&self, pointer: &str) -> T {
        #[cfg(test)]
        read_check::check_whole(self.at(pointer));
        T::deserialize(self.at(pointer)).unwrap_or_default()
    }

    /// The keys and values of a map.
    fn entries(&self, pointer: &str) -> impl Iterator<Item = (&String, &Value)> {
        #[cfg(test)]
        read_check::check_whole(self.at(pointer));
        self.at(pointer).as_object().into_iter().flatten()
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        let found = follow(self, pointer);
        #[cfg(test)]
        let found = read_check::check(self, pointer, found);
        found
    }
}

/// Like `Value::pointer`, which allocates for each segment. Only an escaped segment needs that.
fn follow<'v>(mut value: &'v Value, pointer: &str) -> &'v Value {
    let mut rest = pointer;
    while let Some(path) = rest.strip_prefix('/') {
        let end = path
            .bytes()
            .position(|byte| matches!(byte, b'/' | b'~'))
            .unwrap_or(path.len());
        let (segment, after) = path.split_at(end);
        value = match value {
            _ if after.starts_with('~') => return value.pointer(rest).unwrap_or(&Value::Null),
            Value::Array(_) => segment
                .parse::<usize>()
                .map_or(&Value::Null, |index| &value[index]),
            _ => &value[segment],
        };
        rest = after;
    }
    value
}

/// Objects smaller than this are nowhere near etcd's limit of 1.5 MiB.
const LARGE_OBJECT_BYTES: usize = 1 << 20;

impl Object {
    /// Reads the metadata, and not the body. `None` if the object has no name.
    pub fn from_json(
        resource: &Arc<Resource>,
        value: &Value,
        depth: Depth,
        keeps_annotation: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let meta = value.at("/metadata");
        let name = scalar(meta.at("/name")).filter(|name| !name.is_empty())?;
        let namespace = scalar(meta.at("/namespace"));
        let mut object = match meta.some_text("/uid") {
            Some(uid) => Self {
                uid: uid.into(),
                ..Self::blank(resource, namespace.as_deref(), &name)
            },
            None => Self::named(resource, namespace.as_deref(), &name),
        };
        object.depth = depth;
        object.resource_version = scalar(meta.at("/resourceVersion"))
            .unwrap_or_default()
            .into();
        object.created = meta.time("/creationTimestamp");
        object.deletion = meta.time("/deletionTimestamp");
        object.grace_period = meta
            .number("/deletionGracePeriodSeconds")
            .and_then(GracePeriod::of_seconds);
        object.finalizers = meta.texts("/finalizers").map(Name::from).collect();
        if let owners @ [_, ..] = meta.list("/ownerReferences") {
            object.owners = owners.iter().map(owner_ref_from_json).collect();
        }
        object.labels = Labels::new(
            meta.entries("/labels")
                .map(|(key, value)| (key, scalar(value).unwrap_or_default())),
        );
        object.annotations = meta
            .entries("/annotations")
            .filter_map(|(key, value)| {
                let kept = if keeps_annotation(key) {
                    scalar(value).unwrap_or_default()
                } else {
                    digest_of_annotation(key, value.as_str()?)?
                };
                Some((key.into(), kept))
            })
            .collect();
        object.managed_fields = meta
            .list("/managedFields")
            .iter()
            .map(managed_fields_from_json)
            .collect();
        Some(object)
    }

    /// Sets the body. `kept` must be cut down to the declared fields already.
    pub fn with_body(self, kept: &Value) -> Self {
        let body = || {
            Arc::new(Body {
                text: kept.to_string().into(),
                parsed: OnceLock::new(),
                bulk: None,
            })
        };
        Self {
            body: kept.is_object().then(body),
            ..self
        }
    }

    /// Records the size of the whole object's JSON, if that is near etcd's limit.
    pub fn with_size(mut self, bytes: usize) -> Self {
        if bytes >= LARGE_OBJECT_BYTES {
            let empty = || {
                Arc::new(Body {
                    text: "{}".into(),
                    parsed: OnceLock::new(),
                    bulk: None,
                })
            };
            Arc::make_mut(self.body.get_or_insert_with(empty)).bulk = u32::try_from(bytes).ok();
        }
        self
    }

    /// The size that [`Object::with_size`] has recorded.
    pub fn bulk(&self) -> Option<u32> {
        self.body.as_ref()?.bulk
    }

    /// Everything that was kept of the object, in a form that is read back unchanged.
    pub fn to_json(&self) -> Value {
        let time = |time: Option<Time>| time.map(|time| time.to_string());
        let annotations: Map<_, _> = self
            .annotations
            .iter()
            .map(|(key, value)| (key.to_string(), json!(value)))
            .collect();
        let labels: Map<_, _> = self
            .labels
            .iter()
            .map(|(key, value)| (key.to_owned(), json!(value)))
            .collect();
        let managed_fields: Vec<_> = self
            .managed_fields
            .iter()
            .map(managed_fields_to_json)
            .collect();
        let metadata = without_blanks(json!({
            "name": self.name,
            "namespace": self.namespace,
            "uid": self.known_uid(),
            "resourceVersion": self.resource_version,
            "creationTimestamp": time(self.created),
            "deletionTimestamp": time(self.deletion),
            "deletionGracePeriodSeconds": self.grace_seconds(),
            "finalizers": self.finalizers,
            "ownerReferences": self.owners,
            "labels": labels,
            "annotations": annotations,
            "managedFields": managed_fields,
        }));
        let mut object: Map<_, _> = self
            .body
            .as_ref()
            .and_then(|body| serde_json::from_str(&body.text).ok())
            .unwrap_or_default();
        object.insert("apiVersion".into(), self.resource.api_version().into());
        object.insert("kind".into(), self.resource.kind.as_str().into());
        object.insert("metadata".into(), metadata);
        object.into()
    }
}

impl ManagedFields {
    /// `fields` is the entry's `fieldsV1`.
    pub fn new(manager: &str, subresource: &str, time: Option<Time>, fields: &Value) -> Self {
        let finalizers = fields.entries("/f:metadata/f:finalizers");
        Self {
            manager: manager.into(),
            subresource: subresource.into(),
            time,
            finalizers: finalizers
                .filter_map(|(key, _)| serde_json::from_str(key.strip_prefix("v:")?).ok())
                .collect(),
            owns_content: fields
                .entries("")
                .any(|(key, _)| !matches!(key.as_str(), "f:metadata" | "f:status")),
            owns_report: ["/f:status", "/f:metadata/f:annotations"]
                .iter()
                .any(|field| !fields.at(field).is_null()),
        }
    }
}

/// A string, number or boolean as text. YAML turns an unquoted name or label, such as `123`, into a
/// number or a boolean.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn owner_ref_from_json(value: &Value) -> OwnerRef {
    OwnerRef {
        api_version: value.text("/apiVersion").into(),
        kind: value.text("/kind").into(),
        name: scalar(value.at("/name")).unwrap_or_default().into(),
        uid: value.text("/uid").into(),
        controller: value.at("/controller").as_bool(),
        block_owner_deletion: value.at("/blockOwnerDeletion").as_bool(),
    }
}

fn managed_fields_from_json(entry: &Value) -> ManagedFields {
    ManagedFields::new(
        entry.text("/manager"),
        entry.text("/subresource"),
        entry.time("/time"),
        entry.at("/fieldsV1"),
    )
}

/// The smallest `managedFields` entry that is read back as `entry`.
fn managed_fields_to_json(entry: &ManagedFields) -> Value {
    let finalizers: Map<_, _> = entry
        .finalizers
        .iter()
        .map(|name| (format!("v:{}", json!(name)), json!({})))
        .collect();
    let mut fields = Map::new();
    if !finalizers.is_empty() {
        fields.insert("f:metadata".into(), json!({"f:finalizers": finalizers}));
    }
    if entry.owns_content {
        fields.insert("f:spec".into(), json!({}));
    }
    if entry.owns_report {
        fields.insert("f:status".into(), json!({}));
    }
    without_blanks(json!({
        "manager": entry.manager,
        "subresource": entry.subresource,
        "time": entry.time.map(|time| time.to_string()),
        "fieldsV1": fields,
    }))
}

fn without_blanks(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| {
            !(field.is_null() || field == "" || *field == json!([]) || *field == json!({}))
        });
    }
    value
}
