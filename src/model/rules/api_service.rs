//! Aggregated APIs, such as `metrics.k8s.io`, which an APIService routes to a Service in the
//! cluster.
//!
//! The namespace controller must list every type before it finishes a Namespace. So while one
//! aggregated API does not answer, no Namespace in the cluster can finish. In this file, `service`
//! is the APIService, and its *backend* is the Service and Pods behind it.

use std::rc::Rc;

use super::backend::{Backend, BackendObjects};
use crate::api::{Fields, Json, Obj, Object, StaleApi, Type};
use crate::causes::{ApiUnavailable, Cause, Fault};
use crate::model::{Simulation, VerdictBuilder};
use crate::snapshot::{Filter, View};

pub const FIELDS: &[Fields] = &[Fields::of(
    Type::API_SERVICE,
    &["/spec/service", "/spec/group", "/spec/version", "/status"],
)];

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
        let backend = backend(simulation, service);
        let available = service.condition("Available");
        let failing = available.is_some_and(|available| available.text("/status") == "False")
            || stale().any(|stale| name_of(stale) == service.name);
        // The APIService's own condition is trusted over the state of its backend, unless it is the
        // simulation that has taken the backend away.
        let taken_away = backend.is_dead()
            && !self::backend(&Simulation::present(simulation.context), service).is_dead();
        failing || taken_away || (available.is_none() && backend.lacks_service())
    };
    services
        .items
        .iter()
        .filter(|service| is_aggregated(simulation, service))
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

/// The cause for an API that a Namespace's condition names. `None` if its APIService says that it
/// is available.
pub fn reported(
    simulation: &Simulation<'_>,
    group: &str,
    version: &str,
    complaint: &str,
) -> Option<Cause> {
    let stale = StaleApi {
        group: group.into(),
        version: version.into(),
        server_agrees: false,
    };
    let service = service_of(simulation.context.view, &stale);
    let is_available = service
        .condition("Available")
        .is_some_and(|available| available.text("/status") == "True");
    let fault = ApiUnavailable {
        backend: None,
        hides_an_owner: false,
        complaint: Some(complaint.to_owned()),
    };
    (!is_available).then(|| fault.at(&service))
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
    ApiUnavailable {
        backend: backend(simulation, service).dead(),
        hides_an_owner,
        complaint: None,
    }
    .at(service)
}
