//! Conversion webhooks. An object that cannot be converted can be neither deleted nor updated, in any version.

use super::rule::Ruling;
use super::{Backend, World};
use crate::cause::{Cause, Change, Code, Command, Level, Remedy};
use crate::discovery::{Discovery, Resource, Type};
use crate::object::{Depth, Json, Obj, Object};
use crate::snapshot::{Failure, Filter, Query, Want};

const SERVICE: &str = "/spec/conversion/webhook/clientConfig/service";

pub fn may_be_converted(discovery: &Discovery, resource: &Resource) -> bool {
    !resource.is_built_in() && discovery.versions_of(resource).count() > 1
}

pub fn check(ruling: &mut Ruling<'_>, object: &Obj) {
    let (world, view) = (ruling.world, ruling.world.facts.view);
    if !may_be_converted(view.discovery(), &object.resource) {
        return;
    }
    let Some(preferred) = view.discovery().by_plural(&object.resource.group, &object.resource.plural) else { return };
    if *preferred != object.resource {
        let query = Query::new(preferred, object.namespace(), Filter::Name(object.name.clone()));
        if let (_, Some(failure)) = view.query_any_version(&query, Depth::Cached, Want::Coverage) {
            return ruling.blame(cause(world, preferred, Some(&failure)));
        }
    }
    // It could be read, so the converter works now or is not needed. The deletion may still take it away.
    if let Ok(Some(definition)) = view.get(Type::CRD, None, &preferred.qualified())
        && definition.body().texts("/status/storedVersions").any(|stored| stored != preferred.version)
        && dead_converter(world, &definition).is_some()
        && dead_converter(&World::present(world.facts), &definition).is_none()
    {
        ruling.blame(cause(world, preferred, None).likely());
    }
}

/// What is wrong with a CRD's converter, if it has one.
pub fn dead_converter(world: &World<'_>, definition: &Object) -> Option<String> {
    (definition.body().text("/spec/conversion/strategy") == "Webhook")
        .then(|| Backend::of(world, definition.body().at(SERVICE)).trouble())?
}

pub fn cause(world: &World<'_>, resource: &Resource, failure: Option<&Failure>) -> Cause {
    let name = resource.qualified();
    let definition = world.facts.view.get(Type::CRD, None, &name).ok().flatten().unwrap_or_else(|| {
        Object::named(
            &Resource::guessed("apiextensions.k8s.io/v1", "CustomResourceDefinition", false).into(),
            None,
            &name,
        )
        .into()
    });
    let remedy = if world.is_deleting(&definition) {
        Remedy::new(
            Level::Force,
            "turn conversion off, as all instances are being deleted",
            vec![Change::DisableConversion.to(&definition)],
        )
        .losing("controllers see the remaining instances unconverted")
    } else {
        let look = Command::on("get", &definition, &["-o", "jsonpath={.spec.conversion.webhook.clientConfig.service}"]);
        Remedy::manual("bring the converter back; turning conversion off would put every other instance at risk", look)
    };
    Cause::new(
        Code::ConversionWebhookUnreachable,
        &definition,
        format!("the conversion webhook of {name} does not answer"),
    )
    .because_of(
        dead_converter(world, &definition).or_else(|| failure.map(|failure| format!("the server says: {failure}"))),
    )
    .remedy(remedy)
}
