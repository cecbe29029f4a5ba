//! The plans of one run of `--teardown`: the first, which the user approves, and a fresh one before
//! each batch of writes.
//!
//! A fresh plan starts from the live cluster, so it has to be told what the run has done so far. In
//! the shop example (see `mod.rs`), the Stack is gone after stage 1 and the Database is
//! Terminating. The fresh plan gets the Database as "under way", and still waits for it.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::bail;

use super::planner::{TeardownPlanner, Usage};
use super::{Caller, Refusal, existing_targets};
use crate::analysis::{
    Analysis, Exclusions, Impact, Installation, Outcome, Presence, Release, RemainderReason,
    Request, Spared, State, analyse_in, find_again, remainder, resolve_operator, resolve_release,
};
use crate::api::{Obj, Type};
use crate::causes::WarningDetail;
use crate::change::PropagationPolicy;
use crate::model::{Context, Settings, Simulation};
use crate::plan::account::is_unclaimed;
use crate::plan::fix::planner::Limits;
use crate::plan::gate::GateGroup;
use crate::plan::{Approval, FixPolicy, Gate, Plan, next_steps};
use crate::snapshot::{Gap, View};

/// A teardown, as the command line asks for it.
pub struct Teardown<'t> {
    pub request: &'t Request,
    /// What the teardown may do about objects that hang.
    pub fix_policy: &'t FixPolicy,
    /// The propagation policy for the deletes of the targets, from `--cascade`.
    pub policy: PropagationPolicy,
    /// `None` if the API server does not say who the user is.
    pub caller: Option<Caller>,
}

impl Teardown<'_> {
    /// Makes the plan that the user is asked to approve. The analysis says for each target whether
    /// that plan deletes it.
    pub fn plan_first(&self, view: &View<'_>) -> anyhow::Result<(Analysis, Plan)> {
        let context = &self.context(view);
        let mut analysis = analyse_in(context, self.request)?;
        let system_namespace = analysis
            .outcomes
            .iter()
            .map(|outcome| &outcome.object)
            .find(|object| object.is_kubernetes_own_namespace());
        if let Some(namespace) = system_namespace {
            bail!(
                "{namespace} is never torn down, as the cluster relies on it; \
                 leave it out of the targets"
            );
        }
        if !view.is_settled() {
            return Ok((analysis, Plan::default()));
        }
        let targets = existing_targets(view, &analysis);
        let wholes = (analysis.releases.as_slice(), analysis.installation.as_ref());
        let mut plan = self.plan(context, wholes, &targets, &targets, &[], &[])?;

        add_remainders(context, &analysis, &mut plan);
        plan.remainders
            .extend(analysis.staying.iter().map(Into::into));
        mark_unknown_outcomes(&plan.impact, &mut analysis.outcomes);
        mark_targets_that_stay(&plan, &mut analysis.outcomes);
        analysis.conclude(context, self.request);
        analysis.take_notes(context);
        Ok((analysis, plan))
    }

    /// Plans again, for the approved targets that still exist and still match the request.
    /// `earlier` is the previous plan of this run.
    pub fn replan(
        &self,
        view: &View<'_>,
        approval: &Approval,
        earlier: &Plan,
    ) -> anyhow::Result<Plan> {
        let context = &self.context(view);
        let current_version = |object: &Obj| {
            let found = find_again(view, object);
            matches!(found.presence, Presence::Present).then_some(found.object)
        };
        let approved: Vec<Obj> = approval
            .targets
            .iter()
            .filter_map(current_version)
            .collect();
        let (targets, releases) = self.current_targets(context, approval, &approved)?;
        let still_requested: BTreeSet<&Obj> = targets.iter().collect();

        let present = Simulation::present(context);
        let (own_deletions_under_way, untouched): (Vec<Obj>, Vec<Obj>) = approval
            .expected
            .iter()
            .filter_map(current_version)
            .partition(|object| is_under_way(&present, object));
        let all_targets: Vec<Obj> = approval.targets.iter().chain(&targets).cloned().collect();
        let targets_not_left_to_helm: Vec<Obj> = untouched
            .iter()
            .filter(|object| still_requested.contains(object))
            .cloned()
            .collect();
        let mut plan = self.plan(
            context,
            (
                &releases,
                self.current_installation(context, approval)?.as_ref(),
            ),
            &targets,
            &all_targets,
            &own_deletions_under_way,
            &targets_not_left_to_helm,
        )?;

        for target in &approved {
            if !still_requested.contains(target) {
                let refusal = Refusal::no_longer_asked_for(target);
                plan.refused.insert(target.clone(), refusal);
            }
        }
        // Only a final refusal makes the run give up on objects. A refusal for a hang or a gap may
        // end by itself, as when a controller restarts, so the run keeps waiting in that case.
        if plan.refused.values().any(|refusal| refusal.is_final) {
            plan.abandoned = untouched
                .into_iter()
                .filter(|object| !plan.impact.contains(object))
                .collect();
        }
        keep_gates_shut(context, &mut plan, earlier, &own_deletions_under_way);
        Ok(plan)
    }

    /// The targets for a fresh plan, and the releases as they are now. A target that is Terminating
    /// remains a target, even if it has stopped matching the request.
    fn current_targets(
        &self,
        context: &Context<'_>,
        approval: &Approval,
        approved: &[Obj],
    ) -> anyhow::Result<(Vec<Obj>, Vec<Release>)> {
        let (mut targets, mut releases) = (Vec::new(), Vec::new());
        let mut were_members: BTreeSet<&Obj> = BTreeSet::new();
        for (name, members) in &approval.releases {
            let found = resolve_release(context, self.request, name)?;
            // Once the run's own `helm uninstall` is over, what Helm has left is like any target.
            let is_over = !found.releases.iter().any(Release::can_be_uninstalled);
            if is_over && self.request.operator().is_some() {
                continue;
            }
            let existing = found
                .targets
                .into_iter()
                .filter(|target| matches!(target.presence, Presence::Present));
            targets.extend(existing.map(|target| target.object));
            releases.extend(found.releases);
            were_members.extend(members);
        }
        let spared = Spared::new(context, &self.request.for_replanning())?;
        let is_still_meant = |target: &&Obj| {
            // A part of an operator that has come to be spared stays a target, and stops the rest.
            target.deletion.is_some()
                || self.request.operator().is_some()
                || (self.request.selects_labels_of(target)
                    && !spared.leaves_out(context, self.request, target))
        };
        let others = approved
            .iter()
            .filter(|target| !were_members.contains(target));
        targets.extend(others.filter(is_still_meant).cloned());
        let mut seen = BTreeSet::new();
        targets.retain(|target| seen.insert(target.clone()));
        Ok((targets, releases))
    }

    /// The approved operator as it is now, which shows what others have come to share. `None` once
    /// its workloads are gone.
    fn current_installation(
        &self,
        context: &Context<'_>,
        approval: &Approval,
    ) -> anyhow::Result<Option<Installation>> {
        let Some(asked) = self.request.operator() else {
            return Ok(None);
        };
        let request = &self.request.for_replanning();
        let spared = Spared::new(context, request)?;
        // The name may have come to mean another installation, or several.
        let found = resolve_operator(context, request, asked, &spared).ok();
        let is_approved = |object: &Obj| approval.losses.contains_key(object);
        let found = found.and_then(|found| found.installation);
        let mut found = found.filter(|found| found.core.iter().any(is_approved));
        if let Some(found) = &mut found {
            found
                .staying
                .retain(|_, why| !why.user().is_some_and(is_approved));
        }
        Ok(found)
    }

    fn context<'v>(&self, view: &'v View<'v>) -> Context<'v> {
        let settings = Settings {
            blames_slowness: false,
            logs: false,
            ..self.request.settings
        };
        Context::new(view, settings)
    }

    /// `all_targets`, `own_deletions_under_way` and `targets_not_left_to_helm` are described at the
    /// fields of `TeardownPlanner`.
    fn plan(
        &self,
        context: &Context<'_>,
        (releases, installation): (&[Release], Option<&Installation>),
        targets: &[Obj],
        all_targets: &[Obj],
        own_deletions_under_way: &[Obj],
        targets_not_left_to_helm: &[Obj],
    ) -> anyhow::Result<Plan> {
        // A pre-delete hook may be taking a backup of the very objects that a teardown would
        // delete.
        if let Some(release) = releases.iter().find(|release| release.awaits_hook) {
            let so_far = if all_targets == targets {
                "nothing"
            } else {
                "nothing more"
            };
            bail!(
                "an uninstall of {} is waiting for a hook, so {so_far} was deleted; \
                 run this without --teardown to see why",
                release.name
            );
        }
        let request = &self.request.for_replanning();
        let limits = Limits {
            fix_policy: self.fix_policy,
            exclusions: &Exclusions::new(context.view, request)?,
            spared: &Spared::new(context, request)?,
        };
        let planner = TeardownPlanner {
            context,
            request,
            policy: self.policy,
            usage: Usage::Run(limits),
            spared: limits.spared,
            releases,
            installation,
            caller: self.caller.as_ref(),
            all_targets,
            own_deletions_under_way,
            targets_not_left_to_helm,
        };
        let mut plan = planner.plan(targets);
        next_steps::mark(context, self.fix_policy, &mut plan.stages);
        planner.stop_deployers(&mut plan);
        plan.override_flags = self.fix_policy.override_flags();
        let with_members = |release: &Release| (release.full_name(), release.members.clone());
        plan.releases = releases.iter().map(with_members).collect();
        Ok(plan)
    }
}

/// Adds the objects that stay, and that the impact does not lead to: those that Helm is told to
/// keep, what stays of an operator, and PVs that an earlier run released.
fn add_remainders(context: &Context<'_>, analysis: &Analysis, plan: &mut Plan) {
    let requested: Vec<&Obj> = analysis
        .outcomes
        .iter()
        .map(|outcome| &outcome.object)
        .collect();
    let released_earlier = remainder::released_earlier(context, &requested);
    let mut others = remainder::of_releases_and_operator(analysis);
    // While a part of an operator is refused, far more of it stays than these.
    others.retain(|it| plan.refused.is_empty() || it.why == RemainderReason::KeptByHelm);

    for remainder in others.into_iter().chain(released_earlier) {
        if !plan.impact.contains(&remainder.object) {
            plan.remainders.push(remainder);
        }
    }
}

/// A deletion that reaches into another cluster may finish or not. So the outcome of each target
/// that leads to such a deletion is unknown.
fn mark_unknown_outcomes(impact: &Impact, outcomes: &mut [Outcome]) {
    for (object, gaps) in &impact.gaps {
        let other_clusters: BTreeSet<Gap> = gaps
            .iter()
            .filter(|gap| gap.remote_link().is_some())
            .cloned()
            .collect();
        if other_clusters.is_empty() {
            continue;
        }
        let affected = impact.cascades_from_transitively(object);
        for outcome in outcomes.iter_mut() {
            if affected.contains(&outcome.object) {
                outcome.state = State::Unknown;
                outcome.gaps.extend(other_clusters.iter().cloned());
            }
        }
    }
}

/// Reports the targets that the plan refuses, and the namespaces that are gone but left objects
/// behind.
fn mark_targets_that_stay(plan: &Plan, outcomes: &mut [Outcome]) {
    for outcome in outcomes {
        let left_objects_behind = outcome
            .warnings
            .iter()
            .any(|warning| matches!(warning.concern, WarningDetail::OrphanedObjects(_)));
        if let Some(refusal) = plan.refused.get(&outcome.object) {
            *outcome = Outcome {
                origin: outcome.origin.clone(),
                ..refusal.outcome(&outcome.object)
            };
        } else if left_objects_behind {
            outcome.state = State::WouldHang;
            let hint = "the namespace is gone, but objects are left in it; \
                        run --fix --force on those objects";
            outcome.hints = vec![hint.into()];
        }
    }
}

/// Whether the object will be deleted with no further write. A PV whose PVC is gone counts too, as
/// does a VolumeAttachment whose Pods are gone: each shows that only a moment later.
fn is_under_way(present: &Simulation<'_>, object: &Obj) -> bool {
    let view = present.context.view;
    let has_lost_its_claim = || {
        view.whole(object)
            .is_ok_and(|whole| is_unclaimed(view, &whole))
    };
    let has_lost_its_pods = || {
        let pods = present.context.pods_attached_by(object).complete();
        pods.is_ok_and(|pods| pods.is_empty())
    };
    object.deletion.is_some()
        || present.removal_of(object).is_some()
        || (object.is(Type::VOLUME) && has_lost_its_claim())
        || (object.is(Type::VOLUME_ATTACHMENT) && has_lost_its_pods())
}

/// Keeps steps waiting for what the earlier plan waited for, until those objects are seen to be
/// gone. A fresh plan alone would forget two kinds of objects:
///
/// - an object that cannot be read any more, for which every step then waits;
/// - an object that is being deleted, and whose target the fresh plan refuses, for which the steps
///   that were waiting before go on waiting.
fn keep_gates_shut(
    context: &Context<'_>,
    plan: &mut Plan,
    earlier: &Plan,
    own_deletions_under_way: &[Obj],
) {
    let own_deletions_under_way: BTreeSet<&Obj> = own_deletions_under_way.iter().collect();
    let awaited_now = Gate::awaited_by(plan.taken().map(|step| &step.after));
    let awaited_before = Gate::awaited_by(earlier.taken().map(|step| &step.after));
    let mut unreadable = BTreeSet::new();
    let mut forgotten = BTreeSet::new();
    for object in awaited_before {
        if may_exist_unseen(context, object) {
            unreadable.insert(object.clone());
        }
        if own_deletions_under_way.contains(object) && !awaited_now.contains(object) {
            forgotten.insert(object.clone());
        }
    }
    let unreadable: GateGroup = Rc::new(unreadable);
    let forgotten: GateGroup = Rc::new(forgotten);

    let were_waiting: BTreeSet<_> = earlier
        .taken()
        .filter(|step| !step.after.is_open())
        .map(|step| step.id())
        .collect();
    for step in plan.stages.iter_mut().flat_map(|stage| &mut stage.steps) {
        step.after.add(Rc::clone(&unreadable));
        if were_waiting.contains(&step.id()) && !plan.refused.is_empty() {
            step.after.add(Rc::clone(&forgotten));
        }
        step.is_ready &= step.after.is_open();
    }
}

/// Whether the object was not found, and yet is not shown to be gone.
fn may_exist_unseen(context: &Context<'_>, object: &Obj) -> bool {
    match find_again(context.view, object).presence {
        Presence::Present => false,
        Presence::Unreadable(_) => true,
        // An API server that has just restarted may not serve a type yet, which does not show that
        // the objects of that type are gone.
        Presence::Gone => context
            .crd_of(object)
            .is_some_and(|crd| crd.deletion.is_none() && context.defined_by(&crd).is_none()),
    }
}
