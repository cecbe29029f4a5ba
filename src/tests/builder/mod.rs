//! A cluster in memory, the objects to fill it with, and the report that the program gives on it.

mod cluster;
mod kinds;
mod manifest;
mod operator;
mod report;

pub use serde_json::{Value, json};

pub(super) use self::cluster::cluster;
pub use self::cluster::{Cluster, Refusal, Verb};
pub use self::kinds::*;
pub use self::manifest::{Manifest, object};
pub use self::operator::operator;
pub use self::report::Report;

/// The server's time.
pub const NOW: &str = "2026-01-01T03:00:00Z";
/// Where objects are unless a test says otherwise, and the namespace of a command line without
/// `-n`.
pub const SHOP: &str = "shop";
/// The finalizer that [`operator`] serves.
pub const CLEANUP: &str = "acme.example/cleanup";
pub const FOREGROUND: &str = "foregroundDeletion";
/// For comparing with an empty list.
pub const NONE: [&str; 0] = [];

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub fn ago(seconds: i64) -> String {
    (NOW.parse::<jiff::Timestamp>().unwrap() - jiff::SignedDuration::from_secs(seconds)).to_string()
}
