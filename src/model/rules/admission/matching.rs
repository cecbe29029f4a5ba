//! Whether a request meets the rules and selectors of a webhook, a policy or a policy's binding.

use k8s_openapi::api::admissionregistration::v1::NamedRuleWithOperations;
use serde_json::Value;

use crate::api::{Json, Labels, Object, Resource, Selector, Type};
use crate::causes::ApiCall;
use crate::model::Context;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub struct Match {
    pub rules: Vec<NamedRuleWithOperations>,
    excluded: Vec<NamedRuleWithOperations>,
    is_exact: bool,
    pub namespaces: Selector,
    objects: Selector,
}

impl Match {
    /// `rules` points to the list of rules, which a webhook and a policy name differently.
    pub fn read(spec: &Value, rules: &str) -> Self {
        Self {
            rules: spec.typed(rules),
            excluded: spec.typed("/excludeResourceRules"),
            is_exact: spec.text("/matchPolicy") == "Exact",
            namespaces: Selector::from_json(spec.at("/namespaceSelector")),
            objects: Selector::from_json(spec.at("/objectSelector")),
        }
    }

    pub fn covers(&self, resource: &Resource, call: ApiCall) -> bool {
        self.rules
            .iter()
            .any(|rule| self.rule_covers(rule, resource, call))
    }

    pub fn lists(&self, object: &Object, call: ApiCall) -> bool {
        self.any_names(&self.rules, object, call)
    }

    /// As `lists`, for an object whose type it is known to cover.
    pub fn names(&self, object: &Object, call: ApiCall) -> bool {
        self.rules.iter().all(|rule| rule.resource_names.is_none()) || self.lists(object, call)
    }

    pub fn selects_object(&self, object: &Object, call: ApiCall) -> bool {
        !self.any_names(&self.excluded, object, call) && self.objects.matches(&object.labels)
    }

    /// Mirrors `MatchNamespaceSelector` and `MatchObjectSelector`.
    pub fn selects(&self, context: &Context<'_>, object: &Object, call: ApiCall) -> bool {
        let in_namespace = || match object
            .namespace()
            .map(|name| (name, context.namespace(name)))
        {
            _ if object.is(Type::NAMESPACE) => self.namespaces.matches(&object.labels),
            Some((_, Ok(Some(namespace)))) => self.namespaces.matches(&namespace.labels),
            // A namespace that is made anew for a ghost has this label and no other.
            Some((name, Ok(None))) => self.namespaces.matches(&Labels::new([(NAME_LABEL, name)])),
            Some((name, Err(_))) => self.namespaces.may_match(NAME_LABEL, name),
            None => true,
        };
        self.selects_object(object, call) && (self.namespaces.is_empty() || in_namespace())
    }

    fn any_names(&self, rules: &[NamedRuleWithOperations], object: &Object, call: ApiCall) -> bool {
        rules.iter().any(|rule| {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            self.rule_covers(rule, &object.resource, call)
                && (names.is_empty() || names.iter().any(|name| *name == object.name))
        })
    }

    /// Mirrors `rules.Matcher`.
    fn rule_covers(
        &self,
        rule: &NamedRuleWithOperations,
        resource: &Resource,
        call: ApiCall,
    ) -> bool {
        let lists = |list: &Option<Vec<String>>, wanted: &str| {
            list.iter()
                .flatten()
                .any(|listed| listed == "*" || listed == wanted)
        };
        let names_resource = |listed: &String| {
            let (name, subresource) = listed.split_once('/').unwrap_or((listed, ""));
            (name == "*" || name == resource.plural)
                && (subresource == "*" || subresource == call.subresource())
        };
        lists(&rule.api_groups, &resource.group)
            && lists(
                &rule.operations,
                if call.is_delete() { "DELETE" } else { "UPDATE" },
            )
            && rule.resources.iter().flatten().any(names_resource)
            && (!self.is_exact || lists(&rule.api_versions, &resource.version))
            && rule.scope.as_deref()
                != Some(if resource.namespaced {
                    "Cluster"
                } else {
                    "Namespaced"
                })
    }
}
