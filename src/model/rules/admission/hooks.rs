//! The cluster's webhooks and policies, and which of them a request would meet.

use std::collections::HashSet;

use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use serde_json::Value;

use super::matching::Match;
use crate::api::{Fields, Json, Name, Obj, Object, Type};
use crate::causes::Call;
use crate::change::marker;
use crate::model::{Context, Repair, Simulation};
use crate::snapshot::{Filter, Unseen, View};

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

/// One webhook of a configuration, or a policy.
pub struct Hook {
    pub configuration: Obj,
    pub name: Name,
    pub matches: Match,
    /// For a policy, the bindings that enforce it.
    bindings: Option<Vec<Match>>,
    pub service: ServiceReference,
    /// Whether it is a webhook without whose answer a request fails.
    pub fails_closed: bool,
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
        let mentions = |word| lists.into_iter().flatten().any(|entry| entry.text("/expression").contains(word));
        match (mentions("userInfo") || mentions("authorizer"), mentions("system:")) {
            (false, _) => Self::Alike,
            (true, false) => Self::Apart,
            (true, true) => Self::Controllers,
        }
    }
}

#[derive(Default)]
pub struct Hooks {
    pub all: Vec<Hook>,
    pub unseen: Vec<Unseen>,
}

impl Hooks {
    pub fn read(view: &View<'_>) -> Self {
        let mut hooks = Self::default();
        let mut list = |kind| {
            let listing = view.list(kind, None, Filter::All);
            hooks.unseen.extend(listing.unseen);
            listing.items
        };
        let (configurations, policies) = (Type::WEBHOOKS.map(&mut list).concat(), list(Type::POLICY));
        let bindings = if policies.is_empty() { Vec::new() } else { list(Type::POLICY_BINDING) };
        for configuration in &configurations {
            hooks
                .all
                .extend(configuration.body().list("/webhooks").iter().map(|entry| Hook::webhook(configuration, entry)));
        }
        hooks.all.extend(policies.iter().map(|policy| Hook::policy(policy, &bindings)));
        hooks
    }
}

impl Hook {
    fn webhook(configuration: &Obj, entry: &Value) -> Self {
        Self {
            configuration: configuration.clone(),
            name: entry.text("/name").into(),
            matches: Match::read(entry, "/rules"),
            bindings: None,
            service: entry.typed("/clientConfig/service"),
            fails_closed: entry.text("/failurePolicy") != "Ignore",
            bypassed: marker::bypassed(entry).map(Name::from).collect(),
            conditional: entry
                .list("/matchConditions")
                .iter()
                .any(|condition| marker::bypass_expiry(condition).is_none()),
            callers: Callers::of(entry),
        }
    }

    fn policy(policy: &Obj, bindings: &[Obj]) -> Self {
        let enforcing = bindings.iter().map(|binding| binding.body().at("/spec")).filter(|binding| {
            binding.text("/policyName") == policy.name
                && binding.texts("/validationActions").any(|action| action == "Deny")
        });
        Self {
            configuration: policy.clone(),
            name: policy.name.clone(),
            matches: Match::read(policy.body().at("/spec/matchConstraints"), "/resourceRules"),
            bindings: Some(
                enforcing.map(|binding| Match::read(binding.at("/matchResources"), "/resourceRules")).collect(),
            ),
            service: ServiceReference::default(),
            fails_closed: false,
            bypassed: HashSet::new(),
            conditional: true,
            callers: Callers::of(policy.body().at("/spec")),
        }
    }

    pub fn is_policy(&self) -> bool {
        self.bindings.is_some()
    }

    /// Mirrors `ShouldCallHook`, and `Matches` for a policy and its bindings.
    pub fn meets(&self, context: &Context<'_>, object: &Object, call: Call) -> bool {
        // So that a cluster can always be rescued, no webhook guards admission's types, and no policy guards policies.
        let is_exempt =
            object.resource.group == Type::POLICY.group && !(self.is_policy() && object.is_any(&Type::WEBHOOKS));
        let binds = |binding: &Match| {
            (binding.rules.is_empty() || binding.lists(object, call)) && binding.selects(context, object, call)
        };
        !is_exempt
            && self.matches.lists(object, call)
            && !self.bypassed.contains(&object.uid)
            && self.matches.selects(context, object, call)
            && self.bindings.as_ref().is_none_or(|bindings| bindings.iter().any(binds))
    }

    /// Whether the simulation has deleted it, or lets this object past it.
    pub fn is_out_of_the_way(&self, simulation: &Simulation<'_>, object: &Object) -> bool {
        simulation.is_gone(&self.configuration)
            || simulation.has(&Repair::Bypassed(self.configuration.clone(), self.name.clone(), object.uid.clone()))
    }
}
