//! Reads causes from the messages in a Namespace's conditions.
//!
//! Most of this is only for a dump, which may lack the objects at fault. With a live cluster the
//! rules read those objects, since conditions can be out of date. Discovery is the exception: the
//! namespace controller may get another answer than the user does.

use super::finalizer::is_third_party;
use super::{admission, api_service, control_plane, conversion, namespace};
use crate::api::{Json, Obj, Object, Resource, split_api_version};
use crate::causes::{Cause, Fault, RemainingFinalizer};
use crate::model::Simulation;
use crate::snapshot::{Failure, Filter, Gap, GapReason, GapSubject, Query};

/// The APIs that the namespace controller says it cannot discover. Each cause is only likely.
pub fn undiscovered_apis(simulation: &Simulation<'_>, namespace: &Object) -> Vec<Cause> {
    let Some(condition) = namespace
        .condition("NamespaceDeletionDiscoveryFailure")
        .filter(|condition| namespace.deletion.is_some() && condition.text("/status") == "True")
    else {
        return Vec::new();
    };
    // A new message leaves the condition's own time as it was.
    let written = condition
        .time("/lastTransitionTime")
        .max(control_plane::last_write(namespace));
    let complaint = api_service::DiscoveryComplaint {
        message: condition.text("/message"),
        written: written.filter(|written| Some(*written) >= namespace.deletion),
        has_lasted: simulation.context.is_overdue(namespace),
    };
    failing_apis(complaint.message)
        .filter_map(|(group, version)| {
            api_service::reported(simulation, group, version, &complaint)
        })
        .map(Cause::likely)
        .collect()
}

/// The webhooks and policies that the conditions name. Each cause is only likely.
pub fn causes(simulation: &Simulation<'_>, namespace: &Object) -> Vec<Cause> {
    let mut causes = Vec::new();
    if let Some(complaint) = namespace::content_failure(namespace) {
        let failure = Failure::new(complaint);
        match unconverted_type(simulation, complaint) {
            Some(resource) => {
                causes.extend(conversion::cause(simulation, &resource, Some(&failure)))
            }
            None => causes.extend(admission::reported(simulation, &failure)),
        }
    }
    causes.into_iter().map(Cause::likely).collect()
}

/// The third parties' finalizers that a Namespace says its content has, and that no object in the
/// files shows. From "Some content in the namespace has finalizers remaining: FINALIZER in N
/// resource instances, …".
pub fn unseen_finalizers(namespace: &Obj, content: &[Obj]) -> Vec<Cause> {
    let remaining = entries(namespace, "NamespaceFinalizersRemaining").filter_map(|entry| {
        let (finalizer, instances) = entry.split_once(" in ")?;
        Some(RemainingFinalizer {
            finalizer: finalizer.into(),
            objects: instances.split(' ').next()?.parse().ok()?,
        })
    });
    let is_unseen = |left: &RemainingFinalizer| {
        is_third_party(namespace, &left.finalizer)
            && !content
                .iter()
                .any(|object| object.has_finalizer(&left.finalizer))
    };
    remaining
        .filter(is_unseen)
        .map(|left| left.at(namespace).likely())
        .collect()
}

/// The list after the colon in a condition that is true.
fn entries<'n>(namespace: &'n Object, kind: &str) -> impl Iterator<Item = &'n str> {
    let condition = namespace
        .condition(kind)
        .filter(|condition| condition.text("/status") == "True");
    condition
        .and_then(|condition| condition.text("/message").split_once(": "))
        .into_iter()
        .flat_map(|(_, list)| list.split(", "))
}

/// A gap for each type that the Namespace says it still contains, if the dump has no such object in
/// it. From "Some resources are remaining: PLURAL.GROUP has N resource instances, …".
pub fn unseen_content(
    simulation: &Simulation<'_>,
    namespace: &Object,
    content: &[Obj],
) -> Vec<Gap> {
    let types = entries(namespace, "NamespaceContentRemaining")
        .filter_map(|entry| entry.split_once(" has ")?.0.split_once('.'));
    let discovery = simulation.context.view.discovery();
    let mut gaps = Vec::new();
    for (plural, group) in types {
        let subject = match discovery.by_plural(group, plural) {
            Some(resource) => {
                if content
                    .iter()
                    .any(|object| object.resource.same_type(resource))
                {
                    continue;
                }
                let query = Query::new(resource, Some(&namespace.name), Filter::All);
                GapSubject::Objects(query.into())
            }
            None => GapSubject::Type(format!("{plural}.{group}").into()),
        };
        gaps.push(subject.because(GapReason::NotInFiles));
    }
    gaps
}

/// From `ErrGroupDiscoveryFailed`: "… list of server APIs: GROUP/VERSION: why, GROUP/VERSION: why".
fn failing_apis(message: &str) -> impl Iterator<Item = (&str, &str)> {
    let list = message
        .split_once("server APIs: ")
        .map_or("", |(_, list)| list);
    let names = list
        .split(", ")
        .filter_map(|entry| Some(entry.split_once(": ")?.0));
    names
        .filter(|name| !name.contains(' '))
        .filter_map(|name| name.split_once('/'))
}

/// From "conversion webhook for GROUP/VERSION, Kind=KIND failed".
fn unconverted_type(simulation: &Simulation<'_>, message: &str) -> Option<Resource> {
    let (api_version, rest) = message
        .split_once("conversion webhook for ")?
        .1
        .split_once(", Kind=")?;
    let kind = rest.split(' ').next()?;
    let served = simulation
        .context
        .view
        .discovery()
        .in_group(split_api_version(api_version).0);
    let known = served
        .iter()
        .find(|resource| resource.kind == kind)
        .map(|resource| Resource::clone(resource));
    Some(known.unwrap_or_else(|| Resource::guessed(api_version, kind, true)))
}
