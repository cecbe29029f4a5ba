//! What the commands that a report prints would destroy, so that the report can say so beforehand.
//!
//! A PVC is blocked by the Pod that mounts it, and the report ends in `kubectl delete pod/web`.
//! That also takes the Pod's ephemeral volume, and lets any other Terminating PVC of that Pod go.
//! kubectl asks nothing and knows nothing of what is spared. So the report names that data, and
//! prints no command at all if a spared object would go.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::consequences::destroyed_data;
use super::{Impact, Outcome, Request, Spared, Start};
use crate::api::{Depth, Obj, Type};
use crate::change::PropagationPolicy;
use crate::model::Context;

/// What is lost if the reader follows the advice about one object.
#[derive(Default)]
pub struct LossByHand {
    /// The volumes and snapshots that are destroyed, in words.
    pub data: BTreeSet<String>,
    /// An object that would go, and must stay.
    pub spared: Option<Obj>,
}

/// By the object that a remedy or a precaution would have the reader delete. A Node stands for its
/// Pods.
pub fn losses(
    context: &Context<'_>,
    request: &Request,
    outcomes: &[Outcome],
) -> HashMap<Obj, LossByHand> {
    let of_causes = outcomes
        .iter()
        .flat_map(|outcome| &outcome.findings)
        .filter_map(|finding| finding.cause.deleted_by_hand());
    let of_warnings = outcomes
        .iter()
        .flat_map(|outcome| &outcome.warnings)
        .filter_map(|warning| warning.deleted_by_hand());
    // Each deleted object, with the object that its command is about.
    let mut deleted: HashMap<Obj, Vec<Obj>> = HashMap::default();
    for subject in of_causes.chain(of_warnings).collect::<BTreeSet<Obj>>() {
        let objects = if subject.is(Type::NODE) {
            context.pods_on(&subject).items
        } else {
            vec![subject.clone()]
        };
        for object in objects {
            // A diagnosis lists no more than it needs, so the PVCs that go with the object may not
            // have been read.
            context
                .view
                .prefetch(Type::CLAIM, object.namespace(), Depth::Cached);
            deleted.entry(object).or_default().push(subject.clone());
        }
    }
    let mut losses: HashMap<Obj, LossByHand> = HashMap::default();
    if deleted.is_empty() {
        return losses;
    }
    let start = |object: &Obj| Start::Delete(object.clone(), PropagationPolicy::Background);
    let impact = Impact::of(context, deleted.keys().map(start));
    let subjects_behind = |lost: &Obj| -> Vec<Obj> {
        let deleters = impact.cascades_from_transitively(lost);
        deleters
            .iter()
            .filter_map(|deleter| deleted.get(deleter))
            .flatten()
            .cloned()
            .collect()
    };
    for warning in destroyed_data(context, impact.objects()) {
        for subject in subjects_behind(&warning.object) {
            losses
                .entry(subject)
                .or_default()
                .data
                .extend(warning.data_at_risk());
        }
    }
    // An `--except` that is not valid has ended the analysis before this.
    let spared = Spared::new(context, &request.for_replanning());
    for warning in spared
        .iter()
        .flat_map(|spared| spared.endangered_by(&impact))
    {
        for subject in subjects_behind(&warning.object) {
            losses
                .entry(subject)
                .or_default()
                .spared
                .get_or_insert_with(|| warning.object.clone());
        }
    }
    losses
}
