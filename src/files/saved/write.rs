//! Writes a snapshot as the records of a `--save` file. Objects and reads are sorted, so that the
//! same snapshot always gives the same file.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use super::{
    API_VERSION, FORMAT, FORMAT_FOR_ONE_CLUSTER, FleetMember, SavedFilter, SavedLine, SavedOutcome,
    SavedRecord, SavedStale, SavedType,
};
use crate::api::{Depth, Resource, StaleApi};
use crate::files::replace::replace;
use crate::model::KEPT;
use crate::snapshot::{Filter, OtherCluster, Query, ReadOutcome, Snapshot};

/// How a record names a type: `apps/v1/deployments`.
fn type_key(resource: &Resource) -> String {
    format!("{}/{}", resource.api_version(), resource.plural)
}

/// Writes the snapshot to `path`. If that fails, an existing file stays as it was.
pub fn save(snapshot: &Snapshot, path: &Path) -> anyhow::Result<()> {
    replace(path, |out| write_records(snapshot, out))
        .with_context(|| format!("cannot save the snapshot to {}", path.display()))
}

fn write_records(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    let mut write = |record: SavedRecord| write_line(&record, out);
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
                .map(|origin| (origin.file.to_string(), origin.line.map_or(0, usize::from))),
            object: object.to_json(),
        })?;
    }
    let mut queries: Vec<_> = snapshot.queries.values().flatten().collect();
    queries.sort_by_key(|(query, _)| *query);
    for (query, outcomes) in queries {
        for (depth, outcome) in outcomes {
            write(read_record(query, *depth, outcome))?;
        }
    }
    for (probe, outcome) in snapshot.probes.clone() {
        write(SavedRecord::Probe {
            resource: type_key(&probe.resource),
            namespace: probe.namespace,
            name: probe.name,
            attempt: probe.attempt,
            restored: outcome.clone().unwrap_or_default(),
            failure: outcome.err(),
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
    for (to, other) in &snapshot.other_clusters {
        let (context, failure, read) = match other {
            OtherCluster::NoContext => continue,
            OtherCluster::This => (None, None, None),
            OtherCluster::NotDialled(context) => (Some(context), None, None),
            OtherCluster::Unreachable(context, failure) => (Some(context), Some(failure), None),
            OtherCluster::Read(context, snapshot) => (Some(context), None, Some(snapshot)),
        };
        let record = SavedRecord::OtherCluster {
            namespace: to.namespace.clone(),
            name: to.name.clone(),
            is_reference: to.is_reference,
            context: context.cloned(),
            failure: failure.cloned(),
            read: read.is_some(),
        };
        write_line(&record, out)?;
        read.map_or(Ok(()), |snapshot| write_records(snapshot, out))?;
    }

    write_line(&SavedRecord::End {}, out)
}

fn write_line(record: &SavedRecord, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(
        &mut *out,
        &SavedLine {
            api_version: API_VERSION,
            record,
        },
    )?;
    out.write_all(b"\n")
}

/// The file of `--save` for a fleet. Each snapshot is set aside on disk as it comes, so that none
/// has to stay in memory.
pub struct FleetFile(BufWriter<File>);

impl FleetFile {
    pub fn new() -> io::Result<Self> {
        let mut out = BufWriter::new(tempfile::tempfile()?);
        write_line(&SavedRecord::Fleet { format: FORMAT }, &mut out)?;
        Ok(Self(out))
    }

    pub fn add(&mut self, FleetMember { context, snapshot }: &FleetMember) -> io::Result<()> {
        match snapshot {
            Ok(snapshot) => write_records(snapshot, &mut self.0),
            Err(reason) => {
                let (context, reason) = (context.clone(), reason.clone());
                write_line(&SavedRecord::Unanswered { context, reason }, &mut self.0)
            }
        }
    }

    pub fn save(mut self, path: &Path) -> io::Result<()> {
        write_line(&SavedRecord::End {}, &mut self.0)?;
        let mut records = self.0.into_inner()?;
        records.rewind()?;
        replace(path, |out| io::copy(&mut records, out).map(drop))
    }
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
    let saved_stale = |api: &StaleApi| SavedStale {
        group: api.group.clone(),
        version: api.version.clone(),
        server_agrees: api.server_agrees,
    };
    let mut others = snapshot.other_clusters.values();
    let is_alone = others.all(|other| matches!(other, OtherCluster::NoContext));
    SavedRecord::Snapshot {
        format: if is_alone {
            FORMAT_FOR_ONE_CLUSTER
        } else {
            FORMAT
        },
        time: snapshot.now.to_string(),
        taken: snapshot.provenance.clone(),
        minor: snapshot.discovery.minor,
        complete: snapshot.discovery.complete,
        default_namespace: snapshot.default_namespace.clone(),
        notes: snapshot.notes.clone(),
        fetched: snapshot.fetched.clone(),
        types: snapshot.discovery.all().iter().map(saved_type).collect(),
        stale: snapshot.discovery.stale.iter().map(saved_stale).collect(),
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
