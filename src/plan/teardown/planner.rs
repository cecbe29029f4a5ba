//! Makes attempts at a plan until an attempt refuses no target. Each attempt works out the impact
//! of the remaining targets, applies the guards, builds an order, and simulates that order.
//!
//! Refusing one target changes the impact and the order of the others, so the next attempt starts
//! from scratch. In the shop example (see `mod.rs`), attempt 1 refuses `ns/old`. Attempt 2 plans
//! the other two targets, and must also keep whatever `ns/old` needs.

use std::collections::BTreeMap;

use super::caller::Caller;
use super::needs::OrderTrust;
use super::order::Order;
use super::plain_delete::{self, PlainDelete};
use super::refusal::{Refusal, Refusals};
use super::registrations::{Registration, losing_their_backend};
use super::stages::{StageBuilder, no_order};
use super::staying::Staying;
use super::uninstall::{self, Uninstalls};
use crate::analysis::{Impact, Installation, Release, Request, Spared, Start};
use crate::api::{Obj, volume};
use crate::causes::Level;
use crate::change::PropagationPolicy;
use crate::model::{Context, Finding, Schedule, Scope, ServedObject, Simulation, left_unserved};
use crate::plan::fix::planner::Limits;
use crate::plan::forecast::Forecast;
use crate::plan::step::starts_of;
use crate::plan::{Plan, Stage, StepKind, steps_of};

/// What the plan is made for.
#[derive(Clone, Copy)]
pub enum Usage<'u> {
    /// For `--teardown`, which also fixes what hangs, within these limits.
    Run(Limits<'u>),
    /// For `--preflight`. Nothing is fixed and nothing is forced, since the user may paste the
    /// order without reading it.
    PrintedOrder {
        /// Whether the order may delete a webhook configuration or an APIService that is not a
        /// target, if its backend is deleted.
        may_unregister: bool,
    },
}

/// All that stays the same from one attempt to the next. `guards`, `unnamed`, `release` and
/// `operator` add methods to it.
pub struct TeardownPlanner<'s> {
    pub context: &'s Context<'s>,
    pub request: &'s Request,
    /// The propagation policy for the deletes of the targets.
    pub policy: PropagationPolicy,
    pub usage: Usage<'s>,
    /// The objects that must survive.
    pub spared: &'s Spared,
    pub releases: &'s [Release],
    /// What is known of the operator that is the target, for as long as it can be found.
    pub installation: Option<&'s Installation>,
    pub caller: Option<&'s Caller>,
    /// All the targets of the run, including those that are gone by now.
    pub all_targets: &'s [Obj],
    /// The objects that the run expects to go, whose deletion has started and not finished.
    pub own_deletions_under_way: &'s [Obj],
    /// The targets that the approved plan deletes itself. A later plan must not leave them to
    /// `helm uninstall`.
    pub targets_not_left_to_helm: &'s [Obj],
}

/// The refused targets, each with its reasons.
pub type Refused = BTreeMap<Obj, Refusal>;

impl<'s> TeardownPlanner<'s> {
    /// Plans for as many of the targets as possible. The others are in `Plan::refused`.
    pub fn plan(&self, targets: &[Obj]) -> Plan {
        let mut targets = targets.to_vec();
        let mut refused = Refused::new();
        let mut staying = Staying::default();
        self.context
            .search_for_dependents(&[&targets, self.own_deletions_under_way].concat());
        let has_work =
            |targets: &[Obj]| !targets.is_empty() || !self.own_deletions_under_way.is_empty();
        let has_unfetched_lists = || self.context.sweep(&Scope::Everywhere).pending;
        while has_work(&targets) && !has_unfetched_lists() {
            match self.attempt(&targets, &self.uninstalls(&refused), &mut staying) {
                Ok(plan) => return Plan { refused, ..plan },
                // Some reads have not been fetched yet. The caller fetches them and plans again, so
                // the result of this pass is thrown away.
                Err(_) if !self.context.view.is_settled() => break,
                Err(mut newly_refused) => {
                    self.refuse_whole_releases(&targets, &mut newly_refused);
                    self.refuse_the_whole_operator(&targets, &mut newly_refused);
                    self.keep_the_nodes(&targets, &mut newly_refused);
                    targets.retain(|target| !newly_refused.contains_key(target));
                    refused.extend(newly_refused);
                }
            }
        }
        Plan {
            uninstalls: if self.runs_helm() {
                Vec::new()
            } else {
                self.uninstalls(&refused).commands()
            },
            refused,
            ..Plan::default()
        }
    }

    /// Makes a plan for all of these targets, or refuses at least one of them.
    fn attempt(
        &self,
        targets: &[Obj],
        uninstalls: &Uninstalls<'_>,
        staying: &mut Staying,
    ) -> Result<Plan, Refused> {
        // What would a plain delete destroy, and what would each clean-up need?
        let impact = Impact::of(self.context, self.starts(targets));
        let (awaited_deletions, unserved) = self.awaited_and_unserved(&impact);
        let (simulation, findings) = plain_delete::simulate(
            self.context,
            targets,
            self.policy,
            &awaited_deletions,
            &impact,
        );
        let unnamed = self.unnamed(targets, &impact);

        // Refuse the targets that would do harm in any order.
        let mut refusals = Refusals::new(&impact, targets);
        self.guard_gaps(&impact, &mut refusals);
        self.guard_release_records(targets, &mut refusals);
        self.guard_what_helm_needs(uninstalls, &mut refusals);
        self.guard_installation(targets, &mut refusals);
        self.guard_what_must_survive(&impact, &mut refusals);
        self.guard_what_is_spared_and_under_way(targets, &mut refusals);
        self.guard_retained_volumes(&impact, &mut refusals);
        self.guard_spared_deployers(&impact, &mut refusals);
        self.guard_unnamed(&unnamed, &mut refusals);
        self.guard_controllers(&unserved, &impact, &mut refusals);
        self.guard_unknown_controllers(targets, findings, &mut refusals);
        staying.guard(&impact, &mut refusals);

        // Order the deletes, and refuse the targets that hang even so.
        let deletion = PlainDelete::new(&simulation, &impact, targets, self.policy);
        let staged = if refusals.is_empty() {
            self.find_stages(&deletion, &awaited_deletions)
        } else {
            Err(refusals.by_target)
        };
        let (mut stages, order) =
            staged.inspect_err(|refused| staying.add(refused, &impact, &simulation))?;

        // Check the finished stages by replaying them from the start.
        let is_overridden = |finalizer: &str| self.is_overridden(finalizer);
        let forecast_of = |watched, stages: &[Stage]| {
            Forecast::of(
                self.worst_case(&awaited_deletions, &is_overridden),
                watched,
                stages,
            )
        };
        let checked = |stages: &[Stage]| {
            let forecast = forecast_of(targets, stages);
            let failed = failures_of(&forecast, targets, &impact);
            if failed.is_empty() {
                Ok(forecast)
            } else {
                Err(failed)
            }
        };
        let mut forecast =
            checked(&stages).inspect_err(|failed| staying.add(failed, &impact, &simulation))?;

        // Where Helm deletes a release, find the stages that must come before `helm uninstall`.
        let stages_before_helm = |stages: &[Stage], first: &[Obj]| {
            let would_finish = |first_stages: &[Stage]| {
                let helm = uninstall::as_stage(&deletion, first_stages, &order);
                checked(&[first_stages, &[helm]].concat()).is_ok()
            };
            let mut before =
                uninstalls.stages_before(stages, &deletion, &order, first, would_finish);
            self.guard_pre_delete_hooks(uninstalls, &deletion, &mut before)
                .map(|()| before)
        };
        let ends_in_uninstall = !uninstalls.is_empty() && !self.runs_helm();
        let mut gone_before_uninstall = Vec::new();
        if ends_in_uninstall {
            let others = targets.iter().filter(|target| !uninstalls.delete(target));
            let first: Vec<Obj> = others
                .chain(self.targets_not_left_to_helm)
                .cloned()
                .collect();
            stages = stages_before_helm(&stages, &first)?;
            gone_before_uninstall = uninstall::must_be_gone_first(&stages, &order);
            gone_before_uninstall.extend(first);
        } else if !uninstalls.is_empty() {
            let early = uninstalls.all_that_may_precede(&stages, &deletion);
            let before = stages_before_helm(&early, &uninstalls.to_delete_first(&early, &order))?;
            stages = uninstalls.around(before, &stages, &deletion, &order);
            forecast = checked(&stages)?;
        }

        let impact = self.widen_impact(impact, targets, &stages, &gone_before_uninstall);
        let mut plan = forecast.into_plan(stages, targets, impact);
        if ends_in_uninstall {
            let forecast = forecast_of(&gone_before_uninstall, &plan.stages);
            plan.expected = forecast.expected(&plan.impact);
            plan.expected.extend(gone_before_uninstall.iter().cloned());
            plan.uninstalls = uninstalls.commands();
        } else {
            let hooks = uninstalls
                .0
                .iter()
                .flat_map(|it| it.hook_objects(self.context.view));
            plan.hooks = hooks.collect();
        }
        plan.unnamed = unnamed
            .iter()
            .map(|warning| warning.object.clone())
            .collect();
        plan.warnings.extend(unnamed);
        Ok(plan)
    }

    /// Where the search for the impact starts: first each target, then each deletion under way.
    pub(super) fn starts(&self, targets: &[Obj]) -> impl Iterator<Item = Start> {
        // A target that is Terminating already gets no second delete, so it keeps the propagation
        // policy that it was deleted with.
        let start = |target: &Obj| match target.deletion {
            None => Start::Delete(target.clone(), self.policy),
            Some(_) => Start::Finish(target.clone()),
        };
        let own_deletions_under_way = self
            .own_deletions_under_way
            .iter()
            .cloned()
            .map(Start::Finish);
        targets.iter().map(start).chain(own_deletions_under_way)
    }

    /// Sorts the objects outside the teardown whose controller it deletes.
    ///
    /// The first list has the deletions to wait for: those of these objects that somebody else is
    /// deleting already, and the run's own deletions under way. The second has the objects that
    /// stay, and are left *unserved*.
    fn awaited_and_unserved(&self, impact: &Impact) -> (Vec<Obj>, Vec<ServedObject>) {
        let deleted = impact.objects().collect();
        let mut awaited_deletions = Vec::new();
        let mut unserved = Vec::new();
        for served in left_unserved(self.context, &deleted, |object| impact.is_sure(object)) {
            if !served.is_pending {
                unserved.push(served);
            } else if self.is_worth_waiting_for(&served.object) {
                awaited_deletions.push(served.object);
            }
        }
        awaited_deletions.extend(self.own_deletions_under_way.iter().cloned());
        (awaited_deletions, unserved)
    }

    /// With `--force`, somebody else's deletion that needs the same controller is waited for only
    /// until it is older than `--stuck-after`.
    fn is_worth_waiting_for(&self, object: &Obj) -> bool {
        let now = self.context.view.now();
        let stuck_after = self.context.settings.stuck_after;
        let since = object.deletion.or_else(|| volume::released_at(object));
        !self.is_forced() || since.is_none_or(|since| now.since(since) < stuck_after)
    }

    /// Adds to the impact what the stages can destroy beyond the targets.
    ///
    /// A fix may reach outside the teardown: a controller that is scaled up finishes all the
    /// deletions that were waiting for it. And `gone_before_uninstall` may include somebody else's
    /// deletion, which the run waits for, and so expects to finish.
    fn widen_impact(
        &self,
        impact: Impact,
        targets: &[Obj],
        stages: &[Stage],
        gone_before_uninstall: &[Obj],
    ) -> Impact {
        let present = Simulation::present(self.context);
        let by_fixes = steps_of(stages)
            .filter(|step| step.kind != StepKind::Delete || step.level > Level::Safe)
            .flat_map(|step| starts_of(&present, &step.action));
        let awaited = gone_before_uninstall
            .iter()
            .filter(|object| !impact.contains(object))
            .cloned()
            .map(Start::Finish);
        let outside: Vec<Start> = by_fixes
            .chain(awaited)
            .filter(|start| !impact.is_sure(start.object()))
            .collect();
        if outside.is_empty() {
            impact
        } else {
            Impact::of(self.context, self.starts(targets).chain(outside))
        }
    }

    /// A controller that waits for what it deletes, as Argo CD does, is first trusted to keep an
    /// order of its own. If a target hangs that way, the teardown tries to order those objects
    /// itself. If that fails too, the try with fewer refusals counts.
    fn find_stages(
        &self,
        deletion: &PlainDelete<'_>,
        awaited_deletions: &[Obj],
    ) -> Result<(Vec<Stage>, Order), Refused> {
        let refused =
            match self.build_stages(deletion, awaited_deletions, OrderTrust::ControllersOwnOrder) {
                Ok(staged) => return Ok(staged),
                Err(refused) => refused,
            };
        if !deletion.has_deletes_by_controllers() || !self.context.view.is_settled() {
            return Err(refused);
        }
        self.build_stages(deletion, awaited_deletions, OrderTrust::TeardownsOrder)
            .map_err(|refused_again| std::cmp::min_by_key(refused, refused_again, Refused::len))
    }

    /// Builds one order, and simulates it.
    fn build_stages(
        &self,
        deletion: &PlainDelete<'_>,
        awaited_deletions: &[Obj],
        trust: OrderTrust,
    ) -> Result<(Vec<Stage>, Order), Refused> {
        let order = self.build_order(deletion, trust);
        let mut refusals = Refusals::new(deletion.impact, deletion.targets);
        self.guard_kept_objects_in_printed_order(&order, &mut refusals);

        let is_overridden = |finalizer: &str| self.is_overridden(finalizer);
        let builder = StageBuilder::new(self, deletion, &order);
        let stages = builder.run(
            self.worst_case(awaited_deletions, &is_overridden),
            &mut refusals,
        );
        for refusal in refusals.by_target.values_mut() {
            if !refusal.findings.is_empty() {
                refusal.hints.push(self.hint_for_hang(&refusal.findings));
            }
        }
        if refusals.is_empty() {
            Ok((stages, order))
        } else {
            Err(refusals.by_target)
        }
    }

    /// The order, with its precautions.
    fn build_order(&self, deletion: &PlainDelete<'_>, trust: OrderTrust) -> Order {
        let registrations = self.registrations_to_delete(deletion);
        let mut order = deletion.order(&registrations, trust);
        deletion.put_early_objects_first(&mut order);
        self.put_nodes_last(deletion, &mut order);
        if let Some(caller) = self.caller {
            let rights = caller.rights_in(self.context, deletion.impact);
            deletion.put_own_rights_last(&rights, &mut order);
        }
        order
    }

    /// The registrations that lose their backend, and that this plan may delete. One that is not a
    /// target needs `--force`, and must not be spared.
    fn registrations_to_delete(&self, deletion: &PlainDelete<'_>) -> Vec<Registration> {
        let may_unregister = match self.usage {
            Usage::Run(limits) => limits.fix_policy.force,
            Usage::PrintedOrder { may_unregister } => may_unregister,
        };
        let mut registrations = losing_their_backend(self.context.view, deletion.impact);
        registrations.retain(|registration| {
            let is_spared = self.spared.protection_of(&registration.object).is_some();
            deletion.is_target(&registration.object) || (may_unregister && !is_spared)
        });
        registrations
    }

    /// Tells the user what to do about these causes, and names the flags with which the teardown
    /// would fix them itself, if there are any.
    fn hint_for_hang(&self, findings: &[Finding]) -> String {
        let lowest_level = |finding: &Finding| {
            let remedies = finding.cause.explain().remedies.into_iter();
            remedies
                .filter(|remedy| !remedy.actions.is_empty())
                .map(|remedy| remedy.level)
                .min()
                .unwrap_or(Level::Manual)
        };
        let then = match findings.iter().take(100).map(lowest_level).max() {
            Some(Level::Force) if !self.is_forced() => {
                ", or add --force, which may skip a clean-up"
            }
            Some(Level::Override) => {
                "; as a last resort, --force --finalizer NAME removes the finalizer"
            }
            _ => ", then run this again",
        };
        format!("fix what would block the deletion{then}")
    }

    /// A simulation of the cluster as it is, in the order of events that is worst for a clean-up.
    fn worst_case<'a>(
        &self,
        awaited_deletions: &[Obj],
        is_overridden: &'a dyn Fn(&str) -> bool,
    ) -> Simulation<'a>
    where
        's: 'a,
    {
        let mut simulation = Simulation::new(self.context, Schedule::WorstCase)
            .overriding(is_overridden)
            .trusting_unknown_controllers();
        for object in awaited_deletions {
            simulation.follow_pending(object);
        }
        simulation
    }

    /// The releases that Helm would still uninstall, and of which nothing is refused.
    pub(super) fn uninstalls(&self, refused: &Refused) -> Uninstalls<'s> {
        let is_due = |release: &&Release| {
            release.can_be_uninstalled() && !refused.keys().any(|target| release.has(target))
        };
        Uninstalls(self.releases.iter().filter(is_due).collect())
    }

    /// Whether `helm uninstall` is a step of the plan, and not left to the user.
    pub(super) fn runs_helm(&self) -> bool {
        self.request.operator().is_some()
    }

    pub(super) fn is_forced(&self) -> bool {
        matches!(self.usage, Usage::Run(limits) if limits.fix_policy.force)
    }

    pub(super) fn is_overridden(&self, finalizer: &str) -> bool {
        matches!(self.usage, Usage::Run(limits) if limits.fix_policy.is_overridden(finalizer))
    }

    /// A printed order always allows gaps: it says that it works "as far as could be read".
    pub(super) fn allows_gaps(&self) -> bool {
        self.request.allow_gaps || matches!(self.usage, Usage::PrintedOrder { .. })
    }
}

/// Refuses the targets for which the forecast fails: the target stays, or a step on an object that
/// it deletes would wait for ever.
fn failures_of(forecast: &Forecast<'_>, targets: &[Obj], impact: &Impact) -> Refused {
    let mut refusals = Refusals::new(impact, targets);
    let staying_targets = targets.iter().filter(|target| !forecast.is_gone(target));
    for left in staying_targets.chain(&forecast.never_written_to) {
        for target in refusals.targets_that_delete(left) {
            let warning = no_order(std::slice::from_ref(left)).about(&target);
            refusals.of(&target).warnings = vec![warning];
        }
    }
    refusals.by_target
}
