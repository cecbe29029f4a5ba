//! From a controller's side: which objects it serves, and what it needs in order to serve them.

use foldhash::HashSet;

use super::finalizer::is_third_party;
use crate::api::{Depth, Json, Name, Obj, Type, pod, volume};
use crate::attribution::{Candidate, Controller, health};
use crate::model::{Context, Scope, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, View};

/// An object, and the workloads of which one removes one of its finalizers.
pub struct Served {
    pub object: Obj,
    pub workloads: Vec<Obj>,
    /// Whether its deletion is under way.
    pub is_pending: bool,
    candidates: Vec<Candidate>,
}

impl Served {
    /// Each workload, with each object that it cannot work without.
    pub fn needs(&self, view: &View<'_>) -> Vec<(&Obj, Obj)> {
        let of_each = self.candidates.iter().map(|candidate| (&candidate.workload, needs_of(view, candidate)));
        of_each.flat_map(|(workload, needs)| needs.into_iter().map(move |need| (workload, need))).collect()
    }
}

pub fn candidates(context: &Context<'_>, held: &Obj, finalizer: &str) -> Vec<Candidate> {
    let held = context.view.whole(held).unwrap_or_else(|_| held.clone());
    match context.attributions.of(context.view, &held, finalizer, None).controller {
        Controller::Workloads(candidates) => candidates.to_vec(),
        _ => Vec::new(),
    }
}

/// The workload itself, its Pods with what those mount, its ServiceAccount and its rights.
fn needs_of(view: &View<'_>, Candidate { workload, account, grants, .. }: &Candidate) -> Vec<Obj> {
    let pods = health::pods(view, workload).items;
    let named = pods.iter().flat_map(|pod| pod::mounted(pod)).chain([(Type::SERVICE_ACCOUNT, account.to_string())]);
    let found = named.flat_map(|(kind, name)| {
        view.list_at(kind, workload.namespace(), Filter::Name(name.into()), Depth::Cached).items
    });
    let rights = grants.iter().flat_map(|(binding, role)| [binding, role]);
    found.chain([workload].into_iter().chain(&pods).chain(rights).cloned()).collect()
}

pub fn record_needs(verdict: &mut VerdictBuilder<'_>, candidates: &[Candidate]) {
    if verdict.simulation.records_needs() {
        let view = verdict.simulation.context.view;
        candidates.iter().flat_map(|candidate| needs_of(view, candidate)).for_each(|need| verdict.needs(&need));
    }
}

/// Looks at each wanted object in the cluster that some third party has to clean up after.
fn served(context: &Context<'_>, is_wanted: impl Fn(&Obj) -> bool) -> Vec<Served> {
    context.sweep(&Scope::Everywhere);
    let present = Simulation::present(context);
    let is_held =
        |object: &&Obj| object.is(Type::VOLUME) || object.finalizers.iter().any(|name| is_third_party(object, name));
    let mut held: Vec<&Obj> =
        context.view.snapshot.objects().filter(is_held).filter(|object| is_wanted(object)).collect();
    held.sort();
    let mut found = Vec::new();
    for object in held.into_iter().map(|object| context.view.whole(object).unwrap_or_else(|_| object.clone())) {
        let is_released = object.is(Type::VOLUME) && volume::is_csi(&object) && volume::awaits_destruction(&object);
        let finalizers = object.finalizers.iter().map(Name::as_str).filter(|name| is_third_party(&object, name));
        for finalizer in finalizers.chain(is_released.then_some(volume::PROVISIONER)) {
            let candidates = candidates(context, &object, finalizer);
            let workloads: Vec<Obj> = candidates.iter().map(|found| found.workload.clone()).collect();
            if !workloads.is_empty() {
                let is_pending = is_released || object.deletion.is_some() || present.removal_of(&object).is_some();
                found.push(Served { object: object.clone(), workloads, is_pending, candidates });
            }
        }
    }
    found
}

/// All that this workload would destroy if it ran.
pub fn pending_for(context: &Context<'_>, workload: &Obj) -> Vec<Obj> {
    let mut found = served(context, |object| object.deletion.is_some() || object.is(Type::VOLUME));
    found.retain(|served| served.is_pending && served.workloads.contains(workload));
    found.dedup_by(|a, b| a.object == b.object);
    found.into_iter().map(|served| served.object).collect()
}

/// The objects that are still there after a deletion that takes every candidate for one of their finalizers.
pub fn left_unserved(simulation: &Simulation<'_>) -> Vec<Served> {
    let is_workload =
        |object: &&Obj| object.is(Type::POD) || object.is_any(&Type::WORKLOADS) || object.resource.plural == "cronjobs";
    let homes: HashSet<Option<&str>> =
        simulation.newly_deleted().filter(is_workload).map(|workload| workload.namespace()).collect();
    let stays = |object: &Obj| !simulation.is_followed(object);
    let context = simulation.context;
    if homes.is_empty() {
        return Vec::new();
    }
    // An account with no binding serves nothing, which spares most deletions the search.
    let reach = std::cell::LazyCell::new(|| {
        let bindings = [Type::CLUSTER_ROLE_BINDING, Type::ROLE_BINDING]
            .map(|kind| context.view.list(kind, None, Filter::All).items);
        let is_for_them = |binding: &&Obj| {
            let mut subjects =
                binding.body().list("/subjects").iter().filter(|subject| subject.text("/kind") == "ServiceAccount");
            subjects.any(|subject| homes.contains(&subject.some_text("/namespace").or(binding.namespace())))
        };
        bindings.iter().flatten().filter(is_for_them).map(|binding| binding.namespace.clone()).collect::<HashSet<_>>()
    });
    let mut found =
        served(context, |object| stays(object) && (reach.contains(&None) || reach.contains(&object.namespace)));
    found.retain(|served| {
        served.workloads.iter().all(|workload| workload.deletion.is_none() && simulation.is_deleting(workload))
    });
    found
}
