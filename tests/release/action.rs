//! The script of action.yml, with a release that lies in a folder.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{PLUGIN, Run};
use crate::{Dist, ROOT, VERSION};

struct Runner {
    dist: Dist,
    archive: PathBuf,
}

impl Runner {
    fn new() -> Self {
        let dist = Dist::new();
        // A script stands in for the binary, which would take seconds to pack.
        let binary = dist.0.path().join("binary");
        fs::write(&binary, format!("#!/bin/sh\nexec '{PLUGIN}' \"$@\"\n")).unwrap();
        let packed = dist.release(&[
            "pack",
            "x86_64-unknown-linux-musl",
            binary.to_str().unwrap(),
        ]);
        let archive = packed.exits(0).stdout.trim().into();
        dist.manifest();
        let downloads = dist.0.path().join("releases/download");
        fs::create_dir_all(&downloads).unwrap();
        std::os::unix::fs::symlink(dist.0.path(), downloads.join(format!("v{VERSION}"))).unwrap();
        Self { dist, archive }
    }

    fn step(&self, version: &str, args: &str) -> Run {
        let folder = self.dist.0.path();
        let mut command = Command::new(format!("{ROOT}/integrations/github-action.sh"));
        command.current_dir(folder).env_clear().envs([
            ("PATH", "/usr/bin:/bin"),
            ("GITHUB_ACTION_PATH", ROOT),
            ("RUNNER_OS", "Linux"),
            ("RUNNER_ARCH", "X64"),
            ("RUNNER_TEMP", folder.to_str().unwrap()),
            ("WHY_STUCK_HOME", &format!("file://{}", folder.display())),
            ("WHY_STUCK_VERSION", version),
            ("WHY_STUCK_ARGS", args),
        ]);
        for name in ["GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"] {
            fs::write(folder.join(name), "").unwrap();
            command.env(name, folder.join(name));
        }
        Run::of(&mut command)
    }

    fn wrote(&self, file: &str) -> String {
        fs::read_to_string(self.dist.0.path().join(file)).unwrap()
    }
}

#[test]
fn the_report_is_the_summary_and_the_arguments_stay_text() {
    let runner = Runner::new();
    let name = "$(touch ran); `touch ran` *.yaml";
    fs::copy(
        format!("{ROOT}/docs/examples/release.yaml"),
        runner.dist.0.path().join(name),
    )
    .unwrap();

    runner
        .step("", &format!("--preflight \\\n--offline\n-f \"{name}\"\n"))
        .exits(1);
    let summary = runner.wrote("GITHUB_STEP_SUMMARY");
    assert!(
        summary.starts_with('#') && summary.contains("controller-missing"),
        "{summary}"
    );
    assert_eq!(runner.wrote("GITHUB_OUTPUT"), "exit-status=1\n");

    runner
        .step("", "--preflight --offline -f $(touch ran)")
        .exits(2);
    runner
        .step("$(touch ran)", "")
        .exits(2)
        .mentions("version must be");
    runner.step("", "-f 'open").exits(2).mentions("not closed");
    runner
        .step("", "-A -o github")
        .exits(2)
        .mentions("prints Markdown");
    assert_eq!(runner.wrote("GITHUB_OUTPUT"), "exit-status=2\n");
    assert!(!runner.dist.0.path().join("ran").exists());
}

#[test]
fn with_no_arguments_it_only_installs() {
    let runner = Runner::new();
    runner.step(VERSION, " \n").exits(0);
    let installed = format!("{}/kubectl-why_stuck", runner.wrote("GITHUB_PATH").trim());
    Run::of(Command::new(installed).arg("--version"))
        .exits(0)
        .mentions(VERSION);
    assert_eq!(runner.wrote("GITHUB_STEP_SUMMARY"), "");
}

#[test]
fn an_archive_with_another_checksum_is_not_installed() {
    let runner = Runner::new();
    let bytes = [fs::read(&runner.archive).unwrap(), vec![0]].concat();
    fs::write(&runner.archive, bytes).unwrap();
    runner
        .step("", "--version")
        .exits(2)
        .mentions("does not have the checksum");
    runner
        .step("v9.9.9", "--version")
        .exits(2)
        .mentions("cannot fetch");
    assert_eq!(runner.wrote("GITHUB_PATH"), "");
}
