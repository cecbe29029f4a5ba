//! For a finalizer with no entry in the catalogue: guesses whether its controller waits for the
//! object's own dependents, or for a namespace that it made for the object.
//!
//! A Stack and the Database that it owns have both been Terminating for hours. Most operators
//! delete what they made and wait for it, so the Database is the place to look. But a dependent may
//! be kept for its owner (see `keepers`), and an owner may have a trouble of its own.

use super::complaints::Complaints;
use super::controller::HeldObject;
use crate::api::{Depth, Obj, Type};
use crate::attribution::{Candidate, owner_domain};
use crate::model::rules::finalizer::is_third_party;
use crate::model::{Context, Hold, Rule, Scope, Simulation, VerdictBuilder, WaitReason};
use crate::snapshot::{Filter, Query, Want};

/// Waits for those dependents of `held` that have long been Terminating. Returns true if there are
/// some, and the controller reports a failure that is about none of them. The direction of the wait
/// is then unknown, so both are causes.
pub fn await_them(
    verdict: &mut VerdictBuilder<'_>,
    held: &Obj,
    controller: Option<&Candidate>,
) -> bool {
    let (simulation, context) = (verdict.simulation, verdict.simulation.context);
    read_dependents(context, held, controller);
    // A dependent that was deleted a moment ago does not explain a long wait.
    let is_late = |dependent: &Obj| {
        dependent
            .deletion_requested()
            .is_some_and(|time| context.is_too_long(context.view.now().since(time)))
    };
    let mut awaited = context.view.snapshot.dependents(&held.uid);
    awaited.extend(namespaces_made_for(context, held, controller));
    awaited.retain(|dependent| {
        dependent != held && is_late(dependent) && !is_only_kept_for(simulation, dependent, held)
    });
    if awaited.is_empty() {
        return false;
    }
    for dependent in &awaited {
        verdict.wait(dependent, WaitReason::OwnDependent, Rule::Collect);
    }
    let said = Complaints::about(context, held);
    let is_spoken_of = |dependent: &Obj| {
        (dependent.name != held.name && said.names(&dependent.name))
            || said.speak_of(&[&dependent.resource.kind.to_lowercase()])
    };
    said.has_fresh_failure()
        && !said.speak_of(&["wait", "still", "remain"])
        && !awaited.iter().any(is_spoken_of)
}

/// Whether all that holds the dependent is there for the sake of its owner's clean-up.
fn is_only_kept_for(simulation: &Simulation<'_>, dependent: &Obj, owner: &Obj) -> bool {
    let is_kept = |hold: &Hold| match hold {
        Hold::Finalizer(name) if is_third_party(dependent, name) => {
            HeldObject::with(simulation, dependent, name, |kept| {
                let keepers = kept.keepers();
                keepers.found.contains(owner)
                    && (keepers.is_known() || kept.has_working_controller())
            })
        }
        Hold::Finalizer(_) | Hold::Containers | Hold::Content => false,
    };
    let holds = simulation.holds(dependent);
    !holds.is_empty() && holds.iter().all(is_kept)
}

/// A namespaced object cannot own a Namespace. So its controller labels that with the object's UID,
/// or with its name under a key of the project's own.
fn namespaces_made_for(
    context: &Context<'_>,
    held: &Obj,
    controller: Option<&Candidate>,
) -> Vec<Obj> {
    let namespaces = context.view.discovery().find(Type::NAMESPACE);
    let may_delete_them = controller
        .zip(namespaces)
        .is_some_and(|(controller, namespaces)| controller.may_delete()(namespaces));
    if !may_delete_them || held.resource.is_built_in() {
        return Vec::new();
    }
    let is_own_key = |key: &str| {
        key.split_once('/')
            .is_some_and(|(domain, _)| owner_domain(domain) == owner_domain(&held.resource.group))
    };
    let mut found = context
        .view
        .list_at(Type::NAMESPACE, None, Filter::All, Depth::Cached)
        .items;
    found.retain(|namespace| {
        let mut labels = namespace.labels.iter();
        namespace.deletion.is_some()
            && Some(namespace.name.as_str()) != held.namespace()
            && labels
                .any(|(key, value)| value == held.uid || (value == held.name && is_own_key(key)))
    });
    found
}

fn read_dependents(context: &Context<'_>, held: &Obj, controller: Option<&Candidate>) {
    let view = context.view;
    let scope = Scope::below(held);
    // Only the types that the controller may have deleted are read, and not the whole namespace.
    let search = (
        controller.map(|controller| controller.workload.clone()),
        held.resource.group.clone(),
        scope.clone(),
    );
    if context.searched_below.borrow_mut().insert(search) {
        let may_delete = controller.map(Candidate::may_delete);
        let types = context.deletable_types().filter(|resource| {
            let is_sibling = resource.group == held.resource.group && !resource.is_built_in();
            (resource.namespaced || scope == Scope::Everywhere)
                && (is_sibling
                    || may_delete
                        .as_ref()
                        .is_some_and(|may_delete| may_delete(resource)))
        });
        for resource in types {
            view.query_any_version(
                &Query::new(resource, scope.namespace(), Filter::All),
                Depth::Cached,
                Want::Coverage,
            );
        }
    }
}
