//! Which files of a folder are read, for `-f` and for `--from`, and which are reported as skipped.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::change::quote;
use crate::files::{ReadPurpose, Skipped, read_objects};

pub const OBJECT: &str = "apiVersion: v1\nkind: A\n";

pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, content) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    root
}

/// Each object as `kind file-name:line`, and what was skipped.
pub fn read(path: &Path, purpose: ReadPurpose) -> anyhow::Result<(Vec<String>, Vec<Skipped>)> {
    let mut found = Vec::new();
    let skipped = read_objects(&[path.to_owned()], purpose, &mut |object, origin| {
        let origin = origin.to_string();
        found.push(format!(
            "{} {}",
            object["kind"].as_str().unwrap(),
            origin.rsplit(['/', '\\']).next().unwrap()
        ));
        Ok(())
    })?;
    Ok((found, skipped))
}

#[test]
fn manifests_are_picked_by_extension_in_sorted_order() {
    let root = folder(&[
        ("b.yml", OBJECT),
        ("a.yaml", OBJECT),
        ("c.txt", OBJECT),
        ("sub/d.yaml", OBJECT),
    ]);
    let found = |recursive| {
        read(root.path(), ReadPurpose::Manifests { recursive })
            .unwrap()
            .0
    };
    assert_eq!(found(false), ["A a.yaml:1", "A b.yml:1"]);
    assert_eq!(found(true), ["A a.yaml:1", "A b.yml:1", "A d.yaml:1"]);
}

#[test]
fn a_kustomization_is_refused_with_the_command_that_renders_it() {
    let typed =
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: {name: shop}";
    for (name, content) in [
        ("kustomization.yaml", "resources: [a.yaml]"),
        ("kustomization.yml", typed),
        ("Kustomization", ""),
    ] {
        let file = format!("app/{name}");
        let nested = ("app/base/kustomization.yaml", typed);
        let root = folder(&[
            ("a.yaml", OBJECT),
            ("app/a.yaml", OBJECT),
            (&file, content),
            nested,
        ]);
        let app = root.path().join("app");
        let command = format!("use `-k {}` instead", quote(&app.display().to_string()));
        for (path, recursive) in [
            (app.as_path(), false),
            (&app.join(name), false),
            (root.path(), true),
        ] {
            let message = read(path, ReadPurpose::Manifests { recursive })
                .unwrap_err()
                .to_string();
            assert!(message.contains(&command), "{message}");
        }
        for path in [root.path(), &app.join("a.yaml")] {
            assert_eq!(
                read(path, ReadPurpose::Manifests { recursive: false })
                    .unwrap()
                    .0,
                ["A a.yaml:1"]
            );
        }
    }
}

#[test]
fn a_flux_kustomization_is_a_manifest_whatever_its_file_is_called() {
    let flux =
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: shop}";
    let root = folder(&[
        ("kustomization.yaml", flux),
        ("kustomization.md", "# Notes"),
    ]);
    for path in [root.path(), &root.path().join("kustomization.yaml")] {
        let (found, _) = read(path, ReadPurpose::Manifests { recursive: false }).unwrap();
        assert_eq!(found, ["Kustomization kustomization.yaml:1"]);
    }
}

#[test]
fn a_folder_of_manifests_must_hold_objects_and_nothing_else() {
    let error_of = |files| {
        read(
            folder(files).path(),
            ReadPurpose::Manifests { recursive: false },
        )
        .unwrap_err()
        .to_string()
    };
    assert!(
        error_of(&[("values.yaml", "replicas: 1")])
            .contains("values.yaml:1: not a Kubernetes object")
    );
    assert!(error_of(&[("sub/a.yaml", OBJECT)]).ends_with("-R reads its subfolders too"));
}

#[test]
fn a_dump_skips_other_files_and_names_broken_ones() {
    let root = folder(&[
        (
            "audit.log",
            r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1"}"#,
        ),
        ("etcd/members.json", r#"{"items":[{"id":1}]}"#),
        ("etcd/status.json", "Error: {{ no"),
        ("event-filter.html", "<html>apiVersion: {"),
        (
            "namespaces/a/cut.json",
            "{\"apiVersion\": \"v1\",\n\"items\": [",
        ),
        ("namespaces/a/pods.yaml", OBJECT),
        ("namespaces/a/saved", OBJECT),
        ("timestamp", "2026-01-02 03:04:05"),
    ]);
    fs::write(root.path().join("nodes.json.xz"), b"\xfd7zXZ\0").unwrap();
    let (found, skipped) = read(root.path(), ReadPurpose::Dump).unwrap();
    assert_eq!(found, ["A pods.yaml:1", "A saved:1"]);
    let [cut, packed] = &skipped[..] else {
        panic!("{skipped:?}")
    };
    assert!(
        cut.file.ends_with("cut.json") && cut.reason.starts_with("line 2: invalid JSON"),
        "{cut:?}"
    );
    assert!(
        packed.file.ends_with("nodes.json.xz") && packed.reason.contains("unpack it with xz"),
        "{packed:?}"
    );
}

#[test]
fn a_dump_named_directly_must_be_readable() {
    let root = folder(&[("notes.txt", "hello")]);
    let error_of = |name| {
        read(&root.path().join(name), ReadPurpose::Dump)
            .unwrap_err()
            .to_string()
    };
    assert!(error_of("notes.txt").contains("notes.txt:1: not a Kubernetes object"));
    assert!(error_of("absent.yaml").starts_with("cannot read"));
}

#[test]
fn the_callers_error_ends_a_dump() {
    let root = folder(&[("a.yaml", OBJECT)]);
    let outcome = read_objects(&[root.path().to_owned()], ReadPurpose::Dump, &mut |_, _| {
        anyhow::bail!("no")
    });
    assert_eq!(outcome.unwrap_err().to_string(), "no");
}

#[test]
fn a_long_lists_kind_is_searched_ahead() {
    let list = |kind| {
        format!(
            "---\napiVersion: v1\nitems:\n{}kind: {kind}List\n",
            "- metadata: {}\n".repeat(500)
        )
    };
    let root = folder(&[(
        "a.yaml",
        &format!("{OBJECT}{}{}", list("Pod"), list("Node")),
    )]);
    let (found, _) = read(root.path(), ReadPurpose::Dump).unwrap();
    let pods = (6..506).map(|line| format!("Pod a.yaml:{line}"));
    let nodes = (510..1010).map(|line| format!("Node a.yaml:{line}"));
    assert_eq!(found[1..], pods.chain(nodes).collect::<Vec<_>>());
}

#[test]
fn a_file_that_seems_to_hold_objects_is_read_or_reported() {
    let root = folder(&[
        (
            "described.txt",
            "Name:         web\nLabels:       <none>\nAnnotations:  <none>\n",
        ),
        ("pasted.txt", &format!("$ kubectl get a -o yaml\n{OBJECT}")),
        ("redirected.log", OBJECT),
        ("operator.log", &format!("I0102 applying:\n{OBJECT}")),
        (
            "session.log",
            &format!("$ k -n shop get a -o yaml\n{OBJECT}"),
        ),
        ("table.txt", "NAME   READY\nweb    1/1\n"),
        (
            "wide.txt",
            &OBJECT
                .chars()
                .flat_map(|letter| [letter, '\0'])
                .collect::<String>(),
        ),
        (
            "wrapped.json",
            r#"{"pods": [{"metadata": {"name": "web"}}]}"#,
        ),
    ]);
    let (found, skipped) = read(root.path(), ReadPurpose::Dump).unwrap();
    assert_eq!(
        found,
        ["A pasted.txt:2", "A redirected.log:1", "A session.log:2"]
    );
    let [described, wide, wrapped] = &skipped[..] else {
        panic!("{skipped:?}")
    };
    assert!(
        wide.reason.contains("UTF-16 without a byte order mark"),
        "{wide:?}"
    );
    assert!(
        described.reason.contains("-o yaml") && wrapped.file.ends_with("wrapped.json"),
        "{skipped:?}"
    );
}

#[test]
fn a_journal_that_is_cut_anywhere_gives_its_whole_records() {
    let record = |kind| {
        format!(
            r#"{{"apiVersion":"why-stuck/v1","kind":"{kind}","number":1,"object":{{"a":["b"]}}}}"#
        )
    };
    let header = record("Journal");
    let step = record("Step");
    for cut in 1..step.len() {
        // If the disk has room again, the next record follows the cut one directly.
        for (rest, whole) in [(String::new(), 2), (format!("{step}\n{step}\n"), 3)] {
            let root = folder(&[(
                "journal.jsonl",
                &format!("{header}\n{step}\n{}{rest}", &step[..cut]),
            )]);
            let (found, skipped) =
                read(&root.path().join("journal.jsonl"), ReadPurpose::Dump).unwrap();
            assert_eq!(
                (found.len(), &*skipped[0].reason),
                (whole, "line 3: this record of the journal is cut short")
            );
        }
    }
}

#[test]
fn a_dump_may_hold_an_object_in_kustomization_yaml() {
    let root = folder(&[
        ("kustomization.yaml", OBJECT),
        ("base/kustomization.yaml", "resources: [a.yaml]"),
    ]);
    assert_eq!(
        read(root.path(), ReadPurpose::Dump).unwrap(),
        (vec!["A kustomization.yaml:1".to_owned()], Vec::new())
    );
}
