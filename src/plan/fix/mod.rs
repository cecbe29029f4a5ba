//! The plan of `--fix`: it finishes deletions that were asked for earlier, and begins none.
//!
//! For a Terminating Widget whose operator is gone, the plan has one step, which removes the
//! finalizer. Its impact is the Widget and all that the Widget owns.

mod guards;
pub mod overrides;
pub mod planner;
mod scale_up;
mod sparing;
mod suggestion;

pub use self::guards::FixPolicy;
use self::planner::{FixPlanner, Limits};
pub use self::suggestion::SuggestedFix;
use super::forecast::Forecast;
use super::step::starts_of;
use super::{Plan, Stage, StagePurpose, Step, StepKind, next_steps, steps_of};
use crate::analysis::{
    self, Analysis, Exclusions, Impact, Presence, Request, Spared, Start, find_again, marked,
};
use crate::api::{Obj, Time, Type};
use crate::causes::Level;
use crate::change::Change;
use crate::model::{Context, Reach, Settings, Simulation};
use crate::snapshot::View;

pub struct Fix<'f> {
    pub request: &'f Request,
    pub fix_policy: &'f FixPolicy,
}

impl Fix<'_> {
    pub fn plan_first(&self, view: &View<'_>) -> anyhow::Result<(Analysis, Plan)> {
        let mut analysis = analysis::analyse(view, self.request)?;
        if !view.is_settled() {
            return Ok((analysis, Plan::default()));
        }
        let context = self.context(view);
        let plan = self.plan(&context, &analysis.failing())?;
        let news: Vec<String> = context
            .notes()
            .into_iter()
            .filter(|note| !analysis.notes.contains(note))
            .collect();
        analysis.notes.extend(news);
        Ok((analysis, plan))
    }

    /// `targets` are those that the first look found stuck. One that the request no longer selects
    /// is left alone.
    pub fn replan(&self, view: &View<'_>, targets: &[Obj]) -> anyhow::Result<Plan> {
        let found = targets.iter().map(|target| find_again(view, target));
        let present = found
            .filter(|target| matches!(target.presence, Presence::Present))
            .map(|target| target.object);
        let (selected, abandoned): (Vec<Obj>, _) =
            present.partition(|target| self.request.selects_labels_of(target));
        Ok(Plan {
            abandoned,
            ..self.plan(&self.context(view), &selected)?
        })
    }

    fn context<'v>(&self, view: &'v View<'v>) -> Context<'v> {
        Context::new(
            view,
            Settings {
                reach: Reach::Everywhere,
                logs: false,
                ..self.request.settings
            },
        )
    }

    fn plan(&self, context: &Context<'_>, targets: &[Obj]) -> anyhow::Result<Plan> {
        context.search_for_dependents(targets);
        let (request, fix_policy) = (&self.request.for_replanning(), self.fix_policy);
        let (exclusions, spared) = (
            &Exclusions::new(context.view, request)?,
            &Spared::new(context, request)?,
        );
        let is_overridden = |finalizer: &str| fix_policy.is_overridden(finalizer);
        let present = || Simulation::present(context).overriding(&is_overridden);
        let mut simulation = present();
        targets.iter().for_each(|target| simulation.follow(target));
        let (mut stages, mut withheld) = FixPlanner::new(
            simulation,
            targets,
            Limits {
                fix_policy,
                exclusions,
                spared,
            },
        )
        .mend();

        let (forecast, as_it_is) = (
            Forecast::of(present(), targets, &stages),
            Simulation::present(context),
        );
        let freed = targets
            .iter()
            .filter(|target| !stages.is_empty() && forecast.is_gone(target));
        let freed: Vec<Start> = freed.cloned().map(Start::Finish).collect();
        let leftovers = self.leftovers(context, targets);
        if fix_policy.force {
            stages.push(Stage {
                purpose: StagePurpose::Mend,
                steps: leftovers,
            });
        } else {
            withheld.extend(leftovers);
        }
        let written = steps_of(&stages).flat_map(|step| starts_of(&as_it_is, &step.action));
        let impact = Impact::of(context, freed.into_iter().chain(written));
        next_steps::mark(context, fix_policy, &mut stages);
        Ok(Plan {
            withheld,
            override_flags: fix_policy.override_flags(),
            ..forecast.into_plan(stages, targets, impact)
        })
    }

    /// Undoes the temporary changes that a killed fix left.
    fn leftovers(&self, context: &Context<'_>, targets: &[Obj]) -> Vec<Step> {
        let scope = self
            .request
            .is_overview()
            .then(|| analysis::scope(context.view, self.request));
        if targets.is_empty() && scope.is_none() {
            return Vec::new();
        }
        let undo = |(object, expiry): (Obj, Time)| {
            let change = if object.is(Type::NAMESPACE) {
                Change::DeleteTemporaryNamespace
            } else {
                Change::EndBypass(expiry.unix())
            };
            Step::new(change.to(&object), Level::Force, StepKind::Undo)
                .withheld_if(self.fix_policy.needs_force())
        };
        marked(context, scope.as_ref(), targets)
            .into_iter()
            .filter(|(_, expiry)| *expiry <= context.view.now())
            .map(undo)
            .collect()
    }
}
