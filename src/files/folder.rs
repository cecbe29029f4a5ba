//! Decides which files of a folder or an archive are read.
//!
//! `-f` goes by the extension, as kubectl does. `--from` also looks at the start of other files,
//! because a support bundle or a must-gather keeps objects under any name, among logs and binaries.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use super::terminal::{self, TerminalLine};
use super::{Skipped, kustomize};

/// How much of the start of a file is needed to judge whether it holds objects.
pub const SNIFFED_BYTES: usize = 16 * 1024;
const MANIFEST_EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// How likely a file is to hold objects, judged by its name and by how it was found.
#[derive(Clone, Copy, PartialEq)]
pub enum FileClass {
    /// The user gave this file, or it is a manifest in a folder of `-f`. An error in it ends the
    /// run.
    Named,
    /// A JSON or YAML file in a dump.
    Data,
    /// A log in a dump. It is read only if it seems to be kubectl's output.
    Log,
    /// Any other file in a dump. It is read if its start looks like objects.
    Unknown,
}

impl FileClass {
    /// Whether to parse a file of this class that begins with `start`.
    pub fn is_worth_reading(self, start: &[u8]) -> bool {
        match self {
            Self::Named | Self::Data => true,
            Self::Log => is_kubectl_output(start),
            Self::Unknown => has_object_line(start) || is_description(start),
        }
    }
}

/// Whether a file with a log's name holds objects as kubectl prints them.
///
/// An audit log consists of objects too, but each is on one line, which kubectl never prints. A
/// controller may log manifests that are not in the cluster. So an object counts only at the very
/// start, or in a log that begins like a terminal's, with a shell prompt or `---`.
fn is_kubectl_output(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let is_terminal_log = text.lines().take(3).any(|line| {
        line == "---" || terminal::classify(line.as_bytes()) == Some(TerminalLine::Prompt)
    });
    let object_openings = ["apiVersion: ", "{\n    \"apiVersion\""];
    object_openings.iter().any(|opening| {
        text.starts_with(opening) || (is_terminal_log && text.contains(&format!("\n{opening}")))
    })
}

/// The files that `-f` reads in this folder, sorted by name.
pub fn manifests_in(folder: &Path, recursive: bool) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walk(folder, if recursive { usize::MAX } else { 1 }) {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        if is_file(&entry) && !is_resource_fork(entry.path()) {
            files.push(entry.into_path());
        }
    }
    kustomize::refuse_among(&files)?;
    files.retain(|file| has_extension(file, &MANIFEST_EXTENSIONS));
    let hint = if recursive {
        ""
    } else {
        "; -R reads its subfolders too"
    };
    ensure!(
        !files.is_empty(),
        "{} holds no .json, .yaml or .yml manifest{hint}",
        folder.display()
    );
    Ok(files)
}

/// The files that `--from` opens in this folder and its subfolders, sorted by name. What cannot be
/// listed is added to `skipped`.
pub fn dump_in(
    folder: &Path,
    skipped: &mut Vec<Skipped>,
) -> anyhow::Result<Vec<(PathBuf, FileClass)>> {
    folder
        .read_dir()
        .with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = Vec::new();
    for entry in walk(folder, usize::MAX) {
        match entry {
            Ok(entry) if is_file(&entry) => {
                if let Some(class) = classify(entry.path()) {
                    files.push((entry.into_path(), class));
                }
            }
            Ok(entry) if links_to_outside_folder(&entry, folder) => skipped.push(Skipped {
                file: entry.path().display().to_string(),
                reason: "it is a link to a folder; give it a --from of its own".to_owned(),
            }),
            Ok(_) => {}
            Err(error) => skipped.push(Skipped {
                file: error.path().unwrap_or(folder).display().to_string(),
                reason: error
                    .io_error()
                    .map_or_else(|| error.to_string(), ToString::to_string),
            }),
        }
    }
    Ok(files)
}

/// Whether some line starts with a key that objects start with.
fn has_object_line(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let lines = start
        .lines()
        .map(|line| line.trim_start_matches([' ', '\t', '-', '[', '{', '"']));
    let mut keys = lines.filter_map(|line| line.split_once([':', '"']));
    keys.any(|(key, _)| matches!(key, "apiVersion" | "kind" | "metadata"))
}

/// Whether the file is the output of `kubectl describe`.
fn is_description(start: &[u8]) -> bool {
    terminal::classify(start) == Some(TerminalLine::Description)
        && String::from_utf8_lossy(start).contains("\nAnnotations: ")
}

/// Whether a file seems meant to hold objects, so that a failure to parse it is worth reporting.
pub fn mentions_objects(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let keys = [
        "apiVersion",
        "\"kind\"",
        "\nkind:",
        "\"metadata\"",
        "\nmetadata:",
    ];
    keys.iter().any(|key| text.contains(key)) || text.starts_with("kind:") || is_description(start)
}

fn walk(folder: &Path, depth: usize) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> {
    let entries = WalkDir::new(folder)
        .min_depth(1)
        .max_depth(depth)
        .sort_by_file_name()
        .into_iter();
    entries.filter_entry(|entry| entry.file_name() != ".git")
}

/// Whether to open this entry. A link to a file counts, and so does a broken link, so that the user
/// learns of the missing file. A pipe does not, because opening it would block.
fn is_file(entry: &DirEntry) -> bool {
    entry
        .path()
        .metadata()
        .map_or(true, |target| target.is_file())
}

fn links_to_outside_folder(entry: &DirEntry, folder: &Path) -> bool {
    if !entry.path_is_symlink() {
        return false;
    }
    match (entry.path().canonicalize(), folder.canonicalize()) {
        (Ok(target), Ok(root)) => target.is_dir() && !target.starts_with(root),
        _ => false,
    }
}

/// Whether the file has a kustomization's name. Kustomize also accepts `Kustomization`, with no
/// extension.
pub fn is_named_kustomization(path: &Path) -> bool {
    path.file_stem()
        .is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
        && (path.extension().is_none() || has_extension(path, &MANIFEST_EXTENSIONS))
}

/// macOS puts a `._name` beside each file of an archive.
fn is_resource_fork(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"))
}

/// Classifies a file of a dump by its name. `None` if the file need not be opened.
pub fn classify(path: &Path) -> Option<FileClass> {
    let is_compressed = has_extension(path, &["gz", "zip", "zst", "xz", "bz2"]);
    let uncompressed = if is_compressed {
        &path.with_extension("")
    } else {
        path
    };
    if is_resource_fork(path) {
        None
    } else if is_named_kustomization(path) {
        // In a dump, it is as likely to be one of Flux's objects as Kustomize's own file.
        Some(FileClass::Unknown)
    } else if has_extension(uncompressed, &["json", "jsonl", "ndjson", "yaml", "yml"]) {
        Some(FileClass::Data)
    } else if is_log_name(uncompressed)? {
        (!is_compressed).then_some(FileClass::Log)
    } else {
        Some(FileClass::Unknown)
    }
}

/// Whether the name is like `logs.txt`, `current.log` or `0.log.20260102`. `None` if the path has
/// no file name.
fn is_log_name(path: &Path) -> Option<bool> {
    let name = path.file_name()?.to_string_lossy();
    Some(name == "logs.txt" || name.split('.').skip(1).any(|part| part == "log"))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| {
        extensions
            .iter()
            .any(|wanted| found.eq_ignore_ascii_case(wanted))
    })
}
