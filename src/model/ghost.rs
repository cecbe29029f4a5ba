//! Ghosts: objects whose namespace was forced away. They can be read and deleted, but every update fails.

use super::Facts;
use crate::cause::{Cause, Change, Code, Command, Level, Remedy};
use crate::discovery::Resource;
use crate::object::{Obj, Object};
use crate::phrase::count;

pub fn is_ghost(facts: &Facts<'_>, object: &Object) -> bool {
    object.namespace().is_some_and(|namespace| matches!(facts.namespace(namespace), Ok(None)))
}

fn cause(ghost: &Obj) -> Cause {
    let namespace = ghost.namespace().unwrap_or_default();
    Cause::new(
        Code::OrphanedByNamespace,
        ghost,
        format!("the namespace {namespace} was forced away with objects still in it"),
    )
}

/// A ghost that needs an update in order to go.
pub fn unwritable(facts: &Facts<'_>, ghost: &Obj) -> Cause {
    let name = ghost.namespace.clone().unwrap_or_default();
    let namespace: Obj = Object::named(&Resource::guessed("v1", "Namespace", false).into(), None, &name).into();
    let sweep = facts.sweep(&super::Scope::Namespace(name.clone()));
    let live = facts.content(&name).iter().filter(|object| object.deletion.is_none()).count();
    let remedy = if live == 0 && sweep.is_complete() {
        let create = vec![Change::CreateNamespace.to(&namespace)];
        Remedy::new(Level::Force, "create the namespace, free the object, and delete the namespace again", create)
    } else {
        let revived =
            if sweep.is_complete() { count(live, "other object") } else { "objects that could not be read".to_owned() };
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
