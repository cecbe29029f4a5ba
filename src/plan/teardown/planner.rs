//! Makes attempts at a plan until no target is refused. Each attempt works out the impact of the
//! targets that are left, applies the guards to it, finds an order, and runs that in the model.
//!
//! Of three previews, one has a Widget that nobody serves. Attempt 1 refuses that preview. Attempt
//! 2 plans the other two, and also keeps whatever the refused one needs.

use std::collections::{BTreeMap, BTreeSet};

use super::caller::Caller;
use super::guards::refuse_as_unseen;
use super::order::{Order, OrderTrust, PlainDelete};
use super::refusal::{Refusal, Refusals};
use super::registrations::losing_their_backend;
use super::stages::{StageBuilder, no_order};
use super::staying::Staying;
use super::uninstall;
use crate::analysis::{
    Impact, Release, ReleaseStatus, Request, Spared, Start, operator_deleted_with,
};
use crate::api::{Obj, is_kept_by_helm, volume};
use crate::causes::{Level, UnnamedReason, WarningDetail};
use crate::change::{Change, PropagationPolicy};
use crate::model::{
    CauseSearch, Context, Finding, Rule, Schedule, Scope, ServedObject, Simulation, left_unserved,
};
use crate::plan::fix::planner::Limits;
use crate::plan::forecast::Forecast;
use crate::plan::step::starts_of;
use crate::plan::{Plan, Stage, StagePurpose, Step, StepKind, steps_of};
use crate::snapshot::{GapReason, GapSubject};
use crate::text::some_of;

#[derive(Clone, Copy)]
pub enum Usage<'u> {
    Run(Limits<'u>),
    /// For `--preflight`. Nothing is mended, and nothing is forced, since the order may be pasted
    /// without being read.
    PrintedOrder {
        may_unregister: bool,
    },
}

pub struct TeardownPlanner<'s> {
    pub context: &'s Context<'s>,
    pub request: &'s Request,
    pub policy: PropagationPolicy,
    pub usage: Usage<'s>,
    pub spared: &'s Spared,
    pub release: Option<&'s Release>,
    pub caller: Option<&'s Caller>,
    /// All the targets of the run, also those that have gone by now.
    pub named: &'s [Obj],
    /// What earlier stages of the run have set going, and is still there.
    pub under_way: &'s [Obj],
    /// The targets that an agreed plan deletes itself. A later plan does not leave them to `helm
    /// uninstall`.
    pub promised: &'s [Obj],
}

type Refused = BTreeMap<Obj, Refusal>;

impl<'s> TeardownPlanner<'s> {
    pub fn plan(&self, targets: &[Obj]) -> Plan {
        let (mut targets, mut refused, mut staying) =
            (targets.to_vec(), Refused::new(), Staying::default());
        self.context
            .search_for_dependents(&[&targets, self.under_way].concat());
        let has_work = |targets: &[Obj]| !targets.is_empty() || !self.under_way.is_empty();
        while has_work(&targets) && !self.context.sweep(&Scope::Everywhere).pending {
            match self.attempt(&targets, &mut staying) {
                Ok(plan) => return Plan { refused, ..plan },
                // A pass that lacks reads is thrown away, so it need not be made right.
                Err(_) if !self.context.view.is_settled() => break,
                Err(mut newly) => {
                    self.refuse_the_whole_release(&targets, &mut newly);
                    targets.retain(|target| !newly.contains_key(target));
                    refused.extend(newly);
                }
            }
        }
        Plan {
            ends_in_uninstall: refused.is_empty() && self.ends_in_uninstall(),
            refused,
            ..Plan::default()
        }
    }

    /// The error is never empty.
    fn attempt(&self, targets: &[Obj], staying: &mut Staying) -> Result<Plan, Refused> {
        let impact = Impact::of(self.context, self.starts(targets));
        let (pending, unserved): (Vec<ServedObject>, Vec<ServedObject>) =
            left_unserved(self.context, &impact.objects().collect(), |it| {
                impact.is_sure(it)
            })
            .into_iter()
            .partition(|served| served.is_pending);
        let pending = pending
            .into_iter()
            .map(|served| served.object)
            .filter(|it| self.is_worth_waiting_for(it));
        let pending: Vec<Obj> = pending.chain(self.under_way.iter().cloned()).collect();
        let (plain, findings) = self.plain_delete(targets, &pending, &impact);
        let unnamed = self.unnamed(targets, &impact);

        let mut refusals = Refusals::new(&impact, targets);
        self.guard_the_unseen(&impact, &mut refusals);
        self.guard_the_record(targets, &mut refusals);
        self.guard_what_must_survive(&impact, &mut refusals);
        self.guard_what_is_spared_and_under_way(targets, &mut refusals);
        self.guard_the_unnamed(&unnamed, &mut refusals);
        self.guard_controllers(&unserved, &impact, &mut refusals);
        self.guard_unknown_controllers(targets, findings, &mut refusals);
        staying.guard(&impact, &mut refusals);
        let deletion = PlainDelete::new(&plain, &impact, targets, self.policy);
        let staged = if refusals.is_empty() {
            self.find_stages(&deletion, &pending)
        } else {
            Err(refusals.by_target)
        };
        let (whole, order) = staged.inspect_err(|refused| staying.add(refused, &impact, &plain))?;

        let is_overridden = |finalizer: &str| self.is_overridden(finalizer);
        let forecast_of = |watched, stages: &[Stage]| {
            Forecast::of(self.start(&pending, &is_overridden), watched, stages)
        };
        let forecast = forecast_of(targets, &whole);
        let failed = failures_of(&forecast, targets, &impact);
        if !failed.is_empty() {
            staying.add(&failed, &impact, &plain);
            return Err(failed);
        }
        let before_uninstall = self.ends_in_uninstall().then(|| {
            let works = |stages: &[Stage]| {
                let forecast = forecast_of(
                    targets,
                    &[stages, &[self.all_at_once(targets, stages, &order)]].concat(),
                );
                failures_of(&forecast, targets, &impact).is_empty()
            };
            uninstall::stages_before(&whole, &deletion, &order, self.promised, works)
        });
        let mut stages = before_uninstall.unwrap_or(whole);
        self.guard_the_hook(targets, &mut stages)?;
        let goals = if self.ends_in_uninstall() {
            uninstall::goals(&stages, &order)
        } else {
            Vec::new()
        };

        let impact = self.with_outsiders(impact, targets, &stages, &goals);
        let mut plan = forecast.into_plan(stages, targets, impact);
        if self.ends_in_uninstall() {
            plan.expected = forecast_of(&goals, &plan.stages).expected(&plan.impact);
            plan.expected.extend(goals.iter().cloned());
            plan.ends_in_uninstall = true;
        }
        plan.unnamed = unnamed
            .iter()
            .map(|warning| warning.object.clone())
            .collect();
        plan.warnings.extend(unnamed);
        Ok(plan)
    }

    /// A spared object that the run has set going already is in the impact anyway, which hides that
    /// a target would unblock it. So the targets are also judged alone.
    fn guard_what_is_spared_and_under_way(&self, targets: &[Obj], refusals: &mut Refusals<'_>) {
        if self.under_way.is_empty() || !self.spared.spares_anything(self.context) {
            return;
        }
        let impact = Impact::of(self.context, self.starts(targets).take(targets.len()));
        let mut alone = Refusals::new(&impact, targets);
        self.guard_what_must_survive(&impact, &mut alone);
        for (target, refusal) in alone.by_target {
            refusals.by_target.entry(target).or_insert(refusal);
        }
    }

    fn starts(&self, targets: &[Obj]) -> impl Iterator<Item = Start> {
        // The delete of a target that is Terminating already is not sent again, so that one keeps
        // its own policy.
        let start = |target: &Obj| match target.deletion {
            None => Start::Delete(target.clone(), self.policy),
            Some(_) => Start::Finish(target.clone()),
        };
        targets
            .iter()
            .map(start)
            .chain(self.under_way.iter().cloned().map(Start::Finish))
    }

    /// A mend may reach outside the deletion, as a controller that is scaled up finishes all that
    /// it has pending. And among the `goals` may be somebody else's deletion, which the run waits
    /// for and so expects to finish.
    fn with_outsiders(
        &self,
        impact: Impact,
        targets: &[Obj],
        stages: &[Stage],
        goals: &[Obj],
    ) -> Impact {
        let present = Simulation::present(self.context);
        let mends = steps_of(stages)
            .filter(|step| step.kind != StepKind::Delete || step.level > Level::Safe);
        let awaited = goals
            .iter()
            .filter(|goal| !impact.contains(goal))
            .cloned()
            .map(Start::Finish);
        let mut outside = mends
            .flat_map(|step| starts_of(&present, &step.action))
            .chain(awaited);
        let outside: Vec<Start> = outside
            .by_ref()
            .filter(|start| !impact.is_sure(start.object()))
            .collect();
        if outside.is_empty() {
            impact
        } else {
            Impact::of(self.context, self.starts(targets).chain(outside))
        }
    }

    /// Runs a delete of all the targets at once with every cause lifted, which shows what each
    /// clean-up needs. Also returns the causes that each target met.
    fn plain_delete(
        &self,
        targets: &[Obj],
        pending: &[Obj],
        impact: &Impact,
    ) -> (Simulation<'s>, Vec<Vec<Finding>>) {
        let mut simulation = Simulation::present(self.context).recording_needs();
        for target in targets {
            simulation.follow(target);
            simulation.apply(&Change::Delete(self.policy).to(target));
        }
        pending
            .iter()
            .for_each(|object| simulation.follow_pending(object));
        // The garbage collector passes over a dependent that is Terminating already, and yet its
        // clean-up has needs.
        let mut terminating: Vec<&Obj> = impact
            .objects()
            .filter(|object| object.deletion.is_some() && impact.is_sure(object))
            .collect();
        terminating.sort();
        terminating
            .into_iter()
            .for_each(|object| simulation.follow(object));
        let mut search = CauseSearch::new(simulation, targets);
        let (findings, mut simulation) = (search.exhaust(), search.simulation);
        // No target waits for a dependent in a background delete, and yet it has its clean-up.
        let mut held: BTreeSet<Obj> = BTreeSet::new();
        loop {
            let releases = simulation
                .held_tasks()
                .iter()
                .filter(|task| matches!(task.rule, Rule::RemoveHold(_)));
            let new: Vec<Obj> = releases
                .map(|task| task.object.clone())
                .filter(|it| held.insert(it.clone()))
                .collect();
            if new.is_empty() {
                return (simulation, findings);
            }
            let mut search = CauseSearch::new(simulation, &new);
            search.exhaust();
            simulation = search.simulation;
        }
    }

    /// A controller that waits for what it deletes, as Argo CD does, is first trusted to keep an
    /// order of its own.
    fn find_stages(
        &self,
        deletion: &PlainDelete<'_>,
        pending: &[Obj],
    ) -> Result<(Vec<Stage>, Order), Refused> {
        let trusting = self.build_stages(deletion, pending, OrderTrust::ControllersOwnOrder);
        match trusting {
            Err(refused) if deletion.has_deployers() && self.context.view.is_settled() => self
                .build_stages(deletion, pending, OrderTrust::None)
                .map_err(|also| std::cmp::min_by_key(refused, also, Refused::len)),
            result => result,
        }
    }

    fn build_stages(
        &self,
        deletion: &PlainDelete<'_>,
        pending: &[Obj],
        trust: OrderTrust,
    ) -> Result<(Vec<Stage>, Order), Refused> {
        let (impact, targets) = (deletion.impact, deletion.targets);
        let may_unregister = self.is_forced()
            || matches!(
                self.usage,
                Usage::PrintedOrder {
                    may_unregister: true
                }
            );
        let mut registrations = losing_their_backend(self.context.view, impact);
        registrations.retain(|registration| {
            let is_spared = self.spared.protection_of(&registration.object).is_some();
            deletion.is_target(&registration.object) || (may_unregister && !is_spared)
        });
        let with_operator =
            |it: &Obj| Some((it.clone(), operator_deleted_with(deletion.plain, it)?));
        let suspected: Vec<(Obj, Obj)> = targets.iter().filter_map(with_operator).collect();
        let mut order = deletion.order(&suspected, &registrations, trust);
        deletion.put_clean_ups_first(&mut order);
        if let Some(caller) = self.caller {
            deletion.put_own_rights_last(&caller.rights_in(self.context, impact), &mut order);
        }

        let mut refusals = Refusals::new(impact, targets);
        if matches!(self.usage, Usage::PrintedOrder { .. }) {
            let kept = order
                .deletes
                .keys()
                .filter(|object| is_kept_by_helm(object));
            let kept = kept.map(|object| {
                (
                    object.clone(),
                    WarningDetail::NotNamed(UnnamedReason::KeptByHelm).about(object),
                )
            });
            refusals.forbid(kept, |names| {
                format!("{names} would have to go first, and is marked to be kept")
            });
        }
        let is_overridden = |finalizer: &str| self.is_overridden(finalizer);
        let stages = StageBuilder::new(self, deletion, &order)
            .run(self.start(pending, &is_overridden), &mut refusals);
        for refusal in refusals
            .by_target
            .values_mut()
            .filter(|refusal| !refusal.findings.is_empty())
        {
            refusal.hints.push(self.way_past(&refusal.findings));
        }
        if refusals.is_empty() {
            Ok((stages, order))
        } else {
            Err(refusals.by_target)
        }
    }

    /// The flags with which the teardown would mend these causes, if any would.
    fn way_past(&self, findings: &[Finding]) -> String {
        let least = |finding: &Finding| {
            let remedies = finding.cause.explain().remedies.into_iter();
            remedies
                .filter(|remedy| !remedy.actions.is_empty())
                .map(|remedy| remedy.level)
                .min()
                .unwrap_or(Level::Manual)
        };
        match findings.iter().take(100).map(least).max() {
            Some(Level::Force) if !self.is_forced() => {
                "mend what it would hang on, or give --force to have that done".into()
            }
            Some(Level::Override) => {
                "mend what it would hang on; as a last resort, --force --finalizer NAME goes past it".into()
            }
            _ => "mend what it would hang on, and run this again".into(),
        }
    }

    /// The cluster as it is, in the order of events that is worst for a clean-up.
    fn start<'a>(&self, pending: &[Obj], is_overridden: &'a dyn Fn(&str) -> bool) -> Simulation<'a>
    where
        's: 'a,
    {
        let simulation = Simulation::new(self.context, Schedule::WorstCase);
        let mut simulation = simulation
            .overriding(is_overridden)
            .trusting_unknown_controllers();
        pending
            .iter()
            .for_each(|object| simulation.follow_pending(object));
        simulation
    }

    /// What `helm uninstall` does after these stages.
    fn all_at_once(&self, targets: &[Obj], stages: &[Stage], order: &Order) -> Stage {
        let gone_first = std::rc::Rc::new(uninstall::goals(stages, order).into_iter().collect());
        let delete = |target| {
            let step = Step::new(
                Change::Delete(self.policy).to(target),
                Level::Safe,
                StepKind::Delete,
            );
            step.after([std::rc::Rc::clone(&gone_first)].into_iter().collect())
        };
        Stage {
            purpose: StagePurpose::Rest,
            steps: targets.iter().map(delete).collect(),
        }
    }

    /// Helm deletes a release whole, so it is refused whole.
    fn refuse_the_whole_release(&self, targets: &[Obj], refused: &mut Refused) {
        let Some((first, is_final)) = refused
            .first_key_value()
            .map(|(it, refusal)| (it.clone(), refusal.is_final))
        else {
            return;
        };
        for target in targets.iter().filter(|_| self.ends_in_uninstall()) {
            let why = format!(
                "it has to stay for as long as {first} does, as Helm uninstalls a release whole"
            );
            refused.entry(target.clone()).or_insert_with(|| Refusal {
                is_final,
                ..Refusal::because(target, why)
            });
        }
    }

    /// Without the release's record, neither its hooks nor what it keeps are known.
    fn guard_the_record(&self, targets: &[Obj], refusals: &mut Refusals<'_>) {
        if self
            .release
            .is_some_and(|release| release.status == ReleaseStatus::Unknown)
            && !self.allows_gaps()
        {
            let gap = GapSubject::OtherObjects.because(GapReason::OutOfSight(
                "the release's record could not be read".into(),
            ));
            targets
                .iter()
                .for_each(|target| refuse_as_unseen(refusals, target, std::slice::from_ref(&gap)));
        }
    }

    /// Helm runs a pre-delete hook before it deletes anything, since the hook may need the objects
    /// for a last backup.
    fn guard_the_hook(&self, targets: &[Obj], stages: &mut [Stage]) -> Result<(), Refused> {
        let hooks = self
            .release
            .filter(|_| self.ends_in_uninstall())
            .into_iter()
            .flat_map(Release::pre_delete_hooks);
        let hooks = some_of(
            hooks.map(|hook| format!("{}/{}", hook.kind.to_lowercase(), hook.name)),
            3,
        );
        let steps = stages.iter_mut().flat_map(|stage| &mut stage.steps);
        let mut deletes = steps
            .filter(|step| step.kind == StepKind::Delete && !hooks.is_empty())
            .peekable();
        let Some(first) = deletes.peek().map(|step| step.action.object.clone()) else {
            return Ok(());
        };
        if self.is_forced() {
            let cost = format!("it is gone before Helm runs the pre-delete hook {hooks}");
            deletes.for_each(|step| _ = step.loses.get_or_insert_with(|| cost.clone()));
            return Ok(());
        }
        let Some(target) = targets
            .iter()
            .find(|target| **target == first)
            .or(targets.first())
        else {
            return Ok(());
        };
        let why = format!(
            "{first} would have to go before Helm runs the pre-delete hook {hooks}, which may need it"
        );
        let hints = vec![format!(
            "do first what the pre-delete hook {hooks} does, and then give --force"
        )];
        Err([(
            target.clone(),
            Refusal {
                hints,
                is_final: true,
                ..Refusal::because(target, why)
            },
        )]
        .into())
    }

    /// With `--force`, another deletion that waits for the same controller gets `--stuck-after` and
    /// no more.
    fn is_worth_waiting_for(&self, pending: &Obj) -> bool {
        let (now, stuck_after) = (self.context.view.now(), self.context.settings.stuck_after);
        let since = pending.deletion.or_else(|| volume::released_at(pending));
        !self.is_forced() || since.is_none_or(|since| now.since(since) < stuck_after)
    }

    fn ends_in_uninstall(&self) -> bool {
        self.release.is_some_and(Release::can_be_uninstalled)
    }

    pub(super) fn is_forced(&self) -> bool {
        matches!(self.usage, Usage::Run(limits) if limits.fix_policy.force)
    }

    pub(super) fn is_overridden(&self, finalizer: &str) -> bool {
        matches!(self.usage, Usage::Run(limits) if limits.fix_policy.is_overridden(finalizer))
    }

    /// A printed order says that it works "as far as could be read".
    pub(super) fn allows_gaps(&self) -> bool {
        self.request.allow_gaps || matches!(self.usage, Usage::PrintedOrder { .. })
    }
}

/// The targets that a replay of the finished stages does not take away.
fn failures_of(forecast: &Forecast<'_>, targets: &[Obj], impact: &Impact) -> Refused {
    let mut refusals = Refusals::new(impact, targets);
    for left in targets
        .iter()
        .filter(|target| !forecast.is_gone(target))
        .chain(&forecast.never_written_to)
    {
        for target in refusals.targets_that_delete(left) {
            refusals.of(&target).warnings =
                vec![no_order(std::slice::from_ref(left)).about(&target)];
        }
    }
    refusals.by_target
}
