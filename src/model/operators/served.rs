//! Which objects a controller serves, and which of those a deletion would leave without it.
//!
//! A controller *serves* an object if it is the one to remove one of that object's finalizers.
//! Deleting an operator's Namespace, for example, leaves its Databases in other namespaces with a
//! finalizer that nobody will remove.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::api::{Json, Name, Obj, Type, volume};
use crate::attribution::{Candidate, Controller};
use crate::causes::{Warning, WarningDetail};
use crate::model::rules::finalizer::{has_third_party_finalizer, is_third_party};
use crate::model::{Context, Scope, Simulation, VerdictBuilder};
use crate::snapshot::Filter;

/// An object, and the candidates for the controller of one of its finalizers.
pub struct ServedObject {
    pub object: Obj,
    /// Never empty.
    pub controllers: Rc<[Candidate]>,
    /// Whether the object is being deleted, or is about to be.
    pub is_pending: bool,
}

impl ServedObject {
    /// The warning for a deletion that takes the controllers and leaves the object.
    pub fn warning(&self) -> Option<Warning> {
        Some(
            WarningDetail::LosesController(self.controllers.first()?.workload.clone())
                .about(&self.object),
        )
    }
}

/// The workloads that serve this finalizer or, where none is known to, that could.
pub fn controllers_of(context: &Context<'_>, held: &Obj, finalizer: &str) -> Rc<[Candidate]> {
    let held = context.view.whole(held).unwrap_or_else(|_| held.clone());
    context
        .attributions
        .of(context.view, &held, finalizer, None)
        .workloads()
}

/// The workload that looks after a custom resource, which need not have a finalizer. It is searched
/// for as the controller of a finalizer with the name of the object's API group.
pub fn controller_of_type(context: &Context<'_>, object: &Obj) -> Option<Obj> {
    if object.resource.is_built_in() {
        return None;
    }
    match context
        .attributions
        .of(context.view, object, &object.resource.group, None)
        .controller
    {
        Controller::Workloads(candidates) => Some(candidates.first()?.workload.clone()),
        _ => None,
    }
}

/// Records that the task relies on all that these controllers need in order to work.
pub fn record_needs(verdict: &mut VerdictBuilder<'_>, controllers: &[Candidate]) {
    let simulation = verdict.simulation;
    if !simulation.records_needs() {
        return;
    }
    for controller in controllers {
        let needs = simulation.context.needs_of_controller(&controller.workload);
        for need in needs.iter() {
            verdict.needs(need);
        }
    }
}

/// Sweeps the cluster for the wanted objects that some third party has to clean up after. An object
/// comes once for each finalizer that has a controller.
fn served(context: &Context<'_>, is_wanted: impl Fn(&Obj) -> bool) -> Vec<ServedObject> {
    context.sweep(&Scope::Everywhere);
    let present = Simulation::present(context);
    let is_held = |object: &&Obj| object.is(Type::VOLUME) || has_third_party_finalizer(object);
    let mut held: Vec<&Obj> = context
        .view
        .snapshot
        .objects()
        .filter(is_held)
        .filter(|object| is_wanted(object))
        .collect();
    held.sort();
    let mut found = Vec::new();
    for object in held {
        let object = context
            .view
            .whole(object)
            .unwrap_or_else(|_| object.clone());
        // A Released PV waits for its CSI provisioner, even if it has no finalizer.
        let is_released = object.is(Type::VOLUME)
            && volume::has_external_provisioner(&object)
            && volume::awaits_destruction(&object);
        let finalizers = object
            .finalizers
            .iter()
            .map(Name::as_str)
            .filter(|name| is_third_party(&object, name));
        for finalizer in finalizers.chain(is_released.then_some(volume::PROVISIONER)) {
            let controllers = controllers_of(context, &object, finalizer);
            if !controllers.is_empty() {
                let is_pending = is_released
                    || object.deletion.is_some()
                    || present.removal_of(&object).is_some();
                found.push(ServedObject {
                    object: object.clone(),
                    controllers,
                    is_pending,
                });
            }
        }
    }
    found
}

/// The objects whose deletion waits for this workload, and which it would destroy if it ran.
pub fn pending_for(context: &Context<'_>, workload: &Obj) -> Vec<Obj> {
    let mut found = served(context, |object| {
        object.deletion.is_some() || object.is(Type::VOLUME)
    });
    found.retain(|served| {
        let is_this_one = |candidate: &Candidate| candidate.workload == *workload;
        served.is_pending && served.controllers.iter().any(is_this_one)
    });
    found.dedup_by(|a, b| a.object == b.object);
    found.into_iter().map(|served| served.object).collect()
}

/// The objects outside a deletion that it leaves with no controller for one of their finalizers.
///
/// A deletion takes a controller if it takes its workload, its ServiceAccount, its RBAC or its
/// leader election. `deleted` has all that the deletion may take. An object in it for which
/// `is_sure` is false may just as well stay, and so counts as outside.
pub fn left_unserved(
    context: &Context<'_>,
    deleted: &HashSet<&Obj>,
    is_sure: impl Fn(&Obj) -> bool,
) -> Vec<ServedObject> {
    let reach = reach_of_controllers_in(context, deleted);
    if reach.is_empty() {
        return Vec::new();
    }
    let is_in_reach = |object: &Obj| reach.contains(&None) || reach.contains(&object.namespace);
    let goes = |object: &Obj| object.deletion.is_none() && deleted.contains(object);
    // An orphaning delete of a Deployment leaves its ReplicaSet, which keeps the controller
    // running.
    let is_left_running = |workload: &Obj| {
        let stays = |object: &Obj| object.deletion.is_none() && !deleted.contains(object);
        let dependents = |owner: &Obj| context.view.snapshot.dependents(&owner.uid).into_iter();
        dependents(workload).any(|set| {
            set.is(Type::REPLICA_SET) && stays(&set) && dependents(&set).any(|pod| stays(&pod))
        })
    };
    let stops_running = |workload: &Obj| goes(workload) && !is_left_running(workload);
    // A controller's grants are the same for all objects of one type in one namespace.
    let mut known: HashMap<(Obj, Vec<(Obj, Obj)>), bool> = HashMap::default();
    let mut is_taken = |controller: &Candidate| {
        let decide = || {
            stops_running(&controller.workload) || context.lost_access(controller, goes).is_some()
        };
        *known
            .entry((controller.workload.clone(), controller.grants.clone()))
            .or_insert_with(decide)
    };
    let mut found = served(context, |object| !is_sure(object) && is_in_reach(object));
    found.retain(|served| {
        let (taken, left): (Vec<&Candidate>, Vec<&Candidate>) = served
            .controllers
            .iter()
            .partition(|controller| is_taken(controller));
        if let (Some(taken), Some(left)) = (taken.first(), left.first()) {
            let (taken, left, object) = (&taken.workload, &left.workload, &served.object);
            let note = format!(
                "this takes away {taken}, which may be the controller of \
                                {object}; it is taken to be {left}, which fits as well and stays"
            );
            context.note_once(&taken.uid, note);
        }
        left.is_empty()
    });
    found
}

/// The namespaces in which a controller that this deletion may take could serve objects. `None`
/// stands for all namespaces.
///
/// Those are where RBAC gives rights to an account whose workload, ServiceAccount or RBAC may be
/// deleted. An account with no binding serves nothing, so for most deletions this is empty, and the
/// cluster need not be swept.
fn reach_of_controllers_in(
    context: &Context<'_>,
    deleted: &HashSet<&Obj>,
) -> HashSet<Option<Name>> {
    let runs_pods = |object: &Obj| {
        object.is_any(&[Type::POD, Type::CRON_JOB]) || object.is_any(&Type::WORKLOADS)
    };
    let is_rbac = |object: &Obj| object.resource.group == Type::ROLE.group;
    let is_account =
        |object: &Obj| object.is(Type::SERVICE_ACCOUNT) && !object.comes_with_every_namespace();
    // The namespaces of the ServiceAccounts that the deletion may affect.
    let mut affected: HashSet<Option<&str>> = deleted
        .iter()
        .filter(|object| runs_pods(object) || is_account(object))
        .map(|object| object.namespace())
        .collect();
    if affected.is_empty() && !deleted.iter().any(|object| is_rbac(object)) {
        return HashSet::default();
    }

    let bindings = [Type::CLUSTER_ROLE_BINDING, Type::ROLE_BINDING];
    let bindings: Vec<Obj> = bindings
        .into_iter()
        .flat_map(|kind| context.view.list(kind, None, Filter::All).items)
        .collect();
    let roles: HashSet<&str> = deleted
        .iter()
        .filter(|object| is_rbac(object))
        .map(|role| role.name.as_str())
        .collect();
    let is_taken = |binding: &&Obj| {
        deleted.contains(binding) || roles.contains(binding.body().text("/roleRef/name"))
    };
    affected.extend(
        bindings
            .iter()
            .filter(is_taken)
            .flat_map(account_namespaces),
    );
    let is_affected =
        |binding: &&Obj| account_namespaces(binding).any(|namespace| affected.contains(&namespace));
    bindings
        .iter()
        .filter(is_affected)
        .map(|binding| binding.namespace.clone())
        .collect()
}

/// The namespace of each ServiceAccount among a binding's subjects.
fn account_namespaces(binding: &Obj) -> impl Iterator<Item = Option<&str>> {
    let accounts = binding
        .body()
        .list("/subjects")
        .iter()
        .filter(|subject| subject.text("/kind") == "ServiceAccount");
    accounts.map(|subject| subject.some_text("/namespace").or(binding.namespace()))
}
