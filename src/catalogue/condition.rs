//! How an entry points into an object, and tests what it finds there.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Depth, Json, Object, scalar};

const DELETION: &str = "/metadata/deletionTimestamp";

/// A JSON pointer in which `*` stands for each item of a list.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer {
    text: String,
    part: ObjectField,
}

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
    Body,
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let key = |map: &str| {
            Some(
                text.strip_prefix(map)
                    .filter(|key| !key.contains('/'))?
                    .replace("~1", "/"),
            )
        };
        let part = match (
            text.as_str(),
            key("/metadata/labels/"),
            key("/metadata/annotations/"),
        ) {
            ("/kind", ..) => ObjectField::Kind,
            ("/metadata/name", ..) => ObjectField::Name,
            ("/metadata/namespace", ..) => ObjectField::Namespace,
            ("/metadata/uid", ..) => ObjectField::Uid,
            ("/metadata/finalizers/*", ..) => ObjectField::Finalizers,
            (DELETION, ..) => ObjectField::Deletion,
            (_, Some(key), _) => ObjectField::Label(key),
            (.., Some(key)) => ObjectField::Annotation(key),
            _ if text.starts_with("/metadata") => {
                return Err(format!(
                    "{text:?} cannot be read: /metadata has name, namespace, uid, deletionTimestamp, finalizers/*, \
                     labels/KEY and annotations/KEY, with ~1 for a slash in the key"
                ));
            }
            _ if text.starts_with('/') => ObjectField::Body,
            _ => {
                return Err(format!(
                    "{text:?} is no JSON pointer, such as /spec/clusterName"
                ));
            }
        };
        Ok(Self { text, part })
    }
}

impl Pointer {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// How much of an object has to be read for it.
    pub fn depth(&self) -> Depth {
        match self.part {
            ObjectField::Body => Depth::Full,
            ObjectField::Annotation(_) => Depth::Metadata,
            _ => Depth::Cached,
        }
    }

    /// Never empty: what is absent is null.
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

    /// The strings, numbers and flags that it leads to.
    pub fn texts(&self, object: &Object) -> impl Iterator<Item = String> {
        self.values(object)
            .into_iter()
            .filter_map(|value| scalar(&value))
            .filter(|text| !text.is_empty())
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "ConditionSpec")]
pub enum Condition {
    Is(Pointer, Vec<String>),
    IsNot(Pointer, Vec<String>),
    Contains(Pointer, String),
    Any(Vec<Condition>),
}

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

    /// `is_deleting` stands in for the deletionTimestamp, which a predicted deletion lacks.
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
