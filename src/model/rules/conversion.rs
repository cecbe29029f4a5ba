//! Conversion webhooks. An object that cannot be converted can be neither deleted nor updated, in any version.

use crate::api::{Depth, Discovery, Fields, Json, Obj, Object, Resource, Type};
use crate::causes::{Cause, Code, Level, Remedy};
use crate::change::{Change, Command};
use crate::model::{Backend, Simulation, VerdictBuilder};
use crate::snapshot::{Failure, Filter, Query, Want};

pub const FIELDS: &[Fields] = &[Fields::of(
    Type::CRD,
    &[
        "/spec/group",
        "/spec/names",
        "/spec/scope",
        "/spec/versions/*/name",
        "/spec/versions/*/served",
        "/spec/versions/*/storage",
        "/spec/conversion/strategy",
        "/spec/conversion/webhook/clientConfig/service",
        "/status/conditions",
        "/status/storedVersions",
    ],
)];

const SERVICE: &str = "/spec/conversion/webhook/clientConfig/service";

pub fn may_be_converted(discovery: &Discovery, resource: &Resource) -> bool {
    !resource.is_built_in() && discovery.versions_of(resource).count() > 1
}

pub fn check(verdict: &mut VerdictBuilder<'_>, object: &Obj) {
    let (simulation, view) = (verdict.simulation, verdict.simulation.context.view);
    if !may_be_converted(view.discovery(), &object.resource) {
        return;
    }
    let Some(preferred) = view.discovery().by_plural(&object.resource.group, &object.resource.plural) else { return };
    let definition = view.get(Type::CRD, None, &preferred.qualified()).ok().flatten();
    let is_dead = |simulation: &Simulation<'_>| {
        definition.as_ref().is_some_and(|definition| dead_converter(simulation, definition).is_some())
    };
    // The server's cache keeps what it converted while the converter lived, so only a consistent read is a test.
    let is_by_url = definition
        .as_ref()
        .is_none_or(|definition| is_converted_by_webhook(definition) && definition.body().at(SERVICE).is_null());
    if *preferred != object.resource || is_dead(simulation) || is_by_url {
        let query = Query::new(preferred, object.namespace(), Filter::Name(object.name.clone()));
        if let (_, Some(failure)) = view.query_any_version(&query, Depth::Metadata, Want::Coverage) {
            return verdict.blame(cause(simulation, preferred, Some(&failure)));
        }
    }
    // It could be read, so the converter works now or is not needed. The deletion may still take it away.
    let mut stored = definition.iter().flat_map(|definition| definition.body().texts("/status/storedVersions"));
    if stored.any(|version| version != preferred.version)
        && is_dead(simulation)
        && !is_dead(&Simulation::present(simulation.context))
    {
        verdict.blame(cause(simulation, preferred, None).likely());
    }
}

fn is_converted_by_webhook(definition: &Object) -> bool {
    definition.body().text("/spec/conversion/strategy") == "Webhook"
}

/// What is wrong with a CRD's converter, if it has one.
pub fn dead_converter(simulation: &Simulation<'_>, definition: &Object) -> Option<String> {
    is_converted_by_webhook(definition).then(|| Backend::of(simulation, definition.body().at(SERVICE)).trouble())?
}

pub fn cause(simulation: &Simulation<'_>, resource: &Resource, failure: Option<&Failure>) -> Cause {
    let name = resource.qualified();
    let definition = simulation.context.view.get(Type::CRD, None, &name).ok().flatten().unwrap_or_else(|| {
        Object::named(
            &Resource::guessed("apiextensions.k8s.io/v1", "CustomResourceDefinition", false).into(),
            None,
            &name,
        )
        .into()
    });
    let remedy = if simulation.is_deleting(&definition) {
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
        dead_converter(simulation, &definition)
            .or_else(|| failure.map(|failure| format!("the server says: {failure}"))),
    )
    .remedy(remedy)
}
