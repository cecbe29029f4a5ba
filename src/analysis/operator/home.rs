//! An operator's namespace.
//!
//! The namespace is a target if nothing else lives there. What came with the operator and is of no
//! type that an installation is made of, such as a ConfigMap, is an *accessory*. It goes with the
//! namespace, and is listed if that stays.

use foldhash::HashSet;

use super::StayReason;
use super::parts::{LabelTie, Parts};
use crate::analysis::is_replaceable;
use crate::api::{Name, Obj, Type, is_kept_by_helm};
use crate::attribution::lease;
use crate::model::{Scope, has_third_party_finalizer};
use crate::text::some_of;

impl Parts<'_, '_> {
    pub fn add_home(&mut self) {
        self.leave_neighbours();
        let needed: HashSet<Obj> = self
            .own
            .workloads
            .iter()
            .flat_map(|it| self.context.needs_of_controller(it).to_vec())
            .collect();
        for home in self.homes() {
            let Ok(Some(namespace)) = self.context.namespace(home) else {
                continue;
            };
            let is_listed = self
                .context
                .sweep(&Scope::Namespace(home.into()))
                .is_complete();
            let content = self.context.content(&Name::from(home));
            let mut others = Vec::new();
            for object in content
                .iter()
                .filter(|it| !self.goes(it) || self.is_spared(it))
                .collect::<Vec<_>>()
            {
                if self.is_accessory(object, &needed) {
                    self.leave(object, StayReason::Accessory);
                } else if !self.is_fixture(object, &content) {
                    others.push(object);
                }
            }
            if namespace.is_kubernetes_own_namespace() {
                continue;
            }
            // In a namespace that has the operator's name, the rest may have come with it too.
            if self.is_named_alike(home) {
                for object in others
                    .iter()
                    .filter(|it| it.owners.is_empty() && !is_replaceable(it))
                {
                    self.leave(object, StayReason::Likely);
                }
            }
            // A workload says more than its Pods do.
            others.sort_by_key(|object| is_replaceable(object));
            if !others.is_empty() {
                self.leave(&namespace, StayReason::Inhabited(some_of(others, 3)));
            } else if !is_listed {
                self.leave(
                    &namespace,
                    StayReason::Inhabited("types that could not be listed".into()),
                );
            } else if self.is_spared(&namespace) {
                self.leave(&namespace, StayReason::Spared);
            } else {
                self.claim(&namespace);
            }
        }
    }

    fn is_spared(&self, object: &Obj) -> bool {
        self.spared.protection_of(object).is_some()
    }

    /// What every namespace has, or what means nothing once the operator is gone.
    fn is_fixture(&self, object: &Obj, content: &[Obj]) -> bool {
        let view = self.context.view;
        let is_of_own_service = || {
            content
                .iter()
                .any(|it| it.is(Type::SERVICE) && it.name == object.name && self.goes(it))
        };
        let is_idle = || {
            view.whole(object)
                .is_ok_and(|it| lease::is_released(&it) || lease::has_expired(&it, view.now()))
        };
        // OLM copies the ClusterServiceVersions of other operators into every namespace.
        let is_copy = object.labels.get("olm.copiedFrom").is_some();
        !self.is_spared(object)
            && ((object.comes_with_every_namespace() && is_replaceable(object))
                || is_copy
                || (object.is(Type::ENDPOINTS) && is_of_own_service())
                || (object.is(Type::LEASE) && is_idle()))
    }

    /// `needed` has what the operator's Pods mount. Data, a workload and a custom resource with a
    /// clean-up of its own are never accessories, whatever their labels.
    fn is_accessory(&self, object: &Obj, needed: &HashSet<Obj>) -> bool {
        let is_mounted = object.resource.holds_data()
            && needed.contains(object)
            && !object.comes_with_every_namespace();
        let has_a_life_of_its_own = object.is_any(&[Type::CLAIM, Type::POD, Type::CRON_JOB])
            || object.is_any(&Type::WORKLOADS)
            || has_third_party_finalizer(object)
            || !object.owners.is_empty()
            || self
                .context
                .crd_of(object)
                .is_some_and(|crd| self.staying.contains_key(&crd));
        (is_mounted || matches!(self.label_tie(object), LabelTie::Own))
            && !has_a_life_of_its_own
            && !self.staying.contains_key(object)
            && !self.is_spared(object)
            && !is_kept_by_helm(object)
            && self.other_release_of(object).is_none()
    }
}
