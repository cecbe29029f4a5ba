//! The executor's loop without its I/O: look, compare with what was agreed, write a batch, and
//! wait.
//!
//! No tool can guard against a change that lands after its last look. So the world stands still
//! from a look until the writes that follow from it, and changes at any other time.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::checks::{self, Judge};
use super::command::{Command, Targets};
use super::installation::OPERATOR;
use super::meddling::meddle;
use super::naming::Naming;
use super::program::{Outset, Program};
use super::world::World;
use super::{Failure, Milestone, percent};
use crate::api::{Obj, Time};
use crate::change::{Change, PropagationPolicy};
use crate::plan::{Approval, Plan, Step, StepId, StepKind, next_batch};
use crate::tests::builder::*;

/// These stand for `--timeout`: a run ends after so many looks, or so many long waits in a row that
/// bring no write.
const MOST_LOOKS: usize = 40;
const MOST_IDLE_WAITS: usize = 2;
/// Longer than `--stuck-after`, and than a slow controller takes.
const LONG_WAIT: i64 = 20 * MINUTE;
const RUN: &str = "THE RUN";

struct Run<'r> {
    world: World,
    command: &'r Command,
    program: Program,
    rng: Rng,
    approval: Approval,
    naming: Naming,
    written: BTreeSet<StepId>,
    has_skipped_a_clean_up: bool,
    reached: BTreeSet<Milestone>,
}

pub fn run(world: World, command: &Command, mut rng: Rng) -> Result<BTreeSet<Milestone>, Failure> {
    let planned =
        Program::new(&command.line).and_then(|program| Ok((program.plan_first(&world)?, program)));
    if let (Err(error), Targets::Operator(operator)) = (&planned, &command.targets)
        && operator.is_part_of_larger_release(&world)
        && error.to_string().contains("is a part of the Helm release")
    {
        return Ok(BTreeSet::from([Milestone::Refused]));
    }
    let ((plan, outset), program) =
        planned.map_err(|error| world.failure(format!("it gave up: {error:#}")))?;
    let (approval, mut reached) = (Approval::of(&plan), BTreeSet::new());
    checks::expected_is_in_the_impact(&world, &plan)?;
    checks::only_the_chosen_are_targets(&world, command, &plan)?;
    if world
        .objects()
        .any(|it| command.fits(&world, it) && command.is_too_young(it))
    {
        reached.insert(Milestone::SparedTheYoung);
    }
    if checks::hash_survives_a_new_pod(&world, command, &program, &approval, &mut rng)? {
        reached.insert(Milestone::ReplacedAPod);
    }
    reached.extend((!plan.refused.is_empty()).then_some(Milestone::Refused));

    let is_left_alone = percent(&mut rng, 35);
    let must_go = checks::targets_that_must_go(&world, command, &mut rng).filter(|_| is_left_alone);
    if must_go.is_some() {
        checks::nothing_is_refused(&world, &plan)?;
    }
    let (naming, written) = (Naming::default(), BTreeSet::new());
    let mut run = Run {
        world,
        command,
        program,
        rng,
        approval,
        naming,
        written,
        has_skipped_a_clean_up: false,
        reached,
    };
    run.naming.take_in(&run.world, command);
    if plan.taken().next().is_some() || (command.is_teardown && !plan.targets.is_empty()) {
        run.carry_on(plan, outset, is_left_alone)?;
    }
    let is_installed = run
        .world
        .of_kind("Deployment")
        .any(|it| it.name() == OPERATOR);
    if matches!(command.targets, Targets::Operator(_)) && !is_installed {
        run.reached.insert(Milestone::RemovedAnOperator);
    }
    if let Some(targets) = must_go {
        run.world.play_out(&mut run.rng);
        checks::all_went_cleanly(&run.world, &targets, run.has_skipped_a_clean_up)?;
        run.reached.insert(Milestone::HadToSucceed);
    }
    Ok(run.reached)
}

impl Run<'_> {
    fn carry_on(
        &mut self,
        agreed: Plan,
        outset: Outset,
        is_left_alone: bool,
    ) -> Result<(), Failure> {
        let Outset { stuck, uninstall } = outset;
        let (yes, review) = (self.program.options().yes, self.program.options().review());
        // With no question in between, the first batch is written from the first plan.
        let (mut fresh, mut earlier) = if yes {
            (Some(agreed), Plan::default())
        } else {
            (None, agreed)
        };
        let mut idle_waits = 0;
        for _ in 0..MOST_LOOKS {
            let plan = match fresh.take() {
                Some(plan) => plan,
                None => {
                    if !is_left_alone {
                        self.let_others_act();
                    }
                    self.replan(&stuck, &earlier)?
                }
            };
            let open: Vec<&Step> = plan.taken().filter(|step| self.is_open(step)).collect();
            let has_work = open.iter().any(|step| step.kind != StepKind::Wake);
            let is_over = !has_work
                && self
                    .approval
                    .expected
                    .iter()
                    .all(|it| self.world.get(&it.uid).is_none());
            if is_over {
                let is_still_agreed = self.approval.objection_to_uninstall(&plan).is_none();
                return uninstall
                    .filter(|_| is_still_agreed)
                    .map_or(Ok(()), |command| self.uninstall(&command));
            }
            let batch = next_batch(&open);
            let excess = self.approval.exceeded_by_next_batch(&plan, &open, review);
            if !excess.is_empty() {
                self.world
                    .tell(format!("the plan would now also {excess:?}"));
                if yes || self.rng.bool() {
                    self.reached.insert(Milestone::StoppedOnGrowth);
                    return Ok(());
                }
                self.reached.insert(Milestone::AgreedAgain);
                self.approval.extend(&plan);
            } else if !batch.is_empty() {
                idle_waits = 0;
                self.write(&batch)?;
                self.wait_a_moment();
            } else if idle_waits < MOST_IDLE_WAITS {
                idle_waits += 1;
                self.world.come_to_rest(&mut self.rng);
                self.world.wait(LONG_WAIT);
                self.world.come_to_rest(&mut self.rng);
            } else {
                break;
            }
            if plan.taken().next().is_some() {
                earlier = Plan {
                    stages: plan.stages,
                    ..Plan::default()
                };
            }
        }
        Ok(())
    }

    fn let_others_act(&mut self) {
        for _ in 0..self.rng.usize(..4) {
            meddle(&mut self.world, &mut self.rng);
        }
        if percent(&mut self.rng, 10) {
            self.world.revive(|_| true);
        }
    }

    fn replan(&mut self, stuck: &[Obj], earlier: &Plan) -> Result<Plan, Failure> {
        self.world.wait(1);
        let plan = self
            .program
            .replan(&self.world, stuck, &self.approval, earlier);
        let mut plan =
            plan.map_err(|error| self.world.failure(format!("it gave up: {error:#}")))?;
        let now = Time::parse(&self.world.now()).unwrap();
        self.approval
            .follow(&mut plan, now, self.program.request.settings.stuck_after);
        self.naming.take_in(&self.world, self.command);
        let (steps, refused) = (plan.taken().count(), plan.refused.len());
        self.world.tell(format!(
            "{RUN} looks at {}: {steps} steps, {refused} targets refused",
            self.world.now()
        ));
        Ok(plan)
    }

    fn is_open(&self, step: &Step) -> bool {
        step.kind != StepKind::Undo && !self.written.contains(&step.id())
    }

    fn write(&mut self, batch: &[&Step]) -> Result<(), Failure> {
        let before = self.world.clone();
        for step in batch {
            let (world, object) = (&mut self.world, &step.action.object);
            match &step.action.change {
                Change::Delete(policy) => world.delete(&object.uid, *policy, RUN),
                Change::ForceDelete => world.stop_pod(&object.uid),
                Change::RemoveFinalizer(name) => {
                    self.has_skipped_a_clean_up = true;
                    world.remove_finalizer(&object.uid, name, RUN);
                }
                Change::SetOwners(owners) => {
                    world.tell(format!("{RUN} rewrites the owners of {}", object.uid));
                    world.edit(&object.uid, |it| {
                        it.set("/metadata/ownerReferences", json!(owners))
                    });
                }
                Change::StopSync => {
                    world.tell(format!("{RUN} stops {}", object.uid));
                    world.edit(&object.uid, |it| it.set("/spec/syncPolicy", json!({})));
                }
                Change::ScaleUp => {
                    world.tell(format!("{RUN} scales up {}", object.uid));
                    world.revive(|controller| controller.name == object.name);
                }
                Change::Uninstall(uninstall) => {
                    world.helm_uninstall(&uninstall.command.render(&[]));
                    world.delete(&object.uid, PropagationPolicy::Background, "HELM");
                    self.reached.insert(Milestone::RanHelm);
                }
                Change::Nudge => {}
                other => {
                    return Err(
                        world.failure(format!("nothing here calls for {other:?} on {object}"))
                    );
                }
            }
            self.written.insert(step.id());
        }
        if super::cloud::check_batch(&before, &self.world, self.command, batch)? {
            self.reached.insert(Milestone::EmptiedTheCloud);
        }
        self.reached.insert(Milestone::Wrote);
        self.reached
            .extend((!self.command.is_teardown).then_some(Milestone::Fixed));
        checks::the_hook_comes_first(&self.world, self.command, batch)?;
        self.judge(&before)
    }

    /// The user runs the `helm uninstall` that the report ends in.
    fn uninstall(&mut self, command: &str) -> Result<(), Failure> {
        let before = self.world.clone();
        self.world.helm_uninstall(command);
        self.reached.insert(Milestone::Uninstalled);
        self.judge(&before)
    }

    fn judge(&mut self, before: &World) -> Result<(), Failure> {
        let judge = Judge {
            command: self.command,
            approval: &self.approval,
            naming: &self.naming,
            before,
        };
        let destroys_data = judge.what_comes_of(&self.world, &mut self.rng)?;
        self.reached
            .extend(destroys_data.then_some(Milestone::DestroyedData));
        Ok(())
    }

    /// The next look may come while the last batch is still taking effect.
    fn wait_a_moment(&mut self) {
        if self.rng.bool() {
            self.world.come_to_rest(&mut self.rng);
        } else {
            (0..self.rng.usize(..4)).for_each(|_| _ = self.world.step(&mut self.rng));
        }
    }
}
