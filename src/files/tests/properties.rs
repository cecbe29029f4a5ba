//! Random objects are read back from every form, and random damage gives an error with a line.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{read, utf16};

fn content() -> impl Strategy<Value = Value> {
    let text = prop_oneof![
        "[ -~é😀\n]{0,12}",
        select(&["---", "0644", "yes", "\\", "\"}]", "a\n---\nb"][..]).prop_map(String::from)
    ];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map("items|kind|[a-z]{4}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn objects() -> impl Strategy<Value = Vec<Value>> {
    vec(
        content().prop_map(|spec| json!({"apiVersion": "v1", "kind": "Pod", "spec": spec})),
        1..5,
    )
}

/// Any byte, and often one that has a meaning in YAML or JSON.
fn damaging_byte() -> impl Strategy<Value = u8> {
    prop_oneof![any::<u8>(), select(&b"{}[]\"',:&*!|>#%-\n\t"[..])]
}

/// The ways to save `objects`. The first six are each one JSON value.
fn renderings(objects: &[Value]) -> Vec<String> {
    let untyped: Vec<_> = objects
        .iter()
        .map(|object| json!({"spec": object["spec"]}))
        .collect();
    let wholes = [
        json!(objects),
        json!({"apiVersion": "v1", "items": objects, "kind": "List"}),
        json!({"apiVersion": "v1", "items": untyped, "kind": "PodList"}),
    ];
    let yaml = |value: &Value| {
        format!(
            "---\n{}\n",
            serde_saphyr::to_string(value)
                .unwrap()
                .strip_suffix('\n')
                .unwrap()
        )
    };
    let json = wholes
        .iter()
        .flat_map(|whole| [whole.to_string(), format!("{whole:#}")]);
    let concatenated = [
        objects.iter().map(Value::to_string).collect(),
        objects.iter().map(yaml).collect(),
    ];
    json.chain(concatenated)
        .chain(wholes.iter().map(yaml))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn saved_objects_are_read_back(objects in objects()) {
        for text in renderings(&objects) {
            let found = read(&text).unwrap();
            let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            prop_assert_eq!(&read(utf16(&from_windows, u16::to_le_bytes)).unwrap(), &found);
            let found: Vec<_> = found.into_iter().map(|(object, _)| object).collect();
            prop_assert_eq!(&found, &objects, "{}", text);
        }
    }

    #[test]
    fn json_that_is_cut_short_is_refused(objects in objects(), cut: Index) {
        for text in &renderings(&objects)[..6] {
            prop_assert!(read(&text.as_bytes()[..=cut.index(text.len() - 1)]).is_err());
        }
    }

    #[test]
    fn damage_gives_objects_or_an_error_with_a_line(
        objects in objects(),
        damage in vec((any::<Index>(), damaging_byte()), 1..6),
    ) {
        for text in renderings(&objects) {
            let mut bytes = text.into_bytes();
            for (place, byte) in &damage {
                *place.get_mut(&mut bytes) = *byte;
            }
            match read(&bytes) {
                Ok(found) => {
                    prop_assert!(found.iter().all(|(object, _)| object["kind"].is_string()));
                }
                Err(error) => {
                    let line: usize = error.to_string().split(':').nth(1).unwrap().parse().unwrap();
                    let lines = bytes.split(|byte| b"\r\n".contains(byte)).count();
                    prop_assert!((1..=lines + 1).contains(&line));
                }
            }
        }
    }
}
