//! Aggregated APIs. While one does not answer, no namespace in the cluster can finish.

use crate::api::{Fields, Json, Obj, Object, Resource, StaleApi, Type};
use crate::causes::{Cause, Code, Level, Remedy};
use crate::change::{Change, Command, Policy};
use crate::model::{Backend, Simulation};
use crate::snapshot::Filter;
use crate::text::clip;

pub const FIELDS: &[Fields] =
    &[Fields::of(Type::API_SERVICE, &["/spec/service", "/spec/group", "/spec/version", "/status"])];

pub fn unavailable(simulation: &Simulation<'_>) -> Vec<Cause> {
    let view = simulation.context.view;
    let services = view.list(Type::API_SERVICE, None, Filter::All);
    let stale = || view.discovery().stale.iter().filter(|stale| stale.server_agrees);
    if services.unseen.is_some() && services.items.is_empty() {
        return stale().map(|stale| stale_cause(simulation, stale)).collect();
    }
    let aggregated = services
        .items
        .iter()
        .filter(|service| !service.body().at("/spec/service").is_null() && !simulation.is_gone(service));
    aggregated
        .filter_map(|service| {
            let backend = Backend::of(simulation, service.body().at("/spec/service"));
            let failing = complaint(service).is_some() || stale().any(|stale| name_of(stale) == service.name);
            let available = service.condition("Available").is_some();
            // The server's own check outranks the look at the backend, unless the model has taken that away.
            let taken_away = backend.trouble().is_some()
                && Backend::of(&Simulation::present(simulation.context), service.body().at("/spec/service"))
                    .trouble()
                    .is_none();
            (failing || taken_away || (!available && backend.is_lost())).then(|| cause(service, &backend))
        })
        .collect()
}

/// Unregistering the API would not free the dependent, and would make a live owner look gone.
pub fn hides_an_owner(simulation: &Simulation<'_>, stale: &StaleApi) -> Cause {
    let cause = stale_cause(simulation, stale);
    let summary =
        format!("the API {} does not answer, so the garbage collector cannot look up an owner in it", name_of(stale));
    let repair = Remedy::manual(
        "repair its backend, or remove the reference to that owner",
        Command::on("describe", &cause.object, &[]),
    );
    Cause { summary, remedies: vec![repair], ..cause }
}

fn stale_cause(simulation: &Simulation<'_>, stale: &StaleApi) -> Cause {
    let name = name_of(stale);
    match simulation.context.view.get(Type::API_SERVICE, None, &name) {
        Ok(Some(service)) => cause(&service, &Backend::of(simulation, service.body().at("/spec/service"))),
        _ => {
            let resource = Resource::guessed("apiregistration.k8s.io/v1", "APIService", false).into();
            cause(&Object::named(&resource, None, &name).into(), &Backend::Up).because("discovery marks it as failing")
        }
    }
}

fn name_of(stale: &StaleApi) -> String {
    format!("{}.{}", stale.version, stale.group)
}

fn complaint(service: &Object) -> Option<String> {
    let available = service.condition("Available").filter(|available| available.text("/status") == "False")?;
    Some(format!("the API server says {}: {}", available.text("/reason"), clip(available.text("/message"), 240)))
}

fn cause(service: &Obj, backend: &Backend) -> Cause {
    let remedy = if backend.is_lost() {
        let delete = vec![Change::Delete(Policy::Background).to(service)];
        Remedy::new(Level::Force, "unregister the API", delete)
            .losing("whatever that API stored for the namespace is not cleaned up")
    } else {
        Remedy::manual(
            "repair its backend; delete the APIService only if that API is no longer wanted",
            Command::on("describe", service, &[]),
        )
    };
    let summary = format!("the API {} does not answer, and no namespace can finish until every API does", service.name);
    Cause::new(Code::ApiserviceUnavailable, service, summary)
        .because_of(backend.trouble().or_else(|| complaint(service)))
        .remedy(remedy)
}
