//! Invalid or oversized input. Each error names the line and the cause, and quotes nothing.

use std::io::{self, Read};

use super::{read, read_strictly};
use crate::files::limits::{MAX_DEPTH, MAX_OBJECT_VALUES};

fn error_of(bytes: impl AsRef<[u8]>) -> String {
    format!("{:#}", read(bytes).unwrap_err())
}

#[test]
fn errors_name_the_line_and_quote_nothing() {
    for (text, expected) in [
        (
            "apiVersion: v1\nkind: A\n---\na: 1\nb: hunter2: x\n",
            "in:5: invalid YAML",
        ),
        ("a: 1\nb: *hunter2\n", "in:2: invalid YAML"),
        (
            "a: 1\nb: @hunter2\n",
            "in:2: invalid YAML: unexpected character",
        ),
        (
            "a: &hunter2 [*hunter2]\n",
            "in:1: invalid YAML: an alias refers",
        ),
        (
            "a: 1\nb: {{ hunter2 }}\n",
            "in:2: invalid YAML: a key is a list or a mapping; if this is a template",
        ),
        ("a: 1\n<<: hunter2\n", "in:2: invalid YAML: `<<` needs"),
        (
            "\n{\"a\": {\n\"b\": hunter2}}",
            "in:3: invalid JSON: expected value",
        ),
        (
            "{\"a\": {\n\"b\": \"hunter2,\n\"c\": 1}}",
            "in:2: invalid JSON: control character",
        ),
        (
            "{\"a\": \"hunter2\",\n}",
            "in:2: invalid JSON: expected a key",
        ),
        (
            "{\"items\": [\n{\"a\": \"hunter2\"",
            "in:2: invalid JSON: the file ends",
        ),
        ("\nhunter2", "in:2: not a Kubernetes object"),
        (
            "kind: hunter2",
            "in:1: not a Kubernetes object: `apiVersion` is missing",
        ),
        (
            "apiVersion: v1\nitems:\n- a: hunter2\nkind: List",
            "in:3: not a Kubernetes object",
        ),
        (
            "apiVersion: v1\nkind: List\nitems: hunter2",
            "in:1: the `items` of this List",
        ),
        (
            "apiVersion: v1\nitems:\n- {apiVersion: v1, kind: hunter2}",
            "in:1: this List has no `kind`",
        ),
        (
            "==== START logs for container c ====\nhunter2",
            "in:1: the log that starts here never ends",
        ),
        ("a: 1\nhunter2\0", "in:2: the file is not text"),
    ] {
        let message = error_of(text);
        assert!(
            message.starts_with(expected) && !message.contains("hunter2"),
            "{text:?} gave {message}"
        );
    }
}

#[test]
fn errors_name_mistakes_from_copying_a_web_page() {
    for (text, expected) in [
        (
            "```yaml\napiVersion: v1\nkind: A\n```\n",
            "in:1: this line is a Markdown code fence",
        ),
        (
            "\n  // saved today\n{\"apiVersion\": \"v1\", \"kind\": \"A\"}",
            "in:2: JSON has no comments",
        ),
        (
            "apiVersion:\u{a0}v1\nkind:\u{a0}A\n",
            "line 1 has a no-break space",
        ),
        (
            "apiVersion: v1\nkind:\u{a0}A\nmetadata: {}\n",
            "line 2 has a no-break space",
        ),
        (
            "apiVersion: v1\nkind: A\nmetadata:\n\u{a0}\u{a0}name: a\n",
            "line 4 has a no-break space",
        ),
    ] {
        let message = error_of(text);
        assert!(message.contains(expected), "{text:?} gave {message}");
    }
    assert_eq!(
        read("apiVersion: v1\nkind: A\ndata:\n  note: voici:\u{a0}un\u{a0}mot\n")
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn errors_name_the_likely_encoding() {
    let manifest = "apiVersion: v1\nkind: A\n";
    let utf32 = format!("\u{feff}{manifest}")
        .chars()
        .flat_map(|letter| u32::from(letter).to_le_bytes())
        .collect();
    for (bytes, cause) in [
        (b"\x1f\x8b\x08\0".to_vec(), "compressed"),
        (
            super::utf16(manifest, u16::to_le_bytes),
            "UTF-16 without a byte order mark",
        ),
        (
            super::utf16(manifest, u16::to_be_bytes),
            "UTF-16 without a byte order mark",
        ),
        (utf32, "UTF-32"),
    ] {
        let message = error_of(bytes);
        assert!(
            message.contains(cause) && message.ends_with("unpack it, or save it as UTF-8"),
            "{message}"
        );
    }
}

#[test]
fn depth_is_limited_alike_in_json_and_yaml() {
    for start in [
        "{\"apiVersion\": \"v1\", \"kind\": \"A\", \"a\": ",
        "{apiVersion: v1, kind: A, a: ",
    ] {
        let nested = |depth: usize| {
            format!(
                "{start}{}{}}}",
                "[".repeat(depth - 1),
                "]".repeat(depth - 1)
            )
        };
        assert_eq!(read(nested(MAX_DEPTH)).unwrap().len(), 1);
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert_eq!(
                error_of(nested(depth)),
                "in:1: nested deeper than the limit of 120 levels"
            );
        }
    }
}

#[test]
fn aliases_cannot_nest_past_the_limit() {
    let links: String = (1..200)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    assert!(error_of(format!("a0: &a0 x\n{links}")).contains("nested deeper"));
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let levels: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    assert!(
        error_of(format!("a0: &a0 x\n{levels}")).ends_with("YAML aliases expand beyond the limit")
    );
}

#[test]
fn an_endless_object_is_refused() {
    let endless = b"{\"a\": \"".chain(io::repeat(b'x'));
    let error = read_strictly("in", endless, &mut |_, _| Ok(())).unwrap_err();
    assert_eq!(
        error.to_string(),
        "in:1: one object is larger than the limit of 16 MiB"
    );
}

#[test]
fn aliases_count_towards_an_objects_size() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(80));
    assert_eq!(
        error_of(text),
        "in:2: one object is larger than the limit of 16 MiB"
    );
}

#[test]
fn an_object_of_tiny_maps_is_refused_long_before_its_bytes_would_be() {
    let half = "{\"a\":0},".repeat(MAX_OBJECT_VALUES / 3);
    for text in [
        format!("{{\"a\": [{half}{half}0]}}"),
        format!("a: [{half}{half}0]"),
        format!("{{\"a\": [{half}0], \"items\": [0], \"b\": [{half}0]}}"),
        format!("{{\"apiVersion\": \"v1\", \"items\": [{half}{half}0], \"kind\": \"Basket\"}}"),
    ] {
        assert_eq!(
            error_of(text),
            "in:1: one object is larger than the limit of 150000 values"
        );
    }
}
