//! A CRD waits for its instances, which the API server itself deletes, past admission.

use super::admission::{self, ApiCall};
use super::conversion;
use crate::api::{CRD_CLEANUP, Depth, Object};
use crate::model::{Actor, Context, Deleter, Effect, Link, Rule, VerdictBuilder};
use crate::snapshot::{Failure, Filter, Listing, Query, Reason, Unread, Want};

impl Context<'_> {
    pub fn instances(&self, definition: &Object) -> (Listing, Option<Failure>) {
        let (plural, group) = definition.name.split_once('.').unwrap_or_default();
        match self.view.discovery().by_plural(group, plural) {
            Some(resource) => {
                self.view.query_any_version(&Query::new(resource, None, Filter::All), Depth::Cached, Want::Objects)
            }
            None => (
                Listing {
                    items: Vec::new(),
                    unseen: Some(Unread::Type(definition.name.clone()).because(Reason::NotServed).into()),
                },
                None,
            ),
        }
    }
}

pub fn await_instances(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, definition) = (verdict.simulation, verdict.object());
    let (instances, unconvertible) = simulation.context.instances(definition);
    let (plural, group) = definition.name.split_once('.').unwrap_or_default();
    match unconvertible.zip(simulation.context.view.discovery().by_plural(group, plural)) {
        Some((failure, resource)) if instances.items.is_empty() => {
            verdict.blame(conversion::cause(simulation, resource, Some(&failure)))
        }
        _ => verdict.doubt(instances.unseen),
    }
    for instance in &instances.items {
        verdict.wait(instance, Link::Instance, Rule::Delete(Deleter::Definition));
    }
    if verdict.is_clear() {
        admission::check(verdict, ApiCall::Update(Some(CRD_CLEANUP)), verdict.is_unexplained(), Vec::new());
    }
    verdict.then(Actor::ApiServer, Effect::Release);
}

pub fn delete_instance(verdict: &mut VerdictBuilder<'_>) {
    if !verdict.simulation.is_deleting(verdict.object()) {
        conversion::check(verdict, verdict.object());
        verdict.then(Actor::ApiServer, Effect::delete(None));
    }
}
