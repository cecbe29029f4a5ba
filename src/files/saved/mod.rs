//! The file of `--save`: a snapshot as one JSON record on each line.
//!
//! This file has the records, `write` makes them from a snapshot, and `read` rebuilds the snapshot.
//! Later releases must be able to read these files, so the format has types of its own, apart from
//! the snapshot's. docs/offline.md describes it.

mod read;
mod write;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::read::SnapshotReader;
pub use self::write::{FleetFile, save};
use crate::api::{Depth, Json, Name, release};
use crate::snapshot::{DryRunRequest, Failure, Fetched, Log, Provenance, Snapshot};

const API_VERSION: &str = "why-stuck/v1";
/// Format 3 adds the records for several clusters. A file that needs none of those has format 2,
/// so that earlier releases can open it.
const FORMAT: i64 = 3;
const FORMAT_FOR_ONE_CLUSTER: i64 = 2;

/// One context of a run with `--contexts`: its snapshot, or why it gave no answer.
pub struct FleetMember {
    pub context: String,
    pub snapshot: Result<Snapshot, String>,
}

/// What the files of `--from` hold.
pub enum Loaded {
    One(Box<Snapshot>),
    Fleet(Vec<FleetMember>),
}

/// The fields that objects were cut down to in format 1, which did not record them. Each line of
/// the text file has a type, and then its fields.
fn kept_by_format_1() -> BTreeSet<String> {
    let lines = include_str!("kept-by-format-1.txt")
        .lines()
        .filter_map(|line| line.split_once(' '));
    lines
        .flat_map(|(type_name, paths)| {
            paths
                .split(' ')
                .map(move |path| format!("{type_name} {path}"))
        })
        .collect()
}

/// A record as it is written, with the `apiVersion` that every line has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SavedLine<'a> {
    api_version: &'static str,
    #[serde(flatten)]
    record: &'a SavedRecord,
}

/// One line of the file.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
enum SavedRecord {
    /// The first line: when and where the snapshot was taken, and what API discovery said.
    Snapshot {
        format: i64,
        time: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        taken: Option<Provenance>,
        /// The cluster's minor version.
        minor: Option<u32>,
        /// False if the snapshot was itself made from a dump.
        complete: bool,
        default_namespace: Option<Name>,
        notes: Vec<String>,
        #[serde(default, skip_serializing_if = "Fetched::is_empty")]
        fetched: Fetched,
        types: Vec<SavedType>,
        stale: Vec<SavedStale>,
        /// The fields that objects were cut down to. Any other field is a gap.
        #[serde(default = "kept_by_format_1")]
        kept: BTreeSet<String>,
    },
    Object {
        #[serde(rename = "type")]
        resource: String,
        depth: Depth,
        /// The size of the whole object, if it is unusually large.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bytes: Option<u32>,
        /// The file and the line, if the object came from a dump.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        origin: Option<(String, usize)>,
        object: Value,
    },
    /// A get or a list, with the UIDs of the objects that it returned, or its failure.
    Read {
        #[serde(rename = "type")]
        resource: String,
        namespace: Option<Name>,
        filter: SavedFilter,
        depth: Depth,
        outcome: SavedOutcome,
    },
    /// A dry run, and its result.
    Probe {
        #[serde(rename = "type")]
        resource: String,
        namespace: Option<Name>,
        name: Option<Name>,
        attempt: DryRunRequest,
        /// The finalizers that a webhook put back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        restored: Vec<Name>,
        failure: Option<Failure>,
    },
    Log {
        log: Log,
        lines: Vec<String>,
        failure: Option<Failure>,
    },
    /// Helm's record of a release.
    Release {
        /// The UID of the Secret or ConfigMap that holds the record.
        holder: Name,
        record: Option<release::ReleaseRecord>,
        failure: Option<Failure>,
    },
    /// A cluster that this one's objects name. With `read`, that cluster's own snapshot follows.
    OtherCluster {
        namespace: Option<Name>,
        name: Name,
        is_reference: bool,
        /// `None` if it is this very cluster.
        context: Option<Name>,
        failure: Option<Failure>,
        read: bool,
    },
    /// The first line of a run with `--contexts`. A snapshot for each context follows.
    Fleet { format: i64 },
    /// A context of such a run that gave no answer.
    Unanswered { context: String, reason: String },
    /// The last line of a snapshot or a fleet. It shows that the file was not cut short.
    End {},
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedType {
    api_version: String,
    plural: Name,
    singular: Name,
    kind: Name,
    namespaced: bool,
    short_names: Vec<Name>,
    categories: Vec<Name>,
    listable: bool,
    deletable: bool,
}

/// An API group version that is registered, but did not say which types it serves.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedStale {
    group: Name,
    version: Name,
    server_agrees: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SavedFilter {
    All,
    Name(Name),
    Labels(String),
    Field(Name, Name),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SavedOutcome {
    Complete(Vec<Name>),
    Partial(Vec<Name>),
    Failed(Failure),
}

/// Whether one of this program's own records belongs to a saved snapshot, and not to a report or a
/// journal.
pub fn is_record(value: &Value) -> bool {
    !matches!(
        value.text("/kind"),
        "Report" | "Journal" | "Approval" | "Backup" | "Missing" | "Step" | "Result"
    )
}
