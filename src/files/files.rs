//! Decides which files of a folder are read.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use super::Skipped;

pub const SNIFFED_BYTES: usize = 16 * 1024;

/// What a file's name says of its content.
#[derive(Clone, Copy, PartialEq)]
pub enum Likelihood {
    Data,
    CompressedData,
    Unknown,
}

pub fn manifests_in(folder: &Path, recursive: bool) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walk(folder, if recursive { usize::MAX } else { 1 }) {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        if is_candidate(&entry) && has_extension(entry.path(), &["json", "yaml", "yml"]) {
            files.push(entry.into_path());
        }
    }
    let hint = if recursive { "" } else { "; -R reads its subfolders too" };
    ensure!(!files.is_empty(), "{} holds no .json, .yaml or .yml manifest{hint}", folder.display());
    Ok(files)
}

pub fn dump_in(folder: &Path, skipped: &mut Vec<Skipped>) -> anyhow::Result<Vec<(PathBuf, Likelihood)>> {
    folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = Vec::new();
    for entry in walk(folder, usize::MAX) {
        match entry {
            Ok(entry) if is_candidate(&entry) && !is_log(entry.path()) => {
                let likelihood = likelihood(entry.path());
                files.push((entry.into_path(), likelihood));
            }
            Ok(_) => {}
            Err(error) => skipped.push(Skipped {
                file: error.path().unwrap_or(folder).display().to_string(),
                reason: error.io_error().map_or_else(|| error.to_string(), ToString::to_string),
            }),
        }
    }
    Ok(files)
}

/// Whether the first thing in a file is a key that only an object would start with.
pub fn starts_with_object(start: &[u8]) -> bool {
    String::from_utf8_lossy(start)
        .lines()
        .map(|line| line.trim_start_matches([' ', '\t', '-', '[', '{', '"']))
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .and_then(|line| line.split_once([':', '"']))
        .is_some_and(|(key, _)| matches!(key, "apiVersion" | "kind"))
}

pub fn mentions_objects(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    ["apiVersion", "\"kind\"", "\nkind:"].iter().any(|key| start.contains(key)) || start.starts_with("kind:")
}

fn walk(folder: &Path, depth: usize) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> {
    let entries = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name().into_iter();
    entries.filter_entry(|entry| entry.file_name() != ".git")
}

/// Links to files count, and so do broken links, whose loss must show. Opening a pipe would block.
fn is_candidate(entry: &DirEntry) -> bool {
    let is_kustomization = entry.path().file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"));
    // macOS puts a `._name` beside each file of an archive.
    let is_resource_fork = entry.file_name().as_encoded_bytes().starts_with(b"._");
    !is_kustomization && !is_resource_fork && entry.path().metadata().map_or(true, |target| target.is_file())
}

/// A log may well start with an object: audit logs consist of them.
fn is_log(path: &Path) -> bool {
    has_extension(path, &["log"]) || path.ends_with("logs.txt")
}

fn likelihood(path: &Path) -> Likelihood {
    let is_data = |path: &Path| has_extension(path, &["json", "jsonl", "ndjson", "yaml", "yml"]);
    if is_data(path) {
        Likelihood::Data
    } else if has_extension(path, &["gz", "zip", "zst", "xz"]) && is_data(&path.with_extension("")) {
        Likelihood::CompressedData
    } else {
        Likelihood::Unknown
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}
