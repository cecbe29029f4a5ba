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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{Depth, Span, Time};
    use crate::causes::Level;
    use crate::change::{Change, Policy};
    use crate::files::Dump;
    use crate::model::{Context, Settings};
    use crate::plan::{Purpose, StepKind};
    use crate::snapshot::View;

    /// Whether a plan holds that deletes one ConfigMap. `owner` owns `child`.
    fn holds(deleted: &str, target: &str, named: &[&str]) -> bool {
        let now = Time::parse("2026-01-01T00:00:00Z").unwrap();
        let mut dump = Dump::new(now);
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "owner"});
        for (name, owners) in [("owner", json!([])), ("child", json!([owner]))] {
            let metadata = json!({"name": name, "namespace": "shop", "uid": name, "ownerReferences": owners});
            dump.add(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}), None);
        }
        let snapshot = dump.finish(None, now);
        let view = View::new(&snapshot, Depth::Metadata);
        let settings = Settings { stuck_after: Span(60), probes: false, logs: false, reach: Reach::Everywhere };
        let context = Context::new(&view, settings);
        let delete = Change::Delete(Policy::Background).to(snapshot.object(deleted).unwrap());
        let stages = [Stage { purpose: Purpose::Rest, steps: vec![Step::new(delete, Level::Safe, StepKind::Delete)] }];
        let targets = [snapshot.object(target).unwrap().clone()];
        let forecast = Forecast::of(Simulation::present(&context), &targets, &stages);
        forecast.holds(&targets, |object| named.contains(&object.name.as_str()))
    }

    #[test]
    fn a_plan_holds_only_if_its_targets_go_and_nothing_goes_unnamed() {
        assert!(holds("owner", "owner", &["owner", "child"]));
        assert!(!holds("owner", "owner", &["owner"]));
        assert!(!holds("child", "owner", &["owner", "child"]));
    }
}
