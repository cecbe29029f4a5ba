//! The plan of `--teardown`, and the order that `--preflight` prints.

mod order;
mod planner;
mod registrations;

use std::collections::BTreeSet;

use anyhow::{bail, ensure};

use self::order::is_held;
use self::planner::{Refusal, TeardownPlan, TeardownPlanner};
use crate::analysis::{
    Analysis, Exclusions, Outcome, Presence, Question, ReleaseStatus, Request, State, analyse_in, find_again,
};
use crate::api::{Obj, Span, Type, volume};
use crate::causes::Concern;
use crate::change::Policy;
use crate::model::{Context, Settings, Simulation, is_precious};
use crate::plan::next_steps;
use crate::plan::{FixPolicy, Plan};
use crate::snapshot::View;

pub struct Teardown<'t> {
    pub request: &'t Request,
    pub fix_policy: &'t FixPolicy,
    pub policy: Policy,
}

pub fn analyse_with_order(view: &View<'_>, request: &Request) -> anyhow::Result<(Analysis, Plan)> {
    let context = &Context::new(view, request.settings);
    let analysis = analyse_in(context, request)?;
    let (Question::Preflight(policy), true) = (request.question, analysis.order_matters && view.is_settled()) else {
        return Ok((analysis, Plan::default()));
    };
    let (targets, patience) = (present(view, &analysis), request.settings.stuck_after);
    let stage = |may_unregister| {
        TeardownPlanner {
            context,
            policy,
            mending: None,
            may_unregister,
            may_leave_unserved: true,
            may_have_gaps: true,
            leaves_the_rest: helm_goes_on(&analysis),
            patience,
        }
        .stage(&targets)
    };
    // Registrations outside the deletion are named only if that frees a target.
    let mut staged = stage(false);
    if !staged.refused.is_empty() {
        staged = std::cmp::min_by_key(staged, stage(true), |staged| staged.refused.len());
    }
    staged.plan.leaves_the_rest = helm_goes_on(&analysis);
    let awaits_hook = analysis.release.as_ref().is_some_and(|release| release.awaits_hook);
    let is_ordered =
        !awaits_hook && staged.plan.taken().any(|step| !step.after.is_empty() || staged.plan.leaves_the_rest);
    Ok((analysis, if is_ordered { staged.plan } else { Plan::default() }))
}

fn present(view: &View<'_>, analysis: &Analysis) -> Vec<Obj> {
    analysis.outcomes.iter().filter_map(|outcome| view.snapshot.object(&outcome.object.uid)).cloned().collect()
}

/// Whether the targets are a release that `helm uninstall` can still take.
fn helm_goes_on(analysis: &Analysis) -> bool {
    let is_over = |status: &ReleaseStatus| {
        matches!(status, ReleaseStatus::Uninstalled | ReleaseStatus::Forgotten | ReleaseStatus::NotFound)
    };
    analysis.release.as_ref().is_some_and(|release| !is_over(&release.status))
}

impl Teardown<'_> {
    /// The analysis says of each target whether the plan takes it away.
    pub fn plan_first(&self, view: &View<'_>) -> anyhow::Result<(Analysis, Plan)> {
        let context = &self.context(view);
        let mut analysis = analyse_in(context, self.request)?;
        let doomed = analysis
            .outcomes
            .iter()
            .map(|outcome| &outcome.object)
            .chain(&analysis.would_delete)
            .chain(&analysis.may_delete);
        for namespace in doomed.filter(|object| object.is(Type::NAMESPACE)) {
            let is_stock = namespace.name == "default" || namespace.name.starts_with("kube-");
            ensure!(
                !is_stock,
                "{namespace} is never torn down, as the cluster relies on it; leave it out of the targets"
            );
        }
        if !view.is_settled() {
            return Ok((analysis, Plan::default()));
        }
        // A pre-delete hook may be taking a backup of the very objects that a teardown would delete.
        if let Some(release) = analysis.release.as_ref().filter(|release| release.awaits_hook) {
            bail!(
                "an uninstall of {} is waiting for a hook, so nothing was deleted; without --teardown, the report says why",
                release.name
            );
        }

        let targets = present(view, &analysis);
        let TeardownPlan { plan, mut refused } = self.stage(context, &targets, helm_goes_on(&analysis))?;
        let mut kept = analysis.release.iter().flat_map(|release| &release.kept);
        let no_order = if kept.any(|kept| analysis.would_delete.contains(kept)) && !self.fix_policy.force {
            "no order was found that spares what Helm is told to keep; --force lets that go too"
        } else {
            "no order was found that works"
        };
        let present: BTreeSet<&Obj> = targets.iter().collect();
        for outcome in analysis.outcomes.iter_mut().filter(|outcome| present.contains(&outcome.object)) {
            *outcome = Outcome { origin: outcome.origin.clone(), ..Outcome::new(&outcome.object, State::WouldHang) };
            match refused.remove(&outcome.object) {
                None => outcome.state = State::WouldFinish,
                Some(Refusal::Hangs(findings)) if findings.is_empty() => outcome.hints.push(no_order.to_owned()),
                Some(Refusal::Hangs(findings)) => outcome.findings = findings,
                Some(Refusal::Unseen(gaps)) => (outcome.state, outcome.gaps) = (State::Unknown, gaps),
                Some(Refusal::LeavesUnserved(object, controller)) => {
                    outcome.hints.push(format!("{object} would lose its controller; delete that too, or give --force"));
                    outcome.warnings.push(Concern::LosesController(controller).about(&object));
                }
            }
        }
        analysis.conclude_anew(context, self.request);
        Ok((analysis, plan))
    }

    /// `targets` are those that the first look did not refuse.
    pub fn replan(&self, view: &View<'_>, targets: &[Obj], earlier: &Plan) -> anyhow::Result<Plan> {
        let context = &self.context(view);
        let found = targets.iter().map(|target| find_again(view, target));
        let present: Vec<Obj> =
            found.filter(|target| matches!(target.presence, Presence::Present)).map(|target| target.object).collect();
        let mut plan = self.stage(context, &present, earlier.leaves_the_rest)?.plan;
        // An API server that has just restarted may not serve a type yet, which does not show that its objects are gone.
        let is_hidden = |object: &&Obj| match find_again(view, object).presence {
            Presence::Present => false,
            Presence::Unreadable(_) => true,
            Presence::Gone => {
                context.crd_of(object).is_some_and(|crd| crd.deletion.is_none() && context.defined_by(&crd).is_none())
            }
        };
        let hidden: Vec<Obj> = earlier.taken().flat_map(|step| &step.after).filter(is_hidden).cloned().collect();
        for step in plan.stages.iter_mut().flat_map(|stage| &mut stage.steps).filter(|_| !hidden.is_empty()) {
            step.after.extend(hidden.iter().cloned());
            step.is_ready = false;
        }
        Ok(plan)
    }

    fn context<'v>(&self, view: &'v View<'v>) -> Context<'v> {
        Context::new(view, Settings { stuck_after: Span(i64::MAX), logs: false, ..self.request.settings })
    }

    fn stage(&self, context: &Context<'_>, targets: &[Obj], leaves_the_rest: bool) -> anyhow::Result<TeardownPlan> {
        let (fix_policy, exclusions) = (self.fix_policy, &Exclusions::new(context.view, self.request)?);
        let staging = TeardownPlanner {
            context,
            policy: self.policy,
            mending: Some((fix_policy, exclusions)),
            may_unregister: fix_policy.force,
            may_leave_unserved: fix_policy.force || leaves_the_rest,
            leaves_the_rest,
            may_have_gaps: self.request.allow_gaps,
            patience: self.request.settings.stuck_after,
        };
        let mut staged = staging.stage(targets);
        let (plan, distrusts) = (&mut staged.plan, |finalizer: &str| fix_policy.distrusts(finalizer));
        next_steps::mark(&Simulation::present(context).distrusting(&distrusts), &mut plan.stages, staging.patience);
        plan.leaves_the_rest = leaves_the_rest;
        plan.incidental =
            plan.also_deleted.iter().filter(|object| is_incidental(context, object, plan)).cloned().collect();
        plan.retained =
            plan.frees.iter().chain(&plan.also_deleted).filter_map(|claim| retained_volume(context, claim)).collect();
        plan.retained.retain(|kept| !plan.frees.contains(kept));
        Ok(staged)
    }
}

/// Pods and their like come and go in a namespace or under an owner, and that is no growth of the deletion.
fn is_incidental(context: &Context<'_>, object: &Obj, plan: &Plan) -> bool {
    let is_in_target = context.namespace_of(object).is_some_and(|namespace| plan.frees.contains(&namespace));
    !is_precious(object)
        && !is_held(object)
        && (is_in_target || (object.controller().is_some() && object.resource.is_built_in()))
}

fn retained_volume(context: &Context<'_>, claim: &Obj) -> Option<Obj> {
    let claim = claim.is(Type::CLAIM).then(|| context.view.whole(claim).ok())??;
    context
        .view
        .get(Type::VOLUME, None, volume::name_in(&claim)?)
        .ok()?
        .filter(|bound| !volume::is_destroyed_on_release(bound))
}
