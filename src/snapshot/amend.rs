//! Changes a snapshot, so that it shows a cluster that does not exist yet.

use super::index::QueryIndex;
use super::{Filter, Query, ReadOutcome, Snapshot, Source};
use crate::api::{Depth, Obj};

impl Snapshot {
    /// Puts this version in the place of the object with the same UID.
    pub fn amend(&mut self, object: Obj) {
        self.index = QueryIndex::default();
        self.keep(object);
    }

    pub fn remove(&mut self, object: &Obj) {
        self.objects.swap_remove(object.uid.as_str());
    }

    /// Adds the object to the answer of each read that would have found it. A later read lacks it,
    /// so this has to be repeated after more has been read.
    pub fn insert(&mut self, object: &Obj) {
        let reads = self.queries.entry(object.resource.clone()).or_default();
        if self.source == Source::Dump {
            let of_type = reads.entry(Query::new(&object.resource, None, Filter::All));
            let outcome = of_type.or_default().entry(Depth::Full);
            outcome.or_insert(ReadOutcome::Partial(Vec::new()));
        }
        let selecting = reads.iter_mut().filter(|(query, _)| query.selects(object));
        for outcome in selecting.flat_map(|(_, by_depth)| by_depth.values_mut()) {
            if let ReadOutcome::Complete(uids) | ReadOutcome::Partial(uids) = outcome
                && !uids.contains(&object.uid)
            {
                uids.push(object.uid.clone());
            }
        }
        self.amend(object.clone());
    }
}
