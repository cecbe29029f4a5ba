//! Opens files, folders and archives, and decides whether a fault in one is an error or a note.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow};

use super::archive::{self, Allowance, Packing};
use super::error::{Error, Result};
use super::folder::{self, Likelihood};
use super::limits::MAX_PACKINGS;
use super::objects::{ObjectCollector, Strays};
use super::text::Text;
use super::{ReadPurpose, Receiver, Skipped, documents, kustomize};

pub struct FileReader<'a> {
    purpose: ReadPurpose,
    receiver: &'a mut dyn Receiver,
    allowance: Allowance,
    pub skipped: Vec<Skipped>,
    /// When the newest file was written. A pipe is being written now.
    pub written: Option<SystemTime>,
}

#[derive(Clone, Copy)]
pub struct Input<'a> {
    name: &'a str,
    /// Set if the bytes can be read a second time.
    path: Option<&'a Path>,
    likelihood: Likelihood,
    /// How many archives and compressions lie around it.
    packings: usize,
}

impl<'a> Input<'a> {
    pub fn named(name: &'a str) -> Self {
        Self {
            name,
            path: None,
            likelihood: Likelihood::Named,
            packings: 0,
        }
    }
}

impl<'a> FileReader<'a> {
    pub(super) fn new(purpose: ReadPurpose, receiver: &'a mut dyn Receiver) -> Self {
        Self {
            purpose,
            receiver,
            allowance: Allowance::for_unpacking(),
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
                self.read_file(path, Likelihood::Named)?;
            } else if let ReadPurpose::Manifests { recursive } = self.purpose {
                for file in folder::manifests_in(path, recursive)? {
                    self.read_file(&file, Likelihood::Named)?;
                }
            } else {
                for (file, likelihood) in folder::dump_in(path, &mut self.skipped)? {
                    self.read_file(&file, likelihood)?;
                }
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path, likelihood: Likelihood) -> anyhow::Result<()> {
        // A pipe, as from `<(helm template …)`, cannot be read twice.
        let regular = path.metadata().ok().filter(|metadata| metadata.is_file());
        let modified = regular
            .as_ref()
            .and_then(|metadata| metadata.modified().ok());
        self.written = self
            .written
            .max(modified.or_else(|| Some(SystemTime::now())));
        let input = Input {
            name: &path.display().to_string(),
            path: regular.map(|_| path),
            likelihood,
            packings: 0,
        };
        match File::open(path) {
            Ok(mut file) => self.read(input, &mut file),
            Err(error) => self.settle(input, error.into()),
        }
    }

    pub fn read(&mut self, input: Input<'_>, bytes: &mut dyn Read) -> anyhow::Result<()> {
        self.unpack(input, bytes)
            .or_else(|error| self.settle(input, error))
    }

    fn settle(
        &mut self,
        Input {
            name, likelihood, ..
        }: Input<'_>,
        error: Error,
    ) -> anyhow::Result<()> {
        let reason = match (error, likelihood) {
            (Error::Caller(error), _) => return Err(error),
            (Error::Io(error), Likelihood::Named) => {
                return Err(error).context(format!("cannot read {name}"));
            }
            (Error::Content { line, problem }, Likelihood::Named) => {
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

    fn unpack(&mut self, input: Input<'_>, bytes: &mut dyn Read) -> Result<()> {
        let mut head = Vec::new();
        (&mut *bytes)
            .take(archive::HEAD_BYTES)
            .read_to_end(&mut head)?;
        let mut bytes = head.as_slice().chain(bytes);
        let Some(packing) = Packing::of(&head).filter(|_| self.purpose == ReadPurpose::Dump) else {
            return self.read_text(input, &head, &mut bytes);
        };
        if input.packings == MAX_PACKINGS {
            return Err(
                io::Error::other("it is packed too many times over; unpack it first").into(),
            );
        }
        let allowance = self.allowance.clone();
        let bytes = allowance.earning(bytes, input.packings == 0);
        let inner = Input {
            path: None,
            packings: input.packings + 1,
            ..input
        };
        let entry = &mut |path: &Path, bytes: &mut dyn Read| match folder::likelihood(path) {
            Some(likelihood) => {
                let name = format!(
                    "{}/{}",
                    input.name,
                    path.strip_prefix(".").unwrap_or(path).display()
                );
                self.read(
                    Input {
                        name: &name,
                        likelihood,
                        ..inner
                    },
                    bytes,
                )
                .map_err(Error::Caller)
            }
            None => Ok(()),
        };
        match packing {
            Packing::Gzip => self.unpack(inner, &mut archive::gunzip(bytes, &allowance)),
            Packing::Tar => archive::each_in_tar(bytes, entry),
            Packing::Zip => match input.path {
                Some(path) => archive::each_in_zip(path, &allowance, entry),
                None => Err(io::Error::other(
                    "a zip has its index last, so give it as a file of its own",
                )
                .into()),
            },
            Packing::Other(tool) => {
                Err(io::Error::other(format!("it is packed; unpack it with {tool} first")).into())
            }
        }
    }

    fn read_text(&mut self, input: Input<'_>, head: &[u8], bytes: &mut dyn Read) -> Result<()> {
        let is_named = input.likelihood == Likelihood::Named;
        // Text in a wide encoding shows its words between the NULs, and then the refusal becomes a
        // note.
        let narrowed = || {
            head.iter()
                .copied()
                .filter(|byte| *byte != 0)
                .collect::<Vec<u8>>()
        };
        let mut text = match Text::decode(bytes) {
            Err(_) if !input.likelihood.is_worth_reading(&narrowed()) => return Ok(()),
            decoded => decoded?,
        };
        let start = text.peek(folder::SNIFFED_BYTES)?;
        if !input.likelihood.is_worth_reading(start) {
            return Ok(());
        }
        let holds_objects = is_named || folder::mentions_objects(start);
        let strays = match self.purpose {
            ReadPurpose::Manifests { .. } => Strays::Refuse,
            ReadPurpose::Dump if is_named => Strays::Note,
            ReadPurpose::Dump => Strays::PassOver,
        };
        let mut objects = ObjectCollector::new(input.name, input.path, strays, &mut *self.receiver);
        let outcome = documents::read(&mut text, &mut objects);
        let (found_any, first_stray) = (objects.found_any(), objects.first_stray);
        match (outcome, first_stray) {
            (Err(Error::Content { .. }), _) if !holds_objects && !found_any => Ok(()),
            (Ok(()), Some(stray)) if is_named && !found_any => Err(stray),
            (Ok(()), Some(stray)) if holds_objects || found_any => self
                .settle(
                    Input {
                        likelihood: Likelihood::Data,
                        ..input
                    },
                    stray,
                )
                .map_err(Error::Caller),
            (outcome, _) => outcome,
        }
    }
}
