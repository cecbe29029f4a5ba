//! Finds the objects that the user named: by type and name, or by selector.
//!
//! A target that does not exist or cannot be read is still a target, known by its name alone. Words
//! that name no type are handled in `type_names`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{bail, ensure};

use super::type_names::{is_unknown_type, refuse_bare_name, types};
use crate::analysis::{Installation, Release, Remainder, Request, Selection};
use crate::api::{Depth, Obj, Object, Origin, Resource, Selector};
use crate::model::{Context, Scope};
use crate::snapshot::{
    Filter, Gap, GapReason, GapSubject, NotAvailable, Query, Source, View, Want,
};
use crate::text::some_of;

/// One target, and whether it exists.
pub struct ResolvedTarget {
    /// Unless the target is present, this may be known by name alone.
    pub object: Obj,
    pub presence: Presence,
    /// The manifest that names the target.
    pub origin: Option<Origin>,
}

/// Whether a target exists.
pub enum Presence {
    Present,
    Gone,
    Unreadable(Gap),
}

impl Presence {
    fn unreadable(unseen: NotAvailable) -> Self {
        let pending = || GapSubject::OtherObjects.because(GapReason::NotReadYet);
        Self::Unreadable(unseen.into_gap().unwrap_or_else(pending))
    }
}

impl ResolvedTarget {
    pub(super) fn new(object: Obj, presence: Presence) -> Self {
        Self {
            object,
            presence,
            origin: None,
        }
    }
}

/// Where a request searches: the namespace of `-n`, or the default one, or everywhere with `-A`. A
/// dump has no default namespace, so all of it is searched.
pub fn scope(view: &View<'_>, request: &Request) -> Scope {
    let namespace = request
        .namespace
        .as_ref()
        .or(view.snapshot.default_namespace.as_ref());
    namespace
        .filter(|_| !request.all_namespaces)
        .cloned()
        .map_or(Scope::Everywhere, Scope::Namespace)
}

/// The objects of a request's `Selection`, some of them perhaps twice. Fails if it names a type
/// that does not exist. An operator is left to `operator`.
pub fn resolve(context: &Context<'_>, request: &Request) -> anyhow::Result<ResolvedTargets> {
    let view = context.view;
    let scope = scope(view, request);
    let namespace = scope.namespace();
    let mut found = ResolvedTargets::default();
    match &request.selection {
        Selection::Overview | Selection::Operator(_) => {}
        Selection::CloudResources(_) => found = super::cloud::resolve(context, request)?,
        Selection::Named(names) => {
            for (word, name) in names {
                for resource in types(context, word, request.writes)? {
                    // With a name, -A only widens the search for dependents.
                    let lacks_namespace = request.all_namespaces
                        && resource.namespaced
                        && request.namespace.is_none();
                    ensure!(
                        !lacks_namespace,
                        "{word}/{name} cannot be looked up across namespaces; give -n"
                    );
                    found.targets.push(by_name(
                        view,
                        &resource,
                        request.namespace.as_deref().or(namespace),
                        name,
                    )?);
                }
            }
        }
        Selection::Types(words, selector) => {
            for word in words {
                if is_unknown_type(view, word) {
                    refuse_bare_name(context, word)?;
                    continue;
                }
                for resource in types(context, word, request.writes)? {
                    found.list(view, &resource, namespace, selector.as_ref());
                }
            }
        }
        Selection::Labelled(selector) => {
            found.gaps.extend(context.unknown_types());
            if view.snapshot.source == Source::Dump {
                found.gaps.insert(Gap::objects_not_in_files());
            }
            // A teardown in one namespace must not delete Namespaces, PVs or CRDs that have the
            // label.
            let is_confined = request.is_teardown() && namespace.is_some();
            let types = context
                .deletable_types()
                .filter(|resource| resource.namespaced || !is_confined);
            for resource in types {
                found.list(view, resource, namespace, Some(selector));
            }
        }
        Selection::Manifests(named) => found = super::manifests::resolve(view, request, named)?,
        Selection::Pinned(objects) => found
            .targets
            .extend(objects.iter().map(|object| find_again(view, object))),
    }
    Ok(found)
}

/// What a value of `--except` names: the object in the namespace of `-n`. Without `-n`, or with
/// `-A`, it is every object of that type and name, since the targets may be whole namespaces.
pub fn wherever_named(
    context: &Context<'_>,
    request: &Request,
    word: &str,
    name: &str,
) -> anyhow::Result<Vec<ResolvedTarget>> {
    let view = context.view;
    let scope = scope(view, request);
    let mut found = Vec::new();
    for resource in types(context, word, request.writes)? {
        let namespace = request.namespace.as_deref().or(scope.namespace());
        if resource.namespaced && (request.namespace.is_none() || request.all_namespaces) {
            let same_name = view.query(
                &Query::new(&resource, None, Filter::Name(name.into())),
                Depth::Metadata,
            );
            found.extend(
                same_name
                    .items
                    .into_iter()
                    .map(|object| ResolvedTarget::new(object, Presence::Present)),
            );
        }
        found.push(read(view, &resource, namespace.or(Some("default")), name));
    }
    Ok(found)
}

/// Whether the request has this very object as `TYPE/NAME`.
pub fn is_typed(context: &Context<'_>, request: &Request, object: &Obj) -> bool {
    let Selection::Named(names) = &request.selection else {
        return false;
    };
    names.iter().any(|(word, name)| {
        *name == object.name
            && types(context, word, false)
                .is_ok_and(|meant| meant.iter().any(|it| it.same_type(&object.resource)))
    })
}

/// The targets of a request, or some of them.
#[derive(Default)]
pub struct ResolvedTargets {
    pub targets: Vec<ResolvedTarget>,
    /// The gaps that could hide more targets.
    pub gaps: BTreeSet<Gap>,
    pub releases: Vec<Release>,
    pub installation: Option<Installation>,
    /// What manifests name, and the tool that deletes them leaves.
    pub left: Vec<Remainder>,
}

impl ResolvedTargets {
    /// Adds the objects of one type that match the selector.
    fn list(
        &mut self,
        view: &View<'_>,
        resource: &Arc<Resource>,
        namespace: Option<&str>,
        selector: Option<&Selector>,
    ) {
        let query = Query::new(
            resource,
            namespace,
            selector.cloned().map_or(Filter::All, Filter::Labels),
        );
        let (listing, _) = view.query_any_version(&query, Depth::Metadata, Want::Objects);
        self.targets.extend(
            listing
                .items
                .into_iter()
                .map(|object| ResolvedTarget::new(object, Presence::Present)),
        );
        match listing.unseen {
            Some(NotAvailable::Gap(_)) if view.snapshot.source == Source::Dump => {
                self.gaps.insert(Gap::objects_not_in_files());
            }
            Some(NotAvailable::Gap(gap)) => {
                self.gaps.insert(gap);
            }
            Some(NotAvailable::Pending) | None => {}
        }
    }
}

/// The target `TYPE/NAME`. In a dump with no `-n`, any namespace may have it, if only one does.
fn by_name(
    view: &View<'_>,
    resource: &Arc<Resource>,
    namespace: Option<&str>,
    name: &str,
) -> anyhow::Result<ResolvedTarget> {
    if namespace.is_some() || !resource.namespaced {
        return Ok(read(view, resource, namespace, name));
    }
    let query = Query::new(resource, None, Filter::Name(name.into()));
    match view.query(&query, Depth::Full).items.as_slice() {
        [] => Ok(read(view, resource, Some("default"), name)),
        [only] => Ok(ResolvedTarget::new(only.clone(), Presence::Present)),
        several => bail!("the files have {}; choose one with -n", some_of(several, 3)),
    }
}

pub(super) fn read(
    view: &View<'_>,
    resource: &Arc<Resource>,
    namespace: Option<&str>,
    name: &str,
) -> ResolvedTarget {
    let presence = match view.named(resource, namespace, name, Depth::Full) {
        Ok(Some(object)) => return ResolvedTarget::new(object, Presence::Present),
        Ok(None) => Presence::Gone,
        Err(unseen) => Presence::unreadable(unseen),
    };
    ResolvedTarget::new(Object::named(resource, namespace, name).into(), presence)
}

/// A target whose type discovery does not list. It is gone, unless discovery may have missed the
/// type.
pub(super) fn unserved(view: &View<'_>, object: Obj) -> ResolvedTarget {
    let discovery = view.discovery();
    let presence = match discovery
        .stale
        .iter()
        .find(|stale| stale.group == object.resource.group)
    {
        Some(stale) => Presence::Unreadable(Gap::of_unanswering_api(stale)),
        None if !discovery.complete => {
            Presence::Unreadable(GapSubject::Object(object.clone()).because(GapReason::NotInFiles))
        }
        None => Presence::Gone,
    };
    ResolvedTarget::new(object, presence)
}

/// The current state of an object that was read earlier. It counts as gone if its name belongs to
/// an object with another UID.
pub fn find_again(view: &View<'_>, object: &Obj) -> ResolvedTarget {
    let Some(resource) = view
        .discovery()
        .by_plural(&object.resource.group, &object.resource.plural)
    else {
        return unserved(view, object.clone());
    };
    let presence = match view.named(resource, object.namespace(), &object.name, Depth::Metadata) {
        Ok(Some(found)) if object.known_uid().is_none_or(|uid| found.uid == uid) => {
            return ResolvedTarget::new(found, Presence::Present);
        }
        Ok(_) => Presence::Gone,
        Err(unseen) => Presence::unreadable(unseen),
    };
    ResolvedTarget::new(object.clone(), presence)
}
