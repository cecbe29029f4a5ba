//! Finds all that holds some targets, by running the model, supposing the causes found lifted, and
//! running on.

use foldhash::{HashMap, HashSet};

use crate::api::Obj;
use crate::causes::{Cause, CauseClass};
use crate::model::{Path, Simulation, Task, Trace};

/// Causes hidden behind more layers than this are left for a later run to find.
const MOST_LAYERS: usize = 64;

#[derive(Clone)]
pub struct Finding {
    pub cause: Cause,
    /// The task that the cause stands in the way of; `None` where no deletion is under way.
    pub task: Option<Task>,
    pub path: Path,
    /// Whether it holds the target only once other causes are lifted.
    pub latent: bool,
}

impl Finding {
    /// A cause that concerns its object alone.
    pub fn alone(cause: Cause, status: &str) -> Self {
        Self {
            path: Path::only(&cause.object, status),
            cause,
            task: None,
            latent: false,
        }
    }

    pub fn held(&self) -> &Obj {
        self.task
            .as_ref()
            .map_or(&self.cause.object, |task| &task.object)
    }
}

pub struct CauseSearch<'a, 't> {
    pub simulation: Simulation<'a>,
    targets: &'t [Obj],
    layer: usize,
}

impl<'a, 't> CauseSearch<'a, 't> {
    pub fn new(mut simulation: Simulation<'a>, targets: &'t [Obj]) -> Self {
        simulation.run();
        Self {
            simulation,
            targets,
            layer: 0,
        }
    }

    /// What holds each target in the simulation as it now stands.
    pub fn findings(&self) -> Vec<Vec<Finding>> {
        let simulation = &self.simulation;
        let (mut known, mut leads_to_no_ring) =
            (HashMap::<&Obj, Vec<Finding>>::default(), HashSet::default());
        for target in simulation
            .awaited_first(self.targets)
            .into_iter()
            .filter(|target| !simulation.is_gone(target))
        {
            // In a chain of targets, each would otherwise walk all that lies below it.
            let trace = Trace::up_to(simulation, target, |object| {
                leads_to_no_ring.contains(object)
            });
            let mut findings = trace.findings(self.layer > 0);
            let further = trace
                .cut_at()
                .and_then(|object| known.get(object))
                .into_iter()
                .flatten();
            findings.extend(further.map(|found| Finding {
                path: trace.leading_to(&found.path),
                ..found.clone()
            }));
            if simulation.is_deleting(target)
                && findings
                    .iter()
                    .all(|found| found.cause.fault.cycle_breaker().is_none())
            {
                leads_to_no_ring.insert(target);
            }
            known.insert(target, findings);
        }
        self.targets
            .iter()
            .map(|target| known.get(target).cloned().unwrap_or_default())
            .collect()
    }

    /// False if that changes nothing.
    pub fn lift(&mut self, finding: &Finding) -> bool {
        finding
            .task
            .as_ref()
            .is_some_and(|task| self.simulation.assume_fixed(task, &finding.cause))
    }

    /// Runs on after lifts. False once the limit on layers is reached.
    pub fn advance(&mut self) -> bool {
        self.layer += 1;
        self.simulation.run();
        if self.layer == MOST_LAYERS {
            self.simulation.context.note(format!(
                "causes hidden behind more than {MOST_LAYERS} others were not followed"
            ));
        }
        self.layer < MOST_LAYERS
    }

    /// Runs on past the causes that end by themselves, such as a grace period.
    pub fn wait_out(mut self) -> Simulation<'a> {
        loop {
            let passing = self
                .findings()
                .into_iter()
                .flatten()
                .filter(|finding| finding.cause.class() == CauseClass::Benign);
            if passing.filter(|finding| self.lift(finding)).count() == 0 || !self.advance() {
                return self.simulation;
            }
        }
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
            task: Some(task.clone()),
            path: self.path(*place, task),
            latent,
        };
        self.causes.iter().map(finding).collect()
    }
}
