//! The file of `--save`: one JSON record a line. Its format is a promise, described in
//! docs/offline.md.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::replace::replace;
use crate::api::release;
use crate::api::{
    Depth, Discovery, Json, Name, Object, Origin, Resource, StaleApi, Time, split_api_version,
};
use crate::model::KEPT;
use crate::snapshot::{
    DryRunProbe, DryRunRequest, Failure, Filter, Log, Provenance, Query, ReadOutcome, Snapshot,
    Source, mask_credentials,
};

const API_VERSION: &str = "why-stuck/v1";
const FORMAT: i64 = 2;

/// Format 1 did not record what it kept. Each line of the file has a type and its fields.
fn kept_by_format_1() -> BTreeSet<String> {
    let lines = include_str!("kept-by-format-1.txt")
        .lines()
        .filter_map(|line| line.split_once(' '));
    lines
        .flat_map(|(bearer, paths)| paths.split(' ').map(move |path| format!("{bearer} {path}")))
        .collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SavedLine<'a> {
    api_version: &'static str,
    #[serde(flatten)]
    record: &'a SavedRecord,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
enum SavedRecord {
    Snapshot {
        format: i64,
        time: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        taken: Option<Provenance>,
        minor: Option<u32>,
        /// False if it was itself made from a dump.
        complete: bool,
        default_namespace: Option<Name>,
        notes: Vec<String>,
        types: Vec<SavedType>,
        stale: Vec<SavedStale>,
        #[serde(default = "kept_by_format_1")]
        kept: BTreeSet<String>,
    },
    Object {
        #[serde(rename = "type")]
        resource: String,
        depth: Depth,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bytes: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        origin: Option<(String, usize)>,
        object: Value,
    },
    Read {
        #[serde(rename = "type")]
        resource: String,
        namespace: Option<Name>,
        filter: SavedFilter,
        depth: Depth,
        outcome: SavedOutcome,
    },
    Probe {
        #[serde(rename = "type")]
        resource: String,
        namespace: Option<Name>,
        name: Option<Name>,
        attempt: DryRunRequest,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        restored: Vec<Name>,
        failure: Option<Failure>,
    },
    Log {
        log: Log,
        lines: Vec<String>,
        failure: Option<Failure>,
    },
    Release {
        /// The UID of the Secret or ConfigMap.
        holder: Name,
        record: Option<release::ReleaseRecord>,
        failure: Option<Failure>,
    },
    /// Shows that the file was not cut short.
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

fn type_key(resource: &Resource) -> String {
    format!("{}/{}", resource.api_version(), resource.plural)
}

pub fn save(snapshot: &Snapshot, path: &Path) -> anyhow::Result<()> {
    replace(path, |out| write_records(snapshot, out))
        .with_context(|| format!("cannot save the snapshot to {}", path.display()))
}

fn write_records(snapshot: &Snapshot, out: &mut dyn Write) -> std::io::Result<()> {
    let mut write = |record: SavedRecord| {
        serde_json::to_writer(
            &mut *out,
            &SavedLine {
                api_version: API_VERSION,
                record: &record,
            },
        )?;
        out.write_all(b"\n")
    };
    write(header(snapshot))?;
    let mut objects: Vec<_> = snapshot.objects().collect();
    objects.sort();
    for object in objects {
        write(SavedRecord::Object {
            resource: type_key(&object.resource),
            depth: object.depth,
            bytes: object.bulk(),
            origin: object
                .origin
                .as_ref()
                .map(|origin| (origin.file.to_string(), origin.line)),
            object: object.to_json(),
        })?;
    }
    let mut queries: Vec<_> = snapshot.queries.values().flatten().collect();
    queries.sort_by_key(|(query, _)| *query);
    for (query, outcomes) in queries {
        outcomes
            .iter()
            .try_for_each(|(depth, outcome)| write(read_record(query, *depth, outcome)))?;
    }
    for (
        DryRunProbe {
            resource,
            namespace,
            name,
            attempt,
        },
        outcome,
    ) in snapshot.probes.clone()
    {
        let (restored, failure) = (outcome.clone().unwrap_or_default(), outcome.err());
        write(SavedRecord::Probe {
            resource: type_key(&resource),
            namespace,
            name,
            attempt,
            restored,
            failure,
        })?;
    }
    for (log, outcome) in snapshot.logs.clone() {
        write(SavedRecord::Log {
            log,
            lines: outcome.clone().unwrap_or_default(),
            failure: outcome.err(),
        })?;
    }
    for (holder, outcome) in snapshot.releases.clone() {
        write(SavedRecord::Release {
            holder,
            record: outcome.clone().unwrap_or_default(),
            failure: outcome.err(),
        })?;
    }
    write(SavedRecord::End {})
}

fn header(snapshot: &Snapshot) -> SavedRecord {
    let saved_type = |resource: &Arc<Resource>| SavedType {
        api_version: resource.api_version(),
        plural: resource.plural.clone(),
        singular: resource.singular.clone(),
        kind: resource.kind.clone(),
        namespaced: resource.namespaced,
        short_names: resource.short_names.clone(),
        categories: resource.categories.clone(),
        listable: resource.listable,
        deletable: resource.deletable,
    };
    let saved_stale = |StaleApi {
                           group,
                           version,
                           server_agrees,
                       }| SavedStale {
        group,
        version,
        server_agrees,
    };
    SavedRecord::Snapshot {
        format: FORMAT,
        time: snapshot.now.to_string(),
        taken: snapshot.provenance.clone(),
        minor: snapshot.discovery.minor,
        complete: snapshot.discovery.complete,
        default_namespace: snapshot.default_namespace.clone(),
        notes: snapshot.notes.clone(),
        types: snapshot.discovery.all().iter().map(saved_type).collect(),
        stale: snapshot
            .discovery
            .stale
            .iter()
            .cloned()
            .map(saved_stale)
            .collect(),
        kept: snapshot.kept.as_ref().unwrap_or(&KEPT.record).clone(),
    }
}

fn read_record(query: &Query, depth: Depth, outcome: &ReadOutcome) -> SavedRecord {
    SavedRecord::Read {
        resource: type_key(&query.resource),
        namespace: query.namespace.clone(),
        filter: match query.filter.clone() {
            Filter::All => SavedFilter::All,
            Filter::Name(name) => SavedFilter::Name(name),
            Filter::Labels(selector) => SavedFilter::Labels(selector.to_string()),
            Filter::Field(path, value) => SavedFilter::Field(path, value),
        },
        depth,
        outcome: match outcome {
            ReadOutcome::Complete(uids) => SavedOutcome::Complete(uids.clone()),
            ReadOutcome::Partial(uids) => SavedOutcome::Partial(uids.clone()),
            ReadOutcome::Failed(failure) => SavedOutcome::Failed(failure.clone()),
        },
    }
}

pub(super) fn is_record(value: &Value) -> bool {
    !matches!(
        value.text("/kind"),
        "Report" | "Journal" | "Approval" | "Backup" | "Missing" | "Step" | "Result"
    )
}

/// A saved snapshot while it is being read.
#[derive(Default)]
pub(super) struct Saved {
    snapshot: Option<Snapshot>,
    ended: bool,
}

impl Saved {
    pub fn add(&mut self, mut value: Value) -> anyhow::Result<()> {
        if let Some(format) = value
            .number("/format")
            .filter(|format| !(1..=FORMAT).contains(format))
        {
            bail!("this snapshot has format {format}, which needs a newer kubectl why-stuck");
        }
        ensure!(!self.ended, "--from takes one saved snapshot at a time");
        // Format 1 was saved with the credentials that it quoted.
        for quoted in ["/lines", "/object/message", "/object/status", "/failure"] {
            value
                .pointer_mut(quoted)
                .into_iter()
                .for_each(mask_credentials);
        }
        let record: SavedRecord =
            serde_json::from_value(value).context("this is not a record of a saved snapshot")?;
        match (&mut self.snapshot, record) {
            (
                None,
                SavedRecord::Snapshot {
                    time,
                    taken,
                    minor,
                    complete,
                    default_namespace,
                    notes,
                    types,
                    stale,
                    kept,
                    ..
                },
            ) => {
                let stale = stale.into_iter().map(
                    |SavedStale {
                         group,
                         version,
                         server_agrees,
                     }| StaleApi {
                        group,
                        version,
                        server_agrees,
                    },
                );
                let discovery = Discovery::new(
                    types.into_iter().map(resource).collect(),
                    stale.collect(),
                    complete,
                    minor,
                );
                let now = Time::parse(&time).context("the snapshot's time is unreadable")?;
                let source = if complete {
                    Source::Saved
                } else {
                    Source::Dump
                };
                let mut snapshot = Snapshot::new(source, Arc::new(discovery), now);
                (snapshot.default_namespace, snapshot.notes, snapshot.kept) =
                    (default_namespace, notes, Some(kept));
                snapshot.provenance = taken;
                self.snapshot = Some(snapshot);
            }
            (None, _) => bail!("the snapshot's first line is missing"),
            (Some(_), SavedRecord::End {}) => self.ended = true,
            (Some(snapshot), record) => restore(snapshot, record)?,
        }
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<Option<Snapshot>> {
        ensure!(
            self.snapshot.is_none() || self.ended,
            "the saved snapshot is cut short: its last line is missing"
        );
        Ok(self.snapshot)
    }
}

fn resource(saved: SavedType) -> Resource {
    let SavedType {
        api_version,
        plural,
        singular,
        kind,
        namespaced,
        short_names,
        categories,
        listable,
        deletable,
    } = saved;
    let (group, version) = split_api_version(&api_version);
    Resource {
        group: group.into(),
        version: version.into(),
        plural,
        singular,
        kind,
        namespaced,
        short_names,
        categories,
        listable,
        deletable,
    }
}

fn restore(snapshot: &mut Snapshot, record: SavedRecord) -> anyhow::Result<()> {
    let discovery = snapshot.discovery.clone();
    let served = |key: &str| {
        let (api_version, plural) = key.rsplit_once('/').unwrap_or_default();
        let (group, version) = split_api_version(api_version);
        let found = discovery
            .in_group(group)
            .iter()
            .find(|resource| resource.version == version && resource.plural == plural);
        found
            .cloned()
            .with_context(|| format!("the type {key:?} is not among the snapshot's types"))
    };
    match record {
        SavedRecord::Object {
            resource,
            depth,
            bytes,
            origin,
            object,
        } => {
            let object =
                as_saved(&served(&resource)?, object, depth).context("an object has no name")?;
            let origin = origin.map(|(file, line)| Origin {
                file: file.into(),
                line,
            });
            snapshot.keep(
                Object {
                    origin,
                    ..object.weighing(bytes.unwrap_or(0) as usize)
                }
                .into(),
            );
        }
        SavedRecord::Read {
            resource,
            namespace,
            filter,
            depth,
            outcome,
        } => {
            let filter = match filter {
                SavedFilter::All => Filter::All,
                SavedFilter::Name(name) => Filter::Name(name),
                SavedFilter::Labels(selector) => {
                    Filter::Labels(selector.parse().map_err(anyhow::Error::msg)?)
                }
                SavedFilter::Field(path, value) => Filter::Field(path, value),
            };
            let outcome = match outcome {
                SavedOutcome::Complete(uids) => ReadOutcome::Complete(uids),
                SavedOutcome::Partial(uids) => ReadOutcome::Partial(uids),
                SavedOutcome::Failed(failure) => ReadOutcome::Failed(failure),
            };
            snapshot.set_outcome(
                Query {
                    resource: served(&resource)?,
                    namespace,
                    filter,
                },
                depth,
                outcome,
            );
        }
        SavedRecord::Probe {
            resource,
            namespace,
            name,
            attempt,
            restored,
            failure,
        } => {
            snapshot.probes.insert(
                DryRunProbe {
                    resource: served(&resource)?,
                    namespace,
                    name,
                    attempt,
                },
                failure.map_or(Ok(restored), Err),
            );
        }
        SavedRecord::Log {
            log,
            lines,
            failure,
        } => drop(snapshot.logs.insert(log, failure.map_or(Ok(lines), Err))),
        SavedRecord::Release {
            holder,
            record,
            failure,
        } => {
            snapshot
                .releases
                .insert(holder, failure.map_or(Ok(record), Err));
        }
        SavedRecord::Snapshot { .. } | SavedRecord::End {} => {
            bail!("the snapshot has a second first line")
        }
    }
    Ok(())
}

/// With all that the file has of it, whether or not this release would keep that.
fn as_saved(resource: &Arc<Resource>, mut saved: Value, depth: Depth) -> Option<Object> {
    let object = Object::from_json(resource, &saved, depth, |_| true)?;
    let body = saved.as_object_mut()?;
    body.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
    Some(if body.is_empty() {
        object
    } else {
        object.with_body(&saved)
    })
}
