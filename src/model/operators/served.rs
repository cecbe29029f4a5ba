//! From a controller's side: which objects it serves, and which of those a deletion would leave
//! without it.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::api::{Json, Name, Obj, Type, volume};
use crate::attribution::Candidate;
use crate::causes::{Warning, WarningDetail};
use crate::model::rules::finalizer::{has_third_party_finalizer, is_third_party};
use crate::model::{Context, Scope, Simulation, VerdictBuilder};
use crate::snapshot::Filter;

/// An object, and the workloads of which one removes one of its finalizers.
pub struct ServedObject {
    pub object: Obj,
    /// Never empty.
    pub controllers: Rc<[Candidate]>,
    /// Whether its deletion is under way.
    pub is_pending: bool,
}

impl ServedObject {
    /// For when the controllers go, and the object stays.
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

pub fn record_needs(verdict: &mut VerdictBuilder<'_>, controllers: &[Candidate]) {
    let simulation = verdict.simulation;
    for controller in controllers.iter().filter(|_| simulation.records_needs()) {
        simulation
            .context
            .needs_of_controller(&controller.workload)
            .iter()
            .for_each(|need| verdict.needs(need));
    }
}

/// Looks at each wanted object in the cluster that some third party has to clean up after.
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
    for object in held.into_iter().map(|object| {
        context
            .view
            .whole(object)
            .unwrap_or_else(|_| object.clone())
    }) {
        let is_released = object.is(Type::VOLUME)
            && volume::is_csi(&object)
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

/// All that this workload would destroy if it ran.
pub fn pending_for(context: &Context<'_>, workload: &Obj) -> Vec<Obj> {
    let mut found = served(context, |object| {
        object.deletion.is_some() || object.is(Type::VOLUME)
    });
    found.retain(|served| {
        served.is_pending && served.controllers.iter().any(|it| it.workload == *workload)
    });
    found.dedup_by(|a, b| a.object == b.object);
    found.into_iter().map(|served| served.object).collect()
}

/// The objects outside a deletion that it leaves with no controller for one of their finalizers. It
/// takes a controller by taking its workload, its ServiceAccount, its rights or its leader
/// election. An object that may be `deleted` and is not sure to be may just as well stay, and so
/// counts as outside.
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
    found.retain(|served| served.controllers.iter().all(&mut is_taken));
    found
}

/// The namespaces, with `None` for all, in which an account has rights whose workload,
/// ServiceAccount or RBAC may be among these objects. An account with no binding serves nothing,
/// which spares most deletions the search.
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
    let mut homes: HashSet<Option<&str>> = deleted
        .iter()
        .filter(|it| runs_pods(it) || is_account(it))
        .map(|it| it.namespace())
        .collect();
    if homes.is_empty() && !deleted.iter().any(|object| is_rbac(object)) {
        return HashSet::default();
    }

    let bindings = [Type::CLUSTER_ROLE_BINDING, Type::ROLE_BINDING];
    let bindings: Vec<Obj> = bindings
        .into_iter()
        .flat_map(|kind| context.view.list(kind, None, Filter::All).items)
        .collect();
    let roles: HashSet<&str> = deleted
        .iter()
        .filter(|it| is_rbac(it))
        .map(|role| role.name.as_str())
        .collect();
    let is_taken = |binding: &&Obj| {
        deleted.contains(binding) || roles.contains(binding.body().text("/roleRef/name"))
    };
    homes.extend(
        bindings
            .iter()
            .filter(is_taken)
            .flat_map(account_namespaces),
    );
    let is_for_them =
        |binding: &&Obj| account_namespaces(binding).any(|namespace| homes.contains(&namespace));
    bindings
        .iter()
        .filter(is_for_them)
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
