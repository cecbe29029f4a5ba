//! A CRD waits for its instances, which the API server itself deletes, past admission.

use super::admission::{self, Request};
use super::conversion;
use crate::api::{CRD_CLEANUP, Depth, Object};
use crate::model::{Actor, Deleter, Effect, Facts, Link, Rule, Ruling};
use crate::snapshot::{Failure, Filter, Gap, Listing, Query, Unseen, Want};

impl Facts<'_> {
    pub fn instances(&self, definition: &Object) -> (Listing, Option<Failure>) {
        let (plural, group) = definition.name.split_once('.').unwrap_or_default();
        match self.view.discovery().by_plural(group, plural) {
            Some(resource) => {
                self.view.query_any_version(&Query::new(resource, None, Filter::All), Depth::Cached, Want::Objects)
            }
            None => (
                Listing {
                    items: Vec::new(),
                    unseen: Some(Unseen::Gap(Gap::new(&*definition.name, "no version of it is served"))),
                },
                None,
            ),
        }
    }
}

pub fn await_instances(ruling: &mut Ruling<'_>) {
    let (world, definition) = (ruling.world, ruling.object());
    let (instances, unconvertible) = world.facts.instances(definition);
    let (plural, group) = definition.name.split_once('.').unwrap_or_default();
    match unconvertible.zip(world.facts.view.discovery().by_plural(group, plural)) {
        Some((failure, resource)) if instances.items.is_empty() => {
            ruling.blame(conversion::cause(world, resource, Some(&failure)))
        }
        _ => ruling.doubt(instances.unseen),
    }
    for instance in &instances.items {
        ruling.wait(instance, Link::Instance, Rule::Delete(Deleter::Definition));
    }
    if ruling.is_clear() {
        admission::check(ruling, Request::Update(Some(CRD_CLEANUP)), ruling.is_unexplained(), Vec::new());
    }
    ruling.then(Actor::ApiServer, Effect::Release);
}

pub fn delete_instance(ruling: &mut Ruling<'_>) {
    if !ruling.world.is_deleting(ruling.object()) {
        conversion::check(ruling, ruling.object());
        ruling.then(Actor::ApiServer, Effect::delete(None));
    }
}
