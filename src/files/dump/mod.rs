//! A snapshot made from files of objects. They carry no discovery and no proof of being complete.

mod clock;
mod identity;
mod served;
mod untyped;
mod workers;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use foldhash::fast::RandomState;
use serde_json::Value;

use self::clock::Times;
use self::workers::Workers;
use super::saved::{self, Saved};
use super::{FileReader, ReadPurpose, Receiver};
use crate::api::{Body, Depth, Json, Labels, Name, Obj, Object, Origin, OwnerRef, Resource, Time};
use crate::model::KEPT;
use crate::snapshot::{Filter, KeptOfType, Query, ReadOutcome, Snapshot, Source};
use crate::text::{count, some_of};

/// Reads a saved snapshot, or any files of objects. `namespace` is where objects that name none
/// are.
pub fn load(paths: &[PathBuf], namespace: Option<&str>) -> anyhow::Result<Snapshot> {
    let mut content = Content {
        dump: Dump::new(Time::of_this_machine()),
        saved: Saved::default(),
    };
    let mut reader = FileReader::new(ReadPurpose::Dump, &mut content);
    reader.read_paths(paths)?;
    let FileReader {
        skipped, written, ..
    } = reader;
    let Content { mut dump, saved } = content;
    dump.await_workers();
    if let Some(snapshot) = saved.finish()? {
        if !dump.objects.is_empty() {
            bail!(
                "a saved snapshot cannot be combined with other files; give --from one or the other"
            );
        }
        return Ok(snapshot);
    }
    let skipped = skipped
        .iter()
        .map(|file| format!("passed over {}: {}", file.file, file.reason));
    if dump.objects.is_empty() {
        let reason = skipped
            .chain(dump.losses())
            .next()
            .map(|reason| format!("; {reason}"))
            .unwrap_or_default();
        bail!(
            "--from found no Kubernetes objects in {}{reason}",
            super::describe(paths)
        );
    }
    let written = written.and_then(|time| jiff::Timestamp::try_from(time).ok());
    let written = written.map_or(dump.clock, |time| {
        Time::from_unix(time.as_second()).min(dump.clock)
    });
    let mut snapshot = dump.finish(namespace, written);
    snapshot.notes.splice(..0, skipped);
    Ok(snapshot)
}

struct Content {
    dump: Dump,
    saved: Saved,
}

/// Starts the `apiVersion` of what this program writes.
const OWN_GROUP: &str = "why-stuck/";

impl Receiver for Content {
    fn object(&mut self, value: Value, origin: Origin) -> anyhow::Result<()> {
        if !value.text("/apiVersion").starts_with(OWN_GROUP) {
            self.dump.add(&value, Some(origin));
        } else if saved::is_record(&value) {
            self.saved.add(value).with_context(|| origin.to_string())?;
        } else if matches!(value.text("/kind"), "Backup" | "Step") {
            // A journal holds the objects as they were before the run, and before each write.
            self.dump.add(value.at("/object"), Some(origin));
        }
        Ok(())
    }

    fn takes_text(&mut self, api_version: &str, kind: &str, json: &str, origin: Origin) -> bool {
        if api_version.starts_with(OWN_GROUP) {
            return false;
        }
        let kept = self.dump.stated_type(api_version, kind);
        self.dump
            .workers
            .add(kept, json, origin)
            .into_iter()
            .for_each(|reading| self.dump.keep(reading));
        true
    }
}

type Types = HashMap<(Name, Name), Arc<KeptOfType<'static>>, RandomState>;

pub struct Dump {
    clock: Time,
    /// Stand-ins by `apiVersion` and `kind`, until all CRDs have been seen.
    stated: Types,
    inferred: Types,
    workers: Workers,
    objects: Vec<Obj>,
    /// Siblings have the same labels, owners and body, which a large dump cannot afford to keep for
    /// each.
    labels: HashSet<Labels, RandomState>,
    owners: HashSet<Arc<[OwnerRef]>, RandomState>,
    bodies: HashSet<Arc<Body>, RandomState>,
    times: Times,
    lost: BTreeMap<Unreadable, Vec<Origin>>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every reading is an object"
)]
enum DumpItem {
    Object(Object, Times),
    Lost(Unreadable, Option<Origin>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Unreadable {
    #[strum(to_string = "has no name")]
    Nameless,
    #[strum(to_string = "does not show its kind")]
    Untyped,
    #[strum(to_string = "is not valid JSON")]
    Unparsable,
}

impl DumpItem {
    fn of(kept: &KeptOfType<'_>, value: &Value, origin: Option<Origin>) -> Self {
        match kept.object(value) {
            Some(object) => {
                let times = Times::of(&object, value);
                Self::Object(Object { origin, ..object }, times)
            }
            None => Self::Lost(
                Unreadable::Nameless,
                origin.filter(|_| value.at("/metadata").is_object()),
            ),
        }
    }
}

impl Dump {
    pub fn new(clock: Time) -> Self {
        Self {
            clock,
            stated: Types::default(),
            inferred: Types::default(),
            workers: Workers::default(),
            objects: Vec::new(),
            labels: HashSet::default(),
            owners: HashSet::default(),
            bodies: HashSet::default(),
            times: Times::default(),
            lost: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, value: &Value, origin: Option<Origin>) {
        // Of two readings of one object, the later counts.
        self.await_workers();
        let kept = match value.some_text("/apiVersion").zip(value.some_text("/kind")) {
            Some((api_version, kind)) => Some(self.stated_type(api_version, kind)),
            None => self.inferred_type(value, origin.as_ref().map_or("", |origin| &origin.file)),
        };
        self.keep(match kept {
            Some(kept) => DumpItem::of(&kept, value, origin),
            None => DumpItem::Lost(Unreadable::Untyped, origin),
        });
    }

    fn stated_type(&mut self, api_version: &str, kind: &str) -> Arc<KeptOfType<'static>> {
        let guess = || {
            KEPT.of_type(Resource::guessed(api_version, kind, true))
                .into()
        };
        self.stated
            .entry((api_version.into(), kind.into()))
            .or_insert_with(guess)
            .clone()
    }

    fn inferred_type(&mut self, value: &Value, file: &str) -> Option<Arc<KeptOfType<'static>>> {
        let resource = untyped::type_of(value, file)?;
        let key = (resource.api_version().into(), resource.kind.clone());
        Some(
            self.inferred
                .entry(key)
                .or_insert_with(|| KEPT.of_type(resource).into())
                .clone(),
        )
    }

    fn await_workers(&mut self) {
        self.workers
            .finish()
            .into_iter()
            .for_each(|reading| self.keep(reading));
    }

    fn keep(&mut self, reading: DumpItem) {
        match reading {
            DumpItem::Object(mut object, times) => {
                share(&mut self.labels, &mut object.labels);
                share(&mut self.owners, &mut object.owners);
                object
                    .body
                    .iter_mut()
                    .for_each(|body| share(&mut self.bodies, body));
                self.times.include(times, self.clock);
                self.objects.push(object.into());
            }
            DumpItem::Lost(loss, Some(origin)) => self.lost.entry(loss).or_default().push(origin),
            DumpItem::Lost(_, None) => {}
        }
    }

    fn losses(&self) -> impl Iterator<Item = String> {
        self.lost
            .iter()
            .map(|(loss, origins)| format!("passed over what {loss}, at {}", some_of(origins, 3)))
    }

    pub fn finish(self, namespace: Option<&str>, written: Time) -> Snapshot {
        let mut notes: Vec<String> = self.losses().collect();
        let Self {
            mut objects,
            stated,
            inferred,
            times,
            labels,
            owners,
            bodies,
            ..
        } = self;
        drop((labels, owners, bodies));
        let resources = |types: Types| types.values().map(|kept| kept.resource.clone()).collect();
        let discovery = Arc::new(served::discovery(
            &objects,
            resources(stated),
            resources(inferred),
        ));
        for object in objects.iter_mut().map(Arc::make_mut) {
            let (guess, in_group) = (&object.resource, discovery.in_group(&object.resource.group));
            let by_kind = in_group.iter().find(|resource| resource.kind == guess.kind);
            let resource = by_kind
                .or_else(|| discovery.by_plural(&guess.group, &guess.plural))
                .unwrap_or(guess)
                .clone();
            let home = || {
                object
                    .namespace
                    .take()
                    .unwrap_or_else(|| namespace.unwrap_or("default").into())
            };
            object.namespace = resource.namespaced.then(home);
            if object.known_uid().is_none() {
                object.uid = Object::named(&resource, object.namespace(), &object.name).uid;
            }
            object.resource = resource;
        }
        if let scrubbed @ 1.. = identity::replace_scrubbed_uids(&mut objects) {
            notes.push(format!(
                "{} share a UID, so their owners were matched by name",
                count(scrubbed, "object")
            ));
        }
        identity::link_by_name(&mut objects);

        let (now, evidence) = times.taken(written);
        if objects.iter().any(|object| object.deletion.is_some()) {
            notes.push(format!("ages count up to {now}, {evidence}"));
        }
        let mut snapshot = Snapshot::new(Source::Dump, discovery, now);
        snapshot.notes = notes;
        snapshot.reserve(objects.len());
        let mut listed: HashMap<Arc<Resource>, Vec<Name>, RandomState> = HashMap::default();
        for object in objects {
            listed
                .entry(object.resource.clone())
                .or_default()
                .push(snapshot.keep(object));
        }
        for (resource, uids) in listed {
            snapshot.set_outcome(
                Query::new(&resource, None, Filter::All),
                Depth::Full,
                ReadOutcome::Partial(uids),
            );
        }
        snapshot
    }
}

fn share<T: Clone + Eq + Hash>(known: &mut HashSet<T, RandomState>, value: &mut T) {
    match known.get(value) {
        Some(equal) => value.clone_from(equal),
        None => drop(known.insert(value.clone())),
    }
}
