//! `kubectl why-stuck` explains why a deletion hangs in Terminating, frees it, and predicts whether
//! a delete would hang.
//!
//! This file starts the async runtime, and hands over to `commands`, or to `cli::completion` when a
//! shell asks for completions. docs/architecture.md describes the layers and the terms.

// This lint is off in tests, where it would also count the dev-dependencies of other test binaries.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]
// libFuzzer has its own `main`, and calls only the parsers.
#![cfg_attr(feature = "fuzz", no_main, allow(unused))]

mod analysis;
mod api;
mod attribution;
mod catalogue;
mod causes;
mod change;
mod cli;
mod cluster;
mod commands;
mod execute;
mod files;
#[cfg(any(test, feature = "fuzz"))]
mod fuzz;
mod model;
mod plan;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;
mod text;

use std::io::Write;
use std::process::ExitCode;

use self::analysis::Exit;

/// A snapshot is millions of small allocations, and musl's own allocator is slow at those.
#[cfg(not(target_vendor = "apple"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let exit = start().unwrap_or_else(|error| {
        drop(writeln!(
            std::io::stderr(),
            "error: {}",
            text::inert(&format!("{error:#}"))
        ));
        Exit::Unusable
    });
    ExitCode::from(exit as u8)
}

fn start() -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut words = std::env::args_os().skip(1);
    let exit = if words
        .next()
        .is_some_and(|first| first == cli::completion::VERB)
    {
        runtime.block_on(cli::completion::complete(words.collect()))
    } else {
        let cli = cli::Cli::from_words(std::env::args_os()).unwrap_or_else(|error| error.exit());
        runtime.block_on(commands::run(cli))
    };
    // Do not wait for other threads: a prompt or a DNS lookup may still be blocking one.
    runtime.shutdown_background();
    exit
}

/// Settings for property tests, with a fixed seed so that every run tries the same cases.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
