//! The plan of `--fix`. It finishes deletions that were asked for earlier, and starts no new ones.
//!
//! For a Terminating Widget whose operator is gone, the plan has one step, which removes the
//! finalizer. Its impact is the Widget and all that the Widget owns.
//!
//! `planner` picks a remedy for each cause, and asks three files whether it may be taken: `guards`
//! (what the flags allow), `sparing` (objects that must survive) and `scale_up` (what else a
//! restarted controller would delete). `overrides` adds the removal of finalizers that the user
//! named. `suggestion` runs the same planner for a plain diagnosis, to say what `--fix` would do.
//! A teardown uses the planner too, for what hangs between its stages.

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

/// A fix, as the command line asks for it.
pub struct Fix<'f> {
    pub request: &'f Request,
    pub fix_policy: &'f FixPolicy,
}

impl Fix<'_> {
    /// Diagnoses the request, and makes the plan that the user is asked to approve.
    pub fn plan_first(&self, view: &View<'_>) -> anyhow::Result<(Analysis, Plan)> {
        let mut analysis = analysis::analyse(view, self.request)?;
        if !view.is_settled() {
            return Ok((analysis, Plan::default()));
        }
        let context = self.context(view);
        let plan = self.plan(&context, &analysis.failing())?;
        let new_notes: Vec<String> = context
            .notes()
            .into_iter()
            .filter(|note| !analysis.notes.contains(note))
            .collect();
        analysis.notes.extend(new_notes);
        Ok((analysis, plan))
    }

    /// Plans again. `targets` are those that the first diagnosis found stuck. One that the request
    /// has stopped selecting is left alone.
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
        let request = &self.request.for_replanning();
        let fix_policy = self.fix_policy;
        let limits = Limits {
            fix_policy,
            exclusions: &Exclusions::new(context.view, request)?,
            spared: &Spared::new(context, request)?,
        };
        let is_overridden = |finalizer: &str| fix_policy.is_overridden(finalizer);
        let new_simulation = || Simulation::present(context).overriding(&is_overridden);
        let mut simulation = new_simulation();
        for target in targets {
            simulation.follow(target);
        }
        let (mut stages, mut withheld) = FixPlanner::new(simulation, targets, limits).plan();

        let forecast = Forecast::of(new_simulation(), targets, &stages);
        let freed: Vec<Start> = targets
            .iter()
            .filter(|target| !stages.is_empty() && forecast.is_gone(target))
            .cloned()
            .map(Start::Finish)
            .collect();

        let undo_steps = self.undo_expired_changes(context, targets);
        if fix_policy.force {
            stages.push(Stage {
                purpose: StagePurpose::Fix,
                steps: undo_steps,
            });
        } else {
            withheld.extend(undo_steps);
        }

        // The impact starts from the targets that get to finish, and from what each write sets off.
        let present = Simulation::present(context);
        let written = steps_of(&stages).flat_map(|step| starts_of(&present, &step.action));
        let impact = Impact::of(context, freed.into_iter().chain(written));
        next_steps::mark(context, fix_policy, &mut stages);
        Ok(Plan {
            withheld,
            override_flags: fix_policy.override_flags(),
            ..forecast.into_plan(stages, targets, impact)
        })
    }

    /// The steps that undo the expired temporary changes which a killed run left: webhook bypasses
    /// and recreated namespaces.
    fn undo_expired_changes(&self, context: &Context<'_>, targets: &[Obj]) -> Vec<Step> {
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
