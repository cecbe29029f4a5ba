//! Finds the *registrations* whose backend a teardown deletes. A registration is a webhook
//! configuration or an APIService: it tells the API server to call a Service.
//!
//! A namespace that contains the Service of an aggregated API can never finish deleting while that
//! API is registered, because the namespace controller must list every type. A webhook without a
//! backend can reject requests. So `order` deletes a registration just before its backend. In the
//! shop example (see `mod.rs`), the webhook configuration goes just before `ns/shop`.

use crate::analysis::Impact;
use crate::api::{Json, Obj, Selector, Type};
use crate::snapshot::{Filter, View};

/// A webhook configuration or an APIService whose backend is deleted.
pub struct Registration {
    pub object: Obj,
    /// The Services that it calls, and the Pods behind them.
    pub backend: Vec<Obj>,
}

/// The registrations that call only Services which are sure to be deleted. That leaves out a
/// configuration that also has a webhook elsewhere, since that webhook would go on working.
pub fn losing_their_backend(view: &View<'_>, impact: &Impact) -> Vec<Registration> {
    let deleted_services: Vec<&Obj> = impact
        .objects()
        .filter(|object| object.is(Type::SERVICE) && impact.is_sure(object))
        .collect();
    if deleted_services.is_empty() {
        return Vec::new();
    }
    let registration = |object: Obj| {
        let backend = backend_among(view, &object, &deleted_services)?;
        (!backend.is_empty() && object.deletion.is_none())
            .then_some(Registration { object, backend })
    };
    Type::WEBHOOKS
        .into_iter()
        .chain([Type::API_SERVICE])
        .flat_map(|kind| view.list(kind, None, Filter::All).items)
        .filter_map(registration)
        .collect()
}

/// The Services that a registration calls, and their Pods. `None` if it calls anything that is not
/// among `services`, or if one of its Services cannot be read.
fn backend_among(view: &View<'_>, registration: &Obj, services: &[&Obj]) -> Option<Vec<Obj>> {
    let body = registration.body();
    let mut references: Vec<_> = body
        .list("/webhooks")
        .iter()
        .map(|webhook| webhook.at("/clientConfig/service"))
        .collect();
    if registration.is(Type::API_SERVICE) {
        references.push(body.at("/spec/service"));
    }
    let mut backend = Vec::new();
    for reference in references {
        let namespace = reference.some_text("/namespace")?;
        let service = services.iter().find(|service| {
            service.name == reference.text("/name") && service.namespace() == Some(namespace)
        })?;
        let service = view.whole(service).ok()?;
        let selector = Selector::from_map(service.body().at("/spec/selector"));
        if !selector.is_empty() {
            let pods = view.list(Type::POD, Some(namespace), Filter::Labels(selector));
            backend.extend(pods.items);
        }
        backend.push(service);
    }
    Some(backend)
}
