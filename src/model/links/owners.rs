//! Owners take their dependents along. The garbage collector links them by UID alone.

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
    /// Those of its owners that have been read.
    pub fn owners_of(&self, object: &Object) -> impl Iterator<Item = &Obj> {
        object
            .owners
            .iter()
            .filter_map(|owner| self.view.snapshot.object(&owner.uid))
    }
}

/// Valid dependents are in the owner's namespace. Others block it just the same, so the search may
/// go further.
pub fn search_for_dependents(verdict: &mut VerdictBuilder<'_>) {
    let (context, owner) = (verdict.simulation.context, verdict.object());
    if context.settings.reach == Reach::Everywhere && context.sweep(&Scope::Everywhere).pending {
        return;
    }
    let home = context.sweep(&Scope::below(owner));
    verdict.add_known_gaps(&home.gaps);
    if owner.namespace.is_some() {
        let mut further = context.sweep(&Scope::ClusterScoped);
        read_hinted_dependents(context);
        let none_found = || context.view.snapshot.dependents(&owner.uid).is_empty();
        if context.settings.reach == Reach::Everywhere
            || (owner.deletion.is_some() && !home.pending && !further.pending && none_found())
        {
            further = context.sweep(&Scope::Everywhere);
        }
        if !further.gaps.is_empty() && context.view.snapshot.source != Source::Dump {
            context.aside(
                "not all could be searched for dependents outside the owner's namespace; a valid one is never there",
            );
        }
    }
}

/// The collector posts an Event about each dependent that it finds in the wrong namespace.
fn read_hinted_dependents(context: &Context<'_>) {
    let view = context.view;
    if context.settings.reach == Reach::Everywhere || context.has_read_hints.replace(true) {
        return;
    }
    for event in view
        .list(
            Type::EVENT,
            None,
            Filter::Field("reason".into(), "OwnerRefInvalidNamespace".into()),
        )
        .items
    {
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
