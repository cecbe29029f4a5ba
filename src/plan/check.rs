//! The one check of a plan: the model replays its stages, which shows whether the targets go, and what else does.

use std::collections::BTreeSet;

use crate::api::Obj;
use crate::change::Change;
use crate::model::{CauseSearch, Simulation};
use crate::plan::{Stage, Step};

pub struct Forecast {
    /// All that is gone at the end.
    pub gone: BTreeSet<Obj>,
    /// All that is gone or being deleted at the end, and would not have gone without the plan.
    pub takes: BTreeSet<Obj>,
    /// Whether all that each stage deletes is gone before the next stage begins.
    pub keeps_order: bool,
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
        Self { gone: simulation.gone().cloned().collect(), takes, keeps_order }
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
