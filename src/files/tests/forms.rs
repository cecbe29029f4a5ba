//! The forms of valid input: encodings, YAML and JSON, Lists, and the output of Helm and kubectl.

use std::cell::Cell;
use std::io::{self, Read};

use serde_json::{Value, json};

use super::{read, read_strictly, types_and_lines, utf16};

/// The `spec` of an object that has these top-level fields.
fn spec(yaml: &str) -> Value {
    read(format!("apiVersion: v1\nkind: A\n{yaml}")).unwrap()[0].0["spec"].take()
}

#[test]
fn empty_and_comment_only_documents_are_skipped() {
    let text = "%YAML 1.1\n---\n# Source: a.yaml\n---\n\n--- # b\n  apiVersion: v1\n  kind: A\n\
                ...\n---\nnull\n---";
    assert_eq!(types_and_lines(text), ["v1 A:7"]);
    assert!(types_and_lines("").is_empty());
}

#[test]
fn every_encoding_and_line_end_gives_the_same_objects() {
    let text = "# é\napiVersion: v1\nkind: A\nnote: |\n  😀\n---\n\
                {\"apiVersion\": \"v1\",\n\"kind\": \"B\"}\n";
    let expected = read(text).unwrap();
    assert_eq!(expected[0].0["note"], "😀\n");
    for line_end in ["\n", "\r\n", "\r"] {
        let text = text.replace('\n', line_end);
        let marked = format!("\u{feff}{text}");
        for bytes in [
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            marked.into(),
            text.into(),
        ] {
            assert_eq!(read(bytes).unwrap(), expected);
        }
    }
}

#[test]
fn a_comment_in_a_legacy_encoding_does_no_harm() {
    assert_eq!(
        types_and_lines(b"apiVersion: v1 # caf\xe9\nkind: A\n"),
        ["v1 A:1"]
    );
}

#[test]
fn files_with_byte_order_marks_can_be_concatenated() {
    assert_eq!(
        types_and_lines("\u{feff}---\napiVersion: v1\nkind: A\n".repeat(2)),
        ["v1 A:2", "v1 A:5"]
    );
}

#[test]
fn json_may_be_concatenated_and_mixed_with_yaml() {
    let text = r#"{"apiVersion":"v1","kind":"A"}{"apiVersion":"v1","kind":"B"}
        {"apiVersion":"v1","kind":"C"}
---
{apiVersion: v1, kind: "D",}"#;
    assert_eq!(
        types_and_lines(text),
        ["v1 A:1", "v1 B:1", "v1 C:2", "v1 D:4"]
    );
}

#[test]
fn helm_may_describe_the_release_around_its_manifests() {
    let install = "NAME: a\nLAST DEPLOYED: Mon\nHOOKS:\n---\napiVersion: v1\nkind: A\n\
                   MANIFEST:\n---\napiVersion: v1\nkind: B\n\nNOTES:\n1. Run: this: {\n---\nthanks";
    assert_eq!(types_and_lines(install), ["v1 A:5", "v1 B:9"]);
    assert_eq!(
        types_and_lines("Pulled: r/c:1\nDigest: sha256:0\n---\napiVersion: v1\nkind: A"),
        ["v1 A:4"]
    );
}

#[test]
fn logs_in_a_cluster_info_dump_are_skipped() {
    let logs = "==== START logs for container c of pod n/p ====\n\
                {\"apiVersion\":\"v1\",\"kind\":\"Logged\"}\n\
                ---\n{ no line end==== END logs for container c of pod n/p ====\n";
    let json = "{\"kind\":\"PodList\",\"apiVersion\":\"v1\",\"items\":[{}]}\n";
    assert_eq!(
        types_and_lines(format!("{json}{logs}{json}")),
        ["v1 Pod:1", "v1 Pod:6"]
    );
    let yaml = "apiVersion: v1\nitems:\n- {}\nkind: PodList\n";
    assert_eq!(
        types_and_lines(format!("{yaml}{logs}---\n{yaml}")),
        ["v1 Pod:3", "v1 Pod:12"]
    );
}

#[test]
fn items_keep_their_order_and_get_their_lists_type() {
    let text = "apiVersion: apps/v1\nitems:\n- metadata: {}\n- {apiVersion: v1, kind: A}\n\
                kind: DeploymentList";
    assert_eq!(types_and_lines(text), ["apps/v1 Deployment:3", "v1 A:4"]);
}

#[test]
fn lists_may_be_empty_nested_or_bare_arrays() {
    assert!(
        types_and_lines(
            "kind: List\n---\nkind: PodList\nitems: null\n---\nitems: []\nkind: List\n---\n[]"
        )
        .is_empty()
    );
    assert_eq!(
        types_and_lines("kind: List\nitems:\n- {apiVersion: v1, kind: PodList, items: [{}]}"),
        ["v1 Pod:3"]
    );
    assert_eq!(
        types_and_lines("- apiVersion: v1\n  kind: PodList\n  items:\n  - {}"),
        ["v1 Pod:4"]
    );
    assert_eq!(
        types_and_lines("[\n{\"apiVersion\":\"v1\",\"kind\":\"PodList\",\"items\":[\n{}]}]"),
        ["v1 Pod:3"]
    );
    assert_eq!(
        types_and_lines(r#"{"items":[{"apiVersion":"v1","kind":"A"}]}"#),
        ["v1 A:1"]
    );
}

#[test]
fn an_object_that_only_resembles_a_list_stays_whole() {
    for object in [
        json!({"apiVersion": "a/v1", "items": [1, {"b": 2}], "kind": "Basket"}),
        json!({"apiVersion": "a/v1", "kind": "AllowList"}),
    ] {
        assert_eq!(read(object.to_string()).unwrap(), [(object, 1)]);
    }
}

#[test]
fn the_last_of_two_keys_wins() {
    assert_eq!(spec("spec: {a: 1}\nspec: {b: 1, b: 2}"), json!({"b": 2}));
    assert_eq!(
        types_and_lines(r#"{"apiVersion":"v1","kind":"A","kind":"B"}"#),
        ["v1 B:1"]
    );
}

#[test]
fn scalars_follow_yaml_1_1() {
    assert_eq!(
        spec(
            "spec: [0644, 0o17, 0x1F, -0b11, 1_000, 1.5, 1e3, yes, Off, ~, '0644', \
             !!str 1, !!int '1']"
        ),
        json!([
            420, 15, 31, -3, 1000, 1.5, 1000.0, true, false, null, "0644", "1", 1
        ])
    );
    assert_eq!(
        spec("spec: [1.2.3, 10Gi, 2026-01-02, 1:30, -inf]"),
        json!(["1.2.3", "10Gi", "2026-01-02", "1:30", "-inf"])
    );
    assert_eq!(
        spec("spec: {80: a, on: b}"),
        json!({"80": "a", "true": "b"})
    );
}

#[test]
fn a_commit_hash_that_looks_like_a_huge_number_stays_a_string() {
    assert_eq!(spec("spec: 12e4567"), "12e4567");
}

#[test]
fn a_quoted_merge_key_is_an_ordinary_key() {
    assert_eq!(spec("spec: {'<<': {a: 1}}"), json!({"<<": {"a": 1}}));
}

#[test]
fn merge_keys_follow_kubectl() {
    let anchors = "p: &p {a: 1, b: 1}\nq: &q {b: 2, c: 2}\n";
    assert_eq!(
        spec(&format!("{anchors}spec: {{<<: [*p, *q], c: 3}}")),
        json!({"a": 1, "b": 1, "c": 3})
    );
    assert_eq!(
        spec(&format!("{anchors}spec: {{a: 0, <<: *p}}")),
        json!({"a": 1, "b": 1})
    );
    assert_eq!(
        types_and_lines("kind: List\nitems:\n- &a {apiVersion: v1, kind: A}\n- <<: *a\n  kind: B"),
        ["v1 A:3", "v1 B:4"]
    );
}

#[test]
fn thousands_of_documents_are_read() {
    let found = types_and_lines("---\napiVersion: v1\nkind: A\n".repeat(5000));
    assert_eq!((found.len(), found[4999].as_str()), (5000, "v1 A:14999"));
}

/// A reader that counts the bytes that have been read from it.
struct Counted<'a>(&'a [u8], &'a Cell<usize>);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|count| self.1.update(|total| total + count))
    }
}

#[test]
fn items_arrive_before_their_list_is_read_to_its_end() {
    for (start, item) in [
        ("{\"items\":[", "{\"apiVersion\":\"v1\",\"kind\":\"A\"},"),
        ("items:\n", "- apiVersion: v1\n  kind: A\n"),
        ("{\n  items: [\n", "    {apiVersion: v1, kind: A},\n"),
    ] {
        let text = format!("{start}{}", item.repeat(50_000));
        let bytes_read = Cell::new(0);
        let outcome = read_strictly("in", Counted(text.as_bytes(), &bytes_read), &mut |_, _| {
            anyhow::bail!("enough")
        });
        assert_eq!(outcome.unwrap_err().to_string(), "enough", "{start}");
        assert!(bytes_read.get() < text.len() / 4, "{start}");
    }
}

#[test]
fn a_value_that_a_support_bundle_redacted_is_not_an_alias() {
    assert_eq!(
        spec("spec:\n  ip: ***HIDDEN***:80\n  port: 1"),
        json!({"ip": "...HIDDEN...:80", "port": 1})
    );
}
