//! Why a file was not read to its end.

use std::io;

use super::limits::MAX_DEPTH;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    Io(io::Error),
    /// `problem` never quotes the file.
    Content {
        line: usize,
        problem: String,
    },
    /// Whoever receives the objects refused one.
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
