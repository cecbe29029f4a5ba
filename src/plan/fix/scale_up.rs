//! A controller that is scaled up finishes all of its pending deletions, not only the one that was
//! asked about.
//!
//! An operator may have been stopped because somebody deleted `database/production` by mistake. A
//! fix for `database/scratch` would scale it up and so destroy both. Under `--yes` nobody reads
//! that, so the step is withheld.

use foldhash::{HashMap, HashSet};

use crate::api::Obj;
use crate::model::{Scope, Simulation, pending_for};
use crate::plan::Withheld;
use crate::text::some_of;

pub struct Guard<'g> {
    /// The held objects that the plan is for.
    own: HashSet<&'g Obj>,
    decided: HashMap<Obj, Option<Withheld>>,
}

impl<'g> Guard<'g> {
    pub fn new(own: HashSet<&'g Obj>) -> Self {
        Self {
            own,
            decided: HashMap::default(),
        }
    }

    /// Why the controller may not be scaled up with nobody there to read what else that deletes.
    pub fn withholds(&mut self, simulation: &Simulation<'_>, controller: &Obj) -> Option<Withheld> {
        let context = simulation.context;
        let is_asked_about = |object: &Obj| {
            self.own.contains(object)
                || simulation.is_followed(object)
                || context
                    .namespace_of(object)
                    .is_some_and(|home| simulation.is_followed(&home))
        };
        let decide = || {
            let mut others = pending_for(context, controller);
            others.retain(|object| !is_asked_about(object));
            let why = if others.is_empty() {
                // A dead aggregated API serves no type that an operator of custom resources holds.
                let sweep = context.sweep(&Scope::Everywhere);
                let gap = sweep.gaps.iter().find(|gap| gap.resource().is_some())?;
                format!(
                    "it may have other deletions pending, as {} could not be read",
                    gap.what
                )
            } else {
                format!(
                    "it would also finish the deletion of {}",
                    some_of(others, 3)
                )
            };
            Some(Withheld::NeedsFlags(format!(
                "{why}; run it without --yes to review that"
            )))
        };
        self.decided
            .entry(controller.clone())
            .or_insert_with(decide)
            .clone()
    }
}
