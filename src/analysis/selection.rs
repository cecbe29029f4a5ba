//! Joins all the ways in which a request chooses targets, and leaves out those that are too young,
//! excluded or spared.

use foldhash::HashSet;

use super::targets::{self, Presence, ResolvedTarget, ResolvedTargets};
use super::{Exclusions, Question, Request, Selection, Spared, operator, release};
use crate::api::Obj;
use crate::model::Context;
use crate::text::some_of;

/// The targets of a request, each of them once. Those of its releases come first, in Helm's order.
pub fn select_targets(
    context: &Context<'_>,
    request: &Request,
    exclusions: &Exclusions,
    spared: &Spared,
) -> anyhow::Result<ResolvedTargets> {
    let mut found = ResolvedTargets::default();
    for name in &request.releases {
        let mut of_release = release::resolve(context, request, name)?;
        if matches!(request.selection, Selection::Pinned(_)) {
            of_release.targets.clear();
            // The analysis that found the pinned objects has reported the gaps of its own search.
            of_release.gaps.clear();
        }
        found.add_whole(context, request, &format!("the release {name}"), of_release);
    }
    if let Some(asked) = request.operator() {
        let installed = operator::resolve(context, request, asked, spared)?;
        found.add_whole(
            context,
            request,
            &format!("the operator {}", asked.name),
            installed,
        );
    }
    let mut others = targets::resolve(context, request)?;
    let young = others
        .targets
        .extract_if(.., |target| target.is_too_young(context, request));
    note_too_young(context, young.map(|target| target.object));
    found.add(others);

    let mut seen = HashSet::default();
    found
        .targets
        .retain(|target| seen.insert(target.object.clone()));
    let mut seen = HashSet::default();
    found
        .releases
        .retain(|release| seen.insert((release.namespace.clone(), release.name.clone())));

    // Helm knows nothing of what is spared, so a prediction and a teardown have to judge all that
    // the uninstall would delete. Nor can an operator's workload stay while the rest of it goes.
    let (releases, installation) = (&found.releases, &found.installation);
    let is_inseparable = |object: &Obj| {
        releases.iter().any(|release| release.has(object))
            || installation
                .iter()
                .any(|operator| operator.core.contains(object))
    };
    found.targets.retain(|ResolvedTarget { object, .. }| {
        !exclusions.covers(&object.resource) || (request.is_teardown() && is_inseparable(object))
    });
    let left_out = found
        .targets
        .extract_if(.., |ResolvedTarget { object, .. }| {
            (request.question == Question::Diagnosis || !is_inseparable(object))
                && spared.leaves_out(context, request, object)
        });
    Spared::note_left_out(
        context,
        &left_out.map(|target| target.object).collect::<Vec<_>>(),
    );
    Ok(found)
}

/// Whether `--older-than` leaves the object out. One with no creation time is not known to be old.
///
/// The age is taken at the time of the snapshot. A run chooses its targets from its first snapshot
/// alone, so no object becomes a target by growing old during the run.
pub fn is_too_young(context: &Context<'_>, request: &Request, object: &Obj) -> bool {
    let now = context.view.now();
    request.older_than.is_some_and(|age| {
        object
            .created
            .is_none_or(|created| now.since(created) < age)
    })
}

fn note_too_young(context: &Context<'_>, names: impl Iterator<Item = impl std::fmt::Display>) {
    let names = some_of(names, 3);
    if !names.is_empty() {
        context.note(format!(
            "skipped, as not old enough for --older-than: {names}"
        ));
    }
}

impl ResolvedTarget {
    /// A target that is absent or unreadable stays, so that the report says so.
    fn is_too_young(&self, context: &Context<'_>, request: &Request) -> bool {
        matches!(self.presence, Presence::Present) && is_too_young(context, request, &self.object)
    }
}

impl ResolvedTargets {
    fn add(&mut self, more: Self) {
        self.targets.extend(more.targets);
        self.gaps.extend(more.gaps);
        self.releases.extend(more.releases);
        self.left.extend(more.left);
        self.installation = self.installation.take().or(more.installation);
    }

    /// Adds targets that go together or not at all, unless one of them is too young.
    fn add_whole(&mut self, context: &Context<'_>, request: &Request, name: &str, whole: Self) {
        match whole
            .targets
            .iter()
            .find(|target| target.is_too_young(context, request))
        {
            Some(young) => {
                let with_reason = format!("{name}, which has {}", young.object);
                note_too_young(context, std::iter::once(with_reason));
            }
            None => self.add(whole),
        }
    }
}
