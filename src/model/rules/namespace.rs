//! The namespace controller. It deletes the objects in a Terminating Namespace, Pods first from
//! 1.33, and then removes `kubernetes` from the Namespace's `spec.finalizers`.
//!
//! `delete_content` is the rule for one of those deletes, and `remove_content_hold` for the
//! Namespace.

use super::{admission, requests};
use super::{api_service, control_plane, conversion, namespace_conditions, storage};
use crate::api::{Depth, Fields, Json, KUBERNETES, Obj, Object, Type};
use crate::causes::{Cause, Fault, FinalizerMissing, TooLarge, UndeletableNamespace};
use crate::change::PropagationPolicy;
use crate::model::versions::Since;
use crate::model::{
    Context, Deleter, Effect, Repair, Rule, Scope, Simulation, VerdictBuilder, WaitReason,
};
use crate::snapshot::{Failure, Filter, GapReason, GapSubject, Source};

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::NAMESPACE, KEPT),
    Fields::of(Type::PROJECT, KEPT),
];
const KEPT: &[&str] = &["/spec", "/status"];

/// The namespaces that the API server refuses to delete.
const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];
const DELETE_CONTENT: Rule = Rule::Delete(Deleter::Namespace);

/// Waits for every object in the Namespace, and checks what else the controller needs in order to
/// finish. Mirrors `namespacedResourcesDeleter.Delete`.
pub fn remove_content_hold(verdict: &mut VerdictBuilder<'_>) {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    verdict.then(Effect::Release);
    let name = &verdict.object().name;
    let sweep = context.sweep(&Scope::Namespace(name.clone()));
    let content = context.content(name);
    let mut broken_apis = api_service::unavailable(simulation);
    let Some(namespace) = verdict.seen(context.view.whole(verdict.object())) else {
        return;
    };
    if !check_spec_finalizers(verdict, &namespace, &content) {
        return;
    }
    verdict.add_known_gaps(&sweep.gaps);
    control_plane::require(verdict);
    for reported in namespace_conditions::undiscovered_apis(simulation, &namespace) {
        if broken_apis
            .iter()
            .all(|known| known.object != reported.object)
        {
            broken_apis.push(reported);
        }
    }
    verdict.blame_any(broken_apis);
    verdict.blame_any(storage::unreadable_content(
        context,
        &namespace,
        &sweep.gaps,
    ));
    api_service::require_all(verdict);
    if is_terminating_in_dump(context, &namespace) {
        blame_conditions(verdict, &namespace, &content);
    }
    // The objects of a type that could be listed meet the conversion webhook in their own tasks.
    for failed in sweep
        .unconvertible
        .iter()
        .filter(|failed| !failed.is_listed)
    {
        verdict.blame_any(conversion::cause(
            simulation,
            &failed.resource,
            Some(&failed.failure),
        ));
    }
    await_content(verdict, &namespace, &content);
    if verdict.is_clear() {
        requests::NAMESPACE_FINISH
            .on(verdict.object())
            .overdue(verdict.is_unexplained())
            .check(verdict);
    }
}

fn is_terminating_in_dump(context: &Context<'_>, namespace: &Object) -> bool {
    context.view.snapshot.source == Source::Dump && namespace.deletion.is_some()
}

/// Returns false if the controller has nothing to do here. It skips a Namespace whose
/// `spec.finalizers` is empty, which is a cause, and has finished with one that has only other
/// finalizers left.
fn check_spec_finalizers(
    verdict: &mut VerdictBuilder<'_>,
    namespace: &Obj,
    content: &[Obj],
) -> bool {
    let simulation = verdict.simulation;
    let has_spec = namespace.body().at("/spec").is_object();
    if !has_spec && is_terminating_in_dump(simulation.context, namespace) {
        let spec = GapSubject::Field(namespace.resource.clone(), "/spec");
        verdict.add_known_gaps(&[spec.because(GapReason::NotInFiles)]);
        return true;
    }
    let lacks_own_finalizer = namespace.depth == Depth::Full
        && !namespace.has_spec_finalizer(KUBERNETES)
        && !simulation.has(&Repair::NamespaceFinalizer(namespace.clone()));
    if !lacks_own_finalizer {
        return true;
    }
    let others_in_spec = namespace.spec_finalizers().count();
    if content.is_empty() && others_in_spec + namespace.finalizers.len() > 0 {
        return false;
    }
    if others_in_spec == 0 && has_spec && namespace.known_uid().is_some() {
        let is_dump = simulation.context.view.snapshot.source == Source::Dump;
        let fault = FinalizerMissing((!is_dump).then_some(content.len()));
        verdict.blame(fault.at(namespace).certain_if(!is_dump));
        return verdict.is_clear();
    }
    true
}

/// Adds what the Namespace's conditions report, for a dump that may lack the objects at fault.
fn blame_conditions(verdict: &mut VerdictBuilder<'_>, namespace: &Obj, content: &[Obj]) {
    let simulation = verdict.simulation;
    verdict.blame_any(namespace_conditions::causes(simulation, namespace));
    verdict.blame_any(namespace_conditions::unseen_finalizers(namespace, content));
    let gaps = namespace_conditions::unseen_content(simulation, namespace, content);
    verdict.add_known_gaps(&gaps);
}

/// Waits for the Pods that go first or, once there are none, for everything else.
fn await_content(verdict: &mut VerdictBuilder<'_>, namespace: &Obj, content: &[Obj]) {
    let context = verdict.simulation.context;
    let mut awaited = pods_that_go_first(verdict.simulation, namespace);
    if awaited.is_empty() {
        awaited.extend_from_slice(content);
        // Events block nothing, unless admission refuses their deletion.
        if admission::guards_events(context) {
            let name = Some(namespace.name.as_str());
            let events = context
                .view
                .list_at(Type::EVENT, name, Filter::All, Depth::Cached);
            awaited.extend(events.items);
        }
    }
    for object in &awaited {
        verdict.wait(object, WaitReason::Content, DELETE_CONTENT);
    }
}

/// The cause for a Namespace that can never be deleted. Mirrors `immortalNamespaces` in
/// `Lifecycle.Admit`.
pub fn immortality(object: &Obj) -> Option<Cause> {
    (object.is(Type::NAMESPACE) && IMMORTAL.contains(&object.name.as_str()))
        .then(|| UndeletableNamespace.at(object))
}

/// The rule for the controller's delete of one object in the Namespace. Mirrors `deleteAllContent`.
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
        for pod in pods_that_go_first(simulation, &namespace) {
            verdict.wait(&pod, WaitReason::PodsFirst, DELETE_CONTENT);
        }
    }
    if verdict.is_clear() {
        let failure = content_failure(&namespace).filter(|_| object.deletion.is_none());
        // A dry run would only meet the unreadable object again, which is the Namespace's cause.
        let is_overdue = failure.is_some_and(|failure| !Failure::new(failure).is_of_storage())
            && simulation.context.is_overdue(&namespace);
        requests::NAMESPACE_DELETE_CONTENT
            .on(object)
            .overdue(is_overdue)
            .check(verdict);
        verdict.blame_any(failure.and_then(|failure| too_large(simulation, object, failure)));
    }
    verdict.then(Effect::delete(Some(PropagationPolicy::Background)));
}

/// The remaining Pods, on a version of Kubernetes that deletes nothing else until they are gone.
fn pods_that_go_first(simulation: &Simulation<'_>, namespace: &Obj) -> Vec<Obj> {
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

/// The error that the Namespace's conditions report for deleting its content. It is a hint and no
/// proof, since conditions can be out of date.
pub fn content_failure(namespace: &Object) -> Option<&str> {
    let failure = namespace.condition("NamespaceDeletionContentFailure")?;
    (failure.text("/status") == "True").then(|| failure.text("/message"))
}

/// The cause for an object that is too large for etcd to store with a deletionTimestamp. A dry run
/// never reaches etcd, so only the Namespace's condition and the object's size show this.
fn too_large(simulation: &Simulation<'_>, object: &Obj, failure: &str) -> Option<Cause> {
    if !failure.contains("too large") {
        return None;
    }
    let bytes = simulation.context.view.whole(object).ok()?.bulk()?;
    Some(
        TooLarge {
            bytes,
            complaint: failure.to_owned(),
        }
        .at(object),
    )
}
