//! What has been read of a cluster, and what could not be.

mod field_mask;
mod gap;
mod index;
mod kept;
mod read;
mod view;

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

pub use self::gap::{Gap, GapReason, GapSubject, NotAvailable, Seen};
use self::index::QueryIndex;
pub use self::kept::{Kept, KeptOfType, mask_credentials};
pub use self::read::{Answer, DryRunProbe, DryRunRequest, Failure, Filter, Log, Query, Read};
pub use self::view::{EVENT_FIELDS, Listing, View, Want, event_time};
use crate::api::release::ReleaseRecord;
use crate::api::{Depth, Discovery, Name, Obj, Resource, Time, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A read that is lacking can be fetched.
    Cluster,
    Saved,
    Dump,
}

/// Where a snapshot was taken, and as whom, in the kubeconfig's words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    pub context: Option<String>,
    pub server: String,
    pub user: Option<String>,
    #[serde(rename = "as")]
    pub impersonated: Option<String>,
}

#[derive(Debug)]
pub enum ReadOutcome {
    Complete(Vec<Name>),
    /// From a dump: there may be more.
    Partial(Vec<Name>),
    Failed(Failure),
}

type Outcomes = HashMap<Query, BTreeMap<Depth, ReadOutcome>>;

/// Lets a set of objects be searched by UID, without keeping each UID a second time.
#[derive(PartialEq, Eq, Hash)]
struct ByUid(Obj);

impl Borrow<str> for ByUid {
    fn borrow(&self) -> &str {
        &self.0.uid
    }
}

pub struct Snapshot {
    pub source: Source,
    pub discovery: Arc<Discovery>,
    /// The server's time before the first read, so that a slow run makes no Lease look older than
    /// it is.
    pub now: Time,
    /// `None` for a dump, and for a snapshot of format 1.
    pub provenance: Option<Provenance>,
    /// The namespace that a target without `-n` is in.
    pub default_namespace: Option<Name>,
    pub notes: Vec<String>,
    /// The fields that the release which saved it kept. `None` where this release read the objects.
    pub kept: Option<BTreeSet<String>>,
    objects: HashSet<ByUid>,
    /// From an owner's UID to its dependents'. Entries may be out of date, and are checked when
    /// used.
    dependents: HashMap<Name, Vec<Name>>,
    pub queries: HashMap<Arc<Resource>, Outcomes>,
    index: QueryIndex,
    pub probes: BTreeMap<DryRunProbe, Result<Vec<Name>, Failure>>,
    pub logs: BTreeMap<Log, Result<Vec<String>, Failure>>,
    /// Helm's records, by the UID of the Secret or ConfigMap.
    pub releases: BTreeMap<Name, Result<Option<ReleaseRecord>, Failure>>,
}

impl Snapshot {
    pub fn new(source: Source, discovery: Arc<Discovery>, now: Time) -> Self {
        Self {
            source,
            discovery,
            now,
            provenance: None,
            default_namespace: None,
            notes: Vec::new(),
            kept: None,
            objects: HashSet::default(),
            dependents: HashMap::default(),
            queries: HashMap::default(),
            index: QueryIndex::default(),
            probes: BTreeMap::new(),
            logs: BTreeMap::new(),
            releases: BTreeMap::new(),
        }
    }

    pub fn record(&mut self, read: Read, answer: Answer) {
        let unfit = || Failure::new("the answer does not fit the request");
        match (read, answer) {
            (Read::Objects(query, depth), Answer::Objects(objects)) => {
                let uids: Vec<Name> = objects
                    .into_iter()
                    .map(|object| self.keep(object))
                    .collect();
                self.forget_refuted(&query, depth, &uids);
                self.set_outcome(query, depth, ReadOutcome::Complete(uids));
            }
            (Read::Objects(query, depth), Answer::Failed(failure)) => {
                self.set_outcome(query, depth, ReadOutcome::Failed(failure))
            }
            (Read::Objects(query, depth), _) => {
                self.set_outcome(query, depth, ReadOutcome::Failed(unfit()))
            }
            (Read::Probe(probe), Answer::Failed(failure)) => {
                drop(self.probes.insert(probe, Err(failure)))
            }
            (Read::Probe(probe), Answer::Accepted(restored)) => {
                drop(self.probes.insert(probe, Ok(restored)))
            }
            (Read::Probe(probe), _) => drop(self.probes.insert(probe, Err(unfit()))),
            (Read::Log(log), Answer::Lines(lines)) => drop(self.logs.insert(log, Ok(lines))),
            (Read::Log(log), Answer::Failed(failure)) => drop(self.logs.insert(log, Err(failure))),
            (Read::Log(log), _) => drop(self.logs.insert(log, Err(unfit()))),
            (Read::Release(holder), answer) => {
                let outcome = match answer {
                    Answer::Release(record) => Ok(record),
                    Answer::Failed(failure) => Err(failure),
                    _ => Err(unfit()),
                };
                self.releases.insert(holder.uid.clone(), outcome);
            }
        }
    }

    /// Spares a large dump the growing of the table, for which it would be in memory twice.
    pub fn reserve(&mut self, objects: usize) {
        self.objects.reserve(objects);
    }

    pub fn object(&self, uid: &str) -> Option<&Obj> {
        self.objects.get(uid).map(|kept| &kept.0)
    }

    /// All objects read so far, in no order.
    pub fn objects(&self) -> impl Iterator<Item = &Obj> {
        self.objects.iter().map(|kept| &kept.0)
    }

    /// The objects read so far that name this UID as an owner, in order.
    pub fn dependents(&self, owner: &str) -> Vec<Obj> {
        let listed = self
            .dependents
            .get(owner)
            .into_iter()
            .flatten()
            .filter_map(|uid| self.object(uid));
        let mut found: Vec<Obj> = listed
            .filter(|object| {
                !object.resource.is_event()
                    && object.owners.iter().any(|reference| reference.uid == owner)
            })
            .cloned()
            .collect();
        found.sort();
        found.dedup();
        found
    }

    fn outcomes(&self, query: &Query) -> Option<&BTreeMap<Depth, ReadOutcome>> {
        self.queries.get(&query.resource)?.get(query)
    }

    pub fn set_outcome(&mut self, query: Query, depth: Depth, outcome: ReadOutcome) {
        self.index.forget(&(query.clone(), depth));
        self.queries
            .entry(query.resource.clone())
            .or_default()
            .entry(query)
            .or_default()
            .insert(depth, outcome);
    }

    /// One object is kept for each UID: the most complete reading, under the type that it was first
    /// seen as. OpenShift serves each Namespace a second time, as a Project, and that is kept as
    /// the Namespace.
    pub fn keep(&mut self, mut object: Obj) -> Name {
        if let Some(namespaces) = object
            .is(Type::PROJECT)
            .then(|| self.discovery.find(Type::NAMESPACE))
            .flatten()
        {
            Arc::make_mut(&mut object).resource = namespaces.clone();
        }
        let known = self.object(&object.uid).cloned();
        // A sweep's bare metadata does not replace a whole object from the same cache.
        let fullness = |object: &Obj| {
            (
                object.depth,
                object.depth == Depth::Cached && object.body.is_some(),
            )
        };
        if let Some(known) = &known
            && (fullness(known) > fullness(&object) || !known.resource.same_type(&object.resource))
        {
            return known.uid.clone();
        }
        for owner in object.owners.iter() {
            if !known
                .as_ref()
                .is_some_and(|known| known.owners.iter().any(|old| old.uid == owner.uid))
            {
                self.dependents
                    .entry(owner.uid.clone())
                    .or_default()
                    .push(object.uid.clone());
            }
        }
        let uid = object.uid.clone();
        self.objects.replace(ByUid(object));
        uid
    }

    /// Drops the objects that a consistent read shows to be gone, though an earlier or a cached one
    /// had them.
    fn forget_refuted(&mut self, query: &Query, depth: Depth, uids: &[Name]) {
        let Some(others) = self.queries.get(&query.resource) else {
            return;
        };
        let mut refuted = Vec::new();
        for (other, outcomes) in others {
            for (other_depth, outcome) in outcomes {
                let ReadOutcome::Complete(other_uids) = outcome else {
                    continue;
                };
                let (judge, present, accused) = match (depth, other_depth) {
                    (Depth::Cached, Depth::Cached) => continue,
                    (Depth::Cached, _) => (other, other_uids.as_slice(), uids),
                    _ => (query, uids, other_uids.as_slice()),
                };
                if !matches!(judge.filter, Filter::All | Filter::Name(_)) {
                    continue;
                }
                let mut covered = accused
                    .iter()
                    .filter_map(|uid| self.object(uid))
                    .filter(|object| judge.selects(object))
                    .peekable();
                if covered.peek().is_some() {
                    let present: HashSet<&Name> = present.iter().collect();
                    refuted.extend(
                        covered
                            .map(|object| &object.uid)
                            .filter(|uid| !present.contains(uid))
                            .cloned(),
                    );
                }
            }
        }
        for uid in refuted {
            self.objects.remove(uid.as_str());
        }
    }
}
