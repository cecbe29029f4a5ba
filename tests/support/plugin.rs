//! Runs the plugin, or kubectl, with nothing of the caller's environment.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use super::agreement::{Witness, may_write};
use super::{Api, ControlPlane, Request, audit, binaries, items, label, text};

pub const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-why_stuck");

/// One user of one control plane, with a home folder and with entries in the audit log that no
/// other test shares.
///
/// Arguments are given as one string, and split as a shell would. A run that may write has a
/// [`Witness`].
pub struct Plugin {
    home: PathBuf,
    user: String,
    pub(super) api: Api,
    relay: Api,
    pub(super) audit_log: PathBuf,
    audit_start: u64,
}

impl Plugin {
    pub(super) fn new(plane: &ControlPlane, user: &str, group: Option<&str>) -> Self {
        let home = tempfile::tempdir_in(plane.folder()).unwrap().keep();
        fs::write(home.join("kubeconfig"), plane.kubeconfig_for(user, group)).unwrap();
        let audit_log = plane.folder().join("audit.log");
        let audit_start = audit::end_of(&audit_log);
        let relay = plane.administrator(&relay_of(user));
        Self {
            home,
            user: user.into(),
            api: plane.api(),
            relay,
            audit_log,
            audit_start,
        }
    }

    /// The working directory and `HOME` of every run.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// `XDG_STATE_HOME`.
    pub fn state_home(&self) -> PathBuf {
        self.home.join("state")
    }

    pub fn journal_folder(&self) -> PathBuf {
        self.state_home().join("kubectl-why-stuck/journals")
    }

    /// An administrator's client for a proxy to forward this user's requests with, so that a
    /// [`Witness`] knows whose they are.
    pub fn relay(&self) -> Api {
        self.relay.clone()
    }

    /// The names under which the API server sees this user's runs: directly, and through a proxy.
    pub(super) fn user_names(&self) -> [String; 2] {
        [self.user.clone(), relay_of(&self.user)]
    }

    /// Any program, with this user's kubeconfig, and with kubectl and the plugin on its `PATH`.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let path = [
            Path::new(PLUGIN).parent().unwrap(),
            binaries(),
            Path::new("/usr/bin"),
            Path::new("/bin"),
        ];
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.home)
            .env_clear()
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("HOME", &self.home)
            .env("KUBECONFIG", self.home.join("kubeconfig"))
            .env("XDG_STATE_HOME", self.state_home());
        command
    }

    /// For a run that only reads.
    #[track_caller]
    pub fn command(&self, arguments: &str) -> Command {
        assert!(
            !may_write(arguments),
            "a run that may write needs `witnessed_command`"
        );
        self.witnessed_command(arguments).0
    }

    /// For any run. The witness must be kept until the run has ended.
    pub fn witnessed_command(&self, arguments: &str) -> (Command, Option<Witness>) {
        let mut command = self.program(PLUGIN);
        command.args(shlex::split(arguments).expect("quotes are balanced"));
        (command, Witness::of(self, arguments))
    }

    /// Runs the plugin with no terminal and no input.
    pub fn run(&self, arguments: &str) -> Run {
        let (mut command, _witness) = self.witnessed_command(arguments);
        Run::of(command.stdin(Stdio::null()))
    }

    pub fn run_with_input(&self, arguments: &str, input: &str) -> Run {
        let mut file = tempfile::tempfile_in(&self.home).unwrap();
        file.write_all(input.as_bytes()).unwrap();
        file.rewind().unwrap();
        let (mut command, _witness) = self.witnessed_command(arguments);
        Run::of(command.stdin(file))
    }

    /// Runs a command line, such as one that a report printed.
    pub fn shell(&self, line: &str) -> Run {
        let _witness = Witness::of(self, line);
        Run::of(
            self.program("/bin/sh")
                .args(["-ec", line])
                .stdin(Stdio::null()),
        )
    }

    /// All that this user has sent, through kubectl too.
    pub fn requests(&self) -> Vec<Request> {
        audit::requests_of(&self.user, &self.audit_log, self.audit_start, &self.api)
    }

    /// Those requests that are not reads, reviews or dry runs.
    pub fn writes(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(Request::is_write)
            .collect()
    }
}

fn relay_of(user: &str) -> String {
    format!("relay-of-{user}")
}

/// A finished run. Its `Display` form is for failure messages.
pub struct Run {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the program starts");
        Self::new(command, &output)
    }

    pub fn new(command: &Command, output: &Output) -> Self {
        Self {
            command: command
                .get_args()
                .map(|argument| argument.to_string_lossy())
                .collect::<Vec<_>>()
                .join(" "),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}: {self}");
        self
    }

    /// Asserts that stdout or stderr has these words, however the lines were wrapped.
    #[track_caller]
    pub fn mentions(self, words: &str) -> Self {
        assert!(
            self.has_words(words),
            "expected a mention of `{words}`: {self}"
        );
        self
    }

    pub fn has_words(&self, words: &str) -> bool {
        let output: Vec<&str> = self
            .stdout
            .split_whitespace()
            .chain(self.stderr.split_whitespace())
            .collect();
        output.join(" ").contains(words)
    }

    /// The report of a run with `-o json`, which must fit the published schema.
    #[track_caller]
    pub fn json(&self) -> Value {
        static SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
            jsonschema::validator_for(
                &serde_json::from_str(include_str!("../../docs/report.schema.json")).unwrap(),
            )
            .unwrap()
        });
        let report: Value = serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("expected JSON ({error}): {self}"));
        if let Some(error) = SCHEMA
            .validate(&report)
            .err()
            .filter(|_| report["kind"] == "Report")
        {
            panic!("the report does not fit its schema ({error}): {self}");
        }
        report
    }

    /// The causes of all targets as `code Kind/namespace/name`, sorted, each once.
    #[track_caller]
    pub fn causes(&self) -> Vec<String> {
        self.findings("causes")
    }

    /// The warnings of all targets, in the form of [`Self::causes`].
    #[track_caller]
    pub fn warnings(&self) -> Vec<String> {
        self.findings("warnings")
    }

    /// The targets as `state Kind/namespace/name`, sorted.
    #[track_caller]
    pub fn states(&self) -> Vec<String> {
        let report = self.json();
        let describe =
            |target: &Value| format!("{} {}", text(&target["state"]), label(&target["object"]));
        let mut states: Vec<String> = items(&report["targets"]).iter().map(describe).collect();
        states.sort();
        states
    }

    #[track_caller]
    fn findings(&self, field: &str) -> Vec<String> {
        let report = self.json();
        let findings = items(&report["targets"])
            .iter()
            .flat_map(|target| items(&target[field]));
        let described = findings
            .map(|finding| format!("{} {}", text(&finding["code"]), label(&finding["object"])));
        described.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            command,
            code,
            stdout,
            stderr,
        } = self;
        let status = code.map_or("a signal".into(), |code| format!("exit {code}"));
        write!(
            formatter,
            "`{command}` ended with {status}\n--- stdout\n{stdout:.12000}\n--- \
             stderr\n{stderr:.4000}"
        )
    }
}
