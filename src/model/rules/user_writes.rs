//! The rules for writes that the user or a plan makes. They wait for no other object, but they
//! still have to pass admission.

use super::{namespace, requests};
use crate::api::OwnerRef;
use crate::change::PropagationPolicy;
use crate::model::{Effect, Hold, Race, VerdictBuilder};

pub fn delete(verdict: &mut VerdictBuilder<'_>, policy: PropagationPolicy) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    // The garbage collector may get to a dependent before this delete does.
    if simulation
        .context
        .owners_of(object)
        .any(|owner| simulation.is_written_to(owner))
    {
        simulation.name_race(Race::Collector);
    }
    match namespace::immortality(object) {
        Some(cause) => verdict.blame(cause),
        None => requests::USERS_DELETE.on(object).check(verdict),
    }
    verdict.then(Effect::delete(Some(policy)));
}

pub fn set_owners(verdict: &mut VerdictBuilder<'_>, owners: &[OwnerRef]) {
    requests::USERS_UPDATE.on(verdict.object()).check(verdict);
    verdict.then(Effect::SetOwners(owners.to_vec()));
}

/// The user removes a hold by hand: removes a finalizer, finalizes a Namespace, or force-deletes a
/// Pod.
pub fn release(verdict: &mut VerdictBuilder<'_>, hold: &Hold) {
    let object = verdict.object();
    let submission = match hold {
        Hold::Finalizer(name) => requests::USERS_UPDATE.on(object).removing(name),
        Hold::Content => requests::USERS_FINALIZE.on(object),
        Hold::Containers => requests::USERS_DELETE.on(object),
    };
    submission.check(verdict);
    verdict.then(Effect::Release);
}
