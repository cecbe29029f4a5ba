//! The plugin against a real API server that it reaches through a faulty proxy, and against hostile
//! text.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod change;
mod failures;
mod hostile_text;
mod out_of_time;
mod proxy;
mod quirks;
mod restarts;
mod retries;
mod scene;
mod waiting;
mod writes;
