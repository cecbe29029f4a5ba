//! Finds the answer to a narrow query within the result of a wide read, without scanning that
//! result each time.
//!
//! Say that all Pods of the cluster were listed, and the analysis asks for those on the node `w1`.
//! The first such query groups the list by `spec.nodeName`, and the query for any other node uses
//! the same groups. They last from one pass of the analysis to the next, as the read does.

use std::cell::RefCell;

use foldhash::HashMap;

use super::{Filter, Query, Snapshot};
use crate::api::{Depth, Name, Obj};

#[derive(PartialEq, Eq, Hash)]
enum GroupBy {
    Namespace,
    Name,
    Field(Name),
    NamespaceAndField(Name),
}

/// For each key, the positions of its objects in a read's list of UIDs.
type Groups = HashMap<Name, Vec<usize>>;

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
            (Filter::Name(name), namespace)
                if namespace.is_some() || !query.resource.namespaced =>
            {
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
        let groups = reads
            .entry((read.0.clone(), read.1))
            .or_default()
            .entry(by)
            .or_insert_with_key(|by| by.group(snapshot, uids));
        groups
            .get(&key)
            .into_iter()
            .flatten()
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
        let mut groups = Groups::default();
        for (position, uid) in uids.iter().enumerate() {
            if let Some(object) = snapshot.object(uid) {
                groups
                    .entry(self.key_of(object))
                    .or_default()
                    .push(position);
            }
        }
        groups
    }

    fn key_of(&self, object: &Obj) -> Name {
        match self {
            Self::Namespace => object.namespace.clone().unwrap_or_default(),
            Self::Name => full_name(object.namespace(), &object.name),
            Self::Field(path) => object.selectable_field(path),
            Self::NamespaceAndField(path) => {
                full_name(object.namespace(), &object.selectable_field(path))
            }
        }
    }
}

fn full_name(namespace: Option<&str>, name: &str) -> Name {
    smol_str::format_smolstr!("{}/{name}", namespace.unwrap_or_default())
}
