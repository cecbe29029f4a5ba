//! Finds the answer to a narrow query within the result of a wide read, without scanning that
//! result each time.
//!
//! Say that all Pods of the cluster were listed, and the analysis asks for those on the node `w1`.
//! The first such query groups the list by `spec.nodeName`, and the query for any other node uses
//! the same groups. They last from one pass of the analysis to the next, as the read does.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Filter, Query, Snapshot};
use crate::api::{Depth, Name, Obj};

#[derive(PartialEq, Eq, Hash)]
enum GroupBy {
    Namespace,
    Name,
    Field(Name),
    NamespaceAndField(Name),
    NamespaceAndLabel(Name),
}

/// Among fewer objects than this, testing a label selector on each is quicker than grouping them.
const MOST_TO_TEST: usize = 256;

/// For each key, the positions of its objects in a read's list of UIDs.
type Groups = HashMap<Name, Arc<[usize]>>;

/// The groups of each read, built when they are first needed.
#[derive(Default)]
pub struct QueryIndex(RefCell<HashMap<(Query, Depth), HashMap<GroupBy, Groups>>>);

impl QueryIndex {
    /// The objects of `read` that `query` may select; the caller still has to test each. `uids` are
    /// the UIDs that `read` found.
    pub fn narrow<'s>(
        &self,
        snapshot: &'s Snapshot,
        query: &Query,
        read: (&Query, Depth),
        uids: &[Name],
    ) -> Vec<&'s Obj> {
        let (by, key) = match (&query.filter, &query.namespace) {
            (Filter::Name(name), namespace) if query.names_one_object() => {
                (GroupBy::Name, full_name(namespace.as_deref(), name))
            }
            (Filter::Field(path, value), Some(namespace)) => (
                GroupBy::NamespaceAndField(path.clone()),
                full_name(Some(namespace), value),
            ),
            (Filter::Field(path, value), None) => (GroupBy::Field(path.clone()), value.clone()),
            (_, Some(namespace)) if read.0.namespace.is_none() => {
                (GroupBy::Namespace, namespace.clone())
            }
            _ => return uids.iter().filter_map(|uid| snapshot.object(uid)).collect(),
        };
        let mut reads = self.0.borrow_mut();
        let known = reads.entry((read.0.clone(), read.1)).or_default();
        let mut positions_of = |by: GroupBy, key: &Name| -> Arc<[usize]> {
            let groups = known
                .entry(by)
                .or_insert_with_key(|by| by.group(snapshot, uids));
            groups.get(key).cloned().unwrap_or_default()
        };
        let mut positions = positions_of(by, &key);
        if let (Filter::Labels(selector), Some(namespace)) = (&query.filter, &query.namespace) {
            for (key, value) in selector.required_labels() {
                if positions.len() > MOST_TO_TEST {
                    let labelled = positions_of(
                        GroupBy::NamespaceAndLabel(key.clone()),
                        &full_name(Some(namespace), value),
                    );
                    positions = std::cmp::min_by_key(positions, labelled, |it| it.len());
                }
            }
        }
        positions
            .iter()
            .filter_map(|position| snapshot.object(uids.get(*position)?))
            .collect()
    }

    /// Drops the groups of a read that has been repeated, as its positions have changed.
    pub fn forget(&mut self, read: &(Query, Depth)) {
        self.0.get_mut().remove(read);
    }
}

impl GroupBy {
    fn group(&self, snapshot: &Snapshot, uids: &[Name]) -> Groups {
        let mut groups: HashMap<Name, Vec<usize>> = HashMap::default();
        for (position, uid) in uids.iter().enumerate() {
            if let Some(object) = snapshot.object(uid) {
                groups
                    .entry(self.key_of(object))
                    .or_default()
                    .push(position);
            }
        }
        groups
            .into_iter()
            .map(|(key, positions)| (key, positions.into()))
            .collect()
    }

    fn key_of(&self, object: &Obj) -> Name {
        match self {
            Self::Namespace => object.namespace.clone().unwrap_or_default(),
            Self::Name => full_name(object.namespace(), &object.name),
            Self::Field(path) => object.selectable_field(path),
            Self::NamespaceAndLabel(key) => full_name(
                object.namespace(),
                object.labels.get(key).unwrap_or_default(),
            ),
            Self::NamespaceAndField(path) => {
                full_name(object.namespace(), &object.selectable_field(path))
            }
        }
    }
}

fn full_name(namespace: Option<&str>, name: &str) -> Name {
    smol_str::format_smolstr!("{}/{name}", namespace.unwrap_or_default())
}
