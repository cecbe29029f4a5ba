//! Parses one catalogue file and checks it. Every error starts with `FILE:LINE`.

use std::collections::BTreeMap;

use anyhow::anyhow;
use serde::Deserialize;
use toml::Spanned;

use super::links::Linked;
use super::names::NameList;
use super::spelling::WrittenType;
use super::{BUILT_IN, Catalogue, CatalogueEntry, Deployer, ExternalType, LongIds, WhenApplied};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CatalogueFile {
    #[serde(default)]
    finalizer: Vec<Spanned<CatalogueEntry>>,
    #[serde(default)]
    linked: Vec<Spanned<Linked>>,
    #[serde(default)]
    external: Vec<Spanned<ExternalType>>,
    #[serde(default)]
    long_ids: Vec<LongIds>,
    #[serde(default)]
    deployer: Vec<Spanned<Deployer>>,
    #[serde(default)]
    manifest: Vec<Spanned<WhenApplied>>,
    #[serde(default)]
    names: BTreeMap<Spanned<String>, Vec<Spanned<String>>>,
}

/// A catalogue file before it is parsed.
pub struct SourceText<'f> {
    pub name: &'f str,
    pub text: &'f str,
}

impl SourceText<'_> {
    /// Appends the file's entries, links and names to those that the catalogue has so far.
    pub fn add_to(&self, catalogue: &mut Catalogue) -> anyhow::Result<()> {
        let mut file: CatalogueFile = toml::from_str(self.text).map_err(|error| {
            self.error_at(error.span().unwrap_or_default().start, error.message())
        })?;
        for linked in &file.linked {
            if let Some(mistake) = linked.get_ref().mistake() {
                return Err(self.error_at(linked.span().start, mistake));
            }
        }
        // The built-in entries cover many releases of each project, so they rightly name kinds that
        // a given cluster lacks.
        if !BUILT_IN.contains(&(self.name, self.text)) {
            catalogue.own_types.extend(self.written_types(&file));
        } else {
            // Each built-in entry was read from the controller's source, which would show a lock.
            for entry in &mut file.finalizer {
                entry.get_mut().lock.get_or_insert(false);
            }
        }
        for (key, names) in file.names {
            let list = NameList::from_key(key.get_ref())
                .map_err(|mistake| self.error_at(key.span().start, &mistake))?;
            for name in names {
                let offset = name.span().start;
                let added = catalogue.names.add(list, name.into_inner());
                added.map_err(|mistake| self.error_at(offset, &mistake))?;
            }
        }
        catalogue
            .entries
            .extend(file.finalizer.into_iter().map(Spanned::into_inner));
        catalogue
            .linked
            .extend(file.linked.into_iter().map(Spanned::into_inner));
        catalogue
            .external
            .extend(file.external.into_iter().map(Spanned::into_inner));
        catalogue.long_ids.extend(file.long_ids);
        catalogue
            .manifests
            .extend(file.manifest.into_iter().map(Spanned::into_inner));
        catalogue
            .deployers
            .extend(file.deployer.into_iter().map(Spanned::into_inner));
        Ok(())
    }

    /// Every type that the file names, with the place of its entry.
    fn written_types(&self, file: &CatalogueFile) -> Vec<WrittenType> {
        let mut written = Vec::new();
        let mut record = |offset: usize, patterns: &[String], is_of_held_object| {
            for pattern in patterns {
                written.push(WrittenType {
                    pattern: pattern.clone(),
                    place: self.place(offset),
                    is_of_held_object,
                });
            }
        };
        for entry in &file.finalizer {
            record(entry.span().start, &entry.get_ref().on, true);
        }
        for linked in &file.linked {
            let offset = linked.span().start;
            record(offset, &linked.get_ref().on, true);
            record(offset, &linked.get_ref().types_of_ends(), false);
        }
        for external in &file.external {
            record(external.span().start, &external.get_ref().on, false);
        }
        for entry in &file.manifest {
            record(entry.span().start, &entry.get_ref().on, false);
        }
        for deployer in &file.deployer {
            record(
                deployer.span().start,
                std::slice::from_ref(&deployer.get_ref().on),
                false,
            );
        }
        written
    }

    /// `FILE:LINE` of a byte offset.
    fn place(&self, offset: usize) -> String {
        let before = self.text.bytes().take(offset);
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        format!("{}:{line}", self.name)
    }

    fn error_at(&self, offset: usize, message: &str) -> anyhow::Error {
        anyhow!("{}: {message}", self.place(offset))
    }
}
