//! `--after`: the manifests before and after a change.
//!
//! Every tool applies a change before it prunes. If a change removes a PVC, and takes that volume
//! out of the Deployment `web`, then today's Pods of `web` are gone by the time that it matters. So
//! the snapshot is first made to show all that the change adds and alters.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::targets::is_in_crds_folder;
use crate::api::release::HOOK;
use crate::api::storage_class::is_storage_class;
use crate::api::{Depth, Discovery, Name, Obj, Object, OwnerRef, Type};
use crate::snapshot::Snapshot;

/// The objects of both sets of manifests, each with the Pods that it would have. They have a
/// namespace only if their manifest names one.
pub struct Revision {
    pub before: Vec<Obj>,
    pub after: Vec<Obj>,
    /// Whether `helm upgrade` makes the change.
    pub is_upgrade: bool,
}

/// A group, a kind, a namespace and a name, by which every tool matches an object to a manifest.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ObjectKey(Name, Name, Option<Name>, Name);

impl ObjectKey {
    /// `namespace` is for an object that names none.
    pub fn of(object: &Object, discovery: &Discovery, namespace: &str) -> Self {
        let resource = &object.resource;
        let served = discovery
            .in_group(&resource.group)
            .iter()
            .find(|it| it.kind == resource.kind);
        let namespace = served
            .is_none_or(|served| served.namespaced)
            .then(|| object.namespace().unwrap_or(namespace).into());
        Self(
            resource.group.clone(),
            resource.kind.clone(),
            namespace,
            object.name.clone(),
        )
    }

    /// The key of the assumed Pod that stands for this real one, going by its controller's name.
    fn of_assumed_pod(pod: &Object) -> Option<Self> {
        let owner = pod.controller().filter(|_| pod.is(Type::POD))?;
        let workload = match (owner.kind.as_str(), owner.name.rsplit_once('-')) {
            ("ReplicaSet", Some((deployment, _))) => deployment,
            _ => &owner.name,
        };
        let (group, kind) = (Name::default(), pod.resource.kind.clone());
        Some(Self(
            group,
            kind,
            pod.namespace.clone(),
            format!("{workload}-*").into(),
        ))
    }
}

impl Revision {
    /// What the manifests have after the change.
    pub fn staying(&self, discovery: &Discovery, namespace: &str) -> HashSet<ObjectKey> {
        let key_of = |object: &Obj| ObjectKey::of(object, discovery, namespace);
        // Helm deletes an object that leaves the release, even for `crds/` or to become a hook.
        let released = self
            .before
            .iter()
            .filter(|it| self.is_upgrade && is_in_release(it));
        let released: HashSet<ObjectKey> = released.map(key_of).collect();
        let stays = |it: &&Obj| {
            !it.is_assumed_pod() && (is_in_release(it) || !released.contains(&key_of(it)))
        };
        self.after.iter().filter(stays).map(key_of).collect()
    }

    /// Makes the snapshot show what the change adds and alters. A second call changes nothing.
    pub fn apply(&self, snapshot: &mut Snapshot, namespace: &str) {
        let discovery = snapshot.discovery.clone();
        let key_of = |object: &Object| ObjectKey::of(object, &discovery, namespace);
        let [before, mut after]: [HashMap<ObjectKey, &Obj>; 2] =
            [&self.before, &self.after].map(|objects| {
                // A volume keeps the policy that its class had when the volume was made.
                let applied = objects.iter().filter(|object| !is_storage_class(object));
                applied.map(|object| (key_of(object), object)).collect()
            });

        let staying = self.staying(&discovery, namespace);
        after.retain(|key, object| object.is_assumed_pod() || staying.contains(key));

        let mut existing = HashSet::default();
        for object in snapshot.objects().cloned().collect::<Vec<_>>() {
            let of_workload = ObjectKey::of_assumed_pod(&object);
            let is_of_workload = of_workload.is_some();
            let key = of_workload.unwrap_or_else(|| key_of(&object));
            match (before.get(&key), after.get(&key)) {
                // This one is left from an earlier call, and is added again if it is still new.
                (None, Some(_)) if object.is_manifest() => {
                    snapshot.remove(&object);
                    continue;
                }
                (old, Some(new)) if old.is_none_or(|old| differ(old, new)) => {
                    snapshot.amend(revised(&object, old.copied(), new));
                }
                // Its workload stays, and is scaled to 0.
                (Some(old), None)
                    if is_of_workload
                        && workload_key(old, &key).is_some_and(|it| after.contains_key(&it)) =>
                {
                    snapshot.remove(&object);
                }
                _ => {}
            }
            existing.insert(key);
        }

        for (key, new) in &after {
            if !before.contains_key(key)
                && !existing.contains(key)
                && let Some(object) = as_created(new, &discovery, namespace)
            {
                snapshot.insert(&object);
            }
        }
    }
}

/// Whether Helm has the manifest in its record of the release.
fn is_in_release(manifest: &Object) -> bool {
    let is_crd_file = manifest
        .origin
        .as_ref()
        .is_some_and(|it| is_in_crds_folder(&it.file));
    !is_crd_file && manifest.annotation(HOOK).is_none()
}

/// The key of an assumed Pod's workload, given the Pod's own key.
fn workload_key(pod: &Object, key: &ObjectKey) -> Option<ObjectKey> {
    let owner = pod.controller()?;
    let (group, _) = crate::api::split_api_version(&owner.api_version);
    Some(ObjectKey(
        group.into(),
        owner.kind.clone(),
        key.2.clone(),
        owner.name.clone(),
    ))
}

fn differ(old: &Object, new: &Object) -> bool {
    (&old.body, &old.labels, &old.annotations) != (&new.body, &new.labels, &new.annotations)
}

/// The object once the change from `old` to `new` is applied to it.
fn revised(object: &Obj, old: Option<&Obj>, new: &Obj) -> Obj {
    let mut merged = object.to_json();
    merge(
        &mut merged,
        &old.map(|old| old.to_json()).unwrap_or_default(),
        &new.to_json(),
    );
    let mut revised = Object::clone(object);
    if let Some(read) = Object::from_json(&object.resource, &merged, object.depth, |_| true) {
        (revised.labels, revised.annotations) = (read.labels, read.annotations);
    }
    if let Some(fields) = merged
        .as_object_mut()
        .filter(|_| object.depth == Depth::Full)
    {
        fields.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
        revised = revised.with_body(&merged);
    }
    revised.into()
}

/// A three-way merge, as `kubectl apply` makes it, except that a list is replaced whole.
fn merge(current: &mut Value, old: &Value, new: &Value) {
    match (current, new) {
        _ if old == new => {}
        (Value::Object(fields), Value::Object(new_fields)) => {
            fields.retain(|key, _| new_fields.contains_key(key) || old.get(key).is_none());
            for (key, new_field) in new_fields {
                merge(
                    fields.entry(key).or_insert(Value::Null),
                    &old[key],
                    new_field,
                );
            }
        }
        (current, _) => current.clone_from(new),
    }
}

/// A new object with its served type and its namespace. `None` if the change brings its type too.
fn as_created(manifest: &Object, discovery: &Discovery, namespace: &str) -> Option<Obj> {
    let namespace = Some(manifest.namespace().unwrap_or(namespace));
    let named = |api_version: &str, kind: &str, name: &str| {
        Some(Object::named(
            discovery.by_kind(api_version, kind)?,
            namespace,
            name,
        ))
    };
    let with_uid = |owner: &OwnerRef| {
        let uid = named(&owner.api_version, &owner.kind, &owner.name)?.uid;
        Some(OwnerRef {
            uid,
            ..owner.clone()
        })
    };
    let own = named(
        &manifest.resource.api_version(),
        &manifest.resource.kind,
        &manifest.name,
    )?;
    let created = Object {
        resource: own.resource,
        namespace: own.namespace,
        uid: own.uid,
        owners: manifest.owners.iter().filter_map(with_uid).collect(),
        ..manifest.clone()
    };
    Some(created.into())
}
