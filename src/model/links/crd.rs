//! Deleting a CRD deletes its instances: all the custom resources of that type.

use std::sync::Arc;

use super::Provider;
use crate::api::{Depth, Obj, Object, Resource, Type};
use crate::model::{Context, Deleter, Rule};
use crate::snapshot::{Failure, Filter, GapReason, GapSubject, Listing, Query, Want};

pub(super) const PROVIDER: Provider = Provider {
    above: |context, object| context.crd_of(object).into_iter().collect(),
    below: |context, object| {
        if object.is(Type::CRD) {
            context.instances(object).0.items
        } else {
            Vec::new()
        }
    },
    removal: |simulation, object| {
        simulation
            .context
            .crd_of(object)
            .filter(|crd| simulation.is_deleting(crd))
            .map(|_| Rule::Delete(Deleter::Crd))
    },
};

impl Context<'_> {
    /// The CRD of the object's type. `None` for a built-in type, or if the CRD cannot be read.
    pub fn crd_of(&self, object: &Object) -> Option<Obj> {
        let name = (!object.resource.is_built_in())
            .then(|| Filter::Name(object.resource.qualified().into()))?;
        self.view
            .list_at(Type::CRD, None, name, Depth::Metadata)
            .items
            .pop()
    }

    /// The type that the CRD defines, if the server serves it.
    pub fn defined_by(&self, crd: &Object) -> Option<&Arc<Resource>> {
        let (plural, group) = crd.name.split_once('.')?;
        self.view.discovery().by_plural(group, plural)
    }

    /// The CRD's instances, and the error from its conversion webhook if that fails.
    pub fn instances(&self, crd: &Object) -> (Listing, Option<Failure>) {
        match self.defined_by(crd) {
            Some(resource) => self.view.query_any_version(
                &Query::new(resource, None, Filter::All),
                Depth::Cached,
                Want::Objects,
            ),
            None => (
                Listing::unseen(
                    GapSubject::Type(crd.name.clone())
                        .because(GapReason::NotServed)
                        .into(),
                ),
                None,
            ),
        }
    }
}
