//! Streams the files out of a gzip, tar or zip archive, and limits how much they unpack to. Nothing
//! is written to disk, so the paths in an archive serve only as names.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use flate2::read::MultiGzDecoder;

use super::error::Result;
use super::limits::{FREE_UNPACKED_BYTES, MAX_TAR_HEADER_BYTES, UNPACKED_BYTES_PER_BYTE};

/// How much of the start of a file is needed to tell how it is packed.
pub const HEAD_BYTES: u64 = 512;

/// A format of archive or compression.
pub enum Packing {
    Gzip,
    Tar,
    Zip,
    /// A format that this program cannot unpack, with the name of a tool that can.
    Other(&'static str),
}

impl Packing {
    /// Tells the format from a file's first bytes. `None` if the file is not packed.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Other("xz")),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Other("zstd")),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Some(Self::Other("bzip2")),
            [b'7', b'z', 0xbc, 0xaf, ..] => Some(Self::Other("7z")),
            _ => matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ") if head.contains(&0))
                .then_some(Self::Tar),
        }
    }
}

type EntryVisitor<'a> = dyn FnMut(&Path, &mut dyn Read) -> Result<()> + 'a;

pub fn gunzip(bytes: impl Read, budget: &ByteBudget) -> impl Read {
    budget.spending(MultiGzDecoder::new(bytes))
}

/// Calls `each` with the path and the content of every regular file in the archive.
pub fn each_in_tar(mut bytes: impl Read, each: &mut EntryVisitor<'_>) -> Result<()> {
    // The tar library holds an entry's long name and extended header in memory, so they need a
    // limit. The limit is taken off while an entry's content is read.
    let header_budget = ByteBudget::new(
        MAX_TAR_HEADER_BYTES,
        "a header in the archive is larger than the limit",
    );
    let mut archive = tar::Archive::new(header_budget.spending(&mut bytes));
    for entry in archive.entries()? {
        let mut entry = entry.map_err(without_file_content)?;
        header_budget.bytes.set(usize::MAX);
        let kind = entry.header().entry_type();
        if kind.is_file() || kind.is_contiguous() {
            let path = entry.path()?.into_owned();
            let size = entry.size();
            let mut content = (&mut entry).take(size);
            each(&path, &mut content)?;
            io::copy(&mut content, &mut io::sink())?;
            if content.limit() > 0 {
                return Err(io::Error::other("the archive is cut short").into());
            }
        } else if !kind.is_gnu_sparse() {
            io::copy(&mut entry, &mut io::sink())?;
        }
        header_budget.bytes.set(MAX_TAR_HEADER_BYTES);
    }
    drop(archive);
    // Read to the end, so that a gzip around the tar checks its checksum.
    io::copy(&mut bytes, &mut io::sink())?;
    Ok(())
}

/// Calls `each` with the path and the content of every file in the archive. A zip has its index at
/// the end, so it cannot be read as a stream.
pub fn each_in_zip(path: &Path, budget: &ByteBudget, each: &mut EntryVisitor<'_>) -> Result<()> {
    let file = File::open(path)?;
    budget.earn(usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX));
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(io::Error::other)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(io::Error::other)?;
        if entry.is_file() {
            each(
                Path::new(&entry.name().replace('\\', "/")),
                &mut budget.spending(entry),
            )?;
        }
    }
    Ok(())
}

/// Replaces the tar library's own errors, which quote the bytes that it took for a header.
fn without_file_content(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::Other {
        io::Error::other("the archive is damaged or cut short")
    } else {
        error
    }
}

/// How many more bytes may be read. Clones share one count.
#[derive(Clone)]
pub struct ByteBudget {
    bytes: Rc<Cell<usize>>,
    /// The error for a read that exceeds the budget.
    message: &'static str,
}

impl ByteBudget {
    fn new(bytes: usize, message: &'static str) -> Self {
        Self {
            bytes: Rc::new(bytes.into()),
            message,
        }
    }

    pub fn for_unpacking() -> Self {
        Self::new(
            FREE_UNPACKED_BYTES,
            "it unpacks to more than the limit; if you trust it, unpack it first",
        )
    }

    /// Wraps packed bytes, so that reading them raises the budget. Only the outermost layer counts,
    /// or an archive inside an archive would multiply the limit.
    pub fn earning(&self, bytes: impl Read, is_outermost: bool) -> impl Read {
        Metered(bytes, move |count| {
            self.earn(if is_outermost { count } else { 0 });
            Ok(())
        })
    }

    fn earn(&self, packed_bytes: usize) {
        self.bytes.update(|left| {
            left.saturating_add(packed_bytes.saturating_mul(UNPACKED_BYTES_PER_BYTE))
        });
    }

    /// Wraps a reader, so that reading lowers the budget, and fails once the budget is used up.
    fn spending(&self, bytes: impl Read) -> impl Read {
        Metered(bytes, |count| {
            let Some(left) = self.bytes.take().checked_sub(count) else {
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, self.message));
            };
            self.bytes.set(left);
            Ok(())
        })
    }
}

/// A reader that tells a function how many bytes each read gave. The function can fail the read.
struct Metered<R, F: Fn(usize) -> io::Result<()>>(R, F);

impl<R: Read, F: Fn(usize) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count).map(|()| count)
    }
}
