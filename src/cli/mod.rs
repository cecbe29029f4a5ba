//! The command line: flags, completion and `--explain`.

pub mod completion;
pub mod explain;
mod flags;
pub mod options;

pub use self::flags::Cli;
