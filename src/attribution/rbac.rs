//! Works out from roles and bindings who may write which types.
//!
//! The question is what a right says about its owner, and not only whether the API server would
//! allow a request. A rule that names `db.acme.example` suggests that its subject looks after
//! Databases. Being cluster-admin allows the same writes, but does not make a workload the
//! controller. `Access` keeps the two apart.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::rbac::v1::{self, PolicyRule};
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Json, Name, Obj, Resource, Selector, Type, is_built_in_group};
use crate::snapshot::{Filter, NotAvailable, View};

/// Whom a binding applies to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// One ServiceAccount.
    Account { namespace: Name, name: Name },
    /// The group of all ServiceAccounts in this namespace.
    AccountsIn(Name),
    /// The group of all ServiceAccounts, or of all authenticated users.
    Everyone,
    /// Any other user or group. A controller outside the cluster would be one.
    External { name: Name, is_user: bool },
}

/// One role, bound to one subject.
pub struct Grant {
    pub subject: Subject,
    pub binding: Obj,
    pub role: Obj,
    rules: Rc<[PolicyRule]>,
}

/// All the grants that could be read, indexed for the search.
#[derive(Default)]
pub struct Rbac {
    by_subject: HashMap<Subject, Vec<Rc<Grant>>>,
    /// By the binding's namespace. ClusterRoleBindings are under `None`.
    by_namespace: HashMap<Option<Name>, Vec<Rc<Grant>>>,
    /// For each custom API group, the subjects whose rules name that group.
    pub by_group: HashMap<Name, HashSet<Subject>>,
    /// The roles for which no binding was seen.
    pub unbound: Vec<(Obj, Vec<PolicyRule>)>,
    /// Why some roles or bindings may be missing here.
    pub unseen: Vec<NotAvailable>,
}

impl Rbac {
    /// Reads the roles and bindings of the whole cluster. For a user who may not list those
    /// everywhere, `namespace` confines Roles and RoleBindings to that namespace.
    pub fn read(view: &View<'_>, namespace: Option<&str>) -> Self {
        let mut rbac = Self::default();
        let mut list = |kind| {
            let listing = view.list(kind, namespace, Filter::All);
            rbac.unseen.extend(listing.unseen);
            listing.items
        };
        let roles = [Type::CLUSTER_ROLE, Type::ROLE].map(&mut list).concat();
        let bindings = [Type::CLUSTER_ROLE_BINDING, Type::ROLE_BINDING]
            .map(&mut list)
            .concat();
        let by_name: HashMap<_, _> = roles
            .iter()
            .map(|role| ((role.namespace(), role.name.as_str()), role))
            .collect();
        let mut bound: RulesByRole<'_> = HashMap::default();
        for binding in &bindings {
            let body = binding.body_once();
            let reference = body.at("/roleRef");
            let namespace = binding
                .namespace()
                .filter(|_| reference.text("/kind") == "Role");
            let Some(&role) = by_name.get(&(namespace, reference.text("/name"))) else {
                continue;
            };
            let rules = bound.entry(role).or_insert_with(|| rules_of(role, &roles));
            let subjects =
                typed(&body, "/subjects").filter_map(|subject| Subject::read(&subject, binding));
            for subject in subjects {
                rbac.add(Rc::new(Grant {
                    subject,
                    binding: binding.clone(),
                    role: role.clone(),
                    rules: rules.clone(),
                }));
            }
        }
        rbac.unbound = unbound_roles(&roles, &bound);
        rbac
    }

    fn add(&mut self, grant: Rc<Grant>) {
        let groups = grant
            .rules
            .iter()
            .filter(|_| !grant.is_blanket())
            .flat_map(|rule| listed(&rule.api_groups));
        for group in groups.filter(|group| !is_built_in_group(group)) {
            self.by_group
                .entry(group.into())
                .or_default()
                .insert(grant.subject.clone());
        }
        self.by_subject
            .entry(grant.subject.clone())
            .or_default()
            .push(grant.clone());
        self.by_namespace
            .entry(grant.binding.namespace.clone())
            .or_default()
            .push(grant);
    }

    /// The number of grants.
    pub fn count(&self) -> usize {
        self.by_namespace.values().map(Vec::len).sum()
    }

    /// The grants of one namespace's RoleBindings, or with `None` those of the ClusterRoleBindings.
    pub fn bound_in(&self, namespace: Option<&str>) -> &[Rc<Grant>] {
        self.by_namespace
            .get(&namespace.map(Name::from))
            .map_or(&[], Vec::as_slice)
    }
}

type RulesByRole<'r> = HashMap<&'r Obj, Rc<[PolicyRule]>>;

/// The roles that are neither bound nor aggregated into a bound role, apart from Kubernetes'
/// default ones. Being aggregated into a default role such as `edit` does not count, as that is for
/// people.
fn unbound_roles(roles: &[Obj], bound: &RulesByRole<'_>) -> Vec<(Obj, Vec<PolicyRule>)> {
    let aggregating: Vec<Selector> = bound
        .keys()
        .filter(|role| role.namespace.is_none() && !is_default_rbac(role))
        .flat_map(|role| selectors(role))
        .collect();
    let in_use = |role: &Obj| {
        bound.contains_key(role) || is_default_rbac(role) || is_aggregated(role, &aggregating)
    };
    roles
        .iter()
        .filter(|role| !in_use(role))
        .map(|role| (role.clone(), own_rules(role)))
        .collect()
}

/// The items of a list in an object. A malformed item is skipped, so that it does not hide the
/// others.
fn typed<'a, T: Deserialize<'a>>(body: &'a Value, pointer: &str) -> impl Iterator<Item = T> {
    body.list(pointer)
        .iter()
        .filter_map(|item| T::deserialize(item).ok())
}

/// The rules that are written in the role itself.
pub fn own_rules(role: &Obj) -> Vec<PolicyRule> {
    typed(&role.body_once(), "/rules").collect()
}

fn listed(names: &Option<Vec<String>>) -> impl Iterator<Item = &str> {
    names.iter().flatten().map(String::as_str)
}

/// A role's rules, including aggregated ones. In a cluster, a controller has copied those into the
/// role. In manifests it has not, so they are collected here.
fn rules_of(role: &Obj, roles: &[Obj]) -> Rc<[PolicyRule]> {
    let own = own_rules(role);
    if !own.is_empty() {
        return own.into();
    }
    let selectors: Vec<Selector> = selectors(role).collect();
    roles
        .iter()
        .filter(|part| is_aggregated(part, &selectors))
        .flat_map(own_rules)
        .collect()
}

/// The selectors of a ClusterRole's `aggregationRule`.
pub fn selectors(role: &Obj) -> impl Iterator<Item = Selector> {
    role.body()
        .list("/aggregationRule/clusterRoleSelectors")
        .iter()
        .map(Selector::from_json)
}

/// Whether this is a ClusterRole that one of these aggregation selectors matches.
pub fn is_aggregated(role: &Obj, selectors: &[Selector]) -> bool {
    role.namespace.is_none()
        && selectors
            .iter()
            .any(|selector| selector.matches(&role.labels))
}

/// Whether this is one of the roles or bindings that the API server creates by itself.
pub fn is_default_rbac(object: &Obj) -> bool {
    object.labels.get("kubernetes.io/bootstrapping") == Some("rbac-defaults")
}

impl Subject {
    /// Reads one of a binding's subjects. It gives `None` for Kubernetes' own components, whose
    /// grants say nothing of a third party.
    fn read(subject: &v1::Subject, binding: &Obj) -> Option<Self> {
        let name = subject.name.as_str();
        let account_namespace = subject
            .namespace
            .as_deref()
            .filter(|namespace| !namespace.is_empty())
            .or(binding.namespace());
        let account = |namespace: &str, name: &str| {
            let is_kubernetes = is_default_rbac(binding) && namespace == "kube-system";
            (!is_kubernetes).then(|| Self::Account {
                namespace: namespace.into(),
                name: name.into(),
            })
        };
        let parts: Vec<&str> = name.split(':').collect();
        match (subject.kind.as_str(), parts.as_slice()) {
            ("ServiceAccount", _) => account(account_namespace?, name),
            ("User", ["system", "serviceaccount", namespace, name]) => account(namespace, name),
            ("Group", ["system", "serviceaccounts", namespace]) => {
                Some(Self::AccountsIn((*namespace).into()))
            }
            ("Group", ["system", "serviceaccounts" | "authenticated"]) => Some(Self::Everyone),
            _ if is_default_rbac(binding) && name.starts_with("system:") => None,
            (kind, _) => Some(Self::External {
                name: name.into(),
                is_user: kind == "User",
            }),
        }
    }

    /// The subjects through which one ServiceAccount can get rights: itself, and its groups.
    pub fn all_of(namespace: &str, account: &str) -> Vec<Self> {
        let own = Self::Account {
            namespace: namespace.into(),
            name: account.into(),
        };
        vec![own, Self::AccountsIn(namespace.into()), Self::Everyone]
    }
}

/// Whether RBAC allows a request, and how much that says about the subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    /// Allowed along with everything else: by `*` for the API group, by a default role such as
    /// `edit`, or by a grant to everyone. That is no evidence of being the controller.
    Blanket,
    /// Allowed by a rule that names the API group or the resource.
    Specific,
}

pub const WRITE: &[&str] = &["update", "patch"];
pub const READ: &[&str] = &["list", "watch"];

/// How these rules allow any one of the verbs on a type. `subresource` is empty for the object
/// itself.
pub fn access(
    rules: &[PolicyRule],
    resource: &Resource,
    subresource: &str,
    verbs: &[&str],
) -> Access {
    let covers_resource = |entry: &str| match entry.split_once('/') {
        Some((name, sub)) => sub == subresource && (name == "*" || name == resource.plural),
        None => entry == "*" || (subresource.is_empty() && entry == resource.plural),
    };
    let of_rule = |rule: &PolicyRule| {
        let has_group = |wanted: &str| listed(&rule.api_groups).any(|group| group == wanted);
        if !allows(rule, verbs) || !listed(&rule.resources).any(covers_resource) {
            Access::None
        } else if has_group(&resource.group)
            || (has_group("*") && listed(&rule.resources).any(|name| name == resource.plural))
        {
            Access::Specific
        } else if has_group("*") {
            Access::Blanket
        } else {
            Access::None
        }
    };
    rules.iter().map(of_rule).max().unwrap_or(Access::None)
}

fn allows(rule: &PolicyRule, verbs: &[&str]) -> bool {
    rule.verbs
        .iter()
        .any(|verb| verb == "*" || verbs.contains(&verb.as_str()))
}

impl Grant {
    /// Whether the grant holds in this namespace. `None` stands for cluster-scoped objects.
    pub fn reaches(&self, namespace: Option<&str>) -> bool {
        self.binding.namespace.is_none() || self.binding.namespace() == namespace
    }

    /// Whether the grant says nothing of its subject's work, whatever its rules name. Default roles
    /// such as `edit` aggregate the types of every operator, and a grant to everyone singles out
    /// nobody.
    fn is_blanket(&self) -> bool {
        let is_for_people = is_default_rbac(&self.role) && !self.role.name.starts_with("system:");
        is_for_people || self.subject == Subject::Everyone
    }

    pub fn access(&self, resource: &Resource, subresource: &str, verbs: &[&str]) -> Access {
        let access = access(&self.rules, resource, subresource, verbs);
        if self.is_blanket() {
            access.min(Access::Blanket)
        } else {
            access
        }
    }

    /// Whether it allows one of the verbs on this very object, which a rule may name.
    pub fn allows_on(&self, object: &Obj, verbs: &[&str]) -> bool {
        let is_for_it = |rule: &&PolicyRule| {
            listed(&rule.resource_names).next().is_none()
                || listed(&rule.resource_names).any(|name| name == object.name)
        };
        let mut rules = self.rules.iter().filter(is_for_it);
        self.reaches(object.namespace())
            && rules.any(|rule| {
                access(std::slice::from_ref(rule), &object.resource, "", verbs) > Access::None
            })
    }

    /// Whether a rule spells out this resource, as opposed to covering it with `*`.
    pub fn names(&self, resource: &str) -> bool {
        self.rules
            .iter()
            .any(|rule| listed(&rule.resources).any(|named| named == resource))
    }

    /// Whether a rule spells out this verb, as opposed to covering it with `*`.
    pub fn names_verb(&self, verb: &str) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.verbs.iter().any(|named| named == verb))
    }

    /// The custom API groups in which the grant allows writing a resource whose name passes
    /// `counts`.
    pub fn custom_groups(&self, counts: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
        self.rules
            .iter()
            .filter(move |rule| {
                !self.is_blanket() && allows(rule, WRITE) && listed(&rule.resources).any(&counts)
            })
            .flat_map(|rule| listed(&rule.api_groups))
            .filter(|group| !is_built_in_group(group))
    }
}

/// What one ServiceAccount may do.
pub struct Rights<'r> {
    pub all: Vec<&'r Grant>,
    /// The custom API groups in which the account may write something.
    pub groups: HashSet<&'r str>,
}

impl<'r> Rights<'r> {
    pub fn of(rbac: &'r Rbac, subjects: &[Subject]) -> Self {
        let all: Vec<&Grant> = subjects
            .iter()
            .filter_map(|subject| rbac.by_subject.get(subject))
            .flatten()
            .map(Rc::as_ref)
            .collect();
        Self {
            groups: all
                .iter()
                .flat_map(|grant| grant.custom_groups(|_| true))
                .collect(),
            all,
        }
    }

    pub fn grants(rbac: &Rbac, subjects: &[Subject]) -> Vec<Rc<Grant>> {
        subjects
            .iter()
            .filter_map(|subject| rbac.by_subject.get(subject))
            .flatten()
            .cloned()
            .collect()
    }

    /// The account's best access in any namespace.
    pub fn access(&self, resource: &Resource, subresource: &str, verbs: &[&str]) -> Access {
        self.all
            .iter()
            .map(|grant| grant.access(resource, subresource, verbs))
            .max()
            .unwrap_or(Access::None)
    }

    /// The account's right to write a type's `status` or `finalizers` subresource, which only a
    /// controller needs.
    pub fn control(&self, resource: &Resource) -> Access {
        self.access(resource, "status", WRITE)
            .max(self.access(resource, "finalizers", WRITE))
    }

    /// The custom API groups in which the account may write some `status` or `finalizers`
    /// subresource.
    pub fn controlled_groups(&self) -> HashSet<&'r str> {
        let controls = |listed: &str| {
            listed == "*" || listed.ends_with("/status") || listed.ends_with("/finalizers")
        };
        self.all
            .iter()
            .flat_map(|grant| grant.custom_groups(controls))
            .collect()
    }
}
