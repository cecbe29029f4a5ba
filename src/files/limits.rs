//! Limits on the memory and the work that a file can demand, so that a damaged or hostile file
//! gives an error. docs/input.md lists them for users.

use serde_json::Value;

use super::error::{Error, Result};

pub const MIB: usize = 1024 * 1024;

/// The size of one object, or one item of a List. By default, etcd stores at most 1.5 MiB.
pub const MAX_OBJECT_BYTES: usize = 16 * MIB;

/// The number of values in one object. The limit on bytes is not enough, because a map with one
/// field takes 5 bytes as text and 700 in memory.
pub const MAX_OBJECT_VALUES: usize = 150_000;

/// How deep values may nest. This is below serde_json's own limit, so that every value that was
/// read can be written and read again.
pub const MAX_DEPTH: usize = 120;

/// The YAML anchors and aliases of a file may copy this much, plus `ALIAS_BYTES_PER_BYTE` for each
/// byte of the file that has been read.
pub const FREE_ALIAS_BYTES: usize = 16 * MIB;
pub const ALIAS_BYTES_PER_BYTE: usize = 100;
/// How many bytes each copied value counts for, besides its text.
pub const ALIAS_BYTES_PER_VALUE: usize = 256;

/// Items without a type wait in memory until their List's `kind` is read. Once they take this much,
/// the file is opened a second time to find the `kind`.
pub const WAITING_BYTES: usize = if cfg!(test) { 4096 } else { 16 * MIB };

/// The limit on waiting items in a pipe or an archive, which cannot be opened a second time.
pub const MAX_WAITING_BYTES: usize = 128 * MIB;

/// Archives may unpack to this much, plus `UNPACKED_BYTES_PER_BYTE` for each packed byte.
pub const FREE_UNPACKED_BYTES: usize = if cfg!(test) { MIB } else { 32 * MIB };
/// Real dumps unpack to about 20 times their packed size.
pub const UNPACKED_BYTES_PER_BYTE: usize = 200;

/// How many layers of archive and compression may be around a file. A `.tar.gz` inside a `.tar.gz`
/// has four.
pub const MAX_PACKING_LAYERS: usize = 4;
pub const MAX_TAR_HEADER_BYTES: usize = MIB;

/// How large an object, or a part of one, is.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub bytes: usize,
    /// Each scalar, list and mapping is one value. A key is none.
    pub values: usize,
}

impl Size {
    pub fn of(value: &Value) -> Self {
        let mut size = Self {
            bytes: value.as_str().map_or(0, str::len),
            values: 1,
        };
        for element in value.as_array().into_iter().flatten() {
            size = size.plus(Self::of(element));
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            size = size.plus(Self::of_text(key.len())).plus(Self::of(field));
        }
        size
    }

    pub fn of_text(bytes: usize) -> Self {
        Self { bytes, values: 0 }
    }

    pub fn plus(self, more: Self) -> Self {
        Self {
            bytes: self.bytes + more.bytes,
            values: self.values + more.values,
        }
    }

    /// Fails with an error at `line` if this is too large for one object.
    pub fn check(self, line: usize) -> Result<()> {
        let limit = if self.bytes > MAX_OBJECT_BYTES {
            format!("{} MiB", MAX_OBJECT_BYTES / MIB)
        } else if self.values > MAX_OBJECT_VALUES {
            format!("{MAX_OBJECT_VALUES} values")
        } else {
            return Ok(());
        };
        let problem = format!("one object is larger than the limit of {limit}");
        Err(Error::at(line, problem))
    }
}
