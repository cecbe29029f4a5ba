//! Gives each manifest the finalizer that an operator among the same files would put on it.
//!
//! A chart has the Database `orders`, and a Deployment that may update Databases. So `orders` gets
//! the finalizer `db.acme.example/*`, and the model then finds that the uninstall takes that
//! finalizer's controller away.

use std::sync::Arc;

use foldhash::HashMap;

use crate::api::manifest::presumed_finalizer;
use crate::api::{Depth, Name, Obj, Object, Resource};
use crate::attribution::{Controller, health};
use crate::catalogue::{self, WhenApplied};
use crate::model::{Context, Settings, Simulation, has_third_party_finalizer};
use crate::snapshot::{Snapshot, View};

pub fn add_finalizers(snapshot: &mut Snapshot, settings: Settings) {
    let view = View::new(snapshot, Depth::Cached);
    let context = Context::new(&view, settings);
    let present = Simulation::present(&context);
    let mut usual: HashMap<Arc<Resource>, Vec<Name>> = HashMap::default();

    let mut held: Vec<Obj> = Vec::new();
    let manifests = snapshot.objects().filter(|object| object.is_manifest());
    for object in manifests.filter(|object| !has_third_party_finalizer(object)) {
        let mut entries = catalogue::when_applied(&object.resource);
        let applies = |entry: &&'static WhenApplied| {
            let conditions = present.conditions_for(object);
            entry.when_any.is_empty() || conditions.any_met(object, &entry.when_any) == Ok(true)
        };
        let candidates = match entries.find(applies) {
            Some(entry) => entry
                .gets
                .iter()
                .map(|name| presumed_finalizer(name).into())
                .collect(),
            None => usual
                .entry(object.resource.clone())
                .or_insert_with_key(|resource| usual_finalizers(resource))
                .clone(),
        };
        if let Some(finalizer) = candidates
            .into_iter()
            .find(|it| is_added(&context, object, it))
        {
            let finalizers = object
                .finalizers
                .iter()
                .cloned()
                .chain([finalizer])
                .collect();
            held.push(
                Object {
                    finalizers,
                    ..Object::clone(object)
                }
                .into(),
            );
        }
    }

    drop(present);
    drop(context);
    drop(view);
    held.into_iter().for_each(|object| snapshot.amend(object));
}

/// The finalizers that the catalogue has for this type, and then any of the type's own API group.
fn usual_finalizers(resource: &Resource) -> Vec<Name> {
    let entries = catalogue::entries()
        .iter()
        .filter(|entry| entry.is_for(resource));
    let names = entries.filter_map(|entry| entry.names.first().cloned());
    let of_group = (!resource.is_built_in()).then(|| format!("{}/", resource.group));
    names
        .chain(of_group)
        .map(|start| presumed_finalizer(&start).into())
        .collect()
}

/// Whether a workload that runs would add this finalizer to the object.
fn is_added(context: &Context<'_>, object: &Obj, finalizer: &str) -> bool {
    let view = context.view;
    let Controller::Workloads(candidates) = context
        .attributions
        .of(view, object, finalizer, None)
        .controller
    else {
        return false;
    };
    candidates.iter().any(|candidate| {
        health::trouble(
            view,
            candidate,
            &health::pods(view, &candidate.workload),
            false,
        )
        .is_none()
    })
}
