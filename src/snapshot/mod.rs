//! What has been read of a cluster, and what could not be read.
//!
//! A `Snapshot` stores objects by UID, and the outcome of each read. The analysis never talks to a
//! cluster: it asks a `View` of the snapshot, and gets an object, "absent", or a gap.
//!
//! - `read` has the requests that can be made, and their answers.
//! - `view` answers the analysis' questions, and notes the reads that are still needed.
//! - `needs` merges many small needed reads into a few wide ones.
//! - `index` finds the answer to a narrow query within the result of a wide one.
//! - `shortlist` notes the objects that could be stuck.
//! - `gap` says what could not be read, and why. `fetched` says whether more files could help.
//! - `other_cluster` has the clusters that a deletion is followed into.
//! - `amend` changes a snapshot, for a question about a cluster that does not exist yet.
//! - `kept` cuts an object down to the declared fields, and `field_mask` saves parsing the rest.

mod amend;
mod fetched;
mod field_mask;
mod gap;
mod index;
mod kept;
mod needs;
mod other_cluster;
mod read;
mod shortlist;
mod view;

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use self::fetched::Fetched;
pub use self::gap::{Gap, GapReason, GapSubject, NotAvailable, Seen};
use self::index::QueryIndex;
pub use self::kept::{Kept, KeptOfType, mask_credentials};
pub use self::other_cluster::{Destination, OtherCluster, RemoteLink};
pub use self::read::{Answer, DryRunProbe, DryRunRequest, Failure, Filter, Log, Query, Read};
use self::shortlist::Shortlist;
pub use self::view::{EVENT_FIELDS, Listing, View, Want, event_time};
use crate::api::release::ReleaseRecord;
use crate::api::{Depth, Discovery, Name, Obj, Resource, Time, Type};

/// Where a snapshot's objects come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A live cluster, from which a missing read can still be fetched.
    Cluster,
    /// A snapshot that an earlier run saved to a file.
    Saved,
    /// Manifests or kubectl's output. Such files cannot show that an object is absent.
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

/// How a query ended, with the UIDs of the objects that it found.
#[derive(Debug)]
pub enum ReadOutcome {
    Complete(Vec<Name>),
    /// The objects that a dump has. The cluster may have more.
    Partial(Vec<Name>),
    Failed(Failure),
}

/// For the queries of one type, the outcome at each depth that was read.
type Outcomes = HashMap<Query, BTreeMap<Depth, ReadOutcome>>;

/// Lets a set of objects be searched by UID, without keeping each UID a second time.
#[derive(PartialEq, Eq, Hash)]
struct ByUid(Obj);

impl Borrow<str> for ByUid {
    fn borrow(&self) -> &str {
        &self.0.uid
    }
}

/// Everything that one run has read, including the reads that failed.
pub struct Snapshot {
    pub source: Source,
    pub discovery: Arc<Discovery>,
    /// The API server's time before the first read, so that a slow run does not make a Lease look
    /// older than it is.
    pub now: Time,
    /// `None` for a dump, and for a snapshot of format 1.
    pub provenance: Option<Provenance>,
    /// The namespace that a target without `-n` is in.
    pub default_namespace: Option<Name>,
    /// Notes for the report that came up while reading.
    pub notes: Vec<String>,
    /// For a saved snapshot, the fields that the program's version which saved it had declared.
    /// `None` if this run read the objects itself.
    pub kept: Option<BTreeSet<String>>,
    /// For a dump, the lists that it has.
    pub fetched: Fetched,
    /// In the order of their arrival, which is also their order in memory. Each pass looks through
    /// them all, and in the order of a hash table would wait for memory at every step.
    objects: IndexSet<ByUid, foldhash::fast::RandomState>,
    /// From an owner's UID to its dependents'. Entries may be out of date, and are checked when
    /// used.
    dependents: HashMap<Name, Vec<Name>>,
    shortlist: Shortlist,
    pub queries: HashMap<Arc<Resource>, Outcomes>,
    index: QueryIndex,
    /// The outcome of each dry run. See [`Answer::Accepted`] for the names.
    pub probes: BTreeMap<DryRunProbe, Result<Vec<Name>, Failure>>,
    pub logs: BTreeMap<Log, Result<Vec<String>, Failure>>,
    /// Helm's records, by the UID of the Secret or ConfigMap.
    pub releases: BTreeMap<Name, Result<Option<ReleaseRecord>, Failure>>,
    pub other_clusters: BTreeMap<Destination, OtherCluster>,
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
            fetched: Fetched::default(),
            objects: IndexSet::default(),
            dependents: HashMap::default(),
            shortlist: Shortlist::default(),
            queries: HashMap::default(),
            index: QueryIndex::default(),
            probes: BTreeMap::new(),
            logs: BTreeMap::new(),
            releases: BTreeMap::new(),
            other_clusters: BTreeMap::new(),
        }
    }

    /// Stores the answer to a read.
    pub fn record(&mut self, read: Read, answer: Answer) {
        match read {
            Read::Objects(query, depth) => {
                let outcome = match answer {
                    Answer::Objects(objects) => {
                        // The search for mirror Pods is for whole objects, and yet from the cache.
                        let freshness = objects.first().map_or(depth, |it| it.depth.min(depth));
                        let uids: Vec<Name> = objects
                            .into_iter()
                            .map(|object| self.keep(object))
                            .collect();
                        self.forget_deleted(&query, freshness, &uids);
                        ReadOutcome::Complete(uids)
                    }
                    other => ReadOutcome::Failed(failure_of(other)),
                };
                self.set_outcome(query, depth, outcome);
            }
            Read::Probe(probe) => {
                let outcome = match answer {
                    Answer::Accepted(restored) => Ok(restored),
                    other => Err(failure_of(other)),
                };
                self.probes.insert(probe, outcome);
            }
            Read::Log(log) => {
                let outcome = match answer {
                    Answer::Lines(lines) => Ok(lines),
                    other => Err(failure_of(other)),
                };
                self.logs.insert(log, outcome);
            }
            Read::Release(storage) => {
                let outcome = match answer {
                    Answer::Release(record) => Ok(record),
                    other => Err(failure_of(other)),
                };
                self.releases.insert(storage.uid.clone(), outcome);
            }
            Read::Context(destination) | Read::Discovery(destination, _) => {
                let found = if let Answer::Cluster(found) = answer {
                    found
                } else {
                    OtherCluster::NoContext
                };
                self.other_clusters.insert(destination, found);
            }
            Read::Elsewhere(destination, _, read) => {
                if let Some(OtherCluster::Read(_, other)) =
                    self.other_clusters.get_mut(&destination)
                {
                    other.record(*read, answer);
                }
            }
        }
    }

    /// Makes room for the objects of a large dump at once. A table that grows is in memory twice
    /// while it does.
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

    /// The objects read so far that name this UID as an owner, sorted and without Events.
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

    /// Stores an object, and returns its UID. One object is kept for each UID: the most complete
    /// reading, under the type that it was first seen as. OpenShift serves each Namespace a second
    /// time, as a Project, and that is kept as the Namespace.
    pub fn keep(&mut self, mut object: Obj) -> Name {
        if object.is(Type::PROJECT)
            && let Some(namespaces) = self.discovery.find(Type::NAMESPACE)
        {
            Arc::make_mut(&mut object).resource = namespaces.clone();
        }
        let known = self.object(&object.uid).cloned();
        // Among cached reads, bare metadata from a sweep does not replace an object with a body.
        let completeness = |object: &Obj| {
            (
                object.depth,
                object.depth == Depth::Cached && object.body.is_some(),
            )
        };
        if let Some(known) = &known
            && (completeness(known) > completeness(&object)
                || !known.resource.same_type(&object.resource))
        {
            return known.uid.clone();
        }
        for owner in object.owners.iter() {
            let is_indexed = known
                .as_ref()
                .is_some_and(|known| known.owners.iter().any(|old| old.uid == owner.uid));
            if !is_indexed {
                self.dependents
                    .entry(owner.uid.clone())
                    .or_default()
                    .push(object.uid.clone());
            }
        }
        self.shortlist.note(&object, &self.discovery);
        let uid = object.uid.clone();
        self.objects.replace(ByUid(object));
        uid
    }

    /// Drops the objects that a consistent read shows to be gone, though an earlier read or a
    /// cached one had them. `query`, `depth` and `uids` are those of the read that has just
    /// arrived.
    fn forget_deleted(&mut self, query: &Query, depth: Depth, uids: &[Name]) {
        let Some(others) = self.queries.get(&query.resource) else {
            return;
        };
        let mut deleted = Vec::new();
        for (other, outcomes) in others {
            for (other_depth, outcome) in outcomes {
                let ReadOutcome::Complete(other_uids) = outcome else {
                    continue;
                };
                // Of two reads, trust the consistent one, or the new one if both are consistent.
                let (trusted_query, present, to_check) = match (depth, other_depth) {
                    (Depth::Cached, Depth::Cached) => continue,
                    (Depth::Cached, _) => (other, other_uids.as_slice(), uids),
                    _ => (query, uids, other_uids.as_slice()),
                };
                // An object that a label or field selector does not find may only have changed.
                if !matches!(trusted_query.filter, Filter::All | Filter::Name(_)) {
                    continue;
                }
                // A list has one object of each name, so if it has this one, it has no earlier one.
                if trusted_query.names_one_object()
                    && present.iter().any(|uid| to_check.contains(uid))
                {
                    continue;
                }
                let mut covered = to_check
                    .iter()
                    .filter_map(|uid| self.object(uid))
                    .filter(|object| trusted_query.selects(object))
                    .peekable();
                if covered.peek().is_some() {
                    let present: HashSet<&Name> = present.iter().collect();
                    deleted.extend(
                        covered
                            .map(|object| &object.uid)
                            .filter(|uid| !present.contains(uid))
                            .cloned(),
                    );
                }
            }
        }
        for uid in deleted {
            self.objects.swap_remove(uid.as_str());
        }
    }
}

/// The failure to record for an answer that is not what its request asked for.
fn failure_of(answer: Answer) -> Failure {
    match answer {
        Answer::Failed(failure) => failure,
        _ => Failure::new("the answer does not fit the request"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Object;

    /// A read of Pods, with the UID and the depth of the Pod `a` if it found that.
    type PodRead = (Filter, Depth, Option<(&'static str, Depth)>);

    /// The UIDs that are left once the reads have been recorded in turn.
    fn left_after(reads: &[PodRead]) -> Vec<Name> {
        let pods = Arc::new(Resource::guessed("v1", "Pod", true));
        let discovery = Discovery::new(Vec::new(), Vec::new(), true, None);
        let mut snapshot = Snapshot::new(Source::Cluster, discovery.into(), Time::from_unix(0));
        for (filter, depth, found) in reads {
            let found = found.map(|(uid, depth)| Object {
                uid: uid.into(),
                depth,
                ..Object::blank(&pods, Some("shop"), "a")
            });
            snapshot.record(
                Read::Objects(Query::new(&pods, Some("shop"), filter.clone()), *depth),
                Answer::Objects(found.into_iter().map(Obj::from).collect()),
            );
        }
        snapshot.objects().map(|pod| pod.uid.clone()).collect()
    }

    #[test]
    fn a_consistent_read_overrules_a_cached_list_in_either_order() {
        let cached = Some(("old", Depth::Cached));
        let without_account = Filter::Field("spec.serviceAccountName".into(), Name::default());
        for list in [
            (Filter::All, Depth::Cached, cached),
            (without_account, Depth::Full, cached),
        ] {
            for uid in [None, Some("old"), Some("new")] {
                let found = uid.map(|uid| (uid, Depth::Metadata));
                let get = (Filter::Name("a".into()), Depth::Metadata, found);
                let expected = Vec::from_iter(uid);
                assert_eq!(left_after(&[list.clone(), get.clone()]), expected);
                assert_eq!(left_after(&[get, list.clone()]), expected);
            }
        }
    }
}
