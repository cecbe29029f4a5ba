//! Streams the files out of an archive. Nothing is written to disk, so the paths in it are only
//! names.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use flate2::read::MultiGzDecoder;

use super::error::Result;
use super::limits::{FREE_UNPACKED_BYTES, MAX_TAR_HEADER_BYTES, UNPACKED_BYTES_PER_BYTE};

/// Enough to tell how a file is packed.
pub const HEAD_BYTES: u64 = 512;

pub enum Packing {
    Gzip,
    Tar,
    Zip,
    /// With the tool that unpacks it.
    Other(&'static str),
}

impl Packing {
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

pub fn gunzip(bytes: impl Read, allowance: &Allowance) -> impl Read {
    allowance.spending(MultiGzDecoder::new(bytes))
}

pub fn each_in_tar(mut bytes: impl Read, each: &mut EntryVisitor<'_>) -> Result<()> {
    // The library holds an entry's long name and extended header in memory.
    let header = Allowance::new(
        MAX_TAR_HEADER_BYTES,
        "a header in the archive is larger than the limit",
    );
    let mut archive = tar::Archive::new(header.spending(&mut bytes));
    for entry in archive.entries()? {
        let mut entry = entry.map_err(without_quotes)?;
        header.bytes.set(usize::MAX);
        let kind = entry.header().entry_type();
        if kind.is_file() || kind.is_contiguous() {
            let (path, size) = (entry.path()?.into_owned(), entry.size());
            let mut content = (&mut entry).take(size);
            each(&path, &mut content)?;
            io::copy(&mut content, &mut io::sink())?;
            if content.limit() > 0 {
                return Err(io::Error::other("the archive is cut short").into());
            }
        } else if !kind.is_gnu_sparse() {
            io::copy(&mut entry, &mut io::sink())?;
        }
        header.bytes.set(MAX_TAR_HEADER_BYTES);
    }
    drop(archive);
    // A compression's checksum comes last.
    io::copy(&mut bytes, &mut io::sink())?;
    Ok(())
}

pub fn each_in_zip(path: &Path, allowance: &Allowance, each: &mut EntryVisitor<'_>) -> Result<()> {
    let file = File::open(path)?;
    allowance.earn(usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX));
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(io::Error::other)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(io::Error::other)?;
        if entry.is_file() {
            each(
                Path::new(&entry.name().replace('\\', "/")),
                &mut allowance.spending(entry),
            )?;
        }
    }
    Ok(())
}

/// The library's own errors quote the bytes that it took for a header.
fn without_quotes(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::Other {
        io::Error::other("the archive is damaged or cut short")
    } else {
        error
    }
}

/// How many more bytes may be read.
#[derive(Clone)]
pub struct Allowance {
    bytes: Rc<Cell<usize>>,
    complaint: &'static str,
}

impl Allowance {
    fn new(bytes: usize, complaint: &'static str) -> Self {
        Self {
            bytes: Rc::new(bytes.into()),
            complaint,
        }
    }

    pub fn for_unpacking() -> Self {
        Self::new(
            FREE_UNPACKED_BYTES,
            "it unpacks to more than the limit; if you trust it, unpack it first",
        )
    }

    /// Only bytes that are really on disk earn more, or an archive within an archive would multiply
    /// the limit.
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

    fn spending(&self, bytes: impl Read) -> impl Read {
        Metered(bytes, |count| {
            let left = self.bytes.take().checked_sub(count);
            self.bytes.set(
                left.ok_or_else(|| io::Error::new(io::ErrorKind::FileTooLarge, self.complaint))?,
            );
            Ok(())
        })
    }
}

struct Metered<R, F: Fn(usize) -> io::Result<()>>(R, F);

impl<R: Read, F: Fn(usize) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count).map(|()| count)
    }
}
