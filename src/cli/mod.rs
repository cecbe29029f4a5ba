//! The command line: flags, completion and `--explain`.

pub mod completion;
pub mod explain;
mod flags;

pub use self::flags::{Cli, DryRun, FailOn};
