//! The plan of `--fix`.

mod guards;
pub mod overrides;
pub mod planner;
mod scale_up;
mod suggestion;

pub use self::guards::FixPolicy;
use self::planner::FixPlanner;
pub use self::suggestion::SuggestedFix;
use crate::analysis::{self, find_again, marked};
use crate::analysis::{Analysis, Exclusions, Presence, Request};
use crate::api::{Obj, Time, Type};
use crate::causes::Level;
use crate::change::Change;
use crate::model::{Context, Reach, Settings, Simulation};
use crate::plan::forecast::Forecast;
use crate::plan::next_steps;
use crate::plan::{Plan, Purpose, Stage, Step, StepKind};
use crate::snapshot::View;

pub struct Fix<'f> {
    pub request: &'f Request,
    pub fix_policy: &'f FixPolicy,
}

impl Fix<'_> {
    /// Looks for dependents in the whole cluster.
    pub fn plan_first(&self, view: &View<'_>) -> anyhow::Result<(Analysis, Plan)> {
        let mut analysis = analysis::analyse(view, self.request)?;
        if !view.is_settled() {
            return Ok((analysis, Plan::default()));
        }
        let (context, targets) = (self.context(view, Reach::Everywhere), analysis.failing());
        context.search_for_dependents(&targets);
        let plan = self.plan(&context, &targets)?;
        let news: Vec<String> = context.notes().into_iter().filter(|note| !analysis.notes.contains(note)).collect();
        analysis.notes.extend(news);
        Ok((analysis, plan))
    }

    /// Reads again what the earlier look found, in place of a second search.
    pub fn replan(&self, view: &View<'_>, targets: &[Obj], earlier: &Plan) -> anyhow::Result<Plan> {
        let involved =
            earlier.taken().chain(&earlier.withheld).map(|step| &step.action.object).chain(&earlier.also_deleted);
        involved.for_each(|object| drop(find_again(view, object)));
        let found = targets.iter().map(|target| find_again(view, target));
        let present = found.filter(|target| matches!(target.presence, Presence::Present)).map(|target| target.object);
        self.plan(&self.context(view, Reach::AsNeeded), &present.collect::<Vec<_>>())
    }

    fn context<'v>(&self, view: &'v View<'v>, reach: Reach) -> Context<'v> {
        Context::new(view, Settings { reach, logs: false, ..self.request.settings })
    }

    fn plan(&self, context: &Context<'_>, targets: &[Obj]) -> anyhow::Result<Plan> {
        let exclusions = Exclusions::new(context.view, self.request)?;
        let distrusts = |finalizer: &str| self.fix_policy.distrusts(finalizer);
        let present = || Simulation::present(context).distrusting(&distrusts);
        let mut simulation = present();
        targets.iter().for_each(|target| simulation.follow(target));
        let (mut stages, mut withheld) = FixPlanner::new(simulation, targets, self.fix_policy, &exclusions).mend();

        let forecast = Forecast::of(present(), targets, &stages);
        let leftovers = self.leftovers(context, targets);
        if self.fix_policy.force {
            stages.push(Stage { purpose: Purpose::Mend, steps: leftovers });
        } else {
            withheld.extend(leftovers);
        }
        next_steps::mark(&present(), &mut stages, context.settings.stuck_after);
        Ok(Plan { withheld, ..forecast.into_plan(stages, targets) })
    }

    /// Undoes the temporary changes that a killed fix left.
    fn leftovers(&self, context: &Context<'_>, targets: &[Obj]) -> Vec<Step> {
        let scope = self.request.is_overview().then(|| analysis::scope(context.view, self.request));
        if targets.is_empty() && scope.is_none() {
            return Vec::new();
        }
        let undo = |(object, expiry): (Obj, Time)| {
            let change = if object.is(Type::NAMESPACE) {
                Change::DeleteTemporaryNamespace
            } else {
                Change::EndBypass(expiry.unix())
            };
            Step::new(change.to(&object), Level::Force, StepKind::Undo).withheld_if(self.fix_policy.needs_force())
        };
        marked(context, scope.as_ref(), targets)
            .into_iter()
            .filter(|(_, expiry)| *expiry <= context.view.now())
            .map(undo)
            .collect()
    }
}
