//! What is offered without a cluster.

use std::fs;

use serde_json::json;

use crate::FILES;
use crate::support::{PLUGIN, Run};
use crate::user::User;

#[test]
fn every_flag_of_the_help_is_offered_once_with_a_description() {
    let user = User::new();
    let help = Run::of(user.command(PLUGIN).arg("--help")).exits(0).stdout;
    // A description is indented further than a flag.
    let flag_lines = help
        .lines()
        .filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let mut expected: Vec<&str> = flag_lines
        .filter_map(|line| line[6..].split([' ', '[']).next())
        .collect();
    let answer = user.tab("-");
    let mut offered = answer.words();
    expected.sort_unstable();
    offered.sort_unstable();
    assert!(offered.contains(&"--preflight"));
    assert_eq!(offered, expected);
    assert!(answer.lines.iter().all(|line| {
        line.split_once('\t')
            .is_some_and(|(_, note)| !note.is_empty())
    }));
    user.is_offered("ns/shop --fix --dr", &["--dry-run"]);
}

#[test]
fn a_value_is_offered_after_a_space_or_an_equals_sign() {
    let user = User::new();
    for line in ["-o j", "--output j", "--output=j", "-o=j", "-Ro j"] {
        user.is_offered(line, &["json", "junit"]);
    }
    user.is_offered("--cascade ", &["background", "foreground", "orphan"]);
    user.is_offered("--all-namespaces=f", &["false"]);
    user.is_offered("--timeout ", &[]);
}

#[test]
fn codes_and_finalizers() {
    let user = User::new();
    user.is_offered("--explain controller-dow", &["controller-down"]);
    user.is_offered(
        "--ignore controller-missing,controller-dow",
        &["controller-missing,controller-down"],
    );
    for flag in ["--explain", "--finalizer"] {
        user.is_offered(
            &format!("{flag} kubernetes.io/pvc-p"),
            &["kubernetes.io/pvc-protection"],
        );
    }
}

#[test]
fn paths_are_left_to_the_shell() {
    let user = User::new();
    for line in ["-f ", "-Rf a", "--from=", "--save ", "--kubeconfig "] {
        let answer = user.tab(line);
        assert_eq!((answer.lines.len(), answer.directive), (0, FILES), "{line}");
    }
}

#[test]
fn the_names_in_the_kubeconfig() {
    let user = User::with(&json!({
        "contexts": [{"name": "prod"}, {"name": "arn:aws:eks/dev"}, {"name": "steers\u{1b}[2J"}],
        "clusters": [{"name": "east"}], "users": [{"name": "jo"}],
    }));
    user.is_offered("--context ", &["arn:aws:eks/dev", "prod"]);
    user.is_offered("--cluster=", &["east"]);
    user.is_offered("--user ", &["jo"]);
    fs::write(user.path("other"), "contexts: [{name: staging}]").unwrap();
    user.is_offered("--kubeconfig other --context ", &["staging"]);
}

#[test]
fn a_bad_line_or_kubeconfig_offers_nothing() {
    let user = User::new();
    for line in [
        "",
        "--help ",
        "--version ns/",
        "--nonsense=",
        "- ",
        "-- ",
        "-é ",
        "/",
        "-n -",
    ] {
        user.is_offered(line, &[]);
    }
    fs::write(user.path("kubeconfig"), "not: [yaml").unwrap();
    user.is_offered("--context ", &[]);
    user.is_offered("ns/", &[]);
    assert_eq!(
        Run::of(user.command(PLUGIN).arg("__complete"))
            .exits(0)
            .stdout,
        ":36\n"
    );
}
