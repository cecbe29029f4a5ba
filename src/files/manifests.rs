//! Reads the manifests of `-f`, `-k`, `--chart` and `--after`.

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
    /// The output of `helm template`. Each object's origin is its template.
    Chart(&'s PathBuf),
}

impl<'s> ManifestSource<'s> {
    /// A file or a folder, which is rendered if it has a kustomization.
    pub fn at(path: &'s PathBuf, recursive: bool) -> Self {
        match kustomize::file_in(path) {
            Some(_) => Self::Kustomization(path),
            None => Self::Files {
                paths: std::slice::from_ref(path),
                recursive,
            },
        }
    }
}

/// Passes objects on, and notes whether the input said anything at all.
struct ManifestReceiver<'r, 'e> {
    each: &'r mut Each<'e>,
    source: ManifestSource<'r>,
    /// The template or the kustomization that the objects now being read were rendered from.
    rendered_from: Option<Arc<str>>,
    has_object_or_list: bool,
}

impl Receiver for ManifestReceiver<'_, '_> {
    fn object(&mut self, object: Value, origin: Origin) -> anyhow::Result<()> {
        self.has_object_or_list = true;
        let own_file = match self.source {
            ManifestSource::Kustomization(folder) => kustomize::file_of(&object, folder),
            ManifestSource::Files { .. } | ManifestSource::Chart(_) => None,
        };
        let file = own_file.or_else(|| self.rendered_from.clone());
        (self.each)(
            object,
            file.map_or(origin, |file| Origin { file, line: None }),
        )
    }

    /// Helm names a file of `crds/` only once, however many documents it has.
    fn comment(&mut self, line: &[u8]) {
        if matches!(self.source, ManifestSource::Chart(_))
            && let Some(template) = line.strip_prefix(b"# Source: ")
        {
            self.rendered_from = Some(String::from_utf8_lossy(template).trim().into());
        }
    }

    fn list_ends(&mut self, _: &Arc<str>, _: bool) {
        self.has_object_or_list = true;
    }
}

/// Calls `each` with every object. `flag` is for the messages.
///
/// Empty input is an error: a gate must not pass because the command before the pipe printed
/// nothing. An empty List is none, since `kubectl get` prints that when it finds no object.
pub fn read_manifests(
    source: ManifestSource<'_>,
    flag: &str,
    each: &mut Each<'_>,
) -> anyhow::Result<()> {
    let mut receiver = ManifestReceiver {
        each,
        source,
        rendered_from: None,
        has_object_or_list: false,
    };
    let one_file = ReadPurpose::Manifests { recursive: false };
    let place = match source {
        ManifestSource::Files { paths, recursive } => {
            let purpose = ReadPurpose::Manifests { recursive };
            FileReader::new(purpose, &mut receiver).read_paths(paths)?;
            describe(paths)
        }
        ManifestSource::Kustomization(folder) => {
            let rendered = kustomize::render(folder)?;
            let file = kustomize::file_in(folder).unwrap_or_else(|| folder.to_owned());
            receiver.rendered_from = Some(file.display().to_string().into());
            FileReader::new(one_file, &mut receiver)
                .read(Input::named("<kustomize>"), &mut rendered.as_slice())?;
            folder.display().to_string()
        }
        ManifestSource::Chart(path) => {
            ensure!(
                !path.is_dir() && path.extension().is_none_or(|extension| extension != "tgz"),
                "{flag} takes a rendered chart; pipe `helm template --include-crds` into `{flag} -`"
            );
            let paths = std::slice::from_ref(path);
            FileReader::new(one_file, &mut receiver).read_paths(paths)?;
            describe(paths)
        }
    };
    ensure!(
        receiver.has_object_or_list,
        "{flag} found no objects in {place}"
    );
    Ok(())
}
