//! Refuses Kustomize's input. A kustomization can rename objects, move them to another namespace
//! and add others, so the manifests beside it may name objects that do not exist, which would pass
//! for an all-clear.

use std::path::{Path, PathBuf};

use anyhow::bail;

use super::folder::is_named_kustomization;
use super::reader::{FileReader, Input};
use super::{Each, ReadPurpose};
use crate::api::{Json, split_api_version};
use crate::change::quote;

const KUSTOMIZES_GROUP: &str = "kustomize.config.k8s.io";

/// Fails if one of these files is Kustomize's own. The topmost is named, since an overlay includes
/// what lies below it.
pub fn refuse_among(files: &[PathBuf]) -> anyhow::Result<()> {
    let found = files
        .iter()
        .filter(|file| is_named_kustomization(file) && file.is_file() && !holds_an_object(file));
    let Some(file) = found.min_by_key(|file| file.components().count()) else {
        return Ok(());
    };
    let folder = file
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    bail!(
        "{} is Kustomize's file, which -f does not apply; use `kubectl kustomize {} | kubectl why-stuck -f - …`",
        file.display(),
        quote(&folder.display().to_string())
    )
}

/// Flux has a kind Kustomization too, and its manifests are often in files of that name.
fn holds_an_object(file: &Path) -> bool {
    let Ok(mut bytes) = std::fs::File::open(file) else {
        return false;
    };
    let mut found = false;
    let mut note_object: &mut Each<'_> = &mut |object, _| {
        let (group, _) = split_api_version(object.text("/apiVersion"));
        found |= group != KUSTOMIZES_GROUP && object.some_text("/metadata/name").is_some();
        Ok(())
    };
    // Kustomize's file need not parse as an object, and a fault in a manifest is reported when that
    // is read.
    drop(
        FileReader::new(
            ReadPurpose::Manifests { recursive: false },
            &mut note_object,
        )
        .read(Input::named(""), &mut bytes),
    );
    found
}
