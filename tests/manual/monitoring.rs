//! The CronJob and the alert rules of docs/monitoring.md. `.ci/run` also has promtool check the
//! rules and the metrics.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use serde_json::Value;

use crate::{ROOT, plugin, stdout};

/// Runs the CronJob's script with this stand-in for the plugin, and an `nc` that prints what it
/// would send to standard error, and then gives this status.
fn run_job(plugin: &str, status: &str) -> Output {
    let manifests = fs::read_to_string(format!("{ROOT}/docs/examples/cronjob.yaml")).unwrap();
    let job: Value = serde_saphyr::from_str(manifests.rsplit("\n---\n").next().unwrap()).unwrap();
    let script = job
        .pointer("/spec/jobTemplate/spec/template/spec/containers/0/command/2")
        .unwrap()
        .as_str()
        .unwrap();
    let programs = tempfile::tempdir().unwrap();
    let gateway = format!("cat >&2; echo HTTP/1.0 {status}");
    for (name, body) in [("kubectl-why_stuck", plugin), ("nc", &gateway)] {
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
        .env(
            "PATH",
            format!("{}:/usr/bin:/bin", programs.path().display()),
        )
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
    let example = reading("docs/examples/shop.jsonl");
    let job = run_job(&example, "200 OK");
    assert!(job.status.success(), "{job:?}");
    let sent = String::from_utf8(job.stderr).unwrap();
    let (head, body) = sent.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with("PUT ") && head.ends_with(&format!("Length: {}", body.len())),
        "{head}"
    );
    assert!(
        body.contains("\nwhy_stuck_objects{namespace=\"argocd\",cause=\"controller-down\"} 1\n"),
        "{body}"
    );
    assert!(!run_job(&example, "400 Bad Request").status.success());

    let failed = run_job(&reading("absent"), "200 OK");
    let sent = String::from_utf8_lossy(&failed.stderr);
    assert!(
        !failed.status.success() && !sent.contains("PUT"),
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
