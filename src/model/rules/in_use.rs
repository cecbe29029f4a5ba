//! A protection finalizer stays for as long as something uses the object.

use crate::api::Json;
use crate::causes::{Fault, InUse};
use crate::model::links::protection::users;
use crate::model::{Link, Rule, VerdictBuilder};

/// Mirrors `processPVC` and its like in the protection controllers.
pub fn await_users(verdict: &mut VerdictBuilder<'_>, finalizer: &str) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    let Some(users) = verdict.seen(users(simulation, object, finalizer)) else { return };
    // A snapshot or a clone in the making ends by itself.
    let passes = finalizer.ends_with("as-source-protection") || finalizer.ends_with("cloning-protection");
    verdict.doubt(users.unseen);
    for user in &users.items {
        let leaving = if simulation.is_deleting(user) { Some(Rule::Collect) } else { simulation.removal_of(user) };
        match leaving {
            Some(through) => verdict.wait(user, Link::User, through),
            None if passes && !simulation.context.is_overdue(object) && user.body().at("/status/error").is_null() => {}
            None => verdict.blame(InUse { held: object.clone(), finalizer: finalizer.into() }.at(user)),
        }
    }
}
