//! Writes a file that only the user can read, and replaces an existing file atomically: if the
//! write fails, the old file stays as it was.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{self, Path};

use tempfile::NamedTempFile;

/// Replaces the file at `path` with what `write` writes. A device or a pipe is written to directly.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    if is_stream(path) {
        return fill(&File::options().append(true).open(path)?);
    }
    // If the path is a symbolic link, the link stays and its target is replaced.
    let path = path.canonicalize().or_else(|_| path::absolute(path))?;
    // A temporary file has the mode 0600.
    let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    fill(file.as_file())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Whether the path is a device, a pipe, or an open file such as `/dev/stdout`. A shell may have
/// redirected that to a regular file, which must not be replaced either.
fn is_stream(path: &Path) -> bool {
    let names_open_file =
        path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    names_open_file || path.metadata().is_ok_and(|target| !target.is_file())
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn new(out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"new")
    }

    #[test]
    fn a_file_is_replaced_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        let link = folder.path().join("link");
        fs::write(&file, "older").unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
        symlink(&file, &link).unwrap();

        replace(&file, |out| {
            new(out).and(Err(io::ErrorKind::StorageFull.into()))
        })
        .unwrap_err();
        assert_eq!(fs::read_to_string(&file).unwrap(), "older");

        replace(&link, new).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(link.is_symlink() && folder.path().read_dir().unwrap().count() == 2);
    }

    #[test]
    fn a_device_or_an_open_file_is_written_to() {
        assert!(is_stream(Path::new("/dev/null")));
        let mut redirected = NamedTempFile::new().unwrap();
        redirected.write_all(b"report ").unwrap();
        if cfg!(target_os = "linux") {
            replace(
                Path::new(&format!("/dev/fd/{}", redirected.as_raw_fd())),
                new,
            )
            .unwrap();
            assert_eq!(fs::read_to_string(redirected.path()).unwrap(), "report new");
        }
    }
}
