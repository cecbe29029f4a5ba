//! Once a Node is gone, the Pod garbage collector deletes the Pods that were scheduled on it.

use super::Provider;
use crate::api::{Obj, Object, Type, pod};
use crate::model::Context;
use crate::snapshot::{Filter, Listing};

pub(super) const PROVIDER: Provider = Provider {
    above: |context, object| context.node_of(object).into_iter().collect(),
    below: |context, object| context.pods_on(object).items,
    // Until the Node is gone, nothing has asked its Pods to go.
    removal: |_, _| None,
};

impl Context<'_> {
    /// The Pods on a Node. Empty if the object is not a Node.
    pub fn pods_on(&self, node: &Object) -> Listing {
        if !node.is(Type::NODE) {
            return Listing::default();
        }
        self.view.list(
            Type::POD,
            None,
            Filter::Field("spec.nodeName".into(), node.name.clone()),
        )
    }

    fn node_of(&self, object: &Object) -> Option<Obj> {
        if !object.is(Type::POD) {
            return None;
        }
        self.view.get(Type::NODE, None, pod::node(object)?).ok()?
    }
}
