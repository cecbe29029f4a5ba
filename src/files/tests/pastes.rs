//! Text that was pasted from a terminal, or appended to a file by several commands.

use super::folders::{self, folder};
use super::{read, types_and_lines};
use crate::files::ReadPurpose;

const OBJECT: &str = "apiVersion: v1\nkind: A\nmetadata: {name: a}\n";

#[test]
fn outputs_that_were_appended_are_all_read() {
    let list = "apiVersion: v1\nitems:\n- {apiVersion: v1, kind: B}\nkind: List\nmetadata: {}\n";
    let json = "{\n  \"apiVersion\": \"v1\", \"kind\": \"C\"\n}\n";
    assert_eq!(
        types_and_lines(
            [
                OBJECT, OBJECT, list, list, json, "\u{feff}", OBJECT, "\u{feff}", OBJECT
            ]
            .concat()
        ),
        [
            "v1 A:1", "v1 A:4", "v1 B:9", "v1 B:14", "v1 C:17", "v1 A:20", "v1 A:23"
        ]
    );
}

#[test]
fn a_key_that_sorts_before_the_api_version_stays_with_its_object() {
    let found = read(format!(
        "addressType: one\n{OBJECT}addressType: two\n{OBJECT}{OBJECT}addressType: three\n"
    ))
    .unwrap();
    assert_eq!(
        Vec::from_iter(found.iter().map(|(object, _)| &object["addressType"])),
        ["one", "two", "three"]
    );
}

#[test]
fn prompts_are_skipped() {
    for prompt in [
        "$ ",
        "% ",
        "❯ ",
        "➜  shop git:(main) ",
        "ann@box:~/shop$ ",
        "(venv) ann@box shop % ",
        "[root@box ~]# ",
        "bash-5.2$ ",
        "box:~ # ",
        "PS C:\\Users\\ann> ",
    ] {
        let text = format!(
            "{prompt}kubectl get a -o yaml\nWarning: old\n{OBJECT}\
             {prompt}cat a.yaml\n{OBJECT}{prompt}"
        );
        assert_eq!(types_and_lines(text), ["v1 A:3", "v1 A:7"], "{prompt}");
    }
    assert_eq!(
        types_and_lines(format!("kubectl get a -o yaml\n{OBJECT}")),
        ["v1 A:2"]
    );
}

#[test]
fn other_output_is_named_with_the_command_to_use() {
    for (output, advice) in [
        (
            "Name:         a\nAnnotations:  b: c\n\nData\n====\nd:\n----\n",
            "`kubectl get TYPE NAME -o yaml`",
        ),
        (
            "NAME   STATUS        AGE\nshop   Terminating   3h\n",
            "again with `-o yaml`",
        ),
        (
            "Error from server (Forbidden): no\n",
            "an error from kubectl",
        ),
        (
            "$ kubectl delete ns shop\nnamespace \"shop\" deleted\n",
            "not YAML or JSON",
        ),
    ] {
        let mixed = format!("{output}$ kubectl get a -o yaml\n{OBJECT}");
        assert!(
            read(&mixed).unwrap_err().to_string().contains(advice),
            "{output}"
        );
        let root = folder(&[("alone", output), ("mixed", &mixed)]);
        let as_dump = |name| folders::read(&root.path().join(name), ReadPurpose::Dump);
        assert!(
            as_dump("alone").unwrap_err().to_string().contains(advice),
            "{output}"
        );
        let (found, skipped) = as_dump("mixed").unwrap();
        assert!(
            found.len() == 1 && skipped[0].reason.contains(advice),
            "{output}"
        );
    }
}

#[test]
fn headings_are_skipped() {
    for heading in [
        "=== a: b ===",
        "==> a.yaml <==",
        "*** a ***",
        "--- a ---",
        "--------",
    ] {
        let text = format!("{heading}\n{OBJECT}").repeat(2);
        assert_eq!(types_and_lines(text), ["v1 A:2", "v1 A:6"], "{heading}");
    }
}

#[test]
fn what_a_tool_or_a_person_has_added_is_named() {
    for (text, cause) in [
        (
            "\x1b[1;39m{\n  \"kind\": \"A\"\n}",
            "in:1: this line has a terminal's colour codes",
        ),
        (r#"{"type": "ADDED", "object": {"kind": "A"}}"#, "`--watch`"),
        (
            "metadata:\n  a: b\n  ...\n  c: d\n",
            "`...` that stands for something on line 3",
        ),
        (
            "{\"a\": [\n\"b\" # remove\n]}",
            "in:2: invalid JSON: JSON has no comments",
        ),
        (
            "{\"a\": \"b\",\n// c\n\"d\": 1}",
            "in:2: invalid JSON: JSON has no comments",
        ),
        ("{\"a\": {\n  ...\n}}", "in:2: invalid JSON: `...`"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
