//! Someone who has installed the completer, and presses Tab.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{PLUGIN, Run, binaries};

pub struct User(TempDir);

pub struct Answer {
    /// Each is a candidate, then perhaps a tab and a description.
    pub lines: Vec<String>,
    pub directive: u8,
}

impl Answer {
    pub fn words(&self) -> Vec<&str> {
        self.lines
            .iter()
            .filter_map(|line| line.split('\t').next())
            .collect()
    }
}

impl User {
    /// With no kubeconfig.
    pub fn new() -> Self {
        let user = Self(tempfile::tempdir().unwrap());
        let completer = Run::of(user.command(PLUGIN).args(["--completion", "kubectl"]))
            .exits(0)
            .stdout;
        user.install("kubectl_complete-why_stuck", &completer);
        user
    }

    pub fn with(kubeconfig: &Value) -> Self {
        let user = Self::new();
        fs::write(user.path("kubeconfig"), kubeconfig.to_string()).unwrap();
        user
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Puts a script on `PATH`.
    pub fn install(&self, name: &str, script: &str) {
        fs::write(self.path(name), script).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let home = self.0.path();
        let path = [
            home,
            Path::new(PLUGIN).parent().unwrap(),
            binaries(),
            Path::new("/usr/bin"),
            Path::new("/bin"),
        ];
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(home)
            .env_clear()
            .env("PATH", std::env::join_paths(path).unwrap());
        command
            .env("HOME", home)
            .env("KUBECONFIG", self.path("kubeconfig"));
        command
    }

    /// What a shell runs for a Tab at the end of `kubectl why-stuck LINE`.
    pub fn request(&self, line: &str) -> Command {
        let mut kubectl = self.command(binaries().join("kubectl"));
        kubectl
            .args(["__complete", "why-stuck"])
            .args(line.split(' '));
        kubectl
    }

    #[track_caller]
    pub fn tab(&self, line: &str) -> Answer {
        let run = Run::of(self.request(line).stdin(Stdio::null())).exits(0);
        let mut lines: Vec<String> = run.stdout.lines().map(String::from).collect();
        let directive = lines
            .pop()
            .and_then(|last| last.strip_prefix(':')?.parse().ok());
        Answer {
            lines,
            directive: directive.unwrap_or_else(|| panic!("no directive: {run}")),
        }
    }

    #[track_caller]
    pub fn is_offered(&self, line: &str, expected: &[&str]) {
        let answer = self.tab(line);
        assert_eq!(answer.words(), expected, "for `{line}`");
        // kubectl answers 0 for a completer that failed.
        assert_eq!(answer.directive, crate::WORDS_IN_ORDER, "for `{line}`");
    }
}

pub fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        "clusters": [{"name": "main", "cluster": cluster}],
        "users": [{"name": "main", "user": user}],
    })
}
