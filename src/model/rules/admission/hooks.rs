//! The cluster's admission webhooks and policies, and which of them a request would meet.
//!
//! A *hook* is either of the two. Its rules *cover* a call on a type. A request *meets* it if the
//! names, the selectors and a policy's bindings also fit the particular object.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use serde_json::Value;

use super::callers::{KubernetesUser, value_for};
use super::matching::Match;
use super::parameters::Parameters;
use crate::api::{Fields, Json, Name, Obj, Object, Resource, Type};
use crate::causes::ApiCall;
use crate::change::marker;
use crate::model::rules::backend::BackendObjects;
use crate::model::{Context, Repair, Simulation};
use crate::snapshot::{Filter, NotAvailable, View};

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
        &[
            "/spec/matchConstraints",
            "/spec/matchConditions",
            "/spec/validations/*/expression",
            "/spec/variables",
        ],
    ),
    Fields::of(
        Type::POLICY_BINDING,
        &[
            "/spec/policyName",
            "/spec/validationActions",
            "/spec/matchResources",
        ],
    ),
    Fields::of(
        Type::MUTATING_POLICY,
        &[
            "/spec/matchConstraints",
            "/spec/matchConditions",
            "/spec/variables",
        ],
    ),
    Fields::of(
        Type::MUTATING_POLICY_BINDING,
        &["/spec/policyName", "/spec/matchResources"],
    ),
];

/// One webhook of a configuration, or a policy.
pub struct AdmissionHook {
    /// Its index in `Hooks::all`.
    pub number: usize,
    /// The webhook configuration, or the policy itself.
    pub configuration: Obj,
    pub name: Name,
    pub matches: Match,
    /// For a policy, the bindings through which it can stop a request.
    bindings: Option<Vec<Binding>>,
    service: ServiceReference,
    serving: OnceCell<Rc<BackendObjects>>,
    /// Whether it is a webhook without whose answer a request fails.
    pub fails_closed: bool,
    /// The UIDs of the objects that a bypass by this program lets through.
    bypassed: HashSet<Name>,
    /// The CEL of its `matchConditions`.
    pub conditions: Vec<String>,
    /// The CEL of a policy's `validations`.
    validations: Vec<String>,
    pub callers: Callers,
}

/// A policy's binding.
struct Binding {
    matches: Match,
    /// Set if the binding refuses requests while its parameters are missing.
    parameters: Option<Parameters>,
}

/// Whether a hook's CEL treats senders differently. If so, a dry run shows only how the user of
/// this program is treated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callers {
    /// It does not ask who sends the request.
    Alike,
    /// It reads `userInfo` or `authorizer`.
    Apart,
    /// It also names `system:` users, as a hook does that exempts Kubernetes' own controllers.
    Controllers,
}

impl Callers {
    fn of(spec: &Value) -> Self {
        let lists = ["/matchConditions", "/validations", "/variables"].map(|list| spec.list(list));
        let mentions = |word| {
            lists
                .into_iter()
                .flatten()
                .any(|entry| entry.text("/expression").contains(word))
        };
        match (
            mentions("userInfo") || mentions("authorizer"),
            mentions("system:"),
        ) {
            (false, _) => Self::Alike,
            (true, false) => Self::Apart,
            (true, true) => Self::Controllers,
        }
    }
}

/// The numbers of the hooks whose rules cover a call on a type.
type Coverage = HashMap<(Arc<Resource>, ApiCall), Rc<[usize]>>;

/// All the hooks in the cluster.
#[derive(Default)]
pub struct Hooks {
    pub all: Vec<AdmissionHook>,
    /// The types of hook that could not be listed.
    pub unseen: Vec<NotAvailable>,
    coverage: RefCell<Coverage>,
}

impl Hooks {
    pub fn read(view: &View<'_>) -> Self {
        let mut all = Vec::new();
        let mut unseen = Vec::new();
        let mut list = |kind| {
            let listing = view.list(kind, None, Filter::All);
            unseen.extend(listing.unseen);
            listing.items
        };
        for configuration in &Type::WEBHOOKS.map(&mut list).concat() {
            for entry in configuration.body().list("/webhooks") {
                all.push(AdmissionHook::webhook(all.len(), configuration, entry));
            }
        }
        for (kind, bound_by) in [
            (Type::MUTATING_POLICY, Type::MUTATING_POLICY_BINDING),
            (Type::POLICY, Type::POLICY_BINDING),
        ] {
            let policies = list(kind);
            let bindings = if policies.is_empty() {
                Vec::new()
            } else {
                list(bound_by)
            };
            for policy in &policies {
                all.push(AdmissionHook::policy(all.len(), policy, &bindings));
            }
        }
        Self {
            all,
            unseen,
            coverage: RefCell::default(),
        }
    }

    /// The hooks whose rules cover this call on some objects of the type.
    pub fn covering(
        &self,
        resource: &Arc<Resource>,
        call: ApiCall,
    ) -> impl Iterator<Item = &AdmissionHook> + use<'_> {
        let find = || {
            self.all
                .iter()
                .filter(|hook| hook.covers(resource, call))
                .map(|hook| hook.number)
                .collect()
        };
        let numbers = self
            .coverage
            .borrow_mut()
            .entry((resource.clone(), call))
            .or_insert_with(find)
            .clone();
        (0..numbers.len()).map(move |place| &self.all[numbers[place]])
    }

    /// The hooks that this call on this object meets. Mirrors `ShouldCallHook`, and `Matches` for a
    /// policy and its bindings.
    pub fn met_by<'h>(
        &'h self,
        context: &Context<'_>,
        object: &Object,
        call: ApiCall,
    ) -> impl Iterator<Item = &'h AdmissionHook> {
        self.covering(&object.resource, call).filter(move |hook| {
            hook.matches.names(object, call)
                && !hook.bypassed.contains(&object.uid)
                && hook.matches.selects(context, object, call)
                && (!hook.is_policy() || hook.bindings_of(context, object, call).next().is_some())
        })
    }
}

fn expressions<'v>(list: impl IntoIterator<Item = &'v Value>) -> Vec<String> {
    list.into_iter()
        .map(|entry| entry.text("/expression").to_owned())
        .collect()
}

impl AdmissionHook {
    fn webhook(number: usize, configuration: &Obj, entry: &Value) -> Self {
        let conditions = entry.list("/matchConditions").iter();
        Self {
            number,
            configuration: configuration.clone(),
            name: entry.text("/name").into(),
            matches: Match::read(entry, "/rules"),
            bindings: None,
            service: entry.typed("/clientConfig/service"),
            serving: OnceCell::new(),
            fails_closed: entry.text("/failurePolicy") != "Ignore",
            bypassed: marker::bypassed(entry).map(Name::from).collect(),
            conditions: expressions(
                conditions.filter(|condition| marker::bypass_expiry(condition).is_none()),
            ),
            validations: Vec::new(),
            callers: Callers::of(entry),
        }
    }

    fn policy(number: usize, policy: &Obj, bindings: &[Obj]) -> Self {
        let spec = policy.body().at("/spec");
        let own = bindings.iter().map(|binding| binding.body().at("/spec"));
        let enforcing = own
            .filter(|binding| binding.text("/policyName") == policy.name)
            .filter_map(|binding| {
                let parameters = Parameters::required(spec, binding);
                let denies = binding
                    .texts("/validationActions")
                    .any(|action| action == "Deny");
                (denies || policy.is(Type::MUTATING_POLICY)).then(|| Binding {
                    matches: Match::read(binding.at("/matchResources"), "/resourceRules"),
                    parameters,
                })
            });
        Self {
            number,
            configuration: policy.clone(),
            name: policy.name.clone(),
            matches: Match::read(spec.at("/matchConstraints"), "/resourceRules"),
            bindings: Some(enforcing.collect()),
            service: ServiceReference::default(),
            serving: OnceCell::new(),
            fails_closed: false,
            bypassed: HashSet::default(),
            conditions: expressions(spec.list("/matchConditions")),
            validations: expressions(spec.list("/validations")),
            callers: Callers::of(spec),
        }
    }

    pub fn is_policy(&self) -> bool {
        self.bindings.is_some()
    }

    pub fn mutates(&self) -> bool {
        self.configuration
            .is_any(&[Type::MUTATING_WEBHOOKS, Type::MUTATING_POLICY])
    }

    /// The Service and Pods that answer for this webhook.
    pub fn serving(&self, context: &Context<'_>) -> &BackendObjects {
        self.serving
            .get_or_init(|| context.serving(&self.configuration, &self.service))
    }

    fn covers(&self, resource: &Resource, call: ApiCall) -> bool {
        // So that a cluster can always be rescued, no webhook guards admission's types, and no
        // policy guards policies.
        let is_webhooks = Type::WEBHOOKS.iter().any(|kind| resource.is(*kind));
        let is_exempt = resource.group == Type::POLICY.group && !(self.is_policy() && is_webhooks);
        // A delete has no object for a policy to change.
        let is_idle = call.is_delete() && self.configuration.is(Type::MUTATING_POLICY);
        !is_exempt && !is_idle && self.matches.covers(resource, call)
    }

    /// The policy's bindings that apply to this request.
    fn bindings_of(
        &self,
        context: &Context<'_>,
        object: &Object,
        call: ApiCall,
    ) -> impl Iterator<Item = &Binding> {
        self.bindings
            .iter()
            .flatten()
            .filter(move |Binding { matches, .. }| {
                (matches.rules.is_empty() || matches.lists(object, call))
                    && matches.selects(context, object, call)
            })
    }

    /// The parameters without which this policy refuses the request.
    pub fn parameters(
        &self,
        context: &Context<'_>,
        object: &Object,
        call: ApiCall,
    ) -> impl Iterator<Item = &Parameters> {
        self.bindings_of(context, object, call)
            .filter_map(|binding| binding.parameters.as_ref())
    }

    /// Whether the server looks up the object's namespace for a hook that covers the request: for a
    /// `namespaceSelector`, or for the `namespaceObject` that a policy's CEL is given.
    pub fn reads_namespace(&self, context: &Context<'_>, object: &Object, call: ApiCall) -> bool {
        if !self.matches.names(object, call) || !self.matches.selects_object(object, call) {
            return false;
        }
        if self.is_policy() {
            self.matches.selects(context, object, call)
                && self.bindings_of(context, object, call).next().is_some()
        } else {
            !self.matches.namespaces.is_empty()
        }
    }

    /// Whether the hook's CEL is known to let these users through.
    pub fn spares(&self, users: &[KubernetesUser]) -> bool {
        let passes = |validation: &String| value_for(users, validation) == Some(true);
        let is_false = |condition: &String| value_for(users, condition) == Some(false);
        let is_skipped = || self.conditions.iter().any(is_false);
        let is_passed = || !self.validations.is_empty() && self.validations.iter().all(passes);
        self.callers != Callers::Alike && (is_skipped() || is_passed())
    }

    /// Whether the hook's CEL is known to refuse these users.
    pub fn refuses(&self, users: &[KubernetesUser]) -> bool {
        self.validations
            .iter()
            .any(|validation| value_for(users, validation) == Some(false))
            && self
                .conditions
                .iter()
                .all(|condition| value_for(users, condition) == Some(true))
    }

    /// Whether the simulation has deleted the hook, bypassed it for this object, or started its
    /// backend again. A dry run then says nothing about it.
    pub fn is_out_of_the_way(&self, simulation: &Simulation<'_>, object: &Object) -> bool {
        let bypass = || {
            Repair::Bypassed(
                self.configuration.clone(),
                self.name.clone(),
                object.uid.clone(),
            )
        };
        simulation.is_gone(&self.configuration)
            || (simulation.has_repairs()
                && (simulation.has(&bypass())
                    || self.serving(simulation.context).is_restarted(simulation)))
    }
}
