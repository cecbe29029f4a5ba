//! The `View`, through which the analysis reads a snapshot.
//!
//! When the analysis asks for something that has not been read, the view notes the need and answers
//! "pending". After that pass of the analysis, the caller fetches all [`View::needs`] together and
//! starts a new pass. The first pass that needs nothing is the answer. For `ns/shop`:
//!
//! 1. The first pass asks for the Namespace, which is pending.
//! 2. The second pass gets the Namespace, and asks for its content, which is pending.
//! 3. A later pass gets all that it asks for, or a gap where a read has failed.
//!
//! Nothing more can be fetched for files, so there a missing read is a gap at once.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::kept::was_kept;
use super::needs;
use crate::api::release::ReleaseRecord;
use crate::api::{Depth, Discovery, Fields, Json, Name, Obj, Object, Resource, Time, Type};
use crate::snapshot::{
    Destination, DryRunProbe, Failure, Filter, Gap, GapReason, GapSubject, Log, NotAvailable,
    OtherCluster, Query, Read, ReadOutcome, Seen, Snapshot, Source,
};

/// The fields that are kept of an Event.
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

/// The answer to a query, which may be incomplete.
#[derive(Clone, Default)]
pub struct Listing {
    /// The objects found, sorted. If `unseen` is set, there may be more.
    pub items: Vec<Obj>,
    /// Why the list may be incomplete.
    pub unseen: Option<NotAvailable>,
}

impl Listing {
    /// The objects, if they are known to be all of them.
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

/// What the caller of a query needs from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Objects,
    /// Only that the objects are in the snapshot. The listing stays empty, which saves sorting
    /// them.
    Coverage,
}

/// One pass's access to a snapshot. It collects the reads that the pass finds missing.
pub struct View<'s> {
    pub snapshot: &'s Snapshot,
    /// Every read is made at this depth or a deeper one.
    least_depth: Depth,
    needs: RefCell<BTreeSet<Read>>,
    /// The needs that no wider read may replace.
    separate_needs: RefCell<BTreeSet<Read>>,
    /// For each type, the queries that [`Self::conversion_failure`] has taken as its sample.
    conversion_samples: RefCell<BTreeMap<Arc<Resource>, BTreeSet<Query>>>,
    reads_ahead: RefCell<BTreeSet<Read>>,
    /// The pending queries for Events, grouped by the one query that would replace them: that for
    /// all Events about the same kind of object.
    event_needs: RefCell<BTreeMap<Query, BTreeSet<Query>>>,
    /// A cache of the answers to queries. The rules repeat a query about a controller or a backend
    /// for each object that relies on it.
    selections: RefCell<HashMap<(Query, Depth), Vec<Obj>>>,
    /// The other clusters that have answered, each with its context.
    pub others: BTreeMap<&'s Destination, (&'s Name, View<'s>)>,
}

impl<'s> View<'s> {
    pub fn new(snapshot: &'s Snapshot, least_depth: Depth) -> Self {
        let others = snapshot
            .other_clusters
            .iter()
            .filter_map(|(destination, other)| {
                let OtherCluster::Read(context, other) = other else {
                    return None;
                };
                Some((destination, (context, View::new(other, least_depth))))
            });
        Self {
            others: others.collect(),
            snapshot,
            least_depth,
            needs: RefCell::default(),
            separate_needs: RefCell::default(),
            conversion_samples: RefCell::default(),
            reads_ahead: RefCell::default(),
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

    /// Notes that a later pass will probably want this list, of the whole cluster and with bodies.
    /// Unlike a need, that never causes a pass, and a failure of it is not recorded. A run whose
    /// reads are all consistent makes no such guess, as those cost the server much more.
    pub fn read_ahead(&self, wanted: Type, filter: Filter) {
        let Some(resource) = self.discovery().find(wanted) else {
            return;
        };
        let query = Query::new(resource, None, filter);
        let outcomes = self.snapshot.outcomes(&query);
        let is_read = outcomes.is_some_and(|by_depth| by_depth.contains_key(&Depth::Full));
        if self.least_depth == Depth::Cached && !is_read {
            let read = Read::Objects(query, Depth::Full);
            self.reads_ahead.borrow_mut().insert(read);
        }
    }

    /// What [`Self::read_ahead`] has noted, to be sent along with the needs.
    pub fn reads_ahead(&self) -> BTreeSet<Read> {
        self.reads_ahead.take()
    }

    /// Whether this pass has met no pending read so far.
    pub fn is_settled(&self) -> bool {
        self.needs.borrow().is_empty()
            && self.separate_needs.borrow().is_empty()
            && self.others.values().all(|(_, other)| other.is_settled())
    }

    /// The reads to fetch before the next pass. None means that this pass stands.
    pub fn needs(&self) -> Vec<Read> {
        let mut all = needs::merge(self.snapshot, self.needs.take(), self.event_needs.take());
        let mut separate = self.separate_needs.take();
        separate.retain(|read| !all.contains(read));
        all.extend(separate);
        for (&destination, (context, other)) in &self.others {
            let there = |read: Read| {
                Read::Elsewhere(destination.clone(), Name::clone(context), read.into())
            };
            all.extend(other.needs().into_iter().map(there));
        }
        all
    }

    pub(super) fn need(&self, read: Read) -> NotAvailable {
        self.needs.borrow_mut().insert(read);
        NotAvailable::Pending
    }

    /// The answer for a read that the snapshot lacks: pending for a live cluster, and else a gap.
    fn not_read(&self, read: Read, what: GapSubject) -> NotAvailable {
        let reason = match self.snapshot.source {
            Source::Cluster => return self.need(read),
            Source::Saved => GapReason::NotInSnapshot,
            Source::Dump => GapReason::NotInFiles,
        };
        self.gap(what, reason)
    }

    fn gap(&self, what: GapSubject, why: GapReason) -> NotAvailable {
        self.snapshot.fetched.judge(what.because(why)).into()
    }

    /// The objects that a query selects, from that same read or from any wider or deeper one.
    pub fn query(&self, query: &Query, depth: Depth) -> Listing {
        self.read(query, depth, Want::Objects)
    }

    fn read(&self, query: &Query, depth: Depth, want: Want) -> Listing {
        let depth = match query.filter {
            _ if query.resource.holds_data() => depth.min(Depth::Metadata),
            Filter::Field(..) => Depth::Full,
            _ => depth,
        };
        let depth = depth.max(self.least_depth);
        let gap = |why| self.gap(GapSubject::Objects(query.clone().into()), why);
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
                    // The failure of a wider read counts only if no answer came at all: a narrower
                    // read would then hang too. After a refusal, a narrower read may still succeed.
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
                self.not_read(
                    Read::Objects(query.clone(), depth),
                    GapSubject::Objects(query.clone().into()),
                )
            }
        })
    }

    /// The objects that `query` selects among `uids`, which the read of `scope` at `depth` found.
    fn select(&self, query: &Query, scope: &Query, depth: Depth, uids: &[Name]) -> Vec<Obj> {
        let select = || {
            let candidates = self
                .snapshot
                .index
                .narrow(self.snapshot, query, (scope, depth), uids);
            let mut objects: Vec<Obj> = candidates
                .into_iter()
                .filter(|object| query.selects(object))
                .cloned()
                .collect();
            objects.sort();
            objects.dedup();
            objects
        };
        match query.filter {
            // The index finds these at once, so they are not worth caching.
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

    /// Lists objects with their bodies. The list is empty if the cluster does not serve the type.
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
        let unknown_type =
            |why| Listing::unseen(self.gap(GapSubject::Type(wanted.plural.into()), why));
        match discovery.find(wanted) {
            Some(resource) => self.query(&Query::new(resource, namespace, filter), depth),
            None if discovery
                .stale
                .iter()
                .any(|stale| stale.group == wanted.group) =>
            {
                unknown_type(GapReason::ApiSilent)
            }
            None if discovery.complete || wanted.is_built_in() => Listing::default(),
            None => unknown_type(GapReason::NotInFiles),
        }
    }

    /// One object with its body. `Ok(None)` means that it is known not to exist.
    pub fn get(&self, wanted: Type, namespace: Option<&str>, name: &str) -> Seen<Option<Obj>> {
        Ok(self
            .list(wanted, namespace, Filter::Name(name.into()))
            .complete()?
            .pop())
    }

    /// Like [`Self::query`], but if a conversion webhook fails, tries the other served versions, as
    /// one of them may need no conversion. Also returns the webhook's failure.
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
        for resource in others {
            let in_other_version = Query {
                resource: resource.clone(),
                ..query.clone()
            };
            let other = self.read(&in_other_version, depth, want);
            if !matches!(other.unseen, Some(NotAvailable::Gap(_))) {
                return (other, Some(failure));
            }
        }
        (listing, Some(failure))
    }

    /// The error, if a conversion webhook keeps this object from being read in this version.
    ///
    /// The API server's cache keeps what it converted while the webhook worked, and since
    /// Kubernetes 1.31 it answers consistent lists too. Only a GET is sure to reach etcd, so the
    /// first few objects of a type get one, even where a list has them.
    pub fn conversion_failure(&self, resource: &Arc<Resource>, object: &Object) -> Option<Failure> {
        let query = Query::new(
            resource,
            object.namespace(),
            Filter::Name(object.name.clone()),
        );
        let depth = self.least_depth.max(Depth::Metadata);
        let mut samples = self.conversion_samples.borrow_mut();
        let sample = samples.entry(resource.clone()).or_default();
        if sample.len() < needs::MOST_SEPARATE_READS {
            sample.insert(query.clone());
        }
        let outcomes = self.snapshot.outcomes(&query);
        match outcomes.and_then(|by_depth| by_depth.range(depth..).next()) {
            Some((_, ReadOutcome::Failed(failure))) if failure.is_conversion() => {
                return Some(failure.clone());
            }
            None if self.snapshot.source == Source::Cluster && sample.contains(&query) => {
                let read = Read::Objects(query.clone(), depth);
                self.separate_needs.borrow_mut().insert(read);
            }
            _ => {}
        }
        self.query_any_version(&query, depth, Want::Coverage).1
    }

    /// One object of any type, in any version that can be read. `Ok(None)` if it does not exist.
    pub fn named(
        &self,
        resource: &Arc<Resource>,
        namespace: Option<&str>,
        name: &str,
        depth: Depth,
    ) -> Seen<Option<Obj>> {
        let query = Query::new(resource, namespace, Filter::Name(name.into()));
        let (listing, _) = self.query_any_version(&query, depth, Want::Objects);
        Ok(listing.complete()?.pop())
    }

    /// The same object, read consistently and to at least this depth. If it has been deleted or
    /// replaced in the meantime, the answer is a gap.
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

    /// The same object, with its body.
    pub fn whole(&self, object: &Obj) -> Seen<Obj> {
        self.deepen(object, Depth::Full)
    }

    /// Asks for a consistent read of the object, so that the snapshot drops it if only the API
    /// server's cache still had it.
    pub fn confirm(&self, object: &Obj) {
        drop(self.deepen(object, Depth::Metadata));
    }

    /// Asks for these objects to be read, so that `Snapshot::dependents` finds them.
    pub fn prefetch(&self, wanted: Type, namespace: Option<&str>, depth: Depth) {
        if let Some(resource) = self.discovery().find(wanted) {
            self.read(
                &Query::new(resource, namespace, Filter::All),
                depth,
                Want::Coverage,
            );
        }
    }

    /// Gives a gap if this is a saved snapshot that did not keep one of these fields of the object.
    /// Such a field is unknown, and must not be taken for absent.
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
        if object
            .namespace()
            .is_some_and(|name| self.has_lost_its_events(name))
        {
            return Listing::default();
        }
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

    /// Whether the namespace controller has deleted this namespace's Events. The API server lets
    /// nobody post new ones there. This spares a search of all Events when many namespaces are
    /// stuck, and asks for no read of its own.
    fn has_lost_its_events(&self, namespace: &str) -> bool {
        let Some(namespaces) = self.discovery().find(Type::NAMESPACE) else {
            return false;
        };
        let query = Query::new(namespaces, None, Filter::Name(namespace.into()));
        let is_read = |scope: Query| {
            let outcome = self
                .snapshot
                .outcomes(&scope)
                .and_then(|by| by.get(&Depth::Full));
            matches!(outcome, Some(ReadOutcome::Complete(_)))
        };
        // The parts of a dump may have been taken at different times.
        self.snapshot.source != Source::Dump
            && std::iter::successors(Some(query.clone()), Query::wider).any(is_read)
            && self
                .query(&query, Depth::Full)
                .items
                .iter()
                .any(|it| it.has_been_emptied())
    }

    /// Answers a query for one object's Events from the read of all Events about its kind, if that
    /// read was made.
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

    /// The outcome of a dry run. The outer error says that it was not sent, and the inner one that
    /// it failed.
    pub fn probe(&self, probe: &DryRunProbe) -> Seen<Result<Vec<Name>, Failure>> {
        let what = || GapSubject::DryRun(probe.resource.clone());
        if let Some(outcome) = self.snapshot.probes.get(probe) {
            return Ok(outcome.clone());
        }
        if self.snapshot.source == Source::Cluster && !self.honours_dry_runs(&probe.resource)? {
            return Err(what().because(GapReason::MightWrite).into());
        }
        Err(self.not_read(Read::Probe(probe.clone()), what()))
    }

    /// The Helm record in a Secret or ConfigMap; `None` if it is gone.
    pub fn release(&self, storage: &Obj) -> Seen<Option<&'s ReleaseRecord>> {
        let what = GapSubject::Release(storage.clone());
        match self.snapshot.releases.get(&storage.uid) {
            Some(Ok(record)) => Ok(record.as_ref()),
            Some(Err(failure)) => Err(what.because(GapReason::Failed(failure.clone())).into()),
            None => Err(self.not_read(Read::Release(storage.clone()), what)),
        }
    }

    pub fn log(&self, log: &Log) -> Seen<&'s [String]> {
        let what = GapSubject::Log(log.clone().into());
        match self.snapshot.logs.get(log) {
            Some(Ok(lines)) => Ok(lines),
            Some(Err(failure)) => Err(what.because(GapReason::Failed(failure.clone())).into()),
            None => Err(self.not_read(Read::Log(log.clone()), what)),
        }
    }
}

/// When an Event last happened, from whichever field its source has filled in.
pub fn event_time(event: &Object) -> Option<Time> {
    let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"];
    times
        .iter()
        .find_map(|pointer| event.body().time(pointer))
        .or(event.created)
}
