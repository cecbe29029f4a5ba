//! Decides which files of a folder are read.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use super::terminal::{self, TerminalLine};
use super::{Skipped, kustomize};

pub const SNIFFED_BYTES: usize = 16 * 1024;
const MANIFEST_EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// What a file's name says of its content.
#[derive(Clone, Copy, PartialEq)]
pub enum Likelihood {
    /// The user gave it as one that holds objects.
    Named,
    Data,
    Log,
    Unknown,
}

impl Likelihood {
    pub fn is_worth_reading(self, start: &[u8]) -> bool {
        match self {
            Self::Named | Self::Data => true,
            // An audit log consists of objects, each on one line. kubectl prints none that way.
            // Further down they count only in a terminal's log: a controller may log manifests that
            // are not objects.
            Self::Log => {
                let text = String::from_utf8_lossy(start);
                let is_prelude = |line: &str| {
                    line == "---"
                        || terminal::classify(line.as_bytes()) == Some(TerminalLine::Prompt)
                };
                let has_prelude = text.lines().take(3).any(is_prelude);
                let is_printed = |opening: &&str| {
                    text.starts_with(opening)
                        || (has_prelude && text.contains(&format!("\n{opening}")))
                };
                ["apiVersion: ", "{\n    \"apiVersion\""]
                    .iter()
                    .any(is_printed)
            }
            Self::Unknown => has_object_line(start) || is_description(start),
        }
    }
}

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

pub fn dump_in(
    folder: &Path,
    skipped: &mut Vec<Skipped>,
) -> anyhow::Result<Vec<(PathBuf, Likelihood)>> {
    folder
        .read_dir()
        .with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = Vec::new();
    for entry in walk(folder, usize::MAX) {
        match entry {
            Ok(entry) if is_file(&entry) => {
                files.extend(
                    likelihood(entry.path()).map(|likelihood| (entry.into_path(), likelihood)),
                );
            }
            Ok(entry) if leads_out(&entry, folder) => skipped.push(Skipped {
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

fn is_description(start: &[u8]) -> bool {
    terminal::classify(start) == Some(TerminalLine::Description)
        && String::from_utf8_lossy(start).contains("\nAnnotations: ")
}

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

/// Links to files count, and so do broken links, whose loss must show. Opening a pipe would block.
fn is_file(entry: &DirEntry) -> bool {
    entry
        .path()
        .metadata()
        .map_or(true, |target| target.is_file())
}

fn leads_out(entry: &DirEntry, folder: &Path) -> bool {
    let is_outside = || {
        entry
            .path()
            .canonicalize()
            .ok()
            .zip(folder.canonicalize().ok())
    };
    entry.path_is_symlink()
        && is_outside().is_some_and(|(target, root)| target.is_dir() && !target.starts_with(root))
}

/// Kustomize also takes a file called `Kustomization`, with no extension.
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

/// `None` for a file of a dump that need not be opened.
pub fn likelihood(path: &Path) -> Option<Likelihood> {
    let is_compressed = has_extension(path, &["gz", "zip", "zst", "xz", "bz2"]);
    let plain = if is_compressed {
        &path.with_extension("")
    } else {
        path
    };
    if is_resource_fork(path) {
        None
    } else if is_named_kustomization(path) {
        // In a dump, it is as likely to be one of Flux's objects as Kustomize's own file.
        Some(Likelihood::Unknown)
    } else if has_extension(plain, &["json", "jsonl", "ndjson", "yaml", "yml"]) {
        Some(Likelihood::Data)
    } else if plain.ends_with("logs.txt")
        || plain
            .file_name()?
            .to_string_lossy()
            .split('.')
            .skip(1)
            .any(|part| part == "log")
    {
        (!is_compressed).then_some(Likelihood::Log)
    } else {
        Some(Likelihood::Unknown)
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| {
        extensions
            .iter()
            .any(|wanted| found.eq_ignore_ascii_case(wanted))
    })
}
