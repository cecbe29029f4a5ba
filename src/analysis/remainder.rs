//! The objects that a deletion leaves behind although the user might expect them to go. Many of
//! them go on costing money.
//!
//! Deleting `statefulset/db` leaves the PVC `data-db-0` with its disk. Deleting that PVC leaves its
//! PV, if the reclaim policy is Retain.

use crate::analysis::{Impact, Loss, Stay, is_released};
use crate::api::{Depth, Obj, Type, volume};
use crate::causes::{Leftover, LeftoverDetail, Warning, WarningDetail};
use crate::model::Context;
use crate::snapshot::Filter;

/// An object that stays behind.
#[derive(Clone)]
pub struct Remainder {
    pub object: Obj,
    pub why: RemainderReason,
}

/// Why an object stays behind.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum RemainderReason {
    #[strum(to_string = "Helm is told to keep it")]
    KeptByHelm,
    /// A PV that outlives its PVC.
    #[strum(to_string = "its reclaim policy keeps it, with its data")]
    Retained,
    /// A PV that should have been destroyed when its PVC went.
    #[strum(to_string = "its driver has not destroyed it yet")]
    Unreclaimed,
    /// It has to do with the operator that is the target, and is no target itself, for this reason.
    #[strum(to_string = "{0}")]
    OfOperator(String),
    /// A PVC of this StatefulSet.
    #[strum(to_string = "{0} leaves its PVCs, with their data")]
    ClaimOf(Obj),
    /// An object with a finalizer that this deleted workload served.
    #[strum(to_string = "stays, and loses its controller, {0}; deleting it later would hang")]
    Unserved(Obj),
    /// Any other leftover, with its summary.
    #[strum(to_string = "{0}")]
    Left(String),
}

impl From<&Stay> for Remainder {
    fn from(stay: &Stay) -> Self {
        RemainderReason::Left(stay.why.clone()).of(&stay.object)
    }
}

impl From<&Leftover> for Remainder {
    fn from(leftover: &Leftover) -> Self {
        let why = match leftover.detail {
            LeftoverDetail::Released(_) => RemainderReason::of_released(&leftover.object),
            _ => RemainderReason::Left(leftover.explain().summary),
        };
        why.of(&leftover.object)
    }
}

impl RemainderReason {
    fn of_released(volume: &Obj) -> Self {
        if volume::is_destroyed_on_release(volume) {
            Self::Unreclaimed
        } else {
            Self::Retained
        }
    }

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

/// What stays behind when this impact is deleted. `warnings` are the plan's.
pub fn of(context: &Context<'_>, impact: &Impact, warnings: &[Warning]) -> Vec<Remainder> {
    let mut remainders = Vec::new();
    for object in impact.objects().filter(|object| impact.is_sure(object)) {
        if object.is(Type::CLAIM) {
            if let Ok(Some(volume)) = context.volume_bound_to(object)
                && impact.loss(object) != Some(Loss::Data)
            {
                remainders.push(RemainderReason::Retained.of(&volume));
            }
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

/// The PVs that an earlier run released, by deleting their PVC or its namespace. A run that was
/// killed has not reported them, so the next one does.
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
            // The target is a Namespace.
            None => claim.namespace.as_deref() == Some(&target.name),
            namespace => {
                claim.namespace.as_deref() == namespace
                    && claim.name.as_deref() == Some(&target.name)
            }
        })
    };
    let volumes = context.view.list(Type::VOLUME, None, Filter::All).items;
    let released = volumes
        .iter()
        .filter(was_claimed_by_a_target)
        .filter(|volume| is_released(context.view, volume) == Ok(true));
    released
        .map(|volume| RemainderReason::of_released(volume).of(volume))
        .collect()
}

/// The PVCs of a StatefulSet, found by their names: TEMPLATE-SET-NUMBER.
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
