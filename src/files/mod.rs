//! Reads Kubernetes objects from the files of `-f` and `--from`, and writes the file of `--save`.
//!
//! Objects are read one at a time, in these steps:
//! 1. `folder` picks the files of a folder, and `kustomize` refuses Kustomize's input.
//! 2. `reader` opens each file, and has `archive` unpack it if it is packed.
//! 3. `text` decodes the bytes, and counts the lines.
//! 4. `documents` splits the text into documents. It skips the shell prompts and other pasted lines
//!    that `terminal` recognises.
//! 5. `json` and `yaml` parse each document, within the `limits`.
//! 6. `objects` unwraps Lists, and passes each object to a `Receiver`.
//!
//! For `--from`, the receiver builds a snapshot. `saved` restores one that `--save` wrote. `dump`
//! makes one from any other objects, such as the output of `kubectl get`.
//!
//! For `-f`, `-k` and `--chart`, `manifests` is the receiver. With no cluster, `installed` makes a
//! snapshot of what applying them would lead to.
//!
//! Three files stand apart: `replace` writes a file atomically, `catalogues` reads the files of
//! `--catalogue`, and `journals` those of earlier runs.
//!
//! No message quotes a file, since files may hold Secrets.

mod archive;
mod catalogues;
mod documents;
mod dump;
mod error;
mod folder;
mod helm_manifest;
mod installed;
mod journals;
mod json;
mod kustomize;
mod limits;
mod manifests;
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
use std::sync::Arc;

use serde_json::Value;

use crate::api::Origin;
pub use catalogues::read_catalogues;
#[cfg(test)]
pub use dump::Dump;
pub use dump::load;
pub use helm_manifest::read_manifest;
pub use installed::Installed;
pub use journals::{journal_folder, read_journals};
pub use manifests::{ManifestSource, read_manifests};
use reader::FileReader;
pub use saved::{FleetFile, FleetMember, Loaded, save};

/// Why files are read, which decides how strictly they are read.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadPurpose {
    /// For `-f`. As in `kubectl -f`, every document must be a Kubernetes object.
    Manifests { recursive: bool },
    /// For `--from`. A folder or an archive may hold anything else besides objects.
    Dump,
}

/// A file of a dump that seems to hold objects, but could not be read completely.
#[derive(Debug, PartialEq)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

/// Takes the objects that are read.
trait Receiver {
    /// Takes one object. In a dump, the object may lack its `apiVersion` and `kind`.
    fn object(&mut self, object: Value, origin: Origin) -> anyhow::Result<()>;

    /// Offers an object as JSON text, so that the receiver can parse it on another thread. If this
    /// returns false, the object is parsed and passed to `object`.
    fn takes_text(
        &mut self,
        _api_version: &str,
        _kind: &str,
        _json: &str,
        _origin: Origin,
    ) -> bool {
        false
    }

    /// Takes a comment that stands before a document's first key.
    fn comment(&mut self, _line: &[u8]) {}

    /// Notes that `file` has a `kind: List`, which is how `kubectl get` prints what it has listed.
    fn list_ends(&mut self, _file: &Arc<str>, _is_empty: bool) {}
}

type Each<'a> = dyn FnMut(Value, Origin) -> anyhow::Result<()> + 'a;

impl Receiver for &mut Each<'_> {
    fn object(&mut self, object: Value, origin: Origin) -> anyhow::Result<()> {
        self(object, origin)
    }
}

/// Calls `each` with every object in these files and folders. The path `-` is stdin.
///
/// Objects are passed on as they are read, so `each` may have been called before an error.
#[cfg(test)]
pub fn read_objects(
    paths: &[PathBuf],
    purpose: ReadPurpose,
    mut each: &mut Each<'_>,
) -> anyhow::Result<Vec<Skipped>> {
    let mut reader = FileReader::new(purpose, &mut each);
    reader.read_paths(paths)?;
    Ok(reader.skipped)
}

/// As [`load`], for files of one cluster.
#[cfg(test)]
pub fn load_one(
    paths: &[PathBuf],
    namespace: Option<&str>,
) -> anyhow::Result<crate::snapshot::Snapshot> {
    match load(paths, namespace)? {
        Loaded::One(snapshot) => Ok(*snapshot),
        Loaded::Fleet(_) => anyhow::bail!("the files hold a fleet"),
    }
}

/// Names the paths for a message: `a.yaml and standard input`.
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
