//! The objects that a teardown would take although nobody named them. They go only with `--force`.
//!
//! Named are the targets, a target namespace's content, and what a target owns or deploys. A chart
//! that ships a CRD names that CRD. It does not name another team's Database in `payments`, which
//! would go with it.

use foldhash::{HashMap, HashSet};

use super::planner::TeardownPlanner;
use crate::analysis::{Impact, Loss, Route, Selection};
use crate::api::{OWN_NAMESPACES, Obj, Type, is_kept_by_helm, release};
use crate::catalogue;
use crate::causes::{UnnamedReason, Warning, WarningDetail};
use crate::model::is_third_party;

impl TeardownPlanner<'_> {
    /// One warning for each such object.
    pub(super) fn unnamed(&self, targets: &[Obj], impact: &Impact) -> Vec<Warning> {
        let mut strangers: HashMap<&Obj, UnnamedReason> = self.unnamed_instances(targets, impact);
        for target in targets.iter().filter(|_| !self.request.is_by_name()) {
            // The namespace `default` is where people work, and holds nothing else that the cluster
            // relies on.
            let is_kubernetes_own =
                |name: &str| name != "default" && OWN_NAMESPACES.contains(&name);
            strangers.extend(
                target
                    .namespace()
                    .is_some_and(is_kubernetes_own)
                    .then_some((target, UnnamedReason::OfKubernetes)),
            );
        }
        if let Some(own) = self.release {
            let kept: HashSet<&Obj> = own.kept.iter().collect();
            for object in impact.objects().filter(|object| impact.is_sure(object)) {
                let is_deployed = || {
                    impact
                        .cascades_from(object)
                        .iter()
                        .any(|(_, to)| matches!(to, Route::Owner | Route::Controller))
                };
                if kept.contains(object) || is_kept_by_helm(object) {
                    strangers.insert(object, UnnamedReason::KeptByHelm);
                } else if let Some((name, home)) =
                    release::of(object).filter(|_| !own.is_named_by(object) && !is_deployed())
                {
                    strangers.insert(object, UnnamedReason::OfRelease(name.into(), home.into()));
                }
            }
        }
        strangers.retain(|object, _| {
            object.deletion.is_none() && impact.loss(object) != Some(Loss::Replaceable)
        });
        let mut warnings = strangers
            .into_iter()
            .map(|(object, why)| WarningDetail::NotNamed(why).about(object))
            .collect();
        Warning::tidy(&mut warnings);
        warnings
    }

    /// The objects that only their CRD takes, and that the request does not stand for.
    fn unnamed_instances<'i>(
        &self,
        targets: &'i [Obj],
        impact: &'i Impact,
    ) -> HashMap<&'i Obj, UnnamedReason> {
        let home_of = |target: &'_ Obj| {
            if target.is(Type::NAMESPACE) {
                Some(target.name.clone())
            } else {
                target.namespace.clone()
            }
        };
        let homes: HashSet<_> = self.named.iter().filter_map(home_of).collect();
        let releases: HashSet<_> = self
            .named
            .iter()
            .filter_map(|target| release::of(target))
            .collect();
        let typed_out: HashSet<&Obj> = self
            .named
            .iter()
            .filter(|_| matches!(self.request.selection, Selection::Named(_)))
            .collect();
        let stranger = |crd: &Obj, instance: &Obj| match release::of(instance) {
            _ if typed_out.contains(crd) || is_disposable(instance) => None,
            _ if is_kept_by_helm(instance) => Some(UnnamedReason::KeptByHelm),
            Some(own) if releases.contains(&own) => None,
            Some((name, home)) => Some(UnnamedReason::OfRelease(name.into(), home.into())),
            None if instance
                .namespace
                .as_ref()
                .is_some_and(|home| homes.contains(home)) =>
            {
                None
            }
            None => Some(UnnamedReason::OfCrd(crd.clone())),
        };
        let is_named = |taker: &Obj, object: &Obj, route| match route {
            Route::Crd => stranger(taker, object).is_none(),
            Route::Mark | Route::Unblocked => false,
            Route::Owner | Route::Namespace | Route::Claim | Route::Node | Route::Controller => {
                true
            }
        };
        let named = impact.reached_from(targets, is_named);
        let unnamed = impact
            .objects()
            .filter(|object| impact.is_sure(object) && !named.contains(object));
        let with_reason = |object: &'i Obj| {
            let (crd, _) = impact
                .cascades_from(object)
                .iter()
                .find(|(_, route)| *route == Route::Crd)?;
            Some((object, stranger(crd, object)?))
        };
        unnamed.filter_map(with_reason).collect()
    }
}

/// Whether the catalogue says that it is only a controller's work in progress, such as an ACME
/// Challenge.
fn is_disposable(object: &Obj) -> bool {
    let mut finalizers = object
        .finalizers
        .iter()
        .filter(|name| is_third_party(object, name))
        .peekable();
    finalizers.peek().is_some()
        && finalizers.all(|name| {
            catalogue::find(name, &object.resource).is_some_and(|entry| entry.disposable)
        })
}
