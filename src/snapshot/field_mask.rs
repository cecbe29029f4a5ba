//! Parses only the parts of a JSON text that may be kept. Building and freeing the other parts
//! would take most of the time that reading a dump takes.
//!
//! With the path `spec`, `nodeName` in the mask, `{"spec": {"nodeName": "w1", "volumes": []}}` is
//! parsed as `{"spec": {"nodeName": "w1"}}`. The mask may let more through than is declared: `Kept`
//! makes the exact cut afterwards.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Stands for each item of a list, and for an index too.
const EACH: &str = "*";

/// The paths to parse, as a tree.
#[derive(Default)]
pub struct FieldMask {
    /// Whether everything below this place is parsed.
    whole: bool,
    parts: Vec<(String, FieldMask)>,
}

static WHOLE: FieldMask = FieldMask {
    whole: true,
    parts: Vec::new(),
};

impl FieldMask {
    pub fn add(&mut self, path: &[impl AsRef<str>]) {
        let Some((step, rest)) = path.split_first() else {
            self.whole = true;
            return;
        };
        let step = if step.as_ref().parse::<usize>().is_ok() {
            EACH
        } else {
            step.as_ref()
        };
        let index = self
            .parts
            .iter()
            .position(|(known, _)| known == step)
            .unwrap_or_else(|| {
                self.parts.push((step.to_owned(), Self::default()));
                self.parts.len() - 1
            });
        self.parts[index].1.add(rest);
    }

    pub fn parse(&self, json: &str) -> serde_json::Result<Value> {
        self.deserialize(&mut serde_json::Deserializer::from_str(json))
    }

    fn part(&self, step: &str) -> Option<&Self> {
        self.parts
            .iter()
            .find(|(known, _)| known == step)
            .map(|(_, part)| part)
    }
}

impl<'de> DeserializeSeed<'de> for &FieldMask {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        if self.whole {
            Value::deserialize(json)
        } else {
            json.deserialize_any(self)
        }
    }
}

/// Where the mask expects a map or a list and the JSON has a scalar, the result is null.
macro_rules! scalars_as_null {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E: Error>(self $(, _: $scalar)?) -> Result<Value, E> { Ok(Value::Null) })*
    };
}

impl<'de> Visitor<'de> for &FieldMask {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<crate::api::Name>()? {
            if let Some(part) = self.part(EACH).map(|_| &WHOLE).or_else(|| self.part(&key)) {
                fields.insert(key.into(), entries.next_value_seed(part)?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(fields.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let part = self.part(EACH).unwrap_or(&WHOLE);
        std::iter::from_fn(|| items.next_element_seed(part).transpose()).collect()
    }

    scalars_as_null!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_parts_in_the_mask_are_built() {
        let mut mask = FieldMask::default();
        for path in [&["a"][..], &["b", "*", "c"], &["b", "0", "d"], &["e", "f"]] {
            mask.add(path);
        }
        let whole =
            json!({"a": {"x": 1}, "b": [{"c": 1, "x": 2}, {"d": [3]}], "e": "odd", "x": [{}]});
        let expected = json!({"a": {"x": 1}, "b": [{"c": 1}, {"d": [3]}], "e": null});
        assert_eq!(mask.parse(&whole.to_string()).unwrap(), expected);
    }
}
