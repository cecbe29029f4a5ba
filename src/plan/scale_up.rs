//! A controller that is scaled up finishes all of its pending deletions, not only the one that was asked about.

use std::collections::{HashMap, HashSet};

use super::step::Withheld;
use crate::api::Obj;
use crate::causes::Cause;
use crate::model::{Hold, Rule, Scope, Simulation, Task, is_third_party};
use crate::text::some_of;

#[derive(Default)]
pub struct Revivals(HashMap<Obj, Option<Withheld>>);

impl Revivals {
    /// Why the controller may not be scaled up. If it may, `simulation` learns what else that sets going.
    pub fn weigh(
        &mut self,
        simulation: &mut Simulation<'_>,
        controller: &Obj,
        own: &HashSet<&Obj>,
        unattended: bool,
        supposing: bool,
    ) -> Option<Withheld> {
        let decide = || {
            let context = simulation.context;
            let sweep = context.sweep(&Scope::Everywhere);
            let others: Vec<(Task, Cause)> =
                pending(simulation, controller).into_iter().filter(|(task, _)| !own.contains(&task.object)).collect();
            let is_doomed = |object: &Obj| {
                simulation.is_followed(object)
                    || context.namespace_of(object).is_some_and(|home| simulation.is_followed(&home))
            };
            let foreign: Vec<&Obj> =
                others.iter().map(|(task, _)| &task.object).filter(|object| !is_doomed(object)).collect();
            let ask = "run it without --yes to review that";
            if unattended && !foreign.is_empty() {
                return Some(Withheld::NeedsFlags(format!(
                    "it would also finish the deletion of {}; {ask}",
                    some_of(foreign, 3)
                )));
            }
            // A dead aggregated API serves no type that an operator of custom resources holds.
            if let Some(gap) = sweep.gaps.iter().find(|gap| gap.resource().is_some()).filter(|_| unattended) {
                return Some(Withheld::NeedsFlags(format!(
                    "it may have other deletions pending, as {} could not be read; {ask}",
                    gap.what
                )));
            }
            for (task, cause) in others.iter().filter(|_| !supposing) {
                simulation.lift(task, cause);
                simulation.follow(&task.object);
            }
            None
        };
        self.0.entry(controller.clone()).or_insert_with(decide).clone()
    }
}

fn pending(simulation: &Simulation<'_>, controller: &Obj) -> Vec<(Task, Cause)> {
    let context = simulation.context;
    let present = Simulation::present(context);
    let mut held: Vec<&Obj> = context.view.snapshot.objects().filter(|object| object.deletion.is_some()).collect();
    held.sort();
    let tasks = held.into_iter().flat_map(|object| {
        let finalizers = object.finalizers.iter().filter(|name| is_third_party(object, name));
        finalizers.map(|name| Rule::Release(Hold::Finalizer(name.clone())).on(object))
    });
    let its_cause =
        |task: &Task| present.judge(task).causes.into_iter().find(|cause| cause.controllers.contains(controller));
    tasks.filter_map(|task| its_cause(&task).map(|cause| (task, cause))).collect()
}
