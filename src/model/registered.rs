//! The Services that a webhook configuration, an APIService or a CRD has the API server call,
//! whether or not any request needs them.

use k8s_openapi::api::admissionregistration::v1::ServiceReference;

use super::Simulation;
use crate::api::{Json, Obj, Object, Type};
use crate::causes::DeadBackend;

/// Empty for any other object, and for a backend that is reached by URL.
pub fn registered_services(registration: &Object) -> Vec<ServiceReference> {
    let body = || registration.body();
    let mut services: Vec<ServiceReference> = if registration.is_any(&Type::WEBHOOKS) {
        let webhooks = body().list("/webhooks").iter();
        webhooks
            .map(|webhook| webhook.typed("/clientConfig/service"))
            .collect()
    } else if registration.is(Type::API_SERVICE) {
        vec![body().typed("/spec/service")]
    } else if registration.is(Type::CRD) && body().text("/spec/conversion/strategy") == "Webhook" {
        vec![body().typed("/spec/conversion/webhook/clientConfig/service")]
    } else {
        Vec::new()
    };
    services.retain(|service| !service.name.is_empty());
    services
}

impl Simulation<'_> {
    /// What is wrong with one of the registration's backends. `None` if it is not seen to be dead.
    pub fn dead_backend(
        &self,
        registration: &Obj,
        service: &ServiceReference,
    ) -> Option<DeadBackend> {
        self.context
            .serving(registration, service)
            .state(self)
            .dead()
    }
}
