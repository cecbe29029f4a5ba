//! Makes a snapshot from a dump: files of objects, such as the output of `kubectl get -o yaml` or a
//! must-gather.
//!
//! A dump lacks things that a cluster would tell, and one file makes up for each:
//! - `served` stands in for API discovery.
//! - `untyped` infers the type of an object that has no `apiVersion` or `kind`.
//! - `identity` links owners and dependents that have no usable UIDs.
//! - `clock` works out when the dump was taken.
//! - `copies` picks the newest copy of an object that is in the dump twice.
//! - `alterations` notices an object that a tool or a person has changed.
//! - `lists` works out what has been fetched already.
//!
//! `workers` parses JSON on other threads. Nothing proves that a dump is complete, so each type is
//! recorded as partly read, and an object that is not in the dump is a gap and never absent.

mod alterations;
mod clock;
mod copies;
mod identity;
mod lists;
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

use self::alterations::{Garbling, HandEdit};
use self::clock::Times;
use self::lists::ListFiles;
use self::workers::Workers;
use super::saved::{self, Loaded, SnapshotReader};
use super::{FileReader, ReadPurpose, Receiver};
use crate::api::{
    Body, Depth, Discovery, Json, Labels, Name, Obj, Object, Origin, OwnerRef, Resource, Time,
};
use crate::model::KEPT;
use crate::snapshot::{Filter, KeptOfType, Query, ReadOutcome, Snapshot, Source};
use crate::text::{count, some_of};

/// Reads the files of `--from`: a saved snapshot, or a dump. A namespaced object that names no
/// namespace is put in `namespace`, or else in `default`.
pub fn load(paths: &[PathBuf], namespace: Option<&str>) -> anyhow::Result<Loaded> {
    let mut receiver = DumpReceiver {
        dump: Dump::new(Time::of_this_machine()),
        saved: SnapshotReader::default(),
    };
    let mut reader = FileReader::new(ReadPurpose::Dump, &mut receiver);
    reader.read_paths(paths)?;
    let FileReader {
        skipped, written, ..
    } = reader;
    let DumpReceiver { mut dump, saved } = receiver;
    dump.await_workers();
    if let Some(loaded) = saved.finish()? {
        if !dump.objects.is_empty() {
            bail!(
                "a saved snapshot cannot be combined with other files; \
                 give --from one or the other"
            );
        }
        return Ok(loaded);
    }
    // To skip this object would be to say that nothing is stuck.
    if let Some((garbling, origin)) = &dump.garbled_deletion {
        bail!("{origin}: this object is being deleted, but {garbling}");
    }
    let skipped = skipped
        .iter()
        .map(|file| format!("skipped {}: {}", file.file, file.reason));
    if dump.objects.is_empty() {
        let reason = skipped
            .chain(dump.unreadable_notes())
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
    Ok(Loaded::One(snapshot.into()))
}

/// Sorts what is read into the records of a saved snapshot and the objects of a dump.
struct DumpReceiver {
    dump: Dump,
    saved: SnapshotReader,
}

/// How the `apiVersion` starts in this program's own files: snapshots, journals and reports.
const OWN_GROUP: &str = "why-stuck/";

impl Receiver for DumpReceiver {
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
        for item in self.dump.workers.add(kept, json, origin) {
            self.dump.keep(item);
        }
        true
    }

    fn list_ends(&mut self, file: &Arc<str>, is_empty: bool) {
        self.dump.lists.add(file, is_empty);
    }
}

/// Each type with the fields that are kept of it, by `apiVersion` and `kind`.
type TypesByKind = HashMap<(Name, Name), Arc<KeptOfType<'static>>, RandomState>;

/// Collects the objects of a dump. `finish` makes the snapshot.
pub struct Dump {
    /// This machine's time.
    clock: Time,
    /// The types that objects name. Their plural and scope are guesses until all CRDs have been
    /// read.
    stated: TypesByKind,
    /// The types that `untyped` inferred for objects that name none.
    inferred: TypesByKind,
    workers: Workers,
    objects: Vec<Obj>,
    /// The Pods of one workload have the same labels, owners and body. These three sets keep one
    /// shared copy of each, which saves much of the memory of a large dump.
    labels: HashSet<Labels, RandomState>,
    owners: HashSet<Arc<[OwnerRef]>, RandomState>,
    bodies: HashSet<Arc<Body>, RandomState>,
    times: Times,
    /// Where objects were skipped, by the reason.
    unreadable: BTreeMap<Unreadable, Vec<Origin>>,
    /// The first object that is being deleted and cannot be understood.
    garbled_deletion: Option<(Garbling, Origin)>,
    edits: BTreeMap<HandEdit, Vec<Origin>>,
    lists: ListFiles,
}

#[expect(clippy::large_enum_variant, reason = "nearly every item is an object")]
/// The result of reading one object.
enum DumpItem {
    Object(Object, Times, Option<HandEdit>),
    GarbledDeletion(Garbling, Origin),
    /// The object is skipped. The report mentions it only if the origin is set.
    Unreadable(Unreadable, Option<Origin>),
}

/// Why an object was skipped.
#[derive(PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Unreadable {
    #[strum(to_string = "has no name")]
    Nameless,
    #[strum(to_string = "does not show its kind")]
    Untyped,
    #[strum(to_string = "is not valid JSON")]
    Unparsable,
    #[strum(to_string = "{0}")]
    Garbled(Garbling),
}

impl DumpItem {
    fn of(kept: &KeptOfType<'_>, value: &Value, origin: Option<Origin>) -> Self {
        if let Some(garbling) = Garbling::of(value).or(Garbling::of_kind(&kept.resource.kind)) {
            return Self::garbled(garbling, value, origin);
        }
        let edit = HandEdit::of(&kept.resource, value);
        let original = edit.and_then(|edit| edit.undo(value));
        match kept.object(original.as_ref().unwrap_or(value)) {
            Some(object) => {
                let times = Times::of(&object, value);
                Self::Object(Object { origin, ..object }, times, edit)
            }
            None => Self::Unreadable(
                Unreadable::Nameless,
                origin.filter(|_| !value.at("/metadata").is_null()),
            ),
        }
    }

    fn garbled(garbling: Garbling, value: &Value, origin: Option<Origin>) -> Self {
        match origin {
            Some(origin) if alterations::seems_deleted(value) => {
                Self::GarbledDeletion(garbling, origin)
            }
            origin => Self::Unreadable(Unreadable::Garbled(garbling), origin),
        }
    }
}

impl Dump {
    pub fn new(clock: Time) -> Self {
        Self {
            clock,
            stated: TypesByKind::default(),
            inferred: TypesByKind::default(),
            workers: Workers::default(),
            objects: Vec::new(),
            labels: HashSet::default(),
            owners: HashSet::default(),
            bodies: HashSet::default(),
            times: Times::default(),
            unreadable: BTreeMap::new(),
            garbled_deletion: None,
            edits: BTreeMap::new(),
            lists: ListFiles::default(),
        }
    }

    /// Adds one parsed object.
    pub fn add(&mut self, value: &Value, origin: Option<Origin>) {
        // Of two copies that are equally new, the later one wins. So the objects that the workers
        // are still parsing must be added first.
        self.await_workers();
        let kept = match value.some_text("/apiVersion").zip(value.some_text("/kind")) {
            Some((api_version, kind)) => Some(self.stated_type(api_version, kind)),
            None => self.inferred_type(value, origin.as_ref().map_or("", |origin| &origin.file)),
        };
        self.keep(match kept {
            Some(kept) => DumpItem::of(&kept, value, origin),
            None => match Garbling::of(value) {
                Some(garbling) => DumpItem::garbled(garbling, value, origin),
                None => DumpItem::Unreadable(Unreadable::Untyped, origin),
            },
        });
    }

    /// As `add`, for a manifest. One that cannot be understood is an error, as it would be for
    /// `kubectl apply`.
    pub fn add_manifest(&mut self, value: &Value, origin: Origin) -> anyhow::Result<()> {
        if let Some(garbling) = Garbling::of(value).or(Garbling::of_kind(value.text("/kind"))) {
            bail!("{origin}: this object {garbling}");
        }
        self.add(value, Some(origin));
        Ok(())
    }

    /// The objects so far. Each has a guessed type, and a namespace only if it named one.
    pub fn objects(&self) -> &[Obj] {
        &self.objects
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
        for item in self.workers.finish() {
            self.keep(item);
        }
    }

    fn keep(&mut self, item: DumpItem) {
        match item {
            DumpItem::Object(mut object, times, edit) => {
                if let Some(edit) = edit {
                    self.edits
                        .entry(edit)
                        .or_default()
                        .extend(object.origin.clone());
                }
                intern(&mut self.labels, &mut object.labels);
                intern(&mut self.owners, &mut object.owners);
                if let Some(body) = &mut object.body {
                    intern(&mut self.bodies, body);
                }
                self.times.include(times, self.clock);
                self.objects.push(object.into());
            }
            DumpItem::GarbledDeletion(garbling, origin) => {
                self.garbled_deletion.get_or_insert((garbling, origin));
            }
            DumpItem::Unreadable(reason, Some(origin)) => {
                self.unreadable.entry(reason).or_default().push(origin)
            }
            DumpItem::Unreadable(_, None) => {}
        }
    }

    fn unreadable_notes(&self) -> impl Iterator<Item = String> {
        self.unreadable.iter().map(|(reason, origins)| {
            format!(
                "skipped each object that {reason}, at {}",
                some_of(origins, 3)
            )
        })
    }

    /// Makes the snapshot. `namespace` is as for `load`, and `written` is when the files were last
    /// modified.
    pub fn finish(self, namespace: Option<&str>, written: Time) -> Snapshot {
        let mut notes: Vec<String> = self.unreadable_notes().collect();
        notes.extend(self.edits.iter().map(|(edit, origins)| {
            format!(
                "the files may have been edited at {}: {edit}",
                some_of(origins, 3)
            )
        }));
        let Self {
            mut objects,
            stated,
            inferred,
            times,
            labels,
            owners,
            bodies,
            lists,
            ..
        } = self;
        drop((labels, owners, bodies));
        let resources =
            |types: TypesByKind| types.values().map(|kept| kept.resource.clone()).collect();
        let discovery = Arc::new(served::discovery(
            &objects,
            resources(stated),
            resources(inferred),
        ));
        for object in objects.iter_mut().map(Arc::make_mut) {
            apply_discovery(object, &discovery, namespace);
        }
        let scrubbed = identity::replace_scrubbed_uids(&mut objects);
        if scrubbed > 0 {
            notes.push(format!(
                "{} share a UID, so their owners were matched by name",
                count(scrubbed, "object")
            ));
        }
        let fetched = lists.fetched(&objects);
        notes.extend(copies::keep_newest(&mut objects));
        identity::link_by_name(&mut objects);

        let (now, evidence) = times.dump_time(written);
        if objects.iter().any(|object| object.deletion.is_some()) {
            notes.push(format!("ages count up to {now}, {evidence}"));
        }
        let mut snapshot = Snapshot::new(Source::Dump, discovery, now);
        snapshot.notes = notes;
        snapshot.fetched = fetched;
        snapshot.reserve(objects.len());
        // Lists that grow would leave their earlier sizes behind in memory.
        let mut counts: HashMap<&Arc<Resource>, usize, RandomState> = HashMap::default();
        for object in &objects {
            *counts.entry(&object.resource).or_default() += 1;
        }
        let mut listed: HashMap<Arc<Resource>, Vec<Name>, RandomState> = counts
            .into_iter()
            .map(|(resource, count)| (resource.clone(), Vec::with_capacity(count)))
            .collect();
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

/// Replaces the guessed type of an object with the served one. That shows whether the object has a
/// namespace, and so what its placeholder UID is, if it needs one.
fn apply_discovery(object: &mut Object, discovery: &Discovery, default_namespace: Option<&str>) {
    let guess = &object.resource;
    let resource = discovery
        .in_group(&guess.group)
        .iter()
        .find(|resource| resource.kind.eq_ignore_ascii_case(&guess.kind))
        .or_else(|| discovery.by_plural(&guess.group, &guess.plural))
        .unwrap_or(guess)
        .clone();
    if !resource.namespaced {
        object.namespace = None;
    } else if object.namespace.is_none() {
        object.namespace = Some(default_namespace.unwrap_or("default").into());
    }
    if object.known_uid().is_none() {
        object.uid = Object::named(&resource, object.namespace(), &object.name).uid;
    }
    object.resource = resource;
}

/// Replaces `value` with the equal one in `known`, so that both share their memory. Adds `value` to
/// `known` if there is none.
fn intern<T: Clone + Eq + Hash>(known: &mut HashSet<T, RandomState>, value: &mut T) {
    match known.get(value) {
        Some(equal) => value.clone_from(equal),
        None => {
            known.insert(value.clone());
        }
    }
}
