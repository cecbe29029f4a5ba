//! What somebody might expect a deletion to take, and what stays and goes on costing money.
//!
//! Deleting `statefulset/db` leaves the claim `data-db-0` with its disk. Deleting that claim leaves
//! its volume, if the reclaim policy is Retain.

use crate::analysis::{Impact, Loss};
use crate::api::{Depth, Json, Obj, Type, volume};
use crate::causes::{Warning, WarningDetail};
use crate::model::Context;
use crate::snapshot::Filter;

#[derive(Clone)]
pub struct Remainder {
    pub object: Obj,
    pub why: RemainderReason,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum RemainderReason {
    #[strum(to_string = "Helm is told to keep it")]
    KeptByHelm,
    #[strum(to_string = "its reclaim policy keeps it, with its data")]
    Retained,
    #[strum(to_string = "its driver has not destroyed it yet")]
    Unreclaimed,
    #[strum(to_string = "{0} leaves its claims, with their data")]
    ClaimOf(Obj),
    #[strum(to_string = "stays, and loses its controller, {0}; deleting it later would hang")]
    Unserved(Obj),
}

impl RemainderReason {
    pub fn of(self, object: &Obj) -> Remainder {
        Remainder {
            object: object.clone(),
            why: self,
        }
    }
}

impl Remainder {
    /// Sorts them, and leaves one for each object.
    pub fn tidy(remainders: &mut Vec<Self>) {
        remainders.sort_by(|a, b| (&a.object, &a.why).cmp(&(&b.object, &b.why)));
        remainders.dedup_by(|later, earlier| later.object == earlier.object);
    }
}

pub fn of(context: &Context<'_>, impact: &Impact, warnings: &[Warning]) -> Vec<Remainder> {
    let mut remainders = Vec::new();
    for object in impact.objects().filter(|object| impact.is_sure(object)) {
        if object.is(Type::CLAIM) {
            let retained = context
                .volume_bound_to(object)
                .ok()
                .flatten()
                .filter(|_| impact.loss(object) != Some(Loss::Data));
            remainders.extend(retained.map(|volume| RemainderReason::Retained.of(&volume)));
        } else if object.is(Type::STATEFUL_SET) {
            remainders.extend(
                claims_of(context, object)
                    .map(|claim| RemainderReason::ClaimOf(object.clone()).of(&claim)),
            );
        }
    }
    remainders.retain(|remainder| !impact.contains(&remainder.object));
    for Warning { object, concern } in warnings {
        if let WarningDetail::LosesController(workload) = concern {
            remainders.push(RemainderReason::Unserved(workload.clone()).of(object));
        }
    }
    remainders
}

/// The volumes that an earlier run has released, by deleting their claim or its namespace. A run
/// that was killed has not told of them, so the next one does.
pub fn released_earlier(context: &Context<'_>, targets: &[&Obj]) -> Vec<Remainder> {
    let targets: Vec<&&Obj> = targets
        .iter()
        .filter(|target| target.is_any(&[Type::NAMESPACE, Type::CLAIM]))
        .collect();
    if targets.is_empty() {
        return Vec::new();
    }
    let was_claimed_by_a_target = |released: &&Obj| {
        let claim = volume::claim_ref(released);
        targets.iter().any(|target| match target.namespace() {
            None => claim.namespace.as_deref() == Some(&target.name),
            home => {
                claim.namespace.as_deref() == home && claim.name.as_deref() == Some(&target.name)
            }
        })
    };
    let volumes = context.view.list(Type::VOLUME, None, Filter::All).items;
    let released = volumes
        .iter()
        .filter(|it| matches!(it.body().text("/status/phase"), "Released" | "Failed"));
    let why = |released| {
        if volume::is_destroyed_on_release(released) {
            RemainderReason::Unreclaimed
        } else {
            RemainderReason::Retained
        }
    };
    released
        .filter(was_claimed_by_a_target)
        .map(|released| why(released).of(released))
        .collect()
}

/// A StatefulSet names each claim TEMPLATE-SET-NUMBER.
fn claims_of(context: &Context<'_>, set: &Obj) -> impl Iterator<Item = Obj> {
    let ending = format!("-{}", set.name);
    let claims = context
        .view
        .list_at(Type::CLAIM, set.namespace(), Filter::All, Depth::Cached)
        .items;
    claims.into_iter().filter(move |claim| {
        let parts = claim.name.rsplit_once('-');
        parts.is_some_and(|(start, number)| {
            start.ends_with(&ending) && number.parse::<u32>().is_ok()
        })
    })
}
