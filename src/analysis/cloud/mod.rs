//! `--cloud-resources`: the objects that hold something which would outlast the cluster.
//!
//! `holders` finds them, and `--leftovers` lists those. For every other mode, `choice` turns them
//! into targets, and says which stay. From there on they are targets like any others. `retained`
//! knows what is kept with a retained volume.

mod choice;
mod holders;
mod retained;

use std::collections::BTreeSet;

pub use self::choice::{Stay, is_for_nodes};
pub(super) use self::holders::holder;
pub use self::retained::kept_with_retained_volumes;
use super::targets::{self, Presence, ResolvedTarget, ResolvedTargets};
use super::{Question, Request, Selection};
use crate::api::Obj;
use crate::model::{Context, Settings};
use crate::snapshot::{Gap, View};

impl Request {
    /// Whether `--cloud-resources` chooses the objects.
    pub fn is_for_cloud_resources(&self) -> bool {
        matches!(self.selection, Selection::CloudResources(_))
    }

    /// Whether it asks what deleting the cloud resources would do, as a preflight or a teardown.
    pub fn is_cloud_prediction(&self) -> bool {
        self.is_for_cloud_resources() && self.question != Question::Diagnosis
    }
}

/// The targets that the command line names beside `--cloud-resources`.
pub fn named_beside(
    context: &Context<'_>,
    request: &Request,
) -> anyhow::Result<Vec<ResolvedTarget>> {
    let Selection::CloudResources(names) = &request.selection else {
        return Ok(Vec::new());
    };
    let by_name = Request {
        selection: Selection::Named(names.clone()),
        ..request.clone()
    };
    Ok(targets::resolve(context, &by_name)?.targets)
}

fn objects_of(targets: &[ResolvedTarget]) -> Vec<Obj> {
    targets.iter().map(|target| target.object.clone()).collect()
}

/// The named targets, and those that free what the scope holds outside the cluster.
pub(super) fn resolve(context: &Context<'_>, request: &Request) -> anyhow::Result<ResolvedTargets> {
    let mut targets = named_beside(context, request)?;
    let chosen = choice::choose(context, request, &objects_of(&targets))?;
    targets.extend(chosen.targets.into_iter().map(|object| ResolvedTarget {
        object,
        presence: Presence::Present,
        origin: None,
    }));
    Ok(ResolvedTargets {
        targets,
        gaps: chosen.gaps,
        ..ResolvedTargets::default()
    })
}

/// What a teardown of this request leaves alone.
pub(super) fn staying(context: &Context<'_>, request: &Request) -> anyhow::Result<Vec<Stay>> {
    if !request.is_cloud_prediction() {
        return Ok(Vec::new());
    }
    let named = objects_of(&named_beside(context, request)?);
    Ok(choice::choose(context, request, &named)?.stays)
}

/// All that still holds something once a teardown has ended, and the gaps that could hide more.
pub fn still_held(
    view: &View<'_>,
    request: &Request,
) -> anyhow::Result<(Vec<Stay>, BTreeSet<Gap>)> {
    let context = &Context::new(
        view,
        Settings {
            probes: false,
            logs: false,
            ..request.settings
        },
    );
    let mut chosen = choice::choose(context, &request.for_replanning(), &[])?;
    let exclusions = super::Exclusions::new(view, &request.for_replanning())?;
    chosen.gaps.retain(|gap| !exclusions.covers_gap(gap));
    let unfinished = chosen.due.iter().map(|holder| Stay {
        object: holder.object.clone(),
        why: format!("{}; run this again", holder.holding.summary(&holder.object)),
        fails: true,
    });
    Ok((
        chosen.stays.into_iter().chain(unfinished).collect(),
        chosen.gaps,
    ))
}
