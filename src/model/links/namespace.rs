//! Deleting a Namespace deletes every object in it. `rules::namespace` says in which order, and
//! what can stop that.

use super::Provider;
use crate::api::Type;
use crate::model::{Deleter, Rule};

pub(super) const PROVIDER: Provider = Provider {
    above: |context, object| context.namespace_of(object).into_iter().collect(),
    below: |context, object| {
        if object.is(Type::NAMESPACE) {
            context.content(&object.name).to_vec()
        } else {
            Vec::new()
        }
    },
    removal: |simulation, object| {
        simulation
            .is_in_deleted_namespace(object)
            .then_some(Rule::Delete(Deleter::Namespace))
    },
};
