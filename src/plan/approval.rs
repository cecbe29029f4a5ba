//! Records what the user has agreed to, and says whether a later plan goes beyond that.
//!
//! The cluster changes while the prompt is open and while stages run, so a run plans again before
//! each batch. Say that the user agreed to delete a Widget with its Deployment. If that Deployment
//! has replaced a Pod since, the fresh plan is within the approval. If the Widget has adopted a
//! Secret, the plan exceeds it, and nothing more is written until the user has agreed again.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use sha2::{Digest, Sha256};

use super::{Plan, Step, StepId, StepKind, next_batch};
use crate::analysis::{Loss, ReleaseName, Remainder, is_replaceable};
use crate::api::{Name, Obj, Object, Span, Time, Type};
use crate::causes::Level;
use crate::text::some_of;

/// Whether a person has read the plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PlanReview {
    /// The user read it at a prompt, or read it earlier and passed its hash with `--plan`.
    Reviewed,
    /// The user gave only `--yes`. That agrees to any later safe step, but not to any further loss.
    Unread,
}

/// All that the user has agreed to in one run, which may be several plans.
#[derive(Clone, Default)]
pub struct Approval {
    /// The hash of the plan that was agreed to last. `--plan` takes this value.
    pub hash: String,
    /// The impact: each object that may be deleted, with the worst loss that was agreed to for it.
    pub losses: BTreeMap<Obj, Loss>,
    /// The same for other clusters, each object with its context.
    pub remote_losses: BTreeMap<(Name, Obj), Loss>,
    pub targets: BTreeSet<Obj>,
    /// What the plan says will be gone.
    pub expected: BTreeSet<Obj>,
    /// The Helm releases of the plan, each with its objects. A later plan is for these alone.
    pub releases: BTreeMap<ReleaseName, BTreeSet<Obj>>,
    /// What the `helm uninstall` after the plan is sure to delete.
    pub left_to_helm: BTreeSet<Obj>,
    /// The objects whose controller may destroy more than can be seen, each with that controller's
    /// finalizer.
    pub open_ended: BTreeSet<(Obj, Name)>,
    pub remainders: Vec<Remainder>,
    /// The objects that later plans could have destroyed, and that the user never agreed to.
    pub unapproved: BTreeSet<Obj>,
    steps: HashSet<StepId>,
    /// The objects that an approved `helm uninstall` creates for its hooks, by name alone.
    hooks: HashSet<Obj>,
    /// The objects that the user agreed to delete although the request did not name them.
    unnamed: BTreeSet<Obj>,
    /// The finalizer removals that the flags cover and no approved plan showed, each with the time
    /// at which a plan first had it.
    late_overrides: HashMap<StepId, Time>,
}

impl Approval {
    pub fn of(plan: &Plan) -> Self {
        let mut approval = Self::default();
        approval.extend(plan);
        approval
    }

    /// Adds a further plan that the user has agreed to.
    pub fn extend(&mut self, plan: &Plan) {
        self.hash = hash(plan);
        self.steps.extend(plan.taken().map(Step::id));
        for (object, loss) in plan.impact.losses() {
            let known = self.losses.entry(object.clone()).or_insert(loss);
            *known = loss.max(*known);
            self.unapproved.remove(object);
            let is_left_to_helm = plan.ends_in_uninstall() && plan.impact.is_sure(object);
            if is_left_to_helm && !plan.expected.contains(object) {
                self.left_to_helm.insert(object.clone());
            }
        }
        for (object, loss) in plan.impact.remote_losses() {
            let known = self.remote_losses.entry(object).or_insert(loss);
            *known = loss.max(*known);
        }
        self.targets.extend(plan.targets.iter().cloned());
        for (name, members) in &plan.releases {
            let known = self.releases.entry(name.clone()).or_default();
            known.extend(members.iter().cloned());
        }
        self.expected.extend(plan.expected.iter().cloned());
        self.open_ended
            .extend(plan.impact.open_ended.iter().cloned());
        self.hooks.extend(plan.hooks.iter().cloned());
        self.unnamed.extend(plan.unnamed.iter().cloned());
        self.remainders.extend(plan.remainders.iter().cloned());
        Remainder::tidy(&mut self.remainders);
    }

    /// What a fresh plan would do beyond this approval. Each entry completes the sentence "it would
    /// now also ...". Empty if the plan is within the approval.
    pub fn exceeded_by(&self, fresh: &Plan, review: PlanReview) -> Vec<String> {
        let new_steps = fresh.taken().filter(|step| !self.covers(step, review));
        let mut excess: Vec<String> = new_steps
            .map(|step| step.action.details().summary)
            .collect();
        for (object, loss) in fresh.impact.losses() {
            if self.is_left_by_hook(object, loss) {
                continue;
            }
            // A replaceable object needs no approval, so it is what an unknown object is approved
            // as.
            let agreed = self
                .losses
                .get(object)
                .copied()
                .unwrap_or(Loss::Replaceable);
            if loss > agreed {
                excess.push(if loss == Loss::Data {
                    format!("destroy the data of {object}")
                } else if agreed == Loss::Replaceable {
                    format!("delete {object}")
                } else {
                    format!("run the clean-up of a new finalizer on {object}")
                });
            } else if fresh.unnamed.contains(object) && !self.unnamed.contains(object) {
                excess.push(format!(
                    "delete {object}, which the request no longer names"
                ));
            }
        }
        for (remote, loss) in fresh.impact.remote_losses() {
            if loss
                > self
                    .remote_losses
                    .get(&remote)
                    .copied()
                    .unwrap_or(Loss::Replaceable)
            {
                let verb = if loss == Loss::Data {
                    "destroy the data of"
                } else {
                    "delete"
                };
                excess.push(format!("{verb} {} on {}", remote.1, remote.0));
            }
        }
        let mut seen = HashSet::default();
        excess.retain(|line| seen.insert(line.clone()));
        excess
    }

    /// Like `exceeded_by`, but empty until some of the `open` steps are ready to be written. Until
    /// then nothing is at stake: a clean-up may create a Job for itself, and delete it again before
    /// the next stage is ready.
    pub fn exceeded_by_next_batch(
        &self,
        fresh: &Plan,
        open: &[&Step],
        review: PlanReview,
    ) -> Vec<String> {
        if next_batch(open).is_empty() {
            Vec::new()
        } else {
            self.exceeded_by(fresh, review)
        }
    }

    /// Why `helm uninstall` may no longer follow the stages, given a plan that was made after them.
    /// Helm checks nothing itself, so this is the last chance.
    pub fn objection_to_uninstall(&self, fresh: &Plan) -> Option<String> {
        let hints = fresh.refused.values().flat_map(|refusal| &refusal.hints);
        let excess = self.exceeded_by(fresh, PlanReview::Reviewed);
        if !fresh.refused.is_empty() {
            Some(format!(
                "the uninstall would now be refused: {}",
                some_of(hints, 1)
            ))
        } else if !excess.is_empty() {
            Some(format!(
                "the plan has grown: it would now also {}; run it again to review that",
                some_of(excess, 3)
            ))
        } else {
            None
        }
    }

    /// Whether the object has the name of a hook of an approved uninstall, which creates it anew.
    pub fn is_hook(&self, object: &Obj) -> bool {
        !self.hooks.is_empty()
            && self.hooks.contains(&Object::named(
                &object.resource,
                object.namespace(),
                &object.name,
            ))
    }

    /// The user has agreed to the hook, so its finished Job may go with the namespace.
    fn is_left_by_hook(&self, object: &Obj, loss: Loss) -> bool {
        loss < Loss::CleanUp && self.is_hook(object)
    }

    /// Whether a plan that the user has seen had this step.
    pub fn has_step(&self, step: &Step) -> bool {
        self.steps.contains(&step.id())
    }

    /// Whether it deletes RBAC or a ServiceAccount, so that a later 403 may be the run's own doing.
    pub fn deletes_rbac(&self) -> bool {
        let is_account = |object: &Obj| object.is(Type::SERVICE_ACCOUNT) && !is_replaceable(object);
        self.losses
            .keys()
            .any(|object| object.resource.group == Type::ROLE.group || is_account(object))
    }

    /// Whether the step may be written without asking again.
    fn covers(&self, step: &Step, review: PlanReview) -> bool {
        self.steps.contains(&step.id())
            || step.is_covered_by_flags
            || match step.kind {
                StepKind::Wake | StepKind::Undo => true,
                // The approved impact says which objects go. Deleting one of them directly, or in
                // another order, loses nothing more.
                StepKind::Delete => step.level == Level::Safe,
                StepKind::Remedy | StepKind::NamedFinalizer => {
                    step.level == Level::Safe && review == PlanReview::Unread
                }
            }
    }

    /// Takes note of a fresh plan that the user was not asked about, and may delay some of its
    /// steps.
    ///
    /// A finalizer removal that was in no approved plan is held back for `stuck_after`. The
    /// previous plan counted on that finalizer's controller, which may have only just become able
    /// to work.
    pub fn follow(&mut self, fresh: &mut Plan, now: Time, stuck_after: Span) {
        for (object, loss) in fresh.impact.losses() {
            if self.losses.contains_key(object) {
                continue;
            }
            if loss == Loss::Replaceable || self.is_left_by_hook(object, loss) {
                self.losses.insert(object.clone(), loss);
            } else {
                self.unapproved.insert(object.clone());
            }
        }
        let steps = fresh.stages.iter_mut().flat_map(|stage| &mut stage.steps);
        for step in
            steps.filter(|step| step.is_covered_by_flags && !self.steps.contains(&step.id()))
        {
            let first_seen = *self.late_overrides.entry(step.id()).or_insert(now);
            step.is_ready &= now.since(first_seen) >= stuck_after;
        }
    }
}

/// The hash that `--plan` compares. It covers what would be written, deleted and destroyed. It
/// leaves out whatever may change without exceeding an approval: the objects that Kubernetes
/// replaces by itself, the steps that only wake a controller, and the finalizer removals that the
/// flags cover.
///
/// The lines that are hashed must not change between releases.
fn hash(plan: &Plan) -> String {
    let mut lines: BTreeSet<String> = plan.override_flags.iter().cloned().collect();
    let is_left_out = |step: &Step| {
        let deletes_a_replaceable =
            step.kind == StepKind::Delete && is_replaceable(&step.action.object);
        step.is_covered_by_flags || step.kind == StepKind::Wake || deletes_a_replaceable
    };
    for step in plan.taken().filter(|step| !is_left_out(step)) {
        lines.insert(match step.action.change.detail_for_hash() {
            Some(detail) => format!("{} {detail}", step.id()),
            None if step.waits_for_stuck_after => format!("{} if still held", step.id()),
            None => step.id().to_string(),
        });
    }
    // A Pod that is a target on its own counts. A Pod that a selector found along with the target
    // that controls it does not, since it may be replaced at any time.
    let is_replaceable_dependent =
        |target: &Obj| !plan.impact.cascades_from(target).is_empty() && is_replaceable(target);
    lines.extend(
        plan.targets
            .iter()
            .filter(|target| !is_replaceable_dependent(target))
            .map(|target| format!("frees {}", target.uid)),
    );
    let remote = plan.impact.remote_losses();
    let remote = remote.iter().map(|((_, object), loss)| (object, *loss));
    for (object, loss) in plan.impact.losses().into_iter().chain(remote) {
        let verb = match loss {
            Loss::Replaceable => continue,
            Loss::Ordinary | Loss::Vital => "deletes",
            Loss::CleanUp => "cleans up",
            Loss::Data => "destroys",
        };
        lines.insert(format!("{verb} {}", object.uid));
    }
    lines.extend(
        plan.unnamed
            .iter()
            .map(|object| format!("takes unnamed {}", object.uid)),
    );
    let digest = Sha256::digest(lines.into_iter().collect::<Vec<_>>().join("\n"));
    digest
        .iter()
        .take(8)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Object;
    use crate::change::{Change, PropagationPolicy};
    use crate::plan::{Stage, StagePurpose};

    fn deleting(policy: PropagationPolicy) -> Plan {
        let delete = Change::Delete(policy).to(&Object::unread("v1", "Namespace", "a"));
        let steps = vec![Step::new(delete, Level::Safe, StepKind::Remedy)];
        Plan {
            stages: vec![Stage {
                purpose: StagePurpose::Fix,
                steps,
            }],
            ..Plan::default()
        }
    }

    #[test]
    fn the_hash_is_stable_and_covers_the_cascade() {
        assert_ne!(
            hash(&deleting(PropagationPolicy::Background)),
            hash(&deleting(PropagationPolicy::Orphan))
        );
        // The start of the SHA-256 of "~namespaces//a delete orphan".
        assert_eq!(
            hash(&deleting(PropagationPolicy::Orphan)),
            "79f56f9ba5283a2b"
        );
    }
}
