//! Finds the part of a wide read that a narrower query asks for. It lasts from pass to pass, as the
//! read does.

use std::cell::RefCell;

use foldhash::HashMap;

use super::{Filter, Query, Snapshot};
use crate::api::{Depth, Name, Obj};

#[derive(PartialEq, Eq, Hash)]
enum By {
    Namespace,
    Name,
    Field(Name),
    NamespaceAndField(Name),
}

/// Places in a read's list of UIDs.
type Places = HashMap<Name, Vec<usize>>;

#[derive(Default)]
pub struct QueryIndex(RefCell<HashMap<(Query, Depth), HashMap<By, Places>>>);

impl QueryIndex {
    /// Those objects of `read` that the query may select. `uids` are that read's.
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
                (By::Name, full_name(namespace.as_deref(), name))
            }
            (Filter::Field(path, value), Some(namespace)) => (
                By::NamespaceAndField(path.clone()),
                full_name(Some(namespace), value),
            ),
            (Filter::Field(path, value), None) => (By::Field(path.clone()), value.clone()),
            (_, Some(namespace)) if read.0.namespace.is_none() => {
                (By::Namespace, namespace.clone())
            }
            _ => return uids.iter().filter_map(|uid| snapshot.object(uid)).collect(),
        };
        let mut reads = self.0.borrow_mut();
        let places = reads
            .entry((read.0.clone(), read.1))
            .or_default()
            .entry(by)
            .or_insert_with_key(|by| {
                let mut places = Places::default();
                for (place, object) in (0..)
                    .zip(uids)
                    .filter_map(|(place, uid)| Some((place, snapshot.object(uid)?)))
                {
                    let key = match by {
                        By::Namespace => object.namespace.clone().unwrap_or_default(),
                        By::Name => full_name(object.namespace(), &object.name),
                        By::Field(path) => object.selectable_field(path),
                        By::NamespaceAndField(path) => {
                            full_name(object.namespace(), &object.selectable_field(path))
                        }
                    };
                    places.entry(key).or_default().push(place);
                }
                places
            });
        places
            .get(&key)
            .into_iter()
            .flatten()
            .filter_map(|place| snapshot.object(uids.get(*place)?))
            .collect()
    }

    /// For a read that has been made anew.
    pub fn forget(&mut self, read: &(Query, Depth)) {
        self.0.get_mut().remove(read);
    }
}

fn full_name(namespace: Option<&str>, name: &str) -> Name {
    smol_str::format_smolstr!("{}/{name}", namespace.unwrap_or_default())
}
