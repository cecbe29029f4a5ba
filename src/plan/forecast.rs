//! Predicts whether a plan will finish. The model replays its stages, assuming that whatever is
//! shown to be broken stays broken.
//!
//! Say that a plan deletes a ConfigMap which owns a Secret. The forecast is that both go, so the
//! run waits for both. A dependent whose ownerReferences the garbage collector cannot read is not
//! forecast to go, although it is in the impact.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::step::starts_of;
use super::{Gate, Plan, Stage, Step, StepKind};
use crate::analysis::{Impact, Loss, Route, consequences, long_grace_period, remainder};
use crate::api::{Obj, Type};
use crate::model::{CauseSearch, Context, Reach, Scope, Simulation, has_third_party_finalizer};
use crate::snapshot::Gap;

/// The state of the model after a plan's last stage.
pub struct Forecast<'a> {
    simulation: Simulation<'a>,
    /// The objects of the steps whose gate would still be shut when their stage comes.
    pub never_written_to: Vec<Obj>,
}

impl<'a> Forecast<'a> {
    /// Replays the stages. `watched` are the objects that the plan is meant to delete.
    pub fn of(mut simulation: Simulation<'a>, watched: &[Obj], stages: &[Stage]) -> Self {
        for object in watched {
            simulation.follow(object);
        }
        simulation.run();
        let mut never_written_to = Vec::new();
        for Stage { steps, .. } in stages {
            // Wait for the gates of this stage, as the run will.
            let awaited: Vec<Obj> = Gate::awaited_by(steps.iter().map(|step| &step.after))
                .into_iter()
                .cloned()
                .collect();
            for object in &awaited {
                simulation.follow(object);
            }
            simulation = CauseSearch::new(simulation, &awaited).wait_out();
            let left: Vec<&Obj> = awaited
                .iter()
                .filter(|object| !simulation.is_gone(object))
                .collect();

            for step in steps {
                let groups = step.after.groups();
                let is_awaited = |object: &Obj| groups.iter().any(|group| group.contains(object));
                if left.iter().copied().any(is_awaited) {
                    never_written_to.push(step.action.object.clone());
                }
                step.simulate(&mut simulation);
            }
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
        let waits_for_slow_pod = |object: &Obj| {
            let mut parents = impact.cascades_from(object).iter();
            object.is(Type::VOLUME_ATTACHMENT) && parents.any(|(pod, _)| is_slow_dependent(pod))
        };
        let is_expected = |object: &&Obj| {
            impact.is_sure(object)
                && !is_volume_without_driver(context, object)
                && !is_slow_dependent(object)
                && !waits_for_slow_pod(object)
        };
        self.simulation
            .gone()
            .filter(is_expected)
            .cloned()
            .collect()
    }

    /// Completes a plan with its warnings, gaps and remainders. `targets` are the objects that were
    /// watched, and the plan lists those of them that go.
    pub fn into_plan(self, mut stages: Vec<Stage>, targets: &[Obj], impact: Impact) -> Plan {
        let context = self.simulation.context;
        let expected = self.expected(&impact);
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

/// The model destroys every PV whose reclaim policy is Delete. In a cluster that takes a
/// provisioner, so a plan does not promise it of a PV that shows no sign of one.
fn is_volume_without_driver(context: &Context<'_>, object: &Obj) -> bool {
    let has_provisioner = || {
        let provisioner = context.provisioner_of(object);
        provisioner.is_some_and(|provisioner| !provisioner.workloads().is_empty())
    };
    let is_live_volume = object.is(Type::VOLUME) && object.deletion.is_none();
    is_live_volume && !has_third_party_finalizer(object) && !has_provisioner()
}

/// Assigns each loss of data to the nearest step that leads to it, so that the run can report the
/// loss when it happens.
fn note_data_at_stake(context: &Context<'_>, stages: &mut [Stage], impact: &Impact) {
    let present = Simulation::present(context);
    let mut steps: Vec<&mut Step> = stages
        .iter_mut()
        .flat_map(|stage| &mut stage.steps)
        .collect();
    let mut first_step_for: HashMap<Obj, usize> = HashMap::default();
    for (index, step) in steps.iter().enumerate() {
        for start in starts_of(&present, &step.action) {
            first_step_for
                .entry(start.object().clone())
                .or_insert(index);
        }
    }
    // A fix far below a target lets the target go, and with it all else that the target deletes. No
    // link leads from that step to such a loss, so the loss is assigned to the last fix.
    let last_fix = steps
        .iter()
        .rposition(|step| matches!(step.kind, StepKind::Remedy | StepKind::NamedFinalizer));

    for (object, loss) in impact.losses() {
        // A PV's data is reported once, under its PVC.
        let parents = impact.cascades_from(object);
        if loss != Loss::Data || parents.iter().any(|(_, route)| *route == Route::Claim) {
            continue;
        }
        let nearest = impact
            .cascades_from_transitively(object)
            .iter()
            .find_map(|ancestor| first_step_for.get(ancestor).copied());
        if let Some(step) = nearest.or(last_fix).and_then(|index| steps.get_mut(index)) {
            step.destroys.push((object.clone(), impact.is_sure(object)));
        }
    }
}
