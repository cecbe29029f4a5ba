//! The command line.
//!
//! `flags` declares what can be typed, and is the source of `--help`. `options` checks the flags
//! and turns them into the values that the other layers take. `explain` answers `--explain`, and
//! `completion` answers a shell's Tab key.

mod cloud;
pub mod completion;
pub mod explain;
mod flags;
mod manifests;
pub mod options;

pub use self::flags::Cli;
