//! A protection finalizer stays for as long as something uses the object, as a Pod uses a PVC.
//!
//! A user that is being deleted is only waited for. A user that nothing deletes is the cause. The
//! catalogue's `used_by` links name further users, for any finalizer.

use crate::api::Obj;
use crate::catalogue::{self, Relation};
use crate::causes::{Fault, InUse, InUseReason};
use crate::model::links::protection;
use crate::model::{Rule, VerdictBuilder, WaitReason};

/// Mirrors `processPVC` and its like in the protection controllers.
pub fn await_users(verdict: &mut VerdictBuilder<'_>, finalizer: &str) {
    let (simulation, held) = (verdict.simulation, verdict.object());
    if let Some(users) = verdict.seen(protection::users(simulation, held, finalizer)) {
        verdict.add_gaps(users.unseen);
        for user in &users.items {
            await_user(verdict, finalizer, user, false);
        }
    }
    for link in catalogue::links(finalizer, &held.resource, Relation::UsedBy) {
        let users = simulation.follow_link(held, link, Relation::UsedBy);
        verdict.add_gaps(users.unseen);
        let may_end_by_itself = link.passes && !simulation.context.is_overdue(held);
        for user in &users.found {
            let ends_by_itself = may_end_by_itself
                && verdict.seen(
                    simulation
                        .conditions_for(held)
                        .any_met(user, &link.stalls_if),
                ) != Some(true);
            await_user(verdict, finalizer, user, ends_by_itself);
        }
    }
}

/// Waits for a user that is going. Blames one that stays, unless its use `ends_by_itself`.
fn await_user(verdict: &mut VerdictBuilder<'_>, finalizer: &str, user: &Obj, ends_by_itself: bool) {
    let simulation = verdict.simulation;
    let leaving = if simulation.is_deleting(user) {
        Some(Rule::Collect)
    } else {
        simulation.removal_of(user)
    };
    match leaving {
        Some(through) => verdict.wait(user, WaitReason::User, through),
        None if ends_by_itself => {}
        None => verdict.blame(
            InUse {
                held: verdict.object().clone(),
                finalizer: finalizer.into(),
                why: InUseReason::Plain,
            }
            .at(user),
        ),
    }
}
