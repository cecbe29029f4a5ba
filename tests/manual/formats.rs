//! A sample of each format version that was ever released. The samples are never rewritten.

use std::fs;

use serde_json::Value;

use crate::{ROOT, plugin, plugin_at, stdout};

const SNAPSHOT: &str = "tests/manual/formats/snapshot-1.jsonl";
const SNAPSHOT_2: &str = "tests/manual/formats/snapshot-2.jsonl";
const SNAPSHOT_3: &str = "tests/manual/formats/snapshot-3.jsonl";
const JOURNAL: &str = "tests/manual/formats/journal-1.jsonl";
const JOURNAL_2: &str = "tests/manual/formats/journal-2.jsonl";

fn causes(arguments: &[&str]) -> Vec<String> {
    let report: Value = serde_json::from_str(stdout(&plugin(
        &[arguments, &["--stuck-after=0s", "-ojson"]].concat(),
    )))
    .unwrap();
    let causes = report["targets"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|target| target["causes"].as_array().unwrap());
    causes
        .map(|cause| {
            format!(
                "{} {}",
                cause["code"].as_str().unwrap(),
                cause["object"]["name"].as_str().unwrap()
            )
        })
        .collect()
}

fn records(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn snapshot_format_1_gives_its_report() {
    // The release that saved it read no CronJobs and no mirror Pods, so it cannot show that a
    // controller is missing.
    assert_eq!(
        causes(&["ns/depot", "--from", SNAPSHOT]),
        [
            "controller-not-finishing orders",
            "controller-unknown settings"
        ]
    );
    assert!(
        stdout(&plugin(&[
            "ns/depot",
            "--stuck-after=0s",
            "-ojson",
            "--from",
            SNAPSHOT
        ]))
        .contains("cronjobs.batch")
    );
    assert!(
        stdout(&plugin(&[
            "ns/depot",
            "--stuck-after=0s",
            "--from",
            SNAPSHOT
        ]))
        .contains("ERROR depot/orders")
    );
}

#[test]
fn snapshot_format_1_opens_whole() {
    let copy = tempfile::NamedTempFile::new().unwrap();
    plugin(&[
        "ns/depot",
        "--from",
        SNAPSHOT,
        "--save",
        copy.path().to_str().unwrap(),
    ]);
    let sample = fs::read_to_string(format!("{ROOT}/{SNAPSHOT}")).unwrap();
    let mut copied = records(&fs::read_to_string(copy.path()).unwrap());
    // The copy has today's format, which says what format 1 kept.
    let kept = copied[0].as_object_mut().unwrap().remove("kept").unwrap();
    assert!(
        kept.as_array()
            .unwrap()
            .contains(&"pods /spec/nodeName".into())
    );
    assert_eq!(std::mem::replace(&mut copied[0]["format"], 1.into()), 2);
    assert!(copied == records(&sample));
}

#[test]
fn snapshot_format_2_opens_whole_and_gives_its_report() {
    let copy = tempfile::NamedTempFile::new().unwrap();
    let question = [
        "application/shop",
        "-n",
        "argocd",
        "--from",
        SNAPSHOT_2,
        "--save",
        copy.path().to_str().unwrap(),
    ];
    assert_eq!(causes(&question), ["controller-down orders"]);
    let sample = fs::read_to_string(format!("{ROOT}/{SNAPSHOT_2}")).unwrap();
    assert!(records(&fs::read_to_string(copy.path()).unwrap()) == records(&sample));
}

#[test]
fn journal_format_1_opens_as_a_dump() {
    assert_eq!(
        causes(&["cm/settings", "database/orders", "--from", JOURNAL]),
        ["controller-unknown settings", "controller-unknown orders"]
    );
}

#[test]
fn journal_format_2_opens_as_a_dump_with_the_content_of_a_namespace() {
    let report: Value = serde_json::from_str(stdout(&plugin(&[
        "cm/settings",
        "secret/login",
        "--from",
        JOURNAL_2,
        "-ojson",
    ])))
    .unwrap();
    let states = report["targets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|target| target["state"].as_str().unwrap());
    assert_eq!(states.collect::<Vec<_>>(), ["live", "live"]);
    assert_eq!(
        causes(&["widget/banner", "--from", JOURNAL_2]),
        ["controller-unknown banner"]
    );
}

#[test]
fn a_newer_or_damaged_snapshot_is_refused() {
    let sample = fs::read_to_string(format!("{ROOT}/{SNAPSHOT}")).unwrap();
    let cut = &sample[..sample.trim_end().rfind('\n').unwrap()];
    for (text, complaint) in [
        (
            sample.replacen("\"format\":1", "\"format\":4", 1).as_str(),
            "needs a newer",
        ),
        (cut, "cut short"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let output = plugin(&["-A", "--from", file.path().to_str().unwrap()]);
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(complaint),
            "{output:?}"
        );
    }
}

#[test]
fn files_without_objects_or_names_are_pointed_out() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    for flag in ["-f", "--from"] {
        assert!(
            String::from_utf8_lossy(&plugin(&[flag, path]).stderr)
                .contains(&format!("objects in {path}"))
        );
    }
    let object = |metadata| format!("apiVersion: v1\nkind: Pod\nmetadata: {metadata}\n");
    fs::write(
        path,
        object("{name: a}") + "---\n" + &object("{generateName: b-}"),
    )
    .unwrap();
    assert!(stdout(&plugin(&["--from", path])).contains(&format!("{path}:5")));
}

#[test]
fn a_replay_says_where_and_as_whom_its_snapshot_was_taken() {
    let sample = fs::read_to_string(format!("{ROOT}/{SNAPSHOT}")).unwrap();
    let taken = r#""format":2,"taken":{"context":"prod","server":"https://prod.example","user":"ann","as":"audit"}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, sample.replacen("\"format\":1", taken, 1)).unwrap();
    let replay = |format| {
        // Wide enough for the note to stay on one line.
        plugin_at(
            200,
            &[
                "ns/depot",
                "--from",
                file.path().to_str().unwrap(),
                "-v1",
                format,
            ],
        )
    };
    assert!(
        stdout(&replay("-otext"))
            .contains("in the context prod from https://prod.example as audit")
    );
    assert_eq!(
        serde_json::from_str::<Value>(stdout(&replay("-ojson"))).unwrap()["context"],
        "prod"
    );
}

/// A fleet of a hub and a context that gave no answer. The hub's Application leads into a spoke.
#[test]
fn snapshot_format_3_gives_its_report() {
    let asked = ["application/app", "--from", SNAPSHOT_3];
    assert_eq!(causes(&asked), ["controller-missing settings"]);
    let report = plugin(&[&asked[..], &["--stuck-after=0s"]].concat());
    assert!(
        stdout(&report).contains("on edge") && stdout(&report).contains("1 cluster gave no answer")
    );

    // Without its last line it would pass for a smaller fleet.
    let text = fs::read_to_string(format!("{ROOT}/{SNAPSHOT_3}")).unwrap();
    let cut = tempfile::NamedTempFile::new().unwrap();
    fs::write(&cut, text.trim_end().rsplit_once('\n').unwrap().0).unwrap();
    let refused = plugin(&["-A", "--from", cut.path().to_str().unwrap()]);
    assert!(
        String::from_utf8(refused.stderr)
            .unwrap()
            .contains("cut short")
    );
}
