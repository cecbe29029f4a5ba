//! The Service and Pods behind a webhook, an aggregated API or a converter.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;

use crate::api::{Fields, Json, Labels, Name, Obj, Object, Selector, Type, pod};
use crate::causes::{BackendRemains, DeadBackend, Outage};
use crate::model::{Context, Race, Schedule, Simulation, VerdictBuilder};
use crate::snapshot::{Filter, Listing, NotAvailable, Seen};

pub const FIELDS: &[Fields] = &[
    Fields::of(
        Type::SERVICE,
        &[
            "/spec/type",
            "/spec/selector",
            "/spec/loadBalancerClass",
            "/status/conditions",
        ],
    ),
    Fields::of(Type::ENDPOINT_SLICE, &["/endpoints/*/conditions"]),
];

/// Words in a Service's name that tell its role, and not whose it is.
const ROLES: &[&str] = &[
    "webhook",
    "webhooks",
    "service",
    "svc",
    "admission",
    "conversion",
    "api",
    "server",
];
const NAMING_LABELS: &[&str] = &[
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app",
    "k8s-app",
];

pub enum Backend {
    /// Also one that is reached by URL, of which nothing can be seen.
    Up,
    Dead(DeadBackend),
    Unseen(NotAvailable),
}

/// What the snapshot has of one backend. It is read once, and judged anew as the simulation moves
/// on.
pub struct Serving {
    /// The webhook configuration, APIService or CRD.
    registration: Obj,
    reference: ServiceReference,
    service: Seen<Option<Obj>>,
    home: Option<Obj>,
    pods: Vec<Obj>,
    is_ready: OnceCell<Seen<bool>>,
    workloads: OnceCell<Listing>,
}

/// By the registration's UID, and the Service's namespace and name.
#[derive(Default)]
pub struct Backends(RefCell<HashMap<[Name; 3], Rc<Serving>>>);

impl Context<'_> {
    /// A reference without a name stands for a URL.
    pub(in crate::model) fn serving(
        &self,
        registration: &Obj,
        reference: &ServiceReference,
    ) -> Rc<Serving> {
        let ServiceReference {
            namespace, name, ..
        } = reference;
        let read = || {
            let service = if name.is_empty() {
                Ok(None)
            } else {
                self.view.get(Type::SERVICE, Some(namespace), name)
            };
            let found = service.as_ref().ok().and_then(Option::as_ref);
            let behind = |selector| {
                self.view
                    .list(Type::POD, Some(namespace), Filter::Labels(selector))
                    .items
            };
            Rc::new(Serving {
                registration: registration.clone(),
                reference: reference.clone(),
                home: found.and_then(|service| self.namespace_of(service)),
                pods: found
                    .and_then(|service| selector_of(service))
                    .map(behind)
                    .unwrap_or_default(),
                service,
                is_ready: OnceCell::new(),
                workloads: OnceCell::new(),
            })
        };
        let key = [registration.uid.clone(), namespace.into(), name.into()];
        self.backends
            .0
            .borrow_mut()
            .entry(key)
            .or_insert_with(read)
            .clone()
    }
}

fn selector_of(service: &Object) -> Option<Selector> {
    Some(Selector::from_map(service.body().at("/spec/selector")))
        .filter(|selector| !selector.is_empty())
}

impl Serving {
    fn service(&self) -> Option<&Obj> {
        self.service.as_ref().ok()?.as_ref()
    }

    /// Records that the task relies on its answer.
    pub fn require(&self, verdict: &mut VerdictBuilder<'_>) {
        let object = verdict.object();
        self.service()
            .into_iter()
            .chain(&self.pods)
            .filter(|part| *part != object)
            .for_each(|part| verdict.needs(part));
    }

    pub fn state(&self, simulation: &Simulation<'_>) -> Backend {
        let ServiceReference {
            namespace, name, ..
        } = &self.reference;
        let dead = |outage, lacks_service: bool| {
            let remains = if lacks_service {
                self.remains(simulation)
            } else {
                BackendRemains::Service
            };
            Backend::Dead(DeadBackend { outage, remains })
        };
        let service = match &self.service {
            _ if name.is_empty() => return Backend::Up,
            Ok(Some(service)) => service,
            Ok(None) => {
                return dead(
                    Outage::NoService {
                        namespace: namespace.clone(),
                        name: name.clone(),
                    },
                    true,
                );
            }
            Err(unseen) => return Backend::Unseen(unseen.clone()),
        };
        let doomed = simulation.is_deleting(service)
            || self.home.iter().any(|home| simulation.is_deleting(home));
        let pods_lost = !self.pods.is_empty()
            && self
                .pods
                .iter()
                .all(|pod| simulation.is_deleting(pod) && !simulation.replaces(pod));
        if doomed || pods_lost {
            simulation.name_race(Race::Backend);
        }
        if doomed && (pods_lost || simulation.is_gone(service)) {
            return dead(Outage::ServiceGoes(service.clone()), true);
        }
        if pods_lost {
            return dead(Outage::PodsGo(service.clone()), false);
        }
        match self
            .is_ready
            .get_or_init(|| self.has_ready_endpoint(simulation.context, service))
        {
            Ok(true) => Backend::Up,
            Ok(false) => dead(
                Outage::NoEndpoint {
                    service: service.clone(),
                    pods: self.pods.clone(),
                },
                doomed,
            ),
            Err(unseen) => Backend::Unseen(unseen.clone()),
        }
    }

    fn has_ready_endpoint(&self, context: &Context<'_>, service: &Object) -> Seen<bool> {
        let of_service =
            Filter::Labels(Selector::equal("kubernetes.io/service-name", &service.name));
        let slices = context
            .view
            .list(Type::ENDPOINT_SLICE, service.namespace(), of_service);
        let mut endpoints = slices
            .items
            .iter()
            .flat_map(|slice| slice.body().list("/endpoints"));
        let is_ready = endpoints.any(|endpoint| endpoint.at("/conditions/ready") != false)
            || self.pods.iter().any(|pod| pod::is_ready(pod))
            || service.body().text("/spec/type") == "ExternalName";
        slices
            .unseen
            .filter(|_| !is_ready)
            .map_or(Ok(is_ready), Err)
    }

    /// A Service that is missing while its workload stays is being made anew, and is no uninstall.
    fn remains(&self, simulation: &Simulation<'_>) -> BackendRemains {
        let context = simulation.context;
        match context.namespace(&self.reference.namespace) {
            Ok(home)
                if home
                    .as_ref()
                    .is_none_or(|home| simulation.is_deleting(home)) =>
            {
                return BackendRemains::Nothing;
            }
            Ok(_) | Err(_) => {}
        }
        let workloads = self.workloads.get_or_init(|| self.find_workloads(context));
        let stays = |workload: &&Obj| {
            !context
                .all_above(workload)
                .iter()
                .any(|above| simulation.is_deleting(above))
                && simulation.removal_of(workload).is_none()
        };
        match workloads.items.iter().find(stays) {
            Some(workload) => BackendRemains::Workload(workload.clone()),
            None if workloads.unseen.is_some() => BackendRemains::Unseen,
            None => BackendRemains::Nothing,
        }
    }

    fn find_workloads(&self, context: &Context<'_>) -> Listing {
        let mut found = Listing::default();
        for kind in Type::WORKLOADS.into_iter().chain([Type::POD]) {
            let listing = context
                .view
                .list(kind, Some(&self.reference.namespace), Filter::All);
            // A Pod with one of these owners goes by its workload.
            let is_built_in =
                |kind: &str| matches!(kind, "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job");
            let stands_alone = |workload: &Obj| {
                workload
                    .controller()
                    .is_none_or(|owner| !is_built_in(&owner.kind))
            };
            found.items.extend(
                listing
                    .items
                    .into_iter()
                    .filter(|it| stands_alone(it) && self.is_served_by(it)),
            );
            found.unseen = found.unseen.or(listing.unseen);
        }
        found
    }

    /// By name, labels or Helm release. A loose match errs on the safe side, as it only rules out a
    /// forced step.
    fn is_served_by(&self, workload: &Object) -> bool {
        let template = workload.body().entries("/spec/template/metadata/labels");
        let template = Labels::new(template.map(|(key, value)| (key, value.text(""))));
        let labels = [&workload.labels, &template];
        let shares_a_mark = |other: &Obj| {
            let has_label = |key: &&str| {
                other
                    .labels
                    .get(key)
                    .is_some_and(|value| labels.iter().any(|own| own.get(key) == Some(value)))
            };
            NAMING_LABELS.iter().any(has_label)
                || release(other).is_some_and(|it| Some(it) == release(workload))
        };
        let selector = self.service().and_then(|service| selector_of(service));
        let stem = self
            .reference
            .name
            .split('-')
            .take_while(|word| !ROLES.contains(word));
        stem.zip(workload.name.split('-'))
            .all(|(word, other)| word == other)
            || selector.is_some_and(|selector| labels.iter().any(|own| selector.matches(own)))
            || self
                .service()
                .into_iter()
                .chain([&self.registration])
                .any(shares_a_mark)
    }
}

fn release(object: &Object) -> Option<(&str, &str)> {
    object
        .annotation("meta.helm.sh/release-name")
        .zip(object.annotation("meta.helm.sh/release-namespace"))
}

impl Backend {
    pub fn dead(self) -> Option<DeadBackend> {
        if let Self::Dead(dead) = self {
            Some(dead)
        } else {
            None
        }
    }

    pub fn is_dead(&self) -> bool {
        matches!(self, Self::Dead(_))
    }

    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Dead(dead) if dead.is_lost())
    }

    /// Whether its Service is gone, or goes with the deletion.
    pub fn lacks_service(&self) -> bool {
        matches!(self, Self::Dead(dead) if !matches!(dead.remains, BackendRemains::Service))
    }
}

impl Simulation<'_> {
    /// Whether something will make a new Pod in this one's place.
    pub(in crate::model) fn replaces(&self, pod: &Obj) -> bool {
        let owner_stays = |uid| {
            self.context
                .view
                .snapshot
                .object(uid)
                .is_none_or(|owner| !self.is_deleting(owner))
        };
        pod.controller()
            .is_some_and(|owner| owner_stays(&owner.uid))
            && !self.is_in_deleted_namespace(pod)
    }

    /// A deleted Pod keeps working until its containers stop, but the worst case does not count on
    /// that.
    pub(in crate::model) fn has_stopped(&self, pod: &Obj) -> bool {
        self.is_deleting(pod)
            && (self.schedule == Schedule::WorstCase
                || !self.holds(pod).contains(&crate::model::Hold::Containers))
    }
}
