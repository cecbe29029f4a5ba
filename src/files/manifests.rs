//! Reads the manifests of `-f` and `-k`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use serde_json::Value;

use super::reader::{FileReader, Input};
use super::{Each, ReadPurpose, Receiver, describe, kustomize};
use crate::api::Origin;

/// Where manifests come from.
#[derive(Clone, Copy)]
pub enum ManifestSource<'s> {
    Files {
        paths: &'s [PathBuf],
        recursive: bool,
    },
    /// A folder with a kustomization.
    Kustomization(&'s Path),
}

/// Passes objects on, and notes whether the input said anything at all.
struct ManifestReceiver<'r, 'e> {
    each: &'r mut Each<'e>,
    has_object_or_list: bool,
}

impl Receiver for ManifestReceiver<'_, '_> {
    fn object(&mut self, object: Value, origin: Origin) -> anyhow::Result<()> {
        self.has_object_or_list = true;
        (self.each)(object, origin)
    }

    fn list_ends(&mut self, _: &Arc<str>, _: bool) {
        self.has_object_or_list = true;
    }
}

/// Calls `each` with every object.
///
/// Empty input is an error: a gate must not pass because the command before the pipe printed
/// nothing. An empty List is none, since `kubectl get` prints that when it finds no object.
pub fn read_manifests(source: ManifestSource<'_>, each: &mut Each<'_>) -> anyhow::Result<()> {
    let mut receiver = ManifestReceiver {
        each,
        has_object_or_list: false,
    };
    let (flag, place) = match source {
        ManifestSource::Files { paths, recursive } => {
            let purpose = ReadPurpose::Manifests { recursive };
            FileReader::new(purpose, &mut receiver).read_paths(paths)?;
            ("-f", describe(paths))
        }
        ManifestSource::Kustomization(folder) => {
            let rendered = kustomize::render(folder)?;
            let purpose = ReadPurpose::Manifests { recursive: false };
            FileReader::new(purpose, &mut receiver)
                .read(Input::named("<kustomize>"), &mut rendered.as_slice())?;
            ("-k", folder.display().to_string())
        }
    };
    ensure!(
        receiver.has_object_or_list,
        "{flag} found no objects in {place}"
    );
    Ok(())
}
