//! Reads Kubernetes objects from the files of `-f` and `--from`, one at a time.
//!
//! `files` picks the files, `text` decodes one, `documents` splits it, `json` and `yaml` parse the parts, and
//! `objects` unwraps Lists. No message quotes a file, since files may hold Secrets.

mod documents;
mod dump;
mod error;
mod files;
mod json;
mod limits;
mod objects;
mod replace;
mod saved;
mod scalar;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde_json::Value;

use crate::api::Origin;
#[cfg(test)]
pub use dump::Dump;
pub use dump::load;
use error::Error;
use files::Likelihood;
use objects::{Objects, Strays};
pub use saved::save;
use text::Text;

#[derive(Clone, Copy)]
pub enum Purpose {
    /// As `kubectl -f`: all that is read must be an object.
    Manifests { recursive: bool },
    /// A folder may hold anything else besides objects.
    Dump,
}

/// A file in a dump's folder that seems to hold objects, and was not read to its end.
#[derive(Debug, PartialEq)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

type Each<'a> = dyn FnMut(Value, Origin) -> anyhow::Result<()> + 'a;

/// Hands `each` every object that has an `apiVersion` and a `kind`. The path `-` is stdin.
///
/// Objects are handed over as they are read, so a file that fails midway has already given some.
pub fn read_objects(paths: &[PathBuf], purpose: Purpose, each: &mut Each<'_>) -> anyhow::Result<Vec<Skipped>> {
    let mut skipped = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            read_strictly("<stdin>", io::stdin().lock(), None, each)?;
        } else if !path.is_dir() {
            read_file(path, each)?;
        } else if let Purpose::Manifests { recursive } = purpose {
            for file in files::manifests_in(path, recursive)? {
                read_file(&file, each)?;
            }
        } else {
            for (file, likelihood) in files::dump_in(path, &mut skipped)? {
                if let Some(reason) = read_leniently(&file, likelihood, each)? {
                    skipped.push(Skipped { file: file.display().to_string(), reason });
                }
            }
        }
    }
    Ok(skipped)
}

/// The same for manifests in memory.
pub fn read_manifest(text: &str, each: &mut Each<'_>) -> anyhow::Result<()> {
    read_strictly("the manifest", text.as_bytes(), None, each)
}

pub fn describe(paths: &[PathBuf]) -> String {
    let name =
        |path: &PathBuf| if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
    crate::text::some_of(paths.iter().map(name), 3)
}

fn read_file(path: &Path, each: &mut Each<'_>) -> anyhow::Result<()> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    // A pipe, as from `<(helm template …)`, cannot be read twice.
    read_strictly(&name, file, path.is_file().then_some(path), each)
}

fn read_strictly(name: &str, bytes: impl Read, path: Option<&Path>, each: &mut Each<'_>) -> anyhow::Result<()> {
    let mut objects = Objects::new(name, path, Strays::Refuse, each);
    Text::decode(bytes).and_then(|mut text| documents::read(&mut text, &mut objects)).map_err(|error| match error {
        Error::Io(error) => anyhow!(error).context(format!("cannot read {name}")),
        Error::Content { line, problem } => anyhow!("{name}:{line}: {problem}"),
        Error::Caller(error) => error,
    })
}

/// Returns why the file could not be read, if objects may have been lost by that.
fn read_leniently(path: &Path, likelihood: Likelihood, each: &mut Each<'_>) -> anyhow::Result<Option<String>> {
    let mut objects = Objects::new(&path.display().to_string(), Some(path), Strays::PassOver, each);
    let mut holds_objects = likelihood == Likelihood::CompressedData;
    let outcome = Text::open(path).and_then(|mut text| {
        let start = text.peek(files::SNIFFED_BYTES)?;
        if likelihood == Likelihood::Unknown && !files::starts_with_object(start) {
            return Ok(());
        }
        holds_objects |= files::mentions_objects(start);
        documents::read(&mut text, &mut objects)
    });
    match outcome {
        Ok(()) => Ok(None),
        Err(Error::Io(error)) => Ok((likelihood != Likelihood::Unknown || holds_objects).then(|| error.to_string())),
        Err(Error::Content { line, problem }) => {
            Ok((holds_objects || objects.found_any()).then(|| format!("line {line}: {problem}")))
        }
        Err(Error::Caller(error)) => Err(error),
    }
}
