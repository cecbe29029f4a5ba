//! The plan of `--teardown`, and the order that `--preflight` prints.
//!
//! A namespace holds an operator and its Database. A plain delete takes the operator first, and
//! hangs. A teardown deletes the Database in stage 1, waits until the operator has cleaned it up,
//! and deletes the namespace in stage 2.
//!
//! `planner` drives the work: `guards` refuse the targets that must not go, `order` and `precautions` say
//! what each delete waits for, `stages` runs that in the model, and `uninstall` leaves to Helm what
//! Helm can do.

mod caller;
mod guards;
mod order;
mod planner;
mod precautions;
mod refusal;
mod registrations;
mod stages;
mod staying;
mod uninstall;
mod unnamed;

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::bail;

pub use self::caller::Caller;
use self::planner::{TeardownPlanner, Usage};
pub use self::refusal::Refusal;
use super::account::is_unclaimed;
use super::fix::planner::Limits;
use super::{Approval, FixPolicy, Gate, Plan, RemainderReason, next_steps, remainder};
use crate::analysis::{
    Analysis, Exclusions, Outcome, Presence, Question, Release, Request, Selection, Spared, State,
    analyse_in, find_again, resolve_release,
};
use crate::api::{Obj, Type};
use crate::causes::WarningDetail;
use crate::change::PropagationPolicy;
use crate::model::{Context, Settings, Simulation};
use crate::snapshot::{Gap, GapSubject, View};
use crate::text::some_of;

pub struct Teardown<'t> {
    pub request: &'t Request,
    pub fix_policy: &'t FixPolicy,
    pub policy: PropagationPolicy,
    /// `None` if the server does not say who it is.
    pub caller: Option<Caller>,
}

/// The plan is empty unless order is the trouble.
pub fn analyse_with_order(view: &View<'_>, request: &Request) -> anyhow::Result<(Analysis, Plan)> {
    let context = &Context::new(view, request.settings);
    let mut analysis = analyse_in(context, request)?;
    let awaits_hook = analysis
        .release
        .as_ref()
        .is_some_and(|release| release.awaits_hook);
    let (Question::Preflight(policy), true) = (
        request.question,
        analysis.order_matters && !awaits_hook && view.is_settled(),
    ) else {
        return Ok((analysis, Plan::default()));
    };
    let (targets, spared) = (present(view, &analysis), &Spared::new(context, request)?);
    let plan_with = |may_unregister| {
        let (usage, release) = (
            Usage::PrintedOrder { may_unregister },
            analysis.release.as_ref(),
        );
        let named = &targets;
        TeardownPlanner {
            context,
            request,
            policy,
            usage,
            spared,
            release,
            caller: None,
            named,
            under_way: &[],
            promised: &[],
        }
        .plan(&targets)
    };
    // Registrations outside the deletion are named only if that frees a target.
    let mut plan = plan_with(false);
    if plan
        .refused
        .values()
        .any(|refusal| !refusal.findings.is_empty())
    {
        plan = std::cmp::min_by_key(plan, plan_with(true), |plan| plan.refused.len());
    }
    let is_ordered = plan
        .taken()
        .any(|step| !step.after.is_open() || plan.ends_in_uninstall);
    if is_ordered && !plan.refused.is_empty() {
        analysis.notes.push(format!(
            "the order leaves out {}",
            some_of(plan.refused.keys(), 6)
        ));
    }
    let objections = plan.refused.iter().filter(|(_, refusal)| refusal.is_final);
    let objections = objections
        .flat_map(|(target, refusal)| refusal.hints.iter().map(move |hint| (target, hint)));
    analysis.notes.extend(
        objections
            .take(3)
            .map(|(target, hint)| format!("--teardown would leave {target}: {hint}")),
    );
    Ok((analysis, if is_ordered { plan } else { Plan::default() }))
}

fn present(view: &View<'_>, analysis: &Analysis) -> Vec<Obj> {
    analysis
        .outcomes
        .iter()
        .filter_map(|outcome| view.snapshot.object(&outcome.object.uid))
        .cloned()
        .collect()
}

impl Teardown<'_> {
    /// The analysis says of each target whether the plan takes it away.
    pub fn plan_first(&self, view: &View<'_>) -> anyhow::Result<(Analysis, Plan)> {
        let context = &self.context(view);
        let mut analysis = analyse_in(context, self.request)?;
        if let Some(own) = analysis
            .outcomes
            .iter()
            .find(|outcome| outcome.object.is_kubernetes_own_namespace())
        {
            bail!(
                "{} is never torn down, as the cluster relies on it; leave it out of the targets",
                own.object
            );
        }
        if !view.is_settled() {
            return Ok((analysis, Plan::default()));
        }
        let targets = present(view, &analysis);
        let release = analysis.release.as_ref();
        let mut plan = self.plan(context, release, &targets, &targets, &[], &[])?;
        let asked_for: Vec<&Obj> = analysis
            .outcomes
            .iter()
            .map(|outcome| &outcome.object)
            .collect();
        let earlier = remainder::released_earlier(context, &asked_for);
        let kept = release
            .into_iter()
            .flat_map(|release| &release.kept)
            .map(|kept| RemainderReason::KeptByHelm.of(kept));
        plan.remainders.extend(
            kept.chain(earlier)
                .filter(|remainder| !plan.impact.contains(&remainder.object)),
        );

        // A delete that goes ahead into another cluster, or past a controller that is unknown, may
        // finish or not.
        let is_about_the_outcome = |gap: &&Gap| matches!(gap.what, GapSubject::Cluster(_));
        for (taker, gaps) in &plan.impact.gaps {
            let gaps: BTreeSet<Gap> = gaps.iter().filter(is_about_the_outcome).cloned().collect();
            let takers = if gaps.is_empty() {
                Vec::new()
            } else {
                plan.impact.cascades_from_transitively(taker)
            };
            for outcome in analysis
                .outcomes
                .iter_mut()
                .filter(|outcome| takers.contains(&outcome.object))
            {
                outcome.state = State::Unknown;
                outcome.gaps.extend(gaps.iter().cloned());
            }
        }
        for outcome in &mut analysis.outcomes {
            if let Some(refusal) = plan.refused.get(&outcome.object) {
                *outcome = Outcome {
                    origin: outcome.origin.clone(),
                    ..refusal.outcome(&outcome.object)
                };
            } else if outcome
                .warnings
                .iter()
                .any(|warning| matches!(warning.concern, WarningDetail::OrphanedObjects(_)))
            {
                outcome.state = State::WouldHang;
                outcome.hints = vec![
                    "it is gone, and its content is not; --fix --force on those objects frees them"
                        .into(),
                ];
            }
        }
        analysis.conclude_again(context, self.request);
        analysis.take_notes(context);
        Ok((analysis, plan))
    }

    /// Matches the agreed targets again, and plans for those that are still there and still asked
    /// for.
    pub fn replan(
        &self,
        view: &View<'_>,
        approval: &Approval,
        earlier: &Plan,
    ) -> anyhow::Result<Plan> {
        let context = &self.context(view);
        let as_it_is_now = |object: &Obj| {
            let found = find_again(view, object);
            matches!(found.presence, Presence::Present).then_some(found.object)
        };
        let agreed: Vec<Obj> = approval.targets.iter().filter_map(as_it_is_now).collect();
        let (mut targets, release) = match &self.request.selection {
            Selection::Release { name, .. } => {
                let found = resolve_release(context, self.request, name, None)?;
                let present = found
                    .targets
                    .into_iter()
                    .filter(|target| matches!(target.presence, Presence::Present));
                (present.map(|target| target.object).collect(), found.release)
            }
            _ => (agreed.clone(), None),
        };
        let spared = Spared::new(context, &self.request.for_replanning())?;
        targets.retain(|target| {
            let is_left_out = release.is_none() && spared.leaves_out(context, self.request, target);
            target.deletion.is_some() || (self.request.selects_labels_of(target) && !is_left_out)
        });

        let present = Simulation::present(context);
        let (under_way, untouched): (Vec<Obj>, Vec<Obj>) = approval
            .expected
            .iter()
            .filter_map(as_it_is_now)
            .partition(|object| is_under_way(&present, object));
        let named: Vec<Obj> = approval.targets.iter().chain(&targets).cloned().collect();
        let still_asked_for: BTreeSet<&Obj> = targets.iter().collect();
        let is_promised = |target: &&Obj| still_asked_for.contains(target);
        let promised: Vec<Obj> = untouched.iter().filter(is_promised).cloned().collect();
        let mut plan = self.plan(
            context,
            release.as_ref(),
            &targets,
            &named,
            &under_way,
            &promised,
        )?;
        for dropped in agreed
            .iter()
            .filter(|target| !still_asked_for.contains(target))
        {
            plan.refused
                .insert(dropped.clone(), Refusal::no_longer_asked_for(dropped));
        }
        // A refusal for a hang or a gap may pass, as when a controller restarts, so the run goes on
        // waiting then.
        if plan.refused.values().any(|refusal| refusal.is_final) {
            plan.abandoned = untouched
                .into_iter()
                .filter(|object| !plan.impact.contains(object))
                .collect();
        }
        keep_gates_shut(context, &mut plan, earlier, &under_way);
        Ok(plan)
    }

    fn context<'v>(&self, view: &'v View<'v>) -> Context<'v> {
        Context::new(
            view,
            Settings {
                blames_slowness: false,
                logs: false,
                ..self.request.settings
            },
        )
    }

    fn plan(
        &self,
        context: &Context<'_>,
        release: Option<&Release>,
        targets: &[Obj],
        named: &[Obj],
        under_way: &[Obj],
        promised: &[Obj],
    ) -> anyhow::Result<Plan> {
        // A pre-delete hook may be taking a backup of the very objects that a teardown would
        // delete.
        if let Some(release) = release.filter(|release| release.awaits_hook) {
            bail!(
                "an uninstall of {} is waiting for a hook, so nothing was deleted; without --teardown, the report says why",
                release.name
            );
        }
        let (request, fix_policy) = (&self.request.for_replanning(), self.fix_policy);
        let (exclusions, spared) = (
            &Exclusions::new(context.view, request)?,
            &Spared::new(context, request)?,
        );
        let (usage, caller) = (
            Usage::Run(Limits {
                fix_policy,
                exclusions,
                spared,
            }),
            self.caller.as_ref(),
        );
        let planner = TeardownPlanner {
            context,
            request,
            policy: self.policy,
            usage,
            spared,
            release,
            caller,
            named,
            under_way,
            promised,
        };
        let mut plan = planner.plan(targets);
        next_steps::mark(context, fix_policy, &mut plan.stages);
        Ok(Plan {
            override_flags: fix_policy.override_flags(),
            ..plan
        })
    }
}

/// Whether the object goes with no further write. A volume shows that only a moment after its claim
/// has gone.
fn is_under_way(present: &Simulation<'_>, object: &Obj) -> bool {
    let view = present.context.view;
    object.deletion.is_some()
        || present.removal_of(object).is_some()
        || (object.is(Type::VOLUME)
            && view
                .whole(object)
                .is_ok_and(|whole| is_unclaimed(view, &whole)))
}

/// A step goes on waiting for what it waited for in the earlier plan, until that is seen to be
/// gone. A fresh plan alone would forget an object that it cannot read, and a clean-up whose target
/// it now refuses.
fn keep_gates_shut(context: &Context<'_>, plan: &mut Plan, earlier: &Plan, under_way: &[Obj]) {
    let is_hidden = |object: &Obj| match find_again(context.view, object).presence {
        Presence::Present => false,
        Presence::Unreadable(_) => true,
        // An API server that has just restarted may not serve a type yet, which does not show that
        // its objects are gone.
        Presence::Gone => context
            .crd_of(object)
            .is_some_and(|crd| crd.deletion.is_none() && context.defined_by(&crd).is_none()),
    };
    let under_way: BTreeSet<&Obj> = under_way.iter().collect();
    let awaited_now: BTreeSet<Obj> = Gate::awaited_by(plan.taken().map(|step| &step.after))
        .into_iter()
        .cloned()
        .collect();
    let awaited_before = Gate::awaited_by(earlier.taken().map(|step| &step.after));
    let hidden = Rc::new(
        awaited_before
            .iter()
            .copied()
            .filter(|object| is_hidden(object))
            .cloned()
            .collect(),
    );
    let forgotten = |object: &&Obj| under_way.contains(object) && !awaited_now.contains(*object);
    let unfinished: Rc<BTreeSet<Obj>> = Rc::new(
        awaited_before
            .iter()
            .copied()
            .filter(forgotten)
            .cloned()
            .collect(),
    );
    let waited: BTreeSet<_> = earlier
        .taken()
        .filter(|step| !step.after.is_open())
        .map(|step| step.id())
        .collect();
    for step in plan.stages.iter_mut().flat_map(|stage| &mut stage.steps) {
        step.after.add(Rc::clone(&hidden));
        if waited.contains(&step.id()) && !plan.refused.is_empty() {
            step.after.add(unfinished.clone());
        }
        step.is_ready &= step.after.is_open();
    }
}
