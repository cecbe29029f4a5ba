//! The parameters of an admission policy, such as a ConfigMap that its binding names.
//!
//! With `parameterNotFoundAction: Deny`, the policy refuses every request that it matches once the
//! parameters are gone. So a Namespace that contains them can block its own deletion.

use serde_json::Value;

use crate::api::{Depth, Field, Fields, Json, Name, Obj, Object, Selector, Type};
use crate::model::Context;
use crate::snapshot::{Filter, Query, Seen, Want};

const POLICY: &[&str] = &["/spec/paramKind", "/spec/failurePolicy"];
const BINDING: &[&str] = &["/spec/paramRef"];

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::POLICY, POLICY),
    Fields::of(Type::MUTATING_POLICY, POLICY),
    Fields::of(Type::POLICY_BINDING, BINDING),
    Fields::of(Type::MUTATING_POLICY_BINDING, BINDING),
];

/// Where a binding finds its parameters.
pub struct Parameters {
    api_version: Name,
    kind: Name,
    /// `None` is the namespace of the request.
    namespace: Option<Name>,
    filter: Filter,
}

impl Parameters {
    /// `None` if a request passes without them. `policy` and `binding` are the two specs.
    pub fn required(policy: &Value, binding: &Value) -> Option<Self> {
        let reference = binding.at("/paramRef");
        let denies = reference.text("/parameterNotFoundAction") == "Deny"
            && policy.text("/failurePolicy") != "Ignore";
        let by_labels = || Filter::Labels(Selector::from_json(reference.at("/selector")));
        Some(Self {
            kind: policy
                .some_text("/paramKind/kind")
                .filter(|_| denies)?
                .into(),
            api_version: policy.text("/paramKind/apiVersion").into(),
            namespace: reference.some_text("/namespace").map(Name::from),
            filter: reference
                .some_text("/name")
                .map_or_else(by_labels, |name| Filter::Name(name.into())),
        })
    }

    /// Fails with a gap if a saved snapshot did not keep the fields that name a policy's
    /// parameters.
    pub fn are_kept(context: &Context<'_>, policy: &Object) -> Seen<()> {
        let declared = FIELDS.iter().flat_map(|fields| fields.each());
        context.view.require(
            policy,
            declared
                .filter(|Field { of, .. }| of.includes(policy))
                .map(|field| field.path),
        )
    }

    /// The parameter objects for a request on this object. Mirrors `CollectParams`.
    pub fn of(&self, context: &Context<'_>, object: &Object) -> Seen<Vec<Obj>> {
        let namespace = self.namespace.as_deref().or(object.namespace());
        let resource = context
            .view
            .discovery()
            .by_kind(&self.api_version, &self.kind);
        let Some(resource) =
            resource.filter(|resource| !resource.namespaced || namespace.is_some())
        else {
            return Ok(Vec::new());
        };
        let query = Query::new(resource, namespace, self.filter.clone());
        context
            .view
            .query_any_version(&query, Depth::Cached, Want::Objects)
            .0
            .complete()
    }
}
