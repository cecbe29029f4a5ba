//! Ghosts: objects whose namespace was forced away. They can be read and deleted, but every update fails.

use crate::api::{Obj, Object};
use crate::causes::{Fault, Ghost};
use crate::change::Action;
use crate::model::{Context, Repair, Scope, VerdictBuilder};

pub fn is_ghost(context: &Context<'_>, object: &Object) -> bool {
    object.namespace().is_some_and(|namespace| matches!(context.namespace(namespace), Ok(None)))
}

/// Mirrors `Lifecycle.Admit`. `wake` are the writes that get the update tried again.
pub fn check_update(verdict: &mut VerdictBuilder<'_>, ghost: &Obj, wake: &[Action]) {
    let (simulation, name) = (verdict.simulation, ghost.namespace.clone().unwrap_or_default());
    if !is_ghost(simulation.context, ghost) || simulation.has(&Repair::NamespaceExists(name.clone())) {
        return;
    }
    let sweep = simulation.context.sweep(&Scope::Namespace(name.clone()));
    let content = simulation.context.content(&name);
    let other = content.iter().find(|other| *other != ghost && !simulation.is_followed(other)).cloned();
    let fault = if other.is_none() && sweep.is_complete() { Ghost::Alone(wake.to_vec()) } else { Ghost::Among(other) };
    verdict.blame(fault.at(ghost));
}
