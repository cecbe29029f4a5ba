//! Works out which `kubectl get` commands a dump has the output of, so that the report does not ask
//! for them again. A `kind: List` does not record its command, so this goes by what is in its file.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::api::{Name, Obj, Resource};
use crate::snapshot::Fetched;

/// The files that have a `kind: List`.
#[derive(Default)]
pub struct ListFiles {
    files: HashSet<Arc<str>>,
    has_empty_list: bool,
}

impl ListFiles {
    pub fn add(&mut self, file: &Arc<str>, is_empty: bool) {
        self.files.insert(file.clone());
        self.has_empty_list |= is_empty;
    }

    /// `objects` are all that were read, with every copy.
    pub fn fetched(&self, objects: &[Obj]) -> Fetched {
        let mut by_file: HashMap<&str, (HashSet<&Resource>, HashSet<&Name>)> = HashMap::default();
        for object in objects {
            if let Some(origin) = &object.origin
                && self.files.contains(&origin.file)
            {
                let (types, namespaces) = by_file.entry(&origin.file).or_default();
                types.insert(&object.resource);
                namespaces.extend(&object.namespace);
            }
        }
        let mut lists = BTreeSet::new();
        for (types, namespaces) in by_file.into_values() {
            let only = namespaces.iter().next().filter(|_| namespaces.len() == 1);
            for resource in types {
                let namespace = only.filter(|_| resource.namespaced).map(|it| (*it).clone());
                // `-A` prints the same as `-n`, if only that namespace has the type. So the same
                // list for a second time stands for all namespaces.
                if !lists.insert((resource.qualified(), namespace)) {
                    lists.insert((resource.qualified(), None));
                }
            }
        }
        Fetched {
            lists,
            has_empty_list: self.has_empty_list,
        }
    }
}
