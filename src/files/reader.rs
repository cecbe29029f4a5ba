//! Opens files, folders and archives, and decides what a problem in one of them means.
//!
//! A problem in a file that the user named ends the run. A problem in a file that was found in a
//! dump's folder or archive only skips the rest of that file, and becomes a note in the report.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow};

use super::archive::{self, ByteBudget, Packing};
use super::error::{Error, Result};
use super::folder::{self, FileClass};
use super::limits::MAX_PACKING_LAYERS;
use super::objects::{NonObjectPolicy, ObjectCollector};
use super::text::Text;
use super::{ReadPurpose, Receiver, Skipped, documents, kustomize};

/// Reads any number of files, and passes their objects to one `Receiver`.
pub struct FileReader<'a> {
    purpose: ReadPurpose,
    receiver: &'a mut dyn Receiver,
    /// How much more all archives together may unpack to.
    budget: ByteBudget,
    pub skipped: Vec<Skipped>,
    /// When the newest file was last modified. A pipe counts as modified now.
    pub written: Option<SystemTime>,
}

/// What is known of a file, or of an entry in an archive, before it is read.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    name: &'a str,
    /// Set if the bytes can be read a second time.
    path: Option<&'a Path>,
    class: FileClass,
    /// How many layers of archive and compression are around these bytes.
    packing_layers: usize,
}

impl<'a> Input<'a> {
    /// An input that the user gave directly, and that can be read only once, such as stdin.
    pub fn named(name: &'a str) -> Self {
        Self {
            name,
            path: None,
            class: FileClass::Named,
            packing_layers: 0,
        }
    }
}

impl<'a> FileReader<'a> {
    pub(super) fn new(purpose: ReadPurpose, receiver: &'a mut dyn Receiver) -> Self {
        Self {
            purpose,
            receiver,
            budget: ByteBudget::for_unpacking(),
            skipped: Vec::new(),
            written: None,
        }
    }

    pub fn read_paths(&mut self, paths: &[PathBuf]) -> anyhow::Result<()> {
        if self.purpose != ReadPurpose::Dump {
            kustomize::refuse_among(paths)?;
        }
        for path in paths {
            if path == Path::new("-") {
                self.written = Some(SystemTime::now());
                self.read(Input::named("<stdin>"), &mut io::stdin().lock())?;
            } else if !path.is_dir() {
                self.read_file(path, FileClass::Named)?;
            } else if let ReadPurpose::Manifests { recursive } = self.purpose {
                for file in folder::manifests_in(path, recursive)? {
                    self.read_file(&file, FileClass::Named)?;
                }
            } else {
                for (file, class) in folder::dump_in(path, &mut self.skipped)? {
                    self.read_file(&file, class)?;
                }
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path, class: FileClass) -> anyhow::Result<()> {
        // A pipe, as from `<(helm template …)`, cannot be read twice.
        let regular = path.metadata().ok().filter(|metadata| metadata.is_file());
        let modified = regular
            .as_ref()
            .and_then(|metadata| metadata.modified().ok());
        let modified = modified.unwrap_or_else(SystemTime::now);
        self.written = self.written.max(Some(modified));
        let input = Input {
            name: &path.display().to_string(),
            path: regular.map(|_| path),
            class,
            packing_layers: 0,
        };
        match File::open(path) {
            Ok(mut file) => self.read(input, &mut file),
            Err(error) => self.fail_or_skip(input, error.into()),
        }
    }

    pub fn read(&mut self, input: Input<'_>, bytes: &mut dyn Read) -> anyhow::Result<()> {
        self.unpack(input, bytes)
            .or_else(|error| self.fail_or_skip(input, error))
    }

    /// Returns the error if the user named the file. Otherwise records the file as skipped.
    fn fail_or_skip(&mut self, input: Input<'_>, error: Error) -> anyhow::Result<()> {
        let Input { name, class, .. } = input;
        let reason = match (error, class) {
            (Error::Caller(error), _) => return Err(error),
            (Error::Io(error), FileClass::Named) => {
                return Err(error).context(format!("cannot read {name}"));
            }
            (Error::Content { line, problem }, FileClass::Named) => {
                return Err(anyhow!("{name}:{line}: {problem}"));
            }
            (Error::Io(error), _) => error.to_string(),
            (Error::Content { line, problem }, _) => format!("line {line}: {problem}"),
        };
        self.skipped.push(Skipped {
            file: name.to_owned(),
            reason,
        });
        Ok(())
    }

    /// Removes one layer of packing and reads what is inside, or reads the text if there is no
    /// layer. Only a dump may be packed.
    fn unpack(&mut self, input: Input<'_>, bytes: &mut dyn Read) -> Result<()> {
        let mut head = Vec::new();
        (&mut *bytes)
            .take(archive::HEAD_BYTES)
            .read_to_end(&mut head)?;
        let mut bytes = head.as_slice().chain(bytes);
        let Some(packing) = Packing::of(&head).filter(|_| self.purpose == ReadPurpose::Dump) else {
            return self.read_text(input, &head, &mut bytes);
        };
        if input.packing_layers == MAX_PACKING_LAYERS {
            return Err(
                io::Error::other("it is packed too many times over; unpack it first").into(),
            );
        }
        let budget = self.budget.clone();
        let bytes = budget.earning(bytes, input.packing_layers == 0);
        let inner = Input {
            path: None,
            packing_layers: input.packing_layers + 1,
            ..input
        };
        let read_entry = &mut |path: &Path, bytes: &mut dyn Read| {
            let Some(class) = folder::classify(path) else {
                return Ok(());
            };
            let path = path.strip_prefix(".").unwrap_or(path);
            let name = format!("{}/{}", input.name, path.display());
            let entry = Input {
                name: &name,
                class,
                ..inner
            };
            self.read(entry, bytes).map_err(Error::Caller)
        };
        match packing {
            Packing::Gzip => self.unpack(inner, &mut archive::gunzip(bytes, &budget)),
            Packing::Tar => archive::each_in_tar(bytes, read_entry),
            Packing::Zip => match input.path {
                Some(path) => archive::each_in_zip(path, &budget, read_entry),
                None => Err(io::Error::other(
                    "a zip cannot be read from a pipe or an archive; give --from the zip file",
                )
                .into()),
            },
            Packing::Other(tool) => {
                Err(io::Error::other(format!("it is packed; unpack it with {tool} first")).into())
            }
        }
    }

    fn read_text(&mut self, input: Input<'_>, head: &[u8], bytes: &mut dyn Read) -> Result<()> {
        let is_named = input.class == FileClass::Named;
        // UTF-32, and UTF-16 without a byte order mark, cannot be decoded. Without its NULs such a
        // file still shows whether it holds objects, and only then is it reported.
        let without_nuls = || {
            head.iter()
                .copied()
                .filter(|byte| *byte != 0)
                .collect::<Vec<u8>>()
        };
        let mut text = match Text::decode(bytes) {
            Err(_) if !input.class.is_worth_reading(&without_nuls()) => return Ok(()),
            decoded => decoded?,
        };
        let start = text.peek(folder::SNIFFED_BYTES)?;
        if !input.class.is_worth_reading(start) {
            return Ok(());
        }
        let holds_objects = is_named || folder::mentions_objects(start);
        let policy = match self.purpose {
            ReadPurpose::Manifests { .. } => NonObjectPolicy::Refuse,
            ReadPurpose::Dump if is_named => NonObjectPolicy::Note,
            ReadPurpose::Dump => NonObjectPolicy::Ignore,
        };
        let mut objects = ObjectCollector::new(input.name, input.path, policy, &mut *self.receiver);
        let outcome = documents::read(&mut text, &mut objects);
        let found_any = objects.found_any();
        match (outcome, objects.first_non_object) {
            // A dump has many files that are not meant to hold objects, and need not parse.
            (Err(Error::Content { .. }), _) if !holds_objects && !found_any => Ok(()),
            (Ok(()), Some(problem)) if is_named && !found_any => Err(problem),
            (Ok(()), Some(problem)) if holds_objects || found_any => {
                // Text among objects is only noted, even in a file that the user named.
                let input = Input {
                    class: FileClass::Data,
                    ..input
                };
                self.fail_or_skip(input, problem).map_err(Error::Caller)
            }
            (outcome, _) => outcome,
        }
    }
}
