//! Who runs the teardown, and which objects give them the right to.
//!
//! A pipeline may tear down its own ClusterRoleBinding along with a namespace. If the binding went
//! first, the pipeline could no longer delete the namespace. So `precautions` puts it last.

use crate::analysis::Impact;
use crate::api::{Json, Obj, Type};
use crate::model::Context;
use crate::snapshot::Filter;

/// The user who runs the teardown, as the API server sees them.
#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub groups: Vec<String>,
}

impl Caller {
    /// The objects of the impact that give the caller rights: their ServiceAccount, the bindings
    /// that name them, and the roles of such bindings.
    pub(super) fn rights_in(&self, context: &Context<'_>, impact: &Impact) -> Vec<Obj> {
        let accounts = impact
            .objects()
            .filter(|object| object.is(Type::SERVICE_ACCOUNT));
        let mut rights: Vec<Obj> = accounts
            .filter(|account| self.is_account(account.namespace(), &account.name))
            .cloned()
            .collect();
        let rbac: Vec<&Obj> = impact
            .objects()
            .filter(|object| object.resource.group == Type::ROLE.group)
            .collect();
        if rbac.is_empty() {
            return rights;
        }
        let list = |kind| context.view.list(kind, None, Filter::All).items;
        let in_impact = rbac
            .iter()
            .filter_map(|object| context.view.whole(object).ok());
        let bindings = list(Type::CLUSTER_ROLE_BINDING)
            .into_iter()
            .chain(list(Type::ROLE_BINDING))
            .chain(in_impact);
        for binding in bindings.filter(|binding| self.is_subject_of(binding)) {
            let is_its_role = |role: &&&Obj| {
                role.resource.kind == binding.body().text("/roleRef/kind")
                    && role.name == binding.body().text("/roleRef/name")
                    && (role.namespace.is_none() || role.namespace == binding.namespace)
            };
            rights.extend(rbac.iter().filter(is_its_role).map(|role| (*role).clone()));
            if impact.contains(&binding) {
                rights.push(binding);
            }
        }
        rights
    }

    fn is_account(&self, namespace: Option<&str>, name: &str) -> bool {
        let namespace = namespace.unwrap_or_default();
        self.name == format!("system:serviceaccount:{namespace}:{name}")
    }

    fn is_subject_of(&self, binding: &Obj) -> bool {
        binding.body().list("/subjects").iter().any(|subject| {
            let name = subject.text("/name");
            match subject.text("/kind") {
                "User" => name == self.name,
                "Group" => self.groups.iter().any(|group| group == name),
                _ => self.is_account(
                    subject.some_text("/namespace").or(binding.namespace()),
                    name,
                ),
            }
        })
    }
}
