//! An operator's ServiceAccounts, their bindings, and the roles of those.
//!
//! Each is the operator's only while nobody else relies on it: an account that no other Pod runs
//! as, a binding with no other subject, and a role with no other binding.

use std::collections::{BTreeMap, BTreeSet};

use super::StayReason;
use super::identity::telling_words;
use super::parts::{LabelTie, Parts};
use crate::api::{Json, OWN_NAMESPACES, Obj, Type, pod};
use crate::attribution::AccountRights;

/// A ServiceAccount's namespace and name.
type AccountName = (String, String);

/// Who runs as which ServiceAccount.
#[derive(Default)]
struct AccountUsers {
    /// The operator's accounts that nothing else uses.
    own: BTreeSet<AccountName>,
    /// The operator's accounts that something else uses too.
    shared: BTreeSet<AccountName>,
    /// One workload or Pod that stays, for each account that has one.
    others: BTreeMap<AccountName, Obj>,
    /// The accounts that exist in the operator's namespaces.
    existing: BTreeSet<AccountName>,
}

impl Parts<'_, '_> {
    pub fn add_access(&mut self) {
        let users = self.add_accounts();
        let bindings = [Type::CLUSTER_ROLE_BINDING, Type::ROLE_BINDING]
            .map(|kind| self.list(kind, None))
            .concat();
        for binding in bindings.iter().filter(|it| !is_kubernetes_own(it)) {
            self.add_binding(binding, &users);
        }
        let mut by_role: BTreeMap<(Option<&str>, &str), Vec<&Obj>> = BTreeMap::new();
        for binding in &bindings {
            let reference = binding.body().at("/roleRef");
            let namespace = binding
                .namespace()
                .filter(|_| reference.text("/kind") == "Role");
            by_role
                .entry((namespace, reference.text("/name")))
                .or_default()
                .push(binding);
        }
        let roles = [Type::CLUSTER_ROLE, Type::ROLE]
            .map(|kind| self.list(kind, None))
            .concat();
        for role in roles.iter().filter(|it| !is_kubernetes_own(it)) {
            let bindings = by_role.get(&(role.namespace(), role.name.as_str()));
            self.add_role(role, bindings.map_or(&[], Vec::as_slice), &users);
        }
    }

    fn add_accounts(&mut self) -> AccountUsers {
        let mut users = AccountUsers::default();
        let mut accounts = Vec::new();
        for home in self.homes() {
            accounts.extend(self.list(Type::SERVICE_ACCOUNT, Some(home)));
            for running in self.list(Type::POD, Some(home)) {
                if running.deletion.is_none() && !pod::is_finished(&running) && !self.goes(&running)
                {
                    users.others.insert(account_of(&running), running);
                }
            }
        }
        for workload in self.other_workloads() {
            users.others.insert(account_of(workload), workload.clone());
        }
        for name in self.own.workloads.iter().map(account_of) {
            // Anything may come to run as the default account of a namespace that is everybody's.
            let is_everybodys = name.1 == "default" && OWN_NAMESPACES.contains(&name.0.as_str());
            if is_everybodys || users.others.contains_key(&name) {
                users.shared.insert(name);
            } else {
                users.own.insert(name);
            }
        }
        for account in &accounts {
            let name = account_of(account);
            users.existing.insert(name.clone());
            if account.comes_with_every_namespace() {
                continue;
            }
            let is_own = users.own.contains(&name)
                || users.shared.contains(&name)
                || self.goes(account)
                || matches!(self.label_tie(account), LabelTie::Own);
            match users.others.get(&name) {
                Some(user) if is_own => {
                    self.leave(account, StayReason::Shared(user.clone()));
                    users.shared.insert(name);
                }
                None if is_own => {
                    self.claim(account);
                    if self.goes(account) {
                        users.own.insert(name);
                    }
                }
                None if self.is_akin(account) || self.private_homes().contains(name.0.as_str()) => {
                    self.leave(account, StayReason::Likely)
                }
                _ => {}
            }
        }
        users
    }

    fn add_binding(&mut self, binding: &Obj, users: &AccountUsers) {
        let subjects = subjects_of(binding);
        let accounts = || subjects.iter().flatten();
        let homes = self.homes();
        let is_at_home = |name: &AccountName| homes.contains(name.0.as_str());
        // A manifest may bind the accounts of components that were not installed.
        let is_own_or_absent = |name: &AccountName| {
            users.own.contains(name)
                || (is_at_home(name)
                    && !users.existing.contains(name)
                    && !users.others.contains_key(name))
        };
        let other_user = accounts().find_map(|name| users.others.get(name));
        let binds_own = accounts().any(|name| users.own.contains(name));
        if binds_own
            && subjects
                .iter()
                .all(|it| it.as_ref().is_some_and(is_own_or_absent))
        {
            self.claim(binding);
        } else if binds_own || accounts().any(|name| users.shared.contains(name)) {
            let why = other_user
                .cloned()
                .map_or(StayReason::GrantsOthers, StayReason::Shared);
            self.leave(binding, why);
        } else if other_user.is_none() {
            let private = self.private_homes();
            let is_for_idle_account = accounts().any(|name| private.contains(name.0.as_str()));
            if is_for_idle_account || self.is_akin(binding) {
                self.leave(binding, StayReason::Likely);
            }
        } else if matches!(self.label_tie(binding), LabelTie::Own) {
            self.leave(binding, StayReason::GrantsOthers);
        }
    }

    fn add_role(&mut self, role: &Obj, bindings: &[&Obj], users: &AccountUsers) {
        let (going, staying): (Vec<&Obj>, Vec<&Obj>) =
            bindings.iter().partition(|it| self.goes(it));
        let is_labelled = matches!(self.label_tie(role), LabelTie::Own);
        let is_bound_for_it =
            !going.is_empty() || staying.iter().any(|it| self.staying.contains_key(*it));
        if !is_labelled && !is_bound_for_it && !self.goes(role) {
            if bindings.is_empty() && self.is_akin(role) {
                self.leave(role, StayReason::Likely);
            }
            return;
        }
        let mut subjects = staying
            .iter()
            .flat_map(|binding| subjects_of(binding))
            .flatten();
        // An administrator's or a cloud's ClusterRole is not the operator's for being bound to it.
        let is_made_for_it = is_labelled
            || role.namespace.is_some()
            || telling_words(&role.name).any(|word| self.is_named_alike(word))
            || going
                .iter()
                .any(|binding| binding.name.starts_with(role.name.as_str()));
        if let Some(user) = subjects.find_map(|name| users.others.get(&name)) {
            self.leave(role, StayReason::Shared(user.clone()));
        } else if !staying.is_empty() {
            self.leave(role, StayReason::GrantsOthers);
        } else if is_made_for_it {
            self.claim(role);
        } else {
            self.leave(role, StayReason::Likely);
        }
    }
}

/// Whether the API server creates this role or binding by itself.
pub fn is_kubernetes_own(object: &Obj) -> bool {
    object.labels.get("kubernetes.io/bootstrapping") == Some("rbac-defaults")
}

/// The ServiceAccount that a workload or a Pod runs as, or that the object is.
fn account_of(object: &Obj) -> AccountName {
    let namespace = object.namespace().unwrap_or_default();
    (
        namespace.to_owned(),
        AccountRights::name_in(object).to_owned(),
    )
}

/// `None` stands for a user or a group.
fn subjects_of(binding: &Obj) -> Vec<Option<AccountName>> {
    let read = |subject: &serde_json::Value| {
        let name = subject.text("/name");
        let (namespace, name) = match subject.text("/kind") {
            "ServiceAccount" => (
                subject.some_text("/namespace").or(binding.namespace())?,
                name,
            ),
            "User" => name
                .strip_prefix("system:serviceaccount:")?
                .split_once(':')?,
            _ => return None,
        };
        Some((namespace.to_owned(), name.to_owned()))
    };
    binding.body().list("/subjects").iter().map(read).collect()
}
