//! Whether the backend of an admission webhook, an aggregated API or a conversion webhook can
//! answer. A backend is a Service and the Pods behind it.
//!
//! A backend is dead if its Service is missing or has no ready endpoint, or if the simulated
//! deletion takes the Service or all of its Pods. For a dead backend it also matters what is left
//! of it. Suppose that the Service `acme-webhook` is missing. If the Deployment `acme-operator` is
//! still in that namespace, the Service may be about to be recreated. If no such workload is left,
//! the product was uninstalled, and only then may `--force` bypass the webhook or delete the
//! APIService.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;

use crate::api::{Fields, Json, Labels, Name, Obj, Object, Selector, Type, pod};
use crate::catalogue::NameList;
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

/// The state of a backend at one point of a simulation.
pub enum Backend {
    /// It answers. A backend that is reached by URL is assumed to, since the API shows nothing of
    /// it.
    Up,
    Dead(DeadBackend),
    /// Its Service or EndpointSlices could not be read.
    Unseen(NotAvailable),
}

/// The objects that make up one backend. They are read once, and judged again as the simulation
/// moves on.
pub struct BackendObjects {
    /// The webhook configuration, APIService or CRD that refers to the Service.
    registration: Obj,
    reference: ServiceReference,
    service: Seen<Option<Obj>>,
    /// The Service's Namespace.
    namespace: Option<Obj>,
    /// The Pods that the Service selects.
    pods: Vec<Obj>,
    /// Whether the Service has a ready endpoint in the snapshot. It is read on first use.
    is_ready: OnceCell<Seen<bool>>,
    /// The workloads that seem to belong to the backend. They are read only if the Service is
    /// missing or being deleted.
    workloads: OnceCell<Listing>,
}

/// The backends that have been read in this pass, by the registration's UID and the Service's
/// namespace and name.
#[derive(Default)]
pub struct Backends(RefCell<HashMap<[Name; 3], Rc<BackendObjects>>>);

impl Context<'_> {
    /// The backend that a webhook configuration, APIService or CRD refers to. A reference without a
    /// name stands for a URL.
    pub(in crate::model) fn serving(
        &self,
        registration: &Obj,
        reference: &ServiceReference,
    ) -> Rc<BackendObjects> {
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
            let pods_matching = |selector| {
                self.view
                    .list(Type::POD, Some(namespace), Filter::Labels(selector))
                    .items
            };
            Rc::new(BackendObjects {
                registration: registration.clone(),
                reference: reference.clone(),
                namespace: found.and_then(|service| self.namespace_of(service)),
                pods: found
                    .and_then(|service| selector_of(service))
                    .map(pods_matching)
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

fn template_labels(workload: &Object) -> Labels {
    let labels = workload.body().entries("/spec/template/metadata/labels");
    Labels::new(labels.map(|(key, value)| (key, value.text(""))))
}

impl BackendObjects {
    fn service(&self) -> Option<&Obj> {
        self.service.as_ref().ok()?.as_ref()
    }

    /// Records that the verdict's task needs the Service and its Pods to stay until the task is
    /// done.
    pub fn require(&self, verdict: &mut VerdictBuilder<'_>) {
        let object = verdict.object();
        for part in self.service().into_iter().chain(&self.pods) {
            if part != object {
                verdict.needs(part);
            }
        }
    }

    /// Whether the backend answers at this point of the simulation.
    pub fn state(&self, simulation: &Simulation<'_>) -> Backend {
        let ServiceReference {
            namespace, name, ..
        } = &self.reference;
        match &self.service {
            _ if name.is_empty() => Backend::Up,
            Ok(Some(service)) => self.state_of_service(simulation, service),
            Ok(None) => Backend::Dead(DeadBackend {
                outage: Outage::NoService {
                    namespace: namespace.clone(),
                    name: name.clone(),
                },
                remains: self.remains(simulation),
            }),
            Err(unseen) => Backend::Unseen(unseen.clone()),
        }
    }

    /// Whether the workload behind the Service is assumed to run again. An operator often serves
    /// its own webhook, which then comes back with it.
    pub fn is_restarted(&self, simulation: &Simulation<'_>) -> bool {
        let Some((service, selector)) = self
            .service()
            .and_then(|service| Some((service, selector_of(service)?)))
        else {
            return false;
        };
        simulation.restarted_workloads().any(|workload| {
            workload.namespace == service.namespace && selector.matches(&template_labels(workload))
        })
    }

    /// The state of a backend whose Service is in the snapshot.
    fn state_of_service(&self, simulation: &Simulation<'_>, service: &Obj) -> Backend {
        let is_deleting = |object: &Obj| simulation.is_deleting(object);
        let loses_service = is_deleting(service) || self.namespace.iter().any(is_deleting);
        let loses_pods = !self.pods.is_empty()
            && self
                .pods
                .iter()
                .all(|pod| is_deleting(pod) && !simulation.replaces(pod));
        if loses_service || loses_pods {
            simulation.name_race(Race::Backend);
        }
        let outage = if loses_service && (loses_pods || simulation.is_gone(service)) {
            Outage::ServiceGoes(service.clone())
        } else if loses_pods {
            Outage::PodsGo(service.clone())
        } else {
            let read = || self.has_ready_endpoint(simulation.context, service);
            match self.is_ready.get_or_init(read) {
                Ok(true) => return Backend::Up,
                Ok(false) if self.is_restarted(simulation) => return Backend::Up,
                Err(unseen) => return Backend::Unseen(unseen.clone()),
                Ok(false) => Outage::NoEndpoint {
                    service: service.clone(),
                    pods: self.pods.clone(),
                },
            }
        };
        let remains = if loses_service {
            self.remains(simulation)
        } else {
            BackendRemains::Service
        };
        Backend::Dead(DeadBackend { outage, remains })
    }

    /// Whether the Service can answer. An endpoint with no `ready` condition counts as ready, and
    /// so does an ExternalName Service, which has no endpoints.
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
        match slices.unseen {
            Some(unseen) if !is_ready => Err(unseen),
            _ => Ok(is_ready),
        }
    }

    /// What is left of a backend whose Service is missing or being deleted. If one of its workloads
    /// stays, the Service is probably being recreated, and this is no uninstall.
    fn remains(&self, simulation: &Simulation<'_>) -> BackendRemains {
        let context = simulation.context;
        if let Ok(namespace) = context.namespace(&self.reference.namespace)
            && namespace.is_none_or(|namespace| simulation.is_deleting(&namespace))
        {
            return BackendRemains::Nothing;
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

    /// The workloads and bare Pods in the Service's namespace that seem to belong to this backend.
    fn find_workloads(&self, context: &Context<'_>) -> Listing {
        let mut found = Listing::default();
        for kind in Type::WORKLOADS.into_iter().chain([Type::POD]) {
            let mut listing = context
                .view
                .list(kind, Some(&self.reference.namespace), Filter::All);
            listing.items.retain(|workload| {
                !has_built_in_controller(workload) && self.is_served_by(workload)
            });
            found.items.extend(listing.items);
            found.unseen = found.unseen.or(listing.unseen);
        }
        found
    }

    /// Whether the workload seems to belong to this backend, by name, labels or Helm release. A
    /// loose match errs on the safe side, because a match only withholds a step of `--force`.
    fn is_served_by(&self, workload: &Object) -> bool {
        let template = template_labels(workload);
        let labels = [&workload.labels, &template];
        let selector = self.service().and_then(|service| selector_of(service));
        let is_selected =
            selector.is_some_and(|selector| labels.iter().any(|own| selector.matches(own)));
        let is_installed_with = |other: &Obj| {
            let shares_label = |key: &str| {
                let value = other.labels.get(key);
                value.is_some() && labels.iter().any(|own| own.get(key) == value)
            };
            let release = helm_release(other);
            NameList::BackendLabels.names().any(shares_label)
                || (release.is_some() && release == helm_release(workload))
        };
        self.is_named_like(workload)
            || is_selected
            || self.service().is_some_and(is_installed_with)
            || is_installed_with(&self.registration)
    }

    /// Compares the start of the Service's name, up to a word such as `webhook`, with the start of
    /// the workload's name. So `acme-webhook-service` fits `acme-operator`.
    fn is_named_like(&self, workload: &Object) -> bool {
        let words = self.reference.name.split('-');
        words
            .take_while(|word| !NameList::ServiceWords.contains(word))
            .zip(workload.name.split('-'))
            .all(|(word, other)| word == other)
    }
}

/// A Pod with one of these owners is not judged on its own: the workload above it is.
fn has_built_in_controller(object: &Object) -> bool {
    let kinds = ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"];
    object
        .controller()
        .is_some_and(|owner| kinds.contains(&owner.kind.as_str()))
}

/// The name and the namespace of the Helm release that installed the object.
fn helm_release(object: &Object) -> Option<(&str, &str)> {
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

    /// Whether the backend is dead and nothing is left that could bring it back.
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Dead(dead) if dead.is_lost())
    }

    /// Whether the backend is dead, and its Service is missing or is deleted along with the target.
    pub fn lacks_service(&self) -> bool {
        matches!(self, Self::Dead(dead) if !matches!(dead.remains, BackendRemains::Service))
    }
}

impl Simulation<'_> {
    /// Whether this Pod's controller will create a new Pod in its place.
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

    /// Whether a deleted Pod has stopped working. It works until its containers stop, but the
    /// worst-case order of events assumes that they stop at once.
    pub(in crate::model) fn has_stopped(&self, pod: &Obj) -> bool {
        self.is_deleting(pod)
            && (self.schedule == Schedule::WorstCase
                || !self.holds(pod).contains(&crate::model::Hold::Containers))
    }
}
