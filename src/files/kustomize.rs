//! Renders a kustomization for `-k`, and refuses one for `-f`.
//!
//! A kustomization can rename objects, move them to another namespace and add others. So the
//! manifests beside it may name objects that do not exist, and the report would wrongly say that
//! nothing is stuck.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::folder::is_named_kustomization;
use super::reader::{FileReader, Input};
use super::{Each, ReadPurpose};
use crate::api::{Json, split_api_version};
use crate::change::quote;
use crate::text::{clip, masked};

const KUSTOMIZE_GROUP: &str = "kustomize.config.k8s.io";

/// What `kubectl kustomize` prints for the folder.
pub fn render(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let output = Command::new("kubectl")
        .args(["kustomize", "--"])
        .arg(folder)
        .output()
        .context("rendering a kustomization needs kubectl on PATH, which could not be run")?;
    ensure!(
        output.status.success(),
        "kubectl kustomize could not render {}: {}",
        folder.display(),
        clip(&masked(String::from_utf8_lossy(&output.stderr).trim()), 600)
    );
    Ok(output.stdout)
}

/// The kustomization of this folder, if it has one.
pub fn file_in(folder: &Path) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten();
    entries
        .map(|entry| entry.path())
        .find(|file| is_kustomization(file))
}

/// The file that a rendered object came from. Kustomize says so only with `buildMetadata:
/// [originAnnotations]`, and with `repo` for a file that is not in this checkout.
pub fn file_of(object: &Value, folder: &Path) -> Option<Arc<str>> {
    let origin = object.text("/metadata/annotations/config.kubernetes.io~1origin");
    let field = |key: &str| origin.lines().find_map(|line| line.strip_prefix(key));
    let file = folder.join(field("path: ").filter(|_| field("repo: ").is_none())?);
    Some(path_clean::clean(file).display().to_string().into())
}

fn is_kustomization(file: &Path) -> bool {
    is_named_kustomization(file) && file.is_file() && !holds_an_object(file)
}

/// Fails if one of these files is a kustomization. The error names the one nearest the root, since
/// an overlay includes the folders below it.
pub fn refuse_among(files: &[PathBuf]) -> anyhow::Result<()> {
    let found = files.iter().filter(|file| is_kustomization(file));
    let Some(file) = found.min_by_key(|file| file.components().count()) else {
        return Ok(());
    };
    let folder = file
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    bail!(
        "{} is Kustomize's file, which -f does not apply; use `-k {}` instead",
        file.display(),
        quote(&folder.display().to_string())
    )
}

/// Whether the file holds a named object that is not Kustomize's. Flux has a kind Kustomization
/// too, and its manifests are often in a file called `kustomization.yaml`.
fn holds_an_object(file: &Path) -> bool {
    let Ok(mut bytes) = std::fs::File::open(file) else {
        return false;
    };
    let mut found = false;
    let mut note_object: &mut Each<'_> = &mut |object, _| {
        let (group, _) = split_api_version(object.text("/apiVersion"));
        found |= group != KUSTOMIZE_GROUP && object.some_text("/metadata/name").is_some();
        Ok(())
    };
    let purpose = ReadPurpose::Manifests { recursive: false };
    // Errors are ignored. A kustomization need not parse as an object, and an error in a manifest
    // is reported later, when the manifest is read for its objects.
    let _ = FileReader::new(purpose, &mut note_object).read(Input::named(""), &mut bytes);
    found
}
