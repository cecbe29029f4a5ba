//! The CronJob and the alert rules of docs/monitoring.md. `.ci/run` also has promtool check the
//! rules and the metrics.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use serde_json::Value;

use crate::{ROOT, plugin, stdout};

/// Runs the CronJob's script with this stand-in for the plugin, and a `curl` that prints what it
/// would send.
fn run_job(plugin: &str) -> Output {
    let manifests = fs::read_to_string(format!("{ROOT}/docs/examples/cronjob.yaml")).unwrap();
    let job: Value = serde_saphyr::from_str(manifests.rsplit("\n---\n").next().unwrap()).unwrap();
    let script = job
        .pointer("/spec/jobTemplate/spec/template/spec/containers/0/command/2")
        .unwrap()
        .as_str()
        .unwrap();
    let programs = tempfile::tempdir().unwrap();
    for (name, body) in [("kubectl-why_stuck", plugin), ("curl", "/bin/cat")] {
        fs::write(programs.path().join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(
            programs.path().join(name),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    let mut shell = Command::new("/bin/sh");
    shell
        .current_dir(ROOT)
        .env_clear()
        .env("PATH", programs.path())
        .args(["-c", script])
        .output()
        .unwrap()
}

#[test]
fn the_job_sends_a_report_and_fails_without_one() {
    let reading = |file| {
        format!(
            "'{}' \"$@\" --from {file}",
            env!("CARGO_BIN_EXE_kubectl-why_stuck")
        )
    };
    let sent = run_job(&reading("docs/examples/shop.jsonl"));
    assert!(sent.status.success(), "{sent:?}");
    assert!(
        stdout(&sent)
            .contains("\nwhy_stuck_objects{namespace=\"argocd\",cause=\"controller-down\"} 1\n"),
        "{sent:?}"
    );
    let failed = run_job(&reading("absent"));
    assert!(
        !failed.status.success() && failed.stdout.is_empty(),
        "{failed:?}"
    );
}

#[test]
fn the_alerts_use_metrics_that_exist() {
    let metrics = plugin(&[
        "-A",
        "--from",
        "docs/examples/shop.jsonl",
        "-o",
        "prometheus",
    ]);
    let rules = fs::read_to_string(format!("{ROOT}/docs/examples/alerts.yaml")).unwrap();
    let used: Vec<&str> = rules
        .split([' ', '(', ')'])
        .filter(|word| word.starts_with("why_stuck_"))
        .collect();
    assert_eq!(used.len(), 4);
    assert!(
        used.iter()
            .all(|name| stdout(&metrics).contains(&format!("# TYPE {name} gauge"))),
        "{used:?}"
    );
}
