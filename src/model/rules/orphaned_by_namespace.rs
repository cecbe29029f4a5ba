//! OrphanedObjects: objects whose namespace was forced away. They can be read, and whatever looks
//! up their namespace fails.

use super::admission;
use crate::api::{Obj, Object};
use crate::causes::{ApiCall, Cause, Fault, OrphanRemoval, OrphanedObject};
use crate::change::Action;
use crate::model::versions::Since;
use crate::model::{Context, Repair, Scope, Simulation};

pub fn is_orphaned_by_namespace(context: &Context<'_>, object: &Object) -> bool {
    object
        .namespace()
        .is_some_and(|namespace| matches!(context.namespace(namespace), Ok(None)))
}

/// Mirrors `Lifecycle.Admit`, and the hooks' `MatchNamespaceSelector`. `wake` are the writes that
/// get the call made again.
pub fn refusal(
    simulation: &Simulation<'_>,
    object: &Obj,
    call: ApiCall,
    wake: &[Action],
) -> Option<Cause> {
    let context = simulation.context;
    let refuses_updates = call == ApiCall::Update && !context.has(Since::GHOST_UPDATES);
    // The namespace is read only where its absence would matter.
    let guard = if refuses_updates {
        None
    } else {
        Some(admission::namespace_reader(simulation, object, call)?)
    };
    cause(simulation, object, guard, wake)
}

/// `None` if the namespace exists, or a plan has made it. `guard` is the hook that looks the
/// namespace up.
pub fn cause(
    simulation: &Simulation<'_>,
    ghost: &Obj,
    guard: Option<Obj>,
    wake: &[Action],
) -> Option<Cause> {
    let name = ghost.namespace.clone()?;
    if !is_orphaned_by_namespace(simulation.context, ghost)
        || simulation.has(&Repair::NamespaceExists(name.clone()))
    {
        return None;
    }
    let sweep = simulation.context.sweep(&Scope::Namespace(name.clone()));
    let content = simulation.context.content(&name);
    let other = content
        .iter()
        .find(|other| *other != ghost && !simulation.is_followed(other))
        .cloned();
    let way_out = if other.is_none() && sweep.is_complete() {
        OrphanRemoval::Alone(wake.to_vec())
    } else {
        OrphanRemoval::Among(other)
    };
    Some(OrphanedObject { way_out, guard }.at(ghost))
}

/// Of a ghost that nobody has deleted.
pub fn never_deleted(simulation: &Simulation<'_>, ghost: &Obj) -> Cause {
    OrphanedObject {
        way_out: OrphanRemoval::Delete,
        guard: admission::namespace_reader(simulation, ghost, ApiCall::Delete),
    }
    .at(ghost)
}
