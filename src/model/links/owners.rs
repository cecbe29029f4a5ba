//! Deleting an owner deletes its dependents. The garbage collector links them by the UID in the
//! ownerReference alone, whatever the name, the kind and the namespace say.

use super::Provider;
use crate::api::{Depth, Json, Obj, Object, Type};
use crate::model::{Context, Reach, Rule, Scope, VerdictBuilder};
use crate::snapshot::{Filter, Source};

pub(super) const PROVIDER: Provider = Provider {
    above: |context, object| context.owners_of(object).cloned().collect(),
    below: |context, owner| context.view.snapshot.dependents(&owner.uid),
    removal: |simulation, object| {
        let is_collected =
            !object.owners.is_empty() && simulation.judge(&Rule::Collect.on(object)).deletes();
        is_collected.then_some(Rule::Collect)
    },
};

impl Context<'_> {
    /// Those of the object's owners that are in the snapshot. This reads nothing.
    pub fn owners_of(&self, object: &Object) -> impl Iterator<Item = &Obj> {
        object
            .owners
            .iter()
            .filter_map(|owner| self.view.snapshot.object(&owner.uid))
    }
}

/// Reads the dependents of the task's object into the snapshot.
///
/// Valid dependents are in the owner's namespace. Invalid ones elsewhere block the owner just the
/// same, so the search widens to the whole cluster if a Terminating owner has none nearby.
pub fn search_for_dependents(verdict: &mut VerdictBuilder<'_>) {
    let (context, owner) = (verdict.simulation.context, verdict.object());
    if context.settings.reach == Reach::Everywhere && context.sweep(&Scope::Everywhere).pending {
        return;
    }
    let nearby = context.sweep(&Scope::below(owner));
    verdict.add_known_gaps(&nearby.gaps);
    if owner.namespace.is_none() {
        return;
    }
    let mut further = context.sweep(&Scope::ClusterScoped);
    read_hinted_dependents(context);
    let has_none_nearby = || {
        !nearby.pending
            && !further.pending
            && context.view.snapshot.dependents(&owner.uid).is_empty()
    };
    if context.settings.reach == Reach::Everywhere
        || (owner.deletion.is_some() && has_none_nearby())
    {
        further = context.sweep(&Scope::Everywhere);
    }
    if !further.gaps.is_empty() && context.view.snapshot.source != Source::Dump {
        context.verbose_note(
            "could not list every type outside the owner's namespace; \
                 only an invalid ownerReference can put a dependent there",
        );
    }
}

/// Reads the dependents that Events point to. The garbage collector posts an Event about each
/// dependent that it finds in the wrong namespace, and those are cheaper to list than the cluster.
fn read_hinted_dependents(context: &Context<'_>) {
    let view = context.view;
    if context.settings.reach == Reach::Everywhere || context.has_read_hints.replace(true) {
        return;
    }
    let by_reason = Filter::Field("reason".into(), "OwnerRefInvalidNamespace".into());
    for event in view.list(Type::EVENT, None, by_reason).items {
        let about = event.body().at("/involvedObject");
        if let Some(resource) = view
            .discovery()
            .by_kind(about.text("/apiVersion"), about.text("/kind"))
        {
            // Reading it is enough: the snapshot links it to its owner.
            drop(view.named(
                resource,
                about.some_text("/namespace"),
                about.text("/name"),
                Depth::Metadata,
            ));
        }
    }
}
