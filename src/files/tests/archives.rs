//! Dumps in tar, gzip and zip archives: whole, damaged, and too large when unpacked.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::folders::{self, OBJECT};
use crate::files::limits::MIB;
use crate::files::{ReadPurpose, Skipped};

fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in files {
        archive
            .start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

fn read(bytes: &[u8]) -> anyhow::Result<(Vec<String>, Vec<Skipped>)> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    folders::read(file.path(), ReadPurpose::Dump)
}

fn error_of(bytes: &[u8]) -> String {
    format!("{:#}", read(bytes).unwrap_err())
}

#[test]
fn an_archive_is_read_as_its_folder_would_be() {
    let inner = gzip(&tar(&[("c.yaml", OBJECT.as_bytes())]));
    let packed = gzip(OBJECT.as_bytes());
    let files: [(&str, &[u8]); 5] = [
        ("bundle/a.yaml", OBJECT.as_bytes()),
        ("bundle/b.yaml.gz", &packed),
        ("bundle/cut.json", b"{\"apiVersion\": "),
        ("bundle/inner.tgz", &inner),
        ("bundle/version.txt", b"1.2"),
    ];
    for archive in [tar(&files), gzip(&tar(&files)), zip(&files)] {
        let (found, skipped) = read(&archive).unwrap();
        assert_eq!(found, ["A a.yaml:1", "A b.yaml.gz:1", "A c.yaml:1"]);
        assert!(
            matches!(&skipped[..], [only] if only.file.ends_with("/bundle/cut.json")),
            "{skipped:?}"
        );
    }
}

#[test]
fn a_damaged_archive_is_refused_and_not_quoted() {
    let whole = tar(&[("a.yaml", OBJECT.repeat(50).as_bytes())]);
    assert!(error_of(&whole[..700]).contains("cut short"));
    assert!(read(&gzip(&whole)[..100]).is_err());
    let message = error_of(&[&whole[..2048], "hunter2 ".repeat(64).as_bytes()].concat());
    assert!(
        message.ends_with("the archive is damaged or cut short"),
        "{message}"
    );
}

#[test]
fn unpacking_is_limited() {
    let (_, skipped) = read(&zip(&[("a.yaml", &vec![b'\n'; 2 * MIB])])).unwrap();
    assert!(skipped[0].reason.contains("unpacks to more than the limit"));
    assert!(
        error_of(&gzip(&gzip(&vec![b'\n'; 2 * MIB]))).contains("unpacks to more than the limit")
    );
    assert!(
        error_of(&(0..5).fold(OBJECT.into(), |bytes: Vec<u8>, _| gzip(&bytes)))
            .contains("too many times")
    );
    assert!(
        error_of(&tar(&[(&"a".repeat(2 * MIB), b"")])).contains("header in the archive is larger")
    );
}
