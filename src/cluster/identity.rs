//! Tells one cluster from another. Kubernetes gives a cluster no ID, but its namespace
//! `kube-system` lasts as long as it does.

use super::Cluster;
use crate::api::{Json, Obj, Object, Type};
use crate::snapshot::Snapshot;

const SYSTEM: &str = "kube-system";

impl Cluster {
    /// The UID of `kube-system`, which is read unless the snapshot has it. `None` if that fails.
    pub async fn uid(&self, snapshot: &Snapshot) -> Option<String> {
        let is_it = |object: &&Obj| object.is(Type::NAMESPACE) && object.name == SYSTEM;
        if let Some(namespace) = snapshot.objects().find(is_it) {
            return Some(namespace.uid.to_string());
        }
        let raw = self
            .raw(&Object::unread("v1", "Namespace", SYSTEM))
            .await
            .ok()??;
        raw.some_text("/metadata/uid").map(str::to_owned)
    }
}
