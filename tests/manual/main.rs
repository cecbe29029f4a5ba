//! Holds the manual, and the files that users keep, against the program. Needs no cluster.
//!
//! With `UPDATE_DOCS=1` it rewrites the output in `console` blocks, and docs/report.svg.
//! tests/live/manual.rs does the same for `shell-session` blocks, which need a cluster.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod examples;
mod first_tries;
mod formats;
#[cfg(unix)]
mod monitoring;
mod own_names;

use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn plugin(arguments: &[impl AsRef<std::ffi::OsStr>]) -> Output {
    plugin_at(100, arguments)
}

/// With a kubeconfig that does not exist, so that no cluster is reached.
fn plugin_at(columns: usize, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_kubectl-why_stuck"))
        .current_dir(ROOT)
        .env_clear()
        .env("COLUMNS", columns.to_string())
        .env("KUBECONFIG", format!("{ROOT}/absent"))
        .args(arguments)
        .output()
        .unwrap()
}

fn stdout(output: &Output) -> &str {
    std::str::from_utf8(&output.stdout).unwrap()
}
