//! Which webhooks and policies a request would meet, by their rules and selectors.

use std::collections::HashSet;

use serde_json::Value;

use crate::api::{Fields, Json, Labels, Name, Obj, Object, Resource, Selector, Type};
use crate::change::marker;
use crate::model::Context;
use crate::snapshot::{Filter, Unseen};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    pub verb: &'static str,
    pub subresource: &'static str,
}

const WEBHOOK: &[&str] = &[
    "/webhooks/*/name",
    "/webhooks/*/clientConfig/service",
    "/webhooks/*/rules",
    "/webhooks/*/failurePolicy",
    "/webhooks/*/matchPolicy",
    "/webhooks/*/namespaceSelector",
    "/webhooks/*/objectSelector",
    "/webhooks/*/matchConditions",
];

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::VALIDATING_WEBHOOKS, WEBHOOK),
    Fields::of(Type::MUTATING_WEBHOOKS, WEBHOOK),
    Fields::of(
        Type::POLICY,
        &["/spec/matchConstraints", "/spec/matchConditions", "/spec/validations/*/expression", "/spec/variables"],
    ),
    Fields::of(Type::POLICY_BINDING, &["/spec/policyName", "/spec/validationActions", "/spec/matchResources"]),
];

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub const DELETE: Operation = Operation { verb: "DELETE", subresource: "" };
pub const UPDATE: Operation = Operation { verb: "UPDATE", subresource: "" };

/// One webhook of a configuration, or a policy that some binding enforces.
pub struct Hook {
    pub configuration: Obj,
    pub name: Name,
    /// A webhook's entry, or a policy's `matchConstraints`.
    pub spec: Value,
    /// A policy's bindings' `matchResources`.
    bindings: Vec<Value>,
    bypassed: HashSet<Name>,
    /// Whether it has CEL conditions, which only the server can evaluate.
    pub conditional: bool,
    pub callers: Callers,
}

/// Whether its CEL tells callers apart, in which case a dry run shows only how this caller fares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callers {
    Alike,
    Apart,
    /// It names `system:` users, as one does that exempts Kubernetes' own controllers.
    Controllers,
}

impl Callers {
    fn of(spec: &Value) -> Self {
        let lists = ["/matchConditions", "/validations", "/variables"].map(|list| spec.list(list));
        let expressions = || lists.into_iter().flatten().map(|entry| entry.text("/expression"));
        match () {
            () if !expressions().any(|cel| cel.contains("userInfo") || cel.contains("authorizer")) => Self::Alike,
            () if expressions().any(|cel| cel.contains("system:")) => Self::Controllers,
            () => Self::Apart,
        }
    }
}

#[derive(Default)]
pub struct Hooks {
    pub all: Vec<Hook>,
    pub unseen: Vec<Unseen>,
}

impl Hooks {
    pub fn read(context: &Context<'_>) -> Self {
        let mut hooks = Self::default();
        let mut list = |kind| {
            let listing = context.view.list(kind, None, Filter::All);
            hooks.unseen.extend(listing.unseen);
            listing.items
        };
        let (configurations, policies) = (Type::WEBHOOKS.map(&mut list).concat(), list(Type::POLICY));
        let bindings = if policies.is_empty() { Vec::new() } else { list(Type::POLICY_BINDING) };
        for configuration in &configurations {
            hooks.all.extend(configuration.body().list("/webhooks").iter().map(|webhook| Hook {
                configuration: configuration.clone(),
                name: webhook.text("/name").into(),
                spec: webhook.clone(),
                bindings: vec![Value::Null],
                callers: Callers::of(webhook),
                bypassed: marker::bypassed(webhook).map(Name::from).collect(),
                conditional:
                    webhook.list("/matchConditions").iter().any(|condition| marker::bypass_expiry(condition).is_none()),
            }));
        }
        for policy in policies {
            let enforcing = bindings.iter().map(|binding| binding.body().at("/spec")).filter(|binding| {
                binding.text("/policyName") == policy.name
                    && binding.texts("/validationActions").any(|action| action == "Deny")
            });
            hooks.all.push(Hook {
                name: policy.name.clone(),
                spec: policy.body().at("/spec/matchConstraints").clone(),
                bindings: enforcing.map(|binding| binding.at("/matchResources").clone()).collect(),
                bypassed: HashSet::new(),
                conditional: true,
                callers: Callers::of(policy.body().at("/spec")),
                configuration: policy,
            });
        }
        hooks
    }
}

impl Hook {
    pub fn is_policy(&self) -> bool {
        self.configuration.is(Type::POLICY)
    }

    pub fn fails_closed(&self) -> bool {
        !self.is_policy() && self.spec.text("/failurePolicy") != "Ignore"
    }

    pub fn service(&self) -> &Value {
        self.spec.at("/clientConfig/service")
    }

    pub fn rules(&self) -> &[Value] {
        self.spec.list(if self.is_policy() { "/resourceRules" } else { "/rules" })
    }

    pub fn covers(&self, resource: &Resource, operation: Operation) -> bool {
        self.rules().iter().any(|rule| rule_matches(rule, &self.spec, resource, operation))
    }

    pub fn meets(&self, context: &Context<'_>, object: &Object, operation: Operation) -> bool {
        // Admission never guards its own configuration, so that a cluster can always be rescued.
        if object.resource.group == Type::POLICY.group || self.bypassed.contains(&object.uid) {
            return false;
        }
        let any_rule = |scope: &Value, rules: &[Value]| {
            rules.iter().any(|rule| {
                let names = rule.list("/resourceNames");
                rule_matches(rule, scope, &object.resource, operation)
                    && (names.is_empty() || names.iter().any(|name| name == object.name.as_str()))
            })
        };
        let admits =
            |scope: &Value| !any_rule(scope, scope.list("/excludeResourceRules")) && selects(context, scope, object);
        let bound = |binding: &Value| {
            let rules = binding.list("/resourceRules");
            (rules.is_empty() || any_rule(binding, rules)) && admits(binding)
        };
        any_rule(&self.spec, self.rules()) && admits(&self.spec) && self.bindings.iter().any(bound)
    }
}

fn rule_matches(rule: &Value, scope: &Value, resource: &Resource, operation: Operation) -> bool {
    let lists = |pointer, wanted: &str| rule.texts(pointer).any(|listed| listed == "*" || listed == wanted);
    let names_resource = rule.texts("/resources").any(|listed| {
        let (name, subresource) = listed.split_once('/').unwrap_or((listed, ""));
        (name == "*" || name == resource.plural) && (subresource == "*" || subresource == operation.subresource)
    });
    names_resource
        && lists("/operations", operation.verb)
        && lists("/apiGroups", &resource.group)
        && (scope.text("/matchPolicy") != "Exact" || lists("/apiVersions", &resource.version))
        && rule.text("/scope") != if resource.namespaced { "Cluster" } else { "Namespaced" }
}

fn selects(context: &Context<'_>, scope: &Value, object: &Object) -> bool {
    let namespaces = Selector::from_json(scope.at("/namespaceSelector"));
    let in_namespace = namespaces.is_empty()
        || match object.namespace().map(|name| (name, context.namespace(name))) {
            _ if object.is(Type::NAMESPACE) => namespaces.matches(&object.labels),
            Some((_, Ok(Some(namespace)))) => namespaces.matches(&namespace.labels),
            // One that is absent or unreadable has this label for certain. Made anew for a ghost, it has no other.
            Some((name, Ok(None))) => namespaces.matches(&Labels::new([(NAME_LABEL, name)])),
            Some((name, Err(_))) => namespaces.may_match(NAME_LABEL, name),
            None => true,
        };
    in_namespace && Selector::from_json(scope.at("/objectSelector")).matches(&object.labels)
}
