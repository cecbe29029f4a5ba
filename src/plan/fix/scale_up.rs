//! Guards the step that scales a controller up. That controller then finishes all of its pending
//! deletions, not only the one that the user asked about.
//!
//! An operator may have been stopped because somebody deleted `database/production` by mistake. A
//! fix for `database/scratch` would scale it up, and so destroy both. The plan says so, but with
//! `--yes` nobody reads the plan, so the step is withheld.

use foldhash::{HashMap, HashSet};

use crate::api::{Obj, Type, volume};
use crate::model::{Context, Scope, Simulation, pending_for, reachable};
use crate::plan::Withheld;
use crate::text::some_of;

/// Judges the scale-ups of one round of the planner.
pub struct ScaleUpGuard<'g> {
    /// The held objects that the plan is for.
    held: HashSet<&'g Obj>,
    /// The answer for each controller that has been judged.
    decided: HashMap<Obj, Option<Withheld>>,
}

impl<'g> ScaleUpGuard<'g> {
    pub fn new(held: HashSet<&'g Obj>) -> Self {
        Self {
            held,
            decided: HashMap::default(),
        }
    }

    /// Why the controller may not be scaled up while nobody reads what else that deletes.
    pub fn withholds(&mut self, simulation: &Simulation<'_>, controller: &Obj) -> Option<Withheld> {
        let context = simulation.context;
        let is_asked_about = |object: &Obj| {
            self.held.contains(object)
                || simulation.is_followed(object)
                || context
                    .namespace_of(object)
                    .is_some_and(|namespace| simulation.is_followed(&namespace))
        };
        let decide = || {
            let mut others = pending_for(context, controller);
            others.retain(|object| {
                let users = reachable(object, |used| Vec::from_iter(user_of(context, used)));
                !users.iter().any(is_asked_about)
            });
            let why = if others.is_empty() {
                // Only a gap in a known type counts. A dead aggregated API serves no type on which
                // an operator of custom resources has finalizers.
                let sweep = context.sweep(&Scope::Everywhere);
                let gap = sweep.gaps.iter().find(|gap| gap.resource().is_some())?;
                format!(
                    "could not read {}, so the controller may finish other deletions too",
                    gap.what
                )
            } else {
                format!(
                    "the controller would also finish deleting {}",
                    some_of(others, 3)
                )
            };
            Some(Withheld::NeedsFlags(format!(
                "{why}; run without --yes to review that"
            )))
        };
        self.decided
            .entry(controller.clone())
            .or_insert_with(decide)
            .clone()
    }
}

/// What a piece of storage is there for, and so is deleted with. For a VolumeAttachment that is its
/// PV. For a PV it is its PVC or, once that is gone, the namespace which the PVC was in.
fn user_of(context: &Context<'_>, object: &Obj) -> Option<Obj> {
    if !object.is(Type::VOLUME) {
        return context.volume_attached_by(object).ok()?;
    }
    let (namespace, name) = volume::claim_named_by(object)?;
    let claim = context
        .view
        .get(Type::CLAIM, Some(&namespace), &name)
        .ok()?;
    claim
        .filter(|claim| volume::is_bound_to(object, claim))
        .or_else(|| {
            // The PVC may have been in an earlier namespace of the same name.
            let namespace = context.namespace(&namespace).ok()??;
            let was_in_use = volume::released_at(object).or(object.created)?;
            (was_in_use >= namespace.created?).then_some(namespace)
        })
}
