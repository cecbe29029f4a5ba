//! Finds all that holds some targets, by running the model, supposing the causes found lifted, and running on.

use crate::api::Obj;
use crate::causes::{Cause, Code};
use crate::change::Change;
use crate::model::{Path, Simulation, Task, Trace};

/// Causes hidden behind more layers than this are left for a later run to find.
const MOST_LAYERS: usize = 64;

#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    /// The task that it stands in the way of; its object is the held one.
    pub task: Task,
    pub path: Path,
    /// Whether it holds the target only once other causes are lifted.
    pub latent: bool,
}

pub struct CauseSearch<'a, 't> {
    pub simulation: Simulation<'a>,
    targets: &'t [Obj],
    layer: usize,
}

impl<'a, 't> CauseSearch<'a, 't> {
    pub fn new(mut simulation: Simulation<'a>, targets: &'t [Obj]) -> Self {
        simulation.run();
        Self { simulation, targets, layer: 0 }
    }

    /// What holds each target in the simulation as it now stands.
    pub fn findings(&self) -> Vec<Vec<Finding>> {
        let of = |target: &Obj| {
            if self.simulation.is_gone(target) {
                Vec::new()
            } else {
                Trace::new(&self.simulation, target).findings(self.layer > 0)
            }
        };
        self.targets.iter().map(of).collect()
    }

    /// False if that changes nothing.
    pub fn lift(&mut self, finding: &Finding) -> bool {
        // A ring is no obstacle of any one task: lifting it means breaking its link.
        if finding.cause.code == Code::OwnershipCycle {
            for action in finding.cause.remedies.iter().flat_map(|remedy| &remedy.actions) {
                if let Change::SetOwners(owners) = &action.change {
                    self.simulation.set_owners(&action.object, owners.clone());
                }
            }
            return true;
        }
        self.simulation.lift(&finding.task, &finding.cause)
    }

    /// Runs on after lifts. False once the limit on layers is reached.
    pub fn advance(&mut self) -> bool {
        self.layer += 1;
        self.simulation.run();
        if self.layer == MOST_LAYERS {
            self.simulation
                .context
                .note(format!("causes hidden behind more than {MOST_LAYERS} others were not followed"));
        }
        self.layer < MOST_LAYERS
    }

    /// Every cause of each target, latent ones too.
    pub fn exhaust(&mut self) -> Vec<Vec<Finding>> {
        let mut all = vec![Vec::new(); self.targets.len()];
        loop {
            let mut lifted = false;
            for (known, found) in all.iter_mut().zip(self.findings()) {
                for finding in found {
                    lifted |= self.lift(&finding);
                    known.push(finding);
                }
            }
            if !lifted || !self.advance() {
                return all;
            }
        }
    }
}

impl Trace {
    pub fn findings(&self, latent: bool) -> Vec<Finding> {
        let finding = |(place, task, cause): &(usize, Task, Cause)| Finding {
            cause: cause.clone(),
            task: task.clone(),
            path: self.path(*place, task),
            latent,
        };
        self.causes.iter().map(finding).collect()
    }
}
