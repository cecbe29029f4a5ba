//! Who may write what, from roles and bindings.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::rbac::v1::{self, PolicyRule};
use serde::Deserialize;

use crate::api::{Json, Name, Obj, Resource, Selector, Type, is_built_in_group};
use crate::snapshot::{Filter, NotAvailable, View};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Account {
        namespace: Name,
        name: Name,
    },
    AccountsIn(Name),
    Everyone,
    /// A user or a group, which a controller outside the cluster would be.
    External {
        name: Name,
        is_user: bool,
    },
}

/// One role, bound to one subject.
pub struct Grant {
    pub subject: Subject,
    pub binding: Obj,
    pub role: Obj,
    rules: Rc<[PolicyRule]>,
}

#[derive(Default)]
pub struct Rbac {
    by_subject: HashMap<Subject, Vec<Rc<Grant>>>,
    /// By the binding's namespace.
    by_namespace: HashMap<Option<Name>, Vec<Rc<Grant>>>,
    /// The subjects that have any specific right in each custom API group.
    pub by_group: HashMap<Name, HashSet<Subject>>,
    /// The roles for which no binding was seen.
    pub unbound: Vec<(Obj, Vec<PolicyRule>)>,
    pub unseen: Vec<NotAvailable>,
}

impl Rbac {
    /// `namespace` is for a caller who may not list roles and bindings everywhere.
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
        let mut bound: HashMap<&Obj, Rc<[PolicyRule]>> = HashMap::default();
        for binding in &bindings {
            let reference = binding.body().at("/roleRef");
            let namespace = binding
                .namespace()
                .filter(|_| reference.text("/kind") == "Role");
            let Some(role) = by_name.get(&(namespace, reference.text("/name"))) else {
                continue;
            };
            let rules = bound.entry(role).or_insert_with(|| rules_of(role, &roles));
            let subjects =
                typed(binding, "/subjects").filter_map(|subject| Subject::read(&subject, binding));
            let grant = |subject| Grant {
                subject,
                binding: binding.clone(),
                role: (*role).clone(),
                rules: rules.clone(),
            };
            subjects
                .map(grant)
                .for_each(|grant| rbac.add(Rc::new(grant)));
        }
        let gathering: Vec<Selector> = bound
            .keys()
            .filter(|role| !is_default_rbac(role))
            .flat_map(|role| selectors(role))
            .collect();
        let in_use = |role: &Obj| {
            bound.contains_key(role) || is_default_rbac(role) || is_aggregated(role, &gathering)
        };
        rbac.unbound = roles
            .iter()
            .filter(|role| !in_use(role))
            .map(|role| (role.clone(), own_rules(role)))
            .collect();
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

    pub fn count(&self) -> usize {
        self.by_namespace.values().map(Vec::len).sum()
    }

    /// The grants of one namespace's RoleBindings, or of the ClusterRoleBindings.
    pub fn bound_in(&self, namespace: Option<&str>) -> &[Rc<Grant>] {
        self.by_namespace
            .get(&namespace.map(Name::from))
            .map_or(&[], Vec::as_slice)
    }
}

/// The items of a list. A malformed item is passed over, and hides none of the others.
fn typed<'a, T: Deserialize<'a>>(object: &'a Obj, pointer: &str) -> impl Iterator<Item = T> {
    object
        .body()
        .list(pointer)
        .iter()
        .filter_map(|item| T::deserialize(item).ok())
}

pub fn own_rules(role: &Obj) -> Vec<PolicyRule> {
    typed(role, "/rules").collect()
}

fn listed(names: &Option<Vec<String>>) -> impl Iterator<Item = &str> {
    names.iter().flatten().map(String::as_str)
}

/// In a cluster, a controller fills in an aggregated role's rules; in manifests nobody has yet.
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

pub fn selectors(role: &Obj) -> impl Iterator<Item = Selector> {
    role.body()
        .list("/aggregationRule/clusterRoleSelectors")
        .iter()
        .map(Selector::from_json)
}

pub fn is_aggregated(role: &Obj, selectors: &[Selector]) -> bool {
    role.namespace.is_none()
        && selectors
            .iter()
            .any(|selector| selector.matches(&role.labels))
}

pub fn is_default_rbac(object: &Obj) -> bool {
    object.labels.get("kubernetes.io/bootstrapping") == Some("rbac-defaults")
}

impl Subject {
    /// `None` for Kubernetes' own components, whose grants say nothing of a third party.
    fn read(subject: &v1::Subject, binding: &Obj) -> Option<Self> {
        let name = subject.name.as_str();
        let home = subject
            .namespace
            .as_deref()
            .filter(|home| !home.is_empty())
            .or(binding.namespace());
        let account = |namespace: &str, name: &str| {
            (!(is_default_rbac(binding) && namespace == "kube-system")).then(|| Self::Account {
                namespace: namespace.into(),
                name: name.into(),
            })
        };
        match (
            subject.kind.as_str(),
            name.split(':').collect::<Vec<_>>().as_slice(),
        ) {
            ("ServiceAccount", _) => account(home?, name),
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

    /// All the subjects that stand for one ServiceAccount.
    pub fn all_of(namespace: &str, account: &str) -> Vec<Self> {
        let own = Self::Account {
            namespace: namespace.into(),
            name: account.into(),
        };
        vec![own, Self::AccountsIn(namespace.into()), Self::Everyone]
    }
}

/// How a set of rules allows something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    /// Along with everything else, which is no evidence of anything.
    Blanket,
    /// By naming the API group.
    Specific,
}

pub const WRITE: &[&str] = &["update", "patch"];
pub const READ: &[&str] = &["list", "watch"];

pub fn access(
    rules: &[PolicyRule],
    resource: &Resource,
    subresource: &str,
    verbs: &[&str],
) -> Access {
    let names_it = |entry: &str| match entry.split_once('/') {
        Some((name, sub)) => sub == subresource && (name == "*" || name == resource.plural),
        None => entry == "*" || (subresource.is_empty() && entry == resource.plural),
    };
    let of_rule = |rule: &PolicyRule| {
        let has_group = |wanted: &str| listed(&rule.api_groups).any(|group| group == wanted);
        if !allows(rule, verbs) || !listed(&rule.resources).any(names_it) {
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
    pub fn reaches(&self, namespace: Option<&str>) -> bool {
        self.binding.namespace.is_none() || self.binding.namespace() == namespace
    }

    /// Roles such as `edit` gather the types of every operator, and a grant to all singles out
    /// nobody.
    fn is_blanket(&self) -> bool {
        is_default_rbac(&self.role) && !self.role.name.starts_with("system:")
            || self.subject == Subject::Everyone
    }

    pub fn access(&self, resource: &Resource, subresource: &str, verbs: &[&str]) -> Access {
        let access = access(&self.rules, resource, subresource, verbs);
        if self.is_blanket() {
            access.min(Access::Blanket)
        } else {
            access
        }
    }

    /// Whether a rule spells out this resource, as opposed to covering it with `*`.
    pub fn names(&self, resource: &str) -> bool {
        self.rules
            .iter()
            .any(|rule| listed(&rule.resources).any(|named| named == resource))
    }

    pub fn names_verb(&self, verb: &str) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.verbs.iter().any(|named| named == verb))
    }

    /// The custom API groups in which the grant allows writing a resource that `counts`.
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

    /// The account's right to the parts of a type that only a controller needs.
    pub fn control(&self, resource: &Resource) -> Access {
        self.access(resource, "status", WRITE)
            .max(self.access(resource, "finalizers", WRITE))
    }

    /// The custom API groups in which the account has that right.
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
