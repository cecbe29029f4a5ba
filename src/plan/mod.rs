//! Plans: which writes to make, and in which order. No I/O and no clock.

mod fix;
mod forecast;
mod next_steps;
mod step;
mod teardown;

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

pub use self::fix::{Fix, FixPolicy, SuggestedFix};
pub use self::step::{Step, StepId, StepKind, Withheld};
pub use self::teardown::{Teardown, analyse_with_order};
use crate::api::Obj;
use crate::causes::{Notice, Warning};
use crate::change::Change;
use crate::snapshot::Gap;

#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Stage>,
    /// The steps that are not taken, each with its reason.
    pub withheld: Vec<Step>,
    /// The targets that the steps free.
    pub frees: Vec<Obj>,
    pub also_deleted: Vec<Obj>,
    /// Those of `also_deleted` that may appear between two looks without the plan having grown.
    pub incidental: BTreeSet<Obj>,
    /// Whether it only clears the way for Helm, which deletes the rest of the targets.
    pub leaves_the_rest: bool,
    /// The volumes that outlive their claims.
    pub retained: Vec<Obj>,
    pub warnings: Vec<Warning>,
    /// What could not be read, and could hide more that goes.
    pub gaps: BTreeSet<Gap>,
}

/// Steps that may be written together, once the stages before have had their effect.
pub struct Stage {
    pub purpose: Purpose,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Purpose {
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
}

impl Plan {
    pub fn taken(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    /// Covers what would be written, freed, deleted and destroyed. It leaves out what changes by itself, such as a
    /// resourceVersion or the Events in a bypass.
    pub fn hash(&self) -> String {
        let line = |step: &Step| match &step.action.change {
            Change::SetOwners(owners) => format!("{} {}", step.id(), serde_json::json!(owners)),
            _ if step.waits_for_stuck_after => format!("{} if still held", step.id()),
            _ => step.id().to_string(),
        };
        let named = |fate: &str, object: &Obj| format!("{fate} {}", object.uid);
        let destroyed = self.warnings.iter().filter(|warning| warning.is(Notice::VolumeDestroyed));
        let lines: BTreeSet<String> = (self.taken().map(line))
            .chain(self.frees.iter().map(|object| named("frees", object)))
            .chain(self.also_deleted.iter().map(|object| named("deletes", object)))
            .chain(destroyed.map(|warning| named("destroys", &warning.object)))
            .collect();
        let digest = Sha256::digest(lines.into_iter().collect::<Vec<_>>().join("\n"));
        digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Object;
    use crate::causes::Level;
    use crate::change::Policy;

    fn deleting(policy: Policy) -> Plan {
        let step = Step::new(
            Change::Delete(policy).to(&Object::unread("v1", "Namespace", "a")),
            Level::Safe,
            StepKind::Remedy,
        );
        Plan { stages: vec![Stage { purpose: Purpose::Mend, steps: vec![step] }], ..Plan::default() }
    }

    #[test]
    fn the_hash_is_stable_and_covers_the_cascade() {
        assert_ne!(deleting(Policy::Background).hash(), deleting(Policy::Orphan).hash());
        // The start of the SHA-256 of "~namespaces//a delete orphan".
        assert_eq!(deleting(Policy::Orphan).hash(), "79f56f9ba5283a2b");
    }
}
