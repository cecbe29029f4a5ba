//! Will a plan finish? The model replays its stages, with all that is shown to be broken staying
//! broken.
//!
//! A plan that deletes a ConfigMap is forecast to take the ConfigMap's Secret too, so the run waits
//! for both. It is not forecast to take a dependent that the garbage collector cannot read, though
//! that one is in the impact.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::step::starts_of;
use super::{Gate, Plan, Stage, Step, StepKind, remainder};
use crate::analysis::{Impact, Loss, Route, consequences, long_grace_period};
use crate::api::{Obj, Type, volume};
use crate::model::{
    CauseSearch, Context, Reach, Scope, Simulation, controllers_of, has_third_party_finalizer,
};
use crate::snapshot::Gap;

pub struct Forecast<'a> {
    simulation: Simulation<'a>,
    /// The objects whose step waits for something that is not gone by its stage.
    pub never_written_to: Vec<Obj>,
}

impl<'a> Forecast<'a> {
    /// `watched` are the objects that the plan is for.
    pub fn of(mut simulation: Simulation<'a>, watched: &[Obj], stages: &[Stage]) -> Self {
        watched.iter().for_each(|object| simulation.follow(object));
        simulation.run();
        let mut never_written_to = Vec::new();
        for Stage { steps, .. } in stages {
            let awaited: Vec<Obj> = Gate::awaited_by(steps.iter().map(|step| &step.after))
                .into_iter()
                .cloned()
                .collect();
            awaited.iter().for_each(|object| simulation.follow(object));
            simulation = CauseSearch::new(simulation, &awaited).wait_out();
            let left: Vec<&Obj> = awaited
                .iter()
                .filter(|object| !simulation.is_gone(object))
                .collect();
            let waits_for = |step: &Step, object: &Obj| {
                step.after
                    .groups()
                    .iter()
                    .any(|group| group.contains(object))
            };
            let is_shut = |step: &&Step| left.iter().any(|object| waits_for(step, object));
            never_written_to.extend(
                steps
                    .iter()
                    .filter(is_shut)
                    .map(|step| step.action.object.clone()),
            );
            steps
                .iter()
                .for_each(|step| _ = step.simulate(&mut simulation));
            simulation = CauseSearch::new(simulation, watched).wait_out();
        }
        Self {
            simulation,
            never_written_to,
        }
    }

    pub fn is_gone(&self, object: &Obj) -> bool {
        self.simulation.is_gone(object)
    }

    /// The objects of the impact that are sure to be gone at the end.
    pub fn expected(&self, impact: &Impact) -> BTreeSet<Obj> {
        let context = self.simulation.context;
        // No run waits for a dependent's long grace period, nor for the minute that the Pods of a
        // deleted Node linger.
        let is_slow_dependent = |object: &Obj| match impact.cascades_from(object) {
            [] => false,
            [(_, Route::Node)] => true,
            _ => long_grace_period(context, object).is_some(),
        };
        let goes = |it: &&Obj| {
            impact.is_sure(it) && !is_volume_without_driver(context, it) && !is_slow_dependent(it)
        };
        self.simulation.gone().filter(goes).cloned().collect()
    }

    /// `targets` are the objects that were watched, of which the plan names those that go.
    pub fn into_plan(self, mut stages: Vec<Stage>, targets: &[Obj], impact: Impact) -> Plan {
        let (context, expected) = (self.simulation.context, self.expected(&impact));
        let mut gaps: BTreeSet<Gap> = self
            .simulation
            .gaps_under(targets)
            .into_iter()
            .flatten()
            .chain(impact.all_gaps())
            .collect();
        if context.settings.reach == Reach::Everywhere && !targets.is_empty() {
            gaps.extend(context.sweep(&Scope::Everywhere).gaps.iter().cloned());
        }
        let search = CauseSearch::new(self.simulation, targets);
        let warnings = consequences(&search.simulation, &impact, targets, &search.findings());
        note_data_at_stake(context, &mut stages, &impact);
        Plan {
            stages,
            targets: targets
                .iter()
                .filter(|target| search.simulation.is_gone(target))
                .cloned()
                .collect(),
            remainders: remainder::of(context, &impact, &warnings),
            impact,
            expected,
            warnings,
            gaps,
            ..Plan::default()
        }
    }
}

/// The model destroys every volume whose policy is Delete. In the cluster that takes a provisioner,
/// so nothing is promised of a volume that shows no sign of one.
fn is_volume_without_driver(context: &Context<'_>, object: &Obj) -> bool {
    let has_csi_driver = || {
        context
            .view
            .whole(object)
            .is_ok_and(|whole| volume::is_csi(&whole))
            && !controllers_of(context, object, volume::PROVISIONER).is_empty()
    };
    let is_live_volume = object.is(Type::VOLUME) && object.deletion.is_none();
    is_live_volume && !has_third_party_finalizer(object) && !has_csi_driver()
}

/// Gives each loss of data to the nearest step that leads to it, so that the run can tell of it
/// when it happens.
fn note_data_at_stake(context: &Context<'_>, stages: &mut [Stage], impact: &Impact) {
    let present = Simulation::present(context);
    let mut steps: Vec<&mut Step> = stages
        .iter_mut()
        .flat_map(|stage| &mut stage.steps)
        .collect();
    let mut first_step_for: HashMap<Obj, usize> = HashMap::default();
    for (place, step) in steps.iter().enumerate() {
        starts_of(&present, &step.action)
            .iter()
            .for_each(|it| _ = first_step_for.entry(it.object().clone()).or_insert(place));
    }
    for (object, _) in impact
        .losses()
        .into_iter()
        .filter(|(_, loss)| *loss == Loss::Data)
    {
        // A claim stands for its volume.
        if impact
            .cascades_from(object)
            .iter()
            .any(|(_, route)| *route == Route::Claim)
        {
            continue;
        }
        let place = impact
            .cascades_from_transitively(object)
            .iter()
            .find_map(|taker| first_step_for.get(taker).copied());
        // A mend deep below a fix's target lets the target go, and so all else that the target
        // takes.
        let last_mend = || {
            steps
                .iter()
                .rposition(|step| matches!(step.kind, StepKind::Remedy | StepKind::NamedFinalizer))
        };
        if let Some(step) = place
            .or_else(last_mend)
            .and_then(|place| steps.get_mut(place))
        {
            step.destroys.push((object.clone(), impact.is_sure(object)));
        }
    }
}
