//! Bounds on what a file may ask for. docs/input.md lists them.

pub const MIB: usize = 1024 * 1024;

/// For one object, or one item of a List. etcd stores 1.5 MiB by default.
pub const MAX_OBJECT_BYTES: usize = 32 * MIB;

/// Below serde_json's own limit, so that whatever was read can be written and read again.
pub const MAX_DEPTH: usize = 120;

/// A file's YAML aliases may copy this much, plus `ALIAS_BYTES_PER_BYTE` for each byte read.
pub const FREE_ALIAS_BYTES: usize = 16 * MIB;
pub const ALIAS_BYTES_PER_BYTE: usize = 100;

/// Items that wait for their List's `kind`. Past this, a file is searched ahead for it.
pub const WAITING_BYTES: usize = if cfg!(test) { 4096 } else { 16 * MIB };

/// The same for a pipe, which cannot be searched ahead.
pub const MAX_WAITING_BYTES: usize = 1024 * MIB;
