//! Finds the objects that a teardown would delete although the user did not name them. They are
//! deleted only with `--force`.
//!
//! The targets count as named, and so do the content of a target namespace and whatever a target
//! owns or deploys. So everything in the shop example (see `mod.rs`) is named. A chart that ships a
//! CRD names that CRD. It does not name another team's Database in `payments`, which would be
//! deleted with the CRD.

use foldhash::{HashMap, HashSet};

use super::planner::TeardownPlanner;
use crate::analysis::{Impact, Loss, Release, Route, is_typed};
use crate::api::{OWN_NAMESPACES, Obj, Type, is_kept_by_helm, release};
use crate::catalogue;
use crate::causes::{UnnamedReason, Warning, WarningDetail};
use crate::model::is_third_party;

impl TeardownPlanner<'_> {
    /// One warning for each object that would be deleted and was not named.
    pub(super) fn unnamed(&self, targets: &[Obj], impact: &Impact) -> Vec<Warning> {
        let mut unnamed: HashMap<&Obj, UnnamedReason> = self.unnamed_instances(targets, impact);
        let is_of_a_release = |object: &Obj| self.releases.iter().any(|it| it.has(object));
        let others = || targets.iter().filter(|target| !is_of_a_release(target));
        if !self.request.is_by_name() && !self.request.is_for_cloud_resources() {
            for target in others().filter(|target| is_in_system_namespace(target)) {
                unnamed.insert(target, UnnamedReason::OfKubernetes);
            }
        }
        if !self.releases.is_empty() {
            let by_others = impact.reached_from(others(), |_, _, route| {
                !matches!(route, Route::Mark | Route::Unblocked)
            });
            let strangers = not_of_releases(self.releases, impact).into_iter();
            unnamed.extend(strangers.filter(|(object, _)| !by_others.contains(object)));
        }
        let shared = self.installation.iter().flat_map(|found| found.shared());
        for (object, other) in shared.filter(|(object, _)| impact.is_sure(object)) {
            unnamed.insert(object, UnnamedReason::Shared(other.clone()));
        }
        // An object that is being deleted already, or that Kubernetes replaces by itself, is no
        // loss. A dependent of a target that has just gone is among the first, though the garbage
        // collector may not have got to it yet.
        let under_way: HashSet<&Obj> = self.own_deletions_under_way.iter().collect();
        unnamed.retain(|object, _| {
            object.deletion.is_none()
                && !under_way.contains(object)
                && impact.loss(object) != Some(Loss::Replaceable)
        });
        let mut warnings = unnamed
            .into_iter()
            .map(|(object, why)| WarningDetail::NotNamed(why).about(object))
            .collect();
        Warning::tidy(&mut warnings);
        warnings
    }

    /// The custom resources that would be deleted only because their CRD is, and that the request
    /// does not stand for.
    fn unnamed_instances<'i>(
        &self,
        targets: &'i [Obj],
        impact: &'i Impact,
    ) -> HashMap<&'i Obj, UnnamedReason> {
        let namespace_of = |target: &'_ Obj| {
            if target.is(Type::NAMESPACE) {
                Some(target.name.clone())
            } else {
                target.namespace.clone()
            }
        };
        let target_namespaces: HashSet<_> =
            self.all_targets.iter().filter_map(namespace_of).collect();
        let target_releases: HashSet<_> = self
            .all_targets
            .iter()
            .filter_map(|target| release::of(target))
            .collect();
        let operator = self.request.operator();
        let is_named = |crd: &&Obj| {
            operator.map_or_else(
                || is_typed(self.context, self.request, crd),
                |it| it.with_crds,
            )
        };
        let typed_by_user: HashSet<&Obj> = self
            .all_targets
            .iter()
            .filter(|target| target.is(Type::CRD))
            .filter(is_named)
            .collect();
        // `None` if the instance counts as named.
        let why_unnamed = |crd: &Obj, instance: &Obj| {
            if typed_by_user.contains(crd) || is_disposable(instance) {
                return None;
            }
            if is_kept_by_helm(instance) {
                return Some(UnnamedReason::KeptByHelm);
            }
            if let Some((name, namespace)) = release::of(instance) {
                let is_targeted = target_releases.contains(&(name, namespace));
                return (!is_targeted)
                    .then(|| UnnamedReason::OfRelease(name.into(), namespace.into()));
            }
            let namespace = instance.namespace.as_ref();
            let is_beside_a_target = namespace.is_some_and(|name| target_namespaces.contains(name));
            // An operator's objects are named by `--crds`, and by nothing else.
            (!is_beside_a_target || operator.is_some()).then(|| UnnamedReason::OfCrd(crd.clone()))
        };

        let names_child = |parent: &Obj, child: &Obj, route| match route {
            Route::Crd => why_unnamed(parent, child).is_none(),
            Route::Mark | Route::Unblocked => false,
            Route::Owner | Route::Namespace | Route::Claim | Route::Node | Route::Controller => {
                true
            }
        };
        let named = impact.reached_from(targets, names_child);
        let with_reason = |object: &'i Obj| {
            let parents = impact.cascades_from(object);
            let (crd, _) = parents.iter().find(|(_, route)| *route == Route::Crd)?;
            Some((object, why_unnamed(crd, object)?))
        };
        impact
            .objects()
            .filter(|object| impact.is_sure(object) && !named.contains(object))
            .filter_map(with_reason)
            .collect()
    }
}

/// The namespace `default` does not count: people work there, and it contains nothing else that the
/// cluster relies on.
fn is_in_system_namespace(object: &Obj) -> bool {
    object
        .namespace()
        .is_some_and(|name| name != "default" && OWN_NAMESPACES.contains(&name))
}

/// The objects that are sure to be deleted, and that `--release` does not stand for: those that
/// Helm is told to keep, and those of another release, unless an owner or a controller deletes
/// them.
fn not_of_releases<'i>(releases: &[Release], impact: &'i Impact) -> Vec<(&'i Obj, UnnamedReason)> {
    let kept: HashSet<&Obj> = releases.iter().flat_map(|release| &release.kept).collect();
    let is_owned_or_deployed = |object: &Obj| {
        let mut routes = impact.cascades_from(object).iter().map(|(_, route)| route);
        routes.any(|route| matches!(route, Route::Owner | Route::Controller))
    };
    let mut unnamed = Vec::new();
    for object in impact.objects().filter(|object| impact.is_sure(object)) {
        if kept.contains(object) || is_kept_by_helm(object) {
            unnamed.push((object, UnnamedReason::KeptByHelm));
        } else if let Some((name, namespace)) = release::of(object)
            && !releases.iter().any(|release| release.is_named_by(object))
            && !is_owned_or_deployed(object)
        {
            let why = UnnamedReason::OfRelease(name.into(), namespace.into());
            unnamed.push((object, why));
        }
    }
    unnamed
}

/// Whether the catalogue says that the object is only a controller's work in progress, such as an
/// ACME Challenge.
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
