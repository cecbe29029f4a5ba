//! What the commands that a report prints would destroy, so that the report can say so beforehand.
//!
//! A PVC is blocked by the Pod that mounts it, and the report ends in `kubectl delete pod/web`.
//! That also takes the Pod's ephemeral volume, and lets any other Terminating PVC of that Pod go.
//! kubectl asks nothing and knows nothing of what is spared. So the report names that data, and
//! prints no command at all if a spared object would go.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::consequences::data_destroyed_by;
use super::spared::harmful_writes;
use super::{Analysis, Impact, Request, Spared, Start};
use crate::api::{Depth, Obj, Type};
use crate::causes::{Leftover, Warning};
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
    analysis: &Analysis,
) -> HashMap<Obj, LossByHand> {
    let outcomes = &analysis.outcomes;
    let of_leftovers = analysis
        .leftovers
        .iter()
        .flatten()
        .filter_map(Leftover::deleted_by_hand);
    let of_causes = outcomes
        .iter()
        .flat_map(|outcome| &outcome.findings)
        .filter_map(|finding| finding.cause.deleted_by_hand());
    let of_warnings = outcomes
        .iter()
        .flat_map(|outcome| &outcome.warnings)
        .filter_map(|warning| warning.deleted_by_hand());
    let start = |object: Obj| Start::Delete(object, PropagationPolicy::Background);
    let with_starts = |subject: Obj| {
        let deleted = if subject.is(Type::NODE) {
            context.pods_on(&subject).items
        } else {
            vec![subject.clone()]
        };
        (subject, deleted.into_iter().map(start).collect())
    };
    let subjects: BTreeSet<Obj> = of_causes.chain(of_warnings).chain(of_leftovers).collect();
    let commands: Vec<(Obj, Vec<Start>)> = subjects.into_iter().map(with_starts).collect();
    // A diagnosis lists no more than it needs, so the PVCs that go with the objects may not have
    // been read.
    let starts = commands.iter().flat_map(|(_, starts)| starts);
    let namespaces: BTreeSet<Option<&str>> =
        starts.map(|start| start.object().namespace()).collect();
    for namespace in namespaces {
        context.view.prefetch(Type::CLAIM, namespace, Depth::Cached);
    }
    let mut losses: HashMap<Obj, LossByHand> = HashMap::default();
    if commands.is_empty() {
        return losses;
    }
    let lost_data = |impact: &Impact| data_destroyed_by(context, impact);
    for (subject, warnings) in harmful_writes(context, commands.clone(), lost_data) {
        let data = warnings.iter().filter_map(Warning::data_at_risk);
        losses.entry(subject).or_default().data.extend(data);
    }
    // An `--except` that is not valid has ended the analysis before this.
    if let Ok(spared) = Spared::new(context, &request.for_replanning()) {
        for (subject, warning) in spared.endangering(context, commands) {
            losses.entry(subject).or_default().spared = Some(warning.object);
        }
    }
    losses
}
