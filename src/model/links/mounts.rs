//! Which Pods mount a PVC. The Pods of each namespace are indexed once, so that a namespace with
//! many PVCs is not searched once for each.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::api::{Name, Obj, Object, Type, pod};
use crate::model::Context;
use crate::snapshot::{Filter, Listing, NotAvailable};

/// The index of each namespace that has been asked about.
#[derive(Default)]
pub struct Mounts(RefCell<HashMap<Option<Name>, PodsByClaim>>);

struct PodsByClaim {
    pods: HashMap<String, Vec<Obj>>,
    unseen: Option<NotAvailable>,
}

impl Context<'_> {
    pub(in crate::model) fn pods_mounting(&self, claim: &Object) -> Listing {
        let mut namespaces = self.mounts.0.borrow_mut();
        let known = namespaces
            .entry(claim.namespace.clone())
            .or_insert_with(|| {
                let Listing { items, unseen } =
                    self.view.list(Type::POD, claim.namespace(), Filter::All);
                let mut pods: HashMap<String, Vec<Obj>> = HashMap::default();
                for pod in &items {
                    for mount in pod::mounts(pod) {
                        pods.entry(mount.claim).or_default().push(pod.clone());
                    }
                }
                pods.values_mut().for_each(Vec::dedup);
                PodsByClaim { pods, unseen }
            });
        Listing {
            items: known
                .pods
                .get(claim.name.as_str())
                .cloned()
                .unwrap_or_default(),
            unseen: known.unseen.clone(),
        }
    }
}
