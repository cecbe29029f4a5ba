//! The namespace controller: it deletes the content, Pods first, and then removes the finalizer
//! `kubernetes`.

use super::{admission, requests};
use super::{api_service, control_plane, conversion, namespace_conditions};
use crate::api::{Depth, Fields, Json, KUBERNETES, Obj, Object, Type};
use crate::causes::{Cause, Fault, FinalizerMissing, TooLarge, UndeletableNamespace};
use crate::change::PropagationPolicy;
use crate::model::versions::Since;
use crate::model::{Deleter, Effect, Repair, Rule, Scope, Simulation, VerdictBuilder, WaitReason};
use crate::snapshot::{Filter, GapReason, GapSubject, Source};

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::NAMESPACE, KEPT),
    Fields::of(Type::PROJECT, KEPT),
];
const KEPT: &[&str] = &["/spec", "/status"];

const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];
const SWEEP: Rule = Rule::Delete(Deleter::Namespace);

/// Mirrors `namespacedResourcesDeleter.Delete`.
pub fn empty(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    verdict.then(Effect::Release);
    let name = &verdict.object().name;
    let (sweep, content) = (
        context.sweep(&Scope::Namespace(name.clone())),
        context.content(name),
    );
    let broken_apis = api_service::unavailable(simulation);
    let Some(namespace) = verdict.seen(context.view.whole(verdict.object())) else {
        return;
    };
    // The controller skips a namespace whose spec.finalizers is empty, and has finished with one
    // that lacks its own.
    let is_restored = simulation.has(&Repair::NamespaceFinalizer(namespace.clone()));
    let (is_dump, has_spec) = (
        context.view.snapshot.source == Source::Dump,
        namespace.body().at("/spec").is_object(),
    );
    if is_dump && !has_spec && namespace.deletion.is_some() {
        verdict
            .add_known_gaps(&[GapSubject::Field(namespace.resource.clone(), "/spec")
                .because(GapReason::NotInFiles)]);
    } else if namespace.depth == Depth::Full
        && !namespace.has_spec_finalizer(KUBERNETES)
        && !is_restored
    {
        let others = namespace.spec_finalizers().count();
        if content.is_empty() && others + namespace.finalizers.len() > 0 {
            return;
        }
        if others == 0 && has_spec && namespace.known_uid().is_some() {
            verdict.blame(FinalizerMissing(content.len()).at(&namespace));
            if !verdict.is_clear() {
                return;
            }
        }
    }
    verdict.add_known_gaps(&sweep.gaps);
    control_plane::require(verdict);
    verdict.blame_any(broken_apis);
    api_service::require_all(verdict);
    if is_dump && namespace.deletion.is_some() {
        verdict.blame_any(namespace_conditions::causes(simulation, &namespace));
        verdict.blame_any(namespace_conditions::unseen_finalizers(
            &namespace, &content,
        ));
        verdict.add_known_gaps(&namespace_conditions::unseen_content(
            simulation, &namespace, &content,
        ));
    }
    for (resource, failure, _) in sweep.unconvertible.iter().filter(|(.., named)| !named) {
        verdict.blame_any(conversion::cause(simulation, resource, Some(failure)));
    }
    let pods = pods_in_the_way(simulation, &namespace);
    for pod in &pods {
        verdict.wait(pod, WaitReason::Content, SWEEP);
    }
    if pods.is_empty() {
        // Events hold nothing, unless admission refuses to let them go.
        let events = if admission::guards_events(context) {
            context
                .view
                .list_at(Type::EVENT, Some(name), Filter::All, Depth::Cached)
                .items
        } else {
            Vec::new()
        };
        for object in content.iter().chain(&events) {
            verdict.wait(object, WaitReason::Content, SWEEP);
        }
    }
    if verdict.is_clear() {
        requests::NAMESPACE_FINISH
            .on(verdict.object())
            .overdue(verdict.is_unexplained())
            .check(verdict);
    }
}

/// Mirrors `immortalNamespaces` in `Lifecycle.Admit`.
pub fn immortality(object: &Obj) -> Option<Cause> {
    (object.is(Type::NAMESPACE) && IMMORTAL.contains(&object.name.as_str()))
        .then(|| UndeletableNamespace.at(object))
}

/// Mirrors `deleteAllContent`.
pub fn delete_content(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, object) = (verdict.simulation, verdict.object());
    let Some(namespace) = simulation
        .context
        .namespace_of(object)
        .filter(|_| !control_plane::is_stopped(simulation, object))
    else {
        return;
    };
    if !object.is(Type::POD) {
        for pod in pods_in_the_way(simulation, &namespace) {
            verdict.wait(&pod, WaitReason::PodsFirst, SWEEP);
        }
    }
    if verdict.is_clear() {
        let failure = content_failure(&namespace).filter(|_| object.deletion.is_none());
        let is_overdue = failure.is_some() && simulation.context.is_overdue(&namespace);
        requests::NAMESPACE_SWEEP
            .on(object)
            .overdue(is_overdue)
            .check(verdict);
        verdict.blame_any(failure.and_then(|failure| too_large(simulation, object, failure)));
    }
    verdict.then(Effect::delete(Some(PropagationPolicy::Background)));
}

fn pods_in_the_way(simulation: &Simulation<'_>, namespace: &Obj) -> Vec<Obj> {
    if !simulation.context.has(Since::PODS_GO_FIRST)
        || simulation.without_pods.borrow().contains(namespace)
    {
        return Vec::new();
    }
    let content = simulation.context.content(&namespace.name);
    let pods: Vec<Obj> = content
        .iter()
        .filter(|object| object.is(Type::POD) && !simulation.is_gone(object))
        .cloned()
        .collect();
    if pods.is_empty() {
        simulation
            .without_pods
            .borrow_mut()
            .insert(namespace.clone());
    }
    pods
}

/// A hint of where to look, and no proof: conditions can be out of date.
pub fn content_failure(namespace: &Object) -> Option<&str> {
    let failure = namespace.condition("NamespaceDeletionContentFailure")?;
    (failure.text("/status") == "True").then(|| failure.text("/message"))
}

/// A dry run never reaches etcd, so only the object's size shows this.
fn too_large(simulation: &Simulation<'_>, object: &Obj, failure: &str) -> Option<Cause> {
    let bytes = failure
        .contains("too large")
        .then(|| simulation.context.view.whole(object).ok()?.bulk())??;
    Some(
        TooLarge {
            bytes,
            complaint: failure.to_owned(),
        }
        .at(object),
    )
}
