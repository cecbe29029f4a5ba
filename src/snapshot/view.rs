//! The analysis' window on a snapshot. Asking for what has not been read notes the need and answers
//! "pending".

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;

use foldhash::HashMap;

use super::kept::was_kept;
use crate::api::release::ReleaseRecord;
use crate::api::{Depth, Discovery, Fields, Json, Name, Obj, Object, Resource, Time, Type};
use crate::snapshot::{
    DryRunProbe, Failure, Filter, Gap, GapReason, GapSubject, Log, NotAvailable, Query, Read,
    ReadOutcome, Seen, Snapshot, Source,
};

/// More reads than this that one wider read would answer are replaced by it.
const MOST_SEPARATE_READS: usize = 8;

pub const EVENT_FIELDS: Fields = Fields::of(
    Type::EVENT,
    &[
        "/involvedObject",
        "/type",
        "/reason",
        "/message",
        "/source/component",
        "/reportingComponent",
        "/lastTimestamp",
        "/eventTime",
        "/series",
    ],
);

#[derive(Clone, Default)]
pub struct Listing {
    /// Sorted. With `unseen` set there may be more.
    pub items: Vec<Obj>,
    pub unseen: Option<NotAvailable>,
}

impl Listing {
    pub fn complete(self) -> Seen<Vec<Obj>> {
        self.unseen.map_or(Ok(self.items), Err)
    }

    pub fn unseen(unseen: NotAvailable) -> Self {
        Self {
            items: Vec::new(),
            unseen: Some(unseen),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Objects,
    /// Only that the objects are in the snapshot, which spares sorting them.
    Coverage,
}

pub struct View<'s> {
    pub snapshot: &'s Snapshot,
    /// The least depth at which anything is read.
    floor: Depth,
    needs: RefCell<BTreeSet<Read>>,
    /// The needs for Events, by the query for all Events about that kind of object.
    event_needs: RefCell<BTreeMap<Query, BTreeSet<Query>>>,
    /// Rules ask the same of a controller or a backend once for each object that relies on it.
    selections: RefCell<HashMap<(Query, Depth), Vec<Obj>>>,
}

impl<'s> View<'s> {
    pub fn new(snapshot: &'s Snapshot, floor: Depth) -> Self {
        Self {
            snapshot,
            floor,
            needs: RefCell::default(),
            event_needs: RefCell::default(),
            selections: RefCell::default(),
        }
    }

    pub fn discovery(&self) -> &'s Discovery {
        &self.snapshot.discovery
    }

    pub fn now(&self) -> Time {
        self.snapshot.now
    }

    /// Whether this pass has met no pending read so far.
    pub fn is_settled(&self) -> bool {
        self.needs.borrow().is_empty()
    }

    /// The reads to fetch before the next pass. None means that this pass stands.
    pub fn needs(&self) -> Vec<Read> {
        let mut needs = self.needs.take();
        self.merge_events(&mut needs);
        // A probe that was asked for while facts were lacking may prove needless.
        let lacks_objects = needs.iter().any(|read| matches!(read, Read::Objects(..)));
        let needs = needs
            .into_iter()
            .filter(|read| !(lacks_objects && matches!(read, Read::Probe(_))))
            .collect();
        self.merged(self.merged(needs)).into_iter().collect()
    }

    /// A cluster has more Events than anything else, so those about objects in many namespaces are
    /// asked for by kind.
    fn merge_events(&self, needs: &mut BTreeSet<Read>) {
        for (of_kind, queries) in self.event_needs.take() {
            let namespaces: BTreeSet<_> = queries.iter().map(|query| &query.namespace).collect();
            if namespaces.len() > MOST_SEPARATE_READS && self.snapshot.outcomes(&of_kind).is_none()
            {
                queries
                    .into_iter()
                    .for_each(|query| _ = needs.remove(&Read::Objects(query, Depth::Full)));
                needs.insert(Read::Objects(of_kind, Depth::Full));
            }
        }
    }

    fn merged(&self, needs: BTreeSet<Read>) -> BTreeSet<Read> {
        let mut groups: BTreeMap<Option<(Query, Depth)>, Vec<Read>> = BTreeMap::new();
        for read in &needs {
            let wider = match read {
                // These are asked for by field in order to spare a sweep of them all.
                Read::Objects(
                    Query {
                        resource,
                        namespace,
                        filter: Filter::Field(..),
                    },
                    _,
                ) if resource.is(Type::POD) || namespace.is_none() => None,
                Read::Objects(query, depth) => query.wider().map(|wider| (wider, *depth)),
                _ => None,
            };
            groups.entry(wider).or_default().push(read.clone());
        }
        // Reads by name in many namespaces share no namespace, only the cluster.
        let mut scattered: BTreeMap<(Query, Depth), usize> = BTreeMap::new();
        let cluster_of = |query: &Query, depth: Depth| query.wider().map(|wider| (wider, depth));
        for (query, depth) in groups
            .keys()
            .flatten()
            .filter(|(query, depth)| !is_whole_events(query, *depth))
        {
            if let Some(cluster) = cluster_of(query, *depth) {
                *scattered.entry(cluster).or_default() += 1;
            }
        }
        let untried = |(query, depth): &(Query, Depth)| {
            self.snapshot
                .outcomes(query)
                .is_none_or(|tried| !tried.contains_key(depth))
        };
        let mut merged = BTreeSet::new();
        for (wider, reads) in groups {
            let cluster = wider
                .as_ref()
                .and_then(|(query, depth)| cluster_of(query, *depth));
            let cluster = cluster.filter(|cluster| {
                scattered
                    .get(cluster)
                    .is_some_and(|&count| count > MOST_SEPARATE_READS)
            });
            let wider = wider.filter(|(query, depth)| {
                reads.len() > MOST_SEPARATE_READS
                    || needs.contains(&Read::Objects(query.clone(), *depth))
            });
            match cluster.filter(untried).or(wider.filter(untried)) {
                Some((query, depth)) => drop(merged.insert(Read::Objects(query, depth))),
                None => merged.extend(reads),
            }
        }
        merged
    }

    fn lack(&self, read: Read, what: GapSubject) -> NotAvailable {
        let reason = match self.snapshot.source {
            Source::Cluster => {
                self.needs.borrow_mut().insert(read);
                return NotAvailable::Pending;
            }
            Source::Saved => GapReason::NotInSnapshot,
            Source::Dump => GapReason::NotInFiles,
        };
        what.because(reason).into()
    }

    pub fn query(&self, query: &Query, depth: Depth) -> Listing {
        self.read(query, depth, Want::Objects)
    }

    fn read(&self, query: &Query, depth: Depth, want: Want) -> Listing {
        let depth = match query.filter {
            _ if query.resource.holds_data() => depth.min(Depth::Metadata),
            Filter::Field(..) => Depth::Full,
            _ => depth,
        };
        let depth = depth.max(self.floor);
        let gap = |why| NotAvailable::from(GapSubject::Objects(query.clone().into()).because(why));
        let mut failure = None;
        for scope in std::iter::successors(Some(query.clone()), Query::wider) {
            let outcomes = self
                .snapshot
                .outcomes(&scope)
                .into_iter()
                .flat_map(|outcomes| outcomes.range(depth..).rev());
            for (read_at, outcome) in outcomes {
                match outcome {
                    ReadOutcome::Complete(_) if want == Want::Coverage => {
                        return Listing::default();
                    }
                    ReadOutcome::Complete(uids) => {
                        return Listing {
                            items: self.select(query, &scope, *read_at, uids),
                            unseen: None,
                        };
                    }
                    ReadOutcome::Partial(uids) => {
                        let items = self.select(query, &scope, *read_at, uids);
                        let answered = matches!(query.filter, Filter::Name(_)) && !items.is_empty();
                        let reason = if items.is_empty() {
                            GapReason::NotInFiles
                        } else {
                            GapReason::PartlyInFiles
                        };
                        return Listing {
                            items,
                            unseen: (!answered).then(|| gap(reason)),
                        };
                    }
                    // A server that does not answer for a type would only keep a narrower read
                    // waiting too.
                    ReadOutcome::Failed(failed) if scope == *query || failed.status.is_none() => {
                        failure = failure.or(Some(failed))
                    }
                    ReadOutcome::Failed(_) => {}
                }
            }
        }
        Listing::unseen(match failure {
            Some(failure) => gap(GapReason::Failed(failure.clone())),
            None => {
                let depth = if matches!(query.filter, Filter::Name(_)) {
                    depth.max(Depth::Metadata)
                } else {
                    depth
                };
                self.lack(
                    Read::Objects(query.clone(), depth),
                    GapSubject::Objects(query.clone().into()),
                )
            }
        })
    }

    fn select(&self, query: &Query, scope: &Query, depth: Depth, uids: &[Name]) -> Vec<Obj> {
        let select = || {
            let near = self
                .snapshot
                .index
                .narrow(self.snapshot, query, (scope, depth), uids);
            let mut objects: Vec<Obj> = near
                .into_iter()
                .filter(|object| query.selects(object))
                .cloned()
                .collect();
            objects.sort();
            objects.dedup();
            objects
        };
        match query.filter {
            // An index finds these at once.
            Filter::Name(_) | Filter::Field(..) => select(),
            Filter::All if query != scope => select(),
            _ => self
                .selections
                .borrow_mut()
                .entry((query.clone(), depth))
                .or_insert_with(select)
                .clone(),
        }
    }

    /// Whole objects of a type that the cluster may not serve at all.
    pub fn list(&self, wanted: Type, namespace: Option<&str>, filter: Filter) -> Listing {
        self.list_at(wanted, namespace, filter, Depth::Full)
    }

    pub fn list_at(
        &self,
        wanted: Type,
        namespace: Option<&str>,
        filter: Filter,
        depth: Depth,
    ) -> Listing {
        let discovery = self.discovery();
        match discovery.find(wanted) {
            Some(resource) => self.query(&Query::new(resource, namespace, filter), depth),
            None if discovery
                .stale
                .iter()
                .any(|stale| stale.group == wanted.group) =>
            {
                Listing::unseen(
                    GapSubject::Type(wanted.plural.into())
                        .because(GapReason::ApiSilent)
                        .into(),
                )
            }
            None if discovery.complete || wanted.is_built_in() => Listing::default(),
            None => Listing::unseen(
                GapSubject::Type(wanted.plural.into())
                    .because(GapReason::NotInFiles)
                    .into(),
            ),
        }
    }

    pub fn get(&self, wanted: Type, namespace: Option<&str>, name: &str) -> Seen<Option<Obj>> {
        Ok(self
            .list(wanted, namespace, Filter::Name(name.into()))
            .complete()?
            .pop())
    }

    /// Falls back on the other served versions when a conversion webhook fails, as one of them may
    /// need none.
    pub fn query_any_version(
        &self,
        query: &Query,
        depth: Depth,
        want: Want,
    ) -> (Listing, Option<Failure>) {
        let listing = self.read(query, depth, want);
        let Some(NotAvailable::Gap(Gap {
            why: GapReason::Failed(failure),
            ..
        })) = &listing.unseen
        else {
            return (listing, None);
        };
        if !failure.is_conversion() {
            return (listing, None);
        }
        let failure = failure.clone();
        let others = self
            .discovery()
            .versions_of(&query.resource)
            .filter(|other| **other != query.resource);
        let mut tried = others.map(|other| {
            self.read(
                &Query {
                    resource: other.clone(),
                    ..query.clone()
                },
                depth,
                want,
            )
        });
        (
            tried
                .find(|other| !matches!(other.unseen, Some(NotAvailable::Gap(_))))
                .unwrap_or(listing),
            Some(failure),
        )
    }

    pub fn named(
        &self,
        resource: &Arc<Resource>,
        namespace: Option<&str>,
        name: &str,
        depth: Depth,
    ) -> Seen<Option<Obj>> {
        let (listing, _) = self.query_any_version(
            &Query::new(resource, namespace, Filter::Name(name.into())),
            depth,
            Want::Objects,
        );
        Ok(listing.complete()?.pop())
    }

    /// The same object, read consistently and to at least this depth.
    pub fn deepen(&self, object: &Obj, depth: Depth) -> Seen<Obj> {
        if object.depth >= depth
            || (object.resource.holds_data() && object.depth >= Depth::Metadata)
        {
            return Ok(object.clone());
        }
        match self.named(&object.resource, object.namespace(), &object.name, depth)? {
            Some(found) if found == *object => Ok(found),
            _ => Err(GapSubject::Object(object.clone())
                .because(GapReason::Changed)
                .into()),
        }
    }

    pub fn whole(&self, object: &Obj) -> Seen<Obj> {
        self.deepen(object, Depth::Full)
    }

    /// Has the object read consistently, so that the snapshot drops it if only the cache still had
    /// it.
    pub fn confirm(&self, object: &Obj) {
        drop(self.deepen(object, Depth::Metadata));
    }

    /// Has these objects read, for the sake of the snapshot's index of dependents.
    pub fn prefetch(&self, wanted: Type, namespace: Option<&str>, depth: Depth) {
        if let Some(resource) = self.discovery().find(wanted) {
            self.read(
                &Query::new(resource, namespace, Filter::All),
                depth,
                Want::Coverage,
            );
        }
    }

    /// A field that a saved snapshot never kept is unseen, and not absent.
    pub fn require(
        &self,
        object: &Object,
        paths: impl IntoIterator<Item = &'static str>,
    ) -> Seen<()> {
        let Some(record) = &self.snapshot.kept else {
            return Ok(());
        };
        match paths
            .into_iter()
            .find(|path| !was_kept(record, object, path))
        {
            Some(path) => Err(GapSubject::Field(object.resource.clone(), path)
                .because(GapReason::NotKept)
                .into()),
            None => Ok(()),
        }
    }

    /// The Events about any object of this kind and name, oldest first.
    pub fn events(&self, object: &Object) -> Listing {
        let about = Filter::Field("involvedObject.name".into(), object.name.clone());
        let namespace = Some(object.namespace().unwrap_or("default"));
        let mut events = match self.discovery().find(Type::EVENT) {
            Some(resource) => self.events_of_kind(
                &Query::new(resource, namespace, about),
                &object.resource.kind,
            ),
            None => self.list(Type::EVENT, namespace, about),
        };
        events
            .items
            .retain(|event| event.body().text("/involvedObject/kind") == object.resource.kind);
        events.items.sort_by_key(|event| event_time(event));
        events
    }

    fn events_of_kind(&self, query: &Query, kind: &Name) -> Listing {
        let of_kind = Query::new(
            &query.resource,
            None,
            Filter::Field("involvedObject.kind".into(), kind.clone()),
        );
        if let Some(ReadOutcome::Complete(uids)) = self
            .snapshot
            .outcomes(&of_kind)
            .and_then(|by| by.get(&Depth::Full))
        {
            return Listing {
                items: self.select(query, &of_kind, Depth::Full, uids),
                unseen: None,
            };
        }
        let listing = self.query(query, Depth::Full);
        if listing.unseen == Some(NotAvailable::Pending) {
            self.event_needs
                .borrow_mut()
                .entry(of_kind)
                .or_default()
                .insert(query.clone());
        }
        listing
    }

    /// Whether dry runs of this type are safe. An aggregated API server may ignore `dryRun` and
    /// really write.
    pub fn honours_dry_runs(&self, resource: &Resource) -> Seen<bool> {
        if resource.is_built_in() {
            return Ok(true);
        }
        let service = self.get(
            Type::API_SERVICE,
            None,
            &format!("{}.{}", resource.version, resource.group),
        )?;
        Ok(service.is_some_and(|service| service.body().at("/spec/service").is_null()))
    }

    pub fn has_probed(&self, probe: &DryRunProbe) -> bool {
        self.snapshot.probes.contains_key(probe)
    }

    pub fn probe(&self, probe: &DryRunProbe) -> Seen<Result<Vec<Name>, Failure>> {
        let what = || GapSubject::DryRun(probe.resource.clone());
        if let Some(outcome) = self.snapshot.probes.get(probe) {
            return Ok(outcome.clone());
        }
        if self.snapshot.source == Source::Cluster && !self.honours_dry_runs(&probe.resource)? {
            return Err(what().because(GapReason::MightWrite).into());
        }
        Err(self.lack(Read::Probe(probe.clone()), what()))
    }

    /// The Helm record in a Secret or ConfigMap; `None` if it is gone.
    pub fn release(&self, holder: &Obj) -> Seen<Option<&'s ReleaseRecord>> {
        let what = GapSubject::Release(holder.clone());
        match self.snapshot.releases.get(&holder.uid) {
            Some(Ok(record)) => Ok(record.as_ref()),
            Some(Err(failure)) => Err(what.because(GapReason::Failed(failure.clone())).into()),
            None => Err(self.lack(Read::Release(holder.clone()), what)),
        }
    }

    pub fn log(&self, log: &Log) -> Seen<&'s [String]> {
        let what = GapSubject::Log(log.clone().into());
        match self.snapshot.logs.get(log) {
            Some(Ok(lines)) => Ok(lines),
            Some(Err(failure)) => Err(what.because(GapReason::Failed(failure.clone())).into()),
            None => Err(self.lack(Read::Log(log.clone()), what)),
        }
    }
}

fn is_whole_events(query: &Query, depth: Depth) -> bool {
    query.resource.is_event() && depth == Depth::Full
}

pub fn event_time(event: &Object) -> Option<Time> {
    let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"];
    times
        .iter()
        .find_map(|pointer| event.body().time(pointer))
        .or(event.created)
}
