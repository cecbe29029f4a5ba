//! Plans: which writes to make, and in which order. No I/O and no clock.

mod allowance;
mod check;
mod due;
mod fix;
mod mend;
mod named_finalizer;
mod order;
mod scale_up;
mod step;

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

pub use self::allowance::Allowance;
pub use self::fix::Fix;
pub use self::order::analyse_with_order;
pub use self::step::{Key, Role, Step, Withheld};
use crate::api::Obj;
use crate::change::Change;

#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Stage>,
    /// The steps that are not taken, each with its reason.
    pub withheld: Vec<Step>,
    /// The targets that the steps free.
    pub frees: Vec<Obj>,
    pub also_deleted: Vec<Obj>,
}

/// Steps that may be written together, once the stages before have had their effect.
pub struct Stage {
    pub purpose: Purpose,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Purpose {
    #[strum(to_string = "what stands in the way")]
    Mend,
    #[strum(to_string = "the objects that a controller must clean up, while it still can")]
    CleanUp,
    #[strum(to_string = "the webhooks and APIs whose backend is about to go")]
    Registrations,
    #[strum(to_string = "the controllers, and what they need")]
    Controllers,
    #[strum(to_string = "the CRDs and namespaces")]
    Homes,
}

impl Plan {
    pub fn taken(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    /// Covers what would be written and what would go. It leaves out what changes by itself, such as a
    /// resourceVersion or the Events in a bypass.
    pub fn hash(&self) -> String {
        let line = |step: &Step| match &step.action.change {
            Change::SetOwners(owners) => format!("{} {}", step.key(), serde_json::json!(owners)),
            _ => step.key().to_string(),
        };
        let lines: BTreeSet<String> =
            self.taken().map(line).chain(self.also_deleted.iter().map(|object| object.uid.to_string())).collect();
        let digest = Sha256::digest(lines.into_iter().collect::<Vec<_>>().join("\n"));
        digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect()
    }
}
