//! What the planner adds for `--cloud-resources`. The targets and the order are a teardown's like
//! any other, except that:
//!
//! - Argo CD and Flux are first told to stop applying what is to be deleted, and if they cannot be,
//!   it stays;
//! - no target takes along what is kept with a retained volume;
//! - nodes go last, since the controllers that clean up run on them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::Refusal;
use super::guards::refuse_for_gaps;
use super::order::Order;
use super::plain_delete::PlainDelete;
use super::planner::{Refused, TeardownPlanner};
use super::refusal::Refusals;
use crate::analysis::{
    Impact, Loss, Route, is_for_nodes, kept_with_retained_volumes, named_beside, scope,
};
use crate::api::{Obj, Type};
use crate::causes::{Level, WarningDetail};
use crate::change::Change;
use crate::model::{Deployers, Simulation};
use crate::plan::gate::GateGroup;
use crate::plan::{Plan, Stage, StagePurpose, Step, StepKind};

impl TeardownPlanner<'_> {
    /// Refuses the targets that would delete the PVC or a workload of a retained volume, unless the
    /// user has named that object, or a target that leads to it.
    pub(super) fn guard_retained_volumes(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        let Self {
            context, request, ..
        } = *self;
        if !request.is_for_cloud_resources() {
            return;
        }
        let kept = match kept_with_retained_volumes(context, &scope(context.view, request)) {
            Ok(kept) => kept,
            Err(_) if self.allows_gaps() => return,
            Err(unseen) => {
                let gaps = Vec::from_iter(unseen.into_gap());
                let may_be_kept =
                    |it: &&Obj| it.is_any(&[Type::CLAIM, Type::POD]) || it.is_any(&Type::WORKLOADS);
                for object in impact.objects().filter(may_be_kept) {
                    for target in refusals.targets_that_delete(object) {
                        refuse_for_gaps(refusals, &target, &gaps);
                    }
                }
                return;
            }
        };
        let named = named_beside(context, request).unwrap_or_default();
        let by_name =
            impact.reached_from(named.iter().map(|target| &target.object), |_, _, _| true);
        let is_endangered =
            |it: &Obj| impact.contains(it) && it.deletion.is_none() && !by_name.contains(it);
        let harms =
            kept.iter()
                .filter(|(object, _)| is_endangered(object))
                .map(|(object, stored)| {
                    let why = format!("would be deleted, but is kept with the retained {stored}");
                    (object.clone(), WarningDetail::NotBegun(why).about(object))
                });
        refusals.forbid(harms, |names| {
            format!("this would delete {names}; name it as a target to take it")
        });
    }

    /// Makes the deletes of nodes wait for all other clean-ups, and no other delete wait for a node
    /// as a mere precaution.
    pub(super) fn put_nodes_last(&self, deletion: &PlainDelete<'_>, order: &mut Order) {
        if !self.request.is_for_cloud_resources() {
            return;
        }
        let impact = deletion.impact;
        let roots = deletion
            .targets
            .iter()
            .filter(|target| is_for_nodes(self.context, target));
        let is_part = |_: &Obj, child: &Obj, route| {
            !child.is(Type::POD) && !matches!(route, Route::Mark | Route::Unblocked)
        };
        let last = impact.reached_from(roots, is_part);
        if last.is_empty() {
            return;
        }
        // A disk is detached only once its Pod has left the node.
        let goes_before = |object: &&Obj| match order.deletes.get(*object) {
            _ if last.contains(*object) || !impact.is_sure(object) => false,
            Some(delete) => !delete.after.iter().any(|awaited| last.contains(awaited)),
            None => {
                impact.loss(object) >= Some(Loss::CleanUp)
                    && !object.is_any(&[Type::POD, Type::VOLUME_ATTACHMENT])
            }
        };
        let others: GateGroup = Rc::new(impact.objects().filter(goes_before).cloned().collect());
        // Deletes share their groups, so each is thinned out once. It is kept, so that no other
        // group gets its address.
        let mut thinned: HashMap<*const BTreeSet<Obj>, [GateGroup; 2]> = HashMap::default();
        for (object, delete) in &mut order.deletes {
            if last.contains(object) {
                delete.precautions = vec![others.clone()];
                continue;
            }
            for group in &mut delete.precautions {
                let [_, thin] = thinned.entry(Rc::as_ptr(group)).or_insert_with(|| {
                    let thin = group
                        .iter()
                        .filter(|it| !last.contains(*it))
                        .cloned()
                        .collect();
                    [group.clone(), Rc::new(thin)]
                });
                *group = thin.clone();
            }
        }
    }

    /// A refused target still needs its controller, and so the nodes.
    pub(super) fn keep_the_nodes(&self, targets: &[Obj], refused: &mut Refused) {
        if !self.request.is_for_cloud_resources() {
            return;
        }
        let is_for_nodes = |object: &Obj| is_for_nodes(self.context, object);
        let Some((other, refusal)) = refused.iter().find(|(target, _)| !is_for_nodes(target))
        else {
            return;
        };
        let (why, is_final) = (
            format!("nodes go last, and so stay while {other} does"),
            refusal.is_final,
        );
        for target in targets.iter().filter(|target| is_for_nodes(target)) {
            let refusal = || Refusal {
                is_final,
                ..Refusal::because(target, why.clone())
            };
            refused.entry(target.clone()).or_insert_with(refusal);
        }
    }

    /// Refuses the targets that a spared Application or Kustomization would create again. It is not
    /// the run's to stop, and a load balancer that comes back after the run would leak.
    pub(super) fn guard_spared_deployers(&self, impact: &Impact, refusals: &mut Refusals<'_>) {
        if !self.request.is_for_cloud_resources() || !self.spared.spares_anything(self.context) {
            return;
        }
        let deployers = Deployers::read(self.context);
        let present = Simulation::present(self.context);
        let mut put_back_by: BTreeMap<Obj, Vec<&Obj>> = BTreeMap::new();
        // What a controller has made may have inherited its owner's labels.
        let applied = impact
            .objects()
            .filter(|object| impact.is_sure(object) && object.controller().is_none());
        for object in applied {
            // A deployer that is further up would start a stopped one again.
            let mut seen = HashSet::default();
            let mut queue = vec![object.clone()];
            while let Some(below) = queue.pop() {
                let above = restorers(&deployers, &present, impact, &below);
                queue.extend(above.into_iter().filter(|it| seen.insert(it.clone())));
            }
            for deployer in seen {
                if self.spared.protection_of(&deployer).is_some() {
                    put_back_by.entry(deployer).or_default().push(object);
                }
            }
        }
        for (deployer, objects) in put_back_by {
            let why =
                WarningDetail::NotBegun(format!("{deployer} is spared, and would put it back"));
            let harms = objects
                .into_iter()
                .map(|it| (it.clone(), why.clone().about(it)));
            refusals.forbid(harms, |_| {
                format!("suspend the sync of {deployer}, or stop sparing it")
            });
        }
    }

    /// Puts a step before all others for each deployer that would make a deleted object again. No
    /// other step is ready until a fresh plan finds them all stopped.
    pub(super) fn stop_deployers(&self, plan: &mut Plan) {
        if !self.request.is_for_cloud_resources() || plan.taken().next().is_none() {
            return;
        }
        let deployers = Deployers::read(self.context);
        plan.gaps.extend(
            deployers
                .unseen
                .iter()
                .filter_map(|unseen| unseen.clone().into_gap()),
        );
        let present = Simulation::present(self.context);
        let restorers_of = |object: &Obj| -> Vec<Obj> {
            let mut found = restorers(&deployers, &present, &plan.impact, object);
            found.retain(|deployer| self.spared.protection_of(deployer).is_none());
            found
        };
        // Each deployer to stop, with those that would start it again.
        let mut to_stop: BTreeMap<Obj, Vec<Obj>> = BTreeMap::new();
        let deleted = plan
            .impact
            .objects()
            .filter(|object| plan.impact.is_sure(object));
        let mut queue: Vec<Obj> = deleted
            .flat_map(restorers_of)
            .collect::<HashSet<_>>()
            .into_iter()
            .collect();
        while let Some(deployer) = queue.pop() {
            to_stop.entry(deployer).or_insert_with_key(|deployer| {
                let above = restorers_of(deployer);
                queue.extend(above.iter().cloned());
                above
            });
        }
        if to_stop.is_empty() {
            return;
        }
        let is_a_cycle = to_stop.values().all(|above| !above.is_empty());
        let step = |(deployer, above): (&Obj, &Vec<Obj>)| {
            let mut step = Step::new(Change::StopSync.to(deployer), Level::Safe, StepKind::Remedy);
            step.is_ready = above.is_empty() || is_a_cycle;
            step.costing(Some(
                "it applies no further changes, until you undo this".to_owned(),
            ))
        };
        let mut steps: Vec<Step> = to_stop.iter().map(step).collect();
        steps.sort_by_key(|step| !step.is_ready);
        for later in plan.stages.iter_mut().flat_map(|stage| &mut stage.steps) {
            later.is_ready = false;
        }
        plan.stages.insert(
            0,
            Stage {
                purpose: StagePurpose::Fix,
                steps,
            },
        );
    }
}

/// The deployers that would create the object again, and that a patch can stop. One that is itself
/// deleted is not among them: it has to run, or it would not clean up.
fn restorers(
    deployers: &Deployers,
    present: &Simulation<'_>,
    impact: &Impact,
    object: &Obj,
) -> Vec<Obj> {
    let mut found = deployers.of(object);
    found.retain(|(deployer, entry)| {
        deployer != object
            && entry.stop.is_some()
            && !impact.is_sure(deployer)
            && present
                .conditions_for(deployer)
                .all_met(deployer, &entry.restores_if)
                == Ok(true)
    });
    found.into_iter().map(|(deployer, _)| deployer).collect()
}
