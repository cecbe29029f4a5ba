//! Webhook configurations and APIServices whose backend a deletion takes.
//!
//! A namespace that holds the Service of an aggregated API can never go while that API is
//! registered, because the namespace controller must list every type. So the APIService is deleted
//! just before the namespace.

use crate::analysis::Impact;
use crate::api::{Json, Obj, Selector, Type};
use crate::snapshot::{Filter, View};

pub struct Registration {
    pub object: Obj,
    /// The Services that go, and the Pods behind them.
    pub backend: Vec<Obj>,
}

/// Leaves out a configuration that also has a webhook elsewhere, since that one would go on
/// working.
pub fn losing_their_backend(view: &View<'_>, impact: &Impact) -> Vec<Registration> {
    let services: Vec<&Obj> = impact
        .objects()
        .filter(|it| it.is(Type::SERVICE) && impact.is_sure(it))
        .collect();
    if services.is_empty() {
        return Vec::new();
    }
    let registration = |object: Obj| {
        let webhooks = object
            .body()
            .list("/webhooks")
            .iter()
            .map(|webhook| webhook.at("/clientConfig/service"));
        let mut backend = Vec::new();
        for named in webhooks.chain(
            object
                .is(Type::API_SERVICE)
                .then(|| object.body().at("/spec/service")),
        ) {
            let namespace = named.some_text("/namespace")?;
            let is_it = |other: &&Obj| {
                other.name == named.text("/name") && other.namespace() == Some(namespace)
            };
            let service = view.whole(services.iter().copied().find(is_it)?).ok()?;
            let selector = Some(Selector::from_map(service.body().at("/spec/selector")))
                .filter(|selector| !selector.is_empty());
            backend.extend(selector.into_iter().flat_map(|selector| {
                view.list(Type::POD, Some(namespace), Filter::Labels(selector))
                    .items
            }));
            backend.push(service);
        }
        (!backend.is_empty() && object.deletion.is_none())
            .then_some(Registration { object, backend })
    };
    let registered = Type::WEBHOOKS
        .into_iter()
        .chain([Type::API_SERVICE])
        .flat_map(|kind| view.list(kind, None, Filter::All).items);
    registered.filter_map(registration).collect()
}
