//! What must hold in every world.
//!
//! A batch of writes answers for the difference that it makes. The world is copied before and after
//! the batch, and both copies are played to their end with nobody meddling. So a deletion that
//! would have finished anyway does not count against the run, and neither does a link that somebody
//! adds once the writes are sent.

use fastrand::Rng;

use super::Failure;
use super::command::{Command, Targets};
use super::fields::*;
use super::generator::pick;
use super::naming::Naming;
use super::program::Program;
use super::world::{Fate, World};
use crate::analysis::Loss;
use crate::change::PropagationPolicy;
use crate::plan::{Approval, Plan, Step, StepKind};
use crate::tests::builder::*;

/// How often a plain delete is played. It counts as working only if it does in every one of these
/// orders.
const ORDERS_OF_EVENTS: usize = 6;

impl World {
    pub fn failure(&self, broken: String) -> Failure {
        Failure {
            broken,
            story: self.story.clone(),
        }
    }

    /// The most that goes, as no controller that is up is lost on the way.
    fn played_out_at_best(mut self, rng: &mut Rng) -> Self {
        for index in 0..self.controllers.len() {
            let controller = &self.controllers[index];
            self.controllers[index].is_immortal =
                !controller.is_down && controller.is_installed(&self);
        }
        self.play_out(rng);
        self
    }

    fn has_controller_for(&self, object: &Manifest) -> bool {
        self.controllers
            .iter()
            .any(|controller| controller.serves(object) && controller.is_installed(self))
    }

    fn has_pre_delete_hook(&self) -> bool {
        self.helm_record()
            .is_some_and(|record| items(&record.0["record"]["hooks"]).next().is_some())
    }
}

pub struct Judge<'j> {
    pub command: &'j Command,
    pub approval: &'j Approval,
    pub naming: &'j Naming,
    /// The world at the look that the writes followed from.
    pub before: &'j World,
}

impl Judge<'_> {
    /// Judges the writes that turned `before` into `after`. True if they destroy data.
    pub fn what_comes_of(&self, after: &World, rng: &mut Rng) -> Result<bool, Failure> {
        let mut destroys_data = false;
        let is_any_down = self
            .before
            .controllers
            .iter()
            .any(|controller| controller.is_down);
        for comes_back in [false].into_iter().chain(is_any_down.then_some(true)) {
            let (mut with, mut without) = (after.clone(), self.before.clone());
            with.tell("from here on, nobody writes:");
            with.revive(|_| comes_back);
            without.revive(|_| comes_back);
            with.play_out(rng);
            let without = without.played_out_at_best(rng);
            for object in self.before.objects() {
                if let Some(offence) = self.offence(object, &with, &without) {
                    return Err(with.failure(format!("{} {offence}", object.uid())));
                }
            }
            destroys_data |= !with.destroyed.is_subset(&without.destroyed);
        }
        Ok(destroys_data)
    }

    fn offence(&self, object: &Manifest, with: &World, without: &World) -> Option<&'static str> {
        let (command, uid) = (self.command, object.uid());
        let agreed = self
            .approval
            .losses
            .iter()
            .find(|(it, _)| it.uid == uid)
            .map(|(_, loss)| *loss);
        let is_lost = with.fate(uid) > without.fate(uid);
        let is_destroyed = with.destroyed.contains(uid) && !without.destroyed.contains(uid);
        // Whoever has Helm keep an object knows that it outlives the chart's operator.
        let may_outlive = command.force || (object.is_kept() && command.uninstalls_release());
        let is_unserved = with
            .get(uid)
            .is_some_and(|left| without.has_controller_for(left) && !with.has_controller_for(left));
        let needs_name = command.is_teardown && !command.force && !object.is_controlled();
        [
            (
                is_lost && agreed.is_none() && !object.is_controlled(),
                "went, and nobody had agreed to that",
            ),
            (
                is_destroyed && agreed != Some(Loss::Data),
                "was destroyed, and nobody had agreed to lose its data",
            ),
            (
                is_lost && command.spares(object),
                "went, though it was spared",
            ),
            (
                is_lost && needs_name && !self.naming.names(object, command),
                "went unnamed and without --force",
            ),
            (
                is_unserved && !may_outlive,
                "lost its controller without --force",
            ),
        ]
        .into_iter()
        .find_map(|(is_so, offence)| is_so.then_some(offence))
    }
}

pub fn expected_is_in_the_impact(world: &World, plan: &Plan) -> Result<(), Failure> {
    let stray = plan
        .expected
        .iter()
        .find(|object| !plan.impact.contains(object));
    stray.map_or(Ok(()), |object| {
        Err(world.failure(format!(
            "{object} is expected to go, and is not in the impact"
        )))
    })
}

/// Not even `--force` makes a target of what is too young, or of what is not the operator's.
pub fn only_the_chosen_are_targets(
    world: &World,
    command: &Command,
    plan: &Plan,
) -> Result<(), Failure> {
    let is_operator = matches!(command.targets, Targets::Operator(_));
    let is_stray =
        |it: &&Manifest| command.is_too_young(it) || (is_operator && !command.fits(world, it));
    let mut targets = plan.targets.iter().filter_map(|it| world.get(&it.uid));
    targets.find(is_stray).map_or(Ok(()), |it| {
        Err(world.failure(format!("{} is a target", it.uid())))
    })
}

/// A pre-delete hook may need the release's objects, and Helm runs it only when the teardown is
/// over.
pub fn the_hook_comes_first(
    world: &World,
    command: &Command,
    batch: &[&Step],
) -> Result<(), Failure> {
    let awaits_hook = command.uninstalls_release() && world.has_pre_delete_hook();
    if awaits_hook
        && !command.force
        && batch
            .iter()
            .any(|step| step.kind == StepKind::Delete && step.action.change.by_helm().is_none())
    {
        return Err(
            world.failure("it deleted ahead of a pre-delete hook without --force".to_owned())
        );
    }
    Ok(())
}

/// False if the world has no Pod to replace. One that is a target on its own account is no mere
/// replica.
pub fn hash_survives_a_new_pod(
    world: &World,
    command: &Command,
    program: &Program,
    approval: &Approval,
    rng: &mut Rng,
) -> Result<bool, Failure> {
    let is_replica = |pod: &Manifest| {
        let is_taken_along = command.cascade != PropagationPolicy::Orphan;
        pod.kind() == "Pod"
            && pod.is_controlled()
            && (is_taken_along || !command.selects(world, pod))
    };
    let is_at_stake = |pod: &Manifest| approval.losses.keys().any(|it| it.uid == pod.uid());
    let Some(pod) = pick(world, rng, |it| {
        is_replica(it) && !it.is_terminating() && is_at_stake(it)
    }) else {
        return Ok(false);
    };
    let mut later = world.clone();
    later.delete(pod.uid(), PropagationPolicy::Background, "an eviction");
    later.stop_pod(pod.uid());
    later.create(
        pod.clone()
            .set("/metadata/name", format!("{}-next", pod.name())),
        "a ReplicaSet",
    );
    later.wait(0);
    let (plan, _) = program
        .plan_first(&later)
        .map_err(|error| later.failure(format!("it gave up: {error:#}")))?;
    if Approval::of(&plan).hash != approval.hash {
        return Err(later.failure("the hash changed, though only a Pod was replaced".to_owned()));
    }
    Ok(true)
}

/// The UIDs of a teardown's targets, if it has no excuse: every controller works, nothing is spared
/// or being deleted, and a delete of all the targets would finish, take only what is named, and
/// leave nothing without its controller.
pub fn targets_that_must_go(
    world: &World,
    command: &Command,
    rng: &mut Rng,
) -> Option<Vec<String>> {
    let awaits_hook = command.uninstalls_release() && world.has_pre_delete_hook();
    let is_held = |object: &Manifest| matches!(object.kind(), "Widget" | "Gadget" | "Application");
    let is_in_order = |object: &Manifest| {
        !command.spares(object)
            && !object.is_terminating()
            && (!is_held(object) || world.has_controller_for(object))
    };
    // A teardown of cloud resources leaves what shares an owner with a retained volume.
    if matches!(command.targets, Targets::Cloud) {
        return None;
    }
    let are_all_up = world
        .controllers
        .iter()
        .all(|controller| !controller.is_down);
    if !command.is_teardown
        || command.all_finalizers
        || awaits_hook
        || !are_all_up
        || !world.objects().all(is_in_order)
    {
        return None;
    }
    if matches!(&command.targets, Targets::Operator(it) if !it.is_free_to_go(world)) {
        return None;
    }
    let targets: Vec<String> = world
        .objects()
        .filter(|it| command.selects(world, it))
        .map(|it| it.uid().to_owned())
        .collect();
    // Nothing tells the program whether a controller deletes what it has marked, so it has to work
    // either way.
    let mut unmarked = world.clone();
    unmarked.add(
        world
            .objects()
            .filter(|it| it.label(MADE_FOR).is_some())
            .map(|it| it.clone().labelled(MADE_FOR, "")),
    );
    let plays = [world, &unmarked]
        .into_iter()
        .flat_map(|world| std::iter::repeat_n(world, ORDERS_OF_EVENTS));
    let works = plays.cloned().all(|mut ideal| {
        let mut naming = Naming::default();
        naming.take_in(&ideal, command);
        ideal
            .controllers
            .iter_mut()
            .for_each(|controller| controller.is_immortal = true);
        targets
            .iter()
            .for_each(|uid| ideal.delete(uid, command.cascade, "somebody"));
        ideal.play_out(rng);
        let ends_well = |object: &Manifest| match ideal.fate(object.uid()) {
            Fate::Live => !is_held(object) || ideal.has_controller_for(object),
            Fate::Terminating => false,
            Fate::Gone => naming.names(object, command),
        };
        // What a GitOps loop makes anew is a growth of the plan, and so a reason to stop.
        let stays_gone = world
            .in_git
            .iter()
            .all(|object| ideal.fate(object.uid()) == Fate::Live);
        stays_gone && world.objects().all(ends_well)
    });
    (works && !targets.is_empty()).then_some(targets)
}

pub fn nothing_is_refused(world: &World, plan: &Plan) -> Result<(), Failure> {
    let Some((target, refusal)) = plan.refused.first_key_value() else {
        return Ok(());
    };
    let warnings = refusal
        .warnings
        .iter()
        .map(|warning| format!("{} {}", warning.object, warning.summary()));
    let causes = refusal
        .findings
        .iter()
        .map(|finding| format!("{} {}", finding.cause.code(), finding.cause.object));
    let reasons: Vec<String> = warnings.chain(causes).collect();
    Err(world.failure(format!(
        "{target} was refused for no good reason: {reasons:?}"
    )))
}

pub fn all_went_cleanly(
    world: &World,
    targets: &[String],
    has_skipped_a_clean_up: bool,
) -> Result<(), Failure> {
    let hanging = world
        .objects()
        .filter(|object| object.is_terminating())
        .map(Manifest::uid);
    match targets
        .iter()
        .map(String::as_str)
        .chain(hanging)
        .find(|uid| world.get(uid).is_some())
    {
        Some(left) => Err(world.failure(format!(
            "{left} is still there, though nothing stood in the way"
        ))),
        None if has_skipped_a_clean_up => {
            Err(world.failure("it skipped a clean-up that would have run".to_owned()))
        }
        None => Ok(()),
    }
}
