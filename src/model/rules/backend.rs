//! The Service and Pods behind a webhook, an aggregated API or a converter.

use k8s_openapi::api::admissionregistration::v1::ServiceReference;

use crate::api::{Fields, Json, Obj, Selector, Type, pod};
use crate::causes::{DeadBackend, Outage};
use crate::model::{Race, Schedule, Simulation};
use crate::snapshot::{Filter, Unseen};

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::SERVICE, &["/spec/type", "/spec/selector", "/spec/loadBalancerClass", "/status/conditions"]),
    Fields::of(Type::ENDPOINT_SLICE, &["/endpoints/*/conditions"]),
];

pub enum Backend {
    /// Also one that is reached by URL, of which nothing can be seen.
    Up,
    Dead(DeadBackend),
    Unseen(Unseen),
}

impl Backend {
    /// A reference without a name stands for a URL.
    pub fn of(simulation: &Simulation<'_>, service: &ServiceReference) -> Self {
        let ServiceReference { namespace, name, .. } = service;
        if name.is_empty() {
            return Self::Up;
        }
        let dead = |outage, is_lost| Self::Dead(DeadBackend { outage, is_lost });
        let view = simulation.context.view;
        let service = match view.get(Type::SERVICE, Some(namespace), name) {
            Ok(Some(service)) => service,
            Ok(None) => return dead(Outage::NoService { namespace: namespace.clone(), name: name.clone() }, true),
            Err(unseen) => return Self::Unseen(unseen),
        };
        let selector = Selector::from_map(service.body().at("/spec/selector"));
        let pods = if selector.is_empty() {
            Vec::new()
        } else {
            view.list(Type::POD, Some(namespace), Filter::Labels(selector)).items
        };
        let doomed = simulation.is_deleting(&service) || simulation.is_in_deleted_namespace(&service);
        let pods_lost =
            !pods.is_empty() && pods.iter().all(|pod| simulation.is_deleting(pod) && !simulation.replaces(pod));
        if doomed || pods_lost {
            simulation.name_race(Race::Backend);
        }
        if simulation.is_gone(&service) || (doomed && pods_lost) {
            return dead(Outage::ServiceGoes(service), true);
        }
        if pods_lost {
            return dead(Outage::PodsGo(service), false);
        }
        let slices = view.list(
            Type::ENDPOINT_SLICE,
            Some(namespace),
            Filter::Labels(Selector::equal("kubernetes.io/service-name", name)),
        );
        let mut endpoints = slices.items.iter().flat_map(|slice| slice.body().list("/endpoints"));
        if endpoints.any(|endpoint| endpoint.at("/conditions/ready") != false)
            || pods.iter().any(|pod| pod::is_ready(pod))
            || service.body().text("/spec/type") == "ExternalName"
        {
            return Self::Up;
        }
        if let Some(unseen) = slices.unseen {
            return Self::Unseen(unseen);
        }
        dead(Outage::NoEndpoint { service, pods }, doomed)
    }

    pub fn dead(self) -> Option<DeadBackend> {
        if let Self::Dead(dead) = self { Some(dead) } else { None }
    }

    pub fn is_dead(&self) -> bool {
        matches!(self, Self::Dead(_))
    }

    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Dead(dead) if dead.is_lost)
    }
}

impl Simulation<'_> {
    /// Whether something will make a new Pod in this one's place.
    pub(in crate::model) fn replaces(&self, pod: &Obj) -> bool {
        let owner_stays = |uid| self.context.view.snapshot.object(uid).is_none_or(|owner| !self.is_deleting(owner));
        pod.controller().is_some_and(|owner| owner_stays(&owner.uid)) && !self.is_in_deleted_namespace(pod)
    }

    /// A deleted Pod keeps working until its containers stop, but the worst case does not count on that.
    pub(in crate::model) fn has_stopped(&self, pod: &Obj) -> bool {
        self.is_deleting(pod)
            && (self.schedule == Schedule::WorstCase || !self.holds(pod).contains(&crate::model::Hold::Containers))
    }
}
