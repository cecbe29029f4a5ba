//! Finds the objects that manifests name, and that would be deleted.

use std::sync::Arc;

use anyhow::ensure;

use super::revision::ObjectKey;
use crate::analysis::targets::{ResolvedTarget, ResolvedTargets, read, unserved};
use crate::analysis::type_names::refuse_misspelt_type;
use crate::analysis::{Manifest, Presence, RemainderReason, Request, release};
use crate::api::manifest::{FLUX_PRUNE, HOOK_DELETE_POLICY, SYNC_OPTIONS, lists};
use crate::api::release::{HOOK, RESOURCE_POLICY};
use crate::api::{Name, Object, Resource, Type, is_kept_by_helm};
use crate::causes::Removal;
use crate::snapshot::{Snapshot, View};

/// The namespace of the manifests that name none.
pub fn default_namespace(snapshot: &Snapshot, request: &Request) -> Name {
    let given = request
        .namespace
        .as_ref()
        .or(snapshot.default_namespace.as_ref());
    given.cloned().unwrap_or_else(|| "default".into())
}

/// The targets, in the order in which they are deleted.
pub fn resolve(
    view: &View<'_>,
    request: &Request,
    manifests: &[Manifest],
) -> anyhow::Result<ResolvedTargets> {
    let (discovery, namespace) = (view.discovery(), &default_namespace(view.snapshot, request));
    let staying = request
        .revision
        .as_ref()
        .map(|it| it.staying(discovery, namespace));
    let stays = |manifest: &&Manifest| {
        staying.as_ref().is_some_and(|staying| {
            let resource = Arc::new(Resource::guessed(
                &manifest.api_version,
                &manifest.kind,
                true,
            ));
            let named = Object::blank(&resource, manifest.namespace.as_deref(), &manifest.name);
            staying.contains(&ObjectKey::of(&named, discovery, namespace))
        })
    };

    let mut found = ResolvedTargets::default();
    for manifest in manifests.iter().filter(|manifest| !stays(manifest)) {
        let target = of_manifest(view, manifest, request, namespace)?;
        let object = &target.object;
        let why_it_stays = why_it_is_left(request.removal, manifest, object);
        match why_it_stays.filter(|_| matches!(target.presence, Presence::Present)) {
            Some(RemainderReason::Hook) if is_cleaned_up(object) => {}
            Some(why) => found.left.push(why.of(object)),
            None => found.targets.push(target),
        }
    }
    if request.removal.is_by_helm() {
        release::sort_as_helm(&mut found.targets, true, |it| {
            it.object.resource.kind.clone()
        });
    }
    Ok(found)
}

/// Why the tool does not delete this object. Which GitOps tool prunes is not known, so the marks of
/// both count.
fn why_it_is_left(
    removal: Removal,
    manifest: &Manifest,
    object: &Object,
) -> Option<RemainderReason> {
    let flux_prune = object
        .annotation(FLUX_PRUNE)
        .or(object.labels.get(FLUX_PRUNE));
    match removal {
        Removal::Delete => None,
        Removal::Prune if lists(object.annotation(SYNC_OPTIONS), "Prune=false") => {
            Some(RemainderReason::NotPruned("Argo CD"))
        }
        Removal::Prune => {
            lists(flux_prune, "disabled").then_some(RemainderReason::NotPruned("Flux"))
        }
        _ if is_in_crds_folder(&manifest.origin.file) => Some(RemainderReason::InCrdsFolder),
        _ if object.annotation(HOOK).is_some() => Some(RemainderReason::Hook),
        Removal::Uninstall => is_kept_by_helm(object).then_some(RemainderReason::KeptByHelm),
        // Unlike an uninstall, an upgrade heeds only this one value.
        Removal::Upgrade => (object.annotation(RESOURCE_POLICY) == Some("keep"))
            .then_some(RemainderReason::KeptByHelm),
    }
}

/// Whether a template's name is `CHART/crds/…`, or the same for a subchart.
pub fn is_in_crds_folder(template: &str) -> bool {
    let folders: Vec<&str> = template.split('/').collect();
    let mut below_chart = folders.iter().skip(1).step_by(2);
    below_chart.find(|folder| **folder != "charts") == Some(&"crds")
}

/// Whether Helm deletes this hook once it has succeeded. It never does so with a CRD.
fn is_cleaned_up(hook: &Object) -> bool {
    lists(hook.annotation(HOOK_DELETE_POLICY), "hook-succeeded") && !hook.is(Type::CRD)
}

fn of_manifest(
    view: &View<'_>,
    manifest: &Manifest,
    request: &Request,
    default: &str,
) -> anyhow::Result<ResolvedTarget> {
    let Manifest {
        api_version,
        kind,
        namespace,
        name,
        origin,
    } = manifest;
    let effective_namespace = Some(namespace.as_deref().unwrap_or(default));
    let target = match view.discovery().by_kind(api_version, kind) {
        Some(resource) => {
            check_names(manifest, resource, request)?;
            read(view, resource, effective_namespace, name)
        }
        None => {
            refuse_misspelt_type(view.discovery(), manifest)?;
            let resource = Resource::guessed(api_version, kind, namespace.is_some()).into();
            unserved(
                view,
                Object::named(&resource, effective_namespace, name).into(),
            )
        }
    };
    Ok(ResolvedTarget {
        origin: Some(origin.clone()),
        ..target
    })
}

/// Refuses a manifest whose namespace contradicts `-n`, or whose name or namespace no object can
/// have. Otherwise the object would be reported as gone.
fn check_names(manifest: &Manifest, resource: &Resource, request: &Request) -> anyhow::Result<()> {
    let Manifest {
        kind, name, origin, ..
    } = manifest;
    if resource.namespaced
        && let Some(own) = &manifest.namespace
    {
        // To Helm and to the GitOps tools, a namespace is only the default.
        if let Some(given) = request
            .namespace
            .as_ref()
            .filter(|_| request.removal == Removal::Delete)
        {
            ensure!(
                own == given,
                "{origin}: the object is in the namespace {own}, and -n says {given}; leave -n out"
            );
        }
        ensure!(
            own.bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')),
            "{origin}: no namespace can have this name; if this is a template, render it first"
        );
    }
    // Only RBAC objects may have any text as their name.
    ensure!(
        resource.group == Type::ROLE.group || name.bytes().all(|byte| byte.is_ascii_graphic()),
        "{origin}: no {kind} can have this name, as it has a space or a character outside ASCII"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::is_in_crds_folder;

    #[test]
    fn only_a_charts_own_crds_folder_counts() {
        for (template, is_in_it) in [
            ("shop/crds/a.yaml", true),
            ("shop/charts/crds/crds/a.yaml", true),
            ("shop/charts/db/charts/base/crds/more/a.yaml", true),
            ("shop/templates/crds/a.yaml", false),
            ("shop/charts/crds/templates/a.yaml", false),
            ("crds/templates/a.yaml", false),
        ] {
            assert_eq!(is_in_crds_folder(template), is_in_it, "{template}");
        }
    }
}
