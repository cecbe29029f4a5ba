//! The one check of a plan: the model replays its stages, which shows whether the targets go, and what else does.

use std::collections::BTreeSet;

use crate::analysis::consequences;
use crate::api::Obj;
use crate::causes::Warning;
use crate::model::{CauseSearch, Reach, Scope, Simulation};
use crate::plan::{Plan, Stage, Step};
use crate::snapshot::Gap;

pub struct Forecast {
    /// All that is gone at the end.
    gone: BTreeSet<Obj>,
    /// All that is gone or being deleted at the end, and would not have gone without the plan.
    takes: BTreeSet<Obj>,
    /// Whether all that each step waits for is gone by its stage.
    keeps_order: bool,
    warnings: Vec<Warning>,
    /// What could not be read, and could hide more that goes or holds.
    gaps: BTreeSet<Gap>,
}

impl Forecast {
    pub fn of(mut simulation: Simulation<'_>, targets: &[Obj], stages: &[Stage]) -> Self {
        targets.iter().for_each(|target| simulation.follow(target));
        simulation.run();
        let going_anyway: BTreeSet<Obj> = simulation.gone().cloned().collect();
        let mut keeps_order = true;
        for stage in stages {
            let awaited: Vec<Obj> =
                stage.steps.iter().flat_map(|step| &step.after).cloned().collect::<BTreeSet<_>>().into_iter().collect();
            awaited.iter().for_each(|object| simulation.follow(object));
            simulation = CauseSearch::new(simulation, &awaited).wait_out();
            keeps_order &= awaited.iter().all(|object| simulation.is_gone(object));
            stage.steps.iter().for_each(|step| _ = step.suppose(&mut simulation));
            simulation = CauseSearch::new(simulation, targets).wait_out();
        }
        let takes = simulation.gone().chain(simulation.newly_deleted());
        let takes =
            takes.filter(|object| !going_anyway.contains(*object) && !object.resource.is_event()).cloned().collect();
        let mut gaps: BTreeSet<Gap> =
            simulation.gaps_under(targets).into_iter().flatten().chain(simulation.unlisted().clone()).collect();
        if simulation.context.settings.reach == Reach::Everywhere && !targets.is_empty() {
            gaps.extend(simulation.context.sweep(&Scope::Everywhere).gaps.iter().cloned());
        }
        let search = CauseSearch::new(simulation, targets);
        let warnings = consequences(&search.simulation, targets, &search.findings());
        Self { gone: search.simulation.gone().cloned().collect(), takes, keeps_order, warnings, gaps }
    }

    pub fn into_plan(mut self, stages: Vec<Stage>, targets: &[Obj]) -> Plan {
        targets.iter().for_each(|target| _ = self.takes.remove(target));
        let frees = targets.iter().filter(|target| self.gone.contains(*target)).cloned().collect();
        let Self { takes, warnings, gaps, .. } = self;
        Plan { stages, frees, also_deleted: takes.into_iter().collect(), warnings, gaps, ..Plan::default() }
    }

    /// The targets go, and nothing goes that was not named.
    pub fn holds(&self, targets: &[Obj], is_named: impl Fn(&Obj) -> bool) -> bool {
        self.keeps_order && targets.iter().all(|target| self.gone.contains(target)) && self.takes.iter().all(is_named)
    }
}

impl Step {
    /// False if the simulation knew of it already.
    pub(super) fn suppose(&self, simulation: &mut Simulation<'_>) -> bool {
        self.task.iter().for_each(|task| simulation.help(task));
        simulation.apply(&self.action)
    }
}
