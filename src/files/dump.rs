//! A snapshot made from files of objects. They carry no discovery and no proof of being complete.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use serde_json::Value;

use super::Purpose;
use super::saved::{self, Saved};
use crate::api::{
    Body, Depth, Discovery, Json, Labels, Name, Obj, Object, Origin, OwnerRef, Resource, Time, Type, built_in_resources,
};
use crate::model::KEPT;
use crate::snapshot::{Filter, Query, ReadOutcome, Snapshot, Source};
use crate::text::some_of;

/// Reads a saved snapshot, or any files of objects. `namespace` is where objects that name none are.
pub fn load(paths: &[PathBuf], namespace: Option<&str>) -> anyhow::Result<Snapshot> {
    let mut dump = Dump::default();
    let mut saved = Saved::default();
    let skipped = super::read_objects(paths, Purpose::Dump, &mut |value, origin| {
        if saved::is_record(&value) {
            return saved.add(value).with_context(|| origin.to_string());
        }
        // A journal's steps hold the objects as they were before each write.
        let is_step = value.text("/apiVersion").starts_with("why-stuck/") && value.text("/kind") == "Step";
        dump.add(if is_step { value.at("/object") } else { &value }, Some(origin));
        Ok(())
    })?;
    if let Some(snapshot) = saved.finish()? {
        if !dump.objects.is_empty() {
            bail!("a saved snapshot cannot be combined with other files; give --from one or the other");
        }
        return Ok(snapshot);
    }
    if dump.objects.is_empty() {
        bail!("--from found no Kubernetes objects in {}", super::describe(paths));
    }
    let mut snapshot = dump.finish(namespace, Time::of_this_machine());
    snapshot.notes.extend(skipped.iter().map(|file| format!("passed over {}: {}", file.file, file.reason)));
    Ok(snapshot)
}

#[derive(Default)]
pub struct Dump {
    /// Stand-ins, until all CRDs have been seen.
    guesses: HashMap<(String, String), Arc<Resource>>,
    objects: Vec<Obj>,
    /// Siblings have the same labels, owners and body, which a large dump cannot afford to keep for each.
    labels: HashSet<Labels>,
    owners: HashSet<Arc<[OwnerRef]>>,
    bodies: HashSet<Arc<Body>>,
    nameless: Vec<Origin>,
}

impl Dump {
    pub fn add(&mut self, value: &Value, origin: Option<Origin>) {
        let (api_version, kind) = (value.text("/apiVersion"), value.text("/kind"));
        let guess = self.guesses.entry((api_version.to_owned(), kind.to_owned()));
        let resource = guess.or_insert_with(|| Arc::new(Resource::guessed(api_version, kind, true)));
        if let Some(object) = KEPT.object(resource, value, Depth::Full) {
            let (labels, owners) = (shared(&mut self.labels, &object.labels), shared(&mut self.owners, &object.owners));
            let body = object.body.as_ref().map(|body| shared(&mut self.bodies, body));
            self.objects.push(Arc::new(Object { origin, labels, owners, body, ..object }));
        } else if value.at("/metadata").is_object() {
            self.nameless.extend(origin);
        }
    }

    pub fn finish(self, namespace: Option<&str>, clock: Time) -> Snapshot {
        let discovery = Arc::new(self.discovery());
        // A dump may be days old. Its freshest heartbeat says when it was taken.
        let leases = self.objects.iter().filter(|object| object.is(Type::LEASE));
        let heartbeat = leases.filter_map(|lease| lease.body().time("/spec/renewTime")).max();
        let latest_change = self
            .objects
            .iter()
            .flat_map(|object| [object.created, object.deletion.filter(|_| !object.is(Type::POD))])
            .flatten()
            .max();
        let taken = heartbeat.filter(|heartbeat| Some(*heartbeat) >= latest_change);
        let now = taken.unwrap_or(clock);

        let mut snapshot = Snapshot::new(Source::Dump, discovery.clone(), now);
        snapshot.notes.push(
            "these files have no discovery: served types are taken to be the built-in ones and those in them"
                .to_owned(),
        );
        snapshot
            .notes
            .extend(taken.map(|taken| format!("ages count up to {taken}, when the freshest Lease was renewed")));
        if !self.nameless.is_empty() {
            snapshot.notes.push(format!("passed over what has no name, at {}", some_of(&self.nameless, 3)));
        }
        let mut listed: HashMap<Arc<Resource>, Vec<Name>> = HashMap::new();
        drop((self.labels, self.owners, self.bodies));
        let mut objects = Vec::new();
        for mut kept in self.objects {
            let object = Arc::make_mut(&mut kept);
            let Some(resource) = discovery.by_kind(&object.resource.api_version(), &object.resource.kind) else {
                continue;
            };
            object.namespace =
                resource.namespaced.then(|| object.namespace.clone().unwrap_or(namespace.unwrap_or("default").into()));
            if object.known_uid().is_none() {
                object.uid = Object::named(resource, object.namespace(), &object.name).uid;
            }
            object.resource = resource.clone();
            objects.push(kept);
        }
        link_manifests(&mut objects);
        for object in objects {
            listed.entry(object.resource.clone()).or_default().push(snapshot.keep(object));
        }
        for (resource, uids) in listed {
            snapshot.set_outcome(Query::new(&resource, None, Filter::All), Depth::Full, ReadOutcome::Partial(uids));
        }
        snapshot
    }

    fn discovery(&self) -> Discovery {
        let mut resources = built_in_resources();
        let mut definitions: Vec<_> = self.objects.iter().filter(|object| object.is(Type::CRD)).collect();
        definitions.sort();
        resources.extend(definitions.into_iter().flat_map(|definition| defined_by(definition)));
        let mut guesses: Vec<&Arc<Resource>> = self.guesses.values().collect();
        guesses.sort_by_key(|guess| (*guess, &guess.kind));
        for guess in guesses {
            let same_kind = |known: &&Resource| known.group == guess.group && known.kind == guess.kind;
            let sibling = resources.iter().find(same_kind).cloned();
            if resources.iter().filter(same_kind).any(|known| known.version == guess.version) {
                continue;
            }
            // An object from a cluster has a UID, and then lacks a namespace only if its type has none.
            let mut instances = self.objects.iter().filter(|object| Arc::ptr_eq(&object.resource, guess));
            let namespaced = instances.any(|object| object.namespace.is_some() || object.known_uid().is_none());
            resources.push(match sibling {
                Some(sibling) => Resource { version: guess.version.clone(), ..sibling },
                None => Resource { namespaced, ..Resource::clone(guess) },
            });
        }
        Discovery::new(resources, Vec::new(), false, None)
    }
}

fn shared<T: Clone + Eq + Hash>(known: &mut HashSet<T>, value: &T) -> T {
    known.get(value).cloned().unwrap_or_else(|| {
        known.insert(value.clone());
        value.clone()
    })
}

/// A manifest has no UID yet, so a reference to one is matched by kind and name.
fn link_manifests(objects: &mut [Obj]) {
    let mut manifests: HashMap<Name, Vec<_>> = HashMap::new();
    for object in objects.iter().filter(|object| object.known_uid().is_none()) {
        manifests.entry(object.name.clone()).or_default().push((
            object.resource.clone(),
            object.namespace.clone(),
            object.uid.clone(),
        ));
    }
    for object in
        objects.iter_mut().filter(|object| object.owners.iter().any(|owner| manifests.contains_key(&owner.name)))
    {
        let home = object.namespace.clone();
        for owner in Arc::make_mut(&mut Arc::make_mut(object).owners) {
            let alike = manifests
                .get(&owner.name)
                .into_iter()
                .flatten()
                .filter(|(resource, ..)| resource.is_spelt_like(&owner.kind));
            if let Some((.., uid)) = alike.max_by_key(|(_, namespace, uid)| (*namespace == home, uid)) {
                owner.uid = uid.clone();
            }
        }
    }
}

fn defined_by(definition: &Object) -> impl Iterator<Item = Resource> {
    let spec = definition.body().at("/spec");
    spec.list("/versions").iter().filter(|version| version.flag("/served")).map(move |version| {
        let api_version = format!("{}/{}", spec.text("/group"), version.text("/name"));
        Resource {
            plural: spec.text("/names/plural").into(),
            short_names: spec.texts("/names/shortNames").map(Name::from).collect(),
            categories: spec.texts("/names/categories").map(Name::from).collect(),
            ..Resource::guessed(&api_version, spec.text("/names/kind"), spec.text("/scope") != "Cluster")
        }
    })
}
