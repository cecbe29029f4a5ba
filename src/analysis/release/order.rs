//! The order in which Helm deletes a release's objects, and the deletes that fail in that order.
//!
//! Helm goes kind by kind, and sends each delete once. Say that a chart's webhook checks the delete
//! of the chart's own ConfigMap. Helm 3 deletes the webhook's Service first and its configuration
//! last, so the ConfigMap's delete fails, and the uninstall with it. Helm 4 deletes the
//! configuration first.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Release, note};
use crate::analysis::{Analysis, State, has_fault};
use crate::api::release::{ManifestEntry, ReleaseRecord};
use crate::api::{Name, Obj, Type};
use crate::causes::{Cause, CauseClass};
use crate::change::{Change, PropagationPolicy};
use crate::model::{Context, Deleter, Finding, Path, Race, Rule, Schedule, Simulation, Task};

/// `UninstallOrder` in kind_sorter.go of Helm 3.21. Other kinds follow, by name.
const KINDS: &str = "APIService Ingress IngressClass Service CronJob Job StatefulSet \
    HorizontalPodAutoscaler Deployment ReplicaSet ReplicationController Pod DaemonSet \
    RoleBindingList RoleBinding RoleList Role ClusterRoleBindingList ClusterRoleBinding \
    ClusterRoleList ClusterRole CustomResourceDefinition PersistentVolumeClaim PersistentVolume \
    StorageClass ConfigMap SecretList Secret ServiceAccount PodDisruptionBudget PodSecurityPolicy \
    LimitRange ResourceQuota NetworkPolicy Namespace PriorityClass";
/// What Helm 4.2 has before those.
const FIRST_IN_HELM_4: [&str; 2] = [
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
];

/// The manifest's entries, in the order in which Helm deletes them.
pub fn sorted(record: &ReleaseRecord) -> Vec<&ManifestEntry> {
    let mut entries: Vec<&ManifestEntry> = record.manifest.iter().collect();
    sort_as_helm(&mut entries, record.is_by_helm_4, |entry| {
        entry.list_kind.as_ref().unwrap_or(&entry.kind).clone()
    });
    entries
}

pub fn sort_as_helm<T>(items: &mut [T], is_helm_4: bool, kind_of: impl Fn(&T) -> Name) {
    let first = FIRST_IN_HELM_4.into_iter().filter(|_| is_helm_4);
    let places: HashMap<&str, usize> = first.chain(KINDS.split(' ')).zip(0..).collect();
    items.sort_by_cached_key(|item| {
        let kind = kind_of(item);
        (
            places.get(kind.as_str()).copied().unwrap_or(usize::MAX),
            kind,
        )
    });
}

impl Release {
    /// Plays an uninstall, and returns each delete that is refused, with a cause. `targets` are in
    /// Helm's order, as `resolve` gives them. Mirrors `batchPerform` in Helm's pkg/kube/client.go.
    pub fn refused_deletes(
        mut simulation: Simulation<'_>,
        targets: &[Obj],
        policy: PropagationPolicy,
    ) -> Vec<(Task, Cause)> {
        let mut refused = Vec::new();
        for of_one_kind in targets.chunk_by(|a, b| a.resource.kind == b.resource.kind) {
            for target in of_one_kind {
                let task = Rule::Delete(Deleter::User(policy)).on(target);
                let mut causes = simulation.judge(&task).causes;
                causes.retain(|cause| cause.class() == CauseClass::Fault);
                if causes.is_empty() {
                    _ = simulation.apply(&Change::Delete(policy).to(target));
                }
                refused.extend(causes.into_iter().map(|cause| (task.clone(), cause)));
            }
            // Helm has sent its next delete long before an operator acts on a custom resource.
            if of_one_kind
                .iter()
                .any(|target| target.resource.is_built_in())
            {
                simulation.run();
            }
        }
        refused
    }
}

/// A chart's output does not say which Helm will uninstall it, and is judged for Helm 4.
pub fn note_refusals_in_helm_3(
    context: &Context<'_>,
    analysis: &Analysis,
    policy: PropagationPolicy,
) {
    let finishing = analysis.outcomes.iter().filter(|outcome| !outcome.fails());
    let mut targets: Vec<Obj> = finishing.map(|outcome| outcome.object.clone()).collect();
    if !targets.iter().any(|target| target.is_any(&Type::WEBHOOKS)) {
        return;
    }
    sort_as_helm(&mut targets, false, |target| target.resource.kind.clone());
    let worst_case = Simulation::new(context, Schedule::WorstCase);
    let refused = Release::refused_deletes(worst_case, &targets, policy);
    let objects: BTreeSet<Obj> = refused.into_iter().map(|(task, _)| task.object).collect();
    let text =
        "Helm 3 deletes the webhook's backend before its configuration, so it may fail to delete";
    note(context, text, objects);
}

/// Adds to a prediction the deletes that would pass only at a second try, which the model makes
/// and Helm does not. `is_helms` selects the targets that the uninstall deletes.
pub fn predict_refusals(
    context: &Context<'_>,
    analysis: &mut Analysis,
    policy: PropagationPolicy,
    is_helms: impl Fn(&Obj) -> bool,
) {
    let outcomes = &mut analysis.outcomes;
    let existing = outcomes
        .iter()
        .filter(|outcome| is_helms(&outcome.object))
        .filter_map(|outcome| context.view.snapshot.object(&outcome.object.uid));
    let targets: Vec<Obj> = existing.cloned().collect();
    let worst_case = Simulation::new(context, Schedule::WorstCase);
    let mut refused: HashMap<Obj, Vec<(Task, Cause)>> = HashMap::default();
    for (task, cause) in Release::refused_deletes(worst_case, &targets, policy) {
        refused
            .entry(task.object.clone())
            .or_default()
            .push((task, cause));
    }
    refused.retain(|target, _| target.deletion.is_none());

    let present = Simulation::present(context);
    for outcome in outcomes
        .iter_mut()
        .filter(|outcome| !has_fault(&outcome.findings))
    {
        let Some(refusals) = refused.get(&outcome.object) else {
            continue;
        };
        // A backend that the uninstall itself takes away may still answer for a moment.
        if refusals
            .iter()
            .all(|(task, _)| present.judge(task).is_clear())
        {
            outcome.state = State::MayHang;
            outcome.races.insert(Race::Backend);
        } else {
            outcome.state = State::WouldHang;
        }
        outcome
            .findings
            .extend(refusals.iter().map(|(task, cause)| Finding {
                cause: cause.clone(),
                path: Path::only(&task.object, &task.status()),
                task: Some(task.clone()),
                latent: false,
            }));
        analysis.order_matters = true;
    }
    let uncertain = analysis
        .would_delete
        .extract_if(.., |object| refused.contains_key(object));
    analysis.may_delete.extend(uncertain);
    analysis.may_delete.sort();
}
