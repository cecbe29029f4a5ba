//! A finalizer may keep an object for the sake of other objects, which are its *keepers*.
//!
//! A chart for CI runners puts a finalizer on the Secret with which they log in. The controller
//! removes it as the last step of the RunnerSet's own clean-up. So the Secret waits for the
//! RunnerSet, and not the RunnerSet for the Secret. Getting that direction wrong does harm: a fix
//! would remove the very Secret that the clean-up still needs.
//!
//! This file judges such a finalizer. There are three ways to know a keeper:
//!
//! 1. The catalogue has a `kept_for` link.
//! 2. The finalizer names it, as `tf.dependency.of.orders-db` does.
//! 3. It is a custom resource of the same project that owns or names the object.
//!
//! `named` has the first two, and `guessed` the third.

mod guessed;
mod named;

pub use self::guessed::KnownProjectObjects;
use super::controller::HeldObject;
use crate::api::{Name, Obj};
use crate::attribution::Controller;
use crate::causes::{ControllerState, Fault, InUse, InUseReason};
use crate::model::rules::finalizer::is_third_party;
use crate::model::{Hold, Rule, Simulation, VerdictBuilder, WaitReason};
use crate::snapshot::NotAvailable;

/// A project with more types than this is not searched for keepers, as each type costs a request.
const MOST_TYPES: usize = 40;

/// The keepers of one finalizer on one object.
#[derive(Default)]
pub struct Keepers {
    pub found: Vec<Obj>,
    /// Whether the catalogue says so. Otherwise it is a guess.
    is_known: bool,
    /// If there is none, and there must have been one: the words for it.
    gone: Option<GoneKeeper>,
    unseen: Vec<NotAvailable>,
}

struct GoneKeeper {
    name: String,
    /// Why the finalizer is taken to wait for it.
    grounds: String,
}

/// How far a keeper's own deletion has come.
#[derive(PartialEq, Eq)]
enum KeeperProgress {
    Staying,
    Leaving(Rule),
    CleanedUp,
    /// Its finalizers are off, and its controller has not removed those of the objects it kept.
    Skipped,
}

fn progress_of(simulation: &Simulation<'_>, keeper: &Obj) -> KeeperProgress {
    if !simulation.is_deleting(keeper) {
        return simulation
            .removal_of(keeper)
            .map_or(KeeperProgress::Staying, KeeperProgress::Leaving);
    }
    let own: Vec<&Name> = keeper
        .finalizers
        .iter()
        .filter(|name| is_third_party(keeper, name))
        .collect();
    let is_stripped = |name: &&Name| {
        simulation.is_waived(&Rule::RemoveHold(Hold::Finalizer((*name).clone())).on(keeper))
    };
    if own
        .iter()
        .any(|name| simulation.has_finalizer(keeper, name))
    {
        KeeperProgress::Leaving(Rule::Collect)
    } else if own.iter().any(is_stripped) || (own.is_empty() && keeper.deletion.is_some()) {
        KeeperProgress::Skipped
    } else {
        KeeperProgress::CleanedUp
    }
}

impl Keepers {
    pub fn is_known(&self) -> bool {
        self.is_known
    }

    /// Whether the finalizer is, or was, there for another object's sake.
    pub fn exist_or_existed(&self) -> bool {
        !self.found.is_empty() || self.gone.is_some()
    }

    /// Whether the keepers' clean-ups have run in the simulation, which removes the finalizer.
    pub fn have_cleaned_up(&self, simulation: &Simulation<'_>) -> bool {
        let has_cleaned_up = |keeper| progress_of(simulation, keeper) == KeeperProgress::CleanedUp;
        !self.found.is_empty() && self.found.iter().all(has_cleaned_up)
    }

    /// Waits for the keepers that are being deleted, and blames those that stay. A guess blames
    /// only once the deletion is overdue.
    pub fn await_them(&self, verdict: &mut VerdictBuilder<'_>, finalizer: &str) {
        let (simulation, held) = (verdict.simulation, verdict.object());
        verdict.add_gaps(self.unseen.iter().cloned());
        for keeper in &self.found {
            match progress_of(simulation, keeper) {
                KeeperProgress::Leaving(through) => {
                    verdict.wait(keeper, WaitReason::KeptFor, through)
                }
                KeeperProgress::Staying if self.is_known || simulation.context.is_overdue(held) => {
                    let in_use = InUse {
                        held: held.clone(),
                        finalizer: finalizer.into(),
                        why: InUseReason::Plain,
                    };
                    verdict.blame(in_use.at(keeper).certain_if(self.is_known));
                }
                KeeperProgress::Staying | KeeperProgress::CleanedUp | KeeperProgress::Skipped => {}
            }
        }
    }

    /// The state of a controller that waits for a keeper which is gone, or whose clean-up was
    /// skipped.
    pub fn awaited_in_vain(&self, simulation: &Simulation<'_>) -> Option<ControllerState> {
        let is_skipped = |keeper: &&Obj| {
            self.is_known && progress_of(simulation, keeper) == KeeperProgress::Skipped
        };
        let (awaited, grounds) = match (&self.gone, self.found.iter().find(is_skipped)) {
            (Some(gone), _) => (gone.name.clone(), gone.grounds.clone()),
            (None, Some(keeper)) => (keeper.handle(), ONLY_ITS_CLEAN_UP.to_owned()),
            (None, None) => return None,
        };
        Some(ControllerState::WaitsInVain {
            awaited,
            grounds,
            is_proven: self.is_known,
        })
    }
}

const ONLY_ITS_CLEAN_UP: &str = "only that object's clean-up removes this finalizer";

impl HeldObject<'_> {
    pub(super) fn keepers(&self) -> Keepers {
        let has_controller = matches!(
            self.attribution.controller,
            Controller::Workloads(_) | Controller::Outside
        );
        self.keepers_in_catalogue()
            .or_else(|| {
                has_controller.then(|| {
                    self.keeper_named_by_finalizer()
                        .unwrap_or_else(|| self.guessed_keepers())
                })
            })
            .unwrap_or_default()
    }
}

/// The keepers of all the third parties' finalizers of this object.
pub fn keepers_of(simulation: &Simulation<'_>, object: &Obj) -> Vec<Obj> {
    let finalizers = object
        .finalizers
        .iter()
        .filter(|name| is_third_party(object, name));
    finalizers
        .flat_map(|name| HeldObject::with(simulation, object, name, |held| held.keepers().found))
        .collect()
}
