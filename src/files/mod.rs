//! Reads Kubernetes objects from the files of `-f` and `--from`, one at a time.
//!
//! `folder` picks the files, `reader` opens each, `text` decodes it, `documents` splits it, `json`
//! and `yaml` parse the parts, and `objects` unwraps Lists. `dump` makes a snapshot of them. No
//! message quotes a file, since files may hold Secrets.

mod archive;
mod catalogues;
mod documents;
mod dump;
mod error;
mod folder;
mod json;
mod kustomize;
mod limits;
mod objects;
mod reader;
mod replace;
mod saved;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::api::Origin;
pub use catalogues::read_catalogues;
#[cfg(test)]
pub use dump::Dump;
pub use dump::load;
use reader::{FileReader, Input};
pub use saved::save;

#[derive(Clone, Copy, PartialEq)]
pub enum ReadPurpose {
    /// As `kubectl -f`: all that is read must be an object.
    Manifests { recursive: bool },
    /// A folder or an archive may hold anything else besides objects.
    Dump,
}

/// A file of a dump that seems to hold objects, and was not read whole.
#[derive(Debug, PartialEq)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

trait Receiver {
    /// In a dump, an object may lack its `apiVersion` and `kind`.
    fn object(&mut self, object: Value, origin: Origin) -> anyhow::Result<()>;

    /// Offers an object that is still JSON text. One that is not taken comes again, parsed.
    fn takes_text(
        &mut self,
        _api_version: &str,
        _kind: &str,
        _json: &str,
        _origin: Origin,
    ) -> bool {
        false
    }
}

type Each<'a> = dyn FnMut(Value, Origin) -> anyhow::Result<()> + 'a;

impl Receiver for &mut Each<'_> {
    fn object(&mut self, object: Value, origin: Origin) -> anyhow::Result<()> {
        self(object, origin)
    }
}

/// Hands `each` every object. The path `-` is stdin.
///
/// Objects are handed over as they are read, so a file that fails midway has already given some.
pub fn read_objects(
    paths: &[PathBuf],
    purpose: ReadPurpose,
    mut each: &mut Each<'_>,
) -> anyhow::Result<Vec<Skipped>> {
    let mut reader = FileReader::new(purpose, &mut each);
    reader.read_paths(paths)?;
    Ok(reader.skipped)
}

/// The same for manifests in memory.
pub fn read_manifest(text: &str, mut each: &mut Each<'_>) -> anyhow::Result<()> {
    FileReader::new(ReadPurpose::Manifests { recursive: false }, &mut each)
        .read(Input::named("the manifest"), &mut text.as_bytes())
}

pub fn describe(paths: &[PathBuf]) -> String {
    let name = |path: &PathBuf| {
        if path == Path::new("-") {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        }
    };
    crate::text::some_of(paths.iter().map(name), 3)
}
