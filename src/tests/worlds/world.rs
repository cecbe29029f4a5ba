//! A cluster's objects, and the requests that its API server takes.

use std::collections::{BTreeMap, BTreeSet};

use super::controller::Controller;
use super::fields::*;
use crate::change::PropagationPolicy;
use crate::tests::builder::*;

pub const ORPHAN: &str = "orphan";

#[derive(Clone, Default)]
pub struct World {
    /// By UID.
    objects: BTreeMap<String, Manifest>,
    pub controllers: Vec<Controller>,
    /// The Pod that each ReplicaSet makes when it has none.
    pub pod_templates: Vec<Manifest>,
    /// What a GitOps loop makes anew, once, when it finds it gone.
    pub in_git: Vec<Manifest>,
    /// In seconds after [`NOW`].
    pub clock: i64,
    /// The UIDs of the volumes whose disk is gone.
    pub destroyed: BTreeSet<String>,
    pub story: Vec<String>,
    serial: u32,
}

/// How far an object's deletion has come. There is no way back from either step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Live,
    Terminating,
    Gone,
}

impl World {
    pub fn objects(&self) -> impl Iterator<Item = &Manifest> {
        self.objects.values()
    }

    pub fn of_kind<'w>(&'w self, kind: &'w str) -> impl Iterator<Item = &'w Manifest> {
        self.objects().filter(move |object| object.kind() == kind)
    }

    pub fn get(&self, uid: &str) -> Option<&Manifest> {
        self.objects.get(uid)
    }

    pub fn fate(&self, uid: &str) -> Fate {
        self.get(uid).map_or(Fate::Gone, |it| {
            if it.is_terminating() {
                Fate::Terminating
            } else {
                Fate::Live
            }
        })
    }

    pub fn helm_record(&self) -> Option<&Manifest> {
        self.objects()
            .find(|object| object.label("owner") == Some("helm"))
    }

    pub fn now(&self) -> String {
        ago(-self.clock)
    }

    pub fn tell(&mut self, line: impl Into<String>) {
        self.story.push(line.into());
    }

    /// A name that nothing has had yet.
    pub fn fresh_name(&mut self, stem: &str) -> String {
        self.serial += 1;
        format!("{stem}-{}", self.serial)
    }

    pub fn add(&mut self, objects: impl IntoIterator<Item = Manifest>) {
        self.objects.extend(
            objects
                .into_iter()
                .map(|object| (object.uid().to_owned(), object)),
        );
    }

    /// Nothing can be made in a namespace, or of a CRD, that is being deleted.
    pub fn admits(&self, object: &Manifest) -> bool {
        let is_served = !matches!(object.kind(), "Widget" | "Gadget")
            || self
                .of_kind(CRD)
                .any(|crd| object.is_instance_of(crd) && !crd.is_terminating());
        is_served
            && (object.home().is_empty()
                || self.fate(&format!("Namespace..{}", object.home())) == Fate::Live)
    }

    /// Adds the object under a UID that nothing has had yet.
    pub fn create(&mut self, object: Manifest, by: &str) {
        let uid = self.fresh_name(object.uid());
        let object = object
            .set("/metadata/uid", uid)
            .set("/metadata/creationTimestamp", self.now());
        self.tell(format!("{by} makes {}", object.describe()));
        self.add(object);
    }

    /// An object that is Terminating goes with the edit that leaves nothing to hold it. A Pod waits
    /// for its kubelet.
    pub fn edit(&mut self, uid: &str, change: impl FnOnce(Manifest) -> Manifest) {
        let Some(object) = self.objects.remove(uid).map(change) else {
            return;
        };
        let is_stopping = object.0["metadata"]["deletionGracePeriodSeconds"]
            .as_i64()
            .is_some_and(|grace| grace > 0);
        if !object.is_terminating() || is_stopping || object.finalizers().next().is_some() {
            return self.add(object);
        }
        self.tell(format!("{uid} is gone"));
        if object.text(RECLAIM_POLICY) == "Delete"
            && object.bound_to().is_some_and(|it| self.get(it).is_none())
        {
            self.destroyed.insert(uid.to_owned());
        }
    }

    pub fn delete(&mut self, uid: &str, policy: PropagationPolicy, by: &str) {
        if self.fate(uid) != Fate::Live {
            return;
        }
        self.tell(format!("{by} deletes {uid} ({policy})"));
        let clock = self.clock;
        self.edit(uid, |object| {
            let object = match policy {
                // The first delete of a CRD takes no policy.
                _ if object.kind() == CRD => object.held_by(CRD_CLEANUP),
                PropagationPolicy::Background => object,
                PropagationPolicy::Foreground => object.held_by(FOREGROUND),
                PropagationPolicy::Orphan => object.held_by(ORPHAN),
            };
            let is_namespace = object.kind() == "Namespace";
            if is_namespace {
                object.set("/status/phase", "Terminating")
            } else {
                object
            }
            .deleted_ago(-clock)
        });
    }

    pub fn stop_pod(&mut self, uid: &str) {
        self.edit(uid, |pod| {
            pod.set("/metadata/deletionGracePeriodSeconds", 0)
        });
    }

    pub fn remove_finalizer(&mut self, uid: &str, finalizer: &str, by: &str) {
        self.tell(format!("{by} removes {finalizer} from {uid}"));
        self.drop_items(uid, &["/metadata/finalizers", "/spec/finalizers"], |name| {
            name == finalizer
        });
    }

    pub fn remove_owner(&mut self, uid: &str, owner: &str) {
        self.tell(format!("{uid} is no longer owned by {owner}"));
        self.drop_items(uid, &["/metadata/ownerReferences"], |reference| {
            reference["uid"] == owner
        });
    }

    fn drop_items(&mut self, uid: &str, lists: &[&str], is_dropped: impl Fn(&Value) -> bool) {
        self.edit(uid, |mut object| {
            for list in lists {
                if let Some(Value::Array(items)) = object.0.pointer_mut(list) {
                    items.retain(|item| !is_dropped(item));
                }
            }
            object
        });
    }

    /// Helm sends all its deletes at once.
    pub fn helm_uninstall(&mut self, command: &str) {
        let is_given =
            |policy: &PropagationPolicy| command.contains(&format!("--cascade={policy}"));
        let policy = [PropagationPolicy::Foreground, PropagationPolicy::Orphan]
            .into_iter()
            .find(is_given)
            .unwrap_or(PropagationPolicy::Background);
        let Some(record) = self.helm_record() else {
            return;
        };
        let listed: Vec<Manifest> = self
            .objects()
            .filter(|object| record.uninstalls(object))
            .cloned()
            .collect();
        listed
            .iter()
            .for_each(|object| self.delete(object.uid(), policy, "HELM"));
    }
}
