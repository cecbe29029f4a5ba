//! Plans: which writes to make, in which order, and what they can destroy. No I/O and no clock.
//!
//! A plan answers two questions that lean opposite ways. `impact` is what it can destroy, if every
//! controller works. `expected` is what is sure to be gone at its end, if what is shown to be
//! broken stays broken.
//!
//! For `--teardown ns/shop`, with a Database in that namespace, stage 1 deletes the Database and
//! stage 2 the namespace. The impact is the namespace with all its content. The user agrees to
//! that, which gives an `Approval`; each later plan is compared with it; and at the end an
//! `Account` says what really went.

mod account;
mod approval;
mod fix;
mod forecast;
mod gate;
mod next_steps;
mod remainder;
mod step;
mod teardown;

use std::collections::{BTreeMap, BTreeSet};

pub use self::account::Account;
pub use self::approval::{Approval, Attendance};
pub use self::fix::{Fix, FixPolicy, SuggestedFix};
pub use self::gate::Gate;
pub use self::next_steps::next_batch;
pub use self::remainder::{Remainder, RemainderReason};
pub use self::step::{Step, StepId, StepKind, Withheld};
pub use self::teardown::{Caller, Refusal, Teardown, analyse_with_order};
use crate::analysis::Impact;
use crate::api::Obj;
use crate::causes::Warning;
use crate::snapshot::Gap;

#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Stage>,
    /// The steps that are not taken, each with its reason.
    pub withheld: Vec<Step>,
    /// The targets that are gone once the whole operation is over.
    pub targets: Vec<Obj>,
    /// The targets that a teardown does not begin.
    pub refused: BTreeMap<Obj, Refusal>,
    /// The most that the whole operation can destroy.
    pub impact: Impact,
    /// All that is sure to be gone after the last stage.
    pub expected: BTreeSet<Obj>,
    /// What an earlier plan of this run expected to go, and now stays, since its target is no
    /// longer to be deleted.
    pub abandoned: Vec<Obj>,
    /// The objects of the impact that nobody named, and that only `--force` lets go.
    pub unnamed: BTreeSet<Obj>,
    /// Whether the stages only clear the way, and `helm uninstall` is the rest of the operation.
    pub ends_in_uninstall: bool,
    /// What somebody might expect to go, and stays.
    pub remainders: Vec<Remainder>,
    /// The flags that let it remove finalizers, whichever objects have them.
    pub override_flags: Vec<String>,
    pub warnings: Vec<Warning>,
    /// What could not be read, and could hide more that goes.
    pub gaps: BTreeSet<Gap>,
}

/// Steps that may be written together, once the stages before have had their effect.
#[derive(Clone)]
pub struct Stage {
    pub purpose: StagePurpose,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum StagePurpose {
    #[strum(to_string = "what stands in the way")]
    Mend,
    #[strum(to_string = "the objects that a controller must clean up, while it still can")]
    CleanUp,
    #[strum(to_string = "the webhooks and APIs whose backend is about to go")]
    Registrations,
    #[strum(to_string = "what no clean-up needs any more")]
    Rest,
    #[strum(to_string = "the CRDs and namespaces")]
    NamespacesAndCrds,
    #[strum(to_string = "your own rights")]
    OwnRights,
}

impl Plan {
    pub fn taken(&self) -> impl Iterator<Item = &Step> {
        steps_of(&self.stages)
    }
}

fn steps_of(stages: &[Stage]) -> impl Iterator<Item = &Step> {
    stages.iter().flat_map(|stage| &stage.steps)
}
