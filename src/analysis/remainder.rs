//! The objects that a deletion leaves behind although the user might expect them to go. Many of
//! them go on costing money.
//!
//! Deleting `statefulset/db` leaves the PVC `data-db-0` with its disk. Deleting that PVC leaves its
//! PV, if the reclaim policy is Retain.

use foldhash::{HashMap, HashSet};

use crate::analysis::{Analysis, Impact, Loss, Stay, is_released};
use crate::api::{Depth, Obj, Type, volume};
use crate::causes::{Leftover, LeftoverDetail, Warning, WarningDetail};
use crate::model::Context;
use crate::snapshot::Filter;
use crate::text::some_of;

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
    #[strum(to_string = "Helm never deletes what a chart has in crds/")]
    InCrdsFolder,
    #[strum(to_string = "Helm leaves a hook, unless its delete policy is hook-succeeded")]
    Hook,
    #[strum(to_string = "{0} is told not to prune it")]
    NotPruned(&'static str),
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
    let mut sets: HashMap<Option<&str>, HashMap<&str, &Obj>> = HashMap::default();
    for object in impact.objects().filter(|object| impact.is_sure(object)) {
        if object.is(Type::CLAIM) {
            if let Ok(Some(volume)) = context.volume_bound_to(object)
                && impact.loss(object) != Some(Loss::Data)
            {
                remainders.push(RemainderReason::Retained.of(&volume));
            }
        } else if object.is(Type::STATEFUL_SET) {
            sets.entry(object.namespace())
                .or_default()
                .insert(object.name.as_str(), object);
        }
    }
    for (namespace, sets) in &sets {
        remainders.extend(claims_of(context, *namespace, sets));
    }
    remainders.retain(|remainder| !impact.contains(&remainder.object));
    for Warning {
        object, concern, ..
    } in warnings
    {
        if let WarningDetail::LosesController(workload) = concern {
            remainders.push(RemainderReason::Unserved(workload.clone()).of(object));
        }
    }
    remainders
}

/// For a preflight: adds what stays of releases, of an operator and of cloud resources, and takes
/// out whatever is deleted after all.
pub(super) fn complete(context: &Context<'_>, analysis: &mut Analysis) {
    let deleted: HashSet<&Obj> = analysis
        .would_delete
        .iter()
        .chain(&analysis.may_delete)
        .collect();
    let lost = analysis
        .remainders
        .extract_if(.., |it| deleted.contains(&it.object));
    let lost = some_of(lost.map(|remainder| remainder.object), 3);
    if !lost.is_empty() {
        context.note(format!(
            "these are meant to stay, but are deleted with their namespace, CRD or owner: {lost}"
        ));
    }
    let mut others = of_releases_and_operator(analysis);
    others.extend(analysis.staying.iter().map(Remainder::from));
    others.retain(|remainder| !deleted.contains(&remainder.object));
    analysis.remainders.extend(others);
    Remainder::tidy(&mut analysis.remainders);
}

/// The objects that Helm is told to keep, and what stays of an operator.
pub fn of_releases_and_operator(analysis: &Analysis) -> Vec<Remainder> {
    let kept = analysis.releases.iter().flat_map(|release| &release.kept);
    let staying = analysis
        .installation
        .iter()
        .flat_map(|found| &found.staying);
    let of_operator =
        staying.map(|(object, why)| RemainderReason::OfOperator(why.to_string()).of(object));
    kept.map(|kept| RemainderReason::KeptByHelm.of(kept))
        .chain(of_operator)
        .collect()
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

/// The PVCs of these StatefulSets of one namespace, found by their names: TEMPLATE-SET-NUMBER.
fn claims_of(
    context: &Context<'_>,
    namespace: Option<&str>,
    sets: &HashMap<&str, &Obj>,
) -> Vec<Remainder> {
    let claims = context
        .view
        .list_at(Type::CLAIM, namespace, Filter::All, Depth::Cached)
        .items;
    let of_claim = |claim: &Obj| {
        let (stem, number) = claim.name.rsplit_once('-')?;
        number.parse::<u32>().ok()?;
        let mut endings = stem.match_indices('-').map(|(dash, _)| &stem[dash + 1..]);
        let set = endings.find_map(|name| sets.get(name))?;
        Some(RemainderReason::ClaimOf(Obj::clone(set)).of(claim))
    };
    claims.iter().filter_map(of_claim).collect()
}
