//! Whether a request matches the rules and selectors of a webhook, a policy or a policy's binding.
//! All three have much the same fields, so one type reads them.

use k8s_openapi::api::admissionregistration::v1::NamedRuleWithOperations;
use serde_json::Value;

use crate::api::{Json, Labels, Object, Resource, Selector, Type};
use crate::causes::ApiCall;
use crate::model::Context;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The rules and selectors of one webhook, policy or binding.
pub struct Match {
    pub rules: Vec<NamedRuleWithOperations>,
    excluded: Vec<NamedRuleWithOperations>,
    /// Whether `matchPolicy` is `Exact`, so that a rule must list the request's API version.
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

    /// Whether some rule covers this call on this type, whatever the object's name and labels.
    pub fn covers(&self, resource: &Resource, call: ApiCall) -> bool {
        self.rules
            .iter()
            .any(|rule| self.rule_covers(rule, resource, call))
    }

    /// Whether some rule covers this call on this object, including its `resourceNames`.
    pub fn lists(&self, object: &Object, call: ApiCall) -> bool {
        self.any_names(&self.rules, object, call)
    }

    /// As `lists`, but faster, for an object whose type is known to be covered.
    pub fn names(&self, object: &Object, call: ApiCall) -> bool {
        self.rules.iter().all(|rule| rule.resource_names.is_none()) || self.lists(object, call)
    }

    /// Whether the `objectSelector` selects the object, and no `excludeResourceRules` excludes it.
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
            // The Namespace is missing. One that a fix creates again has this label and no other.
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
        let operation = if call.is_delete() { "DELETE" } else { "UPDATE" };
        let other_scope = if resource.namespaced {
            "Cluster"
        } else {
            "Namespaced"
        };
        lists(&rule.api_groups, &resource.group)
            && lists(&rule.operations, operation)
            && rule.resources.iter().flatten().any(names_resource)
            && (!self.is_exact || lists(&rule.api_versions, &resource.version))
            && rule.scope.as_deref() != Some(other_scope)
    }
}
