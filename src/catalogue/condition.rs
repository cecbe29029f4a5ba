//! The JSON pointers with which a catalogue entry reads an object, and the conditions with which it
//! tests what it reads.
//!
//! For example, `{ path = "/status/phase", is = ["Bound"] }` holds for a bound PersistentVolume.
//! Values are compared as text, ignoring case: an absent field is `""`, and an object or a list is
//! `"set"`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Depth, Json, Object, scalar};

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
            "/metadata/deletionTimestamp" => Ok(Self::Deletion),
            _ if text.starts_with("/metadata") => Err(format!(
                "{text:?} cannot be read: /metadata has name, namespace, uid, deletionTimestamp, \
                 finalizers/*, labels/KEY and annotations/KEY, with ~1 for a slash in the key"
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

/// A test of one object.
#[derive(Debug, Deserialize)]
#[serde(try_from = "ConditionSpec")]
pub enum Condition {
    /// Some value at the pointer is one of these.
    Is(Pointer, Vec<String>),
    /// No value at the pointer is one of these.
    IsNot(Pointer, Vec<String>),
    /// Some value at the pointer contains this text, which is in lower case.
    Contains(Pointer, String),
    /// At least one of these conditions holds.
    Any(Vec<Condition>),
}

/// A condition as it is written in TOML, before the combination of its keys is checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConditionSpec {
    path: Option<Pointer>,
    is: Option<Vec<String>>,
    is_not: Option<Vec<String>>,
    contains: Option<String>,
    any: Option<Vec<Condition>>,
}

impl TryFrom<ConditionSpec> for Condition {
    type Error = &'static str;

    fn try_from(
        ConditionSpec {
            path,
            is,
            is_not,
            contains,
            any,
        }: ConditionSpec,
    ) -> Result<Self, Self::Error> {
        match (path, is, is_not, contains, any) {
            (Some(path), Some(values), None, None, None) => Ok(Self::Is(path, values)),
            (Some(path), None, Some(values), None, None) => Ok(Self::IsNot(path, values)),
            (Some(path), None, None, Some(part), None) => {
                Ok(Self::Contains(path, part.to_lowercase()))
            }
            (None, None, None, None, Some(conditions)) => Ok(Self::Any(conditions)),
            _ => Err(
                "a condition is `path` with one of `is`, `is_not` and `contains`, or `any` alone",
            ),
        }
    }
}

impl Condition {
    pub fn pointers(&self) -> Vec<&Pointer> {
        match self {
            Self::Is(path, _) | Self::IsNot(path, _) | Self::Contains(path, _) => vec![path],
            Self::Any(conditions) => conditions.iter().flat_map(Self::pointers).collect(),
        }
    }

    /// Whether the object meets the condition. `is_deleting` stands in for the deletionTimestamp,
    /// which an object lacks if its deletion is only simulated.
    pub fn holds(&self, object: &Object, is_deleting: bool) -> bool {
        let any_text = |path: &Pointer, fits: &dyn Fn(&str) -> bool| match path.part {
            ObjectField::Deletion => fits(if is_deleting { "set" } else { "" }),
            _ => path.values(object).iter().any(|value| match &**value {
                Value::Null => fits(""),
                value => fits(scalar(value).as_deref().unwrap_or("set")),
            }),
        };
        let is = |path, values: &[String]| {
            any_text(path, &|text| {
                values.iter().any(|value| value.eq_ignore_ascii_case(text))
            })
        };
        match self {
            Self::Is(path, values) => is(path, values),
            Self::IsNot(path, values) => !is(path, values),
            Self::Contains(path, part) => {
                any_text(path, &|text| text.to_lowercase().contains(part))
            }
            Self::Any(conditions) => conditions
                .iter()
                .any(|condition| condition.holds(object, is_deleting)),
        }
    }
}
