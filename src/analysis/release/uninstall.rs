//! What stops `helm uninstall` itself, though no deletion hangs: a type that is not served, a hook
//! that is left from an earlier run, or a delete that is refused.

use super::{Release, ReleaseStatus, note};
use crate::analysis::{Analysis, Outcome, Presence, Question, State, has_fault, hook};
use crate::api::release::{ManifestEntry, ReleaseRecord};
use crate::api::{Mapping, Obj, Object, Type};
use crate::causes::{Cause, Fault, UninstallFault};
use crate::change::{Change, PropagationPolicy};
use crate::model::{CauseSearch, Context, Finding, Path, Rule, Schedule, Simulation, Task};
use crate::snapshot::View;

impl Release {
    /// What would make the next uninstall fail before its first delete.
    pub(super) fn find_obstacles(
        &self,
        view: &View<'_>,
        record: &ReleaseRecord,
        question: Question,
    ) -> Vec<Cause> {
        let mut obstacles = self.unserved_types(view, record);
        // An uninstall that is running has created its hooks' objects itself.
        if question != Question::Diagnosis {
            obstacles.extend(self.old_hooks(view, record));
        }
        obstacles
    }

    /// One cause for each type. Helm looks each up in exactly the version that the record has.
    fn unserved_types(&self, view: &View<'_>, record: &ReleaseRecord) -> Vec<Cause> {
        let of_manifest = record.manifest.iter().filter(|entry| !entry.keep);
        let mut entries: Vec<(&ManifestEntry, bool)> = of_manifest
            .map(|entry| (entry, false))
            .chain(self.pre_delete_hooks().map(|entry| (entry, true)))
            .filter(|(entry, _)| {
                let mapping = view.discovery().map(&entry.api_version, &entry.kind);
                matches!(mapping, Mapping::Unserved)
            })
            .collect();
        entries.sort_by_key(|&(entry, _)| (&entry.api_version, &entry.kind));
        entries.dedup_by_key(|&mut (entry, _)| (&entry.api_version, &entry.kind));
        let cause = |(entry, is_hook): (&ManifestEntry, bool)| {
            let fault = UninstallFault::UnservedType {
                api_version: entry.api_version.clone(),
                kind: entry.kind.clone(),
                uninstall_without_hooks: is_hook.then(|| self.uninstall_with(&["--no-hooks"])),
            };
            fault.at(&self.find(view, entry).object)
        };
        entries.into_iter().map(cause).collect()
    }

    /// Helm 3 cannot create a hook's object that exists. Helm 4 applies it again, and fails only if
    /// its last run did.
    fn old_hooks(&self, view: &View<'_>, record: &ReleaseRecord) -> Vec<Cause> {
        let has_failed = |object: &Obj| {
            object.is_any(&[Type::JOB, Type::POD])
                && view
                    .whole(object)
                    .is_ok_and(|whole| hook::has_failed(&whole))
        };
        let cause = |object: Obj| {
            let uninstall_without_hooks = self.uninstall_with(&["--no-hooks"]);
            UninstallFault::OldHook {
                uninstall_without_hooks,
            }
            .at(&object)
        };
        self.hooks
            .iter()
            .filter(|hook| !hook.replaces && hook.is_pre_delete())
            .map(|hook| self.find(view, &hook.object))
            .filter(|found| matches!(found.presence, Presence::Present))
            .map(|found| found.object)
            // Deleting a CRD would take all of its objects, so that is never advised.
            .filter(|object| !object.is(Type::CRD))
            .filter(|object| !record.is_by_helm_4 || has_failed(object))
            .map(cause)
            .collect()
    }

    /// The obstacles, as the findings of one target.
    pub fn obstacles_to(&self, target: &Obj) -> Vec<Finding> {
        let finding = |cause: &Cause| Finding {
            path: Path::only(target, &cause.fault.status()),
            cause: cause.clone(),
            task: None,
            latent: false,
        };
        self.obstacles.iter().map(finding).collect()
    }

    /// Makes the obstacles the cause for every object that Helm has yet to delete.
    pub(super) fn blame_obstacles(&self, context: &Context<'_>, analysis: &mut Analysis) {
        let Some(first) = self.obstacles.first() else {
            return;
        };
        let is_diagnosis = analysis.question == Question::Diagnosis;
        let is_left = |outcome: &Outcome| self.has(&outcome.object) && outcome.state != State::Gone;
        let is_untouched =
            |outcome: &Outcome| is_left(outcome) && outcome.object.deletion.is_none();
        let outcomes = &mut analysis.outcomes;
        let has_deletes_to_send = outcomes.iter().any(is_untouched);
        // An uninstall that has deleted the chart's own CRD may still be waiting for the rest.
        let may_be_running = || {
            let age = |written| context.view.now().since(written);
            outcomes.iter().any(is_left)
                || self
                    .written
                    .is_some_and(|written| !context.is_too_long(age(written)))
        };
        let has_failed = self.status == ReleaseStatus::Uninstalling
            && (has_deletes_to_send || !may_be_running());
        if is_diagnosis && !has_failed {
            let reasons = self.obstacles.iter().map(|cause| cause.explain().summary);
            return note(context, "a new `helm uninstall` would fail", reasons);
        }

        let mut blocked: Vec<usize> = (0..)
            .zip(&*outcomes)
            .filter(|(_, outcome)| is_untouched(outcome))
            .map(|(place, _)| place)
            .collect();
        if !has_deletes_to_send {
            blocked.push(outcomes.len());
            // A mere name, with no UID, so that no plan takes the object for a target.
            let object = &first.object;
            let named = Object::named(&object.resource, object.namespace(), &object.name);
            outcomes.push(Outcome {
                not_begun: self.is_torn_down,
                ..Outcome::new(&named.into(), State::Live)
            });
        }
        for place in blocked {
            let outcome = &mut outcomes[place];
            outcome.state = if is_diagnosis {
                State::Stuck
            } else {
                State::WouldHang
            };
            outcome.races.clear();
            let mut findings = self.obstacles_to(&outcome.object);
            let others = outcome.findings.drain(..);
            findings.extend(
                others
                    .filter(|finding| finding.cause.code().is_about_a_deletion())
                    .map(|finding| Finding {
                        latent: true,
                        ..finding
                    }),
            );
            outcome.findings = findings;
        }
        let is_its_doing = |object: &mut Obj| {
            analysis.has_only_releases || context.all_above(object).iter().any(|it| self.has(it))
        };
        analysis
            .may_delete
            .extend(analysis.would_delete.extract_if(.., is_its_doing));
        analysis.may_delete.sort();
    }
}

/// An uninstall that is past its hooks has sent every delete. If an object is still live, and
/// something would refuse its delete, that refusal is reported as the cause.
pub fn blame_refusals<'o>(context: &Context<'_>, outcomes: impl Iterator<Item = &'o mut Outcome>) {
    let live: Vec<&mut Outcome> = outcomes
        .filter(|outcome| outcome.state == State::Live)
        .collect();
    let objects: Vec<Obj> = live.iter().map(|outcome| outcome.object.clone()).collect();
    let mut simulation = Simulation::new(context, Schedule::BestCase);
    for object in &objects {
        _ = simulation.apply(&Change::Delete(PropagationPolicy::Background).to(object));
    }
    for (outcome, mut findings) in live
        .into_iter()
        .zip(CauseSearch::new(simulation, &objects).findings())
    {
        let is_its_delete =
            |task: &Task| task.object == outcome.object && matches!(task.rule, Rule::Delete(_));
        findings.retain(|finding| finding.task.as_ref().is_some_and(is_its_delete));
        if has_fault(&findings) {
            outcome.state = State::Stuck;
            outcome.findings = findings;
        }
    }
}
