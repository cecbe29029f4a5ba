//! Bounds on what a file may ask for. docs/input.md lists them.

use serde_json::Value;

use super::error::{Error, Result};

pub const MIB: usize = 1024 * 1024;

/// For one object, or one item of a List. etcd stores 1.5 MiB by default.
pub const MAX_OBJECT_BYTES: usize = 16 * MIB;

/// For one object too. A map of one field takes 5 bytes as text and 700 in memory, so bytes alone
/// bound too little.
pub const MAX_OBJECT_VALUES: usize = 150_000;

/// Below serde_json's own limit, so that whatever was read can be written and read again.
pub const MAX_DEPTH: usize = 120;

/// A file's YAML aliases may copy this much, plus `ALIAS_BYTES_PER_BYTE` for each byte read.
pub const FREE_ALIAS_BYTES: usize = 16 * MIB;
pub const ALIAS_BYTES_PER_BYTE: usize = 100;
/// What a copied value counts for, besides its text.
pub const ALIAS_BYTES_PER_VALUE: usize = 256;

/// Items that wait for their List's `kind`. Past this, a file is searched ahead for it.
pub const WAITING_BYTES: usize = if cfg!(test) { 4096 } else { 16 * MIB };

/// The same for a pipe, which cannot be searched ahead.
pub const MAX_WAITING_BYTES: usize = 128 * MIB;

/// Archives may unpack to this much, plus `UNPACKED_BYTES_PER_BYTE` for each packed byte. Dumps
/// shrink about 20 times.
pub const FREE_UNPACKED_BYTES: usize = if cfg!(test) { MIB } else { 32 * MIB };
pub const UNPACKED_BYTES_PER_BYTE: usize = 200;

/// A `.tar.gz` within a `.tar.gz`.
pub const MAX_PACKINGS: usize = 4;
pub const MAX_TAR_HEADER_BYTES: usize = MIB;

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub bytes: usize,
    pub values: usize,
}

impl Size {
    pub fn of(value: &Value) -> Self {
        let own = Self {
            bytes: value.as_str().map_or(0, str::len),
            values: 1,
        };
        let items = value.as_array().into_iter().flatten().map(Self::of);
        let fields = value.as_object().into_iter().flatten();
        let fields = fields.map(|(key, field)| {
            Self::of(field).plus(Self {
                bytes: key.len(),
                values: 0,
            })
        });
        items.chain(fields).fold(own, Self::plus)
    }

    pub fn plus(self, more: Self) -> Self {
        Self {
            bytes: self.bytes + more.bytes,
            values: self.values + more.values,
        }
    }

    pub fn of_one_object(self, line: usize) -> Result<Self> {
        let limit = match self {
            Self { bytes, .. } if bytes > MAX_OBJECT_BYTES => {
                format!("{} MiB", MAX_OBJECT_BYTES / MIB)
            }
            Self { values, .. } if values > MAX_OBJECT_VALUES => {
                format!("{MAX_OBJECT_VALUES} values")
            }
            _ => return Ok(self),
        };
        Err(Error::at(
            line,
            format!("one object is larger than the limit of {limit}"),
        ))
    }
}
