//! Makes `helm uninstall` a step of the plan, for an operator that Helm installed.
//!
//! The whole deletion is first planned as if the teardown sent every delete. `uninstall` cuts that
//! down to what must come before Helm. This file adds Helm's step, and after it the deletes of the
//! targets that Helm leaves. For a chart with an operator, a CRD in `crds/` and a Database:
//!
//! ```text
//! Stage 1  delete database/orders
//! Stage 2  helm uninstall, once database/orders is gone
//! Stage 3  delete the CRD and the namespace, once Helm's record is gone
//! ```

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;

use super::order::Order;
use super::plain_delete::PlainDelete;
use super::uninstall::{Uninstalls, must_be_gone_first};
use crate::api::{Obj, Type};
use crate::causes::Level;
use crate::change::{Change, HelmUninstall};
use crate::plan::{Gate, Stage, StagePurpose, Step, StepKind, steps_of};

impl Uninstalls<'_> {
    /// The stages without the deletes that would make Helm fail: those of its records, of a
    /// namespace, and of the CRD of an object that it deletes or creates.
    pub fn all_that_may_precede(&self, whole: &[Stage], deletion: &PlainDelete<'_>) -> Vec<Stage> {
        let context = deletion.context();
        let mut needed: HashSet<Obj> = HashSet::default();
        for release in &self.0 {
            let hooks = release.hook_objects(context.view);
            let objects = release.members.iter().chain(&hooks);
            needed.extend(objects.filter_map(|object| context.crd_of(object)));
            needed.extend(release.records.iter().cloned());
        }
        without_deletes(whole, |object| {
            needed.contains(object) || object.is(Type::NAMESPACE)
        })
    }

    /// The objects outside the releases that these stages delete, and whose deletion Helm's deletes
    /// would have waited for.
    pub fn to_delete_first(&self, stages: &[Stage], order: &Order) -> Vec<Obj> {
        let deleted: HashSet<&Obj> = steps_of(stages).map(|step| &step.action.object).collect();
        let starters = self
            .awaited(stages)
            .into_iter()
            .filter_map(|it| starter_of(it, order));
        starters
            .filter(|it| deleted.contains(it) && !self.delete(it))
            .cloned()
            .collect()
    }

    /// The stages `before` Helm, a stage for each uninstall, and the rest of the `whole` plan.
    pub fn around(
        &self,
        before: Vec<Stage>,
        whole: &[Stage],
        deletion: &PlainDelete<'_>,
        order: &Order,
    ) -> Vec<Stage> {
        let is_sent: HashSet<Obj> = steps_of(&before)
            .filter(|step| step.kind == StepKind::Delete)
            .map(|step| step.action.object.clone())
            .collect();
        let mut awaited: BTreeSet<Obj> = must_be_gone_first(&before, order).into_iter().collect();
        let is_started = |object: &&Obj| {
            starter_of(object, order)
                .is_none_or(|starter| is_sent.contains(starter) || starter.deletion.is_some())
        };
        awaited.extend(self.awaited(whole).into_iter().filter(is_started).cloned());

        let mut stages = before;
        let mut gate = Gate::from_iter([Rc::new(awaited)]);
        for release in &self.0 {
            let Some(record) = release.records.last() else {
                continue;
            };
            let uninstall = HelmUninstall {
                release: release.name.clone(),
                command: release.uninstall(),
                objects: deletion
                    .targets
                    .iter()
                    .filter(|it| release.has(it))
                    .cloned()
                    .collect(),
                policy: deletion.policy,
            };
            let action = Change::Uninstall(Arc::new(uninstall)).to(record);
            let step = Step::new(action, Level::Safe, StepKind::Delete).after(gate.clone());
            stages.push(Stage {
                purpose: StagePurpose::Uninstall,
                steps: vec![step],
            });
            gate.add(Rc::new(BTreeSet::from([record.clone()])));
        }

        let mut rest = without_deletes(whole, |object| {
            is_sent.contains(object) || self.delete(object)
        });
        for stage in &mut rest {
            stage.steps.retain(|step| step.kind == StepKind::Delete);
            for step in &mut stage.steps {
                for group in gate.groups() {
                    step.after.add(group.clone());
                }
            }
        }
        stages.extend(rest.into_iter().filter(|stage| !stage.steps.is_empty()));
        stages
    }

    /// What the deletes of the releases' objects wait for in these stages.
    fn awaited<'s>(&self, stages: &'s [Stage]) -> BTreeSet<&'s Obj> {
        let by_helm = steps_of(stages).filter(|step| self.delete(&step.action.object));
        Gate::awaited_by(by_helm.map(|step| &step.after))
    }
}

/// The object whose delete makes this one go. `None` if it needs no delete.
fn starter_of<'o>(object: &'o Obj, order: &'o Order) -> Option<&'o Obj> {
    order
        .starter_by_early_object
        .get(object)
        .map_or(Some(object), Option::as_ref)
}

fn without_deletes(stages: &[Stage], is_left_out: impl Fn(&Obj) -> bool) -> Vec<Stage> {
    let mut stages = stages.to_vec();
    for stage in &mut stages {
        stage
            .steps
            .retain(|step| step.kind != StepKind::Delete || !is_left_out(&step.action.object));
    }
    stages.retain(|stage| !stage.steps.is_empty());
    stages
}
