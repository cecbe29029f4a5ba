//! Aggregated APIs, such as `metrics.k8s.io`, which an APIService routes to a Service in the
//! cluster.
//!
//! The namespace controller must list every type before it finishes a Namespace. So while one
//! aggregated API does not answer, no Namespace in the cluster can finish. In this file, `service`
//! is the APIService, and its *backend* is the Service and Pods behind it.

use std::rc::Rc;

use super::backend::{Backend, BackendObjects};
use crate::api::{Fields, Json, Obj, Object, StaleApi, Time, Type};
use crate::causes::{ApiUnavailable, Cause, Fault};
use crate::model::{Simulation, VerdictBuilder};
use crate::snapshot::{Filter, View};

pub const FIELDS: &[Fields] = &[Fields::of(
    Type::API_SERVICE,
    &["/spec/service", "/spec/group", "/spec/version", "/status"],
)];

/// The label of the APIServices that the API server itself creates and deletes.
const AUTOMANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

/// A cause for each aggregated API that does not answer: those for which `discoverResourcesFn`
/// fails in the namespace controller's `deleteAllContent`.
pub fn unavailable(simulation: &Simulation<'_>) -> Vec<Cause> {
    let view = simulation.context.view;
    let services = view.list(Type::API_SERVICE, None, Filter::All);
    let stale = || {
        view.discovery()
            .stale
            .iter()
            .filter(|stale| stale.server_agrees)
    };
    if services.unseen.is_some() && services.items.is_empty() {
        return stale()
            .map(|stale| cause(simulation, &service_of(view, stale), false))
            .collect();
    }
    let is_unavailable = |service: &&Obj| {
        let is_undiscovered = stale().any(|stale| name_of(stale) == service.name);
        if !is_aggregated(simulation, service) {
            // The API server removes its own APIService for a CRD, a moment after that CRD.
            return is_undiscovered
                && !simulation.is_gone(service)
                && service.labels.get(AUTOMANAGED).is_none();
        }
        let backend = backend(simulation, service);
        let available = service.condition("Available");
        let failing = available.is_some_and(|available| available.text("/status") == "False")
            || is_undiscovered;
        // The APIService's own condition is trusted over the state of its backend, unless it is the
        // simulation that has taken the backend away.
        let taken_away = backend.is_dead()
            && !self::backend(&Simulation::present(simulation.context), service).is_dead();
        failing || taken_away || (available.is_none() && backend.lacks_service())
    };
    services
        .items
        .iter()
        .filter(is_unavailable)
        .map(|service| cause(simulation, service, false))
        .collect()
}

fn is_aggregated(simulation: &Simulation<'_>, service: &Object) -> bool {
    !service.body().at("/spec/service").is_null() && !simulation.is_gone(service)
}

/// Records that a Namespace's deletion needs the backend of every aggregated API.
pub fn require_all(verdict: &mut VerdictBuilder<'_>) {
    let simulation = verdict.simulation;
    let services = simulation
        .context
        .view
        .list(Type::API_SERVICE, None, Filter::All)
        .items;
    for service in &services {
        if is_aggregated(simulation, service) {
            serving(simulation, service).require(verdict);
        }
    }
}

/// The cause for an API that does not answer, so that the garbage collector cannot look up an owner
/// of one of its types.
pub fn hides_an_owner(simulation: &Simulation<'_>, stale: &StaleApi) -> Cause {
    cause(
        simulation,
        &service_of(simulation.context.view, stale),
        true,
    )
}

/// A Namespace's condition that discovery fails.
pub struct DiscoveryComplaint<'n> {
    pub message: &'n str,
    /// When the namespace controller last wrote it, if that is known to be since the deletion.
    pub written: Option<Time>,
    /// Whether the deletion is overdue, so that the controller has tried more than once.
    pub has_lasted: bool,
}

/// The cause for an API that a Namespace's condition names. `None` if the API has been removed or
/// has recovered since, which the condition shows only once the controller tries again.
pub fn reported(
    simulation: &Simulation<'_>,
    group: &str,
    version: &str,
    complaint: &DiscoveryComplaint<'_>,
) -> Option<Cause> {
    let view = simulation.context.view;
    let stale = StaleApi {
        group: group.into(),
        version: version.into(),
        server_agrees: false,
    };
    let service = service_of(view, &stale);
    let is_current = match view.get(Type::API_SERVICE, None, &service.name) {
        Ok(None) => false,
        Ok(Some(_)) => service
            .condition("Available")
            .filter(|available| available.text("/status") == "True")
            .is_none_or(|available| {
                complaint.has_lasted && available.time("/lastTransitionTime") < complaint.written
            }),
        Err(_) => {
            let discovery = view.discovery();
            let is_served = discovery
                .in_group(group)
                .iter()
                .any(|it| it.version == version);
            !discovery.complete || (is_served && complaint.has_lasted)
        }
    };
    let fault = ApiUnavailable {
        backend: None,
        hides_an_owner: false,
        complaint: Some(complaint.message.to_owned()),
    };
    (is_current && !simulation.is_gone(&service)).then(|| fault.at(&service))
}

/// The API's APIService, or a stand-in with its name if that cannot be read.
fn service_of(view: &View<'_>, stale: &StaleApi) -> Obj {
    match view.get(Type::API_SERVICE, None, &name_of(stale)) {
        Ok(Some(service)) => service,
        Ok(None) | Err(_) => {
            Object::unread("apiregistration.k8s.io/v1", "APIService", &name_of(stale))
        }
    }
}

fn name_of(stale: &StaleApi) -> String {
    format!("{}.{}", stale.version, stale.group)
}

fn backend(simulation: &Simulation<'_>, service: &Obj) -> Backend {
    serving(simulation, service).state(simulation)
}

fn serving(simulation: &Simulation<'_>, service: &Obj) -> Rc<BackendObjects> {
    simulation
        .context
        .serving(service, &service.body().typed("/spec/service"))
}

fn cause(simulation: &Simulation<'_>, service: &Obj, hides_an_owner: bool) -> Cause {
    let has_backend = !service.body().at("/spec/service").is_null();
    ApiUnavailable {
        backend: has_backend
            .then(|| backend(simulation, service).dead())
            .flatten(),
        hides_an_owner,
        complaint: None,
    }
    .at(service)
}
