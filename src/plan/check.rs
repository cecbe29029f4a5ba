//! The one check of a plan: the model replays its stages, which shows whether the targets go, and what else does.

use std::collections::BTreeSet;

use crate::analysis::consequences;
use crate::api::Obj;
use crate::causes::Warning;
use crate::change::Change;
use crate::model::{CauseSearch, Reach, Scope, Simulation};
use crate::plan::{Stage, Step};
use crate::snapshot::Gap;

pub struct Forecast {
    /// All that is gone at the end.
    pub gone: BTreeSet<Obj>,
    /// All that is gone or being deleted at the end, and would not have gone without the plan.
    pub takes: BTreeSet<Obj>,
    /// Whether all that each stage deletes is gone before the next stage begins.
    pub keeps_order: bool,
    pub warnings: Vec<Warning>,
    /// What could not be read, and could hide more that goes or holds.
    pub gaps: BTreeSet<Gap>,
}

impl Forecast {
    pub fn of(mut simulation: Simulation<'_>, targets: &[Obj], stages: &[Stage]) -> Self {
        targets.iter().for_each(|target| simulation.follow(target));
        simulation.run();
        let going_anyway: BTreeSet<Obj> = simulation.gone().cloned().collect();
        let mut keeps_order = true;
        for stage in stages {
            stage.steps.iter().for_each(|step| _ = step.suppose(&mut simulation));
            let deleted: Vec<Obj> =
                stage.steps.iter().filter(|step| step.deletes()).map(|step| step.action.object.clone()).collect();
            simulation = CauseSearch::new(simulation, &[&deleted, targets].concat()).wait_out();
            keeps_order &= deleted.iter().all(|object| simulation.is_gone(object));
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

    pub fn deletes(&self) -> bool {
        matches!(self.action.change, Change::Delete(_))
    }
}
