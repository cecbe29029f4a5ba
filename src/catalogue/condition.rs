//! The conditions with which a catalogue entry tests objects.
//!
//! For example, `{ path = "/status/phase", is = ["Bound"] }` holds for a bound PersistentVolume.
//! Values are compared as text, ignoring case: an absent field is `""`, and an object or a list is
//! `"set"`.
//!
//! This file parses conditions, and tests the values of one object. `model/links/conditions.rs`
//! decides the conditions that combine others or lead to other objects, since that takes reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{End, Pointer};
use crate::api::{AppliesTo, Field, Json, Object, Time, scalar};
use crate::text::{fill_in, fits};

/// A test of one object.
#[derive(Debug, Deserialize)]
#[serde(try_from = "ConditionSpec")]
pub enum Condition {
    Value(Pointer, ValueTest),
    Any(Vec<Condition>),
    All(Vec<Condition>),
    Not(Box<Condition>),
    /// The condition holds for the blocked object, whichever object is being tested.
    Blocked(Box<Condition>),
    /// The condition holds for some object at this end.
    Of(Box<End>, Box<Condition>),
}

/// A test of the values at one pointer.
#[derive(Debug)]
pub enum ValueTest {
    /// Some value is one of these.
    Is(Vec<String>),
    /// No value is one of these.
    IsNot(Vec<String>),
    /// Some value contains this text.
    Contains(String),
    /// Some value fits one of these patterns.
    Like(Vec<String>),
    /// Whether there is a value, even an empty one.
    Exists(bool),
    /// Some value is an object with these fields.
    Has(FieldValues),
    /// Some value is a time that is no earlier than the time at this pointer.
    NotBefore(Pointer),
}

/// For some keys of an object, the values that each may have.
#[derive(Debug, Default, Deserialize)]
pub struct FieldValues(BTreeMap<String, Vec<String>>);

impl FieldValues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_in(&self, object: &Value) -> bool {
        self.0.iter().all(|(key, allowed)| {
            let value = text_of(&object[key]);
            allowed.iter().any(|text| text.eq_ignore_ascii_case(&value))
        })
    }
}

/// A condition as it is written in TOML, before the combination of its keys is checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConditionSpec {
    of: Option<Box<End>>,
    path: Option<Pointer>,
    is: Option<Vec<String>>,
    is_not: Option<Vec<String>>,
    contains: Option<String>,
    like: Option<Vec<String>>,
    exists: Option<bool>,
    has: Option<FieldValues>,
    not_before: Option<Pointer>,
    any: Option<Vec<Condition>>,
    all: Option<Vec<Condition>>,
    not: Option<Box<Condition>>,
    blocked: Option<Box<Condition>>,
}

impl TryFrom<ConditionSpec> for Condition {
    type Error = &'static str;

    fn try_from(spec: ConditionSpec) -> Result<Self, Self::Error> {
        let tests = [
            spec.is.map(ValueTest::Is),
            spec.is_not.map(ValueTest::IsNot),
            spec.contains.map(ValueTest::Contains),
            spec.like.map(ValueTest::Like),
            spec.exists.map(ValueTest::Exists),
            spec.has.map(ValueTest::Has),
            spec.not_before.map(ValueTest::NotBefore),
        ];
        let combinations = [
            spec.any.map(Self::Any),
            spec.all.map(Self::All),
            spec.not.map(Self::Not),
            spec.blocked.map(Self::Blocked),
        ];
        let mut tests = tests.into_iter().flatten();
        let mut combinations = combinations.into_iter().flatten();
        let condition = match (spec.path, tests.next(), combinations.next()) {
            (Some(path), Some(test), None) => Some(Self::Value(path, test)),
            (None, None, Some(combination)) => Some(combination),
            // `of` alone asks only whether there is an object at that end.
            (None, None, None) if spec.of.is_some() => Some(Self::All(Vec::new())),
            _ => None,
        };
        let has_one_form = tests.next().is_none() && combinations.next().is_none();
        let condition = condition.filter(|_| has_one_form).ok_or(
            "a condition is `path` with one of `is`, `is_not`, `contains`, `like`, `exists`, `has` \
             and `not_before`, or else one of `any`, `all`, `not` and `blocked`",
        )?;
        match spec.of {
            None => Ok(condition),
            Some(end) => match end.mistake_as_subject(&condition.pointers()) {
                Some(mistake) => Err(mistake),
                None => Ok(Self::Of(end, Box::new(condition))),
            },
        }
    }
}

impl Condition {
    /// The fields that the condition reads of the tested object itself.
    pub fn pointers(&self) -> Vec<&Pointer> {
        match self {
            Self::Value(path, ValueTest::NotBefore(other)) => vec![path, other],
            Self::Value(path, _) => vec![path],
            Self::Any(parts) | Self::All(parts) => parts.iter().flat_map(Self::pointers).collect(),
            Self::Not(inner) => inner.pointers(),
            Self::Blocked(_) => Vec::new(),
            Self::Of(end, _) => end.origins().collect(),
        }
    }

    /// All the fields that the condition reads, of whichever object.
    pub(super) fn fields(&'static self, blocked: &[AppliesTo], tested: &[AppliesTo]) -> Vec<Field> {
        match self {
            Self::Value(..) => fields_of(tested, self.pointers()),
            Self::Any(parts) | Self::All(parts) => parts
                .iter()
                .flat_map(|part| part.fields(blocked, tested))
                .collect(),
            Self::Not(inner) => inner.fields(blocked, tested),
            Self::Blocked(inner) => inner.fields(blocked, blocked),
            Self::Of(end, inner) => {
                [end.fields(tested), inner.fields(blocked, &end.reaches())].concat()
            }
        }
    }
}

/// Declares each of these pointers for each of these objects.
pub(super) fn fields_of(
    objects: &[AppliesTo],
    pointers: impl IntoIterator<Item = &'static Pointer>,
) -> Vec<Field> {
    let paths = pointers.into_iter().map(Pointer::as_str);
    paths
        .flat_map(|path| objects.iter().map(move |&of| Field { of, path }))
        .collect()
}

/// An object that is being tested, with what its JSON does not show.
pub struct Tested<'t> {
    pub object: &'t Object,
    /// The object with the finalizer, for which `{name}` and `{namespace}` stand.
    pub blocked: &'t Object,
    /// Stands in for the deletionTimestamp, which an object lacks if its deletion is only
    /// simulated.
    pub is_deleting: bool,
    pub now: Time,
}

impl ValueTest {
    pub fn holds(&self, path: &Pointer, tested: &Tested<'_>) -> bool {
        let Tested {
            object, blocked, ..
        } = *tested;
        let values = if path.is_deletion_timestamp() {
            vec![std::borrow::Cow::Owned(
                tested.is_deleting.then_some("set").into(),
            )]
        } else {
            path.values(object)
        };
        let names = [
            ("{name}", blocked.name.as_str()),
            ("{namespace}", blocked.namespace().unwrap_or_default()),
        ];
        let any_value = |written: &[String], compare: fn(&str, &str) -> bool| {
            written.iter().any(|written| {
                let wanted = fill_in(written, &names).to_lowercase();
                values
                    .iter()
                    .any(|value| compare(&wanted, &text_of(value).to_lowercase()))
            })
        };
        match self {
            Self::Is(texts) => any_value(texts, str::eq),
            Self::IsNot(texts) => !any_value(texts, str::eq),
            Self::Contains(part) => {
                any_value(std::slice::from_ref(part), |part, text| text.contains(part))
            }
            Self::Like(patterns) => any_value(patterns, fits),
            Self::Exists(wanted) => values.iter().any(|value| !value.is_null()) == *wanted,
            Self::Has(fields) => values
                .iter()
                .any(|value| value.is_object() && fields.are_in(value)),
            Self::NotBefore(other) => {
                // A deletion that has yet to be asked for is asked for now, at the earliest.
                let limit = other
                    .values(object)
                    .first()
                    .and_then(|value| value.time(""));
                let limit = limit.unwrap_or(tested.now);
                values.iter().any(|value| value.time("") >= Some(limit))
            }
        }
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        value => scalar(value).unwrap_or_else(|| "set".to_owned()),
    }
}
