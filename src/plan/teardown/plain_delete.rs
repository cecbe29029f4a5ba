//! What would happen if all targets were deleted at once, as `kubectl delete` does it. The order of
//! a teardown is derived from this.
//!
//! Two sources are joined here. The impact says which deletion cascades to which object. A
//! simulation says what each object relies on while it is being deleted. That simulation assumes
//! that every cause it meets is fixed, so that it reaches every clean-up.
//!
//! In the shop example (see `mod.rs`), the simulation records that `database/orders` needs
//! `deployment/operator`, and the impact says that `ns/shop` deletes that Deployment.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::analysis::{Impact, Route};
use crate::api::{Obj, Type};
use crate::change::{Change, PropagationPolicy};
use crate::model::{CauseSearch, Context, Finding, Rule, Simulation, reachable};

/// A delete of all targets at once, from which it also builds the teardown's `Order`. The methods
/// in this file only describe the delete. Those that build the order are in four other files:
///
/// - `order.rs` has the entry point, `PlainDelete::order`;
/// - `needs.rs` finds the early objects, and the deletes that must wait for each;
/// - `clean_up_start.rs` picks the starter of each early object;
/// - `precautions.rs` adds waits to the finished order, for needs that cannot be seen.
pub struct PlainDelete<'d> {
    /// The finished simulation, from `simulate`.
    pub simulation: &'d Simulation<'d>,
    pub impact: &'d Impact,
    pub targets: &'d [Obj],
    /// The propagation policy for the deletes of the targets.
    pub policy: PropagationPolicy,
    /// The cluster as it is, before any delete.
    pub present: Simulation<'d>,
    target_set: HashSet<&'d Obj>,
    ancestors_cache: RefCell<HashMap<Obj, Rc<[Obj]>>>,
}

impl<'d> PlainDelete<'d> {
    pub fn new(
        simulation: &'d Simulation<'d>,
        impact: &'d Impact,
        targets: &'d [Obj],
        policy: PropagationPolicy,
    ) -> Self {
        Self {
            simulation,
            impact,
            targets,
            policy,
            present: Simulation::present(simulation.context),
            target_set: targets.iter().collect(),
            ancestors_cache: RefCell::default(),
        }
    }

    pub fn context(&self) -> &'d Context<'d> {
        self.simulation.context
    }

    pub fn is_target(&self, object: &Obj) -> bool {
        self.target_set.contains(object)
    }

    /// Whether some controller is sure to delete other objects, as Argo CD deletes what an
    /// Application deployed.
    pub fn has_deletes_by_controllers(&self) -> bool {
        let is_deleted_by_a_controller = |object: &Obj| {
            let parents = self.impact.cascades_from(object);
            parents.iter().any(|(_, route)| *route == Route::Controller)
        };
        self.impact
            .objects()
            .any(|object| self.impact.is_sure(object) && is_deleted_by_a_controller(object))
    }

    /// The object itself, and then its ancestors, nearest first. An ancestor is any object in the
    /// impact whose deletion would delete this object, and need not be an owner. For the Database
    /// of the shop example, those are the Database, the Stack and `ns/shop`. An object that merely
    /// unblocks an earlier deletion does not count.
    pub fn self_and_ancestors(&self, object: &Obj) -> Rc<[Obj]> {
        let parents = |child: &Obj| {
            self.impact
                .cascades_from(child)
                .iter()
                .filter(|(_, route)| *route != Route::Unblocked)
                .map(|(parent, _)| parent.clone())
                .collect()
        };
        self.ancestors_cache
            .borrow_mut()
            .entry(object.clone())
            .or_insert_with(|| reachable(object, parents).into())
            .clone()
    }
}

pub fn is_namespace_or_crd(object: &Obj) -> bool {
    object.is_any(&[Type::NAMESPACE, Type::CRD])
}

/// Simulates deleting all targets at once, and records what each object needs on its way. Also
/// returns the causes that each target met, in the order of `targets`.
///
/// `awaited_deletions` are the objects whose deletion is under way already, and that the teardown
/// waits for.
pub fn simulate<'c>(
    context: &'c Context<'c>,
    targets: &[Obj],
    policy: PropagationPolicy,
    awaited_deletions: &[Obj],
    impact: &Impact,
) -> (Simulation<'c>, Vec<Vec<Finding>>) {
    let mut simulation = Simulation::present(context).recording_needs();
    for target in targets {
        simulation.follow(target);
        simulation.apply(&Change::Delete(policy).to(target));
    }
    for object in awaited_deletions {
        simulation.follow_pending(object);
    }
    // The garbage collector skips a dependent that is Terminating already, so the simulation would
    // not reach it. Its clean-up has needs all the same.
    let mut terminating: Vec<&Obj> = impact
        .objects()
        .filter(|object| object.deletion.is_some() && impact.is_sure(object))
        .collect();
    terminating.sort();
    for object in terminating {
        simulation.follow(object);
    }
    let mut search = CauseSearch::new(simulation, targets);
    let findings = search.find_all();
    (finish_held_dependents(search.simulation), findings)
}

/// In a background delete no target waits for its dependents, so the search from the targets stops
/// short of them. This runs their clean-ups too, so that their needs are recorded.
fn finish_held_dependents(mut simulation: Simulation<'_>) -> Simulation<'_> {
    let mut seen: BTreeSet<Obj> = BTreeSet::new();
    loop {
        let newly_held: Vec<Obj> = simulation
            .blocked_tasks()
            .iter()
            .filter(|task| matches!(task.rule, Rule::RemoveHold(_)))
            .map(|task| task.object.clone())
            .filter(|object| seen.insert(object.clone()))
            .collect();
        if newly_held.is_empty() {
            return simulation;
        }
        let mut search = CauseSearch::new(simulation, &newly_held);
        search.find_all();
        simulation = search.simulation;
    }
}
