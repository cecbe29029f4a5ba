//! The JSON pointers with which a catalogue entry reads an object.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Depth, Json, Object, scalar};
use crate::text::fits;

/// A JSON pointer in which `*` stands for each item of a list.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer {
    text: String,
    part: ObjectField,
}

/// Where a pointer leads. An `Object` keeps its metadata in fields of its own and not as JSON, so
/// each readable part of the metadata is a case here.
#[derive(Debug)]
enum ObjectField {
    Kind,
    Name,
    Namespace,
    Uid,
    Deletion,
    Finalizers,
    Owners,
    Label(String),
    Annotation(String),
    /// Anything outside the metadata, such as the spec or the status.
    Body,
}

impl ObjectField {
    fn of_pointer(text: &str) -> Result<Self, String> {
        let key_in = |map: &str| {
            let key = text.strip_prefix(map).filter(|key| !key.contains('/'))?;
            Some(key.replace("~1", "/"))
        };
        if let Some(key) = key_in("/metadata/labels/") {
            return Ok(Self::Label(key));
        }
        if let Some(key) = key_in("/metadata/annotations/") {
            return Ok(Self::Annotation(key));
        }
        match text {
            "/kind" => Ok(Self::Kind),
            "/metadata/name" => Ok(Self::Name),
            "/metadata/namespace" => Ok(Self::Namespace),
            "/metadata/uid" => Ok(Self::Uid),
            "/metadata/finalizers/*" => Ok(Self::Finalizers),
            "/metadata/ownerReferences" => Ok(Self::Owners),
            "/metadata/deletionTimestamp" => Ok(Self::Deletion),
            _ if text.starts_with("/metadata") => Err(format!(
                "{text:?} cannot be read: /metadata has name, namespace, uid, deletionTimestamp, \
                 finalizers/*, ownerReferences, labels/KEY and annotations/KEY, with ~1 for a \
                 slash in the key"
            )),
            _ if text.starts_with('/') => Ok(Self::Body),
            _ => Err(format!(
                "{text:?} is no JSON pointer, such as /spec/clusterName"
            )),
        }
    }
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let part = ObjectField::of_pointer(&text)?;
        Ok(Self { text, part })
    }
}

impl Pointer {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn is_deletion_timestamp(&self) -> bool {
        matches!(self.part, ObjectField::Deletion)
    }

    pub(super) fn is_annotation(&self) -> bool {
        matches!(self.part, ObjectField::Annotation(_))
    }

    /// Whether this points to the annotation with that key. The pointer's key may end in `*`.
    pub fn fits_annotation(&self, key: &str) -> bool {
        matches!(&self.part, ObjectField::Annotation(pattern) if fits(pattern, key))
    }

    /// How much of an object has to be read to follow this pointer.
    pub fn depth(&self) -> Depth {
        match self.part {
            ObjectField::Body => Depth::Full,
            ObjectField::Annotation(_) => Depth::Metadata,
            _ => Depth::Cached,
        }
    }

    /// The values that the pointer leads to. There is always at least one: an absent field is null.
    pub fn values<'o>(&self, object: &'o Object) -> Vec<Cow<'o, Value>> {
        let one = |value: Value| vec![Cow::Owned(value)];
        let values = match &self.part {
            ObjectField::Kind => one(object.resource.kind.as_str().into()),
            ObjectField::Name => one(object.name.as_str().into()),
            ObjectField::Namespace => one(object.namespace().into()),
            ObjectField::Uid => one(object.known_uid().into()),
            ObjectField::Deletion => one(object.deletion.map(|time| time.to_string()).into()),
            ObjectField::Finalizers => object
                .finalizers
                .iter()
                .map(|name| Cow::Owned(name.as_str().into()))
                .collect(),
            ObjectField::Owners => one((!object.owners.is_empty()).then_some("set").into()),
            ObjectField::Label(key) => one(object.labels.get(key).into()),
            ObjectField::Annotation(key) => one(object.annotation(key).into()),
            ObjectField::Body => {
                let mut parts = self.text.split("/*");
                let mut values = vec![object.body().at(parts.next().unwrap_or_default())];
                for part in parts {
                    values = values
                        .into_iter()
                        .flat_map(|list| list.list(""))
                        .map(|item| item.at(part))
                        .collect();
                }
                values.into_iter().map(Cow::Borrowed).collect()
            }
        };
        if values.is_empty() {
            one(Value::Null)
        } else {
            values
        }
    }

    /// The strings, numbers and booleans that the pointer leads to, as text. Empty strings are left
    /// out.
    pub fn texts(&self, object: &Object) -> impl Iterator<Item = String> {
        self.values(object)
            .into_iter()
            .filter_map(|value| scalar(&value))
            .filter(|text| !text.is_empty())
    }
}
