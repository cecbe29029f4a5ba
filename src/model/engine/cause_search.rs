//! Finds every cause that blocks some targets, including causes that are hidden behind others.
//!
//! The search goes in layers: run the simulation, collect the causes, assume that they are fixed,
//! and run on. For example, layer 0 finds that a Namespace's Pod is on a dead Node. Only with that
//! Pod gone does the namespace controller get to the ConfigMaps, so layer 1 finds the webhook that
//! refuses their deletion.

use foldhash::{HashMap, HashSet};

use crate::api::Obj;
use crate::causes::{Cause, CauseClass};
use crate::model::{Path, Simulation, Task, Trace};

/// Causes hidden behind more layers than this are left for a later run to find.
const MOST_LAYERS: usize = 64;

/// A cause, and how it comes to block a target.
#[derive(Clone)]
pub struct Finding {
    pub cause: Cause,
    /// The task that the cause blocks. `None` if no deletion is under way.
    pub task: Option<Task>,
    /// The chain of waits from the target to the blocked object.
    pub path: Path,
    /// Whether the cause will block the target only after other causes are fixed.
    pub latent: bool,
}

impl Finding {
    /// A finding whose path is just the object at fault, with `status` shown beside it.
    pub fn alone(cause: Cause, status: &str) -> Self {
        Self {
            path: Path::only(&cause.object, status),
            cause,
            task: None,
            latent: false,
        }
    }

    /// The object that the cause blocks directly, which need not be the target or the one at fault.
    pub fn held(&self) -> &Obj {
        self.task
            .as_ref()
            .map_or(&self.cause.object, |task| &task.object)
    }
}

/// A search for causes, at one of its layers.
pub struct CauseSearch<'a, 't> {
    pub simulation: Simulation<'a>,
    targets: &'t [Obj],
    layer: usize,
}

impl<'a, 't> CauseSearch<'a, 't> {
    /// Runs the simulation up to the first layer of causes.
    pub fn new(mut simulation: Simulation<'a>, targets: &'t [Obj]) -> Self {
        simulation.run();
        Self {
            simulation,
            targets,
            layer: 0,
        }
    }

    /// What blocks each target at this layer, in the order of the targets.
    pub fn findings(&self) -> Vec<Vec<Finding>> {
        let simulation = &self.simulation;
        let mut known: HashMap<&Obj, Vec<Finding>> = HashMap::default();
        // Targets whose findings another target's trace may reuse. Without that, each in a chain of
        // targets would walk all that lies below it.
        let mut reusable = HashSet::default();
        for target in simulation.awaited_first(self.targets) {
            if simulation.is_gone(target) {
                continue;
            }
            let trace = Trace::up_to(simulation, target, |object| reusable.contains(object));
            let mut findings = trace.findings(self.layer > 0);
            if let Some(reused) = trace.cut_at().and_then(|object| known.get(object)) {
                findings.extend(reused.iter().map(|found| Finding {
                    path: trace.leading_to(&found.path),
                    ..found.clone()
                }));
            }
            let has_cycle = findings
                .iter()
                .any(|found| found.cause.fault.cycle_breaker().is_some());
            if simulation.is_deleting(target) && !has_cycle {
                reusable.insert(target);
            }
            known.insert(target, findings);
        }
        self.targets
            .iter()
            .map(|target| known.get(target).cloned().unwrap_or_default())
            .collect()
    }

    /// Assumes that the finding's cause is fixed. Returns false if that changes nothing.
    pub fn assume_fixed(&mut self, finding: &Finding) -> bool {
        finding
            .task
            .as_ref()
            .is_some_and(|task| self.simulation.assume_fixed(task, &finding.cause))
    }

    /// Runs on to the next layer, after causes were assumed fixed. Returns false at the last layer
    /// that is allowed.
    pub fn advance(&mut self) -> bool {
        self.layer += 1;
        self.simulation.run();
        if self.layer == MOST_LAYERS {
            self.simulation.context.note(format!(
                "stopped after {MOST_LAYERS} causes in a row; more may show once those are fixed"
            ));
        }
        self.layer < MOST_LAYERS
    }

    /// Runs on past the causes that end by themselves, such as a grace period.
    pub fn wait_out(mut self) -> Simulation<'a> {
        loop {
            let mut has_changed = false;
            for finding in self.findings().into_iter().flatten() {
                if finding.cause.class() == CauseClass::Benign {
                    has_changed |= self.assume_fixed(&finding);
                }
            }
            if !has_changed || !self.advance() {
                return self.simulation;
            }
        }
    }

    /// Goes through all the layers, and returns every cause of each target, latent ones too.
    pub fn find_all(&mut self) -> Vec<Vec<Finding>> {
        let mut all = vec![Vec::new(); self.targets.len()];
        loop {
            let mut has_changed = false;
            for (known, found) in all.iter_mut().zip(self.findings()) {
                for finding in found {
                    has_changed |= self.assume_fixed(&finding);
                    known.push(finding);
                }
            }
            if !has_changed || !self.advance() {
                return all;
            }
        }
    }
}

impl Trace {
    /// One finding for each cause that the trace reached.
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
