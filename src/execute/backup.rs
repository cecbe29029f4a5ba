//! Copies into the journal each object that a plan may destroy, before the first write.
//!
//! For a namespace that is its whole content, except what Kubernetes would recreate, such as a
//! Deployment's Pods. An object that cannot be read is recorded as missing, and the report says so.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};

use super::journal::Journal;
use crate::api::{Json, Obj};
use crate::cluster::Cluster;

const CONCURRENT_READS: usize = 8;
/// With more objects than this of one type in one namespace, one LIST is cheaper than a GET of
/// each.
const MOST_SEPARATE_READS: usize = 8;

/// Fails only if the journal cannot be written.
pub async fn back_up(
    cluster: &Cluster,
    journal: &RefCell<Journal>,
    objects: &[&Obj],
) -> std::io::Result<()> {
    let mut groups: BTreeMap<_, Vec<&Obj>> = BTreeMap::new();
    for object in objects {
        groups
            .entry((object.resource.qualified(), object.namespace()))
            .or_default()
            .push(object);
    }
    let copies =
        stream::iter(groups.into_values()).map(|group| back_up_group(cluster, journal, group));
    copies
        .buffer_unordered(CONCURRENT_READS)
        .try_collect()
        .await
}

/// Copies objects that share a type and a namespace.
async fn back_up_group(
    cluster: &Cluster,
    journal: &RefCell<Journal>,
    group: Vec<&Obj>,
) -> std::io::Result<()> {
    let mut not_copied: HashMap<&str, &Obj> = group
        .iter()
        .map(|object| (object.uid.as_str(), *object))
        .collect();
    let mut written = Ok(());
    if let Some(sample) = group.first().filter(|_| group.len() > MOST_SEPARATE_READS) {
        let copy = |raw: serde_json::Value| {
            if let Some(object) = not_copied
                .remove(raw.text("/metadata/uid"))
                .filter(|_| written.is_ok())
            {
                written = journal.borrow_mut().object(object, Ok(&raw));
            }
        };
        // If the LIST fails, the objects that it did not deliver are read one by one below.
        drop(
            cluster
                .for_each_raw(&sample.resource, sample.namespace(), copy)
                .await,
        );
    }
    written?;
    for object in group {
        if !not_copied.contains_key(object.uid.as_str()) {
            continue;
        }
        match cluster.raw(object).await {
            Ok(Some(raw)) if raw.text("/metadata/uid") == object.uid => {
                journal.borrow_mut().object(object, Ok(&raw))?
            }
            // Something else has deleted the object, so this run cannot destroy it.
            Ok(_) => {}
            Err(failure) => journal
                .borrow_mut()
                .object(object, Err(failure.to_string()))?,
        }
    }
    Ok(())
}
