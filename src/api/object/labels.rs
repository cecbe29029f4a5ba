//! Labels, and label selectors in both of their forms: the text that `-l` takes, and the JSON in an
//! object's spec.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde_json::Value;

use super::{Json, Name};

/// An object's labels, as lines of `key=value`. They share one allocation, because a snapshot may
/// hold the labels of every object in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<str>);

impl Labels {
    pub fn new(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut text = String::with_capacity(256);
        for (key, value) in pairs {
            text.extend([key.as_ref(), "=", value.as_ref(), "\n"]);
        }
        if text.is_empty() {
            Self::default()
        } else {
            Self(text.into())
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|pair| pair.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        // Most objects lack the key, and this search is much quicker than splitting the lines.
        if !self.0.contains(key) {
            return None;
        }
        self.iter()
            .find(|(name, _)| *name == key)
            .map(|(_, value)| value)
    }
}

/// A label selector: each key with what is required of it. All requirements must be met.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(Vec<(Name, LabelRequirement)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum LabelRequirement {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl Selector {
    /// From `matchLabels` and `matchExpressions`. An absent selector matches everything.
    pub fn from_json(selector: &Value) -> Self {
        let mut tests = Self::from_map(selector.at("/matchLabels")).0;
        for expression in selector.list("/matchExpressions") {
            let values = expression.texts("/values").map(Name::from).collect();
            let test = match expression.text("/operator") {
                "NotIn" => LabelRequirement::NotIn(values),
                "Exists" => LabelRequirement::Exists,
                "DoesNotExist" => LabelRequirement::Absent,
                _ => LabelRequirement::In(values),
            };
            tests.push((expression.text("/key").into(), test));
        }
        Self(tests)
    }

    /// The labels that every object which it matches must have.
    pub fn required_labels(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0
            .iter()
            .filter_map(|(key, requirement)| match requirement {
                LabelRequirement::In(values) if let [only] = values.as_slice() => Some((key, only)),
                _ => None,
            })
    }

    /// From a plain map of labels, such as a Service's `spec.selector`.
    pub fn from_map(labels: &Value) -> Self {
        let requirements = labels.entries("").map(|(key, value)| {
            let requirement = LabelRequirement::In(vec![value.text("").into()]);
            (key.into(), requirement)
        });
        Self(requirements.collect())
    }

    pub fn equal(key: &str, value: &str) -> Self {
        Self(vec![(key.into(), LabelRequirement::In(vec![value.into()]))])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the selector can match an object of whose labels only this one is known.
    pub fn may_match(&self, key: &str, value: &str) -> bool {
        let about_key = self.0.iter().filter(|(tested, _)| tested == key);
        Self(about_key.cloned().collect()).matches(&Labels::new([(key, value)]))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.get(key);
            let listed =
                |values: &[Name]| values.iter().any(|listed| Some(listed.as_str()) == value);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                LabelRequirement::In(values) => listed(values),
                LabelRequirement::NotIn(values) => !listed(values),
                LabelRequirement::Exists => value.is_some(),
                LabelRequirement::Absent => value.is_none(),
                LabelRequirement::Above(bound) => number().is_some_and(|number| number > *bound),
                LabelRequirement::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A comma inside parentheses separates values, and not requirements.
        let mut in_set = false;
        let terms = text.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let parse = |term: &str| {
            parse_requirement(term.trim()).ok_or_else(|| {
                format!(
                    "{term:?} is not of the form key=value, key!=value, key in (a,b), key or !key"
                )
            })
        };
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

/// Parses one term of a selector, such as `app=shop`, `tier in (a,b)` or `!env`.
fn parse_requirement(term: &str) -> Option<(Name, LabelRequirement)> {
    let in_word = |character: char| character.is_ascii_alphanumeric() || "-_./".contains(character);
    let word = |text: &str| {
        text.trim()
            .chars()
            .all(in_word)
            .then(|| Name::from(text.trim()))
    };
    let set = |text: &str| {
        text.trim()
            .strip_prefix('(')?
            .strip_suffix(')')?
            .split(',')
            .map(word)
            .collect::<Option<_>>()
    };
    let (key, test) = match term.strip_prefix('!') {
        Some(key) => (key, LabelRequirement::Absent),
        None => {
            let key_end = term.find(|character| !in_word(character));
            let (key, rest) = term.split_at(key_end.unwrap_or(term.len()));
            let rest = rest.trim_start();
            let operators = ["==", "!=", "=", ">", "<", "notin", "in", ""];
            let test = match operators
                .iter()
                .find_map(|operator| Some((*operator, rest.strip_prefix(operator)?)))?
            {
                ("==" | "=", value) => LabelRequirement::In(vec![word(value)?]),
                ("!=", value) => LabelRequirement::NotIn(vec![word(value)?]),
                (">", bound) => LabelRequirement::Above(bound.trim().parse().ok()?),
                ("<", bound) => LabelRequirement::Below(bound.trim().parse().ok()?),
                ("in", values) => LabelRequirement::In(set(values)?),
                ("notin", values) => LabelRequirement::NotIn(set(values)?),
                (_, "") => LabelRequirement::Exists,
                _ => return None,
            };
            (key, test)
        }
    };
    Some((word(key).filter(|key| !key.is_empty())?, test))
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|(key, test)| match test {
            LabelRequirement::In(values) if values.len() == 1 => {
                format!("{key}={}", values.concat())
            }
            LabelRequirement::In(values) => format!("{key} in ({})", values.join(",")),
            LabelRequirement::NotIn(values) => format!("{key} notin ({})", values.join(",")),
            LabelRequirement::Exists => key.to_string(),
            LabelRequirement::Absent => format!("!{key}"),
            LabelRequirement::Above(bound) => format!("{key}>{bound}"),
            LabelRequirement::Below(bound) => format!("{key}<{bound}"),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn selectors_match_as_kubectl_reads_them() {
        let labels = Labels::new([("app", "shop"), ("tier", "3")]);
        let cases = [
            ("app=shop", true),
            ("app == shop, tier", true),
            ("app!=shop", false),
            ("env!=prod", true),
            ("app in (blog, shop),!env", true),
            ("app notin (blog,shop)", false),
            ("tier>2,tier<4", true),
            ("app=", false),
        ];
        for (text, matches) in cases {
            assert_eq!(
                text.parse::<Selector>().unwrap().matches(&labels),
                matches,
                "{text}"
            );
        }
    }

    #[test]
    fn one_known_label_can_only_rule_out() {
        let selector: Selector = "name!=kube-system,team=a".parse().unwrap();
        assert!(selector.may_match("name", "shop") && !selector.may_match("name", "kube-system"));
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["", "=a", "a=b,", "a in b", "a b", "!", "a=b c", "a in (b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn what_parses_survives_printing(text in "(a|b|1|é|in|notin|[ =!,()<>]){0,10}") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse(), Ok(selector));
            }
        }
    }
}
