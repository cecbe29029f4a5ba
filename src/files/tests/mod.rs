//! Tests of reading files, and the helpers that they share. Each file covers one sort of input.

mod archives;
mod dumps;
mod folders;
mod forms;
mod pastes;
mod properties;
mod refusals;

use serde_json::Value;

use super::reader::{FileReader, Input};
use super::{Each, ReadPurpose};

fn read_strictly(
    name: &str,
    mut bytes: impl std::io::Read,
    mut each: &mut Each<'_>,
) -> anyhow::Result<()> {
    FileReader::new(ReadPurpose::Manifests { recursive: false }, &mut each)
        .read(Input::named(name), &mut bytes)
}

/// The objects in `bytes`, each with its line.
fn read(bytes: impl AsRef<[u8]>) -> anyhow::Result<Vec<(Value, usize)>> {
    let mut found = Vec::new();
    read_strictly("in", bytes.as_ref(), &mut |object, origin| {
        found.push((object, origin.line.unwrap().get()));
        Ok(())
    })?;
    Ok(found)
}

/// Each object as `apiVersion kind:line`.
fn types_and_lines(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let found = read(bytes).unwrap();
    found
        .iter()
        .map(|(object, line)| {
            format!(
                "{} {}:{line}",
                text(&object["apiVersion"]),
                text(&object["kind"])
            )
        })
        .collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}
