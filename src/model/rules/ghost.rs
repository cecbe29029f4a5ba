//! Ghosts: objects whose namespace was forced away. They can be read and deleted, but every update fails.

use crate::api::{Obj, Object, Resource};
use crate::causes::{Cause, Code, Level, Remedy};
use crate::change::{Action, Change, Command};
use crate::model::{Context, Simulation};

pub fn is_ghost(context: &Context<'_>, object: &Object) -> bool {
    object.namespace().is_some_and(|namespace| matches!(context.namespace(namespace), Ok(None)))
}

fn cause(ghost: &Obj) -> Cause {
    let namespace = ghost.namespace().unwrap_or_default();
    Cause::new(
        Code::OrphanedByNamespace,
        ghost,
        format!("the namespace {namespace} was forced away with objects still in it"),
    )
}

/// A ghost that needs an update in order to go. `wake` are the steps that get that update tried again.
pub fn unwritable(simulation: &Simulation<'_>, ghost: &Obj, wake: &[Action]) -> Cause {
    let (context, name) = (simulation.context, ghost.namespace.clone().unwrap_or_default());
    let namespace: Obj = Object::named(&Resource::guessed("v1", "Namespace", false).into(), None, &name).into();
    let sweep = context.sweep(&crate::model::Scope::Namespace(name.clone()));
    let other_ghost =
        context.content(&name).iter().find(|other| *other != ghost && !simulation.is_followed(other)).cloned();
    let remedy = if other_ghost.is_none() && sweep.is_complete() {
        let steps = [Change::CreateNamespace.to(&namespace)].into_iter().chain(wake.iter().cloned()).collect();
        Remedy::new(Level::Force, "create the namespace, free the object, and delete the namespace again", steps)
    } else {
        let revived = other_ghost
            .map_or("what could not be read".to_owned(), |other| format!("{other} too, and any other ghost"));
        let advice = format!(
            "create the namespace again, free the object, then delete the namespace; that brings back {revived}"
        );
        Remedy::manual(advice, Command::kubectl(["create", "namespace", &name]))
    };
    cause(ghost)
        .because("until it exists again, the server refuses every update with \"namespace not found\"")
        .remedy(remedy)
}

/// A ghost that nobody has deleted.
pub fn stranded(ghost: &Obj) -> Cause {
    cause(ghost)
        .because("it was never deleted, and comes back to life if that name is used again")
        .remedy(Remedy::manual("delete it", Command::on("delete", ghost, &[])))
}
