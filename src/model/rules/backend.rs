//! The Service and Pods behind a webhook, an aggregated API or a converter.

use serde_json::Value;

use crate::api::{Fields, Json, Obj, Selector, Type, pod};
use crate::model::{Race, Schedule, Simulation};
use crate::snapshot::{Filter, Unseen};
use crate::text::some_of;

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::SERVICE, &["/spec/type", "/spec/selector", "/spec/loadBalancerClass", "/status/conditions"]),
    Fields::of(Type::ENDPOINT_SLICE, &["/endpoints/*/conditions"]),
];

pub enum Backend {
    /// Also one that is reached by URL, of which nothing can be seen.
    Up,
    Down(String),
    /// Its Service is gone, or goes with a deletion. It will not come back by itself.
    Lost(String),
    Unseen(Unseen),
}

impl Backend {
    /// `service` is a reference with a namespace and a name, or null.
    pub fn of(simulation: &Simulation<'_>, service: &Value) -> Self {
        let Some((namespace, name)) = service.some_text("/namespace").zip(service.some_text("/name")) else {
            return Self::Up;
        };
        let view = simulation.context.view;
        let service = match view.get(Type::SERVICE, Some(namespace), name) {
            Ok(Some(service)) => service,
            Ok(None) => return Self::Lost(format!("its Service, {name} in {namespace}, does not exist")),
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
            return Self::Lost(format!("its backend, {service}, goes with the deletion"));
        }
        if pods_lost {
            return Self::Down(format!("the Pods behind {service} are deleted, and nothing replaces them"));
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
        let states = pods
            .iter()
            .map(|pod| format!("pod/{} is {}", pod.name, pod::ailment(pod).unwrap_or_else(|| "not ready".to_owned())));
        let why = if pods.is_empty() { "no Pod is behind it".to_owned() } else { some_of(states, 2) };
        let state = format!("{service} has no ready endpoint: {why}");
        if doomed { Self::Lost(state) } else { Self::Down(state) }
    }

    pub fn trouble(&self) -> Option<String> {
        match self {
            Self::Down(why) | Self::Lost(why) => Some(why.clone()),
            Self::Up | Self::Unseen(_) => None,
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Lost(_))
    }
}

impl Simulation<'_> {
    /// Whether something will make a new Pod in this one's place.
    pub(in crate::model) fn replaces(&self, pod: &Obj) -> bool {
        let owner_stays = |uid| self.context.view.snapshot.object(uid).is_none_or(|owner| !self.is_deleting(owner));
        pod.controller().is_some_and(|owner| owner_stays(&owner.uid)) && !self.is_in_deleted_namespace(pod)
    }

    /// A deleted Pod keeps working until its containers stop, but only a kind schedule counts on that.
    pub(in crate::model) fn has_stopped(&self, pod: &Obj) -> bool {
        self.is_deleting(pod)
            && (self.schedule == Schedule::WorstCase || !self.holds(pod).contains(&crate::model::Hold::Containers))
    }
}
