//! Merges the reads that a pass of the analysis needs into fewer requests.
//!
//! For example, gets of 20 Secrets in `shop` become one list of the Secrets in `shop`, and gets in
//! 20 namespaces become one list for the cluster. A wider read that was tried before is not used
//! again, so if RBAC forbids it, the next pass falls back on the separate reads.

use std::collections::{BTreeMap, BTreeSet};

use super::{Filter, Query, Read, Snapshot};
use crate::api::{Depth, Type};

/// If one wider read would answer more reads than this, it replaces them.
pub(super) const MOST_SEPARATE_READS: usize = 8;

/// The reads to send for `needs`. `event_needs` groups the needed queries for Events by the query
/// for all Events about the same kind of object.
pub fn merge(
    snapshot: &Snapshot,
    mut needs: BTreeSet<Read>,
    event_needs: BTreeMap<Query, BTreeSet<Query>>,
) -> Vec<Read> {
    merge_events(snapshot, &mut needs, event_needs);
    // A dry run that was asked for while objects were missing may prove needless.
    if needs.iter().any(|read| matches!(read, Read::Objects(..))) {
        needs.retain(|read| !matches!(read, Read::Probe(_)));
    }
    // The wider reads of the first round may be merged in their turn.
    let needs = widen(snapshot, needs);
    widen(snapshot, needs).into_iter().collect()
}

/// A cluster has more Events than anything else, so they are never all listed. The Events about
/// objects in many namespaces are asked for by the kind of those objects.
fn merge_events(
    snapshot: &Snapshot,
    needs: &mut BTreeSet<Read>,
    event_needs: BTreeMap<Query, BTreeSet<Query>>,
) {
    for (of_kind, queries) in event_needs {
        let namespaces: BTreeSet<_> = queries.iter().map(|query| &query.namespace).collect();
        if namespaces.len() > MOST_SEPARATE_READS && snapshot.outcomes(&of_kind).is_none() {
            for query in queries {
                needs.remove(&Read::Objects(query, Depth::Full));
            }
            needs.insert(Read::Objects(of_kind, Depth::Full));
        }
    }
}

/// Replaces each group of reads by one wider read, if the group is large or the wider read is
/// needed anyway.
fn widen(snapshot: &Snapshot, needs: BTreeSet<Read>) -> BTreeSet<Read> {
    let mut groups: BTreeMap<Option<(Query, Depth)>, Vec<Read>> = BTreeMap::new();
    for read in &needs {
        groups
            .entry(replacement_of(read))
            .or_default()
            .push(read.clone());
    }
    // Reads by name in many namespaces form many small groups, which only a list for the whole
    // cluster can replace.
    let mut namespace_counts: BTreeMap<(Query, Depth), usize> = BTreeMap::new();
    for (query, depth) in groups.keys().flatten() {
        let is_whole_events = query.resource.is_event() && *depth == Depth::Full;
        if !is_whole_events && let Some(cluster_wide) = query.wider() {
            *namespace_counts.entry((cluster_wide, *depth)).or_default() += 1;
        }
    }
    let spans_many_namespaces = |read: &(Query, Depth)| {
        namespace_counts
            .get(read)
            .is_some_and(|&count| count > MOST_SEPARATE_READS)
    };
    let is_untried = |(query, depth): &(Query, Depth)| {
        snapshot
            .outcomes(query)
            .is_none_or(|tried| !tried.contains_key(depth))
    };
    let mut merged = BTreeSet::new();
    for (wider, reads) in groups {
        let cluster_wide = wider
            .as_ref()
            .and_then(|(query, depth)| Some((query.wider()?, *depth)))
            .filter(spans_many_namespaces);
        let wider = wider.filter(|(query, depth)| {
            reads.len() > MOST_SEPARATE_READS
                || needs.contains(&Read::Objects(query.clone(), *depth))
        });
        if let Some((query, depth)) = cluster_wide.into_iter().chain(wider).find(is_untried) {
            merged.insert(Read::Objects(query, depth));
        } else {
            merged.extend(reads);
        }
    }
    merged
}

/// The next wider read, if it may replace this one.
fn replacement_of(read: &Read) -> Option<(Query, Depth)> {
    let Read::Objects(query, depth) = read else {
        return None;
    };
    // These queries have a field selector precisely to avoid listing all objects of the type.
    let avoids_a_large_list = matches!(query.filter, Filter::Field(..))
        && (query.resource.is(Type::POD) || query.namespace.is_none());
    if avoids_a_large_list {
        return None;
    }
    Some((query.wider()?, *depth))
}
