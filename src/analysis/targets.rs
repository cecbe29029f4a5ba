//! From what the user named to objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use foldhash::HashSet;

use crate::analysis::{Manifest, Release, Request, Selection, release};
use crate::api::{
    Depth, Discovery, Obj, Object, Origin, Resource, Selector, Type, is_built_in_group,
    split_api_version,
};
use crate::model::{Context, Scope};
use crate::snapshot::{
    Filter, Gap, GapReason, GapSubject, NotAvailable, Query, Source, View, Want,
};
use crate::text::some_of;

pub struct ResolvedTarget {
    pub object: Obj,
    pub presence: Presence,
    pub origin: Option<Origin>,
}

pub enum Presence {
    Present,
    Gone,
    Unreadable(Gap),
}

impl ResolvedTarget {
    fn new(object: Obj, presence: Presence) -> Self {
        Self {
            object,
            presence,
            origin: None,
        }
    }
}

/// A dump has no default namespace, so all of it is searched.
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

pub fn resolve(context: &Context<'_>, request: &Request) -> anyhow::Result<ResolvedTargets> {
    let view = context.view;
    let scope = scope(view, request);
    let namespace = scope.namespace();
    let mut found = ResolvedTargets::default();
    match &request.selection {
        Selection::Overview => {}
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
                if is_no_type(view, word) {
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
                found.gaps.insert(Gap::beyond_the_dump());
            }
            // A teardown in one namespace does not reach for Namespaces, volumes or CRDs that share
            // the label.
            let is_confined = request.is_teardown() && namespace.is_some();
            let types = context
                .deletable_types()
                .filter(|resource| resource.namespaced || !is_confined);
            types.for_each(|resource| found.list(view, resource, namespace, Some(selector)));
        }
        Selection::Manifests(manifests) => {
            for manifest in manifests {
                found.targets.push(of_manifest(
                    view,
                    manifest,
                    request,
                    namespace.unwrap_or("default"),
                )?);
            }
        }
        Selection::Release { name, pinned } => {
            found = release::resolve(context, request, name, pinned.as_deref())?
        }
        Selection::Pinned(objects) => found
            .targets
            .extend(objects.iter().map(|object| find_again(view, object))),
    }
    let mut seen = HashSet::default();
    found
        .targets
        .retain(|target| seen.insert(target.object.clone()));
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
    let (view, scope) = (context.view, scope(context.view, request));
    let mut found = Vec::new();
    for resource in types(context, word, request.writes)? {
        let namespace = request.namespace.as_deref().or(scope.namespace());
        if resource.namespaced && (request.namespace.is_none() || request.all_namespaces) {
            let namesakes = view.query(
                &Query::new(&resource, None, Filter::Name(name.into())),
                Depth::Metadata,
            );
            found.extend(
                namesakes
                    .items
                    .into_iter()
                    .map(|object| ResolvedTarget::new(object, Presence::Present)),
            );
        }
        found.push(read(view, &resource, namespace.or(Some("default")), name));
    }
    Ok(found)
}

#[derive(Default)]
pub struct ResolvedTargets {
    /// Each once.
    pub targets: Vec<ResolvedTarget>,
    /// What could hide more targets.
    pub gaps: BTreeSet<Gap>,
    pub release: Option<Release>,
}

impl ResolvedTargets {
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
                self.gaps.insert(Gap::beyond_the_dump());
            }
            Some(NotAvailable::Gap(gap)) => drop(self.gaps.insert(gap)),
            Some(NotAvailable::Pending) | None => {}
        }
    }
}

/// The type that a word means, or the types of a category such as `all`.
pub fn types(
    context: &Context<'_>,
    word: &str,
    refuses_to_guess: bool,
) -> anyhow::Result<Vec<Arc<Resource>>> {
    let discovery = context.view.discovery();
    let meanings = discovery.meanings(word);
    if let Some(first) = meanings.first() {
        // Events are one type under two names.
        if meanings.len() > 1 && !meanings.iter().all(|meaning| meaning.is_event()) {
            let all = some_of(meanings.iter().map(|meaning| meaning.qualified()), 6);
            ensure!(
                !refuses_to_guess,
                "{word:?} can mean {all}; a fix does not guess, so name the group"
            );
            context.note(format!(
                "{word:?} can mean {all}; as for kubectl, it was taken to be the first"
            ));
        }
        return Ok(vec![Arc::clone(first)]);
    }
    match discovery.category(word) {
        category if category.is_empty() => Err(unknown_type(context.view, word)),
        category => Ok(category.into_iter().cloned().collect()),
    }
}

fn is_no_type(view: &View<'_>, word: &str) -> bool {
    view.discovery().meanings(word).is_empty() && view.discovery().category(word).is_empty()
}

/// A lone word that is no type is most often a name. It passes only while its namespace is still
/// being read.
fn refuse_bare_name(context: &Context<'_>, word: &str) -> anyhow::Result<()> {
    let could_be_a_namespace = !word.is_empty()
        && word
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    let error = unknown_type(context.view, word);
    match could_be_a_namespace.then(|| context.namespace(word)) {
        Some(Err(NotAvailable::Pending)) => Ok(()),
        Some(Ok(Some(_))) => {
            bail!("{word:?} is a namespace, and not a resource type; did you mean ns/{word}?")
        }
        Some(_) if context.view.discovery().suggest(word).is_none() => {
            bail!("{error}. If it is a name, put its type first, as in ns/{word} or pod/{word}")
        }
        _ => Err(error),
    }
}

pub fn unknown_type(view: &View<'_>, word: &str) -> anyhow::Error {
    let discovery = view.discovery();
    let holder = if view.snapshot.source == Source::Dump {
        "the files have"
    } else {
        "the server has"
    };
    let silent = some_of(
        discovery
            .stale
            .iter()
            .map(|stale| format!("{}/{}", stale.group, stale.version)),
        3,
    );
    match discovery.suggest(word) {
        _ if matches!(word.to_lowercase().as_str(), "release" | "releases") => {
            anyhow!("{holder} no resource type {word:?}; for a Helm release, give --release NAME")
        }
        Some(suggestion) => {
            anyhow!("{holder} no resource type {word:?}; did you mean {suggestion}?")
        }
        None if !silent.is_empty() => {
            anyhow!(
                "{holder} no resource type {word:?}, unless it belongs to {silent}, which did not answer"
            )
        }
        None => anyhow!("{holder} no resource type {word:?}; `kubectl api-resources` lists them"),
    }
}

fn by_name(
    view: &View<'_>,
    resource: &Arc<Resource>,
    namespace: Option<&str>,
    name: &str,
) -> anyhow::Result<ResolvedTarget> {
    if namespace.is_some() || !resource.namespaced {
        return Ok(read(view, resource, namespace, name));
    }
    match view
        .query(
            &Query::new(resource, None, Filter::Name(name.into())),
            Depth::Full,
        )
        .items
        .as_slice()
    {
        [] => Ok(read(view, resource, Some("default"), name)),
        [only] => Ok(ResolvedTarget::new(only.clone(), Presence::Present)),
        several => bail!("the files have {}; choose one with -n", some_of(several, 3)),
    }
}

fn read(
    view: &View<'_>,
    resource: &Arc<Resource>,
    namespace: Option<&str>,
    name: &str,
) -> ResolvedTarget {
    let presence = match view.named(resource, namespace, name, Depth::Full) {
        Ok(Some(object)) => return ResolvedTarget::new(object, Presence::Present),
        Ok(None) => Presence::Gone,
        Err(NotAvailable::Gap(gap)) => Presence::Unreadable(gap),
        Err(NotAvailable::Pending) => {
            Presence::Unreadable(GapSubject::OtherObjects.because(GapReason::NotReadYet))
        }
    };
    ResolvedTarget::new(Object::named(resource, namespace, name).into(), presence)
}

/// Nothing can exist of a type that is not served.
fn unserved(view: &View<'_>, object: Obj) -> ResolvedTarget {
    let discovery = view.discovery();
    let presence = match discovery
        .stale
        .iter()
        .find(|stale| stale.group == object.resource.group)
    {
        Some(stale) => Presence::Unreadable(Gap::of_silent(stale)),
        None if !discovery.complete => {
            Presence::Unreadable(GapSubject::Object(object.clone()).because(GapReason::NotInFiles))
        }
        None => Presence::Gone,
    };
    ResolvedTarget::new(object, presence)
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
    let home = Some(namespace.as_deref().unwrap_or(default));
    let target = match view.discovery().by_kind(api_version, kind) {
        Some(resource) => {
            if let Some((own, given)) = namespace
                .as_ref()
                .zip(request.namespace.as_ref())
                .filter(|_| resource.namespaced)
            {
                ensure!(
                    own == given,
                    "{origin}: the object is in the namespace {own}, and -n says {given}; leave -n out"
                );
            }
            let is_label = |word: &str| {
                word.bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            };
            ensure!(
                !resource.namespaced || namespace.as_deref().is_none_or(is_label),
                "{origin}: no namespace can have this name; if this is a template, render it first"
            );
            // Only RBAC takes any text for a name.
            ensure!(
                resource.group == Type::ROLE.group
                    || name.bytes().all(|byte| byte.is_ascii_graphic()),
                "{origin}: no {kind} can have this name, as it has a space or a character outside ASCII"
            );
            read(view, resource, home, name)
        }
        None => {
            refuse_a_slip(view.discovery(), manifest)?;
            unserved(
                view,
                Object::named(
                    &Resource::guessed(api_version, kind, namespace.is_some()).into(),
                    home,
                    name,
                )
                .into(),
            )
        }
    };
    Ok(ResolvedTarget {
        origin: Some(origin.clone()),
        ..target
    })
}

/// A custom type may be missing since its CRD is gone. A built-in one is missing because the
/// manifest is wrong.
fn refuse_a_slip(
    discovery: &Discovery,
    Manifest {
        api_version,
        kind,
        origin,
        ..
    }: &Manifest,
) -> anyhow::Result<()> {
    let (group, version) = split_api_version(api_version);
    if discovery.stale.iter().any(|stale| stale.group == group) {
        return Ok(());
    }
    let is_built_in = is_built_in_group(group);
    let distance = |resource: &&Arc<Resource>| strsim::damerau_levenshtein(&resource.kind, kind);
    let in_group = || discovery.in_group(group).iter();
    let misspelt = in_group().find(|resource| resource.is_spelt_like(kind));
    // `Pod` for `Job` is no slip of the fingers.
    let near = || {
        in_group()
            .min_by_key(distance)
            .filter(|nearest| distance(nearest) <= (kind.len() / 3).min(2))
    };
    let has_kind = |resource: &&Arc<Resource>| resource.kind == *kind;
    let moved = discovery
        .preferred()
        .iter()
        .filter(has_kind)
        .find(|resource| {
            is_built_in
                || strsim::damerau_levenshtein(&resource.group, group) <= 1
                    && resource.is_built_in()
        });
    if let Some(meant) = moved.filter(|_| misspelt.is_none()) {
        bail!(
            "{origin}: {api_version} has no kind {kind}; did you mean the apiVersion {}?",
            meant.api_version()
        );
    }
    if let Some(meant) = misspelt.or_else(|| near().filter(|_| is_built_in)) {
        bail!(
            "{origin}: {api_version} has no kind {kind}; did you mean {}?",
            meant.kind
        );
    }
    // Retired types, such as PodSecurityPolicy, were all alpha or beta.
    let is_retired = version.contains("alpha") || version.contains("beta");
    ensure!(
        group.contains('.') || is_retired && !group.is_empty() || !discovery.complete,
        "{origin}: {api_version} has no kind {kind}, and no CRD can add it; `kubectl api-resources` lists the types"
    );
    Ok(())
}

/// An object from an earlier look, as it is now. One of the same name and another UID is not it.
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
        Err(NotAvailable::Gap(gap)) => Presence::Unreadable(gap),
        Err(NotAvailable::Pending) => {
            Presence::Unreadable(GapSubject::OtherObjects.because(GapReason::NotReadYet))
        }
    };
    ResolvedTarget::new(object.clone(), presence)
}
