//! Rebuilds a snapshot from the records of a `--save` file, in the current format or an older one.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::{
    FORMAT, FleetMember, Loaded, SavedFilter, SavedOutcome, SavedRecord, SavedStale, SavedType,
};
use crate::api::{
    Depth, Discovery, Json, Name, Object, Origin, Resource, StaleApi, Time, split_api_version,
};
use crate::snapshot::{
    Destination, DryRunProbe, Filter, OtherCluster, Query, ReadOutcome, Snapshot, Source,
    mask_credentials,
};

/// Rebuilds a snapshot from its records, in the order of the file.
#[derive(Default)]
pub struct SnapshotReader {
    /// Set once a `Fleet` record has been read, with the members that have ended.
    fleet: Option<Vec<FleetMember>>,
    /// The snapshot whose records are being read.
    open: Option<Snapshot>,
    /// While that is the snapshot of a cluster into which a deletion was followed: the first
    /// cluster's snapshot, and the destination and context that lead from there.
    outer: Option<(Snapshot, Destination, Name)>,
    ended: Option<Loaded>,
}

impl SnapshotReader {
    pub fn add(&mut self, mut value: Value) -> anyhow::Result<()> {
        if let Some(format) = value
            .number("/format")
            .filter(|format| !(1..=FORMAT).contains(format))
        {
            bail!("this snapshot has format {format}, which needs a newer kubectl why-stuck");
        }
        ensure!(
            self.ended.is_none(),
            "--from takes one saved snapshot at a time"
        );
        // Format 1 did not mask the credentials in logs, Events, statuses and errors.
        for quoted in ["/lines", "/object/message", "/object/status", "/failure"] {
            if let Some(text) = value.pointer_mut(quoted) {
                mask_credentials(text);
            }
        }
        let record: SavedRecord =
            serde_json::from_value(value).context("this is not a record of a saved snapshot")?;
        match (self.open.take(), record) {
            (None, SavedRecord::Fleet { .. }) if self.fleet.is_none() && self.outer.is_none() => {
                self.fleet = Some(Vec::new());
            }
            (None, SavedRecord::Unanswered { context, reason })
                if let Some(fleet) = &mut self.fleet =>
            {
                fleet.push(FleetMember {
                    context,
                    snapshot: Err(reason),
                });
            }
            (None, SavedRecord::End {}) if self.fleet.is_some() && self.outer.is_none() => {
                self.ended = self.fleet.take().map(Loaded::Fleet);
            }
            (None, record) => self.open = Some(from_header(record)?),
            (Some(snapshot), SavedRecord::End {}) => self.end(snapshot)?,
            (
                Some(mut snapshot),
                SavedRecord::OtherCluster {
                    namespace,
                    name,
                    is_reference,
                    context,
                    failure,
                    read,
                },
            ) => {
                let destination = Destination {
                    namespace,
                    name,
                    is_reference,
                };
                let other = match (context, failure) {
                    (Some(context), _) if read => {
                        ensure!(
                            self.outer.is_none(),
                            "a deletion is followed into one cluster at most"
                        );
                        self.outer = Some((snapshot, destination, context));
                        return Ok(());
                    }
                    (Some(context), Some(failure)) => OtherCluster::Unreachable(context, failure),
                    (Some(context), None) => OtherCluster::NotDialled(context),
                    (None, _) => OtherCluster::This,
                };
                snapshot.other_clusters.insert(destination, other);
                self.open = Some(snapshot);
            }
            (Some(mut snapshot), record) => {
                restore(&mut snapshot, record)?;
                self.open = Some(snapshot);
            }
        }
        Ok(())
    }

    fn end(&mut self, snapshot: Snapshot) -> anyhow::Result<()> {
        if let Some((mut first, destination, context)) = self.outer.take() {
            first
                .other_clusters
                .insert(destination, OtherCluster::Read(context, snapshot.into()));
            self.open = Some(first);
        } else if let Some(fleet) = &mut self.fleet {
            let context = snapshot
                .provenance
                .as_ref()
                .and_then(|taken| taken.context.clone());
            let context = context.context("a snapshot of a fleet names no context")?;
            fleet.push(FleetMember {
                context,
                snapshot: Ok(snapshot),
            });
        } else {
            self.ended = Some(Loaded::One(snapshot.into()));
        }
        Ok(())
    }

    /// `None` if the files had no record of a snapshot.
    pub fn finish(self) -> anyhow::Result<Option<Loaded>> {
        ensure!(
            self.open.is_none() && self.outer.is_none() && self.fleet.is_none(),
            "the saved snapshot is cut short: its last line is missing"
        );
        Ok(self.ended)
    }
}

/// The snapshot that the first line describes, still without objects.
fn from_header(record: SavedRecord) -> anyhow::Result<Snapshot> {
    let SavedRecord::Snapshot {
        time,
        taken,
        minor,
        complete,
        default_namespace,
        notes,
        fetched,
        types,
        stale,
        kept,
        format: _,
    } = record
    else {
        bail!("the snapshot's first line is missing");
    };
    let types = types.into_iter().map(resource).collect();
    let stale = stale.into_iter().map(stale_api).collect();
    let discovery = Discovery::new(types, stale, complete, minor);
    let now = Time::parse(&time).context("the snapshot's time is unreadable")?;
    let source = if complete {
        Source::Saved
    } else {
        Source::Dump
    };
    let mut snapshot = Snapshot::new(source, Arc::new(discovery), now);
    snapshot.default_namespace = default_namespace;
    snapshot.notes = notes;
    snapshot.fetched = fetched;
    snapshot.kept = Some(kept);
    snapshot.provenance = taken;
    Ok(snapshot)
}

fn stale_api(saved: SavedStale) -> StaleApi {
    StaleApi {
        group: saved.group,
        version: saved.version,
        server_agrees: saved.server_agrees,
    }
}

fn resource(saved: SavedType) -> Resource {
    let (group, version) = split_api_version(&saved.api_version);
    Resource {
        group: group.into(),
        version: version.into(),
        plural: saved.plural,
        singular: saved.singular,
        kind: saved.kind,
        namespaced: saved.namespaced,
        short_names: saved.short_names,
        categories: saved.categories,
        listable: saved.listable,
        deletable: saved.deletable,
    }
}

/// Adds one record from the middle of the file to the snapshot.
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
                line: line.try_into().ok(),
            });
            let object = object.with_size(bytes.unwrap_or(0) as usize);
            snapshot.keep(Object { origin, ..object }.into());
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
        } => {
            snapshot.logs.insert(log, failure.map_or(Ok(lines), Err));
        }
        SavedRecord::Release {
            holder,
            record,
            failure,
        } => {
            snapshot
                .releases
                .insert(holder, failure.map_or(Ok(record), Err));
        }
        SavedRecord::Snapshot { .. }
        | SavedRecord::Fleet { .. }
        | SavedRecord::Unanswered { .. }
        | SavedRecord::OtherCluster { .. }
        | SavedRecord::End {} => {
            bail!("a second snapshot starts before the first one has ended")
        }
    }
    Ok(())
}

/// The object with every field that the file has, even one that this version of the program would
/// not keep.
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
