//! Objects that are orphaned by their namespace: somebody removed the Namespace's finalizer while
//! they were still in it.
//!
//! Such an object can be read, but any request for which the API server looks up its Namespace
//! fails. Before 1.37 that is every update, so its finalizers cannot be removed. The way out is to
//! create the Namespace again for a moment.

use super::admission;
use crate::api::{Obj, Object};
use crate::causes::{ApiCall, Cause, Fault, OrphanRemoval, OrphanedObject};
use crate::change::Action;
use crate::model::versions::Since;
use crate::model::{Context, Repair, Scope, Simulation};

/// Whether the object's Namespace is known not to exist.
pub fn is_orphaned_by_namespace(context: &Context<'_>, object: &Object) -> bool {
    object
        .namespace()
        .is_some_and(|namespace| matches!(context.namespace(namespace), Ok(None)))
}

/// The cause if this call fails because the object's Namespace is missing. Mirrors
/// `Lifecycle.Admit`, and admission's `MatchNamespaceSelector`. `wake` has the writes that make the
/// sender try the call again.
pub fn refusal(
    simulation: &Simulation<'_>,
    object: &Obj,
    call: ApiCall,
    wake: &[Action],
) -> Option<Cause> {
    let context = simulation.context;
    let refuses_updates = call == ApiCall::Update && !context.has(Since::UPDATES_WITHOUT_NAMESPACE);
    // The namespace is read only where its absence would matter.
    let guard = if refuses_updates {
        None
    } else {
        Some(admission::namespace_reader(simulation, object, call)?)
    };
    cause(simulation, object, guard, wake)
}

/// The cause at an orphaned object. `None` if its Namespace exists, or a plan has created it.
/// `guard` is the webhook configuration or policy for which the Namespace is looked up.
pub fn cause(
    simulation: &Simulation<'_>,
    orphan: &Obj,
    guard: Option<Obj>,
    wake: &[Action],
) -> Option<Cause> {
    let name = orphan.namespace.clone()?;
    if !is_orphaned_by_namespace(simulation.context, orphan)
        || simulation.has(&Repair::NamespaceExists(name.clone()))
    {
        return None;
    }
    let sweep = simulation.context.sweep(&Scope::Namespace(name.clone()));
    let content = simulation.context.content(&name);
    let other = content
        .iter()
        .find(|other| *other != orphan && !simulation.is_followed(other))
        .cloned();
    let way_out = if other.is_none() && sweep.is_complete() {
        OrphanRemoval::Alone(wake.to_vec())
    } else {
        OrphanRemoval::Among(other)
    };
    Some(OrphanedObject { way_out, guard }.at(orphan))
}

/// The cause at an orphaned object that nobody has deleted yet.
pub fn never_deleted(simulation: &Simulation<'_>, orphan: &Obj) -> Cause {
    OrphanedObject {
        way_out: OrphanRemoval::Delete,
        guard: admission::namespace_reader(simulation, orphan, ApiCall::Delete),
    }
    .at(orphan)
}
