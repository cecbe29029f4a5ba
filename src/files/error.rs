//! The errors that stop the reading of one file. `reader` adds the file's name, and decides whether
//! the error ends the run or becomes a note in the report.

use std::io;

use super::limits::MAX_DEPTH;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a file was not read to its end.
#[derive(Debug)]
pub enum Error {
    /// The file could not be opened, unpacked or decoded.
    Io(io::Error),
    /// The text is invalid or exceeds a limit. `problem` never quotes the file.
    Content { line: usize, problem: String },
    /// The `Receiver` refused an object. This always ends the run.
    Caller(anyhow::Error),
}

impl Error {
    pub fn at(line: usize, problem: impl Into<String>) -> Self {
        Self::Content {
            line,
            problem: problem.into(),
        }
    }

    pub fn too_deep(line: usize) -> Self {
        Self::at(
            line,
            format!("nested deeper than the limit of {MAX_DEPTH} levels"),
        )
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
