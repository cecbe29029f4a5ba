//! Which Pods mount a PVC. The Pods of each namespace are indexed once, so that a namespace with
//! many PVCs is not searched once for each.

use std::cell::RefCell;

use foldhash::HashMap;

use super::attachments::Attachments;
use crate::api::{Name, Obj, Type, pod};
use crate::model::Context;
use crate::snapshot::{Filter, Listing, NotAvailable};

/// The indexes of who uses which volume.
#[derive(Default)]
pub struct Mounts {
    /// For each namespace that has been asked about.
    pods: RefCell<HashMap<Name, PodsByClaim>>,
    pub(super) attachments: Attachments,
}

struct PodsByClaim {
    pods: HashMap<String, Vec<Obj>>,
    unseen: Option<NotAvailable>,
}

impl Context<'_> {
    pub(in crate::model) fn pods_mounting(&self, namespace: &str, claim: &str) -> Listing {
        let mut namespaces = self.mounts.pods.borrow_mut();
        let known = namespaces.entry(namespace.into()).or_insert_with(|| {
            let Listing { items, unseen } = self.view.list(Type::POD, Some(namespace), Filter::All);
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
            items: known.pods.get(claim).cloned().unwrap_or_default(),
            unseen: known.unseen.clone(),
        }
    }
}
