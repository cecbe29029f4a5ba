//! Completion, asked for as a shell does: through the real `kubectl __complete`.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod user;

mod cluster;
mod flags;
mod patience;
mod scripts;

// cobra's directives.
const FILES: u8 = 0;
const NO_SPACE: u8 = 2;
const WORDS_IN_ORDER: u8 = 4 | 32;
