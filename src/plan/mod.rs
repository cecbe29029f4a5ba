//! Plans: which writes to make, in which order, and what they can destroy. There is no I/O and no
//! clock here; `execute` carries plans out.
//!
//! A plan answers two questions, with opposite assumptions. `Plan::impact` is what it can destroy,
//! assuming that every controller works. `Plan::expected` is what is sure to be gone at its end,
//! assuming that whatever is shown to be broken stays broken.
//!
//! For `--teardown ns/shop`, with a Database in that namespace, stage 1 deletes the Database and
//! stage 2 the namespace. The impact is the namespace with all its content. The files take part in
//! this order:
//!
//! | File | Job |
//! | --- | --- |
//! | `fix`, `teardown` | Choose the steps for `--fix` and `--teardown`, and put them in stages |
//! | `step`, `gate` | One write, and what must be gone before it is sent |
//! | `forecast` | Replays the stages in the model, to see what is sure to go |
//! | `approval` | Records what the user agreed to, and compares each later plan with that |
//! | `next_steps` | Says which steps may be written now |
//! | `account` | Says at the end what was really deleted |

mod account;
mod approval;
mod fix;
mod forecast;
mod gate;
mod next_steps;
mod step;
mod teardown;

use std::collections::{BTreeMap, BTreeSet};

pub use self::account::Account;
pub use self::approval::{Approval, PlanReview};
pub use self::fix::{Fix, FixPolicy, SuggestedFix};
pub use self::gate::Gate;
pub use self::next_steps::next_batch;
pub use self::step::{Step, StepId, StepKind, Withheld};
pub use self::teardown::{Caller, Refusal, Teardown, analyse_with_order};
use crate::analysis::{Impact, ReleaseName, Remainder};
use crate::api::Obj;
use crate::causes::Warning;
use crate::change::Command;
use crate::snapshot::Gap;

/// The writes of a fix or a teardown, and their consequences.
#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Stage>,
    /// The steps that are not taken, each with its reason.
    pub withheld: Vec<Step>,
    /// The targets that are gone once the whole operation is over.
    pub targets: Vec<Obj>,
    /// The targets that a teardown does not start to delete, each with its reasons.
    pub refused: BTreeMap<Obj, Refusal>,
    /// The most that the whole operation can destroy.
    pub impact: Impact,
    /// All that is sure to be gone after the last stage.
    pub expected: BTreeSet<Obj>,
    /// What an earlier plan of this run expected to go, and now stays, since its target is no
    /// longer to be deleted.
    pub abandoned: Vec<Obj>,
    /// The objects of the impact that the user did not name, and that only `--force` deletes.
    pub unnamed: BTreeSet<Obj>,
    /// The Helm releases that were planned for, each with its objects.
    pub releases: BTreeMap<ReleaseName, BTreeSet<Obj>>,
    /// The `helm uninstall`s for which the stages clear the way, and that the user is to run.
    pub uninstalls: Vec<Command>,
    /// The objects that a `helm uninstall` among the steps creates for its hooks, by name alone.
    pub hooks: Vec<Obj>,
    /// The objects that stay, although the user might expect them to be deleted.
    pub remainders: Vec<Remainder>,
    /// The `--finalizer` and `--all-finalizers` flags. They let the run remove finalizers from
    /// whichever objects have them, so the hash covers the flags in place of those steps.
    pub override_flags: Vec<String>,
    pub warnings: Vec<Warning>,
    /// What could not be read, and could hide more objects that are deleted.
    pub gaps: BTreeSet<Gap>,
}

/// Steps that may be written together, once the stages before have had their effect.
#[derive(Clone)]
pub struct Stage {
    pub purpose: StagePurpose,
    pub steps: Vec<Step>,
}

/// The heading of a stage. A stage whose deletes differ in purpose gets the one listed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum StagePurpose {
    #[strum(to_string = "fix what blocks the deletion")]
    Fix,
    #[strum(to_string = "objects with finalizers, while their controllers still run")]
    CleanUp,
    #[strum(to_string = "webhook configurations and APIServices whose backend is deleted next")]
    Registrations,
    #[strum(to_string = "the Helm release")]
    Uninstall,
    #[strum(to_string = "the other objects")]
    Rest,
    #[strum(to_string = "CRDs and namespaces")]
    NamespacesAndCrds,
    #[strum(to_string = "your own RBAC")]
    OwnRights,
}

impl Plan {
    /// Whether `helm uninstall` is the rest of the operation, once the stages are over.
    pub fn ends_in_uninstall(&self) -> bool {
        !self.uninstalls.is_empty()
    }

    /// The steps of all stages in order, without the withheld ones.
    pub fn taken(&self) -> impl Iterator<Item = &Step> {
        steps_of(&self.stages)
    }
}

fn steps_of(stages: &[Stage]) -> impl Iterator<Item = &Step> {
    stages.iter().flat_map(|stage| &stage.steps)
}
