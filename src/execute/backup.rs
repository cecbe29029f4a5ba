//! Copies into the journal each object that a plan may destroy, before the first write.
//!
//! For a namespace that is its whole content, but for what Kubernetes would make again, such as a
//! Deployment's Pods. An object that cannot be read is entered as missing, and the report says so.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};

use super::journal::Journal;
use crate::api::{Json, Obj};
use crate::cluster::Cluster;

const CONCURRENT_READS: usize = 8;
/// For more objects of one type in one namespace, a list is cheaper than a read of each.
const MOST_SEPARATE_READS: usize = 8;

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
        // What a list that fails has not given is read one by one.
        drop(
            cluster
                .for_each_raw(&sample.resource, sample.namespace(), copy)
                .await,
        );
    }
    written?;
    for object in group
        .into_iter()
        .filter(|object| not_copied.contains_key(object.uid.as_str()))
    {
        match cluster.raw(object).await {
            Ok(Some(raw)) if raw.text("/metadata/uid") == object.uid => {
                journal.borrow_mut().object(object, Ok(&raw))?
            }
            // It has gone by itself, so the run cannot lose it.
            Ok(_) => {}
            Err(failure) => journal
                .borrow_mut()
                .object(object, Err(failure.to_string()))?,
        }
    }
    Ok(())
}
