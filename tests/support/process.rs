//! Processes and folders that cannot outlive the test process.
//!
//! Destructors run neither for statics nor after SIGKILL. So each is watched by a shell that reads
//! a pipe from this process: however this process ends, the pipe closes, and the shell cleans up.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

const SUPERVISE: &str = r#"
exec 3<&0
"$@" </dev/null 3<&- &
child=$!
{ read -r _ <&3; kill -KILL "$child"; } &
watcher=$!
wait "$child"
kill "$watcher" 2>/dev/null
"#;

// The second try is for when processes that were still dying wrote to the folder during the first.
const SWEEP: &str = r#"read -r _; rm -rf "$1" || { sleep 2; rm -rf "$1"; }"#;

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    // Its own process group keeps a signal to the test's group from ending the shell before its
    // work is done.
    command
        .args(["-c", script, "sh"])
        .process_group(0)
        .stdin(Stdio::piped());
    command
}

/// A program that is killed when this value is dropped.
pub struct Supervised(Child);

impl Supervised {
    /// Runs `program` with an empty environment, and appends its output to `log`.
    pub fn spawn(program: &Path, arguments: &[String], log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut command = shell(SUPERVISE);
        command
            .arg(program)
            .args(arguments)
            .env_clear()
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        Self(command.spawn().expect("sh runs"))
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A private temporary folder that is removed when this value is dropped.
pub struct Scratch {
    pub path: PathBuf,
    sweeper: Child,
}

impl Scratch {
    pub fn new() -> Self {
        let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let path = tempfile::Builder::new()
            .prefix("why-stuck-test-")
            .permissions(owner_only)
            .tempdir()
            .unwrap()
            .keep();
        let sweeper = shell(SWEEP)
            .arg(&path)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh runs");
        Self { path, sweeper }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.sweeper.wait();
    }
}
